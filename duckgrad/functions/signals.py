"""Convolving, interpolating and unwrapping sampled signals."""

import math
from typing import Any

import numpy as np

from duckgrad.core import host
from duckgrad.core.elementwise import times
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, promote, result_type
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import FLOAT64
from duckgrad.functions.calculus import diff, sliced
from duckgrad.primitives import convolutions, sorting


def _convolution(a: Tensor, v: Tensor, mode: Any, late: bool = False) -> Array:
    """`late` says which way the window of "same" leans when it cannot be central."""
    if a.ndim != 1 or v.ndim != 1 or not (a.size and v.size):
        raise ValueError(
            f"convolve and correlate take 1-d arrays that are not empty, not shapes {a.shape} and "
            f"{v.shape}. Use duckgrad.vmap for a stack of signals."
        )
    short, long = sorted((a.size, v.size))
    windows = {
        1: (short - 1, long - short + 1),
        2: ((short - 1 + late) // 2, long),
        3: (0, long + short - 1),
    }
    # Two pairs give 1, 2 or 3 values for "valid", "same" or "full", however the mode is spelled.
    start, size = windows[len(np.correlate([0, 0], [0, 0], mode))]
    return convolutions.convolve(*promote(a, v), start=start, size=size, zero_wins=False)


@composite(np.convolve, direct=False)
def convolve(a: Array, v: Array, mode: Any = "full") -> Array:
    a, v = (x if x.ndim else x[None] for x in (as_tensor(a), as_tensor(v)))
    return _convolution(a, v, mode)


@composite(np.correlate, direct=False)
def correlate(a: Array, v: Array, mode: Any = "valid") -> Array:
    a, v = as_tensor(a), as_tensor(v)
    v = np.flip(np.conj(v) if v.dtype.kind == "c" else v)
    return _convolution(a, v, mode, late=v.size > a.size)


def _piecewise_linear(x: Array, xp: Array, fp: Array) -> Array:
    """The line through the points, level beyond both ends."""
    level = np.zeros_like(fp[:1])
    slopes = np.concatenate([level, diff(fp) / diff(xp), level])
    upper = sorting.searchsorted(xp, x, side="right")
    lower, higher = np.maximum(upper - 1, 0), np.minimum(upper, len(xp) - 1)
    slope, start, offset = slopes[upper], fp[lower], x - xp[lower]
    # Beside an infinity, NumPy tries from the other end, and then for a level segment.
    forward, end = slope * offset + start, fp[higher]
    backward = slope * (x - xp[higher]) + end
    backward = np.where(np.isnan(backward) & (start == end), start, backward)
    between = np.where(np.isnan(forward), backward, forward)
    between = np.where(lower == higher, start, between)
    # At a point itself the two segments tie, and a neighbour that is NaN leaves the value alone.
    at_point = start + times((slopes[lower] + slope) / 2, offset)
    return np.where(offset == 0, at_point, between)


@composite(np.interp)
def interp(
    x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None, period: Array = None
) -> Array:
    """Linear interpolation. At a point of `xp`, the slope is the mean of those on its two sides.

    >>> dg.grad(lambda x: np.interp(x, [0, 1, 2], [0, 2, 8]).sum())(np.array([0.5, 1.0, 1.5]))
    array([2., 4., 6.])
    """
    x, xp, fp = as_tensor(x), as_tensor(xp), as_tensor(fp)
    if "c" in (x.dtype.kind, xp.dtype.kind):
        raise TypeError("interp takes real x and xp")
    if xp.ndim != 1 or fp.shape != xp.shape or not xp.size:
        raise ValueError(
            f"xp and fp must be 1-d, of one length and not empty, not {xp.shape} and {fp.shape}"
        )
    dtype = np.promote_types(fp.dtype, FLOAT64)
    x, xp, fp = as_tensor(x, FLOAT64), as_tensor(xp, FLOAT64), as_tensor(fp, dtype)
    if period is not None:
        period, left, right = abs(as_tensor(period)), None, None
        host.alert(period == 0, message="period must be a non-zero value", category=ValueError)
        x, xp = x % period, xp % period
        order = sorting.argsort(xp, kind=None)
        xp, fp = xp[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    with np.errstate(all="ignore"):
        found = _piecewise_linear(x, xp, fp)
    for fill, beyond, end in ((left, np.less, 0), (right, np.greater, -1)):
        if fill is not None:
            if (fill := as_tensor(fill)).ndim or not np.can_cast(fill.dtype, dtype, "same_kind"):
                raise TypeError(f"left and right must be scalars that fit the dtype {dtype}")
            found = np.where(beyond(x, xp[end]), fill, found)
    if len(xp) > 1:
        found = np.where(np.isnan(x), x, found)
    return found[()]


@composite(np.unwrap)
def unwrap(p: Array, discont: Array = None, axis: int = -1, *, period: Array = math.tau) -> Array:
    p = as_tensor(p)
    steps = diff(p.detach(), axis=axis)  # the corrections are multiples of the period
    dtype = result_type(steps, period)
    whole = dtype.kind in "iu"
    half = period // 2 if whole else period / 2
    wrapped = (steps + half) % period - half
    ambiguous = (wrapped == -half) & (steps > 0)
    wrapped = np.where(ambiguous & (period % 2 == 0) if whole else ambiguous, half, wrapped)
    small = abs(steps) < (period / 2 if discont is None else discont)
    corrections = np.cumsum(np.where(small, 0, wrapped - steps), axis)
    parts = sliced(p, axis, None, 1), sliced(p, axis, 1, None) + corrections
    return np.concatenate([as_tensor(part, dtype) for part in parts], axis)
