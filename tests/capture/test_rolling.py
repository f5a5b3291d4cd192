"""A long `for` loop becomes a scan under `jit`, and gives what the plain loop gives."""

import cmath
import math
import types
import warnings

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.capture.flow import rolling
from duckgrad.control import loops
from tests.capture.tracking import TRANSFORMS, Tracked, goes_eager, stays_compiled
from tests.compiler.schedules import graph_of
from tests.oracles import assert_same, numeric_gradient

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


def test_a_view_that_outlives_a_loop_is_still_a_view():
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


@pytest.mark.parametrize("f", [view_of_what_is_written, branching, shared_iterator])
def test_a_loop_whose_steps_may_differ_is_unrolled(f):
    assert scans(f, P) == 0
    assert_same(dg.jit(f)(P), f(P))
    assert_same(dg.jit(dg.grad(f))(P), dg.grad(f)(P))


def newton(p):
    x, rounds = p[0] + 1, 0
    while abs(x * x - 3 * p[0]) > 1e-12:
        x -= (x * x - 3 * p[0]) / (2 * x)
        rounds += 1
        if rounds > 50:
            raise RuntimeError("no convergence")
    return x * p[1]


def first_crossing(p):
    for t, row in enumerate(DATA):
        for value in row:
            if value * p[0] < -0.5:
                return np.sin(value * p[1]) * t
    return p[2] ** 2


def searched(p):
    total = 0
    for i in range(N):
        for j in range(i + 1, N, 2):
            if (gap := DATA[i, 0] - DATA[j, 1] * p[0]) > 1:
                break
            total += gap**2
        else:
            total *= p[1]
    return total


def remembered(p):
    x, slope = p[0], None
    for t in range(N):
        if slope is None:
            slope = np.cos(x) * p
        x = x + 0.1 * slope[1]
        slope = None if np.sin(t * x) > 0.3 else slope
    return x


class Filter:
    def __init__(self):
        self.level, self.previous, self.counts = 0, None, {"up": 0}

    def update(self, x, rate):
        if self.previous is not None and x > self.previous:
            self.counts["up"] += 1
        self.level += rate * (x - self.level)
        self.previous = x


def in_objects(p):
    smoother, total = Filter(), 0.0

    def add(x):
        nonlocal total
        total += x * x

    for x in DATA[:, 0] * p[1]:
        smoother.update(x, p[0])
        add(smoother.level)
    return total * smoother.counts["up"]


def in_lists(p):
    xs, cells, pairs = [p[0], 0.1], [0.0] * 4, []
    for t, weight in enumerate([0.5, 1, 0.25] * 4):
        xs.append(np.sin(xs[-1] * weight + xs[-2]) + len(xs) / 9)
        cells[t % 4] += xs[t] * p[1]
        pairs.append((t, (xs[-1], cells[0])))
    return sum(xs) + np.dot(cells, cells) + sum(t * a * b for t, (a, b) in pairs)


def comprehended(p):
    sums = [sum(DATA[j, 0] * p[j % 3] for j in range(i)) for i in range(N) if i % 3]
    return np.sum(np.sin(sums))


def triangular(p):
    a, x = np.cos(np.outer(np.arange(N), np.arange(N))) * p[0] + 9 * np.eye(N), np.ones(N) * p[1]
    for k in range(N - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    for i in reversed(range(N)):
        x[i] = (x[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return x @ np.sin(x)


def rotations(p):
    total = np.eye(2, dtype=complex)
    for angle in DATA[:, 0] * p[0]:
        c, s = cmath.cos(angle + 0.1j * p[1]), cmath.sin(angle)
        total = total @ np.array([[c, 1j * s], [1j * s / 2, c]])
    return abs(total[0, 1] / total[0, 0])


DYNAMIC = [newton, first_crossing, searched, remembered, in_objects, in_lists, comprehended]


def questions(p):
    x, flag = p * 1, False
    for i in range(N):
        if math.isnan(x[0]) or i in (2, 5) or flag is True or any(v > 0.9 for v in x):
            x = x * (-1) ** i
        flag = bool(x[1] > 0.5) and not np.allclose(x, 0.6, atol=0.3)
        x = np.cos(x * p[0] + [0.1, 0.2, 0.4][int(np.argmax(x))] * round(3 * x[2]))
    return x @ x


DYNAMIC += [questions, triangular, rotations, swapped, effects]


@pytest.mark.parametrize("f", DYNAMIC)
def test_one_native_trace_serves_for_every_path(f, capsys):
    compiled = Tracked(dg.value_and_grad(f))
    for scale in (1, 0.4, 1.9, 0.05):
        compiled.check(P * scale)
    assert compiled.traces == 1
    compiled.compiled.explain(P)
    said = capsys.readouterr().out
    assert ": native." in said and "Keep its state" not in said and "calls Python" not in said


@pytest.mark.parametrize("f", [newton, first_crossing, triangular, rotations])
@pytest.mark.parametrize("name", ["jvp", "grad-grad", "jvp-grad", "grad-jvp", "hessian"])
def test_higher_derivatives_pass_through_loops_that_end_on_a_test(f, name):
    assert_same(dg.jit(TRANSFORMS[name](f))(P), TRANSFORMS[name](f)(P), 1e-8)
    assert_same(TRANSFORMS[name](dg.jit(f))(P), TRANSFORMS[name](f)(P), 1e-8)


@pytest.mark.parametrize("f", [newton, first_crossing, searched, remembered])
def test_each_member_of_a_batch_takes_its_own_steps(f):
    rows = np.stack([P, 0.1 * P, 2 * P])
    slopes = np.array([dg.grad(f)(row) for row in rows])
    assert_same(dg.jit(dg.vmap(dg.grad(f)))(rows), slopes, 1e-9)
    assert_same(dg.grad(lambda x: dg.vmap(dg.jit(f))(x).sum())(rows), slopes, 1e-9)


@pytest.mark.parametrize("f", [newton, triangular])
def test_checkpoint_and_find_nans_hold_through_a_loop(f):
    assert_same(dg.jit(dg.grad(dg.checkpoint(f)))(P), dg.grad(f)(P), 1e-9)
    with dg.find_nans():
        assert_same(dg.jit(dg.grad(f))(P), dg.grad(f)(P))


def test_a_custom_rule_is_used_in_each_step():
    clipped = dg.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -0.5, 0.5),))

    def f(p):
        x = p[0]
        for _ in range(N):
            x = 1.5 * np.sin(clipped(x)) + p[1]
        return x

    assert scans(f, P) == 1
    assert_same(dg.jit(dg.grad(f))(P), dg.grad(f)(P))


