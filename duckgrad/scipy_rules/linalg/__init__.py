"""The rules for `scipy.linalg`."""

from duckgrad.scipy_rules.linalg import hermitian, triangular

__all__ = ["hermitian", "triangular"]
