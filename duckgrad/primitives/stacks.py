"""What the primitives on stacks of matrices share."""

from typing import Any

import numpy as np

from duckgrad.core.primitive import Primitive, Rule, Selection, aligned
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec


class Stackwise(Primitive):
    """A primitive that treats each member of a stack of matrices by itself."""


def stackwise(
    name: str,
    value: Rule,
    infer: Rule | None,
    jvp: Rule,
    vjp: Rule,
    keeps: bool = True,
    keeps_result: bool = True,
    multiple: bool = False,
    raises: bool = False,
) -> Primitive:
    """Declare a primitive that broadcasts over all but the last two axes of its arguments.

    One that `raises` for some matrices is kept in a graph even if nothing uses its result.
    """

    def batch(batched: Selection, *args: Array, **params: Any) -> Array:
        return primitive(*aligned(batched, args), **params)

    primitive = Stackwise(
        name,
        value,
        infer,
        jvp,
        vjp,
        batch,
        keeps=keeps,
        keeps_result=keeps_result,
        multiple=multiple,
        effect=raises,
    )
    return primitive


def broadcast_spec(*args: Array, **_: Any) -> Spec:
    """The `infer` rule of a stack of matrices like those of the last argument."""
    stack = np.broadcast_shapes(*(arg.shape[:-2] for arg in args))
    return Spec((*stack, *args[-1].shape[-2:]), args[-1].dtype)


def on_diagonal(n: int) -> Any:
    return np.eye(n, dtype=bool)


def diagonal_of(a: Array) -> Array:
    return np.diagonal(a, axis1=-2, axis2=-1)


def sum_of_terms(*terms: Array) -> Array:
    """The sum of the terms that are not None, or None."""
    first, *rest = [term for term in terms if term is not None] or [None]
    return sum(rest, first)


def handed(*args: Any) -> Any:
    """The value of a primitive that is handed its result, as its last argument."""
    return np.broadcast_to(args[-1], broadcast_spec(*args).shape).copy()
