#!/usr/bin/env python3
"""Time what does not grow with the data: calls, eager operations, imports and first calls."""

import os
import subprocess
import sys
import tempfile

import numpy as np
from timing import apart, jax_in_double_precision, main, once, seconds
from workloads import WORKLOADS


def compiled_call(name):
    lib = jax_in_double_precision() if name == "jax" else __import__("duckgrad")
    call = lib.jit(lambda x, y, z: x * y + z)
    if name == "jax":
        args = [lib.numpy.ones(8) for _ in range(3)]
        return seconds(lambda: call(*args).block_until_ready())
    args = [lib.tensor(np.ones(8)) for _ in range(3)]
    return seconds(lambda: call(*args))


def eager_operation(name):
    """One operation on 8 elements, forward and backward, as the mean over a chain of 300."""
    lib = __import__(name)
    sin = lib.sin if name == "torch" else np.sin
    x, y = (lib.tensor(np.full(8, 0.5), requires_grad=True) for _ in range(2))

    def chain():
        z = x
        for _ in range(100):
            z = sin(z * y) + x
        z.sum().backward()

    return seconds(chain) / 300


def import_time(module):
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    runs = [subprocess.check_output([sys.executable, "-c", code]) for _ in range(7)]
    return min(map(float, runs))


def first_call(name, workload):
    """In a new process, after the import."""
    lib = jax_in_double_precision() if name == "jax" else __import__("duckgrad")
    make = next(w for w in WORKLOADS if w.__name__ == workload)
    loss, params, data = make(
        lib.numpy if name == "jax" else np, name == "jax", np.random.default_rng(0)
    )
    step = lib.jit(lib.value_and_grad(loss, argnums=tuple(range(len(params)))))
    if name == "jax":
        args = lib.block_until_ready(lib.device_put(params + data))
        return once(lambda: lib.block_until_ready(step(*args)))
    args = [lib.tensor(a) for a in params + data]
    return once(lambda: step(*args))


def report():
    for measure, peer in ((compiled_call, "jax"), (eager_operation, "torch")):
        ours, theirs = (apart(measure, name) * 1e6 for name in ("duckgrad", peer))
        print(
            f"{measure.__name__:20}{ours:.2f} us, {peer} {theirs:.2f} us, {ours / theirs:.2f} of it"
        )
    ours, theirs = (import_time(module) * 1e3 for module in ("duckgrad", "numpy"))
    print(f"{'import':20}{ours:.0f} ms, numpy {theirs:.0f} ms, {ours / theirs:.2f} of it")
    print(f"\n{'first call, ms':20}{'cold':>8}{'warm':>8}{'jax':>8}")
    for name in (workload.__name__ for workload in WORKLOADS):
        with tempfile.TemporaryDirectory() as folder:
            env = os.environ | {"DUCKGRAD_CACHE_DIR": folder}
            times = [
                apart(first_call, lib, name, env=env) for lib in ("duckgrad", "duckgrad", "jax")
            ]
        print(f"{name:20}" + "".join(f"{t * 1e3:8.0f}" for t in times))


if __name__ == "__main__":
    main(report, globals())
