"""Special functions in the tails and at singular points. The samples cover the rest."""

import functools
import itertools
import math
import pickle
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import duckgrad as dg
from duckgrad.dispatch.libraries import SCIPY_RESULTS, SCIPY_UFUNCS
from duckgrad.kernels.expressions import constant
from duckgrad.primitives.special import scipy_ufunc
from tests.accuracy import rules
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
        (sp.ellipk, 0.0, 2, 9 * math.pi / 64),
        (sp.ellipe, 0.0, 1, -math.pi / 8),
        (sp.dawsn, 1e8, 2, 1e-24),
        (sp.spence, 1.0, 2, 1 / 2),
        (sp.zeta, 0.0, 1, -math.log(2 * math.pi) / 2),
        (lambda x: sp.lambertw(x).real, 0.0, 3, 9),
        (lambda x: sp.sici(x)[0], 0.0, 3, -1 / 3),
        (lambda x: sp.poch(x, 3), -1.0, 1, -1),
        (lambda x: sp.poch(x, 2), -3.0, 2, 2),
        (lambda n: sp.binom(n, 3), 2.0, 2, 1),
        (lambda x: sp.eval_legendre(4, x), 1.0, 1, 10),
        (lambda df: dg.grad(sp.stdtr, 1)(df, 0.0), 1.0, 1, (math.log(2) - 0.5) / math.pi),
        (lambda t: dg.grad(sp.stdtr, 0)(1.0, t), 0.0, 1, (math.log(2) - 0.5) / math.pi),
        (lambda t: sp.stdtr(math.inf, t), 1.0, 1, math.exp(-0.5) / math.sqrt(2 * math.pi)),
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
    with pytest.raises(dg.UnsupportedError, match="hyp2f1 has no derivative"):
        dg.grad(sp.hyp2f1)(2.0, 1.0, 1.5, 0.3)
    with pytest.raises(dg.UnsupportedError, match="order for complex numbers"):
        dg.grad(lambda order: sp.kv(order, 1j).real)(2.0)
    with pytest.raises(dg.UnsupportedError, match="struve"):
        scipy_ufunc("struve")(0, dg.tensor(1.0, requires_grad=True))


# Each needs slopes of the slopes that are computed on dual numbers, on both sides of a switch.
@pytest.mark.parametrize(
    ("f", "exact", "at"),
    [
        (sp.gammainc, rules.GAMMA.lower, (3.0, 2.0)),
        (sp.gammaincc, rules.GAMMA.upper, (3.0, 40.0)),
        (
            lambda a, b: sp.betainc(a, b, 0.25),
            lambda a, b: rules.BETA.lower(a, b, 0.25),
            (2.0, 1.0),
        ),
        (lambda a, x: sp.betainc(a, 3, x), lambda a, x: rules.BETA.lower(a, 3, x), (0.5, 0.95)),
        (sp.stdtr, rules.STUDENT.lower, (4.0, -3.0)),
        (sp.kv, mp.besselk, (0.25, 0.7)),
        (sp.iv, mp.besseli, (-1.5, 2.0)),
        (sp.jv, mp.besselj, (2.5, 1.0)),
        (sp.yv, mp.bessely, (-2.25, 7.0)),
        (sp.zeta, mp.zeta, (2.5, 0.5)),
        (sp.ellipkinc, mp.ellipf, (4.0, 0.0)),
        (
            lambda x, s: sp.voigt_profile(x, s, 0.5),
            lambda x, s: rules.voigt(x, s, 0.5),
            (30.0, 1.0),
        ),
    ],
)
def test_higher_derivatives_are_mpmaths(f, exact, at):
    for by in [(0, 0), (0, 1), (1, 0), (0, 0, 1)]:
        found = functools.reduce(dg.grad, by, f)(*at)
        with mp.workdps(30):
            want = mp.diff(exact, at, (by.count(0), by.count(1)))
        assert found == pytest.approx(float(want), rel=1e-11, abs=0), by


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("f", "ends"),
    [
        (sp.gammainc, [0, np.inf]),
        (sp.chdtrc, [0, np.inf]),
        (sp.stdtr, [-np.inf, 0, np.inf]),
        (lambda a, x: sp.betainc(a, 2 * a, x), [0, 1]),
        (lambda a, x: sp.fdtr(a, 2 * a, x), [0, np.inf]),
        (sp.gammaincinv, [0]),
        (sp.jv, [0]),
        (sp.iv, [0]),
    ],
)
@pytest.mark.parametrize("shape", [0.5, 1.0, 30.0])
def test_a_shape_has_no_effect_at_the_ends_of_the_range(f, ends, shape):
    gradient = dg.grad(lambda a: f(a, np.array(ends, float)).sum())
    assert gradient(shape) == dg.jit(gradient)(shape) == 0


@pytest.mark.parametrize("f", [sp.gammainc, sp.stdtr, sp.kv, sp.jv, sp.iv])
def test_many_elements_have_the_slopes_that_each_has_alone(f):
    shapes, x = np.random.default_rng(0).gamma(0.7, 8, (2, 9000)) + 0.1
    shapes[5] = np.nan
    together = dg.grad(lambda a: np.nansum(f(a, x)))(shapes)
    alone = [dg.grad(f)(*pair) for pair in zip(shapes[::900], x[::900])]
    np.testing.assert_allclose(together[::900], alone, 1e-11)
    assert together[5] == 0


def test_a_voigt_profile_has_the_slopes_of_its_two_limits():
    x, by_all = 12.0, dg.grad(sp.voigt_profile, (0, 1, 2))
    bell = math.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    np.testing.assert_allclose(by_all(x, 1.0, 0.0)[:2], [-x * bell, (x * x - 1) * bell], 1e-13)
    cauchy = np.array([-2 * x, 0, x * x - 1]) / (math.pi * (x * x + 1) ** 2)
    np.testing.assert_allclose(by_all(x, 0.0, 1.0), cauchy, 1e-14)


def test_a_ufunc_with_several_results_records_outside_a_transform():
    x, out = dg.tensor([0.5, 2.0], requires_grad=True), (dg.zeros(2), dg.zeros(2))
    scipy.special.sici(x, out=out)
    (out[0] + scipy.special.airy(x)[2]).sum().backward()
    at = x.detach().numpy()
    np.testing.assert_allclose(x.grad, np.sin(at) / at + scipy.special.airy(at)[3])


def test_scipys_ufuncs_take_out_where_and_outer():
    x, out = dg.tensor([0.0, 1.0], requires_grad=True), dg.zeros(2)
    scipy_ufunc("expit")(x, out=out, where=np.array([True, False]))
    (out.sum() + scipy_ufunc("xlogy").outer(x, [1.0, math.e]).sum()).backward()
    np.testing.assert_allclose(x.grad, [1.25, 1])


def test_every_special_function_has_a_sample_and_scipys_name():
    names = [name for name in (*SCIPY_UFUNCS, *SCIPY_RESULTS) if not name.startswith("_spherical")]
    assert set(map(scipy_ufunc, names)) <= {sample.function for sample in SAMPLES}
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
