"""The methods of a tensor that only call one of NumPy's functions on it.

Each is written as its signature and its docstring, and a decorator supplies its body.
"""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from duckgrad import tracebacks
from duckgrad.core.tensor import Tensor
from duckgrad.dispatch import overrides, shortcuts
from duckgrad.dispatch.overrides import F

Axis: TypeAlias = int | Sequence[int] | None


def _as_declared(method: Callable[..., Any], declared: F) -> F:
    return cast("F", functools.wraps(declared)(method))


def _calling(function: Callable[..., Any] | str) -> Callable[[F], F]:
    """Make a method call a NumPy function, or a registered name, on its tensor."""

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        try:
            shortcut = shortcuts.FUNCTIONS.get(function)
            if shortcut is not None and (quick := shortcut(self, *args, **kwargs)) is not None:
                return quick
            return overrides.call(function, (self, *args), kwargs)
        except Exception as error:
            tracebacks.shorten(error)
            raise

    return functools.partial(_as_declared, method)


def _in_place(function: Callable[..., Any]) -> Callable[[F], F]:
    """Make a method overwrite its tensor with the elements, rearranged by `function`."""

    def method(self: Tensor, *args: Any, **kwargs: Any) -> None:
        self[...] = function(self, *args, **kwargs)

    return functools.partial(_as_declared, method)


class Forwarded:
    """Those methods and attributes, which `protocols` sets on `Tensor`."""

    __slots__ = ()

    @_calling(np.all)
    def all(
        self, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Tensor:
        """Return whether every element along `axis` is true."""

    @_calling(np.any)
    def any(
        self, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Tensor:
        """Return whether some element along `axis` is true."""

    @_calling(np.argmax)
    def argmax(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
        """Return the index of the first greatest element along `axis`, or in the flat array."""

    @_calling(np.argmin)
    def argmin(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
        """Return the index of the first least element along `axis`, or in the flat array."""

    @_calling(np.argpartition)
    def argpartition(self, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Tensor:
        """Return the indices that would `partition` the tensor."""

    @_calling(np.argsort)
    def argsort(
        self, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
    ) -> Tensor:
        """Return the indices that would sort the tensor along `axis`."""

    @_calling("astype")
    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Tensor:
        """Return the elements in another dtype. A gradient passes between floats."""

    @_calling(np.choose)
    def choose(self, choices: Any, out: Any = None, mode: str = "raise") -> Tensor:
        """Take each element from the array among `choices` that this tensor numbers."""

    @_calling(np.cumprod)
    def cumprod(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None
    ) -> Tensor:
        """Return the running products along `axis`, or along the flat array."""

    @_calling(np.cumsum)
    def cumsum(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None
    ) -> Tensor:
        """Return the running sums along `axis`, or along the flat array."""

    @_calling(np.diagonal)
    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """Return a read-only view of a diagonal, as the last axis."""

    @_calling(np.dot)
    def dot(self, b: Any, out: Any = None) -> Tensor:
        """Return the product with a vector or a matrix, as `np.dot` does."""

    @_calling("max")
    def max(
        self,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        """Return the greatest element along `axis`; of none, the least value of the dtype."""

    @_calling(np.mean)
    def mean(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Tensor:
        """Return the mean along `axis`, or of all elements."""

    @_calling("min")
    def min(
        self,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        """Return the least element along `axis`; of none, the greatest value of the dtype."""

    @_calling("nans_to")
    def nans_to(self, value: Any, out: Any = None) -> Tensor:
        """Return the elements with `value` in place of each NaN."""

    @_calling(np.nonzero)
    def nonzero(self) -> tuple[Tensor, ...]:
        """Return the indices of the elements that are not zero, as a tensor for each axis."""

    @_in_place(np.partition)
    def partition(self, kth: Any, axis: int = -1, kind: str = "introselect") -> None:
        """Move the element of rank `kth` to its sorted place, and all lesser ones before it."""

    @_calling(np.prod)
    def prod(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        """Return the product along `axis`, or of all elements."""

    @_calling(np.ravel)
    def ravel(self, order: str = "C") -> Tensor:
        """Return the elements along one axis: as a view if there can be one."""

    @_calling(np.repeat)
    def repeat(self, repeats: Any, axis: int | None = None) -> Tensor:
        """Return each element so many times in a row, along `axis` or flat."""

    @_calling(np.round)
    def round(self, decimals: int = 0, out: Any = None) -> Tensor:
        """Return the elements rounded to so many `decimals`, with ties to even."""

    @_calling(np.searchsorted)
    def searchsorted(self, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
        """Return the places in this sorted vector at which the elements of `v` belong."""

    @_in_place(np.sort)
    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sort the tensor along `axis`, in place."""

    @_calling(np.squeeze)
    def squeeze(self, axis: Axis = None) -> Tensor:
        """Return a view without the axes of length one, or without those in `axis`."""

    @_calling(np.std)
    def std(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
    ) -> Tensor:
        """Return the standard deviation along `axis`, or of all elements."""

    @_calling(np.sum)
    def sum(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        """Return the sum along `axis`, or of all elements."""

    @_calling(np.swapaxes)
    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        """Return a view with two axes exchanged."""

    @_calling(np.take)
    def take(
        self, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
    ) -> Tensor:
        """Return the elements at `indices` along `axis`, or in the flat array."""

    @_calling(np.trace)
    def trace(
        self,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: DTypeLike | None = None,
        out: Any = None,
    ) -> Tensor:
        """Return the sum of a diagonal."""

    @_calling(np.var)
    def var(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
    ) -> Tensor:
        """Return the variance along `axis`, or of all elements."""

    @_calling("view")
    def view(self, dtype: Any = None, type: Any = None) -> Tensor:
        """Return a view of the same elements, or a read-only copy of their bytes as `dtype`."""

    @property
    @_calling(np.transpose)
    def T(self) -> Tensor:
        """A view with the axes in reverse order."""

    @property
    @_calling(np.matrix_transpose)
    def mT(self) -> Tensor:
        """A view with the last two axes exchanged."""

    @property
    @_calling(np.real)
    def real(self) -> Tensor:
        """The real parts; of a complex tensor, a read-only copy. It may be assigned to."""

    @real.setter
    def real(self, values: Any) -> None:
        overrides.call("real=", (self, values), {})

    @property
    @_calling(np.imag)
    def imag(self) -> Tensor:
        """The imaginary parts, as a read-only copy. It may be assigned to."""

    @imag.setter
    def imag(self, values: Any) -> None:
        overrides.call("imag=", (self, values), {})
