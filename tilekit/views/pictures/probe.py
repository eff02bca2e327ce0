"""The picture of a probed kernel: its source, and beside it what a line, or all of it, touches."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilekit.core.accesses import Outcome
from tilekit.core.cells import Status
from tilekit.core.checks import flag
from tilekit.core.trace import Trace
from tilekit.core.words import by, counted
from tilekit.probe.costs import SiteCost
from tilekit.probe.results import Results, is_probed
from tilekit.views import CoveragePanel, Picture, trace_picture
from tilekit.views.dispatch import draw
from tilekit.views.panels.instruction import bank_panel
from tilekit.views.panels.panel import Panel
from tilekit.views.pictures.flow import with_contents, with_flow
from tilekit.views.pictures.probe_source import SourceView
from tilekit.views.pictures.timeline import hazard_outlines, opens_on_timeline, with_timeline

MAX_PANELS = 4


@draw.register(Trace)
def picture(
    trace: Trace,
    line: int = 0,
    color: str = "thread",
    step: int | None = None,
    tensors: Sequence[str] | None = None,
    file: str | None = None,
    timeline: bool | None = None,
    moment: int | None = None,
    marks: str = "data",
    holds: int = 0,
    axis: str = "column",
    **fields: Any,
) -> Picture:
    """`line` keeps the accesses of one line of `file`. Any other trace is drawn plainly.

    The `timeline` shows by default if there is a hazard, or a `moment` of it is chosen. A click
    `marks` the flow of its cell's "data", or the cells of its "thread". `holds` is a line whose
    buffers and fragments are drawn instead, coloured by an `axis` of their coordinates.
    """
    if not is_probed(trace):
        return trace_picture(trace, color=color, step=step, tensors=tensors, **fields)
    results, source = Results.of(trace), SourceView(trace, file, line)
    sites = source.sites
    names = list(tensors or _shown_tensors(trace, sites))
    conflict = _worst_conflict(trace, sites)
    panels: list[Panel] = [
        _coverage_panel(trace, name, sites, conflict, color, step) for name in names[:MAX_PANELS]
    ]
    if conflict is not None:
        at = trace.sites[conflict.site].line
        title = f"{f'line {at} · ' * bool(at)}warp {conflict.warp} · "
        panels.append(bank_panel(conflict.op, conflict.width_bytes, *conflict.lanes, title))
    facts = {"grid": _extents(results.grid), "block": _extents(results.block)}
    drawn = trace_picture(trace, f"Probe of {results.kernel}", color=color, **fields)
    drawn = dataclasses.replace(
        drawn,
        panels=panels,
        facts=facts | results.scalars,
        notes=[*drawn.notes, *_notes(trace, names, line)],
        extras=source.extras(),
        columns=min(len(panels), 2) or 1,
    )
    if holds:
        return with_contents(drawn, trace, holds, axis)
    drawn = with_flow(drawn, trace, marks, shows_values=not line)
    if timeline is None:
        timeline = moment is not None or opens_on_timeline(trace)
    return with_timeline(drawn, trace, moment) if flag("timeline", timeline) else drawn


def _extents(extents: Sequence[int]) -> str:
    last = max((axis for axis, extent in enumerate(extents) if extent > 1), default=0)
    return by(extents[: last + 1])


def _shown_tensors(trace: Trace, sites: list[int] | None) -> list[str]:
    """A line's tensors; or else the faulty ones, the outputs and the inputs, in that order."""
    results = Results.of(trace)
    touched = {
        name
        for n in (range(len(trace.sites)) if sites is None else sites)
        for name in results.tensors[n]
    }
    faulty = {f.tensor for f in trace.findings if f.tensor and f.severity != "info"}
    if sites is None:
        touched = (touched - results.shared.keys()) | faulty
    names = [name for name in trace if name in touched and 0 not in trace[name].shape]
    if len(names) > MAX_PANELS:
        names.sort(key=lambda name: (name not in faulty, not trace[name].info.written))
    return names


def _coverage_panel(
    trace: Trace,
    name: str,
    sites: list[int] | None,
    conflict: SiteCost | None,
    color: str,
    step: int | None,
) -> CoveragePanel:
    """Only what the findings call a fault is drawn as one. Shared memory is one block's."""
    coverage = trace[name]
    kinds = {finding.kind for finding in trace.findings if finding.tensor == name}
    index = next((f.where for f in trace.findings.errors if f.tensor == name and f.where), None)
    unjudged = {s for s in (Status.MISSED, Status.REPEATED) if s.name.lower() not in kinds}
    where: dict[str, list[int]] = {} if sites is None else {"site": sites}
    whose = ""
    if name in Results.of(trace).shared:
        blocks = {conflict.block} if conflict else set()
        outside = coverage.accesses(outcome=Outcome.OUT_OF_BOUNDS)["block"]
        present = (b for b in blocks if len(coverage.accesses(block=b)))
        first = next(trace.source.chunks(name)).raw("block").min()
        where["block"] = [int(outside[0] if outside.size else next(present, first))]
        whose = f" by block {where['block'][0]}"
    writes = (
        coverage.accesses(None, **where)["write"] if where else np.array([coverage.info.written])
    )
    side = coverage.side(bool(writes.all() or (writes.any() and coverage.info.written)))
    if not (side.info.written and coverage.info.written):
        unjudged.add(Status.STRAY)
    title = f"{name} · {by(side.shape)} · {'written' if side.info.written else 'read'}{whose}"
    outlines = hazard_outlines(trace, name)
    return CoveragePanel(
        side, color, step, where, unjudged=unjudged, index=index, title=title, outlines=outlines
    )


def _worst_conflict(trace: Trace, sites: list[int] | None) -> SiteCost | None:
    costs = [cost for cost in Results.of(trace).costs if sites is None or cost.site in sites]
    conflicts = [c for c in costs if c.unit == "wavefronts" and c.worst > c.worst_ideal > 0]
    return max(conflicts, key=lambda cost: cost.worst / cost.worst_ideal, default=None)


def _notes(trace: Trace, names: list[str], line: int) -> list[str]:
    notes = []
    if names[MAX_PANELS:]:
        notes.append(f"Choose a line to see {', '.join(names[MAX_PANELS:])}.")
    if not names:
        notes.append(f"{f'Line {line}' if line else 'The kernel'} touched no array.")
    if not trace.findings:
        arrays = counted(len(trace.tensors) - len(Results.of(trace).shared), "array")
        notes.append(f"No fault in {arrays}, and every memory instruction was followed.")
    return notes
