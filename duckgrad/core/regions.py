"""The primitives that read and write regions of an array, on which views and indexing rest.

A region is a `Geometry`, or an array of addresses. Both count elements in C order, whatever
the layout in memory.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.core import devices
from duckgrad.core.primitive import (
    Patch,
    Primitive,
    Rule,
    Saved,
    Selection,
    linear,
    same_spec,
    with_batch,
)
from duckgrad.core.values import Array, HostArray, Params, Result, Value
from duckgrad.dtypes import BOOL, INT64, Shape, Shaped, Spec
from duckgrad.geometry import Geometry, is_aligned, layout, spanned


def strided(x: HostArray, region: Geometry) -> NDArray[Any]:
    """Return `region` of an ndarray: a view, unless it runs across the axes of a strided `x`."""
    shape, strides, offset = region
    if 0 in shape:
        return np.empty(shape, x.dtype)
    if type(x) is not np.ndarray:
        x = np.asarray(x)
    if x.ndim == 1 and strides == (1,):
        return x[offset : offset + shape[0]]
    if not x.flags.c_contiguous:
        own = layout(x) if is_aligned(x) else None
        if own is None or (composed := own.compose(region)) is None:
            return strided(np.ascontiguousarray(x), region)
        x, (shape, strides, offset) = spanned(x, own), composed
    size = x.itemsize
    return np.ndarray(shape, x.dtype, x, offset * size, [stride * size for stride in strides])


def filled(spec: Shaped, fill: complex, like: Array = None) -> Array:
    """Return a constant shaped and typed like `spec` that takes no memory, on `like`'s device."""
    scalar = devices.beside(spec.dtype.type(fill), like)
    return view(scalar, region=Geometry(spec.shape, (0,) * len(spec.shape)))


def zeros(spec: Shaped, like: Array = None) -> Array:
    """Return `filled` with zeros."""
    return filled(spec, 0, like)


def batch_region(region: Geometry, x: Array) -> Geometry:
    """Return the region that takes `region` from each member of the batch `x`."""
    size, *shape = x.shape
    return Geometry((size, *region.shape), (math.prod(shape), *region.strides), region.offset)


def _transposed_read(g: Array, x: Spec, *, region: Geometry) -> Array:
    """Return the cotangent of `x`, given the cotangent `g` of a region that was read from it."""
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


def _reader(name: str, value: Rule, aliases: bool) -> Primitive:
    """Declare a primitive that reads a region."""

    def batch(batched: Selection, x: Array, *, region: Geometry) -> Array:
        return primitive(x, region=batch_region(region, x))

    primitive = linear(
        name,
        value,
        transpose=_transposed_read,
        batch=batch,
        infer=lambda x, *, region: Spec(region.shape, x.dtype),
        aliases=aliases,
    )
    return primitive


def _pick(x: Array, *, region: Geometry) -> Array:
    return strided(x, region).copy() if region.shape else x.flat[region.offset]


#: ``view(x, region=)``: a region, with no copy.
view = _reader("view", strided, aliases=True)
#: ``pick(x, region=)``: a copy of a region.
pick = _reader("pick", _pick, aliases=False)


def _copy(x: Array) -> Array:
    if type(x) is np.ndarray and x.size >= 4 * devices.LARGE and x.flags.c_contiguous:
        return devices.cpu().copy(x)
    return np.array(x, order="C")


#: ``copy(x)``, in C order.
copy: Primitive = linear(
    "copy",
    _copy,
    transpose=lambda g, x: g,
    batch=lambda batched, x: copy(x),
    infer=same_spec,
)


def _target(x: HostArray, inplace: bool) -> NDArray[Any]:
    """Return the array that a write changes: `x` itself if that is allowed, or else a copy."""
    if inplace and type(x) is np.ndarray and x.flags.c_contiguous:
        return x
    copied: NDArray[Any] = _copy(x)
    return copied


def _update(x: Array, new: Array, *, region: Geometry, add: bool, inplace: bool) -> NDArray[Any]:
    out = _target(x, inplace)
    target = strided(out, region)
    if add:
        target += new
    else:
        target[...] = new
    return out


def _scatter(x: Array, new: Array, addresses: Array, *, add: bool, inplace: bool) -> NDArray[Any]:
    out = _target(x, inplace)
    new, addresses = np.ravel(new), np.ravel(addresses)
    if np.may_share_memory(out, new):
        new = new.copy()
    if add:
        np.add.at(out.reshape(-1), addresses, new)
    else:
        np.put(out, addresses, new)
    return out


def write_jvp(
    write: Primitive, tangents: Sequence[Array], args: Sequence[Array], params: Params
) -> Array:
    """Return the tangent of a write, which is the same write of the tangents."""
    old, new = tangents[:2]
    if old is None:
        old, params = zeros(args[0], new), {**params, "inplace": False}
    return write(old, zeros(args[1], old) if new is None else new, *args[2:], **params)


