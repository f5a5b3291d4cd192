"""A quick form of the sweep against mpmath, and the cases that it was made for."""

import math
from itertools import chain

import numpy as np
import pytest
from numpy.testing import assert_allclose

import duckgrad as dg
from duckgrad.dispatch.libraries import SCIPY_RESULTS, SCIPY_UFUNCS
from duckgrad.dispatch.ufuncs import UFUNCS
from tests.accuracy import elementwise, matrices, rules

#: The functions whose own values, as SciPy computes them, are so far off.
LOOSE = {"special.beta": 1e7, "special.ive": 1e4, "special.kve": 1e4, "special.hyperu": 1e11}
#: The slope by many degrees of freedom is a difference that loses their number.
LOOSE |= dict.fromkeys(("special.fdtr", "special.fdtrc", "special.fdtri"), 2000)
#: Their slopes are constants or exact powers of two.
EXACT = {"ldexp", "nextafter", "heaviside", "clip", "conjugate"}


@pytest.fixture(params=["eager", "jit"])
def run(request):
    return dg.jit if request.param == "jit" else lambda f: f


def test_every_rule_is_swept():
    ours = {
        each.name.removeprefix("special."): each
        for each in (*UFUNCS.values(), *SCIPY_UFUNCS.values(), *chain(*SCIPY_RESULTS.values()))
    }
    sloped = {name for name, each in ours.items() if any(map(callable, each.partials))}
    assert sloped - EXACT <= {*rules.UFUNCS, *rules.SPECIAL}


@pytest.mark.filterwarnings("ignore::duckgrad.NonFiniteWarning")
@pytest.mark.parametrize(("name", "dtype"), elementwise.CASES)
def test_elementwise_slopes(name, dtype):
    with np.errstate(all="ignore"):
        worst = elementwise.worst_of(name, dtype, 6 if name.startswith("special") else 16)
    assert worst.roundings < LOOSE.get(name, 300 if name.startswith("special") else 50), worst


@pytest.mark.parametrize("name", matrices.FUNCTIONS)
@pytest.mark.parametrize(("dtype", "condition"), [("f", 1e3), ("d", 1e12)])
def test_linear_algebra_loses_the_condition_number_once(name, dtype, condition):
    assert matrices.worst_of(name, condition, dtype, 2) < 20


@pytest.mark.parametrize("logit", [np.float32(-50), np.float32(-80), np.float64(-700)])
def test_log_loss_of_a_written_out_sigmoid(run, logit):
    def loss(z):
        return -np.log(1 / (1 + np.exp(-z)))

    assert_allclose(run(dg.grad(loss))(logit), -1, 1e-5)
    assert_allclose(run(lambda z: dg.jvp(loss, (z,), (np.ones_like(z),))[1])(logit), -1, 1e-5)


def test_small_terms_survive_beside_a_dominant_one(run):
    x, small = np.array([-45.0, 0.0]), math.exp(-45)
    assert_allclose(run(dg.logsumexp)(x), small)
    assert_allclose(run(lambda x: dg.special.logsumexp(x, b=[3, 1]))(x), 3 * small)
    assert_allclose(run(dg.log_softmax)(x), [-45, -small])
    for top in (lambda x: dg.log_softmax(x)[1], lambda x: dg.softmax(x)[1]):
        assert_allclose(run(dg.grad(top))(x), [-small, small])
    assert_allclose(run(dg.hessian(dg.logsumexp))(x), small * np.array([[1, -1], [-1, 1]]))


def test_a_cubic_over_calendar_years(run):
    """Shifting the dates changes no fitted value, and makes the fit well conditioned."""
    years, y = np.linspace(1990, 2020, 40), np.sin(np.arange(40) / 13) + np.cos(np.arange(40)) / 9
    expected = dg.grad(lambda x: np.polyfit(x - 2001, y, 3)[-1])(years)
    found = run(dg.grad(lambda x: np.polyval(np.polyfit(x, y, 3), 2001)))(years)
    assert_allclose(found, expected, atol=1e-5 * abs(expected).max())


def test_qr_of_dependent_columns_warns(run):
    u, v = np.random.default_rng(0).normal(size=(2, 4))
    with pytest.warns(dg.DegenerateWarning, match="QR"):
        found = run(dg.grad(lambda a: np.linalg.qr(a, "r").sum()))(np.column_stack([u, 2 * u, v]))
    assert abs(found).max() < 100
