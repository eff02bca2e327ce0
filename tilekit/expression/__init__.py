"""A small integer expression language that means the same in NumPy and in CUDA.

Arithmetic is exact: an expression that could leave 64 bits is refused, so nothing wraps on either
side. Python's and C's spellings may be mixed. `//` rounds down and `/` toward zero. The dialect
settles the places where the languages read the same text differently: the sign of `%`, chained
comparisons, octal literals, and whether `a & b == c` compares first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from tilekit.core.errors import SpecError
from tilekit.expression.bounds import Interval, bound_node
from tilekit.expression.c_types import evaluate_in_c
from tilekit.expression.cuda import device_function
from tilekit.expression.languages import operator_of
from tilekit.expression.parser import MAX_INTEGER, parse_tree
from tilekit.expression.tree import DIVISIONS, SHIFTS, Expr, error_at, fold
from tilekit.expression.values import NO_FAULT, OPERATORS, evaluate_tree

__all__ = ["Expression", "Interval", "compute", "constant"]

Ranges = Mapping[str, tuple[int, int]]  # the lowest and the highest value of each variable


class Expression:
    """Parsed text over the variables `names`.

    `dialect` is "python", "c", or "auto": C's rules if the text has C's operators (`/`, `&&`,
    `||`, `!`, `?`) and none of Python's.
    """

    def __init__(self, text: str, names: Sequence[str], *, dialect: str = "python") -> None:
        self.text = text
        self._root, self.dialect = parse_tree(text, names, dialect)
        self.names_used: frozenset[str] = fold(
            self._root,
            lambda node, inner: frozenset([node.name] if node.name else []).union(*inner),
        )

    @property
    def size(self) -> int:
        """How many operators, names and numbers it has."""
        return self._root.size

    @property
    def numbers(self) -> list[int]:
        """Its literals, from left to right."""
        return fold(
            self._root,
            lambda node, inner: [node.number] if node.op == "number" else [*chain(*inner)],
        )

    def evaluate(self, variables: Mapping[str, ArrayLike], *, bits: int = 0) -> np.ndarray:
        """The value at each element of the broadcast variables, as a read-only integer array.

        The result is int64, unless the caller passes the `bits` that `bits_needed` gave for ranges
        that hold the variables; that saves working them out again.
        """
        arrays = {name: np.asarray(value) for name, value in variables.items()}
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
        if 0 in shape:
            return np.zeros(shape, np.int64)
        if not bits:
            self.bits_needed({name: (int(a.min()), int(a.max())) for name, a in arrays.items()})
        values, faults = evaluate_tree(self._root, arrays, np.int32 if bits == 32 else np.int64)
        if faults is not None and (faults != NO_FAULT).any():
            raise self._fault(np.broadcast_to(faults, shape), arrays)
        return np.broadcast_to(values, shape)

    def evaluate_in_c(self, variables: Mapping[str, np.ndarray]) -> np.ndarray:
        """The value that wraps as C's does, given variables of C's types. The same is refused."""
        self.evaluate(variables)
        return evaluate_in_c(self._root, variables)

    def bits_needed(self, ranges: Ranges) -> int:
        """32 or 64: the integers that hold every intermediate result. Past 64 is a SpecError."""
        variables = _exact_intervals(ranges)
        largest = 0

        def combine(node: Expr, operands: list[Interval]) -> Interval:
            nonlocal largest
            interval = bound_node(node, operands, variables, object)
            largest = max(largest, interval.magnitude[0])
            if largest > MAX_INTEGER:
                message = "this may overflow 64-bit integers. Reduce an operand with % first."
                raise error_at(self.text, node.position, message)
            return interval

        fold(self._root, combine)
        return 32 if largest < 2**31 else 64

    def bounds(self, boxes: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> Interval:
        """Bounds over many boxes at once, each within ranges that `bits_needed` accepts."""
        variables = {
            name: Interval(*(np.atleast_1d(np.asarray(end, np.int64)) for end in ends))
            for name, ends in boxes.items()
        }
        return fold(self._root, lambda node, inner: bound_node(node, inner, variables, np.int64))

    def cuda(self, function_name: str, ranges: Ranges, *, table: bool = False) -> str:
        """A `__device__` function of the variables in `ranges`, in order, valid in those ranges.

        With `table`, it reads `numbers` from one more argument, a `const long long*`.
        """
        bits = self.bits_needed(ranges)
        return device_function(self._root, function_name, _exact_intervals(ranges), bits, table)

    def _fault(self, faults: np.ndarray, arrays: Mapping[str, np.ndarray]) -> SpecError:
        index = np.unravel_index(np.argmax(faults != NO_FAULT), faults.shape)
        position = int(faults[index])
        what = "a shift by a negative count" if self.text[position] in "<>" else "division by zero"
        where = ", ".join(
            f"{name} = {np.broadcast_to(array, faults.shape)[index]}"
            for name, array in arrays.items()
            if name in self.names_used
        )
        return error_at(self.text, position, f"{what} at {where}." if where else f"{what}.")


def constant(text: str, names: Mapping[str, int] | None = None) -> int:
    """The value of a constant C expression, such as `x + 4 * 2`, given those of its names."""
    names = names or {}
    expression = Expression(text, [*names], dialect="c")
    return int(expression.evaluate({name: names[name] for name in expression.names_used}))


def compute(symbol: str, operands: Sequence[int], dialect: str) -> int:
    """One operator on integers of any size, for a reader that has a syntax tree of its own."""
    op = operator_of(symbol, len(operands), dialect)
    if op in DIVISIONS and operands[1] == 0:
        raise SpecError(f"This divides {operands[0]} by zero.")
    if op in (*SHIFTS, "**") and not 0 <= operands[1] <= 64:
        raise SpecError(f"A shift or a power must be 0 to 64, but is {operands[1]}.")
    if op in ("and", "or") and (dialect == "c" or symbol != op):
        operands = [bool(operand) for operand in operands]
    return int(OPERATORS[op](*(np.array([operand], object) for operand in operands))[0])


def _exact_intervals(ranges: Ranges) -> dict[str, Interval]:
    return {
        name: Interval(np.array([int(low)], object), np.array([int(high)], object))
        for name, (low, high) in ranges.items()
    }
