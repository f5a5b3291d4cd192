"""Emitting a tiled kernel as vectorised LLVM IR.

The text is already vectorised and hoisted, so it needs LLVM's code generator but no optimiser.
"""

import math
from collections.abc import Sequence
from itertools import compress

from duckgrad.backends.cpu.codegen import elementary
from duckgrad.backends.cpu.codegen.entries import CACHE_LINE, EntryFunction, in_memory
from duckgrad.backends.cpu.codegen.instructions import Integer, Operand, literal, type_of
from duckgrad.backends.cpu.codegen.tiling import Nest, Tiling
from duckgrad.dtypes import BOOL, FLOAT64, INT64, DType
from duckgrad.kernels import ir, rewrites
from duckgrad.kernels.expressions import Expr, rewrite
from duckgrad.kernels.ir import Address, Buffer, Loop, Store
from duckgrad.traversal import walk

#: A float sum is moved to a wider total after this many vectors, which bounds its rounding.
_BLOCK = 32
#: A run through so many bytes is prefetched so far ahead. The hardware stops at each page.
_STREAM, _AHEAD = 1 << 20, 2048
#: The results so far of reductions, by the position of their stores.
_Totals = dict[int, Operand]


def emit(phase: Tiling, buffers: Sequence[Buffer], vector_bytes: int) -> str:
    """Return the LLVM module for one phase of a kernel, whose arguments are `buffers` in order."""
    code = Emitter(phase, buffers, vector_bytes)
    code.run()
    return code.module(vector_bytes)


def _is_sum(store: Store) -> bool:
    """Whether a store is a reduction whose rounding grows with its length."""
    return store.combine == "add" and store.index is None and store.value.dtype.kind == "f"


