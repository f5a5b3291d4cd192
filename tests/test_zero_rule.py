"""A zero in the chain rule wins, and the duties that come with that."""

import warnings
from math import e, inf, log, nan

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.errors import NonFiniteWarning
from tests.derivatives import cases, every_gradient, every_hessian
from tests.oracles import assert_same

pytestmark = pytest.mark.filterwarnings("error")

Y = np.array([3.0, nan, -1.0])
SEEN = ~np.isnan(Y)
TABLE = np.array([[1.0, 2.0, 0.0], [inf, nan, 1.0], [0.5, 0.0, -1.0]])


def quiet(f):
    """`f` with no floating-point warnings of its own, so that any left are the derivative's."""
    return np.errstate(all="ignore")(f)


def overwritten(x):
    y = x * Y
    y[1] = 0
    return y.sum()


def guarded_log(x):
    return np.log(x, out=np.zeros_like(x), where=x > 0).sum()


MASKED = {
    "where": (lambda x: np.where(SEEN, (x - Y) ** 2, 0).sum(), [1, 1, 1], [-4, 0, 4]),
    "nansum": (lambda x: np.nansum(np.exp(x * Y)), [0, 0, 0], [3, 0, -1]),
    "nanmean of a shared scale": (lambda x: np.nanmean(x[0] * Y), [2], [1]),
    "nanmax": (lambda x: np.nanmax(x * Y), [1, 1, 1], [3, 0, 0]),
    "nanvar": (lambda x: np.nanvar(x * Y), [1, 1, 1], [6, 0, 2]),
    "nans_to": (lambda x: dg.nans_to(x * x * Y, 5).sum(), [1, 1, 1], [6, 0, -2]),
    "nan_to_num": (lambda x: np.nan_to_num(Y / x, posinf=0).sum(), [0, 1, 1], [0, 0, 1]),
    "fmax": (lambda x: np.fmax(x * Y, 0).sum(), [1, 1, 1], [3, 0, 0]),
    "boolean index": (lambda x: (x * Y)[SEEN].sum(), [1, 1, 1], [3, 0, -1]),
    "integer index": (lambda x: (x * Y)[[0, 0, 2]].sum(), [1, 1, 1], [6, 0, -1]),
    "slice": (lambda x: np.sqrt(x * Y)[:1].sum(), [3, 1, 1], [0.5, 0, 0]),
    "write": (overwritten, [1, 1, 1], [3, 0, -1]),
    "where= of a reduction": (lambda x: np.mean(x * Y, where=SEEN), [1, 1, 1], [1.5, 0, -0.5]),
    "where= of std": (lambda x: np.std(x * Y, where=SEEN), [1, 1, 1], [1.5, 0, 0.5]),
    "where= of a ufunc": (guarded_log, [2, 0, -1], [0.5, 0, 0]),
    "select": (lambda x: np.select([x > 0], [np.sqrt(x)], x).sum(), [4, 0, -1], [0.25, 1, 1]),
    "clip": (lambda x: np.clip(np.log(x), -5, 5).sum(), [0, 2], [0, 0.5]),
    "log of a guard": (lambda x: np.where(x > 0, np.log(x), 0).sum(), [2, 0, -1], [0.5, 0, 0]),
    "entropy": (lambda x: np.where(x > 0, x * np.log(x), 0).sum(), [0, e], [0, 2]),
    "overflow": (lambda x: np.where(x < 9, np.log1p(np.exp(x)), x).sum(), [0, 999], [0.5, 1]),
    "matmul": (lambda x: (TABLE @ x)[SEEN].sum(), [1, 1, 1], [1.5, 2, -1]),
    "einsum": (lambda x: np.nansum(np.einsum("ij,j->i", TABLE, x)), [1, 1, 1], [1.5, 2, -1]),
    "cumsum": (lambda x: np.cumsum(x * Y)[0], [1, 1, 1], [3, 0, 0]),
    "cumprod": (lambda x: np.cumprod(x * Y)[0], [1, 1, 1], [3, 0, 0]),
    "accumulate": (lambda x: np.maximum.accumulate(x * Y)[0], [1, 1, 1], [3, 0, 0]),
    "impossible state": (
        lambda x: dg.logsumexp(dg.logsumexp(x + np.array([[-inf], [0]]), axis=1)),
        [0, log(3)],
        [0.25, 0.75],
    ),
    "fully masked softmax": (
        lambda x: np.nansum(dg.softmax(x + np.array([[-inf], [0]]))[:, 0]),
        [0, 0],
        [0.25, -0.25],
    ),
    "distance to itself": (
        lambda x: np.sqrt(np.subtract.outer(x, x) ** 2).sum(),
        [0, 1, 3],
        [-4, 0, 4],
    ),
}


