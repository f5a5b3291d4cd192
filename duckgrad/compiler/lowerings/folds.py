"""Primitives that combine many values into each element: reductions and matrix products."""

from collections.abc import Sequence

import numpy as np

from duckgrad.compiler.builder import Builder
from duckgrad.compiler.elements import Elements
from duckgrad.compiler.lowerings.base import Form, Lowering
from duckgrad.compiler.statements import Statements
from duckgrad.core.graph import Call, Var
from duckgrad.dtypes import Shape
from duckgrad.geometry import contiguous
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import Expr, apply, cast
from duckgrad.kernels.ir import Store
from duckgrad.primitives.reductions import reduced_shape


class Reduction(Lowering):
    """Combines its argument over some axes with the IR's operation `combine`."""

    def __init__(self, combine: str) -> None:
        self.combine = combine

    def form(self, call: Call) -> Form:
        return Form.REDUCE if call.dtype.kind != "c" or self.combine == "add" else Form.OPAQUE

    def domain(self, call: Call) -> Shape:
        return call.args[0].shape

    def axes(self, call: Call) -> tuple[int, ...]:
        """Return the axes of the domain that are combined."""
        return tuple(call.params["axes"])

    def term(self, at: Elements, call: Call) -> Expr:
        """Return what one point of the domain contributes."""
        return cast(at.at(call.args[0], at.index), call.dtype)

    def lower(self, out: Statements, call: Call) -> None:
        domain = self.domain(call)
        kept = reduced_shape(domain, self.axes(call))
        at = out.elements(kept if 0 in domain else domain)
        value = ir.identity(self.combine, call.dtype) if 0 in domain else self.term(at, call)
        address = at.address(contiguous(kept), at.broadcast(kept, at.index))
        combine = None if all(address.strides) else self.combine
        out.add(at, Store(out.allocate(call).buffer, address, value, combine))


class Sum(Reduction):
    """A sum over some axes, from which a shared factor may be taken out."""

    is_sum = True

    def __init__(self) -> None:
        super().__init__("add")


class MatrixProduct(Reduction):
    """A thin product is a reduction, which fuses. Any other is left to the backend's routine."""

    is_product = True

    def __init__(self) -> None:
        super().__init__("add")

    def simplified(self, builder: Builder, call: Call, args: Sequence[Var]) -> Var:
        """Drop a factor that is the identity, as the directions of a Jacobian are at first.

        Only under the zero rule is that exact: otherwise a NaN would spread along its row.
        """
        for factor, other in (args, args[::-1]):
            matrix, n = factor.constant, factor.shape[-1]
            suits = (
                call.params["zero_wins"] and factor.shape == (n, n) and other.shape == call.shape
            )
            if suits and type(matrix) is np.ndarray and np.count_nonzero(matrix) == n:
                return other if np.all(matrix.diagonal() == 1) else builder.like(call, args)
        return builder.like(call, args)

    def form(self, call: Call) -> Form:
        a, b = call.args
        low, middle, high = sorted((*a.shape[-2:], b.shape[-1]))
        is_thin = low <= 1 or low * middle <= 16 or low * middle * high <= 512
        return Form.REDUCE if is_thin else Form.OPAQUE

    def domain(self, call: Call) -> Shape:
        return (*call.shape, call.args[0].shape[-1])

    def axes(self, call: Call) -> tuple[int, ...]:
        return (call.ndim,)

    def term(self, at: Elements, call: Call) -> Expr:
        *stack, row, column, inner = at.index
        a, b = (
            at.at(arg, at.broadcast(arg.shape, (*stack, *index)))
            for arg, index in zip(call.args, ((row, inner), (inner, column)))
        )
        value = apply("times" if call.params["zero_wins"] else "multiply", a, b)
        return value + 0 if call.args[0].shape[-1] == 1 else value  # as a sum, which is never -0
