"""Bringing the operands of a call to one device, or refusing to."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from duckgrad.core import devices, tensor, transfers, views
from duckgrad.core.modes import changed, current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Box, device_of
from duckgrad.dtypes import DType

_DOUBLES = ("float64", "double", "d", "f8", "<f8", "complex128", "cdouble", "D", "c16", "<c16")


def gpu_among(args: Iterable[Any]) -> str | None:
    """Return the device of the first tensor, in lists too, that is not on the CPU, or None."""
    for arg in args:
        if type(arg) is Tensor:
            if isinstance(value := arg._cell.value, Box) and (device := device_of(value)) != "cpu":
                return device
        elif type(arg) in (list, tuple) and (found := gpu_among(arg)) is not None:
            return found
    return None


def moved_to(arg: Any, device: str) -> Any:
    """Return `arg` with its tensors, in lists too, on `device`.

    A tensor is moved only from the CPU, and only if it may stand for an ndarray or a number, as an
    argument of a transform does. Any other tensor on the wrong device raises `DeviceError`.
    """
    if type(arg) in (list, tuple):
        return type(arg)([moved_to(item, device) for item in arg])
    if type(arg) is not Tensor or arg.device == device:
        return arg
    value = views.cell_of(arg).value
    is_transformed = isinstance(value, Box) and value.level.order != 0
    if arg.device != "cpu" or not (is_transformed or arg._kind == tensor.WEAK):
        raise devices.mixing_error({arg.device, device})
    moved = tensor.wrap(transfers.send(views.keep(arg), device))
    moved._kind = arg._kind
    return moved


def together(args: Sequence[Any]) -> Sequence[Any]:
    """Return the operands of a primitive with all their tensors on one device."""
    return args if (device := gpu_among(args)) is None else moved_to(args, device)


def together_with_dtypes(
    args: Sequence[Any], dtypes: Sequence[DType]
) -> tuple[Sequence[Any], Sequence[DType]]:
    """Do what `together` does, and also narrow `dtypes` to those that the device has."""
    if (device := gpu_among(args)) is None:
        return args, dtypes
    return moved_to(args, device), [devices.narrowed_dtype(dtype, device) for dtype in dtypes]


@cache
def _dtype_places(function: Callable[..., Any]) -> slice:
    """Return the slice of a call's positional arguments that may name the result's dtype.

    That is all of them if `function` only wraps another, and so hides its parameters.
    """
    names = list(inspect.signature(function).parameters)
    if names == ["args", "kwargs"]:
        return slice(None)
    return slice(k := names.index("dtype"), k + 1) if "dtype" in names else slice(0)


def call_on(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], device: str
) -> Any:
    """Call a composite on `device`, to which its operands that have no device then go.

    It raises if the user asked for a dtype that the device lacks.
    """
    if current().device != device:  # the user's own call: one inside a composite may be narrowed
        for dtype in (kwargs.get("dtype"), *args[_dtype_places(function)]):
            if isinstance(dtype, type | np.dtype) or (type(dtype) is str and dtype in _DOUBLES):
                devices.require_dtype(dtype, kwargs.get("device") or device)
    kwargs = {key: moved_to(value, device) for key, value in kwargs.items()}
    with changed(device=device):
        return function(*moved_to(tuple(args), device), **kwargs)
