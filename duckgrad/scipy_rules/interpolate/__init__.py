"""The rules for `scipy.interpolate`."""

from duckgrad.scipy_rules.interpolate import bsplines, cubics, fitpack, grids, lines, polynomials

__all__ = ["bsplines", "cubics", "fitpack", "grids", "lines", "polynomials"]
