"""Levels and their boxes: how one primitive call passes through nested transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakSet

from duckgrad.core.modes import clock, current
from duckgrad.dtypes import DType, Shape
from duckgrad.errors import EscapedTensorError, user_line

if TYPE_CHECKING:
    from duckgrad.core.primitive import Primitive

#: An ndarray, a NumPy scalar or a `Box`. Never changed once another value may refer to it.
Value: TypeAlias = Any
#: What rules and composites compute with: a tensor, an ndarray or a NumPy scalar.
Array: TypeAlias = Any
Params: TypeAlias = dict[str, Any]


class Level:
    """One call of a transform. The level with the highest `order` handles a primitive first."""

    name = "transform"
    differentiates = False

    def __init__(self) -> None:
        self.order = next(clock)
        self.alive = True
        self.written: WeakSet[Any] | None = None  # cells that joined this level through a write

    def admit(self, cell: Any) -> None:
        if self.written is None:
            self.written = WeakSet()
        self.written.add(cell)

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Value:
        raise NotImplementedError

    def escaped(self) -> EscapedTensorError:
        return EscapedTensorError(
            f"A tensor was used after the {self.name} call that made it had returned "
            f"({user_line()}). Return it from the function (has_aux=True carries extra results), "
            "or call .detach() before storing it."
        )

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.alive = False
        if self.differentiates:  # a work array that outlives the call keeps its values
            for cell in self.written or ():
                if isinstance(cell.value, Box) and cell.value.level is self:
                    cell.replace(cell.value.inner)


class Box:
    """A value as one level sees it. `inner` is the value beneath, or None at the bottom."""

    __slots__ = ("dtype", "inner", "level", "shape")
    level: Level
    inner: Value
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
        """The value beneath, as an example that commits nothing."""
        return self.inner

    def read(self) -> Value:
        """The value beneath, for Python code that may depend on it."""
        return self.peek()

    def detached(self) -> Value:
        """The same elements, with no derivative at any level."""
        return self


def bind(primitive: Primitive, args: Sequence[Value], params: Params) -> Value:
    """Apply a primitive to values."""
    top = None
    for arg in args:
        if isinstance(arg, Box) and (top is None or arg.level.order > top.order):
            top = arg.level
    if top is not None:
        if not top.alive:
            raise top.escaped()
        return top.process(primitive, args, params)
    if (observer := current().observer) is not None:
        return observer.evaluate(primitive, args, params)
    return primitive.value(*args, **params)


def records(value: Value) -> bool:
    """Whether any level is taking a derivative through `value`."""
    while isinstance(value, Box):
        if value.records:
            return True
        value = value.inner
    return False


def payload(value: Value) -> Value:
    """What lies beneath every transform: an ndarray, a tracer or an array on a device."""
    while isinstance(value, Box) and value.inner is not None:
        value = value.inner
    return value


def device_of(value: Value) -> str:
    return getattr(payload(value), "device", "cpu")


def detached(value: Value) -> Value:
    return value.detached() if isinstance(value, Box) else value


def concrete(value: Value) -> Value:
    """The elements on the host. Under a trace, the program is guarded on them."""
    while isinstance(value, Box):
        value = value.read()
    return value


def example(value: Value) -> Value:
    """Elements that `value` holds, or holds in one member of a batch, with no guard."""
    while isinstance(value, Box):
        value = value.peek()
    return value
