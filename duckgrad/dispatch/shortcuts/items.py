"""The shortcuts for reading and writing with a basic key, and for ``+=`` and its kin."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import ndarray

from duckgrad import floating
from duckgrad.core import regions, views, writes
from duckgrad.core.modes import DEFAULT, current
from duckgrad.core.nodes import Node
from duckgrad.core.storage import FOREIGN, OWNED, SHARED, Cell
from duckgrad.core.tensor import ARRAY, SCALAR, Tensor, make
from duckgrad.core.values import Array
from duckgrad.dispatch import ufuncs
from duckgrad.dispatch.shortcuts.arithmetic import binary
from duckgrad.dispatch.shortcuts.recording import converted, holding, read
from duckgrad.dtypes import Spec
from duckgrad.geometry import Geometry, contiguous
from duckgrad.levels.tape import WRITES, Taped

_BASIC = frozenset({int, slice, type(None), np.int64})
_tuple = tuple.__new__


def _region(t: Tensor, key: Any) -> Geometry | None:
    """Return where ``t[key]`` lies, for a key of integers, slices and None; or else None."""
    geometry, kind = t._view or contiguous(t._cell.value.shape), type(key)
    shape, strides, offset = geometry
    if kind is int and shape and -shape[0] <= key < shape[0]:
        return _tuple(Geometry, (shape[1:], strides[1:], offset + key % shape[0] * strides[0]))
    if kind is slice and shape:
        start, stop, step = key.indices(shape[0])
        if step == 1 and start < stop:
            return _tuple(
                Geometry, ((stop - start, *shape[1:]), strides, offset + start * strides[0])
            )
    if kind is tuple:
        return geometry.select(key) if _BASIC.issuperset(map(type, key)) else None
    return geometry.select((key,)) if kind in _BASIC else None


def item(t: Tensor, key: object) -> Tensor | None:
    """Return ``t[key]`` for a basic key, or else None."""
    if current() is not DEFAULT or t._kind >= SCALAR or (region := _region(t, key)) is None:
        return None
    box: Array = t._cell.value
    if region.shape:
        is_part = region.shape != box.shape
        return make(t._cell, region, t._kind) if is_part else views.restride(t, region)
    x = box.inner if type(box) is Taped and box.level.alive else box
    if type(x) is not ndarray:
        return None
    element = x[region.offset] if x.ndim == 1 else x.flat[region.offset]
    return holding(
        element if x is box else read(regions.pick, box, region, element), SHARED, SCALAR
    )


def _is_writeable(t: Tensor) -> bool:
    """Whether nothing forbids a write to `t`, and nothing but its own views must see it."""
    is_free = t._kind == ARRAY and t._cell.leaf is None
    return is_free and current() is DEFAULT and not writes.has_links()


def set_item(t: Tensor, key: object, new: object) -> bool:
    """Do ``t[key] = new`` for a basic key if a shortcut covers it, and return whether one did."""
    if not _is_writeable(t) or (region := _region(t, key)) is None:
        return False
    if type(new) is Tensor and new._cell is t._cell:
        return new._view == region  # how ``a[k] += b`` ends
    return _write(t._cell, region, new)


def _write(cell: Cell, region: Geometry, new: object) -> bool:
    """Write to a region of a float array that is `OWNED`, and return whether that could be done."""
    old: Array = cell.value
    x = old.inner if type(old) is Taped and old.level.alive else old
    if cell.state != OWNED or type(x) is not ndarray or x.dtype.char not in "fd":
        return False
    if not x.shape or not x.flags.c_contiguous or 0 in region.shape or region.repeats:
        return False
    y, box = converted(new, x.dtype, False, any_order=True)
    if y is None or (y.shape != region.shape and (box or y.shape)):
        return False
    if x is old:
        if box is not None:
            return False
    elif old.level.calm != floating.invalid_count or (box and box.level is not old.level):
        return False
    if region.shape:
        regions.strided(x, region)[...] = y
    else:
        x.flat[region.offset] = y
    if x is not old:
        saved = Spec(x.shape, x.dtype), Spec(region.shape, x.dtype)
        params = {"region": region, "add": False, "inplace": True}
        node = Node(
            regions.update,
            (old.node, None if box is None else box.node),
            saved,
            None,
            params,
            *saved[0],
        )
        node.pulls = WRITES
        cell.replace(Taped(old.level, x, node))
    return True


def in_place(ufunc: np.ufunc, t: Tensor, other: Array) -> Tensor | None:
    """Do ``ufunc(t, other, out=t)`` and return `t`, or return None if no shortcut covers it."""
    cell, shape, old = t._cell, t.shape, t._cell.value
    if not _is_writeable(t) or ufunc.signature is not None or old.dtype.char not in "fd":
        return None
    if type(other) not in (int, float):
        fits = type(other) in (Tensor, ndarray, old.dtype.type) and other.dtype is old.dtype
        if not fits or other.shape not in (shape, ()):
            return None
    if (found := binary(ufunc, t, other)) is None:
        if not isinstance(old, Taped):
            return None
        found = ufuncs.plain(ufunc, (t, other))
    new = found._cell.value
    if t._view is None and found._view is None and cell.state != FOREIGN and shape:
        is_same = isinstance(new, Taped) and isinstance(old, Taped) and new.level is old.level
        if is_same or type(new) is type(old) is ndarray:
            cell.replace(new)
            cell.state = found._cell.state
            return t
    if not _write(cell, views.geometry_of(t), found):
        writes.write(t, found)
    return t
