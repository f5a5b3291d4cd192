"""Finding the kinks that a second derivative passes through, and following them in forward mode.

A kink has a slope, by convention, but its curvature is taken to be zero. That can be wrong for a
smooth result, such as ``cos(abs(x))``. It does no harm if the operand does not vary, as the
distance from a point to itself does not, or if the result does not use that element. The operand of
a root may vary with no tangent: if it is a sum of squares, it is what was squared that counts.
For reverse mode, see `duckgrad.levels.reach`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from duckgrad.core import masks
from duckgrad.core.elementwise import Elementwise, cast
from duckgrad.core.primitive import Primitive
from duckgrad.core.tensor import expose
from duckgrad.core.tripwires import Tripwire
from duckgrad.core.values import Array, Box, Params, Value, detached, payload
from duckgrad.errors import FalseZeroWarning
from duckgrad.levels.tracing import Tracer

tripwire = Tripwire(
    "A second derivative passed through a kink, such as abs or a norm at 0 or a tie in maximum, "
    "and may be missing curvature. Take it a little way off, or write the formula with no kink.",
    FalseZeroWarning,
)

_KINKS: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(["absolute", "fabs", "relu", "sqrt"], lambda x: x == 0),
    **dict.fromkeys(["maximum", "minimum", "fmax", "fmin"], lambda x, y: x == y),
    "hypot": lambda x, y: (x == 0) & (y == 0),
    "clip": lambda x, y, z: (x == y) | (x == z),
    "power": lambda x, y: (x == 0) & (y.real > 0) & (y.real < 1),
}
ROOTS = frozenset({"sqrt", "power"})
_SQUARES = frozenset({"square", "power", "squared_absolute", "squared_hypot"})
NAMES = frozenset(_KINKS)
#: The primitives at which forward mode may start to follow something.
STARTS = NAMES | _SQUARES | {"multiply", "matmul"}


def kinks_of(primitive: Primitive, args: Sequence[Value]) -> Array:
    """Return the mask of the elements at which a call is at a kink, or False if it has none."""
    if primitive.name not in _KINKS:
        return False
    if primitive.name == "power":  # most are no roots
        bottom = payload(args[1])
        y: Array = bottom.var.constant if type(bottom) is Tracer else bottom
        if y is None or isinstance(y, Box) or not np.any((y.real > 0) & (y.real < 1)):
            return False
    found = _KINKS[primitive.name](*(expose(detached(arg)) for arg in args))
    return masks.may_hold(found) and found


def is_square(primitive: Primitive, moves: Sequence[object]) -> bool:
    """Whether a call may be flat where its operands are zero. `moves` is None for a constant."""
    is_product = primitive.name in ("multiply", "matmul")
    return all(each is not None for each in moves) if is_product else primitive.name in _SQUARES


class Marks(NamedTuple):
    """Masks of the elements of a value that a tangent has reached in two ways."""

    kinked: Array = False  # through a kink
    flat: Array = False  # through the square of a zero


def _followed(
    primitive: Primitive, given: Sequence[Array], args: Sequence[Value], out: Value, params: Params
) -> Array:
    """Return the mask of the elements of `out` that the `given` masks of the operands lead to."""
    if all(mask is False for mask in given):
        return False
    if primitive.name in masks.MOVES and primitive.jvp is not None:
        ones = [None if m is False else cast(m, dtype=x.dtype) for m, x in zip(given, args)]
        known = [expose(detached(value)) for value in (out, *args)]
        found = primitive.jvp(ones, *known, **primitive.in_place(params, False)) != 0
    elif primitive.name == "matmul":
        pairs = zip(given, (-1, -2))
        found = masks.either(m is not False and np.any(m, k, keepdims=True) for m, k in pairs)
    elif isinstance(primitive, Elementwise) or primitive is cast:
        found = masks.either(given)
    else:
        found = masks.either(mask is not False and np.any(mask) for mask in given)
    return masks.may_hold(found) and np.broadcast_to(found, out.shape)


def marks_of(
    primitive: Primitive,
    given: Sequence[Marks],
    tangents: Sequence[Array],
    args: Sequence[Value],
    out: Value,
    params: Params,
) -> Marks:
    """Return the marks of a result, from those of its operands and their tangents."""
    kinked, flat = map(list, zip(*given))
    if is_square(primitive, tangents):
        for k, (tangent, arg) in enumerate(zip(tangents, args)):
            if tangent is not None:
                flat[k] = masks.either([flat[k], (tangent != 0) & (expose(detached(arg)) == 0)])
    found = Marks(*(_followed(primitive, each, args, out, params) for each in (kinked, flat)))
    if (at := kinks_of(primitive, args)) is False:
        return found
    moving = [tangent != 0 for tangent in tangents if tangent is not None]
    moving += [found.flat] if primitive.name in ROOTS else []
    return Marks(
        masks.either([found.kinked, np.broadcast_to(at & masks.either(moving), out.shape)])
    )
