"""The standard's indexing functions."""

import numpy as np

from duckgrad.array_api.forwarding import forward
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor

__all__ = ["take", "take_along_axis"]


def signed(indices: Array) -> Array:
    """NumPy will not count or index with uint64, which the standard allows."""
    is_widest = isinstance(indices, Tensor | np.ndarray) and indices.dtype == np.uint64
    return indices.astype(np.int64) if is_widest else indices


def take(x: Array, indices: Array, /, *, axis: int | None = None) -> Tensor:
    """The elements at `indices` along an axis.

    >>> dg.take(dg.asarray([1.0, 2.0, 3.0]), dg.asarray([-1, 0]))
    Tensor([3., 1.])
    """
    return forward(np.take, as_tensor(x), signed(indices), axis=axis)


def take_along_axis(x: Array, indices: Array, /, *, axis: int = -1) -> Tensor:
    """For each lane along `axis`, the elements that the same lane of `indices` names."""
    return forward(np.take_along_axis, x, signed(indices), axis=axis)
