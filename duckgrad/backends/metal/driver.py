"""The Metal driver. Its buffers are shared with the host, and each launch is waited for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.backends.gpu.codegen.dialects import MSL
from duckgrad.dtypes import SUPPORTED
from duckgrad.errors import DeviceError

#: Each thread takes several items beyond this, and a thread's position always fits in 32 bits.
_MOST_THREADS = 1 << 24


class MetalDriver:
    """Drives the Mac's first GPU through metalcompute. It has no double precision."""

    dialect = MSL
    dtypes = frozenset(dtype for dtype in SUPPORTED if dtype.char not in "dD")
    most_buffers = 31

    def __init__(self) -> None:
        try:
            import metalcompute
        except ImportError as error:
            raise DeviceError(
                "it needs the package metalcompute, which runs on a Mac with Apple silicon and "
                "macOS 14 or later. Install it there, or use device='cpu'."
            ) from error
        self._error = metalcompute.error
        self._device = metalcompute.Device(0)
        self.description = str(metalcompute.get_devices()[0].deviceName)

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
        return self._device.kernel(source).function(name)

    def launch(self, function: Any, threads: int, memories: Sequence[Any]) -> None:
        # Dropping the result waits. metalcompute has no lock between a launch and a completion.
        function(min(threads, _MOST_THREADS), *memories)

    def wait(self) -> None:
        """No launch outlives `launch`."""


Driver = MetalDriver  # a released name, which programs import
