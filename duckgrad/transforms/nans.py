"""`find_nans`: logging the calls that give a NaN or an infinity, to explain one that matters."""

from __future__ import annotations

import bisect
import copy
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from duckgrad.core import regions, tensor, trees
from duckgrad.core.elementwise import Elementwise
from duckgrad.core.modes import changed, current
from duckgrad.core.nodes import Node, reachable, serials
from duckgrad.core.primitive import Primitive, Rule
from duckgrad.core.tensor import Tensor
from duckgrad.core.trees import Tree
from duckgrad.core.values import Array, Box, HostArray, Params, Result, Value, concrete, payload
from duckgrad.dispatch import operands
from duckgrad.errors import NonFiniteError, user_frames, user_line
from duckgrad.levels import tape
from duckgrad.transforms import provenance
from duckgrad.transforms.provenance import Input, Made, Site

_OUTSIDE = "before find_nans began"


def _is_bad(value: Value) -> bool:
    """Whether `value` holds a NaN or an infinity."""
    return value.dtype.kind in "fc" and not np.isfinite(np.asarray(value)).all()


def _raw(item: object) -> HostArray | None:
    """Return the host array that `item` is, or that a tensor `item` is stored in; or else None."""
    if type(item) is Tensor and not isinstance(storage := payload(item._cell.value), Box):
        return storage
    return item if isinstance(item, np.ndarray | np.generic) else None


def _variables(scope: dict[str, Any]) -> Iterator[tuple[str, object]]:
    """Yield the public variables of a scope by name, and then their items and attributes."""
    variables = [pair for pair in list(scope.items()) if not pair[0].startswith("_")]
    yield from variables
    for name, item in variables:
        if type(item) in (dict, list, tuple) and len(item) < 100:
            pairs = item.items() if type(item) is dict else enumerate(item)
            yield from ((f"{name}[{key!r}]", part) for key, part in pairs)
        elif type(item).__module__ != "builtins" and hasattr(item, "__dict__"):
            yield from ((f"{name}.{key}", part) for key, part in vars(item).items())


def _input(value: Value) -> Input:
    """Describe `value` as an input, named after a user's variable that has the same elements."""
    for frame in user_frames():
        used = {name: frame.f_globals.get(name) for name in frame.f_code.co_names}
        for name, item in _variables({**frame.f_locals, **used}):
            array = _raw(item)
            if array is None or array.shape != value.shape or array.dtype.kind not in "fc":
                continue
            if np.array_equal(array, np.asarray(value), equal_nan=True):
                return Input(name, user_line())
    return Input(None, user_line())


def _as_tensors(item: Any) -> Any:
    """Wrap the ndarrays in `item`, in lists too, as tensors, so that calls on them are logged."""
    if isinstance(item, np.ndarray | np.generic):
        return tensor.wrap(item)
    return type(item)(map(_as_tensors, item)) if type(item) in (list, tuple) else item


def _now() -> int:
    """Return the time by the clock that numbers the tape's nodes."""
    return -next(serials)


