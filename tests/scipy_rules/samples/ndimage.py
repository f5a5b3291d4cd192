import numpy as np
from scipy import ndimage

from tests.samples.sample import Sample, between, complexes, positive, signed

IMAGE = signed(4, 5)


def homogeneous(f, image, rows):
    return f(image, np.vstack([rows, [0, 0, 1]]), order=1, mode="grid-constant")


SAMPLES = [
    Sample(ndimage.correlate, IMAGE, signed(2, 3), mode="constant", cval=signed(), origin=(0, 1)),
    Sample(ndimage.convolve, complexes(3, 4), complexes(2, 2), mode="wrap"),
    Sample(ndimage.correlate1d, IMAGE, signed(11), 0, mode="mirror"),
    Sample(ndimage.convolve1d, IMAGE, signed(4), mode="nearest"),
    Sample(ndimage.gaussian_filter, IMAGE, 0.8, order=(0, 1)),
    Sample(ndimage.gaussian_filter, IMAGE, np.array([0.8, 1.2])).unbatchable(),
    Sample(ndimage.gaussian_filter1d, IMAGE, 1.2),
    Sample(ndimage.gaussian_laplace, IMAGE, 0.7),
    Sample(ndimage.gaussian_gradient_magnitude, IMAGE, 0.7),
    Sample(ndimage.uniform_filter, IMAGE, (2, 3)),
    Sample(ndimage.uniform_filter1d, IMAGE, 3, mode="constant", cval=signed()),
    Sample(ndimage.laplace, IMAGE),
    Sample(ndimage.sobel, IMAGE, 0),
    Sample(ndimage.prewitt, IMAGE),
    Sample(ndimage.spline_filter, signed(3, 40)),
    Sample(ndimage.spline_filter1d, signed(40), 5, mode="reflect"),
    Sample(ndimage.center_of_mass, positive(3, 4)),
    Sample(ndimage.map_coordinates, IMAGE, between(-1, 5, 2, 7), order=2, mode="mirror"),
    Sample(ndimage.map_coordinates, signed(6), between(-1, 6, 1, 7), cval=signed()),
    Sample(ndimage.shift, IMAGE, signed(2), order=2, mode="nearest"),
    Sample(ndimage.zoom, IMAGE, 1.5, mode="grid-wrap", grid_mode=True),
    Sample(ndimage.rotate, IMAGE, 30, order=1),
    Sample(ndimage.rotate, IMAGE, np.array(17.0), reshape=False, order=1, mode="reflect"),
    Sample(ndimage.affine_transform, IMAGE, np.eye(2, 3) + signed(2, 3) / 9).through(homogeneous),
]
