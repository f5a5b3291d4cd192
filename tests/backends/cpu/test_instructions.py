"""Every ufunc and cast at the edges of every dtype: compiled, against NumPy."""

import warnings

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu.program import KERNEL_DTYPES
from duckgrad.dispatch.ufuncs import UFUNCS
from tests.oracles import NUMPY

pytestmark = pytest.mark.filterwarnings("error")
DTYPES = sorted({dtype.name for dtype in KERNEL_DTYPES if dtype.kind != "c"})


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if np.dtype(dtype).kind == "f":
        info = np.finfo(dtype)
        values = np.array([0, info.smallest_subnormal, 0.5, 1, 2.5, 3, info.max, np.inf], dtype)
        return np.concatenate([values, -values, np.array([np.nan], dtype)])
    info = np.iinfo(dtype)
    values = {info.min, info.min + 1, -7, -1, 0, 1, 2, 7, info.bits - 1, info.bits, info.max}
    return np.array(sorted(v for v in values if v >= info.min), dtype)


def assert_compiles_alike(calls, *args):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        wanted = {}
        for name, call in calls.items():
            try:
                wanted[name] = call(*args)
            except (TypeError, ValueError, OverflowError):  # NumPy has no such loop
                continue
    found = dg.jit(lambda *args: {name: calls[name](*args) for name in wanted})(*args)
    for name, want in wanted.items():
        got = found[name]
        assert got.dtype == want.dtype, name
        if want.dtype.kind == "f":
            info = np.finfo(want.dtype)
            np.testing.assert_allclose(got, want, 16 * info.eps, info.tiny, err_msg=str(name))
        else:
            np.testing.assert_array_equal(got, want, str(name))


@pytest.mark.parametrize("dtype", DTYPES)
def test_ufuncs(dtype):
    numpys = [f for f in UFUNCS if f.nout == 1 and vars(np._core.umath).get(f.__name__) is f]
    calls = {f.__name__: lambda *xs, f=f: f(*xs[: f.nin]) for f in numpys}
    assert_compiles_alike(calls, *map(np.ravel, np.meshgrid(edges(dtype), edges(dtype))))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint64", "bool"])
def test_ufuncs_with_a_constant(dtype):
    functions = [np.add, np.multiply, np.divide, np.power, np.floor_divide, np.remainder]
    functions += [np.maximum, np.less, np.equal, np.left_shift]
    calls = {
        f"{f.__name__} {c}": lambda x, f=f, c=c: f(x, c)
        for f in functions
        for c in (0, 1, -1, 3, 0.5, 300)
        if NUMPY >= (2, 4) or (f, c) != (np.power, 0.5)  # which was not always a square root
    }
    assert_compiles_alike(calls, edges(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts(dtype):
    x = edges(dtype)
    x = np.array([0, 0.5, 1, 2.5, 127.9], dtype) if x.dtype.kind == "f" else x
    assert_compiles_alike({to: lambda x, to=to: x.astype(to) for to in DTYPES}, x)
