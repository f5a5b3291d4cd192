"""Comparing results with NumPy's, and derivatives with finite differences."""

import numpy as np

import duckgrad as dg

#: Where its releases differ, duckgrad follows NumPy 2.4.
NUMPY = tuple(map(int, np.__version__.split(".")[:2]))


def host(x):
    return x.numpy() if isinstance(x, dg.Tensor) else x


def assert_same(got, want, tolerance=None):
    """The same shape, dtype and special values, and numbers within rounding of the largest."""
    if not isinstance(want, np.ndarray | np.generic | dg.Tensor | float | complex):
        assert host(got) == want
        return
    got, want = np.asarray(host(got)), np.asarray(host(want))
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, want)
        return
    tolerance = tolerance or max(1e-11, 30 * float(np.finfo(want.dtype).eps))
    scale = float(np.abs(want[np.isfinite(want)]).max(initial=1e-2))
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale)


def assert_all_same(got, want, tolerance=None):
    for one, other in zip(got, want, strict=True):
        assert_same(one, other, tolerance)


def random_like(x, seed=0):
    re, im = np.random.default_rng(seed).uniform(-1, 1, (2, *np.shape(x)))
    return np.asarray(re + 1j * im if x.dtype.kind == "c" else re, x.dtype)


def slope(f, xs, directions, step=1e-6):
    """The central difference of `f(*xs)` along `directions`."""
    ahead, behind = ([np.asarray(x + h * d) for x, d in zip(xs, directions)] for h in (step, -step))
    return (np.asarray(f(*ahead)) - np.asarray(f(*behind))) / (2 * step)


def numeric_gradient(f, x, step=1e-6):
    """The gradient of a real scalar function of one array, element by element."""
    x = np.asarray(x)
    units = np.eye(x.size, dtype=x.dtype).reshape(x.size, *x.shape)
    parts = (1, 1j) if x.dtype.kind == "c" else (1,)
    found = [sum(p * slope(f, [x], [p * unit], step) for p in parts) for unit in units]
    return np.array(found, x.dtype).reshape(x.shape)


def inner(gradients, directions):
    return sum(np.sum(np.real(np.conj(g) * d)) for g, d in zip(gradients, directions))
