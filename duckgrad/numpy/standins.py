"""Stand-ins for the names that NumPy gives an array type no way to override."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from duckgrad.core import host
from duckgrad.core.tensor import SCALAR, Tensor
from duckgrad.dispatch.operands import as_tensor, holds_tensor
from duckgrad.functions import constructors, vectorizing
from duckgrad.numpy.mirrors import adopted


class _ArrayType(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        if cls is not ndarray:
            return super().__instancecheck__(instance)
        if type(instance) is Tensor:
            return instance._kind < SCALAR
        return isinstance(instance, np.ndarray)

    def __subclasscheck__(cls, subclass: type) -> bool:
        if cls is not ndarray:
            return super().__subclasscheck__(subclass)
        return issubclass(subclass, np.ndarray | Tensor)


class ndarray(np.ndarray[Any, Any], metaclass=_ArrayType):
    """`numpy.ndarray`, of which a tensor is an instance unless it stands for a scalar."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not ndarray:
            return super().__new__(cls, *args, **kwargs)
        made = np.ndarray(*args, **kwargs)
        return adopted(made, () if made.flags.owndata else (made,))


def isscalar(element: Any) -> bool:
    """`numpy.isscalar`, which is also true of a tensor that stands for a scalar."""
    return element._kind >= SCALAR if isinstance(element, Tensor) else np.isscalar(element)


def asarray_chkfinite(a: Any, dtype: Any = None, order: str | None = None) -> Tensor:
    """`asarray`, with a ValueError for a NaN or an infinity."""
    made = constructors.asarray(a, dtype, order)
    message = "array must not contain infs or NaNs"
    host.alert(~np.isfinite(made), message=message, category=ValueError)
    return made


def ndenumerate(arr: Any) -> Iterator[tuple[Any, Any]]:
    """Each index of an array with the element there."""
    if not holds_tensor(arr):
        return np.ndenumerate(arr)
    arr = as_tensor(arr)
    return zip(np.ndindex(arr.shape), arr.flat)


def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Any:
    """`numpy.lib.stride_tricks.as_strided`, which for a tensor must stay within its storage."""
    if not holds_tensor(x):
        return adopted(np.lib.stride_tricks.as_strided(x, shape, strides, subok, writeable), [x])
    return vectorizing.as_strided(as_tensor(x), shape, strides, subok, writeable)


class vectorize(np.vectorize):
    """`numpy.vectorize`, for a function that takes, returns or closes over tensors."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not callable(self.pyfunc):
            return super().__call__(*args, **kwargs)  # used as a decorator with settings
        return adopted(vectorizing.vectorized(self, self.pyfunc, args, kwargs))
