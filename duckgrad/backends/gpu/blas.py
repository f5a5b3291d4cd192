"""A stack of matrix products in the terms of a BLAS, for a driver that has one."""

import math
from typing import NamedTuple

from duckgrad.dtypes import DType, Shape
from duckgrad.geometry import Geometry


class Factor(NamedTuple):
    """How the matrices of one operand of a product lie in memory."""

    transposed: bool  # its columns are contiguous, rather than its rows
    leading: int  # elements from one of those to the next
    step: int  # elements from one matrix to the next


class Product(NamedTuple):
    """A stack of products of `rows` × `terms` by `terms` × `columns`, with a result in C order."""

    dtype: DType
    matrices: int
    rows: int
    columns: int
    terms: int
    left: Factor
    right: Factor


def _factor(geometry: Geometry, stack: Shape) -> Factor | None:
    """Describe an operand that is broadcast to `stack`, or return None if a BLAS cannot read it."""
    rows, columns = geometry.shape[-2:]
    flat = geometry.broadcast((*stack, rows, columns)).reshape((math.prod(stack), rows, columns))
    if flat is None or flat.strides[0] < 0:
        return None
    step, down, across = flat.strides
    if across == 1 and columns <= down < 2**31:
        return Factor(False, down, step)
    return Factor(True, across, step) if down == 1 and rows <= across < 2**31 else None


def described(a: Geometry, b: Geometry, shape: Shape, dtype: DType) -> Product | None:
    """Describe ``a @ b``, whose result has `shape`, or return None if a BLAS cannot take it."""
    sizes = math.prod(shape[:-2]), *shape[-2:], a.shape[-1]
    if dtype.char not in "fd" or not all(0 < n < 2**31 for n in sizes):
        return None
    left, right = _factor(a, shape[:-2]), _factor(b, shape[:-2])
    if left is None or right is None:
        return None
    return Product(dtype, sizes[0], shape[-2], shape[-1], sizes[-1], left, right)
