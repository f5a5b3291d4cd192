"""Convolutions and correlations in any number of dimensions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import signal

from duckgrad import twins
from duckgrad.core import host
from duckgrad.core.elementwise import conjugated
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, promote
from duckgrad.dtypes import is_inexact
from duckgrad.scipy_rules.ndimage.correlations import correlate, extended
from duckgrad.scipy_rules.table import replaces

#: For each boundary, the mode of ndimage's that means the same.
_BOUNDARIES = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}
_BOUNDARIES |= {"symm": "reflect", "symmetric": "reflect"}


def _is_swapped(a: Array, b: Array, mode: str) -> bool:
    """Check the shapes and the mode, and return whether it is `a` that slides inside `b`."""
    if a.ndim != b.ndim:
        raise ValueError(f"The inputs must have the same rank, not shapes {a.shape} and {b.shape}")
    if mode not in ("valid", "same", "full"):
        raise ValueError(f"The mode must be 'valid', 'same' or 'full', not {mode!r}")
    if mode != "valid" or all(n >= k for n, k in zip(a.shape, b.shape)):
        return False
    if any(n > k for n, k in zip(a.shape, b.shape)):
        raise ValueError("In 'valid' mode, one input must be at least as large on every axis")
    return True


def _direct(
    x: Array, w: Array, mode: str, edges: str = "constant", fill: Array = 0, late: bool = False
) -> Array:
    """Convolve. `late` says which way the window of "same" leans when it cannot be central."""
    if mode != "valid":
        after = [k - 1 if mode == "full" else (k - 1 + late) // 2 for k in w.shape]
        before = [n if mode == "full" else k - 1 - n for k, n in zip(w.shape, after)]
        x = extended(x, list(zip(before, after)), edges, fill)
    return correlate(x, np.flip(w), stack=0, zero_wins=False)


def _promoted(in1: Array, in2: Array) -> Sequence[Array]:
    return promote(as_tensor(in1), as_tensor(in2))


def _exact(function: Callable[..., Array], *arrays: Array, **options: Any) -> Array:
    """Return SciPy's own result, for integers, which have no derivative."""
    return host.call_steady(function, *map(as_tensor, arrays), **options)


@replaces(signal.convolve)
def _convolve(in1: Array, in2: Array, mode: Any = "full", method: str = "auto") -> Array:
    a, b = _promoted(in1, in2)
    if _is_swapped(a, b, mode):
        a, b = b, a
    if not a.ndim:
        return a * b
    if not (is_inexact(a.dtype) and a.size and b.size):
        return _exact(signal.convolve, in1, in2, mode=mode, method=method)
    if method == "auto":
        method = signal.choose_conv_method(*(np.broadcast_to(0.0, x.shape) for x in (a, b)), mode)
    if method == "fft":
        out = twins.call(signal.fftconvolve, a, b, mode)
        message = "A NaN or an inf spreads over all of an FFT convolution. Use method='direct'."
        host.alert(~np.isfinite(out[(0,) * out.ndim]), message=message, category=RuntimeWarning)
        return as_tensor(out, a.dtype)
    if method != "direct":
        raise ValueError(f"The method must be 'auto', 'direct' or 'fft', not {method!r}")
    if a.ndim == 1 and (mode != "same" or a.size >= b.size):
        return np.convolve(a, b, mode)
    return _direct(b, a, mode) if mode == "full" and b.size > a.size else _direct(a, b, mode)


@replaces(signal.correlate)
def _correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    return _convolve(in1, conjugated(np.flip(as_tensor(in2))), mode, method)


def _register_2d(function: Callable[..., Array], is_correlation: bool) -> None:
    def exact(a: Array, b: Array, fill: Array, *, mode: str, boundary: str) -> Array:
        return function(a, b, mode, boundary, fill)

    @replaces(function)
    def plane(
        in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Array = 0
    ) -> Array:
        a, b = _promoted(in1, in2)
        if not a.ndim == b.ndim == 2:
            raise ValueError(f"The inputs must be 2-d, not of shapes {a.shape} and {b.shape}")
        if boundary not in _BOUNDARIES:
            raise ValueError(f"The boundary must be 'fill', 'wrap' or 'symm', not {boundary!r}")
        if not (is_inexact(a.dtype) and a.size and b.size):
            return _exact(exact, a, b, fillvalue, mode=mode, boundary=boundary)
        if (fill := as_tensor(fillvalue)).size != 1 or fill.dtype.kind == "c" != a.dtype.kind:
            raise ValueError(f"fillvalue must be one number that fits the dtype {a.dtype}")
        if is_swapped := _is_swapped(a, b, mode):
            a, b = b, a
        if is_correlation:  # SciPy conjugates whichever input slides
            a, b = (np.flip(a), conjugated(b)) if is_swapped else (a, conjugated(np.flip(b)))
        return _direct(a, b, mode, _BOUNDARIES[boundary], np.reshape(fill, ()), is_correlation)


_register_2d(signal.convolve2d, False)
_register_2d(signal.correlate2d, True)
