"""The running result of any binary ufunc, restarted in chosen places."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import regions
from duckgrad.core.elementwise import chain, conjugated
from duckgrad.core.primitive import Primitive, Selection, same_spec, with_batch
from duckgrad.core.values import Array
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.dtypes import Spec, real_dtype
from duckgrad.primitives.reductions import recurrence, recurrence_back, shifted

_CHOICES = (np.maximum, np.minimum, np.fmax, np.fmin)


def _running(x: Any, starts: Any, *, ufunc: np.ufunc) -> Any:
    if not starts[..., 1:].any():
        return ufunc.accumulate(x, -1, x.dtype)
    out = np.array(x, order="C")
    flat, firsts = out.reshape(-1), np.flatnonzero(starts)
    lengths = np.diff(firsts, append=flat.size)
    # Long runs go one by one and short ones side by side: O(√n) steps either way.
    is_long = lengths > math.isqrt(flat.size)
    for first, length in zip(firsts[is_long], lengths[is_long]):
        run = flat[first : first + length]
        run[:] = ufunc.accumulate(run, dtype=x.dtype)
    places, left = firsts[~is_long], lengths[~is_long]
    while (goes_on := left > 1).any():
        places, left = places[goes_on] + 1, left[goes_on] - 1
        flat[places] = ufunc(flat[places - 1], flat[places])
    return out


def _same(x: Array, y: Array) -> Array:
    return (x == y) | (np.isnan(x) & np.isnan(y))


def _slopes(out: Array, x: Array, starts: Array, ufunc: np.ufunc) -> tuple[Array, Array]:
    """The slopes of each result in the result before it, and in its own element."""
    axis = x.ndim - 1
    before = shifted(out, axis, 1)
    if ufunc in _CHOICES:  # all the elements that tie so far share equally
        dtype = np.promote_types(real_dtype(x.dtype), np.float32)
        holds, wins = (_same(out, before) & ~starts).astype(dtype), _same(out, x).astype(dtype)
        share = wins / recurrence(holds, wins, axis)
        return (holds * (1 - share)).astype(x.dtype), share.astype(x.dtype)
    jvp: Any = UFUNCS[ufunc].jvp
    ones = regions.filled(x, 1, x)
    carried, own = (jvp(seed, out, before, x) for seed in ((ones, None), (None, ones)))
    return np.where(starts, 0, carried), np.where(starts, 1, own)


def _jvp(tangents: Sequence[Array], out: Array, x: Array, starts: Array, *, ufunc: Any) -> Array:
    if UFUNCS[ufunc].jvp is None:
        return None
    carried, own = _slopes(out, x, starts, ufunc)
    return recurrence(carried, chain(tangents[0], own), x.ndim - 1)


def _vjp(g: Array, wanted: Selection, out: Array, x: Array, starts: Array, *, ufunc: Any) -> Any:
    if UFUNCS[ufunc].vjp is None:
        return None, None
    carried, own = _slopes(out, x, starts, ufunc)
    return chain(recurrence_back(carried, g, x.ndim - 1), conjugated(own)), None


_scan: Primitive = Primitive(
    "accumulate",
    _running,
    same_spec,
    _jvp,
    _vjp,
    lambda batched, *args, ufunc: _scan(*with_batch(batched, args), ufunc=ufunc),
)


def running(ufunc: np.ufunc, x: Array, starts: Array = None) -> Array:
    """y[i] = x[i] if starts[i] else ufunc(y[i - 1], x[i]), along the last axis.

    The ufunc keeps the dtype of `x`. Each row's first element must be among the `starts`; by
    default it is the only one.
    """
    if starts is None:
        starts = shifted(regions.zeros(Spec(x.shape[-1:], np.dtype(bool)), x), 0, True)
    return _scan(x, np.broadcast_to(starts, x.shape), ufunc=ufunc)
