"""The functions that duckgrad adds to NumPy's. Given no tensor, they return ndarrays."""

import math
from typing import Any

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import overrides
from duckgrad.dispatch.operands import as_tensor, holds_tensor, inexact
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import FLOAT32, is_inexact
from duckgrad.errors import UnsupportedError
from duckgrad.functions.arguments import Axis
from duckgrad.functions.elementwise import replacement
from duckgrad.primitives import piecewise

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
    return np.where(~np.isnan(x), x, replacement(value, x.shape, x.dtype))


def _real(x: Tensor, name: str) -> Tensor:
    if x.dtype.kind == "c":
        raise UnsupportedError(f"{name} needs real numbers, not {x.dtype}.")
    return x


@composite("relu", direct=False)
def _relu(x: Array) -> Array:
    return piecewise.relu(_real(as_tensor(x), "relu"))


def _below_peak(x: Tensor, axis: Axis, all_masked: float) -> tuple[Array, Array]:
    """`x` less its largest element, and that element, or `all_masked` if that is -inf.

    The shift cancels in every use, so it needs no derivative. A sum of float16 would overflow.
    """
    x = as_tensor(x, np.promote_types(x.dtype, FLOAT32))
    peak = x.detach().max(axis, keepdims=True)
    if all_masked != -math.inf:
        peak = np.where(peak == -math.inf, all_masked, peak)
    return piecewise.excess(x, peak), peak


def _log_total(shifted: Array, axis: Axis, keepdims: bool) -> Array:
    with np.errstate(divide="ignore"):  # an empty sum is 0
        return np.log(np.sum(np.exp(shifted), axis, keepdims=keepdims))


@composite("logsumexp", direct=False)
def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Tensor:
    x = _real(inexact(x), "logsumexp")
    shifted, peak = _below_peak(x, axis, -math.inf)
    rest = _log_total(shifted, axis, keepdims)
    return as_tensor(np.reshape(peak, rest.shape) + rest, x.dtype)


@composite("softmax", direct=False)
def _softmax(x: Array, axis: Axis) -> Tensor:
    x = _real(inexact(x), "softmax")
    weights = np.exp(_below_peak(x, axis, math.nan)[0])
    return as_tensor(weights / np.sum(weights, axis, keepdims=True), x.dtype)


@composite("log_softmax", direct=False)
def _log_softmax(x: Array, axis: Axis) -> Tensor:
    x = _real(inexact(x), "log_softmax")
    shifted, _ = _below_peak(x, axis, math.nan)
    return as_tensor(shifted - _log_total(shifted, axis, True), x.dtype)
