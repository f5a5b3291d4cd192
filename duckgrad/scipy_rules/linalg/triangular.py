"""Triangular systems, and the Cholesky factorization."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.core import host
from duckgrad.core.elementwise import conjugated, has_nan
from duckgrad.core.modes import current
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array
from duckgrad.primitives import solvers
from duckgrad.primitives.matrix_product import adjoint, chain_matmul, summed_matmul
from duckgrad.primitives.stacks import (
    broadcast_spec,
    diagonal_of,
    on_diagonal,
    stackwise,
    sum_of_terms,
)
from duckgrad.scipy_rules.linalg.operands import (
    attempted,
    by_columns,
    floats,
    results,
    side_by_side,
    square,
)
from duckgrad.scipy_rules.table import refuse, replaces

#: Up to this size a triangle is copied out, for the solver that compiles into native loops.
_SMALL = 32


def substituted(a: Array, b: Array, triangle: str) -> Array:
    """The solution for a matrix that is zero outside `triangle`. As in LAPACK, none is singular."""
    return solvers.solve(a, b, triangle=triangle, strict=False, zero_wins=False)


@dataclass(frozen=True)
class Triangle:
    """The `lower` or the upper part of a matrix, perhaps with a `unit` diagonal, or its adjoint."""

    lower: bool
    unit: bool = False
    is_adjoint: bool = False

    def entries(self, a: Array) -> Array:
        """The entries of `a` that are read, and zeros."""
        return np.tril(a, -self.unit) if self.lower else np.triu(a, int(self.unit))

    def written_out(self, a: Array) -> tuple[Array, str]:
        """The triangular matrix itself, and which side it fills."""
        t = np.where(on_diagonal(a.shape[-1]), 1, self.entries(a)) if self.unit else self.entries(a)
        side = "lower" if self.lower != self.is_adjoint else "upper"
        return adjoint(t) if self.is_adjoint else t, side

    def solve(self, a: Array, b: Array) -> Array:
        """The solution for this part of `a`. A zero on the diagonal gives infinities."""
        if a.shape[-1] > _SMALL and a.device == "cpu":
            return _in_place(a, b, part=self, zero_wins=False)
        t, side = self.written_out(a)
        return substituted(t, b, side)


def _solve(a: Array, b: Array, *, part: Triangle, zero_wins: bool) -> Array:
    def solve(a: Array, b: Array) -> Array:
        trans = 2 * part.is_adjoint
        return linalg.solve_triangular(a, b, trans, part.lower, part.unit, check_finite=False)

    x = side_by_side(partial(attempted, solve), a, b)
    if not has_nan(x):
        return x
    t, side = part.written_out(a)
    return solvers.solve.value(t, b, triangle=side, strict=False, zero_wins=zero_wins)


def _jvp(tangents: Sequence[Array], x: Array, a: Array, b: Array, part: Triangle, **_: Any) -> Any:
    da, db = tangents
    if da is not None:
        change = adjoint(part.entries(da)) if part.is_adjoint else part.entries(da)
        db = sum_of_terms(db, -chain_matmul(change, x))
    return _in_place(a, db, part=part, zero_wins=not current().ieee)


def _vjp(g: Array, wanted: Selection, x: Array, a: Array, b: Any, part: Triangle, **_: Any) -> Any:
    mirrored = replace(part, is_adjoint=not part.is_adjoint)
    y = _in_place(a, g, part=mirrored, zero_wins=not current().ieee)
    left, right = (x, -y) if part.is_adjoint else (-y, x)
    return part.entries(summed_matmul(left, adjoint(right), a.shape)) if wanted[0] else None, y


#: ``_in_place(a, b, part=, zero_wins=)`` reads the triangle where it lies, so that a loop of solves
#: with one factor keeps no copy of it for each step.
_in_place = stackwise("solve_triangle", _solve, broadcast_spec, _jvp, _vjp)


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
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    pivots = diagonal_of(square(a))
    part = Triangle(bool(lower), bool(unit_diagonal), is_adjoint=trans not in (0, "N"))
    if not unit_diagonal:
        message = "singular matrix: the triangle has a zero on its diagonal"
        host.alert(pivots == 0, message=message, category=np.linalg.LinAlgError)
    return by_columns(
        partial(part.solve, conjugated(a) if trans in (1, "T") else a), b, a.shape[-1]
    )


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
    lower = one_side("cho_solve", flags)
    first, second = Triangle(lower, is_adjoint=not lower), Triangle(lower, is_adjoint=lower)
    return by_columns(lambda b: second.solve(c, first.solve(c, b)), b, square(c).shape[-1])
