"""The GPU emitter against NumPy: special values, every dtype, and sizes that need many groups."""

import sys

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.gpu import routines
from duckgrad.backends.gpu.codegen import scatters
from duckgrad.core import devices
from duckgrad.primitives.matrix_product import matmul
from duckgrad.primitives.reductions import recur
from tests.oracles import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")

SPECIAL = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-7, -1e-20, 100, -100, 3e38, np.inf, -np.inf, np.nan]
UNARY = """exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan arcsin arccos arctan sinh cosh
tanh arcsinh arccosh arctanh floor ceil trunc rint negative absolute sign signbit isnan isinf
isfinite logical_not reciprocal square""".split()  # noqa: SIM905
BINARY = """add subtract multiply divide power hypot arctan2 copysign nextafter maximum minimum fmax
fmin fmod remainder equal not_equal less less_equal greater greater_equal logaddexp heaviside
logical_and""".split()  # noqa: SIM905
WHOLE = """add subtract multiply floor_divide remainder fmod maximum minimum less equal bitwise_and
bitwise_xor left_shift right_shift""".split()  # noqa: SIM905


def random(*shape, dtype=np.float32):
    return (3 * np.random.default_rng(0).standard_normal(shape)).astype(dtype)


def on(gpu, *arrays):
    return [dg.tensor(array, device=gpu) for array in arrays]


def pairs(values, dtype):
    return np.meshgrid(*[np.array(values).astype(dtype)] * 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("names", [UNARY, BINARY], ids=["unary", "binary"])
def test_special_values_are_numpys(gpu, dtype, names):
    ufuncs = [getattr(np, name) for name in names]

    def results(*args):
        return [ufunc(*args[: ufunc.nin]) for ufunc in ufuncs]

    args, limits = pairs(SPECIAL, dtype), np.finfo(dtype)
    for name, got, want in zip(names, dg.jit(results)(*on(gpu, *args)), results(*args)):
        assert got.dtype == want.dtype, name
        np.testing.assert_allclose(got.numpy(), want, 8 * limits.eps, limits.tiny, err_msg=name)


@pytest.mark.parametrize("dtype", "i1 i2 i4 i8 u1 u2 u4 u8".split())  # noqa: SIM905
def test_integers_wrap_and_divide_as_numpys_do(gpu, dtype):
    def results(x, y):
        return [getattr(np, name)(x, y) for name in WHOLE] + [-x, abs(x), ~x, np.sum(x, 0)]

    limits = np.iinfo(dtype)
    args = pairs(
        np.array([0, 1, 2, 7, 70, limits.min, limits.max, max(-1, limits.min)], dtype), dtype
    )
    for got, want in zip(dg.jit(results)(*on(gpu, *args)), results(*args)):
        assert_same(got, want)


def test_every_half_converts_and_rounds_as_numpys_does(gpu):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    wide = halves.astype(np.float32)
    np.testing.assert_array_equal(on(gpu, halves)[0].astype(np.float32).numpy(), wide)
    ties = (wide[:-1] + wide[1:]) / 2
    near = np.stack([ties, np.nextafter(ties, np.float32(0)), ties * np.float32(1.0001)])
    np.testing.assert_array_equal(on(gpu, near)[0].astype("f2").numpy(), near.astype("f2"))


def test_algebra_that_only_holds_for_numbers_is_not_applied(gpu):
    def results(x):
        return x - x, x * 0, x / x, (x + 1e10) - 1e10, x.astype(bool), x != x

    x = np.array([1, 0, np.inf, np.nan], np.float32)
    for got, want in zip(dg.jit(results)(*on(gpu, x)), results(x)):
        assert_same(got, want)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((70_001,), None), ((3000, 40), 0), ((5, 9000), 1), ((300, 7, 33), (0, 2)), ((900, 3), 1)],
)
def test_large_reductions_are_numpys(gpu, shape, axis):
    x = random(*shape)
    x.flat[::97] = np.nan
    (t,) = on(gpu, x)
    for reduce in (np.nansum, np.nanmax, np.min, np.nanmean, np.count_nonzero):
        assert_same(reduce(t, axis), np.asarray(reduce(x, axis)), 1e-5)
    if not isinstance(axis, tuple):
        for position in (np.argmax, np.argmin, np.nanargmax):
            assert_same(position(np.round(t), axis), position(np.round(x), axis))


@pytest.mark.parametrize("length", [256, 257, 512, 1000, 70_000])
def test_running_sums_cross_their_blocks(gpu, length):
    x = random(length, 2, dtype=np.int64)
    assert_same(np.cumsum(on(gpu, x)[0][::-1], 0), np.cumsum(x[::-1], 0))


