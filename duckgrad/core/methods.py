"""The methods and attributes that a tensor has because an ndarray does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from duckgrad.core import overrides


def _method(function: Any) -> Callable[..., Any]:
    """The method that takes the arguments of a NumPy function, or of a registered name."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return overrides.call(function, (self, *args), kwargs)

    method.__name__ = function if isinstance(function, str) else function.__name__
    return method


def _spread(args: tuple[Any, ...]) -> Any:
    """``t.reshape(2, 3)`` and ``t.reshape((2, 3))`` mean the same."""
    return args[0] if len(args) == 1 else args


class Methods:
    __slots__ = ()

    all = _method(np.all)
    any = _method(np.any)
    astype = _method("astype")
    max = _method("max")
    mean = _method(np.mean)
    min = _method("min")
    nans_to = _method("nans_to")
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)

    def copy(self, order: str = "C") -> Any:
        return overrides.call(np.copy, (self, order), {})

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
        return overrides.call(np.reshape, (self, _spread(shape), order), {"copy": copy})

    def transpose(self, *axes: Any) -> Any:
        return overrides.call(np.transpose, (self, _spread(axes) if axes else None), {})

    T = property(_method(np.transpose))
    mT = property(_method(np.matrix_transpose))
    real = property(_method(np.real))
    imag = property(_method(np.imag))
