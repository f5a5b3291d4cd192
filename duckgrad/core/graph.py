"""A staged program: primitive calls in order, which can be replayed on any values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from duckgrad.core.levels import Params, Value, bind
from duckgrad.core.primitive import Primitive
from duckgrad.dtypes import DType, Shape
from duckgrad.kernels.traversal import walk


class GuardError(Exception):
    """What a graph assumed of its inputs does not hold for these."""


class Var:
    """An input or a constant if it has no primitive, or else the result of one call."""

    __slots__ = ("args", "constant", "device", "dtype", "params", "primitive", "shape")

    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        device: str = "cpu",
        primitive: Primitive | None = None,
        args: Sequence[Var] = (),
        params: Params | None = None,
        constant: Value = None,
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.device = device
        self.primitive = primitive
        self.args = args
        self.params = params or {}
        self.constant = constant

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


#: The dtype of the variable that holds all the results of a call with several.
TUPLE = np.dtype(object)
#: One of those results. It is only ever in a graph.
part = Primitive("part", lambda results, *, index: results[index])


def evaluate(var: Var, args: Sequence[Value]) -> Value:
    """The value of `var`, given those of its arguments."""
    primitive: Any = var.primitive
    out = args[0][var.params["index"]] if primitive is part else bind(primitive, args, var.params)
    if not primitive.multiple and (out.shape != var.shape or out.dtype != var.dtype):
        raise GuardError(f"{primitive} gave {out.dtype}{list(out.shape)}")
    return out


@dataclass(eq=False)
class Graph:
    inputs: Sequence[Var]
    steps: Sequence[Var]  # the calls that the outputs or a side effect need, as they were made
    outputs: Sequence[Var]
    derived: dict[Any, Any] = field(default_factory=dict)  # its compiled form and derivatives

    @classmethod
    def pruned(cls, inputs: Sequence[Var], steps: Sequence[Var], outputs: Sequence[Var]) -> Graph:
        live, kept = set(outputs), []
        for var in reversed(steps):
            if var in live or has_effect(var):
                live.update(var.args)
                kept.append(var)
        return cls(inputs, kept[::-1], outputs)

    @cached_property
    def effect(self) -> bool:
        return any(map(has_effect, self.steps))

    @cached_property
    def has_unknown_shapes(self) -> bool:
        """Whether the shape of some step is known only by running it."""
        return any(
            var.params["graph"].has_unknown_shapes if "graph" in var.params else _is_measured(var)
            for var in self.steps
        )

    @cached_property
    def quiet(self) -> Graph:
        """Without the guards and warnings, for a second run on inputs that have passed them."""
        live = set(walk(self.outputs))
        return Graph(self.inputs, [var for var in self.steps if var in live], self.outputs)

    def affected(self, flags: Sequence[bool], differentiably: bool) -> tuple[bool, ...]:
        """Which outputs depend on the flagged inputs: at all, or so as to have a derivative."""
        key = "affected", tuple(flags), differentiably
        if key not in self.derived:
            reached = set(compress(self.inputs, flags))
            for var in self.steps:
                if not reached.isdisjoint(var.args) and (not differentiably or _is_smooth(var)):
                    reached.add(var)
            self.derived[key] = tuple(var in reached for var in self.outputs)
        found: tuple[bool, ...] = self.derived[key]
        return found

    @cached_property
    def _last_uses(self) -> dict[Var, Var | None]:
        uses: dict[Var, Var | None] = {arg: var for var in self.steps for arg in var.args}
        return uses | dict.fromkeys(self.outputs)

    def run(self, inputs: Sequence[Value]) -> list[Value]:
        """Replay the calls one by one. The inputs may be boxes of any level."""
        values = dict(zip(self.inputs, inputs, strict=True))
        last_uses = self._last_uses
        for var in self.steps:
            values[var] = evaluate(var, [values.get(arg, arg.constant) for arg in var.args])
            for arg in var.args:
                if last_uses[arg] is var:
                    values.pop(arg, None)
        return [values.get(var, var.constant) for var in self.outputs]


def _is_smooth(var: Var) -> bool:
    primitive: Any = var.primitive
    has_rule = primitive is part or primitive.vjp is not None or primitive.jvp is not None
    return has_rule and var.dtype.kind in "fcO"


def _is_measured(var: Var) -> bool:
    primitive: Any = var.args[0].primitive if var.primitive is part else var.primitive
    return primitive.infer is None


def has_effect(var: Var) -> bool:
    if _is_measured(var):  # a shape that depends on data is checked even if it is only counted
        return True
    inner = var.params.get("graph")
    return var.primitive.effect or (inner is not None and inner.effect)  # type: ignore[union-attr]
