"""How a GPU's threads share each kind of loop: maps, reductions, scans, scatters and products.

No result depends on the size of a group. Only a scatter that adds floats at repeated addresses
depends on the order in which threads run, and then only in its rounding.
"""

from collections.abc import Sequence

from duckgrad.backends.gpu.codegen import scalars, scatters
from duckgrad.backends.gpu.codegen.dialects import Dialect
from duckgrad.backends.gpu.codegen.stages import EACH, SMALL, Stage, Writer
from duckgrad.dtypes import FLOAT32, Shape
from duckgrad.geometry import contiguous
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import cast
from duckgrad.kernels.ir import Address, Buffer, Loop, Store
from duckgrad.traversal import walk

#: The most lanes that work on one result of a reduction. Every group has at least this many.
_TEAM = 32
#: A reduction is cut into chunks if a lane would otherwise take more terms than this.
_RUN = 128
_MOST_CHUNKS = 4096


def stages(loop: Loop, dialect: Dialect) -> list[Stage]:
    """Return the stages that run `loop`, in order. New buffers may carry values between them."""
    if any(expr.op == "previous" for expr in walk(loop.roots)):
        return [_running(loop, dialect)]
    plain: list[Store] = []
    reducing: dict[tuple[int, ...], list[Store]] = {}
    first: list[Stage] = []
    last: list[Stage] = []
    for store in loop.stores:
        axes = tuple(k for k, stride in enumerate(store.address.strides) if not stride)
        if store.index is not None:
            collecting, applying = scatters.split(loop.shape, store, dialect)
            plain += collecting
            last += applying
        elif store.combine is not None and axes:
            reducing.setdefault(axes, []).append(store)
        else:
            plain.append(store)
    # Plain stores go in the last pass over the elements, since they may overwrite what is read.
    for count, (axes, stores) in enumerate(reducing.items(), 1):
        alongside = plain if count == len(reducing) else []
        stage, combining = _reduction(loop.shape, axes, stores, alongside, dialect)
        first.append(stage)
        last += combining
    return (first or [_map(loop.shape, plain, dialect)]) + last


def _map(shape: Shape, stores: Sequence[Store], dialect: Dialect) -> Stage:
    """Return the stage in which threads share out the indices, and do `stores` at each."""
    w, axes = Writer(shape, dialect), range(len(shape))
    body, size = w.stores(stores), w.extent(axes)
    lines = [EACH.format(w.number(size)), w.starts(), w.moves(axes, "item"), *body, "}"]
    return w.finish(lines, size, size <= SMALL)


def _running(loop: Loop, dialect: Dialect) -> Stage:
    """Return the stage of a loop that uses `previous`: one thread walks each row in order."""
    w, (store,), (*rows, last) = Writer(loop.shape, dialect), loop.stores, range(len(loop.shape))
    body, (value,) = w.stores([store]), w.values([store.value])[1]
    count = w.extent(rows)
    lines = [
        EACH.format(w.number(count)),
        w.starts(),
        w.moves(rows, "item"),
        f"{scalars.value_type(store.value.dtype)} previous = 0;",
        f"for (i64 step = 0; step < {w.number(loop.shape[last])}; step++) {{",
        *w.nested([w.moves([last], "step"), *body, f"previous = {value};"]),
        "} }",
    ]
    return w.finish(lines, count, loop.size <= SMALL)


