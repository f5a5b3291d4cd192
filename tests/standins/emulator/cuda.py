"""Stand-ins for cuda.core and the CUDA driver, on which the CUDA backend's own code runs."""

import ctypes
import enum
import sys
from types import SimpleNamespace
from unittest import mock

import emulator
from duckgrad.backends import registry
from duckgrad.backends.cuda.driver import Driver

#: The text of every kernel that has been compiled, for a test to hand to NVRTC.
SOURCES = {}

CUresult = enum.IntEnum("CUresult", {"CUDA_SUCCESS": 0})
_STREAM = SimpleNamespace(handle=1, sync=lambda: None)


class CUDAError(Exception):
    pass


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
            raise CUDAError("CUDA_ERROR_OUT_OF_MEMORY")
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


def _open():
    core = SimpleNamespace(
        CUDAError=CUDAError,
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
        return Driver()


def register(name):
    if name not in registry.names():
        registry.register_backend(name, _open)
