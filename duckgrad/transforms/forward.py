"""Forward-mode derivatives: `jvp`."""

from collections.abc import Callable, Sequence
from typing import Any

from duckgrad.core import leaves, operands, regions, trees, views
from duckgrad.core.levels import Value
from duckgrad.core.tangents import Dual, Forward
from duckgrad.core.tensor import Tensor
from duckgrad.transforms import boundary
from duckgrad.transforms.reverse import split_aux


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """The result of ``fun(*primals)`` and its derivative along `tangents`, in one forward pass.

    With `has_aux`, `fun` returns a pair whose second item is passed through as a third result.

    >>> dg.jvp(np.square, (np.array([1.0, 2.0]),), (np.array([1.0, 10.0]),))
    (array([1., 4.]), array([ 2., 40.]))
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes its primals and its tangents each as a tuple of arguments.")
    given, structure = trees.flatten(tuple(primals))
    directions, other = trees.flatten(tuple(tangents))
    if structure != other:
        raise ValueError("The tangents must be nested like the primals.")
    deliver = boundary.deliverer([*given, *directions])
    with Forward() as level:
        args = []
        for leaf, direction in zip(given, directions):
            value = boundary.differentiable(leaf, "jvp")
            tangent = views.value_of(leaves.seed(direction, views.wrap(value), "tangent"))
            args.append(boundary.in_place_of(leaf, Dual(level, value, tangent)))
        result = fun(*trees.unflatten(structure, args))
        result, aux = split_aux(result, "jvp") if has_aux else (result, None)
        returned, out_structure = trees.flatten(result)
        pairs = [split(operands.kept(leaf), level) for leaf in returned]
        aux = trees.map_leaves(
            lambda leaf: (
                deliver(split(views.keep(leaf), level)[0]) if type(leaf) is Tensor else leaf
            ),
            aux,
        )
    for value, _ in pairs:
        leaves.check_finite(value)
    results = tuple(trees.unflatten(out_structure, [deliver(p[k]) for p in pairs]) for k in (0, 1))
    return (*results, aux) if has_aux else results


def split(value: Value, level: Forward) -> tuple[Value, Value]:
    """A result's primal and tangent at `level`."""
    if (primal := boundary.unboxed(value, level)) is not value:
        return primal, value.tangent
    return value, views.value_of(regions.zeros(value, views.expose(value)))