class Emitter(EntryFunction):
    """Writes the function for one phase: its tiles, and the outer axes of each loop."""

    def __init__(self, phase: Tiling, buffers: Sequence[Buffer], vector_bytes: int) -> None:
        super().__init__()
        self.phase, self.vector_bytes = phase, vector_bytes
        self.slots = {buffer: k for k, buffer in enumerate(buffers)}
        self.moved: dict[Buffer, str] = {}  # pointers to those on the stack, or that differ by task
        self.expansions: dict[Expr, Expr] = {}

    def base(self, buffer: Buffer) -> str:
        """Return the pointer from which the addresses in `buffer` count."""
        return self.moved.get(buffer) or self.pointer(self.slots[buffer])

    def number(self, k: int, dtype: DType) -> Operand:
        """Emit a load of scalar number `k` of those that the function is called with."""
        return self.word(2 * len(self.slots) + k, dtype)

    def run(self) -> None:
        """Emit all that one task does: the setup, and then every nest on each tile of its share."""
        phase = self.phase
        stack = {b: self.scratch(b.dtype, size) for b, (size, _) in phase.local.items()}
        task = "%task" if phase.tasks > 1 else 0
        for buffer, size in phase.partials.items():
            whole, own = self.base(buffer), self.integer("mul", task, size)
            self.moved[buffer] = self.shifted(whole, buffer.dtype, own)
        for nest in phase.setup:
            self.nest(nest, 0, 0)
        first = self.integer("mul", task, phase.share)
        last = self.integer("smin", self.integer("add", first, phase.share), phase.extent)
        if phase.length is not None:
            last = self.number(phase.length, INT64).name

        def tile(low: Integer, _: object) -> Sequence[Operand]:
            for buffer, (_, stride) in phase.local.items():
                back = self.integer("mul", low, -stride) if stride else 0
                self.moved[buffer] = self.shifted(stack[buffer], buffer.dtype, back)
            high = self.integer("smin", self.integer("add", low, phase.tile), last)
            for nest in phase.nests:
                self.nest(nest, low, high)
            return ()

        if phase.tile == phase.share:
            tile(first, ())
        else:
            self.loop(first, last, phase.tile, (), tile)

    def nest(self, nest: Nest, low: Integer, high: Integer) -> None:
        """Emit one loop. Its split axis, if it has one, runs only from `low` to `high`.

        Float sums over outer axes are carried in double precision, and in blocks if the axis is
        long.
        """
        loop, split = nest
        if not loop.shape:
            stores = ir.readdress(loop.stores, lambda a: a._replace(strides=(0,)), ir.within)
            loop = Loop((1,), stores)
        stretches = []
        for start, stop, stores in rewrites.pieces(loop, len(loop.shape) - 1):
            values = rewrite([s.value for s in stores], elementary.expanded, self.expansions)
            stores = tuple(s._replace(value=v) for s, v in zip(stores, values))
            stretches.append((start, stop, Loop(loop.shape, stores)))
        touched = [s.buffer for s in loop.stores] + [load.data[0] for load in loop.loads]
        bases = {buffer: self.base(buffer) for buffer in dict.fromkeys(touched)}

        sums = [k for k, store in enumerate(loop.stores) if _is_sum(store)]

        def finish(totals: _Totals, indices: tuple[Integer, ...]) -> None:
            """Emit the stores of reductions whose totals are complete."""
            for k, total in totals.items():
                store = loop.stores[k]
                accumulates = store.buffer in self.phase.accumulated
                _Row(self, bases, indices).write(store, total, 0, accumulates)

        def outer(indices: tuple[Integer, ...]) -> _Totals:
            """Emit the axes after those at `indices`, and return the totals over all of them."""
            axis = len(indices)
            if axis == len(loop.shape) - 1:
                tile = (low, high) if axis == split else None
                return _Row(self, bases, indices).run(stretches, tile)
            carried = [k for k in sums if not any(loop.stores[k].address.strides[axis:])]
            zeros = [literal(0, FLOAT64)] * len(carried)

            def added(totals: Sequence[Operand], parts: Sequence[Operand]) -> list[Operand]:
                wide = [self.cast(part, FLOAT64) for part in parts]
                return [self.operation("add", *pair) for pair in zip(totals, wide)]

            def step(i: Integer, totals: Sequence[Operand]) -> list[Operand]:
                inner = outer((*indices, i))
                parts = [inner.pop(k) for k in carried]
                finish(inner, (*indices, i))
                return added(totals, parts)

            def block(first: Integer, totals: Sequence[Operand]) -> list[Operand]:
                last = self.integer("smin", self.integer("add", first, rows), bounds[1])
                return added(totals, self.loop(first, last, 1, zeros, step))

            bounds = (low, high) if axis == split else (0, loop.shape[axis])
            rows = math.isqrt(self.phase.tile if axis == split else loop.shape[axis])
            pace, body = (rows, block) if carried and rows > 8 else (1, step)
            return dict(zip(carried, self.loop(bounds[0], bounds[1], pace, zeros, body)))

        finish(outer(()), ())


