"""The functions of `np.emath`, whose results are complex if any argument needs them to be."""

from collections.abc import Callable

import numpy as np

from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite


def _negative(x: Array) -> Array:
    return x < 0


def _beyond_one(x: Array) -> Array:
    return abs(x) > 1


def _widened(x: Array, outside: Callable[[Array], Array] = _negative) -> Array:
    """`x`, as complex numbers if any element lies outside the real domain."""
    x = as_tensor(x)
    if x.dtype.kind == "c" or not np.any(outside(x)):
        return x
    return as_tensor(x, np.complex64 if x.dtype.char in "fbhBH" else np.complex128)


def _register(ufunc: np.ufunc, outside: Callable[[Array], Array]) -> None:
    composite(getattr(np.emath, ufunc.__name__))(lambda x: ufunc(_widened(x, outside)))


_ufunc: np.ufunc
for _ufunc in (np.sqrt, np.log, np.log2, np.log10):
    _register(_ufunc, _negative)
for _ufunc in (np.arccos, np.arcsin, np.arctanh):
    _register(_ufunc, _beyond_one)


@composite(np.emath.logn)
def logn(n: Array, x: Array) -> Array:
    return np.log(_widened(x)) / np.log(_widened(n))


@composite(np.emath.power)
def power(x: Array, p: Array) -> Array:
    p = as_tensor(p)
    return np.power(_widened(x), p * 1.0 if p.dtype.kind == "i" and np.any(p < 0) else p)
