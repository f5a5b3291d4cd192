"""Finding NaNs and infinities, replacing them and skipping them, on every device."""

import warnings
from math import inf, nan

import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_same

pytestmark = pytest.mark.filterwarnings("error")

SPELLINGS = [dg.nans_to, lambda x, value: x.nans_to(value)]
PREDICATES = [np.isnan, np.isinf, np.isfinite, np.isposinf, np.isneginf]
f32 = np.float32


@pytest.mark.parametrize("nans_to", SPELLINGS, ids=["function", "method"])
@pytest.mark.parametrize("shape", [(8,), (2, 4), (2, 2, 2), (2, 1, 2, 2), (1, 2, 1, 2, 2, 1)])
def test_nans_to_replaces_only_nans(make, nans_to, shape):
    x = make(np.reshape([1, nan, inf, -inf, nan, 0, -2, nan], shape), requires_grad=True)
    y = nans_to(x, 7)
    assert_same(y, f32([1, 7, inf, -inf, 7, 0, -2, 7]).reshape(shape))
    with pytest.warns(dg.errors.NonFiniteWarning):
        y.backward(make(np.ones(shape)))
    assert_same(x.grad, f32([1, 0, 1, 1, 0, 1, 1, 0]).reshape(shape))
    assert y.device == x.grad.device == x.device


@pytest.mark.parametrize(("given", "value", "slope"), [(nan, 3, 0), (5, 5, 1)])
def test_nans_to_takes_a_0d_tensor(make, given, value, slope):
    x = make(given, requires_grad=True)
    y = x.nans_to(3)
    with warnings.catch_warnings(action="ignore", category=dg.FalseZeroWarning):
        y.backward()
    assert_same(y, f32(value))
    assert_same(x.grad, f32(slope))


def test_gradient_of_the_mean_of_exp_is_zero_in_the_gaps(make):
    x = make([1, nan, nan, 4], requires_grad=True)
    np.mean(np.exp(x.nans_to(0))).backward()
    assert_same(x.grad, f32([0.67957044, 0, 0, 13.649537]))


def test_gradient_of_the_mean_counts_the_filled_elements(make):
    x = make([[1, nan, 3], [nan, 4, nan]], requires_grad=True)
    x.nans_to(0).mean().backward()
    assert_same(x.grad, f32([[1 / 6, 0, 1 / 6], [0, 1 / 6, 0]]))


def test_a_tensor_value_gets_the_gradient_of_the_gaps(make):
    x, value = make([[1, nan, 3], [nan, nan, 6]]), make([7, 8, 9], requires_grad=True)
    x.nans_to(value).sum().backward()
    assert_same(value.grad, f32([1, 2, 0]))


def test_nans_to_follows_strides(make):
    x = make([[1, nan, 3], [nan, 5, nan]])
    assert_same(x.T[::-2].nans_to(0), f32([[3, 0], [1, 0]]))


def test_nans_to_writes_in_place_and_is_differentiated(make):
    x = make([1, nan, 3], requires_grad=True)
    y = x * 2
    tail = y[1:]
    assert dg.nans_to(y, 5, out=y) is y
    assert_same(tail, f32([5, 6]))
    np.sum(y * y).backward()
    assert_same(x.grad, f32([8, 0, 24]))


def test_nans_to_writes_into_another_tensor(make):
    x, out = make([1, nan]), make([0, 0])
    assert x.nans_to(2, out=out) is out
    assert_same(out, f32([1, 2]))
    assert_same(x, f32([1, nan]))


def test_nans_to_leaves_integers_alone(make):
    assert_same(make([1, 2], np.int32).nans_to(0.5), np.int32([1, 2]))


def test_a_value_that_does_not_fit_is_refused_before_any_write(make):
    x = make([1, nan])
    with pytest.raises(ValueError, match="shape"):
        x.nans_to(make([[1, 2], [3, 4]]), out=x)
    with pytest.raises(TypeError, match="complex"):
        x.nans_to(1j, out=x)
    assert_same(x, f32([1, nan]))


