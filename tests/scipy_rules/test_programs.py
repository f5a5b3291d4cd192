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
    "braycurtis canberra chebyshev cityblock correlation cosine euclidean minkowski".split(),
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
