"""Text to syntax tree, by precedence climbing. The text never reaches Python's own parser."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tilekit.core.errors import SpecError
from tilekit.expression.c_types import literal_type, promoted
from tilekit.expression.languages import (
    CONDITIONAL,
    LEVELS,
    NOT,
    UNARY,
    cast_range,
    literal,
    operator_of,
)
from tilekit.expression.tree import COMPARISONS, Expr, error_at

MAX_CHARACTERS = 4096
MAX_NODES = 1024
MAX_NESTING = 64
MAX_EXPONENT = 62
MAX_INTEGER = 2**63 - 1

_TOKEN = (
    r"(?P<number>\.?[0-9](?:[\w.]|'\w)*)|(?P<name>[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)"
    r"|(?P<symbol>\*\*|//|<<|>>|<=|>=|==|!=|&&|\|\||\S)"
)
_TYPESET = {"≥": ">=", "≤": "<=", "≠": "!=", "−": "-", "–": "-", "×": "*"}
_CONSTANTS = {"True": 1, "true": 1, "False": 0, "false": 0}
_KEYWORDS = ("and", "or", "not", "if", "else")
_PYTHON_ONLY = {*_KEYWORDS, "//", "**", "True", "False"}
_C_ONLY = {"&&", "||", "!", "/", "?", "true", "false"}

_ADVICE = {
    "(": "calls are not allowed, and a product needs its *.",
    "[": "subscripts and lists are not allowed.",
    ".": "attributes are not allowed.",
    "=": "= assigns. Write == to compare.",
    ")": "this ) closes nothing.",
    **dict.fromkeys("'\"", "strings are not allowed."),
}


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse_tree(text: str, names: Sequence[str], dialect: str) -> tuple[Expr, str]:
    """The tree of `text`, and the dialect in which it was read."""
    if not isinstance(text, str):
        raise SpecError(f"An expression must be text, not {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise SpecError(
            f"An expression may have {MAX_CHARACTERS} characters; this one has {len(text)}."
        )
    if dialect not in ("auto", *LEVELS):
        raise SpecError(f"dialect must be 'python', 'c' or 'auto', not {dialect!r}.")
    tokens = [
        _Token(str(match.lastgroup), _TYPESET.get(match[0], match[0]), match.start())
        for match in re.finditer(_TOKEN, text, re.ASCII)
        if match[0].isprintable() or match[0].isascii()  # the rest are spaces, or invisible
    ]
    if dialect == "auto":
        words = {token.text for token in tokens}
        dialect = "c" if words & _C_ONLY and not words & _PYTHON_ONLY else "python"
    tokens.append(_Token("end", "", len(text.rstrip())))
    parser = _Parser(text, tokens, names, dialect)
    root = parser.expression(CONDITIONAL)
    parser.expect("", "an operator")  # the end
    return root, dialect


class _Parser:
    def __init__(self, text: str, tokens: list[_Token], names: Sequence[str], dialect: str) -> None:
        self.text, self.names, self.dialect = text, names, dialect
        self.tokens = tokens[::-1]
        self.nesting = 0

    @property
    def ahead(self) -> _Token:
        return self.tokens[-1]

    def fail(self, token: _Token, message: str) -> SpecError:
        return error_at(self.text, token.position, message, len(token.text))

    def unexpected(self, wanted: str) -> SpecError:
        token = self.ahead
        if token.kind == "end":
            return self.fail(token, f"the expression ends where {wanted} should follow.")
        advice = None if token.text == ")" and wanted != "an operator" else _ADVICE.get(token.text)
        return self.fail(token, advice or f"expected {wanted}, found {token.text[:40]!r}.")

    def expect(self, text: str, wanted: str = "") -> None:
        if self.ahead.text != text:
            raise self.unexpected(wanted or repr(text))
        self.tokens.pop()

    def node(self, op: str, token: _Token, *operands: Expr, number: int = 0) -> Expr:
        size = 1 + sum(operand.size for operand in operands)
        if size > MAX_NODES:
            raise self.fail(token, f"an expression may have {MAX_NODES} operators and operands.")
        boolean = op in (*COMPARISONS, "not") or (
            op in ("and", "or", "&", "|", "^") and all(operand.boolean for operand in operands)
        )
        return Expr(op, token.position, operands, number, size=size, boolean=boolean)

    def truth(self, token: _Token, node: Expr) -> Expr:
        return node if node.boolean else self.node("!=", token, node, self.node("number", token))

    def expression(self, weakest: int) -> Expr:
        """Reads for as long as operators bind at least as tightly as `weakest`."""
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise self.fail(self.ahead, f"an expression may nest {MAX_NESTING} levels deep.")
        left = self.operand()
        while (level := LEVELS[self.dialect].get(self.ahead.text, 0)) >= weakest:
            left = self.infix(left, self.tokens.pop(), level)
        self.nesting -= 1
        return left

    def infix(self, left: Expr, token: _Token, level: int) -> Expr:
        if level == CONDITIONAL:
            middle = self.expression(CONDITIONAL)
            self.expect("else" if token.text == "if" else ":")
            condition, chosen = (middle, left) if token.text == "if" else (left, middle)
            return self.node("if", token, condition, chosen, self.expression(CONDITIONAL))
        right = self.expression(UNARY if token.text == "**" else level + 1)
        if token.text == "**":
            if right.op != "number" or right.number > MAX_EXPONENT:
                raise self.fail(token, f"an exponent must be a number from 0 to {MAX_EXPONENT}.")
            return self.node("**", token, left, number=right.number)
        op = operator_of(token.text, 2, self.dialect)
        if op in ("and", "or") and (self.dialect == "c" or token.text != op):
            return self.node(op, token, self.truth(token, left), self.truth(token, right))
        if token.text in COMPARISONS and self.dialect == "python":
            return self.chain(self.node(token.text, token, left, right), right, level)
        return self.node(op, token, left, right)

    def chain(self, result: Expr, last: Expr, level: int) -> Expr:
        """`a < b < c` means `a < b and b < c`."""
        while self.ahead.text in COMPARISONS:
            token = self.tokens.pop()
            previous, last = last, self.expression(level + 1)
            result = self.node("and", token, result, self.node(token.text, token, previous, last))
        return result

    def operand(self) -> Expr:
        token = self.ahead
        if values := self.cast():
            node = self.converted(token, self.expression(UNARY), values)
            return replace(node, c_type=promoted(values))
        if token.kind == "number":
            return self.number(self.tokens.pop())
        if token.kind == "name" and token.text not in _KEYWORDS:
            return self.name(self.tokens.pop())
        if token.text not in ("(", "+", "-", "~", "!", "not"):
            raise self.unexpected("a number or a name")
        self.tokens.pop()
        if token.text == "(":
            inner = self.expression(CONDITIONAL)
            self.expect(")")
            return inner
        inner = self.expression(NOT if (token.text, self.dialect) == ("not", "python") else UNARY)
        if token.text == "+":
            return inner
        if token.text == "~" and inner.boolean:
            raise self.fail(token, "~ flips bits, so ~(a < b) is never 0. Write not.")
        return self.node(operator_of(token.text, 1, self.dialect), token, inner)

    def cast(self) -> range | None:
        """Takes `(type)` or `static_cast<type>`, if that comes next. Gives the type's values."""
        words = [token.text for token in self.tokens[:-9:-1]]
        first, closer = (2, ">") if words[:2] == ["static_cast", "<"] else (1, ")")
        if closer not in words or (first == 1 and words[0] != "("):
            return None
        inside = words[first : words.index(closer)]
        values = None if set(inside) & set(self.names) else cast_range(inside)
        if first == 2:
            values = values or cast_range(["long"])  # an alias that we do not know
        if values:
            del self.tokens[-first - len(inside) - 1 :]
        return values

    def converted(self, token: _Token, node: Expr, values: range) -> Expr:
        """A cast wraps around. One to 64 bits changes nothing, as arithmetic is exact."""
        if values.stop == 2 or values.stop > 2**32:
            return self.truth(token, node) if values.stop == 2 else node
        low = self.node("number", token, number=-values.start)
        mask = self.node("number", token, number=values.stop - values.start - 1)
        return self.node(
            "-", token, self.node("&", token, self.node("+", token, node, low), mask), low
        )

    def number(self, token: _Token) -> Expr:
        try:
            value = literal(token.text, self.dialect)
        except SpecError as error:
            raise self.fail(token, str(error)) from None
        if value > MAX_INTEGER:
            raise self.fail(token, f"the largest integer is 2**63 - 1 = {MAX_INTEGER}.")
        return Expr("number", token.position, number=value, c_type=literal_type(token.text, value))

    def name(self, token: _Token) -> Expr:
        if token.text in _CONSTANTS:
            return Expr("number", token.position, number=_CONSTANTS[token.text], boolean=True)
        if token.text in self.names:
            return Expr("name", token.position, name=token.text)
        shown, known = token.text[:40], ", ".join(self.names)
        if "." in token.text:
            raise self.fail(token, f"attributes such as {shown!r} are not allowed. Use {known}.")
        if self.ahead.text == "(":
            raise self.fail(token, f"calls such as {shown}(...) are not allowed. Use operators.")
        by_lower_case = {name.lower(): name for name in self.names}
        near = difflib.get_close_matches(shown.lower(), by_lower_case, n=1)
        hint = f" Did you mean {by_lower_case[near[0]]!r}?" if near else ""
        raise self.fail(token, f"unknown name {shown!r}. The names are {known}.{hint}")
