"""Preparing the arguments of code that has no twin, and so reports nothing of what it does."""

from __future__ import annotations

import array
import enum
import gc
import types
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.dispatch.ragged import Ragged
from duckgrad.errors import GradientLostError, user_line
from duckgrad.state import arrays, reachable
from duckgrad.state.journal import ANYWHERE, ATOMS, Journal
from duckgrad.state.places import MISSING, Attribute, Contents, Item, Keys, Place
from duckgrad.state.snapshots import Snapshot, is_generator
from duckgrad.twins import making, promotion
from duckgrad.twins.sessions import ALERT, is_followed, running, watching
from duckgrad.twins.steps import Args, Step, run

CONTAINERS = (list, dict, set, deque, bytearray, array.array, types.MappingProxyType)
#: Objects that hold nothing which could change, or whose state is only read by calling them.
_STATELESS = (
    *(
        np.generic,
        np.dtype,
        np.ufunc,
        type(np.sum),
        type,
        enum.Enum,
        types.ModuleType,
        Tensor,
        Ragged,
    ),
    *(types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.CodeType),
)
#: The most objects that are searched for a promoted array.
_SEARCHED = 20_000


def any_followed(things: Any) -> bool:
    """Whether a followed tensor or a promoted array is in nested lists, tuples and slices."""
    for thing in things:
        if (kind := type(thing)) in ATOMS:
            continue
        if kind is Tensor:
            found = is_followed(thing)
        elif isinstance(thing, np.ndarray):
            found = promotion.promotion_of(thing) is not None
        elif kind is slice:
            found = any_followed((thing.start, thing.stop, thing.step))
        else:
            found = isinstance(thing, list | tuple | deque) and any_followed(thing)
            found = found or isinstance(thing, Ragged)
        if found:
            return True
    return False


def exposed(thing: Any, beside_tensor: bool = False, depth: int = 32) -> Any:
    """Report that all of `thing` is about to be read, and return what to read in its place.

    That has a tensor for each promoted ndarray, within lists, tuples and dicts too.
    """
    if (kind := type(thing)) in ATOMS or kind is Tensor:
        return thing
    if kind is np.ndarray or kind is np.memmap:
        return promotion.operand(thing, beside_tensor)
    journal = watching()
    if not depth:
        return thing
    if isinstance(thing, (*CONTAINERS, tuple)):
        found = thing if journal is None or isinstance(thing, tuple) else journal.items(thing)
        old = list(found.values() if isinstance(found, dict | types.MappingProxyType) else found)
        new = [exposed(item, beside_tensor, depth - 1) for item in old]
        if all(now is then for now, then in zip(new, old)):
            return found
        if isinstance(found, tuple):
            return tuple.__new__(kind, new)
        return dict(zip(found, new)) if isinstance(found, dict) else new
    if hasattr(kind, "__dataclass_fields__") and not isinstance(thing, np.ndarray):
        return _exposed_record(thing, beside_tensor, depth)
    if isinstance(thing, np.ndarray):
        found = promotion.operand(thing, False)
        if found is not thing and journal is not None and journal.is_outside(thing):
            journal.refuse(f"it reads an outside {kind.__name__} that has changed")
        if found is not thing:
            return found
    if journal is not None and isinstance(thing, np.void) and thing.base is not None:
        journal.read_elements(thing.base)
    if journal is not None and not isinstance(thing, _STATELESS):
        _watch_object(journal, thing)
    return thing


def _exposed_record(record: Any, beside_tensor: bool, depth: int) -> Any:
    """Return a dataclass as `exposed` does a dict: itself, or a copy with other attributes."""
    journal, names = watching(), [*getattr(record, "__dict__", ()), *record.__dataclass_fields__]
    if journal is not None and hasattr(record, "__dict__"):
        journal.pass_on(record, vars(record))
        journal.read_whole(vars(record), Keys)
    places = [Attribute(record, name) for name in dict.fromkeys(names)]
    old = [place.value if journal is None else journal.read(record, place) for place in places]
    new = [exposed(value, beside_tensor, depth - 1) for value in old]
    if all(value is place.value for value, place in zip(new, places)):
        return record
    copy = object.__new__(type(record))
    for value, place in zip(new, places):
        if value is not MISSING:
            object.__setattr__(copy, place.key, value)
    return copy


