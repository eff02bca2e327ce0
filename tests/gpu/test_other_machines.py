"""Machines that the tests do not run on, through mocks and the compiler."""

import contextlib
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import tilekit as tk
from tilekit.gpu import arrays, backend, compiler, device, gemm, gemm_source
from tilekit.gpu.probe import worker
from tilekit.probe.launch import WINDOW_BITS, Buffer, buffer_start
from tilekit_widgets import magic

FILL = "__global__ void k(float* y) { y[threadIdx.x] = 1; }"


@pytest.fixture
def cupy(monkeypatch):
    """A CuPy with two T4s, of which the first is current and has no context."""
    fake = mock.MagicMock(ndarray=type("ndarray", (), {"__dlpack_device__": lambda _: (2, 1)}))
    fake.cuda.memory.OutOfMemoryError = MemoryError
    fake.cuda.compiler.CompileException = type("CompileException", (Exception,), {})
    fake.cuda.runtime.getDevice.return_value = fake.cuda.driver.ctxGetCurrent.return_value = 0
    facts = {"name": b"Tesla T4", "major": 7, "minor": 5, "sharedMemPerBlockOptin": 1 << 16}
    fake.cuda.runtime.getDeviceProperties.return_value = facts
    monkeypatch.setitem(sys.modules, "cupy", fake)
    monkeypatch.delenv("TILEKIT_NO_GPU", raising=False)
    caches = (device.absence, device._properties, compiler._raw_kernel)
    for cache in caches:
        cache.cache_clear()
    yield fake
    for cache in caches:
        cache.cache_clear()


@pytest.mark.parametrize("reason", ["sm_61", "no attribute", "cannot open source file"])
def test_the_model_takes_over_and_says_why(reason, cupy, monkeypatch):
    if reason == "sm_61":
        cupy.cuda.runtime.getDeviceProperties.return_value.update(major=6, minor=1)
    elif reason == "no attribute":
        cupy.cuda.runtime.getDeviceCount.side_effect = AttributeError(reason)
    else:
        error = cupy.cuda.compiler.CompileException(f"\nk.cu(1): error: {reason}")
        monkeypatch.setattr(backend, "_witnesses", mock.Mock(side_effect=error))
    trace = tk.trace(tk.Copy((8,)))
    assert trace.backend == "numpy"
    assert reason in str(trace.origin)
    with pytest.raises(Exception, match=reason):
        tk.trace(tk.Copy((8,)), "gpu")


def test_a_spec_that_the_gpu_is_too_old_for_says_so(cupy):
    assert "sm_80" in str(tk.trace(tk.MaskedGemm((16, 16, 16), dtype="bfloat16")).origin)


def test_a_probe_is_simulated_on_an_old_gpu_and_says_why(cupy):
    cupy.cuda.runtime.getDeviceProperties.return_value.update(major=6, minor=1)
    assert "sm_61" in str(tk.probe(FILL, 1, 32, [np.zeros(32, np.float32)]).origin)


def test_a_probe_is_simulated_if_the_gpu_fails_and_says_why(cupy, monkeypatch):
    monkeypatch.setattr(worker, "run", mock.Mock(side_effect=tk.GpuError("No worker starts.")))
    trace = tk.probe(FILL, 1, 32, [np.zeros(32, np.float32)])
    assert str(trace.origin) == "PTX simulated for sm_75 (the GPU failed)"
    assert "No worker starts." in str(trace.findings)
    with pytest.raises(tk.GpuError, match="No worker starts"):
        tk.probe(FILL, 1, 32, [np.zeros(32, np.float32)], backend="gpu")


def test_a_probe_takes_a_cpu_array_like_jaxs():
    data = np.zeros(30, np.float32)
    members = {"__dlpack__": None, "__dlpack_device__": lambda _: (1, 0)}
    array = type("Array", (), {**members, "__array__": lambda *_, **__: data})()
    (fault,) = tk.probe(FILL, 1, 32, [array], backend="numpy").findings.errors
    assert fault.where == (30,)


