"""The solution of a differential equation at given times, and its derivatives.

Each derivative solves equations of its own, under the same control of errors. Following the
solver's steps would not do: at an equilibrium they are far too long for the derivative.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, compress

import numpy as np
from scipy import integrate, sparse

from duckgrad.control.derivatives import not_none, with_gaps
from duckgrad.core import regions
from duckgrad.core.elementwise import chain
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array, HostArray
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import FLOAT64, Shaped, Spec
from duckgrad.primitives.matrix_product import chain_matmul
from duckgrad.primitives.stacks import sum_of_terms
from duckgrad.scipy_rules.callbacks import graph_of, on_ndarrays
from duckgrad.scipy_rules.implicit import mapped, pulled, pushed, size_of_change
from duckgrad.scipy_rules.integrate.fields import MOST_FOR_LSODA, Field, direction, succeeded
from duckgrad.scipy_rules.integrate.jumps import check_for_jumps
from duckgrad.scipy_rules.routines import Routine

#: A gradient comes from the derivatives of the state by each element, if those are no more numbers
#: than this. Otherwise it comes from the adjoint equation.
MOST_SENSITIVITIES = 2000


def flow(
    field: Field,
    y0: Array,
    t0: Array,
    times: Array,
    *closure: Array,
    value: Callable[..., Array] | None = None,
) -> Array:
    """Return the state at each of `times`, in rows. `value` computes that in the user's own way."""

    def check(moving: Selection, args: Sequence[Array]) -> None:
        if field.graph is field.own and (moving[0] or moving[1] or any(moving[3:])):
            chosen = [False, True, *moving[3:]]
            check_for_jumps("an ODE", field.graph, chosen, field.solved_by, args, args[3:])

    def rates(times: Array, ys: Array, closure: Sequence[Array]) -> Array:
        return mapped(lambda t, y: field(t, y, *closure), times, ys)

    def jvp(tangents: Sequence[Array], out: Sequence[Array], *args: Array) -> list[Array]:
        check(not_none(tangents), args)
        (y0, t0, times, *closure), (dy0, dt0, dtimes, *directions) = args, tangents
        terms = [] if dtimes is None else [chain(dtimes[:, None], rates(times, out[0], closure))]
        if dt0 is not None:
            dy0 = (0 if dy0 is None else dy0) - chain(dt0, field(t0, y0, *closure))
        if dy0 is not None or any(not_none(directions)):
            terms.append(_tangent(field, args, dy0, directions, out[0]))
        return [sum_of_terms(*terms)]

    def vjp(g: Sequence[Array], wanted: Selection, out: Sequence[Array], *args: Array) -> Array:
        check(wanted, args)
        y0, t0, times, *closure = args
        chosen = [wanted[0] or wanted[1], False, False, *wanted[3:]]
        found = _cotangents(field, chosen, *args, g[0], out[0]) if any(chosen) else ()
        parts = with_gaps(chosen, found)
        if wanted[1]:
            parts[1] = -np.sum(chain(parts[0], field(t0, y0, *closure)))
        if wanted[2]:
            parts[2] = np.sum(chain(g[0], rates(times, out[0], closure)), 1)
        return parts

    def function(*args: HostArray) -> list[Array]:
        return [(value or field.solved)(*args)]

    specs = [Spec((len(times), field.size), FLOAT64)]
    return Routine("ODE", function, specs, jvp, vjp, raises=field.graph is field.own)(
        y0, t0, times, *closure
    )[0]


def _tangent(
    field: Field, args: Sequence[Array], dy0: Array, directions: Sequence[Array], known: Array
) -> Array:
    """Return the tangent of the `known` solution, given those of its start and of its closure."""
    y0, t0, times, *closure = args
    n, moving = field.size, not_none(directions)
    given = [regions.zeros(y0, y0) if dy0 is None else dy0, *compress(directions, moving)]
    scale = size_of_change(given, (y0, *compress(closure, moving)))
    start, *scaled = ((d / scale).astype(d.dtype) for d in given)

    def rate(t: Array, state: Array, *rest: Array) -> Array:
        point, changes = (
            (t, state[:n], *rest[: len(moving)]),
            with_gaps(moving, rest[len(moving) :]),
        )
        return np.concatenate([field(*point), pushed(field, point, [None, state[n:], *changes])])

    both = field.extended(("tangent", moving), rate, 2 * n, scaled)
    rows = flow(both, np.concatenate([y0, start]), t0, times, *closure, *scaled)
    if field.graph is field.own:
        field.check_agreement(rows[:, :n], known)
    return rows[:, n:] * scale


