"""The matrix product as LLVM IR, for any shapes and strides.

Sending a product to BLAS between two kernels leaves BLAS's threads spinning against ours, and
cannot honour the zero rule. A task here is one block of the result. For each stretch of the inner
axis it copies panels of the operands side by side, and holds a small tile in vector registers.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from duckgrad.backends.cpu.codegen.entries import EntryFunction
from duckgrad.backends.cpu.codegen.instructions import Integer, Operand, literal, type_of
from duckgrad.dtypes import BOOL, DType

#: The words that follow the pointers to `a`, `b` and the result. Strides count elements. The
#: matrices lie along a major and a minor axis, and "minor" is the length of the second.
ARGUMENTS = (
    "zero_wins", "m", "n", "k", "block_rows", "block_columns", "row_blocks", "column_blocks",
    "a_row", "a_inner", "b_inner", "b_column", "minor", "a_major", "a_minor", "b_major", "b_minor",
)  # fmt: skip
_PANEL_BYTES = 1 << 14  # of `b`: half the first-level cache
MOST_ROWS = 192  # of a block: their stretch of `a` stays in the second-level cache


def tile_shape(dtype: DType, vector_bytes: int) -> tuple[int, int]:
    """Return the rows and columns of a tile of the result.

    A row is two vectors, and there are as many rows as leave registers for the operands.
    """
    return 12 if vector_bytes == 64 else 6, 2 * vector_bytes // dtype.itemsize


def emit(dtype: DType, vector_bytes: int) -> str:
    """Return the LLVM module that multiplies matrices of `dtype`."""
    code = _Gemm(dtype, vector_bytes)
    code.run()
    return code.module(vector_bytes)


class Rows(NamedTuple):
    """Some rows of `a`: element k of row r is at ``start + r · apart + k · step``."""

    start: str
    apart: str
    step: str


class _Gemm(EntryFunction):
    """Writes the function that computes one block of ``c = a @ b``."""

    def __init__(self, dtype: DType, vector_bytes: int) -> None:
        super().__init__()
        self.dtype = dtype
        self.rows, self.columns = tile_shape(dtype, vector_bytes)
        self.depth = _PANEL_BYTES // (self.columns * dtype.itemsize)
        sizes = (MOST_ROWS * self.depth + 16, self.depth * self.columns, self.rows * self.columns)
        self.packed_a, self.packed_b, self.results = (self.scratch(dtype, n) for n in sizes)
        self.given = {name: self.word(6 + k).name for k, name in enumerate(ARGUMENTS)}
        self.zero_wins = self.equal((self.given["zero_wins"], 1))

    def at(self, pointer: str, *terms: tuple[Integer, Integer]) -> str:
        """Emit `pointer` moved by ``index * stride`` elements for each pair in `terms`."""
        for index, stride in terms:
            pointer = self.shifted(pointer, self.dtype, self.integer("mul", index, stride))
        return pointer

    def load(self, pointer: str, lanes: int = 1) -> Operand:
        text = f"load {type_of(self.dtype, lanes)}, ptr {pointer}, align {self.dtype.itemsize}"
        return self.emit(text, self.dtype, lanes)

    def store(self, value: Operand, pointer: str) -> None:
        self.lines.append(f"store {value}, ptr {pointer}, align {self.dtype.itemsize}")

    def prefetch(self, pointer: str) -> None:
        """Emit a prefetch of the cache line at `pointer`.

        A panel takes one cache line from each of many rows, which hardware does not foresee.
        """
        self.declarations["prefetch"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
        self.lines.append(f"call void @llvm.prefetch.p0(ptr {pointer}, i32 0, i32 2, i32 1)")

    def each(self, count: Integer, step: int, body: Callable[[Integer], object]) -> None:
        """Emit ``for i in range(0, count, step): body(i)``."""
        self.loop(0, count, step, (), lambda i, _: (body(i), ())[1])

    def either(
        self, test: str, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        """Emit a branch on the `i1` named `test`. `then` and `otherwise` emit its two sides."""
        labels, after = (self.fresh(), self.fresh()), self.fresh()
        self.lines.append(f"br i1 {test}, label %{labels[0]}, label %{labels[1]}")
        for label, branch in zip(labels, (then, otherwise)):
            self.start(label)
            branch()
            self.lines.append(f"br label %{after}")
        self.start(after)

    def equal(self, *pairs: tuple[Integer, Integer]) -> str:
        """Emit the test that each of one or two pairs of integers is equal, and return its name."""
        tests = [self.emit(f"icmp eq i64 {x}, {y}").name for x, y in pairs]
        return tests[0] if len(tests) == 1 else self.emit(f"and i1 {tests[0]}, {tests[1]}").name

    def left(self, total: Integer, used: Integer, most: Integer) -> Integer:
        """Emit ``min(total - used, most)``: the length of a piece that may be cut short."""
        return self.integer("smin", self.integer("sub", total, used), most)

    def run(self) -> None:
        """Emit one task: find its matrix and its block, and multiply stretch by stretch."""
        g, rest, digits = self.given, "%task", []
        for radix in ("column_blocks", "row_blocks", "minor"):
            digits.append(self.emit(f"urem i64 {rest}, {g[radix]}").name)
            matrix, rest = rest, self.emit(f"udiv i64 {rest}, {g[radix]}").name
        column = self.integer("mul", digits[0], g["block_columns"])
        row = self.integer("mul", digits[1], g["block_rows"])
        a, b = (
            self.at(self.pointer(k), (rest, g[f"{name}_major"]), (digits[2], g[f"{name}_minor"]))
            for k, name in enumerate("ab")
        )
        a, b = self.at(a, (row, g["a_row"])), self.at(b, (column, g["b_column"]))
        c = self.at(self.pointer(2), (matrix, self.integer("mul", g["m"], g["n"])))
        c = self.at(c, (row, g["n"]), (column, 1))
        height = self.left(g["m"], row, g["block_rows"])
        width = self.left(g["n"], column, g["block_columns"])

        def stretch(k: Integer) -> None:
            parts = self.at(a, (k, g["a_inner"])), self.at(b, (k, g["b_inner"]))
            depth = self.left(g["k"], k, self.depth)
            self.multiply(*parts, c, height, width, depth, self.equal((k, 0)))

        self.each(g["k"], self.depth, stretch)

    def multiply(
        self, a: str, b: str, c: str, height: Integer, width: Integer, depth: Integer, first: str
    ) -> None:
        """Emit the product over one stretch of the inner axis, for one block of the result.

        The block at `c` is `height` by `width`, and the stretch has `depth` terms. The `i1` named
        `first` says whether to overwrite the block rather than add to it.
        """
        g = self.given
        in_place = self.equal((g["a_inner"], 1))  # rows of `a` that are dense need no copy

        def chosen(kind: str, dense: Integer, packed: Integer) -> str:
            return self.emit(f"select i1 {in_place}, {kind} {dense}, {kind} {packed}").name

        def row_starts(i: Integer) -> tuple[str, str]:
            return self.at(a, (i, g["a_row"])), self.at(self.packed_a, (i, self.depth))

        def pack_rows(i: Integer) -> None:
            count = self.left(height, i, self.rows)
            self.pack(*row_starts(i), g["a_row"], g["a_inner"], count, self.rows, depth)

        def panel(j: Integer) -> None:
            columns, source = self.left(width, j, self.columns), self.at(b, (j, g["b_column"]))
            steps = g["b_column"], g["b_inner"]
            self.pack(source, self.packed_b, *steps, columns, self.columns, depth)

            def tile(i: Integer) -> None:
                rows = Rows(chosen("ptr", *row_starts(i)), apart, step)
                corner = self.at(c, (i, g["n"]), (j, 1))
                self.tile(rows, depth, corner, self.left(height, i, self.rows), columns, first)

            self.each(height, self.rows, tile)

        apart, step = chosen("i64", g["a_row"], 1), chosen("i64", 1, self.rows)
        self.either(in_place, lambda: None, lambda: self.each(height, self.rows, pack_rows))
        self.each(width, self.columns, panel)

    def pack(
        self,
        source: str,
        target: str,
        across: Integer,
        along: Integer,
        count: Integer,
        width: int,
        depth: Integer,
    ) -> None:
        """Emit a copy of `depth` groups of `width` elements, side by side at `target`.

        In `source`, the groups are `along` apart and their elements `across` apart. Only `count`
        elements of a group exist, and the last of them is repeated to fill it.
        """

        def dense(k: Integer) -> None:
            self.prefetch(self.at(source, (k, along), (2 * width, 1)))
            self.store(self.load(self.at(source, (k, along)), width), self.at(target, (k, width)))

        def strided(j: Integer) -> None:
            line = self.at(source, (self.integer("smin", j, self.integer("sub", count, 1)), across))
            self.each(
                depth,
                1,
                lambda k: self.store(
                    self.load(self.at(line, (k, along))), self.at(target, (k, width), (j, 1))
                ),
            )

        self.either(
            self.equal((across, 1), (count, width)),
            lambda: self.each(depth, 1, dense),
            lambda: self.each(width, 1, strided),
        )

    def sums(
        self, lines: Sequence[str], step: Integer, depth: Integer, careful: bool
    ) -> Sequence[Operand]:
        """Emit the products of rows of `a` with the panel of `b`, and return a vector for each.

        The rows start at `lines`. If `careful`, the products follow the zero rule.
        """

        def term(k: Integer, totals: Sequence[Operand]) -> list[Operand]:
            b = self.load(self.at(self.packed_b, (k, self.columns)), self.columns)
            offset, found = self.integer("mul", k, step), []
            for line, total in zip(lines, totals):
                a = self.splat(self.load(self.shifted(line, self.dtype, offset)), self.columns)
                if careful:
                    found.append(self.operation("add", self.operation("times", a, b), total))
                else:
                    found.append(self.operation("fma", a, b, total))
            return found

        return self.loop(0, depth, 1, [literal(0, self.dtype, self.columns)] * len(lines), term)

    def tile(
        self, a: Rows, depth: Integer, c: str, rows: Integer, columns: Integer, first: str
    ) -> None:
        """Emit one tile of the result, and store it at `c` or, unless `first`, add it there.

        Only `rows` by `columns` of it lie inside the result, and the rest is dropped. Under the
        zero rule, a row that holds a NaN is computed again with care.
        """
        last = self.integer("sub", rows, 1)
        lines = [
            self.at(a.start, (self.integer("smin", r, last), a.apart)) for r in range(self.rows)
        ]
        for r in range(self.rows):
            self.prefetch(self.at(c, (r, self.given["n"]), (self.columns - 1, 1)))
        for r, total in enumerate(self.sums(lines, a.step, depth, False)):
            self.store(total, self.at(self.results, (r, self.columns)))

        def add(source: str, target: str, lanes: int) -> None:
            found = self.load(source, lanes)
            # The first stretch needs nothing from `target`, so it avoids that cache miss.
            earlier = self.emit(f"select i1 {first}, ptr {source}, ptr {target}").name
            added = self.operation("add", self.load(earlier, lanes), found)
            self.store(self.select(Operand(first, BOOL), found, added), target)

        def row(r: Integer) -> None:
            source, target = (
                self.at(self.results, (r, self.columns)),
                self.at(c, (r, self.given["n"])),
            )

            def again() -> None:
                (total,) = self.sums([self.at(a.start, (r, a.apart))], a.step, depth, True)
                self.store(total, source)

            def one(j: Integer) -> None:
                add(self.at(source, (j, 1)), self.at(target, (j, 1)), 1)

            gaps = self.any(self.operation("isnan", self.load(source, self.columns)))
            self.either(self.emit(f"and i1 {gaps}, {self.zero_wins}").name, again, lambda: None)
            whole = self.equal((columns, self.columns))
            self.either(
                whole, lambda: add(source, target, self.columns), lambda: self.each(columns, 1, one)
            )

        self.each(rows, 1, row)
