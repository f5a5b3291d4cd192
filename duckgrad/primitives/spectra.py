"""Eigenvalues and singular values, with their vectors.

In the basis of the vectors, a change of the matrix moves the values by its diagonal, and turns
vector j towards vector i by entry (i, j) over the gap between their values. Where there is no gap
reverse mode takes the limit, if the result has one (see `duckgrad.levels.splitting`). Otherwise the
turn is left out, with a warning if it matters. Forward mode cannot know that yet, so it gives the
vectors' tangent as a function, which warns when it is called.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duckgrad.core import devices, host, regions
from duckgrad.core.elementwise import chain, conjugated
from duckgrad.core.primitive import Rule, Selection
from duckgrad.core.tripwires import Tripwire
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec, real_dtype
from duckgrad.errors import DegenerateWarning
from duckgrad.primitives.matrix_product import adjoint, chain_matmul
from duckgrad.primitives.solvers import chain_solve
from duckgrad.primitives.stacks import diagonal_of, on_diagonal, stackwise, sum_of_terms

_REPEATED = (
    "A derivative passed through the vectors of repeated eigenvalues or of repeated or zero "
    "singular values (as a second derivative of the values does). It omits rotations among those "
    "vectors, and may be wrong. Use the values alone, or perturb the matrix to separate them."
)
_SURPLUS = (
    "A derivative passed through the extra vectors of svd(full_matrices=True), which all belong "
    "to the singular value zero. It omits rotations among them. Pass full_matrices=False."
)
_DEFECTIVE = (
    "A derivative passed through a repeated eigenvalue that lacks independent eigenvectors, and "
    "may be wrong. Use the matrix itself (trace, det, matrix_power), or perturb it."
)


def _warn(condition: Array, message: str) -> None:
    host.alert(condition, message=message, category=DegenerateWarning)


def _on_use(tangent: Array, *alarms: tuple[Array, str]) -> Callable[[], Array]:
    def fetch() -> Array:
        for alarm in alarms:
            _warn(*alarm)
        return tangent

    return fetch


def _eps(x: Array) -> float:
    return float(np.finfo(x.dtype).eps)


def _largest(x: Array) -> Array:
    return np.max(abs(x), (-2, -1), keepdims=True, initial=0)


def _significant(x: Array, scale: Array = None) -> Array:
    """Where `x` is more than the rounding error of the matrix `scale`, or of itself."""
    return abs(x) > 256 * _eps(x) * _largest(x if scale is None else scale)


def noise_level(values: Array) -> Array:
    """The absolute error of LAPACK's values. NumPy runs it in double precision for every dtype."""
    return 8 * values.shape[-1] * float(np.finfo(np.float64).eps) * _largest(values[..., None, :])


def _reciprocal(x: Array, omitted: Array) -> Array:
    return np.where(omitted, 0, 1 / np.where(omitted, 1, x))


def _gaps(values: Array) -> tuple[Array, Array]:
    """1 / (values[j] - values[i]), and the pairs of repeated values, for which it is zero."""
    row, column = values[..., None, :], values[..., None]
    diagonal, gap = on_diagonal(values.shape[-1]), row - column
    repeated = abs(gap) <= noise_level(values) + 2 * _eps(values) * (abs(row) + abs(column))
    return _reciprocal(gap, repeated | diagonal), repeated & ~diagonal


def _spread(values: Array) -> Array:
    """A tangent that moves the values apart."""
    return devices.beside(np.arange(values.shape[-1], dtype=values.dtype), values)


def _close(values: Array) -> Array:
    """The pairs of values whose gap may have lost half its digits."""
    row = values[..., None, :]
    near = abs(row - values[..., None]) <= _eps(values) ** 0.5 * _largest(row)
    return near & ~on_diagonal(values.shape[-1])


def _splitting(index: int) -> Rule:
    def splitting(*out: Array) -> tuple[int, Array, Array]:
        values = out[index]
        return index, _close(values), np.broadcast_to(_spread(values), values.shape)

    return splitting


_limit = Tripwire(_REPEATED, DegenerateWarning)


def _over_gaps(turn: Array, rate: Array, values: Array, scale: Array) -> tuple[Array, Array]:
    """The Hermitian part of `turn` over the gaps, by its limit where it vanishes with them.

    `rate` is the tangent of `turn` along `_spread`, and `scale` has its rounding error. It returns
    too the repeated pairs that have no limit.
    """
    gaps, repeated = _gaps(values)
    skew = 0.5 * (turn - adjoint(turn))
    limit = chain(0.5 * (rate - adjoint(rate)), _gaps(_spread(values))[0])
    gap = values[..., None, :] - values[..., None]
    noise = abs(scale) + abs(limit) * _largest(values[..., None, :])
    has_limit = _close(values) & np.isfinite(limit) & ~_significant(skew - limit * gap, noise)
    limit = _limit(limit, limit, has_limit)
    return np.where(has_limit, limit, chain(skew, gaps)), repeated & ~has_limit