def _reduction(
    shape: Shape,
    axes: Sequence[int],
    stores: Sequence[Store],
    plain: Sequence[Store],
    dialect: Dialect,
) -> tuple[Stage, list[Stage]]:
    """Return the stage that reduces `stores` over `axes`, and any that must follow it.

    A team of lanes takes each chunk of each result, and does the `plain` stores on the way. If
    there are several chunks, the later stages combine them.
    """
    w, kept = Writer(shape, dialect), [k for k in range(len(shape)) if k not in axes]
    results, terms = w.extent(kept), w.extent(axes)
    neighbours = len(shape) - 1 in axes or results < _TEAM  # lanes should read adjacent elements
    width = min(_TEAM, 1 << (terms // 4).bit_length()) if neighbours else 1
    chunks = min(_MOST_CHUNKS, -(-terms // (width * _RUN)))
    combining: list[Stage] = []
    if chunks > 1:
        stores, second = zip(*(_in_chunks(store, shape, kept, chunks) for store in stores))
        combining = stages(Loop((*(shape[k] for k in kept), chunks), second), dialect)
        combining = [s._replace(small=s.small or results <= _TEAM) for s in combining]

    body, values = w.values(store.value for store in stores)
    opening, closing = [], []
    for k, (store, value) in enumerate(zip(stores, values)):
        op, dtype, total = store.combine or "", store.value.dtype, f"t{k}"
        kind = scalars.value_type(dtype)
        cells = f"((SHARED {kind}*)shared)"
        result = w.element(store.buffer, store.address, "chunk * results")
        opening.append(f"{kind} {total} = {w.constant(ir.identity(op, dtype))};")
        body.append(f"{total} = {scalars.operation(op, (total, value), dtype, dialect)};")
        closing += [
            f"{cells}[lane] = {total}; BARRIER;",
            "if (active && member == 0) { for (i64 k = 1; k < width; k++)",
            f"{total} = {scalars.operation(op, (total, f'{cells}[lane + k]'), dtype, dialect)};",
            f"{result} = {scalars.stored(total, store.buffer.dtype)}; }} BARRIER;",
        ]
    body += w.stores(plain)
    lines = [
        f"const i64 results = {w.number(results)}, chunks = {w.number(chunks)};",
        f"const i64 width = {w.number(width)}, teams = lanes / width, member = lane % width;",
        "for (i64 first = group * teams; first < results * chunks; first += groups * teams) {",
        "const i64 item = first + lane / width, chunk = dg_quotient(item, results);",
        "const bool active = lane < teams * width && chunk < chunks;",
        w.starts(),
        w.moves(kept, "item - chunk * results"),
        *opening,
        "for (i64 term = chunk * width + member;",
        f"active && term < {w.number(terms)}; term += chunks * width) {{",
        *w.nested([w.moves(axes, "term"), *body]),
        "}",
        *closing,
        "}",
    ]
    return w.finish(lines, results * chunks * width, results * terms <= SMALL, 1024), combining


def _in_chunks(store: Store, shape: Shape, kept: Sequence[int], chunks: int) -> tuple[Store, Store]:
    """Split a reduction into two stores: of each chunk's result, and of those combined.

    The results of the chunks go in a new buffer. `kept` are the axes that are not reduced.
    """
    dense = contiguous(tuple(shape[k] for k in kept))
    dtype = FLOAT32 if store.value.dtype == scalars.FLOAT16 else store.value.dtype
    partial, strides = Buffer(dense.size * chunks, dtype), dict(zip(kept, dense.strides))
    address = Address(0, tuple(strides.get(k, 0) for k in range(len(shape))))
    final = Address(store.address.offset, (*(store.address.strides[k] for k in kept), 0))
    value = ir.load(partial, Address(0, (*dense.strides, dense.size)))
    return (
        Store(partial, address, cast(store.value, dtype), store.combine),
        Store(store.buffer, final, value, store.combine),
    )


# A group takes a tile of 64 × 64 results, 16 terms at a time, and a lane takes 4 × 4 of them.
_PRODUCT = """
const i64 down = (rows + 63) / 64, across = (columns + 63) / 64;
SHARED {kind}* left = (SHARED {kind}*)shared; SHARED {kind}* right = left + 1024;
for (i64 tile = group; tile < stack * down * across; tile += groups) {{
const i64 top = tile / across % down * 64, side = tile % across * 64;
{locate}
{skip}
for (i32 pass = 0; pass < 256; pass += lanes) {{
  const i32 y = (pass + lane) / 16, x = (pass + lane) % 16;
  const bool active = y < 16 && top + y < rows && side + x < columns;
  {kind} t[16];
  for (i32 k = 0; k < 16; k++) t[k] = 0;
  for (i64 start = 0; start < terms; start += 16) {{
    const i32 depth = terms - start < 16 ? terms - start : 16;
    for (i32 k = lane; k < depth * 64; k += lanes) {{
      const i64 term = start + k / 64, row = top + k % 64, column = side + k % 64;
      left[k] = row < rows ? {a} : ({kind})0;
      right[k] = column < columns ? {b} : ({kind})0;
    }}
    BARRIER;
    for (i32 d = 0; active && d < depth; d++) for (i32 k = 0; k < 16; k++) {{
      const {kind} u = left[d * 64 + y + k / 4 * 16], v = right[d * 64 + x + k % 4 * 16];
      t[k] = {step};
    }}
    BARRIER;
  }}
  for (i32 k = 0; active && k < 16; k++) {{
    const i64 row = top + y + k / 4 * 16, column = side + x + k % 4 * 16;
    if (row < rows && column < columns) {out} = {result};
  }}
}} }}"""


_SKIP_UNLESS_NAN = """if (lane == 0) shared[0] = 0;
BARRIER;
for (i32 k = lane; k < 4096; k += lanes) {{
  const i64 row = top + k / 64, column = side + k % 64;
  if (row < rows && column < columns && dg_isnan({out})) shared[0] = 1;
}}
BARRIER; const bool is_clean = shared[0] == 0; BARRIER;
if (is_clean) continue;"""


def product(shape: Shape, store: Store, dialect: Dialect, repairs: bool = False) -> Stage:
    """Return the stage of a tiled matrix product.

    `store` is the sum, along the last axis, of a product of two loads, and `shape` ends with the
    rows, the columns and the terms. With `repairs`, a result is in the buffer already, and only the
    tiles of it that hold a NaN are computed.
    """
    w, dtype, (*stack, rows, columns, terms) = Writer(shape, dialect), store.buffer.dtype, shape

    def element(buffer: Buffer, address: Address, *names: str) -> str:
        moves = zip(names, address.strides[-3:])
        return w.element(buffer, address, *(f"{n} * {w.number(s)}" for n, s in moves if n))

    a, b = store.value.args
    term = scalars.operation(store.value.op, ("u", "v"), dtype, dialect)
    count = w.extent(range(len(stack)))
    out = element(store.buffer, store.address, "row", "column")
    text = _PRODUCT.format(
        kind=scalars.value_type(dtype),
        a=scalars.loaded(element(a.data[0], a.data[1], "row", "", "term"), dtype),
        b=scalars.loaded(element(b.data[0], b.data[1], "", "column", "term"), dtype),
        out=out,
        skip=_SKIP_UNLESS_NAN.format(out=out) * repairs,
        step=scalars.operation("add", ("t[k]", term), dtype, dialect),
        result=scalars.stored("t[k]", dtype),
        locate=w.starts() + w.moves(range(len(stack)), "tile / (down * across)"),
    )
    sizes = {"stack": count, "rows": rows, "columns": columns, "terms": terms}
    opening = f"const i64 {', '.join(f'{name} = {w.number(n)}' for name, n in sizes.items())};"
    tiles = count * -(-rows // 64) * -(-columns // 64)
    return w.finish([opening, text], 256 * tiles, False, 256 * max(dtype.itemsize, 4))
