"""Tensors with no elements, on every device."""

from math import inf, nan

import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_same

f32 = np.float32


@pytest.fixture
def hollow(make):
    return make(np.zeros((2, 0, 3)), requires_grad=True)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0), (2, 0, 5), (0, 0)])
@pytest.mark.parametrize(
    ("method", "identity"), [("sum", 0), ("prod", 1), ("max", -inf), ("min", inf)]
)
def test_reductions_give_their_identity(make, shape, method, identity):
    assert_same(getattr(make(np.zeros(shape)), method)(), f32(identity))


def test_extrema_of_no_integers_are_the_bounds_of_the_dtype(make):
    x = make([], np.int32)
    assert (x.max().item(), x.min().item()) == (-(2**31), 2**31 - 1)


def test_nothing_is_true_of_all_and_of_none(hollow):
    assert hollow.all()
    assert not hollow.any()


@pytest.mark.parametrize("reduce", [np.max, np.min, np.nanmax, np.ptp, np.maximum.reduce])
def test_numpys_spelling_of_an_extremum_raises(hollow, reduce):
    with pytest.raises(ValueError, match="no identity"):
        reduce(hollow, 1)
    assert reduce(hollow, 2).shape == (2, 0)


def test_reducing_the_empty_axis_fills_with_the_identity(hollow):
    assert_same(hollow.sum(axis=1), np.zeros((2, 3), f32))
    assert_same(hollow.max(axis=1, keepdims=True), np.full((2, 1, 3), -inf, f32))
    assert_same(dg.logsumexp(hollow, axis=1), np.full((2, 3), -inf, f32))
    assert_same(np.max(hollow, axis=1, initial=4), np.full((2, 3), 4, f32))


def test_reducing_another_axis_stays_empty(hollow):
    assert hollow.sum(axis=2).shape == (2, 0)
    assert_same(hollow.argmax(axis=2), np.zeros((2, 0), np.int64))


def test_the_mean_is_nan_and_warns(hollow):
    with pytest.warns(RuntimeWarning, match="Mean of empty slice"):
        assert_same(hollow.mean(), f32(nan))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("normalise", [dg.softmax, dg.log_softmax])
def test_softmax_is_empty(hollow, normalise, axis):
    assert_same(normalise(hollow, axis), np.zeros((2, 0, 3), f32))


@pytest.mark.parametrize("axis", [1, None])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_a_position_in_an_empty_axis_is_an_error_that_names_the_function(hollow, name, axis):
    with pytest.raises(ValueError, match=name):
        getattr(hollow, name)(axis=axis)


OPERATIONS = {
    "relu": (dg.relu, (2, 0, 3)),
    "add": (lambda x: x + x + 1, (2, 0, 3)),
    "transpose": (lambda x: x.transpose(1, 2, 0), (0, 3, 2)),
    "contiguous": (lambda x: x.T.contiguous(), (3, 0, 2)),
    "nans_to": (lambda x: x.nans_to(0), (2, 0, 3)),
    "softmax": (lambda x: dg.softmax(x, 1), (2, 0, 3)),
    "sum": (lambda x: x.sum(axis=1), (2, 3)),
    "sum of another axis": (lambda x: x.sum(axis=2), (2, 0)),
    "max": (lambda x: x.max(axis=1, keepdims=True), (2, 1, 3)),
    "min": (lambda x: x.min(), ()),
    "mean": (lambda x: x.mean(), ()),
    "std": (lambda x: x.std(axis=1), (2, 3)),
    "prod": (lambda x: x.prod(axis=1), (2, 3)),
    "cumprod": (lambda x: x.cumprod(axis=1), (2, 0, 3)),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", OPERATIONS)
def test_backward_gives_an_empty_gradient(hollow, name):
    operation, shape = OPERATIONS[name]
    result = operation(hollow)
    assert result.shape == shape
    result.sum().backward()
    assert_same(hollow.grad, np.zeros((2, 0, 3), f32))
    assert hollow.grad.device == hollow.device


def test_an_operand_that_is_stretched_to_nothing_gets_zeros(make, hollow):
    bias = make([1, 2, 3], requires_grad=True)
    (hollow + bias).sum().backward()
    assert_same(bias.grad, f32([0, 0, 0]))
