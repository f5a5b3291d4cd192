"""The nodes of a tape: what reverse mode remembers of each call."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from duckgrad.core.primitive import Primitive, Saved
from duckgrad.core.storage import Leaf
from duckgrad.core.values import Array, Params, Result
from duckgrad.dtypes import DType, Shape

#: ``pull(g, saved, out)`` computes one parent's cotangent from ndarrays. None hands `g` on.
Pull: TypeAlias = Callable[[Array, Array, Array], Array] | None

#: Numbers the nodes. It falls, so that a heap gives the newest node first.
serials = itertools.count(0, -1)


class Node:
    """One recorded call. With no primitive it is an input, or one result of a call with several."""

    __slots__ = (
        "dtype",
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
        self.pulls: Sequence[Pull] | None = None  # a quicker `vjp`, for each parent

    def free(self) -> None:
        """Let go of what the backward pass needed. An input stays usable."""
        if self.parents:
            self.parents = self.out = None
            self.saved = ()


class LeafNode(Node):
    """The input that stands for a tensor that requires a gradient."""

    __slots__ = ("leaf",)

    def __init__(self, shape: Shape, dtype: DType) -> None:
        super().__init__(None, (), (), None, {}, shape, dtype)
        self.leaf = Leaf()


def reachable(roots: Iterable[Node | None]) -> set[Node]:
    """Return the nodes that `roots` depend on, themselves included."""
    stack, seen = list(roots), set()
    while stack:
        if (node := stack.pop()) is not None and node not in seen:
            seen.add(node)
            stack += node.parents or ()
    return seen