def read(tree: Any) -> Any:
    """Return `exposed` for the arguments that a transform is about to take apart."""
    return exposed(tree) if ALERT else tree


def pin(thing: Any, depth: int = 4) -> None:
    """Guard all of `thing` as it is now, for code that cannot be given anything in its place."""
    if (journal := watching()) is None or type(thing) in ATOMS or not depth:
        return
    if isinstance(thing, np.ndarray):
        journal.read_elements(thing)
    elif isinstance(thing, (*CONTAINERS, tuple)):
        if not isinstance(thing, tuple):
            journal.read_whole(thing)
        for item in list(thing.values() if isinstance(thing, dict) else thing):
            pin(item, depth - 1)


def _pin_attributes(journal: Journal, thing: object) -> None:
    namespace = object.__getattribute__(thing, "__dict__")
    journal.pass_on(thing, namespace)
    pin(namespace)


def _watch_object(journal: Journal, thing: Any) -> None:
    """Guard what code with no twin could read in an object that is no container."""
    if not journal.is_outside(thing):
        return
    if isinstance(thing, Iterator):
        journal.refuse("it takes items from an iterator outside it. Pass them as an argument")
    if is_generator(thing):
        journal.refuse("compiled code draws random numbers. Pass them as an argument")
    if _is_foreign_array(thing):
        watch_pickled(journal, thing)
    elif making.keeps_to_protocols(
        type(thing).__module__
    ):  # it may stand for data, as a group does
        for held in _foreign_arrays_in(thing):
            journal.pass_on(thing, held)
            watch_pickled(journal, held)
    elif reachable.is_transform(thing):  # its function has a twin, which reports for itself
        namespace = vars(thing)
        for name in [name for name in namespace if name == "__wrapped__" or name[0] != "_"]:
            journal.read(thing, Item(namespace, name), may_feed=False)
    elif isinstance(thing, np.ndarray) and type(thing).__dictoffset__:
        _pin_attributes(journal, thing)


def _is_foreign_array(thing: object) -> bool:
    """Whether `thing` holds data, and is of a package such as pandas, which has no twins."""
    kind = type(thing)
    holds_data = hasattr(kind, "__array__") or hasattr(kind, "__array_ufunc__")
    return holds_data and making.keeps_to_protocols(kind.__module__)


def _foreign_arrays_in(thing: object) -> list[object]:
    """Return the data, such as a DataFrame, that the attributes of `thing` refer to."""
    held = gc.get_referents(thing)
    held += [value for each in held if type(each) is dict for value in each.values()]
    return [each for each in held if not isinstance(each, type) and _is_foreign_array(each)]


def swapped(things: Sequence[object]) -> Any:
    """Return `things` as code with no twin gets them: with a tensor for each promoted ndarray."""
    session = running()
    return exposed(tuple(things)) if session is not None and session.promoted else things


def listed(things: Sequence[object]) -> list[object]:
    """Return `things` with the items that an outside list has now, which may be inputs."""
    journal = watching()
    return [journal.items(each) if journal and type(each) is list else each for each in things]


def watch_methods(journal: Journal, thing: object) -> None:
    """Guard what the special methods of `thing` could read, if compiled code calls them."""
    kind = type(thing)
    if not isinstance(thing, (*_STATELESS, np.ndarray)) and (
        _has_python_methods(kind) or kind.__dictoffset__
    ):
        package = kind.__module__.partition(".")[0]
        if not reachable.is_library(package):
            for each in watch_reachable(journal, thing, ()).arrays:
                journal.read_elements(each)
        if package != "duckgrad" and kind.__dictoffset__ and not _is_foreign_array(thing):
            _pin_attributes(journal, thing)


def _has_python_methods(kind: type) -> bool:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return types.FunctionType in map(type, members)


