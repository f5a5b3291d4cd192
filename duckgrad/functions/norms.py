"""Norms, condition numbers and traces."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckgrad.core.values import Array
from duckgrad.core.views import reshape
from duckgrad.dispatch.operands import as_tensor, inexact
from duckgrad.dispatch.overrides import composite
from duckgrad.functions.decompositions import matrices, squares, svdvals
from duckgrad.primitives import solvers
from duckgrad.primitives.reductions import Axes, reduced_shape

#: A matrix norm is a vector norm of the singular values, or of the sums over rows (0) or columns.
_OF_VALUES = {2: np.inf, -2: -np.inf, "nuc": 1}
_OF_SUMS = {1: (0, np.inf), -1: (0, -np.inf), np.inf: (1, np.inf), -np.inf: (1, -np.inf)}


def _of_vectors(x: Array, ord: Any, axes: Axes, keepdims: bool) -> Array:
    if ord is None or ord == 2:  # the root comes last, so that a square can undo it
        squared = np.square(x.real) + np.square(x.imag) if x.dtype.kind == "c" else np.square(x)
        return np.sqrt(np.sum(squared, axes, keepdims=keepdims))
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    size = abs(x)
    if ord == np.inf:
        return (np.max if x.size else np.sum)(size, axes, keepdims=keepdims)  # 0 if empty
    if ord == -np.inf:
        return np.min(size, axes, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axes, size.dtype, keepdims=keepdims)
    if ord == 1:
        return np.sum(size, axes, keepdims=keepdims)
    return np.sum(size ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))


def _of_matrices(x: Array, ord: Any, axes: Axes, keepdims: bool) -> Array:
    if ord in (None, "fro", "f"):
        return _of_vectors(x, 2, axes, keepdims)
    if ord in _OF_SUMS:
        summed, outer = _OF_SUMS[ord]
        return _of_vectors(np.sum(abs(x), axes[summed], keepdims=True), outer, axes, keepdims)
    if ord not in _OF_VALUES:
        raise ValueError(f"Invalid norm order {ord!r} for matrices")
    found = _of_vectors(svdvals(np.moveaxis(x, axes, (-2, -1))), _OF_VALUES[ord], (-1,), False)
    return reshape(found, reduced_shape(x.shape, axes)) if keepdims else found


@composite(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = inexact(x)
    if axis is None:
        axis = tuple(range(x.ndim))
        if ord is None:
            return _of_vectors(x, 2, axis, keepdims)
    axes = normalize_axis_tuple(axis if isinstance(axis, tuple) else operator.index(axis), x.ndim)
    if len(axes) not in (1, 2):
        raise ValueError(f"A norm with `ord` or `axis` is over one or two axes, not {len(axes)}")
    return (_of_vectors if len(axes) == 1 else _of_matrices)(x, ord, axes, keepdims)


@composite(np.linalg.vector_norm)
def vector_norm(x: Array, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x = inexact(x)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    return _of_vectors(x, ord, axes, keepdims)


@composite(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@composite(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Array:
    x = matrices(x)
    if 0 in x.shape[-2:]:
        raise np.linalg.LinAlgError("cond is not defined on empty arrays")
    with np.errstate(all="ignore"):
        if p in (None, 2, -2):
            s = svdvals(x)
            ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
        else:
            inverse = solvers.inverse(squares(x), strict=False)
            ratio = matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p)
    singular = np.isnan(ratio) & ~np.any(np.isnan(x), (-2, -1))
    return np.where(singular, np.inf, ratio)


@composite(np.linalg.trace)
def trace(x: Array, /, *, offset: int = 0, dtype: Any = None) -> Array:
    return np.trace(as_tensor(x), offset, -2, -1, dtype)
