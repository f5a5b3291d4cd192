"""Distinct values and set operations. Equal elements share the gradient of their one result."""

from typing import Any

import numpy as np

from duckgrad.core import host
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import is_inexact, real_dtype
from duckgrad.functions.histograms import binned_sums
from duckgrad.primitives.sorting import borrowed


def _means(rows: Array, groups: Array, counts: Array) -> Array:
    """The mean of the rows in each group."""
    sizes = as_tensor(counts[groups], np.promote_types(real_dtype(rows.dtype), np.float32))
    sizes = sizes.reshape(len(rows), *(1,) * (rows.ndim - 1))
    with np.errstate(all="ignore"):
        return as_tensor(binned_sums(groups, rows / sizes, len(counts)), rows.dtype)


@composite(np.unique, direct=False)
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct values. They are sorted even if `sorted` is false, which permits any order.

    >>> dg.grad(lambda x: np.unique(x).sum())(np.array([2.0, 7.0, 2.0]))
    array([0.5, 1. , 0.5])
    """
    ar = as_tensor(ar)
    asked = {
        "return_index": return_index,
        "return_inverse": return_inverse,
        "return_counts": return_counts,
    }
    if not is_inexact(ar.dtype):
        return host.call(np.unique, ar, **asked, axis=axis)
    everything = dict.fromkeys(asked, True)
    values, *extras = host.call(np.unique, ar, **everything, axis=axis, equal_nan=equal_nan)
    rows = np.ravel(ar) if axis is None else np.moveaxis(ar, axis, 0)
    means = _means(rows, np.ravel(extras[1]), extras[2])
    values = borrowed(values, np.moveaxis(means, 0, axis or 0))
    extras = [extra for extra, wanted in zip(extras, asked.values()) if wanted]
    return (values, *extras) if extras else values


@composite(np.unique_values, direct=False)
def unique_values(x: Array) -> Array:
    return unique(x, equal_nan=False)


def _register_named(function: Any, *flags: bool) -> None:
    named = type(function(np.empty(0)))

    @composite(function)
    def implementation(x: Array) -> Any:
        return named(*unique(x, *flags, equal_nan=False))


_register_named(np.unique_all, True, True, True)
_register_named(np.unique_inverse, False, True, False)
_register_named(np.unique_counts, False, False, True)


def _groups(members: Any, pool: Any) -> tuple[Any, Any, Any]:
    """The group of equal values of each member and of each element of the pool, and its size."""
    distinct, groups, counts = np.unique(pool, return_inverse=True, return_counts=True)
    return np.minimum(np.searchsorted(distinct, members), len(distinct) - 1), groups, counts


def _drawn(members: Tensor, *sources: Tensor) -> Array:
    """`members`, each with the mean derivative of the elements of `sources` that equal it."""
    if not is_inexact(members.dtype):
        return members
    pool = np.concatenate(sources, axis=None)
    chosen, groups, counts = host.call(_groups, members, pool)
    return borrowed(members, _means(pool, groups, counts)[chosen])


@composite(np.union1d)
def union1d(ar1: Array, ar2: Array) -> Array:
    return unique(np.concatenate([as_tensor(ar1), as_tensor(ar2)], axis=None))


@composite(np.intersect1d)
def intersect1d(
    ar1: Array, ar2: Array, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    both = as_tensor(ar1), as_tensor(ar2)
    common, *indices = host.call(
        np.intersect1d, *both, assume_unique=assume_unique, return_indices=True
    )
    return (_drawn(common, *both), *indices) if return_indices else _drawn(common, *both)


@composite(np.setxor1d)
def setxor1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    both = as_tensor(ar1), as_tensor(ar2)
    return _drawn(host.call(np.setxor1d, *both, assume_unique=assume_unique), *both)


@composite(np.setdiff1d)
def setdiff1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    values = np.ravel(as_tensor(ar1)) if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]


@composite(np.isin)
def isin(
    element: Array,
    test_elements: Array,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    both = as_tensor(element), as_tensor(test_elements)
    found = host.call_steady(np.isin, *both, assume_unique=assume_unique, invert=invert, kind=kind)
    return found[...]  # an array even if it is 0-d


if hasattr(np, "in1d"):  # NumPy 2.4 removed it

    @composite(vars(np)["in1d"])
    def in1d(ar1: Array, ar2: Array, *args: Any, **kwargs: Any) -> Array:
        return isin(np.ravel(as_tensor(ar1)), ar2, *args, **kwargs)
