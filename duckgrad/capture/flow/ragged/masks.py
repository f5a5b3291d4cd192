"""The elements under a traced mask. All are computed, and the mask applies when they are used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duckgrad.capture.flow.ragged.base import Reducible, frozen, neutral
from duckgrad.core import host
from duckgrad.core.modes import current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import numbers
from duckgrad.dispatch.ragged import Ragged, unsupported


class Masked(Reducible):
    """``values[mask]``, where both have one shape. `source` is the array that it was taken from."""

    def __init__(self, values: Array, mask: Tensor, source: Tensor | None = None) -> None:
        self._values, self._mask, self._source = values, mask, source
        self._trace, self.dtype = current().trace, values.dtype

    @classmethod
    def of(cls, t: Tensor, mask: Tensor) -> Masked:
        """Return ``t[mask]``."""
        if mask.shape != t.shape or not t.ndim or current().ieee:  # it needs the zero rule
            unsupported("a mask of another shape, or ieee_gradients,")
        return cls(frozen(t), frozen(mask), t)

    @property
    def shape(self) -> tuple[Any, ...]:  # type: ignore[override]
        return (numbers.as_number(np.sum(self._mask)),)

    @property
    def ndim(self) -> int:
        return 1

    def _operand(self, x: Any) -> Any:
        """Return what to compute with in the place of `x`: a number, or one with the same mask."""
        if not isinstance(x, Masked):
            return x if not isinstance(x, Ragged) and np.ndim(x) == 0 else unsupported("an array")
        if x._mask.shape != self._mask.shape:
            unsupported("a mask of another shape")
        if x._mask is not self._mask:
            host.alert(x._mask != self._mask, message="two masks differ", category=ValueError)
        return x._values

    def mapped(self, function: Callable[..., Any], args: Sequence[Any]) -> Masked:
        return Masked(function(*map(self._operand, args)), self._mask)

    def reduced(self, ufunc: np.ufunc, axes: tuple[int, ...]) -> Any:
        return ufunc.reduce(np.where(self._mask, self._values, neutral(ufunc, self.dtype)), None)

    def overwrite(self, value: Any) -> None:
        if current().trace is not self._trace:
            unsupported("a write from an inner loop or branch")
        self._values = np.broadcast_to(self._operand(value), self._mask.shape).astype(self.dtype)

    def assign(self, value: Any) -> None:
        assert self._source is not None
        self.overwrite(value)
        self._source[...] = np.where(self._mask, self._values, self._source)
