"""A panel: one grid of cells, which computes only the part that it is asked for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tilekit.core.region import Box, cell_box, whole
from tilekit.hardware.architectures import WARP_SIZE
from tilekit.views.palette import ACCENTS, Swatch
from tilekit.views.panels.plane import Plane, Window, natural_fold

Coord = tuple[int, ...]
Ticks = tuple[Sequence[object] | None, Sequence[object] | None]


@dataclass(frozen=True)
class Outline:
    """A frame around a box. `color` is a place in `palette.ACCENTS`; the legend gives `label`."""

    box: Box
    label: str = ""
    dashed: bool = False
    color: int = 0

    @property
    def shade(self) -> str:
        return ACCENTS[self.color % len(ACCENTS)]


@dataclass(frozen=True, eq=False)
class Selection:
    """What a click marks: for each panel's name, [n, rank] coordinates or whole boxes."""

    text: str
    cells: Mapping[str, np.ndarray] = field(default_factory=dict)
    boxes: Mapping[str, Sequence[Box]] = field(default_factory=dict)


class Ramp(NamedTuple):
    """The legend's entry for a whole range of colours."""

    name: str
    colors: Sequence[str]
    low: str = ""
    high: str = ""


LegendEntry = Ramp | Swatch | Outline


class Paint(NamedTuple):
    """Places in `Panel.swatches`, and numbers that are equal where cells have one owner."""

    colors: np.ndarray
    groups: np.ndarray | None = None


class Overview(NamedTuple):
    """A place in `Panel.swatches` for each pixel. Unless `complete`, some cells were left out."""

    colors: np.ndarray
    complete: bool = True


class Panel(ABC):
    """Base of the grids. `box` is all that is drawn, and may reach past `shape`.

    `swatches` starts with the colour of no cell at all, and ends with the worst: where cells
    share a pixel, the last swatch among them wins.
    """

    swatches: Sequence[Swatch]
    label: str | None = None
    arrows: np.ndarray = np.zeros((0, 4))  # segments (x0, y0, x1, y1), in cells

    def __init__(
        self,
        name: str,
        shape: Sequence[int],
        box: Box | None = None,
        *,
        title: str | None = None,
        axes: Sequence[str] | None = None,
        outlines: Sequence[Outline] = (),
        tile: Sequence[int] | None = None,
        plane: tuple[int, int] | None = None,
        index: Sequence[int] | None = None,
        fold: int | None = None,
        ticks: Ticks | None = None,
        aspect: float = 1.0,
    ) -> None:
        self.name, self.shape = name, tuple(map(int, shape))
        self.box = box or whole(self.shape)
        self.title = name if title is None else title
        self.axes, self.outlines, self.tile = axes, tuple(outlines), tile
        self.ticks, self.aspect = ticks or (None, None), aspect
        self._plane, self._index, self._fold = plane, index, fold

    def plane(self, index: Sequence[int] | None = None) -> Plane:
        """The slice through `index`, a full coordinate that is moved into the box if need be."""
        rank = len(self.box)
        if rank == 1:
            ((start, stop),) = self.box
            return Plane(self.box, (0,), (0,), self._fold or natural_fold(stop - start))
        if index is None or len(index) != rank or rank == 2:
            index = self._index if self._index and len(self._index) == rank else (0,) * rank
        held = (min(max(at, lo), hi - 1) for at, (lo, hi) in zip(index, self.box, strict=True))
        return Plane(self.box, self._plane or (rank - 2, rank - 1), tuple(held))

    def axis_name(self, axis: int) -> str:
        """The name of an axis: `axes` names either all of them, or the two on screen."""
        shown = self.plane().axes
        if self.axes and len(self.axes) == len(self.box):
            return self.axes[axis]
        if self.axes and axis in shown and len(shown) == 2:
            return self.axes[shown.index(axis)]
        return f"axis {axis}" if len(self.box) > 2 else ""

    @abstractmethod
    def paint(self, box: Box, far: bool) -> Paint:
        """Arrays over `box`. In a `far` view several cells share a pixel."""

    @abstractmethod
    def fields(self, box: Box) -> dict[str, np.ndarray]:
        """What hover and labels show of each cell. NaN and "" stand for no value."""

    @abstractmethod
    def ramp(self, far: bool) -> Ramp | None:
        """What the unnamed colours stand for."""

    def is_too_costly(self, box: Box) -> bool:
        """Whether `box` needs an overview, though each of its cells could have a pixel."""
        return False

    def overview(self, plane: Plane, window: Window, factor: int) -> Overview | None:
        """The worst of each `factor`² cells, if the panel knows it without painting them all."""
        return None

    def owned_with(self, panels: Sequence[Panel], coord: Coord) -> Selection | None:
        """All that has the same owner as a cell, in each of `panels` that knows that owner."""
        return None

    def describe(self, coord: Coord) -> list[str]:
        """The lines of a cell's tooltip."""
        box = cell_box(coord)
        values = ((name, plain(np.ravel(array)[0])) for name, array in self.fields(box).items())
        lines = [f"{name} {format_number(value)}" for name, value in values if value is not None]
        verdict = self.swatches[np.ravel(self.paint(box, False).colors)[0]].name
        return [*lines, verdict] if verdict else lines


def plain(value: Any) -> Any:
    """An entry of a field as a Python value, or None if it is empty."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        if value != value:
            return None
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return None if value == "" else value


def format_number(value: object) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def name_thread(thread: int) -> str:
    return f"{thread} (warp {thread // WARP_SIZE}, lane {thread % WARP_SIZE})"


def same_owner(panels: Iterable[object], name: str, coord: Coord) -> Selection | None:
    """What a click on a cell of the panel called `name` marks by default."""
    grids = [panel for panel in panels if isinstance(panel, Panel)]
    clicked = next((panel for panel in grids if panel.name == name), None)
    return None if clicked is None else clicked.owned_with(grids, coord)
