"""Stand-ins for the names that NumPy gives an array type no way to override."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from duckgrad.core import host, views
from duckgrad.core.tensor import SCALAR, Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, holds_tensor
from duckgrad.functions import constructors
from duckgrad.functions.arguments import lowered, shape_of
from duckgrad.geometry import Geometry, contiguous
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
    return element._kind >= SCALAR if type(element) is Tensor else np.isscalar(element)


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
    x = as_tensor(x)
    sizes = x.shape if shape is None else shape_of(shape)
    if strides is None and x.flags.c_contiguous:
        strides = [step * x.itemsize for step in contiguous(sizes).strides]
    steps = x.strides if strides is None else shape_of(strides)
    if len(steps) != len(sizes) or any(step % x.itemsize for step in steps):
        raise ValueError(f"Each axis needs one stride, a multiple of {x.itemsize} bytes.")
    view = Geometry(sizes, tuple(step // x.itemsize for step in steps), views.geometry_of(x).offset)
    if min(sizes, default=0) < 0 or view.span[0] < 0 or view.span[1] > views.storage_of(x).size:
        raise ValueError("This shape and these strides reach outside the tensor's storage.")
    return views.restride(x, view, writeable)


class vectorize(np.vectorize):
    """`numpy.vectorize`, for a function that takes, returns or closes over tensors."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not callable(self.pyfunc):
            return super().__call__(*args, **kwargs)  # used as a decorator with settings
        given: dict[Any, Any] = dict([*enumerate(args), *kwargs.items()])
        mapped = {key: _array(item) for key, item in given.items() if key not in self.excluded}
        if not mapped:
            return self.pyfunc(*args, **kwargs)
        ranks = _core_ranks(self.signature, len(mapped))
        stacks = [a.shape[: a.ndim - n] for a, n in zip(mapped.values(), ranks)]
        outer = np.broadcast_shapes(*stacks)
        if 0 in outer:
            return adopted(super().__call__(*_detached(args), **_detached(kwargs)))
        spread = {
            key: np.broadcast_to(a, outer + a.shape[a.ndim - n :])
            for (key, a), n in zip(mapped.items(), ranks)
        }
        results = []
        for index in np.ndindex(outer):
            now = given | {key: _element(a[index], self.signature) for key, a in spread.items()}
            positional = [now.pop(k) for k in range(len(args))]
            results.append(self.pyfunc(*positional, **now))
        several = isinstance(results[0], tuple)
        columns = list(zip(*results)) if several else [results]
        dtypes = self.otypes or [None] * len(columns)
        made = tuple(_gathered(column, dtype, outer) for column, dtype in zip(columns, dtypes))
        return made if several else made[0]


def _array(item: Any) -> Array:
    return as_tensor(item) if holds_tensor(item) else np.asanyarray(item)


def _detached(nested: Any) -> Any:
    return lowered(nested, Tensor.numpy)


def _element(item: Any, signature: str | None) -> Any:
    """Without a signature, NumPy passes Python's numbers."""
    return item.tolist() if signature is None and isinstance(item, Tensor | np.generic) else item


def _core_ranks(signature: str | None, count: int) -> list[int]:
    if signature is None:
        return [0] * count
    inputs = re.findall(r"\((.*?)\)", signature.split("->")[0])
    if len(inputs) != count:
        raise TypeError(
            f"wrong number of positional arguments: expected {len(inputs)}, got {count}"
        )
    return [len(re.findall(r"\w+", names)) for names in inputs]


def _gathered(results: Any, dtype: Any, outer: tuple[int, ...]) -> Array:
    """NumPy casts every result to the dtype of the first, and so does this."""
    first = _array(results[0]).dtype
    if not holds_tensor(results):
        made = np.array(results, dtype or first.char)
        return adopted(made.reshape(outer + made.shape[1:]))
    joined = as_tensor(list(results), dtype or first)
    return joined.reshape(outer + joined.shape[1:])
