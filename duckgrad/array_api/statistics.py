"""The standard's statistical functions, with the few keywords of NumPy's that xarray passes."""

from typing import Any

import numpy as np

from duckgrad.array_api.forwarding import forward
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.functions.arguments import Axis

__all__ = ["cumulative_prod", "cumulative_sum", "max", "mean", "min", "prod", "std", "sum", "var"]


def sum(x: Array, /, *, axis: Axis = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The sum, which is 0 if there are no elements."""
    return forward(np.sum, x, axis=axis, dtype=dtype, keepdims=keepdims)


def prod(x: Array, /, *, axis: Axis = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The product, which is 1 if there are no elements."""
    return forward(np.prod, x, axis=axis, dtype=dtype, keepdims=keepdims)


def mean(x: Array, /, *, axis: Axis = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The mean, which is NaN if there are no elements."""
    return forward(np.mean, x, axis=axis, dtype=dtype, keepdims=keepdims)


def max(x: Array, /, *, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The greatest element, or the least value of the dtype if there are none.

    >>> dg.max(dg.zeros((2, 0)), axis=1)
    Tensor([-inf, -inf])
    """
    return forward(Tensor.max, x, axis=axis, keepdims=keepdims)


def min(x: Array, /, *, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The least element, or the greatest value of the dtype if there are none."""
    return forward(Tensor.min, x, axis=axis, keepdims=keepdims)


def _spread(function: Any, x: Array, correction: float, keywords: dict[str, Any]) -> Tensor:
    if correction and keywords.get("ddof"):
        raise ValueError("ddof and correction mean the same; pass only one of them.")
    return forward(function, x, **{**keywords, "ddof": correction or keywords.get("ddof", 0)})


def var(
    x: Array,
    /,
    *,
    axis: Axis = None,
    correction: float = 0.0,
    keepdims: bool = False,
    **keywords: Any,
) -> Tensor:
    """The variance, with the divisor ``n - correction``. It takes NumPy's keywords too."""
    return _spread(np.var, x, correction, {"axis": axis, "keepdims": keepdims, **keywords})


def std(
    x: Array,
    /,
    *,
    axis: Axis = None,
    correction: float = 0.0,
    keepdims: bool = False,
    **keywords: Any,
) -> Tensor:
    """The square root of `var`.

    >>> dg.std([1.0, 2.0, 3.0], correction=1)
    Tensor(1.)
    """
    return _spread(np.std, x, correction, {"axis": axis, "keepdims": keepdims, **keywords})


def cumulative_sum(
    x: Array, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    """The running sums, from 0 if `include_initial`."""
    return forward(np.cumulative_sum, x, axis=axis, dtype=dtype, include_initial=include_initial)


def cumulative_prod(
    x: Array, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    """The running products, from 1 if `include_initial`."""
    return forward(np.cumulative_prod, x, axis=axis, dtype=dtype, include_initial=include_initial)
