"""Making NumPy's warnings name the user's line, and noticing when NumPy makes a NaN.

NumPy blames the innermost Python frame, which would be one of duckgrad's.
"""

import contextvars
import sys
import types
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from duckgrad.errors import LIBRARY_FOLDERS, warn

T = TypeVar("T")

_probe = contextvars.Context()
_probe.run(np.seterr, all="ignore")
#: The one variable that `np.seterr` and `np.errstate` set.
(_SETTINGS,) = _probe
#: Returns an object that stands for NumPy's settings, and is a new one in each `np.errstate`.
settings = _SETTINGS.get

_strict = contextvars.Context()
_strict.run(np.seterr, all="raise")
#: Makes a context in which each of NumPy's floating-point errors raises. It is quicker than `run`.
strict = _strict.copy

#: How many operations under `run` have made a NaN out of numbers, in any thread.
invalid_count = 0


class _Log(NamedTuple):
    """Hears of floating-point errors from NumPy, and warns of them."""

    ignores_invalid: bool

    def write(self, line: str) -> None:
        global invalid_count
        is_invalid = "invalid value" in line
        invalid_count += is_invalid
        if not (is_invalid and self.ignores_invalid):
            warn(line.removeprefix("Warning: ").rstrip(), RuntimeWarning)


class _Logging(dict[object, object]):
    """For any of NumPy's settings, those that have the same effect through a `_Log`."""

    def __missing__(self, given: object) -> object:
        modes, found = np.geterr(), given
        if {"call", "log"}.isdisjoint(modes.values()):  # or else NumPy's one callback is taken
            is_ignored = modes["invalid"] == "ignore"
            logged: dict[str, Any] = {kind: "log" for kind, how in modes.items() if how == "warn"}
            logged |= {"invalid": "log"} if is_ignored else {}
            with np.errstate(call=_Log(is_ignored), **logged):
                found = settings()
        if len(self) > 256:
            self.clear()
        self[given] = found
        return found


_logging = _Logging()


def run(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """Call a function that computes with NumPy, and warn at the user's line of what NumPy would."""
    token = _SETTINGS.set(_logging[settings()])
    try:
        return function(*args, **kwargs)
    finally:
        _SETTINGS.reset(token)


@lru_cache(256)
def _ignores_underflow(settings: object) -> bool:
    return np.geterr()["under"] == "ignore"


def ignores_underflow() -> bool:
    """Whether NumPy is set to ignore underflow, as it is by default."""
    return _ignores_underflow(settings())


def report(kind: str, message: str) -> None:
    """Treat an error, of a `kind` that `np.geterr` names, as `np.errstate` says."""
    how = dict(np.geterr())[kind]
    listener: Any = np.geterrcall()
    if how == "raise":
        raise FloatingPointError(message)
    if how == "log":
        listener.write(f"Warning: {message}\n")
    elif how == "call":
        flag = 1 << ("divide", "over", "under", "invalid").index(kind)
        listener(message.partition(" encountered")[0], flag)
    elif how == "print":
        print(f"Warning: {message}", file=sys.stderr)
    elif how == "warn":
        warn(message, RuntimeWarning)


_CALL = (lambda function, args, kwargs: function(*args, **kwargs)).__code__


@lru_cache(1024)
def _call_at(filename: str, name: str, line: int) -> types.CodeType:
    return _CALL.replace(co_filename=filename, co_name=name, co_firstlineno=line)


def as_user(function: Callable[..., T], args: object, kwargs: object) -> T:
    """Call one of NumPy's functions from a frame that has the user's file and line.

    A warning such as "All-NaN slice encountered" blames the function's caller.
    """
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(LIBRARY_FOLDERS) and frame.f_back is not None:
        frame = frame.f_back
    code = _call_at(frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno or 1)
    found: T = types.FunctionType(code, frame.f_globals)(function, args, kwargs)
    return found