def _turn(v: Array, g: Array) -> Array:
    return chain_matmul(adjoint(v), regions.zeros(v, v) if g is None else g)


def _unequal(g_values: Array) -> Array:
    """The pairs of values that the result treats differently.

    Their vectors matter even with a zero cotangent, as in V log(w) Vᴴ at the identity.
    """
    return _significant(g_values[..., None, :] - g_values[..., None], g_values[..., None])


def _with_diagonal(x: Array, g_values: Array) -> Array:
    if g_values is None:
        return x
    return sum_of_terms(x, np.where(on_diagonal(g_values.shape[-1]), g_values[..., None], 0))


def _columns(x: Array) -> Array:
    return np.sum(x, -2, keepdims=True)


def _anchors(v: Array, row: Array) -> Array:
    """Weights w such that Im Σ w dv is the change of phase of the entry that LAPACK keeps real."""
    rows = np.arange(v.shape[-2])[:, None]
    return _reciprocal(v, (rows != row) | (abs(v) < _eps(v) ** 0.5))


def _pinned(dvs: Sequence[Array], vs: Sequence[Array], row: Array) -> Sequence[Array]:
    """Tangents of vectors that share a phase, with `row` of the first kept real."""
    if vs[0].dtype.kind != "c":
        return dvs
    turn = 1j * _columns(chain(dvs[0], _anchors(vs[0], row))).imag
    return [dv - chain(turn, v) for dv, v in zip(dvs, vs)]


def _unpinned(gs: Sequence[Array], vs: Sequence[Array], row: Array) -> Array:
    """The first cotangent after the transpose of `_pinned`, which changes no other."""
    if vs[0].dtype.kind != "c":
        return gs[0]
    turn = 1j * sum_of_terms(*(_columns(chain(np.conj(g), v)).imag for g, v in zip(gs, vs)))
    return gs[0] + chain(turn, np.conj(_anchors(vs[0], row)))


def _turned(change: Array, w: Array, v: Array) -> tuple[Array, tuple[Array, str]]:
    """The tangent of eigenvectors, before their length and phase are fixed, and its alarm."""
    gaps, repeated = _gaps(w)
    return chain_matmul(v, chain(change, gaps)), (repeated & _significant(change), _REPEATED)


def _unturned(gw: Array, gv: Array, w: Array, v: Array) -> Array:
    """The cotangent of the change in the basis of the eigenvectors."""
    gaps, repeated = _gaps(w)
    turn = chain_matmul(adjoint(v), gv)
    flows = _significant(turn) if gw is None else _significant(turn) | _unequal(gw)
    _warn(repeated & flows, _REPEATED)
    return _with_diagonal(chain(turn, conjugated(gaps)), gw)


def _real_row(v: Array, triangle: str) -> int:
    """The row of the vectors that Householder's reduction from this triangle leaves real."""
    return 0 if triangle == "L" else int(v.shape[-1]) - 1


def _eigh_jvp(tangents: Sequence[Array], out: Sequence[Array], a: Array, *, triangle: str) -> Any:
    w, v = out
    change = chain_matmul(adjoint(v), tangents[0], v)
    dv, alarm = _turned(change, w, v)
    (dv,) = _pinned([dv], [v], _real_row(v, triangle))
    return np.copy(diagonal_of(change).real), _on_use(dv, alarm)


def _eigh_vjp(
    gs: Sequence[Array], wanted: Selection, out: Any, a: Spec, *, triangle: str, rates: Any = None
) -> Any:
    (gw, gv), (w, v) = gs, out
    if gv is None:
        return (chain_matmul(chain(gw[..., None, :], v), adjoint(v)),)
    gv = _unpinned([gv], [v], _real_row(v, triangle))
    if rates is None:
        return (chain_matmul(v, _unturned(gw, gv, w, v), adjoint(v)),)
    turn = _turn(v, gv)
    change, unresolved = _over_gaps(turn, _turn(v, rates[1]), w, turn)
    _warn(unresolved, _REPEATED)
    return (chain_matmul(v, _with_diagonal(change, gw), adjoint(v)),)


