"""An open device: its driver, with a pool of memory, a cache of functions and clear errors."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from duckgrad.backends.gpu.blas import Product
from duckgrad.backends.gpu.codegen.launches import ENTRY, Launch
from duckgrad.backends.gpu.driver import Blas, Driver
from duckgrad.dtypes import DType
from duckgrad.errors import DeviceError

T = TypeVar("T")

#: Memory that is dropped is kept for reuse, up to this many bytes.
_POOL_BYTES = 1 << 30
_MOST_FUNCTIONS = 4096


class OutOfMemoryError(DeviceError, MemoryError):
    """A device has no room for an array."""


class KernelError(DeviceError):
    """A kernel failed as it ran, and may have done part of its work."""


class Memory:
    """A block of a device's memory, which returns to the pool when it is dropped."""

    __slots__ = ("device", "handle", "is_spoilt", "size")

    def __init__(self, device: Device, handle: Any, size: int) -> None:
        self.device, self.handle, self.size = device, handle, size
        self.is_spoilt = False  # a kernel died while it wrote here in place

    def __del__(self) -> None:
        self.device.recycle(self.handle, self.size)


class Device:
    """Makes all the calls of one driver, one at a time, and reuses memory and compiled code."""

    def __init__(self, name: str, driver: Driver) -> None:
        self.name, self.driver = name, driver
        self.launches = 0  # how many there have been, counting calls of the BLAS
        self.function = lru_cache(_MOST_FUNCTIONS)(self._compile)
        self._lock = threading.RLock()
        self._pool: defaultdict[int, list[Any]] = defaultdict(list)
        self._room = _POOL_BYTES

    def _call(self, action: str, method: Callable[..., T], *args: object) -> T:
        """Call a method of the driver under the lock.

        Any error but `MemoryError` becomes a `DeviceError` that says which `action` failed.
        """
        try:
            with self._lock:
                return method(*args)
        except MemoryError:
            raise
        except Exception as error:
            raise DeviceError(f"The device {self.name!r} failed to {action}: {error}") from error

    def allocate(self, nbytes: int) -> Memory:
        """Return at least `nbytes` of memory, from the pool if it has a block of that size.

        If the driver has no room, the pool is emptied and the driver is asked once more.
        """
        grain = max(256, 1 << nbytes.bit_length() >> 4)  # few sizes, which waste at most an eighth
        size = -(-max(nbytes, 1) // grain) * grain
        with self._lock:
            if free := self._pool.get(size):
                self._room += size
                return Memory(self, free.pop(), size)
            for _ in range(2):
                try:
                    return Memory(self, self._call("allocate", self.driver.allocate, size), size)
                except MemoryError:
                    self._pool, self._room = defaultdict(list), _POOL_BYTES
        raise OutOfMemoryError(
            f"The device {self.name!r} is out of memory: {nbytes:,} bytes were asked for. "
            "Drop tensors that are no longer needed, work in chunks, or use duckgrad.checkpoint."
        )

    def recycle(self, handle: Any, size: int) -> None:
        """Keep a dropped block for reuse, if the pool has room for it."""
        with self._lock:
            if size <= self._room:
                self._room -= size
                self._pool[size].append(handle)

    def write(self, memory: Memory, start: int, array: NDArray[Any]) -> None:
        """Put the elements of `array`, in C order, at byte `start`."""
        if array.size:
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            self._call("copy from the host", self.driver.upload, memory.handle, start, data)

    def upload(self, array: NDArray[Any]) -> Memory:
        """Copy the elements of `array`, in C order, into new memory."""
        self.write(memory := self.allocate(array.nbytes), 0, array)
        return memory

    def read(self, memory: Memory, start: int, count: int, dtype: DType) -> NDArray[Any]:
        """Copy `count` elements from byte `start` of `memory` to the host, as a flat array."""
        self._check_intact(memory)
        array = np.empty(count, dtype)
        if count:
            data = array.view(np.uint8)
            self._call("copy to the host", self.driver.download, memory.handle, start, data)
        return array

    def _compile(self, source: str) -> Any:
        text = self.driver.dialect.prelude + source
        return self._call("compile a kernel", self.driver.compile, text, ENTRY)

    def parameters(self, launch: Launch, starts: Sequence[int]) -> Memory:
        """Upload the first argument of `launch`, given the bytes at which the others start."""
        return self.upload(np.array([0, *starts, *launch.numbers], np.int64))

    def run(self, launch: Launch, memories: Sequence[Memory]) -> None:
        """Launch on `memories`, first compiling the source if it is not cached."""
        function, handles = self.function(launch.source), [memory.handle for memory in memories]
        self._check_intact(*memories)
        try:
            self._call("run a kernel", self.driver.launch, function, launch.threads, handles)
        except DeviceError as error:
            raise KernelError(*error.args) from error.__cause__
        self.launches += 1

    def _check_intact(self, *memories: Memory) -> None:
        if any(memory.is_spoilt for memory in memories):
            raise DeviceError(
                f"A tensor on {self.name!r} has lost its elements, because a kernel failed while "
                "it wrote to that tensor. Compute it again."
            )

    def has_blas(self) -> bool:
        """Whether the driver offers `multiply`, which is optional."""
        return isinstance(self.driver, Blas) and self._call("load its BLAS", self.driver.has_blas)

    def multiply(self, product: Product, homes: Sequence[tuple[Memory, int]]) -> None:
        """Run a product through the driver's BLAS.

        `homes` are the memory and the first byte of each factor, and of the result.
        """
        assert isinstance(self.driver, Blas)
        self._check_intact(*(memory for memory, _ in homes))
        handles = [(memory.handle, start) for memory, start in homes]
        self._call("multiply matrices", self.driver.multiply, product, handles)
        self.launches += 1

    def wait(self) -> None:
        self._call("finish its work", self.driver.wait)
