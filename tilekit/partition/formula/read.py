"""A few assignments in C or Python, evaluated for every thread and value at once."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tilekit.core.checks import brief
from tilekit.core.errors import SpecError
from tilekit.expression import Expression
from tilekit.expression.c_types import promoted
from tilekit.expression.languages import INTEGER_BITS, cast_range
from tilekit.hardware.architectures import WARP_SIZE

MAX_FORMULA_CHARS = 4000
MAX_STATEMENTS = 64
_TYPE = f"(?:const|constexpr|auto|{'|'.join(INTEGER_BITS)})"
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_ASSIGNMENT = re.compile(
    rf"(?:^|[;,])[ \t]*(?P<type>(?:{_TYPE}[ \t]+){{0,4}})"
    rf"(?P<names>{_NAME}(?:[ \t]*,[ \t]*{_NAME}){{0,7}}?)"
    r"[ \t]*(?P<operator>[-+*/%&|^]?|//|<<|>>)=(?!=)",
    re.MULTILINE,
)
_PTX_PERCENT = re.compile(r"(?<==) *%(?=laneid)")  # the PTX manual has `groupID = %laneid >> 2`
# What only one language has, in the order in which it decides.
_SIGNS = (
    ("c", re.compile(rf"\b{_TYPE}\b|(?<!/)/(?!/)")),
    ("python", re.compile(r"//|\*\*|\b(?:and|or|not|if|True|False)\b")),
    ("c", re.compile(r"&&|\|\||\?|!(?!=)|\b(?:true|false|static_cast)\b")),
)
_UNKNOWN_NAME = re.compile(r"Column \d+: (unknown name|attributes such)")


class Assigned(NamedTuple):
    """What each name holds at the end, the names left out, and those that nothing reads."""

    values: dict[str, np.ndarray]
    skipped: list[str]
    unread: list[str]


def given_variables(thread: np.ndarray, value: np.ndarray) -> dict[str, np.ndarray]:
    """The names that a formula may use without defining them, in the types that C gives them."""
    thread, value = thread.astype(np.int32), value.astype(np.int32)
    return {
        **dict.fromkeys(("tid", "t", "thread"), thread),
        "threadIdx.x": thread.astype(np.uint32),
        **dict.fromkeys(("lane", "laneid", "lane_id"), thread % WARP_SIZE),
        **dict.fromkeys(("warp", "warpid", "warp_id"), thread // WARP_SIZE),
        **dict.fromkeys(("v", "i", "value", "reg"), value),
        "warpSize": np.array(WARP_SIZE, np.int32),
    }


def language_of(text: object) -> tuple[str, bool]:
    """The language of a formula, "c" or "python", and whether its text leaves no doubt."""
    if not isinstance(text, str):
        raise SpecError(f"A formula is text such as 'row = lane / 4', but is {brief(text)}.")
    if len(text) > MAX_FORMULA_CHARS:
        raise SpecError(f"A formula has at most {MAX_FORMULA_CHARS} characters, not {len(text)}.")
    code = _without_comments(text)
    for language, sign in _SIGNS:
        if sign.search(code):
            return language, True
    return "c" if ";" in code or re.search(r"/[/*]|threadIdx|laneid", text) else "python", False


def evaluate_assignments(
    text: str, given: Mapping[str, np.ndarray], language: str, wanted: Collection[str]
) -> Assigned:
    """An assignment that uses an unknown name is left out, unless a `wanted` name needs it."""
    values: dict[str, np.ndarray] = {}
    types: dict[str, range | None] = {}
    skipped: dict[str, SpecError] = {}
    read: set[str] = set()
    for name, declared, source in _statements(_PTX_PERCENT.sub(" ", _without_comments(text))):
        known = {key: value for key, value in {**given, **values}.items() if key not in skipped}
        words = re.findall(_NAME, source)
        read.update(words)
        try:
            expression = Expression(source, [*known], dialect=language)
            evaluate = expression.evaluate_in_c if language == "c" else expression.evaluate
            value = evaluate({key: known[key] for key in expression.names_used})
            if declared:
                types[name] = cast_range(declared.replace("constexpr", "").split())
            elif name not in types and value.dtype == np.uint32:
                types[name] = cast_range(["int"])
            values[name] = _stored(value, types.get(name))
            skipped.pop(name, None)
        except SpecError as error:
            own = SpecError(f"In the formula for {name.strip('_') or name}: {error}")
            skipped[name] = next((skipped[word] for word in words if word in skipped), own)
            if name in wanted or not _UNKNOWN_NAME.match(str(error)):
                raise skipped[name] from None
    return Assigned(values, [*skipped], [n for n in {**values, **skipped} if n not in read])


def _stored(value: np.ndarray, limits: range | None) -> np.ndarray:
    """What a variable whose type has these limits keeps of a value."""
    if limits is None:
        return value
    if limits.stop == 2:
        value = value != 0
    elif limits.stop < 2**31:
        value = (value.astype(np.int64) - limits.start) % len(limits) + limits.start
    return np.asarray(value).astype(promoted(limits))


def _without_comments(text: str) -> str:
    """`//` divides, except where a line starts with it, or in a C line after its `;`."""
    text = re.sub(r"[^\S\n]", " ", "\n".join(text.replace("\ufeff", "").splitlines()))
    text = re.sub(r"/\*.*?\*/", " ", text, flags=re.DOTALL)
    text = re.sub(r"#.*|^ *```.*|(^|;) *//.*", r"\1", text, flags=re.MULTILINE)
    # Two words in a row are no expression, so before them it starts a comment too.
    return re.sub(rf"// *(?!(?:if|else|and|or)\b){_NAME} +(?!(?:if|else|and|or)\b)\w.*", "", text)


def _statements(code: str) -> Iterator[tuple[str, str, str]]:
    """Each name, the type that is declared for it, if any, and its expression."""
    starts = list(_ASSIGNMENT.finditer(code))
    before = code[: starts[0].start()] if starts else code
    if not starts or before.strip(" \n;"):
        raise SpecError(
            "A formula is a list of assignments, such as 'row = lane / 4; col = 2 * (lane % 4) + "
            f"v % 2', but this starts with {brief(before.strip())}."
        )
    if len(starts) > MAX_STATEMENTS:
        raise SpecError(f"A formula has at most {MAX_STATEMENTS} assignments, not {len(starts)}.")
    ends = [*(start.start() for start in starts[1:]), len(code)]
    declared = ""
    for start, end in zip(starts, ends, strict=True):
        declared = start["type"] or declared * start[0].startswith(",")
        names = [name.strip() for name in start["names"].split(",")]
        source = " ".join(code[start.end() : end].replace("\\\n", " ").split()).strip(" ;,")
        sources = source.split(",") if len(names) > 1 else [source]
        if len(names) > 1 and sources[0].count("(") > sources[0].count(")"):
            sources = source.removeprefix("(").removesuffix(")").split(",")
        if len(sources) != len(names):
            raise SpecError(f"{start['names']} takes {len(names)} values, but gets {len(sources)}.")
        if len(names) > 1:  # Python works out every value before it assigns any
            yield from ((f"_{n}_", "", x) for n, x in zip(names, sources, strict=True))
            sources = [f"_{name}_" for name in names]
        operator = start["operator"]
        for name, source in zip(names, sources, strict=True):
            yield name, declared, f"{name} {operator} ({source})" if operator else source
