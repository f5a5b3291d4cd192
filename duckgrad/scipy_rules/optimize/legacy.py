"""The older functions behind `minimize` and `root`, such as `fmin` and `broyden1`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import doubles
from duckgrad.scipy_rules.callbacks import needs_eager
from duckgrad.scipy_rules.optimize.minima import gradient_of
from duckgrad.scipy_rules.optimize.problems import Outcome, Problem, calls_of
from duckgrad.scipy_rules.optimize.roots import Functions, is_zero
from duckgrad.scipy_rules.results import without_rule
from duckgrad.scipy_rules.table import solves

#: For each minimiser: where its full output says that it has failed, if it does.
_FLAGS = {"fmin": 4, "fmin_powell": 5, "fmin_cg": 4, "fmin_bfgs": 6, "fmin_ncg": 5, "fminbound": 2}
_FLAGS |= {"brent": 0, "golden": 0}
_ROOTS = ["broyden1", "broyden2", "anderson", "newton_krylov", "linearmixing", "diagbroyden"]
_ROOTS += ["excitingmixing"]


def _minimiser(name: str, flag: int) -> None:
    solver = getattr(optimize, name)

    @solves(solver)
    def minimise(*given: Any, **keywords: Any) -> Any:
        options = inspect.signature(solver).bind(*given, **keywords).arguments
        is_full, has_all = options.pop("full_output", False), options.get("retall")
        extra = options.pop("args", ())
        calls = calls_of(extra, **{"hessp" if k == "fhess_p" else k: v for k, v in options.items()})
        start = doubles(options["x0"]).ravel() if "x0" in options else doubles(np.float64(1))
        ends = [doubles(options.get(key, far)) for key, far in (("x1", -np.inf), ("x2", np.inf))]
        guesses = {
            key: doubles(options[key]) for key in ("x0", "brack") if options.get(key) is not None
        }

        def solve(functions: Functions, low: Array, high: Array, *arrays: Array) -> Outcome:
            own = {"fhess_p" if key == "hessp" else key: f for key, f in functions.items()}
            own |= dict(zip(guesses, arrays)) | ({"x1": low, "x2": high} if "x1" in options else {})
            found = solver(**options | own, full_output=True)
            return Outcome(found[0], not flag or not found[flag], result=found)

        limits = [np.broadcast_to(end, start.shape) for end in ends]
        problem = Problem(
            name, calls, solve, start, gradient_of, limits, [*guesses.values()], is_bounded=True
        )
        found = problem.solved()
        if not (is_full or has_all):
            return found.x
        if found.result is None:
            needs_eager(f"it asks for the full output of {name}")
        results = list(found.result)
        if type(found.x) is Tensor:
            results = [_constant(name, each, found.x) for each in results]
            results[:2] = found.x, np.sum(problem.function(found.x))
        return tuple(results) if is_full else (results[0], results[-1])


def _constant(name: str, part: Any, x: Array) -> Any:
    """Return a further result, such that a derivative through its arrays raises."""
    if isinstance(part, list):
        return [_constant(name, each, x) for each in part]
    return (
        without_rule(f"optimize.{name}", "arrays", part, x)
        if isinstance(part, np.ndarray)
        else part
    )


def _root_finder(solver: Callable[..., Array]) -> None:
    @solves(solver)
    def find(F: Any, xin: Array, *more: Any, **options: Any) -> Array:
        def solve(functions: Functions, x0: Array) -> Outcome:  # it raises if it fails
            others = {key: function for key, function in functions.items() if key != "F"}
            return Outcome(solver(functions["F"], x0, *more, **options | others), True)

        calls, start = calls_of((), F=F, callback=options.get("callback")), doubles(xin)
        return Problem(solver.__name__, calls, solve, start, is_zero, (), [start]).solved().x


for _name, _flag in _FLAGS.items():
    _minimiser(_name, _flag)
for _name in _ROOTS:
    _root_finder(getattr(optimize, _name))
