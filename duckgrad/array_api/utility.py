"""The standard's section of `all`, `any` and `diff`. xarray passes on NumPy's `out`."""

import numpy as np

from duckgrad.array_api.forwarding import forward
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.functions.arguments import Axis

__all__ = ["all", "any", "diff"]


def all(x: Array, /, *, axis: Axis = None, keepdims: bool = False, out: Array = None) -> Tensor:
    """Whether no element is zero."""
    return forward(np.all, x, axis=axis, keepdims=keepdims, out=out)


def any(x: Array, /, *, axis: Axis = None, keepdims: bool = False, out: Array = None) -> Tensor:
    """Whether some element is not zero."""
    return forward(np.any, x, axis=axis, keepdims=keepdims, out=out)


def diff(
    x: Array, /, *, axis: int = -1, n: int = 1, prepend: Array = None, append: Array = None
) -> Tensor:
    """The `n`-th differences along an axis.

    >>> dg.diff([1, 4, 9], prepend=dg.asarray([0]))
    Tensor([1, 3, 5])
    """
    ends = {"prepend": prepend, "append": append}
    return forward(np.diff, x, n=n, axis=axis, **{k: v for k, v in ends.items() if v is not None})
