"""Recursive filters. Each derivative is another pass of SciPy's compiled filter.

With ``*`` for convolution, a filter solves ``a * y = b * x + zi`` over the length of `x`, and what
is left over beyond that is its final state.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy import signal

from duckgrad import twins
from duckgrad.core import host
from duckgrad.core.elementwise import conjugated, has_nan
from duckgrad.core.modes import current
from duckgrad.core.primitive import Selection
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, holds_tensor
from duckgrad.dtypes import FLOAT64, is_inexact
from duckgrad.errors import UnsupportedError
from duckgrad.primitives.convolutions import convolve
from duckgrad.primitives.stacks import sum_of_terms
from duckgrad.scipy_rules.ndimage.correlations import chain_convolve, chain_correlate, extended
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.table import replaces


def _padded(x: Array, before: int, after: int) -> Array:
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)]) if before or after else x


def _as_row(taps: Array, x: Array) -> Array:
    return taps[(None,) * (x.ndim - 1)]


def _recursion(b: Array, a: Array, x: Array, zi: Array, zero_wins: bool = False) -> Array:
    """Filter along the last axis, with `b` and `a` of one length, and 1 for ``a[0]``."""

    def function(b: Array, a: Array, x: Array, zi: Array) -> Array:
        if not x.size:
            return x, zi
        y, zf = signal.lfilter(b, a, x, zi=zi)
        if zero_wins and has_nan(zf):  # it stays at rest until something stirs it
            stirred = np.logical_or.accumulate(x != 0, -1) | np.any(zi, -1, keepdims=True)
            return np.where(stirred, y, 0), np.where(stirred[..., -1:], zf, 0)
        return y, zf

    return Routine("lfilter", function, [x, zi], _jvp, _vjp)(b, a, x, zi)


def _chained(b: Array, a: Array, x: Array, zi: Array = None) -> Array:
    """`_recursion` as a step of the chain rule. None stands for a `b` of 1, and for no `zi`."""
    b = np.eye(1, len(a), dtype=a.dtype)[0] if b is None else b
    zi = np.zeros((*x.shape[:-1], len(a) - 1), x.dtype) if zi is None else zi
    return _recursion(b, a, x, zi, not current().ieee)


def _jvp(tangents: Sequence[Array], out: Array, b: Array, a: Array, x: Array, zi: Array) -> Array:
    (db, da, dx, dzi), n, parts = tangents, x.shape[-1], []
    if dx is not None or dzi is not None:
        parts.append(_chained(b, a, np.zeros(x.shape, x.dtype) if dx is None else dx, dzi))
    pairs = [(x, db), (out[0], None if da is None else -da)]
    if terms := [chain_convolve(row, _as_row(d, x)) for row, d in pairs if d is not None]:
        drive = sum_of_terms(*terms)
        dy, dzf = _chained(None, a, drive[..., :n])
        parts.append((dy, dzf + drive[..., n:]))
    return [sum_of_terms(*each) for each in zip(*parts)]


def _vjp(
    g: Sequence[Array], wanted: Selection, out: Array, b: Array, a: Array, x: Array, zi: Array
) -> list[Array]:
    """`drive` is the cotangent of ``b * x + zi``: the filter run backwards, from that of `zf`."""
    (gy, gz), order, a = g, len(a) - 1, conjugated(a)
    gy, start = np.zeros(x.shape, x.dtype) if gy is None else gy, None
    if gz is not None:
        start = -chain_convolve(np.flip(gz, -1), _as_row(a[1:], x))[..., order - 1 :]
    drive = np.flip(_chained(None, a, np.flip(gy, -1), start)[0], -1)
    drive = _padded(drive, 0, order) if gz is None else np.concatenate([drive, gz], -1)
    return [
        chain_correlate(drive, conjugated(x)).reshape(-1) if wanted[0] else None,
        -chain_correlate(drive, conjugated(out[0])).reshape(-1) if wanted[1] else None,
        chain_correlate(drive, _as_row(conjugated(b), x)) if wanted[2] else None,
        drive[..., :order] if wanted[3] else None,
    ]


def _promoted(*arrays: Array) -> list[Array]:
    """Return the arrays with one inexact dtype. None stays None."""
    tensors = [None if each is None else as_tensor(each) for each in arrays]
    dtype = np.result_type(*(each.dtype for each in tensors if each is not None))
    dtype = np.promote_types(dtype, np.float32) if is_inexact(dtype) else FLOAT64
    return [None if each is None else as_tensor(each, dtype) for each in tensors]


def _normalised(b: Array, a: Array) -> tuple[Array, Array]:
    """Return the coefficients with one length, and 1 for ``a[0]``."""
    n = max(len(b), len(a))
    tail = _padded(a[1:] / a[0], 0, n - len(a))
    return _padded(b / a[0], 0, n - len(b)), np.concatenate([np.ones(1, a.dtype), tail])


def _coefficients(b: Array, a: Array) -> tuple[Array, Array]:
    b, a = np.atleast_1d(b, a)
    if b.ndim != 1 or a.ndim != 1 or not b.size or not a.size:
        raise ValueError(f"b and a must be 1-d and not empty, not {b.shape} and {a.shape}")
    return b, a


def _rows(x: Array, axis: int) -> Array:
    if not x.ndim:
        raise ValueError("x must be at least 1-d")
    return np.moveaxis(x, axis, -1)


@replaces(signal.lfilter)
def _lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array = None) -> Array:
    b, a, x, zi = _promoted(b, a, x, zi)
    (b, a), x = _coefficients(b, a), _rows(x, axis)
    n, order = x.shape[-1], max(len(b), len(a)) - 1
    state = np.zeros((*x.shape[:-1], order), x.dtype)
    if zi is not None:
        if zi.ndim != x.ndim or zi.shape[axis] != order:
            raise ValueError(f"zi must have {x.ndim} axes, and length {order} along axis {axis}")
        state = np.broadcast_to(np.moveaxis(zi, axis, -1), state.shape)
    if len(a) == 1:
        full = convolve(x, b / a[0], start=0, size=n + order, zero_wins=False)
        full = full if zi is None else full + _padded(state, 0, n)
        y, zf = full[..., :n], full[..., n:]
    else:
        host.alert(a[0] == 0, message="The coefficient a[0] must not be 0", category=ValueError)
        y, zf = _recursion(*_normalised(b, a), x, state)
    y, zf = (np.moveaxis(each, -1, axis) for each in (y, zf))
    return y if zi is None else (y, zf)


@replaces(signal.lfilter_zi)
def _lfilter_zi(b: Array, a: Array) -> Array:
    b, a = _coefficients(*_promoted(b, a))
    message = "scipy.signal.lfilter_zi has no derivative with a[0] == 0. Drop the leading zeros."
    host.alert(a[0] == 0, message=message, category=UnsupportedError)
    b, a = _normalised(b, a)
    if (n := len(a) - 1) < 1:
        raise ValueError("b or a must have at least 2 coefficients")
    step = np.eye(n, k=1, dtype=a.dtype) - a[1:, None] * np.eye(1, n, dtype=a.dtype)
    return np.linalg.solve(np.eye(n, dtype=a.dtype) - step, b[1:] - a[1:] * b[0])


def _sections(sos: Array) -> Array:
    sos = np.atleast_2d(as_tensor(sos))
    if sos.ndim != 2 or sos.shape[1] != 6:
        raise ValueError(f"sos must have the shape (n_sections, 6), not {sos.shape}")
    host.alert(sos[:, 3] != 1, message="sos[:, 3] should be all ones", category=ValueError)
    return sos


@replaces(signal.sosfilt)
def _sosfilt(sos: Array, x: Array, axis: int = -1, zi: Array = None) -> Array:
    sos, x, zi = _promoted(_sections(sos), x, zi)
    y, axis = _rows(x, axis), normalize_axis_index(axis, x.ndim)
    shape = (len(sos), *x.shape[:axis], 2, *x.shape[axis + 1 :])
    if zi is not None and zi.shape != shape:
        raise ValueError(f"Invalid zi shape: it must be {shape}, not {zi.shape}")
    finals, one = [], np.ones(1, x.dtype)
    states = np.moveaxis(np.zeros(shape, x.dtype) if zi is None else zi, axis + 1, -1)
    for section, state in zip(sos, states):
        y, zf = _recursion(section[:3], np.concatenate([one, section[4:]]), y, state)
        finals.append(zf)
    y = np.moveaxis(y, -1, axis)
    return y if zi is None else (y, np.moveaxis(np.stack(finals), -1, axis + 1))


@replaces(signal.sosfiltfilt)
def _sosfiltfilt(
    sos: Array, x: Array, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None
) -> Array:
    """The usual `padlen` depends on which coefficients are zero, so that reads their values."""
    is_plain = not isinstance(sos, Tensor) and not holds_tensor(sos)
    checked, x = _sections(sos), _rows(as_tensor(x), axis)
    if padtype not in ("odd", "even", "constant", None):
        raise ValueError(f"padtype must be 'even', 'odd', 'constant' or None, not {padtype!r}")
    if padtype is None:
        padlen = 0
    elif padlen is None:
        zeros = (np.atleast_2d(sos) if is_plain else checked)[:, 2::3] == 0
        padlen = 3 * (2 * len(checked) + 1 - int(zeros.sum(0).min()))
    if (n := x.shape[-1]) <= padlen:
        raise ValueError(f"The length of x must be greater than padlen, which is {padlen}.")
    widths = [(0, 0)] * (x.ndim - 1) + [(padlen, padlen)]
    y = extended(x, widths, "nearest" if padtype == "constant" else "mirror")
    if padtype == "odd":
        ends = 2 * x[..., :1] - y[..., :padlen], 2 * x[..., -1:] - y[..., padlen + n :]
        y = np.concatenate([ends[0], x, ends[1]], -1)
    steady = twins.call(signal.sosfilt_zi, np.atleast_2d(sos) if is_plain else checked)
    steady = twins.read(steady).reshape(-1, *(1,) * (x.ndim - 1), 2)
    for _ in range(2):
        y = np.flip(_sosfilt(checked, y, -1, steady * y[..., :1])[0], -1)
    return np.moveaxis(y[..., padlen : padlen + n], -1, axis)
