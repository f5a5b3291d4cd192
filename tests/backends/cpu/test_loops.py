"""Native loops: their history, their checkpoints, and how they stop."""

import signal
import threading

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu import histories
from duckgrad.compiler import history
from tests.capture.tracking import stays_compiled
from tests.oracles import assert_same

pytestmark = stays_compiled
U = np.cos(np.arange(2000.0))


@pytest.fixture
def taken(monkeypatch):
    """The histories that runs are given."""
    found, new = [], histories.Histories.new
    monkeypatch.setattr(
        histories.Histories, "new", lambda self: found.append(new(self)) or found[-1]
    )
    return found


def counted(u):
    v, seen = 0 * u, np.zeros(601)
    for t in range(601):
        u, v = np.sin(u + 0.1 * v), u
        seen[t] = u[t]
    return seen @ seen + u @ v


def until(u):
    time = 0.0
    while time < 30:
        u = np.sin(u * 1.01)
        time += 0.1 + u[0] ** 2 / 100
    return u @ u * time


def scanned(u):
    last, ys = dg.scan(lambda c, x: (np.sin(c + x), c[:3]), u, u[:299], reverse=True)
    return last @ last + np.sum(ys**2)


@pytest.mark.parametrize("f", [counted, until, scanned])
def test_a_long_history_is_replaced_by_checkpoints(f, monkeypatch, taken):
    want = dg.value_and_grad(f)(U)
    for ours, theirs in zip(dg.jit(dg.value_and_grad(f))(U), want):
        assert_same(ours, theirs, 1e-9)
    assert taken[-1][histories.TOP] > 4_000_000
    monkeypatch.setattr(history, "BUDGET", 1 << 21)
    monkeypatch.setattr(history, "LIMIT", 1 << 21)
    for ours, theirs in zip(dg.jit(dg.value_and_grad(f))(U), want):
        assert_same(ours, theirs, 1e-9)


def test_a_step_saves_what_it_touches(taken):
    def f(p):
        a = np.outer(p, p) + 300 * np.eye(len(p))
        for i in range(len(p)):
            for j in range(i):
                a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
        return np.sum(a**2)

    n = 60
    assert_same(dg.jit(dg.grad(f))(U[:n]), dg.grad(f)(U[:n]), 1e-9)
    assert taken[-1][histories.TOP] < 16 * n**3 / 6 + 100 * n**2 / 2


def endless(x):
    while x < 2:
        x = np.sin(x)
    return x


def test_a_history_past_the_limit_raises(monkeypatch):
    monkeypatch.setattr(history, "LIMIT", 1 << 20)
    compiled = dg.jit(dg.grad(endless))
    with pytest.raises(MemoryError, match="history"):
        compiled(1.0)
    assert compiled(3.0) == 1


def test_a_signal_stops_a_native_loop():
    compiled = dg.jit(endless)
    assert compiled(3.0) == 3
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, signal.raise_signal, (signal.SIGINT,)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            compiled(1.0)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert compiled(4.0) == 4


def test_a_failed_check_keeps_a_later_loop_from_hanging():
    def f(x):
        if x < 2:
            raise ValueError("too small")
        return endless(x)

    compiled = dg.jit(f)
    assert compiled(3.0) == 3
    with pytest.raises(ValueError, match="too small"):
        compiled(1.0)


@pytest.mark.parametrize("index", [1e18, -1e18, 2000.0, np.nan])
def test_no_index_leads_outside_an_array(index):
    def f(u, k):
        u = u.copy()
        for i in range(100):
            u[int(k) + i] += u[int(k) - i]
        return u

    compiled = dg.jit(f)
    assert_same(compiled(U, 100.0), f(U, 100.0))
    with pytest.raises((IndexError, ValueError)):
        compiled(U, index)


def test_an_error_of_numpy_inside_a_loop_is_the_plain_calls():
    def f(a):
        for _ in range(300):
            a = np.linalg.eigh(np.linalg.cholesky(a))[1] * 0.1 + a
        return a

    with pytest.raises(np.linalg.LinAlgError):
        dg.jit(f)(-np.eye(12))
