"""Calling a ufunc on tensors, with `out`, `where`, `dtype` and the other keywords."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from duckgrad.core import elementwise, tensor, views, writes
from duckgrad.core.elementwise import Elementwise
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import applying, libraries, operands, overrides
from duckgrad.dtypes import supported
from duckgrad.errors import UnsupportedError

#: The primitive of each elementwise ufunc. Other ufuncs are in `overrides.FUNCTIONS`.
UFUNCS: dict[np.ufunc, Elementwise] = {}

_COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}


def declare(ufunc: np.ufunc, primitive: Elementwise) -> None:
    """Make `primitive` what `ufunc` does on tensors."""
    UFUNCS[ufunc] = primitive


def recognise(ufunc: np.ufunc) -> None:
    """Declare `ufunc` if it is one of SciPy's that has a primitive."""
    primitive = libraries.SCIPY_UFUNCS.get(ufunc.__name__)
    if primitive is not None and libraries.scipy_ufunc(ufunc.__name__) is ufunc:
        declare(ufunc, primitive)
    parts = libraries.SCIPY_RESULTS.get(ufunc.__name__)
    if parts and libraries.scipy_ufunc(ufunc.__name__) is ufunc:
        overrides.FUNCTIONS.setdefault(ufunc, overrides.Override(partial(_each, parts), True))


def _each(primitives: Sequence[Elementwise], *args: object) -> tuple[Tensor, ...]:
    return tuple(applying.elementwise(primitive, args) for primitive in primitives)


def plain(ufunc: np.ufunc, args: Sequence[object]) -> Array:
    """Compute ``ufunc(*args)``, a call with no keywords."""
    if ufunc is np.power or ufunc is np.multiply or ufunc is np.square:
        if (found := _power(ufunc, args)) is not None:
            return found
    elif ufunc in _COMPARISONS:
        args = [_comparable(args[0], args[1]), _comparable(args[1], args[0])]
    if (primitive := UFUNCS.get(ufunc)) is None:
        return overrides.call(ufunc, args, {})
    return applying.elementwise(primitive, args)


def _power(ufunc: np.ufunc, args: Sequence[object]) -> Tensor | None:
    """Compute a power or ``x * x`` in a better form if it has one, or else return None.

    ``x ** 2`` becomes `np.square` and ``x ** 0.5`` becomes `np.sqrt`. The square of a root goes to
    `applying.square_of_root`.
    """
    x, y = args[0], args[-1]
    if type(x) is not Tensor:
        return None
    if ufunc is not np.power:
        return applying.square_of_root(x) if x is y else None
    if not isinstance(y, int | float | np.number) or x.dtype.kind not in "fc":
        return None
    if (y != 2 and y != 0.5) or operands.result_type(x, y) != x.dtype:
        return None
    better: Tensor = plain(np.square if y == 2 else np.sqrt, (x,))
    return better


def _comparable(x: object, other: object) -> object:
    """Return `x`, or ±inf if it is a Python integer beyond the integer dtype of `other`.

    NumPy compares with such an integer, so it must not be cast to that dtype.
    """
    if type(x) is int and type(other) is Tensor and other.dtype.kind in "iu":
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
    """Compute ``ufunc(*args)`` under the keywords of a ufunc, as NumPy defines them."""
    letter = "K" if order is None else order.upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if letter == "A":
        letter = "F" if all(_is_fortran(arg) for arg in args) else "C"
    if where is not True:  # lanes that are left out raise no floating-point errors
        where, harmless = mask_of(where), 0 if ufunc is np.arctanh else 1
        args = [arg if np.isscalar(arg) else _masked(where, arg, harmless) for arg in args]
    results = _compute(ufunc, args, casting, **keywords)
    results = results if isinstance(results, tuple) else (results,)
    targets = out or (None,) * len(results)
    # Every target is checked before any is written.
    results = [_fit(ufunc, *pair, where, casting) for pair in zip(results, targets)]
    stored = tuple(
        _laid_out(result, letter) if target is None else overrides.store(target, result, casting)
        for result, target in zip(results, targets)
    )
    return stored if len(stored) > 1 else stored[0]


def _compute(
    ufunc: np.ufunc,
    args: Sequence[Any],
    casting: Any,
    dtype: DTypeLike | None = None,
    signature: Any = None,
    **keywords: Any,
) -> Any:
    """Call `ufunc` in the dtypes that `dtype`, `signature` and `casting` choose."""
    if keywords and ufunc.signature is None:
        raise UnsupportedError(f"{ufunc.__name__} does not support the keyword {min(keywords)!r}.")
    if dtype is not None:
        signature = (*(None,) * ufunc.nin, *(supported(dtype),) * ufunc.nout)
    if signature is not None or casting != "same_kind":
        kinds = (*map(operands.promotion_type, args), *(None,) * ufunc.nout)
        chosen = {} if signature is None else {"signature": signature}
        if casting in ("no", "equiv"):  # NumPy cannot resolve a Python number under these rules
            weak = ufunc.resolve_dtypes(kinds, **chosen)
            kinds = tuple(w if isinstance(k, type) else k for k, w in zip(kinds, weak))
        dtypes = ufunc.resolve_dtypes(kinds, casting=casting, **chosen)
        args = [operands.as_tensor(arg, dtype) for arg, dtype in zip(args, dtypes)]
    return overrides.call(ufunc, args, keywords) if keywords else plain(ufunc, args)


def mask_of(where: object) -> Tensor:
    """Convert the keyword `where` to a tensor. Python's numbers are truth values, as in NumPy."""
    mask = operands.as_tensor(where, None if hasattr(where, "dtype") else bool)
    if mask.dtype.kind != "b":
        raise TypeError(f"where= must be boolean, not {mask.dtype}")
    return mask


def _masked(where: Tensor, arg: object, fill: int) -> Array:
    """Put `fill` in the lanes of `arg` that `where` leaves out. A Python number stays as it is."""
    if isinstance(arg, Tensor) and arg._kind == tensor.WEAK:
        return arg
    arg = operands.as_tensor(arg)
    return elementwise.select(where, arg, arg.dtype.type(fill))


def _is_fortran(arg: object) -> bool:
    return views.geometry_of(operands.as_tensor(arg)).is_fortran


def _laid_out(result: Tensor, order: str) -> Array:
    """Return `result` in the memory order "C" or "F", or as it is for "K"."""
    return result if order == "K" or result.ndim < 2 else result.copy(order)


def _fit(ufunc: np.ufunc, result: Array, out: Array, where: Any, casting: Any) -> Array:
    """Check that `out` can take `result`, and return all that `out` is to hold.

    The lanes that `where` leaves out keep what `out` has. With no `out`, they are zero.
    """
    if out is None:
        return result if where is True else elementwise.select(where, result, result.dtype.type(0))
    if isinstance(out, Tensor):
        writes.check_writeable(out)
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"out= must be a tensor or an ndarray, not {type(out).__name__}")
    if result.dtype != out.dtype and not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(
            f"Cannot cast ufunc {ufunc.__name__!r} output from {result.dtype} to {out.dtype} "
            f"with casting rule {casting!r}"
        )
    if where is not True:
        result = elementwise.select(where, operands.astype(result, out.dtype), out)
    if ufunc.signature is None and result.shape != out.shape:
        result = views.restride(result, views.geometry_of(result).broadcast(out.shape))
    return result
