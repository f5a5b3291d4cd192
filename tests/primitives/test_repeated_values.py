"""Functions of a matrix through `eigh` and `svd`, where values repeat."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import duckgrad as dg

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
WEIGHTS, Q = RNG.normal(size=(3, 3)), np.linalg.qr(RNG.normal(size=(3, 3)))[0]


def of_matrix(f, a):
    w, v = np.linalg.eigh((a + a.conj().mT) / 2)
    return (v * f(w)[..., None, :]) @ v.conj().mT


def of_singular(f, a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return (u * f(s)) @ vh


def evolved(a):
    state = np.ones(3, complex)
    for k in range(200):
        state = of_matrix(lambda w: np.exp(0.01j * w), a * np.cos(k / 99)) @ state
    return abs(state[0] + 1j) ** 2


def written(a):
    w, v = np.linalg.eigh(a + a.T)
    total = np.zeros_like(a)
    for k in range(3):
        total += np.outer(v[:, k], v[:, k]) / (w[k] + np.sum(w) ** 2 + 1)
    return np.linalg.slogdet(total + WEIGHTS)[1]


LOSSES = {
    "root": lambda a: np.sum(of_matrix(np.sqrt, a) * WEIGHTS),
    "log": lambda a: np.sum(np.sin(of_matrix(np.log, a) + WEIGHTS)),
    "complex": lambda a: np.sum(of_matrix(np.exp, a + 1j * (a - a.T)) * (WEIGHTS + 1j * Q)).real,
    "stack": lambda a: np.sum(of_matrix(np.exp, np.stack([a, a + WEIGHTS])) * Q),
    "two": lambda a: np.sum(of_matrix(np.log, a) * of_matrix(np.exp, a.T @ a) * WEIGHTS),
    "polar": lambda a: np.sum(of_singular(np.ones_like, a) * WEIGHTS),
    "shrunk": lambda a: np.sum(of_singular(np.tanh, a) * WEIGHTS),
    "wide": lambda a: np.sum(of_singular(np.sqrt, a[:2]) * WEIGHTS[:2]),
    "loop": evolved,
    "written": written,
}
POINTS = {
    "identity": np.eye(3),
    "pair": Q * [2, 2, 5] @ Q.T,
    "nearly": Q * [2, 2 + 1e-13, 5] @ Q.T,
    "apart": Q * [1, 2, 5] @ Q.T,
}


def by_backward(f):
    def gradient(a):
        f(leaf := dg.tensor(a, requires_grad=True)).backward()
        return leaf.grad

    return gradient


TRANSFORMS = {
    "grad": dg.grad,
    "jit(grad)": lambda f: dg.jit(dg.grad(f)),
    "grad(jit)": lambda f: dg.grad(dg.jit(f)),
    "vmap(jit(grad))": lambda f: lambda a: dg.vmap(dg.jit(dg.grad(f)))(np.stack([a + Q, a]) + 0)[1],
    "jacobian": lambda f: lambda a: dg.jacobian(lambda a: f(a) * np.ones(2))(a)[1],
    "backward": by_backward,
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("f", LOSSES.values(), ids=LOSSES)
def test_the_gradient_is_that_of_finite_differences(transform, f):
    gradient = transform(f)
    for a in POINTS.values():
        a = a + 2 * np.eye(3)
        steps = 1e-5 * np.eye(9).reshape(9, 3, 3)
        expected = [(f(a + step) - f(a - step)) / 2e-5 for step in steps]
        assert_allclose(
            np.ravel(gradient(a)), expected, 1e-5, 1e-7 * np.max(np.abs(expected)) + 1e-9
        )


@pytest.mark.parametrize("run", [dg.jit, lambda f: f])
def test_what_has_no_limit_still_warns(run):
    with pytest.warns(dg.DegenerateWarning):
        run(dg.grad(lambda a: np.linalg.eigh(a)[1][:, 0] @ WEIGHTS[0]))(np.eye(3))
    with pytest.warns(dg.DegenerateWarning):
        run(dg.hessian(LOSSES["root"]))(np.eye(3))
    with pytest.warns(dg.DegenerateWarning):
        run(lambda a: dg.jvp(LOSSES["root"], (a,), (WEIGHTS,)))(np.eye(3))
