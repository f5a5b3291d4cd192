"""Linear systems and inverses."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from duckgrad.core.elementwise import has_nan, times
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive, Selection, same_spec, with_batch
from duckgrad.core.values import Array
from duckgrad.primitives.matrix_product import adjoint, chain_matmul, repaired, summed_matmul
from duckgrad.primitives.stacks import (
    broadcast_spec,
    diagonal_of,
    on_diagonal,
    stackwise,
    sum_of_terms,
)

#: The triangle that a matrix's transpose fills. None is a full matrix.
MIRRORED = {None: None, "lower": "upper", "upper": "lower"}
_BLOCK = 32  # LAPACK's general solver is quick enough on a triangle of this size
_WIDE = 512  # unless it has so many right-hand sides


def _invert(a: Any, *, strict: bool) -> Any:
    try:
        return np.linalg.inv(a)
    except LinAlgError:
        if strict:
            raise
    with np.errstate(all="ignore"):
        singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
    invertible = np.where(singular, on_diagonal(a.shape[-1]), a)
    return np.where(singular, np.nan, np.linalg.inv(invertible))


#: ``inverse(a, strict=)``. A singular matrix raises if `strict`, and otherwise gives NaN.
inverse = stackwise(
    "inv",
    _invert,
    same_spec,
    lambda tangents, out, a, **_: -chain_matmul(out, tangents[0], out),
    lambda g, wanted, out, a, **_: (-chain_matmul(adjoint(out), g, adjoint(out)),),
    keeps=False,
    raises=True,
)


def _substitute(a: Any, b: Any, block: int, zero_wins: bool) -> Any:
    """Back substitution by halves. Pivoting moves no row of an upper triangle."""
    shape, dtype = broadcast_spec(a, b)
    x = np.array(np.broadcast_to(b, shape), dtype, order="C")
    if x.size:
        _substitute_in_place(a, x, block, zero_wins)
    return x


def _substitute_in_place(a: Any, x: Any, block: int, zero_wins: bool) -> None:
    """Overwrite the right-hand sides `x` with the solutions."""
    if (n := a.shape[-1]) == 1:
        x[...] = times.value(1 / a, x) if zero_wins else x / a
    elif n <= block:
        x[...] = np.linalg.solve(a, x)
    else:
        head, tail = slice(n // 2), slice(n // 2, n)
        _substitute_in_place(a[..., tail, tail], x[..., tail, :], block, zero_wins)
        corner = np.ascontiguousarray(a[..., head, tail])
        x[..., head, :] -= (repaired if zero_wins else np.matmul)(corner, x[..., tail, :])
        _substitute_in_place(a[..., head, head], x[..., head, :], block, zero_wins)


def _solve(a: Any, b: Any, *, triangle: str | None, strict: bool, zero_wins: bool) -> Any:
    options = {"strict": strict, "zero_wins": zero_wins}
    if a.ndim > 2 and a.shape[:-2] == (1,) * (a.ndim - 2):
        x = _solve(a.reshape(a.shape[-2:]), b, triangle=triangle, **options)
        return x.reshape(broadcast_spec(a, b).shape)
    if a.ndim == 2 and b.ndim > 2:  # one factorization serves the whole stack
        columns = np.moveaxis(b, -2, 0)
        flat = columns.reshape(len(columns), math.prod(columns.shape[1:]))
        x = _solve(a, flat, triangle=triangle, **options)
        return np.ascontiguousarray(np.moveaxis(x.reshape(columns.shape), 0, -2))
    if triangle == "lower":
        x = _solve(a[..., ::-1, ::-1], b[..., ::-1, :], triangle="upper", **options)
        return x[..., ::-1, :].copy()
    if triangle and strict and not diagonal_of(a).all():
        raise LinAlgError("Singular matrix: the triangle has a zero on its diagonal")
    with np.errstate(all="ignore"):
        try:
            block = _BLOCK if b.shape[-1] < _WIDE else 1
            x = _substitute(a, b, block, False) if triangle else np.linalg.solve(a, b)
            if not has_nan(x) or (strict and not triangle):
                return x
        except LinAlgError:
            if strict and not triangle:
                raise
        if triangle:  # row by row, a NaN reaches only the unknowns that depend on it
            return _substitute(a, b, 1, zero_wins)
        return (repaired if zero_wins else np.matmul)(_invert(a, strict=False), b)


def chain_solve(a: Array, b: Array, triangle: str | None = None) -> Array:
    """``inv(a) @ b`` as a product of the chain rule. It never raises."""
    dtype = np.promote_types(a.dtype, b.dtype)
    a, b = (x if x.dtype == dtype else x.astype(dtype) for x in (a, b))
    return solve(a, b, triangle=triangle, strict=False, zero_wins=not current().ieee)


def chain_divide(b: Array, a: Array, triangle: str | None = None) -> Array:
    """``b @ inv(a)`` as a product of the chain rule."""
    return chain_solve(a.mT, b.mT, MIRRORED[triangle]).mT


def _solve_jvp(tangents: Sequence[Array], x: Array, a: Array, b: Array, **params: Any) -> Array:
    da, db = tangents
    residual = sum_of_terms(db, None if da is None else -chain_matmul(da, x))
    return chain_solve(a, residual, params["triangle"])


def _solve_vjp(g: Array, wanted: Selection, x: Array, a: Array, b: Array, **params: Any) -> Any:
    y = chain_solve(adjoint(a), g, MIRRORED[params["triangle"]])
    return summed_matmul(-y, adjoint(x), a.shape) if wanted[0] else None, y


#: ``solve(a, b, triangle=, strict=, zero_wins=)`` of stacks with one dtype. `triangle` promises
#: that the rest of `a` is zero.
solve = stackwise("solve", _solve, broadcast_spec, _solve_jvp, _solve_vjp, raises=True)


#: ``valued(formula, value)`` has the derivative of `formula` and the elements of `value`, a
#: constant that LAPACK found in its own way.
valued: Primitive = Primitive(
    "valued",
    lambda formula, value: value.copy(),
    same_spec,
    lambda tangents, out, *_: np.copy(tangents[0]),
    lambda g, *_: (g, None),
    lambda batched, *args: valued(*with_batch(batched, args)),
    keeps=False,
    keeps_result=False,
)
