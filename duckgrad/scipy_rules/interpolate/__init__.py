"""The rules for `scipy.interpolate`."""

from duckgrad.scipy_rules.interpolate import (
    barycentric,
    bsplines,
    cubics,
    fitpack,
    grids,
    lines,
    polynomials,
)

__all__ = ["barycentric", "bsplines", "cubics", "fitpack", "grids", "lines", "polynomials"]