#: ``eigh(a, triangle=)``. The rules hold for changes that keep the matrix Hermitian.
eigh = stackwise(
    "eigh",
    lambda a, *, triangle: tuple(np.linalg.eigh(a, triangle)),
    lambda a, **_: (Spec(a.shape[:-1], real_dtype(a.dtype)), Spec(a.shape, a.dtype)),
    _eigh_jvp,
    _eigh_vjp,
    keeps=False,
    multiple=True,
    raises=True,
)
eigh.splitting = _splitting(0)


def _largest_row(v: Array) -> Array:
    """LAPACK scales each eigenvector to length one, with its largest entry real."""
    return np.argmax(abs(v.real), -2, keepdims=True) if v.dtype.kind == "c" and v.size else 0


def _defective(v: Array) -> Array:
    """Which eigenvectors are parallel to another."""
    parallel = abs(adjoint(v) @ v) > 1 - 16 * _eps(v)
    return np.any(parallel & ~on_diagonal(v.shape[-1]), -1)


def _eig_jvp(tangents: Sequence[Array], out: Sequence[Array], a: Array) -> Any:
    w, v = out
    change = chain_solve(v, chain_matmul(tangents[0], v))
    dw = np.copy(diagonal_of(change))
    _warn(_defective(v) & (dw != 0), _DEFECTIVE)
    dv, alarm = _turned(change, w, v)
    dv = dv - chain(_columns(chain(dv, conjugated(v))).real, v)
    return dw, _on_use(*_pinned([dv], [v], _largest_row(v)), alarm)


def _eig_vjp(gs: Sequence[Array], wanted: Selection, out: Sequence[Array], a: Spec) -> Any:
    (gw, gv), (w, v) = gs, out
    if gv is None:
        change = _with_diagonal(None, gw)
    else:
        gv = _unpinned([gv], [v], _largest_row(v))
        change = _unturned(gw, gv - chain(_columns(chain(gv, conjugated(v))).real, v), w, v)
    _warn(_defective(v) & np.any(change != 0, -2), _DEFECTIVE)
    return (chain_solve(adjoint(v), chain_matmul(change, adjoint(v))),)


#: It has no `infer`: the results of a real matrix are complex only if an eigenvalue is.
eig = stackwise(
    "eig",
    lambda a: tuple(np.array(part, order="C") for part in np.linalg.eig(a)),
    None,
    _eig_jvp,
    _eig_vjp,
    keeps=False,
    multiple=True,
    raises=True,
)


def _svd(a: Any, *, full: bool) -> Any:
    # LAPACK can loop for ever on an infinity if it is asked for vectors, as a derivative needs.
    infinite = np.isinf(a).any((-2, -1)) & ~np.isnan(a).any((-2, -1))
    u, s, vh = np.linalg.svd(np.where(infinite[..., None, None], 0, a), full)
    for part in (u, s, vh):
        part[infinite] = np.nan
    if not full:
        return u, s, vh
    k = s.shape[-1]
    return u[..., :k].copy(), s, vh[..., :k, :].copy(), vh if _is_wide(a) else u


def _svd_infer(a: Array, *, full: bool) -> list[Spec]:
    *stack, m, n = a.shape
    k, long = sorted((m, n))
    u, vh, square = (Spec((*stack, *core), a.dtype) for core in ((m, k), (k, n), (long, long)))
    return [u, Spec((*stack, k), real_dtype(a.dtype)), vh, *([square] if full else [])]


def _is_wide(a: Array) -> bool:
    return bool(a.shape[-2] < a.shape[-1])


def _as_tall(parts: Sequence[Array], wide: bool) -> list[Array]:
    """U, s, V and the square U of a tall matrix, or of the adjoint of a wide one."""
    u, s, vh, square = (*parts, None)[:4]
    v = None if vh is None else adjoint(vh)
    if wide:
        return [v, s, u, None if square is None else adjoint(square)]
    return [u, s, v, square]


def _svd_weights(u: Array, s: Array) -> tuple[Array, Array, Array]:
    """1 / (s[i] + s[j]), 1 / s[j], and the columns of U that a zero value leaves undetermined."""
    row, noise = s[..., None, :], noise_level(s)
    sums, null = row + s[..., None], row <= noise
    free = u.shape[-2] > u.shape[-1] or u.dtype.kind == "c"
    return _reciprocal(sums, sums <= 2 * noise), _reciprocal(row, null), null & free


