"""The rules for `scipy.optimize`."""

from duckgrad.scipy_rules.optimize import minima, roots

__all__ = ["minima", "roots"]
