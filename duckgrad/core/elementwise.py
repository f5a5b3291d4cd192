"""Elementwise primitives, whose rules all follow from their partial derivatives."""

from __future__ import annotations

import cmath
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from duckgrad.core import devices, regions
from duckgrad.core.devices import LARGE
from duckgrad.core.modes import current
from duckgrad.core.primitive import Primitive, Rule, Saved, Selection, aligned, linear, same_spec
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, Result, Value
from duckgrad.dtypes import BOOL, DType, Shaped, Spec, supported
from duckgrad.kernels.expressions import where

#: A number, or a function of those it names among the operands `x`, `y`, `z` and the result
#: `out`. It gives an array or `Factors`; a boolean array selects. For a real result of a complex
#: operand it is 2 ∂out/∂x.
Partial: TypeAlias = Callable[..., Array] | complex
#: The dtype of an operand, or its type if it is a Python number, which adapts to the others.
OperandType: TypeAlias = DType | type
#: Gives the dtypes that operands of some types are cast to, and then the result's.
Resolver: TypeAlias = Callable[[tuple[OperandType, ...]], tuple[DType, ...]]

_NAMES = ("x", "y", "z")


class Factors:
    """The slope ``factor / divisor``, where computing that alone might overflow or underflow.

    A cotangent meets the factor first, and a tangent the divisor. So if the factor is as large as
    the result and the divisor as large as the operand, no product is very large or very small.
    """

    __slots__ = ("divisor", "factor")
    __array_ufunc__ = None  # so that an array leaves `*` to this class

    def __init__(self, factor: Array | None, divisor: Array) -> None:
        self.factor, self.divisor = factor, divisor

    def __rmul__(self, g: Array) -> Array:
        """Multiply a cotangent by the slope as IEEE does."""
        return (g if self.factor is None else g * self.factor) / self.divisor

    def pulled(self, g: Array) -> Array:
        """Multiply a cotangent by the conjugate of the slope, so that zero wins."""
        g = g if self.factor is None else chain(g, conjugated(self.factor))
        return chain_over(g, conjugated(self.divisor))

    def pushed(self, tangent: Array) -> Array:
        """Multiply a tangent by the slope, so that zero wins."""
        tangent = chain_over(tangent, self.divisor)
        return tangent if self.factor is None else chain(tangent, self.factor)


def per(divisor: Array) -> Factors:
    """Return the slope ``1 / divisor``."""
    return Factors(None, divisor)


class Elementwise(Primitive):
    """A broadcasting operation. Dispatch casts its operands to the dtypes that `resolve` gives.

    `partials` has the derivative by each operand. `kernel` builds the operation from kernel
    expressions, and is not needed if the kernel IR has an operation called `name`.
    """

    def __init__(
        self,
        name: str,
        function: Rule,
        resolve: Resolver,
        partials: Sequence[Partial] = (),
        kernel: Rule | None = None,
        *,
        squared: Elementwise | None = None,
        prefers_kernel: bool = False,
    ) -> None:
        self.function = function
        self.partials = partials
        self.kernel = kernel
        #: If this is a root, such as `sqrt` or `abs`: the primitive that squares it in one step.
        self.squared = squared
        #: Whether its kernel gives the same bits as `function`, and is faster on large arrays.
        self.prefers_kernel = prefers_kernel
        #: For each partial, the positions of the operands that it reads; -1 is the result.
        self.reads = [positions(partial) for partial in partials]
        self._resolve = resolve
        self._resolved: dict[tuple[type | int, ...], tuple[DType, ...]] = {}
        self._masks: dict[Selection, tuple[bool, ...]] = {}
        keeps = any(position >= 0 for reads in self.reads for position in reads)
        jvp, vjp = (self._jvp, self._vjp) if partials else (None, None)
        super().__init__(name, self._value, self.result_spec, jvp, vjp, self._batch, keeps=keeps)

    def _value(self, *args: Array) -> Array:
        try:
            x, y = args[0], args[-1]
            small = (x.size if x.shape == y.shape else x.size * y.size) < LARGE
        except AttributeError:  # a Python number, from a rule
            small = True
        if small or (found := devices.get("cpu").evaluate(self, args, {})) is None:
            return self.function(*args)
        return found

    def __call__(self, *args: Array, **params: Any) -> Array:
        for arg in args:
            if type(arg) is Tensor:
                return arg._apply_elementwise(self, args)
        return self.value(*args)

    def resolve(self, dtypes: tuple[OperandType, ...]) -> tuple[DType, ...]:
        """Return the dtypes that operands of these types are cast to, and then the result's."""
        # A dtype equals its Python type, so it goes into the key by its number.
        key = tuple([d if isinstance(d, type) else d.num for d in dtypes])
        if (found := self._resolved.get(key)) is None:
            found = self._resolved[key] = tuple(map(supported, self._resolve(dtypes)))
        return found

    def save(
        self, args: Sequence[Value], out: Result, wanted: Selection
    ) -> tuple[Sequence[Saved], Result | None]:
        if (mask := self._masks.get(wanted)) is None:
            read = {k for reads, want in zip(self.reads, wanted) if want for k in reads}
            mask = self._masks[wanted] = tuple(k in read for k in (*range(len(args)), -1))
        return [arg if keep else None for arg, keep in zip(args, mask)], out if mask[-1] else None

    def result_spec(self, *args: Shaped) -> Spec:
        """Return the shape and dtype of the result for these operands."""
        shapes = {arg.shape for arg in args} - {()}
        shape = np.broadcast_shapes(*shapes) if len(shapes) != 1 else shapes.pop()
        return Spec(shape, self.resolve(tuple(arg.dtype for arg in args))[-1])

    def _product(self, g: Array, k: int, known: Sequence[Array], conjugate: bool) -> Array:
        """Multiply `g` by the derivative by operand `k`. `known` is the operands and the result."""
        slope = self.partials[k]
        if callable(slope):
            slope = slope(*[known[position] for position in self.reads[k]])
            if type(slope) is Factors:
                return slope.pulled(g) if conjugate else slope.pushed(g)
            if type(slope) is type(g) is np.ndarray and slope.dtype.kind == "f":
                return g * slope if current().ieee else _times(g, slope)
            return chain(g, conjugated(slope) if conjugate else slope)
        if slope == 1:
            return g
        if slope == 0:
            return regions.zeros(g, g)
        return g * (slope.conjugate() if conjugate else slope)

    def _vjp(self, g: Array, wanted: Selection, out: Array, *args: Array) -> list[Array]:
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

    def _batch(self, batched: Selection, *args: Array) -> Array:
        return self(*aligned(batched, args))


