"""The functions of `scipy.linalg` that NumPy lacks. They take stacks, and need no SciPy."""

from typing import Any

import numpy as np

from duckgrad.core import host
from duckgrad.core.elementwise import conjugated
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, holds_tensor
from duckgrad.functions.decompositions import squares
from duckgrad.functions.systems import solved
from duckgrad.primitives import exponential
from duckgrad.primitives.matrix_product import adjoint
from duckgrad.primitives.solvers import MIRRORED
from duckgrad.primitives.stacks import on_diagonal

__all__ = ["cho_solve", "expm", "solve_triangular"]


def _floats(*operands: Array) -> list[Array]:
    """The operands in their common dtype, with integers as float64 and float16 as float32."""
    tensors = [as_tensor(operand) for operand in operands]
    dtype = np.promote_types(np.result_type(*(t.dtype for t in tensors), 1.0), np.float32)
    return [as_tensor(t, dtype) for t in tensors]


def _like(result: Array, *operands: Array) -> Array:
    return result if holds_tensor(operands) else result.numpy()


def _check_finite(*tensors: Array) -> None:
    for t in tensors:
        message = "array must not contain infs or NaNs; pass check_finite=False to let them through"
        host.alert(~np.all(np.isfinite(t)), message=message, category=ValueError)


def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solve ``a @ x = b``, reading only the upper or the `lower` triangle of `a`.

    `trans` 1 or "T" solves with the transpose of `a`, and 2 or "C" with its conjugate transpose.
    `overwrite_b` is a permission that is never used. The result is a tensor if an argument is.

    >>> a = np.array([[2.0, 0.0], [1.0, 4.0]])
    >>> dg.grad(lambda b: dg.linalg.solve_triangular(a, b, lower=True)[1])(np.ones(2))
    array([-0.125,  0.25 ])
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    matrix, right = _floats(a, b)
    if check_finite:
        _check_finite(matrix, right)
    triangle: str | None = "lower" if lower else "upper"
    matrix = (np.tril if lower else np.triu)(squares(matrix))
    if unit_diagonal:
        matrix = np.where(on_diagonal(matrix.shape[-1]), 1, matrix)
    if trans not in (0, "N"):
        matrix, triangle = matrix.mT, MIRRORED[triangle]
    return _like(solved(conjugated(matrix) if trans in (2, "C") else matrix, right, triangle), a, b)


def cho_solve(
    c_and_lower: tuple[Array, Any], b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """Solve ``a @ x = b``, given a Cholesky factor of `a` and whether it is the lower one.

    `overwrite_b` is a permission that is never used. The result is a tensor if an argument is.

    >>> factor = np.linalg.cholesky(np.array([[4.0, 2.0], [2.0, 5.0]]))
    >>> dg.linalg.cho_solve((factor, True), np.array([6.0, 7.0]))
    array([1., 1.])
    """
    c, flags = c_and_lower
    if (lower := bool(np.all(flags))) != bool(np.any(flags)) and np.size(flags):
        raise ValueError("cho_solve needs factors that are all lower or all upper")
    factor, right = _floats(c, b)
    if check_finite:
        _check_finite(factor, right)
    factor = np.tril(squares(factor)) if lower else adjoint(np.triu(squares(factor)))
    columns = right[:, None] if right.ndim == 1 else right
    x = solved(adjoint(factor), solved(factor, columns, "lower"), "upper")
    return _like(x[..., 0] if right.ndim == 1 else x, c, b)


def expm(A: Array) -> Array:
    """The exponential of each square matrix. The result is a tensor if `A` is.

    >>> turn = np.array([[0.0, -1.0], [1.0, 0.0]])
    >>> print(f"{dg.grad(lambda t: dg.linalg.expm(t * turn)[1, 0])(np.pi):.6f}")
    -1.000000
    """
    (a,) = _floats(A)
    if a.size == 1 and a.ndim < 2:
        a = np.reshape(a, (1, 1))
    return _like(exponential.expm(squares(a)), A)
