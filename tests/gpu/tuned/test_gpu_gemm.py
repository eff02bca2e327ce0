"""Both tuned GEMMs on a GPU, against the model and against float64."""

import dataclasses

import numpy as np
import pytest

import tilekit as tk
from tests.sanitizer import sanitize
from tilekit.core.dtypes import bits_of, numpy_dtype
from tilekit.gpu import device, tuned
from tilekit.gpu.tuned.gemm import kernel_for
from tilekit.gpu.tuned.operations import MMA_SYNC_GEMM, OPERATIONS
from tilekit.ops.gemm import sample_operands

pytestmark = pytest.mark.gpu
KERNELS = pytest.mark.usefixtures("each_kernel")
SPECKS = np.random.default_rng(0).random((300, 520)) < np.linspace(-1, 2, 520)
SPECS = [
    tk.MaskedGemm((1, 1, 1)),
    tk.MaskedGemm((256, 512, 320)),
    tk.MaskedGemm((333, 701, 77), mask="i >= j", fill=float("-inf")),
    tk.MaskedGemm((640, 648, 40), mask="0 <= i - j < 200", dtype="bfloat16", fill=-0.0),
    tk.MaskedGemm((300, 520, 24), mask=SPECKS, fill=7),
    tk.MaskedGemm((200, 200, 8), mask="False", fill=1e-42),
    tk.MaskedGemm((5000, 4900, 200), mask="(i // 200 + j // 300) % 3 != 0"),
    tk.MaskedGemm((13, 2000, 1100)),
    tk.MaskedGemm((130, 250, 3000), split_k="auto"),
    tk.MaskedGemm((300, 391, 333), mask="i >= j", fill=-3, split_k=4, dtype="bfloat16"),
    tk.MaskedGemm((70, 70, 200), mask="False", fill=1, split_k=2),
]


@pytest.fixture(params=["default", "mma"])
def each_kernel(request, monkeypatch):
    if request.param == "mma":
        monkeypatch.setitem(OPERATIONS, tk.MaskedGemm, MMA_SYNC_GEMM)


def on_gpu(array):
    return device.require().asarray(bits_of(array)).view(array.dtype)


def on_host(array):
    return bits_of(array).get().view(array.dtype)


@KERNELS
@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: str(spec.mnk))
def test_values_equal_the_models(spec):
    assert tuned.check_values(spec).difference is None


@KERNELS
@pytest.mark.parametrize(
    "tile",
    [(32, 32, 32), (32, 256, 32), (256, 32, 64), (64, 128, 64), (128, 256, 64), (256, 128, 32)],
)
def test_a_users_tile_gives_the_models_values(tile):
    if device.capability() < 80:
        pytest.skip("needs sm_80")
    spec = tk.MaskedGemm((530, 520, 333), tile, mask="i >= j", fill=3)
    assert tuned.check_values(spec).difference is None


@pytest.mark.hopper
@pytest.mark.parametrize(
    "fields",
    [
        {"tile": (64, 16, 16), "stages": 2, "cluster": (1, 1)},
        {"tile": (128, 176, 64), "cluster": (1, 2)},
        {"tile": (192, 192, 48), "cluster": (2, 2), "split_k": 3},
        {"tile": (256, 128, 128), "cluster": (4, 1)},
        {"tile": (64, 256, 32), "cluster": (1, 4), "stages": 5},
        {"tile": (64, 64, 32), "mma": "SM90_64x32x16_F32F16F16_SS"},
        {"dtype": "tfloat32"},
        {"dtype": "tfloat32", "tile": (128, 64, 8), "split_k": 2},
        {"dtype": "float8_e4m3fn"},
        {"dtype": "float8_e5m2", "split_k": 2},
        {"dtype": "float8_e4m3fn", "tile": (128, 96, 64)},
    ],
    ids=str,
)
def test_the_pipeline_and_the_general_kernel_give_the_models_values(fields):
    spec = tk.MaskedGemm((530, 1100, 333), mask="2 * i >= j", fill=3, **fields)
    assert kernel_for(spec, 90) == "wgmma"
    assert tk.check(spec, blocks=[0, spec.num_blocks - 1]).ok


BATCHES = {  # views of A, B and C, from arrays of (2, 6, 216, 216)
    "heads": lambda a, b, c: (a[..., :200, :72], b[..., :72].swapaxes(2, 3), c[..., :200, :]),
    "broadcast": lambda a, b, c: (a[:, :1, :200, :72], b[0, :, :72], c[..., :200, :]),
    "reversed": lambda a, b, c: (a[::-1, ::2, :200, :72], b[0, 0, :72], c[:, ::-2, :200]),
    "unaligned": lambda a, b, c: (a[0, :, 1:201, 1:73], b[1, :, 3:75, :214], c[1, :, :200, 2:]),
    "interleaved": lambda a, b, c: (
        a.reshape(2, 216, 6, 216).swapaxes(1, 2)[..., :200, :72],
        b[..., :72, :],
        c.reshape(2, 216, 6, 216).swapaxes(1, 2)[..., :200, :],
    ),
}