def _cotangents(field: Field, wanted: Selection, *given: Array) -> tuple[Array, ...]:
    """Return the cotangents of the `wanted` arguments of `flow`.

    `given` ends with the solution's cotangent, and the solution. Hessians are symmetric, so the
    derivatives of these cotangents are those of the solution's tangent.
    """
    chosen = list(compress(given, wanted))
    is_small = field.size * sum(x.size for x in chosen) <= MOST_SENSITIVITIES
    is_small &= field.own.inputs[1].size <= MOST_FOR_LSODA and all(
        x.dtype.kind == "f" for x in chosen
    )

    def function(*arrays: HostArray) -> list[Array]:
        if not np.any(arrays[-2]):
            return [np.zeros(x.shape) for x in compress(arrays, wanted)]
        return (_by_sensitivities if is_small else _by_adjoint)(field, wanted, *arrays)

    def solution(*args: Array) -> Array:
        return flow(field, *args)

    def jvp(tangents: Sequence[Array], _: object, *given: Array) -> list[Array]:
        (*args, g, known), (*directions, dg, _) = given, tangents
        terms = [] if dg is None else [_cotangents(field, wanted, *args, dg, known)]
        if any(not_none(directions)):
            found = pulled(lambda *args: pushed(solution, args, directions), args, wanted, g)
            terms.append(tuple(compress(found, wanted)))
        return [sum_of_terms(*parts) for parts in zip(*terms)]

    def vjp(cotangents: Sequence[Array], asked: Selection, _: object, *given: Array) -> Array:
        (*args, g, _), directions = given, with_gaps(wanted, cotangents)

        def slope(*args: Array) -> Array:
            return pushed(solution, args, directions)

        parts = pulled(slope, args, asked[:-2], g) if any(asked[:-2]) else [None] * len(args)
        return [*parts, slope(*args) if asked[-2] else None, None]

    specs = [Spec(x.shape, x.dtype) for x in chosen]
    return Routine("the gradient of an ODE", function, specs, jvp, vjp)(
        *given[:-1], as_tensor(given[-1]).detach()
    )


def _split(flat: Array, like: Sequence[Shaped]) -> list[Array]:
    """Cut the last axis of `flat` into arrays of these shapes."""
    sizes = [Spec(x.shape, x.dtype).size for x in like]
    parts = (flat[..., end - size : end] for size, end in zip(sizes, accumulate(sizes)))
    return [np.reshape(part, (*flat.shape[:-1], *x.shape)) for part, x in zip(parts, like)]


def _by_sensitivities(field: Field, wanted: Selection, *arrays: Array) -> list[Array]:
    """Solve for the derivative of the state by each wanted element, and weigh it by `g`."""
    y0, t0, times, *closure, g, known = arrays
    chosen, n = list(compress(arrays, wanted)), field.size
    scales = np.maximum(abs(np.concatenate(chosen, axis=None)), 1, dtype=FLOAT64)
    count, moving = len(scales), tuple(wanted[3:])
    units = _split(np.diag(scales), chosen)
    start = units.pop(0) if wanted[0] else np.zeros((count, n))
    units = [np.array(unit, x.dtype) for unit, x in zip(units, compress(closure, moving))]

    def rate(t: Array, state: Array, *rest: Array) -> Array:
        point = t, state[:n], *rest[: len(moving)]

        def column(dy: Array, *changes: Array) -> Array:
            return pushed(field, point, [None, dy, *with_gaps(moving, changes)])

        columns = mapped(column, np.reshape(state[n:], (count, n)), *rest[len(moving) :])
        return np.concatenate([field(*point), np.ravel(columns)])

    both = field.extended(("sensitivities", tuple(wanted)), rate, n * (1 + count), units)
    rows = both.solved(np.append(y0, start), t0, times, *closure, *units)
    if field.graph is field.own:
        field.check_agreement(rows[:, :n], known)
    slopes = np.reshape(rows[:, n:], (len(times), count, n)).transpose(1, 0, 2).reshape(count, -1)
    return _split(chain_matmul(slopes, np.reshape(g, (-1, 1)))[:, 0] / scales, chosen)


