"""Reductions over axes, and running sums and products along one."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import devices, regions
from duckgrad.core.devices import LARGE
from duckgrad.core.elementwise import chain, conjugated, times
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive, Rule, Selection, linear, same_spec, with_batch
from duckgrad.core.values import Array
from duckgrad.dtypes import INT64, DType, Shape, Spec, bounds, real_dtype
from duckgrad.geometry import contiguous
from duckgrad.primitives.matrix_product import may_have_erred

Axes = tuple[int, ...]


def reduced_shape(shape: Shape, axes: Axes, keepdims: bool = True) -> Shape:
    return tuple(1 if k in axes else n for k, n in enumerate(shape) if keepdims or k not in axes)


def _infer(x: Array, *, axes: Axes, keepdims: bool, dtype: DType | None = None) -> Spec:
    return Spec(reduced_shape(x.shape, axes, keepdims), x.dtype if dtype is None else dtype)


def _kept(reduced: Array, x: Array, axes: Axes) -> Array:
    """A result or its cotangent, with the reduced axes at length one."""
    shape = reduced_shape(x.shape, axes)
    return reduced if reduced.shape in (shape, ()) else np.reshape(reduced, shape)


def _stretched(g: Array, x: Array, *, axes: Axes, **_: Any) -> Array:
    region = contiguous(reduced_shape(x.shape, axes)).broadcast(x.shape)
    return regions.view(g, region=region)


def _batch(primitive: Primitive, x: Array, axes: Axes, params: dict[str, Any]) -> Array:
    return primitive(x, axes=tuple(axis + 1 for axis in axes), **params)


def _by_kernel(primitive: Primitive, x: Any, **params: Any) -> Any:
    """The reduction of many short rows, or None. NumPy does that slowly, in a kernel's order."""
    if x.size < 4 * LARGE or params["axes"] != (x.ndim - 1,) or x.shape[-1] >= 8:
        return None
    suits = (
        x.flags.c_contiguous and x.dtype.char in "fd" and x.dtype == params.get("dtype", x.dtype)
    )
    return devices.get("cpu").evaluate(primitive, (x,), params) if suits else None


def _sum(x: Any, *, axes: Axes, keepdims: Any, dtype: DType) -> Any:
    if (
        found := _by_kernel(total, x, axes=axes, keepdims=keepdims, dtype=dtype)
    ) is not None and not may_have_erred(found, x):
        return found
    if x.dtype.kind == "b" and dtype.kind != "b" and x.size > 4096:  # a count needs no wide cast
        if len(axes) == x.ndim:
            return np.full((1,) * x.ndim * keepdims, np.count_nonzero(x)).astype(dtype)[()]
        if math.prod(x.shape[k] for k in axes) < 2**16:
            return np.add.reduce(x, axes, np.uint16, keepdims=keepdims).astype(dtype)
    return np.add.reduce(x, axes, dtype, keepdims=keepdims)


#: ``total(x, axes=, keepdims=, dtype=)``. Here and below, `axes` are sorted and not negative.
total: Primitive = linear(
    "sum",
    _sum,
    transpose=_stretched,
    batch=lambda batched, x, *, axes, **params: _batch(total, x, axes, params),
    infer=_infer,
)
total.reduces = True


def _reduction(name: str, value: Rule, slopes: Rule) -> Primitive:
    """A reduction for which ``slopes(x, out, axes)`` gives the factors of ∂out/∂x, small first."""

    def jvp(
        tangents: Sequence[Array], out: Array, x: Array, *, axes: Axes, keepdims: bool
    ) -> Array:
        terms = functools.reduce(chain, slopes(x, _kept(out, x, axes), axes), tangents[0])
        return total(terms, axes=axes, keepdims=keepdims, dtype=x.dtype)

    def vjp(
        g: Array, wanted: Selection, out: Array, x: Array, *, axes: Axes, keepdims: bool
    ) -> Any:
        factors = map(conjugated, slopes(x, _kept(out, x, axes), axes))
        return (functools.reduce(chain, factors, _kept(g, x, axes)),)

    def batch(batched: Selection, x: Array, *, axes: Axes, **params: Any) -> Array:
        return _batch(primitive, x, axes, params)

    primitive = Primitive(name, value, _infer, jvp, vjp, batch)
    return primitive


def _winners(x: Array, out: Array, axes: Axes) -> tuple[Array, Array]:
    """Ties share equally. A NaN beats every number."""
    wins = (x == out) | np.isnan(x)
    dtype = real_dtype(x.dtype)
    count = total(wins, axes=axes, keepdims=True, dtype=np.promote_types(dtype, np.float32))
    return (1 / count).astype(dtype), wins


def _extremum(name: str, ufunc: np.ufunc, end: int) -> Primitive:
    def value(x: Any, *, axes: Axes, keepdims: bool) -> Any:
        if (found := _by_kernel(primitive, x, axes=axes, keepdims=keepdims)) is not None:
            return found
        start = {} if x.size else {"initial": bounds(x.dtype)[end]}
        return ufunc.reduce(x, axes, keepdims=keepdims, **start)

    primitive = _reduction(name, value, _winners)
    primitive.reduces = True
    return primitive


#: ``greatest(x, axes=, keepdims=)``; over no elements, the least value of the dtype.
greatest = _extremum("max", np.maximum, 0)
least = _extremum("min", np.minimum, 1)


