"""Running native functions: tables of calls, and the threads that share their tasks.

The native side of this is in `runtime.ll`.
"""

import contextlib
import contextvars
import ctypes
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from duckgrad import locks, system
from duckgrad.backends.cpu import machine, threads

_code = machine.Code(Path(__file__).with_suffix(".ll").read_text("ascii"), effort=0)

#: ``enter(table, (pool, arena, *arrays))`` runs a table with the GIL released, and returns
#: whether it raised any flag. It raises what a call of Python from a loop has raised.
enter = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)(_code.address("enter"))
#: The names of the native functions with which a loop runs a table, and calls Python.
RUN, CALL_PYTHON = map(_code.export, ("duckgrad_run", "duckgrad_call_python"))
_work = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(_code.address("work"))
_code.engine.detach()  # workers are still in this code when the interpreter shuts down
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)

_WORKERS = 32  # the word of `%Pool` that counts them
_MOST_WORKERS = 127
#: The memory of `%Pool`, through which threads share a job.
pool = np.zeros(_WORKERS + 1 + 2 * _MOST_WORKERS, np.int64)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(pool))  # for the same reason as the code
_started = False


def start_workers() -> None:
    """Start the threads that share tasks, unless they are running already."""
    global _started
    if _started:
        return
    # Python 3.12 starts no thread once the main one has ended. Callers then work alone.
    with locks.loading, contextlib.suppress(RuntimeError):
        if not _started:
            _started = True
            for k in range(min(threads.count() - 1, _MOST_WORKERS)):
                _acquire(lock := _new_lock(), 1)
                pool[_WORKERS + 2 + 2 * k] = lock
                args = (pool.ctypes.data, k)
                threading.Thread(target=_work, args=args, name="duckgrad", daemon=True).start()
                pool[_WORKERS] = k + 1


def _forget_workers() -> None:
    """Reset the pool in the child of a fork, which has none of its parent's threads."""
    global _started
    pool[:], _started = 0, False


system.at_fork(after_in_child=_forget_workers)


class Table:
    """A list of native calls, laid out as the words that `runtime.ll` reads.

    Each call is the address of a function, its number of tasks and its arguments. The table runs on
    `arrays` bases, of which the first is the arena and starts with `flags` bytes of flags.
    """

    def __init__(
        self, calls: Sequence[tuple[int, int, Sequence[int]]], arrays: int, flags: int
    ) -> None:
        # An ndarray's data pointer follows its object header, as `PyArray_DATA` assumes.
        words: list[int] = [
            arrays + 1,
            tuple.__basicsize__,
            object.__basicsize__,
            flags,
            len(calls),
        ]
        for function, tasks, arguments in calls:
            words += (function, tasks, len(arguments), *arguments)
        self._words = np.array(words, np.int64)
        self.header = self._words.ctypes.data  # the address that `enter` takes
        self.calls = self.header + 4 * self._words.itemsize  # the address that `RUN` takes


#: The Python function of each job that `share` is running, by its `id`.
_jobs: dict[int, Callable[[int], None]] = {}
_run_job = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64), ctypes.c_int64)(
    lambda bases, arguments, task: _jobs[arguments[0]](task)
)
_RUN_JOB = ctypes.cast(_run_job, ctypes.c_void_p).value or 0


def share(task: Callable[[int], None], count: int) -> None:
    """Call ``task(k)`` for each `k` below `count`, on the threads that run kernels.

    That pays only if the tasks release the GIL. They see the caller's context variables, and the
    first error is raised here once all have ended.
    """
    context, errors, left = contextvars.copy_context(), [], set(range(count))

    def run(k: int) -> None:
        try:
            context.copy().run(task, k)
        except BaseException as error:  # native code lies between this frame and the caller
            errors.append(error)
        left.discard(k)

    start_workers()
    table = Table([(_RUN_JOB, count, [id(run)])], 1, 0)
    _jobs[id(run)] = run
    try:
        enter(table.header, (pool, pool))
    finally:
        del _jobs[id(run)]
    if errors or left:  # only Ctrl-C can end a task outside its `try`
        raise errors[0] if errors else KeyboardInterrupt
