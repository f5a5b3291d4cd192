"""Nested tuples, lists, dicts and dataclasses of arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple


class Structure(NamedTuple):
    """A tree without its leaves. It is hashable, and equal for trees that nest alike."""

    spec: Any  # optree's, in which a dataclass is a leaf
    classes: tuple[tuple[type, tuple[str, ...], Structure] | None, ...]  # for each such leaf


def _is_dataclass(item: Any) -> bool:
    return hasattr(type(item), "__dataclass_fields__")


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves in order, and how to put them back. None is an empty branch."""
    import optree  # it takes as long to load as the rest of duckgrad

    items, spec = optree.tree_flatten(tree)
    leaves: list[Any] = []
    classes: list[Any] = []
    for item in items:
        if _is_dataclass(item):
            names = tuple(field.name for field in dataclasses.fields(item))
            inner, structure = flatten([getattr(item, name) for name in names])
            leaves += inner
            classes.append((type(item), names, structure))
        else:
            leaves.append(item)
            classes.append(None)
    return leaves, Structure(spec, tuple(classes))


def unflatten(structure: Structure, leaves: Sequence[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    items = []
    for entry in structure.classes:
        if entry is None:
            items.append(next(leaves))
            continue
        cls, names, inner = entry
        item: Any = object.__new__(cls)  # __post_init__ has run once, and may not suit a gradient
        for name, value in zip(names, _build(inner, leaves)):
            object.__setattr__(item, name, value)
        items.append(item)
    return structure.spec.unflatten(items)


def leaves_like(structure: Structure, tree: Any, name: str, model: str) -> list[Any]:
    """The leaves of a tree that must have `structure`, which is that of `model`."""
    leaves, found = flatten(tree)
    if found != structure:
        raise ValueError(f"{name} must be nested like {model}: {structure.spec}, not {found.spec}.")
    return leaves


def flatten_up_to(structure: Structure, tree: Any) -> list[Any]:
    """What `tree` has in the place of each leaf of `structure`, even if that is None."""
    leaves = []
    for item, entry in zip(structure.spec.flatten_up_to(tree), structure.classes):
        if entry is None:
            leaves.append(item)
        else:
            leaves += flatten_up_to(entry[2], [getattr(item, name) for name in entry[1]])
    return leaves


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return unflatten(structure, [function(leaf) for leaf in leaves])


def paths(structure: Structure) -> list[str]:
    """How to reach each leaf from the root, such as ``['w'][0].bias``."""
    found = []
    for accessor, entry in zip(structure.spec.accessors(), structure.classes):
        prefix = accessor.codify("")
        if entry is None:
            found.append(prefix)
            continue
        _, names, inner = entry
        for path in paths(inner):
            position, _, rest = path[1:].partition("]")
            found.append(f"{prefix}.{names[int(position)]}{rest}")
    return found


def keys_in_order(branch: dict[Any, Any]) -> list[Any]:
    """The keys of a dict in the order that `flatten` visits them."""
    import optree

    return list(optree.tree_flatten_one_level(branch)[2])  # type: ignore[arg-type]
