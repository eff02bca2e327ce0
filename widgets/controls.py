"""Descriptions of an explorer's controls. Each makes its ipywidgets only when it is mounted."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import ipywidgets as ui
from traitlets.utils.bunch import Bunch

from tilekit.core.checks import brief, flag, integer
from tilekit.core.errors import SpecError
from tilekit.views import Picture
from tilekit.views.panels.coverage import COLOR_MODES

MAX_TYPED = 2**53  # what a browser's numbers hold exactly
_BOX_DIGITS = 5  # that fit beside a slider
When = Callable[[SimpleNamespace], object]  # of the controls' values
_NONE = object()  # the option None, which a Dropdown would take for no choice at all
_TOOLTIP = "tooltip" if hasattr(ui.DOMWidget, "tooltip") else "description_tooltip"  # ipywidgets 7


class ColumnItem:
    """Anything in the column of controls. It shows while `when(values)` is true."""

    widget: ui.Widget

    def __init__(self, label: str, when: When | None = None, help: str = "") -> None:
        self.label, self.when, self.help = label, when, help

    def applies(self, values: SimpleNamespace) -> bool:
        return self.when is None or bool(self.when(values))

    def show(self, visible: bool) -> None:
        set_class(self.widget, "tk-hidden", not visible)

    def mirror(self, subject: object, values: SimpleNamespace) -> None:
        """Show what follows from a subject that was just drawn, if the item has such a thing."""


def set_class(widget: ui.Widget, name: str, present: bool) -> None:
    (widget.add_class if present else widget.remove_class)(name)


class Heading(ColumnItem):
    """A heading. A click folds the controls under it away, or brings them back."""

    def __init__(self, label: str, folded: bool = False, **options: Any) -> None:
        super().__init__(label, **options)
        self.folded = folded

    def mount(self, layout: ui.Layout, changed: Callable[[], None]) -> ui.Widget:
        def toggle(_: object) -> None:
            self.folded = not self.folded
            set_class(self.widget, "tk-folded", self.folded)
            changed()

        self.widget = ui.Button(description=self.label, layout=layout).add_class("tk-section")
        set_class(self.widget, "tk-folded", self.folded)
        self.widget.on_click(toggle)
        return self.widget


class Readout(ColumnItem):
    """A line of text about the subject, which follows from the controls around it."""

    def __init__(self, text: Callable[[Any], str], **options: Any) -> None:
        super().__init__("", **options)
        self.text = text

    def mount(self, layout: ui.Layout) -> ui.Widget:
        self.widget = ui.Label(layout=layout).add_class("tk-readout")
        return self.widget

    def mirror(self, subject: object, values: SimpleNamespace) -> None:
        self.widget.value = self.text(subject) if self.applies(values) else ""


class Action(ColumnItem):
    """A button. `callback()` returns a sentence to show above the picture, or a further picture."""

    def __init__(
        self,
        name: str,
        label: str,
        callback: Callable[[], Picture | str],
        needs_gpu: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(label, **options)
        self.name, self.callback, self.needs_gpu = name, callback, needs_gpu

    def mount(self, layout: ui.Layout, pressed: Callable[[], None]) -> ui.Widget:
        self.widget = ui.Button(description=self.label, tooltip=self.help, layout=layout)
        self.widget.on_click(lambda _: pressed())
        return self.widget.add_class("tk-action")


class Control(ColumnItem):
    """A named value.

    A `view` control changes only how the subject is drawn. A `wide` one stands above the picture.
    If `loads` is given, a new value replaces the whole subject with `loads(value)`.

    While `follows(values)` is true, another control decides, and this one is kept at the value
    that describes the subject. So a change of mode finds it ready. `argument` is what the
    subject's errors call this value, where that is not its name.
    """

    input: ui.ValueWidget  # the widget that holds the value
    is_derived = False  # whether it only writes other controls, and is no setting itself

    def __init__(
        self,
        name: str,
        label: str,
        value: object,
        *,
        view: bool = False,
        wide: bool = False,
        loads: Callable[[Any], object] | None = None,
        follows: When | None = None,
        argument: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(label, **options)
        self.name, self.initial, self.view, self.wide, self.loads = name, value, view, wide, loads
        self.follows, self.argument = follows, argument or name

    def mount(self, layout: ui.Layout, changed: Callable[[], None]) -> ui.Widget:
        self.widget = self.make(
            description=self.label, layout=layout, **{_TOOLTIP: self.help or None}
        )
        self.input.observe(lambda _: changed(), "value")
        return self.widget.add_class("tk-control").add_class(f"tk-name-{self.name}")

    def make(self, **common: object) -> ui.Widget:
        """Create `input`, and return the widget that stands in the column."""
        raise NotImplementedError

    @property
    def value(self) -> Any:
        return self.input.value

    def checked(self, value: object) -> object:
        """What `input` should hold for a value from Python."""
        return value

    def put(self, value: object) -> None:
        self.input.value = self.checked(value)

    def adjust(self, *_: Any, **__: Any) -> None:
        """Change the values that are offered, if the control has such."""

    def adopt(self, other: Any) -> None:
        """Take over the range and the value of the same control, described for another subject."""
        self.put(other.initial)

    def state(self) -> dict[str, Any]:
        return {"value": self.value}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.put(state["value"])

    def spell(self, value: object) -> str:
        """A value as a sentence names it."""
        return "blank" if value == "" else textwrap.shorten(str(value), 40, placeholder="…")

    def writes(self, values: SimpleNamespace) -> dict[str, object]:
        """The other controls that a move of this one sets."""
        return {}


class Slider(Control):
    """An integer. The box beside the slider takes any number.

    Past the slider's end, its range moves along and keeps its length, so that it stays as fine.
    """

    def __init__(
        self, name: str, label: str, value: int, low: int, high: int, step: int = 1, **options: Any
    ) -> None:
        super().__init__(name, label, int(value), **options)
        self.low, self.high, self.step = int(low), int(high), int(step)

    def make(self, **common: object) -> ui.Widget:
        layout = common["layout"]
        self.input = ui.IntText(self.initial, step=self.step, layout=layout)
        self.slider = ui.IntSlider(step=self.step, readout=False, **common)
        self._following, self._shift = False, 0
        self._follow()
        self.slider.observe(self._slid, "value")
        self.input.observe(lambda _: self._follow(), "value")
        return ui.HBox([self.slider, self.input], layout=layout).add_class("tk-slider")

    def _slid(self, change: Bunch) -> None:
        if not self._following:
            self.input.value = change.new

    def _follow(self) -> None:
        value, slider, span = self.input.value, self.slider, max(self.high - self.low, 0)
        past = min(max(value, -MAX_TYPED), MAX_TYPED) - self.low
        is_dragged = value == slider.value and slider.min < value < slider.max
        if past <= span and (past >= 0 or self.low >= 0):
            self._shift *= is_dragged and 0 <= past - self._shift <= span
        elif not 0 <= past - self._shift <= span:
            self._shift = (past - span // 2) // self.step * self.step
        low, high = self.low + self._shift, self.low + self._shift + span
        self._following = True
        # The browser clamps and rounds after each of these, and sends that back as if the user had
        # slid. So the range widens first, and the steps, which count from its start, come last.
        if (slider.min, slider.max, slider.step) != (low, high, self.step):
            slider.step = 1
        slider.min, slider.max = min(low, slider.min), max(high, slider.max)
        slider.value = min(max(low + round((value - low) / self.step) * self.step, low), high)
        slider.min, slider.max, slider.step = low, high, self.step
        self._following = False
        set_class(self.input, "tk-long", len(str(value)) > _BOX_DIGITS)

    def checked(self, value: object) -> int:
        return integer(self.name, value, -MAX_TYPED, MAX_TYPED)

    def adjust(
        self, low: int | None = None, high: int | None = None, step: int | None = None
    ) -> None:
        self.step = self.input.step = int(step or self.step)
        self.low = self.low if low is None else int(low)
        self.high = self.high if high is None else int(high)
        self._follow()

    def adopt(self, other: Slider) -> None:
        self.put(other.initial)
        self.adjust(other.low, other.high)


class Choice(Control):
    """One of `options`: a list of values, or a mapping from labels to values."""

    def __init__(
        self, name: str, label: str, value: object, options: Iterable[object], **more: Any
    ) -> None:
        super().__init__(name, label, value, **more)
        self.options = _labelled(options)
        if value not in (option for _, option in self.options):
            self.options.append((str(value), value))

    def make(self, **common: object) -> ui.Widget:
        self.input = ui.Dropdown(options=_held(self.options), **common)
        self.put(self.initial)
        return self.input

    @property
    def value(self) -> Any:
        return None if self.input.value is _NONE else self.input.value

    def put(self, value: object) -> None:
        self._offer(self.options, self.checked(value))

    def checked(self, value: object) -> object:
        values = [option for _, option in self.options]
        if value not in values:
            listed = ", ".join(map(repr, values[:16])) + (", ..." if values[16:] else "")
            raise SpecError(f"{self.name} must be one of {listed}, but is {brief(value)}.")
        return value

    def adjust(self, options: Iterable[object] | None = None) -> None:
        """Offer other options. The value stays if it is among them."""
        if options is not None:
            self._offer(_labelled(options), self.value)

    def adopt(self, other: Choice) -> None:
        self._offer(other.options, other.initial)

    def state(self) -> dict[str, Any]:
        return {"value": self.value, "options": self.options}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._offer(state["options"], state["value"])

    def spell(self, value: object) -> str:
        return next((label for label, option in self.options if option == value), str(value))

    def _offer(self, options: list[tuple[str, object]], value: Any) -> None:
        if options != self.options:
            self.options, self.input.options = options, _held(options)
        values = [option for _, option in options]
        self.input.index = values.index(value) if value in values else 0 if values else None


def _held(options: list[tuple[str, object]]) -> list[tuple[str, object]]:
    return [(label, _NONE if value is None else value) for label, value in options]


def _labelled(options: Iterable[object]) -> list[tuple[str, object]]:
    pairs = options.items() if isinstance(options, Mapping) else ((o, o) for o in options)
    return [(str(label), value) for label, value in pairs]


class Text(Control):
    """One line, taken on Enter, or a box of several `lines`, taken as it changes."""

    def __init__(
        self,
        name: str,
        label: str,
        value: str,
        lines: int = 1,
        placeholder: str = "",
        **options: Any,
    ) -> None:
        super().__init__(name, label, value, **options)
        self.lines, self.placeholder = lines, placeholder

    def make(self, **common: object) -> ui.Widget:
        common.update(value=self.initial, placeholder=self.placeholder or "\u200b")
        if self.lines > 1:
            self.input = ui.Textarea(rows=self.lines, **common)
        else:
            self.input = ui.Text(continuous_update=False, **common)
        return self.input

    def checked(self, value: object) -> str:
        return spell_ints(value) if isinstance(value, tuple | list) else str(value)


class Toggle(Control):
    def make(self, **common: object) -> ui.Widget:
        self.input = ui.Checkbox(bool(self.initial), indent=False, **common)
        return self.input

    def checked(self, value: object) -> bool:
        return flag(self.name, value)


class Player(Control):
    """Plays the `steps(subject)` steps one by one. Its value is a step, or None for all."""

    def __init__(self, name: str, label: str, steps: Callable[[Any], int], **options: Any) -> None:
        super().__init__(name, label, None, view=True, **options)
        self.steps = steps

    def make(self, **common: object) -> ui.Widget:
        layout = common["layout"]
        self.input = ui.IntSlider(0, 0, MAX_TYPED, readout=False, **common)
        self.play = ui.Play(interval=700, show_repeat=False, layout=layout)
        self.readout = ui.Label(layout=layout)
        step = (self.input, "value")
        ui.link(step, (self.play, "value"))
        ui.dlink(step, (self.readout, "value"), lambda n: str(n - 1) if n else "all")
        return ui.HBox([self.input, self.readout, self.play], layout=layout).add_class("tk-player")

    @property
    def value(self) -> int | None:
        return self.input.value - 1 if self.input.value else None

    def checked(self, value: object) -> int:
        return 0 if value is None else integer(self.name, value, 0, MAX_TYPED - 1) + 1

    def fit(self, subject: Any) -> None:
        self.input.max = self.play.max = self.steps(subject)


def color_choice(
    modes: Iterable[str] = COLOR_MODES, value: str | None = None, when: When | None = None
) -> Choice:
    modes = list(modes)
    return Choice("color", "colour by", value or modes[0], modes, view=True, when=when)


def parse_ints(text: str, name: str = "This") -> tuple[int, ...]:
    """The integers in text such as `64, 32`, `(64,32)` or `64×32`."""
    words = re.split(r"[\s,x×]+", text.strip().strip("()[]").strip(", "))
    if not all(re.fullmatch(r"_?-?[0-9]{1,18}", word) for word in words):
        raise SpecError(f"{name} needs whole numbers such as 64, 32, but is {brief(text)}.")
    return tuple(int(word.lstrip("_")) for word in words)


def optional_ints(text: str, name: str) -> tuple[int, ...] | None:
    return parse_ints(text, name) if text.strip() else None


def spell_ints(numbers: Iterable[int] | None) -> str:
    return ", ".join(map(str, numbers or ()))
