"""Bringing the operands of a call to one device, or refusing to."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from duckgrad.backends.registry import opened as opened  # while it is empty, all is on the CPU
from duckgrad.core import operands, residence, tensor, views
from duckgrad.core.levels import Box, device_of
from duckgrad.core.modes import changed, current
from duckgrad.dtypes import DType

if TYPE_CHECKING:
    from duckgrad.core.tensor import Tensor

_DOUBLES = ("float64", "double", "d", "f8", "<f8", "complex128", "cdouble", "D", "c16", "<c16")


def off_host(args: Iterable[Any]) -> str | None:
    """The device of the first tensor, in lists too, that is not on the CPU."""
    for arg in args:
        if type(arg) is tensor.Tensor:
            if isinstance(value := arg._cell.value, Box) and (device := device_of(value)) != "cpu":
                return device
        elif type(arg) in (list, tuple) and (found := off_host(arg)) is not None:
            return found
    return None


def following(arg: Any, device: str) -> Any:
    """`arg` with its tensors on `device`.

    Only one that may stand for an ndarray or a number is moved: an argument of a transform.
    """
    if type(arg) in (list, tuple):
        return type(arg)([following(item, device) for item in arg])
    if type(arg) is not tensor.Tensor or arg.device == device:
        return arg
    value = views.cell_of(arg).value
    is_transformed = isinstance(value, Box) and value.level.order != 0
    if arg.device != "cpu" or not (is_transformed or arg._kind == tensor.WEAK):
        raise residence.mixed({arg.device, device})
    moved = views.wrap(residence.send(views.keep(arg), device))
    moved._kind = arg._kind
    return moved


def together(args: Sequence[Any]) -> Sequence[Any]:
    """The operands of a primitive, with all their tensors on one device."""
    return args if (device := off_host(args)) is None else following(args, device)


def promoted(args: Sequence[Any], dtypes: Sequence[DType]) -> tuple[Sequence[Any], Sequence[DType]]:
    """`together`, and the dtypes that the operands' device has in place of `dtypes`."""
    if (device := off_host(args)) is None:
        return args, dtypes
    return following(args, device), [residence.held(dtype, device) for dtype in dtypes]


def assigned(new: Any, target: Tensor) -> Tensor:
    """The right-hand side of an assignment, in the dtype and on the device of its target."""
    with changed(device=target.device):
        return operands.as_tensor(following(new, target.device), target.dtype)


@cache
def _dtype_places(function: Callable[..., Any]) -> slice:
    """The positional arguments that may be a result's dtype: any, if `function` only wraps."""
    names = list(inspect.signature(function).parameters)
    if names == ["args", "kwargs"]:
        return slice(None)
    return slice(k := names.index("dtype"), k + 1) if "dtype" in names else slice(0)


def call(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], device: str
) -> Any:
    """Call a composite whose tensors are on `device`, to which its plain operands then go."""
    if current().device != device:  # the user's own call: one inside a composite may be narrowed
        for dtype in (kwargs.get("dtype"), *args[_dtype_places(function)]):
            if isinstance(dtype, type | np.dtype) or (type(dtype) is str and dtype in _DOUBLES):
                residence.require(dtype, kwargs.get("device") or device)
    kwargs = {key: following(value, device) for key, value in kwargs.items()}
    with changed(device=device):
        return function(*following(tuple(args), device), **kwargs)
