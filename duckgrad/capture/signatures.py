"""The arguments of a call: which of them become inputs of a graph, and what it may assume."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence, Sized
from typing import Any

import numpy as np

from duckgrad.capture import packing
from duckgrad.core import tensor, trees, views
from duckgrad.core.modes import current
from duckgrad.core.storage import Cell
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.trees import Tree
from duckgrad.core.values import Box, Value, device_of
from duckgrad.dispatch import libraries, operands
from duckgrad.dispatch.numbers import LARGEST
from duckgrad.dtypes import SUPPORTED
from duckgrad.geometry import Geometry
from duckgrad.levels.tracing import UntraceableError, is_recording, is_transformed
from duckgrad.state.source import Source
from duckgrad.state.weak import is_weakly_held

_WEAK = {float: np.float64, complex: np.complex128, int: np.int64}
_ARRAY_MARKS = ("__array__", "__array_namespace__", "toarray")


def dense_span(t: Tensor) -> tuple[Tensor, Geometry | None]:
    """Return the dense stretch of storage that `t` spans, and where `t` lies in that stretch.

    The second is None if `t` is contiguous, and so is the stretch itself. A graph takes the stretch
    as its input. So it knows the layout of `t`, which decides what is a view and what a copy, and
    serves for any offset.
    """
    view = t._view
    if view is None or view.is_contiguous:
        return t, None
    low, high = view.span
    if high - low == of_cell(t._cell).size:
        return of_cell(t._cell), view
    stretch = tensor.make(t._cell, Geometry((high - low,), (1,), low), tensor.ARRAY)
    return stretch, view._replace(offset=view.offset - low)


def state_of(cell: Cell) -> tuple[bool, bool]:
    """Return whether `cell` is recording, and whether it is a leaf.

    A trace assumes both, and either can change while the cell lives.
    """
    return is_recording(cell.value), cell.leaf is not None


def _as_input(leaf: Tree, is_free: bool) -> Tensor | None:
    """Return a tensor that acts as `leaf` does and shares its memory, or None if it is static.

    An integer is static unless it `is_free`. It raises `UntraceableError` for an array that
    a tensor cannot stand in for.
    """
    if type(leaf) is Tensor:
        return leaf
    is_float = isinstance(leaf, np.inexact) and leaf.dtype in SUPPORTED
    if is_free or is_float or type(leaf) in (float, complex):
        t = operands.as_tensor(leaf)
        t._kind = tensor.WEAK if type(leaf) in _WEAK else tensor.SCALAR
        return t
    if type(leaf) in (np.ndarray, np.memmap) and leaf.dtype.newbyteorder("=") in SUPPORTED:
        t = operands.as_tensor(leaf)
        if not leaf.dtype.isnative:  # `t` is a copy, so a write would be lost
            t._kind = tensor.READ_ONLY
        return t
    if libraries.is_sparse(type(leaf)):  # its methods have twins, which report what they read
        return None
    if not isinstance(leaf, np.generic | type) and any(
        hasattr(type(leaf), m) for m in _ARRAY_MARKS
    ):
        kind = f"an array of dtype {leaf.dtype}" if type(leaf) is np.ndarray else type(leaf)
        raise UntraceableError(f"an argument is {kind}, which is not a plain numeric array")
    return None


def _static(leaf: object) -> Hashable:
    """Return what stands for a static argument in a signature: its type and value.

    One that cannot be hashed is known by its identity; the guards keep such an object and watch it.
    """
    if isinstance(leaf, slice):
        return slice, *map(_static, (leaf.start, leaf.stop, leaf.step))
    if isinstance(leaf, set | frozenset):
        return type(leaf), *map(_static, leaf)
    try:
        hash(leaf)
    except TypeError:
        return id(leaf)
    return type(leaf), leaf


class Arguments:
    """The arguments of one call, taken apart into the inputs of a graph and static leaves.

    Calls that have equal `signature`s can share a trace. The integers at the positions in `free`
    are inputs. Calls that differ only in their static `integers` have one `family`.
    """

    def __init__(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], free: Collection[int] = ()
    ) -> None:
        self.given, self.free = (args, kwargs), free
        self.history: Integers | None = None
        self.integers: dict[int, int] = {}  # by position among the leaves
        try:
            self.leaves, self.structure = trees.flatten((args, kwargs), every_attribute=True)
        except RecursionError:
            raise UntraceableError("an argument contains itself") from None
        self.inputs: list[Tensor] = []  # one for each distinct array, and for each float
        self.positions: list[int] = []  # of each among the leaves
        self.weak: dict[int, object] = {}  # by id: the static leaves that no trace keeps alive
        self.slots: list[int | None] = []  # of each leaf among the inputs
        mode = current()
        key: list[Hashable] = [self.structure, mode.ieee, mode.floor < 0, mode.device]
        seen: dict[int, int] = {}
        for position, leaf in enumerate(self.leaves):
            if (slot := seen.get(id(leaf))) is not None:
                key.append(("again", slot))
            elif (t := _as_input(leaf, position in free)) is None:
                if is_weakly_held(leaf):
                    self.weak[id(leaf)] = leaf
                key.append(id(leaf) if id(leaf) in self.weak else _static(leaf))
                if type(leaf) in (int, np.int64) and -LARGEST < leaf < LARGEST:
                    self.integers[position] = leaf
            else:
                slot = len(self.inputs)
                if t._kind < tensor.SCALAR:
                    seen[id(leaf)] = slot
                self.inputs.append(t)
                self.positions.append(position)
                stretch, layout = dense_span(t)
                form = stretch.shape, layout, t.dtype, t.device, t._kind
                key.append((t is leaf, form, state_of(t._cell)))
            self.slots.append(slot)
        self.signature = tuple(key)
        try:
            hash(self.structure)
        except TypeError:
            raise UntraceableError("a class among its arguments has unhashable metadata") from None

    @property
    def family(self) -> Hashable:
        """The signature, without the values of its integers."""
        start = len(self.signature) - len(self.leaves)
        parts = enumerate(self.signature, -start)
        return tuple(
            [id(type(self.leaves[k])) if k in self.integers else part for k, part in parts]
        )

    @property
    def statics(self) -> list[Tree]:
        """What is not traced: the static leaves, and the classes of the containers."""
        leaves = [leaf for leaf, slot in zip(self.leaves, self.slots) if slot is None]
        return [*leaves, *trees.classes(self.structure)]

    def matcher(
        self, captured: Sequence[Cell], more: Callable[[Source], None]
    ) -> Callable[..., list[Value] | None] | None:
        """Generate a function of ``(mode, args, kwargs)`` that recognises calls like this one.

        That function gives the inputs of the graph, with those of the `captured` cells last, if the
        signature is this one and the checks that `more` emits pass. Otherwise it gives None. There
        is no such function, and this returns None, unless all inputs are dense payloads.
        """
        cells = [*(t._cell for t in self.inputs), *captured]
        if any(is_transformed(cell.value) for cell in cells) or current().device != "cpu":
            return None
        source, mode = Source(self.weak.keys()), current()
        same_mode = f"mode.ieee is {mode.ieee} and (mode.floor < 0) is {mode.floor < 0}"
        eager = "mode.trace is None and mode.observer is None and mode.device == 'cpu'"
        usual = source.name(mode if mode.floor < 0 else None)
        source.require(f"mode is {usual} or {same_mode} and {eager}")
        names = [
            name
            for structure, tree in zip(self.structure.children, ("args", "kwargs"))
            for name in packing.unpacked(source, structure, tree)
        ]
        values, arrays = [], []
        for position, (name, leaf, slot) in enumerate(zip(names, self.leaves, self.slots)):
            if id(leaf) in self.weak:
                source.require(f"{name} is {source.name(leaf)} is not None")
            elif slot is None:
                key = f"{source.name(_static)}({name}) == {source.name(_static(leaf))}"
                source.require(
                    key if isinstance(leaf, set) else f"{name} is {source.name(leaf)} or {key}"
                )
            elif self.positions[slot] != position:
                source.require(f"{name} is {names[self.positions[slot]]}")
            elif (value := _payload(source, name, leaf)) is None:
                return None
            else:
                values.append(value)
                if self.inputs[slot]._kind < tensor.SCALAR:
                    arrays.append(name)
        if len(arrays) > 6:
            source.require(f"len({{*map(id, ({', '.join(arrays)}))}}) == {len(arrays)}")
        else:
            for k, name in enumerate(arrays[1:], 1):
                source.require(" and ".join(f"{name} is not {other}" for other in arrays[:k]))
        values += [_cell_payload(source, source.name(cell), cell.value) for cell in captured]
        more(source)
        return source.function("mode, args, kwargs", f"[{', '.join(values)}]")


class Integers:
    """The values that the integer arguments of one family of calls have had.

    An integer becomes an input at its third value, unless Python then needs to know it.
    """

    def __init__(self) -> None:
        self._values: dict[int, set[int]] | None = {}  # None once they are static for good
        self._reads = 0  # the most values that a trace with static integers has read

    def free_after(self, arguments: Arguments) -> list[int]:
        """Note the integers of a call, and return the positions of those that are to be inputs."""
        if (values := self._values) is None:
            return []
        for position, value in arguments.integers.items():
            if len(seen := values.setdefault(position, set())) < 3:
                seen.add(value)
        return [position for position, seen in values.items() if len(seen) >= 3]

    def admits(self, arguments: Arguments, reads: Sized) -> bool:
        """Whether a new trace, in which Python made these `reads`, is worth keeping."""
        if not arguments.free:
            self._reads = max(self._reads, len(reads))
        return len(reads) <= self._reads

    def pin(self) -> None:
        """Keep the integers static from now on."""
        self._values = None


def _payload(source: Source, name: str, leaf: Tree) -> str | None:
    """Emit the check that the variable `name` is like `leaf`, and return code for its payload.

    Returns None for an array that is not plain and contiguous, which needs the general path.
    """
    source.require(f"type({name}) is {source.name(type(leaf))}")
    if type(leaf) in _WEAK:
        if type(leaf) is int:
            source.require(f"-{LARGEST} < {name} < {LARGEST}")
        return f"{source.name(_WEAK[type(leaf)])}({name})"
    if isinstance(leaf, np.generic):
        return name
    if type(leaf) is Tensor:
        if leaf._view is not None:
            if not leaf._view.is_contiguous:
                return None
            view = source.local(f"{name}._view")
            shape, strides = map(source.name, leaf._view[:2])
            source.require(f"{view} and {view}[0] == {shape} and {view}[1] == {strides}")
            source.require(f"{name}._kind == {leaf._kind}")
            _cell_payload(source, f"{name}._cell", leaf._cell.value, any_shape=True)
            return source.local(f"{source.name(views.read)}({name})")
        source.require(f"{name}._view is None and {name}._kind == {leaf._kind}")
        return _cell_payload(source, f"{name}._cell", leaf._cell.value)
    flags = leaf.flags
    if type(leaf) is not np.ndarray or not (
        flags.c_contiguous and flags.aligned and leaf.dtype.isnative
    ):
        return None
    source.require(
        f"{name}.shape == {source.name(leaf.shape)} and {_has_dtype(source, name, leaf)}"
    )
    if flags.writeable:
        source.require(f"{name}.flags.carray")  # contiguous, aligned and writeable
    else:
        source.require(f"(f := {name}.flags).c_contiguous and f.aligned and not f.writeable")
    return name


def _has_dtype(source: Source, name: str, like: Value) -> str:
    """Return the condition that the variable `name` has the dtype of `like`."""
    dtype = source.name(like.dtype)
    return f"({name}.dtype is {dtype} or {name}.dtype == {dtype})"


def _cell_payload(source: Source, cell: str, like: Value, any_shape: bool = False) -> str:
    """Emit the check that `cell` holds a payload like `like`, and return that payload's name."""
    name = source.local(f"{cell}.value")
    if isinstance(like, Box):
        device = source.name(device_of(like))
        source.require(f"type({name}) is {source.name(type(like))} and {name}.device == {device}")
    else:
        array, scalar = source.name(np.ndarray), source.name(like.dtype.type)
        source.require(f"type({name}) is {array} or type({name}) is {scalar}")
    source.require(_has_dtype(source, name, like))
    if not any_shape:
        source.require(f"{name}.shape == {source.name(like.shape)}")
    return name
