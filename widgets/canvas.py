"""The widget that shows a picture, and answers its reader's zooms, hovers and clicks."""

from __future__ import annotations

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from tilekit.core.errors import GpuError, SpecError
from tilekit.core.region import box_shape
from tilekit.views import Coord, Listing, Picture
from tilekit.views.panels.plane import Window
from tilekit.views.render import wire
from tilekit.views.render.export import FORMATS, file_bytes
from tilekit.views.render.scene import Scene, View, checked_cell, checked_window

NEAR_ROWS, NEAR_COLUMNS = 12, 16  # the window around a finding: room for labels
STATIC = Path(__file__).resolve().parent / "static"


def error_text(error: Exception) -> str:
    is_ours = isinstance(error, SpecError | GpuError)
    return str(error) if is_ours else f"{type(error).__name__}: {error}"


class Canvas(anywidget.AnyWidget):
    """Its state is the whole of what the browser draws, so a reloaded page is up to date.

    `offers` has a function for each text that the share bar offers, such as "code".
    `on_set(control, value)` is called for a click on a source line.
    """

    _esm = wire.viewer_script() + "\n" + wire.script(STATIC / "canvas.js")
    _css = "".join(
        p.read_text("utf-8") for p in (wire.STATIC / "viewer.css", STATIC / "explorer.css")
    )
    data = traitlets.Dict().tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)
    notice = traitlets.Unicode().tag(sync=True)
    message = traitlets.Unicode().tag(sync=True)

    scene: Scene

    def __init__(
        self,
        offers: dict[str, Callable[[], str]] | None = None,
        on_set: Callable[[str, int], None] | None = None,
        **widget_options: object,
    ) -> None:
        super().__init__(**widget_options)
        self.lock = threading.RLock()  # callbacks run on a thread of their own
        self._offers, self._on_set, self.revision = offers or {}, on_set, 0
        self.on_msg(lambda _, message, __: self.receive(message))

    def show(self, picture: Picture, view: View | None = None) -> None:
        """Draw a picture, by default with the zoom of the last. A failure leaves the last."""
        with self.lock:
            scene = Scene(
                picture, view or (self.scene.view_of(picture) if self.revision else View())
            )
            data = wire.scene_data(scene)
            self.scene, self.revision = scene, self.revision + 1
            self.data = {"revision": self.revision, "offers": [*self._offers, *FORMATS], **data}

    def zoom(self, panel: str, window: Window | None) -> None:
        """Show ((top, bottom), (left, right)) of a panel, or all of it for None."""
        if window is None:
            self.scene.view.windows.pop(panel, None)
        else:
            self.scene.view.windows[panel] = checked_window(window)
        self.show(self.scene.picture)

    def click(self, panel: str | None = None, coord: Coord | int | None = None) -> None:
        """Mark what goes with a cell. The same cell again, or none, clears the marks."""
        picture, view = self.scene.picture, self.scene.view
        cell = None if panel is None else checked_cell(picture, panel, coord)
        if cell is None or cell == view.clicked:
            view.clicked = None
        else:
            view.choose(picture, cell)
        self.show(picture)

    def locate(self, index: int) -> None:
        """Zoom to where a finding first happens, and mark that cell's owner."""
        picture, view = self.scene.picture, self.scene.view
        finding = self.scene.findings[index]
        name, coord = checked_cell(picture, str(finding.tensor), finding.where)
        plane = picture.grids[name].plane(coord)
        view.choose(picture, (name, coord))
        if max(box_shape(plane.extent)) > 2 * NEAR_COLUMNS:
            view.windows[name] = plane.around(coord, (NEAR_ROWS, NEAR_COLUMNS))
        self.show(picture)

    def receive(self, message: dict[str, Any]) -> None:
        """Act on a message from the browser. A failure shows beside the picture."""
        with self.lock:
            try:
                self._receive(message)
            except Exception as error:
                self.error = error_text(error)

    def _receive(self, message: dict[str, Any]) -> None:
        picture = self.scene.picture
        match message:
            case {"type": "plotly"}:
                self.send(message, [wire.plotly_gzip()])
            case {"type": "state"}:
                self.send_state()
            case {"type": "hover", "panel": panel, "coord": coord}:
                is_cell = picture.holds(panel, coord)
                lines = picture.grids[panel].describe(tuple(coord)) if is_cell else []
                self.send({**message, "lines": lines})
            case {"type": "click", "panel": panel, "coord": coord} if picture.holds(panel, coord):
                self.click(panel, coord)
            case {"type": "click"}:
                self.click()
            case {"type": "zoom", "panel": panel, "window": window}:
                self.zoom(panel, window)
            case {"type": "slice", "panel": panel, "index": index}:
                self.scene.view.slices[panel] = tuple(map(int, index))
                self.show(picture)
            case {"type": "finding", "index": index} if index < len(self.scene.findings):
                self.locate(index)
            case {"type": "listing", "index": index} if index < len(picture.extras):
                if isinstance(extra := picture.extras[index], Listing):
                    self.send({**message, "text": extra.read()})
            case {"type": "set", "control": control, "value": value} if self._on_set:
                self._on_set(control, value)
            case {"type": "share", "form": form} if form in FORMATS:
                self.send(message, [file_bytes(self.scene, form)])
            case {"type": "share", "form": form}:
                self.send({**message, "text": self._offered(form)})

    def _offered(self, form: str) -> str:
        try:
            return self._offers[form]()
        except SpecError as error:
            return str(error)
