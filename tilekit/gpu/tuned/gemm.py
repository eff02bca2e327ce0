"""Plans C = mask(A × B): the wgmma kernel on Hopper, the mma.sync kernel elsewhere."""

from __future__ import annotations

import math
import struct
from dataclasses import replace

import numpy as np

from tilekit.core.checks import ceil_div, round_up
from tilekit.core.dtypes import itemsize
from tilekit.core.errors import GpuError, SpecError
from tilekit.core.words import by
from tilekit.gpu.tuned import hopper, schedule
from tilekit.gpu.tuned.copy import plan_copies
from tilekit.gpu.tuned.pipelines import pipeline_of
from tilekit.gpu.tuned.plan import Addresses, GpuView, Plan
from tilekit.gpu.tuned.stacks import Output, Products, Stack
from tilekit.hardware.architectures import SINCE, WARP_SIZE, supports
from tilekit.ops.gemm import MaskedGemm

OLDEST_CAPABILITY = {"float16": SINCE["mma.f16"], "bfloat16": SINCE["mma.bf16"]}

# As in the kernels.
_MMA_SIDES, _MMA_STEPS = (32, 64, 128, 256), (32, 64)
_MMA_WARP_SIDE = 64
_MMA_MAX_CELLS = 128 * 256
_MMA_MAX_STAGES = 4
_MMA_SHARED_BYTES = 96 * 1024  # every GPU from Ampere on gives a block this much
_SUM_THREADS, _SUM_CELLS = 128, 4

MMA_TILE = (128, 128, 32)  # its four stages fit in Turing's 64 KiB


def kernel_for(spec: MaskedGemm, capability: int) -> str | None:
    """The tuned kernel that takes the spec: "wgmma", "mma.sync" or None."""
    if spec.smem_layout is not None or not (spec.zero_fill and spec.predicated):
        return None
    own_tile = spec.tile is not None or spec.mma is not None
    if supports(capability, "wgmma"):
        fits = not own_tile or hopper.takes_tile(spec.block_tile, itemsize(spec.dtype))
        if fits and (spec.mma is None or _is_plain_wgmma(spec)):
            return "wgmma"
    if spec.mma is not None or spec.dtype not in OLDEST_CAPABILITY:
        return None
    m, n, k = spec.tile or MMA_TILE
    usual = m in _MMA_SIDES and n in _MMA_SIDES and k in _MMA_STEPS and m * n <= _MMA_MAX_CELLS
    return "mma.sync" if usual and (not own_tile or supports(capability, "cp.async")) else None


def _is_plain_wgmma(spec: MaskedGemm) -> bool:
    """Whether the user's MMA sums K in order with wgmma, as the tuned kernel does."""
    tiling = spec.tiling
    in_order = np.array_equal(tiling.k_order, [np.arange(tiling.tile[2])])
    return tiling.mma.traits.family == "wgmma" and tiling.has_values and in_order


def plan_gemm(plan: Plan, spec: MaskedGemm, a: GpuView, b: GpuView, *rest: GpuView) -> None:
    """Appends the products of a [..., M, K] and b [..., K, N], and the copies that they need.

    `rest` is the lengths, if there are any, and then C.
    """
    lengths, c = (None, *rest)[-2:]
    assert c is not None
    if plan.capability < (oldest := OLDEST_CAPABILITY.get(a.dtype, 0)):
        raise GpuError(
            f"A GEMM with {a.dtype} needs compute capability {oldest / 10},"
            f" and this GPU has {plan.capability / 10}. The NumPy model needs no GPU."
        )
    on_wgmma = kernel_for(spec, plan.capability) == "wgmma"
    a, b = _readable_operands(plan, a, b, on_wgmma)
    result = c if Stack(c).has_rows else plan.scratch(c.shape, c.dtype)
    entries = _entries(a, b, result, lengths)
    rule = None if spec.mask is None else spec.keep
    output = Output(plan, Stack(result), rule, spec.fill, lengths)

    parts = len(spec.parts)
    starts = np.tile(np.arange(parts) * spec.part_depth, len(entries))
    operands = Stack(a).flat, Stack(b).flat
    products = Products(*operands, output, spec.dtype, spec.keep, entries, starts, spec.part_depth)
    if parts > 1:
        shape = (len(starts), spec.mnk[0], round_up(spec.mnk[1], _SUM_CELLS))
        sums = Output(plan, Stack(plan.scratch(shape, "float32")))
        products = replace(products, c=sums, entries=entries.repeat(parts))
        products.entries["c"] = np.arange(len(starts))
    if on_wgmma:
        hopper.plan_hopper(plan, products, pipeline_of(spec, products, plan.multiprocessors))
    else:
        _plan_mma(plan, products, spec.tile or MMA_TILE, spec.stages)
    if parts > 1:
        _plan_sum(plan, products.c.view, output, entries)
    if result is not c:
        plan_copies(plan, (result, c))


