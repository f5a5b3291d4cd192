"""Every method of the usual distributions, with gaps, at special parameters and when compiled."""

import numpy as np
import pytest
from scipy import stats

import duckgrad as dg
from tests.oracles import assert_same
from tests.samples.sample import signed
from tests.scipy_rules.samples.stats import CONTINUOUS, DISCRETE
from tests.scipy_rules.test_spatial import MODES, assert_slopes

SHARED = ["cdf", "logcdf", "sf", "logsf", "ppf", "isf"]
LEVELS = np.array([0.13, 0.42, 0.93])
ODD = np.array([-np.inf, -3, -0.4, 0, 0.5, 1, 2, 7, 40, np.inf, np.nan])
SPECIAL = [("genextreme", (0.0,)), ("genpareto", (0.0,)), ("skewnorm", (0.0,))]
SPECIAL += [("genextreme", (-0.3,)), ("genpareto", (-0.3,)), ("truncnorm", (9.0, 12.0))]


def followed(f, *args):
    """The value of `f` when its operands record."""
    return dg.vjp(f, *(np.asarray(arg, float) for arg in args))[0]


@pytest.mark.parametrize(("name", "shapes"), [*CONTINUOUS.items(), *SPECIAL])
def test_slopes_of_continuous_methods(name, shapes):
    dist = getattr(stats, name)
    for method in ["pdf", "logpdf", *SHARED]:
        x = LEVELS if method in ("ppf", "isf") else dist.ppf(LEVELS, *shapes, 0.2, 1.3)
        assert_slopes(
            lambda p, method=method, x=x: getattr(dist, method)(x * p[0], *p[1:]) @ [1, 2, 3],
            np.array([1, *shapes, 0.2, 1.3]),
        )


@pytest.mark.parametrize("name", DISCRETE)
def test_slopes_of_discrete_methods(name):
    dist, (counts, shapes) = getattr(stats, name), DISCRETE[name]
    k = np.array([0] if name == "bernoulli" else [1, 2, 5])
    for method in ["pmf", "logpmf", *SHARED]:
        f, x = getattr(dist, method), LEVELS if method in ("ppf", "isf") else k
        assert_slopes(lambda p, f=f, x=x: p[0] * f(x, *counts, *p).sum(), np.array(shapes))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*CONTINUOUS, *DISCRETE])
def test_values_outside_the_support_and_for_bad_parameters(name):
    is_discrete = name in DISCRETE
    shapes = sum(DISCRETE[name], ()) if is_discrete else (*CONTINUOUS[name], 0, 1)
    parameters = [*shapes[:-1], np.array([[shapes[-1]], [-1], [np.nan]])]
    for method in (["pmf", "logpmf"] if is_discrete else ["pdf", "logpdf"]) + SHARED:
        f = getattr(getattr(stats, name), method)
        want = np.array([[f(x, *shapes[:-1], last) for x in ODD] for last in parameters[-1][:, 0]])
        found = followed(f, ODD, *parameters)
        known = np.isfinite(ODD) | ~np.isnan(want)  # SciPy's formulas may fail at infinity
        if is_discrete and method == "logcdf":
            known[1:] = False  # SciPy gives 0 above the support even for bad parameters
        np.testing.assert_allclose(found[known], want[known], 1e-9, 1e-15, err_msg=method)


@MODES
@pytest.mark.parametrize(
    "density",
    [
        lambda x, p: stats.gamma.logpdf(x, p[0], scale=p[1]),
        lambda x, p: stats.t(p[0], scale=p[1]).logcdf(x),
        lambda x, p: stats.beta.ppf(x / 10, *p),
        lambda x, p: stats.nbinom.pmf(x, *p),
        lambda x, p: stats.multivariate_normal.logpdf(np.c_[x, x], p, np.diag(p)),
    ],
)
def test_gaps_in_the_data_leave_the_gradient_clean(density, mode):
    p, data = np.array([2.3, 0.6]), np.array([1, np.nan, 3, 4])
    found = mode(dg.grad(lambda p: np.nansum(density(data, p))))(p)
    assert_same(found, dg.grad(lambda p: density(data[[0, 2, 3]], p).sum())(p))


