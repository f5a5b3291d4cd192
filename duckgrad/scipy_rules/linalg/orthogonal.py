"""The factorizations with orthogonal factors: QR, singular values, and the polar form."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.core import host
from duckgrad.core.elementwise import no_derivative
from duckgrad.core.primitive import Selection, same_spec
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec
from duckgrad.errors import DegenerateWarning
from duckgrad.functions.decompositions import matrices
from duckgrad.primitives import spectra
from duckgrad.primitives.matrix_product import adjoint, chain_matmul
from duckgrad.primitives.solvers import chain_divide
from duckgrad.primitives.stacks import stackwise
from duckgrad.scipy_rules.linalg.equations import chain_sylvester
from duckgrad.scipy_rules.linalg.operands import each, floats, gathered, results
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.table import replaces

_DEFICIENT = (
    "A derivative passed through the unitary factor of a matrix with dependent rows or columns, "
    "which does not determine that factor, and may be wrong. Use the singular values instead."
)


def _matrices(a: Array, check_finite: bool) -> Array:
    return matrices(*floats(a, check_finite=check_finite))


def _column_order(a: Array) -> Array:
    def order(a: Array) -> Array:
        return linalg.qr(a, mode="r", pivoting=True, check_finite=False)[1:]

    specs = [Spec((*a.shape[:-2], a.shape[-1]), np.dtype(np.int32))]
    return Routine("column order", partial(each, order, specs), specs)(a)[0]


@replaces(linalg.qr)
def qr(
    a: Array,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> Any:
    if mode not in ("full", "qr", "r", "economic", "raw"):
        raise ValueError(f"Mode should be 'full', 'r', 'economic' or 'raw', not {mode!r}")
    a = _matrices(a, check_finite)
    if pivoting:
        order = _column_order(a)
        a = gathered(a, order[..., None, :], -1)
    if mode == "r":
        below = np.zeros_like(a[..., a.shape[-1] :, :])
        found: list[Array] = [np.concatenate([np.linalg.qr(a, "r"), below], -2)]
    elif mode == "raw":
        packed, tau = np.linalg.qr(a, "raw")
        found = [(packed.mT, tau), np.triu(packed.mT[..., : a.shape[-1], :])]
    else:
        found = list(np.linalg.qr(a, "reduced" if mode == "economic" else "complete"))
    found += [order] if pivoting else []
    return found[0] if a.ndim > 2 and len(found) == 1 else results(*found, is_batch=a.ndim > 2)


@replaces(linalg.rq)
def rq(
    a: Array,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    check_finite: bool = True,
) -> Any:
    """It is the QR factorization of the adjoint, with the rows and the columns in reverse."""
    if mode not in ("full", "r", "economic"):
        raise ValueError(f"Mode should be 'full', 'r' or 'economic', not {mode!r}")

    def turned(x: Array) -> Array:
        return adjoint(x)[..., ::-1, ::-1].copy()

    a = turned(_matrices(a, check_finite))
    found = qr(a, mode=mode, check_finite=False)
    if mode == "r":
        return turned(found if a.ndim > 2 else found[0])
    return results(turned(found[1]), turned(found[0]), is_batch=a.ndim > 2)


def _gesvd_signs(a: Array, u: Array, vh: Array, full_matrices: bool) -> tuple[Array, Array]:
    """Flip the singular vectors `u` and `vh` where LAPACK's other driver has the opposite sign."""

    def signs(a: Array, u: Array, vh: Array) -> list[Array]:
        theirs = linalg.svd(a, full_matrices, check_finite=False, lapack_driver="gesvd")
        left, right = np.vecdot(u.T, theirs[0].T).real < 0, np.vecdot(vh, theirs[2]).real < 0
        right[: min(a.shape)] = left[: min(a.shape)]
        return [left, right]

    specs = [Spec((*a.shape[:-2], n), np.dtype(bool)) for n in (u.shape[-1], vh.shape[-2])]
    left, right = Routine("gesvd", partial(each, signs, specs), specs)(a, u, vh)
    return np.where(left[..., None, :], -u, u), np.where(right[..., None], -vh, vh)


@replaces(linalg.svd)
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    if lapack_driver not in ("gesdd", "gesvd"):
        raise ValueError(f'lapack_driver must be "gesdd" or "gesvd", not "{lapack_driver}"')
    a = _matrices(a, check_finite)
    if not compute_uv:
        return np.linalg.svdvals(a)
    u, s, vh = np.linalg.svd(a, full_matrices)
    if lapack_driver == "gesvd":
        u, vh = _gesvd_signs(a, u, vh, full_matrices)
    return results(u, s, vh, is_batch=a.ndim > 2)


def _unitary_value(a: Array) -> Array:
    u, _, vh = spectra.svd.value(a, full=False)
    return u @ vh


def _unitary_change(e: Array, u: Array, a: Array) -> Array:
    """With A = U P, the skew Uᴴ dU solves P X + X P = Uᴴ dA - dAᴴ U. This is its own transpose."""
    if a.shape[-2] < a.shape[-1]:
        return adjoint(_unitary_change(adjoint(e), adjoint(u), adjoint(a)))
    # One zero of a real square matrix leaves only a sign of U open.
    spare = int(a.shape[-2] == a.shape[-1] and a.dtype.kind != "c")
    values = np.linalg.svdvals(no_derivative(a))
    null = values <= 4 * a.shape[-2] * np.finfo(a.dtype).eps * values[..., :1]
    is_open = (np.sum(null, -1) > spare) & np.any(e != 0, (-2, -1))
    host.alert(is_open, message=_DEFICIENT, category=DegenerateWarning)
    p, inside = adjoint(u) @ a, chain_matmul(adjoint(u), e)
    turn = chain_sylvester(p, p, inside - adjoint(inside))
    change = chain_matmul(u, 0.5 * (turn - adjoint(turn)))
    if a.shape[-2] == a.shape[-1]:
        return change
    return change + chain_divide(e - chain_matmul(u, inside), p)


def _unitary_vjp(g: Array, wanted: Selection, u: Array, a: Array) -> tuple[Array]:
    return (_unitary_change(g, u, a),)


#: The matrix with orthonormal rows or columns that is nearest to the given one.
_unitary = stackwise(
    "polar",
    _unitary_value,
    same_spec,
    lambda tangents, u, a: _unitary_change(tangents[0], u, a),
    _unitary_vjp,
    raises=True,
)


@replaces(linalg.polar)
def polar(a: Array, side: str = "right") -> Sequence[Array]:
    if side not in ("right", "left"):
        raise ValueError("`side` must be either 'right' or 'left'")
    u = _unitary(a := _matrices(a, True))
    return results(u, adjoint(u) @ a if side == "right" else a @ adjoint(u), is_batch=a.ndim > 2)


@replaces(linalg.orthogonal_procrustes)
def orthogonal_procrustes(A: Array, B: Array, check_finite: bool = True) -> Sequence[Array]:
    a, b = map(matrices, floats(A, B, check_finite=check_finite))
    if a.shape[-2:] != b.shape[-2:]:
        raise ValueError(f"the shapes of A and B differ ({a.shape} vs {b.shape})")
    turn = _unitary(product := adjoint(a) @ b)
    return results(turn, np.sum((np.conj(turn) * product).real, (-2, -1)), is_batch=turn.ndim > 2)
