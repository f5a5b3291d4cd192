"""The Array API's `linalg` extension, and three of SciPy's functions. All work on stacks."""

from typing import Any

import numpy as np

from duckgrad.array_api.forwarding import forward
from duckgrad.array_api.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.functions.arguments import Axis
from duckgrad.functions.matrices import cho_solve, expm, solve_triangular

__all__ = [
    "cho_solve", "cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh",
    "expm", "inv", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose",
    "outer", "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals", "tensordot",
    "trace", "vecdot", "vector_norm",
]  # fmt: skip


def _complex(x: Tensor) -> Tensor:
    return as_tensor(x, np.promote_types(x.dtype, np.complex64))


def cholesky(x: Array, /, *, upper: bool = False) -> Tensor:
    """The triangular factor of a positive definite matrix.

    >>> dg.linalg.cholesky([[4.0, 2.0], [2.0, 2.0]])
    Tensor([[2., 0.],
            [1., 1.]])
    """
    return forward(np.linalg.cholesky, x, upper=upper)


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Tensor:
    """The cross products of vectors of three elements."""
    return forward(np.linalg.cross, x1, x2, axis=axis)


def det(x: Array, /) -> Tensor:
    """The determinant, whose gradient is right at singular matrices too."""
    return forward(np.linalg.det, x)


def diagonal(x: Array, /, *, offset: int = 0) -> Tensor:
    """A read-only view of a diagonal of the last two axes."""
    return forward(np.linalg.diagonal, x, offset=offset)


def eig(x: Array, /) -> Any:
    """The named tuple ``(eigenvalues, eigenvectors)``. Unlike NumPy's, both are always complex."""
    found: Any = forward(np.linalg.eig, x)
    return type(found)(*map(_complex, found))


def eigvals(x: Array, /) -> Tensor:
    """The eigenvalues. Unlike NumPy's, they are always complex."""
    return _complex(forward(np.linalg.eigvals, x))


def eigh(x: Array, /) -> Any:
    """The named tuple ``(eigenvalues, eigenvectors)`` of a Hermitian matrix."""
    return forward(np.linalg.eigh, x)


def eigvalsh(x: Array, /) -> Tensor:
    """The eigenvalues of a Hermitian matrix, rising."""
    return forward(np.linalg.eigvalsh, x)


def inv(x: Array, /) -> Tensor:
    """The inverse."""
    return forward(np.linalg.inv, x)


def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    """A norm of the last two axes."""
    return forward(np.linalg.matrix_norm, x, keepdims=keepdims, ord=ord)


def matrix_power(x: Array, n: int, /) -> Tensor:
    """A whole power of a square matrix."""
    return forward(np.linalg.matrix_power, x, n=n)


def matrix_rank(x: Array, /, *, rtol: Array = None) -> Tensor:
    """The number of singular values above `rtol` times the largest."""
    return as_tensor(forward(np.linalg.matrix_rank, x, rtol=rtol))


def outer(x1: Array, x2: Array, /) -> Tensor:
    """The outer product of two vectors."""
    return forward(np.linalg.outer, x1, x2)


def pinv(x: Array, /, *, rtol: Array = None) -> Tensor:
    """The pseudo-inverse, leaving out singular values up to `rtol` times the largest."""
    return forward(np.linalg.pinv, x, rtol=rtol)


def qr(x: Array, /, *, mode: str = "reduced") -> Any:
    """The named tuple ``(Q, R)``."""
    return forward(np.linalg.qr, x, mode=mode)


def slogdet(x: Array, /) -> Any:
    """The named tuple ``(sign, logabsdet)`` of the determinant."""
    return forward(np.linalg.slogdet, x)


def solve(x1: Array, x2: Array, /) -> Tensor:
    """The solution of ``x1 @ y = x2``.

    >>> dg.linalg.solve([[2.0, 0.0], [0.0, 4.0]], [1.0, 1.0])
    Tensor([0.5 , 0.25])
    """
    return forward(np.linalg.solve, x1, x2)


def svd(x: Array, /, *, full_matrices: bool = True) -> Any:
    """The named tuple ``(U, S, Vh)``."""
    return forward(np.linalg.svd, x, full_matrices=full_matrices)


def svdvals(x: Array, /) -> Tensor:
    """The singular values, falling."""
    return forward(np.linalg.svdvals, x)


def trace(x: Array, /, *, offset: int = 0, dtype: Any = None) -> Tensor:
    """The sum along a diagonal of the last two axes."""
    return forward(np.linalg.trace, x, offset=offset, dtype=dtype)


def vector_norm(
    x: Array, /, *, axis: Axis = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """A norm over some axes, or all."""
    return forward(np.linalg.vector_norm, x, axis=axis, keepdims=keepdims, ord=ord)
