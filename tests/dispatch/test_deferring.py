"""Eager calls on large arrays are put off and fused, with no change but in rounding."""

import pickle
import warnings

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu import chains
from duckgrad.caches import BoundedCache
from duckgrad.core import bounds
from duckgrad.core.pending import Recipe
from duckgrad.dispatch import applying, deferring
from duckgrad.dispatch.shortcuts import arithmetic, recording
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.levels.deferral import Deferred
from tests.dispatch.chains import assert_as_general
from tests.oracles import assert_same

X = np.random.default_rng(0).standard_normal((300, 400))


@pytest.fixture(autouse=True)
def _fresh_trust(monkeypatch):
    monkeypatch.setattr(chains, "_trusted", set())
    monkeypatch.setattr(chains, "_elements", BoundedCache(1024))


def leaf(x=X):
    return dg.tensor(x, requires_grad=True)


def is_pending(t):
    return type(box := t._cell.value) is Deferred and type(box.pending.source) is Recipe


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_chains_give_the_values_gradients_and_warnings_of_the_general_path(
    first, monkeypatch
):
    for module in (applying, deferring, arithmetic, recording):
        monkeypatch.setattr(module, "LARGE", 16)
    for seed in range(first, first + 20):
        assert_as_general(seed, (1e-9, 2e-3))


def test_a_chain_and_its_sum_store_nothing():
    x = leaf()
    y = np.exp(-(x**2) / 2) * np.sin(x) + x**3
    total = np.sum(y)
    total.backward()
    assert is_pending(y)
    assert_same(total.detach(), np.sum(np.exp(-(X**2) / 2) * np.sin(X) + X**3))
    assert_same(x.grad, np.exp(-(X**2) / 2) * (np.cos(X) - X * np.sin(X)) + 3 * X**2)


def test_later_writes_to_any_operand_change_nothing():
    x, array, data, shared = leaf(), X.copy(), dg.tensor(X), X.copy()
    scaled = x * 1
    y = scaled + array - data * x + dg.asarray(shared)
    assert is_pending(y)
    array[:], data[:], shared[:], scaled[:] = 1, 2, 3, 4
    with dg.no_grad():
        x[:] = 5
    np.testing.assert_array_equal(y.numpy(), X + X - X * X + X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (np.log, "invalid value encountered in log"),
        (lambda x: np.exp(x * 400), "overflow encountered in exp"),
        (lambda x: 1 / np.maximum(x, 0), "divide by zero"),
        (lambda x: np.sqrt(np.tanh(x * 30) ** 2 - 1), "invalid value encountered in sqrt"),
        (lambda x: np.where(X > 0, x, np.inf) * 0, "invalid value encountered in multiply"),
        (lambda x: np.where(X > 0, x, np.inf) - np.inf, "invalid value encountered in subtract"),
        (lambda x: np.sum(abs(x) * 1e304), "overflow encountered in reduce"),
        (lambda x: abs(x * 1e200) @ abs(x.T * 1e200), "overflow encountered in matmul"),
    ],
)
def test_numpys_errors_come_at_the_call(call, message):
    with pytest.warns(RuntimeWarning, match=message) as caught:
        call(leaf())
    assert caught[0].filename == __file__
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        call(leaf())


def test_underflow_is_reported_if_that_is_asked_for():
    with np.errstate(under="raise"), pytest.raises(FloatingPointError, match="underflow"):
        np.exp(-abs(leaf()) * 400)


def test_a_tensor_that_records_nothing_keeps_numpys_bits():
    def calls(x):
        return (
            np.sin(x),
            np.sum(x**3),
            x @ x.T[:, :299],
            np.cumsum(np.tile(x, 3), 0),
            np.fft.fft2(x),
        )

    with dg.no_grad():
        idle = calls(leaf())
    for found in (idle, calls(dg.tensor(X))):
        for got, want in zip(found, calls(X)):
            np.testing.assert_array_equal(got.numpy(), want)


def test_an_extremum_finds_its_winner_in_a_chain_that_is_computed_again():
    x = leaf(X.astype("f"))
    np.sum(np.max(np.exp(np.sin(x) * 3), axis=1)).backward()
    np.testing.assert_array_equal(np.count_nonzero(x.grad.numpy(), 1) >= 1, True)


def test_a_pending_array_serves_wherever_a_tensor_does():
    want = np.tanh(X * 2)
    assert_same(dg.jit(lambda t: t + 1)(np.tanh(leaf() * 2)).detach(), want + 1)
    captured = np.tanh(leaf() * 2)
    assert_same(dg.jit(lambda s: captured * s)(2.0).detach(), want * 2)
    assert_same(dg.vmap(np.sum)(np.tanh(leaf() * 2)).detach(), want.sum(1))
    assert_same(pickle.loads(pickle.dumps(np.tanh(leaf() * 2).detach())), want)
    aux = dg.grad(lambda x: (np.sum(x), np.tanh(x * 2)), has_aux=True)(X)[1]
    assert type(aux) is np.ndarray
    assert_same(aux, want)
    second = dg.grad(lambda x: np.sum(dg.grad(lambda y: np.sum(np.sin(y) * y))(x)))(X)
    assert_same(second, 2 * np.cos(X) - X * np.sin(X))


def test_a_long_chain_is_stored_now_and_then():
    x, want, slope = leaf(), X, 1
    y = x * 1
    for _ in range(250):
        y += 0.001 * np.sin(y)
        want, slope = want + 0.001 * np.sin(want), slope * (1 + 0.001 * np.cos(want))
        assert len(y._cell.value.pending.reach) < 40
    np.sum(y).backward()
    assert_same(y.detach(), want)
    assert_same(x.grad, slope)


def test_shapes_that_keep_changing_are_left_to_numpy(monkeypatch):
    monkeypatch.setattr(chains, "_ON_TRUST", 3)
    found = [is_pending(leaf(X[:rows]) * 2) for rows in range(290, 296)]
    assert found == [True] * 3 + [False] * 3
    x = leaf(X[:295])
    assert [is_pending(x * 2) for _ in range(600)][-1]


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("ufunc", [u for u, p in UFUNCS.items() if p.name in bounds.RULES], ids=str)
def test_bounds_hold_the_result_and_rule_out_every_error(ufunc, dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-20, 0.5, 1, 2, 3, 88, 90, 710, 1e19]
    sizes += [limits.max / 4, limits.max, np.inf, np.nan]
    proofs = 0
    for _ in range(600):
        args = rng.choice(sizes, (ufunc.nin, 2)) * rng.choice([1, 1, -1], (ufunc.nin, 2))
        args = [np.unique(arg.astype(dtype)[: rng.integers(1, 3)]) for arg in args]
        with np.errstate(all="ignore"):
            given = [chains.bounds(arg, is_kept=False) for arg in args]
        if (found := bounds.after(ufunc.__name__, given, np.dtype(dtype))) is not None:
            proofs += 1
            with warnings.catch_warnings(action="error"):
                out = ufunc(*np.ix_(*args)).astype(float)
            finite = out[np.isfinite(out)]
            assert np.all((found.low <= finite) & (finite <= found.high)), args
            assert found.below >= np.any(out == -np.inf) and found.above >= np.any(out == np.inf)
    assert proofs > 50
