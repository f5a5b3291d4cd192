"""The primitives that read and write regions of an array, on which views and indexing rest.

A region is a `Geometry`, or an array of addresses. Both count elements in C order, whatever
the layout in memory.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from duckgrad.core import operands
from duckgrad.core.levels import Array
from duckgrad.core.primitive import Flags, Patch, Primitive, linear, same_spec, with_batch
from duckgrad.dtypes import BOOL, INT64, Shape, Spec
from duckgrad.geometry import Geometry, contiguous, coordinates


def strided(x: Any, region: Geometry) -> NDArray[Any]:
    """`region` of an ndarray. It is a view unless it runs across the axes of a strided `x`."""
    shape, strides, offset = region
    if 0 in shape:
        return np.empty(shape, x.dtype)
    if type(x) is not np.ndarray:
        x = np.asarray(x)
    if not x.flags.c_contiguous:
        if (found := coordinates(region, x.shape)) is None:
            return strided(np.ascontiguousarray(x), region)
        corner = x[tuple(slice(start, None) for start in found.start)]
        steps = [sum(a * b for a, b in zip(step, x.strides)) for step in found.steps]
        return as_strided(corner, shape, steps)
    size = x.itemsize
    return np.ndarray(shape, x.dtype, x, offset * size, [stride * size for stride in strides])


def filled(spec: Array, fill: Any, like: Array = None) -> Array:
    """A constant of the shape and dtype of `spec` that takes no memory, on the device of `like`."""
    scalar = operands.beside(spec.dtype.type(fill), like)
    return view(scalar, region=Geometry(spec.shape, (0,) * len(spec.shape)))


def zeros(spec: Array, like: Array = None) -> Array:
    return filled(spec, 0, like)


def _batch_region(region: Geometry, x: Array) -> Geometry:
    size, *shape = x.shape
    return Geometry((size, *region.shape), (math.prod(shape), *region.strides), region.offset)


def _spread(g: Array, x: Spec, *, region: Geometry) -> Array:
    """The transpose of reading `region`."""
    if not g.size:
        return Patch(update, (g,), {"region": region})
    shape, strides, offset = region
    if stretched := tuple(k for k, n in enumerate(shape) if n > 1 and not strides[k]):
        g = np.sum(g, stretched, keepdims=True)
        region = Geometry(g.shape, strides, offset)
    if region.repeats:
        return Patch(scatter, (g, region.addresses()), {})
    if region.size == x.size and offset == 0:  # a transpose or a reshape
        order = sorted(range(len(shape)), key=lambda k: -strides[k])
        return np.reshape(np.transpose(g, order), x.shape)
    return Patch(update, (g,), {"region": region})


def _reader(name: str, value: Any) -> Primitive:
    def batch(batched: Flags, x: Array, *, region: Geometry) -> Array:
        return primitive(x, region=_batch_region(region, x))

    primitive = linear(
        name,
        value,
        transpose=_spread,
        batch=batch,
        infer=lambda x, *, region: Spec(region.shape, x.dtype),
    )
    return primitive


def _pick(x: Any, *, region: Geometry) -> Any:
    return strided(x, region).copy() if region.shape else x.flat[region.offset]


#: A region with no copy: the one primitive whose result aliases its argument.
view = _reader("view", strided)
#: A copy of a region.
pick = _reader("pick", _pick)

copy: Primitive = linear(
    "copy",
    lambda x: np.array(x, order="C"),
    transpose=lambda g, x: g,
    batch=lambda batched, x: copy(x),
    infer=same_spec,
)


def _target(x: Any, inplace: bool) -> NDArray[Any]:
    reusable = inplace and type(x) is np.ndarray and x.flags.c_contiguous
    return x if reusable else np.array(x, order="C")


def _update(x: Any, new: Any, *, region: Geometry, add: bool, inplace: bool) -> NDArray[Any]:
    out = _target(x, inplace)
    window = strided(out, region)
    if add:
        window += new
    else:
        window[...] = new
    return out


def _scatter(x: Any, new: Any, addresses: Any, *, add: bool, inplace: bool) -> NDArray[Any]:
    out = _target(x, inplace)
    new, addresses = np.ravel(new), np.ravel(addresses)
    if np.may_share_memory(out, new):
        new = new.copy()
    if add:
        np.add.at(out.reshape(-1), addresses, new)
    else:
        np.put(out, addresses, new)
    return out


def _write_jvp(write: Primitive, tangents: Sequence[Array], args: Any, params: Any) -> Array:
    old, new = tangents[:2]
    if old is None:
        old, params = zeros(args[0], new), {**params, "inplace": False}
    return write(old, zeros(args[1], old) if new is None else new, *args[2:], **params)


# The tape passes `inplace` to these two rules when it owns `g`.
def _update_vjp(
    g: Array, wanted: Flags, out: None, x: Spec, new: Spec, *, add: bool, **params: Any
) -> Any:
    taken = pick(g, region=params["region"]) if wanted[1] else None
    if wanted[0] and not add:
        g = update(g, zeros(new, g), add=False, **params)
    return g, taken


def _scatter_vjp(
    g: Array, wanted: Flags, out: None, x: Spec, new: Spec, at: Array, *, add: bool, inplace: bool
) -> Any:
    taken: Array = gather(g, at) if wanted[1] else None
    if wanted[1] and not add:
        taken = np.where(survives(at, axes=at.ndim), taken, 0)
    if wanted[0] and not add:
        g = scatter(g, zeros(new, g), at, add=False, inplace=inplace)
    return g, taken


def _update_batch(
    batched: Flags, x: Array, new: Array, *, region: Geometry, add: bool, inplace: bool
) -> Array:
    x, new = with_batch(batched, (x, new))
    return update(x, new, region=_batch_region(region, x), add=add, inplace=inplace and batched[0])


def _batch_addresses(x: Array, addresses: Array, has_batch: bool) -> Array:
    starts = np.arange(x.shape[0]) * math.prod(x.shape[1:])
    return addresses + starts.reshape(-1, *(1,) * (addresses.ndim - has_batch))


def _scatter_batch(
    batched: Flags, x: Array, new: Array, addresses: Array, *, add: bool, inplace: bool
) -> Array:
    x, new, _ = with_batch(batched, (x, new, addresses))
    addresses = _batch_addresses(x, addresses, batched[2])
    return scatter(x, new, addresses, add=add, inplace=inplace and batched[0])


class _Write(Primitive):
    def save(self, args: Sequence[Any], out: Any, wanted: Flags) -> tuple[Any, None]:
        return (same_spec(args[0]), same_spec(args[1]), *args[2:]), None


#: ``update(x, new, region=, add=, inplace=)``: `x` with `new`, of the region's shape, written
#: or added there. `inplace` says that nothing else refers to `x`, so its memory may be reused.
update: Primitive = _Write(
    "update",
    _update,
    same_spec,
    lambda tangents, out, *args, **params: _write_jvp(update, tangents, args, params),
    _update_vjp,
    _update_batch,
    keeps=False,
)

#: ``scatter(x, new, addresses, add=, inplace=)``: the same, by address. The last write wins.
scatter: Primitive = _Write(
    "scatter",
    _scatter,
    same_spec,
    lambda tangents, out, *args, **params: _write_jvp(scatter, tangents, args, params),
    _scatter_vjp,
    _scatter_batch,
    keeps=False,
)


def _gather(x: Any, addresses: Any) -> Any:
    return np.take(x, addresses) if x.flags.c_contiguous else x.flat[addresses]


#: ``gather(x, addresses)``. The tape keeps `addresses` as they are, here and in `scatter`, so
#: they must be a fresh result that nothing will overwrite; `indexing` sees to that.
gather: Primitive = linear(
    "gather",
    _gather,
    transpose=lambda g, x, addresses: Patch(scatter, (g, addresses), {}),
    batch=lambda batched, x, addresses: gather(
        x, _batch_addresses(x, addresses, batched[1]) if batched[0] else addresses
    ),
    infer=lambda x, addresses: Spec(addresses.shape, x.dtype),
    operands=1,
)


def _survives(addresses: Any, *, axes: int) -> Any:
    shape: Shape = addresses.shape
    lead = len(shape) - axes
    rows = np.reshape(addresses, (math.prod(shape[:lead]), math.prod(shape[lead:])))
    order = np.argsort(rows, axis=1, kind="stable")
    ordered = np.take_along_axis(rows, order, 1)
    last = np.ones(rows.shape, bool)
    np.put_along_axis(last, order[:, :-1], ordered[:, :-1] != ordered[:, 1:], 1)
    return last.reshape(shape)


#: Whether no later address, within the last `axes` axes, repeats each one.
survives: Primitive = Primitive(
    "survives",
    _survives,
    lambda addresses, *, axes: Spec(addresses.shape, BOOL),
    batch=lambda batched, addresses, *, axes: survives(addresses, axes=axes),
)


def _wrap_index(index: Any, *, size: int, axis: int) -> Any:
    if not index.size:
        return np.zeros(index.shape, INT64)
    low, high = int(index.min()), int(index.max())
    if low < -size or high >= size:
        bad = high if high >= size else low
        raise IndexError(f"index {bad} is out of bounds for axis {axis} with size {size}")
    index = np.array(index, INT64)
    return np.where(index < 0, index + size, index) if low < 0 else index


#: Indices into an axis of length `size`, checked and made non-negative.
wrap_index: Primitive = Primitive(
    "wrap_index",
    _wrap_index,
    lambda index, **_: Spec(index.shape, INT64),
    batch=lambda batched, index, **params: wrap_index(index, **params),
    effect=True,
)


def whole(x: Array) -> Geometry:
    return contiguous(x.shape)
