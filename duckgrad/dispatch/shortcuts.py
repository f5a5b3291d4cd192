"""The commonest calls on small float arrays, recorded without the general machinery.

For an array of a few elements the bookkeeping is the whole cost. These functions give exactly what
dispatch gives, or None if the call needs more than they do: a cast, a nested level, a device, a
mode, or a large array.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from duckgrad import floating
from duckgrad.core import regions, tensor, views
from duckgrad.core.elementwise import Elementwise, Factors, Partial, chain, has_nan
from duckgrad.core.modes import DEFAULT, current
from duckgrad.core.nodes import Node, Pull
from duckgrad.core.primitive import Primitive
from duckgrad.core.storage import FOREIGN, OWNED, SHARED, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, Params, Value
from duckgrad.dispatch import ufuncs
from duckgrad.dtypes import Spec
from duckgrad.floating import run
from duckgrad.geometry import Geometry
from duckgrad.levels import tape

#: Up to this size it costs less to hold every operand than to work out which the rule reads.
_SMALL = 2048
#: Up to this size, a read of part of an array passes back a whole array.
_DENSE = 256
_new = object.__new__

#: The shortcut of each NumPy function that has one, for a call with one argument.
OF_ONE_TENSOR: dict[Callable[..., Any], Callable[[object], Tensor | None]] = {}


def call(ufunc: np.ufunc, args: Sequence[Any]) -> Tensor | None:
    """Return ``ufunc(*args)`` if a shortcut covers it, or else None."""
    if len(args) == 1:
        return unary(ufunc, args[0])
    return binary(ufunc, *args) if len(args) == 2 else None


def _unboxed(t: Tensor, keeps: bool) -> tuple[Array, tape.Taped | None]:
    """Return the small ndarray in `t`, and its box if it is on a tape.

    Both are None if no shortcut can take `t`. With `keeps`, the ndarray is safe from later writes.
    """
    cell = t._cell
    x: Array = cell.value
    box = None
    if type(x) is tape.Taped:
        box, x = x, x.inner
        if not box.level.alive:
            return None, None
    if type(x) not in tape.RAW or t._kind == tensor.WEAK:
        return None, None
    if (view := t._view) is None:
        if x.size > _SMALL or (keeps and cell.state == FOREIGN):
            return None, None
        if keeps:
            cell.state = SHARED
        return x, box
    if len(view.shape) != 1 or view.shape[0] > _SMALL or cell.square is not None:
        return None, None  # several axes may have a layout to pass on
    if box is None:
        return views.keep(t) if keeps else regions.strided(x, view), None
    if x.size > _DENSE or not view.strides[0] or cell.state == FOREIGN:
        region = views.keep(t) if keeps else views.read(t)
        assert type(region) is tape.Taped
    else:
        cell.state = SHARED if keeps else cell.state
        region = _region(regions.view, box, view, regions.strided(x, view))
    return region.inner, region


def _region(primitive: Primitive, box: tape.Taped, region: Geometry, out: Array) -> tape.Taped:
    """Record that `out` was read from a `region` of a small array, and return it boxed.

    The backward pass makes a whole array of its cotangent, which is cheaper here than a `Patch`.
    """

    def pull(g: Array, saved: Array, out: Array) -> Array:
        dense = np.zeros(saved[0].shape, saved[0].dtype)
        regions.strided(dense, region)[...] = g
        return dense

    saved, params = (Spec(box.shape, box.dtype),), {"region": region}
    node = Node(primitive, (box.node,), saved, None, params, out.shape, out.dtype)
    node.pulls = (pull,)
    if box.node.nans is not None:
        box.level.note_nans(node, (box.inner,), out)
    return tape.Taped(box.level, out, node)


def item(t: Tensor, key: object) -> Tensor | None:
    """Return ``t[key]`` for a slice or an integer, of a whole vector on a tape, or else None."""
    box = t._cell.value
    if type(box) is not tape.Taped or t._view is not None or len(box.shape) != 1:
        return None
    (n,) = box.shape
    if type(key) is slice:
        if Tensor in (type(key.start), type(key.stop)):
            return None
        chosen = range(*key.indices(n))
        region = Geometry((len(chosen),), (chosen.step,), chosen.start)
        return views.restride(t, region) if len(chosen) > 1 else None
    if type(key) is not int or not -n <= key < n <= _DENSE or current() is not DEFAULT:
        return None
    if type(box.inner) is not np.ndarray or not box.level.alive or box.dtype.char not in "fd":
        return None
    return _wrapped(_region(regions.pick, box, Geometry((), (), key % n), box.inner[key]), SHARED)


def unary(ufunc: np.ufunc, a: Tensor) -> Tensor | None:
    """Return ``ufunc(a)`` if `a` is a small float tensor, or else None."""
    primitive = ufuncs.UFUNCS.get(ufunc)
    if (
        primitive is None
        or a._cell.value.dtype not in primitive.shortcut_dtypes
        or current() is not DEFAULT
    ):
        return None
    if ufunc is np.square and a._cell.square is not None:
        return None
    x, box = _unboxed(a, primitive.keeps and type(a._cell.value) is tape.Taped)
    if x is None:
        return None
    if box is None:
        return _wrapped(run(ufunc, x), OWNED)
    return _recorded(primitive, box.level, (box.node,), (x,), run(ufunc, x), _pulls(primitive))


def binary(ufunc: np.ufunc, a: Any, b: Any) -> Tensor | None:
    """Return ``ufunc(a, b)`` for small operands of one float dtype, or else None.

    At least one of them must be a tensor. The other may be a number or a 1-d ndarray.
    """
    if ufunc is np.power:
        return unary(np.square, a) if type(b) in (int, float) and b == 2 else None
    if (primitive := ufuncs.UFUNCS.get(ufunc)) is None or current() is not DEFAULT:
        return None
    swapped = type(a) is not Tensor
    t, other = (b, a) if swapped else (a, b)
    value, kind, other_box = t._cell.value, type(other), None
    if (dtype := value.dtype) not in primitive.shortcut_dtypes:
        return None
    keeps = primitive.keeps and type(value) is tape.Taped
    if kind is Tensor:
        cell = other._cell
        if cell.value.dtype is not dtype or (other is t and cell.square is not None):
            return None
        keeps = keeps or (primitive.keeps and type(cell.value) is tape.Taped)
        y, other_box = _unboxed(other, keeps)
    elif kind is float or kind is int or kind is dtype.type:
        y = dtype.type(other)
    elif kind is np.ndarray and other.dtype is dtype and other.ndim == 1 and other.size <= _SMALL:
        y = other.copy() if keeps else other
    else:
        return None
    x, box = _unboxed(t, keeps)
    if x is None or y is None or (x.ndim > 1 and x.size * y.size > _SMALL**2 // 64):
        return None
    if swapped:
        x, y, box, other_box = y, x, other_box, box
    parents: tuple[Node | None, Node | None]
    if box is None:
        if other_box is None:
            return _wrapped(run(ufunc, x, y), OWNED)
        level, parents = other_box.level, (None, other_box.node)
    elif other_box is None:
        level, parents = box.level, (box.node, None)
    elif (level := box.level) is other_box.level:
        parents = box.node, other_box.node
    else:
        return None
    return _recorded(primitive, level, parents, (x, y), run(ufunc, x, y), _pulls(primitive))


def sum_all(total: Primitive, a: object) -> Tensor | None:
    """Record ``np.sum(a)`` as a call of the primitive `total`.

    Returns None unless `a` is a small float tensor on a tape.
    """
    if type(a) is not Tensor or a._cell.value.dtype.char not in "fd":
        return None
    x, box = _unboxed(a, False) if current() is DEFAULT else (None, None)
    if x is None or box is None:
        return None
    params = {"axes": tuple(range(x.ndim)), "keepdims": False, "dtype": x.dtype}
    out = run(np.add.reduce, x, None)
    return _recorded(total, box.level, (box.node,), (x,), out, (_sum_pull,), params)


def _sum_pull(g: Array, saved: Array, out: Array) -> Array:
    """Return the cotangent of an array that was summed: `g` in every element."""
    filled = np.empty(saved[0].shape, out.dtype)
    filled.fill(g)
    return filled


@cache
def _pulls(primitive: Elementwise) -> tuple[Pull, ...]:
    """Return the `pulls` for a node of `primitive`, one for each operand."""
    return tuple(map(_pull, primitive.partials, primitive.reads))


def _pull(partial: Partial, reads: tuple[int, ...]) -> Pull:
    """Make the function that computes one operand's cotangent from its `partial` derivative.

    That is one term of the primitive's `vjp`, for real ndarrays under the zero rule. `reads` has
    the positions of the operands that `partial` takes, with -1 for the result.
    """
    if not callable(partial):
        if partial == 0:
            return lambda g, saved, out: np.zeros_like(g)
        return None if partial == 1 else lambda g, saved, out: g * partial
    slope_of: Callable[..., Array] = partial
    only = reads[0] if len(reads) == 1 else None

    def pull(g: Array, saved: Array, out: Array) -> Array:
        if only is None:
            slope = slope_of(*[out if k < 0 else saved[k] for k in reads])
        else:
            slope = slope_of(out if only < 0 else saved[only])
        part = g * slope
        if not has_nan(part):
            return part
        return slope.pulled(g) if type(slope) is Factors else chain(g, slope)

    return pull


def _recorded(
    primitive: Primitive,
    level: tape.Tape,
    parents: Sequence[Node | None],
    saved: Sequence[Value],
    out: Value,
    pulls: Sequence[Pull],
    params: Params = tape.NO_PARAMS,
) -> Tensor:
    """Add a node for a call to the tape `level`, and return its result `out` as a tensor."""
    node = Node(primitive, parents, saved, out, params, out.shape, out.dtype)
    node.pulls = pulls
    if level.calm != floating.invalid_count:
        level.note_nans(node, saved, out)
    return _wrapped(tape.Taped(level, out, node), SHARED)


def _wrapped(value: Value, state: int) -> Tensor:
    """Do what `tensor.wrap` does, with fewer calls."""
    t = _new(Tensor)
    t._cell = Cell(value, state)
    t._view = None
    t._kind = tensor.ARRAY if value.shape else tensor.SCALAR
    return t
