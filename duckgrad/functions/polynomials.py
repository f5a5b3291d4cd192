"""Polynomials, as arrays of coefficients."""

from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from duckgrad.core import host
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, inexact, promote
from duckgrad.dispatch.overrides import composite
from duckgrad.errors import UnsupportedError, warn
from duckgrad.functions.signals import convolve
from duckgrad.primitives.polynomials import powers, roots_of


def _plain(p: Any) -> Array:
    if isinstance(p, np.poly1d):
        raise UnsupportedError("A poly1d cannot hold a tensor. Pass its `.coeffs` instead.")
    return as_tensor(p)


def _coefficients(p: Any) -> Array:
    p = _plain(p)
    return p if p.ndim else p[None]


def _trimmed(p: Array, negligible: Array, name: str) -> Array:
    """`p` without its leading zeros, but for the last. NumPy's shapes depend on them."""
    count = len(host.call(_leading, negligible))
    if count and p.requires_grad:
        warn(
            f"{name} dropped a leading coefficient that is zero, as NumPy does, and its gradient "
            "with it. np.convolve multiplies polynomials and keeps every coefficient.",
            RuntimeWarning,
        )
    return p[count:]


def _leading(flags: Any) -> Any:
    return np.flatnonzero(np.logical_and.accumulate(flags[:-1]))


