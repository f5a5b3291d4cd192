"""Uses of SciPy that meet gaps, special points, or code with no derivative."""

import numpy as np
import pytest
from scipy import interpolate, signal, sparse, stats
from scipy.sparse import csgraph
from scipy.spatial import distance

import duckgrad as dg
from tests.oracles import assert_same
from tests.samples.sample import positive, signed
from tests.scipy_rules.test_spatial import MODES, assert_slopes

P = np.array([0.75, 1.3, 0.4])
NODES, VALUES = np.linspace(0, 1, 5), signed(5)
GAPPED = signed(6, 6)
GAPPED[0, 4] = np.nan
WEIGHTS = positive(4, 4)


def filtered(p):
    return np.sum(signal.lfilter(p[:2], [1, -p[2]], GAPPED[0])[:4] ** 2)


def blurred(p):
    return np.nansum(signal.convolve2d(GAPPED * p[0], np.outer(p, p), "same") ** 2)


@pytest.mark.parametrize("f", [filtered, blurred])
def test_second_derivatives_of_filters_pass_a_gap(f):
    slopes = [dg.grad(f)(P + step) - dg.grad(f)(P - step) for step in 1e-6 * np.eye(3)]
    assert_same(dg.hessian(f)(P), np.array(slopes) / 2e-6, 1e-6)


@pytest.mark.parametrize(
    "metric",
    [
        "braycurtis",
        "canberra",
        "chebyshev",
        "cityblock",
        "correlation",
        "cosine",
        "euclidean",
        "minkowski",
    ],
)
@pytest.mark.parametrize("w", [None, np.array([1, 0, 2.0]), np.array([0, 1, 2.0])])
def test_distances_treat_a_gap_as_scipy_does(metric, w):
    def f(x):
        return distance.pdist(x, metric, w=w)

    assert_same(dg.vjp(f, GAPPED[:, 3:])[0], f(GAPPED[:, 3:]))


@MODES
@pytest.mark.parametrize("kind", ["BarycentricInterpolator", "FloaterHormannInterpolator", "AAA"])
def test_a_barycentric_curve_has_its_slope_at_a_node(kind, mode):
    curve = getattr(interpolate, kind)(NODES, 1 / (2 + NODES**2))
    assert_slopes(lambda x: curve(x).sum() + curve(x[1]), np.append(NODES, 0.3), mode)


def test_a_barycentric_polynomial_follows_its_nodes_and_values():
    def f(p):
        curve = interpolate.BarycentricInterpolator(NODES * p[0], VALUES * p[1], rng=0)
        return curve(p[0] / 2 + p[2] - 0.4) + curve.derivative(p[0])

    assert_slopes(f, P)


@MODES
@pytest.mark.parametrize("name", ["geninvgauss", "genhyperbolic"])
def test_distributions_that_integrate_a_compiled_density(name, mode):
    dist = getattr(stats, name)
    n = dist.numargs

    def f(p):
        return dist.logpdf(p[0], *p[:n]) + dist.logsf(p[0], *P[:n], scale=p[1])

    assert_slopes(f, P, mode)
    with pytest.raises(dg.UnsupportedError, match=f"{name}.cdf .* a shape parameter"):
        dg.grad(lambda p: dist.cdf(1.0, *p[:n]))(P)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.lil_array, np.asarray])
@pytest.mark.parametrize("name", ["dijkstra", "connected_components"])
def test_a_graph_routine_names_itself(name, form):
    with pytest.raises(dg.GradientLostError, match=f"csgraph.{name} has no derivative"):
        dg.grad(lambda w: getattr(csgraph, name)(form(w))[0].sum())(WEIGHTS)


@pytest.mark.filterwarnings("ignore::duckgrad.JitWarning")
@MODES
def test_a_graph_of_constant_weights_is_searched(mode):
    def f(w):
        return csgraph.dijkstra(sparse.csr_array(dg.stop_gradient(w)))[0] @ w[0]

    compiled = mode(dg.grad(f))
    for w in (WEIGHTS, WEIGHTS**2):
        assert_same(compiled(w)[0], csgraph.dijkstra(w)[0])


POSITIVE = positive(6, 2)
AT_ZERO = {
    "boxcox_llf": lambda z: stats.boxcox_llf(z[0], POSITIVE + z[1]).sum(),
    "boxcox_llf far out": lambda z: stats.boxcox_llf(z[0] - 400, 1e3 * POSITIVE[:, 0]) / 1e3,
    "yeojohnson": lambda z: stats.yeojohnson(VALUES, z[0]) @ stats.yeojohnson(-VALUES, 2 + z[1]),
    "yeojohnson by x": lambda z: stats.yeojohnson(z, 0.5).sum(),
    "genextreme": lambda z: stats.genextreme.rvs(z[0], random_state=1),
    "lsim": lambda z: signal.lsim(([1], [1, 1, 1]), z, NODES)[1].sum(),
}


@pytest.mark.parametrize("name", AT_ZERO)
def test_slopes_where_scipy_takes_a_short_cut(name):
    for z in (np.zeros(5), NODES + 0.1):
        assert_slopes(AT_ZERO[name], z)


@MODES
@pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients", "ignore::duckgrad.JitWarning")
@pytest.mark.parametrize(
    "f",
    [
        lambda z: signal.tf2ss([z, 1], [1, 1, 1])[2].sum(),
        lambda z: signal.bilinear([z, 1], [1, 1, 1])[0][0],
        lambda z: signal.chirp(NODES, 1.0, 1, 1 + z, "logarithmic").sum(),
        lambda z: stats.genextreme.mean(z),
        lambda z: interpolate.lagrange(NODES[:3], [1, z, 2])(0.3),
    ],
)
def test_a_short_cut_that_loses_a_slope_warns(f, mode, recwarn):
    slope = mode(dg.grad(lambda z: f(z) + z))
    slope(np.array(0.1))
    assert not any("leaves out" in str(each.message) for each in recwarn)
    with pytest.warns(dg.GradientLostWarning, match="leaves out a derivative"):
        slope(np.array(0.0))


@pytest.mark.parametrize("run", [dg.jit, lambda f: f])
def test_an_invalid_scale_behind_nansum_is_no_minimum(run):
    y = np.array([0.5, np.nan, 1.5])
    slope = run(dg.grad(lambda p: np.nansum(stats.norm.logpdf(y, *p))))
    assert not slope(np.array([1.0, 0.5])).any()
    with pytest.warns(dg.FalseZeroWarning):
        slope(np.array([1.0, -0.5]))
