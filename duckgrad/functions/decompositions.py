"""The matrix decompositions of `numpy.linalg`."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError, _linalg

from duckgrad.core import host
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, inexact
from duckgrad.dispatch.overrides import composite
from duckgrad.errors import warn
from duckgrad.primitives import factorizations, spectra
from duckgrad.primitives.matrix_product import adjoint
from duckgrad.primitives.solvers import chain_solve, valued
from duckgrad.primitives.stacks import on_diagonal

#: Where NumPy keeps the named tuples that it returns.
RESULTS: Any = _linalg
_OLD_MODES = {"f": "reduced", "full": "reduced", "e": "economic", "economic": "economic"}


def matrices(a: Array) -> Array:
    """`a` as a stack of matrices in a dtype that LAPACK takes."""
    a = inexact(a)
    if a.ndim < 2:
        raise LinAlgError(
            f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    if a.dtype == np.float16:
        raise TypeError("array type float16 is unsupported in linalg; convert it to float32")
    return a


def squares(a: Array) -> Array:
    a = matrices(a)
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"Last 2 dimensions of the array must be square, not {a.shape[-2:]}")
    return a


def hermitian_from(a: Array, triangle: str) -> Array:
    """The matrix that LAPACK sees when it reads only the "L"ower or "U"pper triangle of `a`."""
    lower = np.tri(a.shape[-1], dtype=bool)
    whole = np.where(lower if triangle == "L" else lower.T, a, adjoint(a))
    return np.where(on_diagonal(a.shape[-1]), a.real, whole) if a.dtype.kind == "c" else whole


@composite(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    factor = factorizations.cholesky(hermitian_from(squares(a), "U" if upper else "L"))
    return adjoint(factor) if upper else factor


@composite(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> Any:
    if (triangle := UPLO.upper()) not in ("L", "U"):
        raise ValueError(f"UPLO argument must be 'L' or 'U', not {UPLO!r}")
    whole = hermitian_from(squares(a), triangle)
    return RESULTS.EighResult(*spectra.eigh(whole, triangle=triangle))


@composite(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return eigh(a, UPLO).eigenvalues


@composite(np.linalg.eig)
def eig(a: Array) -> Any:
    return RESULTS.EigResult(*spectra.eig(squares(a)))


@composite(np.linalg.eigvals)
def eigvals(a: Array) -> Array:
    return eig(a).eigenvalues


@composite(np.linalg.svd)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = matrices(a)
    if hermitian:
        w, v = eigh(a)
        order = np.argsort(abs(w.detach()))[..., ::-1]
        w = np.take_along_axis(w, order, -1)
        signs = np.copysign(1, as_tensor(w).detach())
        if not compute_uv:
            return w * signs
        u = np.take_along_axis(v, order[..., None, :], -1)
        return RESULTS.SVDResult(u, w * signs, adjoint(u * signs[..., None, :]))
    m, n = a.shape[-2:]
    u, s, vh, *square = spectra.svd(a, full=bool(full_matrices and compute_uv and m != n))
    if square:
        u, vh = (square[0], vh) if m > n else (u, square[0])
    return RESULTS.SVDResult(u, s, vh) if compute_uv else s


@composite(np.linalg.svdvals)
def svdvals(x: Array, /) -> Array:
    return svd(x, compute_uv=False)


def _completed(q: Array, complete: Array, tau: Array) -> Array:
    """The square Q of Householder's method, whose last columns are a function of the first, `q`.

    With E the first columns of the identity, they are those of I + (q - E) (Eᴴ q - I)⁻ᴴ qᴴ.
    """
    m, k = q.shape[-2:]
    identity = np.eye(m, dtype=q.dtype)
    # Where LAPACK skipped a reflection its Q jumps. Negating that column gives a smooth basis.
    signed = np.where(tau[..., None, :] == 0, -q, q)
    offset = signed - identity[:, :k]
    weights = chain_solve(adjoint(offset[..., :k, :]), adjoint(signed[..., k:, :]))
    rest = identity[:, k:] + offset @ weights
    rest = rest @ (adjoint(rest.detach()) @ complete[..., k:])
    return valued(np.concatenate([q, rest], -1), complete)


def _reflectors(q: Array, r: Array, packed: Array, tau: Array) -> tuple[Array, Array]:
    """LAPACK's reflectors and their factors, which are the LU factors of q - I."""
    (m, k), n = q.shape[-2:], r.shape[-1]
    if not k:
        return packed, tau
    rest = q - np.eye(m, k, dtype=q.dtype)
    below, pivots = [], []
    for j in range(k):
        pivots.append(rest[..., j, j])
        skipped = tau[..., j, None] == 0
        column = rest[..., j] / np.where(skipped, 1, pivots[j][..., None])
        below.append(np.where(~skipped & (np.arange(m) > j), column, 0))
        rest = rest - below[j][..., None] * rest[..., None, j, :]
    formula = np.stack(below, -1) @ np.eye(k, n, dtype=q.dtype) + np.eye(m, k, dtype=q.dtype) @ r
    return valued(formula.mT, packed), valued(-np.stack(pivots, -1), tau)


@composite(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    if mode in _OLD_MODES:
        warn(f"NumPy has deprecated the mode {mode!r} of qr.", DeprecationWarning)
        mode = _OLD_MODES[mode]
    elif mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"Unrecognized mode {mode!r}; use 'reduced', 'complete', 'r' or 'raw'")
    a = matrices(a)
    m, n = a.shape[-2:]
    q, r = factorizations.qr(a)
    if mode == "r":
        return r
    if mode == "reduced" or (mode == "complete" and m <= n):
        return RESULTS.QRResult(q, r)
    packed, tau = host.call(np.linalg.qr, a, mode="raw")
    if mode == "complete":
        q = _completed(q, host.call(np.linalg.qr, a, mode=mode).Q, tau)
        return RESULTS.QRResult(q, np.concatenate([r, np.zeros_like(a[..., n:, :])], -2))
    packed, tau = _reflectors(q, r, packed, tau)
    return (packed, tau) if mode == "raw" else packed.mT
