"""Slices with traced bounds and traced masks, in a native loop, against the plain loop."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.capture.flow import rolling
from tests.capture.test_rolling import scans
from tests.capture.tracking import stays_compiled
from tests.oracles import assert_same

pytestmark = stays_compiled
N = 37  # long enough to be taken several elements at a time
X = np.cos(np.arange(N) * 1.7)
ORDER = np.random.default_rng(0).integers(-N, N, N)


@pytest.fixture(autouse=True)
def always(monkeypatch):
    monkeypatch.setattr(rolling, "MOST_UNROLLED", 0)


READS = {
    "dot": lambda x, a, i: np.dot(np.flip(x[:i]), a[i, :i]),
    "past the ends": lambda x, a, i: np.sum(x[i - 5 : i + 9] ** 2),
    "steps": lambda x, a, i: np.sin(x[i::3]).sum() + x[i:2:-2].sum() + x[:-i:-1].prod(),
    "mean": lambda x, a, i: x[: i + 1].mean() * x[: i + 2].std() + len(x[i:]),
    "ties": lambda x, a, i: np.max(np.maximum(x[: i + 1], 0.5)) + np.min(abs(x[i:])),
    "of a slice": lambda x, a, i: np.sum(x[:i][1:] * x[:i][:-1]) + (2 * x[i:])[-1],
    "columns": lambda x, a, i: np.sum(np.tanh(x @ a[:, i:])) + np.sum(np.tanh(a[:i] @ x)),
    "rows": lambda x, a, i: np.tanh(x[:i] @ a[:i]) @ x + np.linalg.norm(a[i:].sum(0)),
    "block": lambda x, a, i: np.sum(np.sin(a[:i, i:] @ x[i:])) + np.sum(a[i:, :i].T[:, :1]),
    "indices": lambda x, a, i: x[ORDER[:i]] @ a[i, ORDER[N - i :]],
    "where": lambda x, a, i: np.where(x[:i] > 0, x[:i], a[0, :i] ** 2).sum() * np.any(x[:i] < -0.9),
    "items": lambda x, a, i: sum(v * v for v in x[i:]),
    "mask": lambda x, a, i: np.log(a[i][a[i] > 0]).sum() + x[x > x[i] - 0.1].mean(),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_read_of_varying_size(read):
    def f(x):
        a, total = np.outer(x, np.sin(x + 1)) + 0.1, 0.0
        for i in range(N):
            total += np.sin(read(x, a, i))
        return total

    assert scans(f, X) == 1
    assert_same(dg.jit(f)(X), f(X), 1e-10)
    assert_same(dg.jit(dg.grad(f))(X), dg.grad(f)(X), 1e-9)


def overlapping(x, a, i):
    x[:i] += 0.1 * np.flip(x[:i])
    x[1 : i + 1] = np.sin(x[:i])


def filled(x, a, i):
    a[i:, i] = a[i, i:] = x[i] * x[i:]
    a[:i, :2] *= 0.9


def through_a_name(x, a, i):
    tail, before = x[i:], x[i:] * 1
    tail *= 0.9
    before -= tail
    a[i, i:] = before


def scattered(x, a, i):
    x[ORDER[:i]] += 0.01 * a[i, :i]


def masked(x, a, i):
    a[a > x[i]] = np.sqrt(1 + a[a > x[i]]) - 1
    x[x < -0.5] *= 0.99


@pytest.mark.parametrize("write", [overlapping, filled, through_a_name, scattered, masked])
def test_a_write_of_varying_size(write):
    def f(p):
        x, a = p * 1, np.outer(p, np.sin(p + 1)) / 2
        for i in range(N):
            write(x, a, i)
        return np.sum(np.sin(a) @ x)

    assert scans(f, X) == 1
    assert_same(dg.jit(f)(X), f(X), 1e-10)
    assert_same(dg.jit(dg.grad(f))(X), dg.grad(f)(X), 1e-9)


@pytest.mark.parametrize(
    ("read", "error"),
    [
        (lambda x, i: x[:i] @ x[i:], ValueError),
        (lambda x, i: x[:i].max(), ValueError),
        (lambda x, i: x[i:][3], IndexError),
        (lambda x, i: x[ORDER[:i] * 10**15].sum(), IndexError),
    ],
)
def test_an_error_is_the_plain_calls(read, error):
    with pytest.raises(error):
        dg.jit(lambda x: sum(read(x, i) for i in range(N)))(X)


def test_another_use_unrolls_the_loop():
    def f(x):
        return sum(np.sort(x[: i + 1])[i // 2] for i in range(N))

    assert scans(f, X) == 0
    assert_same(dg.jit(dg.grad(f))(X), dg.grad(f)(X))


def test_a_scan_takes_slices_of_varying_size():
    def f(x):
        return dg.scan(lambda total, i: (np.sin(total + x[:i].sum()), None), 0.0, np.arange(N))[0]

    assert scans(f, X) == 1
    assert_same(dg.jit(dg.grad(f))(X), dg.grad(f)(X), 1e-9)
