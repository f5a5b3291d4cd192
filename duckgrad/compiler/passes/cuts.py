"""Choosing the cheapest values to save, from which some others can be computed again."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from duckgrad.core.graph import Var

#: A variable's side towards its users (False) or towards its arguments (True); or None, the source.
_End = tuple[Var, bool] | None


def cheapest_cut(
    needed: Sequence[Var], can_repeat: Callable[[Var], bool], price: Callable[[Var], float]
) -> list[Var]:
    """Return the variables of least total `price` that give `needed` by calls that `can_repeat`.

    That is a minimum cut, found from a maximum flow. Of equal cuts it takes the one that leaves the
    least to compute again.
    """
    room: dict[_End, dict[_End, float]] = defaultdict(dict)
    sinks: set[_End] = set()

    def connect(start: _End, end: _End, capacity: float) -> None:
        room[start][end] = capacity
        room[end].setdefault(start, 0)

    variables = [var for var in dict.fromkeys(needed) if var.constant is None]
    for var in variables:
        connect(None, (var, False), math.inf)
    seen = set(variables)
    for var in variables:
        connect((var, False), (var, True), price(var))
        if not can_repeat(var):
            sinks.add((var, True))
            continue
        for arg in var.args:
            if arg.constant is None:
                connect((var, True), (arg, False), math.inf)
                if arg not in seen:
                    seen.add(arg)
                    variables.append(arg)

    while True:
        came_from: dict[_End, _End] = {None: None}
        pending: list[_End] = [None]
        while pending and pending[-1] not in sinks:
            for end, capacity in room[start := pending.pop()].items():
                if capacity > 0 and end not in came_from:
                    came_from[end] = start
                    pending.append(end)
        if not pending:
            return [v for v in variables if (v, False) in came_from and (v, True) not in came_from]
        path = [pending[-1]]
        while path[-1] is not None:
            path.append(came_from[path[-1]])
        flow = min(room[start][end] for end, start in itertools.pairwise(path))
        for end, start in itertools.pairwise(path):
            room[start][end] -= flow
            room[end][start] += flow
