"""Dense systems, inverses, determinants, norms and least squares."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.core import host
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, doubles, inexact
from duckgrad.functions.decompositions import hermitian_from
from duckgrad.functions.systems import solved
from duckgrad.primitives.matrix_product import adjoint
from duckgrad.primitives.stacks import diagonal_of, on_diagonal
from duckgrad.scipy_rules.linalg import banded
from duckgrad.scipy_rules.linalg.operands import by_columns, floats, require_finite, results, square
from duckgrad.scipy_rules.table import replaces

_ALIASES = {"general": "gen", "positive definite": "pos", "symmetric": "sym", "hermitian": "her"}
_GENERAL = (None, "gen", "banded")


def _diagonal(a: Array, b: Array, lower: bool) -> Array:
    pivots = diagonal_of(a)[..., None]
    host.alert(pivots == 0, message="Singular matrix", category=np.linalg.LinAlgError)
    return b / pivots


def _tridiagonal(a: Array, b: Array, lower: bool) -> Array:
    j = np.arange(a.shape[-1])
    band = a[..., (j + np.arange(-1, 2)[:, None]).clip(0, len(j) - 1), j]
    return banded.solved(band, b, upper=1, method="general")


def _definite(a: Array, b: Array, lower: bool) -> Array:
    factor = np.linalg.cholesky(a if lower else adjoint(a))
    return solved(adjoint(factor), solved(factor, b, "lower"), "upper")


def _symmetric(a: Array, b: Array, lower: bool) -> Array:
    below = np.tri(a.shape[-1], dtype=bool)
    return solved(np.where(below if lower else below.T, a, a.mT), b)


#: How to solve with each structure, reading only the entries that SciPy does.
_STRUCTURES: dict[str | None, Callable[[Array, Array, bool], Array]] = {
    **dict.fromkeys(_GENERAL, lambda a, b, lower: solved(a, b)),
    "diagonal": _diagonal,
    "tridiagonal": _tridiagonal,
    "lower triangular": lambda a, b, lower: solved(np.tril(a), b, "lower"),
    "upper triangular": lambda a, b, lower: solved(np.triu(a), b, "upper"),
    "pos": _definite,
    "sym": _symmetric,
    "her": lambda a, b, lower: solved(hermitian_from(a, "L" if lower else "U"), b),
}
_TRANSPOSES = {"lower triangular": "upper triangular", "upper triangular": "lower triangular"}


def _structure(assume_a: Any) -> Any:
    if (structure := _ALIASES.get(assume_a, assume_a)) not in _STRUCTURES:
        raise ValueError(f"{assume_a} is not a recognized matrix structure")
    return structure


@replaces(linalg.solve)
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    structure, a, b = _structure(assume_a), as_tensor(a), as_tensor(b)
    if np.result_type(a, b).kind in "biu":
        a = inexact(a)
    a, b = floats(np.atleast_2d(a), np.atleast_1d(b), check_finite=check_finite)
    if transposed:
        if a.dtype.kind == "c":
            raise NotImplementedError("scipy.linalg.solve cannot transpose a complex matrix")
        a, lower, structure = a.mT, not lower, _TRANSPOSES.get(structure, structure)
    if square(a).size == 1:
        return by_columns(lambda b: _diagonal(a, b, lower), b, b.shape[-min(b.ndim, 2)])
    return by_columns(lambda b: _STRUCTURES[structure](a, b, lower), b, a.shape[-1])


@replaces(linalg.inv)
def inv(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    (a,) = map(square, floats(a, check_finite=check_finite))
    if (structure := _structure(assume_a)) in _GENERAL:
        return np.linalg.inv(a)
    found = _STRUCTURES[structure](a, np.eye(a.shape[-1], dtype=a.dtype), lower)
    return np.where(on_diagonal(a.shape[-1]), found, a) if structure == "diagonal" else found


@replaces(linalg.det)
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    (a,) = map(square, floats(a, check_finite=check_finite))
    return np.linalg.det(doubles(a))


@replaces(linalg.norm)
def norm(
    a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    a = inexact(a)
    if check_finite:
        require_finite(a)
    if a.ndim != 1 or ord not in (None, 2) or axis is not None or keepdims:
        return np.linalg.norm(a, ord, axis, keepdims)
    # BLAS scales a vector, so that its squares neither overflow nor vanish.
    size = np.max(abs(a.detach()), initial=0)
    size = np.where(np.isfinite(size) & (size >= np.finfo(a.dtype).tiny), size, 1)
    return np.linalg.norm(a / size) * size


def _fit(a: Array, b: Array, cond: Array, driver: str | None) -> tuple[Array, ...]:
    x, residues, rank, values = np.linalg.lstsq(a, b, cond)
    rank = rank.astype(np.int64)
    if driver == "gelsy" or not residues.size:
        return x, np.zeros_like(x, shape=0), rank, None if driver == "gelsy" else values
    return x, residues[0] if b.ndim == 1 else residues, rank, values


@replaces(linalg.lstsq)
def lstsq(
    a: Array,
    b: Array,
    cond: Array = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> Sequence[Array]:
    a, b = floats(a, b, check_finite=check_finite)
    if lapack_driver not in (None, "gelsd", "gelsy", "gelss"):
        raise ValueError(f"LAPACK driver {lapack_driver!r} is not found")
    core = b.shape[-2:]
    if a.ndim < 2 or core[:1] != a.shape[-2:-1]:
        raise ValueError(f"Shape mismatch: a {a.shape} and b {b.shape} need as many rows")
    cond = float(np.finfo(a.dtype).eps) if cond is None else cond
    if not (stack := np.broadcast_shapes(a.shape[:-2], b.shape[:-2])):
        return _fit(a, b, cond, lapack_driver)
    a, b = np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(b, stack + core)
    fits = [_fit(a[index], b[index], cond, lapack_driver) for index in np.ndindex(stack)]
    return [
        np.full(stack, None) if part[0] is None else np.stack(part).reshape(stack + part[0].shape)
        for part in zip(*fits)
    ]


@replaces(linalg.pinv)
def pinv(
    a: Array,
    *,
    atol: Array = None,
    rtol: Array = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    (a,) = floats(a, check_finite=check_finite)
    for given in (atol, rtol):
        if given is not None:
            host.alert(np.less(given, 0), message="atol and rtol must be >= 0", category=ValueError)
    rtol = max(a.shape[-2:]) * float(np.finfo(a.dtype).eps) if rtol is None else rtol
    if not atol and not return_rank:
        return np.linalg.pinv(a, rtol=rtol)
    values = np.linalg.svdvals(a.detach())
    largest = np.max(values, -1, initial=0)
    if atol:
        rtol = rtol + atol / np.where(largest == 0, 1, largest)
    p, rank = np.linalg.pinv(a, rtol=rtol), np.sum(values > (rtol * largest)[..., None], -1)
    return results(p, rank, is_batch=a.ndim > 2) if return_rank else p


@replaces(linalg.pinvh)
def pinvh(
    a: Array,
    atol: Array = None,
    rtol: Array = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    (a,) = map(square, floats(a, check_finite=check_finite))
    whole = hermitian_from(a, "L" if lower else "U")
    return pinv(whole, atol=atol, rtol=rtol, return_rank=return_rank, check_finite=False)
