"""Arrays on an NVIDIA GPU, whichever library owns them. This calls the driver itself, and imports no such library."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import math
import os
import sys
import weakref
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import FailedPrecondition

DLPACK_CUDA_DEVICES = (2, 13)  # plain and managed memory
DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
POINTER_DEVICE_ORDINAL, PINNED, POSIX_DESCRIPTOR, ON_DEVICE, READ_AND_WRITE = 9, 1, 1, 1, 3
GRANULE_BYTES = 2 << 20
AWAITING = ("cuCtxSynchronize",)  # all of the device's streams, since any of them may use the arrays


class DriverError(FailedPrecondition):
    """A call of the CUDA driver has failed."""


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if code := getattr(_driver(), name)(*arguments):
        raise DriverError(f"an array on the GPU cannot be used: {name} gave the CUDA error {code}")


def visible_gpus() -> list[str]:
    """The UUID of each, in CUDA's order; none if there is no driver."""
    count, uuid, found = c_int(), ctypes.create_string_buffer(16), []
    with contextlib.suppress(OSError, DriverError):
        _call("cuInit", 0)
        _call("cuDeviceGetCount", byref(count))
    for device in range(count.value):
        _call("cuDeviceGetUuid_v2", uuid, device)
        found.append(uuid.raw.hex())
    return found


@functools.cache
def _context(device: int) -> c_void_p:
    context = c_void_p()
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


def _call_on(device: int, *calls: tuple[Any, ...]) -> None:
    _call("cuCtxPushCurrent_v2", _context(device))
    try:
        for call in calls:
            _call(*call)
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def _copying(to: int, source: int, size: int, stream: int = 0) -> tuple[Any, ...]:
    return "cuMemcpyDtoDAsync_v2", c_uint64(to), c_uint64(source), c_size_t(size), c_void_p(stream)


def await_device(device: int) -> None:
    _call_on(device, AWAITING)


@contextlib.contextmanager
def _on(device: int) -> Iterator[None]:
    """Waits for the device before and after."""
    _call("cuCtxPushCurrent_v2", _context(device))
    try:
        _call("cuCtxSynchronize")
        yield
        _call("cuCtxSynchronize")
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def _release(process: int, device: int, *calls: tuple[Any, ...]) -> None:
    if process == os.getpid():
        with contextlib.suppress(DriverError), _on(device):
            for call in calls:
                _call(*call)


@functools.cache
def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_uint64), ("device_type", c_int), ("device", c_int), ("rank", c_int)),
        *(("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)),
        *(("shape", ctypes.POINTER(ctypes.c_int64)), ("strides", ctypes.POINTER(ctypes.c_int64)), ("offset", c_uint64)),
    )


def _interface_of(capsule: object) -> dict[str, Any]:
    get_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = _DLTensor.from_address(get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))
    size = tensor.bits // 8
    return {
        "data": (tensor.data + tensor.offset, True),
        "shape": tensor.shape[: tensor.rank],
        "typestr": f"<{DLPACK_KINDS.get(tensor.code, 'V')}{size}",
        "strides": [step * size for step in tensor.strides[: tensor.rank]] if tensor.strides else None,
    }


