"""One probe: on the simulator, on the GPU, or on both as witnesses of each other."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilekit.capture import arguments, buffers
from tilekit.capture.launch import ProbeCall, check_options, prepare, runs_on
from tilekit.capture.references import References
from tilekit.core.errors import GpuError
from tilekit.core.findings import Finding
from tilekit.core.trace import Origin, Trace
from tilekit.gpu import device
from tilekit.gpu.probe import run as gpu_run
from tilekit.gpu.probe.job import AddressesRefused
from tilekit.hardware.architectures import HOPPER, architecture, target_name
from tilekit.probe import witnesses
from tilekit.probe.events import Ending
from tilekit.probe.flow.answers import Flow
from tilekit.probe.launch import Launch
from tilekit.probe.regions import Expectations
from tilekit.simulator.probing import simulated_trace
from tilekit.simulator.run import block_ids
from tilekit.simulator.tracking.run import later
from tilekit.simulator.wave import Observer

BOTH_REQUESTS = 1 << 18  # of a larger launch that a GPU ran, only some blocks are simulated
BOTH_THREADS = 1 << 20


class Probed(NamedTuple):
    """A launch's trace, how it ended, and its buffers then."""

    trace: Trace
    ending: Ending
    buffers: Sequence[np.ndarray]


def default_arch() -> str:
    return target_name(device.capability() if device.available() else HOPPER.capability)


def probe(call: ProbeCall) -> Trace:
    check_options(call)
    gpu = arguments.device_of(call.args) if device.available() else None
    if gpu is None:
        return _probe(call, None)
    with device.session(gpu) as cupy:
        current = cupy.cuda.Device()
        current.synchronize()  # whichever stream is still filling the arrays
        trace = _probe(call, gpu)
        current.synchronize()
        return trace


def _probe(call: ProbeCall, gpu: int | None) -> Trace:
    launch, bound = prepare(call, call.arch or default_arch())
    expect = Expectations(call.expect, launch.arrays)
    references = References(call, bound)
    trace, ending, after = run(launch, expect, call.backend, call.arch, gpu)
    if ending.finished:
        can_simulate = trace.origin.device is None or _sample(launch, ending) is None
        references.judge(trace, launch, after, can_simulate)
    if call.write_back and ending.finished:
        buffers.write_back(bound.arrays, bound.targets, bound.buffers, after, bound.is_guess)
    return trace


def run(
    launch: Launch,
    expect: Expectations,
    backend: str,
    arch: str | None,
    gpu: int | None,
    others: Callable[[], Sequence[Observer]] = tuple,
) -> Probed:
    """`gpu` is the number of the current GPU, if there is one. `others` watch the simulator."""
    probed = _run(launch, expect, backend, arch, gpu, others)
    probed.trace.flow = Flow(probed.trace, launch, later(launch))
    return probed


def _run(
    launch: Launch,
    expect: Expectations,
    backend: str,
    arch: str | None,
    gpu: int | None,
    others: Callable[[], Sequence[Observer]],
) -> Probed:
    target = launch.program.module.target
    reason = (
        why_not_on_gpu(target, arch)
        if gpu is not None
        else f"{device.absence()}.\n{device.INSTALL_ADVICE}"
    )
    if backend == "gpu" and reason:
        raise GpuError(f"There is no GPU to run the kernel on: {reason}")
    if backend == "numpy" or reason or gpu is None:
        fault = device.fault()
        return _simulated(launch, expect, others, fault and f"no GPU: {fault}")
    try:
        log, after = gpu_run.run(launch, gpu, return_buffers=True)
    except GpuError as error:
        if backend == "gpu" or isinstance(error, AddressesRefused):
            raise
        failure = Finding("gpu_failed", "warning", f"The GPU failed, so this is simulated. {error}")
        launch = replace(launch, remarks=[*launch.remarks, failure])
        return _simulated(launch, expect, others, "the GPU failed")
    clusters = _sample(launch, log.ending)
    if (
        log.ending.is_full
        and log.ending.finished
        and launch.blocks is None
        and clusters is not None
    ):
        sampled, _ = gpu_run.run(launch, gpu, False, tuple(block_ids(launch, clusters).tolist()))
        log = log if sampled.ending.is_full else sampled
    trace = gpu_run.report_of(launch, log).trace(log.ending, expect, Origin(device.name()))
    if backend == "gpu":
        trace.findings.append(witnesses.not_simulated('backend="gpu" leaves out the simulator'))
        return Probed(trace, log.ending, after)
    second = simulated_trace(launch, expect, clusters, others)
    return Probed(witnesses.joined(trace, log.ending, *second[:2], launch), log.ending, after)


def _simulated(
    launch: Launch, expect: Expectations, others: Callable[[], Sequence[Observer]], why: str
) -> Probed:
    trace, ending, after = simulated_trace(launch, expect, None, others)
    trace.origin = replace(trace.origin, remark="; ".join(filter(None, (trace.origin.remark, why))))
    return Probed(trace, ending, after)


def why_not_on_gpu(target: str, arch: str | None) -> str | None:
    capability = device.capability()
    if runs_on(target, capability) and (
        arch is None or architecture(arch).capability == capability
    ):
        return None
    return f"{device.name()} is {target_name(capability)}, not {arch or target}."


def _sample(launch: Launch, ending: Ending) -> np.ndarray | None:
    """The clusters to simulate: all, or the first and last along each axis, and the second."""
    blocks = math.prod(launch.grid)
    requests = ending.wanted_requests * blocks // len(launch.blocks or range(blocks))
    is_small = requests <= BOTH_REQUESTS and blocks * math.prod(launch.block) <= BOTH_THREADS
    if is_small or launch.program.is_cooperative:
        return None
    counts = [extent // size for extent, size in zip(launch.grid, launch.cluster, strict=True)]
    corners = np.array(list(itertools.product(*({0, count - 1} for count in counts)))).T
    chosen = np.union1d(
        np.ravel_multi_index(corners, counts, order="F"), [min(1, math.prod(counts) - 1)]
    )
    return None if len(chosen) == math.prod(counts) else chosen
