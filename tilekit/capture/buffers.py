"""Copies of the user's arrays, laid out as the originals are. Only the copies meet the kernel."""

from __future__ import annotations

import dataclasses
import itertools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilekit.core.checks import brief
from tilekit.core.dtypes import ITEMSIZES, numpy_dtype
from tilekit.core.errors import SpecError
from tilekit.gpu import arrays as device_arrays
from tilekit.gpu import device
from tilekit.probe.coordinates import Target
from tilekit.probe.launch import PAD_BYTES, WINDOW_BITS, Buffer, buffer_start

MAX_BUFFER_BYTES = 1 << 32
_MAX_OVERLAP_WORK: Any = 10_000  # after which NumPy takes two views to overlap


@dataclass
class Array:
    """A NumPy or CuPy array, or None for a tensor map's zeros; `pointer` is its address.

    `reach_bytes` past the pointer must be mapped, since a tensor map may go there. `dtype`
    names its type, where `data` is plain bits or None.
    """

    target: Target
    data: Any
    pointer: int
    reach_bytes: int = 0
    dtype: str = ""

    @property
    def on_host(self) -> bool:
        return isinstance(self.data, np.ndarray)

    @property
    def extent(self) -> tuple[int, int]:
        low, high = self.target.span_bytes
        return self.pointer + low, self.pointer + max(high, self.reach_bytes)


def is_array(value: Any) -> bool:
    protocols = ("__dlpack__", "__cuda_array_interface__")
    return not isinstance(value, np.generic) and any(
        hasattr(type(value), protocol) for protocol in protocols
    )


