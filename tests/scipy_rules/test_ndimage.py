"""Filters and resampling of images, at every kind of edge."""

import numpy as np
import pytest
from scipy import ndimage

import duckgrad as dg
from tests.oracles import assert_all_same, assert_same, numeric_gradient, random_like
from tests.samples.sample import between, complexes, signed

every_mode = pytest.mark.parametrize(
    "mode", ["reflect", "constant", "nearest", "mirror", "wrap", "grid-wrap", "grid-constant"]
)


def assert_follows_scipy(f, x):
    weights = random_like(f(x))

    def loss(x):
        return np.sum(np.real(f(x) * weights))

    assert_same(dg.vjp(f, x)[0], f(x))
    assert_same(dg.grad(loss)(x), numeric_gradient(loss, x), 1e-6)


@every_mode
@pytest.mark.parametrize("shape", [(2, 3), (9, 2)])
def test_a_kernel_may_be_longer_than_the_image(mode, shape):
    x, w, options = signed(3, 4), signed(*shape), {"mode": mode, "cval": 0.5, "origin": (0, -1)}
    assert_follows_scipy(lambda x: ndimage.correlate(x, w, **options), x)
    assert_follows_scipy(lambda w: ndimage.convolve(x, w, **options), w)


@every_mode
@pytest.mark.parametrize("order", range(6))
def test_sampling_follows_scipy_far_outside_the_image(mode, order):
    x, points = signed(3, 4), np.hstack([between(-12, 15, 2, 8), between(0, 2, 2, 3)])
    ties, options = np.arange(-19, 20)[None] / 2, {"order": order, "mode": mode, "cval": 0.5}
    assert_follows_scipy(lambda x: ndimage.map_coordinates(x, points, **options), x)
    assert_follows_scipy(lambda p: ndimage.map_coordinates(x, p, **options), points)
    assert_follows_scipy(lambda x: ndimage.map_coordinates(x, ties, **options), signed(7))
    assert_follows_scipy(lambda s: ndimage.shift(x, s, **options), np.array([0.3, -1.4]))


@every_mode
@pytest.mark.parametrize("n", [1, 3, 33])
def test_the_spline_filter_has_its_exact_adjoint(mode, n):
    def f(x):
        return ndimage.spline_filter1d(x, 5, 0, mode=mode)

    assert_same(dg.grad(lambda x: signed(n) @ f(x))(np.ones(n)), signed(n) @ f(np.eye(n)))


def test_the_last_pixel_has_the_slope_that_leads_up_to_it():
    def f(points):
        return ndimage.map_coordinates(np.array([0.0, 1.0, 4.0]), points, order=1).sum()

    assert_same(dg.grad(f)(np.array([[0.0, 2.0]])), np.array([[1.0, 3.0]]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: ndimage.gaussian_filter(x, 1.0),
        lambda x: ndimage.rotate(x, 20, mode="grid-constant", cval=1j),
        lambda x: ndimage.correlate1d(x.real, x[0]),
    ],
)
def test_complex_images_and_weights(f):
    assert_follows_scipy(f, complexes(3, 4))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_compiled_call_rounds_to_the_images_dtype_as_scipy_does(dtype):
    def f(x):
        return ndimage.uniform_filter(x), ndimage.gaussian_filter(x, 1), ndimage.zoom(x, 1.5)

    x = between(0, 255, 5, 6).astype(dtype)
    assert_all_same(dg.jit(f)(x), f(x))


def test_an_image_of_integers_warns_that_it_stops_the_gradient():
    image = np.eye(4, dtype=np.uint8)
    with pytest.warns(dg.GradientLostWarning, match="output=float"):
        dg.grad(lambda s: ndimage.shift(image, s).sum() + s)(0.3)
    assert_follows_scipy(lambda s: ndimage.shift(image, s, float), np.array(0.3))


def test_an_output_array_keeps_the_gradient():
    def f(x):
        out = np.empty((3, 4))
        ndimage.sobel(x, output=out)
        ndimage.gaussian_filter(out, 1, output=out)
        return out

    assert_follows_scipy(f, signed(3, 4))


@pytest.mark.parametrize(
    "f",
    [
        lambda x, p: ndimage.correlate(x, p.reshape(2, 2)),
        lambda x, p: ndimage.convolve1d(x, p),
        lambda x, p: ndimage.shift(x, p[:2], order=1),
    ],
)
def test_a_masked_nan_pixel_does_not_reach_the_gradient(f):
    x, p = signed(6, 7), between(0.1, 0.9, 4)
    x[2, 3] = np.nan

    def loss(p):
        return np.nansum(f(x, p) ** 2)

    assert_same(dg.grad(loss)(p), numeric_gradient(loss, p), 1e-6)


def test_tiny_weights_have_their_derivative():
    x, direction = signed(4, 5), signed(3)
    found = dg.jvp(lambda w: ndimage.correlate1d(x, w), (np.ones(3),), (1e-30 * direction,))[1]
    assert_same(found * 1e30, ndimage.correlate1d(x, direction))


def test_a_wrong_last_row_of_a_homogeneous_matrix_raises():
    with pytest.raises(ValueError, match="homogeneous"):
        dg.vmap(lambda m: ndimage.affine_transform(signed(3, 3), m))(signed(2, 3, 3))
