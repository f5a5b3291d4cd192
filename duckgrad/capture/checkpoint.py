"""`checkpoint`: trading a second forward pass for the memory of the tape."""

from collections.abc import Callable
from typing import Any

from duckgrad.capture.guards.checks import Guards
from duckgrad.capture.signatures import Arguments
from duckgrad.capture.staging import Staged
from duckgrad.core.modes import current
from duckgrad.errors import TraceTooLongError
from duckgrad.levels.tracing import UntraceableError, is_transformed
from duckgrad.transforms.wrappers import Transformed


def _checkpoint(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Make one call of the function that `checkpoint` returns.

    If a transform is following the call, `fun` is traced and applied as one `call` primitive, of
    which the tape keeps only the inputs. Otherwise, or if that fails, it runs as it is.
    """
    mode = current()
    try:
        arguments = Arguments(args, kwargs)
    except UntraceableError:
        return fun(*args, **kwargs)
    guards = Guards([fun, *arguments.statics])
    tensors = *arguments.inputs, *guards.tensors
    is_taped = mode.trace is not None or any(is_transformed(t._cell.value) for t in tensors)
    if is_taped and mode.observer is None and not guards.iterates:
        try:
            staged = Staged(fun, arguments, guards, "checkpoint")
            if staged.leaked:
                raise UntraceableError("it stores a tensor")
            replay = staged.prepare(arguments, interpreted=mode.trace is None)
            outputs = replay.compute()
        except TraceTooLongError:
            raise
        except Exception:  # the plain call works, or raises where it should
            guards.restore()
        else:
            return replay.commit(outputs)
    return fun(*args, **kwargs)


def checkpoint(fun: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `fun` so that the tape keeps only its inputs; the backward pass recomputes the rest.

    Wrap blocks of about √n steps of a loop of n, and the tape holds about 2√n states.

    >>> block = dg.checkpoint(lambda u: np.sin(np.sin(u)))
    >>> dg.grad(lambda u: np.sum(block(block(u))))(np.zeros(2))
    array([1., 1.])
    """
    return Transformed(_checkpoint, fun)
