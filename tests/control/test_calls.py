"""Transforms of compiled and of checkpointed functions, against those of the plain ones."""

import tracemalloc

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.core import devices
from duckgrad.errors import GradientLostError, NonFiniteWarning, UnsupportedError
from tests.capture.tracking import TRANSFORMS, Tracked, assert_alike, ramp, stays_compiled
from tests.oracles import assert_same

pytestmark = stays_compiled
wrappers = pytest.mark.parametrize("wrap", [dg.jit, dg.checkpoint])


def block(x, w):
    y = np.sin(x * w)
    y[0] = y[1] * dg.stop_gradient(y[2])
    x[1:] *= y[:2]
    return {"y": np.sort(y), "positive": y > 0, "same": x[::-1], "constant": np.ones(2)}


@wrappers
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_every_transform_passes_through(wrap, transform):
    def loss_with(block):
        def loss(p):
            x = p * 2
            out = block(x, p[0])
            return np.sum(out["y"] * out["same"] * x * out["positive"]) + np.sum(out["constant"])

        return loss

    ours, theirs = transform(loss_with(wrap(block))), transform(loss_with(block))
    for x in (ramp(3), ramp(3)[::-1] - 0.2):
        assert_alike(ours(x), theirs(x))


@wrappers
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_closed_over_tensors_are_differentiated(wrap, transform):
    def loss_with(wrap):
        return lambda p: np.sum(wrap(lambda x: np.sin(x * p[1:]))(p[:2]) ** 2)

    assert_alike(transform(loss_with(wrap))(ramp(3)), transform(loss_with(lambda f: f))(ramp(3)))


@wrappers
def test_backward_reaches_arguments_and_captured_leaves(wrap):
    w, x = (dg.tensor(ramp(3) + k, requires_grad=True) for k in range(2))
    f = wrap(lambda x, data: (np.sum(w * x * data), data * 2, x.detach()))
    data = ramp(3)
    total, plain, stopped = f(x, data)
    data += 1
    total.backward()
    assert_same(w.grad, (ramp(3) + 1) * ramp(3))
    assert_same(x.grad, ramp(3) ** 2)
    assert not plain.requires_grad and not stopped.requires_grad
    with dg.no_grad():
        assert not f(x, data)[0].requires_grad


@wrappers
def test_a_conversion_inside_keeps_the_gradient_or_raises(wrap):
    assert dg.grad(wrap(lambda x: x * float(x)))(2.0) == 4
    f = wrap(eval("lambda x: x * float(x)"))  # it has no source
    assert f(2.0) == 4
    with pytest.raises(GradientLostError):
        dg.grad(f)(2.0)


@wrappers
def test_a_branch_follows_the_values(wrap):
    f = wrap(lambda x: x**2 if x > 0 else -3 * x)
    assert [dg.grad(f)(x) for x in (2.0, -2.0, 3.0)] == [4, -3, 6]
    assert [dg.jit(dg.grad(f))(x) for x in (2.0, -2.0)] == [4, -3]
    if wrap is dg.jit:  # it has both arms
        return assert_same(dg.vmap(f)(np.array([1.0, -1.0])), np.array([1.0, 3.0]))
    with pytest.raises(UnsupportedError, match="vmap"):
        dg.vmap(f)(np.array([1.0, -1.0]))


@wrappers
def test_the_zero_rule_is_that_of_the_backward_pass(wrap):
    gradient = dg.grad(wrap(lambda x: np.nansum(x * np.array([2.0, np.nan]))))
    assert_same(gradient(ramp(2)), np.array([2.0, 0]))
    with dg.ieee_gradients():
        assert_same(gradient(ramp(2)), np.array([2.0, np.nan]))


@wrappers
def test_the_second_forward_pass_does_not_warn_again(wrap):
    f = wrap(lambda x: dg.grad(lambda y: y * y + np.inf)(x))
    with pytest.warns(NonFiniteWarning) as caught:
        assert dg.grad(f)(1.0) == 2
    assert len(caught) == 1


def test_reverse_mode_compiles_once(monkeypatch):
    graphs, compiled = set(), devices.compiled
    monkeypatch.setattr(devices, "compiled", lambda graph: graphs.add(graph) or compiled(graph))
    f = Tracked(lambda x: np.sum(np.sin(x)))
    for k in range(3):
        assert_same(dg.grad(f)(ramp(3) + k), np.cos(ramp(3) + k))
    assert (f.traces, len(graphs)) == (1, 2)


def test_checkpoint_draws_random_numbers_once():
    generator, twin = np.random.default_rng(0), np.random.default_rng(0)
    gradient = dg.grad(dg.checkpoint(lambda x: np.sum(x * generator.random(3))))
    for _ in range(2):
        assert_same(gradient(ramp(3)), twin.random(3))


def test_checkpoint_calls_a_function_that_stores_a_tensor_plainly():
    def loss(x):
        seen = []
        y = dg.checkpoint(lambda x: seen.append(x**2) or x**3)(x)
        return y + sum(seen)

    assert dg.grad(loss)(2.0) == dg.jit(dg.grad(loss))(2.0) == 16


def test_checkpoint_cuts_the_peak_memory_tenfold():
    def steps(u):
        for _ in range(40):
            u = u + 0.01 * np.sin(u) * u
        return u

    def peak(block):
        def loss(u):
            for _ in range(30):
                u = block(u)
            return np.sum(u)

        tracemalloc.start()
        try:
            return dg.grad(loss)(ramp(48, 48)), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    (ours, small), (theirs, large) = peak(dg.checkpoint(steps)), peak(steps)
    assert_same(ours, theirs)
    assert 10 * small < large


def doubled_slope(backward):
    f = dg.custom_vjp(lambda x: np.sin(x))
    f.defvjp(lambda x: (f(x), x), backward)
    return f


RULES = {
    "traceable": lambda x, g: (2 * np.cos(x) * g,),
    "on ndarrays": lambda x, g: (2 * np.cos(np.asarray(x)) * np.asarray(g),),
}


@wrappers
@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_custom_rule_inside_is_used(wrap, rule):
    f = doubled_slope(rule)

    def loss(x):
        return np.sum(dg.scan(lambda u, _: (f(u), None), f(x), length=2)[0])

    gradient = dg.grad(wrap(loss))
    for k in range(3):
        assert_alike(gradient(ramp(2) + k), dg.grad(loss)(ramp(2) + k))
