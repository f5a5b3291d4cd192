"""The methods that all distributions of one variable share.

SciPy picks out the points inside the support, so its shapes depend on the data. Here each formula
runs at every point, and `np.where` chooses. Nothing of what it leaves out reaches a gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from duckgrad.core import host
from duckgrad.core.elementwise import Elementwise, over
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import FLOAT64
from duckgrad.errors import UnsupportedError
from duckgrad.scipy_rules.stats.standard import (
    Distribution,
    own,
    quantile,
    standard,
    stock,
    with_slopes,
)
from duckgrad.transforms.reverse import stop_gradient
from duckgrad.twins import exposure, unseen
from duckgrad.twins.calls import rule_for
from duckgrad.twins.sessions import note_conversion, watching
from duckgrad.twins.steps import Args, Keywords, Step

#: What each method gives below the support, and above it.
_OUTSIDE = {
    **dict.fromkeys(("pdf", "pmf"), (0.0, 0.0)),
    **dict.fromkeys(("logpdf", "logpmf"), (-np.inf, -np.inf)),
    "cdf": (0.0, 1.0),
    "logcdf": (-np.inf, 0.0),
    "sf": (1.0, 0.0),
    "logsf": (0.0, -np.inf),
}
#: The distributions whose quantiles are plain formulas, which compile into their callers.
_SOLVED = {"norm", "lognorm", "halfnorm", "expon", "uniform", "logistic", "laplace", "halfcauchy"}
_SOLVED |= {"weibull_min", "gumbel_r", "gumbel_l", "pareto", "rayleigh", "loguniform"}
#: How many of the first shape parameters must be whole numbers, and so have no derivative.
_COUNTS = {"binom": 1, "betabinom": 1, "betanbinom": 1, "hypergeom": 3, "nhypergeom": 3}
_COUNTS |= {"randint": 2, "nchypergeom_fisher": 3, "nchypergeom_wallenius": 3}


def _refusing_zero(name: str, width: float) -> Elementwise:
    """Return the identity for a shape parameter, whose slope raises within `width` of 0."""

    def slope(shape: Array, _: Array) -> Array:
        message = f"scipy.stats.{name} has no derivative by a shape of 0. Start from another value."
        host.alert(abs(shape) <= width, message=message, category=UnsupportedError)
        return np.ones_like(shape)

    return with_slopes(name, np.copy, [slope])


#: Near a shape of 0 these have another formula, in which the shape does not appear.
_SINGLED_OUT = {
    "pearson3": _refusing_zero("pearson3", 1.6e-5),
    "kappa4": _refusing_zero("kappa4", 0),
}


def _operand(thing: Any) -> Array:
    """Return an argument as an array, in double precision if it is real. Constants stay plain."""
    x = as_tensor(thing) if exposure.any_followed((thing,)) else np.asarray(thing)
    return x.astype(FLOAT64) if x.dtype.kind == "f" and x.dtype != FLOAT64 else x


def _parameters(dist: Distribution, args: Args, kwargs: Keywords) -> list[Array]:
    """Return the location, the scale and the shape parameters."""
    shapes, loc, scale = dist._parse_args(*args, **kwargs)
    loc, scale, *shapes = map(_operand, (loc, scale, *shapes))
    if stock(dist) and dist.name in _SINGLED_OUT:
        shapes = [*map(_SINGLED_OUT[dist.name], shapes)]
    return [loc, scale, *shapes]


def _valid(dist: Distribution, shapes: list[Array]) -> Array:
    return np.not_equal(own(dist, "_argcheck", *shapes), 0)


def _finished(dist: Distribution, found: Array, invalid: Array) -> Array:
    """Mark the results of invalid operands. As a factor, NaN makes their slopes NaN too."""
    if not np.isnan(dist.badvalue):
        return np.where(invalid, dist.badvalue, found)[()]
    with np.errstate(invalid="ignore"):  # one that is computed is not taken for a gap in the data
        return (found * np.where(invalid, np.sqrt(0 * found - 1), 1.0))[()]


def _continuous(method: str, dist: Distribution, /, x: Any, *args: Any, **kwargs: Any) -> Array:
    loc, scale, *shapes = _parameters(dist, args, kwargs)
    z = (_operand(x) - loc) / scale
    invalid = ~(_valid(dist, shapes) & (scale > 0)) | np.isnan(z)
    found = standard(dist, f"_{method}", z, *shapes)
    below, above = _OUTSIDE[method]
    outside: Array
    if method.endswith("pdf"):
        found = found / scale if method == "pdf" else found - np.log(scale)
        inside, outside = own(dist, "_support_mask", z, *shapes), below
    else:
        inside = own(dist, "_open_support_mask", z, *shapes)
        outside = np.where(z >= own(dist, "_get_support", *shapes)[1], above, below)
    return _finished(dist, np.where(inside | invalid, found, outside), invalid)


def _searched(method: str, dist: Distribution, *operands: Array) -> Array:
    """Return the quantiles that SciPy's own search finds, with no derivative."""
    if stock(dist) is None and (journal := watching()) is not None:
        journal.refuse(f"it calls {method} of a distribution whose state a replay could not see")
    return host.call_steady(getattr(dist, method), *map(stop_gradient, operands))


