"""Joining arrays and splitting them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckgrad.core import operands, views
from duckgrad.core.levels import Array
from duckgrad.core.operands import as_tensor
from duckgrad.core.overrides import composite
from duckgrad.core.tensor import Tensor
from duckgrad.dtypes import supported
from duckgrad.primitives import joins


@composite(np.concatenate, direct=False)
def concatenate(
    arrays: Sequence[Array],
    /,
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Tensor:
    parts = [as_tensor(part) for part in arrays]
    if not parts:
        raise ValueError("need at least one array to concatenate")
    if axis is None:
        parts, axis = [views.reshape(part, (part.size,)) for part in parts], 0
    first = parts[0].shape
    if not first:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(axis, len(first))
    dtype = np.result_type(*{part.dtype for part in parts}) if dtype is None else supported(dtype)
    for k, part in enumerate(parts):
        shape = part.shape
        if (len(shape), shape[:axis], shape[axis + 1 :]) != (
            len(first),
            first[:axis],
            first[axis + 1 :],
        ):
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match "
                f"exactly, but array 0 has shape {first} and array {k} has shape {shape}"
            )
        if not np.can_cast(part.dtype, dtype, casting):
            raise TypeError(f"Cannot cast from {part.dtype} to {dtype} by the rule {casting!r}")
    joined: Tensor = joins.concatenate(*(operands.astype(p, dtype) for p in parts), axis=axis)
    return joined


@composite(np.stack, direct=False)
def stack(
    arrays: Sequence[Array],
    axis: int = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Tensor:
    parts = [as_tensor(part) for part in arrays]
    if not parts:
        raise ValueError("need at least one array to stack")
    shape = parts[0].shape
    if any(part.shape != shape for part in parts):
        raise ValueError("all input arrays must have the same shape")
    axis = normalize_axis_index(axis, len(shape) + 1)
    raised = [views.reshape(part, (*shape[:axis], 1, *shape[axis:])) for part in parts]
    return concatenate(raised, axis, dtype=dtype, casting=casting)
