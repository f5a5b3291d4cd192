"""Timing a call, and running each library in a process of its own."""

import json
import statistics
import subprocess
import sys
import time


def seconds(call, budget=0.5):
    """The median time of `call`, after one call to warm up. Quick calls are timed in batches."""
    call()
    batch, times, spent = 1, [], 0.0
    while len(times) < 3 or spent < budget:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        elapsed = time.perf_counter() - start
        if elapsed < 1e-3:
            batch *= 2
        else:
            times.append(elapsed / batch)
            spent += elapsed
    return statistics.median(times)


def once(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def apart(function, *args, env=None):
    """``function(*args)`` in a new process of the running script, which must use `main`."""
    command = [sys.executable, sys.argv[0], "--child", json.dumps([function.__name__, args])]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=env).stdout
    return json.loads(output)


def main(report, namespace):
    if sys.argv[1:2] == ["--child"]:
        name, args = json.loads(sys.argv[2])
        print(json.dumps(namespace[name](*args)))
    else:
        report()


def jax_in_double_precision():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax
