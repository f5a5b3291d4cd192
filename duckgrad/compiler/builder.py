"""Building the graph that a pass gives, without repeating a call."""

from collections.abc import Hashable, Sequence

import numpy as np

from duckgrad.core.graph import Call, Constant, Graph, Var, parts_of
from duckgrad.core.primitive import Primitive


def uniform(var: Var) -> np.generic | None:
    """Return the one number that fills a constant, or None if `var` is not such a constant."""
    value = var.constant
    if isinstance(value, np.generic):
        return value
    if type(value) is np.ndarray and value.size and (value.size == 1 or not any(value.strides)):
        first: np.generic = value.flat[0]
        return first
    return None


class Builder:
    """Collects the steps of a graph. A call that repeats an earlier one gives that one back."""

    def __init__(self) -> None:
        self.steps: list[Call] = []
        self._calls: dict[Hashable, Call] = {}
        self._constants: dict[Hashable, Var] = {}

    def constant(self, var: Var) -> Var:
        """Return `var`, or an equal constant that came earlier if one number fills both."""
        if (value := uniform(var)) is None:
            return var
        return self._constants.setdefault((var.shape, var.dtype, value.tobytes()), var)

    def scalar(self, value: float, like: Var) -> Var:
        """Return a constant scalar with the dtype and device of `like`."""
        return self.constant(Constant(like.dtype.type(value), like.device))

    def call(self, primitive: Primitive, *args: Var, **params: object) -> Call:
        """Add a call of a primitive that has an `infer` rule."""
        assert primitive.infer is not None
        shape, dtype = primitive.infer(*args, **params)
        device = next((arg.device for arg in args if arg.constant is None), args[0].device)
        return self.add(Call(shape, dtype, device, primitive, args, params))

    def parts(self, primitive: Primitive, *args: Var, **params: object) -> list[Var]:
        """Add a call on the CPU that has several results, and return those."""
        call, *parts = parts_of(primitive, args, params)
        call = self.add(call)
        return [self.like(each, [call]) for each in parts]

    def like(self, call: Call, args: Sequence[Var]) -> Call:
        """Add a call like `call`, on other arguments."""
        return self.add(call.with_args(args))

    def inlined(self, graph: Graph, args: Sequence[Var]) -> list[Var]:
        """Add the steps of `graph` on these arguments, and return its outputs."""
        new = dict(zip(graph.inputs, args, strict=True))
        for call in graph.steps:
            new[call] = self.like(call, [new.get(arg, arg) for arg in call.args])
        return [new.get(var, var) for var in graph.outputs]

    def add(self, call: Call) -> Call:
        """Add `call` and return it, or return the equal call that was added before."""
        key = (call.primitive, *call.args, *call.params.items())
        try:
            known = self._calls.setdefault(key, call)
        except TypeError:  # a parameter with no hash
            known = call
        if known is call:
            self.steps.append(call)
        return known
