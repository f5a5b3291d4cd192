"""How arguments and results are nested, exactly enough to match or rebuild them in straight code.

Unlike a `trees.Structure`, a nest tells apart all that a function could: the order of a dict's
keys, and the attributes of a dataclass that are not fields.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from duckgrad.compiler.frontend.source import Source


class Nest(NamedTuple):
    kind: type
    keys: tuple[Any, ...] | None  # None for a sequence
    children: tuple[Nest | None, ...]  # None for a leaf
    setting: Any = None


#: The containers that are made with more than their items, and the attribute that holds it.
_SETTINGS: dict[type, str] = {deque: "maxlen", defaultdict: "default_factory"}
_SEQUENCES = {tuple, list, deque}
_MAPPINGS = {dict, OrderedDict, defaultdict}


def _attributes(item: Any) -> dict[str, Any]:
    if not hasattr(item, "__slots__"):
        return vars(item)  # type: ignore[no-any-return]
    names = (field.name for field in dataclasses.fields(item))
    return {n: getattr(item, n) for n in names if hasattr(item, n)} | getattr(item, "__dict__", {})


def _instance(kind: type, attributes: dict[str, Any]) -> Any:
    item: Any = object.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(item, name, value)
    return item


def flatten(tree: Any, leaves: list[Any]) -> Nest | None:
    """The nest of `tree`. Its leaves are appended to `leaves`."""
    kind = type(tree)
    setting = getattr(tree, _SETTINGS[kind]) if kind in _SETTINGS else None
    if kind in _SEQUENCES or (isinstance(tree, tuple) and hasattr(kind, "_fields")):
        return Nest(kind, None, tuple([flatten(item, leaves) for item in tree]), setting)
    if kind not in _MAPPINGS:
        if not hasattr(kind, "__dataclass_fields__"):
            leaves.append(tree)
            return None
        tree = _attributes(tree)
    children = tuple([flatten(item, leaves) for item in tree.values()])
    return Nest(kind, tuple(tree), children, setting)


def kinds(nest: Nest | None) -> set[type]:
    """The classes of all the branches."""
    return set() if nest is None else {nest.kind}.union(*map(kinds, nest.children))


def matched(source: Source, nest: Nest | None, tree: str) -> list[str]:
    """Emit the check that the variable `tree` is nested as `nest`, and name its leaves."""
    if nest is None:
        return [tree]
    source.require(f"type({tree}) is {source.name(nest.kind)}")
    if nest.kind in _SETTINGS:
        source.require(f"{tree}.{_SETTINGS[nest.kind]} == {source.name(nest.setting)}")
    if nest.keys is None:
        source.require(f"len({tree}) == {len(nest.children)}")
        subscripts = [str(k) for k in range(len(nest.children))]
    else:
        if not issubclass(nest.kind, dict):
            tree = source.local(f"{source.name(_attributes)}({tree})")
        source.require(f"tuple({tree}) == {source.name(nest.keys)}" if nest.keys else f"not {tree}")
        subscripts = [source.name(key) for key in nest.keys]
    items = [source.local(f"{tree}[{subscript}]") for subscript in subscripts]
    return [leaf for pair in zip(nest.children, items) for leaf in matched(source, *pair)]


def packed(source: Source, nest: Nest | None, leaves: Iterator[str]) -> str:
    """The expression that nests the expressions `leaves`."""
    if nest is None:
        return next(leaves)
    items = [f"{packed(source, child, leaves)}, " for child in nest.children]
    if nest.keys is not None:
        pairs = "".join(f"{source.name(key)}: {item}" for key, item in zip(nest.keys, items))
        if nest.kind is dict:
            return f"{{{pairs}}}"
        if nest.kind is OrderedDict:
            return f"{source.name(OrderedDict)}({{{pairs}}})"
        if nest.kind is defaultdict:
            return f"{source.name(defaultdict)}({source.name(nest.setting)}, {{{pairs}}})"
        return f"{source.name(_instance)}({source.name(nest.kind)}, {{{pairs}}})"
    if nest.kind is list:
        return f"[{''.join(items)}]"
    row = f"({''.join(items)})"
    if nest.kind is deque:
        return f"{source.name(deque)}({row}, {source.name(nest.setting)})"
    return row if nest.kind is tuple else f"tuple.__new__({source.name(nest.kind)}, {row})"


def unflatten(nest: Nest | None, leaves: Sequence[Any]) -> Any:
    source = Source()
    return source.function("", packed(source, nest, map(source.name, leaves)))()
