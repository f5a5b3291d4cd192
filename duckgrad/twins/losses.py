"""Noticing a gradient that is lost with no error: through `.item()`, or a cache made by hand."""

from __future__ import annotations

import sys
from functools import cache
from types import FrameType, ModuleType
from typing import Any, cast

import numpy as np

from duckgrad.core import views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Value, example, records
from duckgrad.dispatch.operands import holds_tensor, tensors_in
from duckgrad.errors import GradientLostWarning, is_installed, user_line, warn
from duckgrad.functions.arguments import lowered
from duckgrad.twins.making import package_of
from duckgrad.twins.sessions import ALERT, Session, running
from duckgrad.twins.steps import Args, Step, done, then

#: The hooks and methods through which a twin keeps something for its next call.
_STORING = frozenset({"set_attribute", "set_item", "will_store", "Target", "update", "append"})
#: Those through which it fills a dict.
_FILLING = frozenset({"set_item", "Target", "update", "setdefault"})


def warn_once(message: str, category: type[Warning] = GradientLostWarning) -> None:
    """Warn, unless the running transform has already given this warning."""
    if (session := running()) is not None and message not in session.warned:
        session.warned.add(message)
        warn(message, category)


def calling_frame() -> FrameType:
    """Return the frame of the twin that is asking a hook."""
    frame = sys._getframe(1)
    while frame.f_back is not None and package_of(frame.f_globals) == "duckgrad":
        frame = frame.f_back
    return frame


def _mentions_duckgrad(namespace: dict[str, Any]) -> bool:
    for thing in list(namespace.values()):
        home = (
            vars(thing).get("__name__")
            if isinstance(thing, ModuleType)
            else getattr(thing, "__module__", "")
            if callable(thing)
            else ""
        )
        if str(home).partition(".")[0] == "duckgrad":
            return True
    return False


def _package_mentions_duckgrad(package: str) -> bool:
    modules = [m for name, m in list(sys.modules.items()) if name.partition(".")[0] == package]
    return any(_mentions_duckgrad(getattr(module, "__dict__", {})) for module in modules)


_installed_mentions_duckgrad = cache(_package_mentions_duckgrad)


def knows_duckgrad(frame: FrameType) -> bool:
    """Whether the code in `frame` is part of a package or script that imports duckgrad."""
    package = package_of(frame.f_globals)
    if is_installed(frame.f_code.co_filename):
        return _installed_mentions_duckgrad(package)
    if "duckgrad" in frame.f_code.co_names or _mentions_duckgrad(frame.f_globals):
        return True
    return bool(frame.f_globals.get("__package__")) and _package_mentions_duckgrad(package)


def note_dropped(number: object) -> None:
    """Follow a number that `.item()` has just taken from a recording tensor."""
    if (session := running()) is not None:
        session.dropped[id(number)] = number, user_line()
        ALERT.add(session)


def is_dropped(thing: object) -> bool:
    """Whether `thing` came from the `.item()` of a recording tensor."""
    return (session := running()) is not None and id(thing) in session.dropped


def _origin(session: Session, things: Args) -> str | None:
    """Return the line of the `.item()` that one of `things` came from."""
    for thing in things:
        if id(thing) in session.dropped:
            return session.dropped[id(thing)][1]
        if type(thing) in (list, tuple) and (line := _origin(session, thing)) is not None:
            return line
    return None


def check_results(results: Args) -> None:
    """Warn if one of `results` came from the `.item()` of a recording tensor."""
    if (session := running()) is not None and (line := _origin(session, results)) is not None:
        warn_once(
            f"A number from .item() ({line}) flows back into the result, with no gradient. "
            "Leave .item() out to keep the gradient, or write .detach().item() to drop it."
        )


def following(step: Step, operands: Args) -> Step:
    """Return `step`, and follow its result too if one of its `operands` came from `.item()`."""
    session = running()
    if session is None or not session.dropped or (line := _origin(session, operands)) is None:
        return step

    def note(result: Any) -> Step:
        written = result if result is not None else operands[0]  # as by an assignment to an item
        if type(written) is Tensor and written.requires_grad:
            check_results(operands)
        elif (
            isinstance(written, float | complex | np.inexact | np.ndarray | Tensor)
            and np.dtype(getattr(written, "dtype", float)).kind in "fc"
        ):
            session.dropped[id(written)] = written, line
        return done(result)

    return then(step, note)


def key_for(holder: Any, key: Any) -> Any:
    """Return the key to look up in a dict or a set, in the place of one that may record.

    A recording key is found only by its identity, so a cache misses. But a set, or a dict that the
    code never fills, is a table, and answers for the value.
    """
    if type(key) not in (Tensor, tuple) or not any(t.requires_grad for t in tensors_in(key)):
        return key
    code, is_dict = calling_frame().f_code, isinstance(holder, dict)
    if is_dict and not _FILLING.isdisjoint((*code.co_names, *code.co_consts)):
        return key
    if key in holder or any(t.ndim for t in tensors_in(key)):
        return key
    plain = lowered(key, Tensor.item)
    if is_dict and isinstance(dict.get(holder, plain), float | complex | np.ndarray):
        warn_once(
            f"A dict has answered for a key that records ({user_line()}), and its answer has no "
            "gradient. If it is a cache, clear it first. If not, look up the key's .detach()."
        )
    return plain


def note_key(mapping: object, key: object, is_stored: bool) -> None:
    """Note that a dict is asked whether it has a key that records, or is then given that key.

    Such a key is only found by its identity, so that no cache answers for it. But code that
    finds it missing, stores it and reads it back may compute the key anew each time.
    """
    if (
        (session := running()) is not None
        and any(t.requires_grad for t in tensors_in(key))
        and (not is_stored or id(mapping) in session.missed)
    ):
        session.missed[id(mapping)] = key if is_stored else None
        ALERT.add(session)


def key_just_stored(mapping: dict[Any, Any], key: object) -> object:
    """Return the key that `note_key` has seen stored if `key` equals it, or else `key`."""
    if (session := running()) is None or (stored := session.missed.pop(id(mapping), None)) is None:
        return key
    is_alike = type(key) is type(stored) and not dict.__contains__(mapping, key)
    return stored if is_alike and holds_tensor(key) and key == stored else key


def check_comparison(one: Any, other: Any) -> None:
    """Warn if a recording tensor is about to be found equal to a stored copy of its elements.

    Code that compares so skips a computation, and returns a stored result with no gradient.
    """
    if type(one) is not Tensor or not one.requires_grad:
        one, other = other, one
    if type(one) is not Tensor or not isinstance(other, Tensor | np.ndarray | float):
        return
    if not one.requires_grad or np.shape(other) != one.shape:
        return
    if type(other) is Tensor and records(other := views.read(other)):
        return
    if not one.shape:  # a number is more often compared with a special case
        code = calling_frame().f_code
        stores = not _STORING.isdisjoint((*code.co_names, *code.co_consts))
        if not stores or any(other is constant for constant in code.co_consts):
            return
    stored = np.asarray(example(cast("Value", other)))
    is_special = stored.dtype.kind not in "fc" or np.isin(stored, (0, 1, -1, np.inf, -np.inf)).all()
    if not is_special and np.array_equal(example(views.read(one)), stored):
        warn_once(
            f"A tensor that records equals a stored value ({user_line()}). If a stored result is "
            "then used, it has no gradient: clear that cache before the call. If not, compare "
            "the tensor's .detach()."
        )
