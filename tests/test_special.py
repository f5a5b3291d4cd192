"""Special functions in the tails and at singular points. The samples cover the rest."""

import itertools
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.special

import duckgrad as dg
from duckgrad.dispatch.libraries import SCIPY_UFUNCS
from duckgrad.kernels.expressions import constant
from duckgrad.primitives.special import scipy_ufunc
from tests.samples.special import EDGES, SAMPLES

sp = dg.special
ROOT_PI = math.sqrt(math.pi)


def derivative(f, order):
    return f if order == 0 else dg.grad(derivative(f, order - 1))


# Expected values are the leading terms of each function's expansion there.
@pytest.mark.parametrize(
    ("f", "x", "order", "want"),
    [
        (sp.expit, 50.0, 1, math.exp(-50)),
        (sp.expit, 50.0, 2, -math.exp(-50)),
        (sp.expit, 0.0, 3, -1 / 8),
        (sp.log_expit, -800.0, 1, 1),
        (sp.log_expit, -50.0, 2, -math.exp(-50)),
        (sp.erfcx, 1e8, 1, -1e-16 / ROOT_PI),
        (sp.erfcx, 1e8, 2, 2e-24 / ROOT_PI),
        (sp.log_ndtr, -1e8, 1, 1e8),
        (sp.log_ndtr, -1e8, 2, -1),
        (sp.log_ndtr, 0.0, 2, -2 / math.pi),
        (sp.log_ndtr, 30.0, 2, -30 * math.exp(-450) / math.sqrt(2 * math.pi)),
        (sp.i0, 0.0, 2, 1 / 2),
        (sp.i0, 0.0, 4, 3 / 8),
        (sp.i1, 0.0, 3, 3 / 8),
        (sp.j0, 0.0, 4, 3 / 8),
        (sp.j1, 0.0, 1, 1 / 2),
        (sp.i1e, 0.0, 1, 1 / 2),
        (sp.i0e, 1e14, 1, -0.5e-21 / math.sqrt(2 * math.pi)),
        (sp.k0e, 1e14, 1, -0.5e-21 * math.sqrt(math.pi / 2)),
        (sp.exprel, 0.0, 2, 1 / 3),
        (sp.rgamma, 0.0, 1, 1),
        (sp.rgamma, -3.0, 1, -6),
        (sp.gammaln, 1.0, 2, math.pi**2 / 6),
        (lambda a: sp.betaln(a, 2.0), 1e14, 1, -2e-14),
        (lambda power: sp.boxcox(math.e, power), 0.0, 1, 1 / 2),
        (lambda power: sp.boxcox(0.0, power), 2.0, 1, 1 / 4),
    ],
)
def test_derivatives_are_accurate_in_the_tails_and_at_removable_singularities(f, x, order, want):
    assert derivative(f, order)(x) == pytest.approx(want, rel=1e-11, abs=0)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (sp.erfcx, 8),
        (sp.i0e, 50),
        (sp.i1e, -50),
        (sp.k0e, 50),
        (sp.k1e, 50),
        (sp.rgamma, 0.5),
        (lambda a: sp.betaln(a, 3.5), 100),
        (sp.log_ndtr, 0),
    ],
)
def test_the_two_formulas_of_a_slope_meet(f, x):
    for order in (1, 2):
        left, right = (derivative(f, order)(x + step) for step in (-1e-12, 1e-12))
        assert left == pytest.approx(right, rel=1e-9)


@pytest.mark.parametrize("dtype", [np.dtype("f"), np.dtype("d")])
@pytest.mark.parametrize("name", [name for name, row in SCIPY_UFUNCS.items() if row.kernel])
def test_a_kernel_is_scipys_function_to_a_few_ulps(name, dtype):
    ufunc, limits = scipy_ufunc(name), np.finfo(dtype)
    with np.errstate(all="ignore"):
        points = np.array([*EDGES, 0.5 + 1e-7, 1 - 1e-7, 1e-30, -40, 40]).astype(dtype)
        for args in itertools.product(points, repeat=ufunc.nin):
            got = SCIPY_UFUNCS[name].kernel(*(constant(x, dtype) for x in args)).data  # it folds
            want = dtype.type(ufunc(*map(float, args)))
            np.testing.assert_allclose(got, want, 8 * limits.eps, limits.tiny, err_msg=str(args))


def test_xlogy_is_flat_in_y_at_zero_and_keeps_its_mixed_derivative():
    assert dg.grad(sp.xlogy, 1)(0.0, 0.0) == 0
    assert dg.grad(sp.xlogy, 0)(0.0, 2.0) == math.log(2)
    assert dg.grad(dg.grad(sp.xlogy, 1), 0)(0.0, 2.0) == 0.5


def test_a_probability_of_zero_leaves_the_gradient_of_an_entropy_finite():
    gradient = dg.grad(lambda z: sp.entr(sp.softmax(z)).sum())
    want = [*gradient(np.array([0.0, 1.0])), 0]
    np.testing.assert_allclose(gradient(np.array([0.0, 1.0, -1000.0])), want)
    assert dg.grad(sp.entr)(0.0) == math.inf


def test_a_parameter_with_no_derivative_is_refused():
    with pytest.raises(dg.UnsupportedError, match="gammainc has no derivative"):
        dg.grad(sp.gammainc)(2.0, 1.0)
    with pytest.raises(dg.UnsupportedError, match="wofz"):
        scipy_ufunc("wofz")(dg.ones(2))


def test_scipys_ufuncs_take_out_where_and_outer():
    x, out = dg.tensor([0.0, 1.0], requires_grad=True), dg.zeros(2)
    scipy_ufunc("expit")(x, out=out, where=np.array([True, False]))
    (out.sum() + scipy_ufunc("xlogy").outer(x, [1.0, math.e]).sum()).backward()
    np.testing.assert_allclose(x.grad, [1.25, 1])


def test_every_special_function_has_a_sample_and_scipys_name():
    assert set(map(scipy_ufunc, SCIPY_UFUNCS)) <= {sample.function for sample in SAMPLES}
    assert all(hasattr(scipy.special, name) for name in sp.__all__)
    assert pickle.loads(pickle.dumps(sp.erf)) is sp.erf


def test_scipy_is_imported_only_for_a_value_and_its_absence_is_explained():
    script = """
import sys, duckgrad
assert not {"scipy", "array_api_compat", "pandas"} & set(sys.modules)
sys.modules["scipy"] = None
duckgrad.special.erf(1.0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "duckgrad.special.erf needs SciPy" in done.stderr.splitlines()[-1]
