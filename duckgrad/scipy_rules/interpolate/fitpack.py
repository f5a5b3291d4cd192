"""FITPACK's splines: evaluating any of them, and fitting those that do no smoothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import (
    BSpline,
    InterpolatedUnivariateSpline,
    RectBivariateSpline,
    UnivariateSpline,
)

from duckgrad import twins
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import FLOAT64
from duckgrad.scipy_rules.interpolate.bases import basis, combined, through_grid
from duckgrad.scipy_rules.interpolate.bsplines import held, integral, interpolating
from duckgrad.scipy_rules.interpolate.objects import over, replaces_method, require, store
from duckgrad.scipy_rules.table import refuse, replaces
from duckgrad.twins import exposure, unseen
from duckgrad.twins.calls import rule_for
from duckgrad.twins.steps import Args, Keywords, Step

#: The names of what a spline may do beyond its ends, in the order of their numbers.
_BEYOND = ("extrapolate", "zeros", "raise", "const")


def _number_of(ext: int | str) -> int:
    if ext not in (*_BEYOND, *range(len(_BEYOND))):
        raise ValueError(f"Unknown extrapolation mode {ext!r}")
    return _BEYOND.index(ext) if isinstance(ext, str) else ext


def _is_curve(c: Array) -> bool:
    """Whether `c` holds the coefficients of several coordinates."""
    return np.ndim(c[0]) > 0


@replaces(interpolate.splev)
def _splev(x: Array, tck: Any, der: int = 0, ext: int = 0) -> Array:
    if isinstance(tck, BSpline):
        if ext or twins.call(getattr, tck, "c").ndim > 1:
            raise ValueError("splev takes a BSpline only with ext=0 and 1-d coefficients")
        return twins.call(tck, x, der, True)
    t, c, k = tck
    if _is_curve(c):
        return [_splev(x, (t, each, k), der, ext) for each in c]
    if not 0 <= der <= k:
        raise ValueError(f"der must be from 0 to {k}, not {der}")
    t, c, x = (as_tensor(each, FLOAT64) for each in (t, c, x))
    beyond, start, end = _BEYOND[_number_of(ext)], t[k], t[-k - 1]
    if beyond == "raise":
        require(~((x < start) | (x > end)), "Found x value not in the domain")
    at = held(x, start, end) if beyond == "const" and not der else x
    values = combined(c, [basis(t, k, at, der)])
    return np.where((x < start) | (x > end), 0.0, values) if beyond == "zeros" else values


@replaces(interpolate.splint)
def _splint(a: Array, b: Array, tck: Any, full_output: int = 0) -> Array:
    if isinstance(tck, BSpline):
        return twins.call(tck.integrate, a, b, False)
    if full_output:
        refuse("interpolate.splint", "full_output")
    t, c, k = tck
    if _is_curve(c):
        return [integral(t, each, k, a, b, False) for each in c]
    return integral(t, c, k, a, b, False)


def _derivative(tck: Any, n: int = 1, xp: object = None) -> Any:
    if n < 0:
        return twins.call(interpolate.splantider, tck, -n)
    t, c, k = tck
    if n > k:
        raise ValueError(f"The order of the derivative, {n}, must not be above the degree, {k}")
    for _ in range(n):
        spans = t[k + 1 : -1] - t[1 : -k - 1]
        require(spans != 0, f"The spline repeats a knot too often to have {n} derivatives")
        slopes = (c[1 : -k - 1] - c[: -k - 2]) * k / over(spans, c.ndim - 1)
        t, c, k = t[1:-1], np.pad(slopes, [(0, k)] + [(0, 0)] * (c.ndim - 1)), k - 1
    return t, c, k


def _splder(callee: object, args: Args, kwargs: Keywords) -> Step:
    """SciPy finds repeated knots with `np.errstate`, which a trace cannot follow."""
    is_followed = exposure.any_followed(args)
    return unseen.prepared(_derivative if is_followed else callee, args, kwargs, None)


if splder := getattr(getattr(interpolate, "_fitpack_impl", None), "splder", None):
    rule_for(splder)(_splder)


@replaces_method(UnivariateSpline, "__call__", "_eval_args", "ext")
def _call(
    self: object, tck: Any, usual: int, /, x: Array, nu: int = 0, ext: int | str | None = None
) -> Array:
    return _splev(x, tck, nu, _number_of(usual if ext is None else ext))


@replaces_method(UnivariateSpline, "integral", "_eval_args")
def _integral(self: object, tck: Any, /, a: Array, b: Array) -> Array:
    return _splint(a, b, tck)


def _refuse_any(function: str, **options: bool) -> None:
    for option in (option for option, is_given in options.items() if is_given):
        refuse(f"interpolate.{function}", "smoothing; pass s=0" if option == "s" else option)


def _is_given(bounds: Sequence[Array]) -> bool:
    return any(bound is not None for bound in bounds)


def _fitted(x: Array, y: Array, k: int) -> tuple[Array, Array, int]:
    x, y = as_tensor(x, FLOAT64), as_tensor(y, FLOAT64)
    if not 1 <= k <= 5 or y.ndim != 1 or len(y) <= k:
        raise ValueError("k must be from 1 to 5, and y must be 1-d with more elements than that")
    t, c = interpolating(x, y, k)
    return t, np.pad(c, (0, k + 1)), k


@replaces(interpolate.splrep)
def _splrep(
    x: Array,
    y: Array,
    w: Array = None,
    xb: Array = None,
    xe: Array = None,
    k: int = 3,
    task: int = 0,
    s: float | None = None,
    t: Array = None,
    full_output: int = 0,
    per: int = 0,
    quiet: int = 1,
) -> tuple[Array, Array, int]:
    _refuse_any(
        "splrep",
        s=w is not None if s is None else s != 0,
        xb=xb is not None,
        xe=xe is not None,
        t=t is not None,
        task=bool(task),
        full_output=bool(full_output),
        per=bool(per),
    )
    return _fitted(x, y, k)


@replaces_method(UnivariateSpline, "__init__")
def _init(
    self: object,
    x: Array,
    y: Array,
    w: Array = None,
    bbox: Sequence[Array] = (),
    k: int = 3,
    s: float | None = None,
    ext: int | str = 0,
    check_finite: bool = False,
) -> None:
    _refuse_any(type(self).__name__, s=s != 0, bbox=_is_given(bbox))
    for each in (x, y) if check_finite else ():
        require(np.isfinite(as_tensor(each)), "x and y must not contain infs or NaNs.")
    t, c, k = _fitted(x, y, k)
    # This is the layout of FITPACK's results, from which the other methods read.
    data = (x, y, w, t[0], t[-1], k, 0.0, len(t), t, c, 0.0, None, None, -1)
    store(self, _data=data, _eval_args=(t, c, k), ext=_number_of(ext))


@replaces_method(InterpolatedUnivariateSpline, "__init__")
def _init_interpolated(
    self: object,
    x: Array,
    y: Array,
    w: Array = None,
    bbox: Sequence[Array] = (),
    k: int = 3,
    ext: int | str = 0,
    check_finite: bool = False,
) -> None:
    _init(self, x, y, w, bbox, k, 0, ext, check_finite)


@replaces_method(RectBivariateSpline, "__init__")
def _init_surface(
    self: object,
    x: Array,
    y: Array,
    z: Array,
    bbox: Sequence[Array] = (),
    kx: int = 3,
    ky: int = 3,
    s: float = 0,
    maxit: int = 20,
) -> None:
    _refuse_any("RectBivariateSpline", s=s != 0, bbox=_is_given(bbox))
    grid, z = [as_tensor(each, FLOAT64).reshape(-1) for each in (x, y)], as_tensor(z, FLOAT64)
    if z.shape != tuple(map(len, grid)):
        raise ValueError("z must have a row for each x, and a column for each y")
    for name, each, k in zip("xy", grid, (kx, ky)):
        if not 1 <= k <= min(5, len(each) - 1):
            raise ValueError(f"k{name} must be from 1 to 5, and less than the length of {name}")
        require(np.diff(each) > 0, f"{name} must be strictly increasing")
    knots, c = through_grid(grid, z, (kx, ky))
    store(self, fp=0.0, tck=(*knots, c.reshape(-1)), degrees=(kx, ky))


@replaces_method(interpolate.BivariateSpline, "__call__", "tck", "degrees")
def _call_surface(
    self: object,
    tck: Sequence[Array],
    degrees: Sequence[int],
    /,
    x: Array,
    y: Array,
    dx: int = 0,
    dy: int = 0,
    grid: bool = True,
) -> Array:
    points, bases = [as_tensor(each, FLOAT64) for each in (x, y)], []
    if grid:
        for name, each in zip("xy", points):
            require(np.diff(each.reshape(-1)) >= 0, f"{name} must be increasing when grid=True")
        points = [points[0].reshape(-1, 1), points[1].reshape(1, -1)]
    for t, k, at, nu in zip(tck, degrees, points, (dx, dy)):
        if (dx or dy) and not 0 <= nu < k:
            raise ValueError("The order of each derivative must be less than the spline's degree")
        bases.append(basis(t, k, held(at, t[k], t[-k - 1]), nu))
    return combined(tck[2].reshape([len(t) - k - 1 for t, k in zip(tck, degrees)]), bases)
