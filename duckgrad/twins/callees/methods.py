"""The compiled methods of arrays, containers and plain objects, however they are reached."""

from __future__ import annotations

import logging
import operator
import threading
import types
from collections import deque
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from duckgrad.core import views
from duckgrad.core.tensor import Tensor
from duckgrad.functions.arguments import lowered
from duckgrad.state.journal import ANYWHERE, ATOMS, Journal
from duckgrad.state.places import MISSING, Answer, Length, Setting
from duckgrad.twins import attributes, exposure, items, losses, ndarrays, operators, unseen
from duckgrad.twins.calls import RULES, callee_of, construct, rule_for, rule_for_kind
from duckgrad.twins.sessions import ALERT, as_plain, note_holder, note_store, watching
from duckgrad.twins.steps import Args, Keywords, Step, calling, done, run, then

#: The methods of a container that only read it.
_READERS = {"copy", "index", "count", "keys", "values", "items", "union", "intersection"}
_READERS |= {"difference", "symmetric_difference", "issubset", "issuperset", "isdisjoint"}
_READERS |= {"__reversed__", "__eq__", "__ne__", "__repr__", "__add__", "__mul__", "__or__"}
_READERS |= {"__reduce_ex__", "__reduce__", "__copy__", "tolist", "tobytes", "decode"}
#: Those that take their items from iterables.
_FILLERS = {"extend", "extendleft", "update", "__init__", "__iadd__", "__ior__"}
_LOCKS = (type(threading.Lock()), type(threading.RLock()))


@rule_for_kind(types.BuiltinMethodType, types.MethodWrapperType)
def _bound(method: Any, args: Args, kwargs: Keywords) -> Step | None:
    if method.__self__ is None or type(method.__self__) is types.ModuleType:
        return None
    unbound = getattr(type(method.__self__), method.__name__, None)
    rule = RULES.get(id(unbound)) if type(unbound) is types.MethodDescriptorType else None
    if rule is not None and (step := rule(unbound, (method.__self__, *args), kwargs)) is not None:
        return step
    return _method(method.__self__, method.__name__, method, args, kwargs)


@rule_for_kind(types.MethodDescriptorType, types.WrapperDescriptorType)
def _unbound(method: Any, args: Args, kwargs: Keywords) -> Step | None:
    if not args:
        return None
    if type(args[0]) is Tensor and method.__objclass__ is not object:
        return ndarrays.method_step(args[0], method.__name__, args[1:], kwargs)
    if not isinstance(args[0], method.__objclass__):
        return None
    return _method(args[0], method.__name__, method.__get__(args[0]), args[1:], kwargs)


def _method(thing: Any, name: str, native: Any, args: Args, kwargs: Keywords) -> Step | None:
    """Return the step for the compiled method `native`, which is bound to `thing`."""
    if name in ("__setattr__", "__delattr__") and args:
        value = args[1] if len(args) > 1 else MISSING
        return attributes.stored(value, thing, args[0], lambda _, *given: native(*given))
    if name == "__getattribute__" and args:
        return attributes.looked_up(thing, args[0])
    if isinstance(thing, type):
        if name == "__call__":
            return construct(thing, args, kwargs)
        if name == "__new__" and thing is np.ndarray and "buffer" in kwargs:
            kwargs = {**kwargs, "buffer": ndarrays.as_ndarray(kwargs["buffer"])}
        is_maker = name == "__new__" and thing in (object, tuple, dict, list, np.ndarray)
        return calling(native, args, kwargs) if is_maker else None
    if isinstance(thing, np.ndarray) and name in vars(np.ndarray):
        if native != vars(np.ndarray)[name].__get__(thing):  # it is that of `object`
            return calling(native, args, kwargs)
        return ndarrays.method_step(thing, name, args, kwargs)
    if isinstance(thing, np.ufunc) and name in ("reduce", "accumulate", "reduceat", "outer", "at"):
        return ndarrays.ufunc_step(thing, name, args, kwargs)
    if isinstance(thing, exposure.CONTAINERS):
        return _of_container(thing, name, native, args, kwargs)
    if type(thing) is str and name == "join" and args:
        return native, run(*items.each(args[0]))
    if (journal := watching()) is None:
        return None
    if isinstance(thing, ContextVar) and name == "get":
        journal.read(thing, Setting(thing), may_feed=False)
    elif isinstance(thing, types.GeneratorType) or name == "__next__":
        items.built_in_items(thing)
    elif not isinstance(thing, (*_LOCKS, ContextVar, BaseException)) and name != "__init__":
        return None
    return calling(native, args, kwargs)


def _of_container(thing: Any, name: str, native: Any, args: Args, kwargs: Keywords) -> Step:
    """Return the step for a compiled method of a list, dict, set or deque."""
    if name == "__getitem__" and args:
        return items.built_in_item(thing, args[0], (lambda _, key: native(key), thing, args[0]))
    if name in ("__setitem__", "__delitem__") and args:
        value = args[1] if len(args) > 1 else MISSING
        return items.built_in_store(value, thing, args[0], (native, *args))
    if name == "__contains__" and args:
        return operators.built_in_contains(args[0], thing, lambda _, item: native(item))
    if name == "get" and args and isinstance(thing, dict):
        args = losses.key_for(thing, args[0]), *args[1:]
    if name in _FILLERS:
        args = [run(*(items.mapping if hasattr(a, "keys") else items.each)(a)) for a in args]
    if name == "sort" and kwargs.get("key") is not None:
        kwargs = {**kwargs, "key": callee_of(kwargs["key"])}
    if name in _FILLERS:
        note_holder(thing)
    elif name not in _READERS:
        note_store(thing, args)
    if ALERT and (journal := watching()) is not None and journal.is_outside(thing):
        return _of_outside(journal, thing, name, native, args, kwargs)
    return calling(native, args, kwargs)


