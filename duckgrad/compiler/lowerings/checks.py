"""Primitives that compute nothing and only test their argument."""

import numpy as np

from duckgrad.compiler.builder import uniform
from duckgrad.compiler.elements import Elements
from duckgrad.compiler.lowerings.base import Form, Lowering, Outcome
from duckgrad.compiler.statements import Statements
from duckgrad.core.graph import Call, Constant
from duckgrad.core.primitive import Primitive
from duckgrad.core.values import HostArray
from duckgrad.dtypes import BOOL, Spec
from duckgrad.kernels.expressions import Expr, bitcast, cast


class AssumptionError(Exception):
    """A rewritten program does not suit its inputs."""


def _assume(holds: HostArray) -> HostArray:
    if not np.all(holds):
        raise AssumptionError
    return np.True_


#: ``assume(holds)``: a pass has rewritten the graph in a way that is right only if `holds`.
assume = Primitive("assume", _assume, lambda holds: Spec((), BOOL), effect=True)


class _Check(Lowering):
    """A primitive that has no value, and whose statement only raises a flag."""

    checks = only_checks = True

    def form(self, call: Call) -> Form:
        return Form.CHECK


class Assume(_Check):
    """Fails if any element of its argument is false."""

    def failure(self, out: Statements, at: Elements, call: Call) -> Expr:
        return ~at.at(call.args[0], at.index)


class Alert(_Check):
    """Fails if any element of its argument is true."""

    def failure(self, out: Statements, at: Elements, call: Call) -> Expr:
        return cast(at.at(call.args[0], at.index), BOOL)

    def outcome(self, call: Call) -> Outcome:
        return Outcome.WARN if issubclass(call.params["category"], Warning) else Outcome.REPLAY

    def error(self, call: Call) -> Exception:
        error: Exception = call.params["category"](call.params["message"])
        return error


class Guard(_Check):
    """Compares bits, so that a NaN equals itself and -0 does not equal 0."""

    def form(self, call: Call) -> Form:
        return Form.OPAQUE if call.args[0].dtype.kind == "c" else Form.CHECK

    def failure(self, out: Statements, at: Elements, call: Call) -> Expr:
        (x,) = call.args
        value = at.at(x, at.index)
        bits = np.dtype(f"u{x.dtype.itemsize}") if x.dtype.kind == "f" else x.dtype
        expected = Constant(np.frombuffer(call.params["expected"], bits).reshape(x.shape))
        if uniform(expected) is None:
            out.locate(expected)
        return (value if bits == x.dtype else bitcast(value, bits)).ne(at.at(expected, at.index))

    def outcome(self, call: Call) -> Outcome:
        return Outcome.RETRACE
