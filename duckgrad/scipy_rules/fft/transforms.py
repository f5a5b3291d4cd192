"""The Fourier, cosine and sine transforms, in any number of dimensions."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from scipy import fft

from duckgrad.core.devices import beside
from duckgrad.core.primitive import Primitive, linear
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import FLOAT64, Spec, is_inexact, real_dtype
from duckgrad.primitives.fourier import OPPOSITE
from duckgrad.scipy_rules.table import refuse, replaces

Lengths: TypeAlias = Sequence[int] | int | None
#: Each axis to transform, with its length, or None for the usual one.
Steps: TypeAlias = list[tuple[int, int | None]]

#: For each transform of the last axis, the transform of the others.
_OTHERS = {"fft": "fft", "rfft": "fft", "hfft": "fft"}
_OTHERS |= {"ifft": "ifft", "irfft": "ifft", "ihfft": "ifft"}
_TRANSPOSED = {1: 1, 2: 3, 3: 2, 4: 4}
#: The elements of the input that `orthogonalize` multiplies by sqrt(2). It divides those of the
#: output that are listed for the transposed type.
_ENDS = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}


def _inexact(x: Array) -> Array:
    x = as_tensor(x)
    return as_tensor(x, np.promote_types(x.dtype, np.float32) if is_inexact(x.dtype) else FLOAT64)


def _norm(norm: str | None) -> str:
    if norm is not None and norm not in OPPOSITE:
        raise ValueError(f"Invalid norm value {norm!r}; use 'backward', 'ortho' or 'forward'.")
    return norm or "backward"


def _steps(x: Array, s: Any, axes: Any) -> Steps:
    sizes = None if s is None else list(map(operator.index, s if np.iterable(s) else [s]))
    if axes is None:
        axes = range(-(x.ndim if sizes is None else len(sizes)), 0)
    axes = normalize_axis_tuple(axes, x.ndim, "axes")
    if sizes is None:
        return [(axis, None) for axis in axes]
    if len(sizes) != len(axes):
        raise ValueError(f"s has {len(sizes)} lengths, but there are {len(axes)} axes")
    return [(axis, x.shape[axis] if n == -1 else n) for axis, n in zip(axes, sizes)]


def _register_fourier(kind: str) -> None:
    def transform(x: Array, steps: Steps, norm: str | None, plan: object) -> Array:
        if plan is not None:
            refuse(f"fft.{kind}", "plan")
        if not steps and kind != _OTHERS[kind]:
            raise ValueError("A real transform needs at least one axis")
        named = [(kind if k == len(steps) - 1 else _OTHERS[kind], *s) for k, s in enumerate(steps)]
        for name, axis, n in named if kind in ("irfft", "hfft") else reversed(named):
            x = getattr(np.fft, name)(_inexact(x), n, axis, norm)
        return x

    @replaces(getattr(fft, kind))
    def line(
        x: Array,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: object = None,
    ) -> Array:
        return transform(x, [(axis, n)], norm, plan)

    def over(usual: Lengths) -> Callable[..., Array]:
        def space(
            x: Array,
            s: Lengths = None,
            axes: Lengths = usual,
            norm: str | None = None,
            overwrite_x: bool = False,
            workers: int | None = None,
            *,
            plan: object = None,
        ) -> Array:
            x = as_tensor(x)
            return transform(x, _steps(x, s, axes), norm, plan)

        return space

    replaces(getattr(fft, f"{kind}2"))(over((-2, -1)))
    replaces(getattr(fft, f"{kind}n"))(over(None))


def _scaled_ends(x: Array, family: str, type: int, axis: int, factor: float) -> Array:
    if (family, type) not in _ENDS:
        return x
    scales = np.ones((x.shape[axis], *(1,) * (x.ndim - axis - 1)), real_dtype(x.dtype))
    scales[_ENDS[family, type]] = factor
    return x * beside(scales, x)


def _transpose(
    g: Array, x: Spec, *, family: str, type: int, axis: int, norm: str, orthogonalize: bool
) -> Array:
    other = _TRANSPOSED[type]
    g = g if orthogonalize else _scaled_ends(g, family, other, axis, math.sqrt(2))
    g = _real(g, family=family, type=other, axis=axis, norm=norm, orthogonalize=True)
    return g if orthogonalize else _scaled_ends(g, family, type, axis, math.sqrt(0.5))


#: ``_real(x, family=, **options)`` is `dct` or `dst` of a real array.
_real: Primitive = linear(
    "real_transform",
    lambda x, *, family, **options: getattr(fft, family)(x, **options),
    transpose=_transpose,
    batch=lambda batched, x, *, axis, **params: _real(x, axis=axis + 1, **params),
    infer=lambda x, **_: Spec(x.shape, x.dtype),
)


def _resized(x: Array, axis: int, n: int) -> Array:
    if n < 1:
        raise ValueError(f"invalid number of data points ({n}) specified")
    if n <= x.shape[axis]:
        return x[(slice(None),) * axis + (slice(n),)]
    return np.pad(x, [(0, (n - x.shape[axis]) * (k == axis)) for k in range(x.ndim)])


def _register_real(name: str) -> None:
    family = name.removeprefix("i")

    def transform(x: Array, type: int, steps: Steps, norm: str, orthogonalize: Any) -> Array:
        if x.dtype.kind == "c":  # for which SciPy ignores `orthogonalize`
            real, imag = (transform(part, type, steps, norm, None) for part in (x.real, x.imag))
            return real + 1j * imag
        if type not in _TRANSPOSED:
            raise ValueError(f"invalid {family.upper()} type {type!r}; use 1, 2, 3 or 4")
        if name != family:
            type, norm = _TRANSPOSED[type], OPPOSITE[norm]
        orthogonalize = norm == "ortho" if orthogonalize is None else bool(orthogonalize)
        for axis, n in steps:
            x = _resized(x, axis, x.shape[axis] if n is None else n)
            x = _real(
                x, family=family, type=type, axis=axis, norm=norm, orthogonalize=orthogonalize
            )
        return x

    @replaces(getattr(fft, name))
    def line(
        x: Array,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Array:
        x = _inexact(x)
        steps = [(normalize_axis_index(axis, x.ndim), n)]
        return transform(x, type, steps, _norm(norm), orthogonalize)

    @replaces(getattr(fft, f"{name}n"))
    def space(
        x: Array,
        type: int = 2,
        s: Lengths = None,
        axes: Lengths = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Array:
        x = _inexact(x)
        return transform(x, type, _steps(x, s, axes), _norm(norm), orthogonalize)


for _kind in _OTHERS:
    _register_fourier(_kind)
for _name in ("dct", "idct", "dst", "idst"):
    _register_real(_name)
