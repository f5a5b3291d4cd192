"""Questions about shapes, dtypes and memory, and writing tensors as text or to files."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from duckgrad.core import regions, views
from duckgrad.core.storage import FOREIGN
from duckgrad.core.tensor import SCALAR, WEAK, Tensor
from duckgrad.core.values import Array, payload
from duckgrad.dispatch import conversions, operands
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite, name_of
from duckgrad.functions.arguments import lowered


@composite(np.shape, direct=False)
def shape(a: Array) -> tuple[int, ...]:
    return as_tensor(a).shape


@composite(np.ndim, direct=False)
def ndim(a: Array) -> int:
    return as_tensor(a).ndim


@composite(np.size, direct=False)
def size(a: Array, axis: Any = None) -> int:
    sizes = shape(a)
    axes = range(len(sizes)) if axis is None else normalize_axis_tuple(axis, len(sizes))
    return math.prod(sizes[k] for k in axes)


def _blank(t: Tensor) -> Any:
    """Something that NumPy promotes as it would `t`."""
    return operands.promotion_type(t)(0) if t._kind == WEAK else np.empty(0, t.dtype)


@composite(np.result_type, direct=False)
def result_type(*arrays_and_dtypes: Any) -> Any:
    return np.result_type(*lowered(arrays_and_dtypes, _blank))


@composite(np.common_type, direct=False)
def common_type(*arrays: Array) -> Any:
    return np.common_type(*(np.empty(0, as_tensor(a).dtype) for a in arrays))


@composite(np.can_cast, direct=False)
def can_cast(from_: Tensor, to: Any, casting: Any = "safe") -> bool:
    return np.can_cast(from_.dtype, to, casting)


@composite(np.min_scalar_type, direct=False)
def min_scalar_type(a: Array, /) -> Any:
    a = as_tensor(a)
    return a.dtype if a.ndim else np.min_scalar_type(conversions.elements(a))


def _footprints(a: Array, b: Array) -> list[NDArray[Any]]:
    """Two ndarrays that overlap as `a` and `b` do. Their elements must not be read."""
    origin = np.empty(1, np.uint8)

    def footprint(t: Tensor) -> NDArray[Any]:
        shape, strides, offset = views.geometry_of(t)
        start = as_strided(origin, (2,), (offset,))[1:]
        return as_strided(start, shape, strides)

    def memory(t: Tensor) -> NDArray[Any]:
        if t._cell.state != FOREIGN:
            return np.empty(0)
        return regions.strided(np.asarray(payload(t._cell.value)), views.geometry_of(t))

    same = isinstance(a, Tensor) and isinstance(b, Tensor) and a._cell is b._cell
    same = same and a._kind < SCALAR
    return list(lowered((a, b), footprint if same else memory))


@composite(np.shares_memory, direct=False)
def shares_memory(a: Array, b: Array, /, max_work: Any = -1) -> bool:
    x, y = _footprints(a, b)
    return np.shares_memory(x, y, max_work)


@composite(np.may_share_memory, direct=False)
def may_share_memory(a: Array, b: Array, /, max_work: Any = 0) -> bool:
    x, y = _footprints(a, b)
    return np.may_share_memory(x, y, max_work)


def _on_elements(function: Any, keeps_values: bool) -> None:
    """Register a function that runs on the elements. Text drops no gradient, but a file would."""

    def elements(t: Tensor) -> NDArray[Any]:
        if keeps_values:
            conversions.check_droppable(t, name_of(function))
        return conversions.elements(t)

    @composite(function, direct=False)
    def implementation(*args: Any, **kwargs: Any) -> Any:
        return function(*lowered(args, elements), **lowered(kwargs, elements))


_function: Any
for _function in (np.array2string, np.array_repr, np.array_str):
    _on_elements(_function, False)
for _function in (np.save, np.savetxt, np.savez, np.savez_compressed):
    _on_elements(_function, True)
