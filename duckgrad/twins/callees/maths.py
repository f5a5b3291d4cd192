"""`math` and `cmath` on followed tensors: NumPy's functions, with Python's types and errors."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from duckgrad.core import host, tensor, views
from duckgrad.core.modes import current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, boxes, example
from duckgrad.dispatch import libraries, numbers
from duckgrad.dispatch.operands import as_tensor, tensors_in
from duckgrad.functions.arguments import lowered
from duckgrad.twins import branches, exposure, items, ndarrays, unseen
from duckgrad.twins.callees.builtins import by_method
from duckgrad.twins.calls import rule_for, special, step_for
from duckgrad.twins.sessions import ALERT, note_conversion
from duckgrad.twins.steps import Args, Keywords, Step, calling, run

Formula = Callable[..., Array]


def _log(x: Array, base: Array = None) -> Array:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _norm(*parts: Array) -> Array:
    return functools.reduce(np.hypot, parts[1:], np.abs(parts[0]))


def _special(name: str) -> Formula:
    return lambda x: libraries.SCIPY_UFUNCS[name](x)


def _remainder(x: Array, y: Array) -> Array:
    return x - np.rint(x / y) * y


_SHARED = "sqrt exp log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
_COMMON: dict[str, Formula] = {name: getattr(np, name) for name in _SHARED.split()} | {"log": _log}
_REAL_ONLY = "expm1 exp2 log1p log2 cbrt atan2 pow fabs fmod copysign degrees radians modf"
_REAL: dict[str, Formula] = {
    **_COMMON,
    **{name: getattr(np, name) for name in _REAL_ONLY.split()},
    **{name: _special(name) for name in ("erf", "erfc", "gamma")},
    "lgamma": _special("gammaln"),
    "hypot": _norm,
    "remainder": _remainder,
    "ldexp": lambda x, n: x * 2.0**n,
    "fsum": lambda terms: np.sum(np.stack(terms)),
    "dist": lambda p, q: _norm(*(a - b for a, b in zip(p, q, strict=True))),
}
_COMPLEX: dict[str, Formula] = {
    **_COMMON,
    "phase": np.angle,
    "polar": lambda z: (np.abs(z), np.angle(z)),
    "rect": lambda r, angle: r.real * np.exp(1j * angle.real),
}
#: These never raise for finite arguments, so compiled code need not check them.
_TOTAL = {"sin", "cos", "tan", "tanh", "atan", "asinh", "cbrt", "atan2", "fabs", "copysign", "erf"}
_TOTAL |= {"erfc", "degrees", "radians", "modf", "hypot", "dist", "fsum", "phase", "polar", "rect"}


def _evaluate(function: Any, formula: Formula, dtype: type, args: Args) -> Any:
    """Compute a function of `math` or `cmath` by `formula`, and raise where the function does."""
    note_conversion()
    if any(t.ndim for t in tensors_in(args)):
        function(*lowered(args, lambda t: np.ones(t.shape)))  # for the error, unless it has size 1

    def operand(x: Any) -> Tensor:
        x = as_tensor(x)
        return as_tensor(x.reshape(()), dtype if x.device == "cpu" or dtype is complex else None)

    given = ndarrays.mapped(operand, tuple(args))
    values = [views.read(t) for t in tensors_in(given)]
    is_known = current().trace is None and all(b.readable for v in values for b in boxes(v))
    if is_known:
        function(*lowered(args, lambda t: example(views.read(t)).item()))
    with np.errstate(all="ignore"):
        found = formula(*given)
    if not is_known and function.__name__ not in _TOTAL:
        finite = functools.reduce(operator.and_, map(np.isfinite, tensors_in(given)))
        host.alert(finite & ~np.isfinite(found), message="math domain error", category=ValueError)
    if isinstance(found, tuple):
        return tuple(map(numbers.as_number, found))
    return numbers.as_number(found)


def _register(function: Any, formula: Formula, dtype: type) -> None:
    @rule_for(function)
    def rule(_: object, args: Args, kwargs: Keywords) -> Step | None:
        if function in (math.fsum, math.dist):
            args = [list(run(*items.each(arg))) for arg in args]
        is_custom = [type(arg) is not Tensor and special(arg, "__float__") for arg in args]
        args = [run(*step_for(float, (a,), {})) if has else a for a, has in zip(args, is_custom)]
        if kwargs or not exposure.any_followed(args):
            return (
                unseen.prepared(function, args, kwargs, None)
                if ALERT
                else calling(function, args, kwargs)
            )
        plain = ndarrays.mapped(ndarrays.base_view, tuple(args))
        return _evaluate, function, formula, dtype, exposure.exposed(plain)


for _module, _table, _dtype in ((math, _REAL, float), (cmath, _COMPLEX, complex)):
    for _name, _formula in _table.items():
        _register(getattr(_module, _name), _formula, _dtype)


@rule_for(*(getattr(m, name) for m in (math, cmath) for name in ("isnan", "isinf", "isfinite")))
def _predicate(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if len(args) != 1 or kwargs or not exposure.any_followed(args):
        return None
    return branches.truth, getattr(np, function.__name__)(exposure.exposed(args[0])), False


@rule_for(math.isclose, cmath.isclose)
def _isclose(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if len(args) != 2 or not exposure.any_followed(args):
        return None
    (a, b), tolerances = exposure.exposed(tuple(args)), {"rel_tol": 1e-9, "abs_tol": 0.0} | kwargs
    allowed = tolerances["rel_tol"] * np.maximum(abs(a), abs(b))
    with np.errstate(invalid="ignore"):
        gap = abs(a - b)
    is_near = np.isfinite(gap) & (gap <= np.maximum(allowed, tolerances["abs_tol"]))
    return branches.truth, (a == b) | is_near, False


@rule_for(math.frexp)
def _frexp(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if len(args) != 1 or not exposure.any_followed(args):
        return None
    x: Array = tensor.wrap(views.keep(as_tensor(exposure.exposed(args[0]))))
    fraction, exponent = np.frexp(x)
    return tuple, (numbers.as_number(fraction), int(exponent))


#: The functions that give one of Python's integers, each with its rounding.
_ROUNDINGS: dict[object, np.ufunc] = {int: np.trunc, math.trunc: np.trunc}
_ROUNDINGS |= {math.floor: np.floor, math.ceil: np.ceil, round: np.rint}


@rule_for(*_ROUNDINGS)
def _whole(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if len(args) != 1 or kwargs or not branches.is_hidden(args[0]) or args[0].dtype.kind == "c":
        return by_method(function, args, kwargs) if function is round else None
    if args[0].dtype.kind != "f":
        return None if args[0].dtype == np.uint64 else (numbers.as_number, args[0].astype(np.int64))
    x: Array = _ROUNDINGS[function](tensor.wrap(views.keep(views.detach(args[0]))))
    fits = np.abs(x.astype(np.float64)) < numbers.LARGEST
    host.alert(~fits, message="a float has no 64-bit integer", category=OverflowError)
    return numbers.as_number, np.where(fits, x, 0).astype(np.int64)


@rule_for(math.prod)
def _prod(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if len(args) != 1:
        return None
    return functools.partial(function, **kwargs), map(exposure.exposed, run(*items.each(args[0])))
