"""The frame that every explorer shares: controls, picture, error, presets and sharing."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import ipywidgets as ui
from IPython.display import display

from tilekit.api import speed, verbs
from tilekit.bench.choices import can_time
from tilekit.core.checks import choice
from tilekit.core.trace import Trace
from tilekit.ops.spec import Spec
from tilekit.storage.tokens import view_token
from tilekit.views import Coord, Listing, Picture, Selection, subjects
from tilekit.views.panels.plane import Window
from tilekit.views.render import export
from tilekit.views.render.scene import View

from . import still
from .canvas import Canvas, error_text
from .column import Column
from .controls import (
    Action,
    Choice,
    ColumnItem,
    Control,
    Player,
    Text,
    Toggle,
    color_choice,
    set_class,
)
from .settings import Settings, notice
from .sharing import code_for, shareable

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PRESET = "preset"
STALE = "# The controls hold an invalid setting. This is the last valid one.\n"


class Explorer(ui.Box):
    """A subject and its picture. A subclass says which `controls` it has and what they `build`.

    `subject` and `picture` are the last that were valid; `error` says why the controls give no
    newer ones. `start` is the subject that was last loaded. A `trace` of the subject is drawn
    until a control changes the subject. `notice` names the controls that the last move changed
    beside its own.
    """

    source: tuple[str, Callable[[Any], str]] | None = None  # a title, and the subject as code

    def __init__(self, subject: object, trace: Trace | None = None, **options: Any) -> None:
        super().__init__()
        self.subject: Any = subject  # each subclass has a type of its own
        self.start: Any = subject
        self._trace, self._quiet = trace, 0
        self._latest: tuple[Trace | None, str] = None, ""
        self._result: Canvas | None = None
        self._presets = dict(self.presets())
        shared = ui.Layout()
        self._column = Column(self._items(), shared, self._changed, self.press)
        # anywidget gives up on a script that takes 2 s to load, so no controls queue behind it.
        offers = {"code": self.code, "token": self.token}
        self.canvas = Canvas(offers, lambda name, value: self.set(**{name: value}), layout=shared)
        self.controls_by_name, self.buttons_by_name = self._column.controls, self._column.actions
        self._settings, self._moved = Settings(self.controls_by_name), set(options)
        self._bar = ui.FloatProgress(max=1, layout=shared).add_class("tk-hidden")
        parts = [*self._column.wide, self.canvas, self._bar]
        self._main = ui.VBox(parts, layout=shared).add_class("tk-main")
        frame = ui.HBox([self._column.widget, self._main], layout=shared).add_class("tk-frame")
        self.children = [frame]
        self.add_class("tk-explorer").add_class(still.live_class(self.model_id))
        try:
            self._open(options)
        except BaseException:
            self.close()
            raise

    # What a subclass overrides.

    def controls(self, subject: Any) -> list[ColumnItem]:
        """The controls, with this subject's values. Every subject gets the same names."""
        return [color_choice()] if isinstance(subject, Trace) else []

    def presets(self) -> Mapping[str, object]:
        """Subjects to offer by name."""
        return {}

    def build(self, values: SimpleNamespace) -> object:
        """The subject that the controls describe."""
        return self.start

    def fallbacks(self, values: SimpleNamespace) -> Iterable[Mapping[str, object]]:
        """Settings to try, the mildest first, when a choice does not suit the other controls."""
        return ()

    def draw(self, subject: Any, values: SimpleNamespace) -> Picture:
        return self.picture_of(subject, **self.view_options)

    def picture_of(self, subject: object, **options: Any) -> Picture:
        """`show`'s picture. A spec is traced once, however often only the view changes."""
        if not isinstance(subject, Spec):
            return subjects.picture(subject, **options)
        tracing = {name: options.pop(name) for name in ("backend", "blocks") if name in options}
        if self._trace is not None and subject is self.start:
            return subjects.picture(self._trace, **options)
        trace, traced_with = self._latest
        if trace is None or trace.spec is not subject or traced_with != repr(tracing):
            trace = verbs.trace(subject, **tracing)
            self._latest = trace, repr(tracing)
        return subjects.picture(trace, **options)

    def adjust(self, name: str, **changes: Any) -> None:
        """Change a control's `value`, `low`, `high` or `options`, without a redraw."""
        control = self.controls_by_name[name]
        limits = {key: change for key, change in changes.items() if key != "value"}
        with self._without_callbacks():
            if limits:
                control.adjust(**limits)
            if "value" in changes:
                control.put(changes["value"])
                control.adjust(**limits)

    def suit(self, **values: object) -> None:
        """Change controls without a redraw, except those that the user has just set."""
        for name in values.keys() - self._moved:
            self.adjust(name, value=values[name])

    def progress(self, done: int, total: int) -> None:
        self._bar.value = done / max(total, 1)
        set_class(self._bar, "tk-hidden", False)

    # What it shows.

    @property
    def values(self) -> SimpleNamespace:
        return self._column.values

    @property
    def view_options(self) -> dict[str, Any]:
        """The options of the picture: the `view` controls, and those that `explore` was given."""
        controls = self.controls_by_name.values()
        return {**self._fixed, **{c.name: c.value for c in controls if c.view and not c.is_derived}}

    @property
    def picture(self) -> Picture:
        return self.canvas.scene.picture

    @property
    def selection(self) -> Selection | None:
        return self.canvas.scene.selection

    @property
    def error(self) -> str | None:
        return self.canvas.error or None

    @property
    def notice(self) -> str:
        return str(self.canvas.notice)

    @property
    def message(self) -> str:
        """The last button's message."""
        return str(self.canvas.message)

    @property
    def result(self) -> Picture | None:
        """The picture that the last button made, if it made one."""
        return None if self._result is None else self._result.scene.picture

    # What a user does, from Python.

    def set(self, **values: object) -> None:
        """Move some controls, and redraw once."""
        known = self.controls_by_name
        controls = [known[choice("A control", name, known)] for name in values]
        for control in controls:
            control.checked(values[control.name])
        with self.canvas.lock:
            for control in controls:
                if control.loads and control.value != values[control.name]:
                    self.load(control.loads(values[control.name]))
            with self._without_callbacks():
                for control in controls:
                    control.put(values[control.name])
            self._update(controls)

    def load(self, subject: object) -> None:
        """Show another subject, with the controls set to match it."""
        with self.canvas.lock, self._without_callbacks():
            self.start, self._trace = subject, None
            self._column.adopt(self.controls(subject))
            self._name_preset(subject)
            self._attempt(lambda: subject, View())
            self._settings.forget()
            self.canvas.notice = ""

    def load_preset(self, name: str) -> None:
        self.load(self._presets[choice("The preset", name, self._presets)])

    def click(self, panel: str, coord: Coord | int) -> None:
        self.canvas.click(panel, coord)

    def zoom(self, panel: str, window: Window | None) -> None:
        self.canvas.zoom(choice("The panel", panel, self.picture.grids), window)

    def press(self, name: str) -> None:
        action = self.buttons_by_name[choice("The button", name, self.buttons_by_name)]
        with self.canvas.lock:
            self._show_result("Working…")
            try:
                result = action.callback()
            except Exception as error:
                result = error_text(error)
            set_class(self._bar, "tk-hidden", True)
            self._show_result(result)

    # Sharing.

    def figure(self) -> Figure:
        """The plotly Figure of what is shown."""
        from tilekit.views.render.figure import to_figure

        return to_figure(self.canvas.scene)

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write what is shown to a .svg, .png or .html file."""
        return export.write(self.canvas.scene, path)

    def code(self) -> str:
        """Python that reopens what is shown."""
        return (STALE if self.error else "") + self._code()

    def _code(self) -> str:
        return code_for(shareable(self.subject), self._shared_options())

    def token(self) -> str:
        """One word that `explore` reopens."""
        return view_token(shareable(self.subject), self._shared_options())

    def _shared_options(self) -> dict[str, Any]:
        """The options with which the subject reopens as it is shown."""
        views = [c for c in self.controls(self.subject) if isinstance(c, Control) and c.view]
        views = [control for control in views if not control.is_derived]
        moved = {c.name: self._shown[c.name] for c in views if self._shown[c.name] != c.initial}
        return {**self._fixed, **moved, **self.canvas.scene.view.options(self.picture)}

    # The frame itself.

    def _items(self) -> list[ColumnItem]:
        items = list(self.controls(self.subject))
        if self._presets:
            names = {"choose one…": None, **{name: name for name in self._presets}}
            items.insert(0, Choice(PRESET, "example", None, names, loads=self._preset))
        if can_time(self.subject):
            items.append(Action("time", "Time it", self._time, needs_gpu=True))
            items.append(Action("sweep", "Sweep", self._sweep, needs_gpu=True))
        return items

    def _preset(self, name: str | None) -> object:
        return self.subject if name is None else self._presets[name]

    def _time(self) -> str:
        return str(speed.benchmark(self.subject))

    def _sweep(self) -> Picture:
        return subjects.picture(speed.sweep(self.subject, progress=self.progress))

    def _open(self, options: dict[str, Any]) -> None:
        """Draw for the first time. With no good picture to fall back on, an error is raised."""
        controls = self.controls_by_name
        view = {name: options.pop(name, None) for name in View.OPTIONS if name not in controls}
        moved = [control for name, control in controls.items() if name in options]
        with self._without_callbacks():
            self._column.mirror(self.start)
            for control in moved:
                control.put(options.pop(control.name))
            self._write_through(moved)
            self._fixed = options
            subject = self.build(self.values) if any(not c.view for c in moved) else self.start
            picture = self._drawn(subject)
            self._present(subject, picture, View.checked(picture, **view))
            self._name_preset(subject)
        self._settings.forget()
        self._column.refresh()

    @contextlib.contextmanager
    def _without_callbacks(self) -> Iterator[None]:
        """Move controls without a redraw."""
        self._quiet += 1
        try:
            yield
        finally:
            self._quiet -= 1

    def _changed(self, control: Control) -> None:
        with self.canvas.lock:
            if self._quiet:
                return
            if control.loads:
                self.load(control.loads(control.value))
            else:
                self._update([control])

    def _write_through(self, moved: Sequence[Control]) -> None:
        self._moved = {control.name for control in moved}
        for control in moved:
            written = control.writes(self.values)
            self.suit(**written)
            self._moved |= written.keys()

    def _update(self, moved: Sequence[Control]) -> None:
        """Redraw after a move. Other controls give way to a choice if they must, and say so."""
        settings = [control for control in moved if not control.view and not control.loads]
        modes = [control for control in settings if isinstance(control, Choice | Toggle)]
        causes = [c for c in settings if not isinstance(c, Text) and not c.is_derived]
        with self._without_callbacks(), self.canvas.hold_sync():
            self._write_through(moved)
            asked = self._settings.states()
            undrawn = {name for name, state in asked.items() if state["value"] != self._shown[name]}
            self._settings.undo(causes, self._moved)
            if settings:
                self._name_preset(None)
            must_build = settings or (self.error and self._shown != vars(self.values))
            self._attempt(lambda: self.build(self.values) if must_build else self.subject)
            if self.error and modes:
                self._moved |= undrawn  # what the user is still correcting does not give way
                self._give_way()
            self._settings.record(causes, {*self._moved, PRESET})
            self.canvas.notice = notice(asked, (c for c in self._column.applying() if not c.loads))

    def _give_way(self) -> None:
        error, asked = self.canvas.error, self._settings.states()
        for settings in self.fallbacks(self.values):
            self.suit(**settings)
            self._attempt(lambda: self.build(self.values))
            if not self.error:
                return
            self._settings.restore(asked)
        self.canvas.error = error
        self._column.refresh()

    def _attempt(self, make: Callable[[], object], view: View | None = None) -> None:
        with self.canvas.hold_sync():
            try:
                subject = make()
                self._present(subject, self._drawn(subject), view)
            except Exception as error:
                self.canvas.error = self._column.in_labels(error_text(error), self._shown)
        self._column.refresh()

    def _drawn(self, subject: object) -> Picture:
        for control in self.controls_by_name.values():
            if isinstance(control, Player):
                control.fit(subject)
        picture = self.draw(subject, self.values)
        if self.source is None:
            return picture
        title, write = self.source
        return replace(picture, extras=[*picture.extras, Listing(title, lambda: write(subject))])

    def _present(self, subject: object, picture: Picture, view: View | None) -> None:
        self.canvas.show(picture, view)
        if subject is not self.subject:
            self._show_result(None)
        self.subject = subject
        self._column.adopt(self.controls(subject), followers_only=True)
        self._column.mirror(subject)
        self._shown, self.canvas.error = vars(self.values), ""

    def _name_preset(self, subject: object) -> None:
        """Let the list of examples show the one that `subject` is, if any."""
        alike = ((name, p) for name, p in self._presets.items() if type(p) is type(subject))
        if self._presets:
            name = next((name for name, preset in alike if preset == subject), None)
            self.controls_by_name[PRESET].put(name)

    def _show_result(self, result: Picture | str | None) -> None:
        """Show a button's result in place of the last one."""
        if self._result is not None:
            self._main.children = self._main.children[:-1]
            self._result.close()
            self._result = None
        if isinstance(result, Picture):
            self._result = canvas = Canvas(layout=self._main.layout)
            canvas.show(result)
            self._main.children = (*self._main.children, canvas)
        self.canvas.message = "" if result is None or isinstance(result, Picture) else str(result)

    def close(self) -> None:
        """Close the widgets inside too."""
        for child in self.children:
            _close_all(child)
        self.layout.close()
        super().close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        live = {"application/vnd.jupyter.widget-view+json": view}
        return {**live, **export.static_bundle(self.canvas.scene)}, export.STATIC_METADATA

    def _ipython_display_(self, **options: Any) -> None:
        data, metadata = self._repr_mimebundle_()
        display(data, metadata=metadata, raw=True)
        html = still.stand_in(self.model_id, data["image/png"], export.height_px(self.canvas.scene))
        display({"text/html": html}, metadata=still.METADATA, raw=True)


def _close_all(widget: ui.Widget) -> None:
    for child in getattr(widget, "children", ()):
        _close_all(child)
    for part in (getattr(widget, "style", None), widget.layout, widget):
        if part is not None:
            part.close()


@functools.singledispatch
def explorer_of(subject: object, **options: Any) -> Explorer:
    """An explorer says which type it is for with `@explorer_of.register`."""
    return Explorer(subject, **options)
