"""The methods and attributes that a tensor has because an ndarray does."""

# mypy: disable-error-code="misc, no-any-return"
# mypy expects `self` to be the class that a method is written in; see `protocols`.

from __future__ import annotations

from typing import Any, cast

import numpy as np

from duckgrad.core import tensor, views
from duckgrad.core.modes import current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Box
from duckgrad.dispatch import conversions, flatiter, numbers, operands, overrides
from duckgrad.dispatch.forwarded import Forwarded
from duckgrad.errors import UnsupportedError


def _unpacked(args: tuple[object, ...]) -> object:
    """Return a shape or axes that came as one argument or as several.

    ``t.reshape(2, 3)`` and ``t.reshape((2, 3))`` mean the same.
    """
    return args[0] if len(args) == 1 else args


class Flags:
    """Stands in for `ndarray.flags`: describes a tensor's layout, by attribute or by key."""

    __slots__ = ("_tensor",)
    _SHORT = (("C", "c_contiguous"), ("F", "f_contiguous"), ("W", "writeable"), ("O", "owndata"))

    aligned = True
    writebackifcopy = False

    def __init__(self, t: Tensor) -> None:
        self._tensor = t

    @property
    def c_contiguous(self) -> bool:
        return views.geometry_of(self._tensor).is_contiguous

    @property
    def f_contiguous(self) -> bool:
        return views.geometry_of(self._tensor.T).is_contiguous

    contiguous, fortran = c_contiguous, f_contiguous

    @property
    def fnc(self) -> bool:
        """Whether the tensor is contiguous in Fortran order and not in C order."""
        return self.f_contiguous and not self.c_contiguous

    @property
    def forc(self) -> bool:
        """Whether the tensor is contiguous in Fortran order or in C order."""
        return self.f_contiguous or self.c_contiguous

    @property
    def owndata(self) -> bool:
        return self._tensor.base is None

    @property
    def writeable(self) -> bool:
        return self._tensor._kind == tensor.ARRAY

    @writeable.setter
    def writeable(self, wanted: bool) -> None:
        t = self._tensor
        if wanted and not self.writeable:
            raise ValueError("A read-only tensor cannot be made writeable; write to a .copy().")
        if not wanted and self.writeable:
            t._kind = tensor.READ_ONLY

    def _attribute(self, key: str) -> str:
        """Return the attribute that a key such as ``"C"`` or ``"WRITEABLE"`` means."""
        if not hasattr(Flags, name := dict(self._SHORT).get(key, key.lower())):
            raise KeyError(f"Unknown flag {key!r}")
        return name

    def __getitem__(self, key: str) -> Any:
        return getattr(self, self._attribute(key))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, self._attribute(key), value)

    def __repr__(self) -> str:
        return "\n".join(f"  {name.upper()} : {getattr(self, name)}" for _, name in self._SHORT)


