"""Bessel functions. Slopes come from the neighbouring orders, a form with no division by x."""

import numpy as np

from duckgrad.core.elementwise import Elementwise
from duckgrad.core.values import Array
from duckgrad.errors import UnsupportedError
from duckgrad.primitives.special.rows import ROOT_2_PI, row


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


jv: Elementwise = row("jv", None, lambda x, y: (jv(x - 1, y) - jv(x + 1, y)) / 2)
yv: Elementwise = row("yv", None, lambda x, y: (yv(x - 1, y) - yv(x + 1, y)) / 2)
iv: Elementwise = row("iv", None, lambda x, y: (iv(x - 1, y) + iv(x + 1, y)) / 2)
kv: Elementwise = row("kv", None, lambda x, y: -(kv(x - 1, y) + kv(x + 1, y)) / 2)
ive: Elementwise = row(
    "ive",
    None,
    lambda x, y, out: _scaled_slope(
        x, y, (ive(x - 1, y) + ive(x + 1, y)) / 2 - _real_sign(y) * out, grows=True
    ),
)
kve: Elementwise = row(
    "kve",
    None,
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
