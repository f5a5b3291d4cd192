"""The standard's set functions."""

from typing import Any

import numpy as np

from duckgrad.array_api.forwarding import forward
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array

__all__ = ["isin", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


def isin(x1: Array, x2: Array, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` is among those of `x2`."""
    return forward(np.isin, x1, x2, invert=invert)


def unique_all(x: Array, /) -> Any:
    """The named tuple ``(values, indices, inverse_indices, counts)`` of the distinct elements."""
    return forward(np.unique_all, x)


def unique_counts(x: Array, /) -> Any:
    """The named tuple ``(values, counts)`` of the distinct elements.

    >>> dg.unique_counts([3, 1, 3]).counts
    Tensor([1, 2])
    """
    return forward(np.unique_counts, x)


def unique_inverse(x: Array, /) -> Any:
    """The named tuple ``(values, inverse_indices)`` of the distinct elements."""
    return forward(np.unique_inverse, x)


def unique_values(x: Array, /) -> Tensor:
    """The distinct elements, sorted. No two NaNs are equal."""
    return forward(np.unique, x, equal_nan=False)
