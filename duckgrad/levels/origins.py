"""Telling, in a trace, the NaNs that a function makes from the *gaps*: those that it is given.

Compiled code keeps no flags, so the answer is added to the graph. Through elementwise operations it
is exact for each element. Past any other, every NaN counts as made if one that went in was.
"""

from __future__ import annotations

from collections.abc import Container, Iterable

import numpy as np

from duckgrad import floating
from duckgrad.core import elementwise, host
from duckgrad.core.graph import Call, Graph, Var, part
from duckgrad.core.masks import either
from duckgrad.core.tensor import wrap
from duckgrad.core.transfers import transfer
from duckgrad.core.values import Array, Value, example, payload
from duckgrad.core.watches import watch
from duckgrad.dtypes import is_inexact
from duckgrad.errors import user_line
from duckgrad.levels.tracing import Trace, Tracer, running
from duckgrad.traversal import walk

#: A variable may hold made NaNs: never; only if it is given an infinity; or from finite numbers.
_NEVER, _RARELY, _MAYBE = range(3)
_RISKS = dict.fromkeys(["add", "subtract", "multiply", "sin", "cos", "tan"], _RARELY)
_RISKS |= dict.fromkeys(
    """sqrt log log2 log10 log1p divide reciprocal power float_power fmod remainder floor_divide
    arcsin arccos arccosh arctanh exp exp2 expm1 sinh cosh special""".split(),  # noqa: SIM905
    _MAYBE,
)
#: These take NaNs out.
REPLACING = frozenset({"nan_to_num", "fmax", "fmin"})


def _own_risk(call: Call) -> int:
    """Return the risk that `call` itself makes a NaN, or an infinity that leads to one."""
    if not call.subgraphs:
        return _RISKS.get(call.primitive.name.partition(".")[0], _NEVER)
    steps = list(_steps_within(call.subgraphs))
    held = [var for graph in call.subgraphs for var in graph.outputs]
    if any(map(_is_constant_gap, [*held, *(arg for step in steps for arg in step.args)])):
        return _NEVER
    return _MAYBE if any(not step.subgraphs and _own_risk(step) for step in steps) else _NEVER


def _steps_within(graphs: Iterable[Graph]) -> Iterable[Call]:
    for graph in graphs:
        for call in graph.steps:
            yield call
            yield from _steps_within(call.subgraphs)


def _is_constant_gap(var: Var) -> bool:
    """Whether `var` is a constant that holds a NaN."""
    if var.constant is None or not is_inexact(var.dtype):
        return False
    return bool(np.isnan(example(var.constant)).any())


def _is_elementwise(call: Call) -> bool:
    keeping = elementwise.cast, elementwise.no_derivative
    return isinstance(call.primitive, elementwise.Elementwise) or call.primitive in keeping


