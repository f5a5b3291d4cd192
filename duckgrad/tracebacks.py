"""Taking duckgrad's own frames out of a traceback, as an error reaches the user's code."""

import functools
import os
from collections.abc import Callable
from types import TracebackType
from typing import ParamSpec, TypeVar

from duckgrad.errors import LIBRARY_FOLDERS, refusals

P = ParamSpec("P")
R = TypeVar("R")

#: If this environment variable is set, to anything but 0, tracebacks keep all their frames.
SWITCH = "DUCKGRAD_FULL_TRACEBACKS"


def shorten(error: BaseException) -> None:
    """Drop our frames from an error that is about to be raised again, and from its causes.

    Inside a transform it does nothing, since a trace may yet ask where the error came from.
    """
    if refusals.get() is not None or os.environ.get(SWITCH, "") not in ("", "0"):
        return
    errors: list[BaseException | None] = [error]
    seen: set[int] = set()
    for each in errors:
        if each is not None and id(each) not in seen:
            seen.add(id(each))
            errors += each.__cause__, each.__context__
            BaseException.with_traceback(each, _without_ours(each.__traceback__))


def _without_ours(entry: TracebackType | None) -> TracebackType | None:
    """Return a traceback without duckgrad's frames, and those of NumPy that duckgrad called."""
    kept, is_ours = [], False
    while entry is not None:
        filename = entry.tb_frame.f_code.co_filename
        is_ours = filename.startswith(LIBRARY_FOLDERS if is_ours else LIBRARY_FOLDERS[0])
        kept += [] if is_ours else [entry]
        entry = entry.tb_next
    for each in reversed(kept):
        entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return entry


def shortening(function: Callable[P, R]) -> Callable[P, R]:
    """Make a public function `shorten` the tracebacks of its errors."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            shorten(error)
            raise

    return call
