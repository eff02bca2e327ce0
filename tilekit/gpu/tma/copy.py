"""The GPU's side of TmaCopy.

The copy engine keeps no log, so a trace is the emulation's. On Hopper the value check also runs
blocks alone with the real instruction, which shows the bytes that each of them writes.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from tilekit.core.accesses import Accesses, Outcome
from tilekit.core.compare import ValueCheck, compare_values
from tilekit.core.dtypes import bits_of
from tilekit.core.errors import GpuError
from tilekit.core.source import MAX_ACCESSES, Recording, Source
from tilekit.gpu import device
from tilekit.gpu.compiler import load_kernel
from tilekit.gpu.dispatch import Launcher
from tilekit.gpu.tma import EMULATED, instruction
from tilekit.gpu.tma.backends import check_rule, too_large
from tilekit.gpu.tma.emulation import map_table
from tilekit.gpu.tma.encoding import encode
from tilekit.hardware.tma import facts
from tilekit.hardware.tma.arithmetic import fill_bits, loaded
from tilekit.ops.operands import deliver
from tilekit.ops.tma.copy import TmaCopy
from tilekit.ops.tma.copy_model import tensors_of
from tilekit.ops.tma.strategies import STORING_THREADS, STRATEGIES

LONE_BLOCKS = 8  # how many blocks the value check runs alone
_PLAN = np.dtype([("words", "u8", 11)])  # struct Plan


def unsupported(spec: TmaCopy) -> str | None:
    return _no_room(spec) or too_large(spec.m.gmem_bytes)


def record(
    spec: TmaCopy, blocks: tuple[int, ...] | None, steps: tuple[int, ...] | None = None
) -> Source:
    cupy, m = device.require(), spec.m
    traced = np.arange(spec.num_blocks) if blocks is None else np.array(blocks)
    turns = np.arange(spec.most_steps) if steps is None else np.array(steps)
    shape = (len(traced), len(turns), math.prod(m.counts), 2, m.rank + 4)
    log = cupy.full(shape, -1, np.int64)
    src, dst = (cupy.zeros(m.gmem_bytes, np.uint8) for _ in range(2))
    launch(spec, src, dst, real=False, blocks=blocks, steps=steps, log=log)
    rows, logged = {}, log.get()
    for write, name in enumerate(("src", "dst")):
        side = logged[..., write, :]
        slot, turn, _ = used = np.nonzero(side[..., -1] >= 0)
        *coord, address, outcome, thread, value = side[used].T
        by_threads = write and spec.strategy == "masked_store"
        rows[name] = Accesses(
            coord[::-1],
            block=traced[slot],
            step=turns[turn],
            thread=thread,
            value=value,
            write=write,
            outcome=outcome,
            address=address,
            width=m.itemsize if by_threads else m.tx_bytes,
        )
    return Recording(tensors_of(spec, blocks), rows)


def check_values(spec: TmaCopy) -> ValueCheck:
    """Compare whole destination buffers, padding and all, with what the model's accesses give."""
    cupy, rng = device.require(), np.random.default_rng(0)
    src, dst = (np.frombuffer(rng.bytes(spec.m.gmem_bytes), np.uint8) for _ in range(2))
    backends = ["emulation", "instruction"] if instruction.available() else ["emulation"]
    spread = np.linspace(0, spec.num_blocks - 1, LONE_BLOCKS).astype(int)
    runs: list[tuple[int, ...] | None] = [(block,) for block in sorted(set(spread.tolist()))]
    if spec.num_accesses <= MAX_ACCESSES:
        runs.append(None)
    source = cupy.asarray(src)
    for blocks in runs:
        expected, racy = _modelled_bytes(spec, blocks, src, dst)
        for name in backends:
            target = cupy.asarray(dst)
            launch(spec, source, target, real=name == "instruction", blocks=blocks)
            what = f"dst's bytes ({name}{f', block {blocks[0]} alone' if blocks else ''})"
            if difference := compare_values(what, expected, target.get(), racy):
                return ValueCheck(difference)
    return ValueCheck(None, check_rule(backends))


