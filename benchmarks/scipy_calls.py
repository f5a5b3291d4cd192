#!/usr/bin/env python3
"""Time value and gradient through SciPy's solvers, in units of one plain call.

    scipy_calls.py [NAME ...]

The differential equations are also timed in diffrax, as hand ports, if that is installed.
"""

import importlib.util
import statistics
import sys
import time

import numpy as np
from scipy import integrate, sparse
from scipy.sparse import linalg

import duckgrad as dg


def conduction():
    """The heat in a plate of 100,489 cells, by the conductivity of each."""
    n = 317
    step = sparse.diags_array([-1.0, 1.0], offsets=[-1, 0], shape=(n + 1, n))
    across, along = sparse.kron(step, sparse.eye_array(n)), sparse.kron(sparse.eye_array(n), step)
    faces = sparse.vstack([across, along], "csr")
    means, source = abs(faces) / 2, np.ones(n * n)

    def loss(logs):
        matrix = faces.T @ sparse.diags_array(means @ np.exp(logs)) @ faces
        return np.mean(linalg.spsolve(matrix.tocsc(), source) ** 2)

    return loss, np.cos(np.arange(n * n)) / 3, None


def fit(rates, start, times, truth, method, **tolerances):
    """The misfit of a solution, by the logarithms of its rate constants; and its port."""

    def solved(logs):
        options = {"t_eval": times, "args": tuple(np.exp(logs)), **tolerances}
        return integrate.solve_ivp(rates, (0, times[-1]), start, method, **options).y

    data = solved(np.log(truth))
    scales = data.max(axis=1, keepdims=True)

    def port():
        import diffrax
        import jax
        import jax.numpy as jnp

        jax.config.update("jax_enable_x64", True)
        term = diffrax.ODETerm(lambda t, y, k: jnp.stack(rates(t, y, *k)))
        solver = diffrax.Dopri5() if method == "RK45" else diffrax.Kvaerno5()
        options = {"saveat": diffrax.SaveAt(ts=times), "max_steps": 10_000}
        options["stepsize_controller"] = diffrax.PIDController(**tolerances)

        def loss(logs):
            given = 0, times[-1], None, jnp.array(start), jnp.exp(logs)
            found = diffrax.diffeqsolve(term, solver, *given, **options).ys.T
            return jnp.sum(((found - data) / scales) ** 2)

        compiled = jax.jit(jax.value_and_grad(loss))
        return lambda logs: jax.block_until_ready(compiled(logs))

    return lambda logs: np.sum(((solved(logs) - data) / scales) ** 2), np.log(truth) + 0.1, port


def predators():
    def rates(t, y, a, b, c, d):
        return [a * y[0] - b * y[0] * y[1], c * y[0] * y[1] - d * y[1]]

    times = np.linspace(0.5, 30, 60)
    return fit(rates, [10.0, 5.0], times, [1.1, 0.4, 0.1, 0.4], "RK45", rtol=1e-8, atol=1e-10)


def kinetics():
    """Robertson's stiff reactions."""

    def rates(t, y, a, b, c):
        slow, fast, back = a * y[0], b * y[1] ** 2, c * y[1] * y[2]
        return [back - slow, slow - fast - back, fast]

    times = np.logspace(-3, 4, 30)
    return fit(rates, [1.0, 0.0, 0.0], times, [0.04, 3e7, 1e4], "BDF", rtol=1e-6, atol=1e-10)


def timed(function, x):
    """The result, the time of the first call, and the median of later ones, each at a new point."""
    times = []
    while len(times) < 4 or sum(times[1:]) < 1:
        start = time.perf_counter()
        found = function(x + 1e-9 * len(times))
        times.append(time.perf_counter() - start)
    return found, times[0], statistics.median(times[1:])


def main():
    for workload in (conduction, predators, kinetics):
        if sys.argv[1:] and workload.__name__ not in sys.argv[1:]:
            continue
        loss, x, port = workload()
        _, _, plain = timed(loss, x)
        direction = np.cos(np.arange(x.size))
        slope = (loss(x + 1e-3 * direction) - loss(x - 1e-3 * direction)) / 2e-3
        print(f"{workload.__name__}: one plain call takes {plain:.4f} s")
        runs = {"eager": dg.value_and_grad(loss), "jit": dg.jit(dg.value_and_grad(loss))}
        if port and importlib.util.find_spec("diffrax"):
            runs["diffrax"] = port()
        for name, function in runs.items():
            (_, gradient), first, steady = timed(function, x)
            verdict = "" if np.isclose(gradient @ direction, slope, 1e-2) else ", and is wrong"
            print(f"  {name:8}{steady / plain:6.2f} plain calls, first call {first:.2f} s{verdict}")


if __name__ == "__main__":
    main()
