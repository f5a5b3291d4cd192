"""Reading and writing attributes and outer variables in a twin."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from importlib.util import resolve_name
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.dispatch import conversions
from duckgrad.errors import is_installed
from duckgrad.state import places
from duckgrad.state.journal import ANYWHERE, ATOMS, Journal
from duckgrad.state.places import MISSING, Answer, Attribute, Item, Variable, inherited
from duckgrad.twins import exposure, making, maybes, ndarrays, promotion, unseen
from duckgrad.twins.calls import is_built_in, member_of, special, step_for
from duckgrad.twins.sessions import (
    ALERT,
    note_holder,
    note_store,
    plain_type,
    running,
    stands_in,
    watching,
)
from duckgrad.twins.steps import Step, done, is_done, run, then

#: The modules whose functions nobody replaces, so that reading one needs no guard.
_FIXED = {"numpy", "math", "cmath", "duckgrad"}
_STORED = (MemberDescriptorType, GetSetDescriptorType)


def get_attribute(thing: Any, name: str) -> Step:
    """The hook for ``thing.name``."""
    kind = type(thing)
    if kind is ModuleType or kind is np.ndarray:
        if not ALERT:
            return getattr, thing, name
    elif kind is Tensor:
        return _of_tensor(thing, name) if name in ("__class__", "grad") else (getattr, thing, name)
    elif kind is super:
        return _of_super(thing, name)
    elif kind in ATOMS or (is_built_in(kind) and kind is not type and not ALERT):
        return getattr, thing, name
    step: Step | None
    if (custom := special(thing, "__getattribute__")) is not None:
        step = step_for(custom, (thing, name), {})
    elif (step := looked_up(thing, name, may_be_missing=True)) is not None and (
        step[0] is getattr or is_done(step)
    ):
        return step
    if (fallback := special(thing, "__getattr__")) is None:
        return step or (getattr, thing, name)
    if step is None:
        return step_for(fallback, (thing, name), {})
    return _or_else, step, lambda: step_for(fallback, (thing, name), {})


def _or_else(step: Step, fallback: Callable[[], Step]) -> Any:
    """Run `step`, and the fallback's if that raises AttributeError."""
    try:
        return run(*step)
    except AttributeError:
        pass
    return run(*fallback())


def _of_tensor(t: Tensor, name: str) -> Step:
    if name == "__class__":
        return done(plain_type(t) if stands_in(t) else Tensor)
    if (journal := watching()) is not None and (leaf := t._cell.leaf) is not None:
        journal.read(ANYWHERE, Answer(lambda: leaf.grad, name=".grad"), may_feed=False)
    return getattr, t, name


def _of_super(proxy: Any, name: str) -> Step:
    thing, kinds = proxy.__self__, getattr(proxy.__self_class__, "__mro__", ())
    later = kinds[kinds.index(proxy.__thisclass__) + 1 :] if kinds else ()
    member = next((vars(kind)[name] for kind in later if name in vars(kind)), MISSING)
    if (journal := watching()) is not None:
        journal.pass_on(ANYWHERE, member)
    if thing is not proxy.__self_class__:
        if type(member) is GetSetDescriptorType and isinstance(thing, np.ndarray) and ALERT:
            return _of_array(thing, name, (getattr, proxy, name))
        if (step := _computed(member, thing, proxy.__self_class__)) is not None:
            return step
    return getattr, proxy, name


def _computed(member: Any, thing: object, kind: type) -> Step | None:
    """Return the step that gets an attribute, if Python code computes it."""
    if (getter := special(member, "__get__")) is not None:
        is_ours = making.package_of(getattr(getter, "__globals__", {})) == "duckgrad"
        return None if is_ours else step_for(getter, (member, thing, kind), {})
    if isinstance(member, property) and member.fget is not None and thing is not None:
        return step_for(member.fget, (thing,), {})
    return None


def looked_up(thing: Any, name: str, may_be_missing: bool = False) -> Step | None:
    """Return the step for ``object.__getattribute__(thing, name)``.

    With `may_be_missing`, return None if it is plain that there is no such attribute.
    """
    kind, journal = type(thing), watching()
    if isinstance(thing, ModuleType) and name in vars(thing):
        return _of_module(journal, thing, name)
    member = member_of(kind, name, journal)
    is_data = member is not MISSING and hasattr(type(member), "__set__")
    if isinstance(thing, type) and not is_data:
        if (own := member_of(thing, name, journal)) is not MISSING:
            is_fed = type(own) is Tensor
            return done(own) if is_fed else _computed(own, None, thing) or (getattr, thing, name)
        found = MISSING
    elif type(member) in _STORED and isinstance(thing, np.ndarray) and name != "__dict__":
        return _of_array(thing, name, (getattr, thing, name))
    elif type(member) in _STORED or not is_data:
        found = _stored(journal, thing, name, member)
    else:
        found = MISSING
    if found is not MISSING:
        return done(found)
    if member is MISSING and may_be_missing and not isinstance(thing, ModuleType):
        return None
    if type(member) is Tensor:
        return done(member)
    native = places.built_in(kind, "__getattribute__") if not may_be_missing else getattr
    return _computed(member, thing, kind) or (native, thing, name)


