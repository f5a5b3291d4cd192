"""Roots and fixed points."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.numbers import as_number
from duckgrad.dispatch.operands import doubles
from duckgrad.errors import warn
from duckgrad.scipy_rules.callbacks import settings
from duckgrad.scipy_rules.implicit import pulled
from duckgrad.scipy_rules.optimize.problems import Outcome, Problem, calls_of, outcome_of
from duckgrad.scipy_rules.results import PartialResult, without_rule
from duckgrad.scipy_rules.table import solves

Functions = dict[str, Callable[..., Any]]


def is_zero(function: Callable[[Array], Array], x: Array) -> Array:
    return function(x)


def _scalar(result: Any) -> Outcome:
    return Outcome(result.root, result.converged, 0, result.function_calls, result)


def _root_results(found: Outcome, root: Array) -> Any:
    """Return SciPy's `RootResults`, with a `root` that may have a derivative."""
    if found.result is None:
        return PartialResult(root=root, converged=found.success, function_calls=found.nfev)
    found.result.root = root
    return found.result


def _number(found: Outcome) -> Array:
    return as_number(found.x) if type(found.x) is Tensor else found.x


def _bracketing(solver: Callable[..., Any], at: int) -> None:
    """Register a solver on an interval, with `at` parameters between `args` and `full_output`."""

    @solves(solver)
    def bracketing(
        f: Any, a: Array, b: Array, args: object = (), *more: Any, **options: Any
    ) -> Any:
        is_full = more[at] if len(more) > at else options.pop("full_output", False)
        options |= dict(zip(["disp"], more[at + 1 :]))

        def solve(functions: Functions, a: Array, b: Array) -> Outcome:
            given = a.item(), b.item(), (), *more[:at]
            return _scalar(solver(functions["f"], *given, full_output=True, **options)[1])

        calls = calls_of(args, f=f)
        found = Problem(solver.__name__, calls, solve, 1.0, is_zero, (), (a, b), True).solved()
        return (_number(found), _root_results(found, _number(found))) if is_full else _number(found)


for _solver in (optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder):
    _bracketing(_solver, 3)
_bracketing(optimize.toms748, 4)


@solves(optimize.newton)
def _newton(
    func: Any,
    x0: Array,
    fprime: Any = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Any = None,
    x1: Array = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    start = doubles(x0)

    def solve(functions: Functions, x0: Array, x1: Array = None) -> Outcome:
        slopes = functions.get("fprime"), (), tol, maxiter, functions.get("fprime2")
        found = optimize.newton(functions["func"], x0, *slopes, x1, rtol, True, disp)
        if start.size > 1:
            return Outcome(found.root, found.converged.all(), result=found)
        return _scalar(found[1])

    calls = calls_of(tuple(args), func=func, fprime=fprime, fprime2=fprime2)
    guesses = (start,) if x1 is None else (start, x1)
    found = Problem("newton", calls, solve, start[()], is_zero, (), guesses, True).solved()
    if not full_output:
        return found.x
    if start.size == 1:
        return found.x, _root_results(found, found.x)
    return (
        PartialResult(root=found.x) if found.result is None else found.result._replace(root=found.x)
    )


@solves(optimize.root_scalar)
def _root_scalar(
    f: Any,
    args: object = (),
    method: str | None = None,
    bracket: Array = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Array = None,
    x1: Array = None,
    *more: Any,
    **options: Any,
) -> Any:
    points = {"bracket": bracket, "x0": x0, "x1": x1}
    points = {name: doubles(x) for name, x in points.items() if x is not None}

    def solve(functions: Functions, *given: Array) -> Outcome:
        at = dict(zip(points, given))
        slopes = functions.get("fprime", fprime), functions.get("fprime2", fprime2)
        first = functions["f"], (), method, at.get("bracket"), *slopes, at.get("x0"), at.get("x1")
        return _scalar(optimize.root_scalar(*first, *more, **options))

    calls = calls_of(args, True in (fprime, fprime2), f=f, fprime=fprime, fprime2=fprime2)
    start = 1j if "x0" in points and points["x0"].dtype.kind == "c" else 1.0
    found = Problem(
        "root_scalar", calls, solve, start, is_zero, (), [*points.values()], True
    ).solved()
    return _root_results(found, _number(found))


@solves(optimize.fixed_point)
def _fixed_point(func: Any, x0: Array, args: Any = (), *more: Any, **options: Any) -> Array:
    def solve(functions: Functions, x0: Array) -> Outcome:  # it raises if it fails
        return Outcome(optimize.fixed_point(functions["func"], x0, (), *more, **options), True)

    calls, start = calls_of(tuple(args), func=func), doubles(x0)
    return (
        Problem("fixed_point", calls, solve, start, lambda f, x: f(x) - x, (), [start]).solved().x
    )


@solves(optimize.root)
def _root(
    fun: Any,
    x0: Array,
    args: object = (),
    method: str = "hybr",
    jac: Any = None,
    tol: float | None = None,
    callback: Any = None,
    options: dict[str, Any] | None = None,
) -> Any:
    def solve(functions: Functions, x0: Array) -> Outcome:
        rest = method, functions.get("jac", jac), tol, functions.get("callback"), options
        return outcome_of(optimize.root(functions["fun"], x0, (), *rest))

    options = options and settings(options)
    is_flat, start = method.lower() in ("hybr", "lm"), doubles(x0)
    calls = calls_of(args, not callable(jac) and bool(jac), fun=fun, jac=jac, callback=callback)
    condition = least_squares if method.lower() == "lm" else is_zero
    problem = Problem(
        "root", calls, solve, start.ravel() if is_flat else start, condition, (), [start]
    )
    found = problem.solved()
    return problem.result(found, fun=lambda: problem.function(found.x))


def least_squares(function: Callable[[Array], Array], x: Array) -> Array:
    """The condition that the sum of the squares of `function` is least."""
    return pulled(function, [x], [True], function(x))[0]


@solves(optimize.fsolve)
def _fsolve(
    func: Any,
    x0: Array,
    args: object = (),
    fprime: Any = None,
    full_output: bool = False,
    *more: Any,
    **options: Any,
) -> Any:
    def solve(functions: Functions, x0: Array) -> Outcome:
        given = functions["func"], x0, (), functions.get("fprime"), True
        x, info, status, message = found = optimize.fsolve(*given, *more, **options)
        if status != 1 and not full_output:
            warn(message, RuntimeWarning)
        return Outcome(x, status == 1, status, info["nfev"], found)

    options = settings(options)
    calls, start = calls_of(args, func=func, fprime=fprime), doubles(x0).ravel()
    problem = Problem("fsolve", calls, solve, start, is_zero, (), [start])
    found = problem.solved()
    if not full_output or type(found.x) is not Tensor:
        return found.result if full_output else found.x
    residual = np.ravel(problem.function(found.x))
    if found.result is None:
        return found.x, PartialResult(fvec=residual, nfev=found.nfev), found.status, PartialResult()
    info = found.result[1]
    info |= {k: without_rule("optimize.fsolve", k, info[k], found.x) for k in ("fjac", "r", "qtf")}
    return found.x, info | {"fvec": residual}, *found.result[2:]
