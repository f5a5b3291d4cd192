"""Primitives that move elements and compute nothing: views, copies, gathers, writes and joins."""

from collections.abc import Sequence

from duckgrad.compiler.builder import Builder, uniform
from duckgrad.compiler.elements import Bounds, Elements, Index, Location, clamped
from duckgrad.compiler.lowerings.base import Form, Lowering, others_are_zero
from duckgrad.compiler.statements import Opaque, Statements
from duckgrad.core import regions
from duckgrad.core.graph import Call, Var
from duckgrad.geometry import Geometry, contiguous, coordinates
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import Expr, apply, constant, where
from duckgrad.kernels.ir import Loop, Store

#: A join of more parts than this is written part by part, and not chosen among by position.
_MOST_PIECES = 8


class Copy(Lowering):
    """A primitive whose result has the elements of its one argument."""

    def loops(self, step: Opaque) -> list[Loop]:
        (x,), out = step.args, step.results[0]
        store = Store(out.buffer, out.address, ir.load(x.buffer, x.address))
        return [Loop(out.geometry.shape, (store,))]


class Identity(Copy):
    """A copy, or a mark for derivatives. Neither matters to a graph that is being compiled."""

    def simplified(self, builder: Builder, call: Call, args: Sequence[Var]) -> Var:
        return args[0]


class Transfer(Copy):
    """A copy to another device."""

    changes_device = True


class Pick(Lowering):
    """A copy of a region, which is compiled as a view of it."""

    reads_region = True

    def simplified(self, builder: Builder, call: Call, args: Sequence[Var]) -> Var:
        base, region = args[0], call.params["region"]
        shown = (
            base.params["region"]
            if isinstance(base, Call) and base.primitive is regions.view
            else None
        )
        if shown is not None and shown.is_contiguous:  # a view of a view
            base, region = base.args[0], shown.compose(region)
        if region.shape == base.shape and region.is_contiguous:
            return base
        if region.is_contiguous:  # the strides of axes of length one mean nothing
            region = contiguous(region.shape)._replace(offset=region.offset)
        params = {"region": region}
        return builder.add(Call(call.shape, call.dtype, call.device, regions.view, (base,), params))


class View(Pick):
    """A region of its argument, whose elements are read or computed where they are used."""

    is_view = True

    def is_linear(self, call: Call, chosen: Sequence[int]) -> bool:
        return True

    def form(self, call: Call) -> Form:
        return Form.VIEW

    def cost(self, call: Call) -> int:
        return 0

    def element(self, at: Elements, call: Call, index: Index, bounds: Bounds) -> Expr:
        base, region = call.args[0], call.params["region"]
        if (found := coordinates(region, base.shape)) is None:
            if (value := uniform(base)) is not None:
                return constant(value, call.dtype)
            return at.load(Location(at.locations[base].buffer, region), index, bounds)
        columns = list(zip(*found.steps)) or [()] * base.ndim
        in_base = tuple(map(at.weighted, found.start, [index] * base.ndim, columns))
        return at.at(base, in_base, bounds)


class Gather(Lowering):
    """Reads its first argument at the addresses that its second gives."""

    def form(self, call: Call) -> Form:
        return Form.GATHER if call.args[0].size else Form.OPAQUE

    def element(self, at: Elements, call: Call, index: Index, bounds: Bounds) -> Expr:
        base, addresses = call.args
        if (value := uniform(base)) is not None:
            return constant(value, call.dtype)
        address = clamped(at.at(addresses, index, bounds), base.size)
        return ir.load(at.locations[base].buffer, at.origin, address)


def _start(start: Expr, region: Geometry, size: int) -> Expr:
    """Keep a window inside its buffer, even in a run whose index check will fail."""
    low, high = region.span
    return apply("minimum", apply("maximum", start, -low), size - high)


class ReadWindow(Gather):
    """Reads a region of its first argument, from the start that its second gives."""

    def element(self, at: Elements, call: Call, index: Index, bounds: Bounds) -> Expr:
        (base, start), region = call.args, call.params["region"]
        if (value := uniform(base)) is not None:
            return constant(value, call.dtype)
        address = at.address(region, index)
        address = address._replace(clamps=tuple(b for b in bounds if address.strides[b.axis]))
        return ir.load(
            at.locations[base].buffer, address, _start(at.at(start, ()), region, base.size)
        )


