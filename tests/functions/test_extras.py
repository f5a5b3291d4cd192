"""`softmax` and its kin at infinities, and the kinds of array that the extras return."""

from math import inf, log, nan

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.errors import UnsupportedError
from tests.oracles import assert_same

pytestmark = pytest.mark.filterwarnings("error")

ROWS = [[-inf, 5], [inf, 5], [inf, inf], [-inf, -inf], [nan, 5], [3e38, -3e38]]
EXTRAS = [dg.softmax, dg.log_softmax, dg.logsumexp, dg.relu, lambda x: dg.nans_to(x, 0)]


@pytest.mark.parametrize(
    ("f", "want"),
    [
        (dg.logsumexp, [5, inf, inf, -inf, nan, 3e38]),
        (dg.softmax, [[0, 1], [1, 0], [0.5, 0.5], [nan, nan], [nan, nan], [1, 0]]),
        (
            dg.log_softmax,
            [[-inf, 0], [0, -inf], [-log(2), -log(2)], [nan, nan], [nan, nan], [0, -inf]],
        ),
    ],
)
def test_infinities_give_the_limit_where_there_is_one(make, f, want):
    np.testing.assert_allclose(f(make(ROWS), axis=1).numpy(), want, rtol=1e-6)


def test_relu_keeps_a_nan(make):
    assert_same(dg.relu(make([nan, -inf, inf, -1])), np.float32([nan, 0, inf, 0]))


def test_a_long_sum_of_float16_does_not_overflow():
    assert_same(dg.logsumexp(np.zeros(70_000, np.float16)), np.float16(log(70_000)))


@pytest.mark.parametrize("f", EXTRAS)
def test_the_result_is_the_kind_of_array_that_came_in(f):
    x = np.array([1.0, -2.0])
    assert isinstance(f(x), np.ndarray | np.float64)
    assert isinstance(f(dg.tensor(x)), dg.Tensor)
    assert_same(f([1, -2.0]), f(dg.tensor(x)))


@pytest.mark.parametrize("f", EXTRAS)
def test_an_ndarray_may_be_a_constant_of_a_transform(f):
    data = np.array([1.0, -2.0])
    assert_same(dg.jit(dg.grad(lambda w: np.sum(w * f(data))))(2.0), np.sum(f(data)))


def test_nans_to_fills_an_ndarray_in_place():
    x = np.array([1.0, nan])
    assert dg.nans_to(x, 2, out=x) is x
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize("f", EXTRAS[:4])
def test_complex_numbers_are_refused_by_name(f):
    with pytest.raises(UnsupportedError, match=f.__name__):
        f(np.array([1j]))
