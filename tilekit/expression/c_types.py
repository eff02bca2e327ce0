"""An expression's value in C's integer types, where unsigned values and those of 32 bits wrap."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tilekit.expression.tree import COMPARISONS, SHIFTS, Expr, fold
from tilekit.expression.values import OPERATORS

_TYPES = ("int32", "uint32", "int64", "uint64")  # two operands meet in the later one's


def promoted(values: range) -> str:
    """The type in which C computes with a variable that holds these values."""
    return next(name for name in _TYPES if values.stop - 1 <= np.iinfo(name).max)


def literal_type(text: str, value: int) -> str:
    """The first type that the suffix allows and that holds the value."""
    suffix = text[len(text.rstrip("uUlL")) :].lower()
    allowed = _TYPES[2 * ("l" in suffix) :]
    if "u" in suffix or not text.startswith("0"):  # a decimal is signed, unless it says otherwise
        allowed = allowed["u" in suffix :: 2]
    return next(name for name in allowed if value <= np.iinfo(name).max)


def evaluate_in_c(root: Expr, variables: Mapping[str, np.ndarray]) -> np.ndarray:
    """Each variable has one of C's four types. A division by zero gives 0."""

    def combine(node: Expr, operands: list[np.ndarray]) -> np.ndarray:
        if node.op == "number":
            value = np.array(node.number, promoted(range(node.number + 1)))
        elif node.op == "name":
            value = variables[node.name]
        else:
            value = _operate(node, operands)
        return value.astype(node.c_type or value.dtype)

    with np.errstate(all="ignore"):
        return fold(root, combine)


def _operate(node: Expr, operands: list[np.ndarray]) -> np.ndarray:
    if node.op == "if":
        operands = [operands[0] != 0, *operands[1:]]
    deciding = operands[:1] if node.op in SHIFTS else operands[node.op == "if" :]
    common = max((operand.dtype.name for operand in deciding), key=_TYPES.index)
    exponent = [np.array(node.number)] * (node.op == "**")
    result = OPERATORS[node.op](*(operand.astype(common) for operand in (*operands, *exponent)))
    return np.asarray(result, "int32" if node.op in (*COMPARISONS, "not") else common)
