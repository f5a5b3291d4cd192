"""The rules for `scipy.linalg`."""

from duckgrad.scipy_rules.linalg import (
    banded,
    constructors,
    eigenvalues,
    equations,
    functions,
    hermitian,
    orthogonal,
    pivoting,
    systems,
    toeplitz,
    triangular,
    tridiagonal,
)

__all__ = [
    "banded", "constructors", "eigenvalues", "equations", "functions", "hermitian", "orthogonal",
    "pivoting", "systems", "toeplitz", "triangular", "tridiagonal",
]  # fmt: skip
