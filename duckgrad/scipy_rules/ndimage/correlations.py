"""The correlation of arrays in any number of dimensions, and the ways to extend their edges."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from duckgrad.core.elementwise import conjugated, has_nan
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive, Selection, with_batch
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import Shaped, Spec
from duckgrad.primitives.convolutions import repaired


def folded(index: Array, n: int, mode: str) -> Array:
    """Return the element that each integer stands for, on an axis of length `n` with no end."""
    if mode == "wrap":
        return index % n
    if mode == "nearest" or n == 1:
        return np.clip(index, 0, n - 1)
    period = 2 * n if mode == "reflect" else 2 * n - 2
    index = index % period
    return np.minimum(index, period - index - (mode == "reflect"))


def extended(
    x: Array, widths: Sequence[tuple[int, int]], mode: str = "constant", fill: Array = 0
) -> Array:
    """Return `x` with so many more elements before and after each axis, in a mode of ndimage's."""
    x = as_tensor(x)
    for axis, (n, (before, after)) in enumerate(zip(x.shape, widths)):
        if not before and not after:
            continue
        if mode == "constant":
            shapes = [(*x.shape[:axis], k, *x.shape[axis + 1 :]) for k in (before, after)]
            ends = [np.broadcast_to(as_tensor(fill, x.dtype), shape) for shape in shapes]
        else:
            places = np.arange(-before, 0), np.arange(n, n + after)
            ends = [np.take(x, folded(index, n, mode), axis) for index in places]
        x = np.concatenate([ends[0], x, ends[1]], axis)
    return x


def _infer(x: Shaped, w: Shaped, *, stack: int, **_: Any) -> Spec:
    inner = (n - k + 1 for n, k in zip(x.shape[stack:], w.shape[stack:]))
    return Spec((*x.shape[:stack], *inner), x.dtype)


def _window(x: Any, corner: Sequence[int], shape: Sequence[int]) -> Any:
    return x[tuple(slice(start, start + n) for start, n in zip(corner, shape))]


def _plain(x: Any, w: Any) -> Any:
    """Loop over the weights or over the results, whichever are fewer."""
    shape = _infer(x, w, stack=0).shape
    if x.ndim == 1:
        return np.correlate(x, w.conj())
    if w.size > math.prod(shape):
        out, axes = np.empty(shape, x.dtype), list(range(x.ndim))
        for corner in np.ndindex(shape):
            out[corner] = np.einsum(_window(x, corner, w.shape), axes, w, axes, [])
        return out
    if w.size in w.shape and x.dtype.kind == "f" and 1e-200 < (top := float(abs(w).max())) < 1e200:
        # SciPy's test for symmetric weights has an absolute tolerance, so they are scaled to 1.
        scale = 2.0 ** math.frexp(top)[1]
        line = w.ravel().astype(float) / scale
        out = ndimage.correlate1d(x, line, w.shape.index(w.size), np.float64, "constant")
        return (_window(out, [k // 2 for k in w.shape], shape) * scale).astype(x.dtype, copy=False)
    out, term = np.zeros(shape, x.dtype), np.empty(shape, x.dtype)
    for corner in np.ndindex(w.shape):
        out += np.multiply(_window(x, corner, shape), w[corner], out=term)
    return out


def _value(x: Any, w: Any, *, stack: int, zero_wins: bool) -> Any:
    spec = _infer(x, w, stack=stack)
    if stack or not (x.size and w.size):
        out = np.zeros(*spec)
        for member in np.ndindex(x.shape[:stack]) if x.size and w.size else ():
            out[member] = _value(x[member], w[member], stack=0, zero_wins=zero_wins)
        return out
    with np.errstate(all="ignore"):
        out = _plain(x, w)
        return repaired(_plain, x, w) if zero_wins and has_nan(out) else out


def chain_correlate(x: Array, w: Array, stack: int = 0) -> Array:
    """`correlate` as a product of the chain rule."""
    return correlate(x, w, stack=stack, zero_wins=not current().ieee)


def chain_convolve(x: Array, w: Array, stack: int = 0) -> Array:
    """The full convolution, as a product of the chain rule."""
    widths = [(0, 0)] * stack + [(k - 1, k - 1) for k in w.shape[stack:]]
    return chain_correlate(np.pad(x, widths), np.flip(w, tuple(range(stack, w.ndim))), stack)


def _jvp(tangents: Sequence[Array], out: None, x: Array, w: Array, *, stack: int, **_: Any) -> Any:
    product, (dx, dw) = partial(chain_correlate, stack=stack), tangents
    if dx is None or dw is None:
        return product(dx, w) if dw is None else product(x, dw)
    return product(dx, w) + product(x, dw)


def _vjp(
    g: Array, wanted: Selection, out: None, x: Array, w: Array, *, stack: int, **_: Any
) -> list[Array]:
    factors = (g, conjugated(w)) if g.size >= w.size else (conjugated(w), g)
    return [
        chain_convolve(*factors, stack) if wanted[0] else None,
        chain_correlate(conjugated(x), g, stack) if wanted[1] else None,
    ]


def _batch(batched: Selection, x: Array, w: Array, *, stack: int, zero_wins: bool) -> Array:
    if not stack and not batched[1]:
        return correlate(x, w[None], stack=0, zero_wins=zero_wins)
    return correlate(*with_batch(batched, (x, w)), stack=stack + 1, zero_wins=zero_wins)


#: ``correlate(x, w, stack=, zero_wins=)`` is ``sum(x[i + k] * w[k] for k)`` wherever `w` fits
#: in `x`. They have one dtype, and share their first `stack` axes, which are not summed over.
correlate: Primitive = Primitive(
    "correlate", _value, _infer, _jvp, _vjp, _batch, keeps_result=False
)
