"""Tests of elements and comparisons of arrays. Their results are boolean, and pass no gradient."""

import math
from typing import Any

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import PYTHON_SCALARS, as_tensor, inexact
from duckgrad.dispatch.overrides import composite


def _is_infinity(infinity: float) -> Any:
    def test(x: Array, out: None = None) -> Tensor:
        x = as_tensor(x)
        if x.dtype.kind == "c":
            raise TypeError(f"The sign of an infinity of dtype {x.dtype} would be ambiguous.")
        return x == infinity if x.dtype.kind == "f" else np.isinf(x)  # type: ignore[no-any-return]

    return test


composite(np.isposinf, direct=False)(_is_infinity(math.inf))
composite(np.isneginf, direct=False)(_is_infinity(-math.inf))


@composite(np.iscomplex, direct=False)
def iscomplex(x: Array) -> Array:
    return as_tensor(x).imag != 0


@composite(np.isreal, direct=False)
def isreal(x: Array) -> Array:
    return as_tensor(x).imag == 0


@composite(np.iscomplexobj, direct=False)
def iscomplexobj(x: Array) -> bool:
    return as_tensor(x).dtype.kind == "c"


@composite(np.isrealobj, direct=False)
def isrealobj(x: Array) -> bool:
    return not iscomplexobj(x)


@composite(np.isclose)
def isclose(
    a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False
) -> Array:
    x, y, rtol, atol = (
        v if type(v) in PYTHON_SCALARS else as_tensor(v).detach() for v in (a, b, rtol, atol)
    )
    y = y * 1.0 if type(y) in PYTHON_SCALARS else inexact(y)
    with np.errstate(invalid="ignore"):
        close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


# NumPy gives these three as Python's `bool`, so they read values as a branch does.
@composite(np.allclose)
def allclose(
    a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@composite(np.array_equal)
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> bool:
    x, y = as_tensor(a1), as_tensor(a2)
    if x.shape != y.shape:
        return False
    return bool(np.all((x == y) | (np.isnan(x) & np.isnan(y)) if equal_nan else x == y))


@composite(np.array_equiv)
def array_equiv(a1: Array, a2: Array) -> bool:
    x, y = as_tensor(a1), as_tensor(a2)
    fit = all(m == n or 1 in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1]))
    return fit and bool(np.all(x == y))