def run(spec: TmaCopy, src: device.Array, out: device.Array = None) -> device.Array:
    """Copy through packed buffers, so that any strides will do and no overrun reaches `out`."""
    cupy, m = device.require(), spec.m.packed()
    spec.check_arrays(src, out)
    if reason := _no_room(spec):
        raise GpuError(reason)
    padded_shape = (*m.shape[:-1], m.stored_extent)
    source, target = (cupy.zeros(padded_shape, f"u{m.itemsize}") for _ in range(2))
    source[..., : m.dims[0]] = bits_of(src)
    result = target[..., : m.dims[0]]
    if out is not None and math.prod(m.steps) > 1:
        result[...] = bits_of(out)
    launch(dataclasses.replace(spec, m=m), source, target, real=instruction.available())
    return cupy.ascontiguousarray(result).view(src.dtype) if out is None else deliver(result, out)


def launch(
    spec: TmaCopy,
    src: device.Array,
    dst: device.Array,
    *,
    real: bool,
    blocks: Sequence[int] | None = None,
    steps: Sequence[int] | None = None,
    log: device.Array = None,
) -> None:
    """Run some blocks, or all, between two buffers that have the map's strides."""
    cupy, m = device.require(), spec.m
    placed = [
        (own_map, buffer.data.ptr + offset_bytes)
        for own_map, offset_bytes in (entry or (m, 0) for entry in spec.maps())
        for buffer in (src, dst)
    ]
    tables = (
        map_table([(m, src.data.ptr)]),
        map_table([(m, dst.data.ptr)]),
        map_table(placed),
        cupy.asarray(np.concatenate([encode(*pair)["w"] for pair in placed])) if real else None,
        None if spec.rows is None else cupy.asarray(spec.starts),
        None if blocks is None else cupy.asarray(blocks, np.int64),
        None if steps is None else cupy.asarray(steps, np.int64),
        log,
    )
    words = [0 if table is None else table.data.ptr for table in tables]
    words += [STRATEGIES.index(spec.strategy), min(spec.axis, m.rank - 1)]
    words.append(spec.most_steps if steps is None else len(steps))
    shared_bytes = m.smem_bytes + instruction.BARRIER_BYTES
    kernel = load_kernel(
        "tma_copy.cu", "tma_copy", {"INSTRUCTION": real}, shared_bytes=shared_bytes
    )
    arguments = (np.array(words, np.uint64).view(_PLAN), np.int32(m.smem_bytes))
    grid = (spec.num_blocks if blocks is None else len(blocks),)
    kernel(grid, (STORING_THREADS,), arguments, shared_mem=shared_bytes)


def _no_room(spec: TmaCopy) -> str | None:
    limit_bytes = device.properties()["sharedMemPerBlockOptin"] - instruction.BARRIER_BYTES
    if spec.m.smem_bytes > limit_bytes:
        return (
            f"The box spans {spec.m.smem_bytes} bytes of shared memory, and a block on"
            f" {device.name()} has {limit_bytes} for it. Use a smaller box."
        )
    if spec.num_blocks >= facts.COORD_LIMIT:
        return f"A grid has fewer than 2^31 blocks, not {spec.num_blocks}. Use a larger box."
    return None


def _modelled_bytes(
    spec: TmaCopy, blocks: tuple[int, ...] | None, src: np.ndarray, dst: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`dst` after these blocks, and the bytes for which a copied and a filled element race."""
    m, bits = spec.m, f"u{spec.m.itemsize}"
    source, result = src.view(bits), dst.copy().view(bits)
    copied, filled = np.zeros((2, len(result)), bool)
    for rows in spec.model(blocks).chunks("dst"):
        at, outcome = rows["address"] // m.itemsize, rows["outcome"]
        copied[at[outcome == Outcome.MOVED]] = True
        filled[at[outcome == Outcome.OUT_OF_BOUNDS]] = True
    result[copied] = loaded(m.dtype, source[copied])
    result[filled] = fill_bits(m.itemsize, m.nan_fill)
    return result.view(np.uint8), np.repeat(copied & filled, m.itemsize)


Launcher(unsupported, record, check_values, run, EMULATED).register(TmaCopy)