def as_array(name: str, root: str, value: Any, tensor_map: Any = None) -> Array:
    reach_bytes = 0 if tensor_map is None else tensor_map.gmem_bytes
    if value is None:
        size = tensor_map.itemsize
        strides = tuple(stride // size for stride in reversed(tensor_map.byte_strides))
        target = Target(name, root, tensor_map.shape, strides, size)
        return Array(target, None, 0, reach_bytes, tensor_map.dtype)
    data = _as_numpy_or_cupy(name, value)
    data = data[None] if data.ndim == 0 else data
    size = data.dtype.itemsize
    if data.dtype.hasobject or not size or any(stride % size for stride in data.strides):
        raise SpecError(
            f"{name} must hold plain data at strides that are multiples of an element's size; it"
            f" has type {data.dtype} and strides of {data.strides} bytes. Pass a copy."
        )
    target = Target(name, root, data.shape, device_arrays.strides_elems(data), size)
    pointer = data.ctypes.data if isinstance(data, np.ndarray) else data.data.ptr
    dtype = str(value.dtype).removeprefix("torch.") if device_arrays.is_torch(value) else ""
    return Array(target, data, pointer, reach_bytes, dtype)


def host_copy(name: str, value: Any) -> np.ndarray:
    """Any array as one of NumPy's."""
    array = as_array(name, name, value)
    return _on_host(array).view(_numpy_type(array))


def values(
    array: Array, target: Target, buffers: Sequence[Buffer], data: Sequence[np.ndarray]
) -> np.ndarray:
    """An array as it stands in `data`, the bytes of `buffers` at some time."""
    window = target.start_bytes >> WINDOW_BITS
    offset = target.start_bytes - buffer_start(window) - buffers[window].lead_bytes
    return _view(data[window], offset, array).view(_numpy_type(array))


def _numpy_type(array: Array) -> np.dtype[np.generic]:
    """Bytes, if NumPy has no such type."""
    if array.dtype in ITEMSIZES:
        return numpy_dtype(array.dtype)
    if array.dtype in ("", "bool"):
        return np.dtype(array.dtype or array.data.dtype)
    return np.dtype(f"V{array.target.itemsize}")


def _as_numpy_or_cupy(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value
    if not is_array(value):
        raise SpecError(f"{name} needs an array beside its tensor map, but has {brief(value)}.")
    if device_arrays.is_torch(value):  # as plain bits, since NumPy lacks some of torch's types
        torch = sys.modules["torch"]
        bits = getattr(torch, f"int{8 * value.element_size()}", value.dtype)
        value = value.detach().view(bits)
        if not value.is_cuda:
            return value.numpy()
    elif not device_arrays.is_on_gpu(value):
        return np.asarray(value)
    return device_arrays.as_cupy(value)


def place(arrays: Sequence[Array]) -> tuple[list[Buffer], list[Target]]:
    """Give a window to each group of arrays that overlap, and keep every array's alignment."""
    groups = _overlapping(arrays)
    extents = [(min(a.extent[0] for a in g), max(a.extent[1] for a in g)) for g in groups]
    total = sum(high - low for low, high in extents)
    if total > MAX_BUFFER_BYTES:
        raise SpecError(
            f"The arrays span {total} bytes, and the probe copies at most {MAX_BUFFER_BYTES}."
            " Try the kernel on a smaller problem."
        )
    buffers, starts = [], {}
    for window, (group, (low, high)) in enumerate(zip(groups, extents, strict=True)):
        buffer = Buffer(np.zeros(high - low, np.uint8), (low - _origin(group[0])) % PAD_BYTES)
        for array in group:
            if array.data is not None:
                _view(buffer.data, array.pointer - low, array)[...] = _on_host(array)
            start = buffer_start(window) + buffer.lead_bytes + array.pointer - low
            starts[array.target.name] = start
        buffers.append(buffer)
    return buffers, [
        dataclasses.replace(array.target, start_bytes=starts[array.target.name]) for array in arrays
    ]


def write_back(
    arrays: Sequence[Array],
    targets: Sequence[Target],
    before: Sequence[Buffer],
    after: Sequence[np.ndarray],
    is_guess: bool = False,
) -> None:
    """Copy to the user's arrays the elements of those that changed, and nothing between them.

    If it `is_guess` which array is which, none that holds data is overwritten.
    """
    changed = []
    for array, target in zip(arrays, targets, strict=True):
        contents = [buffer.data for buffer in before], after
        old, new = (_bits(values(array, target, before, data)) for data in contents)
        if array.data is not None and old.tobytes() != new.tobytes():
            if array.on_host and not array.data.flags.writeable:
                raise SpecError(f"The kernel changed {target.name}, which is read-only.")
            if is_guess and old.any() and not _is_all_nan(array):
                raise SpecError(
                    f"The kernel changed {target.name}, which holds data, and nothing was written"
                    " back: the PTX does not have these names, so args went by their order. If"
                    " that order is right, pass args as a list."
                )
            changed.append((array, new))
    for array, new in changed:
        _bits(array.data)[...] = new if array.on_host else device.require().asarray(new)


def _is_all_nan(array: Array) -> bool:
    return bool((array.data != array.data).all())


def _overlapping(arrays: Sequence[Array]) -> list[list[Array]]:
    """Views that only interleave are kept apart, so that an overrun of one spares the other."""
    labels = list(range(len(arrays)))
    for i, j in itertools.combinations(range(len(arrays)), 2):
        if _share_bytes(arrays[i], arrays[j]):
            kept, merged = sorted((labels[i], labels[j]))
            labels = [kept if label == merged else label for label in labels]
    return [
        [array for array, label in zip(arrays, labels, strict=True) if label == group]
        for group in sorted(set(labels))
    ]


def _share_bytes(a: Array, b: Array) -> bool:
    if a.data is None or b.data is None:
        return False
    if max(a.extent[0], b.extent[0]) >= min(a.extent[1], b.extent[1]):
        return False
    if a.reach_bytes or b.reach_bytes:
        return True
    return np.may_share_memory(_outline(a), _outline(b), _MAX_OVERLAP_WORK)


def _outline(array: Array) -> np.ndarray:
    """A NumPy array with the same addresses, which may be the device's: never to be read."""
    interface = {
        "data": (array.pointer, True),
        "shape": array.data.shape,
        "strides": array.data.strides,
        "typestr": f"|V{array.target.itemsize}",
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _origin(array: Array) -> int:
    """A host array is aligned as it would be had its whole allocation been on the device."""
    owner = array.data
    while isinstance(owner, np.ndarray) and isinstance(owner.base, np.ndarray):
        owner = owner.base
    return int(owner.ctypes.data) if array.on_host else 0


def _bits(data: Any) -> Any:
    return data.view(f"u{data.itemsize}") if data.itemsize in (1, 2, 4, 8) else data


def _on_host(array: Array) -> np.ndarray:
    return _bits(array.data) if array.on_host else np.asarray(_bits(array.data).get())


def _view(data: np.ndarray, offset_bytes: int, array: Array) -> np.ndarray:
    target = array.target
    dtype = f"u{target.itemsize}" if array.data is None else _bits(array.data).dtype
    if 0 in target.shape:
        return np.empty(target.shape, dtype)
    strides = [stride * target.itemsize for stride in target.strides_elems]
    return np.ndarray(target.shape, dtype, data, offset_bytes, strides)


class TritonPointer:
    """A NumPy or CuPy array as Triton's compiler wants to see it: a type and an alignment."""

    def __init__(self, name: str, value: Any) -> None:
        self._array, self._given = as_array(name, name, value), value
        self.dtype = self._array.data.dtype.name

    @staticmethod
    def unwrapped(value: object) -> object:
        return value._given if isinstance(value, TritonPointer) else value

    def data_ptr(self) -> int:
        return self._array.pointer - _origin(self._array)