def _stored(journal: Journal | None, thing: Any, name: str, member: object) -> Any:
    """Return the attribute that `thing` itself stores, or MISSING, and report the read."""
    namespace = None if type(member) in _STORED else places.namespace_of(thing, name)
    if namespace is not None:
        if journal is None or not journal.is_outside(thing):
            return namespace.get(name, MISSING)
        if not journal.is_outside(namespace) and not isinstance(thing, ModuleType):
            for part in ("__class__", "__dict__"):
                journal.read(thing, Attribute(thing, part), may_feed=False)
        journal.pass_on(thing, namespace)
        return journal.read(thing, Item(namespace, name))
    if member is not MISSING and type(member) not in _STORED:
        has_own = type(thing).__dictoffset__ or isinstance(thing, threading.local)
        if not has_own or name not in vars(thing):
            return MISSING
    if journal is None or not journal.is_outside(thing) or isinstance(thing, np.dtype | np.generic):
        return Attribute(thing, name).value
    return journal.read(thing, Attribute(thing, name))


def _of_module(journal: Journal | None, module: ModuleType, name: str) -> Step:
    namespace = vars(module)
    if journal is None:
        return getattr, module, name
    value = namespace[name]
    if making.package_of(namespace) in _FIXED and (callable(value) or type(value) is ModuleType):
        journal.pass_on(ANYWHERE, value)
        return done(value)
    return done(journal.read(ANYWHERE, Item(namespace, name)))


def _of_array(array: Any, name: str, native: Step) -> Step:
    """Return the step for a compiled attribute of an ndarray."""
    if name in ("flat", "real", "imag"):
        is_view = name == "real" and array.dtype.kind != "c"
        if not is_view and (t := promotion.tensor_of(ndarrays.base_view(array))) is not None:
            return ndarrays.in_class_of, array, getattr(t, name)
    if (
        name in ("flat", "data", "ctypes", "__array_interface__", "__array_struct__")
        and type(t := promotion.operand(ndarrays.base_view(array), False)) is Tensor
    ):
        return getattr, t if name == "flat" else conversions.implicit(t, f".{name}"), name
    return native


def set_attribute(value: Any, thing: Any, name: str) -> Step:
    """The hook for ``thing.name = value``, and with MISSING for ``del thing.name``."""
    given = (thing, name) if value is MISSING else (thing, name, value)
    if (custom := special(thing, "__delattr__" if value is MISSING else "__setattr__")) is not None:
        return step_for(custom, given, {})
    return stored(value, thing, name, delattr if value is MISSING else setattr)


def stored(value: Any, thing: Any, name: str, native: Callable[..., None]) -> Step:
    """Return the step that sets or deletes an attribute as `object` does, with `native`."""
    kind, journal = type(thing), watching()
    new = () if value is MISSING else (value,)
    if kind is Tensor:
        return native, thing, name, *exposure.swapped(new)
    member = inherited(kind, name)
    if (setter := special(member, "__set__" if new else "__delete__")) is not None:
        member_of(kind, name, journal)
        return step_for(setter, (member, thing, *new), {})
    if isinstance(member, property) and (setter := member.fset if new else member.fdel):
        member_of(kind, name, journal)
        return step_for(setter, (thing, *new), {})
    if isinstance(thing, np.ndarray) and name in ("flat", "real", "imag") and new:
        subject = promotion.target(ndarrays.base_view(thing), exposure.any_followed(new))
        return unseen.prepared(setattr, (subject, name, value), {}, None)
    if journal is not None and journal.is_outside(thing):
        if isinstance(thing, np.ndarray) and type(member) in _STORED:
            journal.refuse(f"it sets the {name} of an outside array")
        journal.will_write(thing, places.assigned_attribute(thing, name))
    note_store(thing, new)
    return native, thing, name, *new


def hold_attribute(thing: object, name: str) -> Step:
    """The hook that reads the target of ``thing.name += value``; see `operators.update`."""
    return then(get_attribute(thing, name), lambda old: done((set_attribute, thing, name, old)))


def _place(name: str, closure: FunctionType | None) -> tuple[object, places.Place]:
    """Return the holder and the place of an outer variable of the twin that called a hook."""
    if closure is None:
        return ANYWHERE, Item(sys._getframe(2).f_globals, name)
    (cell,) = closure.__closure__ or ()
    return cell, Variable(cell, name)


def read_variable(name: str, closure: FunctionType | None, value: object) -> object:
    """The hook for a read of a global variable, or of the one that `closure` refers to."""
    if (journal := watching()) is None or name == "__class__":
        return value
    holder, place = _place(name, closure)
    if place.value is not MISSING:
        return maybes.present(journal.read(holder, place))
    if not is_installed(sys._getframe(1).f_code.co_filename):  # a global may hide a built-in name
        journal.read(holder, place)
    return value


def will_store(name: str, closure: FunctionType | None) -> None:
    """The hook at the start of a function that assigns to an outer variable."""
    holder, place = _place(name, closure)
    if running() is not None:
        note_holder(place.holder)
    if (journal := watching()) is not None:
        journal.will_write(holder, place, surely=False)


def imported(module: str | None, level: int, names: tuple[str, ...]) -> None:
    """The hook after ``from module import names``."""
    if (journal := watching()) is not None:
        package = sys._getframe(1).f_globals.get("__package__")
        namespace = vars(sys.modules[resolve_name("." * level + (module or ""), package)])
        for name in names:
            journal.read(ANYWHERE, Item(namespace, name), may_feed=False)


def unreported(reason: str, value: object) -> object:
    """The hook for a statement whose reads no hook is told of. It returns `value`."""
    if (journal := watching()) is not None and journal.top.is_replayed:
        journal.refuse(reason)
    return value
