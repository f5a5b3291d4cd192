"""Warning that an integrand jumps at a place which moves with what is being differentiated.

The integral of its derivative then lacks a term.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress, pairwise

import numpy as np

from duckgrad.control.derivatives import chunks
from duckgrad.core.graph import Call, Graph, Var
from duckgrad.core.primitive import Selection
from duckgrad.core.values import Array, HostArray
from duckgrad.dtypes import BOOL, Spec
from duckgrad.errors import GradientLostWarning, warn
from duckgrad.scipy_rules.callbacks import on_ndarrays
from duckgrad.scipy_rules.routines import Routine

_STEPS = {"floor", "ceil", "trunc", "rint", "sign", "heaviside", "floor_divide"}
#: These have slopes between their jumps. Each function tells the piece, from result and operands.
_PIECES: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(["remainder", "fmod"], lambda out, x, y: np.rint((x - out) / y)),
    **dict.fromkeys(["arctan2", "angle", "copysign"], lambda out, *_: np.signbit(out)),
}
#: Each switch is looked at so many times, for a jump.
_LOOKS = 4


def _switches(graph: Graph, moving: Selection) -> list[Call]:
    """Return the steps that affect the result, and may jump as the `moving` inputs change."""
    reached: set[Var] = set(compress(graph.inputs, moving))
    found: list[Call] = []
    for call in graph.quiet.steps:
        if not reached.isdisjoint(call.args):
            is_step = call.dtype.kind in "biu" or call.primitive.name in _STEPS
            if is_step or call.primitive.name in _PIECES:
                found.append(call)
            if not is_step:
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
    pieces = [_PIECES.get(call.primitive.name) for call in switches]
    groups = [[call, *(call.args if piece else ())] for call, piece in zip(switches, pieces)]
    outputs = [*graph.outputs, *(var for group in groups for var in group)]
    probe = graph.cached(key, lambda: Graph(graph.inputs, graph.steps, outputs).quiet)

    def check(*arrays: HostArray) -> list[Array]:
        run = on_ndarrays(probe, arrays[len(args) :], is_compiled=True)

        def function(*point: Array) -> list[Array]:
            out, *found = chunks(run(*point), 1, *map(len, groups))
            return [*out, *(piece(*x) if piece else x[0] for piece, x in zip(pieces, found))]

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