@every_gradient
@cases(MASKED)
def test_what_the_result_leaves_out_the_gradient_leaves_out_with_no_warning(gradient, f, x, want):
    assert_same(gradient(quiet(f))(x), want)


@pytest.mark.parametrize("filler", [0.0, -7.0, 1e308, inf, -inf, nan])
def test_a_masked_input_can_hold_anything(filler):
    def loss(p, t):
        return np.sum(np.where(SEEN, np.sin(p[0] * t) * np.exp(p[1] * t) - Y, 0) ** 2)

    gradient, p = dg.grad(quiet(loss)), np.array([0.5, -0.25])
    found = gradient(p, np.array([1.0, filler, 3.0]))
    np.testing.assert_array_equal(found, gradient(p, np.array([1.0, 2.0, 3.0])))


CURVED = {
    "exact fit": (
        lambda p: np.nansum((p[0] * np.array([3.0, 5.0, 1.0]) + p[1] * (Y < 0) - Y) ** 2),
        [1, -2],
        [[20, 2], [2, 2]],
    ),
    "product of zeros": (lambda x: x[0] * x[1], [0, 0], [[0, 1], [1, 0]]),
    "prod with two zeros": (np.prod, [0, 0, 5], [[0, 5, 0], [5, 0, 0], [0, 0, 0]]),
    "cumprod with a zero": (
        lambda x: np.cumprod(x).sum(),
        [2, 0, 5],
        [[0, 6, 0], [6, 0, 2], [0, 2, 0]],
    ),
    "powers of zero": (lambda x: np.sum(x[0] ** np.arange(4.0)), [0], [[2]]),
    "guarded log": (lambda x: np.where(x > 0, np.log(x), 0).sum(), [0, 2], [[0, 0], [0, -0.25]]),
}


@every_hessian
@cases(CURVED)
def test_a_zero_factor_keeps_its_curvature(hessian, f, x, want):
    assert_same(hessian(quiet(f))(x), want)


@every_gradient
@cases(
    {
        "prod": (np.prod, [2, 0, 5], [0, 10, 0]),
        "prod that underflows": (np.prod, [1e-200, 1e-200], [1e-200, 1e-200]),
        "cumprod": (lambda x: np.cumprod(x).sum(), [2, 0, 4, 0], [1, 10, 0, 0]),
        "reduceat": (lambda x: np.multiply.reduceat(x, [0, 2]).sum(), [0, 3, 0, 0], [3, 0, 0, 0]),
    }
)
def test_products_are_differentiated_without_division(gradient, f, x, want):
    np.testing.assert_allclose(np.asarray(gradient(f)(x)), want)


def test_a_nan_that_meets_no_zero_stays():
    with pytest.warns(NonFiniteWarning):
        value, gradient = dg.value_and_grad(lambda x: np.sum(x * Y))(np.ones(3))
    assert np.isnan(value)
    assert_same(gradient, Y)


def test_an_infinite_slope_that_meets_no_zero_stays():
    assert dg.grad(np.sqrt)(0.0) == inf


def test_forward_values_keep_ieee_arithmetic():
    assert np.isnan((dg.tensor(0.0, requires_grad=True) * nan).item())


@every_gradient
@pytest.mark.parametrize("f", [lambda x: np.log(1 + np.exp(x)).sum(), lambda x: np.sqrt(-x).sum()])
def test_a_result_that_is_not_finite_warns_on_every_call(gradient, f):
    differentiated = gradient(quiet(f))
    differentiated(np.array([-1.0]))
    for _ in range(2):
        with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
            warnings.simplefilter("always")
            differentiated(np.array([1000.0]))
        assert any(w.category is NonFiniteWarning and "find_nans" in str(w.message) for w in caught)


@pytest.mark.parametrize("name", ["where", "nansum", "log of a guard", "matmul", "einsum"])
def test_ieee_gradients_switches_the_rule_off_for_its_block_only(name):
    f, x, want = MASKED[name]
    gradient, x = dg.grad(quiet(f)), np.array(x, float)
    with dg.ieee_gradients():
        assert np.isnan(gradient(x)).any()
    assert_same(gradient(x), np.array(want, float))


def test_a_compiled_gradient_follows_the_switch():
    gradient = dg.jit(dg.grad(lambda x: np.nansum(x * Y)))
    assert gradient(np.ones(3))[1] == 0
    with dg.ieee_gradients():
        assert np.isnan(gradient(np.ones(3))[1])


@pytest.mark.parametrize("f", [lambda w: np.exp(np.log(w)), lambda w: (3 * np.sqrt(w)) ** 2])
def test_a_slope_that_is_only_zero_times_infinity_comes_out_as_zero(f):
    assert dg.grad(quiet(f))(0.0) == 0
