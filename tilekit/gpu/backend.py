"""Choosing between model and GPU, and comparing the two."""

from __future__ import annotations

import functools
import inspect
from dataclasses import replace
from types import ModuleType
from typing import cast

import numpy as np

from tilekit.core.checks import brief, choice
from tilekit.core.compare import Check, compare_traces
from tilekit.core.discovery import import_all
from tilekit.core.errors import GpuError, SpecError
from tilekit.core.trace import Origin, Trace
from tilekit.core.words import counted
from tilekit.gpu import device, inventory
from tilekit.gpu.arrays import call_with_cupy, is_on_gpu
from tilekit.gpu.device import Array
from tilekit.gpu.dispatch import Launcher, launcher_of
from tilekit.ops.spec import Blocks, Model, S, Spec, choose_blocks

AUTO_GPU_ACCESSES = 1 << 18  # above this, "auto" runs only a block of each class
AUTO_SAMPLED_ACCESSES = 1 << 19  # and if those have more, it takes the model
MAX_GPU_ACCESSES = 1 << 23


def trace(spec: S, backend: str = "auto", blocks: Blocks = None) -> Trace[S]:
    choice("backend", backend, ("auto", "numpy", "gpu"))
    model = _model_trace(spec, choose_blocks(spec, blocks))
    if backend == "auto" and device.fault():
        model.origin = Origin(remark=f"no GPU: {device.fault()}")
    if backend == "numpy" or (backend == "auto" and not device.available()):
        return model
    if backend == "auto" and (reason := _unsupported(spec)):
        model.origin = Origin(remark=f"not on the GPU: {reason.rstrip('.')}")
        return model
    try:
        ours, recorded = _witnesses(model, automatic=backend == "auto")
    except SpecError:  # past a limit of the GPU's side, such as the size of its buffers
        if backend == "auto":
            return model
        raise
    except inventory.cuda_errors() as error:
        if backend == "gpu":
            raise
        model.origin = Origin(remark=f"the GPU failed: {device.summary(error)}")
        return model
    origin = replace(recorded.origin, agrees=compare_traces(ours, recorded)[1] is None)
    if ours is model:
        recorded.origin = origin
        return recorded
    model.origin = replace(origin, remark=f"{origin.remark}; the picture is the model's")
    return model


def check(spec: Spec, blocks: Blocks) -> Check:
    model = _model_trace(spec, choose_blocks(spec, blocks))
    ours, recorded = _witnesses(model, automatic=False)
    accesses, difference = compare_traces(ours, recorded)
    remark = "" if ours is model else recorded.origin.remark
    if difference is not None:
        return Check(device.name(), accesses, "not compared", difference, remark)
    with device.session():
        values = launcher(spec).check_values(spec)
        if values.difference is None:  # the tuned path gives None for a spec that is not its own
            fast = _tuned().check_values(spec)
            if fast is not None and fast.difference is not None:
                values = fast
    return Check(device.name(), accesses, values.rule, values.difference, remark)


def run(spec: Spec, arrays: tuple[Array, ...], out: Array, options: dict[str, object]) -> Array:
    if len(arrays) != len(spec.inputs) or (options and options.keys() - _options(type(spec))):
        raise _wrong_call(spec, len(arrays), options)
    given = arrays if out is None else (*arrays, out)
    on_gpu = [is_on_gpu(array) for array in given]
    if not any(on_gpu):
        return _run_on_host(spec, arrays, out, options)
    if not all(on_gpu):
        raise SpecError("Some arrays are on the GPU and some are not; move them to one place.")
    result = _tuned().run(spec, *arrays, out=out, **options)
    if result is not NotImplemented:
        return result
    return call_with_cupy(
        lambda *inputs, out: launcher(spec).run(spec, *inputs, out=out, **options), arrays, out
    )


@functools.cache
def _options(kind: type[Spec]) -> tuple[str, ...]:
    """The keywords that `run` takes for a kind of spec, `out` among them."""
    return tuple(inspect.signature(kind.compute).parameters)[1 + len(kind.inputs) :]


def _wrong_call(spec: Spec, count: int, options: dict[str, object]) -> SpecError:
    known = _options(type(spec))
    unknown = ", ".join(f"{name}=" for name in options if name not in known)
    call = ", ".join(("spec", *spec.inputs, *(f"{name}=None" for name in known)))
    return SpecError(
        f"{type(spec).__name__} runs as tk.run({call}), with its arrays by position, but this"
        f" call has {unknown or counted(count, 'array')}."
    )


def _run_on_host(
    spec: Spec, arrays: tuple[Array, ...], out: Array, options: dict[str, object]
) -> Array:
    if out is not None and not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise SpecError(f"out must be a NumPy array that can be written, but is {brief(out)}.")
    try:
        inputs = [np.asarray(array) for array in arrays]
    except (TypeError, ValueError, RuntimeError) as error:
        raise SpecError(f"An input is not an array that NumPy can read: {error}") from error
    return spec.compute(*inputs, out=out, **options)


@functools.cache
def _tuned() -> ModuleType:
    """Imported late, since it loads every operation."""
    from tilekit.gpu import tuned

    return tuned


def _model_trace(spec: S, blocks: tuple[int, ...] | None) -> Trace[S]:
    return Trace(spec.model(blocks), Origin(), spec.diagnose, spec=spec, blocks=blocks)


def _witnesses(model: Trace, automatic: bool) -> tuple[Trace, Trace]:
    """The model's and the GPU's traces of the same accesses: all of them, or some of each class."""
    spec, blocks, source, remark = model.spec, model.blocks, model.source, ""
    record = launcher(spec).record
    limit = AUTO_GPU_ACCESSES if automatic else MAX_GPU_ACCESSES
    size = (spec.num_blocks if blocks is None else len(blocks)) * spec.accesses_per_block
    if size > limit and blocks is None and isinstance(source, Model):
        source = source.sample(limit)
        blocks, size = source.blocks, source.most_accesses
        limit = AUTO_SAMPLED_ACCESSES if automatic else limit
        model = Trace(source, Origin(), spec.diagnose, spec=spec, blocks=blocks)
        remark = f"on {len(blocks or ())} of {counted(spec.num_blocks, 'block')}, one of each class"
        if source.steps is not None:
            remark += f", at {counted(len(source.steps), 'step')} of theirs"
            record = functools.partial(record, steps=source.steps)
    if size > limit:
        raise SpecError(
            f"A GPU's log would hold {size} accesses to one tensor, and the limit is {limit}."
            f" {'Use the model.' if remark else 'Leave out blocks=, or use the model.'}"
        )
    with device.session():
        log = record(spec, blocks)
    origin = Origin(device.name(), remark="; ".join(filter(None, (launcher(spec).remark, remark))))
    return model, Trace(log, origin, spec.diagnose, spec=spec, blocks=blocks)


def _unsupported(spec: Spec) -> str | None:
    import_all("tilekit.gpu")
    import_all("tilekit.gpu.tma")
    found = launcher_of(spec)
    return found.unsupported(spec) if found else f"{type(spec).__name__} has no GPU kernel."


def launcher(spec: Spec) -> Launcher:
    """The spec's launcher, once the present GPU is known to run it."""
    device.require()
    if reason := _unsupported(spec):
        raise GpuError(reason)
    return cast(Launcher, launcher_of(spec))
