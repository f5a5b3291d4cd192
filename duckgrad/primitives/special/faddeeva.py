"""The Faddeeva function w, with the Voigt profile and Dawson's integral that are parts of it."""

import math
from functools import cache

import numpy as np

from duckgrad.core.elementwise import Elementwise, common
from duckgrad.core.values import Array
from duckgrad.primitives.special.rows import ROOT_2, horner, row, scipy_ufunc

_ROOT_PI = math.sqrt(math.pi)
#: Beyond this |z| the asymptotic series gives every digit, while w' = 2i / √π - 2 z w cancels.
_FAR = 7


def _climbed(order: int, z: Array, value: Array, source: Array) -> Array:
    """A derivative of the function that has `value` and obeys f' = `source` - 2 z f."""
    for n in range(order):
        value, source = source - 2 * z * value, -2 * (n + 1) * value
    return value


def _near(order: int, u: Array, sigma: Array) -> Array:
    z = u / (sigma * ROOT_2)
    found = _climbed(order, z, scipy_ufunc("wofz")(z), 2j / _ROOT_PI)
    return found / (sigma * ROOT_2) ** (order + 1) / _ROOT_PI


def _far(order: int, u: Array, sigma: Array) -> Array:
    """i / π Σ (2k - 1)!! sigma^2k / u^(2k + 1), and a Gaussian on and below the real axis."""
    factors = [math.prod(range(1, 2 * k, 2)) * math.perm(2 * k + order, order) for k in range(40)]
    series = horner(list(map(float, factors)), (sigma / u) ** 2) * (1 / u) ** (order + 1)
    z = u / (sigma * ROOT_2)
    bell = np.where(z.imag < 1, np.exp(-z * z), 0) * np.where(z.imag < -1, 2, 1)
    rest = _climbed(order, z, bell, 0) / (sigma * ROOT_2) ** (order + 1) / _ROOT_PI
    is_felt = (bell != 0) & np.isfinite(z * z)
    return series * ((-1) ** order * 1j / math.pi) + np.where(is_felt, rest, 0)


def _profile_value(order: int, u: Array, sigma: Array) -> Array:
    found = np.zeros(np.broadcast(u, sigma).shape, np.result_type(u, sigma))
    u, sigma = np.broadcast_arrays(np.asarray(u, complex), np.asarray(np.real(sigma), float))
    far = abs(u) > _FAR * ROOT_2 * abs(sigma)
    with np.errstate(all="ignore"):
        for chosen, formula in ((far, _far), (~far, _near)):
            if chosen.any():
                found[chosen] = formula(order, u[chosen], sigma[chosen])
    return found[()]


@cache
def _profile(order: int) -> Elementwise:
    """A derivative by u of w(u / (sigma √2)) / (sigma √2π), which obeys the heat equation."""
    return Elementwise(
        f"faddeeva_{order}",
        lambda u, sigma: _profile_value(order, u, sigma),
        common,
        (lambda x, y: _profile(order + 1)(x, y), lambda x, y: y * _profile(order + 2)(x, y)),
    )


def _wofz_slope(x: Array) -> Array:
    return _ROOT_PI * _profile(1)(x, x.dtype.type(1 / ROOT_2))


def _dawson_slope(x: Array, out: Array) -> Array:
    """Dawson's integral is √π (w(x) - exp(-x²)) / 2i."""
    far = abs(x) > _FAR
    z = np.where(far, x, _FAR) + 0j
    outer = (_wofz_slope(z) + 2 * z * np.exp(-z * z)) * (-0.5j * _ROOT_PI)
    return np.where(far, outer if x.dtype.kind == "c" else np.real(outer), 1 - 2 * x * out)


row("wofz", _wofz_slope)
row("dawsn", _dawson_slope)
row(
    "voigt_profile",
    lambda x, sigma, gamma: np.real(_profile(1)(x + 1j * gamma, sigma)),
    lambda x, sigma, gamma: sigma * np.real(_profile(2)(x + 1j * gamma, sigma)),
    lambda x, sigma, gamma: -np.imag(_profile(1)(x + 1j * gamma, sigma)),
)
