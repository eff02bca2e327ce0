"""The syntax tree of an expression, and errors that point into its text."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from tilekit.core.errors import SpecError

T = TypeVar("T")

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# "//" and "%" round down as in Python; "/" and "rem" round toward zero as C's "/" and "%" do.
DIVISIONS = ("//", "%", "/", "rem")
SHIFTS = ("<<", ">>")
_EXCERPT_MARGIN = 50


@dataclass(frozen=True, eq=False)
class Expr:
    """An operator and its operands. The leaves are "number" and "name"."""

    op: str
    position: int  # where the operator stands in the text, from 0
    operands: tuple[Expr, ...] = ()
    number: int = 0  # a literal, or the exponent of "**"
    name: str = ""
    size: int = 1  # nodes in this tree
    boolean: bool = False  # the value is certainly 0 or 1
    c_type: str = ""  # what a literal or a cast makes it in C, as NumPy names that


def fold(root: Expr, combine: Callable[[Expr, list[T]], T]) -> T:
    """Combines the tree from its leaves upwards, without recursion."""
    results: list[T] = []
    pending = [(root, False)]
    while pending:
        node, ready = pending.pop()
        if ready:
            first = len(results) - len(node.operands)
            results[first:] = [combine(node, results[first:])]
        else:
            pending.append((node, True))
            pending.extend((operand, False) for operand in reversed(node.operands))
    return results[0]


def error_at(text: str, position: int, message: str, width: int = 1) -> SpecError:
    """An error that quotes the line of `text` at `position`, with carets beneath the fault."""
    line_start = text.rfind("\n", 0, position) + 1
    start = max(line_start, position - _EXCERPT_MARGIN)
    line = text[start : position + _EXCERPT_MARGIN].split("\n")[0]
    shown = "".join(letter if letter.isprintable() else " " for letter in line)
    carets = " " * (position - start) + "^" * min(max(width, 1), _EXCERPT_MARGIN)
    return SpecError(f"Column {position - line_start + 1}: {message}\n    {shown}\n    {carets}")
