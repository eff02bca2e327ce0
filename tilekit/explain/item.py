"""The explanation of one item."""

from __future__ import annotations

import dataclasses
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tilekit.core.checks import brief, choice
from tilekit.core.discovery import import_all
from tilekit.core.errors import SpecError
from tilekit.core.findings import Finding, Findings
from tilekit.core.words import by
from tilekit.explain import banks, fit, refused, triton_ir, usage, wgmma
from tilekit.hardware.tma.maps import TensorMap
from tilekit.layout import Layout, Step, SwizzledLayout, derive
from tilekit.layout.text import read_layout
from tilekit.layout.tile_faults import tiling_findings
from tilekit.memory.tile import SharedTile
from tilekit.ops.tma.findings import store_overrun
from tilekit.partition.tiled_copy import TiledCopy
from tilekit.partition.tiled_mma import TiledMMA
from tilekit.partition.triton.encoding import TritonEncoding
from tilekit.paste.describe import atom_with, describe
from tilekit.paste.entry import checked_sizes
from tilekit.paste.glossary import Gloss, glosses
from tilekit.paste.items import PastedItem
from tilekit.paste.pairing import as_issued, is_fragment, partners
from tilekit.paste.values import BrokenRules
from tilekit.paste.words.algebra import plain
from tilekit.views import Listing, Picture, Table
from tilekit.views.dispatch import draw
from tilekit.views.pictures import explanation
from tilekit.views.subjects import picture

VIEWS = ("auto", "object", "steps", "banks")
TEXT_COLUMNS = 100
_TOKEN_COLUMNS = 30


@dataclass(frozen=True)
class Assumptions:
    """What the user adds to the text: values of names, and how a shared tile is used."""

    sizes: Mapping[str, object] = field(default_factory=dict)
    dtype: str | None = None
    write: banks.Pattern = None
    read: banks.Pattern = None

    @classmethod
    def of(
        cls, sizes: Mapping[str, object], write: banks.Pattern = None, read: banks.Pattern = None
    ) -> Assumptions:
        element = checked_sizes(sizes).get("dtype")
        return cls(sizes, getattr(element, "dtype", None), write, read)


def read_sizes(text: str) -> dict[str, object]:
    """Typed text such as `n=64, T=float16, tile=(8,4):(1,8)`."""
    before, *pairs = re.split(r"([A-Za-z_]\w*)\s*=", text)
    if before.strip(" ,;"):
        raise SpecError(f"Values are written like n=64, T=float16, but here is {brief(text)}.")
    sizes: dict[str, object] = {}
    for name, written in zip(pairs[::2], pairs[1::2], strict=True):
        value = written.strip(" ,;")
        is_shape = re.fullmatch(r"[-\d(), ]+", value) is not None
        sizes[name] = read_layout(value).shape if is_shape else value
    return sizes


