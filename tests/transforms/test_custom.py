import math
import pickle

import numpy as np
import pytest
from scipy import linalg, optimize

import duckgrad as dg
from tests.oracles import assert_same, random_like

pytestmark = pytest.mark.filterwarnings("error")


def solve(a):
    return optimize.brentq(lambda x: x**3 - float(a), 0, 10, xtol=1e-15)


@dg.custom_vjp
def by_vjp(a):
    return solve(a)


by_vjp.defvjp(lambda a: (x := by_vjp(a), x), lambda x, g: (g / (3 * x**2),))
untraceable_fwd = dg.custom_vjp(solve)
untraceable_fwd.defvjp(lambda a: (x := solve(a), x), lambda x, g: (g / (3 * x**2),))
untraceable_bwd = dg.custom_vjp(solve)
untraceable_bwd.defvjp(lambda a: (solve(a), a), lambda a, g: (float(g) / 3 / solve(a) ** 2,))
by_jvp = dg.custom_jvp(solve)
by_jvp.defjvp(lambda a, da: (x := by_jvp(*a), da[0] / (3 * x**2)))
untraceable_jvp = dg.custom_jvp(solve)
untraceable_jvp.defjvp(lambda a, da: (x := solve(*a), float(da[0]) / (3 * x**2)))


def forward(f):
    return lambda x: dg.jvp(f, (x,), (1.0,))[1]


def summed(f):
    return dg.grad(lambda x: np.sum(dg.vmap(f)(x * np.array([1.0, 2.0]))))


FIRST = {
    "grad": dg.grad,
    "jvp": forward,
    "jit": dg.jit,
    "jit_grad": lambda f: dg.jit(dg.grad(f)),
    "grad_jit": lambda f: dg.grad(dg.jit(f)),
    "jvp_jit": lambda f: forward(dg.jit(f)),
    "grad_vmap": summed,
    "vmap_grad": lambda f: lambda x: dg.vmap(dg.grad(f))(np.array([x, 2 * x])),
    "tall_jacobian": lambda f: dg.jacobian(lambda x: f(x) * np.arange(3)),
    "wide_jacobian": lambda f: lambda x: dg.jacobian(lambda v: f(v.sum()) * v[:2])(np.full(3, x)),
    "scan": lambda f: dg.grad(lambda x: dg.scan(lambda c, t: (f(c + t), None), x, np.ones(3))[0]),
}
HIGHER = {
    "hessian": dg.hessian,
    "third": lambda f: dg.grad(dg.grad(dg.grad(f))),
    "jvp_grad": lambda f: forward(dg.grad(f)),
    "grad_jvp": lambda f: dg.grad(forward(f)),
    "jvp_jvp": lambda f: forward(forward(f)),
    "jit_hessian": lambda f: dg.jit(dg.hessian(f)),
    "hessian_vmap": lambda f: dg.grad(summed(f)),
    "hessian_vector": lambda f: lambda x: dg.hessian(lambda v: f(v[0] * v[1]))(np.array([x, 2])),
}


def assert_like_cbrt(transform, f):
    got, want = transform(f), transform(np.cbrt)
    for a in (2.0, 5.0, 7.0):
        assert_same(got(a), want(a), 1e-9)


@pytest.mark.parametrize("f", [by_vjp, untraceable_fwd, untraceable_bwd, by_jvp, untraceable_jvp])
@pytest.mark.parametrize("name", FIRST)
def test_first_derivatives_of_a_root_finder(name, f):
    assert_like_cbrt(FIRST[name], f)


@pytest.mark.parametrize("f", [by_vjp, untraceable_fwd, by_jvp])
@pytest.mark.parametrize("name", HIGHER)
def test_higher_derivatives_of_a_root_finder(name, f):
    assert_like_cbrt(HIGHER[name], f)


@pytest.mark.parametrize("f", [untraceable_bwd, untraceable_jvp])
def test_a_second_derivative_of_an_untraceable_rule_is_refused(f):
    with pytest.raises(dg.UnsupportedError, match="call the custom function itself"):
        dg.hessian(f)(2.0)