class _Write(Lowering):
    """Changes part of its first argument, in that argument's own buffer if it can."""

    def lower(self, out: Statements, call: Call) -> None:
        old, *operands = call.args
        target = out.locations[call] = out.overwritable(old)
        if operands[0].size:
            at = out.elements(operands[0].shape)
            given = (at.at(arg, at.broadcast(arg.shape, at.index)) for arg in operands)
            values = [out.apart(at, value, target.buffer) for value in given]
            out.add(at, self.store(at, call, target.buffer, values), partial=True)

    def store(self, at: Elements, call: Call, target: ir.Buffer, values: Sequence[Expr]) -> Store:
        """Return the store into `target`, given an element of each argument but the first."""
        raise NotImplementedError


class Update(_Write):
    """Writes or adds to a region. A solid block that is most of the array is an expression."""

    def is_linear(self, call: Call, chosen: Sequence[int]) -> bool:
        return others_are_zero(call.args, chosen)

    def form(self, call: Call) -> Form:
        is_most = call.size <= 16 or call.params["region"].size * 2 >= call.size
        return Form.PIECES if is_most and _block(call) is not None else Form.WRITE

    def element(self, at: Elements, call: Call, index: Index, bounds: Bounds) -> Expr:
        (old, new), block = call.args, _block(call)
        assert block is not None
        (start, axes), extent = block, [1] * call.ndim
        for axis, n in zip(axes, new.shape):
            if axis is not None:
                extent[axis] = n
        before = at.at(old, index, bounds)
        if (found := at.inside(index, start, extent, bounds)) is None:
            return before
        test, local, narrowed = found
        value = at.at(new, tuple(at.zero if a is None else local[a] for a in axes), narrowed)
        if not call.params["add"]:
            return where(test, value, before)
        return where(test, value, 0) if uniform(old) == 0 else where(test, before + value, before)

    def store(self, at: Elements, call: Call, target: ir.Buffer, values: Sequence[Expr]) -> Store:
        address = at.address(call.params["region"], at.index)
        value = ir.load(target, address) + values[0] if call.params["add"] else values[0]
        return Store(target, address, value)


def _block(update: Call) -> tuple[tuple[int, ...], list[int | None]] | None:
    """If the region of an update is a solid block of the array, return its first element and the
    axis of the array that each axis of the region runs along. Otherwise return None.
    """
    region = update.params["region"]
    if not region.size or (found := coordinates(region, update.shape)) is None:
        return None
    axes: list[int | None] = []
    for n, step in zip(region.shape, found.steps):
        if n > 1 and (sum(map(abs, step)) != 1 or 1 not in step or step.index(1) in axes):
            return None
        axes.append(step.index(1) if n > 1 else None)
    return found.start, axes


class Scatter(_Write):
    """Writes or adds values at the addresses that its last argument gives."""

    def form(self, call: Call) -> Form:
        return Form.WRITE if call.size else Form.OPAQUE

    def store(self, at: Elements, call: Call, target: ir.Buffer, values: Sequence[Expr]) -> Store:
        combine = "add" if call.params["add"] else None
        return Store(target, at.origin, values[0], combine, clamped(values[1], call.size))


class WriteWindow(_Write):
    """Writes or adds to a region, from the start that its last argument gives."""

    def form(self, call: Call) -> Form:
        return Form.WRITE

    def store(self, at: Elements, call: Call, target: ir.Buffer, values: Sequence[Expr]) -> Store:
        region, combine = call.params["region"], "add" if call.params["add"] else None
        start = _start(values[1], region, call.size)
        return Store(target, at.address(region, at.index), values[0], combine, start)


class Concatenate(Lowering):
    """A join along one axis."""

    def form(self, call: Call) -> Form:
        return Form.PIECES if len(call.args) <= _MOST_PIECES else Form.WRITE

    def element(self, at: Elements, call: Call, index: Index, bounds: Bounds) -> Expr:
        axis, start, result = call.params["axis"], [0] * call.ndim, None
        for piece in call.args:
            found = at.inside(index, start, piece.shape, bounds) if piece.size else None
            if found is not None:
                value = at.at(piece, *found[1:])
                result = value if result is None else where(found[0], value, result)
            start[axis] += piece.shape[axis]
        assert result is not None
        return result

    def lower(self, out: Statements, call: Call) -> None:
        target, axis, start = out.allocate(call), call.params["axis"], 0
        for piece in call.args:
            key = (*[slice(None)] * axis, slice(start, start := start + piece.shape[axis]))
            if piece.size:
                out.fill(Location(target.buffer, target.geometry.select(key)), piece, partial=True)
