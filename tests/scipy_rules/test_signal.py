"""Convolutions and recursive filters."""

import numpy as np
import pytest
from scipy import signal

import duckgrad as dg
from tests.oracles import assert_all_same, assert_same, numeric_gradient
from tests.samples.sample import complexes, integers, signed

SHAPES = [((4, 5), (2, 3)), ((2, 2), (3, 4))]


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("shapes", SHAPES)
@pytest.mark.parametrize(
    ("function", "option"),
    [(f, method) for f in (signal.convolve, signal.correlate) for method in ("direct", "fft")]
    + [(f, b) for f in (signal.convolve2d, signal.correlate2d) for b in ("fill", "wrap", "symm")],
)
def test_every_window_is_scipys(function, option, shapes, mode):
    def f(a, b):
        return function(a, b, mode, option)

    a, b = (complexes(*shape) for shape in shapes)
    assert_same(dg.vjp(f, a, b)[0], f(a, b))


def test_integers_stay_exact_in_compiled_calls():
    def f(a, b):
        return signal.convolve(a, b), signal.correlate2d(a, b, "same")

    a, b = 2**28 * integers(1, 9, 3, 4) + 1, 2**27 * integers(1, 3, 2, 2) + 1
    assert_all_same(dg.jit(f)(a, b), f(a, b))


def stepped(b, a, x, zi):
    """The transposed direct form, a sample at a time."""
    y = []
    for sample in x:
        y.append(zi[0] + b[0] / a[0] * sample)
        zi = np.append(zi[1:], 0) + (b[1:] * sample - a[1:] * y[-1]) / a[0]
    return np.stack(y), zi


@pytest.mark.parametrize("n", [1, 2, 9])
def test_a_filter_has_the_gradient_of_its_recurrence(n):
    def gradient(f):
        def loss(args):
            y, zf = f(*args)
            return np.sum(np.sin(y)) + np.sum(zf**2)

        return dg.grad(loss)([signed(4), np.array([2, 0.3, -0.4, 0.1]), signed(n), signed(3)])

    assert_all_same(gradient(lambda b, a, x, zi: signal.lfilter(b, a, x, zi=zi)), gradient(stepped))


def test_samples_after_a_nan_can_be_masked():
    x = signed(12)
    x[8] = np.nan

    def loss(p):
        return np.nansum(signal.lfilter(p[:2], p[2:], x) ** 2)

    p = np.array([0.5, 0.2, 1.1, -0.6])
    assert_same(dg.grad(loss)(p), numeric_gradient(loss, p), 1e-6)


def test_a_masked_filter_with_a_nan_coefficient_adds_nothing():
    def loss(x):
        return np.nansum(signal.lfilter([np.nan], [1, np.nan], x)) + x.sum()

    assert_same(dg.grad(loss)(signed(5)), np.ones(5))


def test_single_precision_stays_single():
    def f(sos, x):
        return signal.sosfilt(sos, x), signal.lfilter(sos[0, :3], sos[0, 3:], x)

    args = signal.butter(2, 0.3, output="sos").astype("f"), signed(20).astype("f")
    assert_all_same(dg.vjp(f, *args)[0], f(*args))


def test_a_section_that_is_not_normalised_raises_in_a_compiled_call():
    f, sos = dg.jit(lambda sos: signal.sosfilt(sos, signed(5))), np.ones((1, 6))
    f(sos)
    with pytest.raises(ValueError, match="all ones"):
        f(2 * sos)


def test_an_extension_with_no_rule_is_named():
    with pytest.raises(dg.UnsupportedError, match="mode='smooth'"):
        dg.grad(lambda x: signal.upfirdn([1, 2], x, mode="smooth").sum())(signed(5))
