"""Names outside the standard that xarray, opt_einsum and scikit-learn look for in a namespace."""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from duckgrad.array_api.forwarding import alias, tensors
from duckgrad.dispatch.overrides import FUNCTIONS
from duckgrad.dispatch.ufuncs import UFUNCS

__all__ = [
    "cross", "cumprod", "cumsum", "einsum", "gradient", "lib", "median", "pad", "quantile",
    "transpose",
]  # fmt: skip

cross = alias(np.cross, 2)
cumprod = alias(np.cumprod)
cumsum = alias(np.cumsum)
gradient = alias(np.gradient)
median = alias(np.median)
pad = alias(np.pad)
quantile = alias(np.quantile)
transpose = alias(np.transpose)

_sliding_window_view = alias(np.lib.stride_tricks.sliding_window_view)
lib = SimpleNamespace(stride_tricks=SimpleNamespace(sliding_window_view=_sliding_window_view))

#: What `xarray.ufuncs` has that is not a ufunc in NumPy.
_ELEMENTWISE = ("angle", "fix", "iscomplex", "isreal")


def einsum(*operands: Any, **keywords: Any) -> Any:
    """`numpy.einsum`, as a tensor."""
    given = list(operands)
    place = 1 if given and isinstance(given[0], str) else 0
    given[place : place + 1] = tensors(*given[place : place + 1])
    return np.einsum(*given, **keywords)


@cache
def numpy_ufunc(name: str) -> Callable[..., Any]:
    """A ufunc by NumPy's name for it, such as `arcsin`, which is how `xarray.ufuncs` asks."""
    found = vars(np).get(name)
    if isinstance(found, np.ufunc) and (found in UFUNCS or found in FUNCTIONS):
        return alias(found, found.nin)
    if name in _ELEMENTWISE:
        return alias(getattr(np, name))
    raise AttributeError(f"module 'duckgrad' has no attribute {name!r}")
