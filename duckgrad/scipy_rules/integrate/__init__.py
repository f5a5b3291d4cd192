"""The rules for `scipy.integrate`. Its rules on samples work through their twins."""

from duckgrad.scipy_rules.integrate import odes, quadrature

__all__ = ["odes", "quadrature"]
