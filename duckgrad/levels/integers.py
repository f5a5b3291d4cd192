"""What a trace can prove of its integers: their bounds, and their distance from each other.

That spares checks of indices and of overflow, and tells the length of ``x[i : i + 3]``.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

from duckgrad.core import views
from duckgrad.core.graph import Call, Var
from duckgrad.core.tensor import Tensor
from duckgrad.dtypes import INT64
from duckgrad.levels.tracing import Trace, Tracer

#: The search goes back through no more operations than this.
_DEEPEST = 40


class Known(NamedTuple):
    """An integer from `low` to `high`, which is `constant` plus multiples of some variables."""

    low: int
    high: int
    constant: int
    terms: dict[Var, int]

    @property
    def is_modest(self) -> bool:
        """Whether it is far from overflowing 64 bits."""
        return max(-self.low, self.high) < 2**61


def _exactly(value: int) -> Known:
    return Known(value, value, value, {})


def between(var: Var, low: int = -(2**63), high: int = 2**63 - 1) -> Known:
    """Return the knowledge of `var` that consists in these bounds."""
    return Known(low, high, 0, {var: 1})


def _scaled(x: Known, factor: int) -> Known:
    low, high = sorted((x.low * factor, x.high * factor))
    return Known(low, high, x.constant * factor, {v: n * factor for v, n in x.terms.items()})


def _sum(x: Known, y: Known) -> Known:
    pairs = ((v, x.terms.get(v, 0) + y.terms.get(v, 0)) for v in x.terms | y.terms)
    if terms := {var: n for var, n in pairs if n}:
        return Known(x.low + y.low, x.high + y.high, x.constant + y.constant, terms)
    return _exactly(x.constant + y.constant)


def difference(x: Known, y: Known) -> Known:
    """Return what is known of ``x - y``."""
    return _sum(x, _scaled(y, -1))


def _corners(var: Var, function: Callable[[int, int], int], x: Known, y: Known) -> Known:
    """Bound a function that takes its extremes where its operands do."""
    values = [function(a, b) for a in x[:2] for b in y[:2]]
    return between(var, min(values), max(values))


def _product(var: Var, x: Known, y: Known) -> Known:
    if x.terms and y.terms:
        return _corners(var, operator.mul, x, y)
    return _scaled(x, y.constant) if x.terms else _scaled(y, x.constant)


#: By the name of a primitive: what is known of its result, from its operands.
RULES: dict[str, Callable[..., Known]] = {
    "add": lambda var, x, y: _sum(x, y),
    "subtract": lambda var, x, y: difference(x, y),
    "negative": lambda var, x: _scaled(x, -1),
    "multiply": _product,
    "minimum": lambda var, x, y: _corners(var, min, x, y),
    "maximum": lambda var, x, y: _corners(var, max, x, y),
    "where": lambda var, _, x, y: between(var, min(x.low, y.low), max(x.high, y.high)),
    "remainder": lambda var, x, y: between(var, 0, y.high - 1) if y.low > 0 else between(var),
    "floor_divide": lambda var, x, y: (
        _corners(var, operator.floordiv, x, y) if y.low > 0 else between(var)
    ),
    "wrap_index": lambda var, x: between(var, 0, var.params["size"] - 1),
    "copy": lambda var, x: x,
}


def _of_variable(trace: Trace, var: Var, depth: int) -> Known:
    if isinstance(found := trace.integers.get(var), Known):
        return found
    known = between(var)
    if var.shape or var.dtype != INT64 or depth > _DEEPEST:
        return known
    if var.constant is not None:
        return _exactly(operator.index(var.constant))  # type: ignore[arg-type]
    if isinstance(var, Call) and var.primitive.name in RULES:
        operands = [_of_variable(trace, arg, depth + 1) for arg in var.args]
        found = RULES[var.primitive.name](var, *operands)
        known = found if found.is_modest else known
    elif type(source := trace.outer_value(var)) is Tracer:
        known = _of_variable(source.level, source.var, depth + 1)
    trace.integers[var] = known
    return known


def bounds_of(x: object) -> Known:
    """Return `known_of` an integer, which is nothing at all if `vmap` or a GPU holds it."""
    return known_of(x) or between(Var((), INT64))


def known_of(x: object) -> Known | None:
    """Return what is known of Python's integer or a traced one, or None for anything else."""
    if type(x) is not Tensor:
        return _exactly(operator.index(x)) if hasattr(x, "__index__") else None
    if x.dtype.kind not in "iu" or x.shape:
        return None
    value = views.read(x)
    return _of_variable(value.level, value.var, 0) if type(value) is Tracer else None
