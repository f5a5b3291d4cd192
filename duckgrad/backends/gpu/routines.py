"""The stages of the opaque calls that a GPU runs itself."""

from duckgrad.backends.gpu.codegen import parallel
from duckgrad.backends.gpu.codegen.dialects import Dialect
from duckgrad.backends.gpu.codegen.stages import Stage
from duckgrad.compiler.elements import Location
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.compiler.statements import Opaque
from duckgrad.dtypes import DType, Shape
from duckgrad.geometry import contiguous
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import make
from duckgrad.kernels.ir import Address, Loop, Store

#: A group that computes a tile takes all its terms in turn. With more terms than this, a product
#: that has few results is done as a reduction, in which all groups share them.
_MOST_TERMS, _FEW = 1 << 16, 1 << 18


def tiled_product(step: Opaque, dialect: Dialect, repairs: bool = False) -> Stage:
    """Return the stage of a matrix product; `parallel.product` says what `repairs` means."""
    return parallel.product(*_product(step), dialect, repairs)


def _product(step: Opaque) -> tuple[Shape, Store]:
    """Return a matrix product as a sum along the last axis of a shape."""
    (a, b), call = step.args, step.call
    shape = (*call.shape, a.geometry.shape[-1])  # the stack, then rows, columns and terms
    *stack, terms, columns = range(len(b.geometry.shape))
    left = a.geometry.select((..., None, slice(None)))
    right = b.geometry.transpose([*stack, columns, terms]).select((..., None, *[slice(None)] * 2))
    factors = Location(a.buffer, left.broadcast(shape)), Location(b.buffer, right.broadcast(shape))
    loads = tuple(ir.load(factor.buffer, factor.address) for factor in factors)
    term = make("times" if call.params["zero_wins"] else "multiply", loads, call.dtype)
    address = Address(0, (*contiguous(call.shape).strides, 0))
    return shape, Store(step.results[0].buffer, address, term, "add")


def stages_of(step: Opaque, dtypes: frozenset[DType], dialect: Dialect) -> list[Stage] | None:
    """Return the stages of an opaque call, or None if it must run on the host."""
    call, lowering = step.call, lowering_of(step.call.primitive)
    if any(var.dtype not in dtypes for var in (call, *call.args)):
        return None
    if lowering.is_product and 0 < call.size <= _FEW and call.args[0].shape[-1] > _MOST_TERMS:
        shape, store = _product(step)
        return parallel.stages(Loop(shape, (store,)), dialect)
    if lowering.is_product:
        return [tiled_product(step, dialect)] if call.size else []
    if (loops := lowering.loops(step)) is None:
        return None
    return [stage for loop in loops if call.size for stage in parallel.stages(loop, dialect)]
