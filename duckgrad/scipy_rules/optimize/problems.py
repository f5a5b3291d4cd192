"""Running one of SciPy's solvers on the user's functions, and giving its solution a derivative."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from duckgrad.control.derivatives import chunks
from duckgrad.core import views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, records
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import BOOL, FLOAT64, INT64, Spec
from duckgrad.levels.tracing import UntraceableError
from duckgrad.scipy_rules import callbacks, implicit
from duckgrad.scipy_rules.callbacks import Call, Captured
from duckgrad.scipy_rules.results import PartialResult, without_rule


class Outcome(NamedTuple):
    """What a solver has found. `result` is SciPy's own object, which a compiled call lacks."""

    x: Array
    success: Array
    status: Array = 0
    nfev: Array = 0
    result: Any = None


@dataclass
class Problem:
    """One call of the solver `name`.

    ``solve(functions, *given)`` runs it on ndarrays. `functions` has a plain form of each of the
    `calls`, of which the first defines the solution. That is like `start`, as the first function
    takes it. ``condition(function, x, *data)`` is zero there; `data` are the first of `given`.
    """

    name: str
    calls: Mapping[str, Call]
    solve: Callable[..., Outcome]
    start: Array
    condition: Callable[..., Array]
    data: Sequence[Array] = ()
    guesses: Sequence[Array] = ()  # the rest of `given`
    is_elementwise: bool = False
    is_bounded: bool = False  # see `implicit.Condition`
    #: The first function, as rules can call it, once the problem is solved.
    function: Callable[[Array], Array] = field(init=False)

    def solved(self) -> Outcome:
        """Solve it. If nothing that it depends on records, the outcome has no tensor."""
        given = [as_tensor(each) for each in (*self.data, *self.guesses)]
        try:
            if "callback" in self.calls:
                raise UntraceableError("it has a callback")
            found = {
                key: callbacks.captured(call, *[self.start] * (1 + (key == "hessp")))
                for key, call in self.calls.items()
            }
        except UntraceableError as refusal:
            if callbacks.is_eager():
                return self._live(given)
            callbacks.check_constant(self.name, refusal, given)
            functions = {
                k: callbacks.constant(self.name, refusal, c) for k, c in self.calls.items()
            }
            return self.solve(functions, *callbacks.plain(given))
        closures = [t for each in found.values() for t in each.closure]

        def solve(*arrays: Array, is_compiled: bool = True) -> Outcome:
            *parts, rest = chunks(arrays, *(len(each.closure) for each in found.values()))
            functions = {
                key: callbacks.on_ndarrays(each.graph, part, is_compiled)
                for (key, each), part in zip(found.items(), parts)
            }
            return self.solve(functions, *rest)

        first = next(iter(found.values()))
        if callbacks.is_eager():
            known = solve(*callbacks.plain([*closures, *given]), is_compiled=False)
            return self._known(first, known)
        count, length = len(self.data), len(first.closure)

        def reordered(*arrays: Array) -> Sequence[Array]:
            data, own, others, guesses = chunks(arrays, count, length, len(closures) - length)
            return solve(*own, *others, *data, *guesses)[:4]

        rest = [*closures[length:], *given[count:]]
        return Outcome(*self._differentiable(first, reordered, [t.detach() for t in rest]))

    def _live(self, given: Sequence[Tensor]) -> Outcome:
        """Let the solver call the user's own functions, and trace the first at the solution."""
        functions = {key: call.live for key, call in self.calls.items()}
        known = self.solve(functions, *callbacks.plain(given))
        at = np.reshape(known.x, np.shape(self.start))
        at = at.item() if type(self.start) in (float, complex) else at
        call = next(iter(self.calls.values()))
        try:
            first = callbacks.captured(call, at, is_local=True)
        except UntraceableError as refusal:
            callbacks.check_constant(self.name, refusal, call(at), *self.data)
            return known
        return self._known(first, known)

    def _known(self, first: Captured, known: Outcome) -> Outcome:
        """Give a derivative to a solution that has been found."""
        if not any(records(views.read(as_tensor(t))) for t in (*first.closure, *self.data)):
            return known
        x, *_ = self._differentiable(first, lambda *_: known[:4], ())
        return known._replace(x=x)

    def _differentiable(
        self, first: Captured, solve: Callable[..., Sequence[Array]], others: Sequence[Array]
    ) -> tuple[Array, ...]:
        graph, count = first.graph, len(self.data)

        def function(closure: Sequence[Array], x: Array) -> Array:
            return callbacks.applied(graph, x, *closure)[0]

        def condition(x: Array, *operands: Array) -> Array:
            found = self.condition(partial(function, operands[count:]), x, *operands[:count])
            return np.reshape(found, x.shape).astype(x.dtype)

        self.function = partial(function, first.closure)
        unknown = graph.inputs[0]
        specs = [Spec(unknown.shape, unknown.dtype), *(Spec((), d) for d in (BOOL, INT64, INT64))]
        rule = implicit.Condition(condition, self.is_elementwise, self.is_bounded)
        operands = [*map(as_tensor, self.data), *first.closure]
        return implicit.solution(self.name, solve, specs, rule, operands, others)

    def result(self, found: Outcome, **fields: Callable[[], Array]) -> Any:
        """Return the solver's result object, with the solution and the `fields` that follow it."""
        if type(found.x) is not Tensor:
            return found.result
        if (result := found.result) is None:
            result = PartialResult(success=found.success, status=found.status, nfev=found.nfev)
        for name, value in list(result.items()):
            if (
                name not in (*fields, "x")
                and isinstance(value, np.ndarray)
                and value.dtype == FLOAT64
            ):
                result[name] = without_rule(f"optimize.{self.name}", name, value, found.x)
        result.update({"x": found.x} | {name: make() for name, make in fields.items()})
        return result


def calls_of(args: object, is_pair: bool = False, **functions: object) -> dict[str, Call]:
    """Return the calls of those `functions` that are given. The first may return a pair."""
    extra = args if isinstance(args, tuple) else (args,)
    return {
        name: Call(function, () if name == "callback" else extra, None, is_pair and not k)
        for k, (name, function) in enumerate(functions.items())
        if callable(function)
    }


def outcome_of(result: Any) -> Outcome:
    """Return the outcome that an `OptimizeResult` describes."""
    return Outcome(result.x, result.success, result.get("status", 0), result.get("nfev", 0), result)
