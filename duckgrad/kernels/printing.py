"""Kernels as text, for reading."""

from collections.abc import Hashable

from duckgrad.kernels.expressions import Expr
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, Store
from duckgrad.traversal import walk


class Names:
    """Numbers things in the order in which they are first mentioned."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._numbers: dict[Hashable, int] = {}

    def __call__(self, thing: Hashable) -> str:
        return f"{self._prefix}{self._numbers.setdefault(thing, len(self._numbers))}"


def _sum(address: Address, *more: str) -> str:
    """Return an address as a sum of terms in the loop's indices, followed by `more`."""
    indices = [f"i{axis}" for axis in range(len(address.strides))]
    for axis, low, high in address.clamps:
        indices[axis] = f"clamp(i{axis}, {low}, {high - 1})"
    moves = (i if s == 1 else f"{s}*{i}" for i, s in zip(indices, address.strides) if s)
    terms = [*[str(address.offset)] * bool(address.offset), *moves, *more]
    return " + ".join(terms) or "0"


def _operation(expr: Expr, args: list[str], buffers: Names) -> str:
    match expr.op:
        case "load":
            return f"{buffers(expr.data[0])}[{_sum(expr.data[1], *args)}]"
        case "within":
            return f"{expr.data.low} <= i{expr.data.axis} < {expr.data.high}"
        case "position":
            return _sum(expr.data)
    settings = [] if expr.data is None else [str(expr.data)]
    return f"{expr.op}({', '.join([*settings, *args])})"


def _assignment(store: Store, values: dict[Expr, str], buffers: Names) -> str:
    index = [] if store.index is None else [values[store.index]]
    target = f"{buffers(store.buffer)}[{_sum(store.address, *index)}]"
    return f"{target} {store.combine or ''}= {values[store.value]}"


def loop_lines(loop: Loop, buffers: Names) -> list[str]:
    """Return the lines that show a loop, with the names that `buffers` gives its buffers."""
    ranges = ", ".join(f"i{axis} < {n}" for axis, n in enumerate(loop.shape))
    lines, name = [f"for {ranges}:" if ranges else "once:"], Names("v")
    values: dict[Expr, str] = {}
    for expr in walk(loop.roots):
        values[expr] = str(expr.data) if expr.op == "constant" else name(expr)
        if expr.op != "constant":
            text = _operation(expr, [values[arg] for arg in expr.args], buffers)
            lines.append(f"  {values[expr]}: {expr.dtype} = {text}")
    return lines + [f"  {_assignment(store, values, buffers)}" for store in loop.stores]


def declaration(buffer: Buffer, buffers: Names) -> str:
    """Return the name of a buffer with its dtype and size."""
    return f"{buffers(buffer)}: {buffer.dtype}[{buffer.size}]"


def format_kernel(kernel: Kernel, buffers: Names | None = None) -> str:
    """Return a kernel as text. Pass `buffers` to name buffers alike in several kernels."""
    buffers = buffers or Names("b")
    declared = (
        "private " * (buffer in kernel.private) + declaration(buffer, buffers)
        for buffer in kernel.buffers
    )
    head = f"{'tiled ' * kernel.tiled}kernel({', '.join(declared)}):"
    body = (line for loop in kernel.loops for line in loop_lines(loop, buffers))
    return "\n  ".join([head, *body])
