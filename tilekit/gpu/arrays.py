"""The caller's device arrays as CuPy arrays, and back."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from tilekit.core.dtypes import numpy_dtype
from tilekit.core.errors import SpecError
from tilekit.gpu import device
from tilekit.gpu.device import Array

_DLPACK_GPUS = (2, 13)  # CUDA's device memory, and its managed memory


def is_torch(array: Array) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def is_on_gpu(array: Array) -> bool:
    if hasattr(array, "is_cuda"):  # torch, whose other ways to ask are slow
        return bool(array.is_cuda)
    if isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return True
    if hasattr(array, "__dlpack_device__"):  # first: JAX's CPU arrays have the interface's name
        return array.__dlpack_device__()[0] in _DLPACK_GPUS
    return hasattr(array, "__cuda_array_interface__")


def gpu_of(array: Array) -> int:
    """The index of the GPU that holds an array."""
    if is_torch(array):
        return int(array.device.index)
    if hasattr(array, "__dlpack_device__"):
        return int(array.__dlpack_device__()[1])
    return int(as_cupy(array).device.id)


def as_cupy(array: Array) -> Array:
    """A CuPy view of a device array, with its strides."""
    cupy = device.require()
    if isinstance(array, cupy.ndarray):
        return array
    if not is_torch(array):
        return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)
    # By pointer, since DLPack does not carry every type to every version of CuPy.
    storage, size = array.untyped_storage(), array.element_size()
    memory = cupy.cuda.UnownedMemory(
        storage.data_ptr(), storage.nbytes(), array, array.device.index
    )
    dtype = numpy_dtype(array.dtype)
    bits = cupy.ndarray(  # CuPy makes no fp8 array, but lets one be a view
        tuple(array.shape),
        f"u{size}",
        cupy.cuda.MemoryPointer(memory, array.storage_offset() * size),
        tuple(stride * size for stride in array.stride()),
    )
    return bits.view(dtype)


def as_torch(array: Array) -> Array:
    """A torch view of a CuPy array."""
    torch = sys.modules["torch"]
    bits = torch.from_dlpack(array.view(f"i{array.dtype.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def strides_elems(array: Array) -> tuple[int, ...]:
    return tuple(stride // array.dtype.itemsize for stride in array.strides)


def call_with_cupy(function: Callable[..., Array], arrays: Sequence[Array], out: Array) -> Array:
    """Call `function(*inputs, out=...)` with CuPy arrays, on the caller's device and stream.

    It runs on the first array's stream, in order with the streams of the other arrays' libraries.
    Returns `out` if given, a tensor for tensors, and otherwise a CuPy array.
    """
    device.require()
    given = [*arrays] if out is None else [*arrays, out]
    gpus = sorted(set(map(gpu_of, given)))
    if len(gpus) > 1:
        raise SpecError(f"The arrays are on GPUs {gpus}; move them to one.")
    with device.session(gpus[0]) as cupy:
        streams = [_stream_of(cupy, array) for array in given]
        stream, *others = {stream.ptr: stream for stream in streams}.values()
        for other in others:
            stream.wait_event(other.record())
        try:
            with stream:
                result = function(*map(as_cupy, arrays), out=None if out is None else as_cupy(out))
                if out is not None:
                    return out
                return as_torch(result) if is_torch(arrays[0]) else result
        finally:
            for other in others:
                other.wait_event(stream.record())


def _stream_of(cupy: ModuleType, array: Array) -> Any:
    if not is_torch(array):
        return cupy.cuda.get_current_stream()
    stream = sys.modules["torch"].cuda.current_stream(array.device)
    if stream.cuda_stream == 0:
        return cupy.cuda.Stream.null
    if hasattr(stream, "__cuda_stream__") and hasattr(cupy.cuda.Stream, "from_external"):  # CuPy 14
        return cupy.cuda.Stream.from_external(stream)
    return cupy.cuda.ExternalStream(stream.cuda_stream)
