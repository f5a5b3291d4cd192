"""Concatenation, and joining two parts into a complex array."""

import itertools
from typing import Any

import numpy as np

from duckgrad.core.primitive import Primitive, linear, with_batch
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec


def _split(g: Array, *parts: Spec, axis: int) -> list[Array]:
    ends = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return [g[(slice(None),) * axis + (slice(*span),)] for span in itertools.pairwise(ends)]


def _infer(*parts: Any, axis: int) -> Spec:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return Spec(tuple(shape), parts[0].dtype)


#: ``concatenate(*parts, axis=)`` of parts with one dtype and shapes that fit.
concatenate: Primitive = linear(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    transpose=_split,
    batch=lambda batched, *parts, axis: concatenate(*with_batch(batched, parts), axis=axis + 1),
    infer=_infer,
)

#: ``stack(*parts, axis=)``. It is only ever on an eager tape, which a shortcut made.
stack: Primitive = linear(
    "stack",
    lambda *parts, axis: np.stack(parts, axis),
    transpose=lambda g, *parts, axis: [g[(slice(None),) * axis + (k,)] for k in range(len(parts))],
    batch=lambda batched, *parts, axis: stack(*with_batch(batched, parts), axis=axis + 1),
)


def _compose(real: Any, imag: Any) -> Any:
    out = real.astype(np.promote_types(real.dtype, np.complex64))[...]
    out.imag = imag
    return out


#: ``compose(real, imag)`` of parts with one shape and dtype. Unlike ``real + 1j * imag``, it keeps
#: an infinity or a NaN in its own part.
compose: Primitive = linear(
    "compose",
    _compose,
    transpose=lambda g, real, imag: (np.real(g), np.imag(g)),
    batch=lambda batched, *parts: compose(*with_batch(batched, parts)),
    infer=lambda real, imag: Spec(real.shape, np.promote_types(real.dtype, np.complex64)),
)
