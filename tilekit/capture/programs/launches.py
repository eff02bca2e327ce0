"""A program's launches: each is checked as CUDA checks it, probed, and its results are kept."""

from __future__ import annotations

import dataclasses
import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tilekit.capture import backends, cpp
from tilekit.capture.frontend import Kernel
from tilekit.capture.launch import checked_shape, shared_targets
from tilekit.capture.programs import arrays, shapes
from tilekit.capture.programs.allocations import Allocation, Allocations, words_of
from tilekit.capture.programs.modules import SourceModule
from tilekit.capture.programs.results import ProgramRun
from tilekit.capture.programs.status import Refusal, Status, Stop
from tilekit.capture.programs.tensor_maps import TensorMaps
from tilekit.capture.programs.usage import Usage
from tilekit.core.errors import SpecError
from tilekit.core.findings import Finding, Findings
from tilekit.core.trace import Trace
from tilekit.gpu.probe.job import AddressesRefused
from tilekit.hardware.architectures import DEFAULT_SHARED_BYTES
from tilekit.probe.events import Ending
from tilekit.probe.launch import MAX_WINDOWS, Buffer, Launch
from tilekit.probe.regions import Expectations
from tilekit.ptx.lines import source_text
from tilekit.ptx.program import Program
from tilekit.simulator.memory import VARIABLES
from tilekit.simulator.run import simulate

# For each second of the time limit, the most that a launch may have to be simulated at all.
THREADS_PER_S = 1 << 18
BYTES_PER_S = 1 << 21
KEPT_ALIKE = 8  # traces of one kernel and shape, unless a later one has a new finding
_FEW_THREADS = 1 << 16  # which may use little of large allocations
_GPU_ADDRESSES = 0x7E << 40, 1 << 47  # where Linux maps the driver's own memory
_REMEMBERED = 4  # results of one launch


@dataclass(frozen=True)
class Settings:
    """`gpu` is the number of the GPU that runs the kernels, if one does."""

    arch: str
    backend: str
    gpu: int | None
    timeout_s: float
    kernels: Sequence[str]
    corrections: Mapping[str, arrays.Correction]


@dataclass(eq=False)
class Function:
    """A kernel that the program registered. `dynamic_bytes` is what it has opted in to."""

    source: SourceModule
    entry: str
    dynamic_bytes: int | None = None

    @cached_property
    def kernel(self) -> Kernel:
        file = self.source.module.entries[self.entry].file
        text = source_text(file) if file else None
        return Kernel(self.source.module, self.entry, text, is_cpp=True, file=file)

    @cached_property
    def program(self) -> Program:
        return Program(self.source.module, self.entry)

    @cached_property
    def variables(self) -> list[Allocation]:
        return self.source.used_by(self.program.module.functions)

    @property
    def static_bytes(self) -> int:
        return sum(variable.size_bytes for variable in self.program.shared)

    @property
    def most_dynamic_bytes(self) -> int:
        return max(DEFAULT_SHARED_BYTES - self.static_bytes, self.dynamic_bytes or 0)


