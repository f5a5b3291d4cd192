"""`solve_ivp` and `odeint`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import integrate, sparse

from duckgrad import twins
from duckgrad.control.derivatives import chunks
from duckgrad.core import host
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor, doubles
from duckgrad.dtypes import BOOL, FLOAT64, Shaped, Spec
from duckgrad.errors import ConvergenceWarning, GradientLostWarning, warn
from duckgrad.levels.tracing import UntraceableError
from duckgrad.primitives.piecewise import from_parts
from duckgrad.scipy_rules import callbacks, implicit
from duckgrad.scipy_rules.callbacks import Call, applied, faithful, graph_of, on_ndarrays, plain
from duckgrad.scipy_rules.integrate import explicit
from duckgrad.scipy_rules.integrate.fields import Field
from duckgrad.scipy_rules.integrate.flows import flow
from duckgrad.scipy_rules.integrate.steps import Steps
from duckgrad.scipy_rules.results import PartialResult
from duckgrad.scipy_rules.table import solves
from duckgrad.twins import making
from duckgrad.twins.sessions import watching

_EXPLICIT = "RK23", "RK45", "DOP853"


def _real(y: Array) -> Array:
    """Return the parts of complex rows side by side."""
    return np.concatenate([y.real, y.imag], -1) if y.dtype.kind == "c" else y


class _Equation:
    """A right-hand side that has been captured, with its start.

    `shape` is that of the state as the function takes it.
    """

    def __init__(
        self,
        name: str,
        call: Call,
        y0: Array,
        t0: Tensor,
        shape: Sequence[int],
        options: dict[str, Any],
    ) -> None:
        self.y0, self.t0 = y0, t0
        example = y0.reshape(shape)
        graph, self.closure, self.live = faithful(
            name, call, (0.0, example), lambda: (plain(t0).item(), example)
        )

        def rate(t: Array, y: Array, *closure: Array) -> Array:
            found = applied(graph, t, np.reshape(self._restored(y), shape), *closure)[0]
            return _real(np.broadcast_to(np.ravel(found), (y0.size,)).astype(y0.dtype))

        self.graph, self._dtype, self._size = graph, y0.dtype, y0.size
        like: list[Shaped] = [graph.inputs[0], Spec((y0.size * y0.dtype.itemsize // 8,), FLOAT64)]
        own = graph_of(graph, "rate", rate, [*like, *graph.inputs[2:]])
        method = getattr(options["method"], "__name__", options["method"])
        method = method if method in (*_EXPLICIT, "Radau") else "BDF"
        pattern = options.get("jac_sparsity") if y0.dtype.kind == "f" else None
        if (options.get("lband"), options.get("uband")) != (None, None):
            offsets = range(-(options.get("lband") or 0), (options.get("uband") or 0) + 1)
            pattern = sparse.diags_array(
                [1.0] * len(offsets), offsets=offsets, shape=(y0.size,) * 2
            )
        tolerances = options.get("rtol", 1e-3), options.get("atol", 1e-6)
        self.field = Field(
            own,
            own,
            *tolerances,
            options.get("max_step", np.inf),
            method,
            pattern,
            options.get("tcrit", ()),
        )

    def _restored(self, rows: Array) -> Array:
        n = self._size
        return from_parts(rows[..., :n], rows[..., n:]) if self._dtype.kind == "c" else rows

    def at(self, times: Array, known: Array = None) -> Array:
        """Return the states at `times`, in rows. SciPy has found them if they are `known`."""
        value = None if known is None else lambda *_: _real(np.asarray(known, self._dtype))
        return self.solution(times, self.y0, self.t0, *self.closure, value=value)

    def solution(
        self, times: Array, y0: Array, t0: Array, *closure: Array, value: Any = None
    ) -> Array:
        """The same as `at`, as a function of all that the states depend on."""
        return self._restored(flow(self.field, _real(y0), t0, times, *closure, value=value))

    def function(self, closure: Sequence[Array]) -> Callable[..., Array]:
        """Return the right-hand side as a solver calls it."""
        return self.live or on_ndarrays(self.graph, closure, is_compiled=True)

    def crossings(self, event: callbacks.Captured, found: Array) -> Array:
        """Give a derivative to the times at which an `event` has been found."""
        count = len(self.closure) + 2

        def condition(times: Array, *operands: Array) -> Array:
            def value(t: Array, y: Array) -> Array:
                return np.reshape(applied(event.graph, t, y, *operands[count:])[0], ())

            return implicit.mapped(value, times, self.solution(times, *operands[:count]))

        operands = self.y0, self.t0, *self.closure, *event.closure
        rule, specs = implicit.Condition(condition, True, is_checked=False), [found, Spec((), BOOL)]
        given = lambda *arrays: (arrays[-1], True)  # noqa: E731
        return (
            implicit.solution("an event", given, specs, rule, operands, [found])[0]
            if found.size
            else found
        )


class _Interpolant:
    """Stands for an `OdeSolution`. Each call that needs a derivative solves the equation again."""

    def __init__(self, equation: _Equation, own: Any) -> None:
        self._equation, self._own = equation, own

    def __call__(self, t: Array) -> Array:
        times = as_tensor(t, FLOAT64)
        if times.ndim > 1:
            raise ValueError("`t` must be a float or a 1-D array.")
        is_known = self._own is not None and callbacks.is_eager()
        rows = self._equation.at(
            times.ravel(), self._own(plain(times.ravel())).T if is_known else None
        )
        return rows.T if times.ndim else rows[0]

    def __getattr__(self, name: str) -> Any:
        if self._own is None and not name.startswith("_"):
            callbacks.needs_eager(f"it reads `{name}` of the dense output of solve_ivp")
        return getattr(self._own, name)


def _by_steps(name: str, refusal: UntraceableError, *args: Any, **options: Any) -> Any:
    """Run `solve_ivp` through its twin, for a function that cannot be traced."""
    solve = making.twin_of(inspect.unwrap(integrate.solve_ivp), watching() is not None)
    assert solve is not None
    result = solve(*args, **options)
    if not callbacks.is_eager():
        callbacks.check_constant(name, refusal, result.y)
    if callbacks.varies(result.y):
        warn(
            f"The function of {name} cannot be traced, because {refusal}. The solver's steps are "
            "differentiated instead, which is slow, and its tolerance does not cover that.",
            GradientLostWarning,
        )
    return result


def _starts_to_vary(name: str, refusal: UntraceableError, call: Call, t0: Array, y0: Array) -> bool:
    """Whether an equation that cannot be traced needs a derivative from its start."""
    if not callbacks.is_eager():
        callbacks.check_constant(name, refusal, t0, y0)
    first = call(plain(t0).item(), plain(y0))
    if not callbacks.is_eager():
        callbacks.check_constant(name, refusal, first)
    return callbacks.varies(t0, y0, first)


def _with_flags(function: Callable[..., Any], event: Any) -> Callable[..., Any]:
    """Return `function` with the attributes that say what an `event` does."""
    flagged: Any = partial(function)
    flagged.terminal = twins.call(getattr, event, "terminal", False)
    flagged.direction = twins.call(getattr, event, "direction", 0)
    return flagged  # type: ignore[no-any-return]


@solves(integrate.solve_ivp)
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Array,
    method: Any = "RK45",
    t_eval: Array = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    start, (t0, tf) = doubles(y0), (as_tensor(t, FLOAT64) for t in t_span)
    extra = () if args is None else tuple(args)
    listed = [] if events is None else [events] if callable(events) else list(events)
    jac = options.pop("jac", None)
    options = callbacks.settings(options) | {"method": method}
    if start.ndim != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    shape = (start.size, 1) if vectorized else start.shape
    try:
        equation = _Equation("solve_ivp", Call(fun, extra), start, t0, shape, options)
        first = lambda: (plain(t0).item(), start)  # noqa: E731
        watched = [faithful("solve_ivp", Call(e, extra), (0.0, start), first) for e in listed]
    except UntraceableError as refusal:
        call, example = Call(fun, extra), start.reshape(shape)
        if _starts_to_vary("solve_ivp", refusal, call, t0, example) and method not in _EXPLICIT:
            options["method"], jac = "RK45", None
        options |= {"args": args} | ({} if jac is None else {"jac": jac})
        given = {
            "t_eval": t_eval,
            "dense_output": dense_output,
            "events": events,
            "vectorized": vectorized,
        }
        return _by_steps("solve_ivp", refusal, fun, t_span, y0, **given | options)
    flags = [_with_flags(print, event) for event in listed]
    closures = [equation.closure, *(closure for _, closure, _ in watched)]
    asked: Array = None if t_eval is None else as_tensor(t_eval, FLOAT64)
    inputs = [
        start,
        t0,
        tf,
        *[asked] * (asked is not None),
        *(t for each in closures for t in each),
    ]

    def solve(y0: Array, t0: Array, tf: Array, *arrays: Array, **more: Any) -> Any:
        times, own, *others = chunks(arrays, asked is not None, *map(len, closures))
        functions = [
            _with_flags(live or on_ndarrays(graph, closure, is_compiled=True), flag)
            for (graph, _, live), closure, flag in zip(watched, others, flags)
        ]
        given = {
            "t_eval": times[0] if times else None,
            "events": None if events is None else functions,
        }
        rate = equation.function(own)
        return integrate.solve_ivp(
            lambda t, y: np.ravel(rate(t, y.reshape(shape))), (t0, tf), y0, **given | options | more
        )

    def found_events(*arrays: Array) -> tuple[Array, ...]:
        result = solve(*arrays)
        if not result.success:
            raise RuntimeError(result.message)
        return result.status, np.zeros(0 if asked is None else len(result.t)), *result.t_events

    if is_eager := callbacks.is_eager():
        more = (
            {} if jac is None else {"jac": Call(jac, extra).live if callable(jac) else plain(jac)}
        )
        result = solve(*plain(inputs), dense_output=dense_output, **more)
        if not any(t.requires_grad for t in inputs):
            return result
        if not result.success:
            warn(
                f"solve_ivp has failed, and so may its derivative. {result.message}",
                ConvergenceWarning,
            )
        status, count, moments = result.status, len(result.t), result.t_events or []
    else:
        result = PartialResult(sol=None, t_events=None, y_events=None, success=True)
        status, count, moments = 0, None, []
        if events is not None:
            status, reached, *moments = host.call(found_events, *(t.detach() for t in inputs))
            count = len(reached)
        elif asked is not None:
            _check_times(asked, t0, tf)
        result.status = status
    moments = [
        equation.crossings(callbacks.Captured(*each[:2]), t) for each, t in zip(watched, moments)
    ]
    if asked is not None:
        times = asked[:count]
    else:
        every = np.concatenate([t0[None], *moments])
        last = np.where(status == 1, every[np.argmax(abs(every - t0))], tf)
        middle = result.t[1 : -1 if result.success else None] if is_eager else np.zeros(0)
        times = np.concatenate([t0[None], middle, last[None][: int(result.success)]])
    known = None
    if is_eager:
        parts = np.transpose(result.y), *(result.y_events or [])
        known = np.concatenate([y.reshape(-1, start.size) for y in parts])
    every = np.concatenate([times, *moments])
    if not is_eager and equation.field.method in explicit.METHODS and start.dtype.kind == "f":
        end = None if callbacks.varies(tf) else plain(tf).item()
        value = partial(explicit.solved, equation.field, end, options.get("first_step"))
        rows = equation.solution(every, start, t0, *equation.closure, value=value)
    else:
        rows = equation.at(every, known)
    states, at_events = rows[: len(times)], chunks(rows, len(times), *map(len, moments))[1:-1]
    is_whole = is_eager or asked is not None
    result.t, result.y = (times, states.T) if is_whole else (Steps(times, 0), Steps(states.T, 1))
    if events is not None:
        result.t_events, result.y_events = (
            moments,
            [y if len(y) else np.zeros(0) for y in at_events],
        )
    if dense_output:
        result.sol = _Interpolant(equation, result.sol)
    return result


def _check_times(times: Array, t0: Array, tf: Array) -> None:
    """Raise what `solve_ivp` does for its `t_eval`."""
    if times.ndim != 1:
        raise ValueError("`t_eval` must be 1-dimensional.")
    is_outside = (times < np.minimum(t0, tf)) | (times > np.maximum(t0, tf))
    host.alert(
        is_outside, message="Values in `t_eval` are not within `t_span`.", category=ValueError
    )
    is_unsorted = (np.diff(times) * np.sign(tf - t0) <= 0) & (tf != t0)
    host.alert(
        is_unsorted, message="Values in `t_eval` are not properly sorted.", category=ValueError
    )


@solves(integrate.odeint)
def _odeint(*given: Any, **keywords: Any) -> Any:
    options = inspect.signature(integrate.odeint).bind(*given, **keywords).arguments
    func, y0, t, slopes = (options.pop(name, None) for name in ("func", "y0", "t", "Dfun"))
    extra, is_time_first = options.pop("args", ()), options.pop("tfirst", False)
    if not isinstance(extra, tuple):
        raise TypeError("Extra arguments must be in a tuple.")
    options = callbacks.settings(options)
    start, times = np.atleast_1d(as_tensor(y0, FLOAT64)), as_tensor(t, FLOAT64)
    call = Call(func, extra, is_swapped=not is_time_first)
    dfun = {} if slopes is None else {"Dfun": call._replace(function=slopes).live}
    renamed = {name: name for name in ("rtol", "atol", "tcrit")}
    renamed |= {"hmax": "max_step", "ml": "lband", "mu": "uband"}
    own: dict[str, Any] = {"rtol": 1.49012e-8, "atol": 1.49012e-8}
    own |= {new: options[old] for old, new in renamed.items() if options.get(old) is not None}
    own["max_step"] = own.get("max_step") or np.inf
    try:
        equation = _Equation("odeint", call, start, times[0], start.shape, own | {"method": "BDF"})
    except UntraceableError as refusal:
        is_needed = _starts_to_vary("odeint", refusal, call, times[0], start)
        if options.get("full_output") or not is_needed:
            callbacks.check_constant("odeint", refusal, start, times)
            given = callbacks.constant("odeint", refusal, call), *plain([start, times])
            return integrate.odeint(*given, tfirst=True, **options | dfun)
        kept = {name: own[name] for name in ("rtol", "atol", "max_step")}
        span = times[0], times[-1]
        return _by_steps("odeint", refusal, call.__call__, span, start, t_eval=times, **kept).y.T

    def solve(y0: Array, _: Array, times: Array, *closure: Array, **more: Any) -> Any:
        return integrate.odeint(
            equation.function(closure), y0, times, tfirst=True, **options | more
        )

    if not callbacks.is_eager():
        value = partial(solve, full_output=False)
        rows = equation.solution(times, start, times[0], *equation.closure, value=value)
        return (rows, PartialResult()) if options.get("full_output") else rows
    found = solve(*plain([start, None, times, *equation.closure]), **dfun)
    if not any(as_tensor(t).requires_grad for t in (start, times, *equation.closure)):
        return found
    if options.get("full_output"):
        return equation.at(times, found[0]), found[1]
    return equation.at(times, found)
