"""Bounds on the elements of an array, which prove that a call causes no floating-point error.

NumPy warns or raises at the call that overflows, divides by zero or makes a NaN. So a call may be
put off only if it can do none of those. The NaNs that it is given pass through without an error.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from duckgrad.dtypes import DType


class Bounds(NamedTuple):
    """The finite elements lie from `low` to `high`. If there are none, `low` is the larger."""

    low: float
    high: float
    below: bool = False  # some may be -inf
    above: bool = False  # some may be +inf
    is_finite: bool = False  # all have been seen to be finite, and so none is NaN

    @property
    def size(self) -> float:
        """The largest magnitude of a finite element."""
        return max(-self.low, self.high, 0.0)


def of_number(x: float) -> Bounds:
    """Return the bounds of a scalar."""
    return Bounds(x, x) if math.isfinite(x) else Bounds(math.inf, -math.inf, x < 0, x > 0)


def _hull(*parts: Bounds) -> Bounds:
    lows, highs, belows, aboves, _ = zip(*parts)
    return Bounds(min(lows), max(highs), any(belows), any(aboves))


def _between(*ends: float) -> Bounds:
    return Bounds(min(ends), max(ends))


def _negative(x: Bounds) -> Bounds:
    return Bounds(-x.high, -x.low, x.above, x.below)


def _absolute(x: Bounds) -> Bounds:
    return Bounds(max(x.low, -x.high, 0.0), x.size)


def _add(x: Bounds, y: Bounds) -> Bounds | None:
    if (x.below and y.above) or (x.above and y.below):
        return None
    return Bounds(x.low + y.low, x.high + y.high, x.below or y.below, x.above or y.above)


def _multiply(x: Bounds, y: Bounds) -> Bounds:
    return _between(*(a * b for a in x[:2] for b in y[:2]))


def _divide(x: Bounds, y: Bounds) -> Bounds | None:
    return None if y.low <= 0 <= y.high else _between(*(a / b for a in x[:2] for b in y[:2]))


def _power(x: Bounds, y: Bounds) -> Bounds | None:
    is_whole = y.low == y.high and y.low.is_integer()
    if is_whole and y.low % 2 == 0:
        x = _absolute(x)
    if x.low <= 0 and (y.low < 0 or (x.low < 0 and not is_whole)):
        return None
    return _between(*(math.pow(a, b) for a in x[:2] for b in y[:2]))


def _rising(function: Callable[[float], float]) -> Callable[[Bounds], Bounds]:
    """Make the rule of a function that rises. Python's raises where NumPy would warn."""
    return lambda x: Bounds(function(x.low), function(x.high))


def _exp(x: Bounds) -> Bounds:
    return Bounds(0.0 if x.below else math.exp(x.low), math.exp(x.high), False, x.above)


def _maximum(x: Bounds, y: Bounds) -> Bounds:
    return Bounds(max(x.low, y.low), max(x.high, y.high))


def _minimum(x: Bounds, y: Bounds) -> Bounds:
    return Bounds(min(x.low, y.low), min(x.high, y.high))


def _nan_to_num(x: Bounds, nan: Bounds, posinf: Bounds, neginf: Bounds) -> Bounds:
    return _hull(Bounds(x.low, x.high), nan, *[posinf] * x.above, *[neginf] * x.below)


#: By the name of a primitive: the bounds of its result, or None if it may cause an error.
RULES: dict[str, Callable[..., Bounds | None]] = {
    "add": _add,
    "subtract": lambda x, y: _add(x, _negative(y)),
    "negative": _negative,
    "multiply": _multiply,
    "divide": _divide,
    "reciprocal": lambda x: _divide(Bounds(1.0, 1.0), x),
    "square": lambda x: _multiply(_absolute(x), _absolute(x)),
    "power": _power,
    "absolute": _absolute,
    "exp": _exp,
    **{name: _rising(getattr(math, name)) for name in ("sqrt", "expm1", "log", "log2", "log1p")},
    "tanh": _rising(math.tanh),
    "sinh": _rising(math.sinh),
    "cosh": lambda x: _rising(math.cosh)(_absolute(x)),
    "arctan": _rising(math.atan),
    **dict.fromkeys(("sin", "cos"), lambda x: Bounds(-1.0, 1.0)),
    "maximum": _maximum,
    "minimum": _minimum,
    "relu": lambda x: _maximum(x, Bounds(0.0, 0.0)),
    "clip": lambda x, y, z: _minimum(_maximum(x, y), z),
    "where": lambda condition, x, y: _hull(x, y),
    "nan_to_num": _nan_to_num,
}
#: The rules that take account of infinities, and those that also take an array with no finite
#: element.
_SELECTING = frozenset({"where", "nan_to_num"})
_WITH_INFINITIES = _SELECTING | {"add", "subtract", "negative", "exp"}
#: By dtype: a magnitude that may round to zero, and the least that may overflow.
_LIMITS = {c: (float(np.finfo(c).tiny) * 2, float(np.finfo(c).max) / 2) for c in "fd"}
_ROUNDING = 1e-5  # more than the relative error of any of these operations


def after(name: str, operands: Sequence[Bounds], dtype: DType) -> Bounds | None:
    """Return bounds on the result of a primitive in `RULES`, or None if it may cause an error."""
    if name not in _SELECTING:
        for low, high, below, above, _ in operands:
            if low > high or ((below or above) and name not in _WITH_INFINITIES):
                return None
    try:
        found = RULES[name](*operands)
    except (OverflowError, ValueError):
        return None
    if found is None or name in _SELECTING:
        return found
    (tiny, huge), (low, high, below, above, _) = _LIMITS[dtype.char], found
    if not -huge < low <= high < huge:
        return None
    low = 0.0 if 0 < low < tiny else low - _ROUNDING * abs(low) - tiny * (low < 0)
    high = 0.0 if -tiny < high < 0 else high + _ROUNDING * abs(high) + tiny * (high > 0)
    return Bounds(low, high, below, above)


def can_sum(terms: Bounds, count: int, dtype: DType) -> bool:
    """Whether a sum of so many `terms` can cause no error."""
    return terms.size * count < _LIMITS[dtype.char][1] and not (terms.below and terms.above)
