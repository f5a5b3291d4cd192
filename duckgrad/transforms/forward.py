"""Forward-mode derivatives: `jvp`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from duckgrad.core import regions, tensor, trees, views
from duckgrad.core.values import Value
from duckgrad.dispatch import leaves
from duckgrad.levels.tangents import Dual, Forward
from duckgrad.transforms import boundary


class Pushed(NamedTuple):
    """The leaves of a result, and their tangents."""

    values: list[Value]
    tangents: list[Value]
    structure: trees.Structure
    aux: boundary.Aux


def push(
    function: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: bool = False,
) -> Pushed:
    """One call of a function of arrays, each of which carries its tangent."""
    with Forward() as level:
        args = []
        for leaf, direction in zip(primals, tangents, strict=True):
            value = boundary.differentiable(leaf, "jvp")
            tangent = views.value_of(leaves.seed(direction, tensor.wrap(value), "tangent"))
            args.append(boundary.in_place_of(leaf, Dual(level, value, tangent)))
        outputs, structure, aux = boundary.results(function(*args), has_aux, level)
        pairs = [split(out, level) for out in outputs]
    return Pushed([pair[0] for pair in pairs], [pair[1] for pair in pairs], structure, aux)


def split(value: Value, level: Forward) -> tuple[Value, Value]:
    """A result's primal and tangent at `level`."""
    if (primal := boundary.unboxed(value, level)) is not value:
        assert isinstance(value, Dual)
        return primal, value.tangent
    return value, views.value_of(regions.zeros(value, tensor.expose(value)))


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
    directions = trees.leaves_like(structure, tuple(tangents), "The tangents", "the primals")
    deliver = boundary.deliverer([*given, *directions])
    pushed = push(lambda *args: fun(*trees.unflatten(structure, args)), given, directions, has_aux)
    for value in pushed.values:
        leaves.warn_if_not_finite(value)
    slopes = [leaves.report_if_not_finite(tangent, "tangent") for tangent in pushed.tangents]
    results = tuple(
        trees.unflatten(pushed.structure, list(map(deliver, found)))
        for found in (pushed.values, slopes)
    )
    return (*results, pushed.aux(deliver)) if has_aux else results
