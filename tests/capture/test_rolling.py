"""A long `for` loop becomes a scan under `jit`, and gives what the plain loop gives."""

import importlib.util
import math
import os
import random
import types
import warnings

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.capture.flow import rolling
from duckgrad.control import loops
from tests.capture.tracking import TRANSFORMS, Tracked, stays_compiled
from tests.compiler.schedules import graph_of
from tests.oracles import assert_same

pytestmark = stays_compiled

N = 14
P = np.array([0.7, 0.3, -0.4])
DATA = np.cos(np.arange(N * 3.0)).reshape(N, 3)


@pytest.fixture(autouse=True)
def always(monkeypatch):
    monkeypatch.setattr(rolling, "MOST_UNROLLED", 0)
    monkeypatch.setattr(rolling, "MANY_STEPS", 2)


def scans(f, *args):
    return sum(call.primitive is loops.scan for call in graph_of(f, *args).steps)


def recurrence(p, n=N):
    u, total = np.ones(n), 0
    for i in range(1, n):
        u[i] = math.sin(u[i - 1]) * p[0] + p[1]
        total += u[i] ** 2
    return total + u[i]


def leapfrog(p):
    u, previous, seen = DATA[0] * p, np.zeros(3), np.zeros((N, 2))
    for t, (row, weight) in enumerate(zip(DATA, np.linspace(0, 1, N), strict=True)):
        following = 0.9 * u - 0.5 * previous + np.sin(row * p)
        following[1] += weight
        previous, u = u, following
        seen[t] = u[::2]
    return np.sum(seen**2) + previous @ u


def nested(p):
    grid, state = np.outer(np.arange(N) / N, np.ones(N)), (p[0], 1)
    for i in reversed(range(N)):
        row = grid[i]
        for j in range(1, N):
            row[j] = np.tanh(row[j - 1] * p[1] + grid[i - 1, j]) + state[0]
        state = state[0] * p[2], (3 * state[1] + i) % N
    return np.sum(grid**2) * state[1]


def relax(u, k, rate):
    u[k] -= rate * u[k] * u[k - 1]


def through_helpers(p):
    model, marks = types.SimpleNamespace(u=np.ones(N)), np.zeros(N)
    for k in range(N):
        relax(model.u, k, p[0])
        marks[k] = k
    return model.u @ marks


def thresholds(p):
    store, count, flow = 0.0, 0, np.zeros(N)
    for t, (rain, warmth, _) in enumerate(DATA):
        if p[0] > 5 or not -9 < store < 9:
            raise ValueError("out of range")
        if warmth < 0 and t % 4:
            store += abs(rain) * p[0]
        elif store > 0.2:
            melt = min(store, p[1] * math.sqrt(store - 0.2))
            store -= melt
            flow[t] += melt
            count += 1
        flow[t] *= p[2] if t + 1 < N and DATA[t + 1, 0] > 0 else max(store, 0.5, 1)
    return np.sum(flow**2) + store * count


