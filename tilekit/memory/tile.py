"""A tile in shared or global memory, with the patterns that write and read it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from tilekit.core.checks import brief, choice, integer, set_fields
from tilekit.core.code import call_repr
from tilekit.core.dtypes import element_bits, element_name
from tilekit.core.errors import SpecError
from tilekit.core.faults import cost_finding
from tilekit.core.findings import Finding, Findings
from tilekit.core.tensor import AddressMap
from tilekit.core.words import by, counted
from tilekit.hardware.banks import MATRIX_ROW_BYTES, SECTOR_BYTES, SharedInstruction
from tilekit.layout import address_map, as_layout
from tilekit.memory import bank_search
from tilekit.memory.access_pattern import (
    READ_PATTERNS,
    WALKS,
    WRITE_PATTERNS,
    AccessPattern,
    contiguous_axis,
    copy_pattern,
    named_pattern,
)
from tilekit.memory.traffic import GlobalTraffic, SharedTraffic, Traffic
from tilekit.memory.vector_scan import VectorScan
from tilekit.memory.vectorise import scan_findings
from tilekit.partition.tiled_copy import TiledCopy

MAX_TILE_ELEMS = 1 << 18
MAX_OFFSET_ELEMS = 1 << 48
MAX_SPAN_ELEMS = 1 << 56
T = TypeVar("T", bound=Traffic)


@dataclass(frozen=True, repr=False)
class MemoryTile(ABC, Generic[T]):
    """What `SharedTile` and `GlobalTile` have in common. A side is "write" or "read"."""

    layout: Any
    dtype: Any = None
    write: TiledCopy | str | None = None
    read: TiledCopy | str | None = None
    offset_elems: int = 0

    traffic_type: ClassVar[Any]
    pattern_names: ClassVar[dict[str, tuple[str, ...]]]

    def __post_init__(self) -> None:
        layout = as_layout(self.layout)
        if layout.size > MAX_TILE_ELEMS or layout.cosize > MAX_SPAN_ELEMS:
            raise SpecError(
                f"A tile has at most {MAX_TILE_ELEMS} elements within a span of 2**56, and"
                f" {layout} has {layout.size} within {layout.cosize}. Give the layout of one"
                " block's tile, with the whole tensor's strides."
            )
        if self.write is None and self.read is None:
            raise SpecError('Give write=, read= or both: a TiledCopy, or a name like "rows.128".')
        offset_elems = integer("offset_elems", self.offset_elems, 0, MAX_OFFSET_ELEMS)
        set_fields(self, layout=layout, dtype=self._checked_dtype(), offset_elems=offset_elems)
        strides = [stride for leaves in self.addresses.axes for n, stride in leaves if n > 1]
        if min(strides, default=0) < 0:
            raise SpecError(
                f"A tile's strides cannot be negative, but {layout} has {min(strides)}."
            )
        for side, pattern in self.patterns.items():
            if pattern.atom is not None and pattern.matrix_op not in self.pattern_names[side]:
                raise SpecError(f"{pattern.atom} cannot {side} a {type(self).__name__}.")

    @cached_property
    def addresses(self) -> AddressMap:
        return address_map(self.layout, self.offset_elems)

    @cached_property
    def patterns(self) -> dict[str, AccessPattern]:
        """The pattern of each side that is given, with the vectors that it asks for."""
        given = {"write": self.write, "read": self.read}
        return {side: self._pattern(side, how) for side, how in given.items() if how is not None}

    @cached_property
    def traffic(self) -> dict[str, T]:
        """The instructions of each side that can run. A vector that the layout does not allow
        is split, as CuTe's auto-vectorising copy splits it; a matrix row cannot be."""
        result = {}
        for side, scan in self._scans.items():
            pattern = scan.pattern
            if scan.widest_elems < pattern.vector_elems:
                if pattern.matrix_op is not None:
                    continue
                pattern = replace(pattern, vector_elems=scan.widest_elems)
            result[side] = self.traffic_type(pattern, self.addresses, side == "write")
        return result

    @property
    def writes(self) -> T:
        """The writing instructions: `.costs` of each, their `.worst`, `.total`, `.ideal_total`."""
        return self._side("write")

    @property
    def reads(self) -> T:
        """The reading instructions, as `writes` has the writing ones."""
        return self._side("read")

    @cached_property
    def findings(self) -> Findings:
        found = [finding for side in self.patterns for finding in self._vector_faults(side)]
        trapping = {finding.tensor for finding in found if finding.severity == "error"}
        for side, traffic in self.traffic.items():
            if traffic.total > traffic.ideal_total and side not in trapping:
                found.append(self._cost_finding(side, traffic))
            found += _overhang(side, traffic)
        if self.dtype.startswith("float6"):
            message = "Each fp6 counts as a byte: 16 of them take 12 bytes, padded to 16."
            found.append(Finding("padded_elements", "info", message))
        return Findings(found)

    def __repr__(self) -> str:
        return call_repr(self)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _scans(self) -> dict[str, VectorScan]:
        return {side: VectorScan(p, self.addresses) for side, p in self.patterns.items()}

    @abstractmethod
    def _cost_finding(self, side: str, traffic: T) -> Finding:
        """The finding on a side that costs more than its ideal."""

    def _side(self, side: str) -> T:
        if side not in self.patterns:
            raise SpecError(f"This tile has no {side} pattern; give one with {side}=.")
        if side not in self.traffic:
            raise SpecError("\n".join(map(str, self._vector_faults(side))))
        return self.traffic[side]

    def _vector_faults(self, side: str) -> Iterator[Finding]:
        if self.patterns[side].pitched and self.addresses.swizzle_mask:
            message = "wmma takes a pointer and a pitch, so it cannot read a swizzled tile."
            fix = "Pad the rows in place of the swizzle, or read with ldmatrix."
            yield Finding("swizzled", "error", message, None, fix, side)
        for finding in scan_findings(self._scans[side], self.layout, "the tile"):
            if finding.severity != "info":
                message = f"The {side}: {finding.message[0].lower()}{finding.message[1:]}"
                yield replace(finding, message=message, tensor=side)

    def _pattern(self, side: str, how: object) -> AccessPattern:
        if isinstance(how, TiledCopy):
            return copy_pattern(how, "dst" if side == "write" else "src", self.layout.rank)
        if not isinstance(how, str):
            raise SpecError(
                f'{side} must be a TiledCopy or a name like "rows.128", but is {brief(how)}.'
            )
        return named_pattern(
            choice(side, how, self.pattern_names[side]), self.addresses, self.dtype
        )

    def _checked_dtype(self) -> str:
        names = [how.dtype for how in (self.write, self.read) if isinstance(how, TiledCopy)]
        if self.dtype is not None:
            names.insert(0, element_name(self.dtype))
        if not names and (pasted := getattr(self.layout, "likely_dtype", None)):
            names.append(pasted)
        if not names:
            raise SpecError(
                'Give dtype, such as "float16": only a copy or a tensor brings its own.'
            )
        if len(set(map(element_bits, names))) > 1:
            raise SpecError(f"A tile has one type, but got {' and '.join(dict.fromkeys(names))}.")
        return str(names[0])


