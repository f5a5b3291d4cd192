"""Running a function plainly and compiled, side by side."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.core import trees
from duckgrad.errors import JitWarning
from tests.oracles import assert_same

stays_compiled = pytest.mark.filterwarnings("error::duckgrad.errors.JitWarning")


def goes_eager(reason):
    return pytest.warns(JitWarning, match=reason)


def assert_alike(got, want):
    """The same nesting, types and values."""
    (ours, structure), (theirs, expected) = (trees.flatten(t, True) for t in (got, want))
    assert structure == expected
    for one, other in zip(ours, theirs):
        assert type(one) is type(other)
        if isinstance(other, dg.Tensor):
            assert one.requires_grad == other.requires_grad
        assert_same(one, other)


class Tracked:
    """`jit(function)`, which counts its traces."""

    def __init__(self, function):
        self.plain, self.compiled = function, dg.jit(function)
        self.traces = 0  # those that were kept
        trace = self.compiled._traced

        def counted(*args):
            variant = trace(*args)
            self.traces += 1
            return variant

        self.compiled._traced = counted

    def __call__(self, *args, **kwargs):
        return self.compiled(*args, **kwargs)

    def check(self, *args, **kwargs):
        """Call it twice, since the second call takes a quicker path."""
        for _ in range(2):
            assert_alike(self(*args, **kwargs), self.plain(*args, **kwargs))


def ramp(*shape):
    return np.arange(1.0, 1 + np.prod(shape)).reshape(shape) / 7


def along(f):
    return lambda x: dg.jvp(f, (x,), (ramp(*x.shape),))[1]


def batched(f):
    return lambda x: dg.vmap(f)(np.stack([x, 0.5 * x]))


def summed(f):
    return lambda x: np.sum(np.sin(f(x)))


#: Ways to transform a scalar function of one array.
TRANSFORMS = {
    "value": lambda f: f,
    "grad": dg.grad,
    "jvp": along,
    "vmap": batched,
    "jit": dg.jit,
    "jit-grad": lambda f: dg.jit(dg.grad(f)),
    "grad-grad": lambda f: dg.grad(summed(dg.grad(f))),
    "jvp-grad": lambda f: along(dg.grad(f)),
    "grad-jvp": lambda f: dg.grad(along(f)),
    "jvp-jvp": lambda f: along(along(f)),
    "vmap-grad": lambda f: batched(dg.grad(f)),
    "grad-vmap": lambda f: dg.grad(summed(batched(f))),
    "vmap-vmap": lambda f: batched(batched(f)),
    "hessian": dg.hessian,
    "jit-hessian": lambda f: dg.jit(dg.hessian(f)),
}
