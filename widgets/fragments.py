"""The explorers of accumulator offsets and of padded fragments."""

from __future__ import annotations

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from tilekit.api.formulas import padded_load_source
from tilekit.core.checks import integers
from tilekit.core.dtypes import itemsize
from tilekit.core.words import by
from tilekit.hardware.wmma import FRAGMENT_TYPES, ORDERS, USES, fragment_extents
from tilekit.ops.fragments.accumulator_tile import ACCUMULATOR_TYPES, BLOCK, UNITS, AccumulatorTile
from tilekit.ops.fragments.padded_fragment import PaddedFragment

from .controls import Choice, ColumnItem, Heading, Slider, Text, Toggle, parse_ints, spell_ints
from .frame import Explorer, explorer_of
from .tile_sliders import tile_sliders

SAME_UNIT = "the same"
COLORS = {"lane": "thread", "register": "value"}


@explorer_of.register(AccumulatorTile)
class AccumulatorExplorer(Explorer):
    """An offset, the unit that the code counts it in, and the unit that its author meant."""

    def presets(self) -> dict[str, AccumulatorTile]:
        def at(offset: int | tuple[int, int], *units: str) -> AccumulatorTile:
            return AccumulatorTile((64, 64), (16, 8), offset, *units)

        return {
            "(1, 1) in tiles": at((1, 1), "tiles"),
            "Elements, meant as tiles": at((1, 1), "elements", "tiles"),
            "Tiles, meant as elements": at((4, 6), "tiles", "elements"),
            "Bytes, meant as elements": at(1032, "bytes", "elements"),
            "Past the end of a row": at((8, 60), "elements"),
        }

    def controls(self, spec: AccumulatorTile) -> list[ColumnItem]:
        down, across = _pair(spec)
        is_apart = spec.unit != "bytes" or spec.intended_offset is not None
        offset = spec.offset if spec.unit == "bytes" else spec.start_elems * spec.itemsize
        if spec.unit != "bytes" and spec.intended_unit == "bytes":
            offset = int(spec.addresses(spec.intended_corner)) * spec.itemsize
        pair: dict[str, Any] = {"when": _has_pair, "follows": lambda v: not _has_pair(v)}
        in_bytes: dict[str, Any] = {"when": _in_bytes, "follows": lambda v: not _in_bytes(v)}
        return [
            Heading("Offset"),
            Choice("unit", "counted in", spec.unit, list(UNITS)),
            Slider("bytes", "bytes", offset, 0, 16384, 4, **in_bytes),
            Choice("intended", "meant in", spec.intended_unit or SAME_UNIT, [SAME_UNIT, *UNITS]),
            Toggle("apart", "meant as (down, across)", is_apart, when=_meant_otherwise),
            Slider("down", "down", down, -8, 64, argument="offset[0]", **pair),
            Slider("across", "across", across, -8, 64, argument="offset[1]", **pair),
            Heading("Matrix"),
            Slider("rows", "rows", spec.shape[0], 1, 128, argument="shape[0]"),
            Slider("columns", "columns", spec.shape[1], 1, 128, argument="shape[1]"),
            Text("tile", "tile", spell_ints(spec.tile)),
            *tile_sliders("tile", "MN", lambda s: ((extent, BLOCK) for extent in s.tile), 64),
            Choice("dtype", "type", spec.dtype, list(ACCUMULATOR_TYPES)),
            Choice("layout", "order", spec.layout, list(ORDERS)),
            *_view_controls(),
        ]

    def build(self, v: SimpleNamespace) -> AccumulatorTile:
        self.adjust("bytes", high=max(v.rows * v.columns, 1) * itemsize(v.dtype))
        intended = None if v.intended == SAME_UNIT else v.intended
        if intended != self.subject.intended_unit:  # the offset in bytes would mean another tile
            self._settings.drop("unit")
        if self.subject.unit == "bytes" and not _in_bytes(v):
            self._leave_bytes(v.unit, intended)
        v, pair = self.values, (self.values.down, self.values.across)
        offset, meant = (v.bytes, pair if _has_pair(v) else None) if _in_bytes(v) else (pair, None)
        m, n = integers("tile", parse_ints(v.tile, "tile"), length=2)
        return AccumulatorTile(
            (v.rows, v.columns),
            (m, n),
            offset,
            v.unit,
            intended,
            v.dtype,
            v.layout,
            intended_offset=meant,
        )

    def _leave_bytes(self, unit: str, intended: str | None) -> None:
        """Count to the same place in another unit, unless the pair already says what is meant."""
        if intended is None:
            down, across = _counted(self.subject, self.subject.corner, unit)
            self.suit(down=down, across=across)
        self.suit(apart=True)

    def fallbacks(self, v: SimpleNamespace) -> Iterator[dict[str, object]]:
        yield {"bytes": self.subject.start_elems * itemsize(v.dtype)}


