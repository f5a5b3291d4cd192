"""Turning the tensors that twins have left in objects into plain arrays and numbers."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from types import CellType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from duckgrad.core import views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Box, outlived, payload
from duckgrad.state.journal import ATOMS
from duckgrad.state.places import Attribute, ClassAttribute, Place, Variable
from duckgrad.twins.sessions import as_plain


class _Sweep:
    """One pass over the objects in which something was stored."""

    def __init__(self, era: int) -> None:
        self._era = era
        self._seen: dict[int, tuple[object, object]] = {}  # each with what takes its place

    def _is_leftover(self, thing: Any) -> bool:
        if type(thing) is not Tensor or thing._cell.born < self._era or thing._cell.leaf:
            return False
        if isinstance(payload(thing._cell.value), Box):  # a tracer, or an array on a GPU
            return False
        return not isinstance(outlived(thing._cell.value), Box)

    def plain(self, thing: Any, depth: int = 16) -> Any:
        """Return what is to be stored in the place of `thing`, and clean what it contains."""
        if type(thing) in ATOMS or not depth:
            return thing
        if id(thing) in self._seen:
            return self._seen[id(thing)][1]
        self._seen[id(thing)] = thing, thing
        found = thing
        if self._is_leftover(thing):
            views.present_value(thing)
            found = as_plain(thing)
        elif isinstance(thing, tuple):
            parts = [self.plain(part, depth - 1) for part in thing]
            if any(new is not old for new, old in zip(parts, thing)):
                found = tuple.__new__(type(thing), parts)
        elif isinstance(thing, dict):
            self._dict(thing, depth)
        elif type(thing) is set and any(map(self._is_leftover, thing)):
            parts = [self.plain(part, depth - 1) for part in thing]
            thing.clear()
            thing.update(parts)
        elif type(thing) is np.ndarray and thing.dtype == object and thing.flags.writeable:
            for where, item in np.ndenumerate(thing):
                thing[where] = self.plain(item, depth - 1)
        elif isinstance(thing, list | deque):
            for index, item in enumerate(list(thing)):
                if (new := self.plain(item, depth - 1)) is not item:
                    thing[index] = new
        self._seen[id(thing)] = thing, found
        return found

    def _dict(self, mapping: dict[Any, Any], depth: int) -> None:
        for key, value in list(dict.items(mapping)):
            if any(map(self._is_leftover, key if type(key) is tuple else (key,))):
                kept = [(k, v) for k, v in dict.items(mapping) if k is not key]  # a cache's entry
                mapping.clear()
                mapping.update(kept)
            elif (new := self.plain(value, depth - 1)) is not value:
                dict.__setitem__(mapping, key, new)

    def holder(self, thing: Any) -> None:
        """Clean an object in which something was stored."""
        places: list[Place] = []
        if isinstance(thing, CellType):
            places = [Variable(thing, "")]
        elif isinstance(thing, type):
            places = [ClassAttribute(thing, name) for name in vars(thing)]
        elif isinstance(thing, dict | list | deque | set) or type(thing) is np.ndarray:
            self.plain(thing)
            self.plain(getattr(thing, "__dict__", None))
        else:
            with suppress(AttributeError, TypeError):
                self.plain(vars(thing))
            if hasattr(thing, "__slots__") and not isinstance(thing, ModuleType | np.ndarray):
                members = inspect.getmembers_static(type(thing))
                names = [name for name, member in members if type(member) is MemberDescriptorType]
                places = [Attribute(thing, name) for name in names]
        for place in places:
            if (new := self.plain(place.value)) is not place.value:
                place.put(new)


def sweep(holders: Iterable[object], era: int) -> None:
    """Replace in `holders` each tensor that was made since `era` and that nothing follows now."""
    each = _Sweep(era)
    for holder in holders:
        each.holder(holder)
