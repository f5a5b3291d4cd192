"""Bessel functions. Slopes come from the neighbouring orders, a form with no division by x."""

import math

import numpy as np

from duckgrad.core.elementwise import Elementwise, times
from duckgrad.core.values import Array
from duckgrad.errors import UnsupportedError
from duckgrad.primitives.special import orders
from duckgrad.primitives.special.rows import ROOT_2_PI, require_real, row, whole


def _scaled_slope(order: Array, x: Array, near: Array, *, grows: bool) -> Array:
    """The slope of exp(-|x|) I(x) or of exp(x) K(x). Far out the terms of `near` cancel.

    There both are Σ a(k) |x|^-(k + ½), with a(k + 1) = ±a(k) (4 order² - (2k + 1)²) / (8 (k + 1)).
    """
    if x.dtype.kind == "c":
        return near
    start = 50 + order * order
    far = (abs(x) if grows else x) > start
    inverse = 1 / abs(np.where(far, x, start))
    term, series = inverse * np.sqrt(inverse) * (1 / ROOT_2_PI if grows else ROOT_2_PI / 2), 0
    for k in range(16):
        series = series - (k + 0.5) * term
        term = (
            term
            * inverse
            * ((4 * order * order - (2 * k + 1) ** 2) / ((k + 1) * (-8 if grows else 8)))
        )
    return np.where(far, np.where((x < 0) & (order % 2 == 0), -series, series), near)


def _real_sign(x: Array) -> Array:
    if x.dtype.kind == "c":
        raise UnsupportedError("special.ive has no derivative for a complex argument; use iv.")
    return np.sign(x)


# By the order. A negative one is reflected, as in J(-v) = J(v) cos πv - Y(v) sin πv.
def _reflected(name: str, v: Array, x: Array) -> tuple[Array, Array, Array, Array]:
    """Where `v` is negative, its size, and the cosine and sine of π times that size."""
    require_real(x, name, "order")
    size = np.where(v < 0, -v, v)
    angle = math.pi * (size % 2)
    return v < 0, size, np.cos(angle), np.sin(angle)


def _wave_by_order(name: str, v: Array, x: Array) -> Array:
    """J + iY is the Hankel function H. Before its first wave J is too small a part of that."""
    negative, size, cos, sin = _reflected(name, v, x)
    flat = (x == 0) & (v > 0) & (name == "jv")
    x = np.where(flat, 1, x)
    j, y, z = jv(size, x), yv(size, x), -1j * x
    growth = orders.log_k(0)(size, z) - 0.5j * math.pi
    early = x < size + 1
    own = np.real(orders.log_i(0)(size, np.where(early, z, -0.5j)))
    waving = j * np.real(growth) - np.where(early, 0, y) * np.imag(growth)
    by_j, by_y = np.where(early, j * own, waving), y * np.real(growth) + j * np.imag(growth)
    # With a = J' - πY and b = Y' + πJ, the slopes at -v are b sin - a cos and -a sin - b cos.
    a, b = (np.where(negative, each, 0) for each in (by_j - math.pi * y, by_y + math.pi * j))
    if name == "yv":
        return np.where(negative, -a * sin - b * cos, by_y)
    return np.where(flat, 0, np.where(negative, b * sin - a * cos, by_j))


def _i_by_order(name: str, v: Array, x: Array) -> Array:
    """I(-v) = I(v) + 2 K(v) sin(πv) / π."""
    negative, size, cos, sin = _reflected(name, v, x)
    flat = (x == 0) & (v > 0)
    x = np.where(flat, 1, x)
    own = (iv if name == "iv" else ive)(size, x) * orders.log_i(0)(size, x)
    lesser = np.where(negative, size, 0)
    k = kve(lesser, x) * np.exp((-1 if name == "iv" else -2) * abs(x))
    rest = 2 * k * (cos + sin / math.pi * orders.log_k(0)(lesser, x))
    return np.where(flat, 0, np.where(negative, -own - rest, own))


def _k_by_order(name: str, v: Array, x: Array, out: Array) -> Array:
    require_real(x, name, "order")
    return times(out, orders.log_k(0)(v, x))


