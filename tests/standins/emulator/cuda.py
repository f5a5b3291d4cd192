"""Stand-ins for cuda.core, the CUDA driver and cuBLAS, under the CUDA backend's own code."""

import ctypes
import enum
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np

import emulator
from duckgrad.backends import registry
from duckgrad.backends.cuda import cublas
from duckgrad.backends.cuda.driver import CudaDriver

#: The text of every kernel that has been compiled, for a test to hand to NVRTC.
SOURCES = {}

CUresult = enum.IntEnum("CUresult", {"CUDA_SUCCESS": 0})
_STREAM = SimpleNamespace(handle=1, sync=lambda: None)


class Device:
    name, arch = "a stand-in that runs on the CPU", "90"

    def __init__(self, index):
        pass

    def set_current(self):
        pass

    def create_stream(self):
        return _STREAM

    def allocate(self, size, *, stream):
        if size > emulator.CAPACITY:
            raise MemoryError("CUDA_ERROR_OUT_OF_MEMORY")
        block = emulator.Block(size)
        block.handle = block.address
        return block


class Program:
    def __init__(self, code, code_type, options):
        self.code = code

    def compile(self, target):
        return self

    def get_kernel(self, name):
        count = self.code.split(f" {name}(")[1].split(")")[0].count(",") + 1
        call = "threadIdx.x = lane, blockDim.x = lanes, blockIdx.x = group, gridDim.x = groups;"
        call += f"{name}({', '.join(f'a[{k}]' for k in range(count))});"
        entry = emulator.compiled(f'#include "cuda.h"\n{self.code}', call, ["-ffp-contract=off"])
        SOURCES[self.code] = None
        return entry


def launch(stream, config, kernel, *buffers):
    emulator.run(kernel, config.block, config.grid, buffers)


def _copy(target, source, count, stream):
    ctypes.memmove(target, source, count)
    return (CUresult.CUDA_SUCCESS,)


#: The sizes of each product that cuBLAS was asked for.
PRODUCTS = []


def _gemm(handle, transa, transb, m, n, k, alpha, *rest):
    """C = alpha op(A) op(B) on column-major matrices, by the rules of cuBLAS's manual."""
    m, n, k, count, number = m.value, n.value, k.value, rest[-1].value, type(alpha._obj)
    size = ctypes.sizeof(number)

    def stack(pointer, leading, step, rows, columns, transposed=False):
        if transposed:
            return stack(pointer, leading, step, columns, rows).mT
        assert leading.value >= rows
        first = np.ctypeslib.as_array((number * 1).from_address(pointer.value))
        strides = step.value * size, size, leading.value * size
        return np.lib.stride_tricks.as_strided(first, (count, rows, columns), strides)

    a, b = stack(*rest[:3], m, k, transa.value), stack(*rest[3:6], k, n, transb.value)
    assert rest[6]._obj.value == 0
    with np.errstate(all="ignore"):
        stack(*rest[7:10], m, n)[...] = alpha._obj.value * (a @ b)
    PRODUCTS.append((m, n, k))
    return 0


_CUBLAS = SimpleNamespace(
    cublasCreate_v2=lambda handle: 0,
    cublasSetStream_v2=lambda handle, stream: 0,
    cublasSgemmStridedBatched=_gemm,
    cublasDgemmStridedBatched=_gemm,
)


def _open():
    core = SimpleNamespace(
        Device=Device,
        LaunchConfig=SimpleNamespace,
        Program=Program,
        ProgramOptions=SimpleNamespace,
        launch=launch,
    )
    driver = SimpleNamespace(CUresult=CUresult, cuMemcpyHtoDAsync=_copy, cuMemcpyDtoHAsync=_copy)
    modules = {
        "cuda": SimpleNamespace(core=core),
        "cuda.core": core,
        "cuda.bindings": SimpleNamespace(driver=driver),
    }
    with mock.patch.dict(sys.modules, modules):
        backend = CudaDriver()
    with mock.patch.object(cublas, "library", lambda: _CUBLAS):
        assert backend.has_blas()
    return backend


def register(name):
    if name not in registry.names():
        registry.register_backend(name, _open)
