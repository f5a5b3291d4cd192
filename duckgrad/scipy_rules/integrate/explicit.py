"""The steps that `solve_ivp` takes with RK23 or RK45, each as one compiled call.

So a compiled function has the plain call's values to rounding, and not only to the tolerance.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from duckgrad.core.values import Array
from duckgrad.scipy_rules.integrate.fields import Field, direction, quick

METHODS = "RK23", "RK45"


def _step(field: Field, solver: Any) -> Callable[..., Array]:
    """Return the function from ``[y, rate, h]`` to ``[new y, rate at each stage, error]``."""
    n = field.size

    def step(t: Array, state: Array, *closure: Array) -> Array:
        y, h, rates = state[:n], state[-1], [state[n:-1]]

        def moved(weights: Array) -> Array:
            return sum(weight * rate for weight, rate in zip(weights, rates)) * h

        for weights, share in zip(solver.A[1:], solver.C[1:]):
            rates.append(field(t + share * h, y + moved(weights), *closure))
        new = y + moved(solver.B)
        rates.append(field(t + h, new, *closure))
        allowed = solver.atol + np.maximum(abs(y), abs(new)) * solver.rtol
        error = np.sqrt(np.mean(np.square(moved(solver.E) / allowed), keepdims=True))
        return np.concatenate([new, *rates, error])

    return step


def solved(field: Field, end: float | None, first_step: float | None, *arrays: Array) -> Array:
    """The same as `Field.solved`, for a span that ends at `end`, or else at the last time."""
    y0, t0, times, *closure = arrays
    sign, n, t = direction(t0, times), field.size, float(t0)
    stops, order = np.unique(sign * times, return_inverse=True)
    if not len(stops) or stops[-1] == sign * t:
        return np.tile(y0, (len(times), 1))
    end = float(sign * stops[-1]) if end is None else end
    rate = quick(field.graph, closure)
    solver = getattr(integrate, field.method)(
        lambda t, y: rate(t, y).copy(),
        t,
        y0,
        end,
        field.max_step,
        field.rtol,
        field.atol,
        first_step=first_step,
    )
    step = quick(field.extended("step", _step(field, solver), 2 * n + 1, ()).graph, closure)
    size, exponent, state = float(solver.h_abs), solver.error_exponent, np.r_[y0, solver.f, 0]
    powers, rows, most = np.arange(1, 1 + solver.P.shape[1]), list[Array](), 10.0
    pending = stops.tolist()[::-1]
    while pending:
        if size < 10 * math.ulp(t):
            raise RuntimeError("A differential equation could not be solved: its steps vanish.")
        new = t + sign * min(size, field.max_step)
        new = end if sign * (new - end) > 0 else new
        state[-1] = h = new - t
        found = step(t, state)
        error = float(found[-1])
        factor = 0.9 * error**exponent if error else most
        if not error < 1:  # the step after one that has failed may not grow
            size, most = abs(h) * max(0.2, factor), 1.0
            continue
        size, most = abs(h) * min(most, factor), 10.0
        while pending and pending[-1] <= sign * new:
            weights = solver.P @ ((sign * pending.pop() - t) / h) ** powers
            rows.append(state[:n] + h * (weights @ found[n:-1].reshape(-1, n)))
        t, state[:n], state[n:-1] = new, found[:n], found[-n - 1 : -1]
    return np.array(rows)[order]
