"""Calling NumPy's functions so that tensors come back, whatever kind of array went in."""

from collections.abc import Callable
from typing import Any, TypeVar

from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import PYTHON_SCALARS, as_tensor

F = TypeVar("F", bound=Callable[..., Any])


def tensors(*operands: Array) -> list[Array]:
    """The operands with a tensor among them. Python numbers stay weak where they can."""
    given = list(operands)
    if given and not any(type(x) is Tensor for x in given):
        k = next((k for k, x in enumerate(given) if type(x) not in PYTHON_SCALARS), 0)
        given[k] = as_tensor(given[k])
    return given


def forward(function: Callable[..., Any], /, *operands: Array, **keywords: Any) -> Tensor:
    """``function(*operands, **keywords)``, on tensors."""
    result: Tensor = function(*tensors(*operands), **keywords)
    return result


def alias(function: Callable[..., Any], operands: int | None = 1) -> Callable[..., Any]:
    """A NumPy function under its own signature, whose first `operands` arguments are arrays."""

    def aliased(*args: Any, **kwargs: Any) -> Any:
        arrays = tensors(*args[:operands])
        return function(*arrays, *args[len(arrays) :], **kwargs)

    return published(aliased, function.__name__, function)


def published(made: F, name: str, function: Any, module: str = "duckgrad") -> F:
    """Give a generated function the name by which pickle and `help` find it."""
    made.__name__ = made.__qualname__ = name
    made.__module__ = module
    made.__doc__ = f"`{function.__module__}.{function.__name__}`, as a tensor."
    return made