class Shape(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    cluster: tuple[int, ...] | None
    shared_bytes: int


class _Result(NamedTuple):
    """What a launch did, given the `inputs`: digests of all that it did not merely overwrite."""

    inputs: dict[int, bytes]
    stores: dict[int, tuple[np.ndarray, np.ndarray]]  # by window: which bytes, and their values
    gaps: dict[int, np.ndarray]  # by window: bytes that got a copy of unwritten ones
    output: str
    number: int | None  # of its trace


class Launcher:
    def __init__(
        self, settings: Settings, allocations: Allocations, maps: TensorMaps, run: ProgramRun
    ) -> None:
        self._settings, self._allocations, self._run = settings, allocations, run
        self._maps = maps
        self.names: dict[str, None] = {}  # of every kernel that was launched
        self.array_names: set[str] = set()
        self._results: dict[object, list[_Result]] = {}  # by kernel, shape and arguments
        self._numbers: dict[object, list[int]] = {}  # of the traces, by kernel and shape
        self._private: list[int] = []  # addresses that were valid for one launch alone
        self._guesses: dict[object, dict[int, shapes.Guess]] = {}

    def launch(self, function: Function, shape: Shape, params: list[bytes]) -> tuple[str, int]:
        """What the kernel printed, and its status."""
        launch, found = self._prepare(function, shape, params)
        reached = {each.allocation.window: each.allocation for each in found}
        self.names[launch.name] = None
        constants = tuple(data.tobytes() for data in launch.constants.values())
        history = self._results.setdefault((function, shape, *params, constants), [])
        digests = {window: _digest(allocation) for window, allocation in reached.items()}
        for result in history:
            if result.inputs.items() <= digests.items() and result.stores.keys() <= digests.keys():
                if result.number is not None:
                    self._run.repeats[result.number] += 1
                self._apply(result, reached)
                return result.output, 0
        is_chosen = self._is_chosen(function)
        if self._settings.gpu is None and (size := self._too_large(launch)):
            if is_chosen:
                raise Stop(
                    f"{launch.name} is too large to simulate: {size}. Give the program a smaller"
                    " problem, choose other kernels with --kernel, or raise --timeout."
                )
            self._run.skip(
                f"{launch.name} was not run, since it is large, so its outputs are wrong."
            )
            for allocation in reached.values():
                allocation.written[:] = True
            return "", 0
        self._refuse_private(launch)
        self._name_arrays(launch, function, found, is_chosen)
        usage = Usage(launch, {window: each.written for window, each in reached.items()})
        trace, ending, after = self._probe(launch, usage, is_chosen)
        if trace is not None and usage.is_whole:
            plain = {each.allocation.window for each in found if each.itemsize}
            trace.findings = Findings([*trace.findings, *usage.findings(plain)])
        number = None if trace is None else self._keep(trace, (function, shape))
        if not ending.finished:
            return ending.output, self._trap_status(launch, ending)
        stores = {}
        for window, allocation in reached.items():
            mask, stored = after[window] != allocation.data, usage.stored(window)
            if not usage.is_whole:
                mask[:] = True
            elif stored is not None:
                mask |= stored
                if window not in usage.loaded:
                    digests[window] = b""
            if mask.any():
                stores[window] = mask, after[window][mask]
        self._note_private(launch, [after[window] for window in stores])
        inputs = {window: digest for window, digest in digests.items() if digest}
        result = _Result(inputs, stores, usage.copied_gaps, ending.output, number)
        history[:] = [result, *history[: _REMEMBERED - 1]]
        self._apply(result, reached)
        return ending.output, 0

    def _prepare(
        self, function: Function, shape: Shape, params: list[bytes]
    ) -> tuple[Launch, list[arrays.Reached]]:
        kernel, program, settings = function.kernel, function.program, self._settings
        try:
            grid, block, cluster = checked_shape(kernel, shape.grid, shape.block, shape.cluster)
        except SpecError as error:
            raise Refusal(Status.InvalidConfiguration, f"of {kernel.name} fails: {error}") from None
        if shape.shared_bytes > function.most_dynamic_bytes:
            raise Refusal(
                Status.InvalidValue,
                f"of {kernel.name} fails: it asks for {shape.shared_bytes} bytes of dynamic shared"
                f" memory, and may have {function.most_dynamic_bytes}. Raise that with"
                " cudaFuncSetAttribute and cudaFuncAttributeMaxDynamicSharedMemorySize.",
            )
        known = function.source.variables
        constants = {v.name: known[v.name] for v in program.module.variables if v.name in known}
        holders = arrays.parameter_holders(function.entry, kernel.source, params)
        holders += [arrays.Holder(c.name, c.data) for c in constants.values()]
        found = arrays.reach(holders, function.variables, self._allocations, self._maps)
        self.array_names.update(each.name for each in found)
        reached = {each.allocation.window: each.allocation.data for each in found}
        windows = range(max(reached, default=0) + 1)
        buffers = [Buffer(reached.get(window, np.zeros(0, np.uint8)), 0) for window in windows]
        launch = Launch(
            program, kernel.name, kernel.source, grid, block, shape.shared_bytes, params,
            list(self._maps.pointers(params)), buffers, (), (), timeout_s=settings.timeout_s,
            file=kernel.file, cluster=cluster, arch=settings.arch, is_placed=True,
            constants={name: allocation.data.copy() for name, allocation in constants.items()},
        )  # fmt: skip
        return launch, found

    def _name_arrays(
        self, launch: Launch, function: Function, found: list[arrays.Reached], is_chosen: bool
    ) -> None:
        key = function, launch.grid, launch.block, *launch.params
        if is_chosen and key not in self._guesses:
            self._guesses[key] = shapes.guesses(launch)
        guesses, targets = self._guesses.get(key, {}), []
        for each in found:
            guess = guesses.get(each.allocation.window, shapes.Guess())
            each.allocation.target = arrays.target_of(each, self._settings.corrections, guess)
            targets.append(each.allocation.target)
        launch.arrays, launch.scratch = targets, [target.name for target in targets]
        launch.shared = shared_targets(
            function.kernel, launch.program, launch.shared_bytes, targets
        )

    def _is_chosen(self, function: Function) -> bool:
        chosen = self._settings.kernels
        return not chosen or any(cpp.is_named(function.entry, name) for name in chosen)

    def _too_large(self, launch: Launch) -> str:
        threads, limit_s = math.prod(launch.grid + launch.block), self._settings.timeout_s
        size = sum(len(buffer.data) for buffer in launch.buffers)
        if threads > THREADS_PER_S * limit_s or (
            threads > _FEW_THREADS and size > BYTES_PER_S * limit_s
        ):
            return f"{threads} threads on {size >> 20} MiB would take over {limit_s:g} s"
        return ""

    def _probe(
        self, launch: Launch, usage: Usage, is_chosen: bool
    ) -> tuple[Trace | None, Ending, Sequence[np.ndarray]]:
        settings, gpu = self._settings, self._settings.gpu
        if gpu is not None and len(launch.buffers) > MAX_WINDOWS:
            message = f"It did not run on the GPU, where {MAX_WINDOWS} allocations are the limit."
            launch = dataclasses.replace(launch, remarks=[Finding("no_gpu", "info", message)])
            gpu = None
        if not is_chosen:
            self._run.skip(f"{launch.name} was run, but not checked: it is not among the chosen.")
            if gpu is None:
                run = simulate(launch, usage.observers)
                return None, run.ending, run.buffers
            launch = dataclasses.replace(launch, blocks=(0,))
        backend = "numpy" if gpu is None else settings.backend if is_chosen else "gpu"
        expect = Expectations(None, launch.arrays)
        try:
            trace, ending, after = backends.run(launch, expect, backend, None, gpu, usage.observers)
        except AddressesRefused as error:
            if settings.backend == "gpu":
                raise
            self._run.report(None, "no_gpu", "warning", f"{error} Its kernels are only simulated.")
            self._settings = dataclasses.replace(settings, gpu=None)
            return self._probe(launch, usage, is_chosen)
        return trace if is_chosen else None, ending, after

    def _keep(self, trace: Trace, key: object) -> int:
        numbers = self._numbers.setdefault(key, [])
        number = self._run.add(trace, numbers * (len(numbers) >= KEPT_ALIKE))
        numbers += {number}.difference(numbers)
        return number

    def _trap_status(self, launch: Launch, ending: Ending) -> Status:
        """A program hears of a trap. After any other early end, it cannot go on."""
        kinds = {finding.kind for finding in ending.findings.values()}
        if ending.trapped and launch.program.sites[ending.trapped.site].name == "assert":
            return Status.Assert
        if ending.trapped or ending.cuda_error or "trap" in kinds:
            return Status.LaunchFailure
        advice = " Give it a smaller problem, or raise --timeout." * ending.timed_out
        raise Stop(f"{launch.name} did not finish.{advice}")

    def _note_private(self, launch: Launch, outputs: list[np.ndarray]) -> None:
        """Pointers to the kernel's heap or its tables of virtual functions, left in memory."""
        program, on_gpu = launch.program, self._settings.gpu is not None
        if program.uses_heap or any(v.name.startswith("_ZTV") for v in program.module.variables):
            low, high = _GPU_ADDRESSES if on_gpu else (VARIABLES, VARIABLES + (1 << 26))
            for words in map(words_of, outputs):
                self._private += np.unique(words[(words >= low) & (words < high)]).tolist()

    def _refuse_private(self, launch: Launch) -> None:
        given = [
            *(b.data for b in launch.buffers),
            *(np.frombuffer(p, "u1") for p in launch.params),
        ]
        if self._private and any(np.isin(words_of(data), self._private).any() for data in given):
            raise Stop(
                f"{launch.name} is given what an earlier kernel made with malloc, new or virtual"
                " functions, which the probe keeps for one launch only."
            )

    def _apply(self, result: _Result, reached: dict[int, Allocation]) -> None:
        for window, (mask, values) in result.stores.items():
            allocation = reached[window]
            allocation.data[mask] = values
            allocation.written |= mask
            if allocation.on_host:
                self._allocations.write(allocation.address, allocation.data)
            elif window in result.gaps:
                allocation.written &= ~result.gaps[window]


def _digest(allocation: Allocation) -> bytes:
    digest = hashlib.sha1(allocation.data.data, usedforsecurity=False)
    digest.update(np.packbits(allocation.written).data)
    return digest.digest()