def _svd_jvp(tangents: Sequence[Array], out: Sequence[Array], a: Array, *, full: bool) -> Any:
    wide = _is_wide(a)
    u, s, v, square = _as_tall(out, wide)
    moved = chain_matmul(adjoint(tangents[0]) if wide else tangents[0], v)
    change = chain_matmul(adjoint(u), moved)
    (gaps, repeated), (sums, inverses, null) = _gaps(s), _svd_weights(u, s)
    together = chain(0.5 * (change + adjoint(change)), gaps)
    apart = chain(0.5 * (change - adjoint(change)), sums)
    du, dv = chain_matmul(u, together + apart), chain_matmul(v, together - apart)
    if u.shape[-2] > u.shape[-1]:
        du = du + chain(moved - chain_matmul(u, change), inverses)
    dv, du = _pinned([dv, du], [v, u], 0)
    alarm = (repeated & _significant(change), _REPEATED)
    alarms = [alarm, (null & _significant(moved), _REPEATED)]
    long, short = (
        _on_use(adjoint(du) if wide else du, *alarms),
        _on_use(dv if wide else adjoint(dv), alarm),
    )
    ds = np.copy(diagonal_of(change).real)
    found = [short, ds, long] if wide else [long, ds, short]
    if full:
        extra = square[..., s.shape[-1] :]
        d_extra = -chain_matmul(u, chain_matmul(adjoint(du), extra))
        if extra.shape[-1] > 1 or u.dtype.kind == "c":
            alarms.append((d_extra != 0, _SURPLUS))
        d_square = np.concatenate([du, d_extra], -1)
        found.append(_on_use(adjoint(d_square) if wide else d_square, *alarms))
    return found


def _svd_vjp(
    gs: Sequence[Array], wanted: Selection, out: Any, a: Spec, *, full: bool, rates: Any = None
) -> Any:
    wide = _is_wide(a)
    gu, g_values, gv, g_square = _as_tall(gs, wide)
    u, s, v, _ = _as_tall(out[:3], wide)
    if g_square is not None:
        k = s.shape[-1]
        extra, g_extra = _as_tall(out, wide)[3][..., k:], g_square[..., k:]
        turn = chain_matmul(adjoint(extra), g_extra)
        _warn(_significant(turn - adjoint(turn), g_square), _SURPLUS)
        gu = sum_of_terms(
            gu, g_square[..., :k], -chain_matmul(extra, chain_matmul(adjoint(g_extra), u))
        )
    if gu is None and gv is None:
        moved = chain(g_values[..., None, :], u)
    else:
        gu, gv = (regions.zeros(x, x) if g is None else g for g, x in ((gu, u), (gv, v)))
        rate = None
        if rates is not None:
            du, _, dv, d_square = _as_tall(rates, wide)
            du = du if d_square is None else sum_of_terms(du, d_square[..., : s.shape[-1]])
            rate = _turn(u, du) + _turn(v, dv)
        moved = _through_vectors(gu, g_values, _unpinned([gv, gu], [v, u], 0), u, s, v, rate)
    return (chain_matmul(v, adjoint(moved)) if wide else chain_matmul(moved, adjoint(v)),)


def _through_vectors(
    gu: Array, g_values: Array, gv: Array, u: Array, s: Array, v: Array, rate: Array
) -> Array:
    """The cotangent of dA V, for a tall matrix. For `rate`, which may be None, see `_over_gaps`."""
    (gaps, repeated), (sums, inverses, null) = _gaps(s), _svd_weights(u, s)
    left, right = chain_matmul(adjoint(u), gu), chain_matmul(adjoint(v), gv)
    flows, enters = _significant(abs(left) + abs(right)), _significant(gu)
    if g_values is not None:
        flows, enters = flows | _unequal(g_values), enters | _significant(g_values[..., None, :])
    together, apart = chain(left + right, gaps), chain(left - right, sums)
    unresolved = repeated & flows
    if rate is not None:
        together, unresolved = _over_gaps(left + right, rate, s, abs(left) + abs(right))
        unresolved = unresolved | (repeated & flows & (sums == 0))
    _warn(np.any(unresolved) | np.any(null & enters), _REPEATED)
    change = 0.5 * (together + adjoint(together) + apart - adjoint(apart))
    moved = chain_matmul(u, _with_diagonal(change, g_values))
    if u.shape[-2] > u.shape[-1]:
        moved = moved + chain(gu - chain_matmul(u, left), inverses)
    return moved


#: ``svd(a, full=)``: the reduced U, s and Vᴴ and then, if `full`, the larger of the square factors.
svd = stackwise(
    "svd", _svd, _svd_infer, _svd_jvp, _svd_vjp, keeps=False, multiple=True, raises=True
)
svd.splitting = _splitting(1)
