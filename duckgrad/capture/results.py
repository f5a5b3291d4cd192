"""The results of a traced function: which outputs its graph needs, and how to rebuild them."""

from __future__ import annotations

import enum
import numbers
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duckgrad.capture import packing
from duckgrad.capture.signatures import Arguments, dense_span
from duckgrad.core import tensor, trees, views
from duckgrad.core.storage import OWNED, SHARED, Cell
from duckgrad.core.tensor import Tensor, of_cell
from duckgrad.core.trees import Tree
from duckgrad.core.values import Box, Value
from duckgrad.core.views import copied
from duckgrad.geometry import Geometry
from duckgrad.levels.tracing import UntraceableError
from duckgrad.state.journal import Journal
from duckgrad.state.source import Source

_IMMUTABLE = (
    *(numbers.Number, str, bytes, range, type(None), type(...), type, enum.Enum),
    *(np.generic, np.dtype, np.ufunc),
)


def is_constant(leaf: object, journal: Journal) -> bool:
    """Whether a replay can give the very object that the trace did."""
    return isinstance(leaf, _IMMUTABLE) or journal.is_outside(leaf)


class _Output(NamedTuple):
    """The plan for a result that is an output of the graph, or a view of one."""

    output: int
    view: Geometry | None
    kind: int


class _Alias(NamedTuple):
    """The plan for a result that is a view of an argument or of a captured tensor."""

    root: int
    view: Geometry
    kind: int


class _Argument(NamedTuple):
    """The plan for a result that is itself the leaf at `position` of the arguments."""

    position: int


class _Again(NamedTuple):
    """The plan for a result that is the same object as the earlier one at `position`."""

    position: int


class _Constant(NamedTuple):
    """The plan for a result that is the same in each call, or a fresh copy of it if `copied`."""

    value: object
    copied: bool = False


