"""`vmap`: one call of a function for a whole batch."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from duckgrad import twins
from duckgrad.core import tensor, trees, views
from duckgrad.core.trees import Tree
from duckgrad.core.values import Array, Value
from duckgrad.dispatch import operands
from duckgrad.levels.batching import Batch, Batched
from duckgrad.transforms import boundary
from duckgrad.transforms.wrappers import P, Transformed


def _axes(prefix: Tree, structure: trees.Structure, name: str) -> list[int | None]:
    """Return an axis for each leaf, from a tree of axes that may stop short of the leaves."""
    if prefix is None or isinstance(prefix, int | np.integer):
        return [None if prefix is None else int(prefix)] * trees.count(structure)
    if (children := trees.children_like(structure, prefix)) is None:
        raise ValueError(
            f"vmap's {name} {prefix!r} is not nested like the values that it describes."
        )
    return [axis for pair in zip(children, structure.children) for axis in _axes(*pair, name)]


def _leading(leaf: object, axis: int) -> Value:
    """Return the value of a mapped argument, with the batch axis moved first."""
    t: Array = operands.as_tensor(leaf)
    if not -t.ndim <= axis < t.ndim:
        raise ValueError(
            f"vmap cannot map axis {axis} of an argument of shape {t.shape}. "
            "Give None in in_axes for an argument that is the same for the whole batch."
        )
    return views.keep(np.moveaxis(t, axis, 0))


def _vmap(
    fun: Callable[..., Any], in_axes: Tree, out_axes: Tree, /, *args: Any, **kwargs: Any
) -> Any:
    """Make one call of the function that `vmap` returns."""
    given, structure = trees.flatten(twins.read((args, kwargs)))
    axes = _axes((in_axes, 0), structure, "in_axes")
    moved = {
        k: _leading(leaf, axis)
        for k, (leaf, axis) in enumerate(zip(given, axes))
        if axis is not None
    }
    if len(sizes := {value.shape[0] for value in moved.values()}) != 1:
        raise ValueError(
            f"vmap needs mapped axes of one length, and got {sorted(sizes)}. "
            "Give None in in_axes for an argument that is the same for the whole batch."
        )
    (size,), deliver = sizes, boundary.deliverer(given)
    is_ours = inspect.isfunction(fun) and fun.__module__.startswith("duckgrad.")  # as in jacobian
    with twins.Scope(level := Batch()) as scope, nullcontext() if is_ours else twins.batch():
        members = [
            tensor.wrap(Batched(level, moved[k])) if k in moved else leaf
            for k, leaf in enumerate(given)
        ]
        args, kwargs = trees.unflatten(structure, members)
        result = scope.result(twins.call(fun, *args, **kwargs))
        returned, out_structure = trees.flatten(result)
        outputs = [operands.kept(leaf) for leaf in returned]
    results = []
    for value, axis in zip(outputs, _axes(out_axes, out_structure, "out_axes")):
        array = tensor.expose(inner := boundary.unboxed(value, level))
        if axis is None and inner is not value:
            raise ValueError("vmap's out_axes is None for a result that differs across the batch.")
        if axis is not None:
            array = array if inner is not value else np.broadcast_to(array, (size, *value.shape))
            array = np.moveaxis(array, 0, axis)
        results.append(deliver(views.value_of(array)))
    return trees.unflatten(out_structure, results)


def vmap(fun: Callable[P, Any], in_axes: Tree = 0, out_axes: Tree = 0) -> Callable[P, Any]:
    """Return a function that maps `fun` over an axis of its arguments, with no Python loop.

    `in_axes` gives that axis, or None for an argument that is not mapped: one for all, or nested
    like the positional arguments. Keyword arguments are mapped over axis 0. `out_axes` places
    the batch axis in the results.

    >>> dg.vmap(np.sum)(np.ones((2, 3)))
    array([3., 3.])
    """
    return Transformed(_vmap, fun, in_axes, out_axes)
