"""Trees: arrays nested in containers. Every transform takes its arguments apart here.

The containers are tuples, lists, deques, dicts, named tuples, dataclasses, None (which is empty)
and the classes that are registered with optree, globally or in the namespace "duckgrad".
Anything else is a leaf.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from duckgrad import locks
from duckgrad.core.tensor import Tensor

#: A leaf, or a container of trees. What it holds is the user's business.
Tree: TypeAlias = Any
#: The keys or attribute names of a container's children. None if they only have positions.
Keys: TypeAlias = tuple[Any, ...] | None
#: A container taken apart: its keys, its children, and any setting that it was made with.
Parts: TypeAlias = tuple[Keys, Sequence[Tree], Any]


class Container(NamedTuple):
    """How to take one kind of container apart, and how to put it together."""

    split: Callable[[Tree], Parts]
    join: Callable[[Any, Keys, Sequence[Tree], Any], Tree]  # from its class and its parts


class Structure(NamedTuple):
    """A tree without its leaves. Equal structures differ in nothing that a program could see."""

    kind: type = object
    container: Container | None = None  # None for a leaf
    keys: Keys = None
    children: tuple[Structure, ...] = ()
    setting: Any = None  # for a dict, the order of its keys and its default factory


LEAF = Structure()


def _split_dict(item: dict[Any, Tree]) -> Parts:
    """Keys are sorted, so that leaves line up. The setting has the order to put them back in."""
    try:
        keys = sorted(item)
    except TypeError:
        keys = locks.imported("optree.utils").total_order_sorted(item)
    factory = item.default_factory if type(item) is defaultdict else None
    return tuple(keys), [item[key] for key in keys], (tuple(item), factory)


def _join_dict(kind: type, keys: Keys, children: Sequence[Tree], setting: Any) -> Tree:
    order, factory = setting
    items = dict.fromkeys(order) | dict(zip(keys or (), children))
    return items if kind is dict else defaultdict(factory, items)


def _split_fields(item: Tree) -> Parts:
    names = tuple([field.name for field in dataclasses.fields(item)])
    others = _Others(
        (name, value)
        for name, value in getattr(item, "__dict__", {}).items()
        if name not in names and not isinstance(getattr(type(item), name, None), cached_property)
    )
    return names, [getattr(item, name) for name in names], others


class _Others(dict[str, Any]):
    """The attributes of a dataclass that are not fields. They make no two trees unlike."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Others)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return 0


def _split_attributes(item: Tree) -> Parts:
    attributes = getattr(item, "__dict__", {})
    if hasattr(item, "__slots__"):
        names = (field.name for field in dataclasses.fields(item))
        attributes = {n: getattr(item, n) for n in names if hasattr(item, n)} | attributes
    return tuple(attributes), list(attributes.values()), None


def _join_attributes(kind: type, names: Keys, children: Sequence[Tree], others: Any) -> Tree:
    item: object = object.__new__(kind)  # __post_init__ has run once, and may not suit a gradient
    for name, child in (*zip(names or (), children), *(others or {}).items()):
        object.__setattr__(item, name, child)
    return item


def _join_named_tuple(kind: type[Any], _: Keys, children: Sequence[Tree], has_extras: bool) -> Tree:
    """Attributes beside the fields can only be had by calling the class."""
    return kind(*children) if has_extras else tuple.__new__(kind, children)


def _registration(kind: type) -> Any:
    return locks.imported("optree").register_pytree_node.get(kind, namespace="duckgrad")


def _split_registered(item: Tree) -> Parts:
    children, setting, *_ = _registration(type(item)).flatten_func(item)
    return None, list(children), setting


_SEQUENCE = Container(lambda item: (None, item, None), lambda kind, _, items, __: kind(items))
_DICT = Container(_split_dict, _join_dict)
_FIELDS = Container(_split_fields, _join_attributes)
_ATTRIBUTES = Container(_split_attributes, _join_attributes)
_NAMED_TUPLE = Container(
    lambda item: (item._fields, item, bool(getattr(item, "__dict__", None))), _join_named_tuple
)
_REGISTERED = Container(
    _split_registered,
    lambda kind, _, items, setting: _registration(kind).unflatten_func(setting, tuple(items)),
)

#: The container of each common class, or None for a leaf.
_CONTAINERS: dict[type, Container | None] = {
    **dict.fromkeys((Tensor, np.ndarray, np.float64, float, complex, int, bool, str)),
    tuple: _SEQUENCE,
    list: _SEQUENCE,
    dict: _DICT,
    defaultdict: _DICT,
    type(None): Container(lambda _: (None, (), None), lambda *_: None),
    deque: Container(
        lambda item: (None, item, item.maxlen), lambda _, __, items, maxlen: deque(items, maxlen)
    ),
    OrderedDict: Container(
        lambda item: (tuple(item), list(item.values()), None),
        lambda _, keys, items, __: OrderedDict(zip(keys or (), items)),
    ),
}
#: SciPy's sparse matrices that hold only arrays. A trace rebuilds those that it has made.
_MATRICES = {f"{form}_{kind}" for form in ("coo", "csc", "csr") for kind in ("array", "matrix")}
_MATRIX = Container(lambda a: (tuple(vars(a)), list(vars(a).values()), None), _join_attributes)


def _container_of(kind: type, every_attribute: bool) -> Container | None:
    if issubclass(kind, np.generic):
        return None
    if (entry := _registration(kind)) is not None:
        is_named = entry.kind.name == "NAMEDTUPLE"
        return _NAMED_TUPLE if is_named else _REGISTERED
    if hasattr(kind, "__dataclass_fields__"):
        return _ATTRIBUTES if every_attribute else _FIELDS
    return None


