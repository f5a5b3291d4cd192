"""The calling convention of native functions, and the address arithmetic that they all do.

Each is ``void kernel(ptr bases, ptr arguments, i64 task)``. `arguments` holds 64-bit words: for
each buffer an index into `bases` and a byte offset, and then any numbers.
"""

import numpy as np

from duckgrad.backends.cpu.codegen.instructions import Function, Integer, Operand, type_of
from duckgrad.dtypes import BOOL, INT64, DType

CACHE_LINE = 64  # bytes
_BYTE = np.dtype(np.uint8)
#: The most that a function's arrays take of the stack, of which a thread may have only 128 KiB.
_STACK_BYTES = 1 << 15


def in_memory(dtype: DType) -> DType:
    """Return the dtype in which values of `dtype` are stored: a boolean takes a byte."""
    return _BYTE if dtype == BOOL else dtype


class EntryFunction(Function):
    """Writes a function that a table can call: a phase of a kernel, or the matrix product."""

    def __init__(self) -> None:
        super().__init__()
        self._stack = 0
        self._blocks: list[str] = []  # which it frees when it returns

    def scratch(self, dtype: DType, size: int) -> str:
        """Emit the pointer to room for `size` elements, which lasts until the function returns."""
        if self._stack + (nbytes := size * dtype.itemsize) <= _STACK_BYTES:
            self._stack += nbytes
            return self.emit(f"alloca {type_of(in_memory(dtype))}, i64 {size}, align 64").name
        return self.allocated(dtype, size)

    def allocated(self, dtype: DType, size: Integer) -> str:
        """The same as `scratch`, on the heap."""
        nbytes = self.integer("add", self.integer("mul", size, dtype.itemsize), 64)
        self.declarations["malloc"] = "declare noalias ptr @malloc(i64)\ndeclare void @free(ptr)"
        self._blocks.append(block := self.emit(f"call noalias ptr @malloc(i64 {nbytes})").name)
        address = self.emit(f"ptrtoint ptr {block} to i64").name
        gap = self.emit(f"and i64 {self.emit(f'sub i64 0, {address}').name}, 63").name
        return self.shifted(block, _BYTE, gap)

    def module(self, vector_bytes: int) -> str:
        """Return the text of a whole module, with what has been emitted as its one function."""
        head = "define void @kernel(ptr %bases, ptr %arguments, i64 %task) nounwind #0 {"
        attributes = f'attributes #0 = {{ "min-legal-vector-width"="{8 * vector_bytes}" }}'
        frees = (f"call void @free(ptr {block})" for block in self._blocks)
        body = ["entry:", *self.lines, *frees, "ret void", "}"]
        return "\n".join([*self.declarations.values(), head, *body, attributes])

    def integer(self, op: str, x: Integer, y: Integer) -> Integer:
        """Emit "add", "sub", "mul", "smin" or "smax" of two integers, unless it is known."""
        if isinstance(x, int) and isinstance(y, int):
            known = {"add": x + y, "sub": x - y, "mul": x * y, "smin": min(x, y), "smax": max(x, y)}
            return known[op]
        if op in ("smin", "smax"):
            return self.call(f"llvm.{op}.i64", [Operand(str(v), INT64) for v in (x, y)]).name
        if y == (1 if op == "mul" else 0):
            return x
        return self.emit(f"{op} nsw i64 {x}, {y}").name

    def word(self, k: int, dtype: DType = INT64) -> Operand:
        """Emit a load of word number `k` of the arguments, as a value of `dtype`."""
        at = self.emit(f"getelementptr i64, ptr %arguments, i64 {k}").name
        return self.emit(f"load {type_of(dtype)}, ptr {at}", dtype)

    def shifted(self, pointer: str, dtype: DType, elements: Integer) -> str:
        """Emit the pointer that lies `elements` elements of `dtype` past `pointer`."""
        if elements == 0:
            return pointer
        element = type_of(in_memory(dtype))
        return self.emit(f"getelementptr {element}, ptr {pointer}, i64 {elements}").name

    def prefetch(self, pointer: str, level: int = 2, to_write: bool = False) -> None:
        """Emit a request for the line at `pointer`, which may be anywhere, to a level of cache."""
        self.declarations["prefetch"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
        hints = f"i32 {int(to_write)}, i32 {4 - level}, i32 1"
        self.lines.append(f"call void @llvm.prefetch.p0(ptr {pointer}, {hints})")

    def pointer(self, k: int) -> str:
        """Emit the pointer to the start of the function's buffer number `k`."""
        entry = self.emit(f"getelementptr ptr, ptr %bases, {self.word(2 * k)}").name
        start = self.emit(f"load ptr, ptr {entry}").name
        return self.shifted(start, _BYTE, self.word(2 * k + 1).name)
