"""The right-hand side of a differential equation, and solving on ndarrays for given times."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy import integrate, sparse

from duckgrad.core import devices, host
from duckgrad.core.graph import Graph
from duckgrad.core.values import Array, HostArray
from duckgrad.dtypes import FLOAT64, Shaped, Spec
from duckgrad.errors import ConvergenceWarning
from duckgrad.scipy_rules.callbacks import applied, graph_of
from duckgrad.scipy_rules.implicit import jacobian

if TYPE_CHECKING:
    from duckgrad.backends.cpu.program import NativeProgram

#: For up to so many equations LSODA is used, whose steps need no Python and which finds out for
#: itself whether they are stiff. Its matrices are banded with this width.
MOST_FOR_LSODA = 100
#: Its errors are held to this share of the tolerance, since it is of lower order than some methods.
_MARGIN = 0.1
#: From rest its steps would grow so fast that they pass over a pulse which other methods find.
_FEWEST_STEPS = 32
_FINEST = 100 * float(np.finfo(np.float64).eps)
_ASTRAY = (
    "The derivative of an ODE may be wrong: solving for it gave another solution. If the function "
    "has a short pulse, set max_step or hmax below its length. Otherwise lower rtol."
)


@dataclass(frozen=True)
class Field:
    """A graph from ``(t, y, *closure)`` to the rate of the real vector `y`, and how to solve it.

    If it has been extended by equations for derivatives, those follow the user's in blocks of the
    same size. Each block depends on itself as the user's equations, in `own`, do.
    """

    graph: Graph
    own: Graph
    rtol: Array
    atol: Array
    max_step: float
    method: str  # of `solve_ivp`, for a large system
    sparsity: Any = None  # of the Jacobian of `own`, if the user has given it
    critical: Array = ()  # times that the solver must not step over

    @property
    def size(self) -> int:
        return self.graph.inputs[1].size

    @property
    def is_stiff(self) -> bool:
        return self.method in ("Radau", "BDF")

    def __call__(self, t: Array, y: Array, *closure: Array) -> Array:
        return applied(self.graph, t, y, *closure)[0]

    def extended(
        self, key: Hashable, rate: Callable[..., Array], size: int, more: Sequence[Shaped]
    ) -> Field:
        """Return the field of a `rate` for a state of this `size`, with `more` in its closure."""
        t, _, *closure = self.graph.inputs
        like: list[Shaped] = [t, Spec((size,), FLOAT64), *closure, *more]
        return replace(self, graph=graph_of(self.graph, key, rate, like))

    def slopes(self, graph: Graph, closure: Sequence[HostArray]) -> Callable[[float, Array], Array]:
        """Return the function that gives the Jacobian of `own` or of `graph`, by its state."""
        size = graph.inputs[1].size

        def matrix(t: Array, y: Array, *closure: Array) -> Array:
            return jacobian(lambda y: applied(graph, t, y, *closure)[0], y)

        @cache
        def compiled() -> Callable[[float, Array], Array]:  # most problems never ask for it
            found = graph_of(graph, "jacobian", matrix, graph.inputs)
            return quick(found, closure[: len(graph.inputs) - 2])

        return lambda t, y: compiled()(t, y[:size])

    def solved(self, y0: Array, t0: Array, times: Array, *closure: HostArray) -> Array:
        """Return the state at each of `times`, in rows. They are all on one side of `t0`."""
        return self.solved_by(quick(self.graph, closure), y0, t0, times, *closure)

    def solved_by(
        self, rate: Callable[..., Array], y0: Array, t0: Array, times: Array, *closure: HostArray
    ) -> Array:
        """The same as `solved`, with a function that gives the rate."""
        sign = direction(t0, times)
        stops, order = np.unique(sign * np.append(t0, times), return_inverse=True)
        if len(stops) == 1 or not np.isfinite(y0).all():
            return np.tile(y0 if len(stops) == 1 else y0 * np.nan, (len(times), 1))
        critical = sign * np.ravel(self.critical)
        edges = np.union1d(stops[[0, -1]], np.clip(critical, stops[0], stops[-1]))
        rows = [y0[None]]
        for start, end in pairwise(edges):
            inner = stops[(start < stops) & (stops < end)]
            part, found = sign * np.concatenate([[start], inner, [end]]), None
            if self.own.inputs[1].size <= MOST_FOR_LSODA:
                found = self._by_lsoda(rate, y0, part, closure)
            if found is None:
                found = self.by_method(rate, y0, part[[0, -1]], closure, t_eval=part).y.T
            y0 = found[-1]
            rows.append(found[1 : None if end in stops else -1])
        return np.concatenate(rows)[order[1:]]

    def check_agreement(self, found: Array, known: Array) -> None:
        """Warn if the states that were `found` with a derivative are far from those `known`."""
        share = np.clip(500 * np.max(self.rtol), 0.02, 0.5)
        allowed = share * np.max(abs(known), 0, initial=0) + 100 * np.max(self.atol)
        host.alert(abs(found - known) > allowed, message=_ASTRAY, category=ConvergenceWarning)

    def _tolerances(self, share: float) -> dict[str, Array]:
        rtol, atol = (np.resize(each, self.size) * share for each in (self.rtol, self.atol))
        if self.size > (n := self.own.inputs[1].size):  # a derivative starts at 0, and stays near
            atol[n:] = np.where(atol[n:] == 0, rtol[n:] * 1e-3, atol[n:])
        return {"rtol": np.maximum(rtol, _FINEST), "atol": atol}

    def _by_lsoda(
        self, rate: Callable[..., Array], y0: Array, stops: Array, closure: Sequence[HostArray]
    ) -> Array:
        """Return the states at `stops`, or None if LSODA fails."""
        n, slopes = self.own.inputs[1].size, self.slopes(self.own, closure)
        rows, columns = np.indices((n, n))
        band = np.zeros((2 * n - 1, self.size // n, n))

        def banded(t: float, y: Array) -> Array:
            band[rows - columns + n - 1, :, columns] = slopes(t, y)[..., None]
            return band.reshape(-1, self.size)

        options = self._tolerances(_MARGIN) | {"ml": n - 1, "mu": n - 1, "mxstep": 10**6}
        options |= {"tcrit": stops[-1:], "hmax": min(self.max_step, np.ptp(stops) / _FEWEST_STEPS)}
        options |= {"tfirst": True, "full_output": True}
        rows, report = integrate.odeint(rate, y0, stops, (), banded, **options)
        # Where a solution blows up its step falls to zero, and it reports success all the same.
        has_arrived = np.isclose(report["tcur"][-1] - stops[0], stops[-1] - stops[0], 1e-6, 0)
        return rows if "successful" in report["message"] and has_arrived else None

    def by_method(
        self,
        rate: Callable[..., Array],
        y0: Array,
        span: Array,
        closure: Sequence[HostArray],
        **options: Any,
    ) -> Any:
        """Return the result of `solve_ivp`, or raise if it fails."""
        blocks = sparse.eye_array(self.size // self.own.inputs[1].size)
        if self.is_stiff and self.sparsity is not None:
            options["jac_sparsity"] = sparse.kron(blocks, self.sparsity, "csc")
        elif self.is_stiff:
            slopes = self.slopes(self.own, closure)
            options["jac"] = lambda t, y: sparse.kron(blocks, sparse.csc_array(slopes(t, y)), "csc")
        options |= self._tolerances(1) | {"max_step": self.max_step}
        options["rtol"] = options["rtol"].min()
        return succeeded(
            integrate.solve_ivp(lambda t, y: rate(t, y).copy(), span, y0, self.method, **options)
        )


def quick(graph: Graph, closure: Sequence[HostArray]) -> Callable[[float, Array], Array]:
    """Return a function of ``(t, y)`` that runs `graph`. A call may overwrite the last result."""
    program = cast("NativeProgram", devices.compiled(graph))
    time, state = (np.empty(var.shape) for var in graph.inputs[:2])
    fixed = (np.asarray(x, var.dtype, "C") for x, var in zip(closure, graph.inputs[2:]))
    run = program.repeated([time, state, *fixed])

    def function(t: float, y: Array) -> Array:
        time[()], state[...] = t, y
        return run()[0]

    return function


def direction(t0: Array, times: Array) -> int:
    """Return 1 if `times` come after `t0`, or -1 if they come before."""
    before, after = np.any(times < t0), np.any(times > t0)
    if before and after:
        raise ValueError("A solution has no derivative at times that lie before its start.")
    return -1 if before else 1


def succeeded(result: Any) -> Any:
    """Return the result of `solve_ivp`, or raise if it has failed."""
    if not result.success:
        raise RuntimeError(f"A differential equation could not be solved. {result.message}")
    return result
