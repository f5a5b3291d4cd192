"""Interpolators, built inside a transform or outside it."""

from functools import partial

import numpy as np
import pytest
from scipy import interpolate

import duckgrad as dg
from tests.oracles import assert_all_same, assert_same, numeric_gradient
from tests.samples.sample import between, signed

X = np.array([0.0, 0.7, 1.5, 2.1, 3.2, 4.0, 4.4])
Y = np.append(signed(6), signed(6)[0])
KINDS = ["linear", "nearest", "nearest-up", "previous", "next", "zero", "slinear", "quadratic", 3]
CONDITIONS = ["not-a-knot", "natural", "clamped", "periodic"]
MAKERS = [
    *(partial(interpolate.interp1d, kind=kind, bounds_error=False) for kind in KINDS),
    *(partial(interpolate.CubicSpline, bc_type=ends) for ends in CONDITIONS),
    *(partial(interpolate.make_interp_spline, bc_type=ends) for ends in CONDITIONS),
    *(partial(interpolate.make_interp_spline, k=k, bc_type="periodic") for k in (0, 1, 2, 4, 5)),
    *(partial(interpolate.InterpolatedUnivariateSpline, k=k, ext=k % 4) for k in (1, 3, 4)),
    interpolate.PchipInterpolator,
    interpolate.Akima1DInterpolator,
]


@pytest.mark.parametrize("make", MAKERS)
def test_values_at_knots_and_beyond_the_ends_are_scipys(make):
    def f(y, points):
        return make(X, np.append(y, y[0]))(points)

    def loss(y):
        return np.nansum(f(y, points) ** 2)

    points = np.concatenate([X, between(-2, 7, 9)])
    assert_same(dg.vmap(f)(Y[None, :-1], points[None])[0], f(Y[:-1], points))
    assert_same(dg.grad(loss)(Y[:-1]), numeric_gradient(loss, Y[:-1]), 1e-6)


@pytest.mark.parametrize("make", [interpolate.CubicSpline, interpolate.make_interp_spline])
@pytest.mark.parametrize("extrapolate", [True, False, "periodic"])
def test_integrals_are_scipys_for_any_limits(make, extrapolate):
    spline, limits = make(X, Y), np.array([[0.2, 4.0], [3.0, 0.0], [-6.0, 1.0], [9.0, 2.0]])
    found = dg.vmap(lambda ab: spline.integrate(*ab, extrapolate))(limits)
    assert_same(found, np.array([spline.integrate(*ab, extrapolate) for ab in limits]))


def test_a_line_has_its_whole_slope_at_its_ends():
    line = interpolate.interp1d([0.0, 1, 2], [0.0, 2, 8])
    assert_same(dg.grad(lambda x: line(x).sum())(np.arange(3.0)), np.array([2.0, 4, 6]))


def test_breakpoints_may_descend():
    pieces, points = interpolate.PPoly(signed(3, 6), X[::-1]), np.append(X, [-1, 2, 5])
    values, slopes = dg.vmap(dg.value_and_grad(lambda x: pieces(x)))(points)
    assert_all_same([values, slopes], [pieces(points), pieces(points, 1)])


def on_a_line(x, y):
    return interpolate.RegularGridInterpolator([x], y)


OUTSIDE = [interpolate.interp1d, interpolate.CubicSpline, interpolate.make_interp_spline]


@pytest.mark.parametrize("make", [*OUTSIDE, interpolate.InterpolatedUnivariateSpline, on_a_line])
def test_a_spline_from_outside_compiles_into_a_native_loop(make, capsys):
    spline = make(X, Y)

    def f(rate):
        level = 2.0
        for _ in range(300):
            level = level + 0.001 * rate * np.sum(spline(np.array([level])))
        return level

    compiled = dg.jit(dg.value_and_grad(f))
    for rate in (0.5, -0.9):
        assert_all_same(compiled(rate), [f(rate), numeric_gradient(f, rate)], 1e-6)
    compiled.explain(0.5)
    report = capsys.readouterr().out.splitlines()
    assert report[-1].endswith("native.")
    assert all(line.endswith(": native") for line in report if ". call " in line)


@pytest.mark.parametrize("n", [7, 700])
@pytest.mark.parametrize(("make", "field"), list(zip(OUTSIDE, "ycc")))
def test_a_compiled_call_sees_changes_to_a_spline(make, field, n):
    spline, points = make(np.linspace(0, 4, n), signed(n)), between(0, 4, 3)
    compiled = dg.jit(lambda x: spline(x))
    compiled(points)
    getattr(spline, field)[...] += 1
    assert_same(compiled(points), spline(points))
    setattr(spline, field, 2 * getattr(spline, field))
    assert_same(compiled(points), spline(points))


@pytest.mark.parametrize("make", [interpolate.interp1d, on_a_line])
def test_a_point_out_of_bounds_raises_in_a_compiled_call(make):
    table = make(X, Y)
    compiled = dg.jit(lambda x: table(x))
    compiled(np.ones(2))
    with pytest.raises(ValueError, match=r"interpolation range|out of bounds"):
        compiled(np.array([1.0, 9.0]))


@pytest.mark.parametrize("method", ["linear", "nearest", "cubic", "pchip", "cubic_legacy"])
def test_a_grid_has_the_gradient_by_values_and_points(method):
    def loss(values, points, method=method):
        grid = interpolate.RegularGridInterpolator((X[:4], X[:5]), values, method, False)
        return np.nansum(grid((points[0], points[1, :, None])) ** 2)

    values, points = signed(4, 5), np.array([[0.3, 1.9, 7.0], [2.8, 0.4, -1.0]])
    # SciPy fits its cubic by iteration, and the legacy method gives the same spline exactly.
    exact = partial(loss, method="cubic_legacy" if method == "cubic" else method)
    value, (by_values, by_points) = dg.value_and_grad(lambda both: loss(*both))([values, points])
    assert_same(value, exact(values, points))
    assert_same(by_values, numeric_gradient(lambda v: exact(v, points), values), 1e-6)
    assert_same(by_points, numeric_gradient(lambda p: exact(values, p), points), 1e-6)


def test_flat_data_gives_pchip_a_finite_gradient():
    def loss(y):
        return interpolate.PchipInterpolator(X, y)(X).sum()

    assert_same(dg.grad(loss)(np.array([0.0, 0, 0, 1, 1, 2, 2])), np.ones(7))


@pytest.mark.parametrize(
    ("f", "named"),
    [
        (lambda y: interpolate.UnivariateSpline(X, y)(1.0), "smoothing"),
        (lambda y: interpolate.splrep(X, y, per=1)[1][0], "per"),
        (lambda y: interpolate.interpn((X, X), np.outer(y, y), (1, 1), "splinef2d"), "splinef2d"),
    ],
)
def test_an_option_with_no_rule_is_named(f, named):
    with pytest.raises(dg.UnsupportedError, match=named):
        dg.grad(f)(Y)