class Origins:
    """The origins of the NaNs in one trace. Those of the `excused` calls count as gaps."""

    def __init__(self, trace: Trace, excused: Container[Var]) -> None:
        self._trace, self._excused = trace, excused
        self._risks: dict[Var, int] = {}
        self._gaps: dict[Var, Array] = {}  # a mask that covers the gaps, and no made NaN
        self._flags: dict[Var, Array] = {}  # whether it has made NaNs

    def __contains__(self, var: object) -> bool:
        """Whether nothing remains to be worked out about `var`."""
        return isinstance(var, Var) and (var in self._gaps or not self._risks[var])

    def made(self, var: Var) -> Array:
        """Return whether `var` has made NaNs, or False if it can have none."""
        for each in walk([var], self._risks):
            self._risks[each] = self._risk(each)
        for each in walk([var], self):
            assert isinstance(each, Call)
            self._gaps[each] = self._lanes(each) if _is_elementwise(each) else self._whole(each)
        return self._flag(var) if self._risks[var] else False

    def _risk(self, var: Var) -> int:
        if not isinstance(var, Call) or var.dtype.kind not in "fcO" or var in self._excused:
            return _NEVER
        if var.primitive.name in REPLACING or var.primitive is transfer:
            return _NEVER
        risk = max(_own_risk(var), *(self._risks[arg] for arg in var.args))
        return risk if risk == _MAYBE or _is_elementwise(var) else _NEVER

    def _array(self, var: Var) -> Array:
        return wrap(Tracer(self._trace, var))

    def _nans(self, var: Var) -> Array:
        if not is_inexact(var.dtype) or (var.constant is not None and not _is_constant_gap(var)):
            return False
        return np.isnan(self._array(var))

    def _gaps_of(self, var: Var) -> Array:
        if var not in self._gaps:
            self._gaps[var] = self._nans(var)
        return self._gaps[var]

    def _flag(self, var: Var) -> Array:
        if var not in self._flags:
            self._flags[var] = np.any(self._nans(var) & np.logical_not(self._gaps[var]))
        return self._flags[var]

    def _lanes(self, call: Call) -> Array:
        """Return the gaps of an elementwise call."""
        gaps = list(map(self._gaps_of, call.args))
        if call.primitive is elementwise.select and (gaps[1] is not False or gaps[2] is not False):
            return np.where(self._array(call.args[0]), *gaps[1:])
        return either(gaps)

    def _whole(self, call: Call) -> Array:
        """Return the gaps of any other call. A loop has made its NaNs if it was given none."""
        flag = either(self._flag(arg) for arg in call.args if self._risks[arg] == _MAYBE)
        if call.subgraphs and _own_risk(call):
            masks = (mask for mask in map(self._nans, call.args) if mask is not False)
            flag = either([flag, np.logical_not(either(map(np.any, masks)))])
        if call.primitive is not part:
            self._flags[call] = flag
        return is_inexact(call.dtype) and self._nans(call) & ~flag


def made_in(tracer: Tracer, heeds_errstate: bool) -> Array:
    """Return whether a tracer of the running trace has made NaNs, or False if it can have none.

    With `heeds_errstate`, none that is made where `np.errstate` ignores them counts.
    """
    trace = tracer.level
    if heeds_errstate and trace.excuses_all:
        return False
    excused = trace.excused if heeds_errstate else ()
    if (found := trace.origins.get(key := bool(excused))) is None:
        found = trace.origins[key] = Origins(trace, excused if key else ())
    assert isinstance(found, Origins)
    return found.made(tracer.var)


class _Invalid(host.Notice):
    def deliver(self) -> None:
        floating.report("invalid", str(self))


class _Noted(host.Notice):
    """Sets the attribute of the running `Watch` that its message names."""

    def deliver(self) -> None:
        setattr(watch(), str(self), True)


def check_skipped(value: Value) -> None:
    """Have compiled code warn, as NumPy would have, if it has made a NaN that is to be skipped."""
    bottom = payload(value)
    if (
        type(bottom) is not Tracer
        or bottom.level is not running()
        or bottom.var.constant is not None
    ):
        return
    if bottom.level.name == "checkpoint" or not is_inexact(bottom.dtype):  # NumPy runs that
        return
    if not bottom.level.is_excusing() and (made := made_in(bottom, True)) is not False:
        message = (
            f"invalid value encountered in compiled code: it has made NaNs, which are skipped as "
            f"if they were gaps in the data ({user_line()}). Find them by running the function "
            'without jit, or allow them with np.errstate(invalid="ignore").'
        )
        host.alert(made, message=message, category=_Invalid)
    if bottom.recording and bottom.level.outer is None:  # the tape will not see inside the graph
        nans = np.isnan(wrap(Tracer(bottom.level, bottom.var)))
        facts = {"has_masked": nans, "skipped_all": np.all(nans)}
        for name, fact in (facts | {"skipped_made": made_in(bottom, False)}).items():
            host.alert(fact, message=name, category=_Noted)