def positions(partial: Partial) -> tuple[int, ...]:
    """Return the positions of the operands that `partial` names or `reads`; -1 is the result."""
    if not callable(partial):
        return ()
    if (told := getattr(partial, "reads", None)) is not None:
        return tuple(told)
    names = partial.__code__.co_varnames[: partial.__code__.co_argcount]
    return tuple(-1 if name == "out" else _NAMES.index(name) for name in names)


def common_dtype(dtypes: Sequence[OperandType]) -> DType:
    """Return the dtype to which NumPy promotes operands of these types."""
    return np.result_type(*(d(0) if isinstance(d, type) else d for d in dtypes))


def common(dtypes: tuple[OperandType, ...]) -> tuple[DType, ...]:
    """The resolver of an operation whose operands and result share one dtype."""
    return (common_dtype(dtypes),) * (len(dtypes) + 1)


def has_nan(x: Array) -> bool:
    """Whether a float ndarray may hold a NaN, in one pass with no temporary."""
    if not x.ndim:
        return bool(x != x)
    if x.size > 8192:  # a long dot product would wake BLAS's threads
        return cmath.isnan(x.max() if x.dtype.kind == "f" else x.sum())
    flat = x if x.ndim == 1 else x.ravel()
    return cmath.isnan(flat.dot(flat))


def _times(x: Array, y: Array) -> Array:
    out = x * y
    return np.where((x == 0) | (y == 0), 0, out) if has_nan(out) else out


#: A product in which zero wins over NaN and infinity. It has the ordinary product rule.
times = Elementwise("times", _times, common, (lambda y: y, lambda x: x))


def _over(x: Array, y: Array) -> Array:
    out = x / y
    return np.where((x == 0) | np.isinf(y), 0, out) if has_nan(out) else out


#: A real quotient in which zero wins: ``times(x, 1 / y)``, with no overflow in the reciprocal.
over = Elementwise(
    "over",
    _over,
    common,
    (lambda y: per(y), lambda y, out: Factors(-out, y)),
    lambda x, y: where(x.eq(0) | abs(y).eq(np.inf), 0, x / y),
)

#: ``select(condition, x, y)``: `np.where`.
select = Elementwise(
    "where",
    np.where,
    lambda dtypes: (BOOL, *common(dtypes[1:])),
    (0, lambda x: x, lambda x: ~x),
    prefers_kernel=True,
)


def chain(g: Array, slope: Array) -> Array:
    """Multiply a tangent or a cotangent by a slope, so that zero wins. A boolean slope selects."""
    if slope.dtype == BOOL:
        return select(slope, g, 0)
    harmless = isinstance(slope, np.floating) and 0 < abs(slope) < np.inf
    return g * slope if harmless or current().ieee else times(g, slope)


def chain_over(g: Array, divisor: Array) -> Array:
    """Divide a tangent or a cotangent, so that zero wins."""
    if divisor.size < g.size or "c" in (g.dtype.kind, divisor.dtype.kind):  # a product is quicker
        return chain(g, 1 / divisor)
    return g / divisor if current().ieee else over(g, divisor)


def _cast(x: Array, *, dtype: DType) -> Array:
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
no_derivative: Primitive = Primitive(
    "no_derivative", lambda x: x, same_spec, batch=lambda batched, x: no_derivative(x), aliases=True
)


def conjugated(a: Array) -> Array:
    """Return the complex conjugate of `a`, with no copy if it is real."""
    return np.conj(a) if a.dtype.kind == "c" else a


def fitted(g: Array, spec: Shaped) -> Array:
    """Give a cotangent the shape and dtype of `spec`, summing over the axes that were broadcast."""
    if type(g) is np.ndarray and not spec.shape:
        g = np.add.reduce(g, None)
    elif (shape := g.shape) != spec.shape:
        extra = len(shape) - len(spec.shape)
        stretched = [extra + k for k, n in enumerate(spec.shape) if n != shape[extra + k]]
        total: Rule = np.add.reduce if type(g) is np.ndarray else np.sum
        g = total(g, (*range(extra), *stretched), keepdims=bool(stretched))
        if g.shape != spec.shape:
            g = np.reshape(g, spec.shape)
    return g if g.dtype == spec.dtype else cast(g, dtype=spec.dtype)
