"""NumPy's indexing: basic keys make views, and arrays in a key make addresses."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import devices, elementwise, host, regions, tensor, views, windows, writes
from duckgrad.core.modes import current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, Box, Value, bind
from duckgrad.dispatch import operands, placement
from duckgrad.dispatch.ragged import Ragged
from duckgrad.dtypes import Shape
from duckgrad.geometry import Geometry
from duckgrad.levels import integers
from duckgrad.levels.tracing import Tracer, running

_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) "
    "and integer or boolean arrays are valid indices"
)


def _parse(key: object) -> tuple[list[Any], bool]:
    """Return the items of a key, and whether any is an array, which makes the key advanced.

    An array comes back as a tensor or an ndarray, and an integer that is known as an `int`.
    """
    items, advanced = list(key) if isinstance(key, tuple) else [key], False
    for k, item in enumerate(items):
        if type(item) in (int, slice) or item is None or item is ...:
            continue
        if not isinstance(item, bool | np.ndarray | Tensor) and hasattr(item, "__index__"):
            items[k] = operator.index(item) if not isinstance(item, np.bool_) else np.asarray(item)
            advanced |= isinstance(item, np.bool_)
            continue
        array: Array = operands.as_tensor(item) if operands.holds_tensor(item) else np.asarray(item)
        if array.dtype.kind not in "biu":
            if array.size or not isinstance(item, list | tuple):
                raise IndexError(_INVALID)
            array = array.astype(np.intp)
        if _is_integer(array):
            items[k] = operator.index(array)
        else:
            items[k], advanced = array, True
    return items, advanced


def _is_integer(item: Array) -> bool:
    """Whether `item` is an integer scalar whose value costs nothing to read."""
    if not _is_scalar_index(item):
        return False
    value = views.cell_of(item).value
    return not isinstance(value, Box) or _is_constant(value)


def _is_constant(box: Box) -> bool:
    """Whether `box` is a tracer that depends on no input."""
    return type(box) is Tracer and box.var.constant is not None


def _is_scalar_index(item: object) -> bool:
    """Whether `item` is a tensor that stands in for a NumPy integer."""
    return type(item) is Tensor and item._kind >= tensor.SCALAR and item.dtype.kind != "b"


def _is_array(item: object) -> bool:
    return isinstance(item, Tensor | np.ndarray)


def _width(item: Any) -> int:
    """Return how many axes an item of a key uses up. An ellipsis counts as none."""
    return int(item.ndim if _is_mask(item) else item is not None and item is not ...)


def _is_mask(item: Any) -> bool:
    return _is_array(item) and item.dtype.kind == "b"


def _common_shape(shapes: Sequence[Shape]) -> Shape:
    """Broadcast the shapes of a key's arrays together, or raise NumPy's `IndexError`."""
    try:
        return shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(
            "shape mismatch: indexing arrays could not be broadcast together with shapes "
            + " ".join(map(str, shapes))
        ) from None


def addresses(geometry: Geometry, items: Sequence[Any]) -> Array:
    """Return the address of each element that a key with arrays selects, in the result's shape."""
    widths = list(map(_width, items))
    spare = len(geometry.shape) - sum(widths)
    basic: list[Any] = []
    # For each index: its axis in the sliced view, its axis in the array, and the index itself.
    chosen: list[tuple[int, int, Any]] = []
    axis = inserted = 0
    for item, width in zip(items, widths):
        if item is None or item is ... or type(item) is slice:
            basic.append(item)
            inserted += item is None
        else:
            chosen.append((axis + inserted, axis, item))
            basic += [slice(None)] * width if width else [None]
            inserted += not width
        axis += spare if item is ... else width
    sliced = geometry.select(basic)

    terms: dict[int, Array] = {}  # by the axis in the sliced view
    taken: list[int] = []
    for place, axis, item in chosen:
        axes = range(place, place + max(_width(item), 1))
        if _is_mask(item):
            terms[place] = _mask_offsets(item, sliced.transpose(axes), axis)
        else:
            terms[place] = item if _is_array(item) else np.asarray(item)
        taken += axes
    common = _common_shape([term.shape for term in terms.values()])
    for place, axis, item in chosen:
        if not _is_mask(item):
            index = terms[place]
            if 0 in common and index.ndim:  # an index that selects nothing is not checked
                index = np.broadcast_to(index, common)
            index = regions.wrap_index(index, size=sliced.shape[place], axis=axis)
            terms[place] = index if sliced.strides[place] == 1 else index * sliced.strides[place]
    starts = functools.reduce(operator.add, terms.values())

    rest = sliced.transpose([k for k in range(len(sliced.shape)) if k not in taken])
    if not rest.shape:
        return starts + rest.offset if rest.offset else starts
    # The axes of the arrays stay in place if nothing separates the arrays, or else go first.
    places = [k for k, item in enumerate(items) if _is_array(item) or type(item) is int]
    before = taken[0] if places[-1] - places[0] < len(places) else 0
    total = np.reshape(starts, (*starts.shape, *(1,) * (len(rest.shape) - before))) + rest.offset
    for k, (n, stride) in enumerate(zip(rest.shape, rest.strides)):
        after = len(rest.shape) - 1 - k + (starts.ndim if k < before else 0)
        total = total + (np.arange(n) * stride).reshape(n, *(1,) * after)
    return total


