"""How arguments enter a transform, and how results leave it as the kind of array that came in."""

from collections.abc import Callable, Sequence

import numpy as np

from duckgrad.core import tensor, trees, views
from duckgrad.core.modes import current
from duckgrad.core.storage import SHARED, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.core.trees import Tree
from duckgrad.core.values import Array, Box, Level, TransformBox, Value
from duckgrad.dispatch import operands
from duckgrad.dtypes import is_inexact
from duckgrad.errors import UnsupportedError


def is_array(leaf: object) -> bool:
    """Whether `leaf` is a tensor, an ndarray or a NumPy scalar."""
    return isinstance(leaf, Tensor | np.ndarray | np.generic)


def is_numeric(leaf: object) -> bool:
    """Whether `leaf` is an array or a Python number."""
    return is_array(leaf) or isinstance(leaf, int | float | complex)


def kind_of(leaf: object) -> int:
    """Return the kind of tensor that acts as `leaf` does: `ARRAY`, `SCALAR` or `WEAK`."""
    if type(leaf) is Tensor:
        return tensor.ARRAY if leaf._kind == tensor.READ_ONLY else leaf._kind
    if isinstance(leaf, np.generic | int):
        return tensor.SCALAR
    return tensor.WEAK if isinstance(leaf, float | complex) else tensor.ARRAY


def in_place_of(leaf: object, value: Value) -> Tensor:
    """Return a new tensor that holds `value`, and acts as the kind of array that `leaf` is."""
    return tensor.make(Cell(value, SHARED), None, tensor.ARRAY if value.shape else kind_of(leaf))


def differentiable(leaf: object, transform: str) -> Value:
    """Return the value of an argument that `transform` differentiates by.

    It raises unless the argument is a float or complex array or number.
    """
    try:
        t = operands.as_tensor(leaf)
    except UnsupportedError as error:
        raise UnsupportedError(
            f"{transform} cannot differentiate by a {type(leaf).__name__}. {error}"
        ) from None
    if not is_inexact(t.dtype):
        raise TypeError(
            f"{transform} cannot differentiate by an argument of dtype {t.dtype}. Pass floats "
            "(2.0 for 2, or x.astype(float)), or leave the argument out of argnums."
        )
    return views.keep(t)


def unboxed(value: Value, level: Level) -> Value:
    """Return `value` without the box of `level`, or as it is if it has no such box.

    It raises if the value has escaped from some other level that has ended.
    """
    if isinstance(value, Box):
        if not value.level.alive and value.level is not level:
            raise value.level.escaped()
        if value.level is level and isinstance(value, TransformBox):
            return value.inner
    return value


class Aux:
    """The extra results of a function under ``has_aux=True``, without the boxes of `level`."""

    def __init__(self, tree: Tree, level: Level) -> None:
        self.structure: trees.Structure | None
        found, self.structure = ([], None) if tree is None else trees.flatten(tree)
        self.leaves = [
            (True, unboxed(views.keep(leaf), level)) if type(leaf) is Tensor else (False, leaf)
            for leaf in found
        ]

    def __call__(self, deliver: Callable[[Value], Array]) -> Tree:
        """Rebuild the extra results, with each tensor's value passed through `deliver`."""
        found = [deliver(leaf) if is_value else leaf for is_value, leaf in self.leaves]
        return None if self.structure is None else trees.unflatten(self.structure, found)


def split_aux(result: Tree, has_aux: bool, name: str) -> tuple[Tree, Tree]:
    """Return the result of a function given to the transform `name`, and its extras or None."""
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"With has_aux=True, the function given to {name} must return a pair.")
    result, aux = result if has_aux else (result, None)
    return result, aux


def results(result: Tree, has_aux: bool, level: Level) -> tuple[list[Value], trees.Structure, Aux]:
    """Take apart what a function returned under `level`.

    Returns the values of the leaves, still in their boxes; their structure; and the extra results.
    """
    result, aux = split_aux(result, has_aux, level.name)
    returned, structure = trees.flatten(result)
    return [operands.kept(leaf) for leaf in returned], structure, Aux(aux, level)


def deliverer(given: Sequence[object]) -> Callable[[Value], Array]:
    """Return the function that turns a value into a result for the user.

    That gives tensors if `given` holds one. Otherwise it gives ndarrays and NumPy scalars, except
    for a value that is still boxed.
    """
    as_tensors = any(isinstance(leaf, Tensor) for leaf in given)

    def deliver(value: Value) -> Array:
        if as_tensors or isinstance(value, Box):
            trace = current().trace
            return tensor.wrap(
                value if trace is None or isinstance(value, Box) else trace.lift(value)
            )
        return np.array(value, order="C") if value.shape else np.asarray(value)[()]

    return deliver
