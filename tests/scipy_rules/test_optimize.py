"""Solvers are differentiated by their solution, whatever their function closes over."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import duckgrad as dg
from tests.oracles import numeric_gradient

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=["eager", "jit"])
def run(request):
    return dg.jit if request.param == "jit" else lambda f: f


WARM = {
    "newton": lambda a: optimize.newton(lambda x: x * x - a, 2.0),
    "fsolve": lambda a: optimize.fsolve(lambda x: x * x - a, 2.0)[0],
    "fixed_point": lambda a: optimize.fixed_point(lambda x: (x + a / x) / 2, 2.0),
    "minimize": lambda a: optimize.minimize(lambda x: x[0] ** 3 / 3 - a * x[0], [2.0]).x[0],
    "pair": lambda a: optimize.minimize(
        lambda x: (x[0] ** 3 / 3 - a * x[0], x * x - a), [2.0], jac=True
    ).x[0],
    "our gradient": lambda a: optimize.minimize(
        f := lambda x: x[0] ** 3 / 3 - a * x[0],
        [2.0],
        method="trust-ncg",
        jac=dg.grad(f),
        hessp=dg.hvp(f),
    ).x[0],
    "least_squares": lambda a: optimize.least_squares(lambda x: x * x - a, 2.0).x[0],
    "nested": lambda a: optimize.brentq(
        lambda x: optimize.brentq(lambda y: y - x * x, 0, 99) - a, 0, 9
    ),
}


@pytest.mark.parametrize("root", WARM.values(), ids=WARM)
def test_a_warm_start_has_the_true_derivative(run, root):
    assert_allclose(run(dg.value_and_grad(root))(4.0), (2, 0.25))
    assert_allclose(run(dg.hessian(root))(4.0), -1 / 32)


def test_the_closure_counts_as_it_stood_at_the_solve(run):
    def f(p):
        total, level = 0.0, np.zeros(1)
        for k in range(3):
            level[0], power = p[k], k + 2
            total += optimize.brentq(lambda x: x**power - level[0] if x > 0.1 else x - 9, 0, 9)  # noqa: B023
        level[0] = 0
        return total

    p = np.array([2.0, 3.0, 4.0])
    assert_allclose(run(dg.grad(f))(p), numeric_gradient(f, p), 1e-5)


def test_a_compiled_solve_sees_an_edit_of_its_data():
    data = np.array([1.0, 2.0])
    f = dg.jit(dg.grad(lambda a: optimize.brentq(lambda x: x * data.sum() - a, 0, 9)))
    assert_allclose(f(1.0), 1 / 3)
    data[0] = 2
    assert_allclose(f(1.0), 1 / 4)


def test_a_function_with_effects_is_called_as_the_plain_solver_calls_it():
    calls, visits = [0], []

    def root(a):
        def excess(x):
            calls[0] += 1
            return x * x - a

        return optimize.root(
            excess, [1.0], method="broyden1", tol=1e-12, callback=lambda x, f: visits.append(x)
        ).x[0]

    root(4.0)
    plain = calls[0], len(visits)
    assert_allclose(dg.grad(root)(4.0), 0.25)
    assert (calls[0], len(visits)) == (2 * plain[0], 2 * plain[1])
    with pytest.warns(dg.JitWarning):
        assert_allclose(dg.jit(dg.grad(root))(4.0), 0.25)


def test_a_function_that_reads_values_is_traced_at_the_solution():
    def root(a):
        return optimize.brentq(lambda x: {0: x, 1: x * x, 2: x**3}[int(x)] - a, 0, 2.9)

    assert_allclose(dg.grad(root)(2.25), 1 / 3)


def test_results_are_scipys_own():
    def solve(a):
        found = optimize.minimize(lambda x: np.sum((x - a) ** 4 + x**2), [0.0, 1.0])
        seen.append((type(found), found.nit, found.message))
        return found

    seen = []
    plain = solve(1.5)
    assert_allclose(dg.value_and_grad(lambda a: solve(a).fun)(1.5)[0], plain.fun)
    assert seen[0] == seen[1]
    with pytest.raises(dg.UnsupportedError, match="hess_inv"):
        dg.grad(lambda a: solve(a).hess_inv.sum())(1.5)
    with pytest.raises(dg.UnsupportedError, match="hess_inv"):
        dg.jvp(lambda a: solve(a).hess_inv.sum(), (1.5,), (1.0,))
    assert_allclose(dg.jvp(lambda a: solve(a).x, (1.5,), (1.0,))[0], plain.x)


def test_jit_leaves_a_field_that_it_lacks_to_the_plain_call():
    def f(a):
        found = optimize.root(lambda x: x * x - a, [1.0])
        if not found.success:
            raise RuntimeError(found.message)
        return found

    assert_allclose(dg.jit(dg.grad(lambda a: f(a).x[0]))(4.0), 0.25)
    with pytest.warns(dg.JitWarning, match="message"):
        assert dg.jit(lambda a: f(a).message)(4.0) == f(4.0).message


def test_errors_are_scipys_own(run):
    with pytest.raises(ValueError, match="different signs"):
        run(dg.grad(lambda a: optimize.brentq(lambda x: x * x + a, 0, 1)))(1.0)


def test_a_solve_that_has_not_converged_warns(run):
    def f(a):
        return optimize.minimize(lambda x: np.cosh(x[0] - a), [5.0], options={"maxiter": 1}).x[0]

    with pytest.warns(dg.ConvergenceWarning):
        run(dg.grad(f))(0.0)


def test_constraints_are_refused_only_if_a_derivative_needs_them():
    def f(a):
        above = {"type": "ineq", "fun": lambda x: x[0] - 1}
        return optimize.minimize(lambda x: (x[0] - a) ** 2, [3.0], constraints=above).x[0]

    with pytest.raises(dg.UnsupportedError, match="constraints"):
        dg.grad(f)(0.0)
    assert_allclose(dg.grad(lambda a: a * f(0.0))(2.0), 1)


def test_gaps_in_an_inner_fit(run):
    y = np.array([1.0, np.nan, 4.0])

    def fitted(y):
        return optimize.minimize(lambda m: np.nansum((m - y) ** 2), [0.0]).x[0]

    assert_allclose(run(dg.grad(fitted))(y), [0.5, 0, 0.5])


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, 9)])
def test_curve_fit_by_its_data(bounds):
    t = np.linspace(0, 2, 6)

    def fit(y):
        best, covariance = optimize.curve_fit(
            lambda t, a, b: a * np.exp(-b * t),
            t,
            y,
            bounds=bounds,
            xtol=1e-14,
            ftol=1e-14,
            gtol=1e-14,
        )
        return best[1] + np.sqrt(covariance[0, 0])

    y = np.exp(-t) + np.cos(9 * t) / 30
    assert_allclose(dg.grad(fit)(y), numeric_gradient(fit, y, 1e-4), atol=1e-3)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: optimize.brentq(lambda x: np.where(x > a, 1.0, -1.0) + x / 9, 0, 3),
        lambda a: optimize.minimize_scalar(lambda x: (x - a) ** 2 + 9 * abs(x)).x,
        lambda a: optimize.minimize_scalar(lambda x: np.maximum(a * x, 1 - x)).fun,
    ],
)
def test_a_solution_at_a_jump_or_a_kink_warns(run, f):
    with pytest.warns(dg.ConvergenceWarning, match="kink"):
        run(dg.grad(f))(1.3)
    with pytest.warns(dg.ConvergenceWarning, match="kink"):
        run(lambda a: dg.jvp(f, (a,), (1.0,)))(1.3)


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, 9)])
def test_curve_fit_compiles(bounds):
    t = np.linspace(1, 2, 6)
    slope = dg.jit(
        dg.grad(lambda y: optimize.curve_fit(lambda t, a: a * a * t, t, y, bounds=bounds)[0][0])
    )
    for y in (t + np.cos(9 * t) / 30, 3 * t + np.sin(9 * t) / 30):
        assert_allclose(slope(y), t / (2 * np.sqrt((t @ y) * (t @ t))), 1e-5)


def test_options_may_be_arrays_that_a_trace_follows():
    def f(a):
        box = optimize.Bounds(0, a)
        x = optimize.minimize(lambda x: (x[0] - 9) ** 2, [0.0], bounds=box).x
        return optimize.least_squares(lambda y: y * y - x, [1.0], x_scale=np.ones(1)).x[0]

    assert_allclose(dg.jit(dg.grad(f))(4.0), 0.25, 1e-6)


@pytest.mark.parametrize("has", [lambda r: "nit" in r, lambda r: r.get("nit") is not None])
def test_a_compiled_result_does_not_deny_a_field(has):
    def f(a):
        return a * has(optimize.minimize(lambda x: (x[0] - a) ** 2, [0.0]))

    with pytest.warns(dg.JitWarning, match="nit"):
        assert dg.jit(f)(2.0) == 2
