"""`jit`: tracing a function once for each signature, and replaying it while its guards hold."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from duckgrad.caches import BoundedCache
from duckgrad.capture.guards.checks import Guards
from duckgrad.capture.signatures import Arguments
from duckgrad.capture.staging import Staged
from duckgrad.core.graph import GuardError
from duckgrad.core.modes import changed, current
from duckgrad.errors import JitWarning, TraceTooLongError, warn
from duckgrad.levels.tracing import UntraceableError
from duckgrad.transforms.wrappers import Wrapper

#: The most signatures that one function remembers.
MAX_SIGNATURES = 64
#: The most traces for one signature, and so the most variants that it keeps.
MAX_TRACES = 5
#: A variant that was replayed this often has paid for its trace, which then no longer counts.
_PAID_OFF = 200
#: How many variants are tried by their generated checks, before the signature is computed.
_RECENT = 4


@dataclass
class _Variants:
    """The traces of one signature, newest first, or the decision to run it eagerly."""

    keeps: list[object]  # its static arguments, some of which it names by address
    variants: tuple[Staged, ...] = ()
    traces: int = 0
    eager: bool = False


class _Eager(Exception):
    """Raised when this call must run the plain function.

    Its arguments, both optional, are the reason to warn of, and the entry that is to stay eager if
    the plain function succeeds.
    """


class Compiled(Wrapper):
    """The function that `jit` returns."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._entries: BoundedCache[Hashable, _Variants] = BoundedCache(MAX_SIGNATURES)
        self._recent: tuple[tuple[Callable[..., Any], Staged], ...] = ()
        self._locks: dict[int, threading.RLock] = {}  # by process: a fork may copy one that is held
        self._warned = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Try the recent variants, then the general path, and last the plain function."""
        mode = current()
        failed: tuple[Staged, ...] = ()
        for matches, variant in self._recent:
            try:
                if (inputs := matches(mode, args, kwargs)) is None:
                    continue
                outputs = variant.program(inputs)
            except GuardError:
                failed += (variant,)
                continue
            except Exception:  # the general path meets it again, and knows what to do
                break
            variant.hits += 1
            return variant.build(outputs)
        reason: tuple[Any, ...] = ()
        if mode.trace is None and mode.observer is None:
            try:
                return self._replayed(Arguments(args, kwargs), failed)
            except (_Eager, UntraceableError) as refusal:
                reason = refusal.args
        result = self.__wrapped__(*args, **kwargs)  # an error of its own needs no warning
        if len(reason) > 1:  # only the trace raised, and it would again
            reason[1].eager = True
        if reason and not self._warned:
            self._warned = True
            name = getattr(self, "__name__", "a function")
            warn(f"jit runs {name} eagerly, because {reason[0]}.", JitWarning)
        return result

    def _replayed(self, arguments: Arguments, failed: tuple[Staged, ...]) -> Any:
        """Run the first variant whose guards hold, tracing a new one if need be.

        `failed` are those whose guards on values have already failed for this call. It raises
        `_Eager` or `UntraceableError` if the plain function must run.
        """
        while True:
            variant, is_new = self._variant(arguments, failed)
            try:
                replay = variant.prepare(arguments)
                try:
                    outputs = replay.compute()
                except GuardError:
                    if is_new:  # compiled code rounded a guarded value differently
                        raise _Eager from None
                    failed += (variant,)
                    continue
                except Exception as error:
                    raise _Eager(f"its compiled form raised {error!r}") from None
            except (_Eager, UntraceableError):
                if is_new:
                    variant.guards.restore()
                raise
            finally:
                if is_new:
                    variant.guards.forget()
            variant.hits += 1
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
            if entry.variants and entry.variants[0].hits >= _PAID_OFF:
                entry.traces, entry.variants[0].hits = entry.traces - 1, 0
            try:
                if entry.traces >= MAX_TRACES:
                    raise UntraceableError(
                        f"it was traced {MAX_TRACES} times for one signature. Python reads values "
                        "that keep changing: replace branches with np.where, and pass state that "
                        "changes as arguments"
                    )
                variant = self._traced(arguments, entry)
            except UntraceableError:
                self._recent = tuple(p for p in self._recent if p[1] not in entry.variants)
                entry.eager, entry.variants = True, ()
                raise
            entry.variants = (variant, *entry.variants[: MAX_TRACES - 1])
            return variant, True

    def _entry(self, arguments: Arguments) -> _Variants:
        """Return what is known of the signature of `arguments`, adding an entry if it is new."""
        entries, signature = self._entries, arguments.signature
        return entries.get(signature) or entries.put(signature, _Variants(arguments.statics))

    def _traced(self, arguments: Arguments, entry: _Variants) -> Staged:
        """Trace the function into a new variant. If that fails, undo its effects and raise."""
        guards = Guards([self.__wrapped__, *arguments.statics])
        if guards.iterates:
            raise UntraceableError("it takes items from an iterator outside it")
        try:
            variant = Staged(self.__wrapped__, arguments, guards, "jit")
            if guards.drew():
                raise UntraceableError("it draws random numbers. Pass them as an argument")
        except (TraceTooLongError, UntraceableError):
            guards.restore()
            raise
        except Exception as error:
            guards.restore()
            raise _Eager(f"tracing it raised {error!r}", entry) from None
        entry.traces += 1
        if guards.changed():  # the trace is already stale, and has left its tensors in that state
            guards.restore()
            raise _Eager
        guards.settle()
        return variant

    def _remember(self, variant: Staged, arguments: Arguments) -> None:
        """Count a detour to `variant`, and on the 1st, 2nd, 4th... put it among the recent ones.

        A detour is a call that reached it by the general path. A recent variant has a generated
        check that leads straight to it.
        """
        variant.detours += 1
        if variant.written or not variant.results.detached or variant.detours.bit_count() > 1:
            return
        if (matches := arguments.matcher(variant.captured, variant.guards.emit)) is not None:
            self._recent = ((matches, variant), *self._recent[: _RECENT - 1])

    def explain(self, /, *args: Any, **kwargs: Any) -> None:
        """Print the kernels that a call with these arguments runs, or why it is not compiled."""
        with changed(trace=None, observer=None):
            try:
                variant = self._traced(Arguments(args, kwargs), _Variants([]))
            except (_Eager, UntraceableError) as refusal:
                reason = refusal.args[0] if refusal.args else "it changes state that it also reads"
                print(f"Runs eagerly, because {reason}.")
            else:
                variant.guards.restore()
                print(variant.program.explain())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> tuple[object, ...]:
        return Compiled, (self.__wrapped__,)


class _Method(functools.partial[Any]):
    """A compiled function bound to an object."""

    def explain(self, /, *args: Any, **kwargs: Any) -> None:
        """Print the kernels that a call with these arguments runs, or why it is not compiled."""
        self.func.explain(*self.args, *args, **kwargs)  # type: ignore[attr-defined]


def jit(fun: Callable[..., Any]) -> Compiled:
    """Compile `fun`. The result returns what the plain call returns, to within rounding.

    It is traced once for each signature: the shapes, dtypes and layouts of the arrays, and the
    values of the arguments that are neither arrays nor floats. It is traced again if a value that
    it read has changed, and runs eagerly, with a `JitWarning`, if that keeps happening.
    ``jit(fun).explain(*args)`` prints its kernels.

    >>> step = dg.jit(dg.grad(lambda x: np.nansum(x**2)))
    >>> step(np.array([1.0, np.nan, 3.0]))
    array([2., 0., 6.])
    """
    return Compiled(fun)
