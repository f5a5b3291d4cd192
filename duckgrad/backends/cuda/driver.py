"""The CUDA driver. All its work goes through one stream, and only a download waits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.backends.cuda import cublas
from duckgrad.backends.gpu.blas import Product
from duckgrad.backends.gpu.codegen.dialects import CUDA
from duckgrad.caches import computed_once
from duckgrad.dtypes import SUPPORTED
from duckgrad.errors import DeviceError

_BLOCK = 256  # the launch bound that the dialect declares
_MOST_BLOCKS = 1 << 16


def translated(core: Any, source: str, arch: str, **options: object) -> Any:
    """Compile `source` for `arch` with NVRTC, which needs no GPU. `core` is `cuda.core`.

    Multiplies are not fused with adds, so that products are rounded as NumPy's are.
    """
    chosen = core.ProgramOptions(arch=arch, std="c++17", fma=False, **options)
    return core.Program(source, "c++", chosen).compile("cubin")


class CudaDriver:
    """Drives the first NVIDIA GPU through cuda.core, and uses cuBLAS if that is installed."""

    dialect = CUDA
    dtypes = SUPPORTED
    most_buffers = 256  # a kernel's arguments may take 4 KB

    def __init__(self) -> None:
        try:
            import cuda.core as core
            from cuda.bindings import driver
        except ImportError as error:
            raise DeviceError(
                "it needs an NVIDIA GPU, and `pip install '.[cuda]'` in a clone of duckgrad, "
                "or '.[cuda12]' for an older card or driver. Or use device='cpu'."
            ) from error
        self._core, self._driver = core, driver
        self._device = core.Device(0)
        self._device.set_current()
        self._stream = self._device.create_stream()
        self.description = f"{self._device.name}, sm_{self._device.arch}"

    def _current(self) -> Any:
        """Make the device current in this thread, and return the stream.

        A context is current for one thread only, and any thread may call.
        """
        self._device.set_current()
        return self._stream

    def _check(self, result: Sequence[Any]) -> None:
        """Raise if the `result` of a call of CUDA's own API reports an error."""
        if result[0] != self._driver.CUresult.CUDA_SUCCESS:
            raise DeviceError(result[0].name)

    def allocate(self, nbytes: int) -> Any:
        # cuda.core's error for a lack of memory is a MemoryError already.
        return self._device.allocate(nbytes, stream=self._current())

    def upload(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        # Pageable memory is copied aside before the call returns, so `data` may then change.
        ends = int(memory.handle) + start, data.ctypes.data
        self._check(self._driver.cuMemcpyHtoDAsync(*ends, data.size, self._current().handle))

    def download(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        ends = data.ctypes.data, int(memory.handle) + start
        self._check(self._driver.cuMemcpyDtoHAsync(*ends, data.size, self._current().handle))
        self._stream.sync()

    def compile(self, source: str, name: str) -> Any:
        self._current()
        return translated(self._core, source, f"sm_{self._device.arch}").get_kernel(name)

    def launch(self, function: Any, threads: int, memories: Sequence[Any]) -> None:
        blocks = min(-(-threads // _BLOCK), _MOST_BLOCKS)
        config = self._core.LaunchConfig(grid=blocks, block=_BLOCK)
        self._core.launch(self._current(), config, function, *memories)

    @computed_once
    def _cublas(self) -> cublas.Cublas | None:
        library = cublas.library()
        return None if library is None else cublas.Cublas(library, int(self._current().handle))

    def has_blas(self) -> bool:
        return self._cublas is not None

    def multiply(self, product: Product, homes: Sequence[tuple[Any, int]]) -> None:
        self._current()
        addresses = (int(memory.handle) + start for memory, start in homes)
        assert self._cublas is not None
        self._cublas.multiply(product, *addresses)

    def wait(self) -> None:
        self._current().sync()


Driver = CudaDriver  # a released name, which programs import
