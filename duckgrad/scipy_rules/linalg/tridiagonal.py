"""Eigenvalues and eigenvectors of tridiagonal matrices, in linear time for each."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from duckgrad.core import host
from duckgrad.core.elementwise import chain
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec
from duckgrad.errors import DegenerateWarning
from duckgrad.primitives.stacks import sum_of_terms
from duckgrad.scipy_rules.linalg import banded
from duckgrad.scipy_rules.linalg.operands import floats, results
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.table import replaces

_CLOSE = (
    "A derivative passed through eigenvectors of eigh_tridiagonal whose eigenvalues agree almost "
    "to rounding, and may be wrong. Use scipy.linalg.eigh, or perturb the matrix to separate them."
)


def _warn_if_close(w: Array, d: Array, e: Array, flows: Array) -> None:
    """Warn if anything `flows` through a vector whose eigenvalue is next to another of `w`."""
    size = np.max(abs(np.concatenate([d, e], -1)), -1, keepdims=True)
    close = np.diff(w) <= np.finfo(w.dtype).eps ** 0.75 * size
    condition = close & (flows[..., 1:] | flows[..., :-1])
    host.alert(condition, message=_CLOSE, category=DegenerateWarning)


def _band(d: Array, above: Array, below: Array) -> Array:
    zero = np.zeros_like(d[..., :1])
    rows = np.concatenate([zero, above], -1), d, np.concatenate([below, zero], -1)
    return np.stack(rows, -2)


def _turned(w: Array, v: Array, d: Array, e: Array, residual: Array) -> Array:
    """The x orthogonal to each row of `v` with (w - T) x = residual, by Nelson's method.

    Each system is singular. Holding x at zero where the vector is largest makes it regular.
    """
    held = np.arange(v.shape[-1]) == np.argmax(abs(v), -1, keepdims=True)
    links = np.where(held[..., 1:] | held[..., :-1], 0, -e[..., None, :])
    band = _band(np.where(held, 1, w[..., None] - d[..., None, :]), links, links)
    x = banded.chain_solve_banded(band, 1, np.where(held, 0, residual)[..., None])[..., 0]
    return x - chain(np.sum(chain(x, v), -1, keepdims=True), v)


def _jvp(warns: bool, tangents: Sequence[Array], out: Sequence[Array], d: Array, e: Array) -> Any:
    dd, de = (np.zeros_like(x) if t is None else t for t, x in zip(tangents, (d, e)))
    w, v = out[0], out[1].mT
    moved = banded.band_times(_band(dd, de, de), 1, v.mT).mT
    dw = np.sum(chain(moved, v), -1)
    if warns:
        _warn_if_close(w, d, e, np.any(moved != 0, -1))
    return [dw, _turned(w, v, d, e, moved - chain(dw[..., None], v)).mT]


def _vjp(g: Sequence[Array], wanted: Array, out: Sequence[Array], d: Array, e: Array) -> Any:
    (gw, gv), w, v = g, out[0], out[1].mT
    moved: Array = None if gw is None else chain(gw[..., None], v)
    if gv is not None:
        _warn_if_close(w, d, e, np.any(gv != 0, -2))
        across = gv.mT - chain(np.sum(chain(gv.mT, v), -1, keepdims=True), v)
        moved = sum_of_terms(moved, _turned(w, v, d, e, across))
    beside = chain(moved[..., 1:], v[..., :-1]) + chain(moved[..., :-1], v[..., 1:])
    return np.sum(chain(moved, v), -2), np.sum(beside, -2)


@replaces(linalg.eigh_tridiagonal)
def eigh_tridiagonal(
    d: Array,
    e: Array,
    eigvals_only: bool = False,
    select: str | int = "a",
    select_range: Array = None,
    check_finite: bool = True,
    tol: float = 0.0,
    lapack_driver: str = "auto",
) -> Any:
    d, e = floats(d, e, check_finite=check_finite)
    if not d.ndim or not e.ndim or d.shape[-1] != e.shape[-1] + 1:
        raise ValueError(f"d {d.shape} must have one more element than e {e.shape}")
    n, stack = d.shape[-1], np.broadcast_shapes(d.shape[:-1], e.shape[:-1])
    d, e = (np.broadcast_to(x, (*stack, x.shape[-1])) for x in (d, e))
    kind = "avi"[select] if isinstance(select, int) else select[:1].lower()
    limits = (
        None if select_range is None else list(map(int if kind == "i" else float, select_range))
    )
    solve = partial(
        linalg.eigh_tridiagonal,
        select=select,
        select_range=limits,
        check_finite=False,
        tol=tol,
        lapack_driver="auto" if eigvals_only and lapack_driver == "sterf" else lapack_driver,
    )
    if kind == "i" and limits is not None:
        count = max(0, int(limits[1] - limits[0] + 1))
    else:
        count = n if kind == "a" else host.call(solve, d, e, eigvals_only=True).shape[-1]
    specs = [Spec((*stack, count), d.dtype), Spec((*stack, n, count), d.dtype)]
    jvp = partial(_jvp, not eigvals_only)
    w, v = Routine("eigh_tridiagonal", solve, specs, jvp, _vjp, raises=True)(d, e)
    return w if eigvals_only else results(w, v, is_batch=bool(stack))
