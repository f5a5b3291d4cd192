"""Subscripts and iteration in a twin."""

from __future__ import annotations

import operator
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import repeat, starmap
from types import GeneratorType
from typing import Any

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.dispatch import indexing, shortcuts
from duckgrad.state.journal import Journal
from duckgrad.state.places import MISSING, Element, Item, Keys, Length
from duckgrad.twins import attributes, exposure, losses, ndarrays, promotion, unseen
from duckgrad.twins.calls import callee_of, special, step_for
from duckgrad.twins.rewriter import Pattern
from duckgrad.twins.sessions import ALERT, note_store, watching
from duckgrad.twins.spans import Span
from duckgrad.twins.steps import FIRST, Step, done, run, then

_PLAIN = frozenset({Tensor, list, tuple, dict, str, range})
_POSITIONS = frozenset({int, slice})


def get_item(thing: Any, key: Any) -> Step:
    """The hook for ``thing[key]``."""
    kind = type(thing)
    if kind is Tensor and not ALERT and (quick := shortcuts.item(thing, key)) is not None:
        return FIRST, (quick,)
    if kind is dict and type(key) is not str:
        key = losses.key_for(thing, key)
    if not ALERT and (kind in _PLAIN or (kind is np.ndarray and type(key) in _POSITIONS)):
        return operator.getitem, thing, key
    if kind is not Tensor and (method := special(thing, "__getitem__")) is not None:
        return step_for(method, (thing, key), {})
    return built_in_item(thing, key, (operator.getitem, thing, key))


def built_in_item(thing: Any, key: Any, native: Step) -> Step:
    """Return the step that gets an item as the compiled base of its class does, with `native`."""
    if isinstance(thing, np.ndarray):
        return ndarrays.method_step(thing, "__getitem__", (key,), {})
    if type(thing) is Tensor:
        key = ndarrays.mapped(ndarrays.base_view, key)
        return unseen.prepared(operator.getitem, (thing, key), {}, None)
    if isinstance(thing, np.flatiter):
        return operator.getitem, _flat(thing, promotion.operand(thing.base, False)), key
    journal = watching()
    if (mirror := mirror_of(thing, indexing.is_traced(key))) is not None:
        return mirror.get, key
    if type(thing) in (list, tuple) and journal and journal.block and indexing.is_traced(key):
        return journal.block.item_of, thing, key
    if isinstance(thing, np.void) and journal is not None and thing.base is not None:
        journal.read_elements(thing.base)
    if isinstance(thing, dict):
        if (stored := losses.key_just_stored(thing, key)) is not key:
            return done(dict.__getitem__(thing, stored))
        if journal is not None and (found := entry(journal, thing, key)) is not MISSING:
            return done(found)
        if type(thing) is not dict and not dict.__contains__(thing, key):
            return _missing(thing, key) or native
    elif journal is not None and journal.is_outside(thing):
        if isinstance(thing, list) and type(key) is not slice and hasattr(key, "__index__"):
            if not 0 <= (index := operator.index(key)) < list.__len__(thing):
                journal.read_whole(thing, Length)
                index += list.__len__(thing) * (index < 0)
            if 0 <= index < list.__len__(thing):
                return done(journal.read(thing, Element(thing, index)))
        elif isinstance(thing, exposure.CONTAINERS):
            return native[0], journal.items(thing), key
        elif not isinstance(thing, tuple | type | np.void):
            exposure.watch_compiled(journal, thing)
    return native


def mirror_of(thing: object, is_needed: bool = False) -> Any:
    """Return the array that stands for a list or a tuple in a traced loop, or None.

    One is made if it `is_needed`, as for an index that Python cannot read.
    """
    if type(thing) not in (list, tuple) or (journal := watching()) is None:
        return None
    return None if journal.block is None else journal.block.mirror(thing, is_needed)


def _flat(iterator: Any, subject: Any) -> Any:
    """Return the flat iterator of `subject`, which stands for the array under `iterator`."""
    return subject.flat if type(subject) is Tensor else iterator


def entry(journal: Journal, mapping: dict[Any, Any], key: object) -> Any:
    """Report a read of one entry of a dict, and return what it holds, or MISSING."""
    if not journal.is_outside(mapping):
        return dict.get(mapping, key, MISSING)
    if exposure.any_followed((key,)):  # no guard may keep it
        journal.read_whole(mapping)
        return dict.get(mapping, key, MISSING)
    return journal.read(mapping, Item(mapping, key))


def _missing(mapping: Any, key: object) -> Step | None:
    """Return the step for a key that a subclass of dict lacks, if the class then does something."""
    if (method := special(mapping, "__missing__")) is not None:
        return step_for(method, (mapping, key), {})
    if not isinstance(mapping, defaultdict) or mapping.default_factory is None:
        return None
    if (journal := watching()) is not None:
        journal.pass_on(mapping, mapping.default_factory)
    made = step_for(mapping.default_factory, (), {})
    return then(made, lambda new: then(set_item(new, mapping, key), lambda _: done(new)))


def set_item(value: Any, thing: Any, key: Any) -> Step:
    """The hook for ``thing[key] = value``, and with MISSING for ``del thing[key]``."""
    native: Step = (operator.setitem, thing, key, value)
    if type(thing) is Tensor and type(value) in (Tensor, float) and not ALERT:
        return native
    if value is MISSING:
        native = operator.delitem, thing, key
    name = "__delitem__" if value is MISSING else "__setitem__"
    if type(thing) is not Tensor and (method := special(thing, name)) is not None:
        return step_for(method, native[1:], {})
    return built_in_store(value, thing, key, native)


