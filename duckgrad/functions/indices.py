"""Choosing elements by index or mask, and computing indices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import host, views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import operands
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.functions.arguments import along, indices_of, shape_of
from duckgrad.functions.joins import lined_up
from duckgrad.functions.shapes import with_rank


def in_range(indices: Array, size: int, mode: str) -> Array:
    """Indices into an axis of length `size` under NumPy's `mode`; indexing raises for "raise"."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be one of 'clip', 'raise' or 'wrap' (got {mode!r})")
    indices = indices_of(indices)
    if mode == "raise" or not size:
        return indices
    return indices % size if mode == "wrap" else np.minimum(np.maximum(indices, 0), size - 1)


@composite(np.take)
def take(
    a: Array, indices: Array, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Array:
    a, axis = lined_up(with_rank(as_tensor(a), 1), axis)
    if type(indices) is int and mode == "raise":
        return a[along(axis, indices)].copy()
    return a[along(axis, in_range(indices, a.shape[axis], mode)[...])]


def lane_key(shape: Sequence[int], indices: Array, axis: int) -> tuple[Array, ...]:
    """The key that picks `indices` within each lane along `axis`."""
    indices = as_tensor(indices)
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != len(shape):
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        indices if k == axis else np.arange(n).reshape(n, *(1,) * (len(shape) - 1 - k))
        for k, n in enumerate(shape)
    )


@composite(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Tensor:
    arr, axis = lined_up(arr, axis)
    return arr[lane_key(arr.shape, indices, axis)]  # type: ignore[no-any-return]


@composite(np.compress)
def compress(condition: Array, a: Array, axis: int | None = None, out: None = None) -> Array:
    if (condition := as_tensor(condition)).ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis)


@composite(np.extract)
def extract(condition: Array, arr: Array) -> Array:
    return take(arr, flatnonzero(condition))


@composite(np.choose)
def choose(a: Array, choices: Any, out: None = None, mode: str = "raise") -> Array:
    options = operands.promote(*choices)
    if not options:
        raise ValueError("choose needs at least one choice")
    picks = in_range(a, len(options), mode)
    if mode == "raise":
        outside = (picks < 0) | (picks >= len(options))
        host.alert(outside, message="invalid entry in choice array", category=ValueError)
    chosen: Array = options[-1]
    for k, option in enumerate(options[:-1] or options):
        chosen = np.where(picks == k, option, chosen)
    return chosen if chosen.ndim else chosen[()]


@composite(np.nonzero, direct=False)
def nonzero(a: Array) -> Any:
    return host.call(np.nonzero, as_tensor(a))


@composite(np.flatnonzero, direct=False)
def flatnonzero(a: Array) -> Any:
    return host.call(np.flatnonzero, as_tensor(a))


@composite(np.argwhere, direct=False)
def argwhere(a: Array) -> Any:
    return host.call(np.argwhere, as_tensor(a))


@composite(np.ix_, direct=False)
def ix_(*args: Array) -> tuple[Tensor, ...]:
    def spread(k: int, given: Array) -> Tensor:
        if (line := as_tensor(given)).ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if line.dtype.kind == "b":
            line = flatnonzero(line)
        elif not line.size and isinstance(given, list | tuple):
            line = indices_of(given)
        return views.reshape(line, (1,) * k + line.shape + (1,) * (len(args) - 1 - k))

    return tuple(spread(k, given) for k, given in enumerate(args))


def _by_shape(function: Any) -> None:
    @composite(function, direct=False)
    def implementation(arr: Array, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        blank = np.broadcast_to(False, as_tensor(arr).shape)
        return tuple(map(as_tensor, function(blank, *args, **kwargs)))


for _function in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    _by_shape(_function)


@composite(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    sizes = shape_of(dims)
    return host.call(
        lambda *indices: np.ravel_multi_index(indices, sizes, mode, order),
        *map(as_tensor, multi_index),
    )


@composite(np.unravel_index)
def unravel_index(indices: Array, shape: Any, order: Any = "C") -> Any:
    return host.call_steady(
        np.unravel_index, as_tensor(indices), shape=shape_of(shape), order=order
    )


@composite(np.packbits)
def packbits(a: Array, /, axis: int | None = None, bitorder: str = "big") -> Any:
    return host.call(np.packbits, as_tensor(a), axis=axis, bitorder=bitorder)


@composite(np.unpackbits)
def unpackbits(
    a: Array, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Any:
    return host.call(np.unpackbits, as_tensor(a), axis=axis, count=count, bitorder=bitorder)
