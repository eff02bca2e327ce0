"""The explorer of tensor maps and of the copies through them."""

from __future__ import annotations

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from tilekit import Im2colMap, TensorMap, TmaBox, TmaCopy, TmaMulticast, TmaTile
from tilekit.core.checks import round_up
from tilekit.hardware.tma import facts
from tilekit.ops.spec import Spec
from tilekit.ops.tma.transfer import Transfer
from tilekit.tma import cuda_source
from tilekit.views import Picture
from tilekit.views.pictures.tma import COLORS
from tilekit.views.pictures.tma_copy import first_short_block

from . import tma_controls as ui
from .controls import (
    Choice,
    ColumnItem,
    Control,
    Heading,
    Player,
    Slider,
    optional_ints,
    parse_ints,
)
from .frame import Explorer, explorer_of
from .settings import fewest_first
from .tma_presets import PRESETS

AUTOMATIC = "automatic"
COPY_COLORS = ("block", "step", "thread", "outcome")
_NO_CONTROL = ("address", "interleave")  # fields of a map that stay as they were given
_CUDA_SOURCE = ("This strategy in CUDA, host and device", cuda_source)


@explorer_of.register(TensorMap | Im2colMap | Transfer | TmaCopy)
class TmaExplorer(Explorer):
    """One box, a whole tensor, a CuTe tile, a multicast or an im2col load."""

    def presets(self) -> dict[str, object]:
        return dict(PRESETS)

    def controls(self, subject: Any) -> list[ColumnItem]:
        m, view = getattr(subject, "m", subject), ui.view_of(subject)
        views = (ui.BOX, ui.COPY, ui.TILE, ui.MULTICAST, ui.IM2COL)
        blocks = subject.num_blocks if view == ui.COPY else 1
        block = first_short_block(subject, range(blocks)) if view == ui.COPY else 0
        on_copy, colors = ui.shown(ui.COPY), COPY_COLORS if view == ui.COPY else COLORS
        return [
            Choice("view", "view", view, views),
            *ui.rows_controls(subject),
            *ui.cluster_controls(subject),
            *ui.instruction_controls(
                TmaBox(m) if subject is m and view == ui.IM2COL else subject, m
            ),
            *ui.tensor_controls(m),
            *ui.box_controls(m),
            *ui.tile_controls(subject, m),
            Heading("View"),
            Choice("color", "colour by", AUTOMATIC, [AUTOMATIC, *colors], view=True),
            Slider("block", "shared of", block, 0, blocks - 1, view=True, when=on_copy),
            Player("step", "step", lambda spec: getattr(spec, "most_steps", 1), when=on_copy),
        ]

    def build(self, v: SimpleNamespace) -> Spec:
        colors = COPY_COLORS if v.view == ui.COPY else COLORS
        self.adjust("color", options=[AUTOMATIC, *colors])
        if v.view == ui.TILE:
            at = optional_ints(v.at, "tile number")
            return TmaTile(v.layout, parse_ints(v.tile, "tile"), v.dtype, v.swizzle, at)
        m, coords = self._map(v), _numbered(v, "coord", v.rank)
        if v.view == ui.COPY:
            axis = min(v.axis, v.rank - 1)
            if v.split != ui.EVEN:
                self.adjust("axis", value=axis)
            spec = TmaCopy(m, _rows(v, m.dims[axis]), v.strategy, 1 if v.split == ui.EVEN else axis)
            self.adjust("block", high=spec.num_blocks - 1)
            for block, rows in enumerate(
                spec.rows[:-1] if spec.rows and v.split == ui.SLIDERS else ()
            ):
                self.adjust(f"rows{block}", value=rows)
            return spec
        if v.view == ui.MULTICAST:
            axis = min(v.axis, max(v.rank - 1, 1))
            self.adjust("axis", value=axis)
            return TmaMulticast(m, (v.cluster_x, v.cluster_y), v.operand, coords, axis)
        if v.view == ui.IM2COL:
            offsets = _numbered(v, "offset", v.rank - 2) if v.op == "load" else ()
            return TmaBox(m, coords, v.op, v.smem_offset, offsets)
        return TmaBox(m, coords, v.op, v.smem_offset, tile=optional_ints(v.logical, "logical tile"))

    def fallbacks(self, v: SimpleNamespace) -> Iterator[dict[str, object]]:
        """The present map where it can be kept, and else the new view's example."""
        yield from fewest_first(
            coord0=0, steps="", logical="", packed=True, swizzle=0, nan_fill=False
        )
        if v.rank == 1:
            yield {"split": ui.EVEN}
        if v.view != ui.view_of(self.subject):
            example = next(p for p in PRESETS.values() if ui.view_of(p) == v.view)
            controls = (c for c in self.controls(example) if isinstance(c, Control))
            yield {c.name: c.initial for c in controls if not c.view and not c.is_derived}

    def draw(self, subject: Spec, v: SimpleNamespace) -> Picture:
        options = {k: x for k, x in self.view_options.items() if x not in (None, AUTOMATIC)}
        self.source = _CUDA_SOURCE if isinstance(subject, TmaCopy) else None
        if not isinstance(subject, TmaCopy):
            options = {name: options[name] for name in options.keys() - {"block", "step"}}
            return self.picture_of(subject, **options)
        block = options["block"] = min(max(v.block, 0), subject.num_blocks - 1)
        if self._trace is not None and subject is self.start:
            traced = self._trace.blocks
            options["block"] = block if traced is None or block in traced else traced[0]
        self.adjust("block", value=options["block"])
        return self.picture_of(subject, **options)

    def _map(self, v: SimpleNamespace) -> Any:
        dims, steps = _numbered(v, "dim", v.rank), optional_ints(v.steps, "element strides")
        tensor = {"dtype": v.dtype, "dims": dims, "strides": _strides(v, dims)}
        tensor |= {"element_strides": steps, "swizzle": v.swizzle, "nan_fill": v.nan_fill}
        if v.view != ui.IM2COL:
            first = getattr(self.start, "m", self.start)
            kept = {name: getattr(first, name) for name in _NO_CONTROL if hasattr(first, name)}
            return TensorMap(**tensor, box=_numbered(v, "box", v.rank), **kept)
        lower, upper = (_numbered(v, side, v.rank - 2) for side in ("lower", "upper"))
        return Im2colMap(**tensor, lower=lower, upper=upper, channels=v.channels, pixels=v.pixels)


def _numbered(v: SimpleNamespace, prefix: str, count: int) -> tuple[int, ...]:
    return tuple(getattr(v, f"{prefix}{index}") for index in range(count))


def _strides(v: SimpleNamespace, dims: tuple[int, ...]) -> tuple[int, ...]:
    row_bytes = dims[0] * facts.ELEMENT_TYPES[v.dtype].size_bytes
    strides = [round_up(row_bytes, facts.CHUNK_BYTES)]
    if not v.packed:
        strides = [v.pitch, *(optional_ints(v.strides, "strides") or ())]
    while len(strides) < len(dims) - 1:  # those not given are packed
        strides.append(strides[-1] * dims[len(strides)])
    return tuple(strides[: len(dims) - 1])


def _rows(v: SimpleNamespace, extent: int) -> tuple[int, ...] | None:
    """With sliders the last block takes the rest, and no block takes more than is left."""
    if v.split != ui.SLIDERS:
        return optional_ints(v.rows, "rows") if v.split == ui.TYPED else None
    rows: list[int] = []
    for wanted in _numbered(v, "rows", v.parts - 1):
        rows.append(min(wanted, extent - sum(rows)))
    return (*rows, extent - sum(rows))
