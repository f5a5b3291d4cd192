"""The standard's manipulation functions."""

from collections.abc import Sequence

import numpy as np

from duckgrad.array_api.forwarding import forward, tensors
from duckgrad.array_api.indexing import signed
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import Shape
from duckgrad.functions.arguments import Axis

__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "concat", "expand_dims", "flip",
    "moveaxis", "permute_dims", "repeat", "reshape", "roll", "squeeze", "stack", "tile", "unstack",
]  # fmt: skip


def broadcast_arrays(*arrays: Array) -> tuple[Tensor, ...]:
    """Views of the arrays in their common shape."""
    return tuple(map(as_tensor, np.broadcast_arrays(*tensors(*arrays))))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The common shape of arrays of these shapes."""
    return np.broadcast_shapes(*shapes)


def broadcast_to(x: Array, /, shape: Sequence[int]) -> Tensor:
    """A read-only view that repeats `x` to fill `shape`."""
    return forward(np.broadcast_to, x, shape=shape)


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Tensor:
    """The arrays joined along an axis that they have.

    >>> dg.concat([dg.ones(1), np.zeros(2)])
    Tensor([1., 0., 0.])
    """
    return as_tensor(np.concatenate(tensors(*arrays), axis=axis))


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Tensor:
    """The arrays joined along a new axis."""
    return as_tensor(np.stack(tensors(*arrays), axis=axis))


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view for each position along `axis`."""
    return tuple(map(as_tensor, np.unstack(*tensors(x), axis=axis)))


def expand_dims(x: Array, /, axis: int | Sequence[int] = 0) -> Tensor:
    """A view with new axes of length one."""
    return forward(np.expand_dims, x, axis=axis)


def squeeze(x: Array, /, axis: int | Sequence[int]) -> Tensor:
    """A view without some axes of length one."""
    return forward(np.squeeze, x, axis=axis)


def flip(x: Array, /, *, axis: Axis = None) -> Tensor:
    """A view that runs backwards along some axes, or all."""
    return forward(np.flip, x, axis=axis)


def moveaxis(x: Array, source: int | Sequence[int], destination: int | Sequence[int], /) -> Tensor:
    """A view with some axes in other places."""
    return forward(np.moveaxis, x, source=source, destination=destination)


def permute_dims(x: Array, /, axes: Sequence[int]) -> Tensor:
    """A view with its axes in the order of `axes`."""
    return forward(np.transpose, x, axes=axes)


def reshape(x: Array, /, shape: Sequence[int], *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape: a view if there can be one, unless `copy` is true."""
    return forward(np.reshape, x, shape=shape, copy=copy)


def repeat(x: Array, repeats: Array, /, *, axis: int | None = None) -> Tensor:
    """Each element several times over."""
    return forward(np.repeat, as_tensor(x), signed(repeats), axis=axis)


def roll(x: Array, /, shift: int | Sequence[int], *, axis: Axis = None) -> Tensor:
    """The elements shifted, with those that pass the end brought round to the start."""
    return forward(np.roll, x, shift=shift, axis=axis)


def tile(x: Array, repetitions: Sequence[int], /) -> Tensor:
    """The whole of `x` several times along each axis."""
    return forward(np.tile, x, reps=repetitions)