def flatten(
    tree: Tree, every_attribute: bool = False, whole: Callable[[Tree], bool] | None = None
) -> tuple[list[Tree], Structure]:
    """Return the leaves of `tree` in order, and the structure that `unflatten` puts them back in.

    The children of a dataclass are its fields, or with `every_attribute` all that it holds. A
    container of which `whole` is true counts as a leaf.
    """
    if type(tree) is Tensor:
        return [tree], LEAF
    leaves: list[Tree] = []
    return leaves, _flatten(tree, leaves, every_attribute, whole)


def _flatten(
    tree: Tree, leaves: list[Tree], every_attribute: bool, whole: Callable[[Tree], bool] | None
) -> Structure:
    kind = type(tree)
    container = _CONTAINERS[kind] if kind in _CONTAINERS else _container_of(kind, every_attribute)
    if whole is not None and every_attribute and kind.__name__ in _MATRICES:
        container = _MATRIX if kind.__module__.startswith("scipy.sparse") else container
    if container is None or (whole is not None and whole(tree)):
        leaves.append(tree)
        return LEAF
    keys, children, setting = container.split(tree)
    inner = []
    for child in children:  # a comprehension would double the depth of the stack
        inner.append(_flatten(child, leaves, every_attribute, whole))
    return tuple.__new__(Structure, (kind, container, keys, tuple(inner), setting))


def unflatten(structure: Structure, leaves: Sequence[Tree]) -> Tree:
    """Build the tree that has this structure and these leaves."""
    if structure.kind is tuple and structure.children.count(LEAF) == len(structure.children):
        return tuple(leaves[: len(structure.children)])  # as the arguments of most calls are
    return _unflatten(structure, iter(leaves))


def _unflatten(structure: Structure, leaves: Iterator[Tree]) -> Tree:
    kind, container, keys, children, setting = structure
    if container is None:
        return next(leaves)
    return container.join(kind, keys, [_unflatten(child, leaves) for child in children], setting)


def map_leaves(function: Callable[[Tree], Tree], tree: Tree) -> Tree:
    """Return a tree like `tree` that has ``function(leaf)`` in the place of each leaf."""
    leaves, structure = flatten(tree)
    return unflatten(structure, [function(leaf) for leaf in leaves])


def alike(one: Structure, other: Structure) -> bool:
    """Whether two trees are nested in the same way, whatever the order of their dicts' keys."""
    if one[:3] != other[:3] or len(one.children) != len(other.children):
        return False
    if one.container is not _DICT and one.setting != other.setting:
        return False
    return all(map(alike, one.children, other.children))


def leaves_like(structure: Structure, tree: Tree, name: str, model: str) -> list[Tree]:
    """Return the leaves of `tree`, or raise if it is not nested like `structure`.

    The error calls the tree `name`, and the source of the structure `model`.
    """
    leaves, found = flatten(tree)
    if not alike(found, structure):
        raise ValueError(
            f"{name} must be nested like {model}: {outline(structure)}, not {outline(found)}."
        )
    return leaves


def children_like(structure: Structure, tree: Tree) -> Sequence[Tree] | None:
    """Return what `tree` has in the place of each child of `structure`, or None on a mismatch.

    Any mapping may stand for another with the same keys, and a tuple or a list for either.
    """
    kind, container, keys, children, _ = structure
    if issubclass(kind, dict) and keys is not None:
        matches = isinstance(tree, Mapping) and tree.keys() == set(keys)
        return [tree[key] for key in keys] if matches else None
    if issubclass(kind, tuple | list) and isinstance(tree, tuple | list):
        found: Sequence[Tree] = tree
    elif container is not None and isinstance(tree, kind):
        found = container.split(tree)[1]
    else:
        return None
    return found if len(found) == len(children) else None


def flatten_up_to(structure: Structure, tree: Tree) -> list[Tree]:
    """Return what `tree` has in the place of each leaf of `structure`, even if that is None."""
    if structure.container is None:
        return [tree]
    if (children := children_like(structure, tree)) is None:
        found = outline(flatten(tree)[1])
        raise ValueError(f"Expected a tree that is nested like {outline(structure)}, not {found}.")
    return [leaf for pair in zip(structure.children, children) for leaf in flatten_up_to(*pair)]


def _steps(structure: Structure) -> list[str]:
    """Return the subscript or attribute that leads to each child."""
    if structure.keys is None:
        return [f"[{k}]" for k in range(len(structure.children))]
    is_mapping = issubclass(structure.kind, dict)
    return [f"[{key!r}]" if is_mapping else f".{key}" for key in structure.keys]


def paths(structure: Structure) -> list[str]:
    """Return how to reach each leaf from the root, such as ``['w'][0].bias``."""
    if structure.container is None:
        return [""]
    pairs = zip(_steps(structure), structure.children)
    return [step + rest for step, child in pairs for rest in paths(child)]


def outline(structure: Structure) -> str:
    """Describe a structure for a message, with a star for each leaf: ``list(*, dict(w=*))``."""
    if structure.container is None or structure.kind is type(None):
        return "*" if structure.container is None else "None"
    labels = [f"{key}=" for key in structure.keys or ()] or [""] * len(structure.children)
    items = (label + outline(child) for label, child in zip(labels, structure.children))
    return f"{structure.kind.__name__}({', '.join(items)})"


def count(structure: Structure) -> int:
    """Return how many leaves a structure has."""
    return 1 if structure.container is None else sum(map(count, structure.children))


def classes(structure: Structure) -> set[type]:
    """Return the classes of all the containers in a structure."""
    if structure.container is None:
        return set()
    return {structure.kind}.union(*map(classes, structure.children))
