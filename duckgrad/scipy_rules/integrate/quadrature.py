"""`quad`. Its derivative is the integral of the integrand's, and a term for each limit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, compress
from typing import Any

import numpy as np
from scipy import integrate, special

from duckgrad.control.derivatives import not_none, with_gaps
from duckgrad.core import host
from duckgrad.core.elementwise import chain, conjugated
from duckgrad.core.graph import Graph
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array
from duckgrad.dispatch.numbers import as_number
from duckgrad.dispatch.operands import as_tensor, tensors_in
from duckgrad.dtypes import FLOAT64, Spec
from duckgrad.levels.tracing import UntraceableError
from duckgrad.primitives.stacks import sum_of_terms
from duckgrad.scipy_rules import callbacks
from duckgrad.scipy_rules.callbacks import Call, applied, graph_of, on_ndarrays
from duckgrad.scipy_rules.implicit import pulled, pushed, size_of_change
from duckgrad.scipy_rules.integrate.jumps import check_for_jumps
from duckgrad.scipy_rules.results import PartialResult
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.table import refuse, replaces, solves
from duckgrad.twins.exposure import exposed

_OPTIONS = "epsabs", "epsrel", "limit", "points", "weight", "wvar", "wopts", "maxp1", "limlst"
#: With more elements than this, a derivative's are integrated together.
_MOST_APART = 8


def _integrated(
    function: Callable[[float], Array], a: Array, b: Array, spec: Spec, options: dict[str, Any]
) -> Array:
    """Integrate a function whose values `spec` describes."""
    if spec.size > _MOST_APART and options.get("weight") is None:
        shared = {name: options[name] for name in ("epsabs", "epsrel", "points") if name in options}
        return integrate.quad_vec(function, a, b, norm="max", **{"epsabs": 1.49e-8} | shared)[0]
    options = options | {"complex_func": spec.dtype.kind == "c"}
    return [
        integrate.quad(lambda x, k=k: function(x).flat[k], a, b, **options)[0]
        for k in range(spec.size)
    ]


def _integral(
    graph: Graph,
    options: dict[str, Any],
    *args: Array,
    value: Callable[..., Sequence[Array]] | None = None,
) -> tuple[Array, ...]:
    """Integrate `graph` over its first input. `args` are the two limits and its other inputs.

    `value` is the user's own integral, with its error, on ndarrays.
    """
    out = graph.outputs[0]
    spec = Spec(out.shape, np.promote_types(out.dtype, FLOAT64))
    rest = [] if value is None else [None]

    def function(a: Array, b: Array, *closure: Array) -> list[Array]:
        return [_integrated(on_ndarrays(graph, closure, True), a, b, spec, options)]

    def integrand(*given: Array) -> Array:
        return applied(graph, *given)[0]

    def at_limit(k: int, args: Sequence[Array]) -> Array:
        if options.get("weight") is not None:
            refuse("integrate.quad", "`weight` and limits that have a gradient")
        return (2 * k - 1) * np.where(np.isinf(args[k]), 0, integrand(args[k], *args[2:]))

    def check(moving: Selection, args: Sequence[Array]) -> None:
        if value is not None:
            solver = partial(_integrated, spec=spec, options=options)
            check_for_jumps("quad", graph, [False, *moving], solver, args[:2], args[2:])

    def jvp(tangents: Sequence[Array], _: object, *args: Array) -> list[Array]:
        terms = [chain(t, at_limit(k, args)) for k, t in enumerate(tangents[:2]) if t is not None]
        if any(moving := not_none(tangents[2:])):
            check(moving, args)
            count, directions = len(graph.inputs), list(compress(tangents[2:], moving))

            def slope(*given: Array) -> Array:
                return pushed(integrand, given[:count], [None, *with_gaps(moving, given[count:])])

            scale = size_of_change(directions, compress(args[2:], moving))
            directions = [(d / scale).astype(d.dtype) for d in directions]
            derived = graph_of(graph, ("tangent", moving), slope, [*graph.inputs, *directions])
            terms.append(_integral(derived, options, *args, *directions)[0] * scale)
        return [sum_of_terms(*terms), *rest]

    def vjp(g: Sequence[Array], wanted: Selection, _: object, *args: Array) -> list[Array]:
        if g[0] is None:
            return [None] * len(args)
        parts = [
            np.sum(chain(g[0], conjugated(at_limit(k, args)))).real if wanted[k] else None
            for k in (0, 1)
        ]
        if not any(moving := tuple(wanted[2:])):
            return [*parts, *[None] * len(moving)]
        check(moving, args)

        def slopes(*given: Array) -> Array:
            found = pulled(integrand, given[:-2], [False, *moving], given[-2])
            return (
                np.concatenate([np.ravel(part) for part in found if part is not None]) * given[-1]
            )

        # The absolute tolerance is to suit a seed of 1, and a change of 100% in a large number.
        chosen = list(compress(args[2:], moving))
        sizes = np.concatenate([abs(as_tensor(x).detach()).ravel() for x in chosen])
        sizes = np.where(np.isfinite(sizes), np.maximum(sizes, 1), 1)
        size = np.max(abs(as_tensor(g[0]).detach()))
        seed = g[0] / (size := np.where(size == 0, 1, size))
        derived = graph_of(graph, ("cotangent", moving), slopes, [*graph.inputs, seed, sizes])
        flat = _integral(derived, options, *args, seed, sizes)[0] * size / sizes
        ends = accumulate(x.size for x in chosen)
        found = (np.reshape(flat[end - x.size : end], x.shape) for x, end in zip(chosen, ends))
        return [*parts, *with_gaps(moving, found)]

    specs = [spec] * (1 + len(rest))
    return Routine("quad", value or function, specs, jvp, vjp, raises=value is not None)(*args)


@solves(integrate.quad)
def _quad(
    func: Any,
    a: Array,
    b: Array,
    args: object = (),
    full_output: bool = False,
    *more: Any,
    **options: Any,
) -> Any:
    options |= dict(zip((*_OPTIONS, "complex_func"), more))
    if any(t.requires_grad for t in tensors_in([options.get("wvar")])):
        refuse("integrate.quad", "a `wvar` that has a gradient")
    options = callbacks.settings(options)
    call = Call(func, args if isinstance(args, tuple) else (args,))
    limits = [as_tensor(limit, FLOAT64) for limit in (a, b)]

    def solve(function: Callable[[float], Array], a: Array, b: Array) -> Any:
        return integrate.quad(function, a, b, (), full_output, **options)

    def inside() -> tuple[float]:
        low, high = sorted(callbacks.plain(limits))
        return (
            float(np.clip(0.0, low + min(1, (high - low) / 2), high - min(1, (high - low) / 2))),
        )

    try:
        graph, closure, live = callbacks.faithful("quad", call, (1.0,), inside)
    except UntraceableError as refusal:
        callbacks.check_constant("quad", refusal, limits)
        return solve(callbacks.constant("quad", refusal, call), *callbacks.plain(limits))

    def value(a: Array, b: Array, *closure: Array) -> Sequence[Array]:
        return known or solve(on_ndarrays(graph, closure, True), a, b)[:2]

    known: Sequence[Array] = ()
    extras: Sequence[object] = [PartialResult()] * bool(full_output)
    if callbacks.is_eager():
        function = live or on_ndarrays(graph, callbacks.plain(closure), is_compiled=False)
        found = solve(function, *callbacks.plain(limits))
        if not any(t.requires_grad for t in (*limits, *closure)):
            return found
        known, extras = found[:2], found[2:]
    total, error = _integral(graph, options, *limits, *closure, value=value)
    return as_number(total.reshape(())), as_number(error.reshape(())), *extras


@solves(integrate.dblquad)
def _dblquad(
    func: Any, a: Array, b: Array, gfun: Any, hfun: Any, args: Any = (), *more: Any, **options: Any
) -> Any:
    options |= dict(zip(_OPTIONS, more))

    def inner(x: Array, func: Any, args: Any, *limits: Any) -> Array:
        low, high = (Call(each)(x) if callable(each) else each for each in limits)
        return _quad(func, low, high, (x, *args), **options)[0]

    return _quad(inner, a, b, (func, tuple(args), gfun, hfun), **options)


@replaces(integrate.fixed_quad)
def _fixed_quad(func: Any, a: Array, b: Array, args: Any = (), n: int = 5) -> Any:
    message = "Gaussian quadrature is only available for finite limits."
    host.alert(np.isinf(a) | np.isinf(b), message=message, category=ValueError)
    nodes, weights = special.roots_legendre(n)
    values = exposed(Call(func, args)((b - a) * (nodes + 1) / 2 + a))
    return (b - a) / 2 * np.sum(weights * values, -1), None
