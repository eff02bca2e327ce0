"""Plans need no GPU: which kernels a call takes, and that they compile."""

import numpy as np
import pytest

import tilekit as tk
from tests.bench.examples import TILED
from tilekit.core.tensor import dense_strides
from tilekit.gpu.compiler import compile_source
from tilekit.gpu.tuned import ragged
from tilekit.gpu.tuned.copy import plan_copies
from tilekit.gpu.tuned.gemm import plan_gemm
from tilekit.gpu.tuned.operations import OPERATIONS
from tilekit.gpu.tuned.plan import GpuView, Plan
from tilekit.gpu.tuned.stacks import Stack


def view(shape, strides=None, dtype="float16", skew_bytes=0):
    return GpuView(0, shape, strides or dense_strides(shape), dtype, skew_bytes)


def gemm_plan(capability, a, b, c, mask="i >= j", **fields):
    plan, dtype = Plan(capability, 132), a.dtype.replace("float32", "tfloat32")
    spec = tk.MaskedGemm((*c.shape[-2:], a.shape[-1]), mask=mask, dtype=dtype, **fields)
    plan_gemm(plan, spec, a, b, c)
    return plan


def entries(plan):
    return [launch.entry.removeprefix("tuned_") for launch in plan.launches]


def compiles(plan):
    arch = "sm_90a" if plan.capability == 90 else f"sm_{plan.capability}"
    return all(x.entry.encode() in compile_source(x.source, arch) for x in plan.launches)


@pytest.mark.parametrize(
    ("src", "dst", "entry"),
    [
        (view((100, 100)), view((100, 100)), "copy_rows"),
        (view((99, 99), (128, 1), skew_bytes=6), view((99, 99)), "copy_rows"),
        (view((64, 64), (1, 64)), view((64, 64), (1, 64)), "copy_rows"),
        (view((64, 64), (1, 64)), view((64, 64)), "copy_transposed"),
        (view((64, 64), (1, 64), skew_bytes=2), view((64, 64)), "copy_tiles"),
        (view((5, 63, 65), (4095, 1, 63)), view((5, 63, 65)), "copy_tiles"),
        (view((1000,), (2,)), view((1000,)), "copy_elements"),
        (view((1000,), (-1,)), view((1000,)), "copy_elements"),
    ],
)
def test_a_copy_takes_the_kernel_for_its_strides(src, dst, entry):
    plan = Plan(80, 108)
    plan_copies(plan, (src, dst))
    assert entries(plan) == [entry]


@pytest.mark.parametrize(
    ("capability", "a_strides", "c_strides", "expected"),
    [
        (90, (64, 1), (64, 1), ["gemm_hopper"]),
        (90, (1, 64), (65, 1), ["gemm_hopper"]),
        (90, (65, 1), (64, 1), ["copy_rows", "gemm_hopper"]),
        (90, (0, 1), (1, 64), ["copy_rows", "gemm_hopper", "copy_transposed"]),
        (80, (64, 1), (64, 1), ["gemm_mma"]),
        (120, (1, 64), (64, 1), ["copy_transposed", "gemm_mma"]),
    ],
)
def test_a_gemm_copies_only_what_it_cannot_address(capability, a_strides, c_strides, expected):
    shape = (64, 64)
    plan = gemm_plan(capability, view(shape, a_strides), view(shape), view(shape, c_strides))
    assert entries(plan) == expected


@pytest.mark.parametrize(
    ("capability", "dtype", "out_dtype", "side", "mask"),
    [
        (75, "float16", "float16", 63, "i >= j"),
        (75, "float16", "bfloat16", 64, None),
        (80, "bfloat16", "float32", 64, "(i + j) % 3 == 0"),
        (90, "float16", "bfloat16", 64, np.eye(64, dtype=bool)),
        (90, "bfloat16", "float32", 63, None),
    ],
)
def test_gemms_compile(capability, dtype, out_dtype, side, mask):
    a = view((side, side), dtype=dtype)
    assert compiles(gemm_plan(capability, a, a, view(a.shape, dtype=out_dtype), mask))