def shifted(x: Array, axis: int, fill: float) -> Array:
    """`x` moved one place towards the end of `axis`, with `fill` first."""
    lead = (slice(None),) * axis
    first = regions.filled(x[(*lead, slice(1))], fill, x)
    return np.concatenate([first, x[(*lead, slice(-1))]], axis)


def _others(x: Array, axes: Axes) -> Array:
    """The product of the other elements, with no division, so that it is right at zeros."""
    order = [k for k in range(x.ndim) if k not in axes] + list(axes)
    moved = np.transpose(x, order)
    last = x.ndim - len(axes)
    flat = np.reshape(moved, (*moved.shape[:last], math.prod(moved.shape[last:])))
    before = cumprod(shifted(flat, last, 1), axis=last)
    after = np.flip(cumprod(shifted(np.flip(flat, last), last, 1), axis=last), last)
    return np.transpose(np.reshape(times(before, after), moved.shape), np.argsort(order).tolist())


product = _reduction(
    "prod",
    lambda x, *, axes, keepdims: np.multiply.reduce(x, axes, x.dtype, keepdims=keepdims),
    lambda x, out, axes: (_others(x, axes),),
)


def _position(name: str, function: Rule) -> Primitive:
    primitive: Primitive = Primitive(
        name,
        lambda x, *, axis: function(x, axis, keepdims=True),
        lambda x, *, axis: Spec(reduced_shape(x.shape, (axis,)), INT64),
        batch=lambda batched, x, *, axis: primitive(x, axis=axis + 1),
    )
    return primitive


#: ``argmax(x, axis=)``, which keeps the axis. It must not be empty.
argmax = _position("argmax", np.argmax)
argmin = _position("argmin", np.argmin)


def _cumsum(x: Any, *, axis: int) -> Any:
    if x.size >= 4 * LARGE and x.dtype.char in "fd":  # the native code gives NumPy's bits
        found: Any = devices.cpu().evaluate(cumsum, (x,), {"axis": axis})
        ends = None if found is None else np.take(found, -1, axis)
        if ends is not None and (
            np.isfinite(ends).all() or not may_have_erred(found, x.swapaxes(axis, -1))
        ):
            return found
    return np.add.accumulate(x, axis, x.dtype)


#: ``cumsum(x, axis=)``, in the dtype of `x`.
cumsum: Primitive = linear(
    "cumsum",
    _cumsum,
    transpose=lambda g, x, *, axis: np.flip(cumsum(np.flip(g, axis), axis=axis), axis),
    batch=lambda batched, x, *, axis: cumsum(x, axis=axis + 1),
    infer=same_spec,
)


def _recur(a: Any, b: Any, *, axis: int, ieee: bool) -> Any:
    """Odd-even reduction: O(n) work in O(log n) array operations."""
    product = np.multiply if ieee else times.value

    def solve(a: Any, b: Any) -> Any:
        y = b.copy()
        if len(y) > 1:
            pairs = len(y) // 2 * 2
            merged = product(a[1::2], a[:pairs:2]), product(a[1::2], b[:pairs:2]) + b[1::2]
            y[1::2] = solve(*merged)
            y[2::2] += product(a[2::2], y[1:-1:2])
        return y

    with np.errstate(all="ignore"):
        return np.moveaxis(solve(np.moveaxis(a, axis, 0), np.moveaxis(b, axis, 0)), 0, axis)


def recurrence_back(a: Array, g: Array, axis: int) -> Array:
    """The transpose in `b`: z[i] = g[i] + conj(a[i + 1]) z[i + 1]."""
    later = shifted(np.flip(conjugated(a), axis), axis, 0)
    return np.flip(recurrence(later, np.flip(g, axis), axis), axis)


def _recur_jvp(tangents: Sequence[Array], out: Array, a: Array, b: Array, **params: Any) -> Array:
    da, db = tangents
    if da is not None:
        term = chain(shifted(out, params["axis"], 0), da)
        db = term if db is None else db + term
    return recur(a, db, **params)


def _recur_vjp(
    g: Array, wanted: Selection, out: Array, a: Array, b: Array, *, axis: int, **_: Any
) -> Any:
    z = recurrence_back(a, g, axis)
    return chain(z, conjugated(shifted(out, axis, 0))) if wanted[0] else None, z


#: y[i] = a[i] y[i - 1] + b[i] along `axis`: the chain rule through a running product.
recur: Primitive = Primitive(
    "recur",
    _recur,
    same_spec,
    _recur_jvp,
    _recur_vjp,
    lambda batched, *args, axis, ieee: recur(*with_batch(batched, args), axis=axis + 1, ieee=ieee),
)


def recurrence(a: Array, b: Array, axis: int) -> Array:
    return recur(a, b, axis=axis, ieee=current().ieee)


#: ``cumprod(x, axis=)``, in the dtype of `x`.
cumprod: Primitive = Primitive(
    "cumprod",
    lambda x, *, axis: np.multiply.accumulate(x, axis, x.dtype),
    same_spec,
    lambda tangents, out, x, *, axis: recurrence(
        x, chain(tangents[0], shifted(out, axis, 1)), axis
    ),
    lambda g, wanted, out, x, *, axis: (
        chain(recurrence_back(x, g, axis), conjugated(shifted(out, axis, 1))),
    ),
    lambda batched, x, *, axis: cumprod(x, axis=axis + 1),
)
