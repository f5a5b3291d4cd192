"""Derivatives at kinks, ties, zeros and the ends of the floating-point range."""

import warnings
from math import exp, inf, log, pi

import numpy as np
import pytest
import scipy.special

import duckgrad as dg
from tests.derivatives import cases, every_gradient, every_hessian
from tests.oracles import assert_same

pytestmark = pytest.mark.filterwarnings("error")


def highest_of_each_slot(x):
    slots = x[:2].copy()
    np.maximum.at(slots, [0, 0, 1], x[2:])
    return slots.sum()


KINKS = {
    "abs": (lambda x: abs(x).sum(), [-1, 0, 2], [-1, 0, 1]),
    "complex abs": (lambda x: abs(x[0] + 1j * x[1]), [0, 0], [0, 0]),
    "relu": (lambda x: dg.relu(x).sum(), [-1, 0, 2], [0, 0, 1]),
    "clip": (lambda x: np.clip(x, 0, 1).sum(), [-1, 0, 0.5, 1, 2], [0, 0, 1, 0, 0]),
    "clip on one side": (lambda x: x.clip(min=0).sum(), [0, 1], [0, 1]),
    "norm": (np.linalg.norm, [0, 0], [0, 0]),
    "hypot": (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
    "arctan2": (lambda x: np.arctan2(x[0], x[1]), [0, 0], [0, 0]),
    "angle": (lambda x: np.angle(x[0] + 1j * x[1]), [0, 0], [0, 0]),
    "std": (np.std, [2, 2, 2], [0, 0, 0]),
    "std about a rounded mean": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "nanstd of one number": (np.nanstd, [2, np.nan], [0, 0]),
    "ptp": (np.ptp, [2, 2], [0, 0]),
    "steps": (lambda x: np.sum(np.floor(x) + np.sign(x) + np.round(x, 1)), [0, 1], [0, 0]),
    "modf": (lambda x: np.modf(x)[0].sum(), [0, -2], [1, 1]),
}
TIES = {
    "maximum": (lambda x: np.maximum(x[0], x[1]), [1, 1], [0.5, 0.5]),
    "maximum with itself": (lambda x: np.maximum(x, x).sum(), [1], [1]),
    "fmin": (lambda x: np.fmin(x[0], x[1]), [1, 1], [0.5, 0.5]),
    "max": (np.max, [3, 1, 3, 3], [1 / 3, 0, 1 / 3, 1 / 3]),
    "nanmin": (np.nanmin, [1, np.nan, 1], [0.5, 0, 0.5]),
    "masked max": (lambda x: x.max(where=[True, False], initial=0), [1, 1], [1, 0]),
    "clip to a moving limit": (lambda x: np.clip(x[0], x[1], x[2]), [1, 1, 2], [0.5, 0.5, 0]),
    "clip to crossed limits": (lambda x: np.clip(x[0], x[1], x[2]), [1, 2, 0], [0, 0, 1]),
    "accumulate": (lambda x: np.maximum.accumulate(x)[-1], [3, 1, 3, 3], [1 / 3, 0, 1 / 3, 1 / 3]),
    "reduceat": (lambda x: np.minimum.reduceat(x, [0, 2]).sum(), [1, 1, 1], [0.5, 0.5, 1]),
    "at": (highest_of_each_slot, [4, 9, 4, 4, 1], [1 / 3, 1, 1 / 3, 1 / 3, 0]),
}


@every_gradient
@cases(KINKS)
def test_a_kink_takes_the_subgradient_of_least_norm(gradient, f, x, want):
    assert_same(gradient(f)(x), want)


@every_gradient
@cases(TIES)
def test_ties_share_equally(gradient, f, x, want):
    assert_same(gradient(f)(x), want)


@every_hessian
@cases(
    {
        "norm": (lambda x: np.linalg.norm(x) ** 2, [0, 0], 2 * np.eye(2)),
        "sqrt": (lambda x: np.sqrt(np.sum(x * x)) ** 2, [0, 0], 2 * np.eye(2)),
        "abs": (lambda x: np.sum(np.square(abs(x))), [0, 0], 2 * np.eye(2)),
        "complex abs": (lambda x: abs(x[0] + 1j * x[1]) ** 2, [0, 0], 2 * np.eye(2)),
        "hypot": (lambda x: (h := np.hypot(x[0], x[1])) * h, [0, 0], 2 * np.eye(2)),
        "std": (lambda x: np.std(x) ** 2, [1, 1], [[0.5, -0.5], [-0.5, 0.5]]),
        "nanstd": (lambda x: np.nanstd(x, ddof=1) ** 2, [1, 1], [[1, -1], [-1, 1]]),
    }
)
def test_the_square_of_a_root_has_its_true_hessian_at_zero(hessian, f, x, want):
    assert_same(hessian(f)(x), want)


@every_hessian
@pytest.mark.parametrize("name", ["abs", "complex abs", "hypot", "arctan2", "angle", "relu"])
def test_a_kink_has_no_curvature(hessian, name):
    f, x, _ = KINKS[name]
    with warnings.catch_warnings(action="ignore", category=dg.FalseZeroWarning):
        assert_same(hessian(f)(np.array(x, float)), np.zeros((len(x), len(x))))


@every_gradient
@cases(
    {
        "logaddexp far from zero": (lambda x: np.logaddexp(x[0], x[1]), [1e17, 1e17], [0.5, 0.5]),
        "logaddexp of unequals": (lambda x: np.logaddexp(x[0], x[1]), [0, -99], [1, exp(-99)]),
        "logsumexp": (dg.logsumexp, [1e17, 1e17, -inf], [0.5, 0.5, 0]),
        "expm1": (lambda x: np.expm1(x[0]), [-50], [exp(-50)]),
        "hypot": (lambda x: np.hypot(x[0], x[1]), [3e200, 4e200], [0.6, 0.8]),
        "small hypot": (lambda x: np.hypot(x[0], x[1]), [3e-200, 4e-200], [0.6, 0.8]),
        "arctan2": (lambda x: np.arctan2(x[0], x[1]), [1e-200, 1e-200], [5e199, -5e199]),
        "divide": (lambda x: x[0] / x[1], [1e200, 1e200], [1e-200, -1e-200]),
        "arcsinh": (lambda x: np.arcsinh(x[0]), [1e200], [1e-200]),
        "arccosh": (lambda x: np.arccosh(x[0]), [1e200], [1e-200]),
        "arctanh": (lambda x: np.arctanh(x[0]), [1 - 2**-40], [2**39 / (1 - 2**-41)]),
        "power of zero": (lambda x: x[0] ** x[1], [0, 2], [0, 0]),
        "zeroth power": (lambda x: np.sum(x**0), [0, 3], [0, 0]),
        "power": (lambda x: x[0] ** x[1], [2, 0], [0, log(2)]),
    }
)
def test_slopes_keep_their_digits_at_the_ends_of_the_range(gradient, f, x, want):
    np.testing.assert_allclose(np.asarray(gradient(f)(x)), want, rtol=1e-12)


def test_the_curvature_of_softplus_does_not_cancel():
    curvature = dg.grad(dg.grad(lambda x: np.logaddexp(0, x)))
    assert curvature(50.0) == pytest.approx(exp(-50), rel=1e-12, abs=0)


@pytest.mark.parametrize("side", [0.0, -0.0])
@pytest.mark.parametrize("x", [-1.8, 1.8])
@pytest.mark.parametrize("f", [np.arcsin, np.arccos, np.arccosh, np.arcsinh, np.sqrt])
def test_a_slope_on_a_branch_cut_is_that_of_the_side_of_its_signed_zero(f, x, side):
    def at(x):
        return np.complex128(complex(side, x) if f is np.arcsinh else complex(x, side))

    want = (f(at(x + 1e-6)) - f(at(x - 1e-6))) / 2e-6
    assert dg.jvp(f, (at(x),), (at(1.0),))[1] == pytest.approx(want)


def derivative(f, order):
    return derivative(dg.grad(f), order - 1) if order else f


@pytest.mark.parametrize("order", range(1, 8))
def test_sinc_has_every_derivative_at_and_near_zero(order):
    # sinc x = ∫ cos(π x t) dt over [0, 1], differentiated under the integral
    nodes, weights = np.polynomial.legendre.leggauss(60)
    t = (nodes + 1) / 2
    for x in (0.0, 1e-9, -1e-3, 0.3, order / pi, order / 3, -7.5):
        want = weights / 2 @ ((pi * t) ** order * np.cos(pi * x * t + order * pi / 2))
        assert derivative(np.sinc, order)(x) == pytest.approx(want, abs=1e-13 * pi**order)


@pytest.mark.parametrize("order", range(1, 5))
def test_i0_has_every_derivative(order):
    for x in (0.0, 1e-8, -0.5, 3.0, 9.0, -60.0, 700.0):
        want = scipy.special.ivp(0, x, order)
        assert derivative(np.i0, order)(x) == pytest.approx(want, rel=1e-12, abs=0)
