"""The triangular factorizations: Cholesky and QR."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import host, regions
from duckgrad.core.primitive import Selection, same_spec
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec
from duckgrad.errors import DegenerateWarning
from duckgrad.primitives.matrix_product import adjoint, chain_matmul
from duckgrad.primitives.solvers import chain_divide, chain_solve
from duckgrad.primitives.stacks import on_diagonal, stackwise, sum_of_terms


def _lower_half(x: Array) -> Array:
    """The lower triangle y for which y + yᴴ is the Hermitian `x`."""
    return np.where(on_diagonal(x.shape[-1]), 0.5 * x, np.tril(x))


def _cholesky_jvp(tangents: Sequence[Array], factor: Array, a: Array) -> Array:
    whitened = chain_divide(chain_solve(factor, tangents[0], "lower"), adjoint(factor), "upper")
    return np.tril(chain_matmul(factor, _lower_half(whitened)))


def _cholesky_vjp(g: Array, wanted: Selection, factor: Array, a: Spec) -> Any:
    whitened = _lower_half(chain_matmul(adjoint(factor), np.tril(g)))
    return (chain_divide(chain_solve(adjoint(factor), whitened, "upper"), factor, "lower"),)


#: The lower factor. The rules hold for changes that keep the matrix Hermitian.
cholesky = stackwise(
    "cholesky",
    np.linalg.cholesky,
    same_spec,
    _cholesky_jvp,
    _cholesky_vjp,
    keeps=False,
    raises=True,
)


def _imaginary_diagonal(x: Array) -> Array:
    return np.where(on_diagonal(x.shape[-1]), 1j * x.imag, 0) if x.dtype.kind == "c" else None


_DEFICIENT = (
    "A derivative passed through the QR factors of dependent columns, where they have none. It "
    "omits rotations of Q, so it is right only for a result such as R.T @ R that none would "
    "change. Drop the dependent columns, or use svd or lstsq."
)


def _pivoted(r: Array, rows: int, flows: Array) -> tuple[Array, Array]:
    """The square part of R to divide by, and the entries of R that have a derivative.

    A pivot that is only rounding becomes huge, so that its column of Q does not turn. R then
    changes below that pivot. It warns if that is so for a matrix in which anything `flows`.
    """
    k, n = r.shape[-2:]
    noise = (
        16 * math.sqrt(rows) * np.finfo(r.dtype).eps * np.max(abs(r), -2, keepdims=True, initial=0)
    )
    lost = np.eye(k, n, dtype=bool) & (abs(r) <= noise)
    # The last column of a real square Q follows from the others.
    decisive = lost[..., :-1, :] if rows == k and r.dtype.kind != "c" else lost
    is_deficient = np.any(decisive, (-2, -1)) & np.any(flows != 0, (-2, -1))
    host.alert(is_deficient, message=_DEFICIENT, category=DegenerateWarning)
    moves = ~np.tri(k, n, -1, bool) | np.any(lost, -2, keepdims=True)
    return np.where(lost, np.finfo(r.dtype).max / 4, r)[..., :k], moves


def _qr_jvp(tangents: Sequence[Array], out: Sequence[Array], a: Array) -> Any:
    """Qᴴ dQ is the skew-Hermitian matrix that keeps R triangular, with a real diagonal."""
    (da,), (q, r) = tangents, out
    k = q.shape[-1]  # only the first k columns of a wide matrix decide Q
    divisor, moves = _pivoted(r, q.shape[-2], da)
    scaled = chain_divide(da[..., :k], divisor, "upper")
    inside = chain_matmul(adjoint(q), scaled)
    below = np.tril(inside, -1)
    turn = sum_of_terms(below - adjoint(below), _imaginary_diagonal(inside))
    dr = np.where(moves, chain_matmul(adjoint(q), da) - chain_matmul(turn, r), 0)
    # A square Q spans everything, so nothing of `scaled` lies outside it.
    square = q.shape[-2] == k
    return chain_matmul(q, turn) if square else chain_matmul(q, turn - inside) + scaled, dr


def _qr_vjp(gs: Sequence[Array], wanted: Selection, out: Sequence[Array], a: Spec) -> Any:
    q, r = out
    gq, gr = (regions.zeros(part, part) if g is None else g for g, part in zip(gs, out))
    divisor, moves = _pivoted(r, q.shape[-2], np.concatenate([gq, gr.mT], -2))
    gr, k = np.where(moves, gr, 0), q.shape[-1]
    inside = chain_matmul(adjoint(q), gq)
    turn = inside - chain_matmul(gr, adjoint(r))
    turn = sum_of_terms(np.tril(turn - adjoint(turn), -1), _imaginary_diagonal(turn))
    scaled = chain_matmul(q, turn) if q.shape[-2] == k else chain_matmul(q, turn - inside) + gq
    through_q = chain_divide(scaled, adjoint(divisor), "lower")
    if k < a.shape[-1]:
        through_q = np.concatenate([through_q, regions.zeros(r[..., k:], through_q)], -1)
    return (chain_matmul(q, gr) + through_q,)


def _qr_infer(a: Array) -> tuple[Spec, Spec]:
    *stack, m, n = a.shape
    return Spec((*stack, m, min(m, n)), a.dtype), Spec((*stack, min(m, n), n), a.dtype)


#: The reduced factors.
qr = stackwise(
    "qr", lambda a: tuple(np.linalg.qr(a)), _qr_infer, _qr_jvp, _qr_vjp, keeps=False, multiple=True
)