def watch_compiled(journal: Journal, thing: object) -> None:
    """Guard the state of an outside object whose compiled method is called."""
    if (
        journal.is_outside(thing)
        and not isinstance(thing, _STATELESS)
        and not hasattr(thing, "__code__")
        and not hasattr(thing, "__wrapped__")
    ):
        watch_pickled(journal, thing)


def watch_pickled(journal: Journal, thing: object) -> None:
    """Guard all the state of an outside object of a package that has no twins."""
    if (id(thing), arrays.Pickled) not in journal.top.guards:
        try:
            place = arrays.Pickled(thing)
        except Exception:  # pickle raises whatever the object's own code does
            journal.refuse(f"it reads a {type(thing).__name__}, whose changes cannot be seen")
        journal.read(thing, place, may_feed=False)
        journal.top.has_pickles = True
        journal.pass_on(thing, *place.arrays, *place.tensors)


def check_unreached(roots: Sequence[object], name: str) -> None:
    """Raise if code with no twin, called `name`, could get from `roots` to a promoted array."""
    if (session := running()) is None or not session.promoted:
        return
    pending = list(roots)
    seen: set[int] = set()
    while pending and len(seen) < _SEARCHED:
        thing = pending.pop()
        if type(thing) in ATOMS or id(thing) in seen:
            continue
        seen.add(id(thing))
        if isinstance(thing, np.ndarray):
            if id(arrays.root_of(thing)) in session.promoted:
                _refuse_reach(name)
        elif type(thing) is types.FunctionType:
            if making.package_of(thing.__globals__) != "duckgrad":
                pending += [thing.__closure__, thing.__defaults__, thing.__kwdefaults__]
                pending += map(thing.__globals__.get, thing.__code__.co_names)
        elif not isinstance(thing, type | types.ModuleType | types.FrameType | Tensor):
            pending += gc.get_referents(thing)


def _refuse_reach(name: str) -> None:
    if (journal := watching()) is not None:
        journal.refuse(f"{name}, which has no source, can reach an array that it has written")
    raise GradientLostError(
        f"{name} has no Python source that duckgrad could follow, and can reach an ndarray into "
        f"which a gradient was written ({user_line()}). Pass that array to it as an argument, or "
        "give it a derivative with duckgrad.custom_vjp."
    )


def watch_reachable(journal: Journal, function: object, given: Sequence[object]) -> Snapshot:
    """Guard all the outside state that a function with no twin can reach, and return it."""
    everything = Snapshot([function, *given])
    outside = [thing for thing in everything.objects if journal.is_outside(thing)]
    is_new = type(function) is not types.FunctionType and not journal.is_outside(function)
    code = type(function) if is_new else function
    snapshot = Snapshot([code, *outside], like=everything)
    for thing in snapshot.objects:
        journal.pass_on(ANYWHERE, thing)
    for place in snapshot.places:
        if isinstance(place, Contents):
            journal.read_whole(place.holder)
        else:
            journal.read(ANYWHERE, place, may_feed=False)
    for thing in snapshot.objects:
        if _is_foreign_array(thing):
            watch_pickled(journal, thing)
    return snapshot


def run_unseen(journal: Journal, name: str, function: object, given: Args, step: Step) -> Any:
    """Run the step that calls a function with no source. Refuse if it changes outside state."""
    snapshot = watch_reachable(journal, function, given)
    if snapshot.iterates:
        journal.refuse(f"{name} takes items from an iterator outside it")
    for each in snapshot.arrays:
        journal.read_elements(each)
    ours: list[Place] = [place for place in snapshot.places if snapshot.may_write(place)]
    ours += [arrays.bytes_of(each) for each in snapshot.arrays if each.flags.writeable]
    ours += snapshot.streams()
    try:
        return run(*step)
    finally:
        if moved := [place for place in ours if not place.holds()]:
            for place in moved:
                place.restore()
            journal.postpone(
                f"{name} changes {moved[0]}, and has no source to show how. Define it in a file"
            )
