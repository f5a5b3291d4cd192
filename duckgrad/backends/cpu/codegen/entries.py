"""The calling convention of native functions, and the address arithmetic that they all do.

Each is ``void kernel(ptr bases, ptr arguments, i64 task)``. `arguments` holds 64-bit words: for
each buffer an index into `bases` and a byte offset, and then any numbers.
"""

import numpy as np

from duckgrad.backends.cpu.codegen.instructions import Function, Integer, Operand, type_of
from duckgrad.dtypes import BOOL, INT64, DType

_BYTE = np.dtype(np.uint8)


def in_memory(dtype: DType) -> DType:
    """Return the dtype in which values of `dtype` are stored: a boolean takes a byte."""
    return _BYTE if dtype == BOOL else dtype


class EntryFunction(Function):
    """Writes a function that a table can call: a phase of a kernel, or the matrix product."""

    def module(self, vector_bytes: int) -> str:
        """Return the text of a whole module, with what has been emitted as its one function."""
        head = "define void @kernel(ptr %bases, ptr %arguments, i64 %task) nounwind #0 {"
        attributes = f'attributes #0 = {{ "min-legal-vector-width"="{8 * vector_bytes}" }}'
        body = ["entry:", *self.lines, "ret void", "}"]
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

    def pointer(self, k: int) -> str:
        """Emit the pointer to the start of the function's buffer number `k`."""
        entry = self.emit(f"getelementptr ptr, ptr %bases, {self.word(2 * k)}").name
        start = self.emit(f"load ptr, ptr {entry}").name
        return self.shifted(start, _BYTE, self.word(2 * k + 1).name)
