"""Time compiled matrix products beside NumPy's BLAS.

The two take turns, with a pause in which the other's threads go to sleep. A figure is NumPy's
best median time over ours.
"""

import statistics
import time

import numpy as np

import duckgrad as dg

FORMS = {
    "a @ b": (lambda a, b: a @ b, "mk", "kn"),
    "a.T @ b": (lambda a, b: a.T @ b, "km", "kn"),
    "a @ b.T": (lambda a, b: a @ b.T, "mk", "nk"),
    "a.T @ a": (lambda a, b: a.T @ a, "km", "kn"),
}
CASES = [
    *(("a @ b", n, n, n) for n in (128, 256, 512, 1024, 1500)),
    *((form, 1000, 1000, 1000) for form in list(FORMS)[1:]),
    ("a @ b.T", 2000, 32, 1500), ("a.T @ b", 64, 10_000, 64), ("a @ b", 10_000, 64, 64),
    ("a @ b", 512, 512, 10), ("a @ b", 32, 2000, 2000),
]  # fmt: skip


def median_time(function, args):
    times = []
    while len(times) < 5 or sum(times) < 0.03:
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def ratios(dtype):
    rng, plain, compiled = np.random.default_rng(0), [], []
    for form, *sizes in CASES:
        function, *axes = FORMS[form]
        lengths = dict(zip("mkn", sizes))
        args = [rng.random([lengths[axis] for axis in own], dtype) for own in axes]
        plain.append((function, args))
        compiled.append((dg.jit(function), list(map(dg.tensor, args))))
    rounds = []
    for _ in range(10):
        for calls in (plain, compiled):
            rounds.append([median_time(*call) for call in calls])
            time.sleep(0.2)
    return np.min(rounds[::2], 0) / np.min(rounds[1::2], 0)


if __name__ == "__main__":
    print(f"{'':10}{'m, k, n':>22}{'float32':>9}{'float64':>9}")
    for (form, *sizes), single, double in zip(CASES, ratios("f"), ratios("d")):
        print(f"{form:10}{sizes!s:>22}{single:9.2f}{double:9.2f}")
