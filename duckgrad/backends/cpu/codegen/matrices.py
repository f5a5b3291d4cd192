"""The loads, stores, loops and tests with which hand-written functions on matrices are emitted."""

from collections.abc import Callable

import numpy as np

from duckgrad.backends.cpu.codegen.entries import EntryFunction
from duckgrad.backends.cpu.codegen.instructions import Integer, Operand, literal
from duckgrad.dtypes import BOOL, INT64, DType

_INT32 = np.dtype(np.int32)


class MatrixFunction(EntryFunction):
    """Writes a function on elements of one `dtype`, in vectors of `lanes` of them."""

    def __init__(self, dtype: DType, lanes: int) -> None:
        super().__init__()
        self.dtype, self.lanes = dtype, lanes

    def include(self, other: EntryFunction, signature: str, result: str) -> None:
        """Add what `other` has emitted to this module, as a function that returns `result`."""
        head = f"define internal {signature} noinline nounwind #0 {{"
        self.declarations |= other.declarations
        self.declarations[signature] = "\n".join(
            [head, "entry:", *other.lines, f"ret {result}", "}"]
        )

    def at(self, pointer: str, *terms: tuple[Integer, Integer]) -> str:
        """Emit `pointer` moved by ``index * stride`` elements for each pair in `terms`."""
        for index, stride in terms:
            pointer = self.shifted(pointer, self.dtype, self.integer("mul", index, stride))
        return pointer

    def first(self, count: Integer) -> Operand:
        """Emit the mask of the first `count` lanes, which may be all or none."""
        numbers = Operand(
            f"<{', '.join(f'i32 {k}' for k in range(self.lanes))}>", _INT32, self.lanes
        )
        bound = self.cast(Operand(str(self.integer("smin", count, self.lanes)), INT64), _INT32)
        return self.emit(
            f"icmp slt {numbers}, {self.splat(bound, self.lanes).name}", BOOL, self.lanes
        )

    def _masked(self, op: str, result: str, parameters: str) -> str:
        name = f"llvm.masked.{op}.v{self.lanes}f{8 * self.dtype.itemsize}.p0"
        self.declarations[name] = f"declare {result} @{name}({parameters})"
        return f"call {result} @{name}"

    def load(self, pointer: str, lanes: int | None = None, mask: Operand | None = None) -> Operand:
        """Emit a load of a vector, or of so many `lanes`. Those outside `mask` are zero."""
        zero, size = literal(0, self.dtype, lanes or self.lanes), self.dtype.itemsize
        if mask is None:
            return self.emit(f"load {zero.type}, ptr {pointer}, align {size}", *zero[1:])
        call = self._masked("load", zero.type, f"ptr, i32, {mask.type}, {zero.type}")
        return self.emit(f"{call}(ptr {pointer}, i32 {size}, {mask}, {zero})", *zero[1:])

    def store(self, value: Operand, pointer: str, mask: Operand | None = None) -> None:
        """Emit a store of `value`, or of its lanes in `mask`."""
        if mask is None:
            self.lines.append(f"store {value}, ptr {pointer}, align {self.dtype.itemsize}")
        else:
            call = self._masked("store", "void", f"{value.type}, ptr, i32, {mask.type}")
            self.lines.append(f"{call}({value}, ptr {pointer}, i32 {self.dtype.itemsize}, {mask})")

    def transposed(
        self, source: str, apart: Integer, count: Integer, mask: Operand, ahead: int = 0
    ) -> list[Operand]:
        """Emit the columns of a square whose rows start at `source`, and lie so far `apart`.

        Only `count` rows exist, and the last stands for the rest. Only the columns in `mask` are
        read. With `ahead`, it prefetches the square that lies so many rows further on.
        """
        lanes, last, rows = self.lanes, self.integer("sub", count, 1), []
        for r in range(lanes):
            start = self.at(source, (self.integer("smin", r, last), apart))
            if ahead:
                self.prefetch(self.at(start, (ahead, apart)))
            rows.append(self.load(start, mask=mask))
        for bit in (1 << k for k in range(lanes.bit_length() - 1)):
            # Rows that differ in this bit swap the elements whose columns differ from them in it.
            low = [k + (lanes - bit) * bool(k & bit) for k in range(lanes)]
            high = [k + bit for k in low]
            rows = [
                self.shuffle(rows[r & ~bit], high if r & bit else low, rows[r | bit].name)
                for r in range(lanes)
            ]
        return rows

    def each(self, count: Integer, step: Integer, body: Callable[[Integer], object]) -> None:
        """Emit ``for i in range(0, count, step): body(i)``."""
        self.loop(0, count, step, (), lambda i, _: (body(i), ())[1])

    def either(
        self, test: str, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> list[tuple[object, str]]:
        """Emit a branch on the `i1` named `test`. `then` and `otherwise` emit its two sides.

        Returns what each returned, and the basic block in which it ended.
        """
        labels, after, ends = (self.fresh(), self.fresh()), self.fresh(), []
        self.lines.append(f"br i1 {test}, label %{labels[0]}, label %{labels[1]}")
        for label, branch in zip(labels, (then, otherwise)):
            self.start(label)
            ends.append((branch(), self.block))
            self.lines.append(f"br label %{after}")
        self.start(after)
        return ends

    def either_test(self, test: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """Emit `either` of two sides that each give an `i1`, and return the one that is given."""
        ends = self.either(test, then, otherwise)
        return self.emit("phi i1 " + ", ".join(f"[{value}, %{end}]" for value, end in ends)).name

    def equal(self, x: Integer, y: Integer) -> str:
        """Emit the test ``x == y``, and return its name."""
        return self.emit(f"icmp eq i64 {x}, {y}").name

    def less(self, x: Integer, y: Integer) -> str:
        """Emit the test ``x < y``, and return its name."""
        return self.emit(f"icmp slt i64 {x}, {y}").name

    def choice(self, test: str, x: Integer, y: Integer) -> str:
        """Emit ``x if test else y``."""
        return self.emit(f"select i1 {test}, i64 {x}, i64 {y}").name

    def divided(self, x: Integer, y: Integer) -> tuple[str, str]:
        """Emit ``divmod(x, y)``."""
        return self.emit(f"udiv i64 {x}, {y}").name, self.emit(f"urem i64 {x}, {y}").name

    def left(self, total: Integer, used: Integer, most: Integer) -> Integer:
        """Emit ``min(total - used, most)``: the length of a piece that may be cut short."""
        return self.integer("smin", self.integer("sub", total, used), most)