jv: Elementwise = row(
    "jv", lambda v, x: _wave_by_order("jv", v, x), lambda v, x: (jv(v - 1, x) - jv(v + 1, x)) / 2
)
yv: Elementwise = row(
    "yv", lambda v, x: _wave_by_order("yv", v, x), lambda v, x: (yv(v - 1, x) - yv(v + 1, x)) / 2
)
iv: Elementwise = row(
    "iv", lambda v, x: _i_by_order("iv", v, x), lambda v, x: (iv(v - 1, x) + iv(v + 1, x)) / 2
)
kv: Elementwise = row(
    "kv",
    lambda v, x, out: _k_by_order("kv", v, x, out),
    lambda v, x: -(kv(v - 1, x) + kv(v + 1, x)) / 2,
)
ive: Elementwise = row(
    "ive",
    lambda v, x: _i_by_order("ive", v, x),
    lambda x, y, out: _scaled_slope(
        x, y, (ive(x - 1, y) + ive(x + 1, y)) / 2 - _real_sign(y) * out, grows=True
    ),
)
kve: Elementwise = row(
    "kve",
    lambda v, x, out: _k_by_order("kve", v, x, out),
    lambda x, y, out: _scaled_slope(x, y, out - (kve(x - 1, y) + kve(x + 1, y)) / 2, grows=False),
)
j0: Elementwise = row("j0", lambda x: -j1(x))
j1: Elementwise = row("j1", lambda x: (j0(x) - jv(2, x)) / 2)
y0: Elementwise = row("y0", lambda x: -y1(x))
y1: Elementwise = row("y1", lambda x, out: y0(x) - out / x)
i0: Elementwise = row("i0", lambda x: i1(x))
i1: Elementwise = row("i1", lambda x: (i0(x) + iv(2, x)) / 2)
k0: Elementwise = row("k0", lambda x: -k1(x))
k1: Elementwise = row("k1", lambda x, out: -k0(x) - out / x)
i0e: Elementwise = row(
    "i0e", lambda x, out: _scaled_slope(0, x, i1e(x) - np.sign(x) * out, grows=True)
)
i1e: Elementwise = row(
    "i1e",
    lambda x, out: _scaled_slope(1, x, (i0e(x) + ive(2, x)) / 2 - np.sign(x) * out, grows=True),
)
k0e: Elementwise = row("k0e", lambda x, out: _scaled_slope(0, x, out - k1e(x), grows=False))
k1e: Elementwise = row(
    "k1e", lambda x, out: _scaled_slope(1, x, out - k0e(x) - out / x, grows=False)
)
hankel1: Elementwise = row(
    "hankel1", None, lambda v, x: (hankel1(v - 1, x) - hankel1(v + 1, x)) / 2
)
hankel2: Elementwise = row(
    "hankel2", None, lambda v, x: (hankel2(v - 1, x) - hankel2(v + 1, x)) / 2
)
row("yn", 0, lambda n, x: (yv(whole(n, x) - 1, x) - yv(whole(n, x) + 1, x)) / 2)
row("kn", 0, lambda n, x: -(kv(whole(n, x) - 1, x) + kv(whole(n, x) + 1, x)) / 2)


def _spherical(name: str, lower: int, higher: int) -> Elementwise:
    """Declare a function whose slope is (±n f(n - 1) ± (n + 1) f(n + 1)) / (2n + 1)."""

    def slope(n: Array, x: Array) -> Array:
        share = whole(n, x) / (2 * whole(n, x) + 1)
        before, after = function(np.maximum(n - 1, 0), x), function(n + 1, x)
        return times(lower * share, before) + higher * (1 - share) * after

    function = row(name, 0, slope)
    return function


#: By SciPy's name: a spherical Bessel function and its derivative, for x ≥ 0 or a complex x.
SPHERICAL = {
    f"spherical_{kind}n": [_spherical(f"_spherical_{kind}n{end}", *signs) for end in ("", "_d")]
    for kind, signs in {"j": (1, -1), "y": (1, -1), "i": (1, 1), "k": (-1, -1)}.items()
}

ai: Elementwise = row("airy", lambda x: ai_slope(x), result=0)
ai_slope: Elementwise = row("airy", lambda x: x * ai(x), result=1)
bi: Elementwise = row("airy", lambda x: bi_slope(x), result=2)
bi_slope: Elementwise = row("airy", lambda x: x * bi(x), result=3)
