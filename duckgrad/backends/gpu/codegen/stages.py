"""A stage: text that all the threads of a GPU run, with no order among them.

The text depends only on the operations. Ranks, extents, strides, offsets and constants are
*numbers*, which it reads at run time from `p`, so that a new shape needs no new compile. It is
right for any number of groups, and for any group of 32 to 1024 lanes.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from duckgrad.backends.gpu.codegen import scalars
from duckgrad.backends.gpu.codegen.dialects import Dialect
from duckgrad.dtypes import Shape
from duckgrad.kernels.expressions import Expr, rewrite
from duckgrad.kernels.ir import Address, Buffer, Store
from duckgrad.traversal import walk

#: Opens a loop in which the threads share out the items below a count.
EACH = "for (i64 item = group * lanes + lane; item < {}; item += groups * lanes) {{"
#: One group takes a loop of up to this many elements.
SMALL = 4096


class Stage(NamedTuple):
    """The text of one stage, with the buffers and numbers that it runs on."""

    text: str
    buffers: Sequence[Buffer]  # the text calls them b0, b1, ...
    numbers: Sequence[int]
    threads: int  # how many it can keep busy
    small: bool  # one group is enough, so a barrier can stand in for a new launch
    shared: int = 0  # how many 8-byte words it needs at `shared`


class Writer:
    """Builds a stage over the indices of `shape`.

    Whatever depends on the indices is a *counter*: an offset plus a stride for each axis.
    """

    def __init__(self, shape: Shape, dialect: Dialect) -> None:
        self.shape, self.dialect = shape, dialect
        self._buffers: dict[Buffer, int] = {}
        self._numbers: list[int] = []
        self._counters: list[Address] = []
        self._axes: dict[int, str] = {}
        self._names: dict[Expr, str] = {}
        self._tables: list[tuple[int, list[int]]] = []

    def number(self, value: int) -> str:
        """Add `value` to the stage's numbers, and return the text that reads it."""
        self._numbers.append(value)
        return f"p[{len(self._numbers) - 1}]"

    def buffer(self, buffer: Buffer) -> str:
        """Return the name of `buffer` in the text, adding it to the stage's buffers if new."""
        return f"b{self._buffers.setdefault(buffer, len(self._buffers))}"

    def counter(self, address: Address) -> str:
        """Add a counter that follows `address`, and return the name of its variable."""
        self._counters.append(address)
        return f"a{len(self._counters) - 1}"

    def constant(self, expr: Expr) -> str:
        """Return the text of a constant, whose bits become one of the stage's numbers."""
        bits = int(np.asarray(expr.data).view(f"i{expr.dtype.itemsize}"))
        return scalars.from_bits(self.number(bits), expr.dtype)

    def _index(self, axis: int) -> str:
        """Return the name of the counter that holds the index along `axis`."""
        if axis not in self._axes:
            unit = tuple(int(k == axis) for k in range(len(self.shape)))
            self._axes[axis] = self.counter(Address(0, unit))
        return self._axes[axis]

    def element(self, buffer: Buffer, address: Address, *indices: str) -> str:
        """Return the text of the element of `buffer` at `address`, plus any `indices`."""
        terms = [self.counter(address), *indices]
        for axis, low, high in address.clamps:
            i, ends = self._index(axis), f"{self.number(low)}, {self.number(high)}"
            terms.append(f"(dg_clamp({i}, {ends}) - {i}) * {self.number(address.strides[axis])}")
        return f"{self.buffer(buffer)}[{' + '.join(terms)}]"

    def values(self, roots: Iterable[Expr]) -> tuple[list[str], list[str]]:
        """Return the lines that compute `roots`, and the variable that holds each root.

        What an earlier call computed is not computed again.
        """
        roots = rewrite(roots, lambda expr: scalars.expanded(expr, self.dialect))
        lines, names = [], self._names
        for expr in walk(roots, names):
            text = self._value(expr, [names[arg] for arg in expr.args])
            names[expr] = f"v{len(names)}"
            lines.append(f"const {scalars.value_type(expr.dtype)} {names[expr]} = {text};")
        return lines, [names[root] for root in roots]

    def _value(self, expr: Expr, args: Sequence[str]) -> str:
        """Return the text of one operation on the variables `args`."""
        match expr.op:
            case "constant":
                return self.constant(expr)
            case "load":
                return scalars.loaded(self.element(*expr.data, *args), expr.dtype)
            case "within":
                i = self._index(expr.data.axis)
                return f"{self.number(expr.data.low)} <= {i} && {i} < {self.number(expr.data.high)}"
            case "position":
                return self.counter(expr.data)
            case "previous":
                return "previous"
        return scalars.spelled(expr, args, self.dialect)

    def stores(self, stores: Sequence[Store]) -> list[str]:
        """Return the lines that compute the values of all the stores, and then write them."""
        lines, values = self.values(store.value for store in stores)
        more, indices = self.values(store.index for store in stores if store.index is not None)
        lines += more
        for store, value in zip(stores, values):
            index = [] if store.index is None else [indices.pop(0)]
            target = self.element(store.buffer, store.address, *index)
            lines.append(f"{target} = {scalars.stored(value, store.buffer.dtype)};")
        return lines

    def starts(self) -> str:
        """Return the line that declares the counters, at index zero.

        Call this, `nested` and `moves` only once all the counters have been added.
        """
        each = (f"a{k} = {self.number(a.offset)}" for k, a in enumerate(self._counters))
        return f"i64 {', '.join(each)};"

    def nested(self, lines: Iterable[str]) -> list[str]:
        """Wrap `lines` in a block that has its own copies of the counters, which it may move."""
        count = range(len(self._counters))
        saved = ", ".join(f"s{k} = a{k}" for k in count)
        copies = ", ".join(f"a{k} = s{k}" for k in count)
        return [f"const i64 {saved}; {{ i64 {copies};", *lines, "}"]

    def moves(self, axes: Sequence[int], index: str) -> str:
        """Return the text that advances the counters to element `index`, in C order, of `axes`."""
        rows: list[list[int]] = []  # innermost first: an extent, then each counter's stride
        for axis in reversed(axes):
            extent, strides = self.shape[axis], [a.strides[axis] for a in self._counters]
            if rows and strides == [stride * rows[-1][0] for stride in rows[-1][1:]]:
                rows[-1][0] *= extent
            elif extent > 1:
                rows.append([extent, *strides])
        self._tables.append((len(self._numbers), [n for row in rows for n in row]))
        table, rank, count = self.number(0), self.number(len(rows)), len(self._counters)
        steps = " ".join(f"a{k} += i * row[{k + 1}];" for k in range(count))
        return (
            f"{{ CONSTANT i64* row = p + {table}; i64 rest = {index};\n"
            f"for (i64 left = {rank}; left > 0; left--, row += {count + 1}) {{\n"
            "const i64 outer = left > 1 ? dg_quotient(rest, row[0]) : 0, i = rest - outer * row[0];"
            f"\nrest = outer; {steps} }} }}"
        )

    def extent(self, axes: Iterable[int]) -> int:
        """Return how many elements these axes have together."""
        return math.prod(self.shape[axis] for axis in axes)

    def finish(self, lines: Iterable[str], threads: int, small: bool, shared: int = 0) -> Stage:
        """Return the stage whose text is `lines`, with the tables of `moves` among its numbers."""
        numbers = self._numbers
        for slot, table in self._tables:
            numbers[slot] = len(numbers)
            numbers += table
        return Stage("\n".join(lines), list(self._buffers), numbers, threads, small, shared)
