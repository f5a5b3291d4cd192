"""How a GPU's threads share a scatter.

The writes to each address are linked in a list, which needs only a 32-bit exchange, whatever the
dtype, and touches no other address. One thread then walks each list. A long list is first made
short, by giving each link the total of the next few and a pointer past them.
"""

import numpy as np

from duckgrad.backends.gpu.codegen import scalars
from duckgrad.backends.gpu.codegen.dialects import Dialect
from duckgrad.backends.gpu.codegen.stages import EACH, SMALL, Stage
from duckgrad.dtypes import BOOL, FLOAT32, INT64, Shape
from duckgrad.errors import DeviceError
from duckgrad.geometry import contiguous
from duckgrad.kernels.expressions import cast, constant
from duckgrad.kernels.ir import Address, Buffer, Store, position

_INT32 = np.dtype(np.int32)
#: The most links that one thread walks, and how many a round of shortening joins.
LONGEST, _JOINED = SMALL, 64


def split(shape: Shape, store: Store, dialect: Dialect) -> tuple[list[Store], list[Stage]]:
    """Split a scatter into stores that collect its writes, and stages that then apply them."""
    dense, dtype = contiguous(shape), store.buffer.dtype
    if (count := dense.size) >= 2**31:
        raise DeviceError(
            "A GPU writes fewer than 2**31 elements by index at once. Split the write."
        )
    assert store.index is not None
    at, own = position(store.address) + store.index, Address(0, dense.strides)
    heads, links = Buffer(store.buffer.size, _INT32), Buffer(count, _INT32)
    addresses, is_long = Buffer(count, INT64), Buffer(store.buffer.size, BOOL)
    # A list's total is the sum of its values, or else the position of the write that wins.
    adds = store.combine is not None
    term = cast(store.value, FLOAT32) if adds and dtype == scalars.FLOAT16 else store.value
    values = Buffer(count, term.dtype)
    terms = values if adds else Buffer(count, _INT32)
    collecting = [
        Store(addresses, own, at),
        Store(values, own, term),
        *[Store(terms, own, cast(position(own), _INT32))] * (not adds),
        Store(heads, Address(0, (0,) * len(shape)), constant(-1, _INT32), index=at),
    ]

    def stage(lines: list[str], *buffers: Buffer) -> Stage:
        text = "\n".join([EACH.format("p[0]"), *lines, "}"])
        return Stage(text, buffers, [count], count, count <= SMALL)

    def joined(total: str, other: str) -> str:
        return scalars.operation(store.combine or "maximum", (total, other), terms.dtype, dialect)

    def walk(most: int) -> str:
        """Return the text that totals at most so many terms from `item`, and leaves `k` after."""
        first, later = (scalars.loaded(f"b3[{k}]", terms.dtype) for k in ("item", "k"))
        kind = scalars.value_type(terms.dtype)
        return (
            f"{kind} t = {first}; i32 k = b2[item];\n"
            f"for (i32 n = 1; k >= 0 && n < {most}; n++, k = b2[k]) "
            f"{{ const {kind} u = {later}; t = {joined('t', 'u')}; }}"
        )

    def applying(is_first: bool, links: Buffer, terms: Buffer) -> Stage:
        """Return the stage that applies the short lists, or else those that were long."""
        earlier = f"const {scalars.value_type(dtype)} u = {scalars.loaded('b5[at]', dtype)};"
        result = scalars.stored(joined("u", "t"), dtype) if adds else "b6[t]"
        lines = [
            "const i64 at = b0[item];",
            f"if (b4[at] != item{' || !b1[at]' * (not is_first)}) continue;",
            walk(LONGEST),
            *["b1[at] = k >= 0;"] * is_first,
            f"if (k < 0) {{ {earlier} b5[at] = {result}; }}",
        ]
        return stage(lines, addresses, is_long, links, terms, heads, store.buffer, values)

    linking = stage(["b1[item] = EXCHANGE(b0 + b2[item], (i32)item);"], heads, links, addresses)
    stages, reach = [linking, applying(True, links, terms)], LONGEST
    while reach < count:
        lines = ["if (!b1[b0[item]]) continue;", walk(_JOINED), "b4[item] = k; b5[item] = t;"]
        shorter = Buffer(count, _INT32), Buffer(count, terms.dtype)
        stages.append(stage(lines, addresses, is_long, links, terms, *shorter))
        (links, terms), reach = shorter, reach * _JOINED
    return collecting, stages + ([applying(False, links, terms)] if count > LONGEST else [])
