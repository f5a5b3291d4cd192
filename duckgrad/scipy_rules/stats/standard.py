"""A distribution's own methods, for its standard form, and primitives that take SciPy's values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import starmap
from typing import Any, TypeAlias

import numpy as np
from scipy import stats

from duckgrad import twins
from duckgrad.core.elementwise import Elementwise, Factors
from duckgrad.core.modes import changed
from duckgrad.core.values import Array
from duckgrad.dtypes import FLOAT64
from duckgrad.scipy_rules.table import refuse
from duckgrad.transforms import boundary
from duckgrad.transforms.forward import push

#: An instance of `rv_continuous` or `rv_discrete`, for which SciPy has no annotations.
Distribution: TypeAlias = Any
Function: TypeAlias = Callable[..., Array]

_STOCK = {
    (type(dist), dist.name): dist
    for dist in vars(stats).values()
    if isinstance(dist, stats.rv_continuous | stats.rv_discrete)
}
#: Those whose formulas broadcast, so that what depends only on the shapes is computed once.
_BROADCASTING = {"norm", "lognorm", "expon", "gamma", "invgamma", "beta", "chi2", "chi", "t", "f"}
_BROADCASTING |= {"cauchy", "halfcauchy", "halfnorm", "laplace", "logistic", "uniform", "pareto"}
_BROADCASTING |= {"weibull_min", "gumbel_r", "rayleigh", "truncnorm", "skewnorm", "genextreme"}
_BROADCASTING |= {"genpareto", "vonmises", "poisson", "binom", "nbinom", "bernoulli", "geom"}


def stock(dist: Distribution) -> Distribution | None:
    """Return the distribution of `scipy.stats` that `dist` is, or that it is a frozen copy of."""
    found = _STOCK.get((type(dist), getattr(dist, "name", None)))
    return found if found is not None and (found.a, found.b) == (dist.a, dist.b) else None


def own(holder: object, method: str, *args: Any) -> Any:
    """Call a method of one of SciPy's objects, or of a user's subclass, through its twin."""
    return twins.call(twins.call(getattr, holder, method), *args)


def slope(function: Function, position: int, *args: Array) -> Array:
    """Return the derivative of an elementwise `function` by the operand at `position`."""

    def along(operand: Array) -> Array:
        return function(*args[:position], operand, *args[position + 1 :])

    chosen = args[position].astype(FLOAT64)
    return boundary.deliverer(args)(push(along, [chosen], [np.ones(chosen.shape)]).tangents[0])


def with_slopes(name: str, value: Function, slopes: Sequence[Function | None]) -> Elementwise:
    """Return the primitive of an elementwise function of SciPy's, in double precision.

    Each of `slopes` takes the operands and then the result. It is None if there is no formula.
    """

    def compute(*args: Array) -> Array:
        plainly = changed(trace=None, observer=None, device="cpu")
        with plainly, twins.suspended(), np.errstate(all="ignore"):
            return np.asarray(value(*args), FLOAT64)

    def rule(position: int, formula: Function | None) -> Function:
        def found(*known: Array) -> Array:
            if formula is None:
                operand = "a shape parameter" if position else "a point"
                refuse(f"stats.{name}", f"{operand} that has a gradient")
            with np.errstate(all="ignore"):
                return formula(*known)

        found.reads = (*range(len(slopes)), -1)  # type: ignore[attr-defined]
        return found

    dtypes = (FLOAT64,) * (len(slopes) + 1)
    return Elementwise(
        f"stats.{name}", compute, lambda _: dtypes, [*starmap(rule, enumerate(slopes))]
    )


@cache
def quantile(dist: Distribution, method: str) -> Elementwise:
    """Return the primitive of `ppf` or `isf`, whose slopes are those of an inverse function."""
    inverted, sign = ("_cdf", 1) if method == "ppf" else ("_sf", -1)

    def by(position: int, _: Array, *known: Array) -> Factors:
        *shapes, x = known
        density = sign * standard(dist, "_pdf", x, *shapes)
        if not position:
            return Factors(None, density)
        return Factors(-slope(partial(standard, dist, inverted), position, x, *shapes), density)

    slopes = [partial(by, position) for position in range(1 + dist.numargs)]
    return with_slopes(f"{dist.name}.{method}", getattr(dist, method), slopes)


def standard(dist: Distribution, method: str, *operands: Array) -> Array:
    """Call a method of the standard form. SciPy gives those vectors that are all of one size."""
    if stock(dist) and dist.name in _BROADCASTING:
        return own(dist, method, *operands)
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    found = own(dist, method, *(np.ravel(np.broadcast_to(each, shape)) for each in operands))
    return np.reshape(np.broadcast_to(found, math.prod(shape)), shape)