@dataclass(frozen=True, eq=False)
class ItemExplanation:
    """One item's `value` (None if it is faulty), `summary`, `tokens`, `steps` and `findings`."""

    title: str
    value: Any
    assumptions: Assumptions
    item: PastedItem | None = None
    steps: Step | None = None
    may_guess: bool = True  # at how a shared-memory tile is used
    reported: Sequence[Finding] = ()  # what a log or a simulation adds
    broken: BrokenRules | None = None  # a tensor map that the driver refuses

    @classmethod
    def of_item(cls, item: PastedItem, assumptions: Assumptions) -> ItemExplanation:
        outcome = item.attempt(assumptions.sizes)
        steps = None
        if outcome.operations:
            name, operands = outcome.operations[-1]
            with suppress(SpecError):  # operands that are no layouts, which the findings say
                steps = derive(name, *operands)
            shown = banks.memory_layout(outcome.value) or outcome.value
            if steps and not steps.error and plain(steps.result) != plain(shown):
                steps = None
        title = item.title[0].upper() + item.title[1:] if item.name is None else item.title
        if steps and item.name is None:
            title = f"The {steps.operation} in line {item.line}"
        cause = outcome.error and outcome.error.__cause__
        broken = cause if isinstance(cause, BrokenRules) else None
        return cls(title, outcome.value, assumptions, item, steps, broken=broken)

    @cached_property
    def summary(self) -> list[str]:
        if self.nearest:
            return [f"The nearest legal map is {self.nearest!r}."]
        return list(describe(self.value))

    @cached_property
    def nearest(self) -> TensorMap | None:
        """For a refused map, the nearest that the driver takes."""
        fields = self.broken and self.broken.arguments
        return refused.nearest_legal(fields) if fields else None

    @cached_property
    def dtype(self) -> str | None:
        """The type that the user gives, or that the text states for this item."""
        if self.assumptions.dtype or getattr(self.value, "likely_dtype", None):
            return self.assumptions.dtype
        return next(iter(self._stated_types)) if len(self._stated_types) == 1 else None

    @cached_property
    def _stated_types(self) -> set[str]:
        if self.item is None or self.item.kind not in ("layout", "tensor", "swizzle"):
            return set()
        return usage.stated_types(self.item, self.assumptions.sizes)

    @cached_property
    def tokens(self) -> list[Gloss]:
        return glosses(self.item, self.assumptions.sizes) if self.item else []

    @cached_property
    def own_findings(self) -> Findings:
        """The findings that rest on the text alone."""
        tiling = tiling_findings(self.steps) if self.steps else []
        if self.item:
            sizes = self.assumptions.sizes
            checks = [*fit.findings(self.item, sizes), *triton_ir.findings(self.item, sizes)]
            if tiling:  # which name the cause of an overlap
                checks = [f for f in checks if (f.kind, f.severity) != ("overlap", "info")]
            checks += usage.faults_at_stand_ins(self.item, sizes)
            return Findings([*self.item.findings_with(sizes), *checks, *tiling, *self.reported])
        if self.reported:
            return Findings(self.reported)
        if self.steps and self.steps.error:
            return Findings([Finding("invalid", "error", str(self.steps.error))])
        return Findings([*getattr(self.value, "findings", ()), *tiling])

    @cached_property
    def findings(self) -> Findings:
        if isinstance(self.value, TensorMap):
            m = self.value
            if m.interleave or m.stored_extent == m.dims[0]:
                return self.own_findings
            count = (m.stored_extent - m.dims[0]) * math.prod(m.dims[1:])
            overrun = store_overrun(m, count, (*[0] * (m.rank - 1), m.dims[0]))
            # A map does not say whether it loads or stores, so this is only a warning.
            overrun = dataclasses.replace(overrun, severity="warning", tensor=None)
            return Findings([*self.own_findings, overrun])
        if self.tile is None:
            if self._is_untyped_for_bytes and banks.is_plausible_tile(self.value):
                return Findings([*self.own_findings, banks.NEEDS_TYPE])
            return self.own_findings
        write, read = self._patterns
        found = banks.tile_findings(self.tile, is_guess=not (write or read))
        if not self.assumptions.write and not self.assumptions.read and (write or read):
            if any(finding.kind in ("not_vectorised", "misaligned") for finding in found):
                return self.own_findings
            found = [  # the copy reports its own faults, and the other side is a guess
                finding
                if {"write": write, "read": read}[str(finding.tensor)]
                else dataclasses.replace(
                    finding, severity="info", message=f"{finding.message} That pattern is a guess."
                )
                for finding in found
                if finding.kind == "bank_conflict"
            ]
        if self.item and self.item.attempt(self.assumptions.sizes).is_guessed:
            found = [dataclasses.replace(finding, severity="info") for finding in found]
        line = self.item.line if self.item else None
        return Findings([*self.own_findings, *(dataclasses.replace(f, line=line) for f in found)])

    @cached_property
    def tile(self) -> SharedTile | None:
        """The value as a tile in shared memory, if it is one or may well be."""
        write, read = self._patterns
        if self.assumptions.write or self.assumptions.read:
            if (layout := banks.memory_layout(self.value)) is None or layout.rank < 2:
                return None
            return banks.shared_tile(self.value, self.dtype, write, read)
        item = self.item
        if not self.may_guess or self.reported or not banks.is_plausible_tile(self.value):
            return None
        if item and (is_fragment(item) or item.found.is_remark or usage.is_ir(item)):
            return None
        is_alone = item is None or (len(item.neighbours) == 1 and usage.may_be_data(item))
        is_flat = isinstance(self.value, Layout) and self.value.depth == 1 and not self.steps
        is_likely = banks.is_shared(self.value, item.name if item else None)
        is_typed = self.dtype or getattr(self.value, "likely_dtype", None)
        has_clue = is_typed or write or read or getattr(self.value, "swizzle", None)
        if not ((is_likely or is_flat) if is_alone else (is_likely and has_clue)):
            return None
        may_guess = not item or not (
            usage.is_read_by_descriptor(item)
            or (item.is_part and ("Atom" in (item.name or "") or usage.tensors_of(item)))
            or wgmma.is_canonical(self.value)
            or usage.is_taken_apart(item, self.value)
            or self._is_untyped_for_bytes
            or (not is_typed and self._stated_types)
        )
        try:
            return banks.shared_tile(self.value, self.dtype, write, read, may_guess)
        except SpecError:  # the guess does not fit this tile, or there is nothing to go by
            return None

    @property
    def _is_untyped_for_bytes(self) -> bool:
        """Whether a layout of no known type has a swizzle that suits bytes, and so not float16."""
        if not (self.item and isinstance(self.value, SwizzledLayout) and self.value.swizzle.bits):
            return False
        is_typed = self.dtype or self._stated_types or usage.is_taken_apart(self.item, self.value)
        return not is_typed and wgmma.span_bytes(self.value) is not None

    @cached_property
    def _patterns(self) -> tuple[banks.Pattern, banks.Pattern]:
        """What writes and what reads the tile: the user's choice, or else a copy in the paste."""
        sides, sizes = {}, self.assumptions.sizes
        if self.item and banks.is_shared(self.value, self.item.name):
            for copy in self.item.neighbours:
                for tensor, side in partners(copy, sizes) if copy.kind == "tiled copy" else ():
                    # DefaultCopy's width depends on CUTLASS's version, and on what nvcc merges.
                    attempt = copy.attempt(sizes)
                    is_open = getattr(attempt.stated.get("atom"), "name", "") == "DefaultCopy"
                    if tensor is self.item and not attempt.is_guessed and not is_open:
                        value = as_issued(copy, sizes)
                        is_guessed = (
                            value.atom is None and getattr(self.value, "space", "") != "smem"
                        )
                        sides["dst" if is_guessed else side] = value
        return self.assumptions.write or sides.get("dst"), self.assumptions.read or sides.get("src")

    @property
    def _derivation(self) -> str:
        """The steps without their error, which is among the findings."""
        return str(self.steps).removesuffix(f"\n{self.steps.error}") if self.steps else ""

    def picture(self, view: str = "auto", shape: Sequence[int] | None = None) -> Picture:
        """`view` is one of VIEWS; `shape` is the tile that a copy, an MMA or an encoding covers."""
        drawn = self._drawing(choice("view", view, VIEWS), shape)
        extras = [*drawn.extras]
        if self.steps:
            extras.insert(0, Listing("Steps", self._derivation, open=True))
        forms = banks.swizzle_notations(self.value, self.dtype)
        if forms and not any("swizzle" in extra.title.lower() for extra in extras):
            extras.append(Table("The same swizzle", ("notation", "spelling"), forms.rows()))
        if self.tokens:
            extras.append(Table("Token by token", ("token", "meaning"), self.tokens))
        if self.value is not None:
            extras.append(
                Listing("In tilekit", re.sub(r"\b(?=[A-Z]\w+[(.])", "tk.", repr(self.value)))
            )
        kinds = {finding.kind for finding in self.findings}
        if shape is None:  # the summary says what one step covers
            kinds.add("steps")
        findings = Findings([*self.findings, *(f for f in drawn.findings if f.kind not in kinds)])
        notes = [" ".join(self.summary)] * bool(self.summary) + [*drawn.notes]
        is_guess = self._shows_banks(view) and not all(self._patterns)
        summary = "" if is_guess else drawn.summary  # a guess is never called clean
        return dataclasses.replace(
            drawn, title=self.title, findings=findings, notes=notes, extras=extras, summary=summary
        )

    def _shows_banks(self, view: str) -> bool:
        has_conflict = any(finding.kind == "bank_conflict" for finding in self.findings)
        return (view == "banks" and self.value is not None) or (view == "auto" and has_conflict)

    def _drawing(self, view: str, shape: Sequence[int] | None) -> Picture:
        import_all("tilekit.views.pictures")
        if self._shows_banks(view):
            return picture(self.tile or banks.shared_tile(self.value, self.dtype, None, None))
        if self.broken and self.broken.arguments:
            return explanation.refused_picture(self.broken.arguments, self.nearest)
        if self.steps and (view != "object" or self.value is None):
            return explanation.operation_picture(self.steps)
        if draw.dispatch(type(self.value)) is draw.dispatch(object):  # no value, or no picture
            return Picture(self.title, [])
        if isinstance(self.value, TiledCopy | TiledMMA | TritonEncoding):
            return picture(self.value, shape=shape)
        if isinstance(self.value, Layout) and (owner := atom_with(self.value)):
            return picture(TiledMMA(owner[0]), operand=owner[1])
        if banks.swizzle_notations(self.value, self.dtype):
            dtype = {"dtype": self.dtype} if self.dtype else {}
            return picture(self.value, color="vector", **dtype)
        return picture(self.value)

    @property
    def heading(self) -> str:
        if self.item and isinstance(self.value, TritonEncoding) and self.value.shape:
            return f"{self.title}: {by(self.value.shape)} in {self.value}"
        return self.title if self.value is None else f"{self.title}: {self.value}"

    def __str__(self) -> str:
        blocks = [[self.heading]]
        blocks.append([wrapped(" ".join(self.summary))] if self.summary else [])
        blocks.append([wrapped(f"{f.severity}: {f}") for f in self.findings])
        error = self.item and self.item.attempt(self.assumptions.sizes).error
        if error and any(finding.kind == "unreadable" for finding in self.findings):
            blocks[-1] += str(error).split("\n")[1:]
        if self.steps:
            blocks.append([textwrap.indent(self._derivation, "  ")])
        if forms := banks.swizzle_notations(self.value, self.dtype):
            blocks.append(_table(forms.rows()))
        blocks.append(_table(self.tokens))
        return "\n\n".join("\n".join(block) for block in blocks if block)


def wrapped(text: str, first: str = "  ", rest: str = "  ") -> str:
    lines = textwrap.TextWrapper(TEXT_COLUMNS, first, rest)
    lines.break_long_words = lines.break_on_hyphens = False
    return lines.fill(text)


def _table(rows: Sequence[tuple[str, str]]) -> list[str]:
    """Two columns; a long token gets a line of its own."""
    width = max((len(left) for left, _ in rows if len(left) <= _TOKEN_COLUMNS), default=2)
    margin, lines = " " * (width + 4), []
    for left, right in rows:
        if len(left) > width:
            lines += [f"  {left}", wrapped(right, margin, margin)]
        else:
            lines.append(wrapped(right, f"  {left:{width}}  ", margin))
    return lines
