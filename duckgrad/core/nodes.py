"""The nodes of a tape: what reverse mode remembers of each call."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from duckgrad.core.primitive import Primitive, Saved
from duckgrad.core.storage import Cell, Leaf
from duckgrad.core.values import Array, Params, Result
from duckgrad.dtypes import DType, Shape

#: ``pull(g, saved, out)`` computes one parent's cotangent from ndarrays. None hands `g` on.
Pull: TypeAlias = Callable[[Array, Array, Array], Array] | None

#: Numbers the nodes. It falls, so that a heap gives the newest node first.
serials = itertools.count(0, -1)


class Nans(NamedTuple):
    """What is known of the NaNs in the result of a node; see `duckgrad.levels.made_nans`."""

    made: Array  # the mask of those that were made out of numbers, or False
    skipped_made: Array = False  # whether it has such NaNs, and has been searched for NaNs
    skipped_all: Array = False  # whether it is all NaN, and has been searched for NaNs


class Node:
    """One recorded call. With no primitive it is an input, or one result of a call with several."""

    __slots__ = (
        "dtype",
        "nans",
        "out",
        "params",
        "parents",
        "primitive",
        "pulls",
        "saved",
        "serial",
        "shape",
    )

    def __init__(
        self,
        primitive: Primitive | None,
        parents: Sequence[Node | None] | None,  # of each argument; None once the node is freed
        saved: Sequence[Saved],
        out: Result | None,
        params: Params,
        shape: Shape,
        dtype: DType,
    ) -> None:
        self.primitive = primitive
        self.parents = parents
        self.saved = saved
        self.out = out
        self.params = params
        self.shape = shape
        self.dtype = dtype
        self.serial = next(serials)
        self.nans: Nans | None = None
        self.pulls: Sequence[Pull] | None = None  # a quicker `vjp`, for each parent

    @property
    def held(self) -> tuple[Sequence[object], object]:
        """`saved` and `out`, with any array that is still pending left so."""
        return self.saved, self.out

    def with_parents(self, parents: Sequence[Node | None]) -> Node:
        """Return a new node for the same call."""
        return Node(
            self.primitive, parents, self.saved, self.out, self.params, self.shape, self.dtype
        )

    def free(self) -> None:
        """Let go of what the backward pass needed. An input stays usable."""
        if self.parents:
            self.parents = self.out = self.nans = None
            self.saved = ()


class LeafNode(Node):
    """The input that stands for a tensor that requires a gradient."""

    __slots__ = ("leaf",)

    def __init__(self, cell: Cell) -> None:
        super().__init__(None, (), (), None, {}, cell.value.shape, cell.value.dtype)
        self.leaf = Leaf(weakref.ref(cell))


def oldest_first(roots: Iterable[Node | None]) -> list[Node]:
    """Return the `reachable` nodes, each after its parents."""
    return sorted(reachable(roots), key=lambda node: -node.serial)


def reachable(roots: Iterable[Node | None]) -> set[Node]:
    """Return the nodes that `roots` depend on, themselves included."""
    stack, seen = list(roots), set()
    while stack:
        if (node := stack.pop()) is not None and node not in seen:
            seen.add(node)
            stack += node.parents or ()
    return seen
