import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_same
from tests.samples.sample import signed


def test_weights_that_sum_to_zero_raise_in_a_compiled_call_too():
    average = dg.jit(lambda x, w: np.average(x, weights=w))
    assert average(np.array([1.0, 3.0]), np.array([1.0, 1.0])) == 2
    with pytest.raises(ZeroDivisionError):
        average(np.array([1.0, 3.0]), np.array([1.0, -1.0]))


def test_a_perfect_correlation_is_bounded_and_keeps_its_curvature():
    x, v = signed(6), signed(6, seed=1)
    gradient = dg.grad(lambda y: np.corrcoef(x, y)[0, 1])
    assert np.abs(np.corrcoef(x, dg.tensor(3 * x, requires_grad=True))).max() <= 1
    want = (gradient(3 * x + 1e-4 * v) - gradient(3 * x - 1e-4 * v)) / 2e-4
    assert_same(dg.jvp(gradient, (3 * x,), (v,))[1], want, 1e-6)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"fweights": [1, 1.5, 1]}, TypeError),
        ({"aweights": [1, -1, 1]}, ValueError),
        ({"aweights": [1, 1]}, RuntimeError),
        ({"ddof": 0.5}, ValueError),
    ],
)
def test_bad_options_of_cov_raise_as_in_numpy(options, error):
    for x in (signed(3), dg.tensor(signed(3), requires_grad=True)):
        with pytest.raises(error):
            np.cov(x, **options)
