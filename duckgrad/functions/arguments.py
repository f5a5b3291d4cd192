"""The forms that NumPy accepts for axes and shapes."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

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