def _mask_offsets(mask: Array, sliced: Geometry, axis: int) -> Array:
    """Return how far each element that `mask` selects lies from the first one of `sliced`.

    `sliced` has just the axes that the mask covers. For errors, `axis` is the first of those in the
    indexed array.
    """
    for k, (have, want) in enumerate(zip(mask.shape, sliced.shape)):
        if have not in (want, 0):  # NumPy lets an empty mask fit any axis
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis + k}; "
                f"size of axis is {want} but size of corresponding boolean axis is {have}"
            )
    if (flat := sliced.reshape((sliced.size,))) is not None:
        found = host.call(np.flatnonzero, mask)
        return found if flat.strides[0] == 1 else found * flat.strides[0]
    return sum(index * stride for index, stride in zip(host.call(np.nonzero, mask), sliced.strides))


def getitem(t: Tensor, key: object) -> Tensor:
    """Return ``t[key]``: a view where NumPy gives one, and otherwise a copy."""
    if devices.gpus:
        key = placement.moved_to(key, t.device)
    if (ragged := _ragged(t, key, None)) is not None:
        return ragged.or_tensor()  # type: ignore[no-any-return]
    items, advanced = _parse(key)
    geometry = views.geometry_of(t)
    if (window := _window(t, items)) is not None:
        source, start, region = window
        found = tensor.wrap(bind(windows.read, (_storage(source), start), {"region": region}))
        if found.ndim or any(item is ... for item in items):
            writes.link(found, source, start, region)
        return found
    if advanced and all(_is_scalar_index(item) for item in items if _is_array(item)):
        return _at_hidden_index(t, geometry, items)
    if advanced:
        return read_at(t, addresses(geometry, items))
    region = geometry.select(items)
    if region.shape or ... in items:
        return views.restride(t, region)
    return tensor.wrap(bind(regions.pick, (_storage(t),), {"region": region}))


def _ragged(t: Tensor, key: object, new: object) -> Ragged | None:
    """In the step of a loop, return ``t[key]`` if its size or that of `new` is traced."""
    if (trace := running()) is None or trace.ragged is None:
        return None
    items: list[Any] = list(key) if isinstance(key, tuple) else [key]
    varies = any(isinstance(each, Ragged) for each in (*items, new))
    if type(key) is Tensor and key.dtype.kind == "b" and key.shape == t.shape and new is None:
        value = views.cell_of(key).value
        varies = type(value) is not Tracer or value.var.constant is None
    elif not varies and any(map(has_traced_bound, items)) and sum(map(_width, items)) <= t.ndim:
        bounded = zip(items, axes_of(items, t.ndim))
        varies = any(has_traced_bound(s) and not fixed_length(s, t.shape[k]) for s, k in bounded)
    return trace.ragged(t, key) if varies else None


def is_traced(item: object) -> bool:
    """Whether `item` is an integer scalar on the CPU that depends on the inputs of a trace."""
    if type(item) is not Tensor or not _is_scalar_index(item) or item.dtype.kind not in "iu":
        return False
    value = views.cell_of(item).value
    return type(value) is Tracer and value.var.constant is None and value.device == "cpu"


def has_traced_bound(item: object) -> bool:
    """Whether `item` is a slice whose start or stop `is_traced`."""
    return type(item) is slice and (is_traced(item.start) or is_traced(item.stop))


def fixed_length(item: slice, size: int) -> int | None:
    """Return ``stop - start`` for a forward slice, if that is fixed and it stays in its axis."""
    start, stop = integers.known_of(item.start), integers.known_of(item.stop)
    if start is None or stop is None or is_traced(item.step) or (item.step or 1) < 0:
        return None
    length = integers.difference(stop, start)
    return None if length.terms or start.low < 0 or stop.high > size else max(length.constant, 0)


def axes_of(items: Sequence[Any], ndim: int) -> list[int]:
    """Return the axis of an array at which each item of a key applies."""
    widths = list(map(_width, items))
    widths = [ndim - sum(widths) if item is ... else n for item, n in zip(items, widths)]
    return [0, *itertools.accumulate(widths)][:-1]