@composite(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    x = as_tensor(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    if N is not None and N < 0:
        raise ValueError(f"vander cannot make {N} columns")
    table = powers(as_tensor(x, np.promote_types(x.dtype, int)), len(x) if N is None else N)
    return table if increasing else table[:, ::-1].copy()


def _horner(coefficients: Any, x: Array, start: Array) -> Array:
    for coefficient in coefficients:
        start = start * x + coefficient
    return start


@composite(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = _plain(x)
    return _horner(as_tensor(p), x, np.zeros_like(x))


def _series(c: Array, x: Array, outer: bool) -> Array:
    """The sum of c[k] xᵏ. With `outer`, each of the polynomials is taken at every point."""
    c = inexact(_coefficients(c))
    if outer:
        c = np.reshape(c, c.shape + (1,) * np.ndim(x))
    return _horner(c[-2::-1] if len(c) > 1 else (), x, c[-1] + x * 0)


@composite(polynomial.polyval2d)
def polyval2d(x: Array, y: Array, c: Array) -> Array:
    x, y = as_tensor(x), as_tensor(y)
    if x.shape != y.shape:
        raise ValueError("x, y are incompatible")
    return _series(_series(c, x, True), y, False)


@composite(polynomial.polygrid2d)
def polygrid2d(x: Array, y: Array, c: Array) -> Array:
    for points in (x, y):
        c = _series(c, points if np.isscalar(points) else as_tensor(points), True)
    return c


def _same_length(a1: Array, a2: Array) -> list[Array]:
    both = _coefficients(a1), _coefficients(a2)
    size = max(map(len, both))
    return [
        np.concatenate([np.zeros_like(p, shape=size - len(p)), p]) if len(p) < size else p
        for p in both
    ]


@composite(np.polyadd)
def polyadd(a1: Array, a2: Array) -> Array:
    return np.add(*_same_length(a1, a2))


@composite(np.polysub)
def polysub(a1: Array, a2: Array) -> Array:
    return np.subtract(*_same_length(a1, a2))


@composite(np.polymul)
def polymul(a1: Array, a2: Array) -> Array:
    factors = []
    for p in (_coefficients(a1), _coefficients(a2)):
        if p.ndim > 1:
            raise ValueError("Polynomial must be 1d only.")
        factors.append(_trimmed(p, p == 0, "polymul") if p.size else np.zeros_like(p, shape=1))
    return convolve(*factors)


@composite(np.polydiv)
def polydiv(u: Array, v: Array) -> tuple[Array, Array]:
    u, v = promote(inexact(_coefficients(u)), inexact(_coefficients(v)))
    steps, scale = len(u) - len(v) + 1, 1.0 / v[0]
    quotient, rest = np.zeros_like(u[0], shape=max(steps, 1)), u.copy()
    for k in range(steps):
        quotient[k] = factor = scale * rest[k]
        rest[k : k + len(v)] -= factor * v
    # What the division has cancelled is zero for every u and v, so no gradient goes with it.
    small = abs(rest) <= 1e-8
    cancelled = len(host.call(_leading, small[: max(steps, 0) + 1]))
    return quotient, _trimmed(rest[cancelled:], small[cancelled:], "polydiv")


def _order(m: int) -> int:
    if int(m) < 0:
        raise ValueError(f"The order of a derivative or an integral cannot be negative: {m}")
    return int(m)


@composite(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    p = _plain(p)
    for _ in range(_order(m)):
        p = np.arange(len(p) - 1, 0, -1) * p[:-1]
    return p


@composite(np.polyint)
def polyint(p: Array, m: int = 1, k: Array = None) -> Array:
    p, m, constants = _plain(p), _order(m), _coefficients(0.0 if k is None else k)
    if len(constants) == 1 and m > 1:
        constants = constants * np.ones(m)
    if len(constants) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for step in range(m):
        p = np.concatenate([p / np.arange(len(p), 0, -1), constants[step : step + 1]])
    return p


@composite(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    given = _coefficients(seq_of_zeros)
    if given.ndim == 1:
        zeros: Array = as_tensor(given, np.mintypecode(given.dtype.char))
    elif given.ndim == 2 and given.shape[0] == given.shape[1] > 0:
        zeros = np.linalg.eigvals(given)
    else:
        raise ValueError("input must be 1d or non-empty square 2d array.")
    if not zeros.size:
        return 1.0
    p = one = np.ones_like(zeros[:1])
    for k in range(len(zeros)):
        p = convolve(p, np.concatenate([one, -zeros[k : k + 1]]))
    if p.dtype.kind != "c":
        return p
    paired = given.dtype.kind != "c" or np.all(np.sort(zeros) == np.sort(np.conj(zeros)))
    return p.real.copy() if paired else p


@composite(np.roots)
def roots(p: Array) -> Array:
    p = _coefficients(p)
    found = host.call(np.roots, p)
    return roots_of(found, inexact(p)) if found.size else found


@composite(np.polyfit)
def polyfit(
    x: Array,
    y: Array,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Array = None,
    cov: bool | str = False,
) -> Any:
    x, y, count = inexact(x), inexact(y), int(deg) + 1
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or not x.size or y.ndim not in (1, 2) or len(y) != len(x):
        raise TypeError(
            f"polyfit takes x of shape (M,) and y of shape (M,) or (M, K), with M > 0, "
            f"not {x.shape} and {y.shape}"
        )
    if rcond is None:
        rcond = len(x) * np.finfo(x.dtype).eps
    design, columns = vander(x, count), (..., *(None,) * (y.ndim - 1))
    if w is not None:
        if (w := inexact(w)).shape != x.shape:
            raise TypeError(f"polyfit takes weights of the shape {x.shape} of x, not {w.shape}")
        design, y = design * w[:, None], as_tensor(y * w[columns], y.dtype)
    scale = np.sqrt(np.sum(design * design, 0))  # equal columns are better conditioned
    design = design / scale
    fit, residuals, rank, singular_values = np.linalg.lstsq(design, y, rcond)
    fit = fit / scale[columns]
    if full:
        return fit, residuals, rank, singular_values, rcond
    message = "Polyfit may be poorly conditioned"
    host.alert(rank != count, message=message, category=np.exceptions.RankWarning)
    if not cov:
        return fit
    covariance = (np.linalg.inv(design.T @ design) / (scale[:, None] * scale))[columns]
    if cov == "unscaled":
        return fit, covariance
    if len(x) <= count:
        raise ValueError("polyfit needs more points than coefficients to scale the covariance")
    return fit, covariance * (residuals / (len(x) - count))
