"""Calling a ufunc on tensors, with `out`, `where`, `dtype` and the other keywords."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from duckgrad.core import dispatch, elementwise, operands, overrides, tensor, views
from duckgrad.core.levels import Array
from duckgrad.dtypes import supported
from duckgrad.errors import UnsupportedError

if TYPE_CHECKING:
    from duckgrad.core.elementwise import Elementwise
    from duckgrad.core.tensor import Tensor

#: The primitive of each elementwise ufunc. Other ufuncs are in `overrides.FUNCTIONS`.
UFUNCS: dict[np.ufunc, Elementwise] = {}

_COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}


def plain(ufunc: np.ufunc, args: Sequence[Any]) -> Array:
    """``ufunc(*args)``."""
    if ufunc is np.power or ufunc is np.multiply or ufunc is np.square:
        if (found := _power(ufunc, args)) is not None:
            return found
    elif ufunc in _COMPARISONS:
        args = [_comparable(args[0], args[1]), _comparable(args[1], args[0])]
    if (primitive := UFUNCS.get(ufunc)) is None:
        return overrides.call(ufunc, args, {})
    return dispatch.elementwise(primitive, args)


def _power(ufunc: np.ufunc, args: Sequence[Any]) -> Tensor | None:
    """A power that has a better form: a square, of a root perhaps, or a square root."""
    x, y = args[0], args[-1]
    if type(x) is not tensor.Tensor:
        return None
    if ufunc is not np.power:
        return dispatch.square_of_root(x) if x is y else None
    if not isinstance(y, int | float | np.number) or x.dtype.kind not in "fc":
        return None
    if (y != 2 and y != 0.5) or operands.result_type(x, y) != x.dtype:
        return None
    better: Tensor = plain(np.square if y == 2 else np.sqrt, (x,))
    return better


def _comparable(x: Any, other: Any) -> Any:
    """NumPy compares integers with a Python integer that their dtype cannot hold."""
    if type(x) is int and type(other) is tensor.Tensor and other.dtype.kind in "iu":
        limits = np.iinfo(other.dtype)
        if not limits.min <= x <= limits.max:
            return np.inf if x > 0 else -np.inf
    return x


def with_keywords(
    ufunc: np.ufunc,
    args: Sequence[Any],
    *,
    out: Sequence[Array] | None = None,
    where: Any = True,
    casting: Any = "same_kind",
    order: str | None = "K",
    subok: bool = True,
    **keywords: Any,
) -> Any:
    """``ufunc(*args, **keywords)``."""
    if (primitive := UFUNCS.get(ufunc)) is None:
        results = overrides.call(ufunc, args, keywords)
    else:
        dtype, signature = keywords.pop("dtype", None), keywords.pop("signature", None)
        if keywords:
            raise UnsupportedError(
                f"{ufunc.__name__} does not support the keyword {min(keywords)!r}."
            )
        if dtype is not None:
            signature = (*(None,) * ufunc.nin, supported(dtype))
        if where is not True:  # lanes that are left out raise no floating-point errors
            where = mask_of(where)
            args = [a if np.isscalar(a) else _masked(where, a) for a in args]
        if signature is None and casting == "same_kind":
            results = plain(ufunc, args)
        else:
            kinds = (*map(operands.promotion_type, args), None)
            chosen = {} if signature is None else {"signature": signature}
            dtypes = ufunc.resolve_dtypes(kinds, casting=casting, **chosen)
            results = dispatch.elementwise(primitive, args, dtypes)
    results = results if isinstance(results, tuple) else (results,)
    targets = out or (None,) * len(results)
    for target in targets:
        if isinstance(target, tensor.Tensor):
            views.check_writeable(target)
    stored = tuple(
        _deliver(result, target, where, casting, order, ufunc.signature is None)
        for result, target in zip(results, targets)
    )
    return stored if len(stored) > 1 else stored[0]


def mask_of(where: Any) -> Tensor:
    """The keyword `where` as a tensor. Python's numbers count as truth values, as in NumPy."""
    mask = operands.as_tensor(where, None if hasattr(where, "dtype") else bool)
    if mask.dtype.kind != "b":
        raise TypeError(f"where= must be boolean, not {mask.dtype}")
    return mask


def _masked(where: Tensor, arg: Any) -> Tensor:
    if isinstance(arg, tensor.Tensor) and arg._kind == tensor.WEAK:
        return arg
    arg = operands.as_tensor(arg)
    return dispatch.elementwise(elementwise.select, (where, arg, arg.dtype.type(1)))


def _deliver(
    result: Tensor, out: Array, where: Any, casting: Any, order: str | None, broadcasts: bool
) -> Array:
    if out is None:
        if where is not True:
            result = elementwise.select(mask_of(where), result, result.dtype.type(0))
        return result.copy(order) if order in ("C", "F") and result.ndim > 1 else result
    if where is not True and np.can_cast(result.dtype, out.dtype, casting):
        result = elementwise.select(mask_of(where), operands.astype(result, out.dtype), out)
    if broadcasts and result.shape != out.shape:
        result = views.restride(result, views.geometry_of(result).broadcast(out.shape))
    return overrides.store(out, result, casting)