def _window(t: Tensor, items: Sequence[Any]) -> tuple[Tensor, Value, Geometry] | None:
    """If ``t[items]`` is a window under a trace, return its source, its start and its region."""
    if current().trace is None or t.device != "cpu":
        return None
    moving = [k for k, item in enumerate(items) if is_traced(item) or has_traced_bound(item)]
    outer = writes.window_of(t._cell)
    if not (moving or outer) or any(
        _is_array(item) and k not in moving for k, item in enumerate(items)
    ):
        return None
    geometry, fixed, terms = views.geometry_of(t), list(items), []
    if outer and (composed := outer[2].compose(geometry)) is not None:  # as in ``a[i][j]``
        t, geometry, terms = tensor.make(outer[0], None, t._kind), composed, [tensor.wrap(outer[1])]
    elif not moving:
        return None
    if sum(map(_width, items)) > t.ndim or geometry.repeats or not geometry.size:
        return None
    axes = axes_of(items, t.ndim)
    for k in moving:
        index, size = items[k], geometry.shape[axes[k]]
        if type(index) is slice:
            if not (length := fixed_length(index, size)):
                return None
            fixed[k], index = slice(0, length, index.step), index.start
        else:
            fixed[k] = 0
        index, known = tensor.wrap(views.read(index)), integers.known_of(index)
        if known is None or known.low < 0 or known.high >= size:
            index = regions.wrap_index(index, size=size, axis=axes[k])
        terms.append(index if (stride := geometry.strides[axes[k]]) == 1 else index * stride)
    if not (region := geometry.select(fixed)).size:
        return None
    return t, views.read(functools.reduce(operator.add, terms)), region


def _at_hidden_index(t: Tensor, geometry: Geometry, items: Sequence[Any]) -> Tensor:
    """Return ``t[items]`` for a basic key with integers that Python cannot freely read.

    The result is a copy. Where NumPy would give a view, `writes.link` makes it act as one.
    """
    where = addresses(geometry, items)
    found = read_at(t, where)
    if found.ndim or any(item is ... for item in items):
        writes.link(found, t, _address_value(where))
    return found


def read_at(t: Tensor, where: Array) -> Tensor:
    """Return a copy of the elements at the addresses `where` in the storage of `t`."""
    return tensor.wrap(bind(regions.gather, (_storage(t), _address_value(where)), {}))


def _storage(t: Tensor) -> Value:
    """Return the value of all the storage of `t`, made safe from writes under `find_nans`."""
    storage = views.storage_of(t)
    return views.read(storage) if current().observer is None else views.keep(storage)


def _address_value(where: Tensor | Value) -> Value:
    return views.read(where) if isinstance(where, Tensor) else where


def setitem(t: Tensor, key: object, new: Any) -> None:
    """Do ``t[key] = new``."""
    if (ragged := _ragged(t, key, new)) is not None:
        return ragged.assign(new)
    if devices.gpus:
        key, new = placement.moved_to(key, t.device), operands.assigned(new, t)
    items, advanced = _parse(key)
    new = operands.as_tensor(new, t.dtype)
    geometry = views.geometry_of(t)
    if (window := _window(t, items)) is not None:
        source, start, region = window
        given = views.read(views.conformed(new, region.shape)), start
        writes.modify(source, windows.write, given, {"region": region, "add": False})
    elif not advanced:
        writes.write(tensor.make(t._cell, geometry.select(items), t._kind), new)
    elif len(items) == 1 and (mask := items[0]).dtype.kind == "b" and _fills(mask, t, new):
        # With no count of the chosen elements, the program is the same for every mask.
        mask = np.reshape(mask, mask.shape + (1,) * (t.ndim - mask.ndim))
        writes.write(t, elementwise.select(mask, new, t))
    else:
        where = addresses(geometry, items)
        is_basic = all(_is_scalar_index(item) for item in items if _is_array(item))
        if is_basic and where.size > 1 and t.dtype.kind == "f" and not geometry.repeats:
            # No address repeats, so adding to -0 is writing; and its derivative needs no sort.
            new = tensor.wrap(views.keep(views.conformed(new, where.shape)))
            write_at(t, where, operands.assigned(-0.0, t), add=False)
            write_at(t, where, new, add=True)
        else:
            write_at(t, where, new, add=False)


def _fills(mask: Array, t: Tensor, new: Tensor) -> bool:
    """Whether ``t[mask] = new`` only fills in one number, so that `select` can do it."""
    return not new.ndim and mask.shape == t.shape[: mask.ndim] and not views.geometry_of(t).repeats


def write_at(t: Tensor, where: Array, new: Tensor, *, add: bool) -> None:
    """Write or add `new` at addresses in the storage of `t`."""
    new = views.conformed(new, where.shape)
    writes.modify(t, regions.scatter, (views.read(new), _address_value(where)), {"add": add})


def locate(t: Tensor, key: object) -> Array:
    """Return the addresses, in the storage of `t`, of the elements of ``t[key]``."""
    return locate_in(views.geometry_of(t), key)


def locate_in(geometry: Geometry, key: object) -> Array:
    """Return the addresses of the elements that `key` selects from a view with this geometry."""
    items, advanced = _parse(key)
    return addresses(geometry, items) if advanced else geometry.select(items).addresses()
