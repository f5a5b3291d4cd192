"""The matrix exponential, by scaling and squaring (Al-Mohy and Higham, 2009)."""

import math
from typing import Any

import numpy as np

from duckgrad.core import regions
from duckgrad.core.elementwise import no_derivative
from duckgrad.core.modes import current
from duckgrad.core.primitive import same_spec
from duckgrad.core.values import Array
from duckgrad.primitives.matrix_product import adjoint
from duckgrad.primitives.stacks import stackwise

_DEGREE = 13
_REACH = 4.25  # up to this norm, Padé's approximant of that degree is exact in double precision
_PADE = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
_FIRST_ERROR = 1 / (math.comb(2 * _DEGREE, _DEGREE) * math.factorial(2 * _DEGREE + 1))


def _norm(a: Any) -> Any:
    return abs(a).sum(-2, keepdims=True).max(-1, keepdims=True, initial=0)


def _halvings(a: Any) -> Any:
    """How often to halve each matrix. Norms of powers can be far below the powers of its norm."""
    norm = _norm(a)
    unit = a / np.where(norm == 0, 1, norm)
    square = unit @ unit
    fourth = square @ square
    growth = norm * np.maximum(_norm(fourth) ** (1 / 4), _norm(fourth @ square) ** (1 / 6))
    # The first term of the error, with no cancellation in it, must be below rounding too.
    term = _FIRST_ERROR * _norm(np.linalg.matrix_power(abs(unit), 2 * _DEGREE + 1))
    safe = np.log2(norm) + np.log2(term / np.finfo(np.float64).epsneg) / (2 * _DEGREE)
    return np.ceil(np.maximum(np.log2(growth / _REACH), safe)).clip(0, 1100).astype(int)


def _pade(a: Any) -> Any:
    square = a @ a
    powers = [np.eye(a.shape[-1]), square, square @ square]
    powers.append(powers[2] @ square)

    def polynomial(c: list[float]) -> Any:
        high = sum(weight * power for weight, power in zip(c[4:], powers[1:]))
        return powers[3] @ high + sum(weight * power for weight, power in zip(c, powers))

    even, odd = polynomial(_PADE[::2]), a @ polynomial(_PADE[1::2])
    return np.linalg.solve(even - odd, even + odd)


def _expm(a: Any) -> Any:
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    x = np.where(finite, a, 0).astype(np.promote_types(a.dtype, np.float64))
    with np.errstate(all="ignore"):
        halvings = _halvings(x)
        x = _pade(x * 0.5**halvings)
        for k in range(halvings.max(initial=0)):
            x = np.where(k < halvings, x @ x, x)
        return np.where(finite, x, np.nan).astype(a.dtype)


def _derivative(a: Array, e: Array, out: Array) -> Array:
    """The derivative along `e`, which is the corner of exp([[a, e], [0, a]])."""
    n = a.shape[-1]
    size = no_derivative(np.max(abs(e), (-2, -1), keepdims=True, initial=0))
    if not current().ieee:
        a = np.where((size == 0) & ~np.all(np.isfinite(out), (-2, -1), keepdims=True), 0, a)
    size = np.where(size == 0, 1, size)  # a large `e` would cost squarings, and so accuracy
    top, bottom = (np.concatenate(row, -1) for row in ([a, e / size], [regions.zeros(a, a), a]))
    return expm(np.concatenate([top, bottom], -2))[..., :n, n:] * size


expm = stackwise(
    "expm",
    _expm,
    same_spec,
    lambda tangents, out, a: _derivative(a, tangents[0], out),
    lambda g, wanted, out, a: (_derivative(adjoint(a), g, out),),
)
