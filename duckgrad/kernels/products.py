"""The matrix product as LLVM IR, for any shapes and strides.

Sending a product to BLAS between two kernels leaves BLAS's threads spinning against ours, and
cannot honour the zero rule. A task here is one block of the result. For each stretch of the inner
axis it copies panels of the operands side by side, and holds a small tile in vector registers.
"""

from collections.abc import Callable, Sequence
from typing import Any

from duckgrad.dtypes import BOOL, DType
from duckgrad.kernels.entries import Entry
from duckgrad.kernels.instructions import Operand, literal, type_of

#: The words that follow the pointers to `a`, `b` and the result. Strides count elements.
ARGUMENTS = (
    "zero_wins", "m", "n", "k", "block_rows", "block_columns", "row_blocks", "column_blocks",
    "a_row", "a_inner", "b_inner", "b_column", "minor", "a_major", "a_minor", "b_major", "b_minor",
)  # fmt: skip
_PANEL_BYTES = 1 << 14  # of `b`: half the first-level cache
MOST_ROWS = 192  # of a block: their stretch of `a` stays in the second-level cache


def tile_shape(dtype: DType, vector_bytes: int) -> tuple[int, int]:
    """As many rows of two vectors as leave registers for the operands."""
    return 12 if vector_bytes == 64 else 6, 2 * vector_bytes // dtype.itemsize


def emit(dtype: DType, vector_bytes: int) -> str:
    code = _Product(dtype, vector_bytes)
    code.run()
    return code.module(vector_bytes)


