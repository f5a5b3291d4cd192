"""A tensor's methods and attributes, against an ndarray's."""

import math

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.errors import GradientLostError
from tests.oracles import assert_all_same, assert_same
from tests.samples.sample import signed

A = signed(3, 4)
READS = [
    "a.all(0), a.any(), a.argmax(1), a.argmin(), a.argsort(0), a.argpartition(1)[:, 1]",
    "a.sum(0), a.prod(1), a.mean(), a.std(0, ddof=1), a.var(), a.max(0), a.min(), a.trace(1)",
    "a.cumsum(), a.cumprod(1), a.round(1), a.dot(a.T), a.conj(), (a * 1j).conjugate()",
    "a.clip(0), a.clip(max=1), a.clip(-1, 1), a.compress([0, 1], 1), a.take([1], axis=0)",
    "(a > 0).choose([a, -a]), *a.nonzero(), a.repeat(2, 0), np.sort(a[0]).searchsorted(0.1)",
    "a.flatten('F'), a.ravel(), a[None].squeeze(), a.swapaxes(0, 1), a.diagonal(), a.mT",
    "a.strides, a.T[::2].strides, a.itemsize, a.nbytes, a.base is None, a[1:].base.shape",
    "a.T.flags.f_contiguous, a.T.flags['C_CONTIGUOUS'], a.diagonal().flags['W'], len(a.flat)",
    "a[0, 0] in a, 9 in a, round(a[0, 0]), round(a[0, 0], 2), *a.T.flat, a.view()",
    "(a > 0).T.tobytes(), (a > 0).tobytes('F'), (a > 0).tolist(), (a > 0).view(np.uint8)",
]
WRITES = [
    "a.sort(0)",
    "a[0].partition([0, 1, 2])",
    "a.T[1].fill(2)",
    "a.put([1, 20], [5, 6], 'wrap')",
    "a.flat = [1, 2, 3, 4, 5]",
    "a.real = a[0].copy()",
    "a.view()[0] = 1",
    "a.flatten()[0] = 1",
    "a.shape = (2, -1)",
]


@pytest.mark.parametrize("code", READS)
def test_a_method_gives_what_an_ndarrays_does(code):
    def results(a):
        return eval(f"[{code}]", {"np": np, "a": a})

    for t in (dg.tensor(A), dg.tensor(A, requires_grad=True)):
        assert_all_same(results(t), results(A.copy()))


@pytest.mark.parametrize("code", WRITES)
def test_a_method_writes_what_an_ndarrays_does(code):
    a, t = A.copy(), dg.tensor(A, requires_grad=True) * 1
    exec(code, {"a": a})
    exec(code, {"a": t})
    assert_same(t, a)


def test_tolist_keeps_the_gradient():
    def f(x):
        (p, q), _ = x.tolist()
        return p * q

    x = np.array([[2.0, 3.0], [0, 0]])
    assert_same(dg.grad(f)(x), np.array([[3.0, 2.0], [0, 0]]))
    assert_same(dg.vmap(f)(np.stack([x, 2 * x])), np.array([6.0, 24.0]))
    assert type(dg.tensor(x).tolist()[0][0]) is float


@pytest.mark.parametrize("leave", [lambda t: t.tobytes(), lambda t: t.view(np.float32)])
def test_bytes_do_not_drop_a_gradient(leave):
    with pytest.raises(GradientLostError):
        leave(dg.tensor(A, requires_grad=True))


def test_a_tensor_can_be_made_read_only():
    t = dg.tensor(A)
    t.setflags(write=False)
    with pytest.raises(ValueError, match="read-only"):
        t[0][0] = 1


@pytest.mark.parametrize("expression", ["m * t", "t * m", "t @ m", "np.dot(m, t)", "t + m"])
def test_a_numpy_matrix_is_refused_rather_than_multiplied_by_elements(expression):
    names = {
        "np": np,
        "m": np.eye(2).view(np.matrix),
        "t": dg.tensor(A[:2, :2], requires_grad=True),
    }
    with pytest.raises(dg.errors.UnsupportedError, match=r"numpy\.matrix"):
        eval(expression, names)


@pytest.mark.parametrize("step", [math.floor, math.ceil, math.trunc, lambda x: x.is_integer()])
def test_python_rounds_a_recording_scalar_as_it_does_a_float(step):
    slope = dg.grad(lambda x: step(x) * x)
    compiled = dg.jit(slope)
    for x in (-2.5, 2.0, 2.5):
        assert slope(x) == compiled(x) == step(x)


def test_the_dot_method_of_an_ndarray_is_refused_with_its_remedy():
    with pytest.raises(GradientLostError, match="`a @ t`"):
        A.dot(dg.tensor(A[0], requires_grad=True))
