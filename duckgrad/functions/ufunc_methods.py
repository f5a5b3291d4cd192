"""The methods of a ufunc: `reduce`, `accumulate`, `reduceat`, `outer` and `at`."""

import math
from typing import Any

import numpy as np

from duckgrad.core import host, writes
from duckgrad.core.devices import beside
from duckgrad.core.primitive import Rule
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import conversions, indexing, overrides, ufuncs
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import DType, is_inexact, supported
from duckgrad.functions import gaps, reductions
from duckgrad.functions.arguments import Axis, axes_of
from duckgrad.functions.extras import logsumexp
from duckgrad.functions.reductions import accumulating, included, masked, start_of
from duckgrad.primitives.accumulations import running
from duckgrad.primitives.reductions import reduced_shape


def _operand(method: Any, a: Tensor, *args: Any, **keywords: Any) -> Array:
    """`a` in the dtype of the method's loop. NumPy checks the call, on a stand-in for `a`."""
    if (ufunc := method.__self__) not in ufuncs.UFUNCS and ufunc.nin == 2 and ufunc.nout == 1:
        raise overrides.unsupported(f"{ufunc.__name__}.{method.__name__}")
    with np.errstate(all="ignore"):
        found = method(np.ones([min(n, 1) for n in a.shape], a.dtype), *args, **keywords)
    return as_tensor(a, supported(found.dtype))


#: The reductions that are parallel, and need no running results.
_WHOLE: dict[np.ufunc, Rule] = {
    np.add: lambda a, axes, keepdims, *rest: np.sum(a, axes, a.dtype, None, keepdims, *rest),
    np.multiply: lambda a, axes, keepdims, *rest: np.prod(a, axes, a.dtype, None, keepdims, *rest),
    np.maximum: lambda a, axes, *rest: np.max(a, axes, None, *rest),
    np.minimum: lambda a, axes, *rest: np.min(a, axes, None, *rest),
    np.fmax: lambda *args: gaps.extreme_number(np.fmax, *args),
    np.fmin: lambda *args: gaps.extreme_number(np.fmin, *args),
}
#: The same, for ufuncs with an identity, from the elements alone.
_OF_ELEMENTS: dict[np.ufunc, Rule] = {
    np.logaddexp: logsumexp,
    np.logical_and: lambda a, axes, keepdims: np.all(a, axes, keepdims=keepdims),
    np.logical_or: lambda a, axes, keepdims: np.any(a, axes, keepdims=keepdims),
}


