"""Elementwise primitives, whose rules all follow from their partial derivatives."""

from __future__ import annotations

import cmath
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from duckgrad.backends.cpu import sharing
from duckgrad.core import dispatch, regions, tensor
from duckgrad.core.acceleration import COMPILER, LARGE
from duckgrad.core.levels import Array, Value
from duckgrad.core.modes import current
from duckgrad.core.primitive import Flags, Primitive, Rule, aligned, linear, same_spec
from duckgrad.dtypes import BOOL, DType, Spec, supported

#: A number, or a function of those it names among the operands `x`, `y`, `z` and the result
#: `out`. A boolean result selects. For a real result of a complex operand it is 2 ∂out/∂x.
Partial: TypeAlias = Callable[..., Array] | complex
#: The dtypes that the operands are cast to, then the result's. A Python scalar gives its type.
Resolver: TypeAlias = Callable[[tuple[Any, ...]], tuple[DType, ...]]

_NAMES = ("x", "y", "z")


class Elementwise(Primitive):
    """A broadcasting operation. Dispatch casts its operands to the dtypes that `resolve` gives."""

    def __init__(
        self,
        name: str,
        value: Rule,
        resolve: Resolver,
        partials: Sequence[Partial] = (),
        kernel: Rule | None = None,
    ) -> None:
        self.partials = partials
        self.kernel = kernel  # the operation in kernel expressions, if the IR has none of its name
        self._resolve = resolve
        self._resolved: dict[tuple[Any, ...], tuple[DType, ...]] = {}
        self.reads = [_positions(partial) for partial in partials]
        self._masks: dict[Flags, tuple[bool, ...]] = {}
        keeps = any(position >= 0 for reads in self.reads for position in reads)
        jvp, vjp = (self._jvp, self._vjp) if partials else (None, None)
        self._function = value
        self.exact = False  # its kernel gives the same bits as `value`, which is slow
        #: The float dtypes in which `shortcuts` may record it: operands and result all have one.
        self.closed: set[DType] = set()
        super().__init__(name, self._value, self._infer, jvp, vjp, self._batch, keeps)

    def _value(self, *args: Any) -> Any:
        try:
            x, y = args[0], args[-1]
            small = (x.size if x.shape == y.shape else x.size * y.size) < LARGE
        except AttributeError:  # a Python number, from a rule
            small = True
        return self._function(*args) if small else self._large_value(args)

    def _large_value(self, args: Sequence[Any]) -> Any:
        if any(type(arg) is not np.ndarray and not isinstance(arg, np.generic) for arg in args):
            return self._function(*args)
        shape, dtype = spec = self._infer(*args)
        COMPILER.engaged |= spec.size >= LARGE
        found = None
        if spec.size >= LARGE and isinstance(self._function, np.ufunc):
            rows_first = all(a.ndim < 2 or abs(a.strides[-1]) <= a.itemsize for a in args)
            found = sharing.apply(self._function, args, shape, dtype) if rows_first else None
        elif spec.size >= 4 * LARGE and self.exact and dtype.char in "fd":
            found = COMPILER.evaluate(self, args, {})
        return self._function(*args) if found is None else found

    def __call__(self, *args: Any, **params: Any) -> Array:
        for arg in args:
            if type(arg) is tensor.Tensor:
                return dispatch.elementwise(self, args)
        return self.value(*args)

    def resolve(self, dtypes: tuple[Any, ...]) -> tuple[DType, ...]:
        key = tuple([d if type(d) is type else d.num for d in dtypes])  # a dtype equals its type
        if (found := self._resolved.get(key)) is None:
            found = self._resolved[key] = tuple(map(supported, self._resolve(dtypes)))
            alike = all(d is found[0] for d in found) and any(d is found[0] for d in dtypes)
            if alike and found[0].char in "fd" and self.partials and self not in dispatch.SQUARED:
                self.closed.add(found[0])
        return found

    def save(self, args: Sequence[Value], out: Value, wanted: Flags) -> tuple[Any, Value]:
        if (mask := self._masks.get(wanted)) is None:
            read = {k for reads, want in zip(self.reads, wanted) if want for k in reads}
            mask = self._masks[wanted] = tuple(k in read for k in (*range(len(args)), -1))
        return [arg if keep else None for arg, keep in zip(args, mask)], out if mask[-1] else None

    def _infer(self, *args: Array) -> Spec:
        shapes = {arg.shape for arg in args} - {()}
        shape = np.broadcast_shapes(*shapes) if len(shapes) != 1 else shapes.pop()
        return Spec(shape, self.resolve(tuple(arg.dtype for arg in args))[-1])

    def _product(self, g: Array, k: int, known: Sequence[Array], conjugate: bool) -> Array:
        slope = self.partials[k]
        if callable(slope):
            slope = slope(*[known[position] for position in self.reads[k]])
            if type(slope) is type(g) is np.ndarray and slope.dtype.kind == "f":
                return g * slope if current().ieee else _times(g, slope)
            return chain(g, np.conj(slope) if conjugate and slope.dtype.kind == "c" else slope)
        if slope == 1:
            return g
        if slope == 0:
            return regions.zeros(g, g)
        return g * (slope.conjugate() if conjugate else slope)

    def _vjp(self, g: Array, wanted: Flags, out: Array, *args: Array) -> list[Array]:
        known = (*args, out)
        return [self._product(g, k, known, True) if want else None for k, want in enumerate(wanted)]

    def _jvp(self, tangents: Sequence[Array], out: Array, *args: Array) -> Array:
        known, total = (*args, out), None
        for k, tangent in enumerate(tangents):
            if tangent is not None:
                term = self._product(tangent, k, known, False)
                total = term if total is None else total + term
        # An operand's tangent may be overwritten with the operand, so it is never handed on.
        return regions.copy(total) if any(total is t for t in tangents) else total

    def _batch(self, batched: Flags, *args: Array) -> Array:
        return self(*aligned(batched, args))


