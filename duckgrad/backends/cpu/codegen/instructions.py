"""LLVM instructions, as text, for the operations of the IR on scalars and vectors.

No instruction allows fast maths, so NaNs, infinities and the order of sums are kept.
"""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from duckgrad.dtypes import BOOL, INT64, DType
from duckgrad.kernels.expressions import LIBRARY

#: A 64-bit integer in emitted code: a number if it is known, or else the name of an LLVM value.
Integer: TypeAlias = int | str


class Operand(NamedTuple):
    """An LLVM value: a scalar, or a vector of `lanes`. Its `name` may be a constant's text."""

    name: str
    dtype: DType
    lanes: int = 1

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def type_of(dtype: DType, lanes: int = 1) -> str:
    """Return the LLVM type of a scalar of `dtype`, or of a vector of `lanes` of them."""
    scalar = {"f": "float", "d": "double", "?": "i1"}.get(dtype.char) or f"i{8 * dtype.itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def literal(value: float, dtype: DType, lanes: int = 1) -> Operand:
    """Return the constant operand that has `value` in every lane."""
    # LLVM spells every float as the bits of a double.
    text = f"0x{struct.pack('>d', float(value)).hex()}" if dtype.kind == "f" else str(int(value))
    return Operand(text if lanes == 1 else f"splat ({type_of(dtype)} {text})", dtype, lanes)


#: The instruction for floats, for signed integers, and for unsigned integers or booleans.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "", ""),
    "quotient": ("", "sdiv", "udiv"),
    "fmod": ("frem", "srem", "urem"),
    "bitwise_and": ("", "and", "and"),
    "bitwise_or": ("", "or", "or"),
    "bitwise_xor": ("", "xor", "xor"),
    "left_shift": ("", "shl", "shl"),
    "right_shift": ("", "ashr", "lshr"),
}
_COMPARISONS = {
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne", "icmp ne"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
}
_INTRINSICS = {
    "sqrt": "sqrt", "copysign": "copysign", "floor": "floor", "ceil": "ceil", "trunc": "trunc",
    "rint": "rint", "fma": "fmuladd", "absolute": "fabs",
}  # fmt: skip
_LOGICAL = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}


