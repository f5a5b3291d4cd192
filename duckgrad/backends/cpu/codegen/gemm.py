"""The matrix product as LLVM IR, for any shapes and strides.

A task is one block of the result. For each stretch of the inner axis it copies its columns of `b`
into panels, which stay in the second-level cache. A few rows of `a` then meet each panel in turn,
with a *tile* of the result in vector registers. Each element is summed in the same order whatever
block and tile it lies in, so the blocks may be cut to suit the number of threads.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from duckgrad.backends.cpu.codegen.entries import CACHE_LINE
from duckgrad.backends.cpu.codegen.instructions import Integer, Operand, literal
from duckgrad.backends.cpu.codegen.matrices import MatrixFunction
from duckgrad.dtypes import BOOL, INT64, DType

#: The words that follow the pointers to `a`, `b` and the result. Strides count elements. The
#: `count` matrices lie along a major and a minor axis, "minor" is the length of the second, and a
#: task takes its block of so many `members`. With `upper`, tiles below the diagonal are left out.
#: With `in_place`, whole panels are read where they lie in `b`, and not copied.
ARGUMENTS = (
    "zero_wins", "upper", "in_place", "m", "n", "k", "depth", "count", "members",
    "block_rows", "block_columns", "row_blocks", "column_blocks",
    "a_row", "a_inner", "b_inner", "b_column", "minor", "a_major", "a_minor", "b_major", "b_minor",
)  # fmt: skip
#: If the rows of `a` are not dense, so many are copied at a time. Any tile's rows divide it.
_COPIED_ROWS = 48
#: Memory is read soonest along about so many rows at once.
_STREAMS = 8


class Tile(NamedTuple):
    """The part of a result that is held in registers: so many rows of so many vectors."""

    rows: int
    vectors: int
    lanes: int

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes


def emit(dtype: DType, tile: Tile) -> str:
    """Return the LLVM module that multiplies matrices of `dtype`."""
    code = _Gemm(dtype, tile)
    code.run()
    return code.module(tile.lanes * dtype.itemsize)


def emit_mirror(dtype: DType, lanes: int) -> str:
    """Return the module that copies the upper triangles of square matrices to their lower ones.

    Its words are the matrices' pointer, their order, and how many tasks share each.
    """
    code = MatrixFunction(dtype, lanes)
    n, shares = code.word(2).name, code.word(3).name
    member, share = code.divided("%task", shares)
    c = code.at(code.pointer(0), (member, code.integer("mul", n, n)))

    def band(turn: Integer) -> None:
        i = code.integer(
            "mul", code.integer("add", code.integer("mul", turn, shares), share), lanes
        )
        rows = code.left(n, i, lanes)

        def square(j: Integer) -> None:
            columns = code.transposed(code.at(c, (j, n), (i, 1)), n, lanes, code.first(rows))
            for r, column in enumerate(columns):
                mask = code.first(code.choice(code.less(r, rows), lanes, 0))
                code.store(column, code.at(c, (code.integer("add", i, r), n), (j, 1)), mask)

        def row(r: Integer) -> None:
            def one(j: Integer) -> None:
                code.store(code.load(code.at(corner, (j, n), (r, 1)), 1), code.at(to, (j, 1)))

            corner = code.at(c, (i, n), (i, 1))
            to = code.at(corner, (r, n))
            code.each(r, 1, one)

        code.each(code.choice(code.less(i, n), i, 0), lanes, square)
        code.each(rows, 1, row)

    code.each(
        code.integer("add", code.divided(n, code.integer("mul", shares, lanes))[0], 1), 1, band
    )
    return code.module(lanes * dtype.itemsize)


class _Rows(NamedTuple):
    """The rows of `a` for a tile: element k of row r is at ``start + r · apart + k · step``."""

    start: str
    apart: Integer
    step: Integer
    number: Integer  # that exist


class _Panel(NamedTuple):
    """The columns of `b` for a tile: element k of column j is at ``start + j + k · step``."""

    start: str
    step: Integer


class _Gemm(MatrixFunction):
    """Writes the function that computes one block of ``c = a @ b``."""

    def __init__(self, dtype: DType, tile: Tile) -> None:
        super().__init__(dtype, tile.lanes)
        self.tile = tile
        self.given = g = {name: self.word(6 + k).name for k, name in enumerate(ARGUMENTS)}
        self.results = self.scratch(dtype, tile.rows * tile.columns)
        # A transposing copy writes whole squares, which may reach past the end of a stretch.
        # An odd number of them keeps the panels from competing for the same places in a cache.
        self.room = self.integer(
            "add", self.emit(f"and i64 {self.integer('add', g['depth'], 15)}, -32").name, 16
        )
        lines = self.integer("add", g["block_columns"], _COPIED_ROWS)
        self.panels = self.allocated(dtype, self.integer("mul", lines, self.room))
        self.copied = self.at(self.panels, (g["block_columns"], self.room))

    def run(self) -> None:
        """Emit one task: find its matrices and its block, and multiply stretch by stretch."""
        g = self.given
        rest, row_block = self.divided("%task", g["row_blocks"])
        group, turn = self.divided(rest, g["column_blocks"])
        # The last columns have the most tiles above the diagonal, so they are begun first.
        column_block = self.integer("sub", self.integer("sub", g["column_blocks"], 1), turn)
        self.row = self.integer("mul", row_block, g["block_rows"])
        self.column = self.integer("mul", column_block, g["block_columns"])
        self.width = self.left(g["n"], self.column, g["block_columns"])
        self.is_upper = self.less(0, g["upper"])
        bottom = self.choice(self.is_upper, self.integer("add", self.column, self.width), g["m"])
        self.height = self.left(bottom, self.row, g["block_rows"])
        start = self.integer("mul", group, g["members"])

        def member(number: Integer) -> None:
            matrix = self.integer("add", start, number)
            major, minor = self.divided(matrix, g["minor"])
            a, b = (
                self.at(self.pointer(k), (major, g[f"{name}_major"]), (minor, g[f"{name}_minor"]))
                for k, name in enumerate("ab")
            )
            a, b = self.at(a, (self.row, g["a_row"])), self.at(b, (self.column, g["b_column"]))
            c = self.at(self.pointer(2), (matrix, self.integer("mul", g["m"], g["n"])))
            c = self.at(c, (self.row, g["n"]), (self.column, 1))

            def stretch(k: Integer) -> None:
                self.depth, self.earlier = self.left(g["k"], k, g["depth"]), k
                self.b = self.at(b, (k, g["b_inner"]))
                self.pack(self.b)
                self.each(
                    self.height, _COPIED_ROWS, partial(self.band, self.at(a, (k, g["a_inner"])), c)
                )

            self.each(g["k"], g["depth"], stretch)

        count = self.left(g["count"], start, g["members"])
        self.each(self.choice(self.less(0, self.height), count, 0), 1, member)

    def pack(self, b: str) -> None:
        """Emit the copy of one stretch of the block's columns, which start at `b`, into panels."""
        g, lanes, columns = self.given, self.lanes, self.tile.columns
        along, across = g["b_inner"], g["b_column"]

        def place(j: Integer) -> str:
            within = self.emit(f"and i64 {j}, {columns - 1}").name
            return self.at(self.panels, (self.integer("sub", j, within), self.room), (within, 1))

        def dense_rows(top: Integer) -> None:
            def panel(j: Integer, r: Integer) -> None:
                source = self.at(b, (top, along), (r, along), (j, 1))
                for ahead in range(0, columns, CACHE_LINE // self.dtype.itemsize):
                    self.prefetch(self.at(source, (2 * columns + ahead, 1)))
                self.store(
                    self.load(source, columns), self.at(target, (r, columns), (j, self.room))
                )

            def vector(j: Integer, r: Integer) -> None:
                mask = self.first(self.integer("sub", rest, j))
                found = self.load(
                    self.at(b, (top, along), (r, along), (whole, 1), (j, 1)), mask=mask
                )
                self.store(found, self.at(target, (r, columns), (whole, self.room), (j, 1)))

            count, target = (
                self.left(self.depth, top, _STREAMS),
                self.at(self.panels, (top, columns)),
            )
            whole = self.emit(f"and i64 {self.width}, {-columns}").name
            copied, rest = (
                self.choice(self.less(0, g["in_place"]), 0, whole),
                self.integer("sub", self.width, whole),
            )
            self.each(copied, columns, lambda j: self.each(count, 1, partial(panel, j)))
            self.each(rest, lanes, lambda j: self.each(count, 1, partial(vector, j)))

        def dense_columns(j: Integer) -> None:
            def square(k: Integer) -> None:
                source, mask = self.at(b, (j, across), (k, 1)), self.integer("sub", self.depth, k)
                rows = self.transposed(source, across, count, self.first(mask), ahead=lanes)
                for r, row in enumerate(rows):
                    self.store(row, self.at(target, (k, columns), (r, columns)))

            count, target = self.left(self.width, j, lanes), place(j)
            self.each(self.depth, lanes, square)

        def any_row(k: Integer) -> None:
            def one(j: Integer) -> None:
                source = self.at(b, (k, along), (self.integer("smin", j, last), across))
                self.store(self.load(source, 1), self.at(place(j), (k, columns)))

            last = self.integer("sub", self.width, 1)
            self.each(self.integer("add", self.emit(f"or i64 {last}, {lanes - 1}").name, 1), 1, one)

        self.either(
            self.equal(across, 1),
            lambda: self.each(self.depth, _STREAMS, dense_rows),
            lambda: self.either(
                self.equal(along, 1),
                lambda: self.each(self.width, lanes, dense_columns),
                lambda: self.each(self.depth, 1, any_row),
            ),
        )

    def band(self, a: str, c: str, top: Integer) -> None:
        """Emit all the tiles in `_COPIED_ROWS` rows of the block, from its row `top`."""
        g, tile = self.given, self.tile
        a, height = self.at(a, (top, g["a_row"])), self.left(self.height, top, _COPIED_ROWS)
        is_copied, rest = self.equal(g["a_row"], 1), self.divided(height, tile.rows)[1]
        whole = self.integer("sub", height, rest)

        def copy(k: Integer) -> None:
            def some(lanes: int, i: Integer, r: Integer) -> None:
                found = self.load(self.at(source, (i, 1), (r, 1)), lanes)
                self.store(found, self.at(self.copied, (i, self.room), (k, tile.rows), (r, 1)))

            source = self.at(a, (k, g["a_inner"]))
            for i in range(0, _COPIED_ROWS, CACHE_LINE // self.dtype.itemsize):
                self.prefetch(self.at(source, (_COPIED_ROWS + i, 1)))
            self.each(whole, tile.rows, lambda i: some(tile.rows, i, 0))
            self.each(rest, 1, partial(some, 1, whole))

        def tiles(i: Integer) -> None:
            number, row = self.left(height, i, tile.rows), self.integer("add", top, i)
            rows = _Rows(
                self.at(start, (i, self.choice(is_copied, self.room, g["a_row"]))),
                g["a_row"],
                step,
                number,
            )
            below = self.integer("sub", self.integer("add", self.row, row), self.column)
            skipped = self.emit(f"and i64 {self.integer('smax', below, 0)}, {-tile.columns}").name

            def one(j: Integer, _: object) -> Sequence[Operand]:
                stays = self.less(self.integer("add", j, tile.columns - 1), kept)
                starts = self.at(self.b, (j, 1)), self.at(self.panels, (j, self.room))
                panel = _Panel(
                    self.emit(f"select i1 {stays}, ptr {starts[0]}, ptr {starts[1]}").name,
                    self.choice(stays, g["b_inner"], tile.columns),
                )
                corner = self.at(c, (row, g["n"]), (j, 1))
                # Each tile prefetches one of the rows that come next.
                turn = self.divided(self.divided(j, tile.columns)[0], tile.rows)[1]
                ahead = self.at(rows.start, (self.integer("add", turn, tile.rows), g["a_row"]))
                self.one_tile(rows, panel, corner, self.left(self.width, j, tile.columns), ahead)
                return ()

            self.loop(self.choice(self.is_upper, skipped, 0), self.width, tile.columns, (), one)

        self.each(self.choice(is_copied, self.depth, 0), 1, copy)
        start = self.emit(f"select i1 {is_copied}, ptr {self.copied}, ptr {a}").name
        step = self.choice(is_copied, tile.rows, g["a_inner"])
        kept = self.integer("mul", self.width, g["in_place"])
        self.each(height, tile.rows, tiles)

    def one_tile(self, a: _Rows, panel: _Panel, c: str, columns: Integer, ahead: str) -> None:
        """Emit one tile, and store it at `c` or add it there. Only so many `columns` exist."""
        g = self.given
        pointers = a.start, panel.start, c, self.results, ahead
        integers = (
            panel.step,
            a.apart,
            a.step,
            a.number,
            columns,
            self.depth,
            g["n"],
            self.earlier,
            g["zero_wins"],
        )
        arguments = ", ".join([*(f"ptr {p}" for p in pointers), *(f"i64 {k}" for k in integers)])

        def call(vectors: int) -> str:
            """Emit the call of the function for the fewest vectors that do, of at most so many."""

            def exact() -> str:
                code = _Tile(self.dtype, self.tile, vectors)
                self.include(code, f"i1 @tile{vectors}({_Tile.PARAMETERS})", f"i1 {code.run()}")
                return self.emit(f"call i1 @tile{vectors}({arguments})").name

            if vectors == 1:
                return exact()
            fewer = self.less(columns, (vectors - 1) * self.lanes + 1)
            return self.either_test(fewer, lambda: call(vectors - 1), exact)

        unfinished = self.choice(call(self.tile.vectors), a.number, 0)
        self.each(unfinished, 1, partial(self.finish_row, a, panel, c, columns))

    def finish_row(self, a: _Rows, panel: _Panel, c: str, columns: Integer, r: Integer) -> None:
        """Emit the store of row `r` of a tile that was left in `results`.

        Under the zero rule, a vector that holds a NaN is computed again with care.
        """
        zero = literal(0, self.dtype, self.lanes)

        def vector(j: Integer) -> None:
            def term(k: Integer, totals: Sequence[Operand]) -> list[Operand]:
                x = self.splat(
                    self.load(self.at(a.start, (r, a.apart), (k, a.step)), 1), self.lanes
                )
                y = self.load(self.at(panel.start, (k, panel.step), (j, 1)))
                is_zero = self.operation(
                    "bitwise_or", *(self.operation("equal", v, zero) for v in (x, y))
                )
                return [self.select(is_zero, totals[0], self.operation("fma", x, y, totals[0]))]

            def again() -> None:
                self.store(self.loop(0, self.depth, 1, [zero], term)[0], source)

            source = self.at(self.results, (r, self.tile.columns), (j, 1))
            target = self.at(c, (r, self.given["n"]), (j, 1))
            gaps = self.any(self.operation("isnan", self.load(source)))
            self.either(
                self.less(0, self.choice(gaps, self.given["zero_wins"], 0)), again, lambda: None
            )
            count = self.integer("sub", columns, j)
            added = self.choice(self.less(0, self.earlier), count, 0)
            total = self.operation(
                "add", self.load(target, mask=self.first(added)), self.load(source)
            )
            self.store(total, target, self.first(count))

        self.each(columns, self.lanes, vector)


class _Tile(MatrixFunction):
    """Writes the function that sums one stretch of a tile that has so many `vectors` in a row.

    It is a function of its own, and is not unrolled, so that LLVM keeps it all in registers.
    """

    PARAMETERS = (
        "ptr %a, ptr %panel, ptr %c, ptr %results, ptr %ahead, i64 %pitch, i64 %apart, i64 %step, "
        "i64 %rows, i64 %columns, i64 %depth, i64 %n, i64 %earlier, i64 %zero_wins"
    )

    def __init__(self, dtype: DType, tile: Tile, vectors: int) -> None:
        super().__init__(dtype, tile.lanes)
        self.tile, self.vectors = tile, vectors

    def run(self) -> str:
        """Emit the function, and return the test of whether it left the tile in `results`.

        It does that if the tile is cut short, or if it has a NaN and zero wins.
        """
        rows, width = self.tile.rows, self.vectors * self.lanes
        for r in range(rows):
            for j in range(0, width, CACHE_LINE // self.dtype.itemsize):
                self.prefetch(self.at("%c", (r, "%n"), (j, 1)))
        totals = self.sums()
        pairs = zip(totals[::2], totals[1::2])
        nans = (self.emit(f"fcmp uno {x}, {y.name}", BOOL, x.lanes) for x, y in pairs)
        gaps = self.any(reduce(partial(self.operation, "bitwise_or"), nans))
        is_cut = self.less(self.integer("mul", "%rows", "%columns"), rows * width)
        is_left = self.less(0, self.choice(is_cut, 1, self.choice(gaps, "%zero_wins", 0)))

        def put(corner: str, apart: Integer, adds: bool = False) -> None:
            for k, total in enumerate(totals):
                target = self.at(corner, (k // self.vectors, apart), (k % self.vectors, self.lanes))
                self.store(
                    self.operation("add", self.load(target), total) if adds else total, target
                )

        self.either(
            is_left,
            partial(put, "%results", self.tile.columns),
            lambda: self.either(
                self.less(0, "%earlier"), partial(put, "%c", "%n", True), partial(put, "%c", "%n")
            ),
        )
        return is_left

    def sums(self) -> Sequence[Operand]:
        """Emit the products of the rows of `a` with the panel, and return them row by row."""
        last = self.integer("sub", "%rows", 1)
        lines = [
            self.at("%a", (self.integer("smin", r, last), "%apart")) for r in range(self.tile.rows)
        ]

        def terms(k: Integer, carried: Sequence[Operand]) -> Sequence[Operand]:
            offset, earlier, totals = carried[0].name, iter(carried[1:]), []
            self.prefetch(self.at("%ahead", (offset, 1)))
            bs = [
                self.load(self.at("%panel", (k, 1), (v, self.lanes))) for v in range(self.vectors)
            ]
            for line in lines:
                a = self.splat(self.load(self.at(line, (offset, 1)), 1), self.lanes)
                totals += [self.operation("fma", a, b, next(earlier)) for b in bs]
            return [self.emit(f"add i64 {offset}, %step"), *totals]

        zeros = [literal(0, self.dtype, self.lanes)] * (len(lines) * self.vectors)
        end = self.integer("mul", "%depth", "%pitch")
        return self.loop(0, end, "%pitch", [literal(0, INT64), *zeros], terms)[1:]
