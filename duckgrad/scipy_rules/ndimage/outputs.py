"""Rules for the compiled routines of ndimage, each of which fills an array that it is given.

SciPy's Python code around them checks the arguments, splits complex arrays and composes filters.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import ndimage

from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import Spec, is_inexact
from duckgrad.scipy_rules.routines import Routine
from duckgrad.twins import exposure, losses, unseen
from duckgrad.twins.calls import rule_for, step_for
from duckgrad.twins.sessions import note_conversion
from duckgrad.twins.steps import Args, Keywords, Step, then

F = TypeVar("F", bound=Callable[..., Any])

#: The modes, by the numbers that the routines know them by.
MODES = ("nearest", "wrap", "reflect", "mirror", "constant", "grid-wrap", "grid-constant")
_COMPILED = getattr(ndimage, "_nd_image", None)


def plain(name: str, *args: Any) -> Array:
    """Return what SciPy's routine gives, with no derivative. A `Spec` stands for its output."""
    spec = next(arg for arg in args if isinstance(arg, Spec))

    def function(*arrays: Array) -> list[Array]:
        out, given = np.zeros(*spec), iter(arrays)
        filled = (out if a is spec else next(given)[()] if type(a) is Tensor else a for a in kinds)
        getattr(_COMPILED, name)(*filled)
        return [out]

    kinds = [as_tensor(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    operands = [arg for arg in kinds if type(arg) is Tensor]
    return Routine(name, function, [spec])(*operands)[0]


def fills(name: str, position: int) -> Callable[[F], F]:
    """Register the formula for a routine whose output is its argument at `position`.

    The formula gets a `Spec` there, and returns the result.
    """

    def register(formula: F) -> F:
        def result(*args: Any) -> Array:
            if is_inexact(dtype := args[position].dtype):
                return as_tensor(formula(*args), dtype)
            if any(type(arg) is Tensor and arg.requires_grad for arg in args):
                losses.warn_once(
                    f"scipy.ndimage rounds its result to {dtype}, the dtype of the image or of "
                    "`output`, so no gradient passes through it. Pass output=float."
                )
            return plain(name, *args)

        def rule(callee: object, args: Args, kwargs: Keywords) -> Step | None:
            if not exposure.any_followed(args):
                return None
            note_conversion()
            out = args[position]
            given = (*args[:position], Spec(out.shape, out.dtype), *args[position + 1 :])
            computed = unseen.prepared(result, given, {}, None)
            return then(computed, lambda found: step_for(operator.setitem, (out, ..., found), {}))

        if hasattr(_COMPILED, name):
            rule_for(getattr(_COMPILED, name))(rule)
        return formula

    return register
