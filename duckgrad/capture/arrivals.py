"""The compiled functions that a process has unpickled, so that a worker traces each only once.

One that arrives again is the very same object, if nothing could tell the two apart. A function
with data of its own, such as a closure, stays separate, since other code may change that data. It
borrows the traces of a *relative* in each call for which their data are equal.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeVar

from duckgrad.capture.likeness import Likeness, likeness
from duckgrad.transforms.wrappers import Wrapper

W = TypeVar("W", bound=Wrapper)

#: Those that have been traced most recently. Each keeps its data alive.
_traced: deque[Wrapper] = deque(maxlen=16)


def note_trace(arrival: Wrapper) -> None:
    """Remember an unpickled function that has just been traced."""
    if arrival not in _traced:
        _traced.appendleft(arrival)


def relatives(kind: type[W], function: Callable[..., object], least: Likeness) -> Iterator[W]:
    """Yield the traced wrappers of this `kind` whose function is at `least` so like `function`."""
    for other in list(_traced):
        if isinstance(other, kind) and likeness(other.__wrapped__, function) >= least:
            yield other
