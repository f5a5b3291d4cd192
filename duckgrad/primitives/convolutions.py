"""The convolution of rows, with and without the zero rule."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from duckgrad.core.elementwise import has_nan
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive, Rule, Selection, aligned
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec


def _row(a: Any, b: Any, start: int, size: int) -> Any:
    """For `a` no shorter than `b`, in O(size len(b)) time, with no zero padding to meet a NaN."""
    if 2 * size >= len(a):
        return np.convolve(a, b)[start : start + size]
    # A short window of two long rows, as for the gradient of a short kernel.
    back = np.ascontiguousarray(b[::-1])
    before = [a[:n] @ back[-n:] for n in range(start + 1, len(b))]
    after = [a[-n:] @ back[:n] for n in range(len(b) - 1, len(a) + len(b) - 1 - start - size, -1)]
    middle = np.convolve(a, b, "valid")
    return np.concatenate([np.array(before, a.dtype), middle, np.array(after, a.dtype)])


def _plain(a: Any, b: Any, start: int, size: int) -> Any:
    if a.shape[-1] < b.shape[-1]:
        a, b = b, a
    if a.ndim == b.ndim == 1:
        return _row(a, b, start, size)
    stack, length, taps = np.broadcast_shapes(a.shape[:-1], b.shape[:-1]), a.shape[-1], b.shape[-1]
    if taps < math.prod(stack) and length * taps < 4096:  # rows too short to pay for a call each
        full = np.zeros((*stack, length + taps - 1), a.dtype)
        for k in range(taps):
            full[..., k : k + length] += a * b[..., k, None]
        return full[..., start : start + size].copy()
    a, b = np.broadcast_to(a, (*stack, length)), np.broadcast_to(b, (*stack, taps))
    out = np.empty((*stack, size), a.dtype)
    for row in np.ndindex(stack):
        out[row] = _row(a[row], b[row], start, size)
    return out


def repaired(product: Rule, a: Any, b: Any) -> Any:
    """`product`, with every term that has a zero factor left out."""
    if a.dtype.kind == "c":
        part = partial(repaired, product)
        out = (part(a.real, b.real) - part(a.imag, b.imag)).astype(a.dtype)
        out.imag = part(a.real, b.imag) + part(a.imag, b.real)
        return out
    out = product(*(np.where(np.isfinite(x), x, 0) for x in (a, b)))
    for x, y, order in ((a, b, 1), (b, a, -1)):
        kinds = [(np.isnan(x), y != 0, np.nan)]
        kinds += [(x == s * np.inf, t * y > 0, s * t * np.inf) for s in (1, -1) for t in (1, -1)]
        for special, partner, term in kinds:
            if special.any() and partner.any():
                masks = special.astype(np.float32), partner.astype(np.float32)
                out[product(*masks[::order]) > 0] += term
    return out


def _convolve(a: Any, b: Any, *, start: int, size: int, zero_wins: bool) -> Any:
    product = partial(_plain, start=start, size=size)
    with np.errstate(all="ignore"):  # as np.convolve, which sets no flags
        out = product(a, b)
        return repaired(product, a, b) if zero_wins and has_nan(out) else out


def _chain(a: Array, b: Array, start: int, size: int) -> Array:
    return convolve(a, b, start=start, size=size, zero_wins=not current().ieee)


def _jvp(
    tangents: Sequence[Array], out: Array, *args: Array, start: int, size: int, **_: Any
) -> Any:
    terms = [_chain(t, y, start, size) for t, y in zip(tangents, args[::-1]) if t is not None]
    return sum(terms[1:], terms[0])


def _vjp(
    g: Array, wanted: Selection, out: None, a: Array, b: Array, *, start: int, **_: Any
) -> Any:
    return [
        _chain(g, np.conj(y[..., ::-1]), y.shape[-1] - 1 - start, x.shape[-1]) if want else None
        for want, x, y in zip(wanted, (a, b), (b, a))
    ]


#: ``convolve(a, b, start=, size=, zero_wins=)`` of stacks of rows with one dtype: a window of the
#: full convolution that covers its "valid" part. Its transposes are such windows too.
convolve: Primitive = Primitive(
    "convolve",
    _convolve,
    lambda a, b, *, size, **_: Spec(
        (*np.broadcast_shapes(a.shape[:-1], b.shape[:-1]), size), a.dtype
    ),
    _jvp,
    _vjp,
    lambda batched, *args, **params: convolve(*aligned(batched, args), **params),
    keeps_result=False,
)