@dataclass(eq=False)
class GpuArray:
    """An array on the GPU. PyTorch, CuPy, JAX and Numba take it as it is, and `numpy.asarray` copies it to the host."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    device: int
    library: str = ""  # in whose type the outputs are given back
    strides: tuple[int, ...] | None = None  # unless it is in C order
    owner: object = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self.address, False)
        return {"version": 2, "data": data, "shape": self.shape, "typestr": self.dtype.str, "strides": self.strides}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if not self.nbytes:
            return np.empty(self.shape, self.dtype)
        reaches = [(size - 1) * step for size, step in zip(self.shape, self.strides or (), strict=False)]
        before = -sum(min(reach, 0) for reach in reaches)
        span = np.empty(sum(map(abs, reaches)) + self.dtype.itemsize if self.strides else self.nbytes, np.uint8)
        with _on(self.device):
            _call("cuMemcpyDtoH_v2", c_void_p(span.ctypes.data), c_uint64(self.address - before), c_size_t(span.size))
        return np.asarray(np.ndarray(self.shape, self.dtype, span.data, before, self.strides), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def copy(self) -> Any:
        """A copy in C order, in the type of its library. It may still be under way on the current stream."""
        if self.library == "jax":
            return sys.modules["jax"].numpy.array(self, copy=True).block_until_ready()
        if not self.strides:
            copier = Copier(self)
            copy = copier.add(self)
            copier.begin()
            return copy
        if self.library == "torch":
            torch = sys.modules["torch"]
            strided = torch.as_tensor(self, device=torch.device("cuda", self.device))
            return strided.clone(memory_format=torch.contiguous_format)
        if self.library == "cupy":
            with sys.modules["cupy"].cuda.Device(self.device):
                return sys.modules["cupy"].array(self, order="C")
        return _upload(np.asarray(self), self.device)

    def beside(self, array: NDArray[Any]) -> Any:
        """An array of the host, on this one's device and in its library's type."""
        uploaded = _upload(array, self.device)
        uploaded.library = self.library
        return uploaded.copy() if self.library else uploaded


class Copier:
    """Copies arrays into new ones of one library's type, on its current stream.

    Making the new arrays takes longer than copying, so `add` can be called ahead, while the daemon is busy.
    """

    def __init__(self, like: GpuArray, twins: dict[tuple[int, int], int] | None = None) -> None:
        """`twins` has, by an array's address and size, where to copy from instead: memory that no user can change."""
        self.device, self.library, self._twins = like.device, like.library, twins or {}
        self._copies: dict[tuple[int, tuple[int, ...], np.dtype[Any]], Any] = {}
        self._due: list[tuple[Any, ...]] = []
        self._sources: list[GpuArray] = []
        self._stream = 0

    def _make(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, int]:
        """An array, and its address."""
        if self.library == "torch":
            torch = sys.modules["torch"]
            array = torch.empty(shape, dtype=_torch_dtype(dtype), device=torch.device("cuda", self.device))
            self._stream = torch.cuda.current_stream(self.device).cuda_stream
            return array, array.data_ptr()
        if self.library == "cupy":
            cupy = sys.modules["cupy"]
            with cupy.cuda.Device(self.device):
                array, self._stream = cupy.empty(shape, dtype), cupy.cuda.get_current_stream().ptr
            return array, array.data.ptr
        array = _allocate(shape, dtype, self.device)
        return array, array.address

    def can_defer(self, source: GpuArray) -> bool:
        is_alike = (source.device, source.library) == (self.device, self.library)
        return is_alike and self.library != "jax" and not source.strides

    def add(self, source: GpuArray) -> Any:
        """Its copy, which may hold nothing before `begin`. The same source gives the same copy."""
        key = source.address, source.shape, source.dtype
        if (copy := self._copies.get(key)) is not None:
            return copy
        if not self.can_defer(source):
            return source.copy()
        self._copies[key], address = self._make(source.shape, source.dtype)
        if size := source.nbytes:
            twin = self._twins.get((source.address, size), source.address)
            self._due.append(_copying(address, twin, size, self._stream))
            self._sources.append(source)
        return self._copies[key]

    def begin(self) -> None:
        """Arrays of no known library have no current stream, so this waits for them."""
        if self._due:
            _call_on(self.device, *(self._due if self.library else (AWAITING, *self._due, AWAITING)))
        self._due, self._sources = [], []


