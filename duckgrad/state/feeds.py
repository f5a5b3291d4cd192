"""Feeds: inputs of a graph that are not arguments, and that each replay fetches for itself."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import tensor
from duckgrad.core.storage import FOREIGN, SHARED, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import device_of
from duckgrad.dispatch.numbers import LARGEST
from duckgrad.dtypes import SUPPORTED
from duckgrad.levels.tracing import is_recording
from duckgrad.state.places import Place


def can_feed(value: Any) -> bool:
    """Whether `value` is a number or a dense array that can be an input of a graph."""
    if type(value) is Tensor:
        return value._view is None
    if type(value) is np.ndarray:
        return value.dtype in SUPPORTED and value.flags.c_contiguous and value.flags.aligned
    if isinstance(value, np.generic):
        return value.dtype in SUPPORTED
    return type(value) in (float, complex) or (type(value) is int and abs(value) < LARGEST)


def _form(value: Any) -> object:
    """Return what a trace assumes of an input."""
    if type(value) is Tensor:
        cell = value._cell
        state = is_recording(cell.value), cell.leaf is None, device_of(cell.value), value._kind
        return value.shape, value.dtype, state
    if type(value) is np.ndarray:
        return value.shape, value.dtype, value.flags.writeable
    return type(value)


def _as_tensor(value: Any) -> Tensor:
    """Return a tensor that acts as `value` does, and shares its memory."""
    if type(value) is Tensor:
        return value
    if type(value) is np.ndarray:
        kind = tensor.ARRAY if value.flags.writeable else tensor.READ_ONLY
        return tensor.make(Cell(value.view(), FOREIGN), None, kind)
    kind = tensor.SCALAR if isinstance(value, np.generic) else tensor.WEAK
    return tensor.make(Cell(np.asarray(value)[()], SHARED), None, kind)


class Feed:
    """Where one input comes from."""

    form: object = None
    is_tensor = False  # what it fetches is a tensor, and no ndarray or number

    def get(self) -> Any:
        """Return the value for this call."""
        raise NotImplementedError

    def holds(self) -> bool:
        """Whether the value will be like the one that was traced."""
        return True

    def fetch(self) -> Tensor:
        """Return the input for this call."""
        return _as_tensor(False if (value := self.get()) is None else value)

    def stand_in(self, example: Any) -> Tensor:
        """Return the tensor that the traced function gets in the place of `example`."""
        self.form, self.is_tensor = _form(example), type(example) is Tensor
        given = _as_tensor(example)
        cell = Cell(given._cell.value, SHARED)
        cell.leaf, cell.born = given._cell.leaf, given._cell.born
        return tensor.make(cell, None, given._kind)


class Lookup(Feed):
    """A number or an array that is kept in a place."""

    def __init__(self, place: Place) -> None:
        self.place = place

    def get(self) -> Any:
        return self.place.get()

    def holds(self) -> bool:
        return can_feed(value := self.get()) and _form(value) == self.form


class Draw(Feed):
    """One call of a method of a random generator."""

    def __init__(self, method: Any, args: Sequence[object], kwargs: dict[str, object]) -> None:
        self.generator, self._name = method.__self__, method.__name__
        self._args, self._kwargs = copy.deepcopy((args, kwargs))

    def rehearse(self, copies: dict[int, Any]) -> Any:
        """Make the call on a copy of the generator, which is kept in `copies` for the next."""
        if id(self.generator) not in copies:
            copies[id(self.generator)] = copy.deepcopy(self.generator)
        return getattr(copies[id(self.generator)], self._name)(*self._args, **self._kwargs)

    def get(self) -> Any:
        found = getattr(self.generator, self._name)(*self._args, **self._kwargs)
        return np.ascontiguousarray(found) if np.ndim(found) else found