def deposits(p):
    density = np.zeros(4)
    for position in DATA[:, 0] * 5 * p[0]:
        cell = math.floor(position)
        density[cell % 4] += position - cell
        density[int(position) // 2] -= np.sin(position)
    return np.sum(density**2)


def gaps(p):
    mean, y = np.zeros(3), np.where(DATA[:, 0] > 0.5, np.nan, DATA[:, 1])
    for t in range(N):
        mean = np.sin(mean + p)
        if np.isnan(y[t]):
            continue
        mean = mean + p[0] * (y[t] - mean[0])
    return mean @ mean


def histories(p):
    x, values, rows = p[0], [1.0], []
    for t in range(4 * N):
        x = np.sin(x + p[1])
        values.append(x)
        if t % 3 == 1:
            rows.append(p * x)
            values.append(t)
    return np.array(values) @ np.cos(np.arange(len(values))) + np.sum(np.array(rows)[::2] ** 2)


ROLLED = [histories, recurrence, leapfrog, nested, through_helpers, thresholds, gaps]


@pytest.mark.parametrize("f", ROLLED)
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_every_transform_of_a_rolled_loop_is_that_of_the_plain_one(f, transform):
    assert scans(f, P) >= 1
    if f is thresholds and "vmap" in next(k for k, v in TRANSFORMS.items() if v is transform):
        rows = np.stack([P, 0.5 * P])  # the plain `vmap` refuses a branch on a value
        return assert_same(dg.vmap(dg.jit(f))(rows), np.array(list(map(f, rows))))
    assert_same(dg.jit(transform(f))(P), transform(f)(P), 1e-9)


def test_a_changed_branch_needs_no_new_trace_and_a_raise_is_the_plain_calls():
    f = Tracked(dg.value_and_grad(thresholds))
    for scale in np.linspace(0.1, 2, 8):
        f.check(P * scale)
    assert f.traces == 1
    with pytest.raises(ValueError, match="out of range"):
        f(P * 10)


def test_an_integer_that_a_loop_computes_needs_no_new_trace():
    f = Tracked(dg.value_and_grad(deposits))
    for scale in np.linspace(0.1, 2, 8):
        f.check(P * scale)
    assert (f.traces, scans(deposits, P)) == (1, 1)


def test_more_steps_make_no_larger_graph():
    sizes = [len(graph_of(dg.grad(recurrence), P, n).steps) for n in (100, 100_000)]
    assert sizes[0] == sizes[1]


def swapped(p):
    old, new = (first := p * 1), np.zeros(3)
    for _ in range(N + 1):
        new[:] = np.sin(old)
        old, new = new, old
    first[0] = 5
    return old @ new


def view_of_what_is_written(p):
    u = np.ones((N, 3)) * p
    last = u[0]
    for i in range(1, N):
        u[i - 1] *= 2
        u[i] = last * p
        last = u[i]
    return np.sum(u)


def view_of_a_carried_view(p):
    grid, total = np.outer(np.arange(N), p), 0
    row = grid[0]
    for i in range(N):
        backwards = row[::-1]
        total, row = total + np.sin(backwards @ p), grid[i]
    backwards[0] += p[0]
    return total + np.sum(grid**2)


def test_appended_views_see_a_later_write():
    def f(p):
        grid, rows = np.outer(np.arange(N), p), []
        row = grid[0]
        for i in range(N):
            rows.append(row)
            row = grid[i]
            p = np.sin(p)
        grid += 1
        return np.array(rows) @ p

    assert_same(dg.jit(f)(P), f(P))


def test_a_view_that_outlives_a_rolled_loop_is_still_a_view():
    assert scans(view_of_a_carried_view, P) == 1
    assert_same(dg.jit(view_of_a_carried_view)(P), view_of_a_carried_view(P))


def branching(p):
    x = p[0]
    for i in range(N):
        x = np.sin(x) * len("odd" if i % 2 else "even")
    return x


def effects(p):
    log, counts, x = [], {"steps": 0}, p
    for _ in range(N):
        log.append(x := np.cos(x))
        counts["steps"] += 1
    return np.sum(log) / counts["steps"]


def handled(p):
    x = p[0]
    for k in range(N):
        try:
            x = np.sin(x) * [1.0, 2.0][k]
        except Exception:
            x = x + 1
    return x


def shared_iterator(p):
    steps, x = iter(range(3 * N)), p[0]
    for a, b in zip(steps, steps):
        x = np.sin(x * a / (1 + b))
    return x


@pytest.mark.parametrize(
    "f", [swapped, view_of_what_is_written, branching, effects, handled, shared_iterator]
)
def test_a_loop_whose_steps_may_differ_is_unrolled(f):
    assert scans(f, P) == 0
    assert_same(dg.jit(f)(P), f(P))
    assert_same(dg.jit(dg.grad(f))(P), dg.grad(f)(P))


def test_an_error_in_a_middle_step_is_the_plain_calls():
    def f(p):
        total = 0.0
        for k in range(N):
            total += p[(k == 7) * 5] + math.sqrt(p[0])
        return total

    with pytest.raises(IndexError):
        dg.jit(f)(P)


