"""Toeplitz and circulant systems, whose matrices are never made."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.core import host
from duckgrad.core.elementwise import conjugated
from duckgrad.core.modes import current
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, doubles
from duckgrad.primitives.stacks import broadcast_spec, stackwise, sum_of_terms
from duckgrad.scipy_rules.linalg.operands import (
    attempted,
    by_columns,
    floats,
    side_by_side,
    zeroed,
)
from duckgrad.scipy_rules.table import replaces


def _convolved(change: Array, x: Array) -> Array:
    """The full convolution of each pair of columns, as a product of the chain rule."""
    if not current().ieee:
        idle = ~np.any(change != 0, -2, keepdims=True)
        x = np.where(idle & ~np.isfinite(x), 0, x)
    length = change.shape[-2] + x.shape[-2] - 1
    padded = 1 << (length - 1).bit_length()
    is_real = np.result_type(change, x).kind != "c"
    forward, back = (np.fft.rfft, np.fft.irfft) if is_real else (np.fft.fft, np.fft.ifft)
    return back(forward(change, padded, -2) * forward(x, padded, -2), padded, -2)[..., :length, :]


def _solve(t: Array, b: Array, *, strict: bool, zero_wins: bool) -> Array:
    def solve(t: Array, b: Array) -> Array:
        sides = t[len(b) - 1 :, 0], t[len(b) - 1 :: -1, 0]
        return linalg.solve_toeplitz(sides, b, check_finite=False)

    x = side_by_side(solve if strict else partial(attempted, solve), t, b)
    return zeroed(x, b, -2) if zero_wins else x


def _chain_solve(t: Array, b: Array) -> Array:
    return _solved(t, b, strict=False, zero_wins=not current().ieee)


def _jvp(tangents: Sequence[Array], x: Array, t: Array, b: Array, **_: Any) -> Array:
    (dt, db), n = tangents, x.shape[-2]
    moved = None if dt is None else -_convolved(dt, x)[..., n - 1 : 2 * n - 1, :]
    return _chain_solve(t, sum_of_terms(db, moved))


def _vjp(g: Array, wanted: Selection, x: Array, t: Array, b: Array, **_: Any) -> Any:
    y = _chain_solve(conjugated(t[..., ::-1, :]), g)
    if not wanted[0]:
        return None, y
    return -np.sum(_convolved(y, conjugated(x[..., ::-1, :])), -1, keepdims=True), y


#: ``_solved(t, b, strict=, zero_wins=)``, where the column `t` has entry (i, j) at n - 1 + i - j.
_solved = stackwise("solve_toeplitz", _solve, broadcast_spec, _jvp, _vjp, raises=True)


@replaces(linalg.solve_toeplitz)
def solve_toeplitz(c_or_cr: Array, b: Array, check_finite: bool = True) -> Array:
    c, r = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, np.conj(as_tensor(c_or_cr)))
    given = floats(c, r, b, check_finite=check_finite)
    c, r, b = map(doubles, given)
    if not c.ndim or c.shape[-1:] != r.shape[-1:]:
        raise ValueError(f"Incompatible dimensions: a column {c.shape} and a row {r.shape}")
    if not b.size:
        return np.copy(b)
    c, r = np.broadcast_arrays(c, r)
    t = np.concatenate([r[..., :0:-1], c], -1)[..., None]
    return by_columns(partial(_solved, t, strict=True, zero_wins=False), b, c.shape[-1])


@replaces(linalg.solve_circulant)
def solve_circulant(
    c: Array,
    b: Array,
    singular: str = "raise",
    tol: Array = None,
    caxis: int = -1,
    baxis: int = 0,
    outaxis: int = 0,
) -> Array:
    c, b = (np.moveaxis(np.atleast_1d(as_tensor(x)), k, -1) for x, k in ((c, caxis), (b, baxis)))
    if c.shape[-1] != b.shape[-1]:
        raise ValueError(f"Shapes of c {c.shape} and b {b.shape} are incompatible")
    values: Array = np.fft.fft(c)
    sizes = abs(values.detach())
    if tol is None:
        tol = np.max(sizes, -1, keepdims=True) * c.shape[-1] * np.finfo(np.float64).eps
    null = sizes <= tol
    if singular == "raise":
        host.alert(null, message="near singular circulant matrix.", category=np.linalg.LinAlgError)
    x = np.fft.ifft(np.where(null, 0, np.fft.fft(b) / np.where(null, 1, values)))
    return np.moveaxis(x if np.result_type(c, b).kind == "c" else x.real, -1, outaxis)