def _positions(partial: Partial) -> tuple[int, ...]:
    if not callable(partial):
        return ()
    names = partial.__code__.co_varnames[: partial.__code__.co_argcount]
    return tuple(-1 if name == "out" else _NAMES.index(name) for name in names)


def promoted(dtypes: Sequence[Any]) -> DType:
    """NumPy's common dtype, where a Python type stands for a scalar of that type."""
    return np.result_type(*(d(0) if isinstance(d, type) else d for d in dtypes))


def common(dtypes: tuple[Any, ...]) -> tuple[DType, ...]:
    """The resolver of an operation whose operands and result share one dtype."""
    return (promoted(dtypes),) * (len(dtypes) + 1)


def has_nan(x: Any) -> bool:
    """Whether a float ndarray may hold a NaN, in one pass with no temporary."""
    if not x.shape:
        return bool(x != x)
    if x.size <= 12 and x.ndim == 1:
        return cmath.isnan(sum(x.tolist()))
    if x.size > 4096:  # a long dot product would wake BLAS's threads
        return cmath.isnan(x.max() if x.dtype.kind == "f" else x.sum())
    flat = x if x.ndim == 1 else x.ravel()
    return cmath.isnan(flat.dot(flat))


def _times(x: Any, y: Any) -> Any:
    out = x * y
    return np.where((x == 0) | (y == 0), 0, out) if has_nan(out) else out


#: A product in which zero wins over NaN and infinity. It has the ordinary product rule.
times = Elementwise("times", _times, common, (lambda y: y, lambda x: x))

select = Elementwise(
    "where",
    np.where,
    lambda dtypes: (BOOL, *common(dtypes[1:])),
    (0, lambda x: x, lambda x: ~x),
)
select.exact = True


def chain(g: Array, slope: Array) -> Array:
    """One product of the chain rule."""
    if slope.dtype == BOOL:
        return select(slope, g, 0)
    harmless = isinstance(slope, np.floating) and 0 < abs(slope) < np.inf
    return g * slope if harmless or current().ieee else times(g, slope)


def _cast(x: Any, *, dtype: DType) -> Any:
    return (x.real if x.dtype.kind == "c" and dtype.kind not in "cb" else x).astype(dtype)


#: A change of dtype. A complex value gives its real part to a real dtype.
cast: Primitive = linear(
    "cast",
    _cast,
    transpose=lambda g, x, *, dtype: g,
    batch=lambda batched, x, *, dtype: cast(x, dtype=dtype),
    infer=lambda x, *, dtype: Spec(x.shape, dtype),
)

#: The identity with no derivative. A trace records it, so that its graph can be differentiated.
constant: Primitive = Primitive(
    "constant", lambda x: x, same_spec, batch=lambda batched, x: constant(x)
)


def fitted(g: Array, spec: Any) -> Array:
    """A cotangent in the shape and dtype of its primal: broadcast axes are summed."""
    if (shape := g.shape) != spec.shape:
        extra = len(shape) - len(spec.shape)
        stretched = [extra + k for k, n in enumerate(spec.shape) if n != shape[extra + k]]
        g = np.sum(g, (*range(extra), *stretched), keepdims=bool(stretched))
        if g.shape != spec.shape:
            g = np.reshape(g, spec.shape)
    return g if g.dtype == spec.dtype else cast(g, dtype=spec.dtype)
