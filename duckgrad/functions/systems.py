"""The linear systems, inverses and determinants of `numpy.linalg`."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from duckgrad.core import host
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, inexact
from duckgrad.dispatch.overrides import composite
from duckgrad.errors import UnsupportedError
from duckgrad.functions.decompositions import RESULTS, hermitian_from, matrices, squares
from duckgrad.functions.products import factors
from duckgrad.primitives import determinants, pseudoinverses, solvers, spectra
from duckgrad.primitives.matrix_product import adjoint

_UNSET: Any = object()


def solved(a: Array, b: Array, triangle: str | None = None) -> Array:
    """The solution for square `a`, where `b` is one vector or else a stack of matrices."""
    if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise ValueError(
            f"solve: shapes {a.shape} and {b.shape} do not fit. The right-hand side is one vector "
            "or a stack of matrices; pass a stack of vectors as b[..., None]."
        )
    if b.ndim == 1:
        return solved(a, b[:, None], triangle)[..., 0]
    np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return solvers.solve(a, b, triangle=triangle, strict=True, zero_wins=False)


def _common(a: Array, b: Array) -> list[Array]:
    b = inexact(b)
    return factors(matrices(a), matrices(b[None, None])[0, 0])


@composite(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    return solved(*_common(squares(a), b))


@composite(np.linalg.inv)
def inv(a: Array) -> Array:
    return solvers.inverse(squares(a), strict=True)


@composite(np.linalg.tensorsolve)
def tensorsolve(a: Array, b: Array, axes: Sequence[int] | None = None) -> Array:
    a, b = as_tensor(a), as_tensor(b)
    if axes is not None:
        a = np.moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim - a.ndim :]
    if a.size != (n := math.prod(shape)) ** 2:
        raise LinAlgError(f"tensorsolve: shapes {a.shape} and {b.shape} are not a square system")
    return np.reshape(solve(np.reshape(a, (n, n)), np.ravel(b)), shape)


@composite(np.linalg.tensorinv)
def tensorinv(a: Array, ind: int = 2) -> Array:
    if ind <= 0:
        raise ValueError(f"tensorinv: ind must be positive, not {ind}")
    a = as_tensor(a)
    inverse = inv(np.reshape(a, (math.prod(a.shape[ind:]), -1)))
    return np.reshape(inverse, a.shape[ind:] + a.shape[:ind])


@composite(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    a, n = as_tensor(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"matrix_power needs square matrices, not shape {a.shape}")
    if n == 0:
        return np.full_like(a, np.eye(a.shape[-1], dtype=a.dtype))
    if n < 0:
        a, n = inv(a), -n
    result = None
    for bit in range(n.bit_length()):
        a = a @ a if bit else a
        if n >> bit & 1:
            result = a if result is None else result @ a
    return result


@composite(np.linalg.det)
def det(a: Array) -> Array:
    return determinants.det(squares(a))


@composite(np.linalg.slogdet)
def slogdet(a: Array) -> Any:
    return RESULTS.SlogdetResult(*determinants.slogdet(squares(a)))


def _pseudoinverse(a: Array, parts: Sequence[Array], kept: Array, truncates: bool) -> list[Array]:
    """The pseudoinverse from the constant SVD `parts` of `a`, with only the `kept` values.

    It comes after the matrix that it inverts, and before the singular vectors of those values.

    Its rule is that of a matrix of constant rank. If the cutoff `truncates`, dropping more than
    rounding errors, the rule applies to what remains of `a`, which is differentiated too.
    """
    u, s, vh = parts
    weights = np.where(kept, 1 / np.where(kept, s, 1), 0)
    p = adjoint(vh) @ (weights[..., None] * adjoint(u))
    vectors = [np.where(kept[..., None, :], each, 0) for each in (u, adjoint(vh))]
    if truncates:
        dropped = ~kept[..., None, :] & (s[..., None, :] > spectra.noise_level(s))
        live = np.where(np.any(dropped, -1, keepdims=True), a, a.detach())
        u, s, vh = spectra.svd(live, full=False)
        a = a - (u * np.where(dropped, s[..., None, :], 0)) @ vh
    return [a, pseudoinverses.pseudoinverse(a, *vectors, p), *vectors]


def _truncates(rcond: Any, a: Array) -> bool:
    rounding = 8 * max(a.shape[-2:]) * np.finfo(a.dtype).eps
    return not isinstance(rcond, int | float | np.number) or bool(rcond > rounding)


@composite(np.linalg.pinv)
def pinv(a: Array, rcond: Array = None, hermitian: bool = False, *, rtol: Array = _UNSET) -> Array:
    a = hermitian_from(squares(a), "L") if hermitian else matrices(a)
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if 0 in a.shape[-2:]:  # there is nothing to cut, so an array of cutoffs makes no stack
        rcond = 0.0
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else rtol
    if rcond is None:
        rcond = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    u, s, vh = spectra.svd(a.detach(), full=False)
    ratio = float(rcond) if np.isscalar(rcond) else as_tensor(rcond, s.dtype)[..., None]  # type: ignore[arg-type]
    return _pseudoinverse(a, (u, s, vh), s > ratio * s[..., :1], _truncates(rcond, a))[1]


def _least_squares(a: Any, b: Any, rcond: Any = None) -> Any:
    x, _, rank, s = np.linalg.lstsq(a, b, rcond)
    return x, rank, s


@composite(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: Array = None) -> tuple[Array, ...]:
    a, b = _common(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"lstsq needs a matrix and as many rows of b, not {a.shape}, {b.shape}")
    m, n = a.shape
    cutoff = () if rcond is None else (as_tensor(rcond),)
    x, rank, values = host.call(_least_squares, a, b, *cutoff)
    parts = spectra.svd(a, full=False)
    kept = np.arange(min(m, n)) < rank
    truncates = rcond is not None and _truncates(rcond, a)
    reduced, *inverted = _pseudoinverse(a, [t.detach() for t in parts], kept, truncates)
    columns = (..., *[None] * (2 - b.ndim))
    x = np.reshape(
        pseudoinverses.least_squares(reduced, b[columns], *inverted, x[columns]), x.shape
    )
    try:
        overdetermined = m > n and bool(rank == n)
    except UnsupportedError:  # under vmap all members need one shape, whatever their rank
        overdetermined = True
    if overdetermined:
        residuals = np.reshape(np.sum(abs(b - a @ x) ** 2, 0), math.prod(b.shape[1:]))
    else:
        residuals = np.zeros_like(values, shape=0)
    return x, residuals, rank[()], solvers.valued(parts[1], values)


@composite(np.linalg.matrix_rank)
def matrix_rank(A: Array, tol: Array = None, hermitian: bool = False, *, rtol: Array = None) -> Any:
    limits = {name: as_tensor(x) for name, x in (("tol", tol), ("rtol", rtol)) if x is not None}

    def rank(a: Any, *values: Any) -> Any:
        return np.linalg.matrix_rank(a, hermitian=hermitian, **dict(zip(limits, values)))

    return host.call(rank, as_tensor(A), *limits.values())[()]
