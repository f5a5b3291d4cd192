"""The shortcuts for NumPy's commonest functions; see `duckgrad.dispatch.shortcuts`."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from duckgrad import floating
from duckgrad.core.devices import LARGE
from duckgrad.core.elementwise import has_nan, select
from duckgrad.core.modes import DEFAULT, current
from duckgrad.core.nodes import Pull
from duckgrad.core.primitive import Primitive
from duckgrad.core.tensor import ARRAY, WEAK, Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.shortcuts import FUNCTIONS, arithmetic, binary
from duckgrad.dispatch.shortcuts.recording import SMALL, converted, result, unboxed
from duckgrad.dtypes import BOOL, DType, Shape
from duckgrad.levels.tape import Taped
from duckgrad.primitives import joins, matrix_product, reductions


def _float_dtype(args: Sequence[object]) -> DType | None:
    """Return the dtype of the first tensor, if that is a float array's and no mode is set."""
    for arg in args:
        if type(arg) is Tensor:
            dtype = arg._cell.value.dtype
            fits = dtype.char in "fd" and arg._kind != WEAK and current() is DEFAULT
            return dtype if fits else None
    return None


def _computed(function: Callable[..., Array], *args: object) -> Array:
    """Do `floating.run`, but sooner if there is no error to report."""
    try:
        return floating.strict().run(function, *args)
    except FloatingPointError:
        return floating.run(function, *args)


def _reduce(
    primitive: Primitive,
    ufunc: np.ufunc,
    a: Any = None,
    axis: Any = None,
    *others: object,
    keepdims: object = False,
    **more: object,
) -> Tensor | None:
    """Sum, or find an extremum, over one axis or over all."""
    if others or more or type(keepdims) is not bool or (dtype := _float_dtype((a,))) is None:
        return None
    x, box = unboxed(a, primitive.keeps, any_order=True)
    if x is None or not x.size:
        return None
    if axis is None:
        axes = tuple(range(x.ndim))
    elif type(axis) is int and -x.ndim <= axis < x.ndim:
        axes = (axis % x.ndim,)
    else:
        return None
    params: dict[str, Any] = {"axes": axes, "keepdims": keepdims}
    if ufunc is np.add:
        params["dtype"] = dtype
        out = _computed(ufunc.reduce, x, axes, None, None, keepdims)
    else:
        out = floating.run(primitive.value, x, **params)
    pulls = _reduction_pulls(primitive, x.shape, axes, keepdims)
    return result(primitive, ((x, box),), out, pulls, x.size <= SMALL, params)


@lru_cache(1024)
def _reduction_pulls(
    primitive: Primitive, shape: Shape, axes: Shape, keepdims: bool
) -> Sequence[Pull]:
    kept = reductions.reduced_shape(shape, axes)

    def stretched(g: Array, saved: Array, out: Array) -> Array:
        filled = np.empty(shape, g.dtype)
        filled[...] = g.reshape(kept) if g.shape else g
        return filled

    def to_winners(g: Array, saved: Array, out: Array) -> Array:
        wins = saved[0] == out.reshape(kept)
        if np.count_nonzero(wins) == out.size and not has_nan(out):  # there is no tie
            return np.where(wins, g.reshape(kept), 0)
        assert primitive.vjp is not None
        return primitive.vjp(g, (True,), out, saved[0], axes=axes, keepdims=keepdims)[0]

    return (to_winners if primitive.keeps else stretched,)


_sum = partial(_reduce, reductions.total, np.add)


