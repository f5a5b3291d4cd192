"""The standard's sorting functions."""

import numpy as np

from duckgrad.array_api.forwarding import forward
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array

__all__ = ["argsort", "sort"]


def _flipped(x: Array, axis: int) -> Tensor:
    return forward(np.flip, x, axis=axis)


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """A sorted copy.

    >>> dg.sort([2.0, 3.0, 1.0], descending=True)
    Tensor([3., 2., 1.])
    """
    if not descending:
        return forward(np.sort, x, axis=axis, stable=stable)
    return _flipped(
        sort(_flipped(x, axis), axis=axis, stable=stable), axis
    )  # ties keep their order


def argsort(
    x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    """The positions that would sort `x`."""
    if not descending:
        return forward(np.argsort, x, axis=axis, stable=stable)
    order = argsort(_flipped(x, axis), axis=axis, stable=stable)
    return (order.shape[axis] - 1) - _flipped(order, axis)
