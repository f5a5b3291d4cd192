"""What a GPU's driver must do. The backend supplies everything else."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from duckgrad.backends.gpu.blas import Product
from duckgrad.backends.gpu.codegen.dialects import Dialect
from duckgrad.dtypes import DType


class Driver(Protocol):
    """The driver of one device. Its calls take effect in order, and never two at once."""

    description: str
    dialect: Dialect
    dtypes: frozenset[DType]  # those that a tensor may have there
    most_buffers: int  # that one launch may be given

    def allocate(self, nbytes: int) -> Any:
        """Memory of at least one byte, which is freed when it is dropped, or `MemoryError`."""

    def upload(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        """Copy bytes in. The caller may change `data` as soon as this returns."""

    def download(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        """Fill `data`, once all earlier launches have finished."""

    def compile(self, source: str, name: str) -> Any:
        """The function `name` of `source`."""

    def launch(self, function: Any, threads: int, memories: Sequence[Any]) -> None:
        """Run about `threads` threads in groups of 32 to 1024; one group if `threads` is 1."""

    def wait(self) -> None:
        """Return when all launches have finished."""


@runtime_checkable
class Blas(Protocol):
    """What a driver adds if it has a library of matrix products."""

    def has_blas(self) -> bool:
        """Load the library, and say whether it is there."""

    def multiply(self, product: Product, homes: Sequence[tuple[Any, int]]) -> None:
        """Run a product. `homes` are the memory and first byte of each factor and of the result."""