def _users_quantile(method: str, dist: Distribution, q: Array, shapes: list[Array]) -> Array:
    """Take Newton's steps from the root. They do not move it, and three give seven derivatives.

    Unlike a primitive's rules they run now, before anything that the user's methods read changes.
    """
    inverted, sign = ("_cdf", 1) if method == "ppf" else ("_sf", -1)
    z = _searched(method, dist, q, *shapes)
    for _ in range(3):
        excess = standard(dist, inverted, z, *shapes) - q
        z = z - sign * over(excess - stop_gradient(excess), standard(dist, "_pdf", z, *shapes))
    return z


def _continuous_quantile(
    method: str, dist: Distribution, /, q: Any, *args: Any, **kwargs: Any
) -> Array:
    loc, scale, *shapes = _parameters(dist, args, kwargs)
    q, known = _operand(q), stock(dist)
    invalid = ~(_valid(dist, shapes) & (scale > 0) & (q >= 0) & (q <= 1))
    if known is not None and known.name not in _SOLVED:
        z = quantile(known, method)(q, *shapes)
    elif type(dist)._ppf is stats.rv_continuous._ppf:
        z = _users_quantile(method, dist, q, shapes)
    else:
        z = standard(dist, f"_{method}", q, *shapes)
    first, last = own(dist, "_get_support", *shapes)[:: 1 if method == "ppf" else -1]
    z = np.where(q == 0, first, np.where(q == 1, last, z))
    return _finished(dist, z * scale + loc, invalid | np.isnan(loc))


def _discrete(method: str, dist: Distribution, /, k: Any, *args: Any, **kwargs: Any) -> Array:
    loc, _, *shapes = _parameters(dist, args, kwargs)
    counts = _COUNTS.get(dist.name, 0) if stock(dist) else 0
    shapes[:counts] = map(stop_gradient, shapes[:counts])
    k, valid = stop_gradient(_operand(k) - loc), _valid(dist, shapes)
    first, last = own(dist, "_get_support", *shapes)
    (below, above), invalid = _OUTSIDE[method], ~valid | np.isnan(k)
    outside: Array
    if method.endswith("pmf"):
        inside, outside = (k >= first) & (k <= last), below
        if not hasattr(dist, "xk"):  # a table of values may hold fractions
            inside = inside & own(dist, "_nonzero", k, *shapes)
    else:
        inside = (k >= first) & (k < last) & np.isfinite(k)
        outside = np.where(k >= last, above, below)
    harmless = np.where(inside & valid, k, np.where(np.isfinite(first), first, 0))
    found = standard(dist, f"_{method}", harmless, *shapes)
    if not method.startswith("log"):  # unlike `np.clip`, this keeps the slope at 0 and at 1
        found = found + stop_gradient(np.clip(found, 0, 1) - found)
    return _finished(dist, np.where(inside | invalid, found, outside), invalid)


def _discrete_quantile(
    method: str, dist: Distribution, /, q: Any, *args: Any, **kwargs: Any
) -> Array:
    loc, _, *shapes = _parameters(dist, args, kwargs)
    return (_searched(method, dist, _operand(q), *shapes) + loc)[()]


def _register(kind: type, methods: str, replacement: Callable[..., Array]) -> None:
    def quietly(*args: Any, **kwargs: Any) -> Array:
        with np.errstate(all="ignore"):
            return replacement(*args, **kwargs)

    def rule(method: str, callee: object, args: Args, kwargs: Keywords) -> Step | None:
        if exposure.any_followed((*args, *kwargs.values())):
            note_conversion()
            return unseen.prepared(partial(quietly, method), args, kwargs, None)
        # A user's subclass, or a table of values, may hold a gradient itself.
        return unseen.prepared(callee, args, kwargs, None) if args and stock(args[0]) else None

    for method in methods.split():
        rule_for(getattr(kind, method))(partial(rule, method))


_register(stats.rv_continuous, "pdf logpdf cdf logcdf sf logsf", _continuous)
_register(stats.rv_continuous, "ppf isf", _continuous_quantile)
_register(stats.rv_discrete, "pmf logpmf cdf logcdf sf logsf", _discrete)
_register(stats.rv_discrete, "ppf isf", _discrete_quantile)
