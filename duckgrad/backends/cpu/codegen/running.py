"""Running sums and products as LLVM IR. They keep NumPy's order, and so its bits.

The array is seen as (major, length, minor), and runs along the middle axis. A task takes a block
of the other two.
"""

from collections.abc import Sequence

from duckgrad.backends.cpu.codegen.instructions import Integer, Operand
from duckgrad.backends.cpu.codegen.matrices import MatrixFunction
from duckgrad.dtypes import DType

#: The words that follow the pointers to the operand and the result. The last three are the
#: operand's strides, in elements; the result is in C order.
ARGUMENTS = (
    "major", "length", "minor", "block_major", "block_minor", "minor_blocks",
    "x_major", "x_length", "x_minor",
)  # fmt: skip
#: So many rows advance together, since each step must wait for the one before.
TOGETHER = 4


def emit(dtype: DType, combine: str, lanes: int) -> str:
    """Return the LLVM module for a running "add" or "multiply" of `dtype`."""
    code = _Running(dtype, lanes, combine)
    code.run()
    return code.module(lanes * dtype.itemsize)


class _Running(MatrixFunction):
    """Writes the function for one block."""

    def __init__(self, dtype: DType, lanes: int, combine: str) -> None:
        super().__init__(dtype, lanes)
        self.combine = combine
        self.given = {name: self.word(4 + k).name for k, name in enumerate(ARGUMENTS)}

    def run(self) -> None:
        """Emit one task: as vectors if the minor axis is dense, and else row by row."""
        g = self.given
        blocks = self.divided("%task", g["minor_blocks"])
        top, left = (
            self.integer("mul", k, g[f"block_{axis}"])
            for k, axis in zip(blocks, ("major", "minor"))
        )
        height = self.left(g["major"], top, g["block_major"])
        width = self.left(g["minor"], left, g["block_minor"])
        self.plane = self.integer("mul", g["length"], g["minor"])
        x = self.at(self.pointer(0), (top, g["x_major"]), (left, g["x_minor"]))
        out = self.at(self.pointer(1), (top, self.plane), (left, 1))

        def rows(count: int, i: Integer) -> None:
            self.each(width, 1, lambda j: self.rows(count, *corners(i, j)))

        def corners(i: Integer, j: Integer = 0) -> tuple[str, str]:
            return self.at(x, (i, g["x_major"]), (j, g["x_minor"])), self.at(
                out, (i, self.plane), (j, 1)
            )

        def by_rows() -> None:
            whole = self.emit(f"and i64 {height}, {-TOGETHER}").name
            self.each(whole, TOGETHER, lambda i: rows(TOGETHER, i))
            self.each(
                self.integer("sub", height, whole),
                1,
                lambda i: rows(1, self.integer("add", whole, i)),
            )

        is_dense = self.equal(self.choice(self.less(1, g["minor"]), g["x_minor"], 0), 1)
        self.either(
            is_dense,
            lambda: self.each(height, 1, lambda i: self.vectors(*corners(i), width)),
            by_rows,
        )

    def rows(self, count: int, x: str, out: str) -> None:
        """Emit the walks along so many rows, which follow each other along the major axis."""
        g = self.given
        lines = [
            (self.at(x, (r, g["x_major"])), self.at(out, (r, self.plane))) for r in range(count)
        ]

        def step(t: Integer, totals: Sequence[Operand]) -> list[Operand]:
            found = [self.load(self.at(source, (t, g["x_length"])), 1) for source, _ in lines]
            if totals:
                found = [self.operation(self.combine, *pair) for pair in zip(totals, found)]
            for total, (_, target) in zip(found, lines):
                self.store(total, self.at(target, (t, g["minor"])))
            return found

        self.loop(1, g["length"], 1, step(0, ()), step)

    def vectors(self, x: str, out: str, width: Integer) -> None:
        """Emit the walks along so many neighbouring columns."""
        g = self.given

        def step(t: Integer, _: object = None) -> Sequence[Operand]:
            def vector(j: Integer) -> None:
                mask, target = (
                    self.first(self.integer("sub", width, j)),
                    self.at(out, (t, g["minor"]), (j, 1)),
                )
                found = self.load(self.at(x, (t, g["x_length"]), (j, 1)), mask=mask)
                if t != 0:
                    earlier = self.load(self.at(target, (-1, g["minor"])), mask=mask)
                    found = self.operation(self.combine, earlier, found)
                self.store(found, target, mask)

            self.each(width, self.lanes, vector)
            return ()

        step(0)
        self.loop(1, g["length"], 1, (), step)
