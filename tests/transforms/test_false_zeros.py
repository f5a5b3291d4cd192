"""The warnings of a zero gradient that is no minimum, and of NaNs that compiled code skips."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import duckgrad as dg

T, Y = np.array([1.0, 2.0, 3.0]), np.array([0.5, np.nan, 1.0])


def by_backward(f):
    def gradient(x):
        leaf = dg.tensor(x, requires_grad=True)
        f(leaf).backward()
        return leaf.grad.numpy()

    return gradient


TRANSFORMS = {
    "grad": dg.grad,
    "jit(grad)": lambda f: dg.jit(dg.grad(f)),
    "grad(jit)": lambda f: dg.grad(dg.jit(f)),
    "jacobian": dg.jacobian,
    "forward jacobian": lambda f: dg.jacobian(lambda x: f(x) * np.ones(9)),
    "vmap(grad)": lambda f: lambda x: dg.vmap(dg.grad(f))(np.stack([x, x])),
    "backward": by_backward,
    "backward(jit)": lambda f: by_backward(dg.jit(f)),
}


def each_transform(*but):
    chosen = {name: f for name, f in TRANSFORMS.items() if not name.startswith(but)}
    return pytest.mark.parametrize("transform", chosen.values(), ids=chosen)


def caught(f, *args):
    with warnings.catch_warnings(record=True) as found:
        warnings.simplefilter("always")
        f(*args)
    assert {each.filename for each in found} <= {__file__}
    return found


def categories(f, *args):
    return [each.category for each in caught(f, *args)]


def rodrigues(v):
    angle = np.linalg.norm(v)
    return np.sin(angle) * np.nan_to_num(v / angle)[0]


def misfit(a):
    return np.nansum((np.sqrt(a - T) - Y) ** 2)


MASKED = {
    "rodrigues": (rodrigues, np.zeros(3)),
    "outside the domain": (misfit, np.array(0.0)),
    "by a special function": (lambda a: np.nansum(dg.special.logit(a) - Y), T + 1),
    "by one of two operands": (lambda a: np.nansum(dg.special.gammainc(T, a) - Y), -T),
    "through a product": (lambda a: np.nansum(np.eye(3) @ np.log(a) - Y), -T),
    "one element": (lambda a: np.nansum(np.log(a)[0] * Y), -T),
    "infinite": (lambda a: np.nansum(a * T - a - Y), np.array(np.inf)),
    "diverged": (lambda a: np.nansum((a - Y) ** 2), np.array(np.nan)),
    "partly diverged": (lambda p: np.nansum(p[0] * T + p[1] - Y), np.array([1.0, np.nan])),
    "in one group": (lambda a: np.nansum(np.stack([a * Y, Y])), np.array(np.nan)),
}


@each_transform()
@pytest.mark.parametrize(("f", "x"), MASKED.values(), ids=MASKED)
def test_masked_nans_that_leave_no_slope(transform, f, x):
    with np.errstate(all="ignore"):
        gradient = transform(f)
        for _ in range(3):
            assert categories(gradient, x) == [dg.FalseZeroWarning]


@each_transform("grad(jit", "backward(jit")
def test_nans_that_the_function_masks_by_hand(transform):
    def f(a):
        with np.errstate(invalid="ignore"):
            model = np.sqrt(a - T)
        return np.sum(np.where(np.isfinite(model), model, 0))

    assert categories(transform(f), np.array(0.0)) == [dg.FalseZeroWarning]
    assert categories(transform(f), np.array(2.5)) == []


@pytest.mark.parametrize("run", [dg.jit, lambda f: f])
def test_only_an_argument_that_reaches_the_nans_is_blamed(run):
    def f(a, b):
        return misfit(a) + b**2

    with np.errstate(all="ignore"):
        assert categories(run(dg.grad(f, (0, 1))), 2.5, 0.0) == []
        assert categories(run(dg.grad(f, (0, 1))), 0.0, 1.0) == [dg.FalseZeroWarning]


QUIET = {
    "a minimum": (lambda a: np.nansum((a - Y) ** 2), np.array(0.75)),
    "a root of gaps": (lambda a: np.nansum((np.sqrt(a * Y) - np.sqrt(Y)) ** 2), np.array(1.0)),
    "gaps in the argument": (lambda x: np.nansum((x - Y) ** 2), Y[[1, 0, 2]] * [1, 1, 1]),
    "no data": (lambda a: np.nansum(a * T * np.nan), np.array(1.0)),
    "left out": (lambda a: np.nansum(np.where(a > T, np.log(a - T), 0) * Y), np.array(0.0)),
    "marked as gaps": (lambda a: np.nansum(np.where(a > T, np.log(a - T), np.nan)), np.array(0.0)),
    "gaps in a product": (lambda a: np.nansum(0 * np.exp(np.diag(Y) @ np.exp(a))), T),
}


@each_transform()
@pytest.mark.parametrize(("f", "x"), QUIET.values(), ids=QUIET)
def test_gaps_and_branches_stay_quiet(transform, f, x):
    found = caught(transform(f), x)
    assert [w for w in found if str(w.message) != "invalid value encountered in log"] == []


def bisection(steps):
    def root(a):
        low, high = 0.0, 4.0
        for _ in range(steps):
            middle = (low + high) / 2
            if middle * middle < a:
                low = middle
            else:
                high = middle
        return low

    return root


def counted(a):
    x = 0.0
    while x * x < a:
        x += 0.01
    return x


@each_transform("backward", "vmap")
@pytest.mark.parametrize("f", [bisection(5), bisection(5000), counted])
def test_a_result_that_only_comparisons_reach(transform, f):
    (found,) = caught(transform(f), np.array(2.0))
    assert found.category is dg.FalseZeroWarning
    assert "test_false_zeros.py, line" in str(found.message)


def test_forward_mode_warns_of_it_too():
    assert categories(dg.jvp, bisection(5), (2.0,), (1.0,)) == [dg.FalseZeroWarning]


def test_a_constant_and_a_straight_line_are_quiet():
    assert categories(dg.grad(lambda x: 1.0 * np.sum(x > 0)), T) == []
    assert categories(dg.hessian(lambda x: x if x > 0 else -x), 1.0) == []
    assert categories(dg.grad(lambda a: (x := bisection(9)(a)) - (x * x - a) / (2 * x)), 2.0) == []


def in_a_loop(a):
    total = 0.0
    for i in range(3000):
        total += np.nansum(np.sqrt(a + i / 1000 - T) - Y)
    return total


def after_a_loop(a):
    x = np.zeros(3000)
    for i in range(1, 3000):
        x[i] = np.sqrt(a - i / 1000) + x[i - 1] / 2
    return np.nansum(x.reshape(-1, 3) - Y)


SKIPPING = [
    *(np.nansum, np.nanmean, np.nanstd, np.nanmax, np.nanmedian, np.nancumsum, np.nan_to_num),
    lambda x: dg.nans_to(x, 0),
]


@pytest.mark.parametrize(
    "f",
    [in_a_loop, after_a_loop, *(lambda a, skip=s: skip(np.log(a - T) - Y) for s in SKIPPING)],
)
def test_compiled_code_warns_of_the_nans_that_it_makes_and_skips(f):
    compiled = dg.jit(f)
    with np.errstate(invalid="ignore"):
        assert caught(compiled, 2.5) == []
    assert caught(compiled, 3.5) == []
    (found,) = caught(compiled, 2.5)
    assert found.category is RuntimeWarning
    assert "invalid value" in str(found.message)
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        compiled(2.5)


def test_errstate_inside_a_compiled_function_covers_what_is_made_there():
    def f(a, b):
        with np.errstate(invalid="ignore"):
            allowed = np.sqrt(a - T)
        return np.nansum(allowed) + np.nansum(np.sqrt(b - T))

    compiled = dg.jit(f)
    assert caught(compiled, 2.5, 3.5) == []
    assert categories(compiled, 3.5, 2.5) == [RuntimeWarning]


def test_a_loop_that_passes_gaps_on_or_writes_them_is_quiet():
    def f(a, y):
        x, z = np.zeros(3000), np.zeros(3000)
        for i in range(3000):
            x[i] = np.sqrt(a * y[i])
        for i in range(3000):
            z[i] = np.log(a + i) if i % 2 else np.nan
        return np.nansum(x) + np.nansum(z)

    assert caught(dg.jit(f), 2.0, np.tile(Y, 1000)) == []


@pytest.mark.parametrize("size", [2, 5000, 1 << 19])
@pytest.mark.parametrize("records", [False, True])
@pytest.mark.parametrize(
    "f",
    [np.log, lambda x: x / 0, lambda x: np.exp(-1e4 * x), lambda x: np.add.reduce(x * 1.7e308)],
)
def test_numpys_warnings_name_the_users_line(f, size, records):
    x = -np.ones(size)
    expected = [str(each.message) for each in caught(f, x)]
    assert expected
    t = dg.tensor(x, requires_grad=records)
    assert [str(each.message) for each in caught(f, t)] == expected
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        f(t)
    heard = []
    with np.errstate(all="call", call=lambda *error: heard.append(error)):
        f(t), f(x)
    assert heard[0] == heard[1]


def test_the_warnings_of_numpys_functions_name_it_too():
    (found,) = caught(np.nanmean, dg.tensor([np.nan]))
    assert str(found.message) == "Mean of empty slice"
    with np.errstate(invalid="ignore"):
        assert_array_equal(np.sqrt(dg.tensor([-1.0])), [np.nan])
        assert np.geterr()["invalid"] == "ignore"


def forward_twice(f):
    def curvature(x):
        v = np.arange(1.0, 1 + x.size).reshape(x.shape)
        return dg.jvp(lambda y: dg.jvp(f, (y,), (v,))[1], (x,), (v,))

    return curvature


SECOND = {
    "hessian": dg.hessian,
    "jit(hessian)": lambda f: dg.jit(dg.hessian(f)),
    "hessian(jit)": lambda f: dg.hessian(dg.jit(f)),
    "hvp": lambda f: lambda x: dg.hvp(f)(x, np.arange(1.0, 1 + x.size).reshape(x.shape)),
    "jacobian(jit(grad))": lambda f: dg.jacobian(dg.jit(dg.grad(f))),
    "forward twice": forward_twice,
    "jit(forward twice)": lambda f: dg.jit(forward_twice(f)),
}


def matern(r):
    return np.sum((1 + r + r**2 / 3) * np.exp(-r))


def distances(x):
    return np.linalg.norm(x[:, None] - x, axis=-1)


def kinks_in_a_loop(x):
    total = 0.0
    for i in range(300):
        total += np.cos(abs(x[i % 2])) * np.exp(-i * x[0] ** 2) / (1 + i)
    return total


KINKED = {
    "norm": lambda x: matern(np.linalg.norm(x)),
    "dot": lambda x: matern(np.sqrt(x @ x)),
    "product": lambda x: matern(np.sum(2 * x * x) ** 0.5),
    "abs": lambda x: np.cos(abs(x))[1],
    "hypot": lambda x: np.cos(np.hypot(*x)),
    "maximum": lambda x: np.cos(np.maximum(x, -x)).sum(),
    "relu": lambda x: np.sum(dg.relu(x) ** 2 + dg.relu(-x) ** 2),
    "clip": lambda x: np.sum(np.clip(x, 0, 1) ** 2),
    "loop": kinks_in_a_loop,
}
SMOOTH = {
    "squared norm": lambda x: np.linalg.norm(x) ** 2 + np.sum(abs(x) ** 2),
    "huber": lambda x: np.sum(np.where(abs(x) < 1, x**2 / 2, abs(x) - 0.5)),
    "not read": lambda x: np.cos(abs(x + np.arange(2)))[1],
    "own distance": lambda x: matern(distances(np.stack([x, 2 * x + 1]))),
    "zero data": lambda x: matern(abs((x + 1) * np.arange(2))),
}


@pytest.mark.parametrize("second", SECOND.values(), ids=SECOND)
@pytest.mark.parametrize("f", KINKED.values(), ids=KINKED)
def test_a_second_derivative_through_a_kink(second, f):
    curvature = second(f)
    assert categories(curvature, np.array([0.3, 0.4])) == []
    assert set(categories(curvature, np.zeros(2))) == {dg.FalseZeroWarning}
    assert categories(dg.grad(dg.jit(f)), np.zeros(2)) == []
    assert categories(dg.jvp, dg.jit(f), (np.zeros(2),), (np.ones(2),)) == []


@pytest.mark.parametrize("second", SECOND.values(), ids=SECOND)
@pytest.mark.parametrize("f", SMOOTH.values(), ids=SMOOTH)
def test_a_kink_that_does_not_count_is_quiet(second, f):
    assert categories(second(f), np.zeros(2)) == []