@dataclass(frozen=True, repr=False)
class SharedTile(MemoryTile[SharedTraffic]):
    """A tile in shared memory, and the wavefronts of the instructions that write and read it.

    `write` and `read` are each a TiledCopy or the name of one warp's pattern: "rows.128" (lanes
    take 128-bit vectors along each row), "columns.32" (they go down each column), "ldmatrix.x4",
    "stmatrix.x2.trans" or "wmma". `offset_elems` is the tile's distance from a 1024-byte boundary.
    See `.writes`, `.reads`, `.findings`, `.search()` and `.padding_sweep()`. Rules are Hopper's.
    """

    traffic_type = SharedTraffic
    pattern_names: ClassVar = {"write": WRITE_PATTERNS, "read": READ_PATTERNS}

    def search(self) -> bank_search.Ranking:
        """Swizzles and paddings that keep every vector whole, by wavefronts and then by bytes."""
        return self._ranking

    def padding_sweep(self) -> bank_search.PaddingSweep:
        """Wavefronts of the unswizzled tile against the padding of its rows; `tk.show` plots it."""
        return bank_search.padding_sweep(self.layout, self.patterns, self.offset_elems)

    @cached_property
    def _ranking(self) -> bank_search.Ranking:
        return bank_search.search(self.layout, self.patterns, self.offset_elems)

    def _cost_finding(self, side: str, traffic: SharedTraffic) -> Finding:
        index = traffic.most_wasteful
        collision = max(traffic.groups(index), key=lambda group: group.wavefronts).collisions[0]
        return _excess(side, traffic, collision.lanes[0], str(collision), self._fix(side))

    def _fix(self, side: str) -> str:
        ranking = self.search()
        if not ranking or ranking[0].wavefronts >= sum(t.total for t in self.traffic.values()):
            pitched = any(pattern.pitched for pattern in self.patterns.values())
            cures = "padding" if pitched else "swizzle or padding"
            return f"No {cures} does better over all of the tile's accesses: change the pattern."
        best = ranking[0]
        cost = counted(getattr(best, side), "wavefront")
        return f"Use {best.layout} ({best.change}): {cost} a {side}, in {best.bytes} bytes."