def test_nan_to_num_works_in_place(make):
    x = make([1, nan, inf, -inf])
    assert np.nan_to_num(x, copy=False, nan=2, posinf=3, neginf=-4) is x
    assert_same(x, f32([1, 2, 3, -4]))


def test_nan_to_num_defaults_to_zero_and_the_ends_of_the_dtype(make):
    x, top = make([1, nan, inf, -inf]), np.finfo(f32).max
    assert np.nan_to_num(x).numpy().tolist() == [1, 0, top, -top]
    assert_same(x, f32([1, nan, inf, -inf]))


def test_each_replacement_of_nan_to_num_gets_its_own_gradient(make):
    x = make([1, nan, inf, -inf, nan], requires_grad=True)
    fills = make([0, 0, 0], requires_grad=True)
    y = np.nan_to_num(x, nan=fills[0], posinf=fills[1], neginf=fills[2])
    np.sum(y * make([1, 2, 3, 4, 5])).backward()
    assert_same(x.grad, f32([1, 0, 0, 0, 0]))
    assert_same(fills.grad, f32([7, 3, 4]))


def test_isnan_writes_into_out(make):
    z = make([True, False, True], bool)
    assert np.isnan(make([1, nan, inf]), out=z) is z
    assert_same(z, np.array([False, True, False]))


@pytest.mark.parametrize("predicate", PREDICATES)
def test_predicates_give_booleans_on_the_device(make, device, predicate):
    values = f32([nan, inf, -inf, 0, -1, 3e38, 1e-38])
    found = predicate(make(values, requires_grad=True))
    assert_same(found, predicate(values))
    assert (found.device, found.requires_grad) == (device, False)


@pytest.mark.parametrize("predicate", PREDICATES)
def test_gradient_of_a_predicate_alone_is_zeros(make, predicate):
    gradient = dg.grad(lambda x: predicate(x).astype(f32).sum())
    assert_same(gradient(make([1, nan, inf, -inf])), f32([0, 0, 0, 0]))


def test_both_infinities_are_infinite_and_nan_is_not_finite(make):
    assert_same(np.isinf(make([inf, -inf, -inf, -1])), np.array([True, True, True, False]))
    assert not np.isfinite(make(nan))


@pytest.mark.parametrize(
    ("reduce", "value", "gradient"),
    [
        (np.nansum, 6, [1, 0, 1]),
        (np.nanprod, 8, [4, 0, 2]),
        (np.nanmean, 3, [0.5, 0, 0.5]),
        (np.nanvar, 1, [-1, 0, 1]),
        (np.nanstd, 1, [-0.5, 0, 0.5]),
        (np.nanmax, 4, [0, 0, 1]),
        (np.nanmin, 2, [1, 0, 0]),
        (lambda x: np.nancumsum(x).sum(), 10, [3, 0, 1]),
        (lambda x: np.nancumprod(x).sum(), 12, [6, 0, 2]),
    ],
)
def test_nan_reductions_leave_gaps_out_of_the_gradient(make, reduce, value, gradient):
    found = dg.value_and_grad(reduce)(make([2, nan, 4]))
    assert_same(found[0], f32(value))
    assert_same(found[1], f32(gradient))


@pytest.mark.parametrize("reduce", [np.nanmean, np.nanvar, np.nanstd, np.nanmax, np.nanmin])
def test_a_slice_of_gaps_warns_and_does_not_spoil_the_others(make, reduce):
    with pytest.warns(RuntimeWarning, match="slice"):
        gradient = dg.grad(lambda x: np.nansum(reduce(x, axis=1)))(make([[nan, nan], [1, 3]]))
    assert_same(gradient[0], f32([0, 0]))
    assert_same(gradient[1], dg.grad(reduce)(make([1, 3])))


@pytest.mark.parametrize("find", [np.nanargmax, np.nanargmin])
def test_a_slice_of_gaps_has_no_position(make, find):
    with pytest.raises(ValueError, match="All-NaN"):
        find(make([[nan, nan], [1, 3]], requires_grad=True), axis=1)
