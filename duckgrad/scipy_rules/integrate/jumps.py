"""Warning that an integrand jumps at a place which moves with what is being differentiated.

The integral of its derivative then lacks a term.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress, pairwise

import numpy as np

from duckgrad.core.graph import Graph, Var
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array, HostArray
from duckgrad.dtypes import BOOL, Spec
from duckgrad.errors import GradientLostWarning, warn
from duckgrad.scipy_rules.callbacks import on_ndarrays
from duckgrad.scipy_rules.routines import Routine

_STEPS = {"floor", "ceil", "trunc", "rint", "sign", "heaviside", "floor_divide"}
#: Each switch is looked at so many times, for a jump.
_LOOKS = 4


def _switches(graph: Graph, moving: Selection) -> list[Var]:
    """Return the steps that affect the result, and are piecewise constant in `moving` inputs."""
    reached: set[Var] = set(compress(graph.inputs, moving))
    found: list[Var] = []
    for call in graph.quiet.steps:
        if not reached.isdisjoint(call.args):
            is_step = call.dtype.kind in "biu" or call.primitive.name in _STEPS
            if is_step:
                found.append(call)
            else:
                reached.add(call)
    return found


def check_for_jumps(
    name: str,
    graph: Graph,
    moving: Selection,
    integrate: Callable[..., object],
    args: Sequence[Array],
    closure: Sequence[Array],
) -> None:
    """Warn if the function in `graph` jumps where the `moving` inputs say, on a solver's way.

    ``integrate(function, *args)`` runs the solver on ndarrays.
    """
    if not (switches := _switches(graph, moving)):
        return
    key = "switches", tuple(moving)
    probe = graph.cached(
        key, lambda: Graph(graph.inputs, graph.steps, [*graph.outputs, *switches]).quiet
    )

    def check(*arrays: HostArray) -> list[Array]:
        function = on_ndarrays(probe, arrays[len(args) :], is_compiled=True)
        visits: list[tuple[list[Array], Array]] = []

        def visited(*point: Array) -> Array:
            visits.append((list(map(np.array, point)), found := function(*point)))
            return found[0]

        integrate(visited, *arrays[: len(args)])
        looks = Counter[int]()
        for (start, before), (end, after) in pairwise(sorted(visits, key=lambda v: float(v[0][0]))):
            for k in range(1, len(before)):
                if looks[k] < _LOOKS and not np.array_equal(before[k], after[k]):
                    looks[k] += 1
                    if _jumps(function, k, start, end):
                        warn(
                            f"The function of {name} jumps where a value with a gradient crosses a "
                            "threshold, and the derivative leaves out the effect of moving that "
                            "jump. Integrate each side by itself, up to a terminal event.",
                            GradientLostWarning,
                        )
                        return [True]
        return [False]

    Routine(f"the search for jumps in {name}", check, [Spec((), BOOL)], raises=True)(
        *args, *closure
    )


def _jumps(function: Callable[..., Array], k: int, start: list[Array], end: list[Array]) -> bool:
    """Whether the first result of `function` jumps where its result `k` changes, between points."""
    before, after = function(*start), function(*end)
    scale = np.maximum(abs(before[0]), abs(after[0]))
    for _ in range(45):
        middle = [(a + b) / 2 for a, b in zip(start, end)]
        if np.array_equal((found := function(*middle))[k], before[k]):
            start, before = middle, found
        else:
            end, after = middle, found
    return bool(np.any(abs(after[0] - before[0]) > 1e-6 * scale))