class _Product(Entry):
    def __init__(self, dtype: DType, vector_bytes: int) -> None:
        super().__init__()
        self.dtype = dtype
        self.rows, self.columns = tile_shape(dtype, vector_bytes)
        self.depth = _PANEL_BYTES // (self.columns * dtype.itemsize)
        sizes = (MOST_ROWS * self.depth + 16, self.depth * self.columns, self.rows * self.columns)
        self.packed_a, self.packed_b, self.edge = (
            self.emit(f"alloca {type_of(dtype)}, i64 {size}, align 64").name for size in sizes
        )
        self.given = {name: self.word(6 + k).name for k, name in enumerate(ARGUMENTS)}

    def at(self, pointer: str, *terms: tuple[Any, Any]) -> str:
        for index, stride in terms:
            pointer = self.shifted(pointer, self.dtype, self.integer("mul", index, stride))
        return pointer

    def load(self, pointer: str, lanes: int = 1) -> Operand:
        text = f"load {type_of(self.dtype, lanes)}, ptr {pointer}, align {self.dtype.itemsize}"
        return self.emit(text, self.dtype, lanes)

    def store(self, value: Operand, pointer: str) -> None:
        self.lines.append(f"store {value}, ptr {pointer}, align {self.dtype.itemsize}")

    def each(self, count: Any, step: int, body: Callable[[Any], Any]) -> None:
        self.loop(0, count, step, (), lambda i, _: (body(i), ())[1])

    def either(self, test: str, then: Callable[[], Any], otherwise: Callable[[], Any]) -> None:
        labels, after = (self.fresh(), self.fresh()), self.fresh()
        self.lines.append(f"br i1 {test}, label %{labels[0]}, label %{labels[1]}")
        for label, branch in zip(labels, (then, otherwise)):
            self.start(label)
            branch()
            self.lines.append(f"br label %{after}")
        self.start(after)

    def equal(self, *pairs: tuple[Any, Any]) -> str:
        tests = [self.emit(f"icmp eq i64 {x}, {y}").name for x, y in pairs]
        return tests[0] if len(tests) == 1 else self.emit(f"and i1 {tests[0]}, {tests[1]}").name

    def left(self, total: Any, used: Any, most: Any) -> Any:
        return self.integer("smin", self.integer("sub", total, used), most)

    def run(self) -> None:
        g, rest, digits = self.given, "%task", []
        for radix in ("column_blocks", "row_blocks", "minor"):
            digits.append(self.emit(f"urem i64 {rest}, {g[radix]}").name)
            matrix, rest = rest, self.emit(f"udiv i64 {rest}, {g[radix]}").name
        column = self.integer("mul", digits[0], g["block_columns"])
        row = self.integer("mul", digits[1], g["block_rows"])
        a = self.at(
            self.pointer(0), (rest, g["a_major"]), (digits[2], g["a_minor"]), (row, g["a_row"])
        )
        b = self.at(
            self.pointer(1),
            (rest, g["b_major"]),
            (digits[2], g["b_minor"]),
            (column, g["b_column"]),
        )
        c = self.at(
            self.pointer(2),
            (matrix, self.integer("mul", g["m"], g["n"])),
            (row, g["n"]),
            (column, 1),
        )
        height, width = (
            self.left(g["m"], row, g["block_rows"]),
            self.left(g["n"], column, g["block_columns"]),
        )
        in_place = self.equal((g["a_inner"], 1))  # rows of `a` that are dense need no copy

        def stretch(k: Any) -> None:
            depth, first = self.left(g["k"], k, self.depth), self.equal((k, 0))
            a_part, b_part = self.at(a, (k, g["a_inner"])), self.at(b, (k, g["b_inner"]))

            def pack_rows(i: Any) -> None:
                source, target = (
                    self.at(a_part, (i, g["a_row"])),
                    self.at(self.packed_a, (i, self.depth)),
                )
                self.pack(
                    source,
                    target,
                    g["a_row"],
                    g["a_inner"],
                    self.left(height, i, self.rows),
                    self.rows,
                    depth,
                )

            def panel(j: Any) -> None:
                columns, source = (
                    self.left(width, j, self.columns),
                    self.at(b_part, (j, g["b_column"])),
                )
                self.pack(
                    source, self.packed_b, g["b_column"], g["b_inner"], columns, self.columns, depth
                )

                def tile(i: Any) -> None:
                    rows = self.left(height, i, self.rows)
                    starts = (
                        self.at(a_part, (i, g["a_row"])),
                        self.at(self.packed_a, (i, self.depth)),
                    )
                    start = self.emit(
                        f"select i1 {in_place}, ptr {starts[0]}, ptr {starts[1]}"
                    ).name
                    apart = self.emit(f"select i1 {in_place}, i64 {g['a_row']}, i64 1").name
                    step = self.emit(f"select i1 {in_place}, i64 1, i64 {self.rows}").name
                    last = self.integer("sub", rows, 1)
                    lines = [
                        self.at(start, (self.integer("smin", r, last), apart))
                        for r in range(self.rows)
                    ]
                    self.tile(
                        lines, step, depth, self.at(c, (i, g["n"]), (j, 1)), rows, columns, first
                    )

                self.each(height, self.rows, tile)

            self.either(in_place, lambda: None, lambda: self.each(height, self.rows, pack_rows))
            self.each(width, self.columns, panel)

        self.each(g["k"], self.depth, stretch)

    def pack(
        self, source: str, target: str, across: Any, along: Any, count: Any, width: int, depth: Any
    ) -> None:
        """Copy `depth` groups of `width` elements. Past `count`, the last one is repeated."""

        def dense(k: Any) -> None:
            self.store(self.load(self.at(source, (k, along)), width), self.at(target, (k, width)))

        def strided(j: Any) -> None:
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

    def sums(self, lines: Sequence[str], step: Any, depth: Any, careful: bool) -> Sequence[Operand]:
        def term(k: Any, totals: Sequence[Operand]) -> list[Operand]:
            b = self.load(self.at(self.packed_b, (k, self.columns)), self.columns)
            offset, found = self.integer("mul", k, step), []
            for line, total in zip(lines, totals):
                a = self.splat(self.load(self.shifted(line, self.dtype, offset)), self.columns)
                if careful:
                    found.append(self.operation("add", self.operation("times", a, b), total))
                else:
                    found.append(self.operation("fma", a, b, total))
            return found

        return self.loop(0, depth, 1, [literal(0, self.dtype, self.columns)] * self.rows, term)

    def tile(
        self,
        lines: Sequence[str],
        step: Any,
        depth: Any,
        c: str,
        rows: Any,
        columns: Any,
        first: str,
    ) -> None:
        n, zero = self.given["n"], literal(0, self.dtype)

        def add(value: Operand, pointer: str) -> None:
            before = self.select(
                Operand(first, BOOL), self.splat(zero, value.lanes), self.load(pointer, value.lanes)
            )
            self.store(self.operation("add", before, value), pointer)

        def aside(totals: Sequence[Operand]) -> None:
            for r, total in enumerate(totals):
                self.store(total, self.at(self.edge, (r, self.columns)))

        def from_aside() -> None:
            def element(r: Any, j: Any) -> None:
                add(
                    self.load(self.at(self.edge, (r, self.columns), (j, 1))),
                    self.at(c, (r, n), (j, 1)),
                )

            self.each(rows, 1, lambda r: self.each(columns, 1, lambda j: element(r, j)))

        def unusual() -> None:
            self.either(
                repair, lambda: aside(self.sums(lines, step, depth, True)), lambda: aside(totals)
            )
            from_aside()

        def rows_by(put: Callable[[Operand, str], None]) -> None:
            for r, total in enumerate(totals):
                put(total, self.at(c, (r, n)))

        def whole() -> None:
            self.either(first, lambda: rows_by(self.store), lambda: rows_by(add))

        totals = self.sums(lines, step, depth, False)
        gaps = None
        for x, y in zip(totals[::2], totals[1::2]):
            found = self.emit(f"fcmp uno {x}, {y.name}", BOOL, self.columns)
            gaps = found if gaps is None else self.operation("bitwise_or", gaps, found)
        bits = self.emit(f"bitcast {gaps} to i{self.columns}").name
        some = self.emit(f"icmp ne i{self.columns} {bits}, 0").name
        repair = self.emit(f"and i1 {some}, {self.equal((self.given['zero_wins'], 1))}").name
        full = self.equal((rows, self.rows), (columns, self.columns))
        self.either(self.emit(f"select i1 {repair}, i1 false, i1 {full}").name, whole, unusual)
