import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_all_same, assert_same


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("span", [None, (0.1, 0.9)])
def test_values_on_an_edge_fall_where_numpy_puts_them(dtype, span):
    x = np.linspace(0, 1, 101, dtype=dtype)
    t = dg.tensor(x, requires_grad=True)
    for bins in (1, 8, 10, 20):
        assert_all_same(np.histogram(t, bins, span), np.histogram(x, bins, span))
        assert_same(np.histogramdd(t, bins, [span])[0], np.histogramdd(x, bins, [span])[0])


def test_weights_outside_the_range_get_no_gradient_even_if_nan():
    x, weights = np.array([0.5, 7.0, np.nan, 1.5]), np.array([2.0, np.nan, np.inf, 3.0])
    gradient = dg.grad(lambda w: np.sum(np.histogram(x, 2, (0, 2), weights=w)[0] ** 2))(weights)
    assert_same(gradient, np.array([4.0, 0.0, 0.0, 6.0]))


def test_edges_about_one_value_move_with_it():
    gradient = dg.grad(lambda x: np.histogram_bin_edges(x, 3).sum())(np.array([2.0, 2.0]))
    assert_same(gradient, np.array([2.0, 2.0]))


@pytest.mark.parametrize(
    "call",
    [
        lambda w: np.bincount([0, -1], w),
        lambda w: np.bincount([0, 1, 2], w),
        lambda w: np.histogram(w, [2, 1]),
        lambda w: np.histogram(w, 0),
        lambda w: np.histogram(w * np.inf),
    ],
)
def test_bad_bins_raise(call):
    with pytest.raises(ValueError):
        call(dg.tensor([1.0, 2.0], requires_grad=True))


def test_a_compiled_call_follows_the_number_of_bins():
    sums = dg.jit(np.bincount)
    for labels in ([0, 1, 1], [4, 0, 0], [0, 0, 0]):
        args = np.array(labels), np.array([1.0, 2.0, 4.0])
        assert_same(sums(*args), np.bincount(*args))