def _mean(a: Any = None, *args: object, **kwargs: object) -> Tensor | None:
    total = _sum(a, *args, **kwargs)
    return None if total is None else binary(np.divide, total, a.size // total.size)


def _records(x: object) -> bool:
    return type(x) is Tensor and type(x._cell.value) is Taped


def _product(
    multiply: Callable[..., Array], a: Any = None, b: Any = None, *others: object, **more: object
) -> Tensor | None:
    """Multiply vectors and matrices."""
    if others or more or (dtype := _float_dtype((a, b))) is None:
        return None
    # Each operand is needed only for the other's cotangent.
    operands = converted(a, dtype, _records(b), True), converted(b, dtype, _records(a), True)
    (x, _), (y, _) = operands
    if x is None or y is None or not (0 < x.ndim < 3 and 0 < y.ndim < 3):
        return None
    depth = len(y)
    if x.shape[-1] != depth or not 0 < x.size * y.size < depth * matrix_product.SHARED_PRODUCT:
        return None
    out = _computed(multiply, x, y)
    return result(matrix_product.dot, operands, out, (_left_pull, _right_pull), out.size <= SMALL)


def _left_pull(g: Array, saved: Array, out: Array) -> Array:
    b = saved[1]
    part = g.dot(b.T) if b.ndim == 2 else g[..., None] * b
    return _repaired(0, g, saved) if has_nan(part) else part


def _right_pull(g: Array, saved: Array, out: Array) -> Array:
    a = saved[0]
    part = a.T.dot(g) if a.ndim == 2 else np.multiply.outer(a, g)
    return _repaired(1, g, saved) if has_nan(part) else part


def _repaired(k: int, g: Array, saved: Array) -> Array:
    """Return the cotangent of a product's operand `k`, under the zero rule."""
    assert matrix_product.dot.vjp is not None
    return matrix_product.dot.vjp(g, (k == 0, k == 1), None, *saved)[k]


def _joined(
    join: Callable[..., Array],
    primitive: Primitive,
    arrays: Any = None,
    axis: object = 0,
    *others: object,
    **more: object,
) -> Tensor | None:
    """Concatenate or stack arrays of one float dtype."""
    if others or more or type(axis) is not int or type(arrays) not in (list, tuple):
        return None
    if (dtype := _float_dtype(arrays)) is None:
        return None
    operands = []
    for part in arrays:
        if type(part) in (int, float) and dtype.char != "d":  # it counts as a float64 array
            return None
        operands.append(operand := converted(part, dtype, False))
        if operand[0] is None:
            return None
    parts = [x for x, _ in operands]
    try:
        out = join(parts, axis)
    except ValueError:
        return None
    axis %= out.ndim
    lengths = None if primitive is joins.stack else tuple([x.shape[axis] for x in parts])
    return result(
        primitive,
        operands,
        out,
        _join_pulls(axis, lengths or len(parts)),
        out.size <= SMALL,
        {"axis": axis},
    )


@lru_cache(256)
def _join_pulls(axis: int, lengths: tuple[int, ...] | int) -> Sequence[Pull]:
    """Return the pulls of parts with these `lengths`, or of so many that were stacked."""

    def pull(key: tuple[int | slice, ...], g: Array, saved: Array, out: Array) -> Array:
        return g[key]

    places: Sequence[int | slice]
    if isinstance(lengths, int):
        places = range(lengths)
    else:
        places = [slice(*ends) for ends in itertools.pairwise((0, *itertools.accumulate(lengths)))]
    return [partial(pull, (*[slice(None)] * axis, place)) for place in places]


def _where(condition: Any = None, *choices: object, **more: object) -> Tensor | None:
    if more or len(choices) != 2 or (dtype := _float_dtype(choices)) is None:
        return None
    if type(condition) is not Tensor and type(condition) is not np.ndarray:
        return None
    operands = [converted(condition, BOOL, True), *[converted(x, dtype, False) for x in choices]]
    args = [x for x, _ in operands]
    if any(x is None for x in args):
        return None
    if math.prod({x.shape: x.size for x in args}.values()) >= LARGE:
        return None
    if (found := result(select, operands, np.where(*args), _SELECT_PULLS, False)) is not None:
        found._kind = ARRAY  # unlike a ufunc, it never gives a scalar
    return found


_SELECT_PULLS: Sequence[Pull] = (
    None,
    lambda g, saved, out: np.where(saved[0], g, 0),
    lambda g, saved, out: np.where(saved[0], 0, g),
)

arithmetic.PRODUCTS[np.matmul] = partial(_product, np.matmul)
FUNCTIONS |= {
    np.sum: _sum,
    np.mean: _mean,
    **dict.fromkeys((np.max, np.amax, "max"), partial(_reduce, reductions.greatest, np.maximum)),
    **dict.fromkeys((np.min, np.amin, "min"), partial(_reduce, reductions.least, np.minimum)),
    np.dot: partial(_product, np.dot),
    np.concatenate: partial(_joined, np.concatenate, joins.concatenate),
    np.stack: partial(_joined, np.stack, joins.stack),
    np.where: _where,
}
