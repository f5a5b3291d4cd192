"""Arrays whose size changes from step to step of a traced loop, such as ``a[:i]`` or ``a[a > 0]``.

No tensor can stand for one. A `Ragged` does, for the operations that
`duckgrad.capture.flow.ragged` knows. Any other use abandons the trace of the step.
"""

from __future__ import annotations

from typing import Any, NoReturn

from numpy.lib.mixins import NDArrayOperatorsMixin

from duckgrad.core.modes import current
from duckgrad.dtypes import DType
from duckgrad.errors import EscapedTensorError


def unsupported(use: str) -> NoReturn:
    """Abandon the trace, because of what it does with an array whose size varies."""
    if (trace := current().trace) is None:
        raise EscapedTensorError("A slice was used after the compiled loop that took it.")
    trace.give_up(f"it uses {use} on an array whose size varies")


class Ragged(NDArrayOperatorsMixin):
    """The base class, which refuses all that an ndarray does and that a subclass does not."""

    dtype: DType
    shape: tuple[Any, ...]  # with a tensor for each length that varies

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def or_tensor(self) -> Any:
        """Return it, or if none of its lengths is traced, a tensor that acts as it does."""
        return self

    def assign(self, value: Any) -> None:
        """Do ``array[key] = value``, for the array and the key that gave this one."""
        unsupported("an assignment")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        unsupported(f".{name}")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        unsupported("a conversion")

    __bool__ = __float__ = __int__ = __len__ = __iter__ = __getitem__ = __setitem__ = __array__
    __format__ = __str__ = __array__
