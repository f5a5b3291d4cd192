"""The hooks for branches in a traced twin. In a long loop, a traced test is left to the graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import CellType, FunctionType
from typing import Any

import numpy as np

from duckgrad.core import views
from duckgrad.core.modes import current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import payload
from duckgrad.levels.tracing import Tracer
from duckgrad.twins import operators
from duckgrad.twins.sessions import watching

#: A branch is left to the graph if the loops around it run it at least this often.
MANY_ROUNDS = 32


def _fork_class(test: object) -> Any:
    """Return the class that traces both arms for this test, or None if Python is to read it."""
    if type(test) is not Tensor or test.ndim or (journal := watching()) is None:
        return None
    mode, top = current(), journal.top
    if top.rounds < MANY_ROUNDS or mode.ieee or mode.trace is not journal.trace:
        return None
    bottom = payload(views.cell_of(test).value)
    return top.fork if type(bottom) is Tracer and bottom.var.constant is None else None


class _Decided:
    """Takes the place of a `duckgrad.capture.forks.Fork`, for a test that Python reads."""

    def __init__(self, test: object) -> None:
        self.takes_first, self.is_running = bool(test), True

    def __enter__(self) -> None:
        self.is_running = False

    def __exit__(self, *_: object) -> None:
        pass


def forked(
    test: object, assigned: FunctionType, others: FunctionType, raising: Sequence[bool]
) -> Any:
    """The hook for an `if`. The lambdas refer to the variables that it assigns, and the others."""
    if (fork := _fork_class(test)) is None:
        return _Decided(test)
    return fork(test, assigned.__closure__ or (), others.__closure__ or (), raising)


def chosen(test: object, first: FunctionType, second: FunctionType) -> Any:
    """The hook for ``first() if test else second()``."""
    if (kind := _fork_class(test)) is None:
        return first() if test else second()
    result = CellType(None)
    cells = (*(first.__closure__ or ()), *(second.__closure__ or ()))
    fork = kind(test, [result], cells, (False, False))
    while fork.is_running:
        with fork:
            result.cell_contents = first() if fork.takes_first else second()
    return result.cell_contents


def truth(test: Any, is_negated: bool) -> Any:
    """The hook for an operand of `and`, `or` or `not` in a test. It gives a boolean."""
    if _fork_class(test) is None:
        return bool(operators.tested(test)) != is_negated
    return np.equal(test, 0) if is_negated else np.not_equal(test, 0)


def is_hidden(value: object) -> bool:
    """Whether `value` is a traced scalar in a long loop, which Python had better not read."""
    return _fork_class(value) is not None


def extreme(beats: Callable[[Any, Any], Any], values: Sequence[Any]) -> Any:
    """Return Python's `min` or `max` of `values`: the first that no later one `beats`."""
    best = values[0]
    for value in values[1:]:
        kind = _fork_class(test := beats(value, best))
        if kind is not None and not np.ndim(value) and kind.can_select(value, best):
            best = kind.selected(test, value, best)
        elif test:
            best = value
    return best
