"""Differentiating a solution by the condition that it meets: the implicit function theorem.

How the solver got there plays no part, so the derivative is right after a warm start too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from duckgrad.control.derivatives import (
    on_values,
    run_batched,
    run_jvp,
    run_vjp,
    values_of,
    with_gaps,
)
from duckgrad.core import host, regions
from duckgrad.core.elementwise import chain, conjugated
from duckgrad.core.modes import no_grad
from duckgrad.core.primitive import Selection
from duckgrad.core.tensor import expose
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import Shaped
from duckgrad.errors import ConvergenceWarning, UnsupportedError
from duckgrad.primitives.matrix_product import adjoint
from duckgrad.primitives.solvers import chain_solve
from duckgrad.scipy_rules.routines import Routine

#: The Jacobian of a condition is a dense matrix, of at most this many rows.
MOST_UNKNOWNS = 6000


def pushed(
    function: Callable[..., Array], args: Sequence[Array], tangents: Sequence[Array]
) -> Array:
    """Return the tangent of ``function(*args)``. A tangent may be None."""
    run = on_values(function)
    return expose(run_jvp(run, values_of(args), values_of(tangents))[1][0])


def pulled(
    function: Callable[..., Array], args: Sequence[Array], wanted: Selection, g: Array
) -> list[Array]:
    """Return the cotangents of the `wanted` arguments of ``function(*args)``, or else None."""
    run = on_values(function)
    return with_gaps(wanted, map(expose, run_vjp(run, values_of(args), wanted, values_of([g]))))


def mapped(function: Callable[..., Array], *stacks: Array) -> Array:
    """Return the stacked results of `function` on each member of the `stacks`."""
    run = on_values(function)
    return expose(run_batched(run, values_of(stacks), [True] * len(stacks), [True])[0])


def size_of_change(tangents: Sequence[Array], args: Iterable[Array]) -> Array:
    """Return what to divide `tangents` by, so that a solver's absolute tolerance suits them.

    That leaves a change of about 1, or of 100% in a larger number.
    """
    sizes = [np.max(abs(d) / np.fmax(abs(x), 1), initial=0) for d, x in zip(tangents, args)]
    size: Array = as_tensor(np.max(np.stack(sizes))).detach()
    return np.where(size == 0, 1, size)


def jacobian(function: Callable[[Array], Array], x: Array) -> Array:
    """Return the matrix of the derivatives of ``function(x)``."""
    n = math.prod(x.shape)
    if n > MOST_UNKNOWNS:
        raise UnsupportedError(
            f"The derivative of this solver needs a dense Jacobian, and {n:,} unknowns are too "
            "many for that. Write the iteration with scipy.sparse, or use duckgrad.custom_vjp."
        )
    units = np.eye(n, dtype=x.dtype).reshape(n, *x.shape)
    return np.reshape(mapped(lambda unit: pushed(function, [x], [unit]), units), (n, -1)).T


class Condition(NamedTuple):
    """``function(x, *operands)`` is zero at the solution `x`, and has its shape."""

    function: Callable[..., Array]
    is_elementwise: bool = False  # each element depends on only the same one of `x`
    #: It is the gradient of what is minimised, and the first two operands are bounds on `x`.
    is_bounded: bool = False
    is_checked: bool = True  # see `is_missed`

    def at(self, x: Array, operands: Sequence[Array]) -> tuple[Callable[..., Array], Array]:
        """Return the function of the operands that is zero, and its derivative by `x`."""

        def by_x(x: Array) -> Array:
            return self.function(x, *operands)

        if self.is_elementwise:
            slope = pushed(by_x, [x], [regions.filled(x, 1, x)])
        else:
            slope = jacobian(by_x, x)
        if not self.is_bounded:
            return lambda *given: self.function(x, *given), slope
        # An element rests on a bound if Newton's step would cross it. Some solvers stop just short.
        gradient, curvature = by_x(x), np.reshape(abs(np.diagonal(slope)), x.shape)
        on_low = gradient > chain(curvature, x - operands[0])
        on_high = -gradient > chain(curvature, operands[1] - x)
        on_low = on_low | (operands[0] == operands[1])

        def bounded(*given: Array) -> Array:
            free = self.function(x, *given)
            return np.where(on_low, x - given[0], np.where(on_high, x - given[1], free))

        return bounded, np.where(np.reshape(on_low | on_high, (-1, 1)), np.eye(len(slope)), slope)

    def solved(self, slope: Array, b: Array, is_adjoint: bool) -> Array:
        """Return the negative of `b` over the derivative that `at` gave, or over its adjoint."""
        if self.is_elementwise:
            return chain(b, -1 / (conjugated(slope) if is_adjoint else slope))
        matrix = adjoint(slope) if is_adjoint else slope
        return np.reshape(chain_solve(matrix, np.reshape(-b, (-1, 1))), b.shape)

    def is_missed(self, x: Array, residual: Callable[[], Array], slope: Array) -> Array:
        """Whether Newton's step from `x` is long, as it is at a jump or after a false success."""
        if not self.is_checked:
            return False
        with no_grad(), np.errstate(all="ignore"):
            return abs(self.solved(slope, residual(), False)) > 0.05 * np.maximum(abs(x), 1)


def solution(
    name: str,
    solve: Callable[..., Sequence[Array]],
    specs: Sequence[Shaped],
    condition: Condition,
    operands: Sequence[Array],
    others: Sequence[Array] = (),
) -> tuple[Array, ...]:
    """Return ``solve(*operands, *others)``: a solution, whether it has converged, and any more.

    Only the solution has a derivative, and only by the `operands`.
    """
    count, rest = len(operands), [None] * (len(specs) - 1)
    message = (
        f"{name} did not converge, so the derivative of its result may be wrong. Give it a better "
        "start, or more iterations."
    )

    astray = (
        f"The derivative of the result of {name} may be wrong: it has stopped at a kink or a jump "
        "of its function, or short of the solution. Smooth the function, or lower the tolerance."
    )

    def linearised(out: Sequence[Array], args: Sequence[Array], is_used: Array) -> Array:
        """Return what `Condition.at` does, and warn if that does not hold."""
        has_failed = np.logical_not(out[1]) & np.any(is_used)
        host.alert(has_failed, message=message, category=ConvergenceWarning)
        zero, slope = condition.at(out[0], args[:count])
        is_missed = condition.is_missed(out[0], lambda: zero(*args[:count]), slope)
        host.alert(is_missed & is_used & out[1], message=astray, category=ConvergenceWarning)
        return zero, slope

    def jvp(tangents: Sequence[Array], out: Sequence[Array], *args: Array) -> list[Array]:
        if all(tangent is None for tangent in tangents[:count]):
            return [None, *rest]
        zero, slope = linearised(out, args, True)
        return [condition.solved(slope, pushed(zero, args[:count], tangents[:count]), False), *rest]

    def vjp(
        g: Sequence[Array], wanted: Selection, out: Sequence[Array], *args: Array
    ) -> list[Array]:
        if g[0] is None or not any(wanted[:count]):
            return [None] * len(args)
        zero, slope = linearised(out, args, g[0] != 0)
        found = pulled(zero, args[:count], wanted[:count], condition.solved(slope, g[0], True))
        return [*found, *[None] * len(others)]

    return Routine(name, solve, specs, jvp, vjp, raises=True)(*operands, *others)
