"""The picture of a predicated copy."""

from __future__ import annotations

import math

import numpy as np

from tilekit.core.checks import choice
from tilekit.core.trace import Trace
from tilekit.core.words import by, counted
from tilekit.ops.copy import Copy
from tilekit.views import Picture, trace_picture
from tilekit.views.dispatch import draw

SIDES = ("dst", "src", "both")


@draw.register(Copy)
def picture(
    trace: Trace[Copy], color: str = "thread", step: int | None = None, side: str = "both"
) -> Picture:
    spec, copy = trace.spec, trace.spec.tiled_copy
    tensors = ("src", "dst") if choice("side", side, SIDES) == "both" else (side,)
    facts = {
        "type": copy.dtype,
        "threads": copy.num_threads,
        "values": copy.num_values,
        "vector": f"{copy.vector_bits} bits",
        "tile": by(spec.block_tile),
        "blocks": spec.num_blocks,
        "steps": spec.num_steps,
        "predicate": spec.predicate,
    }
    return trace_picture(
        trace, "Predicated copy", tensors, color, step, facts=facts, summary=_summary(trace)
    )


def _summary(trace: Trace[Copy]) -> str:
    """What is true of a copy with no findings against it, and who sits out at the edges."""
    spec = trace.spec
    if trace.findings.errors or trace.unchecked:
        return ""
    text = f"Exact: {counted(math.prod(spec.shape), 'element')}, each copied once"
    for batch in spec.model(None).telling() if spec.reach != spec.shape else ():
        masked = (~batch.passed & ~batch.in_tensor).sum(axis=(2, 3))
        if masked.any():
            first = masked.any(axis=1).argmax()
            who = _who_is_masked(
                spec, masked[first], batch.block.flat[first], batch.step.flat[first]
            )
            return f"{text}; {who}."
    return f"{text}."


def _who_is_masked(spec: Copy, elements: np.ndarray, block: int, step: int) -> str:
    """Of the first step that masks any, given how many `elements` of each thread it masks."""
    threads = np.flatnonzero(elements)
    text = f"{_named(threads, 'thread')} {'is' if len(threads) == 1 else 'are'} masked"
    when = [f"block {block}"] * (spec.num_blocks > 1) + [f"step {step}"] * (spec.num_steps > 1)
    text += f" in {', '.join(when)}" * bool(when)
    is_all = elements.sum() >= math.prod(spec.reach) - math.prod(spec.shape)
    return text if is_all else f"{text}, and more after that"


def _named(numbers: np.ndarray, noun: str) -> str:
    """`thread 3`, `threads 3 to 9`, or `5 threads`."""
    if len(numbers) == 1:
        return f"{noun} {numbers[0]}"
    is_run = numbers[-1] - numbers[0] == len(numbers) - 1
    return f"{noun}s {numbers[0]} to {numbers[-1]}" if is_run else counted(len(numbers), noun)
