"""`scan` against a Python loop, and staged against eager."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu import bodies
from duckgrad.backends.cpu.linking import NativeCalls
from duckgrad.backends.cpu.program import NativeProgram
from duckgrad.compiler.statements import Opaque
from duckgrad.control import loops, pullbacks
from duckgrad.core import tensor, views
from duckgrad.levels.tracing import Trace
from tests.capture.tracking import TRANSFORMS, Tracked, assert_alike, ramp, stays_compiled
from tests.compiler.schedules import graph_of
from tests.oracles import assert_same, numeric_gradient

pytestmark = stays_compiled


def count_loops(f, x):
    with Trace("jit") as trace:
        result = views.read(f(tensor.wrap(trace.input(x))))
    return sum(
        var.primitive in (loops.scan, pullbacks.pullback) for var in trace.finish([result]).steps
    )


@pytest.mark.parametrize("reverse", [False, True])
def test_it_is_a_python_loop(reverse):
    xs, order = ramp(4, 2), slice(None, None, -1 if reverse else 1)
    carry, ys = dg.scan(lambda c, x: (c + x, {"c": c + x}), np.zeros(2), xs, reverse=reverse)
    assert_alike((carry, ys), (xs.sum(0), {"c": np.cumsum(xs[order], 0)[order]}))


def recurrence(reverse):
    def loss(p):
        def step(carry, x):
            state, total, k = carry["state"], carry["total"], carry["k"]
            state = np.sin(state * p[0] + x[0]) * x[1]
            state[0] += carry["late"] * p[k % 3]
            new = {"state": state, "total": total + np.sum(state**2), "k": k + 1, "late": total}
            return new, (state * total, k)

        start = {"state": p[1:], "total": 0.0, "k": 0, "late": 0.5}
        end, (ys, ks) = dg.scan(step, start, (ramp(4, 2) * p[2], ramp(4)), reverse=reverse)
        return end["total"] + np.sum(ys[:, 1] * ks) + end["state"][0]

    return loss


def nested(p):
    def outer(u, x):
        u, ys = dg.scan(lambda v, _: (np.cos(v * p) + x, v[0]), u, length=2)
        return dg.checkpoint(np.tanh)(u), np.sum(ys)

    u, ys = dg.scan(outer, p, ramp(3))
    return np.sum(u) * np.sum(ys)


def from_a_constant(p):
    """The carry records only from the second step on."""

    def outer(u, _):
        u = dg.scan(lambda v, _: (np.cos(v), None), u, length=2)[0]
        return dg.checkpoint(np.sin)(u) * p, None

    return np.sum(dg.scan(outer, np.ones(3), length=3)[0])


LOSSES = {
    "forwards": recurrence(False),
    "backwards": recurrence(True),
    "nested": nested,
    "from a constant": from_a_constant,
}


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_the_gradient_matches_finite_differences(loss):
    assert_same(dg.jit(dg.grad(loss))(ramp(3)), numeric_gradient(loss, ramp(3)), 1e-7)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_every_transform_of_the_staged_loop_is_that_of_the_eager_one(loss, transform):
    inside, outside = dg.jit(transform(loss)), transform(dg.jit(loss))
    for x in (ramp(3), 1 - ramp(3)):
        want = transform(loss)(x)
        assert_alike(inside(x), want)
        assert_alike(outside(x), want)


def test_a_gradient_is_one_loop_each_way():
    loss = recurrence(False)
    assert count_loops(loss, ramp(3)) == 1
    assert count_loops(dg.grad(loss), ramp(3)) == 2


STAGED = {
    "a float widens to float32": lambda x: dg.scan(lambda c, v: (c + v, v), 0.0, x.astype("f")),
    "an integer becomes a vector": lambda x: dg.scan(lambda c, v: (c + v * x, v), 0, x),
    "backwards too": lambda x: dg.scan(lambda c, v: (c * x + v, np.sum(c)), 1, x, reverse=True),
    "the carry is written": lambda x: dg.scan(lambda c, _: (c.__imul__(2), c), x, length=3),
    "a host call": lambda x: dg.scan(lambda c, v: (c + np.searchsorted(x, v), c), 0, x),
    "no carry": lambda x: dg.scan(lambda _, v: (None, v * x), None, x),
}
UNROLLED = {
    "a branch": lambda x: dg.scan(lambda c, v: (c + v if v > 0.3 else c, c), 0.0, x),
    "a shape from data": lambda x: dg.scan(lambda c, v: (c + np.sum(x[x > v]), c), 0.0, x),
    "a write to x": lambda x: dg.scan(lambda c, v: (c, v.__iadd__(1)), None, x.copy()[:, None]),
    "a growing carry": lambda x: dg.scan(lambda c, v: (np.append(c, v), v), x, x),
    "no steps": lambda x: dg.scan(lambda c, v: (c + v, c * v), x, x[:0]),
}


@pytest.mark.parametrize("name", [*STAGED, *UNROLLED])
def test_unusual_bodies_give_the_eager_result(name):
    f = (STAGED | UNROLLED)[name]
    x = ramp(4)
    Tracked(f).check(x)
    assert_same(x, ramp(4))
    assert count_loops(lambda x: f(x)[1], x) == (name in STAGED)


def test_a_body_with_side_effects_is_unrolled():
    def f(x):
        total, seen, generator = np.zeros_like(x), [], np.random.default_rng(0)

        def writes(_, v):
            total[...] += v
            return None, None

        dg.scan(writes, None, x)
        dg.scan(lambda c, v: (seen.append(v * 2), None), None, x)
        noise = dg.scan(lambda c, v: (c, v * generator.random()), None, x)[1]
        return total, np.stack(seen), noise

    Tracked(f).check(ramp(3))


@pytest.mark.parametrize("wrap", [lambda f: f, dg.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("step", "xs", "length", "message"),
    [
        (lambda c, x: (c, x), None, None, "number of steps"),
        (lambda c, x: (c, x), ramp(2), 3, "number of steps"),
        (lambda c, x: (c, x), np.array(1.0), None, "axis"),
        (lambda c, x: c, ramp(2), None, "pair"),
    ],
)
def test_misuse_is_named(wrap, step, xs, length, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wrap(lambda c: dg.scan(step, c, xs, length))(0.0)


def recurrence_in_place(p):
    def step(u, i):
        u[i] = np.sin(u[i - 1]) * p[i] + 0.1 * u[i - 2]
        return u, u[i] ** 2

    u, ys = dg.scan(step, np.linspace(0, 1, len(p)), np.arange(2, len(p)))
    return np.sum(u**2) + np.sum(ys)


def rows_in_place(p):
    def step(carry, i):
        u, total = carry
        before = u[i] * 1
        u[i] = np.tanh(u[i - 1] * p[:3]) + before
        u[0, 1] += total * u[i - 1, 0]
        return (u, total + u[i, 2] * p[i]), before

    (u, total), ys = dg.scan(step, (np.outer(p, np.ones(3)), p[0]), np.arange(1, len(p)))
    return np.sum(np.sin(u)) + total + np.sum(ys**2)


def read_after_its_write(p):
    def step(u, i):
        old = u.copy()
        u[i] = u[i - 1] * p[i]
        return u, old

    u, ys = dg.scan(step, p + 1, np.arange(1, len(p)), reverse=True)
    return np.sum(u**2) + np.sum(np.cos(ys))


def swapped_in_place(p):
    def step(carry, i):
        u, v, fixed = carry
        u[i] = v[i - 1] * np.cos(u[i]) + fixed[i]
        return (v, u, fixed), None

    (u, v, fixed), _ = dg.scan(step, (p, p**2, np.sin(p)), np.arange(len(p)))
    return u @ v + np.sum(fixed * p)


def running_results(p):
    def step(u, _):
        grid = np.cumprod(1 + 0.01 * u.reshape(4, -1), 0).ravel()
        return np.sin(0.1 * np.cumsum(u) * grid + u[np.argmax(u)]), u[np.argmin(grid)]

    u, ys = dg.scan(step, p, length=3)
    return np.sum(u * p) + np.sum(ys)


PARTS = [recurrence_in_place, rows_in_place, read_after_its_write, swapped_in_place]


@pytest.mark.parametrize("loss", [*PARTS, running_results])
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_steps_that_touch_parts_of_a_carry_give_the_eager_result(loss, transform):
    p = np.cos(np.arange(20.0))
    assert_same(dg.jit(transform(loss))(p), transform(loss)(p), 1e-9)
    assert_same(transform(dg.jit(loss))(p), transform(loss)(p), 1e-9)
    assert_same(p, np.cos(np.arange(20.0)))


@pytest.mark.parametrize("loss", [recurrence_in_place, rows_in_place, running_results])
def test_a_step_costs_what_it_touches_and_never_returns_to_python(loss):
    n = 800
    graph = graph_of(dg.value_and_grad(loss), np.ones(n))
    program = NativeProgram(graph)
    assert all(isinstance(step, NativeCalls) for step in program._linked)
    steps = [each.step for each in program.steps if isinstance(each.step, Opaque)]
    forward, backward = map(bodies.nested, steps)
    assert not forward.body.host_calls and not backward.body.host_calls
    if loss is not running_results:
        assert forward.repetition.saves.size <= 80
        assert forward.body.work + backward.body.work < n
