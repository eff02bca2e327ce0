"""The explorer of a predicated copy."""

from __future__ import annotations

import math
from collections.abc import Iterator
from types import SimpleNamespace

from tilekit.core.checks import integer
from tilekit.core.dtypes import ITEMSIZES
from tilekit.core.tensor import dense_strides
from tilekit.layout import Layout, as_layout
from tilekit.layout.integers import scale_of
from tilekit.ops.copy import ON_FALSE, PREDICATES, Copy
from tilekit.ops.copy.spec import MAX_EXTENT
from tilekit.partition.tiled_copy import TiledCopy
from tilekit.views.pictures.copy import SIDES

from .controls import (
    Choice,
    ColumnItem,
    Heading,
    Player,
    Slider,
    Text,
    Toggle,
    color_choice,
    optional_ints,
    spell_ints,
)
from .frame import Explorer, explorer_of
from .layout import layout_text
from .partition import VECTORS, narrower_vectors
from .sharing import CUTE_SOURCE
from .tile_sliders import tile_sliders

ROW_MAJOR, COLUMN_MAJOR, CUSTOM = "row-major", "column-major", "a layout"
_AXES = ("batch", "heads", "depth", "rows", "columns")
EXTENTS = {1: ("length",)} | {rank: _AXES[-rank:] for rank in range(2, len(_AXES) + 1)}

_LINE = TiledCopy("256:1", "8:1", "float16", 128)
_ROWS = TiledCopy("(32,4):(4,1)", "(1,8):(8,1)", "float16", 128)
# What an axis starts with when the rank changes. Rows of 48 are aligned in every type.
_FIRST_EXTENTS = dict(zip(("length", *_AXES), (4090, 2, 2, 3, 45, 48), strict=True))


@explorer_of.register(Copy)
class CopyExplorer(Explorer):
    source = CUTE_SOURCE

    def presets(self) -> dict[str, Copy]:
        columns = TiledCopy("(8,8):(1,8)", "(4,1):(1,4)", "float32", 128)
        pitch = "(129,48):(1,129)"
        tall = TiledCopy("(64,2):(2,1)", "(1,8):(8,1)", "float16", 128)
        return {
            "16 elements": Copy((16,), (4096,), _LINE),
            "4088 elements": Copy((4088,), (4096,), _LINE),
            "4090, exact": Copy((4090,), (4096,), _LINE),
            "4090, overrun": Copy((4090,), (4096,), _LINE, "vector_first"),
            "4090, missed tail": Copy((4090,), (4096,), _LINE, "vector_all"),
            "Ragged matrix": Copy((45, 56), (32, 32), _ROWS),
            "No predicate": Copy((45, 56), (32, 32), _ROWS, "none"),
            "516-byte pitch": Copy((129, 48), (32, 16), columns, src=pitch, dst=pitch),
            "cp.async zero fill": Copy(
                (8,), (128,), TiledCopy("32:1", "4:1", "int32", 128), "vector_first", "zero_fill"
            ),
            "Copy taller than tile": Copy((64, 32), (8, 16), tall, check_tile=False),
        }

    def controls(self, subject: Copy) -> list[ColumnItem]:
        return [
            *_tensor_controls(subject),
            *_thread_controls(subject),
            Heading("Predicate"),
            Choice("predicate", "tests", subject.predicate, PREDICATES),
            Choice("on_false", "if false", subject.on_false, ON_FALSE, when=_is_guarded),
            Toggle(
                "check_tile", "test the tile's bounds too", subject.check_tile, when=_is_guarded
            ),
            Heading("Memory", folded=subject.src is None and subject.dst is None),
            *_memory_controls(subject, "src"),
            *_memory_controls(subject, "dst"),
            Heading("View"),
            color_choice(),
            Choice("side", "tensor", "dst", SIDES, view=True),
            Player("step", "step", steps=lambda spec: spec.num_steps),
        ]

    def build(self, values: SimpleNamespace) -> Copy:
        given = {
            side: as_layout(getattr(values, side))
            for side in ("src", "dst")
            if getattr(values, f"{side}_order") == CUSTOM
        }
        sliders = (
            integer(name, getattr(values, name), high=MAX_EXTENT) for name in EXTENTS[values.rank]
        )
        shape = next(iter(given.values())).extents if given else tuple(sliders)
        layouts = {
            side: given.get(side)
            or _ordered(shape, getattr(values, f"{side}_order"), getattr(values, f"{side}_pad"))
            for side in ("src", "dst")
        }
        return Copy(
            shape,
            tile=optional_ints(values.tile, "tile"),
            copy=self._tiled_copy(values),
            predicate=values.predicate,
            on_false=values.on_false,
            check_tile=values.check_tile,
            dtype=values.dtype,
            src_offset=values.src_offset,
            dst_offset=values.dst_offset,
            **layouts,
        )

    def fallbacks(self, values: SimpleNamespace) -> Iterator[dict[str, object]]:
        if values.rank != len(self.subject.shape):
            yield _tiling_at_rank(self.subject, values)
            yield {"tile": "", "threads": "", "values": ""}
        yield from narrower_vectors(values)

    def _tiled_copy(self, values: SimpleNamespace) -> TiledCopy | None:
        kind = {"dtype": values.dtype, "vector_bits": values.vector_bits}
        if values.threads.strip():
            return TiledCopy(values.threads, values.values.strip() or None, **kind)
        first = self.start.copy
        if first is None or first.tv is None or values.rank != len(self.start.shape):
            return None
        return TiledCopy(tv=first.tv, footprint=first.footprint, **kind)


def _is_guarded(values: SimpleNamespace) -> bool:
    return bool(values.predicate != "none")


def _has_layout(values: SimpleNamespace) -> bool:
    return CUSTOM in (values.src_order, values.dst_order)


