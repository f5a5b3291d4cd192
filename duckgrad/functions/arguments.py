"""The forms that NumPy accepts for axes, shapes and indices."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import Shape

Axis: TypeAlias = int | Sequence[int] | None


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    """The axes of a reduction, sorted and not negative."""
    if axis is None:
        return tuple(range(ndim))
    if ndim == 0 and not np.iterable(axis) and axis in (0, -1):
        return ()
    return tuple(sorted(normalize_axis_tuple(axis, ndim)))


def shape_of(shape: Any) -> Shape:
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


def copy_of(copy: Any) -> bool | None:
    """The keyword `copy`: whether to copy, or None to do so only if need be."""
    return None if copy is None or copy is np._CopyMode.IF_NEEDED else bool(copy)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The key that applies `item` to an axis that is not negative."""
    return (*(slice(None),) * axis, item)


def indices_of(indices: Array) -> Tensor:
    """An argument that must hold integers, as int64. Booleans count as 0 and 1."""
    found = as_tensor(indices)
    if found.dtype.kind in "fc" and (found.size or not isinstance(indices, list | tuple)):
        raise TypeError(f"Indices must be integers, not {found.dtype}; use .astype(int).")
    return as_tensor(found, np.int64)


def lowered(nested: Any, convert: Callable[[Tensor], Any]) -> Any:
    """Nested lists, tuples and dicts, with each tensor converted."""
    if isinstance(nested, Tensor):
        return convert(nested)
    if type(nested) is dict:
        found = {key: lowered(item, convert) for key, item in nested.items()}
        is_same = all(found[key] is item for key, item in nested.items())
        return nested if is_same else found  # compiled code may keep its state in it
    if type(nested) in (list, tuple):
        return type(nested)(lowered(item, convert) for item in nested)
    return nested
