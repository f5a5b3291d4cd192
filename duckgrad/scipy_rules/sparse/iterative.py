"""`cg`, `gmres` and their kin. Their derivative is that of the solution, not of the iterations."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import linalg

from duckgrad.core.modes import current
from duckgrad.core.values import Array
from duckgrad.dtypes import FLOAT64, INT64, DType, Shape, Spec, is_inexact
from duckgrad.errors import ConvergenceWarning, warn
from duckgrad.scipy_rules import callbacks
from duckgrad.scipy_rules.sparse.direct import dense
from duckgrad.scipy_rules.sparse.matrices import part
from duckgrad.scipy_rules.sparse.operators import Arguments
from duckgrad.scipy_rules.sparse.systems import System
from duckgrad.scipy_rules.table import refuse
from duckgrad.twins.calls import rule_for
from duckgrad.twins.exposure import any_followed
from duckgrad.twins.sessions import note_conversion, running
from duckgrad.twins.steps import Args, Keywords, Step, done

_HERMITIAN = (linalg.cg, linalg.minres)
_GENERAL = (linalg.gmres, linalg.bicgstab, linalg.bicg, linalg.cgs, linalg.lgmres)
#: The options that belong to one right-hand side, which the solves for derivatives leave out.
_OF_ONE_SOLVE = ("x0", "atol", "callback", "callback_type", "outer_v", "CU", "show", "check")
_ADJOINTS = {"A": "A", "M": "M", "M1": "M2", "M2": "M1"}


def bound(solver: Callable[..., Any], args: Args, kwargs: Keywords) -> Keywords | None:
    """Return the arguments of a call by name, or None if SciPy is left to take or refuse them."""
    try:
        given = inspect.signature(solver).bind(*args, **kwargs).arguments
    except TypeError:
        return None
    shape: Shape = getattr(given["A"], "shape", ())
    is_square = len(shape) == 2 and shape[0] == shape[1]
    return given if is_square and running() is not None else None


def floats_for(*dtypes: DType) -> DType:
    """Return the dtype in which solvers compute with arrays of these."""
    return np.result_type(*(each if is_inexact(np.dtype(each)) else FLOAT64 for each in dtypes))


def solve_again(solver: Callable[..., Any], b: Array, **options: Any) -> Array:
    """Solve for a derivative, to a tolerance that does not depend on its size."""
    if not np.isfinite(scale := np.abs(b).max()):
        return np.full_like(b, np.nan)
    x, info = solver(b=b / scale, **options)
    if info:
        warn(
            f"{solver.__name__} did not converge when it solved for a derivative, which may be "
            "wrong. Give it a larger `maxiter`, or a preconditioner `M`.",
            ConvergenceWarning,
        )
    return x * scale


@rule_for(*_HERMITIAN, *_GENERAL, linalg.gcrotmk, linalg.qmr, linalg.tfqmr)
def _solve(solver: Callable[..., Any], args: Args, kwargs: Keywords) -> Step | None:
    if (given := bound(solver, args, kwargs)) is None:
        return None
    name, arguments, b = f"sparse.linalg.{solver.__name__}", Arguments(), dense(given.pop("b"))
    size, dtype = given["A"].shape[0], floats_for(part(given["A"], "dtype"), b.dtype)
    arrays = arguments.parted(name, given, dtype, varying=["A"])
    if not any_followed((b, *arrays)) or b.shape not in ((size,), (size, 1)):
        return None
    if any_followed((given.get("shift"),)):
        refuse(name, "a `shift` that records, unless it is subtracted from `A`")
    if given.get("callback") is not None and not callbacks.is_eager():
        callbacks.needs_eager(f"{solver.__name__} has a `callback`")

    def function(b: Array, *arrays: Array) -> tuple[Array, int]:
        x, info = solver(b=b.copy(), **arguments.plain(arrays))
        if info:
            warn(
                f"{solver.__name__} did not converge, so the derivative of its result may be "
                "wrong. Give it a larger `maxiter`, or a preconditioner `M`.",
                ConvergenceWarning,
            )
        return x, info

    def solve(arrays: Sequence[Array], b: Array, is_adjoint: bool) -> Array:
        options = {k: v for k, v in arguments.plain(arrays).items() if k not in _OF_ONE_SOLVE}
        if is_adjoint and solver not in _HERMITIAN:
            options |= {
                _ADJOINTS[k]: linalg.aslinearoperator(options.pop(k)).H for k in arguments.operators
            }
        if options.get("rtol") == 0:
            options["rtol"] = np.finfo(dtype).eps ** 0.75
        if options.get("maxiter") is not None:  # it may have counted on a warm start
            options["maxiter"] = max(options["maxiter"], 10 * size)
        return solve_again(solver, b, **options)

    note_conversion()
    system = System(solver.__name__, arguments.applying("A"), solve)
    x, info = system.solution(function, b.astype(dtype).ravel(), arrays, others=[Spec((), INT64)])
    return done((x, int(info) if callbacks.is_eager() else info[()]))


def refuse_recording(name: str, given: Keywords, option: str) -> None:
    """Refuse a call if any of its arguments, or anything that an operator reaches, records."""
    if running() is None or not hasattr(given.get("A"), "dtype"):
        return
    dtype = floats_for(part(given["A"], "dtype"))
    arrays = Arguments().parted(name, given, dtype, varying=list(given))
    if any(getattr(array, "requires_grad", False) for array in arrays):
        refuse(name, option)
    if any_followed(arrays) and (trace := current().trace) is not None:
        trace.give_up(f"it calls scipy.{name}, which has no rule")


@rule_for(linalg.lsqr, linalg.lsmr, linalg.lobpcg, linalg.eigs)
def _unsolved(solver: Callable[..., Any], args: Args, kwargs: Keywords) -> None:
    """Refuse the solvers whose iterations would otherwise be differentiated."""
    given = dict(zip(inspect.signature(solver).parameters, args)) | kwargs
    refuse_recording(f"sparse.linalg.{solver.__name__}", given, "an argument that records")
