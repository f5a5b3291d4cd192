"""LLVM instructions, as text, for the operations of the IR on scalars and vectors.

No instruction carries a fast-math flag, so NaNs, infinities and the order of sums are kept.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from duckgrad.dtypes import BOOL, INT64, DType
from duckgrad.kernels.expressions import LIBRARY


class Operand(NamedTuple):
    name: str
    dtype: DType
    lanes: int = 1

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def type_of(dtype: DType, lanes: int = 1) -> str:
    scalar = {"f": "float", "d": "double", "?": "i1"}.get(dtype.char) or f"i{8 * dtype.itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def literal(value: Any, dtype: DType, lanes: int = 1) -> Operand:
    # LLVM spells every float as the bits of a double.
    text = f"0x{struct.pack('>d', float(value)).hex()}" if dtype.kind == "f" else str(int(value))
    return Operand(text if lanes == 1 else f"splat ({type_of(dtype)} {text})", dtype, lanes)


#: By the kind of dtype: float, signed, unsigned or boolean.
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
    """The body of one LLVM function as it is written, and what it needs declared."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self.block = "entry"
        self._count = 0

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def emit(self, text: str, dtype: DType = INT64, lanes: int = 1) -> Operand:
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {text}")
        return Operand(name, dtype, lanes)

    def start(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def loop(
        self,
        low: Any,
        high: Any,
        step: int,
        initial: Sequence[Operand],
        body: Callable[[Any, Sequence[Operand]], Sequence[Operand]],
    ) -> Sequence[Operand]:
        """``for i in range(low, high, step): values = body(i, values)``, on numbers or names."""
        if isinstance(low, int) and isinstance(high, int) and high - low <= step:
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
        x = args[0]
        self.declarations.setdefault(
            name, f"declare {x.type} @{name}({', '.join(a.type for a in args)})"
        )
        return self.emit(f"call {x.type} @{name}({', '.join(map(str, args))})", x.dtype, x.lanes)

    def lane(self, x: Operand, k: Any) -> Operand:
        return x if x.lanes == 1 else self.emit(f"extractelement {x}, i64 {k}", x.dtype)

    def vector(self, scalars: Sequence[Operand]) -> Operand:
        if len(scalars) == 1:
            return scalars[0]
        made = Operand("poison", scalars[0].dtype, len(scalars))
        for k, scalar in enumerate(scalars):
            made = self.emit(f"insertelement {made}, {scalar}, i64 {k}", made.dtype, made.lanes)
        return made

    def shuffle(self, x: Operand, lanes: Sequence[int], other: str = "poison") -> Operand:
        if len(lanes) == 1:
            return self.lane(x, lanes[0])
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {k}' for k in lanes)}>"
        return self.emit(f"shufflevector {x}, {x.type} {other}, {mask}", x.dtype, len(lanes))

    def splat(self, x: Operand, lanes: int) -> Operand:
        if x.lanes == lanes:
            return x
        if not x.name.startswith("%"):
            return Operand(f"splat ({x})", x.dtype, lanes)
        vector = type_of(x.dtype, lanes)
        first = self.emit(f"insertelement {vector} poison, {x}, i64 0", x.dtype, lanes)
        return self.shuffle(first, [0] * lanes)

    def select(self, condition: Operand, x: Operand, y: Operand) -> Operand:
        return self.emit(f"select {condition}, {x}, {y}", x.dtype, x.lanes)

    def operation(self, op: str, *args: Operand) -> Operand:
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
        """A float out of range gives an arbitrary integer, as in NumPy, and never poison."""

        def convert(op: str, to: DType) -> Operand:
            raw = self.emit(f"{op} {x} to {type_of(to, x.lanes)}", to, x.lanes)
            return self.emit(f"freeze {raw}", to, x.lanes)

        if dtype.kind == "u" and dtype.itemsize == 8:
            negative = self.operation("less", x, literal(0, x.dtype, x.lanes))
            return self.select(negative, convert("fptosi", dtype), convert("fptoui", dtype))
        through = dtype if dtype.kind == "i" and dtype.itemsize >= 4 else INT64
        return self.cast(convert("fptosi", through), dtype)

    def library(self, op: str, args: Sequence[Operand]) -> Operand:
        """The C library's function, on each lane."""
        name = {"power": "pow"}.get(op, op.replace("arc", "a")) + "f" * (args[0].dtype.char == "f")
        if args[0].lanes == 1:
            return self.call(name, args)

        def one(k: Any, values: Sequence[Operand]) -> list[Operand]:
            found, (made,) = self.call(name, [self.lane(arg, k) for arg in args]), values
            return [self.emit(f"insertelement {made}, {found}, i64 {k}", made.dtype, made.lanes)]

        return self.loop(0, args[0].lanes, 1, args[:1], one)[0]

    def any(self, flags: Operand) -> str:
        """The name of an `i1` that is true if any lane is."""
        if flags.lanes == 1:
            return flags.name
        packed = self.emit(f"bitcast {flags} to i{flags.lanes}").name
        return self.emit(f"icmp ne i{flags.lanes} {packed}, 0").name

    def rarely(self, op: str, flag: Operand, fast: Operand, *args: Operand) -> Operand:
        packed = self.any(flag)
        before, cold, after = self.block, self.fresh(), self.fresh()
        weights = '!{!"branch_weights", i32 1, i32 100000}'
        self.lines.append(f"br i1 {packed}, label %{cold}, label %{after}, !prof {weights}")
        self.start(cold)
        slow = self.select(flag, self.library(op, args), fast)
        self.lines.append(f"br label %{after}")
        merge = f"phi {fast.type} [{fast.name}, %{before}], [{slow.name}, %{self.block}]"
        self.start(after)
        return self.emit(merge, fast.dtype, fast.lanes)
