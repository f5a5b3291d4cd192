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
        """Return memory of `nbytes`, which is at least 1, or raise `MemoryError`.

        The memory must be freed when the returned object is dropped.
        """

    def upload(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        """Copy `data` into `memory` from byte `start`. `data` may change once this returns."""

    def download(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        """Fill `data` from byte `start` of `memory`, once all earlier launches have finished."""

    def compile(self, source: str, name: str) -> Any:
        """Compile `source`, and return its function `name` in a form that `launch` takes."""

    def launch(self, function: Any, threads: int, memories: Sequence[Any]) -> None:
        """Run `function` on `memories`, with about `threads` threads in groups of 32 to 1024.

        There must be exactly one group if `threads` is 1.
        """

    def wait(self) -> None:
        """Return when all launches have finished."""


@runtime_checkable
class Blas(Protocol):
    """What a driver adds if it has a library of matrix products."""

    def has_blas(self) -> bool:
        """Load the library, and say whether it is there."""

    def multiply(self, product: Product, homes: Sequence[tuple[Any, int]]) -> None:
        """Run a product. `homes` are the memory and first byte of each factor and of the result."""
