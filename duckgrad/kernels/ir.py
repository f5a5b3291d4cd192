"""Kernels: loop nests that store expressions of loads. Every device runs these."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from duckgrad.dtypes import BOOL, INT64, DType, Shape, bounds
from duckgrad.geometry import Geometry
from duckgrad.kernels.expressions import LIBRARY, Expr, constant, make, rewrite
from duckgrad.traversal import walk


class Buffer:
    """A flat array of `size` elements. The backend decides where it lives."""

    __slots__ = ("dtype", "size")

    def __init__(self, size: int, dtype: DType) -> None:
        self.size, self.dtype = size, dtype

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Range(NamedTuple):
    """The indices ``low <= i < high`` of one axis of a loop."""

    axis: int
    low: int
    high: int


class Address(NamedTuple):
    """``offset + Σ i[k] · strides[k]`` for loop indices `i`, each first clamped to its range."""

    offset: int
    strides: tuple[int, ...]
    clamps: tuple[Range, ...] = ()


def load(buffer: Buffer, address: Address, index: Expr | None = None) -> Expr:
    """Return the element at `address`, plus `index` if given. It must lie in the buffer."""
    return make("load", () if index is None else (index,), buffer.dtype, (buffer, address))


def within(span: Range) -> Expr:
    """Return the test of whether the loop's index is inside `span`."""
    return make("within", (), BOOL, span)


def position(address: Address) -> Expr:
    """Return the value of `address` itself, as an integer."""
    return make("position", (), INT64, address)


def previous(dtype: DType) -> Expr:
    """Return what the loop's one store wrote at the index before, along the last axis.

    At the first index of a row it is 0.
    """
    return make("previous", (), dtype)


def number(k: int, dtype: DType) -> Expr:
    """Return scalar number `k` of those that the kernel is called with."""
    return make("number", (), dtype, k)


class Store(NamedTuple):
    """Write `value` at `address`.

    With `combine`, an element becomes the reduction of all the values that the loop gives it.
    With `index`, that is added to the address, and the values overwrite or add to what is there,
    in the order of the loop.
    """

    buffer: Buffer
    address: Address
    value: Expr
    combine: str | None = None  # "add", "multiply", "maximum" or "minimum"
    index: Expr | None = None  # type: ignore[assignment]

    @property
    def scatters(self) -> bool:
        """Whether it may write one element twice. A window, which has an index too, does not."""
        return self.index is not None and not all(self.address.strides)


class Loop(NamedTuple):
    """Runs its stores at each index of a non-empty shape.

    Every load sees memory as it was before the loop.
    """

    shape: Shape
    stores: tuple[Store, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def roots(self) -> list[Expr]:
        """The expressions that the stores need: their values and their computed indices."""
        return [e for store in self.stores for e in (store.value, store.index) if e is not None]

    @property
    def loads(self) -> list[Expr]:
        return [expr for expr in walk(self.roots) if expr.op == "load"]


@dataclass(frozen=True, eq=False)
class Kernel:
    """Loops that run one after another.

    If `tiled`, all have the same first axis, and at each index of it a loop reads only what
    earlier loops wrote at that index; so a device may take a few rows through all the loops.
    Otherwise there is one loop, or there are several small ones.
    """

    loops: Sequence[Loop]
    tiled: bool = False
    private: frozenset[Buffer] = frozenset()  # written here, and read nowhere else

    @property
    def written(self) -> list[Buffer]:
        """The buffers that it stores into, each once."""
        return list(dict.fromkeys(store.buffer for loop in self.loops for store in loop.stores))

    @property
    def buffers(self) -> list[Buffer]:
        """All the buffers that it touches, each once, with the written ones first."""
        read = (load.data[0] for loop in self.loops for load in loop.loads)
        return list(dict.fromkeys((*self.written, *read)))


def identity(combine: str, dtype: DType) -> Expr:
    """Return the constant that a reduction by `combine` starts from."""
    low, high = bounds(dtype)
    return constant({"add": 0, "multiply": 1, "maximum": low, "minimum": high}[combine], dtype)


_COSTS = dict.fromkeys(LIBRARY, 20) | {
    "constant": 0,
    "divide": 4,
    "sqrt": 4,
    "times": 2,
    "fmod": 20,
}


def cost(exprs: Iterable[Expr]) -> int:
    """Estimate how many instructions these operations take, not counting their arguments."""
    return sum(_COSTS.get(expr.op, 1) * (4 if expr.dtype.kind == "c" else 1) for expr in exprs)


def span(address: Address, shape: Shape) -> tuple[int, int]:
    """Return the lowest address that a loop reaches and one past the highest, ignoring clamps."""
    return Geometry(shape, address.strides, address.offset).span


def readdress(
    stores: Sequence[Store], move: Callable[[Address], Address], test: Callable[[Range], Expr]
) -> tuple[Store, ...]:
    """Rewrite stores, passing each address through `move` and each `within` through `test`."""

    def rule(expr: Expr) -> Expr:
        if expr.op == "load":
            return load(expr.data[0], move(expr.data[1]), *expr.args)
        if expr.op == "position":
            return position(move(expr.data))
        return test(expr.data) if expr.op == "within" else expr

    done: dict[Expr, Expr] = {}

    def moved(expr: Expr) -> Expr:
        return rewrite([expr], rule, done)[0]

    return tuple(
        Store(s.buffer, move(s.address), moved(s.value), s.combine, s.index and moved(s.index))
        for s in stores
    )
