"""Declaring a ufunc of SciPy's: a row gives the partial derivatives and, if it fuses, a kernel.

SciPy computes the values, and is imported when the first one is needed.
"""

import inspect
import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn

import numpy as np

from duckgrad import locks
from duckgrad.core import devices
from duckgrad.core.elementwise import Elementwise, OperandType, Partial, positions
from duckgrad.core.primitive import Rule
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import libraries
from duckgrad.dtypes import FLOAT64
from duckgrad.errors import UnsupportedError

ROOT_2, ROOT_2_PI = math.sqrt(2), math.sqrt(2 * math.pi)


@cache
def scipy_ufunc(name: str) -> Any:
    try:
        with locks.loading:
            import scipy.special  # noqa: F401
    except ImportError as error:
        raise ImportError(f"duckgrad.special.{name} needs SciPy: pip install scipy") from error
    return libraries.scipy_ufunc(name)


def _widened(args: Sequence[Array]) -> list[Array] | None:
    """Return the operands in double precision, unless they are so or their device has none."""
    devices_ = (arg.device for arg in args if type(arg) is Tensor)
    is_narrow = any(x.dtype.char in "efF" for x in args)
    if not is_narrow or any(devices.default_float(d) != FLOAT64 for d in devices_):
        return None
    return [
        x.astype(np.promote_types(x.dtype, FLOAT64)) if x.dtype.kind in "fc" else x for x in args
    ]


def _reads(partial: Rule, count: int) -> tuple[tuple[int, ...], bool]:
    """Return the positions of the operands that a partial takes, and whether it takes `out`."""
    names = inspect.signature(partial).parameters
    has_result = "out" in names
    if "args" in names or len(names) - has_result == count:
        return tuple(range(count)), has_result
    return tuple(k for k in positions(partial) if k >= 0), has_result


def row(
    name: str, *partials: Partial | None, kernel: Rule | None = None, result: int | None = None
) -> Elementwise:
    """Declare a ufunc of SciPy's. A partial is None for a parameter that has no formula.

    A partial that takes every operand may call them what it likes, or `*args`. A ufunc with several
    results has a row for each `result`, in order.
    """

    def refuse() -> NoReturn:
        raise UnsupportedError(
            f"special.{name.lstrip('_')} has no derivative in its order or shape parameter. "
            "Pass that through duckgrad.stop_gradient, or supply one with duckgrad.custom_jvp."
        )

    def in_double(partial: Partial | None) -> Partial:
        """Compute a slope in double precision, as SciPy does the value, since terms may cancel."""
        if kernel is not None or not callable(partial):
            return refuse if partial is None else partial
        named, has_result = _reads(partial, len(partials))

        def slope(*known: Array) -> Array:
            if (wide := _widened(known[:-1])) is not None:
                known = (*wide, primitive(*wide) if has_result else None)
            operands = [known[k] for k in named]
            return partial(*operands, out=known[-1]) if has_result else partial(*operands)

        slope.reads = (*range(len(partials)), -1 if has_result else 0)  # type: ignore[attr-defined]
        return slope

    def value(*args: Array) -> Array:
        found = scipy_ufunc(name)(*args)
        return found if result is None else found[result]

    def resolve(dtypes: tuple[OperandType, ...]) -> Any:
        ufunc = scipy_ufunc(name)
        return ufunc.resolve_dtypes((*dtypes, *[None] * ufunc.nout))[: ufunc.nin + 1]

    label = f"special.{name}" if result is None else f"special.{name}[{result}]"
    primitive = Elementwise(label, value, resolve, list(map(in_double, partials)), kernel)
    if result is None:
        libraries.SCIPY_UFUNCS[name] = primitive
    else:
        libraries.SCIPY_RESULTS.setdefault(name, []).append(primitive)
    return primitive


def require_real(x: Array, name: str, by: str) -> None:
    """Raise if `x` is complex, where the function `name` has no derivative `by` an operand."""
    if x.dtype.kind == "c":
        raise UnsupportedError(
            f"special.{name} has no derivative in its {by} for complex numbers. Pass that through "
            "duckgrad.stop_gradient, or supply one with duckgrad.custom_jvp."
        )


def whole(n: Array, x: Array) -> Array:
    """Return an order as SciPy reads it, without its fraction, in the precision of `x`."""
    return np.trunc(n).astype(np.finfo(x.dtype).dtype)


def horner(coefficients: Sequence[float], x: Array) -> Array:
    """The polynomial whose coefficients begin with the constant term."""
    total: Array = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total
