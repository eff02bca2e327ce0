"""The column of controls: their widgets, their values, and which of them show."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace

import ipywidgets as ui

from tilekit.gpu import device

from .controls import Action, ColumnItem, Control, Heading, Readout, set_class

_ARGUMENT = re.compile(r"(?<![\w.'\"])(\w+\[\d\]|[a-z]+_[a-z_]+\b(?!=)|dtype\b(?!=))")


class Column:
    """Mounts `items`. `changed(control)` and `pressed(name)` are called when the user acts."""

    def __init__(
        self,
        items: Sequence[ColumnItem],
        layout: ui.Layout,
        changed: Callable[[Control], None],
        pressed: Callable[[str], None],
    ) -> None:
        self.items = list(items)
        self.controls = {item.name: item for item in items if isinstance(item, Control)}
        self.actions = {item.name: item for item in items if isinstance(item, Action)}
        self.wide: list[ui.Widget] = []
        rows = []
        for item in items:
            if isinstance(item, Heading):
                rows.append(item.mount(layout, self.refresh))
            elif isinstance(item, Readout):
                rows.append(item.mount(layout))
            elif isinstance(item, Control):
                widget = item.mount(layout, functools.partial(changed, item))
                (self.wide if item.wide else rows).append(widget)
        buttons = [a.mount(layout, functools.partial(pressed, n)) for n, a in self.actions.items()]
        if buttons:
            rows.append(ui.HBox(buttons, layout=layout).add_class("tk-actions"))
            rows += self._gpu_note(layout)
        self.widget = ui.VBox(rows, layout=layout).add_class("tk-controls")
        set_class(self.widget, "tk-hidden", not rows)

    def _gpu_note(self, layout: ui.Layout) -> list[ui.Widget]:
        """Disable what needs an absent GPU, and say so."""
        blocked = [action for action in self.actions.values() if action.needs_gpu]
        if not blocked or device.available():
            return []
        reason = f"Needs a GPU: {device.absence()}."
        for action in blocked:
            action.widget.disabled, action.widget.tooltip = True, reason
        return [ui.Label(reason, layout=layout).add_class("tk-why")]

    @property
    def values(self) -> SimpleNamespace:
        return SimpleNamespace(**{name: control.value for name, control in self.controls.items()})

    def applying(self) -> list[Control]:
        values = self.values
        return [control for control in self.controls.values() if control.applies(values)]

    def adopt(self, items: Iterable[ColumnItem], followers_only: bool = False) -> None:
        """Take over the values of the same controls, described for another subject."""
        values = self.values
        for item in items:
            if isinstance(item, Control):
                own = self.controls[item.name]
                if not followers_only or (own.follows and own.follows(values)):
                    own.adopt(item)

    def mirror(self, subject: object) -> None:
        values = self.values
        for item in self.items:
            item.mirror(subject, values)

    def in_labels(self, error: str, valid: Mapping[str, object]) -> str:
        """An error with the controls' labels for such names as `mnk[0]`. Plain words stay.

        If one control alone has left its `valid` value, the error is made to name it.
        """
        labels = {c.argument: c.label for c in (*self.controls.values(), *self.applying())}
        error = _ARGUMENT.sub(lambda found: labels.get(found[0], found[0]), error)
        moved = [c for c in self.applying() if c.value != valid[c.name] and not c.loads]
        if len(moved) != 1 or moved[0].wide or moved[0].label in error:
            return error
        label = moved[0].label
        error = re.sub(rf"^{re.escape(moved[0].argument)}(?!\w)", label, error)
        return error if label in error else f"{label}: {error}"

    def refresh(self) -> None:
        """Hide the items that do not apply, and those in a folded section."""
        values, folded = self.values, False
        for item in self.items:
            applies = item.applies(values)
            if applies and isinstance(item, Heading):
                folded = item.folded
            item.show(applies and not (folded and isinstance(item, Readout | Control)))
