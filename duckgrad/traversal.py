"""The order in which to visit a graph whose nodes name their arguments."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import Any, Protocol, TypeVar


class _HasArgs(Protocol):
    """A node that lists the nodes that it depends on."""

    @property
    def args(self) -> Sequence[Any]: ...


_Node = TypeVar("_Node", bound=_HasArgs)


def walk(roots: Iterable[_Node], known: Container[_Node] = ()) -> list[_Node]:
    """Return `roots` and all that they depend on, each once and after its arguments.

    The walk stops at `known` nodes, and leaves them out.
    """
    order: list[_Node] = []
    seen: set[_Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
        elif node not in seen and node not in known:
            seen.add(node)
            stack.append((node, True))
            stack += [(arg, False) for arg in reversed(node.args)]
    return order
