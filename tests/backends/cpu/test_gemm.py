"""The native matrix product, against NumPy and the zero rule's definition."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.primitives.matrix_product import matmul, repaired
from tests.oracles import assert_same

LAYOUTS = [lambda x: x, lambda x: x.mT.copy().mT, lambda x: np.repeat(x, 2, -1)[..., ::-1, ::2]]


@pytest.mark.parametrize("seed", range(40))
def test_any_shapes_stacks_and_strides_give_numpys_product(seed):
    rng = np.random.default_rng(seed)
    m, n, k = rng.integers(5, [450, 300, 700])
    stacks = [(), (2,), (3, 1)][seed % 3], [(), (2,)][seed % 2]
    a, b = (
        rng.standard_normal((*s, *size), "fd"[seed % 4 // 2])
        for s, size in zip(stacks, ((m, k), (k, n)))
    )
    left, right = rng.choice(LAYOUTS, 2)
    assert_same(dg.jit(lambda a, b: left(a) @ right(b))(a, b), left(a) @ right(b))


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("zero_wins", [False, True])
def test_zero_wins_only_where_it_is_asked_to(dtype, zero_wins):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((45, 600), dtype), rng.standard_normal((600, 37), dtype)
    a[3, 5], a[44, 599], a[7, 300], b[:, 36] = np.nan, np.inf, -np.inf, 0
    b[5, ::2], b[599, ::3], b[100, 4], a[::2, 100] = 0, 0, np.nan, 0
    with np.errstate(all="ignore"):
        want = repaired(a, b) if zero_wins else a @ b
    assert np.isnan(want).any() and np.isfinite(want).any()
    assert_same(dg.jit(lambda a, b: matmul(a, b, zero_wins=zero_wins))(a, b), want)


@pytest.mark.parametrize("zero_wins", [False, True])
@pytest.mark.parametrize("factor", [np.eye(9), 2 * np.eye(9), np.eye(9)[::-1]])
def test_an_identity_is_dropped_only_where_that_is_exact(factor, zero_wins):
    x = np.arange(81.0).reshape(9, 9)
    x[2, 3] = np.nan

    def both(x):
        return matmul(factor, x, zero_wins=zero_wins), matmul(x, factor, zero_wins=zero_wins)

    for got, want in zip(dg.jit(both)(x), both(x)):
        assert_same(got, want)
