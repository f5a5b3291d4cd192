"""Diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite


@composite(np.diag, direct=False)
def diag(v: Array, k: int = 0) -> Array:
    v = as_tensor(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    size = len(v) + abs(k)
    matrix = np.zeros_like(v, shape=(size, size))
    matrix.reshape(-1)[k if k >= 0 else -k * size :: size + 1][: len(v)] = v
    return matrix


@composite(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    return diag(np.ravel(as_tensor(v)), k)


@composite(np.trace)
def trace(
    a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> Array:
    return np.sum(np.diagonal(as_tensor(a), offset, axis1, axis2), -1, dtype)


def _at_or_below(m: Array, k: int) -> Array:
    """The mask of a lower triangle. Made from two ranges, it takes no memory in a kernel."""
    if not m.ndim:
        raise TypeError("A triangle needs an array of at least one dimension.")
    rows, columns = (as_tensor(np.arange(n)) for n in (m.shape[-2:] * 2)[:2])
    return rows[:, None] + k >= columns


@composite(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    m = as_tensor(m)
    return np.where(_at_or_below(m, k), m, m.dtype.type(0))


@composite(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    m = as_tensor(m)
    return np.where(_at_or_below(m, k - 1), m.dtype.type(0), m)
