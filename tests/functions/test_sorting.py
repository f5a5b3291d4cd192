import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_same


def test_tied_values_share_their_gradient_within_a_row_only():
    x = np.array([[2.0, 1.0, 2.0], [2.0, 2.0, 3.0]])
    weights = np.array([[1.0, 10.0, 100.0], [2.0, 4.0, 8.0]])
    gradient = dg.grad(lambda x: np.sum(np.sort(x) * weights))(x)
    assert_same(gradient, np.array([[55.0, 1.0, 55.0], [3.0, 3.0, 8.0]]))


@pytest.mark.parametrize("f", [np.sort, lambda x: np.partition(x, 20), np.median, np.unique])
def test_both_modes_agree_at_ties_and_ignore_the_order_of_the_input(f):
    rng = np.random.default_rng(0)
    x, t = rng.integers(0, 6, 50).astype(float), rng.normal(size=50)
    out, tangent = dg.jvp(f, (x,), (t,))
    g = rng.normal(size=out.shape)
    gradient = dg.grad(lambda x: np.sum(f(x) * g))(x)
    assert gradient @ t == pytest.approx(np.sum(tangent * g))
    assert all(np.ptp(gradient[x == value]) == 0 for value in set(x))


def test_a_later_write_to_the_input_or_the_result_leaves_the_gradient_right():
    def loss(x):
        x = x * 1
        ordered = np.sort(x)
        total = np.sum(ordered * [1, 2, 3])
        x[:] = ordered[:] = 0
        return total

    assert_same(dg.grad(loss)(np.array([5.0, 1.0, 3.0])), np.array([3.0, 1.0, 2.0]))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.sort(x, kind="bogus"),
        lambda x: np.sort(x, order="field"),
        lambda x: np.argsort(x, kind="stable", stable=True),
        lambda x: np.partition(x, 3),
        lambda x: np.searchsorted(x, 1, side="up"),
        lambda x: np.searchsorted(x, 1, sorter=[0, -1, 1]),
    ],
)
def test_bad_options_raise_as_in_numpy(call):
    for x in (np.arange(3.0), dg.tensor(np.arange(3.0), requires_grad=True)):
        with pytest.raises(ValueError):
            call(x)