def test_nested_arguments_several_results_and_nondiff_argnums():
    def body(kind, p, scale=2.0):
        return {"x": scale * linalg.solve(p["a"], p["b"], assume_a=kind), "n": len(p["b"])}

    def bwd(kind, residuals, g):
        a, x, scale = residuals
        z = linalg.solve(a.T, g["x"], assume_a=kind)
        return {"a": -np.outer(z, x), "b": scale * z}, np.sum(g["x"] * x) / scale

    f = dg.custom_vjp(body, nondiff_argnums=(0,))
    f.defvjp(lambda kind, p, s: (out := body(kind, p, s), (p["a"], out["x"], s)), bwd)
    p = {"a": random_like(np.eye(2)) + 3 * np.eye(2), "b": np.array([1.0, 2.0])}
    assert dg.check_grad(lambda p, s: f("gen", p, scale=s)["x"], p, 3.0) < 1e-7
    assert dg.check_grad(lambda p: f("gen", p)["x"], p) < 1e-7


def test_the_rule_replaces_the_derivative_and_fwd_runs_once():
    calls = []
    clipped = dg.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, calls.append(x)), lambda _, g: (np.clip(g, -1, 1),))
    x = dg.tensor([1.0, 2.0], np.float32, requires_grad=True)
    np.sum(clipped(x) * np.float32([0.5, 9])).backward()
    assert_same(x.grad, np.float32([0.5, 1]))
    assert len(calls) == 1


@pytest.mark.parametrize("wrap", [lambda f: f, dg.jit])
def test_zero_wins_inside_a_rule(wrap):
    f = dg.custom_vjp(lambda x: np.exp(np.asarray(x)))
    f.defvjp(lambda x: (y := f(x), y), lambda y, g: (g * y,))
    loss = lambda w: np.nansum(f(w * np.array([1.0, np.nan])))  # noqa: E731
    assert_same(wrap(dg.grad(loss))(1.0), math.e)
    assert_same(wrap(dg.hessian(loss))(1.0), math.e)
    with dg.ieee_gradients():
        assert np.isnan(wrap(dg.grad(loss))(1.0))


def scaled(w, x):
    f = dg.custom_vjp(lambda x: x * w)
    f.defvjp(lambda x: (x * w, None), lambda _, g: (g * w,))
    return f(x)


def test_a_recording_tensor_in_a_closure_is_refused():
    with pytest.raises(dg.GradientLostError, match="Pass the tensor as an argument"):
        dg.grad(scaled, (0, 1))(2.0, 3.0)
    assert dg.grad(scaled)(2.0, 3.0) == 3.0  # no argument is a tensor, so the body is traced


def test_a_traced_tensor_in_a_closure_is_not_frozen():
    compiled = dg.jit(dg.grad(scaled, 1))
    with pytest.warns(dg.JitWarning, match="closes over"):
        assert [compiled(w, 1.0) for w in (2.0, 3.0)] == [2.0, 3.0]


def test_differentiating_a_nondiff_argument_is_refused():
    f = dg.custom_jvp(np.multiply, nondiff_argnums=(0,))
    f.defjvp(lambda k, x, dx: (k * x[0], k * dx[0]))
    assert dg.grad(f, 1)(2.0, 3.0) == 2.0
    with pytest.raises(dg.GradientLostError, match="nondiff_argnums"):
        dg.grad(f, 0)(2.0, 3.0)


@pytest.mark.parametrize(
    ("bwd", "message"), [(lambda _, g: g, "must return a tuple"), (lambda _, g: (g,), "shape")]
)
def test_a_malformed_rule_is_named(bwd, message):
    f = dg.custom_vjp(lambda x: x.sum())
    with pytest.raises(TypeError, match="defvjp"):
        dg.grad(f)(np.ones(2))
    f.defvjp(lambda x: (x.sum(), None), bwd)
    with pytest.raises((TypeError, ValueError), match=message):
        dg.grad(f)(np.ones(2))


def test_a_decorated_function_pickles():
    assert pickle.loads(pickle.dumps(dg.grad(by_vjp)))(8.0) == pytest.approx(1 / 12)
