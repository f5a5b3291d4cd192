"""The older solvers, most from a warm start, where its steps say nothing of the derivative."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import duckgrad as dg

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def bowl(x, a):
    return np.sum(x**3 / 3 - a * x)


def minimiser(name):
    return lambda a: getattr(optimize, name)(bowl, [2.0], args=(a,), disp=False)[0]


def root_finder(name):
    return lambda a: getattr(optimize, name)(lambda x: x * x - a, [2.1])[0]


ROOTS = {
    **{name: minimiser(name) for name in ("fmin", "fmin_powell", "fmin_cg", "fmin_bfgs")},
    **{name: root_finder(name) for name in ("broyden1", "anderson", "newton_krylov")},
    "fmin_ncg": lambda a: optimize.fmin_ncg(
        bowl, [2.1], lambda x, a: x * x - a, lambda x, v, a: 2 * x * v, args=(a,), disp=False
    )[0],
    "fminbound": lambda a: optimize.fminbound(bowl, 0, 3, (a,)),
    "on its bound": lambda a: optimize.fminbound(bowl, 0, a**0.5, (9.0,)),
    "brent": lambda a: optimize.brent(bowl, (a,), (1, 2.1, 3)),
    "golden": lambda a: optimize.golden(lambda x: bowl(x, a), brack=(1, 2.1, 3)),
}


@pytest.mark.parametrize("run", [dg.jit, lambda f: f])
@pytest.mark.parametrize("root", ROOTS.values(), ids=ROOTS)
def test_the_derivative_is_that_of_the_solution(run, root):
    assert_allclose(run(dg.value_and_grad(root))(4.0), (root(4.0), 0.25), 1e-3)


def test_the_full_output():
    def solve(a):
        return optimize.fmin_bfgs(bowl, [2.5], args=(a,), full_output=True, disp=False)

    assert_allclose(dg.grad(lambda a: solve(a)[1])(4.0), -2, 1e-5)
    with pytest.raises(dg.UnsupportedError, match="fmin_bfgs"):
        dg.grad(lambda a: solve(a)[3][0, 0])(4.0)
