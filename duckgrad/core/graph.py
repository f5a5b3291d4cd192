"""A graph: primitive calls in order, which can be replayed on any values or compiled."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from duckgrad.caches import computed_once
from duckgrad.core.primitive import Primitive, Selection
from duckgrad.core.values import Params, Result, Value, bind_any
from duckgrad.dtypes import BOOL, DType, Shape, Spec
from duckgrad.traversal import walk

if TYPE_CHECKING:
    from duckgrad.core.devices import Program

T = TypeVar("T")


class GuardError(Exception):
    """What a graph assumed of its inputs does not hold for these."""


class Var:
    """An array in a graph. Unless it is a `Constant` or a `Call`, it is an input."""

    __slots__ = ("device", "dtype", "shape")
    primitive: Primitive | None = None
    args: Sequence[Var] = ()
    constant: Value | None = None

    def __init__(self, shape: Shape, dtype: DType, device: str = "cpu") -> None:
        self.shape = shape
        self.dtype = dtype
        self.device = device

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Constant(Var):
    """An array whose elements were known when the graph was made."""

    __slots__ = ("constant",)
    constant: Value

    def __init__(self, value: Value, device: str = "cpu") -> None:
        self.shape, self.dtype, self.device = value.shape, value.dtype, device
        self.constant = value


class Call(Var):
    """The result of applying a primitive to other variables."""

    __slots__ = ("args", "params", "primitive")
    primitive: Primitive

    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        device: str,
        primitive: Primitive,
        args: Sequence[Var],
        params: Params | None = None,
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.device = device
        self.primitive = primitive
        self.args = args
        self.params = params or {}

    @property
    def subgraphs(self) -> list[Graph]:
        """The graphs that the call runs, such as the body of a loop."""
        return [self.params[name] for name in self.primitive.graphs]

    @property
    def label(self) -> str:
        """What messages call it."""
        return self.primitive.label(self.params)

    @property
    def is_measured(self) -> bool:
        """Whether its shape was found by running it, and so may differ for other inputs."""
        source = self.args[0].primitive if self.primitive is part else self.primitive
        return source is not None and source.infer is None

    @property
    def effect(self) -> bool:
        """Whether it must run even if nothing uses its result."""
        if self.primitive.effect or self.is_measured:  # a shape is checked even if only counted
            return True
        return bool(self.primitive.graphs) and any(graph.effect for graph in self.subgraphs)

    def with_args(self, args: Sequence[Var]) -> Call:
        """Return the same call on other arguments."""
        return Call(self.shape, self.dtype, self.device, self.primitive, args, self.params)

    def evaluate(self, args: Sequence[Result]) -> Result:
        """Compute the call from the values of its arguments, and check its shape and dtype."""
        out: Result
        if self.primitive is part:
            out = part.value(*args, **self.params)
        else:
            out = bind_any(self.primitive, cast("Sequence[Value]", args), self.params)
        if not isinstance(out, tuple) and (out.shape != self.shape or out.dtype != self.dtype):
            raise GuardError(f"{self.primitive} gave {out.dtype}{list(out.shape)}")
        return out


#: The dtype of the variable that holds all the results of a call with several.
TUPLE = np.dtype(object)
#: ``part(results, index=)``: one of those results. It is only ever in a graph.
part = Primitive("part", lambda results, *, index: results[index])


def parts_of(primitive: Primitive, args: Sequence[Var], params: Params) -> list[Call]:
    """Return a new call on the CPU that has several results, and then the `part` for each."""
    assert primitive.infer is not None
    call, specs = Call((), TUPLE, "cpu", primitive, args, params), primitive.infer(*args, **params)
    return [
        call,
        *(Call(n, dtype, "cpu", part, (call,), {"index": k}) for k, (n, dtype) in enumerate(specs)),
    ]


def _guard(x: Value, *, expected: bytes) -> Value:
    if np.asarray(x).tobytes() != expected:
        raise GuardError("a value that Python read has changed")
    return np.True_


#: ``guard(x, expected=)`` fails the replay unless `x` has the bytes that it had in the trace.
guard = Primitive("guard", _guard, lambda x, *, expected: Spec((), BOOL), effect=True)


@dataclass(eq=False)
class Graph:
    """A function from `inputs` to `outputs`. It never changes, but it caches what it leads to."""

    inputs: Sequence[Var]
    steps: Sequence[Call]  # each after its arguments
    outputs: Sequence[Var]
    program: Program | None = None  # its compiled form, once there is one
    _derived: dict[Hashable, object] = field(default_factory=dict)

    @classmethod
    def pruned(cls, inputs: Sequence[Var], steps: Sequence[Call], outputs: Sequence[Var]) -> Graph:
        """Make a graph of those `steps` that an output needs or that have an effect."""
        live, kept = set(outputs), []
        for call in reversed(steps):
            if call in live or call.effect:
                live.update(call.args)
                kept.append(call)
        return cls(inputs, kept[::-1], outputs)

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what `make` gives, and call it only the first time that `key` is asked for."""
        if key not in self._derived:
            self._derived[key] = make()
        return cast("T", self._derived[key])

    @computed_once
    def effect(self) -> bool:
        """Whether any step must run even if no output is used."""
        return any(call.effect for call in self.steps)

    @computed_once
    def has_unknown_shapes(self) -> bool:
        """Whether the shape of some step is known only by running it."""
        return any(
            call.is_measured or any(graph.has_unknown_shapes for graph in call.subgraphs)
            for call in self.steps
        )

    @computed_once
    def is_on_cpu(self) -> bool:
        """Whether no variable is on a GPU."""
        return all(var.device == "cpu" for var in (*self.inputs, *self.steps, *self.outputs))

    @computed_once
    def quiet(self) -> Graph:
        """The graph without guards and warnings, for a second run on inputs that passed them."""
        live = set(walk(self.outputs))
        return Graph(self.inputs, [call for call in self.steps if call in live], self.outputs)

    def affected(self, chosen: Selection, differentiably: bool) -> tuple[bool, ...]:
        """Say which outputs depend on the chosen inputs: at all, or so as to have a derivative."""

        def find() -> tuple[bool, ...]:
            reached = set(compress(self.inputs, chosen))
            for call in self.steps:
                if not reached.isdisjoint(call.args) and (not differentiably or _has_slope(call)):
                    reached.add(call)
            return tuple(var in reached for var in self.outputs)

        return self.cached(("affected", tuple(chosen), differentiably), find)

    @computed_once
    def _last_uses(self) -> dict[Var, Var | None]:
        uses: dict[Var, Var | None] = {arg: call for call in self.steps for arg in call.args}
        return uses | dict.fromkeys(self.outputs)

    def run(
        self, inputs: Sequence[Value], amend: Callable[[Call, Result], Result] | None = None
    ) -> list[Value]:
        """Replay the calls one by one. The inputs may be boxes of any level.

        `amend` is given each call and its result, and returns the result to go on with.
        """
        values: dict[Var, Result] = dict(zip(self.inputs, inputs, strict=True))
        last_uses = self._last_uses

        def value_of(var: Var) -> Result:
            return values[var] if var.constant is None else var.constant

        for call in self.steps:
            found = call.evaluate([value_of(arg) for arg in call.args])
            values[call] = found if amend is None else amend(call, found)
            for arg in call.args:
                if last_uses[arg] is call:
                    values.pop(arg, None)
        return cast("list[Value]", [value_of(var) for var in self.outputs])


def _has_slope(call: Call) -> bool:
    """Whether a derivative can pass through `call`."""
    primitive = call.primitive
    has_rule = primitive is part or primitive.vjp is not None or primitive.jvp is not None
    return has_rule and call.dtype.kind in "fcO"
