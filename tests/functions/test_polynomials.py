import numpy as np
import pytest

import duckgrad as dg
from duckgrad.errors import UnsupportedError
from tests.oracles import assert_same


def test_a_dropped_leading_coefficient_warns_that_its_gradient_goes_too():
    with pytest.warns(RuntimeWarning, match="polymul dropped"):
        product = np.polymul(dg.tensor([0.0, 2.0], requires_grad=True), [1.0, 3.0])
    assert_same(product, np.array([2.0, 6.0]))


def test_a_root_has_its_derivative_by_a_leading_zero():
    gradient = dg.grad(lambda p: np.roots(p)[0])(np.array([0.0, 2.0, -6.0]))
    assert_same(gradient, -np.array([9.0, 3.0, 1.0]) / 2)


def test_conjugate_roots_give_real_coefficients():
    zeros = np.array([1 + 2j, 3, 1 - 2j])
    assert_same(np.poly(dg.tensor(zeros, requires_grad=True)), np.poly(zeros))


def test_a_poly1d_can_be_called_on_a_tensor_but_not_combined_with_one():
    assert dg.grad(np.poly1d([3, 0, 1]))(2.0) == 12
    with pytest.raises(UnsupportedError, match="poly1d"):
        np.polyval(dg.tensor([1.0, 2.0], requires_grad=True), np.poly1d([1, 1]))


def test_a_fit_with_too_few_points_warns():
    with pytest.warns(np.exceptions.RankWarning):
        np.polyfit([0.0, 1.0], dg.tensor([1.0, 2.0], requires_grad=True), 3)


@pytest.mark.parametrize("run", [dg.jit, lambda f: f])
def test_poly1d_has_a_slope_by_a_leading_coefficient_of_zero(run):
    slope = run(dg.grad(lambda c: np.poly1d(c)(2.0) + np.poly1d(c).deriv()(1.0)))
    assert slope(np.array([0.0, 1, 1])).tolist() == [6, 3, 1]


def test_a_series_that_drops_a_coefficient_of_zero_warns():
    slope = dg.grad(lambda c: (np.polynomial.Polynomial(c) + 1)(2.0))
    assert slope(np.ones(3)).tolist() == [1, 2, 4]
    with pytest.warns(dg.GradientLostWarning, match="highest coefficient"):
        slope(np.array([1.0, 1, 0]))
