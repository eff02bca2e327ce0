"""The TMA explorer's controls, with a subject's values, or an example's in the other views."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from tilekit import Im2colMap, Layout, TensorMap, TmaBox, TmaCopy, TmaMulticast, TmaTile
from tilekit.hardware.tma import facts
from tilekit.hardware.tma.maps import AnyMap
from tilekit.hardware.tma.request import OPS
from tilekit.ops.tma.multicast import OPERANDS
from tilekit.ops.tma.strategies import STRATEGIES

from .controls import Choice, ColumnItem, Heading, Readout, Slider, Text, Toggle, When, spell_ints
from .tile_sliders import tile_sliders
from .tma_presets import HEADS, IMAGES

BOX, COPY, TILE, MULTICAST, IM2COL = "one box", "whole tensor", "CuTe tile", "multicast", "im2col"
EVEN, SLIDERS, TYPED = "one box each", "by sliders", "typed"
SLIDER_BLOCKS = 6
DIMENSIONS = range(facts.MAX_RANK)
SPATIAL = ("width", "height", "depth")


def view_of(subject: object) -> str:
    if isinstance(getattr(subject, "m", subject), Im2colMap):
        return IM2COL
    views: dict[type, str] = {TmaCopy: COPY, TmaTile: TILE, TmaMulticast: MULTICAST}
    return views.get(type(subject), BOX)


def shown(*views: str, rank_above: int = 0) -> When:
    return lambda v: v.view in views and v.rank > rank_above


def _of_tile(v: SimpleNamespace) -> bool:
    return bool(v.view == TILE)


def _at(values: Sequence[int] | None, index: int, default: int) -> int:
    return int(values[index]) if values and index < len(values) else default


def tensor_controls(m: AnyMap) -> list[ColumnItem]:
    views = (BOX, COPY, MULTICAST, IM2COL)
    is_packed = m.strides == m.packed().strides
    pitch_bytes = _at(m.strides, 0, m.stored_extent * m.itemsize)

    def packed(v: SimpleNamespace) -> bool:
        return bool(v.packed) or _of_tile(v)

    def strided(rank_above: int) -> When:
        return lambda v: shown(*views, rank_above=rank_above)(v) and not v.packed

    return [
        Heading("Tensor"),
        Choice("dtype", "type", m.dtype, list(facts.ELEMENT_TYPES)),
        Choice(
            "rank",
            "rank",
            m.rank,
            [d + 1 for d in DIMENSIONS],
            when=shown(*views),
            follows=_of_tile,
        ),
        *(
            Slider(
                f"dim{d}",
                f"dims[{d}]",
                _at(m.dims, d, 3),
                1,
                128,
                when=shown(*views, rank_above=d),
                follows=_of_tile,
            )
            for d in DIMENSIONS
        ),
        Toggle(
            "packed",
            "smallest legal pitch",
            is_packed,
            when=shown(*views, rank_above=1),
            follows=_of_tile,
        ),
        Slider(
            "pitch",
            "pitch, bytes",
            pitch_bytes,
            0,
            512,
            8,
            when=strided(1),
            follows=packed,
            argument="strides[0]",
        ),
        Text(
            "strides",
            "strides[1:]",
            spell_ints(m.strides[1:]),
            1,
            "packed",
            when=strided(2),
            follows=_of_tile,
        ),
    ]


def box_controls(m: AnyMap) -> list[ColumnItem]:
    tiled, mapped = (BOX, COPY, MULTICAST), shown(BOX, COPY, MULTICAST, IM2COL)
    box = m.box if isinstance(m, TensorMap) else (m.channels, 4)
    steps = "" if set(m.element_strides or ()) == {1} else spell_ints(m.element_strides)
    swizzles = {f"{span} bytes" if span else "none": span for span in facts.SWIZZLES}
    return [
        Heading("Box"),
        Slider("box0", "box[0]", box[0], 4, 128, 4, when=shown(*tiled), follows=_of_tile),
        *(
            Slider(
                f"box{d}",
                f"box[{d}]",
                _at(box, d, 1),
                1,
                64,
                when=shown(*tiled, rank_above=d),
                follows=_of_tile,
            )
            for d in DIMENSIONS[1:]
        ),
        *_im2col_controls(m if isinstance(m, Im2colMap) else IMAGES),
        Choice("swizzle", "swizzle", m.swizzle, swizzles),
        Choice("nan_fill", "fill", m.nan_fill, {"zero": False, "NaN": True}, when=mapped),
        Text(
            "steps",
            "elem. strides",
            steps,
            placeholder="all 1",
            when=mapped,
            argument="element_strides",
        ),
    ]


def _im2col_controls(m: Im2colMap) -> list[ColumnItem]:
    corners = [
        Slider(
            f"{side}{i}",
            f"{side} {name}",
            _at(values, i, 0),
            -4,
            4,
            when=_spatial(i),
            argument=f"{side}[{i}]",
        )
        for i, name in enumerate(SPATIAL)
        for side, values in (("lower", m.lower), ("upper", m.upper))
    ]
    return [
        Slider("channels", "channels", m.channels, 4, 64, 4, when=shown(IM2COL)),
        Slider("pixels", "pixels", m.pixels, 1, 128, when=shown(IM2COL)),
        *corners,
    ]


def _spatial(index: int) -> When:
    return shown(IM2COL, rank_above=index + 2)


def instruction_controls(subject: object, m: AnyMap) -> list[ColumnItem]:
    box = subject if isinstance(subject, TmaBox) else None
    coords = getattr(subject, "coords", None)
    placed, single = (BOX, MULTICAST, IM2COL), shown(BOX, IM2COL)
    op, offsets, smem_offset, tile = (
        (box.op, box.offsets, box.smem_offset, box.tile) if box else ("load", None, 0, None)
    )

    def coord(d: int) -> Slider:
        high, step = min(_at(m.dims, d, 3), 256) // 4 * 4 + 8, 4 if d == 0 else 1
        when = shown(*placed, rank_above=d)
        return Slider(f"coord{d}", f"coords[{d}]", _at(coords, d, 0), -16, high, step, when=when)

    return [
        Heading("Instruction", when=shown(*placed)),
        Choice("op", "operation", op, OPS, when=single),
        *map(coord, DIMENSIONS),
        *(
            Slider(
                f"offset{i}",
                f"offset {name}",
                _at(offsets, i, 0),
                0,
                6,
                when=_spatial(i),
                argument=f"offsets[{i}]",
            )
            for i, name in enumerate(SPATIAL)
        ),
        Slider("smem_offset", "shared byte", smem_offset, 0, 1024, 128, when=single),
        Text("logical", "logical tile", spell_ints(tile), placeholder="the box", when=shown(BOX)),
    ]


def rows_controls(subject: object) -> list[ColumnItem]:
    spec = subject if isinstance(subject, TmaCopy) else None
    rows, axis = spec.rows if spec else None, getattr(subject, "axis", 1)
    split = EVEN if rows is None else SLIDERS if len(rows) <= SLIDER_BLOCKS else TYPED

    def when(*splits: str, above: int = 0) -> When:
        return lambda v: v.view == COPY and v.split in splits and v.parts > above

    def follows(split: str) -> When:
        return lambda v: v.view == COPY and v.split != split

    if spec and rows is None and spec.m.rank > axis:  # as near to one box each as sliders come
        extent, size = spec.m.dims[axis], spec.m.box[axis]
        starts = range(0, extent, size)[:SLIDER_BLOCKS]
        slid = [size] * (len(starts) - 1) + [extent - starts[-1]]
    else:
        slid = list(rows or (8, 8, 8))[:SLIDER_BLOCKS]
    strategy = spec.strategy if spec else "ragged"
    rest = "The last block takes the remaining rows."
    return [
        Heading("Rows of each block", when=shown(COPY)),
        Choice("strategy", "strategy", strategy, STRATEGIES, when=shown(COPY)),
        Choice("split", "rows", split, (EVEN, SLIDERS, TYPED), when=shown(COPY)),
        Choice(
            "axis",
            "along dim.",
            axis,
            DIMENSIONS,
            when=lambda v: when(SLIDERS, TYPED)(v) or v.view == MULTICAST,
        ),
        Choice(
            "parts",
            "blocks",
            len(slid),
            range(1, SLIDER_BLOCKS + 1),
            when=when(SLIDERS),
            follows=follows(SLIDERS),
            help=rest,
        ),
        *(
            Slider(
                f"rows{b}",
                f"block {b}",
                _at(slid, b, 8),
                0,
                64,
                when=when(SLIDERS, above=b + 1),
                follows=follows(SLIDERS),
                argument=f"rows[{b}]",
            )
            for b in range(SLIDER_BLOCKS - 1)
        ),
        Readout(_last_rows, when=when(SLIDERS)),
        Text(
            "rows",
            "rows",
            spell_ints(rows),
            placeholder="32, 12, 20",
            when=when(TYPED),
            follows=follows(TYPED),
        ),
    ]


def _last_rows(spec: TmaCopy) -> str:
    rows = spec.rows or (0,)
    return f"block {len(rows) - 1} takes the other {rows[-1]}"


def cluster_controls(subject: object) -> list[ColumnItem]:
    spec, when = subject if isinstance(subject, TmaMulticast) else None, shown(MULTICAST)
    x, y = spec.cluster if spec else (2, 2)
    return [
        Heading("Cluster", when=when),
        Choice("cluster_x", "blocks in x", x, (1, 2, 4, 8), when=when),
        Choice("cluster_y", "blocks in y", y, (1, 2, 4, 8), when=when),
        Choice("operand", "operand", spec.operand if spec else "A", OPERANDS, when=when),
    ]


def _tile_axes(subject: object) -> Iterable[tuple[int, int]]:
    tile = subject.tile if isinstance(subject, TmaTile) else ()
    return [(extent, 8) for extent in tile]


def tile_controls(subject: object, m: AnyMap) -> list[ColumnItem]:
    """Of another subject: the layout and the tile from which CuTe would make its map."""
    spec, when = subject if isinstance(subject, TmaTile) else HEADS, shown(TILE)
    layout, tile, at = spec.layout, spec.tile, spec.at if any(spec.at or ()) else None
    if spec is not subject and isinstance(m, TensorMap):
        layout, tile = Layout(m.dims, (1, *(s // m.itemsize for s in m.strides))), m.box
    options: dict[str, Any] = {"when": when, "follows": shown(BOX, COPY, MULTICAST)}
    return [
        Text("layout", "global layout", str(layout), wide=True, **options),
        Text("tile", "tile", spell_ints(tile), **options),
        *tile_sliders("tile", "01", _tile_axes, 256, when=when),
        Text("at", "tile number", spell_ints(at), placeholder="all 0", **options),
    ]
