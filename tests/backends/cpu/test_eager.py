"""Eager mode on large arrays, where threads, pooled memory and compiled programs take over."""

import warnings

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu import eager, memory
from tests.oracles import assert_all_same

rng = np.random.default_rng(0)
X = rng.standard_normal((701, 503))
GAPPY = np.where(rng.random(X.shape) < 0.2, np.nan, X[::-1])


def overwritten(x):
    y = np.exp(x)
    y[::2, 3:] = y[::2, :-3] * 2
    return np.sum(y * y)


LOSSES = {
    "gaps": lambda x: np.nanmean((np.sin(x) * x[0] - GAPPY) ** 2),
    "views": lambda x: np.sum(x.T[1:] * x.T[:-1] * x[::-1, 0]),
    "writes": overwritten,
    "products": lambda x: np.nansum(np.tanh(GAPPY @ x[:503, :40]) ** 2) + np.sum(x * x),
    "indexing": lambda x: np.sum(np.exp(x)[np.arange(701) % 5] * np.sort(x, axis=1)),
    "several results": lambda x: np.sum(np.linalg.eigh(x[:9] @ x[:9].T)[0] ** 2) + np.sum(x**3),
}


@pytest.fixture
def compiled_passes(monkeypatch):
    results, backward = [], eager.backward

    def watched(*args):
        found = backward(*args)
        results.extend([found] * (found is not None))
        return found

    monkeypatch.setattr(eager, "backward", watched)
    return results


@pytest.mark.parametrize("name", LOSSES)
def test_a_compiled_backward_pass_is_the_plain_one(name, compiled_passes, monkeypatch):
    step = dg.value_and_grad(LOSSES[name])
    got = [step(x) for x in (X, X / 2)]
    assert len(compiled_passes) == 2
    monkeypatch.setattr(eager, "backward", lambda *_: None)
    for found, x in zip(got, (X, X / 2)):
        assert_all_same(found, step(x))


def test_a_compiled_pass_frees_the_graph_unless_it_is_retained(compiled_passes):
    x = dg.tensor(X, requires_grad=True)
    loss = np.sum(np.sin(x) * x)
    loss.backward(retain_graph=True)
    loss.backward()
    assert len(compiled_passes) == 2
    np.testing.assert_allclose(x.grad.numpy(), 2 * (np.cos(X) * X + np.sin(X)), atol=1e-14)
    with pytest.raises(dg.TapeError, match="retain_graph"):
        loss.backward()


def test_ieee_gradients_are_not_served_from_the_zero_rules_program():
    gradient = dg.grad(LOSSES["gaps"])
    assert np.isfinite(gradient(X)).all()
    with dg.ieee_gradients():
        assert np.isnan(gradient(X)).any()


def test_shapes_that_keep_changing_stop_being_compiled(compiled_passes):
    for rows in range(600, 620):
        got = dg.grad(lambda x: np.sum(np.cos(x) * x * 3))(X[:rows])
        np.testing.assert_allclose(got, 3 * (np.cos(X) - X * np.sin(X))[:rows], atol=1e-14)
    assert 0 < len(compiled_passes) < 10


@pytest.mark.parametrize(
    "call",
    [np.cbrt, lambda x: x * x[0], lambda x: x[:, :1] > x[0], lambda x: np.where(x > 0, x, GAPPY)],
)
def test_arithmetic_and_functions_with_no_kernel_are_numpys_to_the_bit(call):
    np.testing.assert_array_equal(call(dg.tensor(X, requires_grad=True)).numpy(), call(X))


def test_a_floating_point_error_in_any_share_is_reported_once():
    x = np.ones(1 << 20)
    x[-1] = 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        np.log(dg.tensor(x))
    assert [str(w.message) for w in caught] == ["divide by zero encountered in log"]
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        np.log(dg.tensor(x))


def test_pooled_memory_is_reused_only_after_its_last_view_dies():
    shape, dtype = (1 << 16,), np.dtype(float)
    first = memory.empty(shape, dtype)
    address, view = first.ctypes.data, first[5:][::2]
    del first
    second = memory.empty(shape, dtype)
    assert not np.shares_memory(second, view)
    del view
    assert memory.empty(shape, dtype).ctypes.data == address
