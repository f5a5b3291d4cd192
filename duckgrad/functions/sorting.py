"""Sorting and searching."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckgrad.core import host, views
from duckgrad.core.primitive import Primitive
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.primitives import sorting

#: NumPy's own functions check their options on this, and raise NumPy's errors.
_EMPTY = np.empty(0)


def _axis_last(a: Tensor, axis: int | None) -> Array:
    if axis is None:
        return views.reshape(a, (a.size,))
    return a if normalize_axis_index(axis, a.ndim) == a.ndim - 1 else np.swapaxes(a, axis, -1)


def _along(primitive: Primitive, a: Tensor, axis: int | None, **params: Any) -> Array:
    out = primitive(_axis_last(a, axis), **params)
    return out if axis is None else _axis_last(out, axis)


def _algorithm(kind: Any, order: Any, stable: bool | None) -> Any:
    np.sort(_EMPTY, kind=kind, order=order, stable=stable)
    return "stable" if stable else kind


@composite(np.sort, direct=False)
def sort(
    a: Array,
    axis: int | None = -1,
    kind: str | None = None,
    order: Any = None,
    *,
    stable: bool | None = None,
) -> Array:
    """A sorted copy. Tied values share their gradient equally.

    >>> dg.grad(lambda x: np.sort(x)[0])(np.array([1.0, 5.0, 1.0]))
    array([0.5, 0. , 0.5])
    """
    return _along(sorting.sort, as_tensor(a), axis, kind=_algorithm(kind, order, stable))


@composite(np.argsort, direct=False)
def argsort(
    a: Array,
    axis: int | None = -1,
    kind: str | None = None,
    order: Any = None,
    *,
    stable: bool | None = None,
) -> Array:
    a = as_tensor(a)
    kind = _algorithm(kind, order, stable)
    return _along(sorting.argsort, a if a.ndim else a[None], axis, kind=kind)


def _partitioned(
    primitive: Primitive, a: Tensor, kth: Any, axis: int | None, kind: Any, order: Any
) -> Array:
    ranks, rows = np.asarray(kth), _axis_last(a, axis)
    np.partition(_EMPTY, ranks, kind=kind, order=order)
    size = rows.shape[-1]
    if a.size and (outside := ranks[(ranks < -size) | (ranks >= size)]).size:
        raise ValueError(f"kth(={outside[0]}) out of bounds ({size})")
    return _along(primitive, a, axis, kth=tuple(ranks.ravel().tolist()) or (0,))


@composite(np.partition, direct=False)
def partition(
    a: Array, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None
) -> Array:
    return _partitioned(sorting.partition, as_tensor(a), kth, axis, kind, order)


@composite(np.argpartition, direct=False)
def argpartition(
    a: Array, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None
) -> Array:
    a = as_tensor(a)
    return _partitioned(sorting.argpartition, a if a.ndim else a[None], kth, axis, kind, order)


@composite(np.sort_complex)
def sort_complex(a: Array) -> Tensor:
    ordered = sort(a)
    return as_tensor(ordered, np.sort_complex(np.empty(0, ordered.dtype)).dtype)


@composite(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Array:
    return host.call_steady(_lexsort, *map(as_tensor, keys), axis=axis)


def _lexsort(*keys: Any, axis: int) -> Any:
    return np.lexsort(keys, axis)


@composite(np.searchsorted, direct=False)
def searchsorted(a: Array, v: Array, side: Any = "left", sorter: Array = None) -> Array:
    a, v = as_tensor(a), as_tensor(v)
    if a.ndim != 1:
        raise ValueError(f"searchsorted searches a 1-d array, not one of shape {a.shape}")
    np.searchsorted(_EMPTY, 0, side)
    if sorter is not None:
        sorter = as_tensor(sorter)
        if sorter.dtype.kind not in "iu":
            raise TypeError("sorter must only contain integers")
        if sorter.shape != a.shape:
            raise ValueError("sorter.size must equal a.size")
        outside = (sorter < 0) | (sorter >= a.size)
        host.alert(outside, message="Sorter index out of range.", category=ValueError)
        a = a[sorter]
    return sorting.searchsorted(a, v, side=side)


@composite(np.digitize)
def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    return host.call_steady(np.digitize, as_tensor(x), as_tensor(bins), right=right)
