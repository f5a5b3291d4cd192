"""Generated code that takes a tree of a known structure apart, or puts one together."""

from __future__ import annotations

from collections.abc import Iterator

from duckgrad.core.trees import Structure
from duckgrad.state.source import Source


def unpacked(source: Source, structure: Structure, tree: str) -> list[str]:
    """Emit the check that the variable `tree` has this structure, and return its leaves' names."""
    kind, container, keys, children, setting = structure
    if container is None:
        return [tree]
    source.require(f"type({tree}) is {source.name(kind)}")
    subscripts = [str(k) for k in range(len(children))]
    if kind is dict:
        source.require(f"tuple({tree}) == {source.name(setting[0])}" if keys else f"not {tree}")
        subscripts = [source.name(key) for key in keys or ()]
    else:
        if kind is not tuple and kind is not list:
            parts = source.local(f"{source.name(container.split)}({tree})")
            source.require(f"{parts}[::2] == {source.name((keys, setting))}")
            tree = source.local(f"{parts}[1]")
        source.require(f"len({tree}) == {len(children)}")
    items = [source.local(f"{tree}[{subscript}]") for subscript in subscripts]
    return [leaf for pair in zip(children, items) for leaf in unpacked(source, *pair)]


def packed(source: Source, structure: Structure, leaves: Iterator[str]) -> str:
    """Emit the code that builds a tree from the expressions `leaves`, and return its name."""
    kind, container, keys, children, setting = structure
    if container is None:
        return next(leaves)
    items = []
    for child in children:  # a comprehension would double the depth of the stack
        items.append(f"{packed(source, child, leaves)}, ")
    if kind is dict:
        by_key = dict(zip(keys or (), items))
        return source.local(f"{{{''.join(f'{source.name(k)}: {by_key[k]}' for k in setting[0])}}}")
    row = f"[{''.join(items)}]" if kind is list else f"({''.join(items)})"
    if kind is not tuple and kind is not list:
        join, *given = map(source.name, (container.join, kind, keys, setting))
        row = f"{join}({given[0]}, {given[1]}, {row}, {given[2]})"
    return source.local(row)
