"""Running the same use of a library on a tensor and on an ndarray."""

import numpy as np

import duckgrad as dg
from tests.oracles import assert_same, random_like, slope
from tests.samples.sample import positive

X, Y = positive(6, 3), positive(6, 3, seed=1)
W = Y[:, 0].copy()
GAPS = np.where(np.isin(np.arange(18).reshape(6, 3), [3, 8, 13]), np.nan, Y)


def like(x, data):
    """`data` as the kind of array that `x` is, for libraries that refuse a mixture."""
    return dg.tensor(data) if isinstance(x, dg.Tensor) else np.array(data)


def assert_value(f, x=X):
    """`f` keeps a tensor a tensor, and gives what it gives for an ndarray."""
    got = f(dg.tensor(x))
    assert isinstance(got, dg.Tensor)
    assert_same(got, np.asarray(f(x.copy())), 1e-8)


def assert_value_and_gradient(f, x=X):
    assert_value(f, x)
    weights = random_like(np.asarray(f(x.copy())), 1)

    def loss(x):
        return np.nansum(np.real(f(x) * weights))

    leaf = dg.tensor(x, requires_grad=True)
    loss(leaf).backward()
    gradients = dg.grad(loss)(x), leaf.grad.numpy()
    for direction in (random_like(x, 2), random_like(x, 3)):
        got = [np.sum(gradient * direction) for gradient in gradients]
        np.testing.assert_allclose(got, slope(loss, [x], [direction]), rtol=1e-5, atol=1e-7)