@KERNELS
@pytest.mark.parametrize("name", BATCHES)
@pytest.mark.parametrize("fields", [{}, {"split_k": 2}, {"tile": (48, 48, 16)}], ids=str)
def test_a_batch_with_lengths_and_nothing_around_it(name, fields):
    random = np.random.default_rng(0)
    arrays = random.integers(-4, 5, (3, 2, 6, 216, 216)).astype(np.float16)
    on_device = on_gpu(arrays)
    (a, b, c), views = BATCHES[name](*arrays), BATCHES[name](*on_device)
    m, n = c.shape[-2:]
    spec = tk.MaskedGemm((m, n, 72), mask="i + 20 >= j", fill=5, **fields)
    for move in (np.asarray, lambda x: on_gpu(x.astype(np.int32))):
        lengths = random.integers(0, n + 1, c.shape[-3])
        tk.run(spec, *views[:2], out=views[2], lengths=move(lengths))
        kept = np.tri(m, n, 20, bool) & (np.arange(n) < lengths[:, None, None])
        c[...] = np.where(kept, a.astype(float) @ b.astype(float), 5)
        np.testing.assert_array_equal(on_host(on_device), arrays)


@pytest.mark.parametrize("split_k", [1, 8])
def test_a_chain_of_calls_waits_for_each_result(split_k):
    torch = pytest.importorskip("torch")
    order = torch.randperm(1024, device="cuda")
    shuffle = torch.eye(1024, device="cuda").half()[order]
    x = expected = torch.randn(3, 1024, 256, device="cuda").half()
    spec = tk.MaskedGemm((1024, 256, 1024), split_k=split_k)
    for _ in range(100):
        x = tk.run(spec, shuffle, x, out_dtype="float16")
    for _ in range(100):
        expected = expected[:, order]
    assert torch.equal(x, expected)
    assert not tk.run(spec, shuffle, x, lengths=[256, 9, 0])[1, :, 9:].any()


@pytest.mark.hopper
@KERNELS
@pytest.mark.parametrize(
    ("dtype", "out_dtype", "n"),
    [("float16", "float16", 392), ("bfloat16", "bfloat16", 391), ("bfloat16", "float16", 392)],
)
def test_narrow_outputs_round_as_the_model_does(dtype, out_dtype, n):
    spec = tk.MaskedGemm((260, n, 48), mask="i >= j", fill=0.1, dtype=dtype)
    a, b = sample_operands(spec)
    c = tk.run(spec, on_gpu(a), on_gpu(b), out_dtype=out_dtype)
    assert c.dtype == numpy_dtype(out_dtype)
    expected = tk.run(spec, a, b, out_dtype=out_dtype)
    np.testing.assert_array_equal(bits_of(on_host(c)), bits_of(expected))


VIEWS = {
    "aligned": lambda x, m, n: x[8 : 8 + m, 8 : 8 + n],
    "unaligned": lambda x, m, n: x[1 : 1 + m, 3 : 3 + n],
    "column-major": lambda x, m, n: x[8 : 8 + n, 8 : 8 + m].T,
    "unaligned column-major": lambda x, m, n: x[1 : 1 + n, 3 : 3 + m].T,
    "reversed and stepped": lambda x, m, n: x[::-1, ::2][:m, :n],
}


@KERNELS
@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("n", [264, 261])
def test_views_of_any_strides_and_nothing_around_them(name, n):
    spec, view = tk.MaskedGemm((300, n, 70), mask="i >= j", fill=5), VIEWS[name]
    a, b, c = np.random.default_rng(0).integers(-4, 5, (3, 600, 600)).astype(np.float16)
    gpu_a, gpu_b, gpu_c = map(on_gpu, (a, b, c))
    tk.run(spec, view(gpu_a, 300, 70), view(gpu_b, 70, n), out=view(gpu_c, 300, n))
    product = view(a, 300, 70).astype(float) @ view(b, 70, n).astype(float)
    view(c, 300, n)[...] = np.where(np.tri(300, n), product, 5)
    np.testing.assert_array_equal(on_host(gpu_c), c)


