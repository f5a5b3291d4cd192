"""The memory behind an ndarray, and places that see an edit of it."""

from __future__ import annotations

import copyreg
import io
import pickle
from collections.abc import Hashable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from duckgrad.core.tensor import Tensor
from duckgrad.geometry import Geometry, is_aligned, layout, spanned
from duckgrad.state.places import Place
from duckgrad.state.source import Source

_BASE = np.ndarray.base.__get__  # a subclass may give `base` another meaning


def root_of(array: NDArray[Any]) -> NDArray[Any]:
    """Return the ndarray that `array` is a view of, through any others; or else `array` itself."""
    base = _BASE(array)
    while base is not None:
        if isinstance(base, np.ndarray):
            array, base = base, _BASE(base)
        else:  # a memoryview, or what `as_strided` puts in between
            below = base.obj if type(base) is memoryview else getattr(base, "base", None)
            base = None if below is base else below  # Cython's own array is its own base
    return array


def address_of(array: NDArray[Any]) -> int:
    """Return the address of the first element of `array`."""
    address: int = np.asarray(array).__array_interface__["data"][0]
    return address


def memory_of(root: NDArray[Any]) -> NDArray[Any] | None:
    """Return all the memory of a root as a plain array in C order, or None if it has gaps.

    That has the root's shape if the root is in C order, and is flat otherwise.
    """
    root = np.asarray(root)
    if root.flags.c_contiguous:
        return root
    if not is_aligned(root) or (found := layout(root)).span[1] != root.size:
        return None
    return spanned(root, found)


def geometry_in(memory_address: int, array: NDArray[Any]) -> Geometry | None:
    """Return where `array` lies in the memory at this address, counted in its own elements."""
    array, size = np.asarray(array), array.itemsize
    offset, rest = divmod(address_of(array) - memory_address, size)
    if rest or not is_aligned(array):
        return None
    return Geometry(array.shape, tuple(stride // size for stride in array.strides), offset)


class Form(Place):
    """The shape and dtype of an ndarray, which can be changed in place."""

    @property
    def identity(self) -> Hashable:
        return id(self.holder), Form

    def get(self) -> tuple[object, ...]:
        plain = np.asarray(self.holder)
        return plain.shape, plain.dtype

    def condition(self, source: Source) -> str:
        array, shape, dtype = map(source.name, (self.holder, *self.value))
        return (
            f"{array}.shape == {shape} and {array}.dtype is {dtype} or {source.name(self.holds)}()"
        )

    def __str__(self) -> str:
        return "the shape of an array"


class ArrayBytes(Place):
    """Every byte of the elements of an ndarray."""

    def __init__(self, array: NDArray[Any]) -> None:
        plain = np.asarray(array)
        self.root = root_of(array)
        self._objects = plain.copy() if plain.dtype.hasobject else None  # so no address is reused
        self._raw: NDArray[np.uint8] | None = None
        if self._objects is None and plain.flags.c_contiguous:
            self._raw = plain.reshape(-1).view(np.uint8)
        super().__init__(plain)

    @property
    def identity(self) -> Hashable:
        return ArrayBytes, id(self.root)  # that of all the views of one array

    def get(self) -> bytes:
        found: bytes = self.holder.tobytes()
        return found

    def holds(self) -> bool:
        # `startswith` compares with a buffer in place, as fast as memory can be read.
        return bool(self.value.startswith(self.get() if self._raw is None else self._raw))

    def restore(self) -> None:
        array, saved = self.holder, self._objects
        array[...] = (
            np.frombuffer(self.value, array.dtype).reshape(array.shape) if saved is None else saved
        )

    def condition(self, source: Source) -> str:
        if self._raw is None:
            return f"{source.name(self.holds)}()"
        return f"{source.name(self.value.startswith)}({source.name(self._raw.data)})"

    def __str__(self) -> str:
        return f"an element of a {self.holder.dtype} array of shape {self.holder.shape}"


_SNAPSHOTS: WeakValueDictionary[Hashable, ArrayBytes] = WeakValueDictionary()


def extent_of(array: NDArray[Any]) -> Hashable:
    """Return what is equal for all views that show the same elements in the same way."""
    return address_of(array), array.shape, array.strides, array.dtype


def bytes_of(array: NDArray[Any]) -> ArrayBytes:
    """Return a snapshot of `array` as it is now. All who ask share one, while it stays true."""
    if (found := _SNAPSHOTS.get(key := extent_of(array))) is None or not found.holds():
        found = _SNAPSHOTS[key] = ArrayBytes(array)
    return found


def _parts(thing: object) -> tuple[bytes, list[NDArray[Any]], list[Tensor]]:
    """Pickle `thing` without its arrays and tensors, and return those too."""
    arrays: list[NDArray[Any]] = []
    tensors: list[Tensor] = []

    def set_aside(item: Any) -> tuple[Any, ...]:
        if type(item) is Tensor:
            tensors.append(item)
            return int, (id(item),)
        arrays.append(item)
        return tuple, ((item.shape, item.dtype.str),)

    pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | dict.fromkeys((np.ndarray, Tensor), set_aside)
    pickler.dump(thing)
    return file.getvalue(), arrays, tensors


class Pickled(Place):
    """All the state of an object whose code cannot be followed, as pickle sees it.

    Making one raises if the object cannot be pickled.
    """

    def __init__(self, holder: object) -> None:
        self.holder, self.key, self.name = holder, Pickled, None
        self.value, self.arrays, self.tensors = _parts(holder)
        self._snapshots = list(map(bytes_of, self.arrays))

    def holds(self) -> bool:
        text, arrays, _ = _parts(self.holder)
        return text == self.value and all(
            snapshot.holds()
            if extent_of(now) == extent_of(snapshot.holder)
            else now.tobytes() == snapshot.value
            for now, snapshot in zip(arrays, self._snapshots)
        )

    def condition(self, source: Source) -> str:
        return f"{source.name(self.holds)}()"

    def __str__(self) -> str:
        return f"a {type(self.holder).__name__}"
