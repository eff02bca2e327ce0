"""What keeps the user's settings when one control has to change others."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from .controls import Control, Slider

State = dict[str, Any]  # of one control, as its `restore` takes it
Record = dict[str, tuple[State, object]]  # by control: its state before, and the value left in it


class Settings:
    """Remembers what a mode or a slider did to other controls, so that going back undoes it."""

    def __init__(self, controls: Mapping[str, Control]) -> None:
        self.controls = {name: c for name, c in controls.items() if not c.is_derived}
        self._undo: dict[tuple[str, str], Record] = {}
        self._latest: dict[str, State] = {}

    def states(self) -> dict[str, State]:
        return {name: control.state() for name, control in self.controls.items()}

    def restore(self, states: Mapping[str, State]) -> None:
        for name, state in states.items():
            self.controls[name].restore(state)

    def forget(self) -> None:
        self._undo, self._latest = {}, self.states()

    def undo(self, causes: Iterable[Control], moved: Collection[str]) -> None:
        """Bring back what gave way to these controls, unless it has moved since."""
        for cause in causes:
            for name, (state, left) in self._undo.pop(_key(cause, cause.value), {}).items():
                if name not in moved and self.controls[name].value == left:
                    self.controls[name].restore(state)
                    if isinstance(cause, Slider):
                        self._latest[name] = state

    def record(self, causes: Iterable[Control], moved: Collection[str]) -> None:
        """Note what the latest move did to the controls that the user left alone."""
        before, self._latest = self._latest, self.states()
        changed = {
            n: s["value"] for n, s in self._latest.items() if s["value"] != before[n]["value"]
        }
        causing = {cause.name: cause for cause in causes}
        for name, cause in causing.items():
            if name in changed or isinstance(cause, Slider):
                self._undo[_key(cause, before[name]["value"])] = {}
        followers = {name for name, control in self.controls.items() if control.follows}
        for (name, _), record in self._undo.items():
            if name in causing:
                _extend(record, before, {n: v for n, v in changed.items() if n not in moved})
            elif followers & changed.keys():  # they describe one subject, so none comes back alone
                for follower in followers & record.keys():
                    del record[follower]

    def drop(self, mode: str) -> None:
        """Forget what gave way to one mode."""
        self._undo = {key: record for key, record in self._undo.items() if key[0] != mode}


def _key(cause: Control, value: object) -> tuple[str, str]:
    """A mode restores when it is back at a value. A slider tries to at every move."""
    return cause.name, "" if isinstance(cause, Slider) else repr(value)


def _extend(record: Record, before: Mapping[str, State], changes: Mapping[str, object]) -> None:
    for name, value in changes.items():
        is_untouched = name in record and record[name][1] == before[name]["value"]
        record[name] = record[name][0] if is_untouched else before[name], value


def notice(asked: Mapping[str, State], controls: Iterable[Control]) -> str:
    """A sentence on those of `controls` that no longer hold what was asked."""
    changes = [
        f"{control.label} from {control.spell(old)} to {control.spell(control.value)}"
        for control in controls
        if control.name in asked and (old := asked[control.name]["value"]) != control.value
    ]
    return f"Changed to suit: {'; '.join(changes)}." if changes else ""


def fewest_first(**settings: object) -> Iterator[dict[str, object]]:
    """Each choice among some settings, the smallest first."""
    for count in range(1, len(settings) + 1):
        yield from map(dict, itertools.combinations(settings.items(), count))
