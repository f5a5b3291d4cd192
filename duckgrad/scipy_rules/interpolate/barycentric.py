"""Barycentric interpolators. At a node SciPy copies the node's value, which has no slope."""

from typing import Any

import numpy as np
from scipy import interpolate

from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.scipy_rules.interpolate.objects import replaces_method
from duckgrad.scipy_rules.shortcuts import warn_at


def _blend(nodes: Array, weights: Array, values: Array, x: Array) -> Array:
    """Each term is scaled by the gap to the nearest node, so none divides by a gap of zero."""
    gaps = as_tensor(x)[..., None] - nodes
    is_nearest = np.argmin(abs(gaps), -1)[..., None] == np.arange(len(nodes))
    least = np.sum(np.where(is_nearest, gaps, 0), -1, keepdims=True)
    is_whole = is_nearest | np.isinf(gaps)
    shares = weights * np.where(is_whole, 1, least / np.where(is_whole, 1, gaps))
    return shares / np.sum(shares, -1, keepdims=True) @ values


@replaces_method(interpolate.BarycentricInterpolator, "_evaluate", "xi", "wi", "yi")
def _polynomial(_: Any, nodes: Array, weights: Array, values: Array, x: Array) -> Array:
    return np.where(np.isinf(x)[..., None], np.nan, _blend(nodes, weights, values, x))


def _rational(curve: Any, nodes: Array, weights: Array, values: Array, z: Array) -> Array:
    z = as_tensor(z)
    found = _blend(nodes, weights, values.reshape(len(nodes), -1), z.ravel())
    found = found.reshape(z.shape + curve._shape)
    return np.moveaxis(found, 0, curve._axis) if z.ndim else found


if hasattr(interpolate, "AAA"):  # its base class is that of `FloaterHormannInterpolator` too
    _FIELDS = "_support_points", "weights", "_support_values"
    replaces_method(interpolate.AAA.__base__, "__call__", *_FIELDS)(_rational)


def _loses_a_degree(x: Array, w: Array, _: object) -> Array:
    """Whether a term of Lagrange's sum, or the sum so far, has a leading coefficient of 0."""
    leading = w / np.prod(x[:, None] - x + np.eye(len(x)), 1)
    return (leading == 0) | (abs(np.cumsum(leading)) < 1e-15 * np.cumsum(abs(leading)))


warn_at(interpolate.lagrange, "x w", _loses_a_degree, "interpolate.lagrange, at these values,")
