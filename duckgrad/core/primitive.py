"""A primitive: one operation with its value, derivatives and batching rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, Params, Result, Value, bind_any
from duckgrad.dtypes import Shaped, Spec

#: One of the functions that define a primitive.
Rule: TypeAlias = Callable[..., Array]
#: One boolean for each argument or result, which says whether it is meant.
Selection: TypeAlias = Sequence[bool]
#: What the tape holds of one argument: its value, only its shape and dtype, or nothing.
Saved: TypeAlias = Value | Spec | None


@dataclass(eq=False, repr=False)
class Primitive:
    """An operation that every level knows. Calling it takes tensors, ndarrays and keywords.

    Rules are written with ``np.*`` calls and primitives, since they run on ndarrays or on
    tensors. Each ends with the parameters ``*args, **params`` of the call:

    value(...)
        The result on ndarrays. It changes none of them, unless the primitive `writes`.
    infer(...)
        The result's `Spec` from the arguments' shapes and dtypes. Without it a trace computes
        the value, and guards its shape.
    jvp(tangents, out, ...)
        The result's tangent. A tangent is None for a constant argument.
    vjp(g, wanted, out, ...)
        A cotangent for each argument; it may be None where `wanted` is false. The tape sums
        broadcast axes and casts. For complex values it is the conjugate transpose of `jvp`.
    batch(batched, ...)
        The result with a leading batch axis, which the arguments chosen by `batched` have too.

    With `multiple`, the result, its tangent, `g` and the specs are sequences, and a cotangent
    that is zero is None. With no `vjp`, the result carries no derivative.
    """

    name: str
    value: Rule
    infer: Rule | None = None
    jvp: Rule | None = None
    vjp: Rule | None = None
    batch: Rule | None = None
    _: KW_ONLY
    keeps: bool = True  # the rules read elements of the arguments, not only their specs
    keeps_result: bool = True  # the rules read `out`
    multiple: bool = False  # it has several results
    effect: bool = False  # it may warn or raise, so a compiler must not drop it
    keeps_shapes: bool = False  # it has no `infer`, but its shapes hardly ever depend on data
    reduces: bool = False  # over `axes`, and a kernel for it can cause no error but a sum's
    aliases: bool = False  # the result may share the memory of the first argument
    writes: bool = False  # the result is the first argument with a part changed; see `in_place`
    #: Its `vjp` is given `totals=`, a function that hands over the cotangent which an argument,
    #: by position, has so far, or None. The rule then gives the sum for that argument.
    accumulates: bool = False
    #: ``moving(wanted, **params)`` says which of several results have a derivative, if not all.
    moving: Callable[..., Selection] | None = None
    #: ``splitting(*out)`` is for one with eigenvalues among its results. It gives their position,
    #: a mask that says if any are repeated, and a tangent that moves them apart. `vjp` then takes
    #: `rates=`; see `duckgrad.levels.splitting`.
    splitting: Rule | None = None
    graphs: tuple[str, ...] = ()  # the parameters that hold a graph
    named_by: str | None = None  # the parameter that names a call better than `name` does

    def __call__(self, *args: Array, **params: Any) -> Array:
        for arg in args:
            if type(arg) is Tensor:
                return arg._apply(self, args, params)
        return bind_any(self, args, params)

    def __repr__(self) -> str:
        return self.name

    def label(self, params: Params) -> str:
        """Return what messages call this primitive when it is given `params`."""
        return self.name if self.named_by is None else str(params[self.named_by])

    def in_place(self, params: Params, allowed: bool) -> Params:
        """Return `params`, saying whether a write may reuse the memory of its first argument.

        The parameters of a primitive that does not write are returned as they are.
        """
        return {**params, "inplace": allowed} if self.writes else params

    def save(
        self, args: Sequence[Value], out: Result, wanted: Selection
    ) -> tuple[Sequence[Saved], Result | None]:
        """Return what the tape must hold of a call's arguments and result, for `vjp`."""
        saved = args if self.keeps else [Spec(arg.shape, arg.dtype) for arg in args]
        return saved, out if self.keeps_result else None


class Patch(NamedTuple):
    """A cotangent that is zero outside a region, so that adding it costs only that region."""

    write: Primitive  # `update` or `scatter`
    operands: tuple[Array, ...]
    params: Params


@dataclass(eq=False, repr=False)
class _Linear(Primitive):
    operands: int | None = None

    def save(
        self, args: Sequence[Value], out: Result, wanted: Selection
    ) -> tuple[Sequence[Saved], None]:
        specs = [Spec(arg.shape, arg.dtype) for arg in args[: self.operands]]
        return (*specs, *args[len(specs) :]), None


def linear(
    name: str,
    value: Rule,
    *,
    transpose: Rule,
    batch: Rule,
    infer: Rule | None = None,
    operands: int | None = None,
    aliases: bool = False,
) -> Primitive:
    """Declare a primitive that is linear in its first `operands` arguments together (default all).

    ``transpose(g, *args, **params)`` gives the cotangents, or the cotangent if there is only
    one. It sees the linear arguments as specs.
    """

    def jvp(tangents: Sequence[Array], out: Array, *args: Array, **params: Any) -> Array:
        like = next(t for t in tangents if t is not None)
        given = [
            np.broadcast_to(np.zeros_like(like, arg.dtype, shape=()), arg.shape) if t is None else t
            for t, arg in zip(tangents[:operands], args)
        ]
        return primitive(*given, *args[len(given) :], **params)

    def vjp(g: Array, wanted: Selection, out: Array, *args: Array, **params: Any) -> Array:
        found = transpose(g, *args, **params)
        return found if type(found) in (tuple, list) else (found,)

    rules = value, infer, jvp, vjp, batch
    primitive = _Linear(
        name, *rules, keeps=False, keeps_result=False, aliases=aliases, operands=operands
    )
    return primitive


def same_spec(x: Shaped, *_: Shaped, **__: object) -> Spec:
    """The `infer` rule of a result that is shaped and typed like the first argument."""
    return Spec(x.shape, x.dtype)


def with_batch(batched: Selection, args: Sequence[Array]) -> list[Array]:
    """Broadcast the batch axis onto those arguments of a batching rule that lack it."""
    size = next(arg.shape[0] for arg, has in zip(args, batched) if has)
    return [a if has else np.broadcast_to(a, (size, *a.shape)) for a, has in zip(args, batched)]


def aligned(batched: Selection, args: Sequence[Array]) -> list[Array]:
    """Insert axes of length one after the batch axis, so that a rule's arguments broadcast."""
    rank = max(arg.ndim - has for arg, has in zip(args, batched))
    return [
        arg[(slice(None),) + (None,) * (rank + 1 - arg.ndim)] if has and arg.ndim <= rank else arg
        for arg, has in zip(args, batched)
    ]
