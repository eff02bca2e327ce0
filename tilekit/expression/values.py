"""What each operator computes, on NumPy arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tilekit.expression.tree import DIVISIONS, SHIFTS, Expr, fold

NO_FAULT = -1


def divide_toward_zero(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """C's quotient."""
    return np.asarray(a // b + ((a % b != 0) & ((a < 0) != (b < 0))))


OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "negate": operator.neg,
    "**": operator.pow,
    "//": operator.floordiv, "%": operator.mod, "/": divide_toward_zero,
    "rem": lambda a, b: a - b * divide_toward_zero(a, b),
    "<<": operator.lshift, ">>": operator.rshift,
    "&": operator.and_, "|": operator.or_, "^": operator.xor, "~": operator.invert,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne, "not": np.logical_not,
    "and": lambda a, b: np.where(a, b, a),
    "or": lambda a, b: np.where(a, a, b),
    "if": np.where,
}  # fmt: skip


class Values(NamedTuple):
    """Results, and for each the position in the text of the operator that failed there."""

    values: np.ndarray
    faults: np.ndarray | None = None


def evaluate_tree(root: Expr, variables: Mapping[str, np.ndarray], dtype: type) -> Values:
    """Evaluates in `dtype`, which must hold every intermediate result."""

    def combine(node: Expr, operands: list[Values]) -> Values:
        if node.op == "number":
            return Values(np.array(node.number, dtype))
        if node.op == "name":
            return Values(variables[node.name].astype(dtype, copy=False))
        arguments = [operand.values for operand in operands]
        faults = None
        for index, operand in enumerate(operands):
            if operand.faults is not None:
                counted = reached(node.op, index, arguments[0] != 0, arguments[0] == 0)
                faults = _first(faults, np.where(counted, operand.faults, NO_FAULT))
        if node.op in DIVISIONS or node.op in SHIFTS:
            illegal = arguments[1] < 0 if node.op in SHIFTS else arguments[1] == 0
            if illegal.any():
                faults = _first(faults, np.where(illegal, node.position, NO_FAULT))
                arguments[1] = np.where(illegal, 1, arguments[1])
        result = arguments[0] ** node.number if node.op == "**" else OPERATORS[node.op](*arguments)
        return Values(np.asarray(result, dtype), faults)

    return fold(root, combine)


def reached(
    op: str, index: int, may_be_true: np.ndarray, may_be_false: np.ndarray
) -> np.ndarray | bool:
    """Whether operand `index` is evaluated, given the truth of operand 0: short circuits."""
    if (op, index) in (("and", 1), ("if", 1)):
        return may_be_true
    if (op, index) in (("or", 1), ("if", 2)):
        return may_be_false
    return True


def _first(earlier: np.ndarray | None, later: np.ndarray) -> np.ndarray:
    return later if earlier is None else np.where(earlier == NO_FAULT, later, earlier)
