"""Where a hand-written index formula differs from the true map."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tilekit.core.checks import integers, set_fields
from tilekit.core.errors import SpecError
from tilekit.core.findings import SEVERITY_OF, Finding, Findings
from tilekit.core.words import by, counted, place
from tilekit.hardware.architectures import WARP_SIZE
from tilekit.partition.base import Partition
from tilekit.partition.formula.read import (
    Assigned,
    evaluate_assignments,
    given_variables,
    language_of,
)
from tilekit.partition.formula.subject import Subject, as_subject, axis_names, partition_of
from tilekit.partition.formula.write import write_formula

MAX_CHECKED_VALUES = 2**18
_OTHER_NAMES = {"row": ("r",), "col": ("column", "c"), "index": ("idx", "offset")}
_LANGUAGES = {"c": "C", "python": "Python"}


@dataclass(frozen=True, repr=False)
class FormulaCheck:
    """A formula beside the partition that it should describe: what `check_formula` returns.

    `expected` and `got` are arrays [thread, value, axis], and `wrong` is [thread, value]. An
    axis that the formula does not assign is not checked, and `ok` is then False if the formula
    assigns a name that may have been meant for it.
    """

    subject: Subject
    formula: str
    part: str | None = None
    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        shape = None if self.shape is None else integers("shape", self.shape)
        set_fields(self, subject=as_subject(self.subject), shape=shape)
        if self.partition.layout.size > MAX_CHECKED_VALUES:
            raise SpecError(
                f"A formula is checked on at most {MAX_CHECKED_VALUES} values, but this tile has "
                f"{self.partition.layout.size}. Check it on a smaller one."
            )
        if not self._axes:
            names = " or ".join(axis_names(len(self.partition.shape)))
            raise SpecError(f"The formula must assign {names}, and does not.")

    @cached_property
    def partition(self) -> Partition:
        return partition_of(self.subject, self.part, self.shape)

    @cached_property
    def threads(self) -> np.ndarray:
        """The thread index of each row of the arrays."""
        return self.partition.thread_ids.offsets()

    @cached_property
    def language(self) -> str:
        """How the formula was read: "c" or "python"."""
        return language_of(self.formula)[0]

    @cached_property
    def _spellings(self) -> dict[str, int]:
        names = enumerate(axis_names(len(self.partition.shape)))
        return {x: axis for axis, name in names for x in (*_OTHER_NAMES.get(name, ()), name)}

    def _read_as(self, language: str) -> Assigned:
        given = given_variables(self.threads[:, None], np.arange(self.partition.num_values))
        return evaluate_assignments(self.formula, given, language, self._spellings)

    def _axes_of(self, assigned: Assigned) -> dict[int, np.ndarray]:
        values = assigned.values
        return {axis: values[name] for name, axis in self._spellings.items() if name in values}

    @cached_property
    def _assigned(self) -> Assigned:
        return self._read_as(self.language)

    @cached_property
    def _axes(self) -> dict[int, np.ndarray]:
        return self._axes_of(self._assigned)

    @property
    def _misspelt(self) -> list[str]:
        """Where an axis is missing, the names that are assigned to no purpose."""
        lacks_axis = len(self._axes) < len(self.partition.shape)
        return [x for x in self._assigned.unread if lacks_axis and x not in self._spellings]

    @cached_property
    def expected(self) -> np.ndarray:
        return self.partition.coords()

    @cached_property
    def got(self) -> np.ndarray:
        coords = self.expected.copy()
        for axis, values in self._axes.items():
            coords[..., axis] = values
        return coords

    @cached_property
    def wrong(self) -> np.ndarray:
        return np.asarray((self.got != self.expected).any(axis=-1))

    @property
    def ok(self) -> bool:
        return not (self.wrong.any() or self._misspelt)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def first(self) -> tuple[int, int] | None:
        """The lowest (thread, value) at which the formula is wrong."""
        pairs = ((int(self.threads[row]), int(value)) for row, value in np.argwhere(self.wrong))
        return next(pairs, None)

    @property
    def findings(self) -> Findings:
        names = axis_names(len(self.partition.shape))
        missing = " or ".join(name for axis, name in enumerate(names) if axis not in self._axes)
        notes = list(self._language_notes())
        if missing:
            message = f"The formula has no {missing}, so that is not checked."
            fix = f"Is {self._misspelt[0]} meant to be {missing}?" if self._misspelt else ""
            notes.insert(0, Finding("not_checked", "warning", message, fix=fix))
        if skipped := ", ".join(self._assigned.skipped):
            message = f"Not checked, since they use names from outside the tile: {skipped}."
            notes.append(Finding("skipped", "info", message))
        if self.wrong.any():
            return Findings([*self._mismatches(), *notes, *self._hints()])
        checked = " and ".join(names[axis] for axis in sorted(self._axes))
        verdict = f"Only {checked} is checked. It matches" if missing else "The formula is right"
        message = (
            f"{verdict} for all {counted(self.partition.num_threads, 'thread')} and their "
            f"{counted(self.partition.num_values, 'value')}, read as {_LANGUAGES[self.language]}."
        )
        kind = "partly_checked" if missing else "formula_right"
        return Findings([Finding(kind, "info", message), *notes])

    def _language_notes(self) -> Iterator[Finding]:
        """Where the other language reads the same text differently, and that may matter."""
        other = "python" if self.language == "c" else "c"
        is_certain = language_of(self.formula)[1]
        if is_certain and not self.wrong.any():
            return
        try:
            theirs = self._axes_of(self._read_as(other))
        except SpecError:  # it is no formula in that language
            return
        if any((theirs[axis] != values).any() for axis, values in self._axes.items()):
            message = (
                f"{_LANGUAGES[self.language]} {'is' if is_certain else 'was assumed to be'} the"
                f" language, and {_LANGUAGES[other]} would give other values: C compares before"
                " &, ^ and |, chains no comparisons, keeps the dividend's sign in %, and wraps"
                " an unsigned value, such as threadIdx.x, below 0."
            )
            fix = "Add parentheses, and keep values from being negative."
            yield Finding("language", "warning", message, fix=fix)

    def _mismatches(self) -> Iterator[Finding]:
        true_lines = write_formula(self.partition, self.language)
        for axis, name in enumerate(axis_names(len(self.partition.shape))):
            wrong = self.got[..., axis] != self.expected[..., axis]
            if wrong.any():
                row, value = np.argwhere(wrong)[0]
                holds, says = self.expected[row, value], self.got[row, value]
                message = (
                    f"{name} is wrong for {np.count_nonzero(wrong)} of {wrong.size} values, first "
                    f"at thread {self.threads[row]}, value {value}: it holds {place(holds)}, and "
                    f"the formula, read as {_LANGUAGES[self.language]}, says {place(says)}."
                )
                line = next(x for x in true_lines.splitlines() if f"{name} = " in x)
                fix = f"Write {line.removeprefix('int ').rstrip(';')}."
                yield Finding("formula_wrong", "error", message, tuple(holds), fix, "true")

    def _hints(self) -> Iterator[Finding]:
        """Whole kinds of mistake, told from the pattern of the wrong values."""
        outside = ((self.got < 0) | (self.got >= self.partition.reach)).any(axis=-1)
        if outside.any():
            message = (
                f"The formula puts {counted(int(outside.sum()), 'value')} outside the "
                f"{by(self.partition.reach)} tile."
            )
            yield Finding("out_of_bounds", SEVERITY_OF["out_of_bounds"], message)
        if self.got.shape[-1] == 2 and np.array_equal(self.got[..., ::-1], self.expected):
            message = "row and col are swapped."
            if self.part == "B":
                message += " CuTe's B is (N, K), where the PTX manual draws K×N."
            yield Finding("swapped", "info", message)
        elif not outside.any() and (self._cells(self.got) == self._cells(self.expected)).all():
            message = "Each thread gets the right elements, but in another order of its values."
            yield Finding("value_order", "info", message)
        elif not self.wrong[self.threads < WARP_SIZE].any():
            message = "The first warp is right, so the formula lacks or mistakes the warp's offset."
            yield Finding("warp_offset", "info", message)

    def _cells(self, coords: np.ndarray) -> np.ndarray:
        return np.sort(np.ravel_multi_index(tuple(coords.T), self.partition.reach), axis=0)

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __repr__(self) -> str:
        options = (("part", self.part), ("shape", self.shape))
        given = "".join(f", {name}={value!r}" for name, value in options if value is not None)
        return f"FormulaCheck({self.subject!r}, {self.formula!r}{given})"
