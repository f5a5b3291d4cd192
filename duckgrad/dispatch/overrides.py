"""NumPy's protocols: the table of functions, and how a call reaches its implementation."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np

from duckgrad import floating
from duckgrad.core import devices, tensor, views
from duckgrad.core.modes import current
from duckgrad.core.storage import OWNED, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, Box
from duckgrad.dispatch import conversions, libraries, operands, placement
from duckgrad.dtypes import supported
from duckgrad.errors import UnsupportedError
from duckgrad.geometry import layout, memory_order

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Override:
    """What one of NumPy's functions does on tensors."""

    implementation: Callable[..., Any]
    direct: bool  # NumPy's own function may stand in where nothing records


#: Keyed by NumPy's function or ufunc, by ``np.ufunc.reduce`` and its kin, or by a method's name.
FUNCTIONS: dict[Any, Override] = {}


def composite(*functions: Any, direct: bool = True) -> Callable[[F], F]:
    """Register the implementation of NumPy functions, in terms of primitives and other functions.

    It takes NumPy's parameters under NumPy's names, as the caller passed them. If it has a
    parameter `out` it must ignore it: the result is stored there afterwards.

    Where nothing records, NumPy's own function runs instead. Pass ``direct=False`` for one that
    writes to an argument, returns a view, calls back, or is a single primitive anyway.
    """

    def register(implementation: F) -> F:
        for function in functions:
            FUNCTIONS[function] = Override(implementation, direct)
        return implementation

    return register


def name_of(function: Any) -> str:
    """Return what messages call a key of `FUNCTIONS`."""
    if isinstance(function, str):
        return f"Tensor.{function}"
    module = getattr(function, "__module__", None)
    return f"{module}.{function.__name__}" if module else str(function.__name__)


def unsupported(name: str) -> UnsupportedError:
    """Return the error for a function that has no implementation for tensors."""
    return UnsupportedError(
        f"{name} has no rule for tensors. If no gradient should pass, call it on `t.numpy()`; "
        "if one should, give it a derivative with duckgrad.custom_vjp."
    )


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Run the implementation of `function`, on the device of its tensors.

    It refuses keywords that the implementation lacks, and stores the result in `out` if that is
    given. Where nothing records, NumPy's own function may run instead; see `composite`.
    """
    if (override := FUNCTIONS.get(function)) is None:
        if isinstance(function, np.ufunc) and not kwargs and not _is_boxed(args) and is_eager():
            return _directly(function, args, kwargs)
        raise unsupported(name_of(function))
    implementation = override.implementation
    if kwargs:
        kwargs = {key: value for key, value in kwargs.items() if value is not np._NoValue}
    keywords, position = _parameters(implementation)
    if keywords is not None and not kwargs.keys() <= keywords:
        raise UnsupportedError(
            f"{name_of(function)} does not support the keyword "
            f"{min(kwargs.keys() - keywords)!r} on tensors."
        )
    out = None
    if position is not None:
        if len(args) > position:
            out, args = args[position], (*args[:position], None, *args[position + 1 :])
        elif "out" in kwargs:
            out, kwargs = kwargs["out"], {**kwargs, "out": None}
    given = (*args, *kwargs.values()) if kwargs else args
    if devices.gpus and (device := placement.gpu_among(given)):
        result = placement.call_on(implementation, args, kwargs, device)
    elif (named := kwargs.get("device")) not in (None, "cpu") and not operands.holds_tensor(given):
        result = placement.call_on(implementation, args, kwargs, named)
    elif override.direct and out is None and not _is_boxed(given) and is_eager():
        return _directly(function, args, kwargs)
    else:
        result = implementation(*args, **kwargs)
    if out is None:
        return result
    is_reduction = keywords is not None and "keepdims" in keywords  # which NumPy casts to anything
    return store(out, result, kwargs.get("casting", "unsafe" if is_reduction else "same_kind"))


@cache
def _parameters(implementation: Callable[..., Any]) -> tuple[frozenset[str] | None, int | None]:
    """Return the keywords that a function takes (None for any), and the position of its `out`.

    The position is None with no `out`, and beyond any argument if `out` is keyword-only.
    """
    parameters = inspect.signature(implementation).parameters
    open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    position = None
    if (out := parameters.get("out")) is not None:
        position = 1 << 30 if out.kind is out.KEYWORD_ONLY else list(parameters).index("out")
    return None if open_ended else frozenset(parameters), position


def position_of_out(function: Any) -> int | None:
    """Return the position of the parameter `out` of one of NumPy's functions, if it has one."""
    source = inspect.unwrap(function)
    if not inspect.isfunction(source) and function in FUNCTIONS:  # compiled code may not say
        source = FUNCTIONS[function].implementation
    return _parameters(source)[1] if inspect.isfunction(source) else None