@pytest.mark.parametrize(
    ("capability", "fields", "expected"),
    [
        (90, {"tile": (32, 32, 32)}, ["gemm_mma"]),
        (80, {"tile": (256, 32, 64), "split_k": 2}, ["gemm_mma", "gemm_sum"]),
        (90, {"tile": (192, 48, 32), "stages": 3, "cluster": (2, 2)}, ["gemm_hopper"]),
        (90, {"tile": (64, 64, 32), "mma": "SM90_64x32x16_F32F16F16_SS"}, ["gemm_hopper"]),
    ],
)
def test_a_users_tile_compiles(capability, fields, expected):
    plan = gemm_plan(capability, *[view((128, 128))] * 3, **fields)
    assert entries(plan) == expected
    assert compiles(plan)


def test_a_users_stages_and_cluster_reach_the_kernel():
    plan = gemm_plan(90, *[view((512, 512))] * 3, tile=(64, 128, 32), stages=3, cluster=(1, 2))
    for line in ("TILE_M 64", "TILE_N 128", "TILE_K 32", "STAGES 3", "CLUSTER 2"):
        assert f"#define {line}\n" in plan.launches[0].source
    with pytest.raises(tk.SpecError, match=r"5 stages of 128×256×64.*At most 4 fit"):
        gemm_plan(90, *[view((512, 512))] * 3, tile=(128, 256, 64), stages=5)


@pytest.mark.parametrize("dtype", ["float32", "float8_e5m2"])
def test_wgmma_reads_other_widths_along_k_only(dtype):
    a, c = view((64, 64), dtype=dtype), view((64, 64))
    assert entries(gemm_plan(90, a, a, c)) == ["copy_transposed", "gemm_hopper"]
    plan = gemm_plan(90, a, a.transposed(), c)
    assert entries(plan) == ["gemm_hopper"]
    assert compiles(plan)


def test_a_batch_of_any_leading_strides_is_one_launch():
    heads = view((2, 3, 5, 64, 64), (-61440, 64, 12288, 192, 1))
    shared = view((3, 5, 64, 64), (0, 4096, 1, 64))
    assert entries(gemm_plan(90, heads, shared, view(heads.shape))) == ["gemm_hopper"]
    stack = Stack(heads)
    reached = stack.flat.offset_bytes // 2 + stack.index * stack.flat.strides_elems[0]
    np.testing.assert_array_equal(
        reached, np.tensordot([-61440, 64, 12288], np.indices((2, 3, 5)), 1)
    )
    assert 0 == stack.index.min() < stack.index.max() < stack.flat.shape[0]


@pytest.mark.parametrize(("capability", "dtype"), [(75, "int8"), (80, "float32"), (90, "float64")])
def test_copies_compile(capability, dtype):
    plan = Plan(capability, 132)
    plan_copies(plan, (view((3, 4, 5), (1, 3, 12), dtype), view((3, 4, 5), dtype=dtype)))
    assert compiles(plan)


def test_a_users_tiling_keeps_its_own_kernel_and_grid():
    plan = Plan(90, 132)
    OPERATIONS[tk.Copy].plan(plan, TILED, view(TILED.shape), view(TILED.shape))
    assert [(x.entry, x.blocks, x.threads) for x in plan.launches] == [("tiled_copy", 2, 128)]


def test_both_operands_are_padded_in_one_launch():
    plan = gemm_plan(90, view((100, 7)), view((7, 999)), view((100, 999)))
    assert entries(plan) == ["copy_rows", "gemm_hopper"]


def test_the_ragged_copy_compiles():
    m = tk.TensorMap("float16", (64, 64, 3, 2), (128, 8192, 24576), (64, 32, 1, 1))
    plan = Plan(90, 132)
    ragged.plan_ragged_copy(plan, view(m.shape), view(m.shape), m, 1, (32, 12, 20))
    assert compiles(plan)


def test_a_ragged_store_that_would_overrun_its_rows_is_left_to_the_general_kernel():
    assert ragged.suits(tk.TensorMap("float16", (64, 64), (128,), (64, 32)), 1)
    assert not ragged.suits(tk.TensorMap("float16", (61, 64), (128,), (64, 32)), 1)


def test_bfloat16_on_turing_is_refused_by_name():
    a = view((64, 64), dtype="bfloat16")
    with pytest.raises(tk.GpuError, match=r"bfloat16 needs compute capability 8\.0.* has 7\.5"):
        gemm_plan(75, a, a, view(a.shape, dtype="float32"))
