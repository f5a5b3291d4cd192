#!/usr/bin/env python3
"""Time `scan` and `hessian` beside JAX, and measure the memory that `checkpoint` saves."""

import tracemalloc

import numpy as np
from timing import apart, jax_in_double_precision, main, seconds


def library(name):
    """Its array namespace, its transforms, its scan, and how to wait for a result."""
    if name == "jax":
        jax = jax_in_double_precision()
        return jax.numpy, jax, jax.lax.scan, jax.block_until_ready
    import duckgrad

    return np, duckgrad, duckgrad.scan, lambda result: result


def rk4(name):
    """Lorenz's 1996 model on 8 states, damped enough that the gradient stays finite."""
    xp, lib, scan, wait = library(name)
    dt, observed = 0.001, np.random.default_rng(0).standard_normal((10_000, 8))

    def loss(forcing, start, observed):
        def slope(y):
            return (xp.roll(y, -1) - xp.roll(y, 2)) * xp.roll(y, 1) - y + forcing

        def step(y, seen):
            k1 = slope(y)
            k2 = slope(y + dt / 2 * k1)
            k3 = slope(y + dt / 2 * k2)
            k4 = slope(y + dt * k3)
            y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            return y, xp.sum((y - seen) ** 2)

        return xp.mean(scan(step, start, observed)[1])

    gradient = lib.jit(lib.grad(loss, (0, 1)))
    args = [xp.asarray(x) for x in (np.linspace(0.5, 1, 8), np.linspace(-1, 1, 8), observed)]
    return seconds(lambda: wait(gradient(*args))), float(np.abs(gradient(*args)[0]).sum())


def hessian(name):
    """Robust regression with 200 parameters on 1,000 observations."""
    xp, lib, _, wait = library(name)
    rng = np.random.default_rng(0)

    def loss(w, x, y):
        return xp.sum(xp.log1p((xp.tanh(x @ w) - y) ** 2)) + xp.sum((w[1:] - w[:-1] ** 2) ** 2)

    curvature = lib.jit(lib.hessian(loss))
    args = [xp.asarray(rng.standard_normal(shape) / 10) for shape in (200, (1000, 200), 1000)]
    return seconds(lambda: wait(curvature(*args))), float(np.abs(curvature(*args)).sum())


def peak(checkpointed):
    """The bytes that the gradient of 2,000 steps of reaction and diffusion on 256 x 256 takes."""
    import duckgrad as dg

    def block(u):
        for _ in range(40):
            around = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
            u = 0.6 * u + 0.1 * around + 0.01 * np.sin(u)
        return u

    def loss(u):
        for _ in range(50):
            u = (dg.checkpoint(block) if checkpointed else block)(u)
        return np.sum(u**2)

    start = np.random.default_rng(0).random((256, 256))
    tracemalloc.start()
    total = float(dg.grad(loss)(start).sum())
    return tracemalloc.get_traced_memory()[1], total


def report():
    for workload in (rk4, hessian):
        (ours, got), (theirs, want) = (apart(workload, name) for name in ("duckgrad", "jax"))
        np.testing.assert_allclose(got, want, rtol=1e-8)
        figures = f"duckgrad {ours * 1e3:.2f} ms, JAX {theirs * 1e3:.2f} ms, {theirs / ours:.2f}x"
        print(f"{workload.__name__:12}{figures}")
    (plain, want), (saved, got) = (apart(peak, flag) for flag in (False, True))
    np.testing.assert_allclose(got, want, rtol=1e-8)
    print(f"{'checkpoint':12}{plain / 1e6:.0f} MB to {saved / 1e6:.0f} MB, {plain / saved:.1f}x")


if __name__ == "__main__":
    main(report, globals())
