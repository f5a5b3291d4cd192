"""The switches that hold for a stretch of code, local to each thread and task."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

#: Orders the start of levels, traces and `no_grad` blocks. Level 0 is `requires_grad`.
clock = itertools.count(1)


class Mode(NamedTuple):
    floor: int = -1  # levels that began before this time record nothing
    ieee: bool = False  # the zero rule is off
    trace: Any = None  # the `Trace` that is staging operations
    observer: Any = None  # sees every primitive that is evaluated
    device: str = "cpu"  # where operands that have no device go


DEFAULT = Mode()
MODE: ContextVar[Mode] = ContextVar("duckgrad_mode", default=DEFAULT)
current = MODE.get


@contextmanager
def changed(**switches: Any) -> Iterator[None]:
    token = MODE.set(current()._replace(**switches))
    try:
        yield
    finally:
        MODE.reset(token)


@contextmanager
def no_grad() -> Iterator[None]:
    """Record nothing for the derivatives that are under way; a context manager or decorator.

    A transform that starts inside the block still works. Leaves may be updated in place.

    >>> w = dg.tensor([1.0, 2.0], requires_grad=True)
    >>> with dg.no_grad():
    ...     w -= 0.5
    >>> w
    Tensor([0.5, 1.5], requires_grad=True)
    """
    with changed(floor=next(clock)):
        yield


@contextmanager
def ieee_gradients() -> Iterator[None]:
    """Switch the zero rule off for the derivatives taken inside: 0 × NaN is NaN again.

    >>> f = lambda x: np.nansum(x * np.array([2.0, np.nan]))
    >>> dg.grad(f)(np.ones(2))
    array([2., 0.])
    >>> with dg.ieee_gradients():
    ...     dg.grad(f)(np.ones(2))
    array([ 2., nan])
    """
    with changed(ieee=True):
        yield
