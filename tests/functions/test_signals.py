import itertools
import tracemalloc

import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_all_same, assert_same
from tests.samples.sample import signed

MODES = ["full", "same", "valid"]


def summed_terms(f, g, a, v, mode):
    """Both gradients of ``sum(g * f(a, v))``, term by term, without those that have a zero."""
    da, dv = np.zeros_like(a), np.zeros_like(v)
    for i, j in itertools.product(range(len(a)), range(len(v))):
        for k in np.flatnonzero(f(np.eye(len(a))[i], np.eye(len(v))[j], mode)):
            da[i] += g[k] * v[j] if g[k] and v[j] else 0
            dv[j] += g[k] * a[i] if g[k] and a[i] else 0
    return da, dv


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("f", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", MODES)
def test_a_zero_wins_inside_a_convolution_of_any_lengths(f, mode):
    rng = np.random.default_rng(0)

    def draw(n):
        values = [0.0, 1.5, -2.0, 0.25, np.nan, np.inf, -np.inf]
        return rng.choice(values, n, p=[0.4, 0.2, 0.15, 0.13, 0.04, 0.04, 0.04])

    for n, m in itertools.product((1, 2, 3, 4, 9, 12), repeat=2):
        a, v = draw(n), draw(m)
        out, pull = dg.vjp(lambda a, v: f(a, v, mode), a, v)
        assert_same(out, f(a, v, mode))
        g = draw(len(out))
        assert_all_same(pull(g), summed_terms(f, g, a, v, mode))


def test_ieee_gradients_let_a_gap_reach_the_kernel():
    signal = np.array([1.0, 2.0, 4.0, np.nan])
    gradient = dg.grad(lambda v: np.nansum(np.convolve(signal, v, "valid")))
    assert_same(gradient(np.ones(2)), np.array([6.0, 3.0]))
    with dg.ieee_gradients():
        assert_same(gradient(np.ones(2)), np.array([np.nan, 3.0]))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("n", "m"), [(400_000, 5), (20_000, 2_000)])
def test_memory_grows_with_the_lengths_and_not_their_product(mode, n, m):
    gradient = dg.grad(lambda a, v: np.sum(np.convolve(a, v, mode) ** 2), (0, 1))
    a, v = np.ones(n), np.ones(m)
    gradient(a[:9], v[:2])
    tracemalloc.start()
    gradient(a, v)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * a.nbytes


@pytest.mark.parametrize("mode", MODES)
def test_many_short_signals_are_convolved_as_one_by_one(mode):
    signals, kernels = signed(9, 6), signed(9, 3)
    got = dg.vmap(lambda a, v: np.convolve(a, v, mode))(signals, kernels)
    assert_same(got, np.array([np.convolve(a, v, mode) for a, v in zip(signals, kernels)]))


def test_a_shift_of_zero_has_the_central_slope():
    t, y = np.arange(5.0), signed(5)
    tangent = dg.jvp(lambda shift: np.interp(t + shift, t, y), (0.0,), (1.0,))[1]
    assert_same(tangent, np.gradient(np.pad(y, 1, "edge"))[1:-1])


def test_gaps_and_repeated_knots_stay_out_of_the_gradient_of_interp():
    xp, fp = np.array([0.0, 1.0, 1.0, 2.0, 3.0]), np.array([1.0, 3.0, 5.0, 6.0, np.nan])
    x = np.array([0.25, 2.0, 2.5, np.nan, -np.inf])
    gradient = dg.grad(lambda fp: np.nansum(np.interp(x, xp, fp)))(fp)
    assert_same(gradient, np.array([1.75, 0.25, 0.0, 1.0, 0.0]))
