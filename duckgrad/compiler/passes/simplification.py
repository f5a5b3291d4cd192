"""Simplifying a graph that will not be differentiated again."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core import elementwise, regions
from duckgrad.core.dispatch import SQUARED
from duckgrad.core.graph import Graph, Var
from duckgrad.core.primitive import Primitive
from duckgrad.core.ufuncs import UFUNCS
from duckgrad.geometry import contiguous
from duckgrad.primitives.products import matmul

_SQUARES = frozenset(SQUARED.values())


def uniform(var: Var) -> Any:
    """The one value of all the elements of a constant, or None if it is not such a constant."""
    value = var.constant
    if isinstance(value, np.generic):
        return value
    if type(value) is np.ndarray and value.size and (value.size == 1 or not any(value.strides)):
        return value.flat[0]
    return None


class Builder:
    """Appends calls to a graph, giving an earlier one back where it is the same."""

    def __init__(self) -> None:
        self.steps: list[Var] = []
        self._known: dict[Any, Var] = {}

    def constant(self, var: Var) -> Var:
        if (value := uniform(var)) is None:
            return var
        return self._known.setdefault((var.shape, var.dtype, value.tobytes()), var)

    def scalar(self, value: Any, like: Var) -> Var:
        return self.constant(Var((), like.dtype, like.device, constant=like.dtype.type(value)))

    def call(self, primitive: Primitive, *args: Var, **params: Any) -> Var:
        shape, dtype = primitive.infer(*args, **params)  # type: ignore[misc]
        device = next((arg.device for arg in args if arg.constant is None), args[0].device)
        return self.add(Var(shape, dtype, device, primitive, args, params))

    def like(self, var: Var, args: Sequence[Var]) -> Var:
        return self.add(Var(var.shape, var.dtype, var.device, var.primitive, args, var.params))

    def add(self, var: Var) -> Var:
        key = (var.primitive, *var.args, *var.params.items())
        try:
            known = self._known.setdefault(key, var)
        except TypeError:  # a parameter with no hash
            known = var
        if known is var:
            self.steps.append(var)
        return known


def simplified(graph: Graph) -> Graph:
    """The graph with no copies, no marks for derivatives and no repeated work."""
    builder = Builder()
    new: dict[Var, Var] = {}

    def renamed(var: Var) -> Var:
        return new.get(var) or builder.constant(var)

    for var in graph.steps:
        args = [renamed(arg) for arg in var.args]
        if var.primitive is regions.copy or var.primitive is elementwise.constant:
            new[var] = args[0]
        elif var.primitive is regions.view or var.primitive is regions.pick:
            new[var] = _view(builder, args[0], var)
        elif var.primitive is matmul and (other := _beside_identity(var, args)) is not None:
            new[var] = other
        elif var.primitive in _SQUARES:
            new[var] = builder.call(UFUNCS[np.square], args[-1])
        else:
            new[var] = builder.like(var, args)
    return Graph.pruned(graph.inputs, builder.steps, [renamed(var) for var in graph.outputs])


def _beside_identity(var: Var, args: Sequence[Var]) -> Var | None:
    """The other factor, if one is the identity, as the directions of a Jacobian are at first.

    Only under the zero rule is that exact: otherwise a NaN would spread along its row.
    """
    for factor, other in (args, args[::-1]):
        matrix, n = factor.constant, factor.shape[-1]
        suits = var.params["zero_wins"] and factor.shape == (n, n) and other.shape == var.shape
        if suits and type(matrix) is np.ndarray and np.count_nonzero(matrix) == n:
            return other if np.all(matrix.diagonal() == 1) else None
    return None


def _view(builder: Builder, base: Var, var: Var) -> Var:
    region = var.params["region"]
    if base.primitive is regions.view and (inner := base.params["region"]).is_contiguous:
        base, region = base.args[0], region._replace(offset=region.offset + inner.offset)
    if region.shape == base.shape and region.is_contiguous:
        return base
    if region.is_contiguous:  # the strides of axes of length one mean nothing
        region = contiguous(region.shape)._replace(offset=region.offset)
    viewed = Var(var.shape, var.dtype, var.device, regions.view, (base,), {"region": region})
    return builder.add(viewed)
