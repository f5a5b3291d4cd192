"""Differences, numerical derivatives and integrals of sampled values."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, holds_tensor, host_array, inexact
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import FLOAT64, is_inexact
from duckgrad.functions.arguments import Axis, along


def sliced(a: Array, axis: int, start: int | None, stop: int | None) -> Array:
    """The slice of `a` from `start` to `stop` on one axis."""
    return a[along(normalize_axis_index(axis, a.ndim), slice(start, stop))]


def _on_axis(vector: Array, axis: int, ndim: int) -> Array:
    """`vector`, shaped to broadcast along one axis."""
    return vector[(slice(None),) + (None,) * (ndim - 1 - normalize_axis_index(axis, ndim))]


@composite(np.diff)
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    a = as_tensor(a)
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    if not a.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    if prepend is not None or append is not None:
        edge = list(a.shape)
        edge[normalize_axis_index(axis, a.ndim)] = 1
        parts = [as_tensor(part) for part in (prepend, a, append) if part is not None]
        a = np.concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in parts], axis)
    change = np.not_equal if a.dtype == bool else np.subtract
    for _ in range(n):
        a = change(sliced(a, axis, 1, None), sliced(a, axis, None, -1))
    return a


@composite(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    flat = np.ravel(as_tensor(ary))
    parts = [as_tensor(p) for p in (to_begin, flat[1:] - flat[:-1], to_end) if p is not None]
    return np.concatenate(parts, axis=None, dtype=flat.dtype) if len(parts) > 1 else parts[0]


def _spacing(given: Array, f: Array, axis: int) -> Array:
    """One step, or the steps between coordinates, shaped to broadcast against `f`."""
    if not np.ndim(given):
        return given
    recorded = holds_tensor(given)
    points = as_tensor(given) if recorded else host_array(given)
    if points.shape != (f.shape[axis],):
        raise ValueError(
            f"distances must be scalars, or 1d and as long as their axis ({f.shape[axis]}), "
            f"not of shape {points.shape}"
        )
    steps = np.diff(points if is_inexact(points.dtype) else points.astype(FLOAT64))
    # Even coordinates that may be differentiated still need the formula for uneven ones.
    return _on_axis(steps, axis, f.ndim) if recorded or (steps != steps[0]).any() else steps[0]


def _interior(f: Array, h: Array, axis: int) -> Array:
    before, middle, after = (
        sliced(f, axis, None, -2),
        sliced(f, axis, 1, -1),
        sliced(f, axis, 2, None),
    )
    if not np.ndim(h):
        return (after - before) / (2.0 * h)
    h1, h2 = h[:-1], h[1:]
    # With even steps NumPy leaves the middle value out, so a gap there does not spread.
    middle = np.where(np.all(h == h[0]) & ~np.isfinite(middle), 0, middle)
    return (
        -h2 / (h1 * (h1 + h2)) * before
        + (h2 - h1) / (h1 * h2) * middle
        + h1 / (h2 * (h1 + h2)) * after
    )


def _one_sided(f: Array, h: Array, axis: int, order: int) -> Array:
    """The derivative at the start of `axis`."""
    f0, f1, f2 = (sliced(f, axis, k, k + 1) for k in range(3))
    h1, h2 = (h[:1], h[1:2]) if np.ndim(h) else (h, h)
    if order == 1:
        return (f1 - f0) / h1
    return (
        -(2.0 * h1 + h2) / (h1 * (h1 + h2)) * f0
        + (h1 + h2) / (h1 * h2) * f1
        - h1 / (h2 * (h1 + h2)) * f2
    )


@composite(np.gradient)
def gradient(f: Array, *varargs: Array, axis: Axis = None, edge_order: int = 1) -> Any:
    f = inexact(f)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    if not varargs or (len(varargs) == 1 and not np.ndim(varargs[0])):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError(f"gradient takes one spacing, or one for each of its {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order!r}")
    slopes = []
    for k, given in zip(axes, varargs):
        if f.shape[k] <= edge_order:
            raise ValueError(
                "Shape of array too small to calculate a numerical gradient, "
                "at least (edge_order + 1) elements are required."
            )
        h = _spacing(given, f, k)
        last = _one_sided(np.flip(f, k), -1.0 * (h[::-1] if np.ndim(h) else h), k, edge_order)
        parts = _one_sided(f, h, k, edge_order), _interior(f, h, k), last
        slopes.append(np.concatenate([as_tensor(part, f.dtype) for part in parts], k))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@composite(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = as_tensor(y)
    if x is not None:
        x = as_tensor(x)
        dx = _on_axis(diff(x), axis, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    return np.sum((sliced(y, axis, 1, None) + sliced(y, axis, None, -1)) * dx / 2.0, axis)