class _Row:
    """Writes the vectorised innermost axis of a loop, at fixed outer `indices`."""

    def __init__(self, code: Emitter, bases: dict[Buffer, str], indices: Sequence[Integer]) -> None:
        self.code, self.bases, self.indices = code, bases, indices
        self.fixed: dict[Expr, Operand] = {}  # the values that do not change along the row
        self.pointers: dict[tuple[Buffer, Address], str] = {}

    def run(
        self, stretches: Sequence[tuple[int, int, Loop]], tile: tuple[Integer, Integer] | None
    ) -> _Totals:
        """Emit the row, and return the total of each reduction along it.

        Each stretch is a start, a stop and the loop that holds between them; it runs as whole
        vectors and then a remainder. `tile` bounds the row if this axis is the split one.
        """
        code, totals = self.code, _Totals()
        for start, stop, loop in stretches:
            varying = self.hoist(loop)
            lanes = self.lanes(loop, varying, stop - start, tile is not None)
            middle: Integer
            parts: list[tuple[Integer, Integer, int]]
            if tile is None:
                middle = stop - (stop - start) % lanes
                parts = [(start, middle, lanes), (middle, stop, stop - middle)]
            else:
                low, high = (
                    code.integer("smax", tile[0], start),
                    code.integer("smin", tile[1], stop),
                )
                if not any(end % lanes for end in (start, stop, code.phase.tile)):
                    parts = [(low, high, lanes)]
                else:
                    count = code.integer("smax", code.integer("sub", high, low), 0)
                    middle = code.integer("add", low, code.emit(f"and i64 {count}, {-lanes}").name)
                    parts = [(low, middle, lanes), (middle, high, 1)]
            for low, high, width in parts:
                if width and low != high:
                    for k, found in self.stretch(loop, varying, low, high, width).items():
                        if k in totals:
                            found = self.combined(loop.stores[k], totals[k], found)
                        totals[k] = found
        return totals

    def lanes(self, loop: Loop, varying: Sequence[Expr], length: int, tiled: bool) -> int:
        """Choose how many elements each step takes, on a stretch of `length` elements."""
        indexed = (store for store in loop.stores if store.index is not None)
        scatters = any(s.index not in self.fixed or not s.address.strides[-1] for s in indexed)
        if scatters or rewrites.is_serial(loop):
            return 1
        floats = [e.dtype.itemsize for e in (*varying, *loop.roots) if e.dtype.kind == "f"]
        widest = max(floats or [4, *(root.dtype.itemsize for root in loop.roots)])
        lanes = self.code.vector_bytes // widest
        if length >= 8 * lanes and len(varying) <= 120:
            lanes *= 2  # two vectors at a time hide the latency of each
            if self.code.vector_bytes == 16 and length >= 8 * lanes and len(varying) <= 30:
                lanes *= 2  # and a sum has as many partial totals as with AVX, so it is as accurate
        most = 1 << (self.code.phase.tile.bit_length() - 1)  # a power of two that fits a tile
        return min(lanes, most) if tiled else lanes

    def hoist(self, loop: Loop) -> list[Expr]:
        """Emit the values and pointers that are fixed along the row.

        Returns the expressions that vary along it, each after its arguments.
        """
        varying: dict[Expr, None] = {}
        for expr in walk(loop.roots, self.fixed):
            if expr.op == "load":
                self.pointer(*expr.data)
            moves = expr.op == "load" and expr.data[1].strides[-1]
            if (
                moves
                or expr.op in ("previous", "position")
                or any(arg in varying for arg in expr.args)
            ):
                varying[expr] = None
            else:
                self.fixed[expr] = self.evaluate(expr, [self.fixed[a] for a in expr.args], 0, 1)
        for store in loop.stores:
            self.pointer(store.buffer, store.address)
        self.first_store = loop.stores[0]
        return list(varying)

    def streams(self, loop: Loop, varying: Sequence[Expr]) -> dict[tuple[Buffer, Address], bool]:
        """Return the accesses that run through more than a cache holds, and whether each writes."""
        found = {e.data: False for e in varying if e.op == "load" and not e.args}
        found |= {s[:2]: True for s in loop.stores if s.index is None}
        return {
            (buffer, address): is_written
            for (buffer, address), is_written in found.items()
            if address.strides[-1] == 1
            and buffer not in self.code.phase.local
            and math.prod(compress(loop.shape, address.strides)) * buffer.dtype.itemsize >= _STREAM
        }

    def stretch(
        self, loop: Loop, varying: Sequence[Expr], low: Integer, high: Integer, lanes: int
    ) -> _Totals:
        """Emit the stores from `low` to `high`, and return the total of each reduction there.

        Each step takes `lanes` elements, which must divide the length.
        """
        code = self.code
        used = (*(arg for expr in varying for arg in expr.args), *loop.roots)
        wide = {e: code.splat(self.fixed[e], lanes) for e in dict.fromkeys(used) if e in self.fixed}
        along = {
            k: s
            for k, s in enumerate(loop.stores)
            if s.combine and s.index is None and not s.address.strides[-1]
        }

        streams = self.streams(loop, varying) if lanes > 1 else {}

        def step(i: Integer, partial: Sequence[Operand]) -> list[Operand]:
            values = dict(wide)
            for (buffer, address), is_written in streams.items():
                first = code.shifted(self.pointer(buffer, address), buffer.dtype, i)
                for ahead in range(_AHEAD, _AHEAD + lanes * buffer.dtype.itemsize, CACHE_LINE):
                    code.prefetch(code.shifted(first, BOOL, ahead), 1, is_written)
            for expr in varying:
                values[expr] = self.evaluate(expr, [values[arg] for arg in expr.args], i, lanes)
            for k, store in enumerate(loop.stores):
                if k not in along:
                    index = store.index and self.fixed.get(store.index, values[store.index])
                    self.write(store, values[store.value], i, store.combine is not None, index)
            return [self.combined(s, values[s.value], p) for s, p in zip(along.values(), partial)]

        def start(store: Store, dtype: DType) -> Operand:
            return literal(ir.identity(store.combine or "", dtype).data, dtype, lanes)

        empty = [start(s, s.value.dtype) for s in along.values()]
        sums = list(map(_is_sum, along.values()))
        if isinstance(low, int) and isinstance(high, int):
            longest = high - low
        else:
            longest = min(code.phase.tile, loop.shape[-1])
        if not any(sums) or longest <= 2 * _BLOCK * lanes:
            found = code.loop(low, high, lanes, empty, step)
        else:

            def block(first: Integer, totals: Sequence[Operand]) -> list[Operand]:
                last = code.integer("smin", code.integer("add", first, _BLOCK * lanes), high)
                parts = code.loop(first, last, lanes, empty, step)
                return [self.combined(*each) for each in zip(along.values(), totals, parts)]

            wider = [start(s, FLOAT64) if w else e for s, w, e in zip(along.values(), sums, empty)]
            found = code.loop(low, high, _BLOCK * lanes, wider, block)
        return {k: self.across(store, vector) for (k, store), vector in zip(along.items(), found)}

    def combined(self, store: Store, x: Operand, y: Operand) -> Operand:
        """Emit the store's reducing operation on `x` and `y`, in the wider of their dtypes."""
        dtype = max(x.dtype, y.dtype, key=lambda dtype: dtype.itemsize)
        x, y = self.code.cast(x, dtype), self.code.cast(y, dtype)
        return self.code.operation(store.combine or "", x, y)

    def across(self, store: Store, x: Operand) -> Operand:
        """Emit the reduction of a vector's lanes to a scalar, pairwise."""
        code = self.code
        if x.lanes & (x.lanes - 1):
            padding = literal(ir.identity(store.combine or "", x.dtype).data, x.dtype, x.lanes)
            x = code.shuffle(x, range(1 << x.lanes.bit_length()), padding.name)
        while half := x.lanes // 2:
            low, high = code.shuffle(x, range(half)), code.shuffle(x, range(half, 2 * half))
            x = self.combined(store, low, high)
        return x

    def pointer(self, buffer: Buffer, address: Address) -> str:
        """Return the pointer to the start of the row at `address`, emitting it the first time."""
        if (found := self.pointers.get((buffer, address))) is None:
            code, indices = self.code, list(self.indices)
            total: Integer = 0
            for axis, low, high in address.clamps:
                floored = code.integer("smax", indices[axis], low)
                indices[axis] = code.integer("smin", floored, high - 1)
            for index, stride in zip(indices, address.strides):
                if stride:
                    total = code.integer("add", code.integer("mul", index, stride), total)
            offset = code.integer("add", total, address.offset)
            found = code.shifted(self.bases[buffer], buffer.dtype, offset)
            self.pointers[buffer, address] = found
        return found

    def lane_pointers(
        self, buffer: Buffer, address: Address, i: Integer, lanes: int, index: Operand | None
    ) -> list[str]:
        """Emit the pointers to `lanes` elements from position `i` of the row, plus `index`.

        If they are adjacent in memory there is one pointer, to the lowest. Otherwise each has its
        own.
        """
        code, stride, dtype = self.code, address.strides[-1], buffer.dtype
        first = self.pointer(buffer, address)
        if stride:
            first = code.shifted(first, dtype, code.integer("mul", i, stride))
        if index is not None and index.lanes == 1:  # all the lanes have the same one
            first, index = code.shifted(first, dtype, index.name), None
        if index is None and abs(stride) == 1:
            return [first if stride == 1 else code.shifted(first, dtype, 1 - lanes)]
        found = [code.shifted(first, dtype, k * stride) for k in range(lanes)]
        if index is None:
            return found
        return [code.shifted(at, dtype, code.lane(index, k).name) for k, at in enumerate(found)]

    def read(
        self, buffer: Buffer, address: Address, i: Integer, lanes: int, index: Operand | None
    ) -> Operand:
        """Emit a load of `lanes` elements from position `i` of the row, plus `index`."""
        code, dtype = self.code, in_memory(buffer.dtype)
        pointers = self.lane_pointers(buffer, address, i, lanes, index)
        if address.strides[-1] == 2 and lanes > 1 and index is None and buffer.dtype.kind == "f":
            # One part of complex numbers: two loads that overlap by one element cover them all.
            whole = f"load {type_of(dtype, lanes)}, ptr {{}}, align {dtype.itemsize}"
            starts = pointers[0], code.shifted(pointers[0], dtype, lanes - 1)
            low, high = (code.emit(whole.format(start), dtype, lanes) for start in starts)
            return code.shuffle(low, [k + (k >= lanes) for k in range(0, 2 * lanes, 2)], high.name)
        width = lanes // len(pointers)
        text = f"load {type_of(dtype, width)}, ptr {{}}, align {dtype.itemsize}"
        found = code.vector([code.emit(text.format(pointer), dtype, width) for pointer in pointers])
        if width > 1 and address.strides[-1] < 0:
            found = code.shuffle(found, range(lanes)[::-1])
        if buffer.dtype == BOOL:
            return code.operation("not_equal", found, literal(0, dtype, lanes))
        return found

    def write(
        self, store: Store, x: Operand, i: Integer, combine: bool, index: Operand | None = None
    ) -> None:
        """Emit a store of `x` from position `i` of the row, plus `index`.

        With `combine`, `x` is first combined with what is there.
        """
        code, (buffer, address) = self.code, store[:2]
        if combine:
            x = self.combined(store, x, self.read(buffer, address, i, x.lanes, index))
        x = code.cast(x, in_memory(buffer.dtype))
        pointers = self.lane_pointers(buffer, address, i, x.lanes, index)
        if len(pointers) < x.lanes and address.strides[-1] < 0:
            x = code.shuffle(x, range(x.lanes)[::-1])
        for k, pointer in enumerate(pointers):
            value = x if len(pointers) == 1 else code.lane(x, k)
            code.lines.append(f"store {value}, ptr {pointer}, align {x.dtype.itemsize}")

    def evaluate(self, expr: Expr, args: Sequence[Operand], i: Integer, lanes: int) -> Operand:
        """Emit one operation on its `args`, for `lanes` elements from position `i` of the row."""
        code = self.code
        match expr.op:
            case "constant":
                return literal(expr.data, expr.dtype)
            case "number":
                return code.number(expr.data, expr.dtype)
            case "load":
                buffer, address = expr.data
                shift = self.fixed.get(expr.args[0], args[0]) if args else None
                return self.read(buffer, address, i, lanes, shift)
            case "previous":  # the row's first stretch never asks for it
                buffer, address = self.first_store[:2]
                return self.read(buffer, address, code.integer("sub", i, 1), 1, None)
            case "position":
                total = expr.data.offset
                for index, stride in zip((*self.indices, i), expr.data.strides):
                    total = code.integer("add", code.integer("mul", index, stride), total)
                return code.emit(f"add i64 {total}, 0", INT64)
            case "within":
                axis, low, high = expr.data
                past = code.integer("sub", self.indices[axis], low)
                return code.emit(f"icmp ult i64 {past}, {high - low}", BOOL)
            case "cast":
                return code.cast(args[0], expr.dtype)
            case "bitcast":
                target = type_of(expr.dtype, lanes)
                return code.emit(f"bitcast {args[0]} to {target}", expr.dtype, lanes)
            case "rarely":
                return code.rarely(expr.data, *args)
        return code.operation(expr.op, *args)
