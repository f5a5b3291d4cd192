"""A Python function of ndarrays as one primitive, whose derivatives are such functions too.

The function travels in the parameters of the call, so a compiled graph runs it again each time and
can be differentiated or batched later. It meets tensors only when it has no rule of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TypeAlias

import numpy as np

from duckgrad import twins
from duckgrad.core import regions, tensor, views
from duckgrad.core.elementwise import chain
from duckgrad.core.modes import changed, current
from duckgrad.core.primitive import Primitive, Selection, with_batch
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, Box, concrete, records
from duckgrad.dispatch import operands
from duckgrad.dtypes import is_inexact
from duckgrad.errors import GradientLostError, UnsupportedError, dealt_with
from duckgrad.transforms.batching import vmap
from duckgrad.transforms.forward import push
from duckgrad.transforms.reverse import Recording

Arrays: TypeAlias = Sequence[Array]
#: A function from a flat sequence of arrays to another.
Flat: TypeAlias = Callable[[Arrays], Arrays]
#: ``rule(wanted, args, out, directions)``. Only the wanted arguments have a tangent or a cotangent.
CallbackRule: TypeAlias = Callable[[Selection, Arrays, Arrays, Arrays], Arrays]


def is_refusal(error: BaseException | None) -> bool:
    """Whether code raised `error` because it took a tensor for an ndarray.

    The causes of `error` count too, since NumPy wraps some such errors.
    """
    dealt_with(error)
    while error is not None and not isinstance(error, GradientLostError | UnsupportedError):
        error = error.__cause__
    return error is not None


def substituted(chosen: Selection, replacements: Arrays, others: Arrays) -> list[Array]:
    """Return `others`, with the `replacements` in order at the chosen places."""
    items = iter(replacements)
    return [next(items) if is_chosen else other for is_chosen, other in zip(chosen, others)]


def _cotangents_of(function: Flat, at: Arrays, cotangents: Arrays) -> Arrays:
    """Call `function` on `at` in reverse mode, and return the cotangents of its arguments."""
    recording = Recording(lambda *args: list(function(args)), at, False, "vjp")
    return list(map(tensor.expose, recording.pull(cotangents, free=True)))


def tangents_of(function: Flat, at: Arrays, tangents: Arrays) -> Arrays:
    """Call `function` on `at` in forward mode, and return the tangents of its results."""
    return list(map(tensor.expose, push(lambda *args: list(function(args)), at, tangents).tangents))


def transposed(linear: Flat, domain: Arrays, directions: Arrays) -> Arrays:
    """Apply the transpose of `linear`, a function of arrays like `domain`, to `directions`.

    Reverse mode finds it if `linear` takes tensors. If not, `linear` is called on each unit vector.
    """
    origin = [np.zeros(array.shape, array.dtype) for array in domain]
    moving = [is_inexact(array.dtype) for array in domain]

    def restricted(given: Arrays) -> Arrays:
        return linear(substituted(moving, given, origin))

    try:
        pulled = _cotangents_of(restricted, list(compress(origin, moving)), directions)
        return substituted(moving, pulled, origin)
    except (TypeError, ValueError) as error:
        if not is_refusal(error):
            raise

    def entry(k: int, position: int, unit: complex) -> Array:
        """Return what one unit vector, in array `k`, adds to that element of the result."""
        probe = [array.copy() for array in origin]
        probe[k].flat[position] = unit
        pairs = zip(directions, linear(probe))
        return unit * sum(np.sum(np.real(chain(d, np.conj(image)))) for d, image in pairs)

    found = list(origin)  # the function takes only ndarrays, so it is called on each unit vector
    for k, array in enumerate(origin):
        if moving[k] and array.size:
            units = (1, 1j) if array.dtype.kind == "c" else (1,)
            entries = [sum(entry(k, n, unit) for unit in units) for n in range(array.size)]
            found[k] = np.reshape(np.stack(entries), array.shape).astype(array.dtype)
    return found


@dataclass(frozen=True, eq=False, repr=False)
class Callback:
    """A function from arrays to arrays, with its derivative rules.

    A rule that is None is found by calling the function on tensors. `ieee` is the mode to run in.
    """

    name: str
    function: Flat
    forward: CallbackRule | None = None
    backward: CallbackRule | None = None
    ieee: bool = field(default_factory=lambda: current().ieee)

    def __repr__(self) -> str:
        return self.name

    def derive(self, reverse: bool, wanted: Selection, *given: Arrays) -> Arrays:
        """Return the results' tangents, or with `reverse` the wanted arguments' cotangents.

        `given` is the arguments, the results and the directions, as for a `CallbackRule`.
        """
        if (rule := self.backward if reverse else self.forward) is not None:
            return rule(wanted, *given)
        args, _, directions = given
        try:
            return (_cotangents_of if reverse else tangents_of)(
                lambda moving: self.function(substituted(wanted, moving, args)),
                list(compress(args, wanted)),
                directions,
            )
        except (TypeError, ValueError) as error:
            if not is_refusal(error):
                raise
            raise UnsupportedError(
                f"A higher derivative needs to trace {self.name}, which converts a tensor. Write "
                "the rule with np.* functions, and let it call the custom function itself for "
                "the part that cannot be traced."
            ) from error


def _plain(result: Array, name: str) -> Array:
    """Copy a result of the callback `name` to an ndarray. Raise if a transform is following it."""
    if type(result) is Tensor:
        value = views.keep(result)
        if records(value) or (isinstance(value, Box) and not value.readable):
            raise GradientLostError(
                f"{name} closes over a tensor that is being differentiated or batched, and its "
                "rule knows nothing of that. Pass the tensor as an argument, or call .detach()."
            )
        result = concrete(value)
    return np.array(operands.host_array(result))


def _value(*arrays: Array, callback: Callback) -> tuple[Array, ...]:
    with changed(trace=None, observer=None, device="cpu", ieee=callback.ieee), twins.suspended():
        results = callback.function([np.array(array) for array in arrays])  # it may write to them
        return tuple(_plain(result, callback.name) for result in results)


def _derivative(callback: Callback, reverse: bool, wanted: Selection, *given: Arrays) -> Arrays:
    """Run `callback.derive` as a callback of its own, which can be transformed in its turn."""
    first, second = len(given[0]), len(given[0]) + len(given[1])

    def function(flat: Arrays) -> Arrays:
        with np.errstate(all="ignore"):  # masked lanes hold anything
            return callback.derive(reverse, wanted, flat[:first], flat[first:second], flat[second:])

    flat = [array for arrays in given for array in arrays]
    name = callback.name if callback.name.startswith("the rule") else f"the rule of {callback.name}"
    found: Arrays = run_callback(*flat, callback=Callback(name, function))
    return found


def _jvp(tangents: Arrays, out: Arrays, *args: Array, callback: Callback) -> Arrays:
    wanted = [tangent is not None for tangent in tangents]
    return _derivative(callback, False, wanted, args, out, list(compress(tangents, wanted)))


def _vjp(g: Arrays, wanted: Selection, out: Arrays, *args: Array, callback: Callback) -> Arrays:
    cotangents = [regions.zeros(y, y) if part is None else part for part, y in zip(g, out)]
    found = _derivative(callback, True, wanted, args, out, cotangents)
    return substituted(wanted, found, [None] * len(args))


def _each(function: Callable[..., Arrays], *stacks: Arrays) -> Arrays:
    """Call `function` on each member of a batch, and stack the results.

    It runs once under `vmap` if it takes tensors, or else in a loop.
    """
    try:
        found = vmap(lambda *members: list(function(*members)))(*map(list, stacks))
    except Exception as error:  # if the batch is not at fault, the loop meets the same error
        dealt_with(error)
        if size := len(stacks[0][0]):
            members = [function(*([a[k, ...] for a in s] for s in stacks)) for k in range(size)]
            return [np.stack(parts) for parts in zip(*members)]
        blanks = function(*([np.ones(a.shape[1:], a.dtype) for a in s] for s in stacks))
        return [np.zeros((0, *blank.shape), blank.dtype) for blank in blanks]
    return list(found)


def _batch(batched: Selection, *args: Array, callback: Callback) -> Array:
    """Run a callback that maps this one, and its rules, over the batch."""

    def rule(reverse: bool) -> CallbackRule:
        return lambda wanted, *given: _each(lambda *m: callback.derive(reverse, wanted, *m), *given)

    mapped = replace(
        callback,
        function=lambda stacks: _each(callback.function, stacks),
        forward=rule(False),
        backward=rule(True),
    )
    return run_callback(*with_batch(batched, args), callback=mapped)


#: ``run_callback(*arrays, callback=)``: the results of a `Callback`.
run_callback: Primitive = Primitive(
    "callback",
    _value,
    None,
    _jvp,
    _vjp,
    _batch,
    multiple=True,
    keeps_shapes=True,
    named_by="callback",
)
