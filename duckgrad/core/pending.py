"""Large arrays that eager mode has yet to compute, so that several operations can be one kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from duckgrad.core.bounds import Bounds
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import HostArray, Params
from duckgrad.dtypes import DType, Shape

#: What a pending array is computed from. No write can change it.
Operand: TypeAlias = "HostArray | Pending"


class Recipe(NamedTuple):
    """A call of a primitive."""

    primitive: Primitive
    operands: Sequence[Operand]
    params: Params


class Pending:
    """The result of an elementwise call that can cause no floating-point error.

    Its `source` is its recipe, until something needs its elements in memory. Every kernel that
    computes it gives the same bits.
    """

    __slots__ = ("bounds", "dtype", "passes", "reach", "shape", "source")

    def __init__(
        self, recipe: Recipe, shape: Shape, dtype: DType, bounds: Bounds, reach: frozenset[int]
    ) -> None:
        self.source: Recipe | HostArray = recipe
        self.shape, self.dtype, self.bounds = shape, dtype, bounds
        #: The `id` of each pending array that it needs, and minus that of each large ndarray.
        self.reach = reach
        self.passes = 0  # how many kernels have computed it without storing it
