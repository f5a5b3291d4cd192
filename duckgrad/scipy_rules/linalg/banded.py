"""Banded systems and their Cholesky factors, in time and memory that grow with the band's size.

A band has the matrix's entry (i, j) at (upper + i - j, j). Its corners are never read.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.capture.scan import scan
from duckgrad.core.elementwise import chain, conjugated
from duckgrad.core.modes import current
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import inexact
from duckgrad.primitives.matrix_product import adjoint
from duckgrad.primitives.stacks import broadcast_spec, stackwise, sum_of_terms
from duckgrad.scipy_rules.linalg.operands import (
    attempted,
    by_columns,
    floats,
    side_by_side,
    zeroed,
)
from duckgrad.scipy_rules.linalg.triangular import one_side, substituted
from duckgrad.scipy_rules.table import refuse, replaces

#: The least size of the blocks by which a band is factored, so that each step is worth its cost.
_BLOCK = 32


def _rows(ab: Array, upper: int) -> tuple[Array, Array]:
    """The row of the matrix for each entry of a band, and which entries lie inside the matrix."""
    bands, n = ab.shape[-2:]
    rows = np.arange(n) + np.arange(-upper, bands - upper)[:, None]
    return rows.clip(0, max(n - 1, 0)), (rows >= 0) & (rows < n)


def transposed(ab: Array, upper: int) -> tuple[Array, int]:
    """The band of the transposed matrix, and its number of upper diagonals."""
    last = ab.shape[-2] - 1
    rows, inside = _rows(ab, last - upper)
    return np.where(inside, ab[..., np.arange(last, -1, -1)[:, None], rows], 0), last - upper


def band_times(ab: Array, upper: int, x: Array) -> Array:
    """A banded matrix times the matrices `x`, as a product of the chain rule."""
    by_rows, lower = transposed(ab, upper)
    return np.sum(chain(by_rows[..., None], x[..., _rows(ab, lower)[0], :]), -3)


def _solve(ab: Array, b: Array, *, upper: int, method: str) -> Array:
    def solve(ab: Array, b: Array) -> Array:
        if method == "definite":
            return linalg.solveh_banded(ab[: upper + 1], b, check_finite=False)
        return linalg.solve_banded((len(ab) - 1 - upper, upper), ab, b, check_finite=False)

    if method in ("general", "definite"):
        return side_by_side(solve, ab, b)
    with np.errstate(all="ignore"):
        x = side_by_side(partial(attempted, solve), ab, b)
    return zeroed(x, b, -2) if method == "zero wins" else x


def chain_solve_banded(ab: Array, upper: int, b: Array) -> Array:
    """The solution of a banded system, as a product of the chain rule. It never raises."""
    dtype = np.promote_types(ab.dtype, b.dtype)
    ab, b = (x if x.dtype == dtype else x.astype(dtype) for x in (ab, b))
    return solved(ab, b, upper=upper, method="lenient" if current().ieee else "zero wins")


def _jvp(tangents: Sequence[Array], x: Array, ab: Array, b: Array, *, upper: int, **_: Any) -> Any:
    dab, db = tangents
    residual = sum_of_terms(db, None if dab is None else -band_times(dab, upper, x))
    return chain_solve_banded(ab, upper, residual)


def _vjp(g: Array, wanted: Selection, x: Array, ab: Array, b: Any, *, upper: int, **_: Any) -> Any:
    y = chain_solve_banded(*transposed(conjugated(ab), upper), g)
    if not wanted[0]:
        return None, y
    rows, inside = _rows(ab, upper)
    products = chain(y[..., rows, :], conjugated(x)[..., None, :, :])
    return np.where(inside, -np.sum(products, -1), 0), y


#: ``solved(ab, b, upper=, method=)`` of stacks with one dtype. The methods "general" and "definite"
#: raise as SciPy does. "lenient" gives NaN instead, as "zero wins" does unless `b` is zero.
solved = stackwise("solve_banded", _solve, broadcast_spec, _jvp, _vjp, raises=True)


def _band(ab: Array) -> Array:
    if ab.ndim < 2:
        raise ValueError(f"a band has a row for each diagonal, so it cannot have shape {ab.shape}")
    return ab


def _adjoint(ab: Array, upper: int) -> Array:
    return conjugated(transposed(ab, upper)[0])


def whole_band(half: Array, lower: bool) -> Array:
    """All the diagonals of a Hermitian matrix, from its `lower` or its upper ones."""
    other = _adjoint(half, 0 if lower else half.shape[-2] - 1)
    above, below = (other, half) if lower else (half, other)
    return np.concatenate([above[..., :-1, :], below[..., :1, :].real, below[..., 1:, :]], -2)


@replaces(linalg.solve_banded)
def solve_banded(
    l_and_u: Sequence[int],
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    if any(map(np.ndim, l_and_u)):
        refuse("linalg.solve_banded", "numbers of diagonals that are arrays")
    lower, upper = map(int, l_and_u)
    ab, b = floats(inexact(ab), inexact(b), check_finite=check_finite)
    if lower + upper + 1 != _band(ab).shape[-2]:
        raise ValueError(
            f"l+u+1 ({lower + upper + 1}) does not equal the {ab.shape[-2]} rows of ab"
        )
    return by_columns(partial(solved, ab, upper=upper, method="general"), b, ab.shape[-1])


@replaces(linalg.solveh_banded)
def solveh_banded(
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Array:
    ab, b = floats(ab, b, check_finite=check_finite)
    whole, upper = whole_band(_band(ab), lower), ab.shape[-2] - 1
    return by_columns(partial(solved, whole, upper=upper, method="definite"), b, ab.shape[-1])


def _factor_panel(update: Array, panel: Array) -> tuple[Array, Array]:
    """Factor a block on the diagonal and the one below it, and give what the next must subtract."""
    size = panel.shape[-1]
    factor = np.linalg.cholesky(panel[..., :size, :] - update)
    beside = substituted(factor, adjoint(panel[..., size:, :]), "lower")
    return adjoint(beside) @ beside, np.concatenate([factor, adjoint(beside)], -2)


def _lower_factor(ab: Array) -> Array:
    """The band of the Cholesky factor, for a matrix that is given by its lower diagonals."""
    bands, n = ab.shape[-2:]
    size = max(bands - 1, min(n, _BLOCK))
    column = np.arange(-(-n // size) * size).reshape(-1, 1, size)
    depth = np.arange(2 * size)[:, None] - np.arange(size)
    stored = (depth >= 0) & (depth < bands) & (column + depth < n)
    entries = ab[..., depth.clip(0, bands - 1), column.clip(0, n - 1)]
    panels = np.moveaxis(np.where(stored, entries, depth == 0), -3, 0)  # the identity pads it
    factors = scan(_factor_panel, np.zeros_like(panels[0, ..., :size, :]), panels)[1]
    block, j = np.divmod(np.arange(n), size)
    return np.moveaxis(factors, 0, -3)[..., block, j + np.arange(bands)[:, None], j]


@replaces(linalg.cholesky_banded)
def cholesky_banded(
    ab: Array, overwrite_ab: bool = False, lower: bool = False, check_finite: bool = True
) -> Array:
    (ab,) = floats(ab, check_finite=check_finite)
    if not _band(ab).size:
        return np.copy(ab)
    upper = 0 if lower else ab.shape[-2] - 1
    factor = _lower_factor(ab) if lower else _adjoint(_lower_factor(_adjoint(ab, upper)), 0)
    return np.where(_rows(ab, upper)[1], factor, ab)


@replaces(linalg.cho_solve_banded)
def cho_solve_banded(
    cb_and_lower: Sequence[Array], b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    cb, flags = cb_and_lower
    cb, b = floats(cb, b, check_finite=check_finite)
    last = _band(cb).shape[-2] - 1
    is_lower = one_side("cho_solve_banded", flags)
    below, above = (cb, _adjoint(cb, 0)) if is_lower else (_adjoint(cb, last), cb)

    def solve(columns: Array) -> Array:
        half = solved(below, columns, upper=0, method="lenient")
        return solved(above, half, upper=last, method="lenient")

    return by_columns(solve, b, cb.shape[-1])
