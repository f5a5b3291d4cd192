"""The standard's linear algebra functions that are outside its extension."""

from typing import Any

import numpy as np

from duckgrad.array_api.forwarding import forward
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array

__all__ = ["matmul", "matrix_transpose", "tensordot", "vecdot"]


def matmul(x1: Array, x2: Array, /) -> Tensor:
    """The matrix product, ``x1 @ x2``."""
    return forward(np.matmul, x1, x2)


def matrix_transpose(x: Array, /) -> Tensor:
    """A view with the last two axes swapped."""
    return forward(np.matrix_transpose, x)


def tensordot(x1: Array, x2: Array, /, axes: Any = 2) -> Tensor:
    """The sum of products over the last and first `axes` axes, or over two lists of axes."""
    return forward(np.tensordot, x1, x2, axes=axes)


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Tensor:
    """The dot products of vectors along `axis`, with the first conjugated.

    >>> dg.vecdot(dg.eye(2), dg.asarray([3.0, 4.0]))
    Tensor([3., 4.])
    """
    return forward(np.linalg.vecdot, x1, x2, axis=axis)
