"""The driver on metalcompute. Buffers are shared with the host, and each launch is waited for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from duckgrad.backends.gpu.codegen.dialects import MSL
from duckgrad.dtypes import SUPPORTED
from duckgrad.errors import DeviceError, PerformanceWarning, warn
from duckgrad.system import autorelease_pool

#: Each thread takes several items beyond this, and a thread's position always fits in 32 bits.
MOST_THREADS = 1 << 24
KILLED = (
    "the kernel did not finish. macOS stops one that runs for long while a display is in use, so "
    "work in smaller pieces."
)
#: metalcompute keeps every launch in a table that it searches at each later one.
_MANY_LAUNCHES = 50_000

#: metalcompute never asks whether a kernel finished. So each takes one more buffer, in which its
#: groups count themselves as they end, beside how many they are.
_COUNTING = replace(
    MSL,
    opening=MSL.opening.replace(
        "{arguments},", "{arguments}, device metal::atomic_uint* dg_status [[buffer({slots})]],"
    ),
    closing="BARRIER; if (lane == 0) {{\n"
    "metal::atomic_store_explicit(dg_status, groups_, metal::memory_order_relaxed);\n"
    "metal::atomic_fetch_add_explicit(dg_status + 1, 1u, metal::memory_order_relaxed); }} }}",
)


class _Function(NamedTuple):
    run: Callable[..., object]
    counts: bool  # it takes the buffer in which its groups count themselves


class MetalDriver:
    """Drives the Mac's first GPU through metalcompute. It has no double precision."""

    dialect = _COUNTING
    dtypes = frozenset(dtype for dtype in SUPPORTED if dtype.char not in "dD")
    most_buffers = 30

    def __init__(self) -> None:
        try:
            import metalcompute
        except ImportError as error:
            raise DeviceError(
                "it needs the package metalcompute, which runs on Apple silicon, with macOS 14 or "
                "later and Python up to 3.13. On another Mac use PyObjCDriver, or use device='cpu'."
            ) from error
        self._error = metalcompute.error
        self._device = metalcompute.Device(0)
        self.description = str(metalcompute.get_devices()[0].deviceName)
        self._status, self._launches = self._device.buffer(8), 0

    def allocate(self, nbytes: int) -> Any:
        try:
            return self._device.buffer(nbytes)
        except self._error as error:
            raise MemoryError(str(error)) from error

    def upload(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        np.frombuffer(memory, np.uint8, data.size, start)[:] = data

    def download(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        data[:] = np.frombuffer(memory, np.uint8, data.size, start)

    def compile(self, source: str, name: str) -> Any:
        with autorelease_pool():
            return _Function(self._device.kernel(source).function(name), "dg_status" in source)

    def launch(self, function: Any, threads: int, memories: Sequence[Any]) -> None:
        status = np.frombuffer(self._status, np.uint32, 2)
        status[:] = 1, 0
        # Dropping the result waits. metalcompute has no lock between a launch and a completion.
        with autorelease_pool():
            function.run(min(threads, MOST_THREADS), *memories, *[self._status] * function.counts)
        if function.counts and status[0] != status[1]:
            raise DeviceError(KILLED)
        self._launches += 1
        if self._launches == _MANY_LAUNCHES:
            warn(
                f"After {_MANY_LAUNCHES:,} launches, metalcompute grows slower with each. Use "
                "duckgrad.jit, or install the extra `metal` and set DUCKGRAD_METAL_DRIVER=pyobjc.",
                PerformanceWarning,
            )

    def wait(self) -> None:
        """No launch outlives `launch`."""


Driver = MetalDriver  # a released name, which programs import