def test_a_bound_that_changes_between_calls_needs_no_new_trace():
    def f(p):
        x = p[0]
        for k in range(int(10 * p[1])):
            x = np.sin(x) + k
        return x

    compiled = Tracked(dg.value_and_grad(f))
    for count in (0.3, 2.5, 0.05, 700.0):
        compiled.check(np.array([0.7, count]))
    assert compiled.traces == 1


def test_pythons_integers_do_not_wrap_in_a_loop():
    def f(p):
        n = 1
        for _ in range(70):
            n *= 2
        return p[0] * (n > 2**65)

    with warnings.catch_warnings(action="ignore", category=dg.JitWarning):
        assert dg.jit(f)(P) == P[0]


def test_a_variable_that_no_step_binds_raises_as_in_the_plain_call():
    def f(p):
        for x in DATA[:, 0]:
            if x > p[0]:
                found = x
        return found * p[1]

    compiled = dg.jit(f)
    assert_same(compiled(P), f(P))
    with pytest.raises(UnboundLocalError):
        compiled(P * 10)


def test_the_zero_rule_holds_in_a_loop():
    y = np.where(DATA[:, 0] > 0.5, np.nan, DATA[:, 1])

    def f(p):
        errors, x = np.zeros(N), p[0]
        for t in range(N):
            x = np.sin(x * p[1])
            errors[t] = (x - y[t]) ** 2
        return np.nansum(errors)

    assert_same(dg.jit(dg.grad(f))(P), numeric_gradient(f, P), 1e-6)


def test_an_error_that_the_loop_handles_is_left_to_the_plain_call():
    with goes_eager("IndexError"):
        assert_same(dg.jit(handled)(P), handled(P))


def last_row(p):
    table, k = np.eye(3), 0
    for _ in range(N):
        row, k = table[k], (k + 1) % 3
    row[0] += p[0]
    return np.sum(table * p)


def row_of_what_changes(p):
    table, total = np.eye(3), 0.0
    for i in range(N):
        row = table[i % 3]
        table[0] += 1
        total += row @ p
    return total


def records_from_the_second_step(p):
    w = np.zeros(N)
    for i in range(N):
        w[:i] *= 0.8
        w[i] = p[i % 3]
    return w @ w


@pytest.mark.parametrize("f", [last_row, row_of_what_changes, records_from_the_second_step])
def test_an_array_that_starts_as_a_constant(f):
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


@pytest.mark.parametrize(("base", "steps"), [(-1, 200), (0, 200), (2, 62), (-3, 39), (1000, 7)])
def test_powers_of_integers_are_pythons(base, steps):
    def powers(p):
        found = np.zeros(steps, int)
        for i in range(steps):
            found[i] = int(p) ** i
        return found

    assert dg.jit(powers)(float(base)).tolist() == [base**i for i in range(steps)]


@pytest.mark.filterwarnings("error")
def test_a_list_that_is_assigned_at_a_fixed_index_and_then_read_at_a_traced_one():
    def f(x):
        cells = [0.0] * 3
        for i in range(3000):
            cells[2] = x
            x = np.cos(cells[i % 3]) + x / 2
        return x

    assert_same(dg.jit(dg.value_and_grad(f))(0.3)[0], f(0.3))
