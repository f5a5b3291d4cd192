"""Sums, products, extrema and their positions, and running sums and products."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckgrad.core import regions, views
from duckgrad.core.elementwise import select
from duckgrad.core.primitive import Primitive
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, result_type
from duckgrad.dispatch.overrides import F, composite, store
from duckgrad.dispatch.ufuncs import mask_of
from duckgrad.dtypes import BOOL, INT64, DType, Spec, bounds, supported
from duckgrad.functions.arguments import Axis, axes_of
from duckgrad.primitives import reductions

_WIDENED = {"b": INT64, "i": INT64, "u": np.dtype(np.uint64)}
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)


def _accumulator(a: Tensor, dtype: Any) -> DType:
    """The dtype of a sum or product."""
    return _WIDENED.get(a.dtype.kind, a.dtype) if dtype is None else supported(dtype)


def accumulating(function: Any) -> Callable[[F], F]:
    """`composite`, for a function whose `out` widens the dtype that it accumulates in.

    As in NumPy, the result is then cast to `out` whatever that loses.
    """

    def register(implementation: F) -> F:
        signature = inspect.signature(implementation)
        position = list(signature.parameters).index("out")

        @composite(function, direct=False)
        def with_out(*args: Any, **kwargs: Any) -> Array:
            if len(args) <= position and "out" not in kwargs:
                return implementation(*args, **kwargs)
            call = signature.bind(*args, **kwargs)
            if (out := call.arguments["out"]) is None:
                return implementation(*args, **kwargs)
            (out,) = out if isinstance(out, tuple) else (out,)
            ufunc, a = args[:2] if isinstance(call.args[0], np.ufunc) else (None, call.args[0])
            if call.arguments.get("dtype") is None and ufunc not in _LOGICAL:
                call.arguments["dtype"] = result_type(as_tensor(a), out)
            return store(out, implementation(*call.args, **call.kwargs), "unsafe")

        return implementation

    return register


def included(a: Tensor, where: Array) -> Array:
    """The keyword `where` as a mask in the shape of `a`, or True."""
    return where if where is True else np.broadcast_to(mask_of(where), a.shape)


def masked(a: Tensor, where: Array, fill: Any) -> Array:
    """`a`, with `fill` in the places that `where` leaves out."""
    return a if where is True else select(included(a, where), a, a.dtype.type(fill))


def start_of(initial: Array, dtype: DType) -> Tensor:
    """The keyword `initial`, as a scalar of the result's dtype."""
    start = as_tensor(initial, dtype)
    if start.ndim:
        raise ValueError(f"initial= must be a scalar, not an array of shape {start.shape}")
    return start