@pytest.mark.parametrize(
    ("left", "right"), [((70, 33), (33, 130)), ((2, 1, 9, 20), (3, 20, 65)), ((40, 5000), (5000,))]
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
def test_matrix_products_are_numpys(gpu, left, right, dtype):
    a, b = random(*left, dtype=dtype), random(*right[::-1], dtype=dtype)
    ta, tb = on(gpu, a, b)
    assert_same(ta @ tb.T, a @ b.T, 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("gpu", ["cuda"], indirect=True)
@pytest.mark.parametrize(
    ("view", "fits"),
    [
        (lambda x: x, True),
        (lambda x: x.mT, True),
        (lambda x: x[1:, 3:60, 3:60], True),
        (lambda x: x[0], True),
        (lambda x: x[:, ::2, ::2], False),
        (lambda x: x[::-1], False),
    ],
)
def test_cublas_takes_the_layouts_that_fit(gpu, dtype, view, fits):
    x = random(3, 70, 70, dtype=dtype)
    y = random(view(x).shape[-1], 31, dtype=dtype)
    (tx, ty), calls = on(gpu, x, y), getattr(sys.modules.get("emulator.cuda"), "PRODUCTS", [])
    calls.clear()
    assert_same(matmul(view(tx), ty, zero_wins=False), view(x) @ y, 1e-5)
    assert_same(matmul(ty.T, view(tx), zero_wins=True), y.T @ view(x), 1e-5)
    assert gpu == "cuda" or len(calls) == 2 * fits


def test_zero_wins_inside_a_tiled_product(gpu):
    a, b = random(70, 30), random(30, 140)
    a[:, 3], b[3, :4], b[5, 7] = 0, [np.nan, np.inf, -np.inf, 1], np.nan
    for zero_wins in (True, False):
        want = matmul(a, b, zero_wins=zero_wins)
        assert_same(matmul(*on(gpu, a, b), zero_wins=zero_wins), want, 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int8])
@pytest.mark.parametrize("transform", [lambda f: f, dg.jit], ids=["eager", "jit"])
def test_repeated_indices_add_up_or_the_last_wins(gpu, dtype, transform):
    def write(target, index, values):
        added, replaced = target.copy(), target.copy()
        np.add.at(added, index, values)
        replaced[index] = values
        return added, replaced

    args = random(50, dtype=dtype), np.random.default_rng(1).integers(-40, 40, 9000)
    args += (random(9000, dtype=dtype),)
    for got, want in zip(transform(write)(*on(gpu, *args)), write(*args)):
        assert_same(got, want, 1e-5)


def test_more_arrays_than_a_launch_can_bind(gpu):
    arrays = list(random(35, 2000))

    def results(arrays):
        return [sum(arrays), *(x * 2 for x in arrays)]

    for got, want in zip(dg.jit(results)(on(gpu, *arrays)), results(arrays)):
        assert_same(got, want)


def test_a_new_shape_or_number_is_no_new_compile(gpu):
    def work(x, scale):
        return np.sum(np.exp(x[1:] * scale), -1)

    work(*on(gpu, random(4, 5)), 2.0)
    compiled = devices.get(gpu).device.function.cache_info().misses
    for shape, scale in ((7, 3), 0.5), ((3, 4, 9), 0.25), ((90,), -1.0):
        assert_same(work(*on(gpu, random(*shape)), scale), work(random(*shape), scale))
    assert devices.get(gpu).device.function.cache_info().misses == compiled


@pytest.mark.parametrize("length", [256, 257, 513, 70_000])
def test_a_long_recurrence_crosses_its_blocks(gpu, length):
    a, b = np.sign(random(2, length)), np.rint(random(2, length)[::-1])
    a[0, 100], b[0, 50] = 0, np.nan
    want = recur(a, b, axis=1, ieee=False)
    np.testing.assert_array_equal(recur(*on(gpu, a, b), axis=1, ieee=False).numpy(), want)


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float16, np.bool_])
def test_long_lists_of_writes_to_one_index_are_shortened(gpu, dtype, monkeypatch):
    monkeypatch.setattr(scatters, "LONGEST", 3)  # so that 2,011 writes take two rounds
    index, values = np.arange(2011) ** 2 % 7 // 4 * 9, np.sign(random(2011)).astype(dtype)
    index[:3] = 1, 2, 2

    def write(target, index, values):
        added, replaced = target.copy(), target.copy()
        np.add.at(added, index, values)
        replaced[index] = values
        return added, replaced

    args = np.ones(10, dtype), index, values
    for got, want in zip(dg.jit(write)(*on(gpu, *args)), write(*args)):
        np.testing.assert_array_equal(got.numpy(), want)


def test_a_product_of_very_long_rows_is_shared_among_groups(gpu, monkeypatch):
    monkeypatch.setattr(routines, "_MOST_TERMS", 100)
    monkeypatch.delattr(routines, "tiled_product")
    a, b = random(2, 5, 4099), random(4099, 6)
    a[0, 0, 7], b[7] = np.nan, 0
    args = on(gpu, a[..., ::-1], b[::-1])  # which no BLAS takes
    got = matmul(args[0][..., ::-1], args[1][::-1], zero_wins=True)
    assert_same(got, matmul(a, b, zero_wins=True), 1e-5)


def test_a_search_is_numpys(gpu):
    a, v = np.sort(np.append(np.rint(random(50)), np.float32(np.nan))), np.rint(random(9, 9))
    assert_same(np.searchsorted(*on(gpu, a, v), "right"), np.searchsorted(a, v, "right"))
