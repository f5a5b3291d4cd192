"""The primitive that runs a routine, with the rules that it derives."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.core.elementwise import chain
from duckgrad.scipy_rules.routines import Routine, linear
from tests.oracles import assert_same


def wave(x, rate):
    def jvp(tangents, out, x, rate):
        terms = [chain(t, other) for t, other in zip(tangents, (rate, x)) if t is not None]
        return [chain(sum(terms), np.cos(x * rate)), None]

    specs = [x, np.zeros((), int)]
    return Routine("wave", lambda x, rate: [np.sin(x * rate), 1], specs, jvp)(x, rate)[0]


def ours(x):
    running = linear("cumsum", np.cumsum, lambda g: np.cumsum(g[::-1])[::-1], x, x)
    return np.sum(wave(running, x[0]) ** 2)


def numpys(x):
    return np.sum(np.sin(np.cumsum(x) * x[0]) ** 2)


def mapped(f):
    return lambda x: dg.vmap(lambda row: f(row + x))(np.eye(3)).sum()


@pytest.mark.parametrize(
    "transform",
    [
        dg.grad,
        dg.hessian,
        lambda f: dg.jit(dg.hessian(f)),
        lambda f: dg.hessian(mapped(dg.jit(f))),
        lambda f: lambda x: dg.hvp(mapped(f))(x, x),
        lambda f: mapped(dg.grad(f)),
    ],
)
def test_transforms_pass_through_a_routine(transform):
    x = np.array([0.3, -0.7, 1.1])
    assert_same(transform(ours)(x), transform(numpys)(x))