@pytest.mark.filterwarnings("ignore")
def test_a_bad_parameter_has_a_nan_slope():
    assert np.isnan(dg.grad(lambda scale: stats.norm.pdf(1.0, 0, scale))(-1.0))


def test_infinite_limits_leave_the_gradient_clean():
    def loss(p):
        censored = np.diff(stats.lognorm.cdf([0, 1, np.inf], p[1], scale=p[0]))
        bounds = (np.array([0, np.inf]) - p[0]) / p[1]
        cut = stats.truncnorm(*bounds, *p)
        return np.log(censored).sum() + cut.logpdf(0.5) + cut.ppf(0.3) + cut.sf(2)

    assert_slopes(loss, p := np.array([0.7, 1.2]))
    assert_same(dg.jvp(loss, (p,), (p,))[1], dg.grad(loss)(p) @ p)


@pytest.mark.parametrize(("name", "want"), [("cauchy", -2.0), ("logistic", -0.5)])
def test_a_smooth_density_has_its_curvature_at_its_centre(name, want):
    assert_same(dg.hessian(getattr(stats, name).logpdf)(0.0), np.float64(want))


@pytest.mark.parametrize("name", ["gennorm", "dgamma", "dweibull", "genlogistic"])
@pytest.mark.parametrize("method", ["cdf", "sf", "logpdf"])
def test_a_formula_in_two_halves_has_its_slope_where_they_meet(name, method):
    f, x = getattr(getattr(stats, name), method), np.array([-1, 0, 0.5])
    if method == "logpdf" and name[0] == "d":
        x = x[::2]  # the density has a pole or a zero at 0
    assert_slopes(lambda p: f(x, p[0], p[1]).sum(), np.array([1.0 if name[0] == "d" else 2.0, 0]))


def test_a_shape_that_scipy_singles_out_is_refused_there():
    assert_slopes(lambda p: stats.pearson3.cdf(0.4, *p), np.array([0.3, 0.1]))
    with pytest.raises(dg.UnsupportedError, match="pearson3"):
        dg.grad(lambda skew: stats.pearson3.cdf(0.4, skew))(0.0)


def test_a_probability_has_its_slope_at_the_end_of_its_range():
    assert_same(
        dg.jacobian(lambda p: stats.binom.pmf([0, 1, 2], 5, p))(0.0), np.array([-5.0, 5, 0])
    )
    assert_same(dg.jacobian(lambda mu: stats.poisson.pmf([0, 1], mu))(0.0), np.array([-1.0, 1]))


@pytest.mark.parametrize("method", ["pdf", "logpdf", *SHARED])
def test_the_noncentral_chi_square_refuses_only_its_degrees_of_freedom(method):
    f = getattr(stats.ncx2, method)
    assert_slopes(lambda p: f(p[0], 1.5, p[1]), np.array([0.7, 1.2]))
    with pytest.raises(dg.UnsupportedError, match="shape parameter"):
        dg.grad(lambda df: f(0.7, df, 1.2))(1.5)


class Power(stats.rv_continuous):
    factor = 1.0

    def _pdf(self, x, a):
        return self.factor * a * x ** (self.factor * a - 1)

    def _cdf(self, x, a):
        return x ** (self.factor * a)


@MODES
def test_a_users_distribution_may_hold_a_gradient(mode):
    dist = Power(a=0, b=1)

    def loss(p):
        dist.factor = p[0]
        return dist.logpdf(0.3, p[1]) + dist.logsf(0.4, 2)

    assert_slopes(loss, np.array([0.7, 1.2]), mode)