def test_cupy_13_gets_a_torch_stream_by_its_pointer(cupy, monkeypatch):
    del cupy.cuda.Stream.from_external
    torch = mock.MagicMock(Tensor=type("Tensor", (), {"device": 0}))
    torch.cuda.current_stream.return_value = SimpleNamespace(cuda_stream=7, __cuda_stream__=None)
    monkeypatch.setitem(sys.modules, "torch", torch)
    arrays._stream_of(cupy, torch.Tensor())
    cupy.cuda.ExternalStream.assert_called_once_with(7)


@pytest.mark.parametrize("out_dtype", ["float32", "float16", "bfloat16"])
def test_the_default_gemm_assembles_for_a_t4(out_dtype, cupy):
    spec = tk.MaskedGemm((64, 64, 64))
    assert gemm.unsupported(spec) is None
    assert compiler.compile_source(gemm_source.source(spec, out_dtype), "sm_75")[1:4] == b"ELF"


def test_cupy_gets_text_that_any_locale_can_write(cupy):
    compiler.raw_kernel("// 16×8\n", "kernel")
    assert cupy.RawKernel.call_args.args[0].isascii()


@pytest.mark.parametrize(("kind", "on_gpu"), [(1, False), (2, True), (13, True)])
def test_an_array_like_jaxs_is_where_dlpack_says(kind, on_gpu):
    members = {"__cuda_array_interface__": property(), "__dlpack_device__": lambda _: (kind, 0)}
    assert arrays.is_on_gpu(type("Array", (), members)()) == on_gpu


@pytest.mark.parametrize(("context", "set_devices"), [(0, [1]), (0xC0, [1, 0])])
def test_work_on_the_second_gpu_opens_no_context_on_the_first(context, set_devices, cupy):
    cupy.cuda.driver.ctxGetCurrent.return_value = context
    arrays.call_with_cupy(lambda a, out: a, [cupy.ndarray()], None)
    assert [call.args[0] for call in cupy.cuda.runtime.setDevice.call_args_list] == set_devices


def test_a_mixed_call_is_ordered_with_both_streams(cupy, monkeypatch):
    a, out, log = cupy.ndarray(), cupy.ndarray(), mock.MagicMock()
    monkeypatch.setattr(arrays, "_stream_of", lambda _, x: log.first if x is a else log.second)
    arrays.call_with_cupy(log.kernel, [a], out)
    names = [call[0] for call in log.mock_calls if "__" not in call[0]]
    assert names == [
        "second.record",
        "first.wait_event",
        "kernel",
        "first.record",
        "second.wait_event",
    ]


@pytest.mark.parametrize(
    ("system", "line", "options"),
    [
        (
            "nt",
            r'k -IC:\new\ -I"D:\my dir\" -I\\host\x',
            ["-IC:\\new\\", "-ID:\\my dir\\", r"-I\\host\x"],
        ),
        ("posix", r"k -Imy\ dir -IC:\new", ["-Imy dir", r"-IC:\new"]),
    ],
)
def test_the_magic_keeps_the_backslashes_of_paths(system, line, options, monkeypatch):
    monkeypatch.setattr(magic, "os", SimpleNamespace(name=system))
    assert magic._read(line) == ("k", options)


def test_the_probe_takes_smaller_windows_and_reports_full_ones(monkeypatch):
    from tilekit.gpu.probe import memory

    def reserve(size, *_):
        return (memory.SUCCESS, 1 << 39) if size <= 1 << 33 else (None, None)

    driver = SimpleNamespace(cuMemAddressReserve=reserve, cuMemAddressFree=mock.Mock())
    monkeypatch.setattr(memory, "cuda", driver)
    with contextlib.ExitStack() as stack:
        windows = memory.reserve_windows([Buffer(np.zeros(64, np.uint8), 0)] * 3, stack)
    driver.cuMemAddressFree.assert_called_once_with(1 << 39, 3 << 31)
    offsets = [buffer_start(0) - 4096, buffer_start(2) + 60]
    logged = np.array([*map(windows.address, offsets), 1024])
    assert ((logged[:2] - windows.first) >> 31).tolist() == [0, 2]
    windows.widen(logged)
    assert logged.tolist() == [*(windows.reported_first + x for x in offsets), 1024]
    assert offsets[1] >> WINDOW_BITS == 2