@accumulating(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: Array,
    axis: Axis = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    a = _operand(ufunc.reduce, as_tensor(array), axis, dtype, initial=1)
    if ufunc.identity is None:
        reductions.check_start(ufunc.__name__, a, axis, initial, where)
    axes = axes_of(axis, a.ndim)
    if ufunc in _WHOLE:
        return _WHOLE[ufunc](a, axes, keepdims, initial, where)
    if ufunc.identity is not None:
        identity = ufunc.reduce(np.empty(0, a.dtype), dtype=a.dtype)
        if ufunc in _OF_ELEMENTS:
            found = _OF_ELEMENTS[ufunc](masked(a, where, identity), axes, keepdims)
            return found if initial is None else ufunc(start_of(initial, a.dtype), found)
        initial = identity if initial is None else initial
    found = _in_turn(ufunc, a, axes, initial, included(a, where))
    found = np.reshape(found, reduced_shape(a.shape, axes, keepdims)).copy()
    return found if found.ndim else found[()]


def _in_turn(ufunc: np.ufunc, a: Tensor, axes: Any, initial: Array, mask: Array) -> Array:
    """The last of the running results over `axes`."""
    kept, count = reduced_shape(a.shape, axes, False), math.prod(a.shape[k] for k in axes)

    def rows(x: Array) -> Array:
        return np.reshape(np.moveaxis(x, axes, range(len(kept), a.ndim)), (*kept, count))

    if initial is None:
        return running(ufunc, rows(a))[..., -1]
    start = start_of(initial, a.dtype)
    terms = np.concatenate([np.broadcast_to(start, (*kept, 1)), rows(a)], -1)
    if mask is True:
        return running(ufunc, terms)[..., -1]
    # The elements that are left out go first, and each becomes a new start from `initial`.
    order, starts = host.call(_left_out_first, rows(mask))
    terms = np.where(starts, start, np.take_along_axis(terms, order, -1))
    return running(ufunc, terms, starts)[..., -1]


def _left_out_first(mask: Any) -> tuple[Any, Any]:
    mask = np.insert(mask, 0, False, -1)
    return np.argsort(mask, -1, kind="stable"), ~np.sort(mask, -1)


@accumulating(np.ufunc.accumulate)
def accumulate(
    ufunc: np.ufunc, array: Array, axis: Any = 0, dtype: Any = None, out: None = None
) -> Array:
    a = _operand(ufunc.accumulate, as_tensor(array), axis, dtype)
    (axis,) = axes_of(axis, a.ndim)
    if ufunc is np.add or ufunc is np.multiply:
        return (np.cumsum if ufunc is np.add else np.cumprod)(a, axis, a.dtype)
    return np.moveaxis(running(ufunc, np.moveaxis(a, axis, -1)), -1, axis)


def _runs(indices: Any, *, size: int, name: str) -> tuple[Any, Any, Any]:
    """The slices of `reduceat` end to end: their elements, where each starts, and its last."""
    if (outside := indices[(indices < 0) | (indices >= size)]).size:
        raise IndexError(f"index {outside[0]} out-of-bounds in {name}.reduceat [0, {size})")
    indices = indices.astype(np.intp)
    lengths = np.maximum(np.diff(indices, append=size), 1)
    ends = np.cumsum(lengths)
    within = np.arange(lengths.sum()) - np.repeat(ends - lengths, lengths)
    return np.repeat(indices, lengths) + within, within == 0, ends - 1


@accumulating(np.ufunc.reduceat)
def reduceat(
    ufunc: np.ufunc,
    array: Array,
    indices: Array,
    axis: Any = 0,
    dtype: Any = None,
    out: None = None,
) -> Array:
    a: Array = as_tensor(array)
    indices = as_tensor(indices, None if hasattr(indices, "dtype") else np.intp)
    a = _operand(ufunc.reduceat, a, np.zeros((0,) * indices.ndim, indices.dtype), axis, dtype)
    (axis,) = axes_of(axis, a.ndim)
    elements, starts, lasts = host.call(_runs, indices, size=a.shape[axis], name=ufunc.__name__)
    found = running(ufunc, np.moveaxis(a, axis, -1)[..., elements], starts)
    return np.moveaxis(found[..., lasts], -1, axis)


@composite(np.ufunc.outer, direct=False)
def outer(ufunc: np.ufunc, a: Array, b: Array, /, **keywords: Any) -> Any:
    if ufunc.nin != 2 or ufunc.signature is not None:
        raise ValueError(f"outer needs a binary elementwise ufunc, which {ufunc.__name__} is not")
    a, b = as_tensor(a), as_tensor(b)
    return ufuncs.with_keywords(ufunc, (a[(..., *(None,) * b.ndim)], b[...]), **keywords)


@composite(np.ufunc.at, direct=False)
def at(ufunc: np.ufunc, a: Array, indices: Any, /, *operands: Array) -> None:
    if ufunc.signature is not None or ufunc.nout != 1 or ufunc.nin != 1 + len(operands):
        raise ValueError(
            f"{ufunc.__name__}.at needs an elementwise ufunc with one result, and a second "
            "operand if and only if that ufunc is binary"
        )
    if not isinstance(a, Tensor):
        if not isinstance(a, np.ndarray):
            raise TypeError("first operand must be array")
        action = f"np.{ufunc.__name__}.at on an ndarray"
        values = [conversions.implicit(as_tensor(operand), action) for operand in operands]
        key = indices if isinstance(indices, tuple) else (indices,)
        key = tuple(conversions.elements(k) if isinstance(k, Tensor) else k for k in key)
        return ufunc.at(a, key, *values)
    writes.check_writeable(a)
    where = indexing.locate(a, indices)
    others = [np.broadcast_to(_narrowed(operand, a.dtype), where.shape) for operand in operands]
    loop = ufunc.resolve_dtypes((a.dtype, *(other.dtype for other in others), None))
    # One loop does every step if the target holds its results, but for the rounding of a float.
    uniform = ufunc.nin == 2 and len(set(loop)) == 1 and _holds(a.dtype, loop[0], ufunc)
    if uniform and (ufunc is np.add or ufunc is np.subtract) and a.dtype.kind != "b":
        terms = as_tensor(others[0], a.dtype)
        return indexing.write_at(a, where, terms if ufunc is np.add else -terms, add=True)
    where = np.ravel(where if isinstance(where, Tensor) else beside(where, a))
    old, others = np.ravel(a[indices]), [np.ravel(other) for other in others]
    if uniform and ufunc in ufuncs.UFUNCS:
        # Each address gets a run of its old value, then its operands. The last write wins.
        order, starts, where = host.call(_by_address, where)
        terms = np.concatenate([old, others[0]], dtype=loop[0], casting="unsafe")[order]
        new = running(ufunc, terms, starts)
    else:
        new = _in_rounds(ufunc, where, old, others)
    return indexing.write_at(a, where, as_tensor(new, a.dtype), add=False)


def _narrowed(operand: Array, target: DType) -> Tensor:
    """An operand of `at`. A Python number takes the target's dtype if that can hold it."""
    if type(operand) is int and target.kind in "iu":
        fits = np.iinfo(target).min <= operand <= np.iinfo(target).max
    else:
        fits = type(operand) in (int, float) and is_inexact(target)
    return as_tensor(operand, target if fits else None)


def _holds(target: DType, loop: DType, ufunc: np.ufunc) -> bool:
    wraps = ufunc in (np.add, np.subtract, np.multiply) and {target.kind, loop.kind} <= {"i", "u"}
    return target == loop or wraps or (is_inexact(target) and target.kind == loop.kind)


def _by_address(where: Any) -> tuple[Any, Any, Any]:
    twice = np.concatenate([where, where])
    order = np.argsort(twice, kind="stable")
    return order, order < where.size, twice[order]


def _repeats(where: Any) -> tuple[Any, Any, Any]:
    """For each address, the place of its first use and how often it came before; the most uses."""
    _, firsts, group, counts = np.unique(where, True, True, True)
    earlier = np.empty(where.size, np.intp)
    earlier[np.argsort(group, kind="stable")] = np.arange(where.size)
    return firsts[group], earlier - (np.cumsum(counts) - counts)[group], counts.max(initial=0)


def _in_rounds(ufunc: np.ufunc, where: Array, old: Array, others: list[Array]) -> Any:
    """Apply any ufunc once a round to each address that has uses left, casting back each time."""
    slots, earlier, rounds = host.call(_repeats, where)
    state = old.copy()
    for turn in range(int(rounds)):
        due = host.call(np.flatnonzero, earlier == turn)
        state[slots[due]] = ufunc(state[slots[due]], *(other[due] for other in others))
    return state[slots]
