"""Elementwise functions that are not one ufunc row."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import elementwise, host, views
from duckgrad.core.tensor import ARRAY, SCALAR, Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import applying
from duckgrad.dispatch.operands import as_tensor, inexact, promote, promotion_type, result_type
from duckgrad.dispatch.overrides import composite
from duckgrad.dispatch.ufuncs import with_keywords
from duckgrad.dtypes import bounds, is_inexact
from duckgrad.functions.arguments import copy_of
from duckgrad.functions.gaps import about_to_skip
from duckgrad.primitives import piecewise, series, ufuncs


@composite(np.where, direct=False)
def where(condition: Array, /, *choices: Array) -> Any:
    if not choices:
        return host.call(np.nonzero, as_tensor(condition))
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    chosen = applying.elementwise(elementwise.select, (condition, *choices))
    chosen._kind = ARRAY  # unlike a ufunc, it never gives a scalar
    return chosen


@composite(np.select)
def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if not len(condlist):
        raise ValueError("select with an empty condition list is not possible")
    conditions = [as_tensor(condition) for condition in condlist]
    for k, condition in enumerate(conditions):
        if condition.dtype.kind != "b":
            raise TypeError(f"invalid entry {k} in condlist: should be boolean ndarray")
    *choices, result = promote(*choicelist, default)
    for condition, choice in zip(conditions[::-1], choices[::-1]):
        result = where(condition, choice, result)
    return result


@composite(np.piecewise, direct=False)
def piecewise_(x: Array, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    x, conditions = as_tensor(x), as_tensor(condlist, bool)
    single = not conditions.ndim or (conditions.ndim == 1 and x.ndim > 0)
    masks: list[Array] = [conditions] if single else list(conditions)
    if len(masks) == len(funclist) - 1:
        masks.append(~(conditions if single else conditions.any(0)))
    elif (n := len(masks)) != len(funclist):
        raise ValueError(f"with {n} condition(s), either {n} or {n + 1} functions are expected")
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist):
        if not callable(piece):
            result[mask] = piece
        elif (chosen := x[mask]).size:  # a function sees only its own elements, and may mix them
            result[mask] = piece(chosen, *args, **kw)
    return result


@composite(np.clip, direct=False)
def clip(a: Array, *args: Any, **keywords: Any) -> Array:
    for name, value in zip(("a_min", "a_max", "out"), args):
        keywords[name] = value
    names = ("a_min", "a_max") if keywords.keys() & {"a_min", "a_max"} else ("min", "max")
    if names[0] == "a_min" and not keywords.keys() >= set(names):
        raise TypeError("clip() needs both of a_min and a_max; pass None for no limit")
    limits = [keywords.pop(name, None) for name in names]
    if keywords.keys() & {"min", "max"}:
        raise ValueError("clip() takes either a_min and a_max, or min and max, but not both")
    a, out = as_tensor(a), keywords.pop("out", None)
    if a.dtype.kind in "iu":  # a Python integer beyond the dtype's range limits nothing
        for k, (beyond, end) in enumerate(zip((operator.le, operator.ge), bounds(a.dtype))):
            if type(limits[k]) is int and beyond(limits[k], end):
                limits[k] = None
    dtype = result_type(a, *(limit for limit in limits if limit is not None))
    limits = [dtype.type(end) if x is None else x for x, end in zip(limits, bounds(dtype))]
    targets = out if out is None or isinstance(out, tuple) else (out,)
    return with_keywords(piecewise.CLIP, (a, *limits), out=targets, **keywords)


@composite(np.nan_to_num, direct=False)
def nan_to_num(
    x: Array,
    copy: bool | None = True,
    nan: Array = 0.0,
    posinf: Array = None,
    neginf: Array = None,
) -> Array:
    x = as_tensor(x)
    if not is_inexact(x.dtype):
        return (x.copy("K") if copy_of(copy) else x) if x.ndim else x[()]
    about_to_skip(x)
    limits = np.finfo(x.dtype)
    fills = (
        nan,
        limits.min if neginf is None else neginf,
        limits.max if posinf is None else posinf,
    )
    nan, neginf, posinf = (replacement(fill, x.shape, limits.dtype) for fill in fills)
    if x.dtype.kind == "c":
        parts = (piecewise.nan_to_num(part, nan, posinf, neginf) for part in (x.real, x.imag))
        result = piecewise.from_parts(*parts)
    else:
        result = piecewise.nan_to_num(x, nan, posinf, neginf)
    if copy_of(copy) or x._kind >= SCALAR:
        return result
    x[...] = result
    return x if x.ndim else result


def replacement(value: Array, shape: tuple[int, ...], dtype: Any) -> Tensor:
    """`value` in `dtype`, if it can stand in for elements of an array of this shape and dtype."""
    t = as_tensor(value, dtype if type(value) in (int, float) else None)
    if not np.can_cast(t.dtype, dtype, "same_kind"):
        raise TypeError(f"A value of dtype {t.dtype} cannot replace elements of dtype {dtype}.")
    while t.ndim > len(shape) and t.shape[0] == 1:  # as in an assignment
        t = t[0]
    if t.ndim and np.broadcast_shapes(t.shape, shape) != shape:
        raise ValueError(f"Values of shape {t.shape} cannot replace elements of shape {shape}.")
    return as_tensor(t, dtype)


def _in_loop(ufunc: np.ufunc, *args: Array) -> list[Tensor]:
    """The operands in the dtypes that NumPy computes `ufunc` in."""
    dtypes = ufunc.resolve_dtypes((*map(promotion_type, args), *(None,) * ufunc.nout))
    return [as_tensor(arg, dtype) for arg, dtype in zip(args, dtypes)]


@composite(np.round, np.around)
def round_(a: Array, decimals: int = 0, out: None = None) -> Array:
    a, decimals = as_tensor(a), operator.index(decimals)
    if a.dtype.kind in "iu" and decimals >= 0:
        return +a
    if not decimals:
        return np.rint(a)
    if a.dtype.kind == "b":
        raise TypeError("Booleans cannot be rounded to decimals; convert them to a number first.")
    if a.dtype.kind == "c":
        return piecewise.from_parts(round_(a.real, decimals), round_(a.imag, decimals))
    scale = 10.0 ** abs(decimals) if abs(decimals) <= 308 else math.inf
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return as_tensor(rounded, a.dtype)


@composite(np.fix, direct=False)
def fix(x: Array, out: None = None) -> Array:
    return np.trunc(as_tensor(x))


@composite(np.divmod, direct=False)
def divmod_(x: Array, y: Array, /) -> tuple[Array, Array]:
    x, y = _in_loop(np.divmod, x, y)
    return x // y, x % y


@composite(np.modf, direct=False)
def modf(x: Array, /) -> tuple[Array, Array]:
    (x,) = _in_loop(np.modf, x)
    return np.fmod(where(np.isinf(x), np.copysign(0, x), x), 1), np.trunc(x)


@composite(np.frexp, direct=False)
def frexp(x: Array, /) -> tuple[Array, Array]:
    (x,) = _in_loop(np.frexp, x)
    exponent = host.call_steady(np.frexp, x.detach())[1]
    return np.ldexp(x, -exponent), exponent


@composite(np.sinc, direct=False)
def sinc(x: Array) -> Array:
    return series.sinc(0)(inexact(x))


@composite(np.i0, direct=False)
def i0(x: Array) -> Array:
    if (x := inexact(x)).dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    return series.i0(0)(x)


@composite(np.conjugate, direct=False)
def conjugate(x: Array, /) -> Array:
    x = as_tensor(x)
    return ufuncs.conjugate(x) if x.dtype.kind == "c" else +_in_loop(np.conjugate, x)[0]


@composite(np.sign, direct=False)
def sign(x: Array, /) -> Array:
    x = as_tensor(x)
    return x / np.where(x == 0, 1, abs(x)) if x.dtype.kind == "c" else ufuncs.sign(x)


def _read_only(part: Array) -> Tensor:
    """A part of a complex tensor is a copy, so a write to it is refused rather than lost."""
    return views.restride(part, views.geometry_of(part), False) if part.ndim else part


@composite(np.real, direct=False)
def real(val: Array) -> Tensor:
    z = as_tensor(val)
    return _read_only(ufuncs.real(z)) if z.dtype.kind == "c" else z


@composite(np.imag, direct=False)
def imag(val: Array) -> Tensor:
    z = as_tensor(val)
    return _read_only(ufuncs.imag(z) if z.dtype.kind == "c" else np.zeros_like(z))


@composite(np.angle, direct=False)
def angle(z: Array, deg: bool = False) -> Array:
    z = as_tensor(z)
    radians = ufuncs.angle(z) if z.dtype.kind == "c" else np.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians


@composite(np.real_if_close, direct=False)
def real_if_close(a: Array, tol: float = 100) -> Array:
    a = as_tensor(a)
    if a.dtype.kind != "c":
        return a
    limit = np.finfo(a.dtype).eps * tol if tol > 1 else tol
    return a.real if np.all(abs(a.imag) < limit) else a  # the dtype depends on the values
