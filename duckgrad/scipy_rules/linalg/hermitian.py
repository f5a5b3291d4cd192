"""Eigenvalues and eigenvectors of Hermitian matrices, and of pairs of them.

SciPy's drivers choose other signs than NumPy's, and other bases for repeated values. So SciPy finds
the vectors, and they are given the rules of NumPy's `eigh`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.core import host
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec, real_dtype
from duckgrad.functions.decompositions import hermitian_from
from duckgrad.primitives import spectra
from duckgrad.primitives.matrix_product import adjoint
from duckgrad.primitives.stacks import broadcast_spec, stackwise
from duckgrad.scipy_rules.linalg.operands import each, floats, results, square
from duckgrad.scipy_rules.linalg.triangular import substituted
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.table import replaces


def _specs(*args: Array, **_: Any) -> tuple[Spec, Spec]:
    shape, dtype = broadcast_spec(*args)
    return Spec(shape[:-1], real_dtype(dtype)), Spec(shape, dtype)


def _handed(a: Array, w: Array, v: Array, *, triangle: str) -> tuple[Array, ...]:
    parts = zip((w[..., 0, :], v), _specs(a, w, v))
    return tuple(np.broadcast_to(part, spec.shape).copy() for part, spec in parts)


def _jvp(tangents: Sequence[Array], out: Array, a: Array, *_: Array, **params: Any) -> Any:
    assert spectra.eigh.jvp is not None
    return spectra.eigh.jvp(tangents, out, a, **params)


def _vjp(g: Array, wanted: Array, out: Array, a: Array, *_: Array, **params: Any) -> Any:
    assert spectra.eigh.vjp is not None
    return spectra.eigh.vjp(g, wanted, out, a, **params)


#: ``_known(a, w, v, triangle=)`` gives the row `w` and the matrix `v`, constants that are the
#: eigenvalues and eigenvectors of `a` in any order, with their derivatives by `a`.
_known = stackwise("known_eigh", _handed, _specs, _jvp, _vjp, keeps=False, multiple=True)
_known.splitting = spectra.eigh.splitting


def _completed(a: Array, w: Array, v: Array) -> list[Array]:
    """The given eigenvalues and orthonormal vectors of the ndarray `a`, and then the others."""
    rest = np.linalg.qr(v, "complete").Q[:, v.shape[1] :]
    values, turn = np.linalg.eigh(adjoint(rest) @ a @ rest)
    return [np.concatenate([w, values])[None], np.concatenate([v, rest @ turn], 1)]


def eigenpairs(a: Array, w: Array, v: Array, triangle: str) -> tuple[Array, Array]:
    """Give their derivatives to `w` and `v`, some or all eigenpairs of the Hermitian `a`."""
    count, w = w.shape[-1], w[..., None, :]
    if count == a.shape[-1]:
        return tuple(_known(a, w, v, triangle=triangle))
    specs = [Spec((*w.shape[:-1], a.shape[-1]), w.dtype), broadcast_spec(v, a)]
    complete = partial(each, lambda a, w, v: _completed(a, w[0], v), specs)
    w, v = _known(a, *Routine("other eigenpairs", complete, specs)(a, w, v), triangle=triangle)
    return w[..., :count].copy(), v[..., :count].copy()


def _standard(a: Array, factor: Array, kind: int) -> Array:
    """The one matrix that has the eigenvalues of a pair, whose second has this Cholesky factor."""
    if kind == 1:
        return substituted(factor, adjoint(substituted(factor, a, "lower")), "lower")
    return adjoint(factor) @ a @ factor


def _vectors(y: Array, factor: Array, kind: int) -> Array:
    """The eigenvectors of a pair, from those of its `_standard` matrix."""
    return factor @ y if kind == 3 else substituted(adjoint(factor), y, "upper")


def _count(solve: Callable[..., Array], pair: Sequence[Array], by_index: Any, by_value: Any) -> int:
    """How many eigenvalues are asked for."""
    n: int = pair[0].shape[-1]
    if by_value is not None:
        return int(host.call(solve, *pair, eigvals_only=True).shape[-1])
    if by_index is None:
        return n
    low, high = by_index
    if not 0 <= low <= high < n:
        raise ValueError(f"Requested eigenvalue indices {by_index} are not valid for size {n}")
    return int(high - low + 1)


@replaces(linalg.eigh)
def eigh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    pair = list(map(square, floats(a, *([] if b is None else [b]), check_finite=check_finite)))
    if pair[0].shape[-1] != pair[-1].shape[-1]:
        raise ValueError(f"wrong b dimensions {pair[-1].shape}, should be {pair[0].shape}")
    if b is not None and type not in (1, 2, 3):
        raise ValueError(f"type must be 1, 2 or 3, not {type!r}")
    by_index = None if subset_by_index is None else [int(k) for k in subset_by_index]
    by_value = None if subset_by_value is None else [float(x) for x in subset_by_value]
    options = {"subset_by_index": by_index, "subset_by_value": by_value, "driver": driver}
    solve = partial(linalg.eigh, lower=lower, type=type, check_finite=False, **options)
    count, triangle = _count(solve, pair, by_index, by_value), "L" if lower else "U"
    whole = hermitian_from(pair[0], triangle)
    if b is not None:
        factor: Array = np.linalg.cholesky(hermitian_from(pair[1], triangle))
        whole = _standard(whole, factor, type)
        whole = 0.5 * (whole + adjoint(whole))
    if eigvals_only and driver is None and by_value is None:
        w = spectra.eigh(whole, triangle=triangle)[0]
        return w if by_index is None else w[..., by_index[0] : by_index[1] + 1].copy()
    specs = [
        Spec((*whole.shape[:-2], count), real_dtype(whole.dtype)),
        Spec((*whole.shape[:-1], count), whole.dtype),
    ]
    w, v = Routine("eigh", partial(each, solve, specs), specs, raises=True)(*pair)
    if b is not None:
        fixed = factor.detach()
        v = substituted(fixed, v, "lower") if type == 3 else adjoint(fixed) @ v
    w, v = eigenpairs(whole, w, v, triangle)
    if eigvals_only:
        return w
    return results(w, v if b is None else _vectors(v, factor, type), is_batch=whole.ndim > 2)


@replaces(linalg.eigvalsh)
def eigvalsh(a: Array, b: Array = None, **options: Any) -> Array:
    return eigh(a, b, eigvals_only=True, **options)
