"""Weak references to a compiled function's arguments, so that its traces keep none alive."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection
from types import MethodType, ModuleType
from typing import Any


def is_weakly_held(argument: object) -> bool:
    """Whether a static argument is known by its identity, and may be freed."""
    kind = type(argument)
    is_by_identity = kind.__eq__ is object.__eq__ or kind.__hash__ is None
    is_lasting = isinstance(argument, type | ModuleType | set)
    return is_by_identity and bool(kind.__weakrefoffset__) and not is_lasting


def reference(thing: Any, ids: Collection[int]) -> Callable[[], Any] | None:
    """Return a weak reference to `thing`, if it is or is a method of an object with such an id."""
    if id(thing) in ids:
        return weakref.ref(thing)
    is_method = type(thing) is MethodType and id(thing.__self__) in ids
    return weakref.WeakMethod(thing) if is_method else None
