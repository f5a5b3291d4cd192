"""Values, the boxes that levels wrap them in, and how a primitive call passes through levels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from duckgrad import floating
from duckgrad.core.modes import clock, current
from duckgrad.core.watches import Watch
from duckgrad.dtypes import DType, Shape
from duckgrad.errors import EscapedTensorError, GradientLostError, user_line

if TYPE_CHECKING:
    from duckgrad.core.primitive import Primitive
    from duckgrad.core.storage import Cell


class Box:
    """An array that belongs to a level, which decides what a primitive does with it."""

    __slots__ = ("dtype", "level", "shape")
    level: Level
    shape: Shape
    dtype: DType
    readable = True  # it has one set of elements that Python may read

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def records(self) -> bool:
        """Whether this box itself carries a derivative."""
        return False

    def peek(self) -> Value:
        """Return the value one step nearer to the host, without guarding a trace on it."""
        raise NotImplementedError

    def read(self) -> Value:
        """Return the value one step nearer to the host, for Python code that may depend on it."""
        return self.peek()

    def detached(self) -> Value:
        """Return the same elements with no derivative at any level."""
        return self


#: Elements in the host's memory.
HostArray: TypeAlias = NDArray[Any] | np.generic
#: What a cell holds and a primitive is bound to. It never changes once another may refer to it.
Value: TypeAlias = HostArray | Box
#: What a primitive gives: one value, or a tuple if the primitive is `multiple`.
Result: TypeAlias = Value | tuple[Value, ...]
#: What rules and composites compute with: a tensor, an ndarray or a NumPy scalar.
Array: TypeAlias = Any
#: The keyword arguments of a primitive call. They are never differentiated or traced.
Params: TypeAlias = dict[str, Any]


class TransformBox(Box):
    """A box that a transform puts around another value, its `inner`."""

    __slots__ = ("inner",)
    inner: Value
    is_deferred = False  # `inner` is an ndarray that may be computed only when it is read

    def peek(self) -> Value:
        return self.inner

    def remains(self) -> Value:
        """Return what the plain call would have left in place of this box."""
        return self.inner


class PayloadBox(Box):
    """A box with no value inside: a tracer, or an array in the memory of a GPU."""

    __slots__ = ("device",)
    device: str


class Level:
    """One call of a transform. The level with the highest `order` handles a primitive first."""

    name = "transform"
    differentiates = False
    forgives = False  # once it has ended, its boxes act as their `remains` and do not raise
    refusals: dict[GradientLostError, str] | None = None  # see `errors.refusals`

    def __init__(self, watch: Watch | None = None, is_inner: bool = False) -> None:
        self.watch = watch  # there is none if it runs a graph, and not the user's function
        self.is_inner = is_inner  # it runs a graph, and its derivative will be differentiated
        self.order = next(clock)
        self.alive = True
        self.written: WeakSet[Cell] | None = None

    def admit(self, cell: Cell) -> None:
        """Note that a write has put one of this level's boxes in `cell`."""
        if self.written is None:
            self.written = WeakSet()
        self.written.add(cell)

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
        """Apply a primitive to values of which some are this level's boxes, and none is newer."""
        raise NotImplementedError

    def escaped(self) -> EscapedTensorError:
        """Return the error for a box that is used after this level has ended."""
        return EscapedTensorError(
            f"A tensor was used after the {self.name} call that made it had returned "
            f"({user_line()}). Return it from the function (has_aux=True carries extra results), "
            "or call .detach() before storing it."
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.alive = False
        if self.differentiates:  # a work array that outlives the call keeps its values
            for cell in self.written or ():
                if isinstance(cell.value, TransformBox) and cell.value.level is self:
                    cell.replace(cell.value.inner)


def bind_any(primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
    """Apply a primitive to values: through the newest level among them, or else directly."""
    top = None
    for arg in args:
        if isinstance(arg, Box) and (top is None or arg.level.order > top.order):
            top = arg.level
    if top is not None:
        if not top.alive:
            if not top.forgives:
                raise top.escaped()
            return bind_any(primitive, list(map(outlived, args)), primitive.in_place(params, False))
        return top.process(primitive, args, params)
    if (observer := current().observer) is not None:
        return observer.evaluate(primitive, args, params)
    rule: Callable[..., Result] = primitive.value
    if primitive.multiple:  # it may call the user's code, which must see the user's settings
        return rule(*args, **params)
    return floating.run(rule, *args, **params)


#: `bind_any`, for a primitive that has one result.
bind = cast("Callable[[Primitive, Sequence[Value], Params], Value]", bind_any)
#: `bind_any`, for a primitive that has several results.
bind_multiple = cast("Callable[[Primitive, Sequence[Value], Params], tuple[Value, ...]]", bind_any)


def boxes(value: Value) -> Iterator[Box]:
    """Yield the boxes of `value`, from the outermost in."""
    while isinstance(value, TransformBox):
        yield value
        value = value.inner
    if isinstance(value, Box):
        yield value


def outlived(value: Value) -> Value:
    """Return `value` without the outer boxes of levels that have ended and that forgive."""
    while isinstance(value, TransformBox) and not value.level.alive and value.level.forgives:
        value = value.remains()
    return value


def records(value: Value) -> bool:
    """Whether any level is taking a derivative through `value`."""
    while isinstance(value, TransformBox):
        if value.records:
            return True
        value = value.inner
    return isinstance(value, Box) and value.records


def is_differentiated(value: Value) -> bool:
    """Whether a tape or a tangent goes with `value`. A tracer that may get one does not count."""
    return any(isinstance(box, TransformBox) and box.records for box in boxes(value))


def payload(value: Value) -> Value:
    """Return what lies beneath every transform: an ndarray, a tracer or an array on a GPU."""
    while isinstance(value, TransformBox):
        value = value.inner
    return value


def device_of(value: Value) -> str:
    """Return the name of the device that holds the elements of `value`."""
    while isinstance(value, TransformBox) and not value.is_deferred:
        value = value.inner
    return value.device if isinstance(value, PayloadBox) else "cpu"


def detached(value: Value) -> Value:
    """Return `value` with no derivative at any level."""
    return value.detached() if isinstance(value, Box) else value


def concrete(value: Value) -> HostArray:
    """Return the elements of `value` on the host. Under a trace, this adds a guard on them."""
    while isinstance(value, Box):
        value = value.read()
    return value


def example(value: Value) -> HostArray:
    """Return the elements of `value`, or of the first member of a batch, and add no guard."""
    while isinstance(value, Box):
        value = value.peek()
    return value
