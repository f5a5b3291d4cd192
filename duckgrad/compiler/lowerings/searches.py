"""Searching a sorted array, as an expression."""

from duckgrad.compiler.builder import uniform
from duckgrad.compiler.elements import Bounds, Elements, Index
from duckgrad.compiler.lowerings.base import Form, Lowering
from duckgrad.core.graph import Call
from duckgrad.dtypes import INT64
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import Expr, apply, constant, where


def _precedes(x: Expr, y: Expr) -> Expr:
    """Test ``x < y`` in NumPy's order, which puts NaN after every number."""
    return (x < y) | (apply("isnan", y) & ~apply("isnan", x))


class SearchSorted(Lowering):
    """A bisection with a fixed number of steps, and no branch."""

    def form(self, call: Call) -> Form:
        a, v = call.args
        suits = a.ndim == 1 and a.size and a.dtype == v.dtype and a.dtype.kind in "iuf"
        return Form.GATHER if suits else Form.OPAQUE

    def cost(self, call: Call) -> int:
        return 10 * call.args[0].size.bit_length()

    def element(self, at: Elements, call: Call, index: Index, bounds: Bounds) -> Expr:
        a, key = call.args[0], at.at(call.args[1], index, bounds)

        def comes_first(position: Expr) -> Expr:
            if (value := uniform(a)) is not None:
                found = constant(value, a.dtype)
            else:
                found = ir.load(at.locations[a].buffer, at.origin, position)
            return (
                _precedes(found, key) if call.params["side"] == "left" else ~_precedes(key, found)
            )

        # The answer lies from `start` to `start + length`.
        start, length = constant(0, INT64), a.size
        while half := length // 2:
            start, length = where(comes_first(start + half), start + half, start), length - half
        return where(comes_first(start), start + 1, start)
