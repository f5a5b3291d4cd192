"""The native matrix product, against NumPy and the zero rule's definition."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu import machine, runtime, threads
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


@pytest.fixture(params=[64, 32])
def any_width(request, monkeypatch):
    """Code for AVX-512 and for AVX2, which LLVM compiles for any CPU."""
    monkeypatch.setattr(machine, "vector_bytes", lambda: request.param)


@pytest.mark.parametrize("dtype", "fd")
def test_every_edge_of_a_tile_and_of_a_stretch(dtype, any_width):
    rng = np.random.default_rng(0)
    sizes = [5, 6, 7, 12, 13, 16, 17, 33, 48, 49, 64, 65, 97, 129, 257, 530]
    for m, k, n in rng.choice(sizes, (60, 3)):
        a, b = (rng.integers(-9, 10, shape).astype(dtype) for shape in ((m, k), (k, n)))
        left, right = rng.choice(LAYOUTS, 2)
        got = dg.jit(lambda a, b, left=left, right=right: left(a) @ right(b))(a, b)
        np.testing.assert_array_equal(got, left(a) @ right(b))


@pytest.mark.parametrize("shape", [(33, 40), (300, 131), (130, 700), (3, 70, 67), (400, 9, 8)])
@pytest.mark.parametrize("product", [lambda x: x.mT @ x, lambda x: x @ x.mT])
def test_a_product_with_the_transpose_is_whole_and_symmetric(shape, product, any_width):
    x = np.random.default_rng(0).standard_normal(shape)
    got = dg.jit(product)(x)
    assert_same(got, product(x))
    np.testing.assert_array_equal(got, got.mT)


def test_a_product_of_other_parts_of_one_array_is_not_taken_for_symmetric():
    x = np.random.default_rng(0).standard_normal((90, 80))
    assert_same(dg.jit(lambda x: x[1:].T @ x[:-1])(x), x[1:].T @ x[:-1])


@pytest.mark.parametrize("shape", [(300, 700, 500), (8, 600, 2000), (3000, 300, 10)])
def test_blocks_that_are_cut_for_any_number_of_threads_give_the_same_bits(shape, monkeypatch):
    rng, (m, k, n) = np.random.default_rng(0), shape
    a, b = rng.standard_normal((m, k), "f"), rng.standard_normal((k, n), "f")
    runtime.start_workers()
    found = []
    for count in (1, 2, 7, 64):
        monkeypatch.setattr(threads, "count", lambda count=count: count)
        found.append([x.tobytes() for x in dg.jit(lambda a, b: (a @ b, a[:600] @ a[:600].T))(a, b)])
    assert all(each == found[0] for each in found)
