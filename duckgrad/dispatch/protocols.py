"""The members of `Tensor` that need dispatch: its own methods, and the protocols that it follows.

They are written on `Members`, and set on `Tensor` when this module loads. `Tensor` does not
inherit them, since it lies in a layer below; and there is no subclass, so ``type(x) is Tensor``
is true of every tensor. Type checkers do see `Members` as its base class.
"""

# mypy: disable-error-code="misc"
# mypy expects `self` to be the class that a method is written in.

from __future__ import annotations

import inspect
import operator
import sys
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from duckgrad import tracebacks
from duckgrad.core import devices, regions, tensor, views, watches
from duckgrad.core.tensor import SCALAR, Tensor
from duckgrad.core.values import Array, records
from duckgrad.dispatch import (
    applying,
    conversions,
    copies,
    indexing,
    leaves,
    libraries,
    overrides,
    placement,
    shortcuts,
    ufuncs,
)
from duckgrad.dispatch.forwarded import Forwarded
from duckgrad.dispatch.methods import Methods
from duckgrad.dispatch.operators import Operators
from duckgrad.errors import TapeError


class Members(Operators, Methods):
    """Every member that this module sets on `Tensor`, the operators and ndarray methods too."""

    __slots__ = ()
    __pandas_priority__ = 5000

    # A primitive that is called on a tensor asks the tensor to apply it, as NumPy's ufuncs do.
    _apply = staticmethod(applying.apply)
    _apply_elementwise = staticmethod(applying.elementwise)

    def _set_shape(self: Tensor, shape: tuple[int, ...] | int) -> None:
        """Do ``self.shape = shape``, or raise if that needs a copy or would reshape a leaf."""
        if self._cell.leaf is not None and self._view is None:
            raise TapeError(
                "A leaf that requires a gradient keeps its shape. Use .reshape() instead."
            )
        reshaped = self.reshape(shape)
        if reshaped._cell is not self._cell:
            raise AttributeError(
                "Incompatible shape for in-place modification. "
                "Use `.reshape()` to make a copy with the desired shape."
            )
        self._view = reshaped._view

    @property
    def requires_grad(self: Tensor) -> bool:
        """Whether a derivative is being recorded. Set it to make the tensor a leaf."""
        return records(views.present_value(self))

    @requires_grad.setter
    def requires_grad(self: Tensor, wanted: bool) -> None:
        leaves.require_grad(self, wanted)

    @property
    def grad(self: Tensor) -> Tensor | None:
        """What `backward` has accumulated for this leaf since `grad` was last set to None."""
        return leaves.gradient(self)

    @grad.setter
    def grad(self: Tensor, value: object) -> None:
        leaves.set_gradient(self, value)

    def backward(self: Tensor, cotangent: Any = None, retain_graph: bool = False) -> None:
        """Add the gradient of this tensor to the `grad` of each leaf that it depends on.

        Anything but a real scalar needs a `cotangent` of its shape. The graph is freed unless
        `retain_graph` is true.
        """
        leaves.backward(self, cotangent, retain_graph)

    def detach(self: Tensor) -> Tensor:
        """Return the present elements with no derivative. Later writes to either stay apart."""
        return tensor.requested(views.detach(self))

    def contiguous(self: Tensor) -> Tensor:
        """Return this tensor if it is in C order, or else a copy that is."""
        return self if views.geometry_of(self).is_contiguous else regions.copy(self)

    def to_device(self: Tensor, device: str, /, *, stream: None = None) -> Tensor:
        """Return this tensor on `device`. The move is differentiable."""
        moved: Tensor = overrides.call("to_device", (self, device), {"stream": stream})
        return moved

    def numpy(self: Tensor) -> NDArray[Any]:
        """Return the elements as an ndarray, with no copy on the CPU.

        It is read-only if the tensor records a derivative.
        """
        return conversions.export(self)

    def item(self: Tensor, *index: Any) -> Any:
        """Return one element as a Python number, with no derivative."""
        return conversions.elements(self).item(*index)

    def __array__(
        self: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]:
        conversions.check_droppable(
            self, "Converting to an ndarray, as np.asarray or np.array does,"
        )
        array = conversions.elements(self) if copy else conversions.export(self)
        return np.array(array, dtype, copy=copy)

    def __bool__(self: Tensor) -> bool:
        watches.note_branch()
        return bool(conversions.elements(self))

    def __float__(self: Tensor) -> float:
        return float(conversions.implicit(self, "float(), or a math function,"))

    def __complex__(self: Tensor) -> complex:
        return complex(conversions.implicit(self, "complex()"))

    def __int__(self: Tensor) -> int:
        truncated: Array = np.trunc(self.detach()) if self.dtype.kind == "f" else self
        return int(conversions.elements(truncated))

    def __index__(self: Tensor) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(conversions.elements(self))

    def __hash__(self: Tensor) -> int:
        if self._kind < SCALAR:
            raise TypeError("unhashable type: 'duckgrad.Tensor'")
        if records(value := views.present_value(self)):  # so that no cache answers for it
            return id(value) >> 4
        return hash(self.item())

    def __repr__(self: Tensor) -> str:
        return conversions.describe(self)

    def __format__(self: Tensor, spec: str) -> str:
        return format(conversions.elements(self), spec) if spec else str(self)

    def __str__(self: Tensor) -> str:
        text = repr(self)
        return text if text.startswith("Tensor(<") else str(conversions.elements(self))

    def __len__(self: Tensor) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self: Tensor) -> Iterator[Tensor]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(self.shape[0]))

    def __getitem__(self: Tensor, key: object) -> Tensor:
        try:
            quick = shortcuts.item(self, key)
            return indexing.getitem(self, key) if quick is None else quick
        except Exception as error:
            tracebacks.shorten(error)
            raise

    def __setitem__(self: Tensor, key: object, value: object) -> None:
        try:
            if not shortcuts.set_item(self, key, value):
                indexing.setitem(self, key, value)
        except Exception as error:
            tracebacks.shorten(error)
            raise

    def __array_ufunc__(
        self: Tensor, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any
    ) -> Any:
        plain = method == "__call__" and not kwargs
        if plain and (quick := shortcuts.call(ufunc, args)) is not None:
            return quick
        for arg in args:
            if type(arg) is not Tensor and libraries.is_wrapper(type(arg)):
                return libraries.defer(getattr(ufunc, method), args, kwargs, [type(arg)])
        if ufunc not in ufuncs.UFUNCS:
            ufuncs.recognise(ufunc)
        if method != "__call__":
            return overrides.call(getattr(np.ufunc, method), (ufunc, *args), kwargs)
        if kwargs and devices.gpus and (device := placement.gpu_among((args, *kwargs.values()))):
            return placement.call_on(ufuncs.with_keywords, (ufunc, args), kwargs, device)
        return ufuncs.with_keywords(ufunc, args, **kwargs) if kwargs else ufuncs.plain(ufunc, args)

    def __array_function__(
        self: Tensor, function: Any, types: Collection[type], args: Any, kwargs: dict[str, Any]
    ) -> Any:
        shortcut = shortcuts.FUNCTIONS.get(function)
        if shortcut is not None and (quick := shortcut(*args, **kwargs)) is not None:
            return quick
        for kind in types:
            if kind is not Tensor and not issubclass(kind, np.ndarray):
                return libraries.defer(function, args, kwargs, types)
        return overrides.call(function, args, kwargs)

    def __array_namespace__(self: Tensor, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"):
            raise ValueError(f"duckgrad has no Array API version {api_version!r}; use '2025.12'.")
        return sys.modules["duckgrad"]

    def __dlpack__(
        self: Tensor,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return conversions.capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self: Tensor) -> tuple[int, int]:
        return libraries.DLPACK_DEVICES.get(self.device, 12), 0

    def __reduce__(self: Tensor) -> tuple[object, ...]:
        return copies.pickled(self)

    def __copy__(self: Tensor) -> Tensor:
        return copies.duplicate(self, nested=False)

    def __deepcopy__(self: Tensor, memo: dict[int, object]) -> Tensor:
        return copies.duplicate(self, nested=bool(memo))

    def __dask_tokenize__(self: Tensor) -> object:
        return copies.token(self)


#: The members whose errors come from deep inside, and which are not too quick for a wrapper.
_SHORTENING = frozenset({
    "backward", "to_device", "reshape", "transpose", "clip", "__array__", "__float__",
    "__complex__", "__array_ufunc__", "__array_function__",
})  # fmt: skip


def _install() -> None:
    """Set the members of `Members`, and of the classes that it is made of, on `Tensor`."""
    for base in (Forwarded, Methods, Operators, Members):
        for name, member in vars(base).items():
            if name in _SHORTENING:
                setattr(base, name, member := tracebacks.shortening(member))
            if name not in ("__module__", "__doc__", "__slots__", "__firstlineno__"):
                setattr(Tensor, name, member)
            if inspect.isfunction(member):  # for help, for errors, and for pickle to find it
                member.__module__, member.__qualname__ = "duckgrad", f"Tensor.{name}"


_install()