def _readable_operands(plan: Plan, a: GpuView, b: GpuView, on_wgmma: bool) -> list[GpuView]:
    """Each operand if its rows are aligned vectors, or else a padded copy.

    mma.sync reads rows. wgmma reads either order of a 16-bit type, and other types along K.
    """
    views, copies = [], []
    for x, k_is_down in ((a.unrepeated(), False), (b.unrepeated(), True)):
        is_column_major = x.strides_elems[-2] == 1 and x.strides_elems[-1] != 1
        by_columns = on_wgmma and (is_column_major if x.itemsize == 2 else k_is_down)
        rows = x.transposed() if by_columns else x
        if not (Stack(rows).has_rows and Stack(rows).flat.has_vector_rows()):
            copies.append((rows, plan.scratch(rows.shape, x.dtype)))
            rows = copies[-1][1]
        views.append(rows.transposed() if by_columns else rows)
    plan_copies(plan, *copies)
    return views


def _entries(a: GpuView, b: GpuView, c: GpuView, lengths: GpuView | None) -> np.ndarray:
    """An `ENTRY` for each matrix of C."""
    entries = np.zeros(c.shape[:-2], schedule.ENTRY)
    for name, x in zip("abc", (a, b, c), strict=True):
        entries[name] = Stack(x).index
    if lengths is not None:
        shape, strides = (*lengths.shape, 1, 1), (*lengths.strides_elems, 1, 1)
        entries["length"] = Stack(
            replace(lengths, shape=shape, strides_elems=strides)
        ).offsets_elems
    return entries.ravel()


def _plan_mma(plan: Plan, products: Products, tile: tuple[int, ...], stages: int | None) -> None:
    (m, n, k), c = tile, products.c
    fills = products.fills((m, n))
    fills["width"] = 0  # which tells them from the others
    tiles = np.concatenate([schedule.mma_tiles(products.squares((m, n))), fills])
    if not len(tiles):
        return
    tiles_at, tables = plan.table(tiles), plan.table_addresses
    warps_m, warps_n = (max(side // _MMA_WARP_SIDE, 2) for side in (m, n))
    stage_bytes = (m + n) * k * products.a.itemsize
    turing = not supports(plan.capability, "cp.async")
    most = (64 * 1024 if turing else _MMA_SHARED_BYTES) // stage_bytes
    stages = stages or min(most, _MMA_MAX_STAGES)
    if stages > most:
        raise SpecError(
            f"The mma.sync kernel has room for {most} stages of {by(tile)}, not {stages}."
        )
    sizes = {"TILE_M": m, "TILE_N": n, "WARPS_M": warps_m, "WARPS_N": warps_n, "STEP": k}

    def argument(addresses: Addresses) -> bytes:
        operands = b"".join(
            struct.pack("Q2q2i", x.address(addresses), *x.strides_elems[1::-1], *x.shape[1:])
            for x in (products.a, products.b)
        )
        rest = struct.pack("Qi4x", tables[tiles_at], products.part_depth)
        return operands + c.pack(addresses) + rest

    plan.add(
        "tuned_gemm_mma.cu",
        "tuned_gemm_mma",
        {**c.macros(turing), **sizes, "STAGES": stages, "BFLOAT16": products.dtype == "bfloat16"},
        argument,
        blocks=len(tiles),
        threads=WARP_SIZE * warps_m * warps_n,
        shared_bytes=stages * stage_bytes,
        prelude=c.prelude(),
    )


def _plan_sum(plan: Plan, parts: GpuView, c: Output, entries: np.ndarray) -> None:
    entries_at, tables = plan.table(entries), plan.table_addresses
    blocks = ceil_div(math.prod(parts.shape[1:]), _SUM_THREADS * _SUM_CELLS)

    def argument(addresses: Addresses) -> bytes:
        fields = parts.address(addresses), parts.strides_elems[1], tables[entries_at], blocks
        return c.pack(addresses) + struct.pack("QqQI4x", *fields)

    turing = not supports(plan.capability, "cp.async")
    plan.add(
        "tuned_gemm_sum.cu",
        "tuned_gemm_sum",
        {**c.macros(turing), "PARTS": parts.shape[0] // len(entries)},
        argument,
        blocks=blocks * len(entries),
        threads=_SUM_THREADS,
        prelude=c.prelude(),
        starts_early=supports(plan.capability, "wgmma"),
    )