@KERNELS
@pytest.mark.parametrize("mask", [None, "i >= j", "(i // 128 * 7 + j // 128) % 3 > 0"])
def test_a_grid_of_many_turns_is_right_in_every_cell_every_time(mask):
    torch = pytest.importorskip("torch")
    spec = tk.MaskedGemm((4088, 6000, 328), mask=mask)
    keep = torch.from_numpy(spec.keep.array()).cuda()
    for _ in range(3):
        a, b = (torch.randint(-8, 9, spec.shapes[x], device="cuda").half() for x in "AB")
        c = torch.full(keep.shape, float("nan"), device="cuda")
        tk.run(spec, a, b, out=c)
        assert torch.equal(c.double(), a.double() @ b.double() * keep)


def test_heads_whose_scores_do_not_fit_in_l2():
    torch = pytest.importorskip("torch")
    q, k = torch.randint(-3, 4, (2, 20, 1400, 64), device="cuda").half()
    c = torch.full((20, 1400, 1400), float("nan"), device="cuda").half()
    tk.run(tk.MaskedGemm((1400, 1400, 64), mask="causal"), q, k.mT, out=c)
    assert torch.equal(c.float(), (q.float() @ k.float().mT).tril_())


@pytest.mark.parametrize("out_dtype", ["float16", "bfloat16", "float32"])
def test_the_instructions_for_turing_give_the_product(out_dtype, monkeypatch):
    own = OPERATIONS[tk.MaskedGemm]

    def plan_for_turing(plan, *arguments):
        plan.capability = 75
        own.plan(plan, *arguments)

    spec = tk.MaskedGemm((300, 261, 203), mask="i >= j")
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 10, spec.shapes[x]).astype(np.float16) for x in "AB")
    exact = np.tril(a.astype(float) @ b.astype(float))  # large enough for bfloat16 to round
    monkeypatch.setitem(OPERATIONS, tk.MaskedGemm, own._replace(plan=plan_for_turing))
    c = tk.run(spec, on_gpu(a), on_gpu(b), out_dtype=out_dtype)
    assert c.get().tobytes() == exact.astype(out_dtype).tobytes()


def test_a_masked_cell_ignores_nan_in_its_operands():
    cupy = device.require()
    a = cupy.full((300, 64), np.nan, np.float16)
    c = tk.run(tk.MaskedGemm((300, 300, 64), mask="i > j", fill=2), a, a.T).get()
    np.testing.assert_array_equal(c, np.where(np.tri(300, k=-1), np.nan, 2))


def test_out_may_be_an_input():
    a = np.random.default_rng(0).integers(-2, 3, (512, 512)).astype(np.float16)
    x = on_gpu(a)
    assert tk.run(tk.MaskedGemm((512, 512, 512)), x, x, out=x) is x
    np.testing.assert_array_equal(x.get(), a.astype(float) @ a.astype(float))


def test_check_reports_a_wrong_tuned_kernel(monkeypatch):
    spec = tk.MaskedGemm((40, 40, 32), mask="i >= j")
    assert tk.check(spec).ok
    right = OPERATIONS[tk.MaskedGemm]

    def wrong(plan, spec, *views):
        right.plan(plan, dataclasses.replace(spec, fill=1), *views)

    monkeypatch.setitem(OPERATIONS, tk.MaskedGemm, right._replace(plan=wrong))
    assert tk.check(spec).difference.where == (0, 1)


def test_check_is_not_fooled_by_an_earlier_result_in_freed_memory(monkeypatch):
    spec = tk.MaskedGemm((40, 40, 32))
    assert tuned.check_values(spec).difference is None
    idle = OPERATIONS[tk.MaskedGemm]._replace(plan=lambda *_: None)
    monkeypatch.setitem(OPERATIONS, tk.MaskedGemm, idle)
    assert tuned.check_values(spec).difference is not None


def test_an_unusual_tile_is_left_to_the_general_kernel():
    a = device.require().zeros((32, 32), np.float16)
    spec = tk.MaskedGemm((32, 32, 32), tile=(32, 32, 16))
    assert tuned.run(spec, a, a) is NotImplemented
    assert tuned.check_values(spec) is None


@pytest.mark.hopper
def test_fp8_on_mma_sync_rounds_by_its_own_rule():
    mma = "SM89_16x8x32_F32E4M3E4M3F32_TN"
    assert tk.check(tk.MaskedGemm((70, 50, 100), mma=mma, dtype="float8_e4m3fn")).ok


@pytest.mark.hopper
def test_compute_sanitizer_finds_no_stray_access():
    output = sanitize("tests.gpu.tuned.sanitized")
    assert output.split().count("right") == 9, output
    assert "Invalid" not in output, output
