import numpy as np
import pytest

import duckgrad as dg


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (lambda x, k, name: np.sin(x) ** k, (np.array([0.3, 2.0]), 3, "text")),
        (lambda x: np.sum(x**3), (np.zeros(2),)),
        (np.log, (np.array([1e-7, 1e9]),)),
        (lambda x: 1e9 + np.sin(x), (1.0,)),
        (np.tanh, (np.float32([0.5, 3]),)),
        (lambda z: (abs(z), np.conj(z) * z[0]), (np.array([1 + 2j, 3j]),)),
        (lambda x: x[0] * x, (np.array([1.0, np.nan]),)),
        (lambda x: np.sum(x**2), (dg.tensor([1.0, 2.0], requires_grad=True),)),
    ],
)
def test_right_derivatives_pass(f, args):
    assert dg.check_grad(f, *args) < 0.1


def test_the_argument_and_element_that_disagree_are_named():
    def f(a, p):
        return a * p["w"][0, 0] + 1e-3 * dg.stop_gradient(p["w"][1, 0])

    with pytest.raises(AssertionError, match=r"argument 1\['w'\], element \[1, 0\] is 0 .* 0.001 "):
        dg.check_grad(f, 2.0, {"w": np.ones((2, 2))})


def test_short_steps_do_not_excuse_a_wrong_derivative():
    with pytest.raises(AssertionError):
        dg.check_grad(lambda x: 1e6 + x * dg.stop_gradient(x), 1.0)


def test_the_limit_of_the_zero_rule_shows():
    with np.errstate(all="ignore"), pytest.raises(AssertionError, match="singularity"):
        dg.check_grad(lambda w: np.exp(np.log(w)), 0.0)


def test_a_check_of_nothing_is_refused():
    with pytest.raises(TypeError, match="no float"):
        dg.check_grad(np.sin, 2)
    with pytest.raises(AssertionError, match="not finite"):
        dg.check_grad(np.sin, np.nan)