def _in_bytes(v: SimpleNamespace) -> bool:
    return bool(v.unit == "bytes")


def _meant_otherwise(v: SimpleNamespace) -> bool:
    return _in_bytes(v) and v.intended not in (SAME_UNIT, "bytes")


def _has_pair(v: SimpleNamespace) -> bool:
    return not _in_bytes(v) or (_meant_otherwise(v) and v.apart)


def _counted(spec: AccumulatorTile, corner: tuple[int, int], unit: str) -> tuple[int, int]:
    down, across = spec.tile if unit == "tiles" else (1, 1)
    return corner[0] // down, corner[1] // across


def _pair(spec: AccumulatorTile) -> tuple[int, int]:
    """The offset if it is a pair, or else the pair that leads to the intended tile."""
    if spec.unit != "bytes":
        return spec.offset[0], spec.offset[1]
    if spec.intended_unit == "bytes":
        return divmod(spec.offset, spec.pitch_elems)[:: 1 if spec.row_major else -1]
    return _counted(spec, spec.intended_corner, spec.intended_unit or "elements")


@explorer_of.register(PaddedFragment)
class PaddedExplorer(Explorer):
    """The size of the small matrix, and the fragment that it is loaded into."""

    source = ("load_padded, as CUDA to paste", padded_load_source)

    def presets(self) -> dict[str, PaddedFragment]:
        return {
            "2×16 in B": PaddedFragment((2, 16)),
            "16×2 in B": PaddedFragment((16, 2)),
            "5×11 in A": PaddedFragment((5, 11), use="matrix_a", layout="row_major"),
            "10×3 accumulator": PaddedFragment((10, 3), use="accumulator", dtype="float32"),
            "20×9 in a 32×8×16 A": PaddedFragment((20, 9), (32, 8, 16), "matrix_a", "int8"),
        }

    def controls(self, spec: PaddedFragment) -> list[ColumnItem]:
        return [
            Heading("Matrix"),
            Slider("rows", "rows", spec.valid[0], 1, spec.shape[0], argument="valid[0]"),
            Slider("columns", "columns", spec.valid[1], 1, spec.shape[1], argument="valid[1]"),
            Choice("layout", "order", spec.layout, list(ORDERS)),
            Heading("Fragment"),
            Choice("use", "use", spec.use, list(USES)),
            Choice("mnk", "M×N×K", spec.mnk, {by(mnk): mnk for mnk in FRAGMENT_TYPES}),
            Choice("dtype", "type", spec.dtype, _types(spec.mnk, spec.use)),
            *_view_controls(),
        ]

    def build(self, v: SimpleNamespace) -> PaddedFragment:
        """A change of fragment brings the type and the size along, if they no longer fit."""
        rows, columns = fragment_extents(v.mnk, v.use)
        self.adjust("dtype", options=_types(v.mnk, v.use))
        valid = (v.rows, v.columns)
        if (v.mnk, v.use) != (self.subject.mnk, self.subject.use):
            valid = (min(v.rows, rows), min(v.columns, columns))
        for name, extent, most in zip(("rows", "columns"), valid, (rows, columns), strict=True):
            self.controls_by_name[name].put(extent)
            self.adjust(name, high=most)
        return PaddedFragment(valid, v.mnk, v.use, self.values.dtype, v.layout)


def _types(mnk: tuple[int, int, int], use: str) -> list[str]:
    return list(FRAGMENT_TYPES[mnk][use == "accumulator"])


def _view_controls() -> list[ColumnItem]:
    return [
        Heading("View"),
        Choice("color", "colour", "thread", COLORS, view=True),
        Toggle("values", "show values", False, view=True),
    ]
