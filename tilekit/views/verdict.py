"""The one line above a picture, and its findings with none said twice."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from tilekit.core.findings import UNCHECKED, Finding, Findings
from tilekit.core.trace import Origin
from tilekit.core.words import counted
from tilekit.views.picture import Picture

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z0-9])|\n")
_DIFFERS = "The GPU and the model differ, so neither can be trusted here."


class Verdict(NamedTuple):
    """The tone is "clean" only if something was checked, all of it, and no fault was found."""

    tone: Literal["error", "warning", "unchecked", "clean", "info"]
    text: str


def verdict(picture: Picture) -> Verdict | None:
    """The gravest fault, or else what was not checked, or else the picture's own summary."""
    findings = distinct(picture.findings)
    faults = [finding for finding in findings if finding.severity != "info"]
    gaps = [*picture.unchecked, *(f.message for f in findings if f.kind in UNCHECKED)]
    if isinstance(picture.origin, Origin) and picture.origin.agrees is False:
        faults.insert(0, Finding("disagrees", "error", _DIFFERS))
    if faults:
        more = f" And {counted(len(faults) - 1, 'more fault')}." if faults[1:] else ""
        partly = " Not everything was checked." if gaps else ""
        return Verdict(faults[0].severity, _first_sentence(faults[0].message) + more + partly)
    if gaps:
        return Verdict("unchecked", f"Not everything was checked. {_first_sentence(gaps[0])}")
    if picture.summary:
        return Verdict("clean", picture.summary)
    facts = [*(finding.message for finding in findings), *(picture.notes if picture.panels else ())]
    return Verdict("info", _first_sentence(facts[0])) if facts else None


def distinct(findings: Sequence[Finding]) -> Findings:
    """The findings, where one on dst also speaks for the same one on src."""
    on_src = {_sideless(f): f for f in findings if f.tensor == "src"}
    twins = {
        f: on_src[key] for f in findings if f.tensor == "dst" and (key := _sideless(f)) in on_src
    }
    return Findings(
        replace(f, message=f"{f.message} The same holds for src.") if f in twins else f
        for f in findings
        if f not in twins.values()
    )


def _sideless(finding: Finding) -> tuple[object, ...]:
    words = re.sub(r"\b(src|dst|read|written|reads|writes|loads?|stores?)\b", "", finding.message)
    return finding.kind, finding.severity, finding.where, words


def _first_sentence(text: str) -> str:
    return _SENTENCE_END.split(text, maxsplit=1)[0]
