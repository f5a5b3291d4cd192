#!/usr/bin/env python3
"""Show how time and memory grow at ten times the size: growth.py [PLOT.png]."""

import os
import sys
import tempfile
import tracemalloc

import numpy as np
from timing import apart, jax_in_double_precision, main, once, seconds

import duckgrad as dg


def gappy(xp, guarded):
    def loss(p, t, y):
        residual = p[0] * xp.exp(-p[1] * t) - y
        if guarded:
            return xp.sum(xp.where(xp.isnan(y), 0, residual) ** 2) / xp.sum(~xp.isnan(y))
        return xp.nanmean(residual**2)

    return loss


def record(n):
    t = np.linspace(0, 1, n, dtype=np.float32)
    y = np.exp(-t)
    y[::7] = np.nan
    return np.array([1.2, 0.8], np.float32), t, y


def elements(n):
    step, args = dg.grad(gappy(np, False)), list(map(dg.tensor, record(n)))
    return lambda: step(*args)


def steps(x, n):
    for _ in range(n):
        x = x + 0.01 * np.sin(x)
    return np.sum(x)


def tape_length(n):
    return lambda: dg.grad(steps)(np.ones(8), n)


def traced_steps(n):
    return lambda: dg.jit(dg.grad(steps))(np.ones(8), n)


def recurrence(n, row=()):
    def loss(rate):
        u = np.ones_like(rate, shape=(n, *row))
        for i in range(1, n):
            u[i] = rate * np.sin(u[i - 1])
        return np.sum(u)

    return lambda: dg.grad(loss)(np.array(0.9))


def row_recurrence(n):
    return recurrence(n, (64,))


SIZES = {
    elements: 10**6,
    tape_length: 10**4,
    traced_steps: 1000,
    recurrence: 3000,
    row_recurrence: 3000,
}


def cost(name, n):
    call = globals()[name](n)
    globals()[name](10)()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(once(call) for _ in range(2)), peak


def curve(lib):
    """Seconds for a value and gradient at each power of ten."""
    times = []
    for n in (10**k for k in range(1, 9)):
        if lib == "jax-jit":
            jax = jax_in_double_precision()
            step, args = (
                jax.jit(jax.value_and_grad(gappy(jax.numpy, True))),
                jax.device_put(record(n)),
            )
            times.append(seconds(lambda: jax.block_until_ready(step(*args)), 0.2))  # noqa: B023
        else:
            step, args = dg.value_and_grad(gappy(np, False)), list(map(dg.tensor, record(n)))
            step = dg.jit(step) if lib == "duckgrad-jit" else step
            times.append(seconds(lambda: step(*args), 0.2))  # noqa: B023
    return times


def plot(path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6, 3.8), layout="constrained").subplots()
    for lib in ("duckgrad", "jax-jit", "duckgrad-jit"):
        axes.loglog([10**k for k in range(1, 9)], apart(curve, lib), "o-", label=lib)
    axes.set(
        xlabel="elements (float32)", ylabel="seconds", title="Value and gradient of a fit with gaps"
    )
    axes.grid(alpha=0.3)
    axes.legend()
    axes.figure.savefig(path, dpi=100)


def report():
    print(f"{'':16}{'n':>10}{'s at n':>10}{'s at 10n':>10}{'time':>8}{'memory':>8}")
    for workload, n in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            env = os.environ | {"DUCKGRAD_CACHE_DIR": folder}
            (t, m), (t10, m10) = (apart(cost, workload.__name__, k, env=env) for k in (n, 10 * n))
        print(f"{workload.__name__:16}{n:10}{t:10.3f}{t10:10.3f}{t10 / t:7.1f}x{m10 / m:7.1f}x")
    if sys.argv[1:]:
        plot(sys.argv[1])


if __name__ == "__main__":
    main(report, globals())