# The tape passes `inplace` to these two rules when it owns `g`.
def _update_vjp(
    g: Array, wanted: Selection, out: None, x: Spec, new: Spec, *, add: bool, **params: Any
) -> Array:
    taken = pick(g, region=params["region"]) if wanted[1] else None
    if wanted[0] and not add:
        g = update(g, zeros(new, g), add=False, **params)
    return g, taken


def _scatter_vjp(
    g: Array,
    wanted: Selection,
    out: None,
    x: Spec,
    new: Spec,
    at: Array,
    *,
    add: bool,
    inplace: bool,
) -> Array:
    taken: Array = gather(g, at) if wanted[1] else None
    if wanted[1] and not add and at.size > 1:
        taken = np.where(survives(at, axes=at.ndim), taken, 0)
    if wanted[0] and not add:
        g = scatter(g, zeros(new, g), at, add=False, inplace=inplace)
    return g, taken


def _update_batch(
    batched: Selection, x: Array, new: Array, *, region: Geometry, add: bool, inplace: bool
) -> Array:
    x, new = with_batch(batched, (x, new))
    return update(x, new, region=batch_region(region, x), add=add, inplace=inplace and batched[0])


def _batch_addresses(x: Array, addresses: Array, has_batch: bool) -> Array:
    """Turn addresses within one member of the batch `x` into addresses within all of it."""
    starts = np.arange(x.shape[0]) * math.prod(x.shape[1:])
    return addresses + starts.reshape(-1, *(1,) * (addresses.ndim - has_batch))


def _scatter_batch(
    batched: Selection, x: Array, new: Array, addresses: Array, *, add: bool, inplace: bool
) -> Array:
    x, new, _ = with_batch(batched, (x, new, addresses))
    addresses = _batch_addresses(x, addresses, batched[2])
    return scatter(x, new, addresses, add=add, inplace=inplace and batched[0])


class Write(Primitive):
    """A primitive that writes its second argument into its first. Its rules read neither."""

    def save(
        self, args: Sequence[Value], out: Result, wanted: Selection
    ) -> tuple[Sequence[Saved], None]:
        return (same_spec(args[0]), same_spec(args[1]), *args[2:]), None


#: ``update(x, new, region=, add=, inplace=)``: `x` with `new`, of the region's shape, written
#: or added there. `inplace` says that nothing else refers to `x`, so its memory may be reused.
update: Primitive = Write(
    "update",
    _update,
    same_spec,
    lambda tangents, out, *args, **params: write_jvp(update, tangents, args, params),
    _update_vjp,
    _update_batch,
    keeps=False,
    writes=True,
)

#: ``scatter(x, new, addresses, add=, inplace=)``: the same, by address. The last write wins.
scatter: Primitive = Write(
    "scatter",
    _scatter,
    same_spec,
    lambda tangents, out, *args, **params: write_jvp(scatter, tangents, args, params),
    _scatter_vjp,
    _scatter_batch,
    keeps=False,
    writes=True,
)


def _gather(x: Array, addresses: Array) -> Array:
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


def _survives(addresses: Array, *, axes: int) -> Array:
    shape: Shape = addresses.shape
    lead = len(shape) - axes
    rows = np.reshape(addresses, (math.prod(shape[:lead]), math.prod(shape[lead:])))
    order = np.argsort(rows, axis=1, kind="stable")
    ordered = np.take_along_axis(rows, order, 1)
    last = np.ones(rows.shape, bool)
    np.put_along_axis(last, order[:, :-1], ordered[:, :-1] != ordered[:, 1:], 1)
    return last.reshape(shape)


#: ``survives(addresses, axes=)``: whether each address is the last of its value within the last
#: `axes` axes, so that a scatter leaves what it wrote there.
survives: Primitive = Primitive(
    "survives",
    _survives,
    lambda addresses, *, axes: Spec(addresses.shape, BOOL),
    batch=lambda batched, addresses, *, axes: survives(addresses, axes=axes),
)


def _wrap_index(index: Array, *, size: int, axis: int) -> Array:
    if not index.size:
        return np.zeros(index.shape, INT64)
    low, high = int(index.min()), int(index.max())
    if low < -size or high >= size:
        bad = high if high >= size else low
        raise IndexError(f"index {bad} is out of bounds for axis {axis} with size {size}")
    index = np.array(index, INT64)
    return np.where(index < 0, index + size, index) if low < 0 else index


#: ``wrap_index(index, size=, axis=)``: indices into an axis of length `size`, checked and made
#: non-negative.
wrap_index: Primitive = Primitive(
    "wrap_index",
    _wrap_index,
    lambda index, **_: Spec(index.shape, INT64),
    batch=lambda batched, index, **params: wrap_index(index, **params),
    effect=True,
)
