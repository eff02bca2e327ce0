"""What a trace knows of each tensor: its shape, its addresses and what should happen to it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tilekit.core.checks import ceil_div
from tilekit.core.errors import SpecError
from tilekit.core.region import Box, Region, mesh, ranges, whole

MAX_LISTED_OFFSETS = 1 << 25
MAX_SHIFTS = 1 << 20


def dense_strides(shape: Sequence[int], fastest_first: Sequence[int] = ()) -> tuple[int, ...]:
    """Strides in elements with no gaps; row-major unless an order of the axes is given."""
    order = list(fastest_first or reversed(range(len(shape))))
    return tuple(math.prod(shape[a] for a in order[: order.index(axis)]) for axis in sorted(order))


def offset_range(leaves: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """The lowest and the highest offset that (extent, stride) pairs reach."""
    ends = [(extent - 1) * stride for extent, stride in leaves]
    return sum(end for end in ends if end < 0), sum(end for end in ends if end > 0)


@dataclass(frozen=True)
class AddressMap:
    """Coordinates to offsets in elements.

    Each axis has (extent, stride) leaves, the fastest first. Past the edge the last leaf runs
    on, as a kernel's arithmetic does. The swizzle is `a ^ ((a & mask) >> shift)`, and comes
    before `offset_elems`.
    """

    axes: tuple[tuple[tuple[int, int], ...], ...]
    offset_elems: int = 0
    swizzle_mask: int = 0
    swizzle_shift: int = 0
    swizzle_offset_elems: int = 0

    @classmethod
    def strided(
        cls, shape: Sequence[int], strides_elems: Sequence[int], offset_elems: int = 0
    ) -> AddressMap:
        pairs = zip(shape, strides_elems, strict=True)
        return cls(tuple(((int(n), int(stride)),) for n, stride in pairs), offset_elems)

    @classmethod
    def row_major(cls, shape: Sequence[int]) -> AddressMap:
        return cls.strided(shape, dense_strides(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(math.prod(extent for extent, _ in leaves) for leaves in self.axes)

    @property
    def swizzle_bits(self) -> int:
        """The mask of the bits that the swizzle reads or may flip."""
        read, shift = self.swizzle_mask, self.swizzle_shift
        return read | (read >> shift if shift >= 0 else read << -shift)

    def __call__(self, coord: Sequence[np.ndarray | int]) -> np.ndarray:
        total = np.asarray(self.swizzle_offset_elems, np.int64)
        for column, leaves in zip(coord, self.axes, strict=True):
            rest = np.asarray(column, np.int64)
            for extent, stride in leaves[:-1]:
                rest, digit = np.divmod(rest, extent)
                total = total + digit * stride
            total = total + rest * leaves[-1][1]
        return self._swizzled(total) + self.offset_elems

    def offsets(self) -> np.ndarray:
        """The offset of every element, in an array of the tensor's shape."""
        return self(mesh(whole(self.shape)))

    def span(self, extents: Sequence[int]) -> tuple[int, int]:
        """A half-open range that holds the offset of every coordinate below `extents`."""
        reached: list[tuple[int, int]] = []
        for extent, (*inner, (_, stride)) in zip(extents, self.axes, strict=True):
            reached += [*inner, (ceil_div(extent, math.prod(n for n, _ in inner)), stride)]
        low, high = (end + self.swizzle_offset_elems for end in offset_range(reached))
        period = 1 << self.swizzle_bits.bit_length()
        low, high = low // period * period, (high // period + 1) * period
        return low + self.offset_elems, high + self.offset_elems

    def axes_fastest_first(self) -> list[int]:
        """The axes by their smallest stride; those of extent 1 come last."""
        strides = [min((abs(s) for n, s in axis if n > 1), default=math.inf) for axis in self.axes]
        return sorted(range(len(strides)), key=lambda axis: (strides[axis], -axis))

    @cached_property
    def searchable(self) -> bool:
        """Whether `holds` and `overlaps` are sure to answer, however strides interleave."""
        listed = math.prod(extent for extent, _ in self._runs)
        return self._nested() or len(self._runs) == 2 or listed <= MAX_LISTED_OFFSETS

    def holds(self, offsets_elems: np.ndarray) -> np.ndarray:
        """Which offsets are those of some element of the tensor."""
        lowest, _ = offset_range(leaf for axis in self.axes for leaf in axis)
        rest = self._swizzled(offsets_elems - self.offset_elems)
        rest = rest - self.swizzle_offset_elems - lowest
        if not self._nested():
            if len(self._runs) == 2:
                return _is_sum(rest, *self._runs)
            return np.asarray(
                self._listed.take(self._listed.searchsorted(rest), mode="clip") == rest
            )
        found = rest >= 0
        for extent, stride in reversed(self._runs):
            digit, rest = np.divmod(rest, stride)
            found &= digit < extent
        return found & (rest == 0)

    def overlaps(self) -> bool:
        """Whether two coordinates share an address."""
        size = math.prod(self.shape)
        if math.prod(extent for extent, _ in self._runs) < size:
            return True
        if self._nested():
            return False
        if len(self._runs) == 2:
            (m, a), (n, b) = self._runs
            return b // math.gcd(a, b) < m and a // math.gcd(a, b) < n
        shifts = self.shifts(self.shape)
        return self._listed.size < size if shifts is None else len(shifts) > 1

    def shifts(self, extents: Sequence[int]) -> np.ndarray | None:
        """[shift, leaf]: what takes a coordinate below `extents` to an element at its address.

        A shift is added to the coordinate's digits. It leaves a leaf of stride 0 alone. The result
        is None if there are too many to look for.
        """
        leaves = []  # each with the least and the most that can be added to its digit
        for extent, (*inner, (last, stride)) in zip(extents, self.axes, strict=True):
            digits = ceil_div(extent, math.prod(n for n, _ in inner))
            leaves += [*((d, 1 - n, n - 1) for n, d in inner), (stride, 1 - digits, last - 1)]
        ends = [sorted((stride * least, stride * most)) for stride, least, most in leaves]
        low, high = map(sum, zip(*ends, strict=True))
        if high - low >= 1 << 62:
            return None
        shifts, moved = np.zeros((1, len(leaves)), np.int64), np.zeros(1, np.int64)
        for leaf in sorted(range(len(leaves)), key=lambda leaf: -abs(leaves[leaf][0])):
            stride, least, most = leaves[leaf]
            if not stride:
                break
            low, high = low - ends[leaf][0], high - ends[leaf][1]  # what the rest can undo
            undone = (-high - moved, -low - moved)[:: 1 if stride > 0 else -1]
            starts = np.maximum(-(-undone[0] // stride), least)
            stops = np.minimum(undone[1] // stride, most) + 1
            if np.maximum(stops - starts, 0).sum(dtype=float) > MAX_SHIFTS:
                return None
            owner, digit = ranges(starts, stops)
            shifts, moved = shifts[owner], moved[owner] + digit * stride
            shifts[:, leaf] = digit
        return shifts

    @cached_property
    def _runs(self) -> list[tuple[int, int]]:
        """Leaves that reach the same offsets from the lowest one, by rising stride.

        Two that touch or overlap, as rows do under too short a pitch, become one.
        """
        leaves = ((abs(stride), n) for axis in self.axes for n, stride in axis if n > 1 and stride)
        runs: list[tuple[int, int]] = []
        for stride, extent in sorted(leaves):
            if runs and stride % runs[-1][1] == 0 and stride <= math.prod(runs[-1]):
                length, step = runs.pop()
                extent, stride = length + (extent - 1) * stride // step, step
            runs.append((extent, stride))
        return runs

    def _nested(self) -> bool:
        """Whether each stride clears all smaller ones, so that an offset divides into digits."""
        span = 0
        for extent, stride in self._runs:
            if stride <= span:
                return False
            span += (extent - 1) * stride
        return True

    @cached_property
    def _listed(self) -> np.ndarray:
        """The distinct offsets of `_runs`, sorted."""
        extents, strides = zip(*self._runs, strict=True)
        if math.prod(extents) > MAX_LISTED_OFFSETS:
            raise SpecError(
                f"The strides {strides} interleave, so finding shared addresses takes a list of"
                f" {math.prod(extents)} offsets, and the limit is {MAX_LISTED_OFFSETS}. Choose"
                " smaller extents, or make each stride at least the span of those below it."
            )
        return np.unique(AddressMap.strided(extents, strides).offsets())

    def _swizzled(self, offsets: np.ndarray) -> np.ndarray:
        if not self.swizzle_mask:
            return offsets
        bits, shift = offsets & self.swizzle_mask, self.swizzle_shift
        return offsets ^ (bits >> shift if shift >= 0 else bits << -shift)


def _is_sum(offsets: np.ndarray, one: tuple[int, int], other: tuple[int, int]) -> np.ndarray:
    """Which offsets are i * a + j * b, for two (extent, stride) runs (m, a) and (n, b)."""
    (m, a), (n, b) = one, other
    common = math.gcd(a, b)
    a, b, rest = a // common, b // common, offsets // common
    least = np.maximum(-((b * (n - 1) - rest) // a), 0)  # the i at which j is below n
    residue = (rest % b).astype(object if b >> 31 else np.int64) * pow(a, -1, b) % b
    i = least + (residue.astype(np.int64) - least) % b
    return np.asarray((offsets % common == 0) & (i < m) & (i <= rest // a))


@dataclass(frozen=True, eq=False)
class TensorInfo:
    """One tensor of a trace.

    Its coverage counts writes if it is `written`, and reads otherwise. `expected` defaults to
    the whole tensor. `reach` bounds the accesses worth drawing, masked ones too, and `tile` is
    the pitch of the tile edges. `addresses` tells which overruns land on other elements.
    Unless `fill_covers`, a cell that only received a fill counts as missed.
    """

    name: str
    shape: tuple[int, ...]
    itemsize: int
    written: bool
    addresses: AddressMap | None = None
    expected: Region | None = None
    reach: Box | None = None
    tile: tuple[int, ...] | None = None
    fill_covers: bool = True

    @property
    def box(self) -> Box:
        return whole(self.shape)

    @property
    def region(self) -> Region:
        """The cells that should be covered."""
        return Region((self.box,)) if self.expected is None else self.expected

    @property
    def view_box(self) -> Box:
        """The tensor and what the operation reaches beyond it."""
        pairs = zip(self.shape, self.reach or self.box, strict=True)
        return tuple((min(start, 0), max(stop, extent)) for extent, (start, stop) in pairs)
