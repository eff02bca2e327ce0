"""Where a copy repeats itself: from block to block, and within a tile from step to step."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from tilekit.core.checks import ceil_div
from tilekit.core.classes import Axis, Classes, Rhythm, Span, classify, pieces_reaching
from tilekit.core.region import Box, ranges
from tilekit.core.source import MAX_ACCESSES
from tilekit.core.tensor import TensorInfo
from tilekit.ops.copy.spec import CopySpec

_MAX_FOLDED_TILES = 1 << 12


def copy_classes(
    spec: CopySpec,
    info: TensorInfo,
    step: int | None = None,
    *,
    aligned: bool = False,
    overruns: bool = True,
) -> Classes:
    """If `aligned`, vectors of one class are also aligned alike, and contiguous alike."""
    fills = info.written and spec.on_false == "zero_fill"
    overruns = overruns and (fills or spec.predicate in ("none", "vector_first"))
    at = np.unravel_index(min(step or 0, spec.num_steps - 1), spec.steps, "F")

    def axis_of(axis: int, rhythm: Rhythm) -> Axis:
        if aligned:
            rhythm = Rhythm(math.lcm(*_alignment_periods(spec, axis)))
        return _axis(spec, axis, rhythm, None if step is None else int(at[axis]))

    small = spec.num_accesses <= MAX_ACCESSES
    return classify(info, axis_of, spec.reach if overruns else None, partial(cost, spec), small)


def cost(spec: CopySpec, box: Box) -> int:
    """The elements of all the footprints that reach into `box`."""
    total = 1
    for axis, (start, stop) in enumerate(box):
        tile, foot, steps = spec.block_tile[axis], spec.footprint[axis], spec.steps[axis]
        ends = (min(max(at, 0), spec.grid[axis] * tile) for at in (start - foot + 1, stop))
        first, last = (at // tile * steps + ceil_div(at % tile, foot) for at in ends)
        total *= max(last - first, 0) * foot
    return total


def _axis(spec: CopySpec, axis: int, rhythm: Rhythm, step: int | None) -> Axis:
    """A coordinate's fate depends on its place in each step that names it, and on that step's
    room to the end of the tile and of the tensor."""
    extent, tile, foot = spec.shape[axis], spec.block_tile[axis], spec.footprint[axis]
    reach, steps, blocks = spec.reach[axis], spec.steps[axis], spec.grid[axis]
    spill, whole = steps * foot - tile, Axis.whole(reach)
    cuts, step_period = [extent, *rhythm.cuts], math.lcm(foot, rhythm.period)
    if not spill and step is None:
        edge = extent // foot * foot, ceil_div(extent, foot) * foot
        return whole.repeating(step_period, cuts, [edge])
    irregular = [(0, spill), (extent - foot + 1, extent + foot - 1), (blocks * tile, reach)]
    by_block = whole.repeating(math.lcm(tile, rhythm.period), cuts, irregular)
    if steps < 4 or by_block.size > _MAX_FOLDED_TILES * tile:
        return by_block
    in_tile = [(0, spill), ((steps - 1) * foot, tile)]
    in_tile += [] if step is None else [(step * foot, (step + 1) * foot)]
    for corner in (pieces_reaching(by_block.spans, tile, tile, blocks) * tile).tolist():
        irregular += [(corner + start, corner + stop) for start, stop in in_tile]
    return by_block.repeating(step_period, cuts, irregular)


def _alignment_periods(spec: CopySpec, axis: int) -> Iterator[int]:
    """For each side, a move along the axis that keeps every offset's place in its vector."""
    elements = spec.tiled_copy.vector_elems
    for side in (spec.src_map, spec.dst_map) if elements > 1 else ():
        *inner, (_, stride) = side.axes[axis]
        touched = side.swizzle_bits
        modulus = max(elements, 1 << touched.bit_length()) if touched % elements else elements
        yield math.prod(extent for extent, _ in inner) * modulus // math.gcd(modulus, stride)


def pieces(spec: CopySpec, spans: Sequence[Sequence[Span]]) -> tuple[np.ndarray, np.ndarray]:
    """In order, the (block, step) of the footprints that reach into some span of every axis."""
    block = step = np.zeros(1, np.int64)
    for axis in reversed(range(len(spans))):
        tile, foot, steps = spec.block_tile[axis], spec.footprint[axis], spec.steps[axis]
        found = []
        for start, stop in spans[axis]:
            near = pieces_reaching([(start, stop)], tile, steps * foot, spec.grid[axis])
            first, last = (start - near * tile) // foot, -((near * tile - stop) // foot)
            owner, index = ranges(np.maximum(first, 0), np.minimum(last, steps))
            found.append(near[owner] * steps + index)
        near, index = np.divmod(np.unique(np.concatenate(found)), steps)
        block = (block[:, None] * spec.grid[axis] + near).ravel()
        step = (step[:, None] * steps + index).ravel()
    order = np.lexsort([step, block])
    return block[order], step[order]
