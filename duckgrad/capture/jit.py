"""`jit`: tracing a function once for each signature, and replaying it while its guards hold."""

from __future__ import annotations

import copy
import functools
import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Concatenate, Generic, ParamSpec, Self, overload

from duckgrad import progress, tracebacks, twins
from duckgrad.caches import BoundedCache
from duckgrad.capture import arrivals
from duckgrad.capture.likeness import Likeness
from duckgrad.capture.signatures import Arguments, Integers
from duckgrad.capture.staging import PostponedError, Staged, stage
from duckgrad.core import trees
from duckgrad.core.graph import GuardError
from duckgrad.core.modes import changed, current
from duckgrad.core.tensor import Tensor
from duckgrad.errors import JitWarning, TraceTooLongError, dealt_with, line_of, quoted, warn
from duckgrad.levels.tracing import UntraceableError
from duckgrad.transforms.differentiable import follow
from duckgrad.transforms.wrappers import P, R, Wrapper
from duckgrad.twins.sessions import ALERT, running

#: The most signatures that one function remembers.
MAX_SIGNATURES = 64
#: The most traces for one signature, and so the most variants that it keeps.
MAX_TRACES = 5
#: A variant that was replayed this often has paid for its trace, which then no longer counts.
_PAID_OFF = 200
#: How many variants are tried by their generated checks, before the signature is computed.
_RECENT = 4

#: What to do about a value that Python reads, by the kind of its dtype.
_REMEDIES = {
    "b": "Replace the branch with np.where",
    "i": "Use the number only to index or compute with arrays, and not as a size or a list's index",
    "f": "Keep it an array: return it or pass it to print, and format it outside the function",
}


@dataclass
class _Variants:
    """The traces of one signature, newest first, or the decision to run it eagerly."""

    keeps: list[object]  # the static arguments that it names by address, or weak references
    variants: tuple[Staged, ...] = ()
    traces: int = 0
    eager: bool = False
    postponed: str | None = None  # why the last trace was put off
    changes: Counter[Hashable] = field(default_factory=Counter)  # of each place, between calls
    live: set[Hashable] | None = field(default_factory=set)  # None if no place may be an input

    def note_changes(self) -> None:
        """Make an input of each number or array that has changed since the newest trace.

        An integer must change twice, since it is often a size or a setting.
        """
        for place, _ in self.variants[0].guards.failures() if self.variants else ():
            self.changes[place.identity] += 1
            if self.live is not None and self.changes[place.identity] > (type(place.value) is int):
                self.live.add(place.identity)

    def unsteady(self) -> str:
        """Say what has kept changing, so that the function was traced too often."""
        start = f"it was traced {MAX_TRACES} times for one signature"
        for place, line in self.variants[0].guards.failures() if self.variants else ():
            return f"{start}: {place} keeps changing ({line}). Pass it as an argument"
        newest, older, *_ = [variant.reads for variant in self.variants] + [[], []]
        for line, kind, _ in [one for one, other in zip(newest, older) if one != other] or newest:
            remedy = _REMEDIES.get(kind, _REMEDIES["i" if kind == "u" else "f"])
            return f"{start}: Python reads a value that keeps changing ({line}). {remedy}"
        return f"{start}: the shape of a result depends on the data. Use np.where to keep it fixed"


class _Eager(Exception):
    """Raised when this call must run the plain function.

    Its arguments, both optional, are the reason to warn of, and the entry that is to stay eager if
    the plain function succeeds.
    """


Q = ParamSpec("Q")  # the parameters of a method, after `self`


