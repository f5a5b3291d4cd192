"""Hypergeometric functions and orthogonal polynomials, by their argument.

The slope of each is another of its family, with the parameters moved by one.
"""

import numpy as np

from duckgrad.core.elementwise import Elementwise, times
from duckgrad.core.values import Array
from duckgrad.primitives.special.rows import row

hyp0f1: Elementwise = row("hyp0f1", None, lambda b, x: hyp0f1(b + 1, x) / b)
hyp2f1: Elementwise = row(
    "hyp2f1", None, None, None, lambda a, b, c, x: times(a * b / c, hyp2f1(a + 1, b + 1, c + 1, x))
)
hyperu: Elementwise = row("hyperu", None, None, lambda a, b, x: times(-a, hyperu(a + 1, b + 1, x)))


def _lowered(family: Elementwise, n: Array, *args: Array) -> Array:
    """The member of degree n - 1, which is 0 if the member of degree `n` is constant."""
    return np.where(n == 0, 0, family(np.where(n == 0, n, n - 1), *args))


def _real(number: float, x: Array) -> Array:
    return np.finfo(x.dtype).dtype.type(number)


def _legendre_slope(n: Array, x: Array) -> Array:
    """P(-n - 1) is P(n)."""
    return _lowered(gegenbauer, np.where(n < -0.5, -n - 1, n), _real(1.5, x), x)


def _chebyu_slope(n: Array, x: Array) -> Array:
    """U(-n - 2) is -U(n)."""
    found = 2 * _lowered(gegenbauer, np.where(n < -1, -n - 2, n), _real(2, x), x)
    return np.where(n == -1, 0, np.where(n < -1, -found, found))


gegenbauer: Elementwise = row(
    "eval_gegenbauer", None, None, lambda n, a, x: 2 * a * _lowered(gegenbauer, n, a + 1, x)
)
jacobi: Elementwise = row(
    "eval_jacobi",
    None,
    None,
    None,
    lambda n, a, b, x: (n + a + b + 1) / 2 * _lowered(jacobi, n, a + 1, b + 1, x),
)
laguerre: Elementwise = row(
    "eval_genlaguerre", None, None, lambda n, a, x: -_lowered(laguerre, n, a + 1, x)
)
row("eval_laguerre", None, lambda n, x: -_lowered(laguerre, n, _real(1, x), x))
row("eval_legendre", None, _legendre_slope)
row("eval_sh_legendre", None, lambda n, x: 2 * _legendre_slope(n, 2 * x - 1))
chebyu = row("eval_chebyu", None, _chebyu_slope)
row("eval_chebyt", None, lambda n, x: n * _lowered(chebyu, n, x))
hermite: Elementwise = row("eval_hermite", None, lambda n, x: 2 * n * _lowered(hermite, n, x))
hermitenorm: Elementwise = row(
    "eval_hermitenorm", None, lambda n, x: n * _lowered(hermitenorm, n, x)
)
