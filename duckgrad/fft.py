"""The Array API's `fft` extension."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duckgrad.array_api.forwarding import forward, published
from duckgrad.array_api.interchange import asarray
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.functions.arguments import Axis

__all__ = [
    "fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfftn", "rfft", "rfftfreq", "rfftn",
]  # fmt: skip


def _along_one(name: str) -> Callable[..., Tensor]:
    function = getattr(np.fft, name)

    def transform(
        x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward"
    ) -> Tensor:
        return forward(function, x, n=n, axis=axis, norm=norm)

    return published(transform, name, function, __name__)


def _along_several(name: str) -> Callable[..., Tensor]:
    function = getattr(np.fft, name)

    def transform(
        x: Array,
        /,
        *,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = None,
        norm: str = "backward",
    ) -> Tensor:
        if s is not None and axes is None:  # NumPy has deprecated this default of its own
            axes = range(-len(s), 0)
        return forward(function, x, s=s, axes=axes, norm=norm)

    return published(transform, name, function, __name__)


fft, ifft, rfft, irfft, hfft, ihfft = map(
    _along_one, ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
)
fftn, ifftn, rfftn, irfftn = map(_along_several, ("fftn", "ifftn", "rfftn", "irfftn"))


def fftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: str | None = None) -> Tensor:
    """The frequencies of `fft` for `n` samples that are `d` apart.

    >>> dg.fft.fftfreq(4, d=0.5)
    Tensor([ 0. ,  0.5, -1. , -0.5])
    """
    return asarray(np.fft.fftfreq(n, d), dtype, device=device, copy=True)


def rfftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: str | None = None) -> Tensor:
    """The frequencies of `rfft` for `n` samples that are `d` apart."""
    return asarray(np.fft.rfftfreq(n, d), dtype, device=device, copy=True)


def fftshift(x: Array, /, *, axes: Axis = None) -> Tensor:
    """A spectrum with its zero frequency moved to the centre."""
    return forward(np.fft.fftshift, x, axes=axes)


def ifftshift(x: Array, /, *, axes: Axis = None) -> Tensor:
    """The inverse of `fftshift`."""
    return forward(np.fft.ifftshift, x, axes=axes)
