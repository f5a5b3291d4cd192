"""The linear filters from which SciPy composes all the others."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import FLOAT64, Spec
from duckgrad.primitives.sorting import borrowed
from duckgrad.scipy_rules.ndimage.correlations import correlate, extended
from duckgrad.scipy_rules.ndimage.outputs import MODES, fills, plain
from duckgrad.scipy_rules.routines import linear

#: On a longer axis, the spline filter's start at an edge is exact to rounding.
_SHORT = 32


def _filtered(
    x: Array, w: Array, mode: int, cval: Array, origins: Sequence[int], zero_wins: bool
) -> Array:
    if not x.size:
        return x
    widths = [(k // 2 + origin, (k - 1) // 2 - origin) for k, origin in zip(w.shape, origins)]
    x = extended(as_tensor(x, FLOAT64), widths, MODES[mode].removeprefix("grid-"), cval)
    return correlate(x, as_tensor(w, FLOAT64), stack=0, zero_wins=zero_wins)


@fills("correlate1d", 3)
def _correlate1d(
    x: Array, w: Array, axis: int, out: Spec, mode: int, cval: Array, origin: int
) -> Array:
    w = np.reshape(w, [-1 if k == axis else 1 for k in range(x.ndim)])
    return _filtered(x, w, mode, cval, [origin * (k == axis) for k in range(x.ndim)], False)


@fills("correlate", 2)
def _correlate(
    x: Array, w: Array, out: Spec, mode: int, cval: Array, origins: Sequence[int]
) -> Array:
    """SciPy skips the weights that are next to zero, so they meet no NaN."""
    used = np.where(abs(w) > np.finfo(float).eps, w, 0.0)
    return _filtered(x, borrowed(used, w), mode, cval, origins, True)


@fills("uniform_filter1d", 3)
def _uniform_filter1d(
    x: Array, size: int, axis: int, out: Spec, mode: int, cval: Array, origin: int
) -> Array:
    """The value is SciPy's running sum, which carries a NaN on to the end of its line."""
    options = axis, Spec(out.shape, FLOAT64), mode, cval, origin
    formula = _correlate1d(x, np.full(size, 1 / size), *options)
    return borrowed(plain("uniform_filter1d", x, size, *options), formula)


@fills("spline_filter1d", 3)
def _spline_filter1d(x: Array, order: int, axis: int, out: Spec, mode: int) -> Array:
    n = x.shape[axis]

    def forward(x: Array, axis: int = axis) -> Array:
        return ndimage.spline_filter1d(x, order, axis, mode=MODES[mode])

    def adjoint(g: Array) -> Array:
        if n <= _SHORT:
            return np.moveaxis(np.moveaxis(g, axis, -1) @ forward(np.eye(n), 0), -1, axis)
        # The filter is symmetric, except that a mirror shows each end half as often as the rest.
        shares = np.ones((n, *(1,) * (g.ndim - axis - 1)))
        shares[[0, -1]] = 1 if MODES[mode] in ("nearest", "reflect", "grid-wrap") else 0.5
        return forward(g / shares) * shares

    spec = Spec(out.shape, FLOAT64)
    return linear("spline_filter1d", forward, adjoint, as_tensor(x, FLOAT64), spec)