def store(out: Array, result: Tensor, casting: Any = "same_kind") -> Array:
    """Put `result` in the tensor or ndarray that the caller passed as ``out=``."""
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if not isinstance(out, Tensor | np.ndarray):
        raise TypeError(f"out= must be a tensor or an ndarray, not {type(out).__name__}")
    if out.shape != result.shape:
        raise ValueError(f"out= has shape {out.shape}, but the result has shape {result.shape}")
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(
            f"Cannot cast the result from {result.dtype} to the {out.dtype} of its target "
            f"with casting rule {casting!r}"
        )
    if isinstance(out, np.ndarray):
        out[...] = conversions.implicit(result, "Writing to an ndarray")
    else:
        out[...] = result
    return out


def _is_boxed(args: Sequence[object]) -> bool:
    """Whether some tensor holds more than an ndarray."""
    for arg in args:
        if type(arg) is Tensor:
            if isinstance(arg._cell.value, Box):
                return True
        elif isinstance(arg, (list, tuple)) and _is_boxed(arg):
            return True
    return False


def is_eager() -> bool:
    """Whether there is no trace and no `find_nans`, and operands with no device go to the CPU."""
    mode = current()
    return mode.trace is None and mode.observer is None and mode.device == "cpu"


def _directly(function: Callable[..., Any], args: Sequence[object], kwargs: dict[str, Any]) -> Any:
    """Call NumPy's own `function` on the ndarrays inside the tensors, and wrap its results."""
    lent: list[tuple[Tensor | None, Array]] = []

    def lend(item: Any) -> Any:
        """Replace the tensors in an argument by their elements, and note each array in `lent`."""
        if isinstance(item, Tensor):
            array = np.asarray(views.read(item))
            lent.append((item, array))
            if item._kind >= tensor.SCALAR:
                return array.item() if item._kind == tensor.WEAK else array[()]
            return array
        if isinstance(item, np.ndarray) or libraries.is_pandas(type(item)):
            item = item if type(item) is np.ndarray else operands.host_array(item)
            lent.append((None, item))
        return type(item)(map(lend, item)) if type(item) in (list, tuple) else item

    def adopt(item: Any) -> Any:
        """Turn the arrays in a result into tensors, copying any that may share memory."""
        if isinstance(item, np.generic):
            supported(item.dtype)
            return tensor.wrap(item)
        if isinstance(item, np.ndarray):
            for owner, array in lent:
                if item is array and owner is not None:
                    return owner
            item = operands.host_array(item)
            aliased = any(np.may_share_memory(item, array) for _, array in lent)
            if aliased or item.base is not None or not item.flags.writeable:
                item = item.copy("K")
            made = tensor.make(Cell(item, OWNED), None, tensor.ARRAY)
            if item.flags.c_contiguous:
                return made
            return views.in_order(made, memory_order(item.shape, [layout(item)]))
        if isinstance(item, list | tuple):
            items = [adopt(each) for each in item]
            return type(item)(*items) if hasattr(item, "_fields") else type(item)(items)
        return item

    keywords = {key: lend(item) for key, item in kwargs.items()}
    return adopt(floating.as_user(function, list(map(lend, args)), keywords))
