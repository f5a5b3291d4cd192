import inspect

import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X = np.array([4.0, 1.0, -9.0, -2.0])


def report(f, *args, masked=False):
    with pytest.raises(dg.NonFiniteError) as caught, dg.find_nans(masked=masked):
        f(*args)
    return str(caught.value)


def line_of(f, offset):
    return f"test_nans.py, line {inspect.getsourcelines(f)[1] + offset}"


def written(y):
    u = np.zeros_like(y)
    u[:] = y[::-1]
    u[1] = 0
    return u


ROUTES = {
    "slice": lambda y: y[3:],
    "where": lambda y: np.where(np.arange(4) == 2, 0, y),
    "write": written,
    "gather": lambda y: y[[0, 3]],
    "matmul": lambda y: (np.ones((2, 1)) @ y[None])[:, 3],
    "max": lambda y: np.max(y.reshape(2, 2), axis=0)[1],
    "cumsum": lambda y: np.cumsum(y[::-1])[0],
    "join": lambda y: np.concatenate([y, 2 * y])[7],
}


@pytest.mark.parametrize("wrap", [lambda f: f, dg.jit])
@pytest.mark.parametrize("route", ROUTES)
def test_the_nan_that_gets_through_is_reported_not_the_masked_one(route, wrap):
    def f(x):
        y = np.log(x)
        return np.sum(ROUTES[route](y))

    text = report(wrap(dg.grad(f)), X)
    assert f"log ({line_of(f, 1)}) in the forward pass at element [3]: log(-2.0) = nan" in text


@pytest.mark.parametrize(
    ("run", "stage"),
    [
        (lambda f, x: dg.grad(f)(x), "backward"),
        (lambda f, x: dg.vmap(dg.grad(f))(x[None]), "backward"),
        (lambda f, x: f(dg.tensor(x, requires_grad=True)).backward(), "backward"),
        (lambda f, x: dg.jvp(f, (x,), (np.ones(4),)), "tangent"),
        (lambda f, x: dg.hessian(f)(x), "backward"),
    ],
)
def test_an_infinite_slope_is_blamed_on_the_differentiated_line(run, stage):
    def f(x):
        y = np.sqrt(x[1:] + 9)
        return np.sum(y * 3)

    text = report(run, f, X)
    assert f"derivative of sqrt ({line_of(f, 1)}) in the {stage} pass at element" in text
    assert "the result 0.0" in text


def test_an_overflow_is_found_behind_the_nan_that_it_causes():
    text = report(dg.grad(lambda x: np.exp(x) / (1 + np.exp(x))), 1000.0)
    assert "exp(1000.0) = inf" in text
    assert "became NaN in divide" in text


def test_inputs_are_named():
    data = np.array([1.0, 2.0, np.nan, 4.0])
    assert "input `data`" in (text := report(dg.grad(lambda x: np.mean(x - data)), X))
    assert "nan at element [2]" in text
    assert "input `p['w']`" in report(dg.grad(lambda p: p["w"][1:].sum()), {"w": data})


@pytest.mark.parametrize("masked", [False, True])
def test_gaps_are_not_reported_and_derivatives_are_unchanged(masked):
    y = np.array([1.0, np.nan, 3.0, 4.0])
    f = lambda x: np.nanmean((np.exp(x) @ np.eye(4) - y)[::-1] ** 2)  # noqa: E731
    for transform in (dg.grad(f), dg.hessian(f), lambda x: dg.hvp(f)(x, x)):
        with dg.find_nans(masked=masked):
            found = transform(X)
        assert_same(found, transform(X))


def test_masked_finds_a_broken_model_behind_nanmean():
    f = dg.grad(lambda x: np.nanmean(np.sqrt(x) - np.array([np.nan, 1, 1, 1])))
    with dg.find_nans():
        f(X)
    assert "element [2]: sqrt(-9.0) = nan" in report(f, X, masked=True)


def test_check_explains_a_tensor_that_is_not_differentiated():
    with dg.find_nans() as finder:
        y = np.cumsum(np.sqrt(dg.tensor(X)))
        finder.check(y[:2])
        with pytest.raises(dg.NonFiniteError, match=r"sqrt\(-9.0\)"):
            finder.check({"y": y})


def test_it_is_off_after_the_block():
    report(dg.grad(np.log), -1.0)
    with pytest.warns(dg.NonFiniteWarning, match="find_nans"):
        dg.grad(np.log)(-1.0)