def _of_outside(
    journal: Journal, thing: Any, name: str, native: Any, args: Args, kwargs: Keywords
) -> Step:
    """Report a method of an outside container, and return its step."""
    is_dict, is_row = isinstance(thing, dict), isinstance(thing, list | deque)
    if is_dict and name in ("get", "setdefault") and args:
        if (found := items.entry(journal, thing, args[0])) is not MISSING:
            return done(found)
        if name == "setdefault":
            items.built_in_store([*args, None][1], thing, args[0], ())
    elif type(thing) is dict and name in ("update", "__ior__"):
        new = dict(*args, **kwargs)
        for key, value in new.items():
            items.built_in_store(value, thing, key, ())
        return native, new
    elif name == "append" and len(args) == 1 and (mirror := items.mirror_of(thing, True)):
        return mirror.append, args[0]
    elif (
        name in ("extend", "__iadd__")
        and len(args) == 1
        and (mirror := items.mirror_of(thing, True))
    ):
        return then((mirror.extend, args[0]), lambda _: done(None if name == "extend" else thing))
    elif is_row and name in ("append", "extend", "__iadd__") and len(args) == 1:
        added = list(args if name == "append" else args[0])
        journal.will_append(thing, added)
        return native, args[0] if name == "append" else added
    elif name == "__len__":
        journal.read_whole(thing, Length)
    elif name in _READERS or name == "__iter__":
        if (found := journal.items(thing)) is not thing:
            native = getattr(found, name)
    else:
        journal.will_change(thing)
    return calling(native, args, kwargs)


def _deferred(journal: Journal, function: Any, args: Args, kwargs: Keywords) -> Step:
    """Leave a call that only writes text to each replay, with its arguments as they are now."""
    if journal.is_repeated:
        journal.refuse("it prints")

    def frozen(thing: Any) -> Any:
        """Return what will print as `thing` does now."""
        if type(thing) in (Tensor, np.ndarray):
            return thing.copy() if type(thing) is np.ndarray else views.detach(thing)
        if type(thing) in (list, tuple):
            return type(thing)(map(frozen, thing))
        if type(thing) is dict:
            return {key: frozen(item) for key, item in thing.items()}
        if type(thing) in ATOMS or isinstance(thing, np.generic | logging.Logger | BaseException):
            return thing
        journal.pass_on(ANYWHERE, text := _Text(operators.shown(thing)))
        return text

    printed = [arg if isinstance(arg, logging.Logger) else exposure.exposed(arg) for arg in args]
    given = frozen(printed), kwargs
    journal.top.deferred.append((partial(_write, function), given))
    return done(None)


class _Text:
    """Prints as another object did when this one was made."""

    def __init__(self, thing: object) -> None:
        self._texts = str(thing), repr(thing)

    def __str__(self) -> str:
        return self._texts[0]

    def __repr__(self) -> str:
        return self._texts[1]


def _write(function: Any, given: tuple[Args, Keywords]) -> None:
    args, kwargs = lowered(given, as_plain)
    function(*args, **kwargs)


@rule_for(print)
def _print(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if (journal := watching()) is None:
        return None
    if "file" in kwargs and not journal.is_outside(kwargs["file"]):
        return unseen.prepared(function, args, kwargs, None)
    return _deferred(journal, function, args, kwargs)


_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "critical": 50}


@rule_for(*(getattr(home, name) for home in (logging, logging.Logger) for name in _LEVELS))
def _log(function: Any, args: Args, kwargs: Keywords) -> Step | None:
    if (journal := watching()) is None:
        return None
    logger = args[0] if isinstance(args[0], logging.Logger) else logging.root
    journal.pass_on(ANYWHERE, logger)
    wanted = Answer(partial(logger.isEnabledFor, _LEVELS[function.__name__]), name="isEnabledFor")
    if not journal.read(ANYWHERE, wanted, may_feed=False):
        return done(None)
    return _deferred(journal, function, args, kwargs)


@rule_for(logging.getLogger)
def _get_logger(function: Any, args: Args, kwargs: Keywords) -> Step:
    return calling(function, args, kwargs)


def _as_operator(name: str) -> None:
    """Make a function of the `operator` module do what its operator does in a twin."""
    hook = operators.HOOKS[f"op_{name}"]
    count = 1 if name in ("neg", "pos", "invert") else 2
    rule_for(getattr(operator, f"__{name}__"))(
        lambda _, args, kwargs: hook(*args) if len(args) == count and not kwargs else None
    )


for _name in operators.HOOKS:
    if _name not in ("op_in", "op_not_in"):
        _as_operator(_name.removeprefix("op_"))
