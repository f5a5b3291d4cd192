"""Random programs of views, writes and arithmetic, run on ndarrays and tensors side by side."""

import operator
import warnings

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import duckgrad as dg
from duckgrad.errors import JitWarning
from tests.oracles import assert_all_same, assert_same, random_like

START = np.linspace(-1, 1, 12).reshape(3, 4) ** 3 + 0.1
VIEWS = [
    np.transpose,
    np.ravel,
    np.flip,
    lambda a: a.reshape(-1, 2),
    lambda a: a.reshape(2, -1, order="F"),
    lambda a: a.diagonal(),
    lambda a: np.broadcast_to(a, (2, *a.shape)),
    lambda a: np.array_split(a, 2)[1],
    lambda a: np.lib.stride_tricks.sliding_window_view(a, 2, 0),
]
RESULTS = [
    np.sin,
    np.copy,
    np.zeros_like,
    np.sum,
    lambda a: a * a / 2,
    lambda a: a + 0.5,
    lambda a: +a,
]
UPDATES = [operator.iadd, operator.isub, operator.imul, lambda a, b: np.sin(b, out=a)]
ERRORS = (ValueError, IndexError, TypeError)
picks = st.integers(0, 60)


def starting(x):
    """An array that records, and a work array that does not until it is written."""
    return [x * 1, np.ones_like(x, shape=(4,))]


def fitted(source, shape):
    """Part of `source` itself where that fits, so that operands overlap."""
    if source.ndim == len(shape) and all(map(operator.ge, source.shape, shape)):
        return source[(*map(slice, shape), ...)]
    return np.resize(source, shape)


class Programs(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.steps = []
        self.arrays = starting(START)
        self.leaf = dg.tensor(START, requires_grad=True)
        self.sides = [starting(self.leaf), starting(dg.tensor(START))]

    def do(self, step):
        """Run `step`, a function of the list of arrays. If NumPy refuses it, tensors must too."""
        try:
            step(self.arrays)
        except ERRORS:
            for side in self.sides:
                with pytest.raises(ERRORS):
                    step(side)
        else:
            self.steps.append(step)
            for side in self.sides:
                step(side)

    def pick(self, k, arrays_only=False):
        fit = [j for j, a in enumerate(self.arrays) if isinstance(a, np.ndarray) or not arrays_only]
        return fit[k % len(fit)]

    def key(self, data, k):
        shape = self.arrays[k].shape
        basic = npst.basic_indices(shape, allow_newaxis=True)
        if not shape or 0 in shape:
            return data.draw(basic)
        repeated = npst.integer_array_indices(shape[:1], result_shape=st.just((3,)))
        return data.draw(st.one_of(basic, basic, repeated, npst.arrays(bool, shape[:1])))

    @rule(k=picks, make=st.sampled_from(VIEWS + RESULTS))
    def derive(self, k, make):
        k = self.pick(k, arrays_only=make in VIEWS)
        self.do(lambda xs: xs.append(make(xs[k])))

    @rule(k=picks, data=st.data())
    def index(self, k, data):
        key = self.key(data, k := self.pick(k, arrays_only=True))
        is_basic = np.shares_memory(self.arrays[k][key], self.arrays[k])
        # NumPy leaves the layout of a gathered copy unspecified.
        self.do(lambda xs: xs.append(xs[k][key] if is_basic else xs[k][key].copy()))

    @rule(k=picks, j=picks, data=st.data())
    def assign(self, k, j, data):
        key, j = self.key(data, k := self.pick(k, arrays_only=True)), self.pick(j)
        shape = self.arrays[k][key].shape
        # NumPy's own result is undefined where a gathered or strided write overlaps its source.

        def step(xs):
            new = fitted(xs[j], shape)
            xs[k][key] = new.copy() if isinstance(xs[k], np.ndarray) else new

        self.do(step)

    @rule(k=picks, j=picks, update=st.sampled_from(UPDATES))
    def update(self, k, j, update):
        k, j = self.pick(k, arrays_only=update is UPDATES[-1]), self.pick(j)

        def step(xs):
            xs[k] = update(xs[k], fitted(xs[j], xs[k].shape))

        self.do(step)

    @rule(k=picks, j=picks, data=st.data())
    def update_part(self, k, j, data):
        key, j = self.key(data, k := self.pick(k, arrays_only=True)), self.pick(j)

        def step(xs):
            xs[k][key] *= np.cos(fitted(xs[j], xs[k][key].shape))

        self.do(step)

    @invariant()
    def values_and_aliases_agree(self):
        for side in self.sides:
            assert_all_same(side_values(side), self.arrays)
            for t, a in zip(side, self.arrays):
                assert np.shares_memory(t, side[-1]) == np.shares_memory(a, self.arrays[-1])

    def loss(self, xs):
        return sum(np.sum(np.sin(a) * random_like(np.empty(a.shape), k)) for k, a in enumerate(xs))

    def run(self, x):
        xs = starting(x)
        for step in self.steps:
            step(xs)
        return self.loss(xs)

    def teardown(self):
        # The complex step gives NumPy's derivative to rounding, with no difference to cancel.
        units = np.eye(START.size).reshape(-1, *START.shape)
        want = np.reshape([self.run(START + 1e-30j * u).imag * 1e30 for u in units], START.shape)
        self.loss(self.sides[0]).backward()
        assert_same(self.leaf.grad, want, 1e-9)
        gradient, other = dg.grad(self.run), START[::-1] / 2
        assert_same(dg.jvp(self.run, (START,), (START,))[1], np.sum(want * START), 1e-9)
        both = np.stack([START, other])
        assert_same(dg.vmap(self.run)(both), np.array([self.run(START), self.run(other)]), 1e-9)
        assert_same(dg.vmap(gradient)(both), np.stack([want, gradient(other)]), 1e-9)
        with warnings.catch_warnings():
            warnings.simplefilter("error", JitWarning)
            compiled = dg.jit(dg.value_and_grad(self.run))
            assert_all_same(compiled(START), (self.run(START), want), 1e-9)
            assert_all_same(compiled(other), (self.run(other), gradient(other)), 1e-9)


def side_values(side):
    """The elements, read in a way that leaves the ownership of their storage as it was."""
    return [np.array([t.item(k) for k in range(t.size)]).reshape(t.shape) for t in side]


TestPrograms = Programs.TestCase
TestPrograms.settings = settings(
    derandomize=True, max_examples=60, stateful_step_count=16, deadline=None, database=None
)