class Finder:
    """The observer of `find_nans`, which logs each call whose result is not finite.

    It keeps a call only while a result that is not finite may lead back to it.
    """

    def __init__(self, masked: bool) -> None:
        self._masked = masked
        self._origins: dict[int, tuple[object, Made]] = {}  # by the identity of a live array
        self._rule: Site | None = None
        self._times, self._lines = [0], [_OUTSIDE]  # when the running line changed

    def _origin(self, value: Value) -> Made | Input:
        """Return the logged call that made `value`, or else describe it as an input."""
        found = self._origins.get(id(value))
        return _input(value) if found is None else found[1]

    def _remember(self, value: Value, made: Made) -> None:
        """Log that `made` gave `value`. The entry of an ndarray is dropped when that is freed."""
        key, table = id(value), weakref.ref(self)

        def forget(_: object) -> None:
            if (finder := table()) is not None:
                finder._origins.pop(key, None)

        holder = weakref.ref(value, forget) if isinstance(value, np.ndarray) else value
        self._origins[key] = holder, made

    def evaluate(self, primitive: Primitive, args: Sequence[Value], params: Params) -> Result:
        """Compute a primitive on ndarrays, and log the call if a result is not finite."""
        site = self._rule or Site(user_line())
        if site.line != self._lines[-1]:
            self._times.append(_now())
            self._lines.append(site.line)
        before = list(args)
        if primitive.writes and params["inplace"]:
            before[0] = np.array(args[0])
        with changed(observer=None):
            out: Result = primitive.value(*args, **params)
        if primitive is regions.copy and id(args[0]) not in self._origins:
            return out  # still an input, which is named where the user's code reads it
        for part, result in enumerate(out if isinstance(out, tuple) else (out,)):
            if not _is_bad(result):
                self._origins.pop(id(result), None)
                continue
            kept = [np.array(arg) for arg in before]
            sources = [self._origin(a) if _is_bad(b) else None for a, b in zip(args, kept)]
            made = Made(primitive, kept, primitive.in_place(params, False), part, sources, site)
            self._remember(result, made)
            if self._masked and self._rule is None:
                _refuse_new_nans(made, np.asarray(result))
        return out

    def watching(
        self, primitive: Primitive, rule: Rule, stage: str, line: str | None = None
    ) -> Rule:
        """Wrap a derivative rule of `primitive` so that it computes on tensors, and is logged.

        Its calls are put down to the pass `stage`, and to `line` if that is given.
        """

        def watched(*args: Array, **params: Any) -> Array:
            out, *given = args[2:] if rule is primitive.vjp else args[1:]
            labelled = [*(("the operand", arg) for arg in given), ("the result", out)]
            known = tuple((label, _raw(a)) for label, a in labelled if _raw(a) is not None)
            outer, name = self._rule, primitive.label(params)
            place = line or (outer.line if outer else user_line())
            self._rule = Site(place, stage, name, known)
            try:
                return rule(*_as_tensors(args), **params)
            finally:
                self._rule = outer

        return watched

    def backward(self, seeds: Sequence[tuple[Node, Array]], free: bool) -> dict[Node, Array]:
        """Run `tape.backward` with the rule of each node wrapped by `watching`."""
        nodes = reachable(node for node, _ in seeds)
        calls = [(node, node.primitive) for node in nodes if node.primitive is not None]
        outer, self._rule = self._rule, Site(user_line(), "backward pass")
        try:
            for node, primitive in calls:
                line = self._lines[bisect.bisect(self._times, -node.serial) - 1]
                assert primitive.vjp is not None
                rule = self.watching(primitive, primitive.vjp, "backward pass", line)
                node.primitive = copy.copy(primitive)
                node.primitive.vjp = rule
            return tape.backward([(node, _as_tensors(g)) for node, g in seeds], free)
        finally:
            self._rule = outer
            for node, primitive in calls:
                node.primitive = primitive

    def check_result(self, value: Value, role: str) -> None:
        """Raise, and say where it came from, if `value` holds a NaN or an infinity."""
        if current().trace is not None:  # it has no elements yet
            return
        if _is_bad(array := concrete(payload(value))):
            index = provenance.element(array, np.argmin(np.isfinite(array)))
            found = np.asarray(array)[index]
            with changed(observer=None), np.errstate(all="ignore"):
                cause = provenance.explain(self._origin(array), index, found)
            raise NonFiniteError(f"The {role} is {found}{provenance.at_element(index)}.\n{cause}")

    def check(self, result: Tree) -> None:
        """Raise `NonFiniteError`, with the cause, if these nested tensors are not all finite."""
        for leaf in trees.flatten(result)[0]:
            self.check_result(operands.kept(leaf), "result")


def _refuse_new_nans(made: Made, result: HostArray) -> None:
    """Raise if a call made a NaN that did not come from a NaN among its operands."""
    new = np.isnan(result)
    with changed(observer=None), np.errstate(all="ignore"):
        gaps = [np.isnan(arg) for arg in made.args]
        if isinstance(made.primitive, Elementwise):
            for gap in gaps:
                new = new & ~gap
        elif any(gap.any() for gap in gaps):
            args = [
                provenance.made_finite(a, np.flatnonzero(gap)) for a, gap in zip(made.args, gaps)
            ]
            again = made.again(args)
            new = new & (again.shape == new.shape and np.isnan(again))
    if new.any():
        cause = provenance.account(made, provenance.element(result, np.argmax(new)), np.nan)
        raise NonFiniteError(f"A NaN was made from operands that were not NaN, by {cause}")


@contextmanager
def find_nans(masked: bool = False) -> Iterator[Finder]:
    """Raise `NonFiniteError` when a NaN or an infinity reaches a result or a gradient.

    The error names the operation that first made it, with its line, pass, element and operands,
    or else the input that it came from. A NaN that is masked on the way is not reported; with
    `masked`, one that is made from operands that were not NaN is. `jit` runs eagerly inside.
    For a tensor that is not differentiated, call ``check(tensor)`` on what `with` gives.

    >>> with dg.find_nans():  # doctest: +ELLIPSIS
    ...     dg.grad(lambda x: np.sum(np.sqrt(x)))(np.array([1.0, 0.0]))
    Traceback (most recent call last):
    duckgrad.errors.NonFiniteError: The gradient is inf at element [1].
    It was first made by the derivative of sqrt (...) in the backward pass at element [1]: ...
    """
    finder = Finder(masked)
    with changed(observer=finder):
        yield finder
