"""Minima and least squares, with bounds or without."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from duckgrad.core import regions
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, doubles
from duckgrad.errors import warn
from duckgrad.scipy_rules.callbacks import Call, is_eager, needs_eager, settings
from duckgrad.scipy_rules.implicit import jacobian, pulled
from duckgrad.scipy_rules.optimize.problems import Outcome, Problem, calls_of, outcome_of
from duckgrad.scipy_rules.optimize.roots import Functions, least_squares
from duckgrad.scipy_rules.results import PartialResult, without_rule
from duckgrad.scipy_rules.table import refuse, solves
from duckgrad.twins.exposure import exposed

#: What `least_squares` adds up, as a function of each squared residual.
_LOSSES: dict[str, Callable[[Array], Array]] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


def gradient_of(function: Callable[[Array], Array], x: Array, *bounds: Array) -> Array:
    def total(x: Array) -> Array:
        return np.sum(function(x), dtype=np.float64)

    return pulled(total, [x], [True], regions.filled(np.float64(), 1, x))[0]


def _limits(bounds: Any, start: Array, is_by_element: bool = False) -> list[Array]:
    """Return the lower and upper bounds, from `Bounds`, a pair, or a pair for each element."""
    if isinstance(bounds, optimize.Bounds):
        bounds = exposed((bounds.lb, bounds.ub))
    elif bounds is None:
        bounds = -np.inf, np.inf
    elif is_by_element:
        bounds = [
            [far if pair[k] is None else pair[k] for pair in bounds]
            for k, far in enumerate((-np.inf, np.inf))
        ]
    return [np.broadcast_to(doubles(side), start.shape) for side in bounds]


@solves(optimize.minimize)
def _minimize(
    fun: Any,
    x0: Array,
    args: object = (),
    method: Any = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Any = None,
    options: dict[str, Any] | None = None,
) -> Any:
    def solve(functions: Functions, low: Array, high: Array, x0: Array) -> Outcome:
        box = None if bounds is None else optimize.Bounds(low, high, kept)
        slopes = functions.get("jac", jac), functions.get("hess", hess), functions.get("hessp")
        watch = functions.get("callback")
        if watch and set(inspect.signature(callback).parameters) == {"intermediate_result"}:
            watch = lambda intermediate_result: functions["callback"](intermediate_result)  # noqa: E731
        rest = box, constraints, tol, watch, options
        return outcome_of(optimize.minimize(functions["fun"], x0, (), method, *slopes, *rest))

    def condition(function: Callable[[Array], Array], x: Array, *_: Array) -> Array:
        return (
            refuse("optimize.minimize", "`constraints`")
            if constraints
            else gradient_of(function, x)
        )

    kept, tol = settings({"kept": getattr(bounds, "keep_feasible", False), "tol": tol}).values()
    options = options and settings(options)
    if constraints and not is_eager():
        needs_eager("minimize has constraints")
    start = np.atleast_1d(doubles(x0))
    calls = calls_of(args, jac is True, fun=fun, jac=jac, hess=hess, hessp=hessp, callback=callback)
    is_heeded = str(method).lower() not in _UNBOUNDED
    limits = _limits(bounds if is_heeded else None, start, is_by_element=True)
    problem = Problem("minimize", calls, solve, start, condition, limits, [start], is_bounded=True)
    found = problem.solved()
    return problem.result(found, fun=lambda: np.sum(problem.function(found.x)))


#: The methods that ignore bounds.
_UNBOUNDED = {"cg", "bfgs", "newton-cg", "dogleg", "trust-ncg", "trust-exact", "trust-krylov"}


@solves(optimize.minimize_scalar)
def _minimize_scalar(
    fun: Any,
    bracket: Array = None,
    bounds: Any = None,
    args: object = (),
    *more: Any,
    **options: Any,
) -> Any:
    def solve(functions: Functions, low: Array, high: Array, bracket: Array = None) -> Outcome:
        box = None if bounds is None else (low, high)
        return outcome_of(
            optimize.minimize_scalar(functions["fun"], bracket, box, (), *more, **options)
        )

    start, guesses = as_tensor(np.float64(1)), [] if bracket is None else [doubles(bracket)]
    calls, limits = calls_of(args, fun=fun), _limits(bounds, start)
    problem = Problem(
        "minimize_scalar", calls, solve, start, gradient_of, limits, guesses, is_bounded=True
    )
    found = problem.solved()
    return problem.result(found, fun=lambda: problem.function(found.x))


def _cost(name: str, residual: Array, loss: object, scale: Array) -> Array:
    if not isinstance(loss, str):
        refuse(f"optimize.{name}", "a function as its `loss`")
    return 0.5 * scale**2 * np.sum(_LOSSES[loss](np.square(residual / scale)))


@solves(optimize.least_squares)
def _least_squares(*given: Any, **keywords: Any) -> Any:
    options = inspect.signature(optimize.least_squares).bind(*given, **keywords).arguments
    extra = options.pop("args", ()), options.pop("kwargs", None)
    calls = {
        name: Call(options[name], *extra) for name in ("fun", "jac") if callable(options.get(name))
    }
    calls |= calls_of((), callback=options.get("callback"))
    start, loss = np.atleast_1d(doubles(options.pop("x0"))), options.get("loss", "linear")
    data = [*_limits(options.pop("bounds", None), start), doubles(options.pop("f_scale", 1.0))]
    options = settings({name: value for name, value in options.items() if name not in calls})

    def solve(functions: Functions, low: Array, high: Array, scale: Array, x0: Array) -> Outcome:
        own = {"x0": x0, "bounds": (low, high), "f_scale": scale}
        return outcome_of(optimize.least_squares(**options | functions | own))

    def condition(function: Callable[[Array], Array], x: Array, *data: Array) -> Array:
        return gradient_of(lambda x: _cost("least_squares", function(x), loss, data[2]), x)

    problem = Problem(
        "least_squares", calls, solve, start, condition, data, [start], is_bounded=True
    )
    found = problem.solved()

    def slopes() -> Array:
        return jacobian(lambda x: np.ravel(problem.function(x)), found.x)

    if found.result is None:
        is_dense = options.get("jac_sparsity") is None  # a traced `jac` returns an array
    else:
        is_dense = isinstance(found.result.jac, np.ndarray)
    return problem.result(
        found,
        fun=lambda: np.atleast_1d(problem.function(found.x)),
        **({"message": PartialResult} if found.result is None else {}),
        **({"jac": slopes} if loss == "linear" and is_dense else {}),
        cost=lambda: _cost("least_squares", problem.function(found.x), loss, data[2]),
    )


@solves(optimize.leastsq)
def _leastsq(
    func: Any,
    x0: Array,
    args: object = (),
    Dfun: Any = None,
    full_output: bool = False,
    *more: Any,
    **options: Any,
) -> Any:
    def solve(functions: Functions, x0: Array) -> Outcome:
        given = functions["func"], x0, (), functions.get("Dfun"), True
        x, _, info, message, status = found = optimize.leastsq(*given, *more, **options)
        if not 1 <= status <= 4 and not full_output:
            warn(message, RuntimeWarning)
        return Outcome(x, 1 <= status <= 4, status, info["nfev"], found)

    options = settings(options)
    calls, start = calls_of(args, func=func, Dfun=Dfun), doubles(x0).ravel()
    problem = Problem("leastsq", calls, solve, start, least_squares, (), [start])
    found = problem.solved()
    if not full_output or type(found.x) is not Tensor:
        return found.result if full_output else (found.x, found.status)
    residual = np.ravel(problem.function(found.x))
    if found.result is not None and found.result[1] is None:  # the Jacobian is singular
        covariance = None
    else:
        slopes = jacobian(lambda x: np.ravel(problem.function(x)), found.x)
        covariance = np.linalg.inv(slopes.T @ slopes)
    if found.result is None:
        info = PartialResult(fvec=residual, nfev=found.nfev)
        return found.x, covariance, info, PartialResult(), found.status
    info = found.result[2]
    info |= {k: without_rule("optimize.leastsq", k, info[k], found.x) for k in ("fjac", "qtf")}
    return found.x, covariance, info | {"fvec": residual}, *found.result[3:]


# `curve_fit` wraps its function to remember the first call, and that state would stop a trace.
if memoizer := getattr(inspect.getmodule(optimize.curve_fit), "_lightweight_memoizer", None):
    solves(memoizer)(lambda function: function)
