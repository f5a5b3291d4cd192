"""The transforms of `scipy.fft`, for each of their options."""

import numpy as np
import pytest
from scipy import fft

import duckgrad as dg
from tests.oracles import assert_same
from tests.samples.sample import signed


@pytest.mark.parametrize("function", [fft.dct, fft.idct, fft.dst, fft.idst])
@pytest.mark.parametrize("type", [1, 2, 3, 4])
def test_a_real_transform_has_its_matrix_as_its_jacobian(function, type):
    weights = signed(5, seed=1)
    for norm in ("backward", "ortho", "forward"):
        for orthogonalize in (None, False, True):

            def f(x, norm=norm, orthogonalize=orthogonalize):
                return function(x, type, axis=0, norm=norm, orthogonalize=orthogonalize)

            assert_same(dg.vjp(f, signed(5))[0], f(signed(5)))
            assert_same(dg.grad(lambda x: weights @ f(x))(signed(5)), weights @ f(np.eye(5)))


@pytest.mark.parametrize("function", [fft.fft, fft.irfftn, fft.hfft2, fft.dctn])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.int16])
def test_dtypes_are_scipys(function, dtype):
    x = (4 * signed(3, 4)).astype(dtype)
    assert_same(dg.jit(lambda x: function(x))(x), function(x))
