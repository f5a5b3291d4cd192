import tracemalloc

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.transforms import jacobians
from tests.oracles import assert_same, random_like, slope


def numeric_jacobian(f, x):
    units = np.eye(x.size).reshape(x.size, *x.shape)
    columns = np.stack([slope(f, [x], [unit]) for unit in units], -1)
    return columns.reshape(*columns.shape[:-1], *x.shape)


def recurrence(x):
    u = np.zeros_like(x, shape=(9,))
    for k in range(1, 9):
        u[k] = np.sin(u[k - 1]) * x[0, 1] + x[1, k % 3]
    return u


X = random_like(np.zeros((2, 3)))
FUNCTIONS = {
    "tall": lambda x: np.sin(x[..., None] * x[0]),
    "wide": lambda x: np.sum(x**3, axis=1),
    "square": lambda x: np.exp(x) * x[::-1],
    "scalar": lambda x: np.sum(x @ x.T),
    "constant": lambda x: np.ones(7),
    "writes": recurrence,
    "branch": lambda x: np.stack([x, x**2]) if x[0, 0] > 0 else np.stack([x, -x]),
}


@pytest.mark.parametrize("budget", [jacobians.BATCH_ELEMENTS, 40, 1])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_jacobian_and_hessian_match_finite_differences(name, budget, monkeypatch):
    monkeypatch.setattr(jacobians, "BATCH_ELEMENTS", budget)
    f = FUNCTIONS[name]
    assert type(dg.jacobian(f)(X)) is np.ndarray
    assert_same(dg.jacobian(f)(X), numeric_jacobian(f, X), 1e-7)
    assert_same(dg.hessian(f)(X), numeric_jacobian(dg.jacobian(f), X), 1e-7)


@pytest.mark.parametrize("name", ["tall", "wide", "writes"])
def test_jacobian_composes_with_vmap_jit_and_grad(name):
    jacobian = dg.jacobian(FUNCTIONS[name])
    assert_same(dg.vmap(jacobian)(np.stack([X, 2 * X])), np.stack([jacobian(X), jacobian(2 * X)]))
    assert_same(dg.jit(jacobian)(X), jacobian(X))
    energy = lambda x: np.sum(jacobian(x) ** 2)  # noqa: E731
    assert_same(dg.grad(energy)(X), numeric_jacobian(energy, X), 1e-7)


@pytest.mark.parametrize("n", [1, 9])
def test_jacobian_is_nested_like_the_result_and_then_the_arguments(n):
    def f(p, unused, b):
        return {"y": p["w"][0] * b * np.ones(n), "count": np.sum(p["w"] > 0)}, ("note", b * 2)

    found, aux = dg.jacobian(f, (0, 2), has_aux=True)({"w": np.array([2.0, 5.0])}, "text", 3.0)
    assert aux == ("note", 6.0)
    assert_same(found["y"][0]["w"], np.tile([3.0, 0.0], (n, 1)))
    assert_same(found["y"][1], np.full(n, 2.0))
    assert_same(found["count"][0]["w"], np.zeros(2))


@pytest.mark.parametrize(("m", "n"), [(0, 3), (3, 0), (0, 0)])
def test_jacobian_of_empty_arrays_is_empty(m, n):
    assert dg.jacobian(lambda x: np.sum(x) * np.ones(m))(np.ones(n)).shape == (m, n)


def test_jacobian_keeps_float32_and_tensors():
    found = dg.jacobian(np.sin)(dg.tensor([0.0], np.float32))
    assert type(found) is dg.Tensor
    assert_same(found, np.ones((1, 1), np.float32))


def test_complex_jacobians():
    z = np.array([1 + 2j, 3j])
    assert_same(dg.jacobian(lambda x: np.sum(x * z))(np.ones(2)), z)
    assert_same(dg.jacobian(lambda z: abs(z[0]) ** 2 * np.ones(3))(z)[:, 0], np.full(3, 2 * z[0]))
    assert_same(dg.jacobian(np.square, holomorphic=True)(z), np.diag(2 * z))
    with pytest.raises(TypeError, match="holomorphic=True"):
        dg.jacobian(np.square)(z)


@pytest.mark.parametrize("shape", [(2, 200_000), (200_000, 2)])
def test_jacobian_takes_the_mode_with_fewer_directions(shape):
    a = random_like(np.zeros(shape))
    assert_same(dg.jacobian(lambda x: a @ x)(np.ones(shape[1])), a)


def test_wide_intermediates_are_batched_in_chunks(monkeypatch):
    monkeypatch.setattr(jacobians, "BATCH_ELEMENTS", 50_000)
    t = np.linspace(0, 1, 500)[:, None]
    jacobian = dg.jacobian(lambda x: np.sum(np.sin(t * x), axis=0))
    jacobian(np.ones(2))
    tracemalloc.start()
    jacobian(np.ones(100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 500 * 100 * 8 / 4


@pytest.mark.parametrize("wrap", [lambda f: f, dg.jit])
def test_hessian_at_an_exact_fit_with_gaps_is_twice_jtj(wrap):
    t, p = np.linspace(0, 2, 8), np.array([1.5, 0.7])
    y = p[0] * np.exp(-p[1] * t)
    y[[2, 5]] = np.nan
    j = np.stack([np.exp(-p[1] * t), -t * y], 1)[~np.isnan(y)]

    def loss(p):
        residual = p[0] * np.exp(-p[1] * t) - y
        return np.sum(np.where(np.isnan(y), 0, residual**2))

    assert_same(wrap(dg.hessian(loss))(p), 2 * j.T @ j)
    assert_same(wrap(dg.hvp(loss))(p, np.array([1.0, 2.0])), 2 * j.T @ j @ [1, 2])


def test_hvp_takes_nested_arguments_and_passes_on_the_rest():
    def f(p, scale, *, power):
        return scale * p["a"] ** power * p["b"]

    found = dg.hvp(f)({"a": 2.0, "b": 3.0}, {"a": 1.0, "b": 0.0}, 10, power=2)
    assert found == {"a": 60.0, "b": 40.0}


@pytest.mark.parametrize("wrap", [lambda f: f, dg.jit], ids=["eager", "jit"])
def test_float64_data_does_not_widen_the_derivatives_by_a_float32_argument(wrap):
    x, data = np.ones(2, np.float32), np.array([[1.0, 0.0], [0.0, 2.0], [0.0, 0.0]])
    hessian = wrap(dg.hessian(lambda x: np.sum((data @ x) ** 2)))(x)
    assert_same(hessian, np.float32([[2, 0], [0, 8]]))
    assert_same(wrap(dg.jacobian(lambda x: data @ x))(x), data.astype(np.float32))
    assert_same(wrap(dg.jacobian(lambda x: 1j * data @ x))(x), (1j * data).astype(np.complex64))
