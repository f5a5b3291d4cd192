"""How many passes and how much memory compiled programs take, and that they stay right."""

import tracemalloc

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu import memory
from duckgrad.backends.cpu.codegen.templates import Template
from tests.capture.tracking import Tracked, stays_compiled
from tests.compiler.schedules import PATHS, kernels_of, noise, steps_of
from tests.oracles import assert_all_same, assert_same

pytestmark = stays_compiled
SIZE = 200_000


def gappy(size):
    return np.where(noise(size, seed=1) > 1.6, np.nan, noise(size))


def replace_nans(x):
    return np.mean(np.exp(np.nan_to_num(x)))


def gappy_fit(p, t, y):
    return np.nanmean((p[0] * np.exp(-p[1] * t) * np.sin(p[2] * t + p[3]) + p[4] - y) ** 2)


@pytest.mark.parametrize("path", PATHS)
def test_each_path_gives_the_eager_result(path):
    function, shape = PATHS[path]
    Tracked(function).check(noise(*shape))


@pytest.mark.parametrize(
    ("loss", "args"),
    [(replace_nans, [gappy(SIZE)]), (gappy_fit, [noise(5), noise(SIZE, seed=2), gappy(SIZE)])],
)
def test_a_value_and_its_gradient_take_one_pass_and_no_temporary(loss, args, monkeypatch):
    both = dg.value_and_grad(loss)
    passes = [loop for step in steps_of(both, *args) for loop in step.loops if loop.size > 100]
    assert [loop.size for loop in passes] == [SIZE]
    monkeypatch.setattr(memory, "POOLED", 1 << 60)  # a block from the pool would go unseen
    compiled = dg.jit(both)
    assert_all_same(compiled(*args), both(*args))
    tracemalloc.start()
    try:
        gradient = compiled(*args)[1]
        assert tracemalloc.get_traced_memory()[1] - gradient.nbytes < SIZE  # a byte each
    finally:
        tracemalloc.stop()


def test_a_chain_along_rows_is_one_kernel():
    function, shape = PATHS["rows"]
    (kernel,) = [k for k in kernels_of(function, noise(*shape)) if k.loops[0].shape]
    assert kernel.tiled
    assert sum(buffer.size > 1 for buffer in set(kernel.written) - kernel.private) == 1


def test_an_unrolled_loop_reuses_its_kernels(monkeypatch):
    monkeypatch.setattr("duckgrad.capture.flow.rolling.MOST_UNROLLED", 10**9)

    def distinct(steps):
        def run(x):
            for k in range(steps):
                x = x + np.sin(x[::-1] * (0.1 + k / 1000)) * np.sum(x * x)
            return np.sum(x)

        kernels = kernels_of(dg.grad(run), noise(6))
        return len(kernels), len({Template(kernel, True).key for kernel in kernels})

    (few, kinds), (many, more_kinds) = distinct(100), distinct(300)
    assert many > 2 * few
    assert more_kinds <= kinds + 4


@pytest.mark.filterwarnings("ignore::duckgrad.errors.NonFiniteWarning")
@pytest.mark.parametrize(
    ("terms", "scale"), [(1e307, 1e-9), (1e-320, 1e300), (np.inf, 0.0), (0.0, np.inf), (1, np.nan)]
)
def test_a_late_factor_stays_inside_a_sum_that_would_overflow_or_vanish(terms, scale):
    def loss(p, x, y):
        return np.sum(p * x) * np.max(y)

    args = np.float64(1e-300), np.full(5000, terms, float), np.full(5000, scale)
    with np.errstate(all="ignore"):
        kernels = kernels_of(dg.grad(loss), *args)
        assert sum(loop.size > 1 for kernel in kernels for loop in kernel.loops) == 1
        np.testing.assert_allclose(dg.jit(dg.grad(loss))(*args), dg.grad(loss)(*args), 1e-12)


SUMS = {
    "all": (lambda x: np.sum(x), (3_000_001,)),
    "rows": (lambda x: np.sum(x, 1), (3, 700_001)),
    "outer": (lambda x: np.sum(x[:, None] * x[:9]), (9001,)),
    "long outer": (lambda x: np.sum(x[:, None] * x[:9]), (400_001,)),
    "window": (lambda x: np.sum(x[:, 1:] * 3), (5000, 11)),
    "planes": (lambda x: np.sum(x[:, :, 1:] * 3, (1, 2)), (16, 9000, 11)),
    "stencil": (lambda x: np.sum(np.pad(x, 1)), (5000, 9)),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", SUMS)
def test_sums_are_as_accurate_as_pairwise_ones(name, dtype):
    total, shape = SUMS[name]
    x = np.full(shape, 0.123, dtype)  # equal terms round the same way, so that errors add up
    exact = total(x.astype(np.longdouble))
    error, numpys = (np.max(np.abs(f(x) / exact - 1)) for f in (dg.jit(total), total))
    assert error <= max(2 * numpys, 16 * np.finfo(dtype).eps)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [5, 50_000])
def test_no_floating_point_warning_leaks_from_a_compiled_call(size):
    def function(x):
        wild = np.log(x) / 0 + np.exp(x * 1e4) * np.sqrt(x - 1) + 1 / np.zeros_like(x)
        return wild, np.cumsum(wild), np.log(x.astype("f2")), x.astype(int) // 0, np.nanmax(x)

    compiled, x = dg.jit(function), noise(size)
    with np.errstate(all="ignore"):
        want = function(x)
    for _ in range(2):
        for got, expected in zip(compiled(x), want):
            assert_same(got, expected)
