"""A primitive: one operation with its value, derivatives and batching rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from duckgrad.core import dispatch, regions
from duckgrad.core.levels import Array, Params, Value
from duckgrad.dtypes import Spec

Rule: TypeAlias = Callable[..., Any]
Flags: TypeAlias = Sequence[bool]

PRIMITIVES: dict[str, Primitive] = {}


@dataclass(eq=False, repr=False)
class Primitive:
    """An operation that the levels know. Calling it takes tensors, ndarrays and keywords.

    Rules are written with ``np.*`` calls and primitives, since they run on ndarrays or on
    tensors. Each ends with the parameters ``*args, **params`` of the call:

    value(...)
        The result on ndarrays. It neither changes nor aliases them.
    infer(...)
        The result's `Spec` from the arguments' shapes and dtypes. Without it a trace computes
        the value, and guards its shape.
    jvp(tangents, out, ...)
        The result's tangent. A tangent is None for a constant argument.
    vjp(g, wanted, out, ...)
        A cotangent for each argument; it may be None where `wanted` is false. The tape sums
        broadcast axes and casts. For complex values it is the conjugate transpose of `jvp`.
    batch(batched, ...)
        The result with a leading batch axis, which the arguments flagged in `batched` have too.

    With `multiple`, the result, its tangent, `g` and the specs are sequences, and a cotangent
    that is zero is None. With no `vjp`, the result carries no derivative.
    """

    name: str
    value: Rule
    infer: Rule | None = None
    jvp: Rule | None = None
    vjp: Rule | None = None
    batch: Rule | None = None
    keeps: bool = True  # the rules read elements of the arguments, not only their specs
    keeps_result: bool = True
    multiple: bool = False
    effect: bool = False  # runs for its side effect, so a compiler must not drop it

    def __post_init__(self) -> None:
        PRIMITIVES[self.name] = self

    def __call__(self, *args: Any, **params: Any) -> Array:
        return dispatch.apply(self, args, params)

    def __repr__(self) -> str:
        return self.name

    def save(self, args: Sequence[Value], out: Value, wanted: Flags) -> tuple[Any, Value]:
        """What the tape holds of a call until the backward pass."""
        saved = args if self.keeps else [Spec(arg.shape, arg.dtype) for arg in args]
        return saved, out if self.keeps_result else None


class Patch(NamedTuple):
    """A cotangent that is zero outside a region, so that adding it costs only that region."""

    write: Primitive  # `update` or `scatter`
    operands: tuple[Array, ...]
    params: Params


def linear(
    name: str,
    value: Rule,
    *,
    transpose: Rule,
    batch: Rule,
    infer: Rule | None = None,
    operands: int | None = None,
) -> Primitive:
    """Declare a primitive that is linear in its first `operands` arguments together (default all).

    ``transpose(g, *args, **params)`` gives the cotangents, or the cotangent if there is only
    one. It sees the linear arguments as specs.
    """

    def jvp(tangents: Sequence[Array], out: Array, *args: Array, **params: Any) -> Array:
        like = next(t for t in tangents if t is not None)
        filled = [
            regions.zeros(arg, like) if t is None else t
            for t, arg in zip(tangents[:operands], args)
        ]
        return primitive(*filled, *args[len(filled) :], **params)

    def vjp(g: Array, wanted: Flags, out: Array, *args: Array, **params: Any) -> Any:
        found = transpose(g, *args, **params)
        return found if type(found) in (tuple, list) else (found,)

    primitive = _Linear(name, value, infer, jvp, vjp, batch, False, False, operands=operands)
    return primitive


@dataclass(eq=False, repr=False)
class _Linear(Primitive):
    operands: int | None = None

    def save(self, args: Sequence[Value], out: Value, wanted: Flags) -> tuple[Any, Value]:
        specs = [Spec(arg.shape, arg.dtype) for arg in args[: self.operands]]
        return (*specs, *args[len(specs) :]), None


def same_spec(x: Array, *_: Array, **__: Any) -> Spec:
    """The `infer` rule of a result that is shaped and typed like the first argument."""
    return Spec(x.shape, x.dtype)


def with_batch(batched: Flags, args: Sequence[Array]) -> list[Array]:
    """The arguments of a batching rule, with the batch axis broadcast onto those that lack it."""
    size = next(arg.shape[0] for arg, has in zip(args, batched) if has)
    return [a if has else np.broadcast_to(a, (size, *a.shape)) for a, has in zip(args, batched)]


def aligned(batched: Flags, args: Sequence[Array]) -> list[Array]:
    """The arguments of a batching rule, with axes of length one so that they broadcast."""
    rank = max(arg.ndim - has for arg, has in zip(args, batched))
    return [
        arg[(slice(None),) + (None,) * (rank + 1 - arg.ndim)] if has and arg.ndim <= rank else arg
        for arg, has in zip(args, batched)
    ]
