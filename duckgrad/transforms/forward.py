"""Forward-mode derivatives: `jvp`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from duckgrad import tracebacks, twins
from duckgrad.core import regions, tensor, trees, views
from duckgrad.core.values import Array, Value
from duckgrad.core.watches import Watch
from duckgrad.dispatch import false_zeros, leaves
from duckgrad.levels.tangents import Dual, Forward
from duckgrad.transforms import boundary


class Pushed(NamedTuple):
    """What `push` found: the leaves of a result, their tangents and structure, and any extras."""

    values: list[Value]
    tangents: list[Value]
    structure: trees.Structure
    aux: boundary.Aux
    unreached: Watch | None  # the level's, if no tangent has reached any result


def push(
    function: Callable[..., Any],
    primals: Sequence[Array],
    tangents: Sequence[Array],
    has_aux: bool = False,
) -> Pushed:
    """Call `function` in forward mode on the arrays `primals`, each carrying its tangent."""
    with twins.Scope(level := Forward(Watch())) as scope:
        args = []
        for leaf, direction in zip(primals, tangents, strict=True):
            value = boundary.differentiable(leaf, "jvp")
            tangent = views.value_of(leaves.seed(direction, tensor.wrap(value), "tangent"))
            args.append(boundary.in_place_of(leaf, Dual(level, value, tangent)))
        result = scope.result(function(*args))
        outputs, structure, aux = boundary.results(result, has_aux, level)
        level.warn_of_kinks(outputs)
        pairs = [split(out, level) for out in outputs]
    is_reached = any(pair[0] is not out for pair, out in zip(pairs, outputs))
    values, slopes = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    return Pushed(values, slopes, structure, aux, None if is_reached else level.watch)


def split(value: Value, level: Forward) -> tuple[Value, Value]:
    """Return the primal and the tangent of a result at `level`. A constant's tangent is zero."""
    if (primal := boundary.unboxed(value, level)) is not value:
        assert isinstance(value, Dual)
        return primal, value.tangent
    return value, views.value_of(regions.zeros(value, tensor.expose(value)))


@tracebacks.shortening
def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Return ``fun(*primals)`` and its derivative along `tangents`, from one forward pass.

    With `has_aux`, `fun` returns a pair whose second item is passed through as a third result.

    >>> dg.jvp(np.square, (np.array([1.0, 2.0]),), (np.array([1.0, 10.0]),))
    (array([1., 4.]), array([ 2., 40.]))
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes its primals and its tangents each as a tuple of arguments.")
    primals, tangents = twins.read((primals, tangents))
    given, structure = trees.flatten(tuple(primals))
    directions = trees.leaves_like(structure, tuple(tangents), "The tangents", "the primals")
    deliver = boundary.deliverer([*given, *directions])

    def flat(*args: Array) -> Any:
        return twins.call(fun, *trees.unflatten(structure, args))

    pushed = push(flat, given, directions, has_aux)
    for value in pushed.values:
        leaves.warn_if_not_finite(value)
    if pushed.unreached is not None:
        false_zeros.warn_of_no_path(pushed.unreached)
    slopes = [leaves.report_if_not_finite(tangent, "tangent") for tangent in pushed.tangents]
    results = tuple(
        trees.unflatten(pushed.structure, list(map(deliver, found)))
        for found in (pushed.values, slopes)
    )
    return (*results, pushed.aux(deliver)) if has_aux else results
