# Written by `python -m tests.numpy_stubs`.
# ruff: noqa: I001
from typing import Any as _Any
from duckgrad.core.tensor import Tensor as _Tensor

def fft(a: _Any, n: _Any = ..., axis: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.fft`, which also takes lists of tensors, and gives tensors."""

def fft2(a: _Any, s: _Any = ..., axes: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.fft2`, which also takes lists of tensors, and gives tensors."""

def fftfreq(n: _Any, d: _Any = ..., device: _Any = ...) -> _Tensor:
    """`numpy.fft.fftfreq`, which also takes lists of tensors, and gives tensors."""

def fftn(a: _Any, s: _Any = ..., axes: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.fftn`, which also takes lists of tensors, and gives tensors."""

def fftshift(x: _Any, axes: _Any = ...) -> _Tensor:
    """`numpy.fft.fftshift`, which also takes lists of tensors, and gives tensors."""

def hfft(a: _Any, n: _Any = ..., axis: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.hfft`, which also takes lists of tensors, and gives tensors."""

def ifft(a: _Any, n: _Any = ..., axis: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.ifft`, which also takes lists of tensors, and gives tensors."""

def ifft2(a: _Any, s: _Any = ..., axes: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.ifft2`, which also takes lists of tensors, and gives tensors."""

def ifftn(a: _Any, s: _Any = ..., axes: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.ifftn`, which also takes lists of tensors, and gives tensors."""

def ifftshift(x: _Any, axes: _Any = ...) -> _Tensor:
    """`numpy.fft.ifftshift`, which also takes lists of tensors, and gives tensors."""

def ihfft(a: _Any, n: _Any = ..., axis: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.ihfft`, which also takes lists of tensors, and gives tensors."""

def irfft(a: _Any, n: _Any = ..., axis: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.irfft`, which also takes lists of tensors, and gives tensors."""

def irfft2(a: _Any, s: _Any = ..., axes: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.irfft2`, which also takes lists of tensors, and gives tensors."""

def irfftn(a: _Any, s: _Any = ..., axes: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.irfftn`, which also takes lists of tensors, and gives tensors."""

def rfft(a: _Any, n: _Any = ..., axis: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.rfft`, which also takes lists of tensors, and gives tensors."""

def rfft2(a: _Any, s: _Any = ..., axes: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.rfft2`, which also takes lists of tensors, and gives tensors."""

def rfftfreq(n: _Any, d: _Any = ..., device: _Any = ...) -> _Tensor:
    """`numpy.fft.rfftfreq`, which also takes lists of tensors, and gives tensors."""

def rfftn(a: _Any, s: _Any = ..., axes: _Any = ..., norm: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.fft.rfftn`, which also takes lists of tensors, and gives tensors."""
