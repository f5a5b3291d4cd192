"""The driver that calls Metal itself, through PyObjC. Each launch is waited for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.backends.gpu.codegen.dialects import MSL
from duckgrad.backends.metal.driver import KILLED, MOST_THREADS, MetalDriver
from duckgrad.errors import DeviceError
from duckgrad.system import autorelease_pool

_MOST_LANES = 256


def _bytes(memory: Any, start: int, count: int) -> NDArray[np.uint8]:
    """Return an array over part of a buffer. It must not outlive that buffer."""
    return np.frombuffer(memory.contents().as_buffer(start + count), np.uint8, count, start)


def _made(found: tuple[Any, Any]) -> Any:
    """Return the object from a method that also gives an error, or raise that error."""
    if found[0] is None:
        raise DeviceError(str(found[1].localizedDescription()))
    return found[0]


class PyObjCDriver:
    """Drives the Mac's default GPU, with fast math off. It has no double precision.

    It needs PyObjC 13.1, whose metadata say who owns the objects from Metal's `new` methods.
    """

    dialect = MSL
    dtypes = MetalDriver.dtypes
    most_buffers = 31

    def __init__(self) -> None:
        try:
            import Metal
        except ImportError as error:
            raise DeviceError(
                "it needs a Mac, and `pip install '.[metal]'` in a clone of duckgrad. "
                "Or use device='cpu'."
            ) from error
        self._metal = Metal
        with autorelease_pool():
            if (device := Metal.MTLCreateSystemDefaultDevice()) is None:
                raise DeviceError("this Mac has no GPU that Metal can use. Use device='cpu'.")
            self._device, self._queue = device, device.newCommandQueue()
            self._options = Metal.MTLCompileOptions.alloc().init()
            self._options.setFastMathEnabled_(False)
            self.description = f"{device.name()}, through PyObjC"

    def allocate(self, nbytes: int) -> Any:
        memory, shared = None, self._metal.MTLResourceStorageModeShared
        with autorelease_pool():
            if nbytes <= self._device.maxBufferLength():
                memory = self._device.newBufferWithLength_options_(nbytes, shared)
        if memory is None:
            raise MemoryError
        return memory

    def upload(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        with autorelease_pool():
            _bytes(memory, start, data.size)[:] = data

    def download(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        with autorelease_pool():
            data[:] = _bytes(memory, start, data.size)

    def compile(self, source: str, name: str) -> Any:
        with autorelease_pool():
            library = _made(
                self._device.newLibraryWithSource_options_error_(source, self._options, None)
            )
            if (function := library.newFunctionWithName_(name)) is None:
                raise DeviceError(f"the source has no function {name!r}")
            return _made(self._device.newComputePipelineStateWithFunction_error_(function, None))

    def launch(self, function: Any, threads: int, memories: Sequence[Any]) -> None:
        metal, lanes = self._metal, min(function.maxTotalThreadsPerThreadgroup(), _MOST_LANES)
        groups = -(-min(threads, MOST_THREADS) // lanes)
        with autorelease_pool():
            commands = self._queue.commandBuffer()
            encoder = commands.computeCommandEncoder()
            encoder.setComputePipelineState_(function)
            for slot, memory in enumerate(memories):
                encoder.setBuffer_offset_atIndex_(memory, 0, slot)
            sizes = metal.MTLSizeMake(groups, 1, 1), metal.MTLSizeMake(lanes, 1, 1)
            encoder.dispatchThreadgroups_threadsPerThreadgroup_(*sizes)
            encoder.endEncoding()
            commands.commit()
            commands.waitUntilCompleted()
            if commands.status() != metal.MTLCommandBufferStatusCompleted:
                error = commands.error()
                raise DeviceError(f"{KILLED} Metal says: {error and error.localizedDescription()}")

    def wait(self) -> None:
        """No launch outlives `launch`."""
