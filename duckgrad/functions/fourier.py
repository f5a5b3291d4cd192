"""The functions of `numpy.fft`."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckgrad.core.elementwise import conjugated
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.errors import warn
from duckgrad.primitives.fourier import OPPOSITE, fourier

Lengths = Sequence[int] | None


def _named(norm: str | None) -> str:
    if norm is not None and norm not in OPPOSITE:
        raise ValueError(f"Invalid norm value {norm!r}; use 'backward', 'ortho' or 'forward'.")
    return norm or "backward"


def _along(kind: str, a: Array, n: int | None, axis: int, norm: str | None) -> Array:
    axis = normalize_axis_index(axis, a.ndim)
    if n is None:
        n = 2 * (a.shape[axis] - 1) if kind == "irfft" else a.shape[axis]
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    if kind == "rfft" and a.dtype.kind == "c":
        raise TypeError("A real FFT cannot take complex input; use the complex one, or .real")
    return fourier(a, kind=kind, n=operator.index(n), axis=axis, norm=_named(norm))


def _over(kind: str, a: Array, s: Lengths, axes: Lengths, norm: str | None) -> Array:
    """The transform `kind` along the last of `axes`, and the complex one along the others."""
    if axes is None:
        if s is not None:
            warn("NumPy has deprecated `s` without `axes`; pass both.", DeprecationWarning)
        axes = range(-(a.ndim if s is None else len(s)), 0)
    lengths = [None] * len(axes) if s is None else s
    if len(lengths) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    kinds = ["ifft" if kind in ("ifft", "irfft") else "fft"] * len(axes)
    if kind in ("rfft", "irfft"):
        kinds[-1] = kind
    steps = [(k, a.shape[axis] if n == -1 else n, axis) for k, n, axis in zip(kinds, lengths, axes)]
    for step, n, axis in steps if kind == "irfft" else reversed(steps):
        a = _along(step, a, n, axis, norm)
    return a


def _register(kind: str) -> None:
    @composite(getattr(np.fft, kind))
    def line(
        a: Array, n: int | None = None, axis: int = -1, norm: str | None = None, out: None = None
    ) -> Array:
        return _along(kind, as_tensor(a), n, axis, norm)

    @composite(getattr(np.fft, f"{kind}2"))
    def plane(
        a: Array,
        s: Lengths = None,
        axes: Lengths = (-2, -1),
        norm: str | None = None,
        out: None = None,
    ) -> Array:
        return _over(kind, as_tensor(a), s, axes, norm)

    @composite(getattr(np.fft, f"{kind}n"))
    def space(
        a: Array, s: Lengths = None, axes: Lengths = None, norm: str | None = None, out: None = None
    ) -> Array:
        return _over(kind, as_tensor(a), s, axes, norm)


for _kind in ("fft", "ifft", "rfft", "irfft"):
    _register(_kind)


@composite(np.fft.hfft)
def hfft(
    a: Array, n: int | None = None, axis: int = -1, norm: str | None = None, out: None = None
) -> Array:
    return _along("irfft", conjugated(as_tensor(a)), n, axis, OPPOSITE[_named(norm)])


@composite(np.fft.ihfft)
def ihfft(
    a: Array, n: int | None = None, axis: int = -1, norm: str | None = None, out: None = None
) -> Array:
    return np.conj(_along("rfft", as_tensor(a), n, axis, OPPOSITE[_named(norm)]))


def _shifted(x: Array, axes: Any, direction: int) -> Array:
    axes = tuple(range(x.ndim) if axes is None else axes if np.iterable(axes) else (axes,))
    return np.roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axes)


@composite(np.fft.fftshift)
def fftshift(x: Array, axes: Any = None) -> Array:
    return _shifted(as_tensor(x), axes, 1)


@composite(np.fft.ifftshift)
def ifftshift(x: Array, axes: Any = None) -> Array:
    return _shifted(as_tensor(x), axes, -1)