class Compiled(Wrapper, Generic[P, R]):
    """The function that `jit` returns."""

    def __init__(self, function: Callable[P, R]) -> None:
        super().__init__(function)
        self._has_arrived = False  # it came out of a pickle
        self._entries: BoundedCache[Hashable, _Variants] = BoundedCache(MAX_SIGNATURES)
        self._integers: BoundedCache[Hashable, Integers] = BoundedCache(MAX_SIGNATURES)
        self._recent: tuple[tuple[Callable[..., Any], Staged], ...] = ()
        self._locks: dict[int, threading.RLock] = {}  # by process: a fork may copy one that is held
        self._warned = False

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Try the recent variants, then the general path, and last the plain function."""
        mode = current()
        failed: tuple[Staged, ...] = ()
        for matches, variant in () if ALERT and running() else self._recent:
            try:
                if (inputs := matches(mode, args, kwargs)) is None:
                    continue
                outputs = variant.program(inputs)
            except GuardError:
                failed += (variant,)
                continue
            except MemoryError:
                raise
            except Exception:  # the general path meets it again, and knows what to do
                break
            variant.hits += 1
            result: R = variant.build(outputs)
            return result
        try:
            result = self._generally(args, kwargs, failed)
        except Exception as error:
            tracebacks.shorten(error)
            raise
        return result

    def _generally(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], failed: tuple[Staged, ...]
    ) -> Any:
        """Find or trace a variant that has not `failed`, or else call the plain function."""
        mode = current()
        reason: tuple[Any, ...] = ()
        if mode.trace is None and mode.observer is None:
            try:
                return self._replayed(self._arguments(*twins.read((args, kwargs))), failed)
            except (_Eager, UntraceableError) as refusal:
                reason = refusal.args
        result = self._plain(args, kwargs)  # an error of its own needs no warning
        if len(reason) > 1:  # only the trace raised, and it would again
            reason[1].eager = True
        if reason and not self._warned:
            self._warned = True
            name = getattr(self, "__name__", "a function")
            warn(f"jit runs {name} eagerly, because {reason[0]}.", JitWarning)
        return result

    def _plain(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the function eagerly: as its twin, if a transform or a leaf needs that."""
        if running() is not None:
            return twins.call(self.__wrapped__, *args, **kwargs)
        given = (*args, *kwargs.values())
        if any(type(each) is Tensor and each.requires_grad for each in _shallow(given)):
            return follow(self.__wrapped__, *args, **kwargs)
        return self.__wrapped__(*args, **kwargs)

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """Take the arguments apart, with an input for each integer that keeps changing."""
        arguments = Arguments(args, kwargs)
        if not arguments.integers:
            return arguments
        known, family = self._integers, arguments.family
        history = known.get(family) or known.put(family, Integers())
        if free := history.free_after(arguments):
            arguments = Arguments(args, kwargs, free)
        arguments.history = history
        return arguments

    def _replayed(self, arguments: Arguments, failed: tuple[Staged, ...]) -> Any:
        """Run the first variant whose guards hold, tracing a new one if need be.

        `failed` are those whose guards on values have already failed for this call. It raises
        `_Eager` or `UntraceableError` if the plain function must run.
        """
        while True:
            with progress.Report(getattr(self, "__name__", "a function")):
                try:
                    variant, is_new = self._variant(arguments, failed)
                except (_Eager, UntraceableError):
                    if not arguments.free or arguments.history is None:
                        raise
                    arguments.history.pin()  # the function needs its integers to be Python's
                    arguments = self._arguments(*arguments.given)
                    continue
                replay = variant.prepare(arguments)
            try:
                outputs = replay.compute()
            except GuardError:
                if is_new:  # compiled code rounded a guarded value differently
                    raise _Eager from None
                failed += (variant,)
                continue
            except MemoryError:  # the plain call would need far more
                raise
            except Exception as error:
                raise _Eager(f"its compiled form raised {quoted(error)}") from None
            variant.hits += 1
            if not self._has_arrived or variant in self._entry(arguments).variants:
                self._remember(variant, arguments)
            return replay.commit(outputs)

    def _variant(self, arguments: Arguments, failed: tuple[Staged, ...]) -> tuple[Staged, bool]:
        """Find or trace a variant whose guards on Python's state hold, other than those `failed`.

        Returns it, and whether this call traced it.
        """
        if (lock := self._locks.get(os.getpid())) is None:
            lock = self._locks.setdefault(os.getpid(), threading.RLock())
        with lock:
            entry = self._entry(arguments)
            if entry.eager:
                raise _Eager
            for variant in entry.variants:
                if variant not in failed and variant.holds():
                    return variant, False
            if self._has_arrived and (borrowed := self._borrowed(arguments, failed)) is not None:
                return borrowed, False
            if entry.variants and entry.variants[0].hits >= _PAID_OFF:
                entry.traces, entry.variants[0].hits = entry.traces - 1, 0
            try:
                if entry.traces >= MAX_TRACES:
                    raise UntraceableError(entry.unsteady())
                entry.note_changes()
                variant = self._traced(arguments, entry)
            except UntraceableError:
                self._drop(entry)
                entry.eager = True
                raise
            entry.variants = (variant, *entry.variants[: MAX_TRACES - 1])
            if self._has_arrived:
                arrivals.note_trace(self)
            return variant, True

    def _borrowed(self, arguments: Arguments, failed: tuple[Staged, ...]) -> Staged | None:
        """Return a variant of an equal function that arrived earlier, if it changes no state."""
        for other in arrivals.relatives(Compiled, self.__wrapped__, Likeness.EQUAL):
            entry = other._entries.get(arguments.signature)
            for variant in entry.variants if entry else ():
                if variant.only_computes and variant not in failed and variant.holds():
                    return variant
        return None

    def _entry(self, arguments: Arguments) -> _Variants:
        """Return what is known of the signature of `arguments`, adding an entry if it is new."""
        entries, signature = self._entries, arguments.signature
        if (entry := entries.get(signature)) is not None:
            return entry
        forget = functools.partial(_forget, weakref.ref(self), signature)
        keeps = [
            weakref.ref(s, forget) if id(s) in arguments.weak else s for s in arguments.statics
        ]
        return entries.put(signature, _Variants(keeps))

    def _drop(self, entry: _Variants) -> None:
        """Let go of the variants of `entry`."""
        self._recent = tuple(p for p in self._recent if p[1] not in entry.variants)
        entry.variants = ()

    def _traced(self, arguments: Arguments, entry: _Variants) -> Staged:
        """Trace the function into a new variant, or raise the reason to run it eagerly."""
        try:
            variant = stage(self.__wrapped__, arguments, "jit", entry.live or ())
        except TraceTooLongError:
            raise
        except PostponedError as error:
            is_lasting, entry.postponed = entry.postponed == str(error), str(error)
            entry.traces += 1
            raise UntraceableError(*error.args) if is_lasting else _Eager() from None
        except Exception as error:
            dealt_with(error)
            if entry.live:  # it may need those values to be plain
                entry.live = None
                return self._traced(arguments, entry)
            if isinstance(error, UntraceableError):
                raise
            raise _Eager(f"tracing it raised {quoted(error)} ({line_of(error)})", entry) from None
        if arguments.history is not None and not arguments.history.admits(arguments, variant.reads):
            raise _Eager
        entry.traces += 1
        entry.postponed = None
        return variant

    def _remember(self, variant: Staged, arguments: Arguments) -> None:
        """Count a detour to `variant`, and on the 1st, 2nd, 4th... put it among the recent ones.

        A detour is a call that reached it by the general path. A recent variant has a generated
        check that leads straight to it.
        """
        variant.detours += 1
        if not variant.only_computes or variant.detours.bit_count() > 1:
            return
        if (matches := arguments.matcher(variant.captured, variant.guards.emit)) is not None:
            self._recent = ((matches, variant), *self._recent[: _RECENT - 1])

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Print the kernels that a call with these arguments runs, or why it is not compiled."""
        entry = _Variants([])
        with changed(trace=None, observer=None), twins.suspended():
            try:
                variant = self._traced(Arguments(args, kwargs), entry)
            except (_Eager, UntraceableError) as refusal:
                print(f"Runs eagerly, because {[*refusal.args, None][0] or entry.postponed}.")
            else:
                print(variant.program.explain())
                for line, verdict in variant.verdicts.items():
                    print(f"The loop at {line}: {verdict}")

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: Compiled[Concatenate[Any, Q], R], instance: object, owner: type | None = None
    ) -> Compiled[Q, R]: ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> tuple[object, ...]:
        return arrived, (self.__wrapped__,)

    def __copy__(self) -> Compiled[P, R]:
        return self if self.is_importable else Compiled(self.__wrapped__)

    def __deepcopy__(self, memo: dict[int, object]) -> Compiled[P, R]:
        return self if self.is_importable else Compiled(copy.deepcopy(self.__wrapped__, memo))


def arrived(function: Callable[P, R]) -> Compiled[P, R]:
    """Return the compiled form of a function that has come out of a pickle. Pickles name this."""
    for earlier in arrivals.relatives(Compiled, function, Likeness.SAME):
        return earlier
    compiled = Compiled(function)
    compiled._has_arrived = True
    return compiled


def _forget(
    function: Callable[[], Compiled[..., Any] | None], signature: Hashable, _: object
) -> None:
    """Drop the traces for a signature, one of whose static arguments has been freed."""
    if (compiled := function()) is not None and (entry := compiled._entries.discard(signature)):
        compiled._drop(entry)


def _shallow(given: tuple[object, ...]) -> list[object]:
    """Return the leaves of the arguments, or the arguments if one contains itself."""
    try:
        return trees.flatten(given)[0]
    except RecursionError:
        return list(given)


class _Method(functools.partial[Any]):
    """A compiled function bound to an object."""

    def explain(self, /, *args: Any, **kwargs: Any) -> None:
        """Print the kernels that a call with these arguments runs, or why it is not compiled."""
        self.func.explain(*self.args, *args, **kwargs)  # type: ignore[attr-defined]


def jit(fun: Callable[P, R]) -> Compiled[P, R]:
    """Compile `fun`. The result returns what the plain call returns, to within rounding.

    It is traced once for each signature: the shapes, dtypes and layouts of the arrays, and the
    values of the arguments that are neither arrays nor floats. Its writes, draws and prints
    happen in each call. It is traced again if a value that it read has changed, and runs eagerly,
    with a `JitWarning`, if that keeps happening.
    ``jit(fun).explain(*args)`` prints its kernels.

    >>> step = dg.jit(dg.grad(lambda x: np.nansum(x**2)))
    >>> step(np.array([1.0, np.nan, 3.0]))
    array([2., 0., 6.])
    """
    return Compiled(fun)
