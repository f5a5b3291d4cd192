"""Deciding which values are stored, and which are computed wherever they are used."""

import enum
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from duckgrad.compiler.passes.factoring import assume
from duckgrad.compiler.passes.simplification import uniform
from duckgrad.core import host, regions
from duckgrad.core.elementwise import Elementwise, cast, select
from duckgrad.core.graph import Graph, Var
from duckgrad.core.tracing import guard
from duckgrad.dtypes import DType
from duckgrad.geometry import coordinates
from duckgrad.kernels import expressions, ir
from duckgrad.kernels.expressions import Expr
from duckgrad.kernels.traversal import walk
from duckgrad.primitives import joins, products, reductions

COMBINES = {
    reductions.total: "add",
    reductions.product: "multiply",
    reductions.greatest: "maximum",
    reductions.least: "minimum",
}
_OPERATIONS = expressions.ARITHMETIC | expressions.PREDICATES | expressions.LIBRARY | {"times"}

#: A value that costs this much is computed again rather than stored and loaded.
_CHEAP = 10
#: Bounds the nesting of an expression, and so the recursion that builds it.
_DEEPEST = 40
#: A region is small if its array is at least this many times its size.
_SMALL = 8
#: Arrays up to this size stay in the nearest cache, where a store costs next to nothing.
TINY = 1024


class Form(enum.Enum):
    """How a call is lowered."""

    MAP = enum.auto()  # an expression of its arguments at the same index
    VIEW = enum.auto()
    GATHER = enum.auto()
    PIECES = enum.auto()  # an expression that chooses among its arguments by position
    REDUCE = enum.auto()
    WRITE = enum.auto()  # stores into part of a buffer
    CHECK = enum.auto()  # raises a flag
    OPAQUE = enum.auto()  # no kernel


_INLINE = (Form.MAP, Form.VIEW, Form.GATHER, Form.PIECES)


def expression(var: Var, args: Sequence[Expr]) -> Expr | None:
    """One element of an elementwise call, or None if the IR cannot say it."""
    primitive: Any = var.primitive
    if primitive is cast:
        return expressions.cast(args[0], var.dtype)
    if primitive is select:
        return expressions.where(*args)
    if primitive is regions.wrap_index:
        index, size = expressions.cast(args[0], var.dtype), var.params["size"]
        return expressions.where(index < 0, index + size, index)
    if any(arg.dtype != args[0].dtype for arg in args):
        return None
    if primitive.kernel is not None:
        return primitive.kernel(*args)  # type: ignore[no-any-return]
    return expressions.apply(primitive.name, *args) if primitive.name in _OPERATIONS else None


def box_of(var: Var) -> list[int | None] | None:
    """For an `update` of a box, the axis of the array that each axis of the region runs along."""
    region = var.params["region"]
    if not region.size or (found := coordinates(region, var.shape)) is None:
        return None
    axes: list[int | None] = []
    for n, step in zip(region.shape, found.steps):
        if n > 1 and (sum(map(abs, step)) != 1 or 1 not in step or step.index(1) in axes):
            return None
        axes.append(step.index(1) if n > 1 else None)
    return axes


def _is_thin(a: Var, b: Var) -> bool:
    """Whether a matrix product has too little reuse for a BLAS call to pay."""
    low, middle, high = sorted((*a.shape[-2:], b.shape[-1]))
    return low <= 1 or low * middle <= 16 or low * middle * high <= 512