@dataclass(frozen=True, repr=False)
class GlobalTile(MemoryTile[GlobalTraffic]):
    """A block's tile of a tensor in global memory, and the 32-byte sectors of each instruction.

    `layout` has the tile's extents and the tensor's strides. `write` and `read` are each a
    TiledCopy or a name such as "rows.128" or "columns.32", as for `SharedTile`. `offset_elems`
    is the tile's distance from an aligned allocation. See `.writes`, `.reads` and `.findings`.
    """

    traffic_type = GlobalTraffic
    pattern_names: ClassVar = {"write": WALKS, "read": WALKS}

    def _checked_dtype(self) -> str:
        if (dtype := super()._checked_dtype()).startswith("float6"):
            raise SpecError(
                "Global memory packs four fp6 into 3 bytes, so no vector holds whole elements."
                ' Give the layout of those bytes, with dtype="uint8".'
            )
        return dtype

    def _cost_finding(self, side: str, traffic: GlobalTraffic) -> Finding:
        index = traffic.most_wasteful
        lanes = np.flatnonzero(traffic.active[index])
        addresses = traffic.addresses[index, lanes]
        ordered = np.unique(addresses)
        starts = np.flatnonzero(np.diff(ordered, prepend=-SECTOR_BYTES) != traffic.width_bytes)
        run_bytes = len(ordered) * traffic.width_bytes // max(len(starts), 1)
        if run_bytes >= SECTOR_BYTES:
            start = ordered[starts][np.argmax(ordered[starts] % SECTOR_BYTES != 0)]
            lane = lanes[np.argmax(addresses == start)]
            cause = f"the run at lane {lane} does not begin and end with a sector (byte {start})"
            fix = f"Make the offset, the pitch and the row multiples of {SECTOR_BYTES} bytes."
        else:
            lane = lanes[0]
            cause = f"the lanes cover only {counted(run_bytes, 'byte')} in a row"
            fix = (
                "Let neighbouring threads take neighbouring vectors along axis"
                f" {contiguous_axis(self.addresses)}, at least {SECTOR_BYTES} bytes of them."
            )
        return _excess(side, traffic, lane, cause, fix)


def _excess(side: str, traffic: Traffic, lane: int, cause: str, fix: str) -> Finding:
    i, subject = traffic.most_wasteful, f"The {side} ({traffic.name})"
    cause = f"in {traffic.label(i)}, {cause}"
    finding = cost_finding(f"{traffic.unit}s", subject, traffic.costs[i], traffic.ideal[i], cause)
    return replace(finding, where=tuple(traffic.coords[:, i, lane, 0]), fix=fix, tensor=side)


def _overhang(side: str, traffic: Traffic) -> Iterator[Finding]:
    """Other instructions can be masked at the tile's edge, but those on matrices cannot."""
    pattern = traffic.pattern
    if pattern.matrix_op is None:
        return
    outside = ~traffic.real[:, : SharedInstruction(pattern.matrix_op, MATRIX_ROW_BYTES).lanes]
    if outside.any():
        index, lane, _ = np.argwhere(outside)[0].tolist()
        message = (
            f"The {side}: {pattern.matrix_op} takes no predicate, and in {traffic.label(index)} the"
            f" row of lane {lane} leaves the tile. Rows that start outside it are not counted."
        )
        fix = f"Make the tile a multiple of {by(pattern.footprint)}."
        yield Finding("overhang", "warning", message, None, fix, side)
