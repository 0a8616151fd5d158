"""As much of NVIDIA's driver as the Python package calls.

GPU memory is host memory, and a shared block is a sealed memfd, which is what the emulated GPU takes for one. Copies
wait for a synchronisation, so one that is missing gives a wrong result.
"""

import ctypes
import mmap
import os

import numpy as np

from support.handover import sealed_memory


def address_of(memory):
    return np.frombuffer(memory, "u1").ctypes.data


class FakeDriver:
    def __init__(self):
        self.memory, self.files, self.waiting = {}, {}, []

    def __getattr__(self, name):
        """Contexts, access rights and releases need nothing here."""
        return lambda *arguments: 0

    def cuCtxSynchronize(self):
        while self.waiting:
            ctypes.memmove(*self.waiting.pop(0))

    def cuMemcpyDtoDAsync_v2(self, to, source, size, stream):
        self.waiting.append((to.value, source.value, size.value))

    def cuMemcpyDtoH_v2(self, to, source, size):
        ctypes.memmove(to.value, source.value, size.value)

    cuMemcpyHtoD_v2 = cuMemcpyDtoH_v2

    def cuMemAlloc_v2(self, address, size):
        address._obj.value = self._hold(bytearray(size.value))

    def cuMemCreate(self, handle, size, *_):
        with sealed_memory(size=size.value) as file:
            handle._obj.value = self.newest = self._hold(mmap.mmap(file.fileno(), 0))
            self.files[self.newest] = os.dup(file.fileno())

    def cuMemAddressReserve(self, address, *_):
        address._obj.value = self.newest

    def cuMemExportToShareableHandle(self, descriptor, handle, *_):
        descriptor._obj.value = self.files.pop(handle.value)

    def _hold(self, memory):
        self.memory[address_of(memory)] = memory
        return address_of(memory)


class OnFakeGpu:
    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = array.__array_interface__
