"""Each kind of native code once, briefly enough for an emulator, against NumPy."""

import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_same

pytestmark = pytest.mark.filterwarnings("error::duckgrad.errors.JitWarning")


def noise(*shape):
    return np.random.default_rng(0).uniform(0.1, 2, shape)


def inline_functions(x):
    return np.exp(x) + np.log(x) * np.sin(x) - np.tanh(x) * np.sqrt(x)


def library_functions(x):
    y = x.astype(np.float32)
    return np.hypot(y, 2) + np.arctan2(x, 3) + np.tan(x / 2) + x**x + np.fmod(y, 0.25)


def casts(x):
    whole = (x * 50).astype(np.int32)
    return whole // 7 + whole.astype(np.uint8) % 5 + np.rint(x) + (x > 1)


def gaps(x):
    x = np.where(x > 1.9, np.nan, x)
    return np.nanmean(x, 0) + np.nanmax(x, 0) + np.nanargmin(x, 0)


def indices(x):
    rows = (x[:, 0] * 9).astype(int)
    out = np.zeros_like(x)
    np.add.at(out, rows, x[rows[::-1]])
    return np.cumsum(out, 0) + np.searchsorted(np.arange(3.0), x)


def recurrence(x):
    u = x[0].copy()
    for i in range(1, len(u)):
        step = u[i - 1] * x[1, i]
        while step > 1:
            step = step / 3
        u[i] = np.sin(step) if step > 0.5 else step + 0.3
    return np.sum(u)


CASES = [
    (inline_functions, (700, 300)),  # which threads share
    (library_functions, (50,)),
    (casts, (50,)),
    (gaps, (300, 300)),
    (indices, (40, 9)),
    (lambda x: x @ x[::-1].T, (70, 45)),
    (lambda x: abs(np.exp(x * 1j) / (x + 2j)), (50,)),
    (recurrence, (2, 200)),
]


@pytest.mark.parametrize(("f", "shape"), CASES, ids=[f.__name__ for f, _ in CASES])
def test_compiled_values_are_numpys(f, shape):
    x = noise(*shape)
    assert_same(dg.jit(f)(x), f(x), 1e-6 if f is library_functions else 1e-12)


@pytest.mark.parametrize(
    ("f", "shape", "transform"),
    [(recurrence, (2, 200), dg.jit), (lambda x: np.sum(np.exp(x) * x), (300, 300), lambda f: f)],
    ids=["a native loop", "fused in eager mode"],
)
def test_a_gradient_agrees_with_finite_differences(f, shape, transform):
    x = noise(*shape)
    step = 1e-7 * x[::-1]
    slope = np.sum(transform(dg.grad(f))(x) * step)
    assert slope == pytest.approx((f(x + step) - f(x - step)) / 2, 1e-5)
