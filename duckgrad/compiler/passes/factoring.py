"""Taking late scalars out of sums, so that a forward and a backward pass can be one pass.

The gradient of a mean over the elements that are not NaN is a sum of terms that each hold
1 / count, and the count is *late*: it is known only after a pass over the data. With
``Σ c·t = c·Σ t`` the terms no longer wait for it. That changes only rounding as long as nothing
overflows or underflows, so the program checks, and otherwise runs again as written.
"""

from typing import NamedTuple

import numpy as np

from duckgrad.compiler.builder import Builder
from duckgrad.compiler.lowerings.checks import assume
from duckgrad.compiler.lowerings.table import lowering_of
from duckgrad.core.elementwise import times
from duckgrad.core.graph import Call, Graph, Var
from duckgrad.dispatch.ufuncs import UFUNCS

#: A pass over fewer elements than this costs less than the checks.
_LARGE = 4096
_LARGEST_FACTOR = 2.0**40


class _Factors(NamedTuple):
    """A value as ``times(scalar, rest)``, where only the scalar is late."""

    scalar: Var
    rest: Var


def factored(graph: Graph) -> Graph:
    """Return the graph with each large sum's late scalar applied to its total."""
    sums = (call for call in graph.steps if lowering_of(call.primitive).is_sum)
    if not any(call.args[0].size >= _LARGE for call in sums):
        return graph
    builder = Builder()
    new: dict[Var, Var] = {}
    late: set[Var] = set()
    factors: dict[Var, _Factors] = {}

    for old in graph.steps:
        args, lowering = [new.get(arg, arg) for arg in old.args], lowering_of(old.primitive)
        call = new[old] = builder.like(old, args)
        waits = any(arg in late or (call.size == 1 and arg.size >= _LARGE) for arg in args)
        if waits and (not lowering.is_view or args[0] in late):
            late.add(call)
        if call.dtype.kind != "f" or call not in late:
            continue
        if lowering.is_sum and args[0] in factors and args[0].size >= _LARGE * call.size**0.5:
            scalar, rest = factors[args[0]]
            new[old] = _scaled(builder, scalar, builder.like(call, [rest]))
            late.add(new[old])
        elif call.size > 1 and (found := _split(builder, call, late, factors)) is not None:
            factors[call] = found
    return Graph.pruned(graph.inputs, builder.steps, [new.get(var, var) for var in graph.outputs])


def _scaled(builder: Builder, scalar: Var, total: Var) -> Var:
    """Add the product of a scalar and a total, and the check that moving the scalar was safe."""
    size = builder.call(UFUNCS[np.absolute], scalar)
    modest = builder.call(UFUNCS[np.less], size, builder.scalar(_LARGEST_FACTOR, scalar))
    finite = builder.call(UFUNCS[np.isfinite], total)
    builder.call(assume, builder.call(UFUNCS[np.bitwise_and], modest, finite))
    return builder.call(times, scalar, total)


def _split(
    builder: Builder, call: Call, late: set[Var], factors: dict[Var, _Factors]
) -> _Factors | None:
    """Write `call` as a late scalar times something that is not late, or return None."""
    waiting = [k for k, arg in enumerate(call.args) if arg in late]
    if not lowering_of(call.primitive).is_linear(call, waiting):
        return None
    args, scalars = list(call.args), set()
    for k in waiting:
        if not args[k].shape and args[k].dtype == call.dtype:
            scalar, args[k] = args[k], builder.scalar(1, call)
        elif args[k] in factors:
            scalar, args[k] = factors[args[k]]
        else:
            return None
        scalars.add(scalar)
    return _Factors(scalars.pop(), builder.like(call, args)) if len(scalars) == 1 else None
