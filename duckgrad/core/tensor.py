"""The tensor: a view of a storage cell."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING

import numpy as np

from duckgrad.core.storage import BY_REQUEST, SHARED, Cell
from duckgrad.core.values import Array, Box, Value, device_of
from duckgrad.dtypes import DType, Shape
from duckgrad.geometry import Geometry

# The methods and operators need the layers above, so `dispatch.protocols` sets them on the class.
if TYPE_CHECKING:
    from duckgrad.dispatch.protocols import Members
else:
    Members = object

# The kinds of tensor: what it stands in for. Pickles hold these numbers.
ARRAY = 0
READ_ONLY = 1  # an ndarray that is not writeable
SCALAR = 2  # a NumPy scalar: `+=` rebinds the name
WEAK = 3  # a Python number, which also adapts its precision to other operands

#: The functions that ask for the class of an object on behalf of their caller.
_GO_BETWEENS = ("isscalar", "__instancecheck__")


class Tensor(Members):
    """An array that NumPy code can use as an ndarray, and that records for differentiation.

    Make one with `duckgrad.tensor` or `duckgrad.asarray`.

    >>> x = dg.tensor([1.0, np.nan, 3.0], requires_grad=True)
    >>> np.nansum(x**2).backward()
    >>> x.grad
    Tensor([2., 0., 6.])
    """

    __slots__ = ("__weakref__", "_cell", "_kind", "_view")
    _cell: Cell
    _view: Geometry | None  # None for the whole cell, in C order
    _kind: int

    __module__ = "duckgrad"

    def __init__(self) -> None:
        raise TypeError("Make a tensor with duckgrad.tensor(data) or duckgrad.asarray(data).")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` falls back on. SciPy is told that of an ndarray or a NumPy scalar.

        It asks in order to tell dense from sparse and scalar from array, and then converts. Its
        Array API helpers must see a tensor.
        """
        frame = sys._getframe().f_back
        while frame is not None and frame.f_code.co_name in _GO_BETWEENS:
            frame = frame.f_back
        asker = "" if frame is None else frame.f_globals.get("__package__") or ""
        if asker[:6] != "scipy." or asker.startswith("scipy._lib"):
            return Tensor
        return self.dtype.type if self._kind >= SCALAR else np.ndarray

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return (self._view or self._cell.value).shape

    @shape.setter
    def shape(self, shape: Shape | int) -> None:
        self._set_shape(shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._cell.value.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def device(self) -> str:
        """``"cpu"``, ``"metal"``, ``"cuda"``, ``"opencl"`` or the name of a registered backend."""
        return device_of(self._cell.value)


def make(cell: Cell, view: Geometry | None, kind: int) -> Tensor:
    """Return a tensor that shows the part `view` of `cell`, or all of it for None."""
    t = object.__new__(Tensor)
    t._cell, t._view, t._kind = cell, view, kind
    return t


def of_cell(cell: Cell) -> Tensor:
    """Return a writeable tensor that shows all of `cell`."""
    return make(cell, None, ARRAY)


def wrap(value: Value, state: int = SHARED) -> Tensor:
    """Put `value` in a new tensor. If it is 0-d, the tensor acts as NumPy's scalars do."""
    return make(Cell(value, state), None, ARRAY if value.shape else SCALAR)


def requested(t: Tensor) -> Tensor:
    """Note that the user asked for `t` as a tensor, so it stands for no ndarray. Return it."""
    t._cell.born = BY_REQUEST
    return t


def expose(value: Value) -> Array:
    """Return `value` in the form that rules compute with: a box goes in a tensor."""
    return wrap(value) if isinstance(value, Box) else value
