"""Gathers and scatters of whole rows, as in ``table[ids]``, which need one address for each row."""

from collections.abc import Sequence

import numpy as np

from duckgrad.compiler.builder import Builder, uniform
from duckgrad.compiler.elements import Bounds, Elements, Index, clamped
from duckgrad.compiler.lowerings import moves
from duckgrad.core import regions
from duckgrad.core.graph import Call, Constant, Var
from duckgrad.core.primitive import Primitive, same_spec
from duckgrad.core.values import Array
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.dtypes import Spec
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import Expr, apply, constant
from duckgrad.kernels.ir import Address, Store

#: A shorter row does not fill a vector.
_SHORTEST = 8


def _scatter_rows(x: Array, new: Array, starts: Array, *, length: int, add: bool) -> Array:
    return regions.scatter.value(x, new, starts + np.arange(length), add=add, inplace=False)


#: `regions.gather` and `regions.scatter`, at the addresses ``starts + np.arange(length)``. Each
#: start is a multiple of `length`.
gather_rows = Primitive(
    "gather",
    lambda x, starts, *, length: regions.gather.value(x, starts + np.arange(length)),
    lambda x, starts, *, length: Spec((*starts.shape[:-1], length), x.dtype),
)
scatter_rows = Primitive("scatter", _scatter_rows, same_spec)


def _is_multiple(var: Var, n: int) -> bool:
    """Whether every element of `var` is known to be a multiple of `n`."""
    if var.constant is not None:
        return not np.any(np.asarray(var.constant) % n)
    if var.primitive is UFUNCS[np.multiply]:
        return any(_is_multiple(arg, n) for arg in var.args)
    keeps = var.primitive is UFUNCS[np.add] or var.primitive is regions.view
    return keeps and all(_is_multiple(arg, n) for arg in var.args)


def _starts(base: Var, addresses: Var) -> Var | None:
    """If `addresses` run along whole rows of `base`, return those at which the rows start."""
    n = addresses.shape[-1] if addresses.ndim > 1 else 0
    if n < _SHORTEST or base.size < n or base.dtype.char not in "fd" or base.device != "cpu":
        return None
    if addresses.device != "cpu":
        return None
    if addresses.constant is not None:
        known = np.asarray(addresses.constant)
        starts: Var = Constant(known[..., :1].copy())
        is_row = bool(np.all(known[..., 1:] - known[..., :-1] == 1))
    elif addresses.primitive is UFUNCS[np.add]:
        starts, steps = addresses.args
        is_row = starts.shape == (*addresses.shape[:-1], 1) and type(steps.constant) is np.ndarray
        is_row = is_row and np.array_equal(np.asarray(steps.constant), np.arange(n))
    else:
        return None
    return starts if is_row and _is_multiple(starts, n) else None


def _start(given: Expr, length: int, size: int) -> Expr:
    """Keep the start of a row inside its buffer, in a form that shows that no two rows overlap."""
    return clamped(apply("quotient", given, length), size // length) * length


def _along(position: Sequence[int]) -> Address:
    """Return the address, within a row, of the element at `position`."""
    return Address(position[0], tuple(position[1:]))


class Gather(moves.Gather):
    """A gather, which becomes one of rows if it can."""

    def simplified(self, builder: Builder, call: Call, args: Sequence[Var]) -> Var:
        if not call.size or (starts := _starts(*args)) is None:
            return builder.like(call, args)
        return builder.call(gather_rows, args[0], starts, length=call.shape[-1])


class Scatter(moves.Scatter):
    """A scatter, which becomes one of rows if it can."""

    def simplified(self, builder: Builder, call: Call, args: Sequence[Var]) -> Var:
        old, new, addresses = args
        if (
            not new.size
            or new.shape != addresses.shape
            or (starts := _starts(old, addresses)) is None
        ):
            return builder.like(call, args)
        return builder.call(
            scatter_rows, old, new, starts, length=new.shape[-1], add=call.params["add"]
        )


class GatherRows(moves.Gather):
    """Reads rows of its first argument, from the starts that its second gives."""

    def element(self, at: Elements, call: Call, index: Index, bounds: Bounds) -> Expr:
        base, starts = call.args
        if (value := uniform(base)) is not None:
            return constant(value, call.dtype)
        given = at.at(starts, at.broadcast(starts.shape, index), bounds)
        address = _along(index[-1])
        address = address._replace(clamps=tuple(b for b in bounds if address.strides[b.axis]))
        return ir.load(at.locations[base].buffer, address, _start(given, call.shape[-1], base.size))


class ScatterRows(moves.Scatter):
    """Writes or adds rows, at the starts that its last argument gives."""

    def store(self, at: Elements, call: Call, target: ir.Buffer, values: Sequence[Expr]) -> Store:
        start = _start(values[1], call.params["length"], call.size)
        combine = "add" if call.params["add"] else None
        return Store(target, _along(at.index[-1]), values[0], combine, start)
