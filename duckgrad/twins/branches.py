"""The hooks for loops and branches in a traced twin, which hand them to the running `jit`."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from duckgrad.core import host, views
from duckgrad.core.modes import current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import payload
from duckgrad.dispatch import numbers
from duckgrad.errors import quoted
from duckgrad.levels.tracing import Tracer
from duckgrad.state.journal import Control
from duckgrad.state.places import MISSING
from duckgrad.twins import forecasts, items, maybes, operators
from duckgrad.twins.sessions import watching
from duckgrad.twins.spans import Span
from duckgrad.twins.steps import Step, run


class Site(NamedTuple):
    """A loop or a branch that is about to run, and the variables that it names."""

    code: CodeType  # the same object whenever it runs
    cells: dict[str, CellType]
    assigned: Sequence[str] = ()
    live: Sequence[str] = ()  # those of them that may be read afterwards, or in a later step
    rebound: Sequence[str] = ()  # those of them that get more than augmented assignments


def _site(closure: FunctionType, names: Sequence[Sequence[str]]) -> Site:
    code = closure.__code__
    return Site(code, dict(zip(code.co_freevars, closure.__closure__ or ())), *names)


def control() -> Control | None:
    """Return what makes native loops and branches, if the running trace may have them."""
    journal = watching()
    return None if journal is None or current().trace is not journal.trace else journal.top.control


def is_hidden(value: object) -> bool:
    """Whether `value` is a traced scalar, which Python had better not read."""
    return type(value) is Tensor and not value.ndim and control() is not None and is_traced(value)


def is_traced(t: Tensor) -> bool:
    """Whether `t` depends on the inputs of the running trace."""
    bottom = payload(views.cell_of(t).value)
    return type(bottom) is Tracer and bottom.var.constant is None


class _Plain:
    """A block that runs as it is written."""

    def __init__(self, takes_first: bool = True, item: object = None) -> None:
        self.takes_first, self.item = takes_first, item

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


_DECIDED = (_Plain(False),), (_Plain(True),)


def rolled(
    closure: FunctionType,
    names: Sequence[Sequence[str]],
    flag: str | None,
    is_nest: bool,
    is_private: bool = True,
    thing: Any = MISSING,
) -> Iterable[object]:
    """The hook for a loop over `thing`, or for a `while` loop, that goes on while `flag` is true.

    `is_nest` says that it has loops inside, and `is_private` that `thing` is the result of a call.
    """
    site = _site(closure, names)
    steps = None if thing is MISSING else run(*items.each(thing))
    if (found := control()) is not None:
        return found.loop(site, steps, flag, is_nest, is_private or not isinstance(thing, Iterator))
    if flag is None:
        return (_Plain(item=item) for item in run(*forecasts.loop(steps, None)))
    return _while(site.cells[flag], iter(int, 1) if steps is None else iter(steps))


def _while(flag: CellType, steps: Iterator[object]) -> Iterator[_Plain]:
    while flag.cell_contents and (item := next(steps, MISSING)) is not MISSING:
        yield _Plain(item=item)


def ranging(callee: Any) -> Any:
    """The hook for the callee in ``for ... in range(...)``."""
    return _range if callee is range and control() is not None else callee


def _range(*args: Any) -> Iterable[Any]:
    if not 1 <= len(args) <= 3 or not any(is_hidden(a) and a.dtype.kind in "iu" for a in args[:2]):
        return range(*args)
    return Span(0, args[0]) if len(args) == 1 else Span(*args)


def forked(
    test: object, closure: FunctionType, names: Sequence[Sequence[str]], raising: Sequence[bool]
) -> Iterable[object]:
    """The hook for an `if` statement. `raising` says of each arm whether it ends in a `raise`."""
    if not is_hidden(test) or (found := control()) is None:
        return _DECIDED[bool(test)]
    return found.fork(_site(closure, names), test, raising)


def chosen(test: object, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
    """The hook for ``first() if test else second()``."""
    if not is_hidden(test) or (found := control()) is None:
        return first() if test else second()
    lambdas = [each for each in (first, second) if type(each) is FunctionType]
    cells = {name: cell for each in lambdas for name, cell in _site(each, ()).cells.items()}
    result = cells[".value"] = CellType()
    site = Site(lambdas[0].__code__, cells, *[(".value",)] * 3)
    for arm in found.fork(site, test, (False, False)):
        with arm:
            result.cell_contents = first() if arm.takes_first else second()
    return maybes.present(result.cell_contents)


def either(value: Any, later: FunctionType, is_or: bool) -> Any:
    """The hook for ``value or later()``, or ``value and later()``."""
    if not is_hidden(value):
        return value if bool(operators.tested(value)) == is_or else later()
    kept = next if value.dtype.kind != "b" else lambda _: is_or
    itself = partial(kept, iter([value]))
    return chosen(value, *((itself, later) if is_or else (later, itself)))


def truth(test: Any, is_negated: bool) -> Any:
    """The hook for ``bool(test)``, or for ``not test``."""
    if not is_hidden(test):
        return bool(operators.tested(test)) != is_negated
    if test.dtype.kind == "b":
        return numbers.as_number(np.logical_not(test) if is_negated else test[()])
    return numbers.as_number(np.equal(test, 0) if is_negated else np.not_equal(test, 0))


def quantified(tests: Iterable[Any], is_any: bool) -> Any:
    """Return `any` or `all` of `tests`. If some are traced, so is the result."""
    found: Any = not is_any
    for test in tests:
        if type(test := truth(test, False)) is Tensor:
            found = found | test if is_any else found & test
        elif test == is_any:
            return is_any
    return found


def identical(a: Any, b: Any, is_negated: bool) -> Any:
    """The hook for ``a is b``, or ``a is not b``, where a trace may hold a copy of either."""
    if a is b or Tensor not in (type(a), type(b)) or (journal := watching()) is None:
        return (a is b) != is_negated
    if all(
        numbers.is_number(x) and np.result_type(getattr(x, "dtype", x)).kind == "b" for x in (a, b)
    ):
        return truth(a == b, is_negated)
    if all(isinstance(x, Tensor | np.ndarray) and x.ndim for x in (a, b)):
        if journal.block is not None:
            journal.refuse("it asks whether two arrays are the same object")
        for t in (x for x in (a, b) if type(x) is Tensor):
            for site in journal.trace.aliases.partners(t._cell).values():
                journal.trace.start_again(site)
    return is_negated


def member(item: Any, thing: Any, is_negated: bool) -> Step:
    """The hook for ``item in thing``, or ``item not in thing``."""
    if type(thing) in (list, tuple) and is_hidden(item):
        others = list(run(*items.each(thing)))
        if all(map(numbers.is_number, others)):
            return truth, quantified((item == other for other in others), True), is_negated
    return operators.HOOKS["op_not_in" if is_negated else "op_in"](item, thing)


def asserted(test: Any) -> Any:
    """The hook for the test of an `assert`. In a block, a traced one is checked when it runs."""
    if not is_hidden(test) or (journal := watching()) is None or not journal.is_repeated:
        return test
    host.alert(truth(test, True), message="an assertion has failed", category=AssertionError)
    return True


def caught() -> None:
    """The hook at the start of an `except` clause. A block refuses an error that it has caused."""
    journal, error = watching(), sys.exception()
    if journal is None or journal.block is None or error is None:
        return
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    module = str(frame.f_globals.get("__name__"))
    is_ours = module.startswith("duckgrad") and not module.startswith("duckgrad.twins")
    if is_ours or any(word in quoted(error) for word in ("Tensor", "Stretch", "Masked", "Span")):
        journal.refuse(f"it catches {quoted(error)}")


def extreme(beats: Callable[[Any, Any], Any], values: Sequence[Any]) -> Any:
    """Return Python's `min` or `max` of `values`: the first that no later one `beats`."""
    best = values[0]
    for value in values[1:]:
        test, found = beats(value, best), control()
        picked = found.selected(test, value, best) if found and is_hidden(test) else None
        best = picked if picked is not None else value if test else best
    return best
