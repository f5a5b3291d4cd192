"""Medians and quantiles, read from sorted rows, so that tied values share their gradient."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckgrad.core import host
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, holds_tensor, host_array, promotion_type
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import INT64, is_inexact
from duckgrad.functions.arguments import Axis
from duckgrad.functions.gaps import skipped
from duckgrad.functions.statistics import aligned_weights
from duckgrad.primitives import sorting
from duckgrad.primitives.reductions import reduced_shape


class _Method(NamedTuple):
    """An estimator of Hyndman and Fan (1996), or one of NumPy's variants of the seventh."""

    rank: Callable[[Array, Array], Array]  # of the quantile q among n values, counted from 0
    interpolates: bool = True


def _plotting(alpha: float, beta: float) -> _Method:
    return _Method(lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1)


def _averaged(n: Array, q: Array) -> Array:
    """Halfway between two values where the distribution function is level at `q`."""
    return ((np.ceil(n * q - 1) + np.floor(n * q)) / 2).astype(q.dtype)


def _closest(n: Array, q: Array) -> Array:
    rank = n * q - 1 - 0.5
    return np.floor(rank) + (rank % 2 != 1)


_METHODS = {
    "inverted_cdf": _Method(lambda n, q: np.ceil(n * q - 1), False),
    "averaged_inverted_cdf": _Method(_averaged),
    "closest_observation": _Method(_closest, False),
    "interpolated_inverted_cdf": _plotting(0, 1),
    "hazen": _plotting(1 / 2, 1 / 2),
    "weibull": _plotting(0, 0),
    "linear": _Method(lambda n, q: (n - 1) * q),
    "median_unbiased": _plotting(1 / 3, 1 / 3),
    "normal_unbiased": _plotting(3 / 8, 3 / 8),
    "lower": _Method(lambda n, q: np.floor((n - 1) * q), False),
    "higher": _Method(lambda n, q: np.ceil((n - 1) * q), False),
    "midpoint": _Method(lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2),
    "nearest": _Method(lambda n, q: np.rint((n - 1) * q), False),
}


def _axes(axis: Any, a: Tensor) -> tuple[int, ...]:
    return normalize_axis_tuple(tuple(range(a.ndim)) if axis is None else axis, a.ndim)


def _rows(a: Array, axes: tuple[int, ...]) -> Array:
    """A matrix with a row for each slice of `a` over `axes`."""
    kept = [k for k in range(a.ndim) if k not in axes]
    sizes = [math.prod(a.shape[k] for k in group) for group in (kept, axes)]
    return np.reshape(np.transpose(a, (*kept, *axes)), sizes)


def _take(rows: Array, ranks: Array) -> Array:
    return rows[np.arange(len(rows))[:, None], ranks.astype(INT64)]


def _counts(rows: Array, skip_nan: bool) -> Array:
    """How many values of each row count. A row of NaNs has one, so that its result is NaN."""
    if not skip_nan or not is_inexact(rows.dtype):
        return rows.shape[1]
    counts = np.sum(~skipped(rows), 1, keepdims=True)
    host.alert(counts == 0, message="All-NaN slice encountered", category=RuntimeWarning)
    return np.maximum(counts, 1)


def _spoiled(found: Array, ordered: Array, skip_nan: bool) -> Array:
    """`found`, with NaN for each row that holds one, which sorting has put last."""
    if skip_nan or not is_inexact(ordered.dtype):
        return found
    return np.where(np.isnan(ordered[:, -1:]), ordered[:, -1:], found)


