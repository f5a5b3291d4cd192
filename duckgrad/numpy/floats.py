"""Scalar results that are floats, as NumPy's are, and tensors as well."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from duckgrad.core.modes import DEFAULT, current
from duckgrad.core.tensor import SCALAR, Tensor
from duckgrad.core.values import Box
from duckgrad.dtypes import FLOAT64
from duckgrad.errors import GradientLostWarning, warn
from duckgrad.twins.sessions import running


class Float(np.float64):
    """Acts as the scalar `tensor`. Compiled code, such as `json`'s, sees the float that it is."""

    __slots__ = ("tensor",)
    tensor: Tensor

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Tensor

    def __getattr__(self, name: str) -> Any:
        return getattr(self.tensor, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "requires_grad" and value:
            warn(
                "This number is also a float, which math's functions take with no gradient. Make "
                "the leaf with duckgrad.tensor(number, requires_grad=True).",
                GradientLostWarning,
            )
        setattr(self.tensor, name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.tensor.__reduce__()


def as_float(result: Any) -> Any:
    """Return `result`, as a `Float` if it is a `float64` scalar that nothing is following."""
    if type(result) is not Tensor or result._kind != SCALAR or result.dtype != FLOAT64:
        return result
    if isinstance(result._cell.value, Box) or current() is not DEFAULT or running() is not None:
        return result
    made = Float(result.item())
    vars(Float)["tensor"].__set__(made, result)
    return made


def unwrapped(nested: Any) -> Any:
    """Return nested lists, tuples and dicts with its tensor in the place of each `Float`."""
    if type(nested) is dict:
        return {key: unwrapped(item) for key, item in nested.items()}
    if type(nested) in (list, tuple):
        return type(nested)(map(unwrapped, nested))
    return nested.tensor if type(nested) is Float else nested


def _handed_on(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: as_float(method(*unwrapped(args), **unwrapped(kwargs)))


def _ufunc(self: Tensor, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    return getattr(ufunc, method)(*args, **kwargs)


def _function(self: Tensor, function: Any, types: object, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _install() -> None:
    """Hide each member of `np.float64` behind the tensor's."""
    own = {"__array_ufunc__": _ufunc, "__array_function__": _function}
    for name, member in (vars(Tensor) | own).items():
        if inspect.isfunction(member) and name != "__init__":
            setattr(Float, name, _handed_on(member))
        elif isinstance(member, property) and name != "__class__":
            setattr(Float, name, property(operator.attrgetter(f"tensor.{name}")))


_install()
