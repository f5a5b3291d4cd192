"""Measuring the slopes of an elementwise function against mpmath.

An error is counted in *roundings*: units of ε (|slope| + Σ |x ∂slope/∂x|), which is how far the
exact slope moves when it and each operand x are rounded.
"""

import re
import zlib
from typing import NamedTuple

import mpmath as mp
import numpy as np

import duckgrad as dg
from duckgrad.dispatch.libraries import SCIPY_UFUNCS
from duckgrad.errors import UnsupportedError
from duckgrad.primitives.special import scipy_ufunc
from tests.accuracy import rules

CASES = [
    *((f"numpy.{name}", dtype) for name in rules.UFUNCS for dtype in "fd"),
    *((f"numpy.{name}", dtype) for name in rules.COMPLEX for dtype in "FD"),
    *((f"special.{name}", dtype) for name in rules.SPECIAL_REAL for dtype in "fd"),
    *((f"special.{name}", dtype) for name in rules.SPECIAL_COMPLEX for dtype in "FD"),
]


class Worst(NamedTuple):
    roundings: float
    mode: str
    operand: int
    at: tuple


def points(spans, dtype, count, rng):
    """An array of `count` values for each operand."""
    rows = []
    while len(rows) < count:
        row = []
        for span in spans:
            span = span[rng.integers(len(span))] if isinstance(span, rules.Either) else span
            if isinstance(span, range):
                row.append(span[rng.integers(len(span))])
            elif isinstance(span, rules.Near):
                mean, deviation = span.moments(*row)
                row.append(mean + min(deviation, mean / 4, abs(1 - mean) / 4) * rng.uniform(-3, 3))
            elif dtype in "FD":  # at any angle, near the axes and the branch points too
                turn = np.exp(1j * rules.Range(1e-6, 3).draw(rng, "d")) * 1j ** rng.integers(4)
                row.append(turn * span.draw(rng, dtype))
            else:
                row.append(span.draw(rng, dtype))
        rows.append(row)
    kinds = ["long" if isinstance(span, range) else dtype for span in spans]
    return list(map(np.array, zip(*rows), kinds))


def exact_slope(reference, args, k):
    """A central difference, at a precision that doubles until it has 70 good bits."""
    if isinstance(reference, rules.Slope):
        with mp.workprec(1300):
            return reference.function(*args)
    if isinstance(reference, rules.Quantile):
        return quantile_slope(reference, args, k)
    if isinstance(reference, rules.Tails):  # the smaller one needs fewer bits
        lower = reference.is_lower(*args)
        return exact_slope(reference[not lower], args, k) * (1 if lower else -1) * reference.sign
    for bits in (250, 500, 1200, 2400, 4800):
        with mp.workprec(
            bits + sum(abs(mp.mag(x)) for x in args if x)
        ):  # the function may cancel so many
            step = args[k] * mp.ldexp(1, -90)
            up, down = (reference(*args[:k], args[k] + h, *args[k + 1 :]) for h in (step, -step))
            if abs(up - down) > mp.ldexp(abs(up), 70 - bits):
                return (up - down) / (2 * step)
    return mp.mpf(0)


def quantile_slope(reference, args, k):
    """By the implicit function theorem, at a root that Newton's method takes on from SciPy's."""
    tails, (*shapes, chance) = reference.tails, args
    x = mp.mpf(scipy_ufunc(reference.name)(*map(float, args)))
    if reference.name.startswith("beta") and x > 0.9:  # 1 - x has more digits
        other = "betaincinv" if tails.sign < 0 else "betainccinv"
        return -quantile_slope(rules.Quantile(other, -tails), [*shapes[::-1], chance], (1, 0, 2)[k])
    if 0 <= x < 1e-300:
        return mp.inf
    with mp.workprec(400):
        for _ in range(3):
            lower = tails.is_lower(*shapes, x)
            tail = tails[not lower](*shapes, x)
            density = tails.density(*shapes, x) * tails.sign
            x -= ((tail if lower == (tails.sign > 0) else 1 - tail) - chance) / density
        return (1 if k == len(shapes) else -exact_slope(tails, [*shapes, x], k)) / density


def allowance(reference, args, k, slope):
    """|slope| + Σ |x ∂slope/∂x|."""
    with mp.workprec(200):
        nudge = mp.ldexp(1, -60)
        floats = ((j, x) for j, x in enumerate(args) if not isinstance(x, int))
        moved = ([*args[:j], x * (1 - nudge), *args[j + 1 :]] for j, x in floats)
        return abs(slope) + sum(abs(exact_slope(reference, m, k) - slope) for m in moved) / nudge


def slopes(function, args, k):
    """The slope by operand `k` in each mode, or nothing if it has no rule."""

    def of_one(x):
        return function(*args[:k], x, *args[k + 1 :])

    def reverse(x):
        out, pull = dg.vjp(of_one, x)
        return np.conj(pull(np.ones_like(out))[0])

    try:
        found = {"forward": dg.jvp(of_one, (args[k],), (np.ones_like(args[k]),))[1]}
    except UnsupportedError:
        return {}
    return found | {"reverse": reverse(args[k]), "jit": dg.jit(reverse)(args[k])}


def scipy_function(key):
    """The function that a key of `rules.SPECIAL` stands for."""
    name, result = re.fullmatch(r"(\w+)(?:\[(\d)])?(?: .*)?", key).groups()
    if name == "_lambertw":
        return lambda z, k: SCIPY_UFUNCS[name](z, k, np.finfo(z.dtype).dtype.type(1e-8))
    if name.startswith("_spherical"):
        return SCIPY_UFUNCS[name]
    ufunc = scipy_ufunc(name)
    return ufunc if result is None else lambda *args: ufunc(*args)[int(result)]


def worst_of(name, dtype, count):
    """The worst slope of a function at `count` points where its value and slope are in range."""
    family, name = name.split(".")
    reference, *spans = (rules.UFUNCS if family == "numpy" else rules.SPECIAL)[name]
    function = getattr(np, name) if family == "numpy" else scipy_function(name)
    args = points(spans, dtype, count, np.random.default_rng(zlib.crc32(name.encode())))
    limits, errors = np.finfo(dtype), []
    low, high = float(limits.tiny / limits.eps), float(limits.max) / 1024
    sizes = abs(function(*args).astype(complex))
    for k in range(len(args))[-isinstance(reference, rules.Slope) :]:
        found = slopes(function, args, k) if args[k].dtype.kind != "i" else {}
        for i in np.flatnonzero((sizes > low) & (sizes < high)) if found else ():
            at = tuple(arg[i].item() for arg in args)
            exact = [x if isinstance(x, int) else mp.mpmathify(x) for x in at]
            slope = exact_slope(reference, exact, k)
            if not abs(slope) < high:
                continue
            unit = float(limits.eps) * max(abs(slope), low)
            gaps = {mode: abs(each[i].item() - slope) for mode, each in found.items()}
            if not max(gaps.values()) < 4 * unit:
                unit = max(unit, float(limits.eps) * allowance(reference, exact, k, slope))
            for mode, gap in gaps.items():
                errors.append(Worst(np.nan_to_num(float(gap / unit), nan=np.inf), mode, k, at))
    return max(errors, key=lambda each: each.roundings)
