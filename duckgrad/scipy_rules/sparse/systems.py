"""The derivative of the solution of a linear system, however it is solved.

If A x = b, then A dx = db - dA x. So every rule is one more solve, with A or with its adjoint.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from duckgrad.core import host
from duckgrad.core.elementwise import conjugated
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array
from duckgrad.dtypes import Spec
from duckgrad.errors import UnsupportedError
from duckgrad.primitives.stacks import sum_of_terms
from duckgrad.scipy_rules.implicit import pulled, pushed
from duckgrad.scipy_rules.routines import Routine
from duckgrad.scipy_rules.sparse.patterns import Pattern

#: ``apply(arrays, x, is_adjoint)`` multiplies `x` by the matrix that `arrays` define.
Apply: TypeAlias = Callable[[Sequence[Array], Array, bool], Array]
#: ``solve(arrays, b, is_adjoint)`` does the reverse, on ndarrays.
Solve: TypeAlias = Callable[[Sequence[NDArray[Any]], NDArray[Any], bool], NDArray[Any]]


def applying(pattern: Pattern) -> Apply:
    """Return the product with a matrix of this pattern, whose values are the first array."""

    def apply(arrays: Sequence[Array], x: Array, is_adjoint: bool) -> Array:
        if is_adjoint:
            return pattern.transposed.product(conjugated(arrays[0]), x, True)
        return pattern.product(arrays[0], x, True)

    return apply


def change_of(
    apply: Apply, arrays: Sequence[Array], tangents: Sequence[Array], x: Array, is_adjoint: bool
) -> Array:
    """Return dA x for these tangents of the arrays, or None if there are none."""
    if all(tangent is None for tangent in tangents):
        return None
    return pushed(lambda *given: apply(given, x, is_adjoint), arrays, tangents)


@dataclass(frozen=True)
class System:
    """A square matrix as a function of some arrays, and the solver for its derivatives.

    That solver raises no error: where it fails it gives NaN, or warns.
    """

    name: str
    apply: Apply
    solve: Solve
    is_exact: bool = True  # or else `solve` inverts a rough copy of the matrix
    on_derivative: Callable[[], None] = lambda: None

    def solution(
        self,
        function: Callable[..., Sequence[Array]],
        b: Array,
        arrays: Sequence[Array],
        is_adjoint: bool = False,
        others: Sequence[Spec] = (),
        raises: bool = True,
    ) -> tuple[Array, ...]:
        """Call ``function(b, *arrays)``, for the solution and `others` with no derivative."""
        jvp, vjp = partial(self._jvp, is_adjoint), partial(self._vjp, is_adjoint)
        specs = [Spec(b.shape, b.dtype), *others]
        return Routine(self.name, function, specs, jvp, vjp, raises=raises)(b, *arrays)

    def solved(self, b: Array, arrays: Sequence[Array], is_adjoint: bool) -> Array:
        """Solve as a step of the chain rule, in which a zero right side gives zero."""

        def function(b: Array, *arrays: Array) -> list[Array]:
            is_used = b.any(0)
            if not is_used.any():
                return [np.zeros_like(b)]
            x = self.solve(arrays, b, is_adjoint)
            return [x if is_used.all() else np.where(is_used, x, 0)]

        self.on_derivative()
        return self.solution(function, b, arrays, is_adjoint, raises=False)[0]

    def _check_exact(self, change: Array) -> None:
        if not self.is_exact:
            message = (
                "scipy.sparse.linalg.spilu has no derivative by the matrix. Use its factors as the "
                "preconditioner `M` of an iterative solver, or use splu."
            )
            host.alert(change != 0, message=message, category=UnsupportedError)

    def _jvp(
        self, is_adjoint: bool, tangents: Sequence[Array], out: Array, b: Array, *arrays: Array
    ) -> list[Array]:
        if (change := change_of(self.apply, arrays, tangents[1:], out[0], is_adjoint)) is not None:
            self._check_exact(change)
        side = sum_of_terms(tangents[0], None if change is None else -change)
        return [self.solved(side.astype(b.dtype), arrays, is_adjoint), *[None] * len(out[1:])]

    def _vjp(
        self,
        is_adjoint: bool,
        g: Sequence[Array],
        wanted: Selection,
        out: Array,
        b: Array,
        *arrays: Array,
    ) -> list[Array]:
        y = self.solved(g[0], arrays, not is_adjoint)
        if not any(wanted[1:]):
            return [y, *[None] * len(arrays)]
        self._check_exact(y)
        found = pulled(lambda *given: self.apply(given, out[0], is_adjoint), arrays, wanted[1:], -y)
        return [y, *found]
