"""Where the namespace goes beyond the standard, or departs from NumPy."""

import pickle

import numpy as np
import pytest

import duckgrad as dg
from tests.oracles import assert_same, numeric_gradient


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, a: xp.add(1, a),
        lambda xp, a: xp.where(True, 1.0, a),
        lambda xp, a: xp.concat([a, a]),
        lambda xp, a: xp.std(a, axis=0, ddof=1),
        lambda xp, a: xp.isin(2, a, invert=True),
        lambda xp, a: xp.clip(a, 1, 2),
        lambda xp, a: xp.linalg.inv(a),
        lambda xp, a: xp.fft.fftn(a),
        lambda xp, a: xp.einsum("ij,jk", a, a),
        lambda xp, a: xp.einsum(a, [0, 0]),
        lambda xp, a: xp.pad(a, 1, mode="edge"),
        lambda xp, a: xp.arctan2(1, a),
        lambda xp, a: xp.lib.stride_tricks.sliding_window_view(a, 2, axis=0),
    ],
)
def test_ndarrays_and_numbers_give_tensors(call):
    a = np.array([[1, 2], [3, 5]], np.float32)
    assert isinstance(call(dg, a), dg.Tensor)
    assert_same(call(dg, a), call(np, a))


def test_max_and_min_of_nothing_are_their_identities():
    assert dg.max(np.zeros((2, 0)), axis=1).tolist() == [-np.inf] * 2
    assert dg.min(dg.zeros(0, dtype=dg.int8)) == 127


def test_floor_divide_follows_the_standard_at_infinities():
    got = dg.floor_divide([np.inf, -np.inf, 1, -7], [2, 2, -np.inf, 2])
    assert (got.tolist(), np.signbit(got[2])) == ([np.inf, -np.inf, 0, -4], True)


def test_complex_functions_follow_the_standard_at_zeros_and_infinities():
    assert dg.expm1([complex(np.inf, 0), complex(-np.inf, np.nan)]).tolist() == [np.inf, -1]
    assert not np.signbit(dg.sign(complex(-0.0, -0.0)).real)
    assert not np.signbit(dg.tanh(complex(np.inf, 2)).imag)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: dg.real(dg.expm1(x * (1 + 1j)) + dg.tanh(x * (1 - 1j))),
        lambda x: dg.floor_divide(x, 0.7) * x,
        lambda x: dg.sort(x, descending=True) * dg.arange(3),
        lambda x: dg.linspace(x[0], x[1], 3) * dg.full(3, x[2]) * dg.full_like(x, x[1]),
    ],
)
def test_the_standards_own_functions_have_their_gradients(f):
    x = np.array([0.3, 2.0, -1.0])
    want = numeric_gradient(lambda x: f(x).sum().item(), x)
    np.testing.assert_allclose(dg.grad(lambda x: f(x).sum())(x), want, rtol=1e-6)


def test_a_tensor_made_under_jit_is_fresh_in_each_call():
    @dg.jit
    def f(x):
        total = dg.zeros(2) + dg.arange(2)
        total[0] += x
        return total

    assert [f(dg.asarray(x)).tolist() for x in (1.0, 2.0)] == [[1, 1], [2, 1]]


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="duckgrad"):
        dg.gard  # noqa: B018


def test_functions_pickle_by_name():
    for f in (dg.sin, dg.add, dg.cumsum, dg.arcsin, dg.fft.rfft, dg.linalg.det):
        assert pickle.loads(pickle.dumps(f)) is f
