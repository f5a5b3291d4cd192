"""The functions that duckgrad adds to NumPy's. Given no tensor, they return ndarrays."""

import math
from typing import Any, NamedTuple

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import overrides
from duckgrad.dispatch.operands import as_tensor, holds_tensor, inexact
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import FLOAT32, is_inexact
from duckgrad.errors import UnsupportedError
from duckgrad.functions.arguments import Axis, axes_of
from duckgrad.functions.elementwise import replacement
from duckgrad.functions.gaps import skipped
from duckgrad.primitives import piecewise
from duckgrad.primitives.reductions import reduced_shape

__all__ = ["log_softmax", "logsumexp", "nans_to", "relu", "softmax"]


def _call(name: str, *args: Any) -> Array:
    """Run a registered implementation, and give back the kind of array that came in."""
    result = overrides.call(name, args, {})
    if holds_tensor(args) or not isinstance(result, Tensor):
        return result
    return result.numpy() if result.ndim else result.numpy()[()]


def nans_to(x: Array, value: Array, out: Array = None) -> Array:
    """`x` with each NaN replaced by `value`, which is broadcast to it. Infinities stay.

    The gradient goes to `x` where it is a number, and to `value` elsewhere. The result has the
    dtype of `x`, and `out` may be `x` itself.

    >>> dg.nans_to(np.array([1.0, np.nan, np.inf]), 0)
    array([ 1.,  0., inf])
    """
    return _call("nans_to", x, value, out)


def relu(x: Array) -> Array:
    """The larger of `x` and 0. Its gradient at 0 is 0, and a NaN stays NaN.

    >>> dg.grad(lambda x: dg.relu(x).sum())(np.array([-1.0, 0.0, 2.0]))
    array([0., 0., 1.])
    """
    return _call("relu", x)


def logsumexp(x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """``log(sum(exp(x), axis))`` with no overflow. Over no elements it is -inf.

    >>> dg.logsumexp(np.array([[1000.0, -np.inf], [-np.inf, -np.inf]]), axis=1)
    array([1000.,  -inf])
    """
    return _call("logsumexp", x, axis, keepdims)


def softmax(x: Array, axis: Axis = -1) -> Array:
    """``exp(x)``, scaled to sum to 1 over `axis`, with no overflow.

    An element of -inf gets 0, and elements of +inf share everything. If all are -inf there is
    nothing to scale, and the result is NaN.

    >>> dg.softmax(np.array([1000.0, -np.inf, 1000.0]))
    array([0.5, 0. , 0.5])
    """
    return _call("softmax", x, axis)


def log_softmax(x: Array, axis: Axis = -1) -> Array:
    """The logarithm of `softmax`, which stays finite where that underflows.

    >>> dg.log_softmax(np.array([0.0, -1000.0]))
    array([    0., -1000.])
    """
    return _call("log_softmax", x, axis)


@composite("nans_to", direct=False)
def _nans_to(x: Array, value: Array, out: None = None) -> Array:
    x = as_tensor(x)
    if not is_inexact(x.dtype):
        return x.copy()
    return np.where(~skipped(x), x, replacement(value, x.shape, x.dtype))


def _real(x: Tensor, name: str) -> Tensor:
    if x.dtype.kind == "c":
        raise UnsupportedError(f"{name} needs real numbers, not {x.dtype}.")
    return x


@composite("relu", direct=False)
def _relu(x: Array) -> Array:
    return piecewise.relu(_real(as_tensor(x), "relu"))


class _Shifted(NamedTuple):
    """Elements less their `peak`, and the mask of one that `leads` all the others by far."""

    values: Array
    peak: Array
    leads: Array


def _below_peak(x: Tensor, axis: Axis, all_masked: float) -> _Shifted:
    """Shift `x` by its largest element, or by `all_masked` if that is -inf.

    Any shift cancels, so it needs no derivative. But an element that leads has a weight near 1, and
    its slopes would be differences from 1. The shift then moves with it, and they are sums over the
    others. A sum of float16 would overflow.
    """
    x = as_tensor(x, np.promote_types(x.dtype, FLOAT32))
    peak: Array = x.detach().max(axis, keepdims=True)
    if all_masked != -math.inf:
        peak = np.where(peak == -math.inf, all_masked, peak)
    shifted = piecewise.excess(x, peak)
    near = shifted >= -math.log(max(x.size // max(peak.size, 1), 1)) / 2
    leads = near & (np.sum(near, axis, x.dtype, keepdims=True) == 1)
    moved = np.sum(np.where(leads, shifted, 0), axis, keepdims=True)  # 0, with a derivative
    return _Shifted(np.where(leads, 0, shifted - moved), peak + moved, leads)


def _log_total(shifted: _Shifted, axis: Axis) -> Array:
    rest = np.sum(np.where(shifted.leads, 0, np.exp(shifted.values)), axis, keepdims=True)
    with np.errstate(divide="ignore"):  # an empty sum is 0
        return np.log1p(rest - ~shifted.leads.any(axis, keepdims=True))


@composite("logsumexp", direct=False)
def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Tensor:
    x = _real(inexact(x), "logsumexp")
    shifted = _below_peak(x, axis, -math.inf)
    found = shifted.peak + _log_total(shifted, axis)
    shape = reduced_shape(x.shape, axes_of(axis, x.ndim), keepdims)
    return as_tensor(np.reshape(found, shape) if shape else np.reshape(found, ())[()], x.dtype)


@composite("softmax", direct=False)
def _softmax(x: Array, axis: Axis) -> Tensor:
    x = _real(inexact(x), "softmax")
    weights = np.exp(_below_peak(x, axis, math.nan).values)
    return as_tensor(weights / np.sum(weights, axis, keepdims=True), x.dtype)


@composite("log_softmax", direct=False)
def _log_softmax(x: Array, axis: Axis) -> Tensor:
    x = _real(inexact(x), "log_softmax")
    shifted = _below_peak(x, axis, math.nan)
    return as_tensor(shifted.values - _log_total(shifted, axis), x.dtype)
