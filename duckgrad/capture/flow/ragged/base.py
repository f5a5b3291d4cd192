"""NumPy's functions on an array whose size varies, in terms of the few that each kind has."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckgrad.core import host, tensor, views
from duckgrad.core.storage import SHARED, Cell
from duckgrad.dispatch import operands
from duckgrad.dispatch.ragged import Ragged, unsupported
from duckgrad.dtypes import DType, bounds


def frozen(x: Any) -> Any:
    """Return an operand that is no `Ragged` in a form that no later write changes."""
    if type(x) in (bool, int, float, complex):
        return x
    t = operands.as_tensor(x)
    return tensor.make(Cell(views.keep(t), SHARED), None, max(t._kind, tensor.READ_ONLY))


def neutral(ufunc: np.ufunc, dtype: DType) -> Any:
    """Return the value that a reduction by `ufunc` starts from."""
    low, high = bounds(dtype)
    return dtype.type(
        low if ufunc is np.maximum else high if ufunc is np.minimum else ufunc.identity
    )


class Reducible(Ragged):
    """A `Ragged` that can be mapped and reduced."""

    def mapped(self, function: Callable[..., Any], args: Sequence[Any]) -> Ragged:
        """Apply an elementwise `function` to `args`, of which this is one."""
        raise NotImplementedError

    def reduced(self, ufunc: np.ufunc, axes: tuple[int, ...]) -> Any:
        """Return ``ufunc.reduce(self, axes)``, for `np.add`, `np.maximum` and their like."""
        raise NotImplementedError

    def overwrite(self, value: Any) -> None:
        """Do ``self[...] = value``."""
        raise NotImplementedError

    def product(self, a: Any, b: Any) -> Any:
        """Return ``a @ b``, of which this is one."""
        if np.ndim(a) != 1 or np.ndim(b) != 1:
            unsupported("a matrix product")
        return (a * b).sum()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        (out,) = kwargs.pop("out", (None,))
        if method != "__call__" or kwargs or ufunc.nout != 1:
            unsupported(f"{ufunc.__name__} in that way")
        found = self.product(*args) if ufunc is np.matmul else self.mapped(ufunc, args)
        if out is None:
            return found
        if not np.can_cast(found.dtype, out.dtype, "same_kind"):
            unsupported("an unsafe cast")
        out.overwrite(found) if isinstance(out, Reducible) else out.__setitem__(..., found)
        return out

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in ("where", "clip") and len(args) == 3 and not kwargs:
            return self.mapped(function, args)
        if name in ("dot", "inner") and len(args) == 2 and not kwargs:
            is_product = {np.ndim(x) for x in args} <= ({1, 2} if name == "dot" else {1})
            return self.product(*args) if is_product else unsupported(f"{name} in that way")
        if name == "outer" and len(args) == 2 and not kwargs and {*map(np.ndim, args)} == {1}:
            return args[0][:, None] * args[1]
        if not args or args[0] is not self:
            unsupported(name)
        if name in ("ndim", "shape", "size", "real", "imag"):
            return getattr(self, name)
        return getattr(self, {"amax": "max", "amin": "min"}.get(name, name))(*args[1:], **kwargs)

    @property
    def size(self) -> Any:
        return functools.reduce(operator.mul, self.shape)

    @property
    def real(self) -> Ragged:
        return self.mapped(np.real, [self]) if self.dtype.kind != "c" else unsupported(".real")

    def _chosen(self, axis: Any) -> tuple[int, ...]:
        return tuple(range(self.ndim)) if axis is None else normalize_axis_tuple(axis, self.ndim)

    def _count(self, axis: Any) -> Any:
        return functools.reduce(operator.mul, (self.shape[k] for k in self._chosen(axis)))

    def _extreme(self, ufunc: np.ufunc, axis: Any) -> Any:
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        host.alert(np.equal(self._count(axis), 0), message=message, category=ValueError)
        return self.reduced(ufunc, self._chosen(axis))

    def sum(self, axis: Any = None) -> Any:
        return self.reduced(np.add, self._chosen(axis))

    def prod(self, axis: Any = None) -> Any:
        return self.reduced(np.multiply, self._chosen(axis))

    def max(self, axis: Any = None) -> Any:
        return self._extreme(np.maximum, axis)

    def min(self, axis: Any = None) -> Any:
        return self._extreme(np.minimum, axis)

    def any(self, axis: Any = None) -> Any:
        return (self != 0).sum(axis) != 0

    def all(self, axis: Any = None) -> Any:
        return (self == 0).sum(axis) == 0

    def mean(self, axis: Any = None) -> Any:
        count = self._count(axis)
        host.alert(np.equal(count, 0), message="Mean of empty slice", category=RuntimeWarning)
        return self.sum(axis) / count

    def var(self) -> Any:
        return (abs(self - self.mean()) ** 2).mean()

    def std(self) -> Any:
        return np.sqrt(self.var())

    def norm(self) -> Any:
        return np.sqrt((abs(self) ** 2.0).sum())

    def nansum(self, axis: Any = None) -> Any:
        return self.mapped(np.where, (np.isnan(self), 0, self)).sum(axis)

    def nanmean(self, axis: Any = None) -> Any:
        count = (~np.isnan(self)).sum(axis)
        host.alert(np.equal(count, 0).any(), message="Mean of empty slice", category=RuntimeWarning)
        return self.nansum(axis) / count.astype(self.dtype if self.dtype.kind == "f" else float)

    def dot(self, other: Any) -> Any:
        return np.dot(self, other)

    def copy(self) -> Ragged:
        return self.mapped(lambda x: x, [self])

    def astype(self, dtype: Any) -> Ragged:
        return self.mapped(lambda x: x.astype(dtype), [self])

    def zeros_like(self) -> Ragged:
        return self.mapped(np.zeros_like, [self])