def _by_adjoint(field: Field, wanted: Selection, *arrays: Array) -> list[Array]:
    """Solve the adjoint equation backwards, beside the integrals for the closure's cotangents."""
    y0, t0, times, *closure, g, known = arrays
    n, moving, sign = field.size, tuple(wanted[3:]), direction(t0, times)
    chosen = list(compress(closure, moving))
    used = np.flatnonzero(np.any(g != 0, 1))
    if not np.isfinite(scale := np.max(abs(g))):
        return [np.full(x.shape, np.nan) for x in compress(arrays, wanted)]
    stops, end = np.append(t0, times[used]), sign * np.max(sign * times[used])
    if end != t0:
        forward = on_ndarrays(field.graph, closure, is_compiled=True)
        path = field.by_method(forward, y0, np.append(t0, end), closure, dense_output=True).sol
        if field.graph is field.own:
            field.check_agreement(path(times[used]).T, known[used])
        stops = np.append(stops, _narrows(path.ts))
    stops, order = np.unique(sign * stops, return_inverse=True)
    stops, kicks = sign * stops, np.zeros((len(stops), n))
    np.add.at(kicks, order[1 : 1 + len(used)], g[used] / scale)

    def rate(*given: Array) -> Array:
        parts = pulled(field, given[:-1], [False, True, *moving], -given[-1])
        flat = [np.ravel(part) for part in parts if part is not None]
        halves = ([x.real, x.imag] if x.dtype.kind == "c" else [x] for x in flat)
        return np.concatenate([half for each in halves for half in each])

    graph = graph_of(field.graph, ("adjoint", moving), rate, [*field.graph.inputs, y0])
    size, function = graph.outputs[0].size, on_ndarrays(graph, (), is_compiled=True)
    state = np.zeros(size)
    rtol = max(float(np.min(field.rtol)), 1e-13)
    options: dict[str, object] = {"rtol": rtol, "atol": rtol * 1e-3, "max_step": field.max_step}
    if field.is_stiff and field.sparsity is not None and field.graph is field.own:
        pattern = sparse.csc_array(field.sparsity).T.tocsc()
        pattern.resize(size, size)
        options["jac_sparsity"] = pattern
    elif field.is_stiff:
        slopes = field.slopes(field.graph, closure)
        options["jac"] = _transposed(lambda t: slopes(t, path(t)), size)
    method = "Radau" if field.is_stiff else field.method
    for k in range(len(stops) - 1, 0, -1):
        state[:n] += kicks[k]
        span = stops[k], stops[k - 1]
        found = integrate.solve_ivp(
            lambda t, state: function(t, path(t), *closure, state[:n]),
            span,
            state,
            method,
            span[1:],
            **options,
        )
        state = succeeded(found).y[:, 0]
    state[:n] += kicks[0]
    pairs = [Spec((1 + (x.dtype.kind == "c"), *x.shape), FLOAT64) for x in chosen]
    parts = [x[0] + 1j * x[1] if len(x) > 1 else x[0] for x in _split(state[n:] * scale, pairs)]
    return [state[:n] * scale] * wanted[0] + parts


def _narrows(ts: Array) -> Array:
    """Return the times at which a solver's steps were far shorter than before and after.

    A pulse may be there, which the adjoint equation would step over.
    """
    steps = abs(np.diff(ts))
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 8, "edge"), 17).min(1)
    before, after = np.maximum.accumulate(steps), np.maximum.accumulate(steps[::-1])[::-1]
    return ts[:-1][(steps == nearby) & (10 * steps < np.minimum(before, after))]


def _transposed(slopes: Callable[[float], Array], size: int) -> Callable[..., Array]:
    """Return the Jacobian of the adjoint equation. That of the integrals is left out."""

    def matrix(t: float, _: Array) -> Array:
        found = -sparse.csc_array(slopes(t)).T.tocsc()
        found.resize(size, size)
        return found

    return matrix
