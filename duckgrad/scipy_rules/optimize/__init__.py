"""The rules for `scipy.optimize`."""

from duckgrad.scipy_rules.optimize import legacy, minima, roots

__all__ = ["legacy", "minima", "roots"]