class Inlining:
    """The form of each call in a graph, and the calls whose results are `stored`."""

    def __init__(self, graph: Graph, dtypes: Collection[DType]) -> None:
        self._dtypes = dtypes
        self._probes: dict[Any, int | None] = {}
        self.forms = {var: self._form(var) for var in graph.steps}
        self.stored = {var for var, form in self.forms.items() if form not in _INLINE}
        self._store_what_calls_need(graph)
        self._store_what_is_dear(graph)
        self.last_read = self._last_reads(graph)

    def _form(self, var: Var) -> Form:
        primitive, args = var.primitive, var.args
        if primitive is regions.view:
            return Form.VIEW
        if var.dtype not in self._dtypes or any(arg.dtype not in self._dtypes for arg in args):
            return Form.OPAQUE
        if primitive is regions.wrap_index or primitive is regions.gather:
            if not (var.params["size"] if primitive is regions.wrap_index else args[0].size):
                return Form.OPAQUE
            return Form.MAP if primitive is regions.wrap_index else Form.GATHER
        if isinstance(primitive, Elementwise) or primitive is cast:
            return Form.OPAQUE if self._own_cost(var) is None else Form.MAP
        if primitive in COMBINES or (primitive is products.matmul and _is_thin(*args)):
            return Form.REDUCE
        if primitive is regions.update:
            large = var.size <= 16 or var.params["region"].size * 2 >= var.size
            return Form.PIECES if large and box_of(var) is not None else Form.WRITE
        if primitive is joins.concatenate:
            return Form.PIECES if len(args) <= 8 else Form.WRITE
        if primitive is regions.scatter and var.size:
            return Form.WRITE
        return Form.CHECK if primitive in (guard, assume, host.alert) else Form.OPAQUE

    def _own_cost(self, var: Var) -> int | None:
        fixed = [uniform(arg) for arg in var.args]
        key = (var.primitive, var.dtype, *(arg.dtype for arg in var.args), *fixed)
        if key not in self._probes:
            args = [
                ir.load(ir.Buffer(1, arg.dtype), ir.Address(0, ()))
                if value is None
                else expressions.constant(value, arg.dtype)
                for arg, value in zip(var.args, fixed)
            ]
            found = expression(var, args)
            self._probes[key] = None if found is None else ir.cost(walk([found], args))
        return self._probes[key]

    def _source(self, var: Var) -> Var:
        """What must be in memory for `var` to be."""
        while self.forms.get(var) is Form.VIEW and var not in self.stored:
            var = var.args[0]
        return var

    def _store_what_calls_need(self, graph: Graph) -> None:
        forms, stored = self.forms, self.stored
        stored.update(
            var if var.size != self._source(var).size else self._source(var)
            for var in graph.outputs
        )
        overwritten = {var.args[0] for var, form in forms.items() if form is Form.WRITE}
        for var, form in forms.items():
            if form is Form.OPAQUE:
                stored.update(map(self._source, var.args))
            elif form is Form.GATHER or form is Form.VIEW:
                base = var.args[0]
                gathers = form is Form.GATHER
                if gathers or (var.size and not coordinates(var.params["region"], base.shape)):
                    stored.add(base)  # it is addressed by position in C order
                if base in overwritten and var.size * _SMALL <= base.size:
                    stored.add(var)  # read now, so that the write can happen in place

    def _store_what_is_dear(self, graph: Graph) -> None:
        forms, stored = self.forms, self.stored
        uses: Counter[Var] = Counter(graph.outputs)
        moved: set[Var] = set()  # used at other indices than its own
        stretched: set[Var] = set()  # each element is used many times
        for var in reversed(graph.steps):
            form, transparent = forms[var], forms[var] is Form.VIEW and var not in stored
            for arg in set(var.args):
                uses[arg] += uses[var] if transparent else 1
                shifted = transparent and (var in moved or var.size < arg.size)
                if shifted or (form is Form.PIECES and arg.shape != var.shape):
                    moved.add(arg)
                domain = var.size
                if var.primitive is products.matmul:
                    domain *= var.args[0].shape[-1]
                broadcast = form is not Form.PIECES and arg.size < domain
                if broadcast or (transparent and var in stretched):
                    stretched.add(arg)

        costs: dict[Var, int] = {}
        depths: dict[Var, int] = {}
        pieced: set[Var] = set()
        for var, form in forms.items():
            if form is Form.VIEW and var.args[0] in pieced and not _keeps_axes(var):
                stored.add(var.args[0])
            if var in stored:
                continue
            inlined = [arg for arg in set(var.args) if arg in costs and arg not in stored]
            computes = form is Form.MAP and var.primitive is not regions.wrap_index
            own = self._own_cost(var) if computes else 2 * (form is not Form.VIEW)
            loads = sum(arg.size > 1 for arg in set(var.args)) - len(inlined)
            cost = costs[var] = (own or 0) + max(loads, 0) + sum(costs[arg] for arg in inlined)
            depth = depths[var] = 1 + max((depths[arg] for arg in inlined), default=0)
            if form is Form.PIECES or not pieced.isdisjoint(inlined):
                pieced.add(var)
            if form is Form.VIEW and depth < _DEEPEST:
                continue
            limit = 2 if var in moved or var.size <= TINY else _CHEAP
            repeated = (uses[var] > 1 and cost > limit) or (var in stretched and cost > 3)
            if repeated or depth >= _DEEPEST:
                stored.add(var)

    def _last_reads(self, graph: Graph) -> dict[Var, float]:
        """The position of the last stored call whose expression reaches each value."""
        last: dict[Var, float] = dict.fromkeys(graph.outputs, float("inf"))
        for position, var in reversed(list(enumerate(graph.steps))):
            own = var in self.stored or var.primitive is regions.wrap_index
            when = max(position if own else 0, 0 if var in self.stored else last.get(var, 0))
            for arg in var.args:
                last[arg] = max(last.get(arg, 0), when)
        return last


def _keeps_axes(view: Var) -> bool:
    """Whether each axis of a view's base follows at most one axis of the view."""
    found = coordinates(view.params["region"], view.args[0].shape) if view.size else None
    return found is not None and all(sum(map(bool, axis)) <= 1 for axis in zip(*found.steps))