class Results:
    """Plans how a replay gets each leaf of what a traced function `returned`.

    It must be made while the trace is active. `inner` are the leaves that the function was given,
    and `roots` the cells that stand for its array arguments and then for the tensors that it
    captured. `outputs` are the values that the graph must compute.
    """

    def __init__(
        self,
        returned: Tree,
        arguments: Arguments,
        inner: Sequence[Tree],
        roots: Sequence[Cell],
        journal: Journal,
    ) -> None:
        leaves, self._structure = trees.flatten(returned, True, journal.is_outside)
        self.outputs: list[Value] = []
        self._plans: list[_Output | _Alias | _Argument | _Constant | _Again] = []
        given = [arguments.leaves[position] for position in arguments.positions]
        kinds = [leaf._kind for leaf in given if isinstance(leaf, Tensor)]
        captured = enumerate(journal.trace.shadows)
        plain = {k for k, cell in captured if journal.stands_for_plain(cell)}
        self._as_tensors = bool(kinds) or (not given and len(roots) > len(plain))
        self._weak_tensors = tensor.WEAK in kinds
        self._arrays = plain | {k for k, leaf in enumerate(given) if type(leaf) is not Tensor}

        positions = {id(leaf): position for position, leaf in enumerate(inner)}
        numbered = {cell: k for k, cell in enumerate(roots)}
        uses = Counter(views.cell_of(leaf) for leaf in leaves if type(leaf) is Tensor)
        slots: dict[Cell, int] = {}
        firsts: dict[int, int] = {}
        for k, leaf in enumerate(leaves):
            if type(leaf) in (Tensor, np.ndarray) and firsts.setdefault(id(leaf), k) != k:
                self._plans.append(_Again(firsts[id(leaf)]))
            elif id(leaf) in positions and not isinstance(leaf, _IMMUTABLE):
                self._plans.append(_Argument(positions[id(leaf)]))
            elif is_constant(leaf, journal):
                self._plans.append(_Constant(leaf))
            elif type(leaf) is np.ndarray and not leaf.dtype.hasobject:
                self._plans.append(_Constant(leaf.copy("K"), copied=True))
            elif type(leaf) is not Tensor:
                raise UntraceableError(
                    f"it returns a new {type(leaf).__name__}, which a replay cannot rebuild. "
                    "Return its arrays, or make it a dataclass"
                )
            elif (cell := views.cell_of(leaf)) in numbered:
                self._plans.append(_Alias(numbered[cell], views.geometry_of(leaf), leaf._kind))
            elif uses[cell] == 1 and leaf.size < of_cell(cell).size:  # the rest is never seen
                self._plans.append(_Output(len(self.outputs), None, leaf._kind))
                self.outputs.append(views.read(leaf))
            else:
                if slots.setdefault(cell, len(self.outputs)) == len(self.outputs):
                    self.outputs.append(cell.value)
                self._plans.append(_Output(slots[cell], leaf._view, leaf._kind))
        #: Whether the results are built from the outputs alone.
        self.detached = not any(isinstance(plan, _Alias | _Argument) for plan in self._plans)

    def builder(self, fresh: Sequence[bool] | None, on_host: bool = False) -> Callable[..., Any]:
        """Generate a function of ``(outputs, leaves, roots)`` that builds the call's result.

        The result is what the plain call returns. `fresh` is the program's, or None for outputs
        that may be boxes of any level. `on_host` says that every output is on the CPU.
        """
        source = Source()
        made = [plan for plan in self._plans if isinstance(plan, _Output)]
        uses = Counter(plan.output for plan in made)
        cells: dict[int, str] = {}

        def expression(plan: _Output | _Alias | _Argument | _Constant) -> str:
            """Return the code that gives one leaf."""
            if isinstance(plan, _Constant):
                return source.name(plan.value) + (".copy('K')" if plan.copied else "")
            if isinstance(plan, _Argument):
                return f"leaves[{plan.position}]"
            if isinstance(plan, _Alias):
                t = f"{source.name(_aliased)}(roots[{plan.root}], {source.name(plan)})"
                return f"{source.name(_unwrapped)}({t})" if plan.root in self._arrays else t
            k, view, kind = plan
            value = f"outputs[{k}]"
            if fresh is not None and not fresh[k]:
                value = f"{source.name(copied)}({value})"
            as_tensor = self._weak_tensors if kind == tensor.WEAK else self._as_tensors
            if on_host and not as_tensor and view is None and uses[k] == 1:
                if kind == tensor.ARRAY:
                    return f"{source.name(np.asarray)}({value})"
                if kind == tensor.SCALAR:
                    return f"outputs[{k}][()]"
            if k not in cells:
                state = SHARED if fresh is None else OWNED
                cells[k] = source.local(f"{source.name(Cell)}({value}, {state})")
            t = f"{source.name(tensor.make)}({cells[k]}, {source.name(view)}, {kind})"
            return t if as_tensor else f"{source.name(_unwrapped)}({t})"

        names: list[str] = []
        for plan in self._plans:
            if isinstance(plan, _Again):
                names.append(names[plan.position])
            else:
                names.append(source.local(expression(plan)))
        result = packing.packed(source, self._structure, iter(names))
        return source.function("outputs, leaves=(), roots=()", result)


def _aliased(root: Tensor, plan: _Alias) -> Tensor:
    """Return the view of `root` that `plan` describes relative to its `dense_span`."""
    start = views.geometry_of(dense_span(root)[0]).offset
    view = plan.view._replace(offset=plan.view.offset + start)
    if view == views.geometry_of(of_cell(root._cell)):
        return tensor.make(root._cell, None, plan.kind)
    return tensor.make(root._cell, view, plan.kind)


def _unwrapped(t: Tensor) -> Any:
    """Return the ndarray or number that `t` stands in for, or `t` if its value is boxed.

    A transform or a device needs such a value to stay in a tensor.
    """
    if isinstance(t._cell.value, Box):
        return t
    if t._kind == tensor.WEAK:
        return t.item()
    return t.numpy()[()] if t._kind == tensor.SCALAR else t.numpy()
