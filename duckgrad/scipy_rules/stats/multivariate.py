"""The multivariate normal and Dirichlet distributions, with their checks made by alerts."""

from __future__ import annotations

from typing import Any

import numpy as np

from duckgrad import twins
from duckgrad.core import host
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.scipy_rules.stats.private import private
from duckgrad.scipy_rules.stats.standard import own
from duckgrad.scipy_rules.table import refuse, replaces
from duckgrad.transforms.reverse import stop_gradient
from duckgrad.twins import exposure, unseen
from duckgrad.twins.calls import rule_for
from duckgrad.twins.sessions import note_conversion, note_holder
from duckgrad.twins.steps import Args, Keywords, Step, calling


def _reject(condition: Array, message: str, category: type[Exception] = ValueError) -> None:
    host.alert(condition, message=message, category=category)


def _factorise(
    factors: Any,
    M: Array,
    cond: float | None = None,
    rcond: float | None = None,
    lower: bool = True,
    check_finite: bool = True,
    allow_singular: bool = True,
) -> None:
    """Fill in SciPy's record of a covariance by Cholesky, which equal eigenvalues do not trouble.

    A singular matrix is first made regular, by adding the projection on its null space.
    """
    note_holder(factors)
    given = factors._M = as_tensor(M)
    if given.ndim != 2 or given.shape[0] != given.shape[1]:
        raise ValueError('expected square "a" matrix')
    if check_finite:
        _reject(~np.isfinite(given), "array must not contain infs or NaNs")
    identity, read = np.eye(len(given)), given if lower else given.T
    matrix = np.tril(read) + np.tril(read, -1).T
    spectrum = np.linalg.eigvalsh(stop_gradient(matrix))
    if (cutoff := cond if rcond is None else rcond) is None or cutoff == -1:
        cutoff = float(np.finfo(spectrum.dtype).eps) * (1e3 if spectrum.dtype.char == "f" else 1e6)
    largest = np.max(abs(spectrum))
    least = cutoff * largest
    _reject(spectrum < -least, "The input matrix must be symmetric positive semidefinite.")
    rank: Array
    added: Array
    if allow_singular:
        rank, filler = np.sum(spectrum > least), np.where(largest > 0, largest, 1)
        spanned = matrix @ np.linalg.pinv(matrix, cutoff, hermitian=True)
        null = np.where(rank < len(given), identity - (spanned + spanned.T) / 2, 0)
        matrix, added = matrix + filler * null, (len(given) - rank) * np.log(filler)
    else:
        message = "When `allow_singular is False`, the input matrix must be symmetric positive "
        _reject(spectrum <= least, f"{message}definite.", np.linalg.LinAlgError)
        rank, null, added = len(given), np.zeros((len(given), 0)), 0
    root = np.linalg.cholesky(matrix)
    whitener = np.linalg.inv(root).T
    factors.U = whitener - null @ whitener if allow_singular else whitener
    factors.log_pdet = 2 * np.sum(np.log(np.diagonal(root))) - added
    factors.V, factors.rank, factors.eps, factors._pinv = null, rank, 1e3 * least, None


@rule_for(*private("_multivariate._PSD.__init__"))
def _covariance(method: object, args: Args, kwargs: Keywords) -> Step:
    if not exposure.any_followed((*args, *kwargs.values())):
        return unseen.prepared(method, args, kwargs, None)
    note_conversion()
    return unseen.prepared(_factorise, args, kwargs, None)


def _log_density(dist: object, x: Any, dim: int, mean: Array, covariance: object) -> Array:
    x = own(dist, "_process_quantiles", x, dim)
    found = own(dist, "_logpdf", x, mean, covariance)
    is_singular = twins.call(getattr, covariance, "rank") < dim
    if exposure.any_followed((is_singular,)) or is_singular:
        inside = own(covariance, "_support_mask", twins.call(np.subtract, x, mean))
        found = np.where(is_singular & ~inside, -np.inf, found)
    return np.squeeze(found)[()]


def _logpdf(
    dist: object, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False
) -> Array:
    return _log_density(dist, x, *own(dist, "_process_parameters", mean, cov, allow_singular))


def _frozen_logpdf(frozen: object, x: Any) -> Array:
    dist, *parts = (twins.call(getattr, frozen, n) for n in ("_dist", "dim", "mean", "cov_object"))
    return _log_density(dist, x, *parts)


# A gradient may lie inside an object, so these serve every call.
for _path, _function in {
    "multivariate_normal.logpdf": _logpdf,
    "multivariate_normal.pdf": lambda *args, **kwargs: np.exp(_logpdf(*args, **kwargs)),
    "_multivariate.multivariate_normal_frozen.logpdf": _frozen_logpdf,
}.items():
    rule_for(*private(_path))(lambda _, args, kwargs, f=_function: calling(f, args, kwargs))


@replaces(*private("multivariate_normal._cdf"))
def _cdf(*_: Any, **__: Any) -> Array:
    refuse("stats.multivariate_normal", "`cdf` or `logcdf`, which integrate at random points")


@replaces(*private("_multivariate._dirichlet_check_parameters"))
def _concentrations(alpha: Any) -> Array:
    alpha = as_tensor(alpha)
    _reject(alpha <= 0, "All parameters must be greater than 0")
    if alpha.ndim != 1:
        raise ValueError(f"The parameters must be one dimensional, and have shape {alpha.shape}.")
    return alpha


@replaces(*private("_multivariate._dirichlet_check_input"))
def _proportions(alpha: Array, x: Any) -> Array:
    x = as_tensor(x)
    if len(alpha) - len(x) not in (0, 1) or (len(x) < len(alpha) and x.ndim > 2):
        raise ValueError(
            f"'x' of shape {x.shape} must have a row for each of {len(alpha)} parameters, or for "
            "all but the last."
        )
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - np.sum(x, 0, keepdims=True)])
    _reject(x < 0, "Each entry in 'x' must be greater than or equal to zero.")
    _reject(x > 1, "Each entry in 'x' must be smaller or equal one.")
    at_pole = (x.T == 0) & (alpha < 1)
    _reject(at_pole, "Each entry in 'x' must be greater than zero if its alpha is less than one.")
    _reject(
        abs(np.sum(x, 0) - 1) > 1e-9, "The input vector 'x' must lie within the normal simplex."
    )
    return x
