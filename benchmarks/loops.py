#!/usr/bin/env python3
"""Time the value and gradient of loops, beside their plain run, JAX's `scan` and Numba.

    loops.py [WORKLOAD ...]

NumPy, duckgrad and Numba run the same function. JAX runs a port of it, from `loop_workloads.py`.
Each has a process of its own and a cold cache, and the results are checked against each other.
"""

import os
import sys
import tempfile
from statistics import geometric_mean

import numpy as np
from loop_workloads import WORKLOADS
from timing import apart, jax_in_double_precision, main, once, seconds


def measure(name, lib):
    """The seconds of the first call and of later ones, and the result as a list of numbers."""
    model, port, inputs = WORKLOADS[name]
    args, wait = inputs(np.random.default_rng(0)), lambda result: result
    if lib == "duckgrad":
        import duckgrad as dg

        model = dg.jit(dg.value_and_grad(model))
    elif lib == "jax":
        jax = jax_in_double_precision()
        model = jax.jit(jax.value_and_grad(port(jax.numpy, jax.lax.scan)))
        args, wait = jax.device_put(args), jax.block_until_ready
    elif lib == "numba":
        import numba

        model = numba.njit(model)

    def call():
        return wait(model(*args))

    first, later, result = once(call), seconds(call), call()
    parts = result if isinstance(result, tuple) else [result]
    return first, later, np.concatenate(parts, axis=None).tolist()


def report():
    print(f"{'':12}{'value, ms':>20}{'with gradient, ms':>20}{'first call, s':>27}")
    names = "NumPy", "Numba", "JAX", "duckgrad"
    print(f"{'':12}" + "".join(f"{n:>10}" for n in names) + "".join(f"{n:>9}" for n in names[1:]))
    ratios = []
    for name in sys.argv[1:] or WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            env = os.environ | {"DUCKGRAD_CACHE_DIR": folder}
            firsts, times, results = zip(*(apart(measure, name, n.lower(), env=env) for n in names))
        np.testing.assert_allclose([result[0] for result in results], results[0][0], 1e-9)
        np.testing.assert_allclose(results[3], results[2], 1e-7, 1e-12)
        later = "".join(f"{t * 1e3:10.3g}" for t in times)
        print(f"{name:12}{later}" + "".join(f"{t:9.2f}" for t in firsts[1:]))
        ratios.append([t / times[3] for t in times[:3]])
    for name, column in zip(names, zip(*ratios)):
        print(f"duckgrad against {name}: {geometric_mean(column):.2f}x, worst {min(column):.2f}x")


if __name__ == "__main__":
    main(report, globals())
