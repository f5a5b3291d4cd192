"""Checking that a kernel obeys the rules of the IR, above all that it stays inside its buffers."""

from collections.abc import Iterator

from duckgrad.dtypes import BOOL, INT64, Shape
from duckgrad.geometry import Geometry
from duckgrad.kernels import printing
from duckgrad.kernels.complexes import COMPLEX, REAL
from duckgrad.kernels.expressions import ARITHMETIC, LIBRARY, PREDICATES, Expr
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, Range, Store
from duckgrad.traversal import walk

_COMBINES = (None, "add", "multiply", "maximum", "minimum")
#: The operations whose operands and result all have one dtype.
_UNIFORM = ARITHMETIC | LIBRARY | {"times", "quotient", "fma"}


class VerificationError(AssertionError):
    """The compiler has made something that breaks its own rules."""


def verify_kernel(kernel: Kernel) -> None:
    """Raise `VerificationError`, with the kernel's text, if the kernel is not well formed."""
    if (fault := next(_kernel_faults(kernel), None)) is not None:
        raise VerificationError(f"{fault}, in\n{printing.format_kernel(kernel)}")


def _kernel_faults(kernel: Kernel) -> Iterator[str]:
    if not kernel.private <= set(kernel.written):
        yield "A private buffer is never written"
    if kernel.tiled and len({loop.shape[:1] for loop in kernel.loops}) != 1:
        yield "The loops of a tiled kernel differ in their first axis"
    for loop in kernel.loops:
        if 0 in loop.shape or not loop.stores:
            yield "A loop is empty"
        for expr in walk(loop.roots):
            yield from _expression_faults(expr, loop)
        for store in loop.stores:
            yield from _store_faults(store, loop.shape)


def _is_range_of(span: Range, shape: Shape) -> bool:
    return 0 <= span.axis < len(shape) and 0 <= span.low < span.high <= shape[span.axis]


def _access_faults(
    buffer: Buffer, address: Address, index: Expr | None, shape: Shape
) -> Iterator[str]:
    """Yield what is wrong with one load or store.

    A computed `index` cannot be checked here, so only the rest of the address is.
    """
    if len(address.strides) != len(shape):
        yield "An address has not one stride for each axis"
        return
    if index is not None and index.dtype.kind not in "iu":
        yield f"An index has dtype {index.dtype}"
    extents, offset = list(shape), address.offset
    for clamp in address.clamps:
        if not _is_range_of(clamp, shape):
            yield "A clamp lies outside the loop"
            return
        extents[clamp.axis] = clamp.high - clamp.low
        offset += clamp.low * address.strides[clamp.axis]
    low, high = Geometry(tuple(extents), address.strides, offset).span
    if low < 0 or high > buffer.size:
        yield f"Elements {low} to {high - 1} are used of a buffer of {buffer.size}"


def _expression_faults(expr: Expr, loop: Loop) -> Iterator[str]:
    op, dtypes = expr.op, [arg.dtype for arg in expr.args]
    if op == "load":
        buffer, address = expr.data
        yield from _access_faults(buffer, address, next(iter(expr.args), None), loop.shape)
        is_typed = expr.dtype == buffer.dtype
    elif op == "within":
        is_typed = expr.dtype == BOOL
        if not _is_range_of(expr.data, loop.shape):
            yield "A range lies outside the loop"
    elif op == "position":
        is_typed = expr.dtype == INT64 and len(expr.data.strides) == len(loop.shape)
    elif op == "previous":
        is_typed = expr.dtype == loop.stores[0].value.dtype
        if len(loop.stores) != 1 or not loop.shape:
            yield "`previous` needs a loop with an axis and one store"
    elif op not in ("cast", "where") and dtypes and dtypes[0].kind == "c":
        is_typed = len(set(dtypes)) == 1 and op in (COMPLEX if expr.dtype.kind == "c" else REAL)
    elif op in _UNIFORM:
        is_typed = set(dtypes) == {expr.dtype} and (op not in LIBRARY or expr.dtype.kind == "f")
    elif op in PREDICATES:
        is_typed = len(set(dtypes)) == 1 and expr.dtype == BOOL
    elif op in ("where", "rarely"):
        is_typed = dtypes[0] == BOOL and set(dtypes[1:]) == {expr.dtype}
    elif op in ("cast", "bitcast"):
        is_typed = len(dtypes) == 1 and (op == "cast" or dtypes[0].itemsize == expr.dtype.itemsize)
    elif op in ("constant", "number"):
        is_typed = not dtypes
    else:
        yield f"There is no operation {op!r}"
        return
    if not is_typed:
        yield f"{op} gives {expr.dtype} from ({', '.join(map(str, dtypes))})"


def _store_faults(store: Store, shape: Shape) -> Iterator[str]:
    yield from _access_faults(store.buffer, store.address, store.index, shape)
    if store.value.dtype != store.buffer.dtype:
        yield f"A {store.value.dtype} is stored in a buffer of {store.buffer.dtype}"
    if store.combine not in _COMBINES:
        yield f"A store cannot combine by {store.combine!r}"
    is_plain = store.combine is None and store.index is None
    if is_plain and any(n > 1 and not stride for n, stride in zip(shape, store.address.strides)):
        yield "A plain store writes one element many times"
