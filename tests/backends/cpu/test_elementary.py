"""The inline functions, against the C library in a wider type."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.backends.cpu.codegen import elementary
from duckgrad.kernels import interpreter, ir
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, Store


def arguments(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    edges = [0, 0.5, 1, 2, 20, 80, np.sqrt(0.5), np.sqrt(2), info.smallest_subnormal, info.tiny]
    edges += [info.max, np.inf, np.nan, *np.log([info.max, info.tiny, info.smallest_subnormal])]
    quarters = np.concatenate([np.arange(6000), rng.integers(0, 700_000, 20_000)])
    edges = np.array([*edges, *quarters * np.arccos(np.longdouble(0))], dtype)
    with np.errstate(all="ignore"):
        values = np.concatenate([
            edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf),
            np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp, 20_000)).astype(dtype),
            *(rng.uniform(0, high, 20_000).astype(dtype) for high in (2, 100, 800)),
            (1 + rng.normal(0, 1e-4, 2000)).astype(dtype),
        ])  # fmt: skip
    return np.concatenate([values, -values])


def compiled(name, x):
    return dg.jit(getattr(np, name))(x)


def without_fused_multiply_add(name, x):
    source, target, each = Buffer(x.size, x.dtype), Buffer(x.size, x.dtype), Address(0, (1,))
    store = Store(target, each, elementary.INLINE[name](ir.load(source, each)))
    interpreter.run(Kernel([Loop(x.shape, (store,))]), {source: x, target: (y := np.empty_like(x))})
    return y


@pytest.mark.parametrize("run", [compiled, without_fused_multiply_add])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", elementary.INLINE)
def test_each_is_within_the_stated_ulps(name, dtype, run):
    x = arguments(dtype)
    got, wide = run(name, x), np.dtype("f8" if dtype == "f4" else np.longdouble)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(wide))
        rounded = exact.astype(dtype)
        unit = np.abs(rounded - np.nextafter(rounded, 0)).clip(np.finfo(dtype).smallest_subnormal)
        errors = np.where(np.isfinite(rounded), np.abs(got - exact) / unit, 0)
    np.testing.assert_array_equal(got[~np.isfinite(rounded)], rounded[~np.isfinite(rounded)])
    np.testing.assert_array_equal(np.signbit(got[x == 0]), np.signbit(rounded[x == 0]))
    slack = wide.itemsize == x.itemsize  # where there is no wider type, the reference rounds too
    assert errors.max() <= elementary.ULPS + slack, x[errors.argmax()]


def test_a_single_precision_power_is_within_the_stated_ulps():
    x = arguments("f4")[::41]
    x, y = x[:, None], np.array([0, 1, -1, 0.3, -2.5, 3, 40.7, 1e30, np.inf, -np.inf, np.nan], "f4")
    with np.errstate(all="ignore"):
        want = np.power(x.astype("f8"), y).astype("f4")
    got, ordinary = dg.jit(np.power)(x, y), np.isfinite(want)
    np.testing.assert_array_equal(got[~ordinary], want[~ordinary])
    np.testing.assert_array_max_ulp(got[ordinary], want[ordinary], elementary.ULPS)
