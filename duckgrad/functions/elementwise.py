"""Elementwise functions that are not one ufunc row."""

from typing import Any

import numpy as np

from duckgrad.core import dispatch, host, views
from duckgrad.core.elementwise import select
from duckgrad.core.levels import Array
from duckgrad.core.operands import as_tensor
from duckgrad.core.overrides import composite
from duckgrad.core.tensor import Tensor
from duckgrad.primitives import ufuncs


@composite(np.where, direct=False)
def where(condition: Array, /, *choices: Array) -> Any:
    if not choices:
        return host.call(np.nonzero, as_tensor(condition))
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    return dispatch.elementwise(select, (condition, *choices))


@composite(np.conjugate, direct=False)
def conjugate(x: Array, /) -> Array:
    x = as_tensor(x)
    return ufuncs.conjugate(x) if x.dtype.kind == "c" else x + np.int8(0) if x.dtype == bool else +x


@composite(np.sign, direct=False)
def sign(x: Array, /) -> Array:
    x = as_tensor(x)
    return x / np.where(x == 0, 1, abs(x)) if x.dtype.kind == "c" else ufuncs.sign(x)


def _read_only(part: Tensor) -> Tensor:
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
