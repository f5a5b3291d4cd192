"""Reverse-mode derivatives: `vjp`, `value_and_grad` and `grad`."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from duckgrad import tracebacks, twins
from duckgrad.core import devices, nodes, regions, tensor, trees, views
from duckgrad.core.tensor import Tensor
from duckgrad.core.trees import Tree
from duckgrad.core.values import Array, Value
from duckgrad.core.watches import Watch
from duckgrad.dispatch import false_zeros, leaves
from duckgrad.levels import tape
from duckgrad.transforms import boundary
from duckgrad.transforms.wrappers import P, Transformed


class Recording:
    """Calls a function in reverse mode, and keeps the tape from `primals` to its results.

    `given` are the leaves of the primals, `inputs` their values and `sources` their nodes. `values`
    are the leaves of the result and `sinks` their nodes, with None for a constant.
    """

    def __init__(
        self, function: Callable[..., Any], primals: Sequence[Tree], has_aux: bool, name: str
    ) -> None:
        self.given, self.in_structure = trees.flatten(tuple(primals))
        self._watch = Watch()
        self._level = level = tape.Tape(self._watch)
        with twins.Scope(level) as scope:
            level.name = name
            self.inputs = [boundary.differentiable(leaf, name) for leaf in self.given]
            boxes = list(map(level.input, self.inputs))
            args = list(map(boundary.in_place_of, self.given, boxes))
            result = scope.result(function(*trees.unflatten(self.in_structure, args)))
            outputs, self.out_structure, self.aux = boundary.results(result, has_aux, level)
        self.sources = [box.node for box in boxes]
        self.values = [boundary.unboxed(out, level) for out in outputs]
        self.sinks = [
            out.node if isinstance(out, tape.Taped) and out.level is level else None
            for out in outputs
        ]
        self._suspects = false_zeros.suspects(self._watch, self.sinks)

    def pull(self, cotangents: Sequence[Array], free: bool = False) -> list[Value]:
        """Run the backward pass, and return the cotangent of each leaf of the primals.

        `cotangents` has one for each leaf of the result, where None means zero. With `free`, the
        tape cannot be used again.
        """
        seeds = [(n, g) for n, g in zip(self.sinks, cotangents) if n is not None and g is not None]
        found = leaves.backward_pass(self._level, seeds, free)
        return [
            views.value_of(found[node] if node in found else regions.zeros(x, tensor.expose(x)))
            for node, x in zip(self.sources, self.inputs)
        ]

    def check_results(self) -> None:
        """Warn if no derivative reaches the results, or if one is not finite.

        Inside `find_nans`, the second raises.
        """
        for value in self.values:
            leaves.warn_if_not_finite(value)
        if not any(self.sinks):
            false_zeros.warn_of_no_path(self._watch)

    def check_slopes(self, slopes: Iterable[Sequence[Value]]) -> None:
        """Warn of a false zero, given all the derivatives by each leaf of the primals."""
        if self._watch.has_masked:
            suspects = (self._suspects.get(node, ()) for node in self.sources)
            false_zeros.warn_if_masked(self._watch, zip(self.inputs, slopes, suspects))

    def widest(self) -> int:
        """Return the most elements in any array on the tape, and at least 1."""
        seen = nodes.reachable((*self.sources, *self.sinks))
        return max([1, *(math.prod(node.shape) for node in seen)])


@tracebacks.shortening
def vjp(fun: Callable[..., Any], *primals: Tree, has_aux: bool = False) -> tuple[Any, ...]:
    """Return ``fun(*primals)``, and a function from its cotangent to those of `primals`.

    With `has_aux`, `fun` returns a pair whose second item is passed through as a third result.

    >>> y, pull = dg.vjp(np.square, np.array([1.0, 2.0]))
    >>> pull(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    recording = Recording(functools.partial(twins.call, fun), primals, has_aux, "vjp")
    recording.check_results()
    deliver = boundary.deliverer(recording.given)

    @tracebacks.shortening
    def pull(cotangent: Tree) -> Tree:
        given = trees.leaves_like(recording.out_structure, cotangent, "The cotangent", "the result")
        seeds = [leaves.seed(g, tensor.wrap(value)) for g, value in zip(given, recording.values)]
        hand_back = boundary.deliverer([*recording.given, *given])
        found = [
            hand_back(leaves.report_if_not_finite(g, "gradient")) for g in recording.pull(seeds)
        ]
        return trees.unflatten(recording.in_structure, found)

    result = trees.unflatten(recording.out_structure, list(map(deliver, recording.values)))
    return (result, pull, recording.aux(deliver)) if has_aux else (result, pull)


def chosen(
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    args: Sequence[Tree],
    kwargs: dict[str, Any],
) -> tuple[Callable[..., Any], list[Tree]]:
    """Return `fun` as a function of the arguments in `argnums` alone, and those arguments."""
    if type(argnums) is int and argnums == 0 and args:  # the usual case, which must be quick
        return lambda first: twins.call(fun, first, *args[1:], **kwargs), [twins.read(args[0])]
    if type(argnums) is tuple and argnums == tuple(range(len(args))):
        return functools.partial(twins.call, fun, **kwargs), list(twins.read(tuple(args)))
    numbers = [argnums] if isinstance(argnums, int | np.integer) else list(argnums)
    if any(not -len(args) <= k < len(args) for k in numbers):
        raise TypeError(f"argnums is {argnums}, but there are {len(args)} positional arguments.")
    if len({k % len(args) for k in numbers}) != len(numbers):
        raise ValueError(f"argnums {argnums} names an argument twice.")

    def partial(*replacements: Any) -> Any:
        full = list(args)
        for k, replacement in zip(numbers, replacements):
            full[k] = replacement
        return twins.call(fun, *full, **kwargs)

    return partial, [twins.read(args[k]) for k in numbers]


def _value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    /,
    *args: Any,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """Make one call of the function that `value_and_grad` returns."""
    recording = Recording(*chosen(fun, argnums, args, kwargs), has_aux, "grad")
    if not recording.values:
        raise TypeError(
            "grad needs a function that returns a scalar, and this one returned nothing."
        )
    if recording.out_structure != trees.LEAF:
        raise TypeError(
            "grad needs a function that returns one scalar. To return more, return a pair "
            "(scalar, extras) and pass has_aux=True."
        )
    (value,) = recording.values
    if value.shape or value.dtype.kind == "c":
        raise TypeError(
            f"grad needs a function that returns a real scalar, not shape {value.shape} and dtype "
            f"{value.dtype}. Reduce the result, with np.sum for one, or use duckgrad.jacobian."
        )
    recording.check_results()
    seed = devices.beside(value.dtype.type(1), tensor.expose(value))
    deliver = boundary.deliverer(recording.given)
    slopes = recording.pull([seed], free=True)
    recording.check_slopes(zip(slopes))
    found = [deliver(leaves.report_if_not_finite(g, "gradient")) for g in slopes]
    gradients = trees.unflatten(recording.in_structure, found)
    result = (deliver(value), recording.aux(deliver)) if has_aux else deliver(value)
    return result, gradients[0] if isinstance(argnums, int | np.integer) else gradients


def _grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Make one call of the function that `grad` returns."""
    result, gradients = _value_and_grad(fun, argnums, has_aux, *args, **kwargs)
    return (gradients, result[1]) if has_aux else gradients


def value_and_grad(
    fun: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, tuple[Any, Any]]:
    """Like `grad`, but the new function returns ``(value, gradient)``.

    With `has_aux` it returns ``((value, aux), gradient)``.

    >>> dg.value_and_grad(lambda x: x**2)(3.0)
    (np.float64(9.0), np.float64(6.0))
    """
    return Transformed(_value_and_grad, fun, argnums, has_aux)


def grad(
    fun: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """Return a function that gives the gradient of `fun` by the arguments in `argnums`.

    `fun` must return a real scalar. The gradient is nested like those arguments. With `has_aux`,
    `fun` returns ``(scalar, aux)`` and the new function returns ``(gradient, aux)``.

    >>> dg.grad(lambda x: np.nanmean(x**2))(np.array([1.0, np.nan, 3.0]))
    array([1., 0., 3.])
    """
    return Transformed(_grad, fun, argnums, has_aux)


def stop_gradient(x: Tree) -> Tree:
    """Return `x`, which may be nested, as a constant for every derivative that is under way.

    >>> dg.grad(lambda x: x * dg.stop_gradient(x))(3.0)
    np.float64(3.0)
    """
    return trees.map_leaves(lambda leaf: leaf.detach() if type(leaf) is Tensor else leaf, x)