@accumulating(np.sum)
def sum_(
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    a = as_tensor(a)
    dtype = _accumulator(a, dtype)
    terms = masked(a, where, 0)
    if dtype != a.dtype and not np.can_cast(a.dtype, dtype):
        terms = as_tensor(terms, dtype)
    axes = axes_of(axis, a.ndim)
    found = reductions.total(terms, axes=axes, keepdims=bool(keepdims), dtype=dtype)
    return found if initial is None else start_of(initial, dtype) + found


@accumulating(np.prod)
def prod(
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    a = as_tensor(a)
    factors = as_tensor(masked(a, where, 1), _accumulator(a, dtype))
    found = reductions.product(factors, axes=axes_of(axis, a.ndim), keepdims=bool(keepdims))
    return found if initial is None else start_of(initial, found.dtype) * found


def check_start(name: str, a: Tensor, axis: Axis, initial: Array, where: Array) -> None:
    """Raise as NumPy does if an operation with no identity may have nothing to start from."""
    if initial is not None:
        return
    if where is not True:
        raise ValueError(
            f"reduction operation '{name}' does not have an identity, "
            "so to use a where mask one has to specify 'initial'"
        )
    if 0 in a.shape and any(a.shape[k] == 0 for k in axes_of(axis, a.ndim)):
        raise ValueError(f"zero-size array to reduction operation {name} which has no identity")


def _extremum(primitive: Primitive, ufunc: np.ufunc, end: int, *, has_identity: bool) -> Any:
    def extremum(
        a: Array,
        axis: Axis = None,
        out: None = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        a = as_tensor(a)
        if not has_identity or where is not True:
            check_start(ufunc.__name__, a, axis, initial, where)
        if where is not True:
            a = masked(a, where, bounds(a.dtype)[end])
        found = primitive(a, axes=axes_of(axis, a.ndim), keepdims=bool(keepdims))
        return found if initial is None else ufunc(start_of(initial, a.dtype), found)

    return extremum


max_ = composite(np.max, np.amax, direct=False)(
    _extremum(reductions.greatest, np.maximum, 0, has_identity=False)
)
min_ = composite(np.min, np.amin, direct=False)(
    _extremum(reductions.least, np.minimum, 1, has_identity=False)
)
composite("max", direct=False)(_extremum(reductions.greatest, np.maximum, 0, has_identity=True))
composite("min", direct=False)(_extremum(reductions.least, np.minimum, 1, has_identity=True))


@composite(np.ptp)
def ptp(a: Array, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array:
    return max_(a, axis, keepdims=keepdims) - min_(a, axis, keepdims=keepdims)


def _quantifier(primitive: Primitive, identity: bool) -> Any:
    def quantifier(
        a: Array,
        axis: Axis = None,
        out: None = None,
        keepdims: bool = False,
        *,
        where: Array = True,
    ) -> Array:
        truths = masked(as_tensor(as_tensor(a), BOOL), where, identity)
        return primitive(truths, axes=axes_of(axis, truths.ndim), keepdims=bool(keepdims))

    return quantifier


all_ = composite(np.all, direct=False)(_quantifier(reductions.least, True))
any_ = composite(np.any, direct=False)(_quantifier(reductions.greatest, False))


@composite(np.count_nonzero, direct=False)
def count_nonzero(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return sum_(as_tensor(as_tensor(a), BOOL), axis, keepdims=keepdims)


def _with_axis(a: Array, axis: int | None) -> tuple[Tensor, int]:
    """The operand and axis of a function for which no axis means the flattened array."""
    t = as_tensor(a)
    if axis is None or not t.ndim:
        t = views.reshape(t, (t.size,))
    return t, normalize_axis_index(0 if axis is None else axis, t.ndim)


def _position(primitive: Primitive) -> Any:
    def position(
        a: Array, axis: int | None = None, out: None = None, *, keepdims: bool = False
    ) -> Tensor:
        a = as_tensor(a)
        rows, k = _with_axis(a, axis)
        if not rows.shape[k]:
            raise ValueError(f"attempt to get {primitive.name} of an empty sequence")
        shape = reductions.reduced_shape(a.shape, axes_of(axis, a.ndim), keepdims)
        found = views.reshape(primitive(rows, axis=k), shape)
        return found if shape else found[()]

    return position


argmax = composite(np.argmax, direct=False)(_position(reductions.argmax))
argmin = composite(np.argmin, direct=False)(_position(reductions.argmin))


@accumulating(np.cumsum)
def cumsum(a: Array, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    a, axis = _with_axis(a, axis)
    return reductions.cumsum(as_tensor(a, _accumulator(a, dtype)), axis=axis)


@accumulating(np.cumprod)
def cumprod(a: Array, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    a, axis = _with_axis(a, axis)
    return reductions.cumprod(as_tensor(a, _accumulator(a, dtype)), axis=axis)


def _cumulative(running: Any, identity: int) -> Any:
    def cumulative(
        x: Array,
        /,
        *,
        axis: int | None = None,
        dtype: Any = None,
        out: None = None,
        include_initial: bool = False,
    ) -> Array:
        x = as_tensor(x)
        if axis is None and x.ndim > 1:
            raise ValueError("For arrays which have more than one dimension `axis` is required.")
        x, axis = _with_axis(x, axis)
        found = running(x, axis, dtype)
        if not include_initial:
            return found
        first = Spec(reductions.reduced_shape(x.shape, (axis,)), found.dtype)
        return np.concatenate([regions.filled(first, identity, x), found], axis)

    return cumulative


accumulating(np.cumulative_sum)(_cumulative(cumsum, 0))
accumulating(np.cumulative_prod)(_cumulative(cumprod, 1))
