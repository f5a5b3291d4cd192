"""The discrete Fourier transform along one axis."""

from typing import Any

import numpy as np

from duckgrad.core import regions
from duckgrad.core.devices import LARGE, beside, cpu
from duckgrad.core.primitive import Primitive, linear
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec, real_dtype

#: For each norm, the one that gives the opposite direction the same scale.
OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
_INVERSE = {"fft": "ifft", "ifft": "fft", "rfft": "irfft", "irfft": "rfft"}


def _value(x: Any, *, kind: str, n: int, axis: int, norm: str) -> Any:
    transform = getattr(np.fft, kind)
    if x.size < LARGE // 2 or x.ndim < 2 or x.dtype.char not in "fdFD":
        return transform(x, n, axis, norm)
    spec = _infer(x, kind=kind, n=n, axis=axis, norm=norm)
    return cpu().by_lines(lambda part, out: transform(part, n, axis, norm, out), x, axis, spec)


def _infer(x: Array, *, kind: str, n: int, axis: int, norm: str) -> Spec:
    shape = (*x.shape[:axis], n // 2 + 1 if kind == "rfft" else n, *x.shape[axis + 1 :])
    if kind == "irfft":
        return Spec(shape, np.result_type(real_dtype(x.dtype), 1.0))
    return Spec(shape, np.result_type(x.dtype, 1j))


def _multiplicities(half: Array, n: int, axis: int) -> Array:
    """How many bins of the whole spectrum each bin of `half` stands for."""
    counts = np.ones(n // 2 + 1, real_dtype(half.dtype))
    counts[1 : (n + 1) // 2] = 2
    return beside(counts.reshape(-1, *(1,) * (half.ndim - axis - 1)), half)


def _transpose(g: Array, x: Spec, *, kind: str, n: int, axis: int, norm: str) -> Array:
    if kind == "rfft":
        g = g / _multiplicities(g, n, axis)
    g = fourier(g, kind=_INVERSE[kind], n=n, axis=axis, norm=OPPOSITE[norm])
    if kind == "irfft":
        g = g * _multiplicities(g, n, axis)
    if (cropped := x.shape[axis] - g.shape[axis]) <= 0:
        return g[(slice(None),) * axis + (slice(x.shape[axis]),)]
    unused = Spec((*g.shape[:axis], cropped, *g.shape[axis + 1 :]), g.dtype)
    return np.concatenate([g, regions.zeros(unused, g)], axis)


#: ``fourier(x, kind=, n=, axis=, norm=)``, where `kind` names the function of `numpy.fft`.
fourier: Primitive = linear(
    "fourier",
    _value,
    transpose=_transpose,
    batch=lambda batched, x, *, axis, **params: fourier(x, axis=axis + 1, **params),
    infer=_infer,
)
