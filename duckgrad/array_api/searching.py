"""The standard's searching functions."""

import numpy as np

from duckgrad.array_api.forwarding import forward, tensors
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.functions.arguments import Axis

__all__ = ["argmax", "argmin", "count_nonzero", "nonzero", "searchsorted", "where"]


def argmax(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The position of the first greatest element."""
    return forward(np.argmax, x, axis=axis, keepdims=keepdims)


def argmin(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The position of the first least element."""
    return forward(np.argmin, x, axis=axis, keepdims=keepdims)


def count_nonzero(x: Array, /, *, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The number of elements that are not zero."""
    return forward(np.count_nonzero, x, axis=axis, keepdims=keepdims)


def nonzero(x: Array, /) -> tuple[Tensor, ...]:
    """For each axis, the positions of the elements that are not zero."""
    return tuple(map(as_tensor, np.nonzero(*tensors(x))))


def searchsorted(x1: Array, x2: Array, /, *, side: str = "left", sorter: Array = None) -> Tensor:
    """The places at which `x2` would go into the sorted vector `x1`."""
    return forward(np.searchsorted, x1, x2, side=side, sorter=sorter)


def where(condition: Array, x1: Array, x2: Array, /) -> Tensor:
    """`x1` where `condition` holds and `x2` elsewhere. What is left out gets no gradient.

    >>> dg.grad(lambda x: dg.sum(dg.where(x > 0, x**2, np.nan * x)[1:]))(np.array([-1.0, 3.0]))
    array([0., 6.])
    """
    return forward(np.where, condition, x1, x2)