class Methods(Forwarded):  # released pickles name those as its own
    """The ndarray methods and attributes that `protocols` sets on `Tensor`."""

    __slots__ = ()

    @property
    def flags(self: Tensor) -> Flags:
        """The layout of the tensor, and whether it may be written."""
        return Flags(self)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **kwargs: Any) -> Tensor:
        """Return the elements, moved into the range from `min` to `max`."""
        return overrides.call(np.clip, (self, min, max, out), kwargs)

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Tensor:
        """Return the slices along `axis` for which `condition` is true."""
        return overrides.call(np.compress, (condition, self, axis, out), {})

    def conjugate(self: Tensor) -> Tensor:
        """Return the complex conjugates; of a real tensor, that tensor."""
        return cast("Tensor", np.conjugate(self)) if self.dtype.kind == "c" else self

    conj = conjugate

    def copy(self: Tensor, order: str = "C") -> Tensor:
        """Return a copy, through which a gradient passes."""
        made = overrides.call(np.copy, (self, order), {})
        return made if self._kind < tensor.SCALAR else made[()]

    def fill(self: Tensor, value: Any) -> None:
        """Set every element to `value`."""
        if (value := operands.assigned(value, self)).ndim:
            raise ValueError("setting an array element with a sequence: fill takes one number")
        self[...] = value

    def flatten(self: Tensor, order: str = "C") -> Tensor:
        """Return a copy of the elements along one axis."""
        raveled = self.ravel(order)
        return raveled.copy() if raveled._cell is self._cell else raveled

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        """Write `values` at `indices` of the flat array."""
        overrides.call(np.put, (self, indices, values, mode), {})

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
        """Return the elements in another shape: as a view if there can be one."""
        return overrides.call(np.reshape, (self, _unpacked(shape), order), {"copy": copy})

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """Raise `UnsupportedError`: a tensor cannot be resized in place."""
        raise UnsupportedError("A tensor cannot be resized in place. Use np.resize or np.pad.")

    def setflags(self, write: bool | None = None) -> None:
        """Make the tensor read-only, with ``write=False``. That cannot be undone."""
        if write is not None:
            self.flags.writeable = write

    def transpose(self, *axes: Any) -> Tensor:
        """Return a view with the axes in this order, or else reversed."""
        return overrides.call(np.transpose, (self, _unpacked(axes) if axes else None), {})

    def tobytes(self: Tensor, order: Any = "C") -> bytes:
        """Return the bytes of the elements. It raises if that would drop a gradient."""
        return conversions.implicit(self.ravel(order), "tobytes()").tobytes()

    def tofile(self: Tensor, *args: Any, **kwargs: Any) -> None:
        """Write the elements to a file. It raises if that would drop a gradient."""
        conversions.implicit(self, "tofile()").tofile(*args, **kwargs)

    def tolist(self: Tensor) -> Any:
        """Return the elements as nested lists of Python numbers.

        If a transform is following the elements, the lists hold scalar tensors instead.
        """
        traced = current().trace is not None and self.dtype.kind in "fc"
        value = views.cell_of(self).value
        batched = isinstance(value, Box) and not value.readable
        if not (traced or batched or self.requires_grad):
            return conversions.elements(self).tolist()
        if self.ndim:
            return [row.tolist() for row in self]
        return numbers.as_number(self[()])

    @property
    def base(self: Tensor) -> Tensor | None:
        """A tensor of the whole storage, or None if this one spans it in C order."""
        return None if self._view is None else views.storage_of(self)

    @property
    def flat(self: Tensor) -> flatiter.FlatIterator:
        """An iterator over the elements in C order, which may be indexed and assigned to."""
        return flatiter.FlatIterator(self)

    @flat.setter
    def flat(self: Tensor, values: object) -> None:
        self.flat[:] = values

    @property
    def itemsize(self: Tensor) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self: Tensor) -> int:
        """The bytes in all the elements."""
        return self.size * self.itemsize

    @property
    def strides(self: Tensor) -> tuple[int, ...]:
        """The bytes from one element to the next, along each axis."""
        return tuple(stride * self.itemsize for stride in views.geometry_of(self).strides)

    def __contains__(self, item: object) -> bool:
        return bool(np.any(self == item))

    def __delitem__(self, key: object) -> None:
        raise ValueError("cannot delete array elements; use np.delete")

    def __round__(self: Tensor, ndigits: int | None = None) -> Any:
        if self.ndim:
            raise TypeError("round() takes a scalar; use np.round for an array")
        return int(np.round(self)) if ndigits is None else np.round(self, ndigits)

    def __floor__(self: Tensor) -> int:
        return int(np.floor(self))

    def __ceil__(self: Tensor) -> int:
        return int(np.ceil(self))

    def __trunc__(self: Tensor) -> int:
        return int(self)

    def is_integer(self: Tensor) -> bool:
        """Return whether a scalar is a whole number."""
        return bool(np.isfinite(self) & (np.trunc(self) == self))
