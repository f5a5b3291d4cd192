import numpy as np
from scipy import interpolate

from tests.samples.sample import Fixed, Sample, between, complexes, signed

X, Y = np.array([0.0, 0.7, 1.5, 2.1, 3.2, 4.0]), signed(6)
INSIDE, AROUND = between(0.1, 3.9, 5), between(-1, 5, 5)
KNOTS = np.array([-0.3, -0.1, 0.0, 1.5, 2.1, 4.0, 4.1, 4.4])
GRID, TABLE, POINTS = Fixed((X, X[::-1][:4])), signed(6, 4), between(1.6, 3.9, 3, 2)


def called(f, *args, **kwargs):
    """Build an interpolator from all the arguments but the last, and call it on that."""
    return f(*args[:-1], **kwargs)(args[-1])


def integrated(f, *args, **kwargs):
    spline, points = f(*args[:-1], **kwargs), args[-1]
    others = spline.derivative(), spline.antiderivative()
    return spline.integrate(points[0], points[1]), [each(points) for each in others]


def closed(f, x, y, points, **kwargs):
    return f(x, np.append(y, y[0]), bc_type="periodic", **kwargs)(points)


SAMPLES = [
    Sample(interpolate.interp1d, X[::-1], Y, INSIDE).through(called),
    Sample(interpolate.interp1d, Fixed(X), Y, "previous", INSIDE).through(called),
    Sample(
        interpolate.interp1d,
        *(Fixed(X), signed(2, 6), "cubic", AROUND),
        bounds_error=False,
        fill_value=(signed(2), 1.0),
    ).through(called),
    Sample(interpolate.CubicSpline, X, Y, AROUND).through(called),
    Sample(
        interpolate.CubicSpline, Fixed(X), Y, INSIDE, bc_type=("natural", (1, signed()))
    ).through(called),
    Sample(interpolate.CubicSpline, Fixed(X), Y[:5], AROUND).through(closed),
    Sample(interpolate.CubicHermiteSpline, Fixed(X), complexes(6), Y, AROUND).through(called),
    Sample(interpolate.PchipInterpolator, Fixed(X), np.cumsum(Y), INSIDE).through(called),
    Sample(interpolate.pchip_interpolate, Fixed(X), Y, INSIDE, 1),
    Sample(interpolate.Akima1DInterpolator, Fixed(X), Y, INSIDE, method="makima").through(called),
    Sample(interpolate.PPoly, signed(3, 5), X, AROUND).through(integrated),
    Sample(interpolate.BSpline, KNOTS, signed(5, 2), 2, AROUND).through(called),
    Sample(interpolate.BSpline, Fixed(KNOTS), signed(5), 2, AROUND).through(integrated),
    Sample(interpolate.make_interp_spline, X, Y, 2, INSIDE).through(called),
    Sample(interpolate.make_interp_spline, Fixed(X), Y[:5], AROUND).through(closed),
    Sample(interpolate.splrep, Fixed(X), Y).through(lambda f, x, y: f(x, y)[1]),
    Sample(interpolate.splev, AROUND, (Fixed(KNOTS), signed(8), 2), ext=3),
    Sample(interpolate.splint, signed(), np.array(3.0), (Fixed(KNOTS), signed(8), 2)),
    Sample(interpolate.InterpolatedUnivariateSpline, Fixed(X), Y, INSIDE).through(called),
    Sample(interpolate.UnivariateSpline, Fixed(X), Y, INSIDE, k=2, s=0).through(called),
    Sample(interpolate.RectBivariateSpline, Fixed(X), Fixed(X[:4]), TABLE, POINTS).through(
        lambda f, x, y, z, points: f(x, y, z, kx=2, ky=1).ev(*points.T)
    ),
    Sample(interpolate.NdBSpline, Fixed((KNOTS, KNOTS)), signed(5, 6), (2, 1), POINTS).through(
        called
    ),
    Sample(interpolate.RegularGridInterpolator, GRID, TABLE, POINTS).through(called),
    Sample(interpolate.interpn, GRID, signed(6, 4, 2), POINTS - 0.5, "slinear", False, None),
]
