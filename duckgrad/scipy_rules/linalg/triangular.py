"""Triangular systems, and the Cholesky factorization."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from duckgrad.core.values import Array
from duckgrad.functions import matrices
from duckgrad.primitives import solvers
from duckgrad.primitives.matrix_product import adjoint
from duckgrad.scipy_rules.linalg.operands import by_columns, floats, results, square
from duckgrad.scipy_rules.table import refuse, replaces


def substituted(a: Array, b: Array, triangle: str) -> Array:
    """The solution for a matrix that is zero outside `triangle`. As in LAPACK, none is singular."""
    return solvers.solve(a, b, triangle=triangle, strict=False, zero_wins=False)


def one_side(function: str, flags: Array) -> bool:
    """Whether factors are the lower ones, given one flag or one for each of a stack."""
    if np.ndim(flags) == 0:
        return bool(flags)
    if (lower := bool(np.all(flags))) != bool(np.any(flags)):
        refuse(f"linalg.{function}", "factors of which some are lower and some upper")
    return lower


@replaces(linalg.solve_triangular)
def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    a, b = floats(a, b, check_finite=check_finite)
    return matrices.solve_triangular(square(a), b, trans, lower, unit_diagonal, check_finite=False)


@replaces(linalg.cholesky)
def cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    (a,) = floats(a, check_finite=check_finite)
    return np.linalg.cholesky(square(np.atleast_2d(a)), upper=not lower)


@replaces(linalg.cho_factor)
def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Sequence[Array]:
    a = np.atleast_2d(*floats(a))
    factor, below = cholesky(a, lower, check_finite=check_finite), np.tri(a.shape[-1], dtype=bool)
    packed = np.where(below if lower else below.T, factor, a)  # LAPACK leaves the rest as it was
    flags = np.full(a.shape[:-2], lower) if a.ndim > 2 else lower
    return results(packed, flags, is_batch=a.ndim > 2)


@replaces(linalg.cho_solve)
def cho_solve(
    c_and_lower: Sequence[Array], b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    c, flags = c_and_lower
    c, b = floats(c, b, check_finite=check_finite)
    factor = np.tril(square(c)) if one_side("cho_solve", flags) else adjoint(np.triu(square(c)))

    def solve(columns: Array) -> Array:
        return substituted(adjoint(factor), substituted(factor, columns, "lower"), "upper")

    return by_columns(solve, b, c.shape[-1])