def _tiling_at_rank(spec: Copy, values: SimpleNamespace) -> dict[str, object]:
    """As many threads, values and steps as `spec` has, along the contiguous axis of a new rank."""
    copy, rank = spec.tiled_copy, values.rank
    across = copy.num_threads if rank == 1 else math.gcd(copy.num_threads, 4)
    threads = (1, 1, 1, copy.num_threads // across, across)[-rank:]
    each = (1, 1, 1, 1, copy.num_values)[-rank:]
    order = COLUMN_MAJOR if values.src_order == COLUMN_MAJOR else ROW_MAJOR
    if order == COLUMN_MAJOR:
        threads, each = threads[::-1], each[::-1]
    tile = [t * v for t, v in zip(threads, each, strict=True)]
    tile[0] *= spec.num_steps
    settings: dict[str, object] = {"tile": tile if spec.tile else ""}
    if spec.copy is not None:
        for name, shape in (("threads", threads), ("values", each)):
            settings[name] = str(Layout(shape, _strides(shape, order, 0)))
    return settings


def _tensor_controls(spec: Copy) -> list[ColumnItem]:
    rank = len(spec.shape)
    extents = dict(zip(EXTENTS[rank], zip(spec.shape, spec.reach, strict=True), strict=True))

    def slider(name: str) -> Slider:
        def applies(v: SimpleNamespace) -> bool:
            return name in EXTENTS[v.rank] and not _has_layout(v)

        extent, reach = extents.get(name, (_FIRST_EXTENTS[name],) * 2)
        return Slider(name, name, extent, 1, max(2 * reach, 8), when=applies, follows=_has_layout)

    return [
        Heading("Tensor"),
        Choice(
            "rank",
            "rank",
            rank,
            list(EXTENTS),
            when=lambda v: not _has_layout(v),
            follows=_has_layout,
        ),
        *map(slider, ("length", *_AXES)),
        Choice("dtype", "type", spec.tiled_copy.dtype, list(ITEMSIZES)),
    ]


def _thread_controls(spec: Copy) -> list[ColumnItem]:
    copy = spec.copy
    threads, values = (str(copy.threads), str(copy.values)) if copy and copy.threads else ("", "")
    is_printed = copy is not None and not threads

    def is_chosen(v: SimpleNamespace) -> bool:
        return bool(v.threads.strip()) or is_printed

    blank = "as printed" if is_printed else "automatic"
    return [
        Heading("Threads"),
        Text("tile", "block tile", spell_ints(spec.tile), placeholder="one step"),
        *tile_sliders("tile", "01234", _tile_axes),
        Text("threads", "threads", threads, placeholder=blank, help="The thread layout"),
        Text(
            "values",
            "values",
            values,
            when=lambda v: v.threads.strip(),
            help="Each thread's value layout",
        ),
        Choice(
            "vector_bits",
            "vector",
            spec.tiled_copy.vector_bits,
            VECTORS,
            when=is_chosen,
        ),
    ]


def _tile_axes(spec: Copy) -> Iterator[tuple[int, int]]:
    """Whole steps of a chosen copy. An automatic one suits itself to the tile."""
    automatic = (1, 1, 1, 4, 8)[-len(spec.shape) :]
    return zip(spec.block_tile, spec.footprint if spec.copy else automatic, strict=True)


def _memory_controls(spec: Copy, side: str) -> list[ColumnItem]:
    layout = getattr(spec, f"{side}_layout")
    order, pad = _order_and_pad(spec.shape, layout)

    def is_custom(v: SimpleNamespace) -> bool:
        return bool(getattr(v, f"{side}_order") == CUSTOM)

    def is_padded(v: SimpleNamespace) -> bool:
        return v.rank > 1 and not is_custom(v)

    offset, after = getattr(spec, f"{side}_offset"), "Elements after each row or column"
    return [
        Choice(f"{side}_order", side, order, (ROW_MAJOR, COLUMN_MAJOR, CUSTOM)),
        Text(
            side, "layout", layout_text(layout), when=is_custom, follows=lambda v: not is_custom(v)
        ),
        Slider(f"{side}_pad", "padding", pad, 0, 16, when=is_padded, follows=is_custom, help=after),
        Slider(f"{side}_offset", "offset", offset, 0, 16, help="Elements from an aligned address"),
    ]


def _strides(shape: tuple[int, ...], order: str, pad_elems: int) -> tuple[int, ...]:
    """Dense strides, with padding after the fastest axis."""
    if order == COLUMN_MAJOR:
        return _strides(shape[::-1], ROW_MAJOR, pad_elems)[::-1]
    return dense_strides((*shape[:-1], shape[-1] + pad_elems))


def _ordered(shape: tuple[int, ...], order: str, pad_elems: int) -> Layout | None:
    """The layout that the controls describe; None for the spec's default."""
    pad_elems = integer("padding", pad_elems, 0, MAX_EXTENT) if len(shape) > 1 else 0
    is_default = order == ROW_MAJOR and not pad_elems
    return None if is_default else Layout(shape, _strides(shape, order, pad_elems))


def _order_and_pad(shape: tuple[int, ...], layout: object) -> tuple[str, int]:
    """The inverse of `_ordered`, or CUSTOM for any other layout."""
    if not isinstance(layout, Layout) or len(layout.leaves) != len(shape) or not layout.is_static:
        return CUSTOM, 0
    strides = tuple(scale_of(stride) for _, stride in layout.leaves)
    for order, fastest, second in ((ROW_MAJOR, -1, -2), (COLUMN_MAJOR, 0, 1)):
        pad = strides[second] - shape[fastest] if len(shape) > 1 else 0
        if pad >= 0 and strides == _strides(shape, order, pad):
            return order, pad
    return CUSTOM, 0
