"""Separating what a kernel does from where its buffers are, so that like kernels compile once."""

from collections.abc import Hashable

from duckgrad.dtypes import Shape
from duckgrad.kernels.expressions import Expr, rewrite
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, load, number, span
from duckgrad.traversal import walk


def apart(kernel: Kernel, everywhere: bool) -> tuple[Kernel, dict[Buffer, Buffer]]:
    """Give separate names to separate parts of a buffer, so that no template holds their distance.

    Returns the kernel, and the buffer that each new name stands for. Only what the kernel reads
    and does not write is renamed; with `everywhere`, each of its accesses is.
    """
    written = set() if everywhere else set(kernel.written)
    parts: dict[Buffer, list[tuple[int, Buffer]]] = {}
    homes: dict[Buffer, Buffer] = {}

    def name(buffer: Buffer, address: Address, shape: Shape) -> Buffer:
        low, high = span(address, shape)
        known = parts.setdefault(buffer, [(address.offset, buffer)])
        for offset, part in known:
            if abs(offset - address.offset) < (1 if everywhere else high - low):
                return part
        known.append((address.offset, part := Buffer(buffer.size, buffer.dtype)))
        homes[part] = buffer
        return part

    def renamed(loop: Loop) -> Loop:
        def rule(expr: Expr) -> Expr:
            if expr.op != "load" or expr.data[0] in written:
                return expr
            buffer, address = expr.data
            return load(name(buffer, address, loop.shape), address, *expr.args)

        for store in loop.stores if everywhere else ():
            name(store.buffer, store.address, loop.shape)  # it comes first, and keeps its name
        done: dict[Expr, Expr] = {}
        rewrite(loop.roots, rule, done)
        stores = (
            s._replace(value=done[s.value], index=s.index and done[s.index]) for s in loop.stores
        )
        return Loop(loop.shape, tuple(stores))

    return Kernel(list(map(renamed, kernel.loops)), kernel.tiled, kernel.private), homes


class Template:
    """Splits a kernel into a `key` and its arguments: `buffers`, `offsets` and `numbers`.

    Kernels with equal keys can run the same code. Addresses count from the first one that touches
    each buffer. With `open_numbers`, float constants other than 0 and 1 are arguments too: the
    steps of an unrolled loop often differ in nothing else. With `open_length`, the length of its
    one loop is the argument after those.
    """

    def __init__(self, kernel: Kernel, open_numbers: bool, open_length: bool = False) -> None:
        self.kernel, self.open_length = kernel, open_length
        self.offsets: dict[Buffer, int] = {}
        self.numbers: dict[Expr, int] = {}
        self._slots: dict[Buffer, int] = {}
        reduced = {
            s.buffer
            for loop in kernel.loops
            for s in loop.stores
            if s.combine and (not s.index or (s.scatters and loop.size >= 8 * s.buffer.size))
        }
        self._entire = kernel.private | reduced  # those whose size matters
        key: list[Hashable] = [kernel.tiled, open_length]
        for loop in kernel.loops:
            names: dict[Expr | None, int] = {None: -1}
            for expr in walk(loop.roots):
                names[expr], data = len(names), expr.data
                if expr.op == "load":
                    data = self._relative(*data)
                elif expr.op == "constant":
                    if open_numbers and expr.dtype.kind == "f" and data not in (0, 1):
                        data = self.numbers.setdefault(expr, len(self.numbers))
                    else:
                        data = data.tobytes()
                key.append((expr.op, expr.dtype.char, data, *[names[arg] for arg in expr.args]))
            key.append(loop.shape)
            key += [
                (self._relative(s.buffer, s.address), names[s.value], s.combine, names[s.index])
                for s in loop.stores
            ]
        key += [
            (b.dtype.char, b.size * (b in self._entire), b in kernel.private) for b in self.offsets
        ]
        self.key: Hashable = tuple(key)

    @property
    def buffers(self) -> list[Buffer]:
        return list(self.offsets)

    def _relative(self, buffer: Buffer, address: Address) -> tuple[int, Address]:
        """Return the position of `buffer` among the arguments, and `address` from its offset.

        The first call for a buffer fixes both its position and its offset.
        """
        start = self.offsets.setdefault(buffer, 0 if buffer in self._entire else address.offset)
        slot = self._slots.setdefault(buffer, len(self._slots))
        return slot, Address(address.offset - start, address.strides, address.clamps)

    def generic(self) -> Kernel:
        """Return the kernel with relative addresses, and with its open numbers as arguments."""

        def rule(expr: Expr) -> Expr:
            if expr.op != "load":
                return expr
            return load(expr.data[0], self._relative(*expr.data)[1], *expr.args)

        done = {expr: number(k, expr.dtype) for expr, k in self.numbers.items()}
        loops = []
        for loop in self.kernel.loops:
            rewrite(loop.roots, rule, done)
            stores = [
                s._replace(
                    address=self._relative(s.buffer, s.address)[1],
                    value=done[s.value],
                    index=s.index and done[s.index],
                )
                for s in loop.stores
            ]
            loops.append(Loop(loop.shape, tuple(stores)))
        return Kernel(loops, self.kernel.tiled, self.kernel.private)
