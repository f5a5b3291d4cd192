"""Taking late scalars out of sums, so that a forward and a backward pass can be one pass.

The gradient of a mean over the elements that are not NaN is a sum of terms that each hold
1 / count, and the count is known only after a pass over the data. With ``Σ c·t = c·Σ t`` the terms
no longer wait for it. That changes only rounding as long as nothing overflows or underflows, so
the program checks, and otherwise runs again as written.
"""

import numpy as np

from duckgrad.compiler.passes.simplification import Builder, uniform
from duckgrad.core import regions
from duckgrad.core.elementwise import select, times
from duckgrad.core.graph import Graph, Var
from duckgrad.core.primitive import Primitive
from duckgrad.core.ufuncs import UFUNCS
from duckgrad.dtypes import BOOL, Spec
from duckgrad.primitives import reductions

#: A pass over fewer elements than this costs less than the checks.
_LARGE = 4096
_LARGEST_FACTOR = 2.0**40


class AssumptionError(Exception):
    """A rewritten program does not suit its inputs."""


def _assume(holds: object) -> object:
    if not np.all(holds):  # type: ignore[call-overload]
        raise AssumptionError
    return np.True_


assume = Primitive("assume", _assume, lambda holds: Spec((), BOOL), effect=True)

_LINEAR_IN_EACH = (times, UFUNCS[np.multiply])
_LINEAR_IN_ALL = (UFUNCS[np.add], UFUNCS[np.subtract], UFUNCS[np.negative])


def factored(graph: Graph) -> Graph:
    totals = (var for var in graph.steps if var.primitive is reductions.total)
    if not any(var.args[0].size >= _LARGE for var in totals):
        return graph
    builder = Builder()
    new: dict[Var, Var] = {}
    late: set[Var] = set()  # what waits for a pass over the data
    products: dict[Var, tuple[Var, Var]] = {}  # var = times(scalar, rest), and rest is not late

    for old in graph.steps:
        args = [new.get(arg, arg) for arg in old.args]
        var = new[old] = builder.like(old, args)
        waits = any(arg in late or (var.size == 1 and arg.size >= _LARGE) for arg in args)
        if waits and (var.primitive is not regions.view or args[0] in late):
            late.add(var)
        if var.dtype.kind != "f" or var not in late:
            continue
        sums_a_product = var.primitive is reductions.total and args[0] in products
        if sums_a_product and args[0].size >= _LARGE * var.size**0.5:
            scalar, rest = products[args[0]]
            new[old] = _scaled(builder, scalar, builder.like(var, [rest]))
            late.add(new[old])
        elif var.size > 1 and (found := _product(builder, var, late, products)) is not None:
            products[var] = found
    return Graph.pruned(graph.inputs, builder.steps, [new.get(var, var) for var in graph.outputs])


def _scaled(builder: Builder, scalar: Var, total: Var) -> Var:
    size = builder.call(UFUNCS[np.absolute], scalar)
    modest = builder.call(UFUNCS[np.less], size, builder.scalar(_LARGEST_FACTOR, scalar))
    finite = builder.call(UFUNCS[np.isfinite], total)
    builder.call(assume, builder.call(UFUNCS[np.bitwise_and], modest, finite))
    return builder.call(times, scalar, total)


def _product(
    builder: Builder, var: Var, late: set[Var], products: dict[Var, tuple[Var, Var]]
) -> tuple[Var, Var] | None:
    """`var` as a late scalar times the rest, if it is that."""
    waiting = [k for k, arg in enumerate(var.args) if arg in late]
    others = [arg for arg in var.args if arg not in late]
    if var.primitive in _LINEAR_IN_EACH:
        linear = len(waiting) == 1 and (var.primitive is times or uniform(others[0]) is not None)
    elif var.primitive is select:
        linear = 0 not in waiting and all(uniform(arg) == 0 for arg in others[1:])
    elif var.primitive in (regions.view, regions.update, *_LINEAR_IN_ALL):
        linear = all(uniform(arg) == 0 for arg in others)
    else:
        linear = False
    if not linear:
        return None
    args, scalars = list(var.args), set()
    for k in waiting:
        if not args[k].shape and args[k].dtype == var.dtype:
            scalar, args[k] = args[k], builder.scalar(1, var)
        elif args[k] in products:
            scalar, args[k] = products[args[k]]
        else:
            return None
        scalars.add(scalar)
    return (scalars.pop(), builder.like(var, args)) if len(scalars) == 1 else None
