"""`checkpoint`: trading a second forward pass for the memory of the tape."""

from collections.abc import Callable
from typing import Any

from duckgrad import twins
from duckgrad.capture.signatures import Arguments
from duckgrad.capture.staging import Staged
from duckgrad.core.modes import current
from duckgrad.errors import TraceTooLongError, dealt_with
from duckgrad.levels.tracing import UntraceableError, is_transformed
from duckgrad.state.snapshots import Snapshot
from duckgrad.transforms.wrappers import P, R, Transformed
from duckgrad.twins.sessions import running


def _checkpoint(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Make one call of the function that `checkpoint` returns.

    If a transform is following the call, `fun` is traced and applied as one `call` primitive, of
    which the tape keeps only the inputs. Otherwise, or if that fails, it runs as it is.
    """
    mode, staged = current(), None
    try:
        arguments = Arguments(*twins.read((args, kwargs)))
        if mode.observer is not None or not _is_followed(fun, arguments):
            raise UntraceableError("no tape would keep anything")
        staged = Staged(fun, arguments, "checkpoint")
        replay = staged.prepare(arguments, interpreted=mode.trace is None)
        outputs = replay.compute()
    except TraceTooLongError:
        raise
    except Exception as error:  # the plain call works, or raises where it should
        dealt_with(error)
        if staged is not None:
            staged.undo()
    else:
        return replay.commit(outputs)
    return twins.call(fun, *args, **kwargs)


def _is_followed(fun: Callable[..., Any], arguments: Arguments) -> bool:
    """Whether a transform or a tape may be following what `fun` will compute."""
    if running() is not None or any(is_transformed(t._cell.value) for t in arguments.inputs):
        return True
    return any(is_transformed(t._cell.value) for t in Snapshot([fun, *arguments.statics]).tensors)


def checkpoint(fun: Callable[P, R]) -> Callable[P, R]:
    """Wrap `fun` so that the tape keeps only its inputs; the backward pass recomputes the rest.

    Wrap blocks of about √n steps of a loop of n, and the tape holds about 2√n states.

    >>> block = dg.checkpoint(lambda u: np.sin(np.sin(u)))
    >>> dg.grad(lambda u: np.sum(block(block(u))))(np.zeros(2))
    array([1., 1.])
    """
    return Transformed(_checkpoint, fun)
