"""Elementwise primitives that pass an operand on in one region and replace it in another."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckgrad.core.elementwise import Elementwise, common, has_nan, select
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array
from duckgrad.kernels.expressions import where
from duckgrad.primitives.ufuncs import larger, row, smaller

#: The ufunc beneath `np.clip`, which an ndarray's method calls with tensors as limits.
CLIP: np.ufunc = np._core.umath.clip  # type: ignore[attr-defined]

# A tie between an element and its limit is shared. Against constant limits it is a kink
# instead, whose subgradient of least norm is 0, so the rules depend on what is differentiated.
_moving = Elementwise(
    "clip_to_moving_limits",
    CLIP,
    common,
    (
        lambda x, y, z: larger(x, y) * smaller(np.maximum(x, y), z),
        lambda x, y, z: (1 - larger(x, y)) * smaller(np.maximum(x, y), z),
        lambda x, y, z: 1 - smaller(np.maximum(x, y), z),
    ),
)
_clip = row(
    CLIP,
    lambda x, y, z: ~((x <= y) | (x >= z)),
    *_moving.partials[1:],
    kernel=lambda x, y, z: np.minimum(np.maximum(x, y), z),
)
_fixed_jvp: Any = _clip.jvp
_fixed_vjp: Any = _clip.vjp


def _clip_jvp(tangents: Sequence[Array], *known: Array) -> Array:
    moves = any(tangent is not None for tangent in tangents[1:])
    return (_moving.jvp if moves else _fixed_jvp)(tangents, *known)  # type: ignore[misc]


def _clip_vjp(g: Array, wanted: Selection, *known: Array) -> Any:
    return (_moving.vjp if any(wanted[1:]) else _fixed_vjp)(g, wanted, *known)  # type: ignore[misc]


_clip.jvp, _clip.vjp = _clip_jvp, _clip_vjp

relu = Elementwise(
    "relu",
    lambda x: np.maximum(x, x.dtype.type(0)),
    common,
    (lambda out: out != 0,),
    lambda x: np.maximum(x, 0),
)


def _nan_to_num(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    out, infinite = select.value(np.isnan(x), nan, x), np.isinf(x)
    if posinf.ndim or neginf.ndim or infinite.any():
        return np.where(infinite, np.where(x > 0, posinf, neginf), out)
    return out


#: ``nan_to_num(x, nan, posinf, neginf)`` of real floats.
nan_to_num = Elementwise(
    "nan_to_num",
    _nan_to_num,
    common,
    (
        lambda x: np.isfinite(x),
        lambda x: np.isnan(x),
        lambda x: x == math.inf,
        lambda x: x == -math.inf,
    ),
    lambda x, nan, posinf, neginf: where(
        abs(x) < math.inf, x, where(np.isnan(x), nan, where(x > 0, posinf, neginf))
    ),
    prefers_kernel=True,
)


def _complex(x: Any, y: Any) -> Any:
    out = np.empty(np.broadcast_shapes(x.shape, y.shape), np.result_type(x, y, 1j))
    out.real, out.imag = x, y
    return out


#: x + iy with no arithmetic, in which an infinite `y` would make the real part NaN.
from_parts = Elementwise(
    "from_parts",
    _complex,
    lambda dtypes: (*common(dtypes)[:2], common((*dtypes, complex))[0]),
    (lambda out: out.dtype.type(1), lambda out: out.dtype.type(1j)),
)


def _excess(x: Any, y: Any) -> Any:
    with np.errstate(invalid="ignore", over="ignore"):
        out = x - y
        return np.where(x == y, 0, out) if has_nan(y - y) else out


#: x - y, where equal infinities differ by nothing.
excess = Elementwise("excess", _excess, common, (1, -1), lambda x, y: where(x.eq(y), 0, x - y))