def _median(a: Tensor, axis: Any, keepdims: bool, skip_nan: bool) -> Array:
    if not a.size:
        return (np.nanmean if skip_nan else np.mean)(a, axis, keepdims=keepdims)
    axes = _axes(axis, a)
    ordered = sorting.sort(_rows(a, axes), kind=None)
    n = _counts(ordered, skip_nan)
    if isinstance(n, int):
        middle = np.mean(ordered[:, (n - 1) // 2 : n // 2 + 1], 1, keepdims=True)
    else:
        low, high = _take(ordered, (n - 1) // 2), _take(ordered, n // 2)
        middle = np.where(n % 2 == 1, low, low / 2 + high / 2)
    shape = reduced_shape(a.shape, axes, keepdims)
    return np.reshape(_spoiled(middle, ordered, skip_nan), shape)[()]


# None of these is direct: with `overwrite_input`, NumPy would reorder memory that may be shared.
def _register_median(function: Any, skip_nan: bool) -> None:
    @composite(function, direct=False)
    def median(
        a: Array,
        axis: Axis = None,
        out: None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Array:
        return _median(as_tensor(a), axis, keepdims, skip_nan)


def _estimated(rows: Tensor, q: Array, method: str, weak: bool, skip_nan: bool) -> Array:
    ordered = sorting.sort(rows, kind=None)
    n = _counts(ordered, skip_nan)
    q = q if is_inexact(q.dtype) else q.astype(INT64)
    rank = _METHODS[method].rank(n if isinstance(n, int) else n.astype(q.dtype), q)

    def at(ranks: Array) -> Array:
        return _take(ordered, np.minimum(np.maximum(ranks.astype(INT64), 0), n - 1))

    if not _METHODS[method].interpolates or (method == "linear" and q.dtype == INT64):
        return _spoiled(at(rank), ordered, skip_nan)
    below = np.floor(rank)
    low, high, part = at(below), at(below + 1), rank - below
    if weak:
        part = part.astype(np.result_type(rows.dtype, 1.0))
    # Working from the nearer end keeps the result monotonic in q, and exact at both ends.
    step = high - low
    found = np.where(part >= 0.5, high - step * (1 - part), low + step * part)
    return _spoiled(found, ordered, skip_nan)


def _weighted(rows: Tensor, q: Array, weights: Array, skip_nan: bool) -> Array:
    """The least value at which the weighted distribution function reaches `q`."""
    host.alert(weights < 0, message="Weights must be non-negative.", category=ValueError)
    ordered = sorting.sort(rows, kind=None)
    weights = _take(weights.detach(), sorting.argsort(rows, kind=None))
    if skip_nan:
        weights = np.where(np.isnan(ordered), np.isnan(ordered[:, :1]), weights)
    running = np.cumsum(weights, 1, np.float64)
    total = running[:, -1:]
    message = "Weights included NaN, inf or were all zero."
    host.alert(~np.isfinite(total) | (total == 0), message=message, category=ValueError)
    cdf = (running / total).astype(q.dtype if is_inexact(q.dtype) else np.float64)
    cdf = np.where(cdf == 0, -1, cdf)  # q = 0 passes over values of no weight
    ranks = sorting.searchsorted(cdf, np.broadcast_to(q, (len(rows), q.size)), side="left")
    found = _take(ordered, np.minimum(ranks, _counts(ordered, skip_nan) - 1))
    return _spoiled(found, ordered, skip_nan)


def _register_quantile(function: Any, whole: int, skip_nan: bool) -> None:
    @composite(function, direct=False)
    def quantile(
        a: Array,
        q: Array,
        axis: Axis = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Array = None,
    ) -> Array:
        a, weak = as_tensor(a), isinstance(promotion_type(q), type)
        q = as_tensor(q) if holds_tensor(q) else host_array(q)  # plain ranks are worked out once
        if "c" in (a.dtype.kind, q.dtype.kind):
            raise TypeError(f"{function.__name__} takes real numbers")
        if method not in _METHODS:
            raise ValueError(f"{method!r} is not a valid method. Use one of: {', '.join(_METHODS)}")
        if weights is not None and method != "inverted_cdf":
            raise ValueError(f"Only method 'inverted_cdf' supports weights. Got: {method}.")
        if q.ndim > 2:
            raise ValueError("q must be a scalar or 1d")
        valid = (q >= 0) & (q <= whole)
        message = f"{function.__name__} takes q in the range [0, {whole}]"
        host.alert(~valid, message=message, category=ValueError)
        if skip_nan and not a.size:
            return np.nanmean(a, axis, keepdims=keepdims)

        axes = _axes(axis, a)
        rows, fractions = _rows(a, axes), np.reshape(q if whole == 1 else q / whole, (1, q.size))
        if not rows.shape[1]:
            raise IndexError(f"{function.__name__} of an empty slice has no value")
        if weights is None:
            found = _estimated(rows, fractions, method, weak, skip_nan)
        else:
            weights = np.broadcast_to(aligned_weights(weights, a, axis), a.shape)
            found = _weighted(rows, fractions, _rows(weights, axes), skip_nan)
        return np.reshape(found.T, q.shape + reduced_shape(a.shape, axes, keepdims))[()]


_register_median(np.median, skip_nan=False)
_register_median(np.nanmedian, skip_nan=True)
_register_quantile(np.quantile, 1, skip_nan=False)
_register_quantile(np.nanquantile, 1, skip_nan=True)
_register_quantile(np.percentile, 100, skip_nan=False)
_register_quantile(np.nanpercentile, 100, skip_nan=True)