class Function:
    """Collects the instructions of one LLVM function, and the declarations that they need."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self.block = "entry"  # the label of the basic block that is being written
        self._count = 0

    def fresh(self) -> str:
        """Return an unused name for a value or a basic block, without the `%`."""
        self._count += 1
        return f"v{self._count}"

    def emit(self, text: str, dtype: DType = INT64, lanes: int = 1) -> Operand:
        """Add the instruction `text`, and return its result, which has this dtype and lanes."""
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {text}")
        return Operand(name, dtype, lanes)

    def start(self, block: str) -> None:
        """Begin the basic block that has the label `block`."""
        self.lines.append(f"{block}:")
        self.block = block

    def loop(
        self,
        low: Integer,
        high: Integer,
        step: Integer,
        initial: Sequence[Operand],
        body: Callable[[Integer, Sequence[Operand]], Sequence[Operand]],
    ) -> Sequence[Operand]:
        """Emit ``for i in range(low, high, step): values = body(i, values)``.

        The values start as `initial`, and the last ones are returned. `body` is called at most
        once, to emit its instructions.
        """
        if isinstance(low, int) and isinstance(high, int) and high - low <= int(step):
            return body(low, initial) if low < high else initial
        before, head, after, i = self.block, self.fresh(), self.fresh(), f"%{self.fresh()}"
        enters = self.emit(f"icmp slt i64 {low}, {high}")
        self.lines.append(f"br i1 {enters.name}, label %{head}, label %{after}")
        self.start(head)
        first_line, values = len(self.lines), [v._replace(name=f"%{self.fresh()}") for v in initial]
        results = body(i, values)
        following = self.emit(f"add nsw i64 {i}, {step}").name
        again = self.emit(f"icmp slt i64 {following}, {high}")
        self.lines.append(f"br i1 {again.name}, label %{head}, label %{after}")
        last = self.block
        merges = [
            f"phi {v.type} [{v.name}, %{before}], [{r.name}, %{last}]"
            for v, r in zip(initial, results)
        ]
        self.lines[first_line:first_line] = [
            f"{i} = phi i64 [{low}, %{before}], [{following}, %{last}]",
            *(f"{v.name} = {merge}" for v, merge in zip(values, merges)),
        ]
        self.start(after)
        return [self.emit(merge, v.dtype, v.lanes) for v, merge in zip(initial, merges)]

    def call(self, name: str, args: Sequence[Operand]) -> Operand:
        """Declare and call the function `name`, whose result is typed like its first argument."""
        x = args[0]
        self.declarations.setdefault(
            name, f"declare {x.type} @{name}({', '.join(a.type for a in args)})"
        )
        return self.emit(f"call {x.type} @{name}({', '.join(map(str, args))})", x.dtype, x.lanes)

    def lane(self, x: Operand, k: Integer) -> Operand:
        """Emit the scalar in lane `k` of `x`."""
        return x if x.lanes == 1 else self.emit(f"extractelement {x}, i64 {k}", x.dtype)

    def vector(self, scalars: Sequence[Operand]) -> Operand:
        """Emit the vector that has these scalars as its lanes. A lone operand is left as it is."""
        if len(scalars) == 1:
            return scalars[0]
        made = Operand("poison", scalars[0].dtype, len(scalars))
        for k, scalar in enumerate(scalars):
            made = self.emit(f"insertelement {made}, {scalar}, i64 {k}", made.dtype, made.lanes)
        return made

    def shuffle(self, x: Operand, lanes: Sequence[int], other: str = "poison") -> Operand:
        """Emit the vector of the chosen `lanes` of `x`. Those past its end come from `other`."""
        if len(lanes) == 1:
            return self.lane(x, lanes[0])
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {k}' for k in lanes)}>"
        return self.emit(f"shufflevector {x}, {x.type} {other}, {mask}", x.dtype, len(lanes))

    def splat(self, x: Operand, lanes: int) -> Operand:
        """Emit the vector with the scalar `x` in every lane, unless `x` is that wide already."""
        if x.lanes == lanes:
            return x
        if not x.name.startswith("%"):
            return Operand(f"splat ({x})", x.dtype, lanes)
        vector = type_of(x.dtype, lanes)
        first = self.emit(f"insertelement {vector} poison, {x}, i64 0", x.dtype, lanes)
        return self.shuffle(first, [0] * lanes)

    def select(self, condition: Operand, x: Operand, y: Operand) -> Operand:
        """Emit the choice of `x` where `condition` holds, and else `y`."""
        return self.emit(f"select {condition}, {x}, {y}", x.dtype, x.lanes)

    def operation(self, op: str, *args: Operand) -> Operand:
        """Emit the IR's operation `op` on operands that have the same number of lanes."""
        x, y = args[0], args[-1]
        kind, dtype, lanes = {"f": 0, "i": 1}.get(x.dtype.kind, 2), x.dtype, x.lanes
        if op == "where":
            return self.select(*args)
        if dtype == BOOL and op in _LOGICAL:
            return self.emit(f"{_LOGICAL[op]} {x}, {y.name}", dtype, lanes)
        if op in _BINARY:
            return self.emit(f"{_BINARY[op][kind]} {x}, {y.name}", dtype, lanes)
        if op in _COMPARISONS:
            return self.emit(f"{_COMPARISONS[op][kind]} {x}, {y.name}", BOOL, lanes)
        if op in LIBRARY:
            return self.library(op, args)
        zero = literal(0, dtype, lanes)
        if op in _INTRINSICS and kind == 0:
            suffix = f"{f'v{lanes}' * (lanes > 1)}f{8 * dtype.itemsize}"
            return self.call(f"llvm.{_INTRINSICS[op]}.{suffix}", args)
        match op:
            case "isnan":
                return self.emit(f"fcmp uno {x}, {zero.name}", BOOL, lanes)
            case "negative":
                if kind:
                    return self.operation("subtract", zero, x)
                return self.emit(f"fneg {x}", dtype, lanes)
            case "invert":
                ones = literal(-1 if dtype != BOOL else 1, dtype, lanes)
                return self.operation("bitwise_xor", x, ones)
            case "absolute":
                is_negative = self.operation("less", x, zero)
                return self.select(is_negative, self.operation("negative", x), x)
            case "maximum" | "minimum":
                beats = self.operation("less", *((y, x) if op == "maximum" else (x, y)))
                found = self.select(beats, x, y)  # which is y if either is NaN
                return found if kind else self.select(self.operation("isnan", x), x, found)
            case "times":
                are_zero = [self.operation("equal", arg, zero) for arg in args]
                either = self.operation("bitwise_or", *are_zero)
                return self.select(either, zero, self.operation("multiply", x, y))
        raise NotImplementedError(op)

    def cast(self, x: Operand, dtype: DType) -> Operand:
        """Emit the conversion of `x` to `dtype`."""
        source, target = x.dtype, type_of(dtype, x.lanes)
        if type_of(source) == type_of(dtype):
            return x._replace(dtype=dtype)
        grows = source == BOOL or dtype.itemsize > source.itemsize
        if source.kind == "f" and dtype.kind != "f":
            return self._truncated(x, dtype)
        if source.kind == "f":
            op = "fpext" if grows else "fptrunc"
        elif dtype.kind == "f" and source == BOOL:
            return self.select(x, literal(1, dtype, x.lanes), literal(0, dtype, x.lanes))
        elif dtype.kind == "f":
            op = "sitofp" if source.kind == "i" else "uitofp"
        else:
            op = ("sext" if source.kind == "i" else "zext") if grows else "trunc"
        return self.emit(f"{op} {x} to {target}", dtype, x.lanes)

    def _truncated(self, x: Operand, dtype: DType) -> Operand:
        """Emit the conversion of a float to an integer.

        A float out of range gives an arbitrary integer, as in NumPy, and never poison.
        """

        def convert(op: str, to: DType) -> Operand:
            raw = self.emit(f"{op} {x} to {type_of(to, x.lanes)}", to, x.lanes)
            return self.emit(f"freeze {raw}", to, x.lanes)

        if dtype.kind == "u" and dtype.itemsize == 8:
            negative = self.operation("less", x, literal(0, x.dtype, x.lanes))
            return self.select(negative, convert("fptosi", dtype), convert("fptoui", dtype))
        through = dtype if dtype.kind == "i" and dtype.itemsize >= 4 else INT64
        return self.cast(convert("fptosi", through), dtype)

    def library(self, op: str, args: Sequence[Operand]) -> Operand:
        """Emit a call of the C library's function for `op`, on each lane in turn."""
        name = {"power": "pow"}.get(op, op.replace("arc", "a")) + "f" * (args[0].dtype.char == "f")
        if args[0].lanes == 1:
            return self.call(name, args)

        def one(k: Integer, values: Sequence[Operand]) -> list[Operand]:
            found, (made,) = self.call(name, [self.lane(arg, k) for arg in args]), values
            return [self.emit(f"insertelement {made}, {found}, i64 {k}", made.dtype, made.lanes)]

        return self.loop(0, args[0].lanes, 1, args[:1], one)[0]

    def any(self, mask: Operand) -> str:
        """Emit the test of whether any lane of `mask` is true, and return the name of that `i1`."""
        if mask.lanes == 1:
            return mask.name
        packed = self.emit(f"bitcast {mask} to i{mask.lanes}").name
        return self.emit(f"icmp ne i{mask.lanes} {packed}, 0").name

    def rarely(self, op: str, test: Operand, fast: Operand, *args: Operand) -> Operand:
        """Emit `fast`, except in the lanes where `test` holds, which get the library's `op`.

        The library is called only on a cold branch, which is taken if any lane needs it.
        """
        packed = self.any(test)
        before, cold, after = self.block, self.fresh(), self.fresh()
        weights = '!{!"branch_weights", i32 1, i32 100000}'
        self.lines.append(f"br i1 {packed}, label %{cold}, label %{after}, !prof {weights}")
        self.start(cold)
        slow = self.select(test, self.library(op, args), fast)
        self.lines.append(f"br label %{after}")
        merge = f"phi {fast.type} [{fast.name}, %{before}], [{slow.name}, %{self.block}]"
        self.start(after)
        return self.emit(merge, fast.dtype, fast.lanes)
