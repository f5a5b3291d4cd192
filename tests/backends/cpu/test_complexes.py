"""Kernels of complex numbers, against NumPy."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.compiler.statements import Opaque
from duckgrad.kernels.complexes import COMPLEX, REAL
from tests.compiler.schedules import steps_of
from tests.oracles import assert_same

PARTS = np.array([0, 1e-9, 0.3, 1, 1 + 1e-7, 2.5, 30])
PARTS = np.concatenate([PARTS, -PARTS])
NAMES = sorted({*COMPLEX, *REAL} - {"times"})


def grid(parts, dtype):
    z = np.zeros((len(parts),) * 2, dtype)
    z.real, z.imag = parts[:, None], parts
    return z.ravel()


@pytest.mark.parametrize("dtype", ["F", "D"])
@pytest.mark.parametrize("name", NAMES)
def test_each_operation_is_a_kernel_within_rounding(name, dtype):
    function, z = getattr(np, name), grid(PARTS, dtype)
    args = (z[:, None], z / 8) if getattr(function, "nin", 1) == 2 else (z,)
    with np.errstate(all="ignore"):
        want = function(*args)
    assert not any(isinstance(step, Opaque) for step in steps_of(lambda *a: function(*a), *args))
    got = dg.jit(lambda *a: function(*a))(*args)
    assert got.dtype == want.dtype
    finite = np.isfinite(want)
    assert np.array_equal(np.isfinite(got), finite)
    ulps = 300 if name == "power" else 8
    np.testing.assert_allclose(
        got[finite] * 1, want[finite] * 1, ulps * np.finfo(dtype).eps, np.finfo(dtype).tiny
    )


@pytest.mark.parametrize("name", ["sqrt", "log", "absolute", "reciprocal", "isnan", "isfinite"])
def test_nothing_overflows_that_numpy_keeps_in_range(name):
    function = (lambda z: 1 / z) if name == "reciprocal" else getattr(np, name)
    z = grid(np.array([1e-300, -1e-300, 1e300, -1e300, 1.0]), "D")
    np.testing.assert_allclose(dg.jit(lambda z: function(z))(z) * 1, function(z) * 1, 1e-14, 1e-305)


@pytest.mark.parametrize("n", [5, 301])
def test_views_writes_sums_and_products(n):
    def f(x):
        z = np.exp(1j * np.outer(x, x[::-1])) * (1 + x)
        z[1:, ::2] += np.conj(z[:-1, ::2]) ** 2
        np.add.at(z[0], (abs(x) * 3).astype(int), z[1])
        w = np.concatenate([z.sum(0), z.T @ z[2], np.where(x > 0, z[3], 1j)]).astype("D")
        return np.sum(abs(w) * np.angle(w + 9e9)) + np.mean(z).imag

    x = np.cos(np.arange(n))
    for ours, theirs in zip(dg.jit(dg.value_and_grad(f))(x), dg.value_and_grad(f)(x)):
        assert_same(ours, theirs, 1e-9)


def test_zero_wins_over_a_complex_nan():
    data = np.array([1 + 1j, complex(np.nan, 1), 2j])
    slopes = dg.grad(lambda x: np.nansum(abs(np.exp(1j * x) * data - 1)))
    assert_same(dg.jit(slopes)(np.ones(3)), slopes(np.ones(3)))
    assert dg.jit(slopes)(np.ones(3))[1] == 0