def _allocate(shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> GpuArray:
    address, array = c_uint64(), GpuArray(0, shape, dtype, device)
    with _on(device):
        _call("cuMemAlloc_v2", byref(address), c_size_t(max(array.nbytes, 1)))
    array.address = address.value
    weakref.finalize(array, _release, os.getpid(), device, ("cuMemFree_v2", address)).atexit = False
    return array


def _upload(host: NDArray[Any], device: int) -> GpuArray:
    host, array = np.asarray(host, order="C"), _allocate(host.shape, host.dtype, device)
    with _on(device):
        _call("cuMemcpyHtoD_v2", c_uint64(array.address), c_void_p(host.ctypes.data), c_size_t(host.nbytes))
    return array


@functools.cache
def library_of(kind: type) -> str:
    modules = {base.__module__.partition(".")[0].removesuffix("lib") for base in kind.__mro__}
    return next((name for name in ("torch", "cupy", "jax") if name in modules), "")


def gpu_array_of(value: Any) -> GpuArray | None:
    """None if the value is not on an NVIDIA GPU."""
    if isinstance(value, GpuArray):
        return value
    if getattr(value, "requires_grad", False):
        value = value.detach()
    place = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else None
    is_on_gpu, owner = bool(place and place[0] in DLPACK_CUDA_DEVICES), value
    if is_on_gpu or not place:
        interface = getattr(value, "__cuda_array_interface__", None)
        if interface is None and is_on_gpu:
            interface = _interface_of(owner := value.__dlpack__())
    else:
        interface = None
    if interface is None:
        return None
    library = library_of(value.__class__)
    array = GpuArray(interface["data"][0], tuple(interface["shape"]), np.dtype(interface["typestr"]), 0, library)
    array.owner = owner
    if strides := interface.get("strides"):
        in_order = [array.dtype.itemsize * math.prod(array.shape[axis + 1 :]) for axis in range(len(array.shape))]
        array.strides = None if list(strides) == in_order else tuple(strides)
    device = c_int(place[1] if place else 0)
    if not is_on_gpu and array.nbytes:
        _call("cuPointerGetAttribute", byref(device), POINTER_DEVICE_ORDINAL, c_uint64(array.address))
    array.device = device.value
    return array


class GpuBlock:
    """GPU memory that the daemon can map too, by a descriptor. A call's arrays pass through it both ways."""

    _ids = itertools.count(1)

    def __init__(self, device: int, least_bytes: int) -> None:
        self.device, self.size, self.id = device, least_bytes + -least_bytes % GRANULE_BYTES, next(self._ids)
        self.process, undo = os.getpid(), list[tuple[Any, ...]]()
        weakref.finalize(self, _release_block, self.process, device, undo).atexit = False
        handle, address, descriptor, size, zero = c_uint64(), c_uint64(), c_int(), c_size_t(self.size), c_uint64(0)
        with _on(device):
            properties = (c_int * 8)(PINNED, POSIX_DESCRIPTOR, ON_DEVICE, device)  # a CUmemAllocationProp
            _call("cuMemCreate", byref(handle), size, properties, zero)
            undo.append(("cuMemRelease", handle))
            _call("cuMemAddressReserve", byref(address), size, zero, zero, zero)
            undo.append(("cuMemAddressFree", address, size))
            _call("cuMemMap", address, size, zero, handle, zero)
            undo.append(("cuMemUnmap", address, size))
            _call("cuMemSetAccess", address, size, (c_int * 3)(ON_DEVICE, device, READ_AND_WRITE), c_size_t(1))
            _call("cuMemExportToShareableHandle", byref(descriptor), handle, POSIX_DESCRIPTOR, zero)
        self.address, self.descriptor = address.value, descriptor.value
        os.set_inheritable(self.descriptor, False)
        weakref.finalize(self, os.close, self.descriptor)

    def write(self, arrays: dict[int, GpuArray]) -> None:
        """Each at its offset. The copies are still under way."""
        copies = [_copying(self.address + offset, array.address, array.nbytes) for offset, array in arrays.items()]
        _call_on(self.device, AWAITING, *copies)


def _release_block(process: int, device: int, undo: list[tuple[Any, ...]]) -> None:
    _release(process, device, *reversed(undo))