def test_a_users_distribution_gets_its_quantile_from_its_cdf():
    dist, p = Power(a=0, b=1), np.array([0.3, 2.5])

    def quantiles(p):
        dist.factor = 2.0
        first = dist.ppf(*p)
        dist.factor = 1.0
        return first + dist.isf(*p)

    want = dg.hessian(lambda p: p[0] ** (0.5 / p[1]) + (1 - p[0]) ** (1 / p[1]))(p)
    assert_same(dg.hessian(quantiles)(p), want, 1e-9)
    with pytest.warns(dg.JitWarning, match="ppf"):
        assert_same(dg.jit(quantiles)(p), quantiles(p))


def test_a_compiled_call_sees_changed_parameters_and_data():
    data, centre = signed(5), np.array([0.5])
    held = {"prior": stats.norm(centre, 2)}

    def loss(s):
        return (
            stats.t.logpdf(data, 3, scale=s).sum()
            + held["prior"].logpdf(s)[0] * held["prior"].cdf(1)[0]
        )

    compiled = dg.jit(loss)
    for k in range(4):
        data[k], centre[0] = 3, k
        assert_same(compiled(1.5), loss(1.5))
        held["prior"] = stats.laplace(centre, k + 1)


@pytest.mark.filterwarnings("ignore::duckgrad.JitWarning")
def test_a_compiled_call_draws_anew():
    compiled = dg.jit(lambda x: x + stats.norm(0, 1).rvs())
    assert len({float(compiled(0.0)) for _ in range(4)}) == 4


@MODES
@pytest.mark.parametrize("name", ["norm", "gamma", "beta", "lognorm", "t"])
def test_moments_and_intervals(name, mode):
    def loss(p):
        dist = getattr(stats, name)(*p)
        return dist.mean() + dist.std() + dist.median() + dist.interval(0.9)[1] + dist.entropy()

    assert_slopes(loss, np.array([*CONTINUOUS[name], 0.2, 1.3]), mode)


@MODES
def test_a_covariance_is_checked_as_scipy_does(mode):
    f = mode(dg.grad(lambda cov: stats.multivariate_normal.logpdf([1.0, 2], cov=cov)))
    f(np.eye(2))
    with pytest.raises(np.linalg.LinAlgError, match="allow_singular"):
        f(np.ones((2, 2)))
    with pytest.raises(ValueError, match="semidefinite"):
        f(np.diag([1.0, -1]))
    with pytest.raises(ValueError, match="infs or NaNs"):
        f(np.diag([1.0, np.nan]))


@pytest.mark.filterwarnings("ignore")
def test_a_singular_normal_has_no_density_off_its_plane():
    def density(cov):
        return stats.multivariate_normal.pdf([[1.0, 1], [1, 2]], cov=cov, allow_singular=True)

    compiled = dg.jit(density)
    for cov in (np.eye(2), np.ones((2, 2)), np.zeros((2, 2))):
        assert_same(compiled(cov), density(cov))


@MODES
@pytest.mark.parametrize("form", ["from_cholesky", "from_precision", "from_diagonal"])
def test_a_covariance_object_keeps_its_gradient(form, mode):
    def loss(p):
        given = p if form == "from_diagonal" else np.diag(p) + 0.1 * p[0] * np.tri(2)
        given = given + given.T if form == "from_precision" else given
        return stats.multivariate_normal([0, 1], getattr(stats.Covariance, form)(given)).logpdf(
            [1, 2]
        )

    assert_slopes(loss, np.array([0.7, 1.2]), mode)


@MODES
def test_the_dirichlet_checks_its_point(mode):
    with pytest.raises(ValueError, match="simplex"):
        mode(dg.grad(lambda alpha: stats.dirichlet.logpdf([0.3, 0.3], alpha)))(np.ones(2))


def test_the_multivariate_cdf_is_refused():
    with pytest.raises(dg.UnsupportedError, match="cdf"):
        dg.grad(lambda x: stats.multivariate_normal.cdf(x, cov=np.eye(2)))(np.ones(2))
