"""Rewriting a kernel so that each complex number in it is two real ones."""

from __future__ import annotations

from duckgrad.dtypes import real_dtype
from duckgrad.kernels import ir
from duckgrad.kernels.complexes import COMPLEX, REAL, Pair, chosen
from duckgrad.kernels.expressions import Expr, cast, constant, rebuild
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, Store
from duckgrad.traversal import walk


def split(kernel: Kernel) -> tuple[Kernel, dict[Buffer, Buffer]]:
    """Return the kernel of real numbers, and the complex buffer that each new one stands for."""
    exprs = walk([root for loop in kernel.loops for root in loop.roots])
    if all(expr.dtype.kind != "c" for expr in exprs):
        return kernel, {}
    twins = {
        buffer: Buffer(2 * buffer.size, real_dtype(buffer.dtype))
        for buffer in kernel.buffers
        if buffer.dtype.kind == "c"
    }
    reals: dict[Expr, Expr] = {}
    pairs: dict[Expr, Pair] = {}

    def places(address: Address, index: Expr | None) -> list[tuple[Address, Expr | None]]:
        doubled = address._replace(strides=tuple(2 * stride for stride in address.strides))
        moved = None if index is None else reals[index] * 2
        return [(doubled._replace(offset=2 * address.offset + k), moved) for k in (0, 1)]

    def pair(expr: Expr) -> Pair:
        dtype, args = real_dtype(expr.dtype), expr.args
        if expr.op == "constant":
            return Pair(constant(expr.data.real, dtype), constant(expr.data.imag, dtype))
        if expr.op == "load":
            given = places(expr.data[1], args[0] if args else None)
            return Pair(*(ir.load(twins[expr.data[0]], *each) for each in given))
        if expr.op == "where":
            return chosen(reals[args[0]], pairs[args[1]], pairs[args[2]])
        if expr.op == "cast":
            parts = pairs.get(args[0]) or (reals[args[0]], constant(0, dtype))
            return Pair(*(cast(part, dtype) for part in parts))
        return COMPLEX[expr.op](*(pairs[arg] for arg in args))

    for expr in exprs:
        if expr.dtype.kind == "c":
            pairs[expr] = pair(expr)
        elif not expr.args or expr.args[0] not in pairs:
            reals[expr] = rebuild(expr, tuple(reals[arg] for arg in expr.args))
        elif expr.op == "cast":
            reals[expr] = cast(pairs[expr.args[0]].real, expr.dtype)
        else:
            reals[expr] = REAL[expr.op](*(pairs[arg] for arg in expr.args))

    def stores(store: Store) -> list[Store]:
        if store.buffer not in twins:
            return [
                store._replace(value=reals[store.value], index=store.index and reals[store.index])
            ]
        given = zip(places(store.address, store.index), pairs[store.value])
        return [Store(twins[store.buffer], at, part, store.combine, k) for (at, k), part in given]

    loops = [
        Loop(each.shape, tuple(s for old in each.stores for s in stores(old)))
        for each in kernel.loops
    ]
    private = frozenset(twins.get(buffer, buffer) for buffer in kernel.private)
    return Kernel(loops, kernel.tiled, private), {twin: buffer for buffer, twin in twins.items()}
