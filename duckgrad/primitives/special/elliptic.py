"""Elliptic integrals and Jacobi's functions, whose slopes are all in Carlson's symmetric forms.

The textbook formulas divide by m, or by differences of the operands, and so fail where those are 0.
"""

import math

import numpy as np

from duckgrad.core.elementwise import Elementwise, per, times
from duckgrad.core.primitive import Rule
from duckgrad.core.values import Array
from duckgrad.primitives.special.duals import Number, derivatives, linearly, sqrt, value_of
from duckgrad.primitives.special.rows import row


def _duplicated(*args: Number) -> list[tuple[list[Number], list[Number]]]:
    """The steps of Carlson's duplication, each as its operands and their roots.

    A step leaves a quarter of their differences. The error in taking them as equal is the square.
    """
    steps, operands = [], list(args)
    for n in range(40):
        roots = list(map(sqrt, operands))
        steps.append((operands, roots))
        first, *others = map(value_of, operands)
        if n > 14 and not any((abs(x - first) > 1e-8 * abs(first)).any() for x in others):
            break
        shift = roots[0] * (roots[1] + roots[2]) + roots[1] * roots[2]
        operands = [(x + shift) / 4 for x in operands]
    return steps


def _first_kind(x: Number, y: Number, z: Number) -> Number:
    return sqrt(3 / sum(_duplicated(x, y, z)[-1][0]))


def _third_kind(x: Number, y: Number, z: Number, p: Number, is_degenerate: bool = False) -> Number:
    """R_J, which is R_D if `p` is `z`."""
    *steps, ((x, y, z, p), _) = _duplicated(x, y, z, p)
    mean = (x + y + z + 2 * p) / 5
    total = 1 / mean / sqrt(mean)
    for _, (a, b, c, root) in reversed(steps):
        term = 6 / (root + a) / (root + b) / (root + c)
        if not is_degenerate:
            ratio = term * root * (root * root + a * (b + c) + b * c) / 3
            term = term * _first_kind(np.ones_like(value_of(ratio)), ratio, ratio)
        total = total / 4 + term
    return total


def _principal(integral: Rule, *args: Number) -> Number:
    """A real integral with a pole on its path is the real part of one that passes beside it."""
    pole = value_of(args[-1])
    if np.iscomplexobj(pole) or not (pole < 0).any():
        return integral(*args)
    return linearly(np.real, integral(*args[:-1], args[-1] + 0j))


@derivatives
def _carlson_c(x: Number, y: Number) -> Number:
    return _principal(lambda x, y: _first_kind(x, y, y), x, y)


@derivatives
def _carlson_d(x: Number, y: Number, z: Number) -> Number:
    return _third_kind(x, y, z, z, is_degenerate=True)


@derivatives
def _carlson_j(x: Number, y: Number, z: Number, p: Number) -> Number:
    return _principal(_third_kind, x, y, z, p)


def _by_algorithm(name: str, algorithm: Rule, count: int) -> Elementwise:
    def partial(k: int) -> Rule:
        return lambda *args: algorithm(k)(*args)

    return row(name, *map(partial, range(count)))


def _symmetric(name: str, by_last: Rule) -> Elementwise:
    """Declare a symmetric function of three operands, given its slope by the last."""
    return row(name, lambda x, y, z: by_last(y, z, x), lambda x, y, z: by_last(z, x, y), by_last)


_by_algorithm("elliprc", _carlson_c, 2)
rd = _by_algorithm("elliprd", _carlson_d, 3)
_by_algorithm("elliprj", _carlson_j, 4)
_symmetric("elliprf", lambda x, y, z: -rd(x, y, z) / 6)
_symmetric("elliprg", lambda x, y, z: (times(x, rd(y, z, x)) + times(y, rd(z, x, y))) / 12)


# Legendre's forms
def _complete_slope(kind: int, rest: Array) -> Array:
    """The slope by m of K (`kind` 1) or E (2), where `rest` is 1 - m."""
    zero, one = rest.dtype.type(0), rest.dtype.type(1)
    return rd(zero, one, rest) / 6 if kind == 1 else -rd(zero, rest, one) / 6


def _delta_squared(sin: Array, cos: Array, m: Array) -> Array:
    """1 - m sin², in a form that does not cancel as m nears 1."""
    return cos * cos + (1 - m) * sin * sin


def _incomplete_slope(kind: int, angle: Array, sin: Array, cos: Array, m: Array) -> Array:
    """The slope by m of F (`kind` 1) or E (2). Each half turn adds two complete integrals."""
    turns, one = np.rint(angle / math.pi), m.dtype.type(1)
    turns = turns + np.where((cos < 0) == (turns % 2 == 1), 0, np.sign(angle - turns * math.pi))
    delta = _delta_squared(sin, cos, m)
    part = rd(cos * cos, one, delta) if kind == 1 else -rd(cos * cos, delta, one)
    whole = _complete_slope(kind, np.where(turns == 0, 1, 1 - m))
    return 2 * turns * whole + np.where(cos < 0, -sin, sin) ** 3 * part / 6


row("ellipk", lambda m: _complete_slope(1, 1 - m))
row("ellipkm1", lambda rest: -_complete_slope(1, rest))
row("ellipe", lambda m: _complete_slope(2, 1 - m))
row(
    "ellipkinc",
    lambda angle, m: per(np.sqrt(_delta_squared(np.sin(angle), np.cos(angle), m))),
    lambda angle, m: _incomplete_slope(1, angle, np.sin(angle), np.cos(angle), m),
)
row(
    "ellipeinc",
    lambda angle, m: np.sqrt(_delta_squared(np.sin(angle), np.cos(angle), m)),
    lambda angle, m: _incomplete_slope(2, angle, np.sin(angle), np.cos(angle), m),
)


# Jacobi's functions: sn and cn are the sine and cosine of the amplitude, which inverts F.
def _amplitude_by_m(u: Array, m: Array) -> Array:
    return -dn(u, m) * _incomplete_slope(1, amplitude(u, m), sn(u, m), cn(u, m), m)


def _dn_by_m(u: Array, m: Array, out: Array) -> Array:
    sin = sn(u, m)
    return -sin * (sin / 2 + m * cn(u, m) * _amplitude_by_m(u, m)) / out


sn: Elementwise = row(
    "ellipj",
    lambda u, m: cn(u, m) * dn(u, m),
    lambda u, m: cn(u, m) * _amplitude_by_m(u, m),
    result=0,
)
cn: Elementwise = row(
    "ellipj",
    lambda u, m: -sn(u, m) * dn(u, m),
    lambda u, m: -sn(u, m) * _amplitude_by_m(u, m),
    result=1,
)
dn: Elementwise = row("ellipj", lambda u, m: -m * sn(u, m) * cn(u, m), _dn_by_m, result=2)
amplitude: Elementwise = row("ellipj", lambda u, m: dn(u, m), _amplitude_by_m, result=3)
