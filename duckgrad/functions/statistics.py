"""Weighted averages, covariances and correlation coefficients."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckgrad.core import host
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import is_inexact, supported
from duckgrad.functions.arguments import Axis
from duckgrad.primitives.sorting import borrowed


def aligned_weights(weights: Array, a: Tensor, axis: Any) -> Array:
    """`weights`, in the shape of `a` or of its axes `axis`, made to broadcast against `a`."""
    weights = as_tensor(weights)
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = normalize_axis_tuple(axis, a.ndim)
    if weights.shape != tuple(a.shape[k] for k in axes):
        raise ValueError(
            f"Weights of shape {weights.shape} do not fit the axes {axes} of shape {a.shape}."
        )
    ordered = np.transpose(weights, np.argsort(axes).tolist())
    return np.reshape(ordered, [n if k in axes else 1 for k, n in enumerate(a.shape)])


@composite(np.average)
def average(
    a: Array,
    axis: Axis = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = as_tensor(a)
    axes = None if axis is None else normalize_axis_tuple(axis, a.ndim)
    if weights is None:
        mean = np.mean(a, axes, keepdims=keepdims)
        total: Array = a.size / mean.size
    else:
        weights = aligned_weights(weights, a, axes)
        dtype = np.result_type(a.dtype if is_inexact(a.dtype) else np.float64, weights.dtype)
        weights = as_tensor(weights, dtype)
        total = np.sum(weights, axes, keepdims=keepdims)
        message = "Weights sum to zero, can't be normalized"
        host.alert(total == 0, message=message, category=ZeroDivisionError)
        mean = np.sum(a * weights, axes, keepdims=keepdims) / total
    return (mean, np.zeros_like(mean) + total) if returned else mean


def _variables(data: Tensor, transposed: bool, dtype: Any) -> Array:
    """Observations with a row for each variable."""
    if data.ndim > 2:
        raise ValueError(f"cov takes at most 2 dimensions, not the shape {data.shape}")
    rows = np.reshape(as_tensor(data, dtype), (1,) * (2 - data.ndim) + data.shape)
    return rows.T if transposed else rows


def _observation_weights(name: str, weights: Array, count: int) -> Array:
    weights = as_tensor(weights, np.float64)
    if weights.ndim > 1 or len(weights) != count:
        raise RuntimeError(f"{name} has shape {weights.shape}, but there are {count} observations")
    host.alert(weights < 0, message=f"{name} cannot be negative", category=ValueError)
    return weights


@composite(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: Any = None,
) -> Array:
    if ddof is None:
        ddof = 0 if bias else 1
    elif ddof != int(ddof):
        raise ValueError("ddof must be integer")
    m, y = as_tensor(m), None if y is None else as_tensor(y)
    if dtype is None:
        dtype = np.result_type(m.dtype, (m if y is None else y).dtype, np.float64)
    x = _variables(m, not rowvar and m.ndim != 1, supported(dtype))
    if not len(x):
        return as_tensor(np.empty((0, 0)))
    if y is not None:
        x = np.concatenate([x, _variables(y, not rowvar and y.ndim > 1 and len(y) != 1, dtype)])

    count, weights = x.shape[1], None
    if fweights is not None:
        weights = _observation_weights("fweights", fweights, count)
        fractional = weights != np.rint(weights)
        host.alert(fractional, message="fweights must be integer", category=TypeError)
    if aweights is not None:
        aweights = _observation_weights("aweights", aweights, count)
        weights = aweights if weights is None else weights * aweights
    total: Array = np.float64(count) if weights is None else np.sum(weights)
    freedom = total - (ddof if aweights is None else ddof * np.sum(weights * aweights) / total)
    host.alert(freedom <= 0, message="Degrees of freedom <= 0 for slice", category=RuntimeWarning)

    x = as_tensor(x - average(x, 1, weights, keepdims=True), dtype)
    products = x @ np.conj(x if weights is None else x * weights).T
    return np.squeeze(as_tensor(products * (1 / np.maximum(freedom, 0)), products.dtype))


@composite(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = np.sqrt(np.diagonal(c).real)
    c = c / deviations[:, None] / deviations
    # The bounds only mend rounding, so the derivative is that of the plain ratio.
    plain = c.detach()
    bounded = np.clip(plain.real, -1, 1)
    if c.dtype.kind == "c":
        bounded = bounded + 1j * np.clip(plain.imag, -1, 1)
    return borrowed(bounded, c)
