"""Elementwise primitives, each of which becomes an expression of its arguments."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from duckgrad.compiler.builder import Builder, uniform
from duckgrad.compiler.elements import Bounds, Elements, Index
from duckgrad.compiler.lowerings.base import Form, Lowering, others_are_zero
from duckgrad.compiler.statements import Statements
from duckgrad.core.elementwise import Elementwise
from duckgrad.core.graph import Call, Var
from duckgrad.core.primitive import Primitive
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.dtypes import DType
from duckgrad.kernels import complexes, expressions, ir
from duckgrad.kernels.expressions import Expr
from duckgrad.traversal import walk

_OPERATIONS = expressions.ARITHMETIC | expressions.PREDICATES | expressions.LIBRARY | {"times"}


class Map(Lowering):
    """An `Elementwise` primitive: its `kernel`, or else the IR's operation of the same name."""

    def expression(self, primitive: Primitive, dtype: DType, args: Sequence[Expr]) -> Expr | None:
        """Return one element of the result from those of the arguments, if the IR can say it."""
        if any(arg.dtype != args[0].dtype for arg in args):
            return None
        if args[0].dtype.kind == "c":
            is_known = primitive.name in complexes.COMPLEX or primitive.name in complexes.REAL
            if primitive.name == "times":
                return expressions.apply("times", *args)
            return expressions.make(primitive.name, tuple(args), dtype) if is_known else None
        if isinstance(primitive, Elementwise) and primitive.kernel is not None:
            found: Expr | None = primitive.kernel(*args)
            return found
        return expressions.apply(primitive.name, *args) if primitive.name in _OPERATIONS else None

    def _cost(self, call: Call) -> int | None:
        operands = tuple([(arg.dtype, uniform(arg)) for arg in call.args])
        return _probed_cost(self, call.primitive, call.dtype, operands)

    def form(self, call: Call) -> Form:
        return Form.OPAQUE if self._cost(call) is None else Form.MAP

    def cost(self, call: Call) -> int:
        return self._cost(call) or 0

    def element(self, at: Elements, call: Call, index: Index, bounds: Bounds) -> Expr:
        args = [at.at(arg, at.broadcast(arg.shape, index), bounds) for arg in call.args]
        found = self.expression(call.primitive, call.dtype, args)
        assert found is not None
        return found


@lru_cache(maxsize=4096)
def _probed_cost(
    lowering: Map,
    primitive: Primitive,
    dtype: DType,
    operands: tuple[tuple[DType, np.generic | None], ...],
) -> int | None:
    """Build the expression on stand-in operands, and return its cost; None if there is none."""
    args = [
        ir.load(ir.Buffer(1, kind), ir.Address(0, ()))
        if value is None
        else expressions.constant(value, kind)
        for kind, value in operands
    ]
    found = lowering.expression(primitive, dtype, args)
    return None if found is None else ir.cost(walk([found], args))


class Cast(Map):
    """A conversion to another dtype."""

    def expression(self, primitive: Primitive, dtype: DType, args: Sequence[Expr]) -> Expr:
        return expressions.cast(args[0], dtype)


class Select(Map):
    """A choice between two values by a condition, as in `np.where`."""

    def expression(self, primitive: Primitive, dtype: DType, args: Sequence[Expr]) -> Expr:
        return expressions.where(*args)

    def is_linear(self, call: Call, chosen: Sequence[int]) -> bool:
        return 0 not in chosen and others_are_zero(call.args, (0, *chosen))


class Additive(Map):
    """A sum, a difference or a negation."""

    def is_linear(self, call: Call, chosen: Sequence[int]) -> bool:
        return others_are_zero(call.args, chosen)


class Multiply(Map):
    """IEEE's product, in which a factor of zero must not be moved past a NaN."""

    def is_linear(self, call: Call, chosen: Sequence[int]) -> bool:
        return len(chosen) == 1 and uniform(call.args[1 - chosen[0]]) is not None


class Over(Map):
    """The quotient in which zero wins."""

    def is_linear(self, call: Call, chosen: Sequence[int]) -> bool:
        return list(chosen) == [0]


class Times(Map):
    """The product in which zero wins."""

    def is_linear(self, call: Call, chosen: Sequence[int]) -> bool:
        return len(chosen) == 1


class Power(Map):
    """Raises its first argument to the power of its second."""

    wants_known_operand = True  # a small whole exponent makes it a product


class SquaredRoot(Map):
    """The square of a root, whose other operands matter only to its derivative."""

    def simplified(self, builder: Builder, call: Call, args: Sequence[Var]) -> Var:
        return builder.call(UFUNCS[np.square], args[-1])


class WrapIndex(Lowering):
    """Makes indices non-negative, and checks that they are in range."""

    checks = True

    def form(self, call: Call) -> Form:
        return Form.MAP if call.params["size"] else Form.OPAQUE

    def element(self, at: Elements, call: Call, index: Index, bounds: Bounds) -> Expr:
        given = at.at(call.args[0], at.broadcast(call.shape, index), bounds)
        position = expressions.cast(given, call.dtype)
        return expressions.where(position < 0, position + call.params["size"], position)

    def failure(self, out: Statements, at: Elements, call: Call) -> Expr:
        (x,), size = call.args, int(call.params["size"])
        position = expressions.cast(at.at(x, at.index), call.dtype)
        return (position < (0 if x.dtype.kind == "u" else -size)) | (position >= size)

    def error(self, call: Call) -> Exception:
        axis, size = call.params["axis"], call.params["size"]
        return IndexError(f"an index is out of bounds for axis {axis} with size {size}")
