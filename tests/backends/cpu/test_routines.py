"""Running sums, searches, histograms and scatters as native code, against NumPy."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu.codegen import tiling
from duckgrad.backends.cpu.program import NativeProgram
from tests.oracles import assert_same

rng = np.random.default_rng(0)


@pytest.fixture
def natively(monkeypatch):
    """Compile a function, and check that its call goes back to NumPy only for these primitives."""

    def call(function, *args, allowed=()):
        seen, host_call = [], NativeProgram._host_call

        def watched(self, step):
            seen.append(step.call.label)
            return host_call(self, step)

        monkeypatch.setattr(NativeProgram, "_host_call", watched)
        found = dg.jit(function)(*args)
        assert set(seen) <= set(allowed)
        return found

    return call


@pytest.mark.parametrize("dtype", "fdq")
@pytest.mark.parametrize("shape", [(1,), (100_001,), (7, 9001), (1031, 67), (5, 300, 131), (33, 2)])
def test_running_sums_and_products_have_numpys_bits(shape, dtype, natively):
    x = (1 + rng.standard_normal(shape) / (1 if dtype == "q" else 100)).astype(dtype)

    def runs(x):
        views = x, x[::-1], x.T, x[..., ::2], np.broadcast_to(x[:1], x.shape)
        return [np.cumprod(x, -1), *(np.cumsum(v, axis) for v in views for axis in range(x.ndim))]

    for got, want in zip(natively(runs, x), runs(x), strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("size", [1, 2, 3, 8, 9, 1000])
def test_a_search_puts_ties_infinities_and_nans_where_numpy_does(size, side, natively):
    pool = [-np.inf, np.inf, np.nan, -0.0, *range(size)]
    a, v = np.sort(rng.choice(pool, size)), rng.choice([*pool, 0.5], (40, 50))
    got = natively(lambda a, v: np.searchsorted(a, v, side), a, v)
    np.testing.assert_array_equal(got, np.searchsorted(a, v, side))


@pytest.mark.parametrize("dtype", "fdq")
@pytest.mark.parametrize(
    ("bins", "span"), [(1, None), (1000, None), (7, (-30, 10.1)), (90, (0, 9))]
)
def test_a_histogram_bins_as_numpy_does_on_and_beside_each_edge(bins, span, dtype, natively):
    x = (rng.standard_normal(200_000) * 20).astype(dtype)
    edges = np.histogram_bin_edges(x, bins, span)[1:-1]
    x = np.concatenate([x, edges, np.nextafter(edges, 99), np.nextafter(edges, -99)]).astype(dtype)
    if span and dtype != "q":
        x[:5] = np.nan, np.inf, -np.inf, *span
    weights = rng.random(x.size)

    def both(x, weights):
        return np.histogram(x, bins, span)[0], np.histogram(x, bins, span, weights=weights)[0]

    counts, sums = natively(both, x, weights, allowed=["_even_edges"])
    np.testing.assert_array_equal(counts, both(x, weights)[0])
    assert_same(sums, both(x, weights)[1])


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("shape", [(5, 8), (3000, 64), (900, 3, 100), (900, 65)])
def test_rows_are_gathered_written_and_added_to_in_order(shape, is_constant, natively):
    table, known = rng.standard_normal(shape), rng.integers(-shape[0], shape[0], (40, 100))
    new = rng.standard_normal((40, 100, *shape[1:]))

    def moves(table, given, new):
        ids, added, written = known if is_constant else given, table.copy(), table.copy()
        np.add.at(added, ids, new)
        written[ids] = new
        return table[ids][..., ::-1], table[ids, 1:], added, written

    for got, want in zip(natively(moves, table, known, new), moves(table, known, new)):
        assert_same(got, want)


def test_a_row_out_of_bounds_raises():
    with pytest.raises(IndexError, match="out of bounds"):
        dg.jit(dg.grad(lambda t, ids: np.sum(t[ids] ** 2)))(np.ones((9, 64)), np.array([0, 10**12]))


@pytest.mark.parametrize("shape", [(50,), (30_000, 64)])
def test_large_scatters_are_shared_among_threads(shape, monkeypatch):
    shares, decide = [], tiling._shared_scatter
    monkeypatch.setattr(
        tiling, "_shared_scatter", lambda *a: shares.append(decide(*a)) or shares[-1]
    )
    ids = rng.integers(0, shape[0], 300_007 // np.prod(shape[1:], dtype=int) * 2)
    got = dg.jit(dg.grad(lambda t, ids: np.sum(np.sin(t[ids]))))(np.zeros(shape), ids)
    assert shares[0][1] > 1
    np.testing.assert_array_equal(
        got.T, np.broadcast_to(np.bincount(ids, minlength=shape[0]), got.T.shape)
    )
