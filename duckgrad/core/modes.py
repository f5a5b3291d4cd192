"""The switches that hold for a stretch of code, local to each thread and task."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple, NoReturn, Protocol, TypedDict, Unpack

if TYPE_CHECKING:
    from duckgrad.core.nodes import Node
    from duckgrad.core.primitive import Primitive
    from duckgrad.core.storage import Cell
    from duckgrad.core.values import Array, Params, Result, Value

#: Numbers the start of each level, trace and `no_grad` block. Level 0 is `requires_grad`.
clock = itertools.count(1)


class Recorder(Protocol):
    """What the running trace must be told, and can be asked, by the layers beneath it."""

    def lift(self, value: Value) -> Value:
        """Return `value` as a constant of the trace."""

    def adopt(self, cell: Cell) -> None:
        """Turn a cell that was just filled from host data into a constant of the trace."""

    def shadow(self, cell: Cell) -> Cell:
        """Return the cell that stands in for `cell` inside the trace."""

    def is_shadow(self, cell: Cell) -> bool:
        """Whether `cell` stands in for one from outside the trace."""

    def exported(self, cell: Cell) -> None:
        """Note that an ndarray now shows the elements of `cell`."""

    def before_write(self, cell: Cell) -> None:
        """Note that `cell` is about to be written, or refuse if a replay could not do that."""

    def give_up(self, reason: str) -> NoReturn:
        """Abandon the trace, because the function does something that a replay cannot repeat."""


class Observer(Protocol):
    """What `find_nans` puts in place to see each call on ndarrays."""

    def evaluate(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
        """Compute a primitive on ndarrays, and log the call."""

    def watching(
        self, primitive: Primitive, rule: Callable[..., Array], stage: str
    ) -> Callable[..., Array]:
        """Wrap a derivative rule so that the calls that it makes are logged as that rule's."""

    def backward(self, seeds: Sequence[tuple[Node, Array]], free: bool) -> dict[Node, Array]:
        """Run a backward pass with each rule wrapped by `watching`."""

    def check_result(self, value: Value, role: str) -> None:
        """Raise, and say where it came from, if `value` holds a NaN or an infinity."""


class Mode(NamedTuple):
    """The switches that are in force."""

    floor: int = -1  # under `no_grad`, its start: levels that began earlier record nothing
    ieee: bool = False  # the zero rule is off
    trace: Recorder | None = None  # the trace that operations are added to
    observer: Observer | None = None  # sees every primitive that is evaluated
    device: str = "cpu"  # where operands that have no device go


class _Switches(TypedDict, total=False):
    floor: int
    ieee: bool
    trace: Recorder | None
    observer: Observer | None
    device: str


DEFAULT = Mode()
MODE: ContextVar[Mode] = ContextVar("duckgrad_mode", default=DEFAULT)
current = MODE.get


@contextmanager
def changed(**switches: Unpack[_Switches]) -> Iterator[None]:
    """Set some switches of the mode for the length of a `with` block."""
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
