import numpy as np
import pytest
from scipy import integrate, optimize

import duckgrad as dg

pytestmark = pytest.mark.parametrize("wrap", [lambda f: f, dg.jit], ids=["eager", "jit"])
T = np.linspace(0, 3, 20)
TRUTH = np.array([2.0, 0.7])
Y = np.where(np.arange(20) % 6 == 1, np.nan, TRUTH[0] * np.exp(-TRUTH[1] * T))


def model(t, p):
    return p[0] * np.exp(-p[1] * t)


def loss(p, y):
    return np.nansum((model(T, p) - y) ** 2)


@pytest.mark.parametrize(
    ("method", "extra"),
    [
        ("BFGS", {}),
        ("L-BFGS-B", {}),
        ("trust-exact", {"hess": dg.hessian}),
        ("Newton-CG", {"hessp": dg.hvp}),
        ("trust-constr", {"hessp": dg.hvp}),
    ],
)
def test_minimize(wrap, method, extra):
    second = {key: wrap(transform(loss)) for key, transform in extra.items()}
    fit = optimize.minimize(wrap(dg.value_and_grad(loss)), [1, 1], (Y,), method, True, **second)
    np.testing.assert_allclose(fit.x, TRUTH, 1e-4)


def test_least_squares(wrap):
    def residuals(p):
        return np.where(np.isnan(Y), 0, model(T, p) - Y)

    fit = optimize.least_squares(residuals, [1, 1], wrap(dg.jacobian(residuals)))
    np.testing.assert_allclose(fit.x, TRUTH, 1e-6)


def test_curve_fit(wrap):
    jacobian = wrap(dg.jacobian(model, 1))
    p, _ = optimize.curve_fit(
        lambda t, *p: model(t, p),
        T,
        Y,
        [1.0, 1.0],
        jac=lambda t, *p: jacobian(t, np.array(p)),
        nan_policy="omit",
    )
    np.testing.assert_allclose(p, TRUTH, 1e-6)


@pytest.mark.parametrize("method", ["Radau", "BDF"])
def test_solve_ivp(wrap, method):
    def rates(t, y, k):
        return np.stack([-k * (y[0] - y[1]), -(y[1] ** 2)])

    jacobian = wrap(dg.jacobian(rates, 1))
    found = integrate.solve_ivp(rates, (0, 1), [1, 1], method, args=(1e4,), jac=jacobian, rtol=1e-6)
    assert found.njev
    np.testing.assert_allclose(found.y[:, -1], 0.5, 1e-3)
