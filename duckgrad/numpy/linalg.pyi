# Written by `python -m tests.numpy_stubs`.
# ruff: noqa: I001
from typing import Any as _Any
from numpy.linalg import LinAlgError as LinAlgError
from duckgrad.core.tensor import Tensor as _Tensor

def cholesky(a: _Any, /, *, upper: _Any = ...) -> _Tensor:
    """`numpy.linalg.cholesky`, which also takes lists of tensors, and gives tensors."""

def cond(x: _Any, p: _Any = ...) -> _Tensor:
    """`numpy.linalg.cond`, which also takes lists of tensors, and gives tensors."""

def cross(x1: _Any, x2: _Any, /, *, axis: _Any = ...) -> _Tensor:
    """`numpy.linalg.cross`, which also takes lists of tensors, and gives tensors."""

def det(a: _Any) -> _Tensor:
    """`numpy.linalg.det`, which also takes lists of tensors, and gives tensors."""

def diagonal(x: _Any, /, *, offset: _Any = ...) -> _Tensor:
    """`numpy.linalg.diagonal`, which also takes lists of tensors, and gives tensors."""

def eig(a: _Any) -> _Any:
    """`numpy.linalg.eig`, which also takes lists of tensors, and gives tensors."""

def eigh(a: _Any, UPLO: _Any = ...) -> _Any:
    """`numpy.linalg.eigh`, which also takes lists of tensors, and gives tensors."""

def eigvals(a: _Any) -> _Tensor:
    """`numpy.linalg.eigvals`, which also takes lists of tensors, and gives tensors."""

def eigvalsh(a: _Any, UPLO: _Any = ...) -> _Tensor:
    """`numpy.linalg.eigvalsh`, which also takes lists of tensors, and gives tensors."""

def inv(a: _Any) -> _Tensor:
    """`numpy.linalg.inv`, which also takes lists of tensors, and gives tensors."""

def lstsq(a: _Any, b: _Any, rcond: _Any = ...) -> _Any:
    """`numpy.linalg.lstsq`, which also takes lists of tensors, and gives tensors."""

def matmul(x1: _Any, x2: _Any, /) -> _Tensor:
    """`numpy.linalg.matmul`, which also takes lists of tensors, and gives tensors."""

def matrix_norm(x: _Any, /, *, keepdims: _Any = ..., ord: _Any = ...) -> _Tensor:
    """`numpy.linalg.matrix_norm`, which also takes lists of tensors, and gives tensors."""

def matrix_power(a: _Any, n: _Any) -> _Tensor:
    """`numpy.linalg.matrix_power`, which also takes lists of tensors, and gives tensors."""

def matrix_rank(A: _Any, tol: _Any = ..., hermitian: _Any = ..., *, rtol: _Any = ...) -> _Tensor:
    """`numpy.linalg.matrix_rank`, which also takes lists of tensors, and gives tensors."""

def matrix_transpose(x: _Any, /) -> _Tensor:
    """`numpy.linalg.matrix_transpose`, which also takes lists of tensors, and gives tensors."""

def multi_dot(arrays: _Any, *, out: _Any = ...) -> _Tensor:
    """`numpy.linalg.multi_dot`, which also takes lists of tensors, and gives tensors."""

def norm(x: _Any, ord: _Any = ..., axis: _Any = ..., keepdims: _Any = ...) -> _Tensor:
    """`numpy.linalg.norm`, which also takes lists of tensors, and gives tensors."""

def outer(x1: _Any, x2: _Any, /) -> _Tensor:
    """`numpy.linalg.outer`, which also takes lists of tensors, and gives tensors."""

def pinv(a: _Any, rcond: _Any = ..., hermitian: _Any = ..., *, rtol: _Any = ...) -> _Tensor:
    """`numpy.linalg.pinv`, which also takes lists of tensors, and gives tensors."""

def qr(a: _Any, mode: _Any = ...) -> _Any:
    """`numpy.linalg.qr`, which also takes lists of tensors, and gives tensors."""

def slogdet(a: _Any) -> _Any:
    """`numpy.linalg.slogdet`, which also takes lists of tensors, and gives tensors."""

def solve(a: _Any, b: _Any) -> _Tensor:
    """`numpy.linalg.solve`, which also takes lists of tensors, and gives tensors."""

def svd(a: _Any, full_matrices: _Any = ..., compute_uv: _Any = ..., hermitian: _Any = ...) -> _Any:
    """`numpy.linalg.svd`, which also takes lists of tensors, and gives tensors."""

def svdvals(x: _Any, /) -> _Tensor:
    """`numpy.linalg.svdvals`, which also takes lists of tensors, and gives tensors."""

def tensordot(x1: _Any, x2: _Any, /, *, axes: _Any = ...) -> _Tensor:
    """`numpy.linalg.tensordot`, which also takes lists of tensors, and gives tensors."""

def tensorinv(a: _Any, ind: _Any = ...) -> _Tensor:
    """`numpy.linalg.tensorinv`, which also takes lists of tensors, and gives tensors."""

def tensorsolve(a: _Any, b: _Any, axes: _Any = ...) -> _Tensor:
    """`numpy.linalg.tensorsolve`, which also takes lists of tensors, and gives tensors."""

def trace(x: _Any, /, *, offset: _Any = ..., dtype: _Any = ...) -> _Tensor:
    """`numpy.linalg.trace`, which also takes lists of tensors, and gives tensors."""

def vecdot(x1: _Any, x2: _Any, /, *, axis: _Any = ...) -> _Tensor:
    """`numpy.linalg.vecdot`, which also takes lists of tensors, and gives tensors."""

def vector_norm(x: _Any, /, *, axis: _Any = ..., keepdims: _Any = ..., ord: _Any = ...) -> _Tensor:
    """`numpy.linalg.vector_norm`, which also takes lists of tensors, and gives tensors."""
