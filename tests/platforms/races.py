"""Each kind of GPU kernel on the "opencl" device, small enough for Oclgrind's race detector.

Run it as ``oclgrind --data-races python -m tests.platforms.races``.
"""

from dataclasses import replace

import numpy as np

import duckgrad as dg
from duckgrad.backends.gpu import routines
from duckgrad.backends.gpu.codegen import scatters
from duckgrad.core import devices
from duckgrad.drivers import OpenClDriver
from duckgrad.primitives.matrix_product import matmul
from duckgrad.primitives.reductions import recur
from tests.oracles import assert_same

scatters.LONGEST, routines._MOST_TERMS = 3, 100  # so that small inputs take the paths of large ones
OpenClDriver.dialect = replace(OpenClDriver.dialect, joins_stages=True)  # as Metal's does


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def written(target, index, values):
    added, replaced = target.copy(), target.copy()
    np.add.at(added, index, values)
    replaced[index] = values
    return added + replaced


def shifted(x):
    x = x.copy()
    x[1:] += x[:-1]
    return x


def stages(x):
    for _ in range(3):
        x = x[::-1] / np.sum(x * x)
    return x


def stepped(x):
    return dg.scan(lambda u, row: (np.sin(u[::-1]) + row, None), x[0], x)[0]


INDEX = np.arange(1500) ** 2 % 7
KINDS = {
    "map": (lambda x: np.where(x.T > 0, np.exp(x.T), x[:, :1]), noise(40, 40)),
    "small dtypes": (lambda x: (x * 9).astype(np.int8) * x.astype(np.float16), noise(1001)),
    "sum over groups": (np.sum, noise(20_000)),
    "sums of rows": (lambda x: np.nanmean(x, 1), noise(5, 900)),
    "sums of columns": (lambda x: np.sum(x, 0), noise(700, 6)),
    "short sums": (lambda x: np.max(x, 1), noise(600, 3)),
    "argmax": (np.argmax, noise(9000)),
    "running sum": (lambda x: np.cumsum(x, 0), noise(700, 2)),
    "recurrence": (lambda a, b: recur(a, b, axis=0, ieee=False), noise(700), noise(700)),
    "tiled product": (np.matmul, noise(70, 33), noise(33, 66)),
    "zero rule": (lambda a, b: matmul(a, b, zero_wins=True), noise(20, 9), noise(9, 20)),
    "long product": (np.matmul, noise(5, 1100), noise(1100, 6)),
    "gather": (lambda x, index: x[index], noise(9, 2), INDEX),
    "scatter": (written, noise(9), INDEX, noise(1500)),
    "scatter of bytes": (written, np.ones(9, np.int8), INDEX, INDEX.astype(np.int8)),
    "search": (np.searchsorted, np.sort(noise(50)), noise(300)),
    "overlapping write": (shifted, noise(900)),
    "stages in one launch": (stages, noise(300)),
    "loop": (stepped, noise(4, 300)),
    "gradient": (dg.grad(lambda x, i: np.sum(np.cumprod(x[i]) ** 2)), noise(9), INDEX[:400]),
}

if __name__ == "__main__":
    assert "Oclgrind" in devices.get("opencl").description
    for function, *args in KINDS.values():
        want = np.asarray(function(*args))
        for run in function, dg.jit(function):
            assert_same(run(*(dg.tensor(x, device="opencl") for x in args)), want, 1e-3)
    print(f"{len(KINDS)} kinds of kernel are right, eager and compiled")
