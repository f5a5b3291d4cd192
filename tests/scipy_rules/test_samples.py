"""Every sample of SciPy's, against the plain call and its finite differences."""

import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_all_same, assert_same, inner, random_like, slope
from tests.scipy_rules.samples import collect

SAMPLES = collect()
pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.parametrize(
        "sample", [s for _, s in SAMPLES], ids=[f"{part}.{s.name}" for part, s in SAMPLES]
    ),
]


class Study:
    """A sample as a function of its float inputs, and as a weighted sum of its results."""

    def __init__(self, sample):
        self.sample, self.tolerance = sample, sample.tolerance or 1e-9
        self.chosen = [x.dtype.kind in "fc" for x in sample.inputs]
        self.xs = [x for x in sample.inputs if x.dtype.kind in "fc"]
        self.directions = [random_like(x, k) for k, x in enumerate(self.xs)]
        self.plain = self.results(self.xs)
        self.weights = [random_like(out + 0.0, 9 + k) for k, out in enumerate(self.plain)]
        self.step = 1e-6 if sample.tolerance is None else max(1e-6, sample.tolerance**0.5 / 10)
        self.slack = max(1e-6, 10 * self.step)

    def results(self, xs):
        given = iter(xs)
        inputs = [next(given) if has else x for x, has in zip(self.sample.inputs, self.chosen)]
        return [np.asarray(out) for out in self.sample.run(inputs)]

    def loss(self, xs):
        return inner(self.weights, self.results(xs))

    def along(self, xs):
        return inner(dg.grad(self.loss)(list(xs)), self.directions)

    def nudged(self, size):
        return [np.asarray(x + size * d) for x, d in zip(self.xs, self.directions)]


def test_values_and_both_modes(sample):
    s = Study(sample)
    assert_all_same(dg.vjp(s.results, s.xs)[0], s.plain, s.tolerance)
    forward = dg.jvp(s.loss, (s.xs,), (s.directions,))[1]
    assert_same(s.along(s.xs), forward, 10 * s.tolerance)
    if sample.smooth:
        expected = slope(lambda *xs: s.loss(xs), s.xs, s.directions, s.step)
        assert_same(forward, expected, s.slack)


def test_second_order(sample):
    s = Study(sample)
    found = dg.jvp(s.along, (s.xs,), (s.directions,))[1]
    assert_same(inner(dg.grad(s.along)(s.xs), s.directions), found, 100 * s.tolerance)
    if sample.smooth:
        expected = slope(lambda *xs: s.along(xs), s.xs, s.directions, s.step)
        assert_same(found, expected, 10 * s.slack)


def test_jit(sample):
    s = Study(sample)
    compiled = dg.jit(dg.value_and_grad(s.loss))
    for xs in (s.xs, s.nudged(1e-4)):
        (value, slopes), (want, wanted) = compiled(xs), dg.value_and_grad(s.loss)(xs)
        assert_all_same([value, *slopes], [want, *wanted], 10 * s.tolerance)


def test_vmap(sample):
    s = Study(sample)
    members = [s.xs, s.nudged(1e-4)]
    stacks = list(map(np.stack, zip(*members)))
    wanted = list(map(np.stack, zip(*map(dg.grad(s.loss), members))))
    try:
        found = dg.vmap(dg.grad(s.loss))(stacks)
    except dg.UnsupportedError:
        assert not sample.batches
        return
    assert_all_same(found, wanted, 10 * s.tolerance)
    assert_all_same(dg.grad(lambda xs: dg.vmap(s.loss)(xs).sum())(stacks), wanted, 10 * s.tolerance)