def built_in_store(value: Any, thing: Any, key: Any, native: Step) -> Step:
    """Return the step that sets an item as the compiled base of its class does, with `native`."""
    if isinstance(thing, np.ndarray | Tensor) and value is not MISSING:
        given = key, ndarrays.mapped(ndarrays.base_view, value) if type(thing) is Tensor else value
        return losses.following(ndarrays.method_step(thing, "__setitem__", given, {}), native[1:])
    if isinstance(thing, np.flatiter):
        subject = promotion.target(thing.base, exposure.any_followed((key, value)))
        return unseen.prepared(operator.setitem, (_flat(thing, subject), key, value), {}, None)
    if value is not MISSING and (mirror := mirror_of(thing, indexing.is_traced(key))) is not None:
        return mirror.put, key, value
    note_store(thing, (key, value))
    if ALERT:
        losses.note_key(thing, key, is_stored=True)
    if (journal := watching()) is not None and journal.is_outside(thing):
        if isinstance(thing, dict):
            if exposure.any_followed((key,)):
                journal.refuse("it uses a traced number as a key of an outside dict")
            if value is MISSING:
                entry(journal, thing, key)
            journal.will_write(thing, Item(thing, key))
        elif type(thing) is list and type(key) is int and value is not MISSING:
            journal.read_whole(thing, Length)
            if -len(thing) <= key < len(thing):
                journal.will_write(thing, Element(thing, key % len(thing)))
        elif isinstance(thing, exposure.CONTAINERS):
            journal.will_change(thing)
        else:
            journal.refuse(f"it changes an outside {type(thing).__name__}")
    return native


def hold_item(thing: object, key: object) -> Step:
    """The hook that reads the target of ``thing[key] += value``; see `operators.update`."""
    return then(get_item(thing, key), lambda old: done((set_item, thing, key, old)))


class Target:
    """Stands for an object whose item or attribute is deleted, or is one target among several."""

    __slots__ = ("thing",)

    def __init__(self, thing: object) -> None:
        object.__setattr__(self, "thing", thing)

    def __setitem__(self, key: object, value: object) -> None:
        run(*set_item(value, self.thing, key))  # type: ignore[attr-defined]

    def __delitem__(self, key: object) -> None:
        self[key] = MISSING

    def __setattr__(self, name: str, value: object) -> None:
        run(*attributes.set_attribute(value, self.thing, name))  # type: ignore[attr-defined]

    def __delattr__(self, name: str) -> None:
        setattr(self, name, MISSING)


def each(thing: Any, pattern: Pattern = None) -> Step:
    """The hook for something that is iterated over. Each item is taken apart by `pattern`."""
    if pattern is not None:
        return then(each(thing), lambda found: (map, partial(unpacked, pattern=pattern), found))
    if type(thing) is Span:
        return done(thing)
    if type(thing) in _PLAIN and (not ALERT or type(thing) in (Tensor, tuple, range)):
        return done(thing)
    if (method := special(thing, "__iter__")) is not None:
        return then(step_for(method, (thing,), {}), lambda found: done(advancing(found)))
    return done(built_in_items(thing))


def advancing(iterator: Any) -> Any:
    """Return an iterator that takes the items of another through the twin of its `__next__`."""
    if (method := special(iterator, "__next__")) is not None:
        return starmap(callee_of(method), repeat((iterator,)))
    if (journal := watching()) is not None and journal.is_outside(iterator):
        journal.refuse("it takes items from an iterator outside it. Pass them as an argument")
    return iterator


def built_in_items(thing: Any) -> Any:
    """Return what to iterate over for `thing`, whose class has no `__iter__` in Python."""
    if isinstance(thing, np.ndarray):  # it may be promoted while the loop runs
        is_lazy = thing.ndim and (ALERT or (thing.flags.writeable and thing.dtype.kind in "fc"))
        return Rows(thing) if is_lazy else thing
    if isinstance(thing, np.flatiter):
        return _flat(thing, promotion.operand(thing.base, False))
    if not hasattr(type(thing), "__iter__") and special(thing, "__getitem__") is not None:
        return _by_position(thing)
    if (journal := watching()) is None or not journal.is_outside(thing):
        return thing
    if isinstance(thing, dict):
        journal.read_whole(thing, Keys)
    elif isinstance(thing, exposure.CONTAINERS):
        return journal.items(thing)
    elif isinstance(thing, Iterator | GeneratorType):
        return advancing(thing)
    elif not isinstance(thing, tuple | frozenset | type | np.generic):
        journal.read_whole(thing) if isinstance(thing, Iterable) else None
    return thing


class Rows:
    """The items of an ndarray, each read when it is asked for."""

    __slots__ = ("_array",)

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self._array)))

    def __getitem__(self, index: int) -> Any:
        return run(*get_item(self._array, index))


def _by_position(thing: object) -> Iterator[object]:
    """Yield the items of something that has `__getitem__` and no `__iter__`."""
    with suppress(IndexError):
        for index in range(1 << 62):
            yield run(*get_item(thing, index))


def unpacked(thing: Any, pattern: Pattern) -> Any:
    """The hook for a value that is assigned to targets which take it apart by `pattern`."""
    if type(thing) is tuple and not pattern:
        return thing
    found = run(*each(thing))
    if pattern and type(found) in (tuple, list, deque) and len(found) == len(pattern):
        return [
            item if part is None else unpacked(item, part) for item, part in zip(found, pattern)
        ]
    return found


def mapping(thing: Any) -> Step:
    """The hook for ``**thing``."""
    if isinstance(thing, dict) or special(thing, "keys") is None:
        journal = watching()
        return done(journal.items(thing) if journal and hasattr(thing, "keys") else thing)
    keys = run(*each(run(*step_for(thing.keys, (), {}))))
    return done({key: run(*get_item(thing, key)) for key in keys})
