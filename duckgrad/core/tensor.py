"""The tensor: a view of a storage cell that takes part in NumPy's protocols."""

from __future__ import annotations

import importlib
import math
import operator
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.core import (
    conversions,
    copies,
    indexing,
    leaves,
    libraries,
    overrides,
    placement,
    regions,
    shortcuts,
    ufuncs,
    views,
)
from duckgrad.core.levels import device_of, records
from duckgrad.core.methods import Methods
from duckgrad.core.operators import Operators
from duckgrad.core.storage import Cell
from duckgrad.dtypes import DType, Shape
from duckgrad.geometry import Geometry

# What a tensor stands in for.
ARRAY = 0
READ_ONLY = 1  # an ndarray that is not writeable
SCALAR = 2  # a NumPy scalar: `+=` rebinds the name
WEAK = 3  # a Python float or complex, which also adapts its precision to other operands


class Tensor(Operators, Methods):
    """An array that NumPy code can use as an ndarray, and that records for differentiation.

    Make one with `duckgrad.tensor` or `duckgrad.asarray`.

    >>> x = dg.tensor([1.0, np.nan, 3.0], requires_grad=True)
    >>> np.nansum(x**2).backward()
    >>> x.grad
    Tensor([2., 0., 6.])
    """

    __slots__ = ("__weakref__", "_cell", "_kind", "_view")
    _cell: Cell
    _view: Geometry | None  # None for the whole cell, in C order
    _kind: int

    __module__ = "duckgrad"
    __pandas_priority__ = 5000

    def __init__(self) -> None:
        raise TypeError("Make a tensor with duckgrad.tensor(data) or duckgrad.asarray(data).")

    @property
    def shape(self) -> Shape:
        return (self._view or self._cell.value).shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        views.set_shape(self, shape)

    @property
    def dtype(self) -> DType:
        return self._cell.value.dtype  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def device(self) -> str:
        """``"cpu"``, ``"metal"``, ``"cuda"`` or the name of a registered backend."""
        return device_of(self._cell.value)

    @property
    def requires_grad(self) -> bool:
        """Whether a derivative is being recorded. Set it to make the tensor a leaf."""
        return records(views.cell_of(self).value)

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        leaves.require_grad(self, wanted)

    @property
    def grad(self) -> Tensor | None:
        """What `backward` has accumulated for this leaf since `grad` was last set to None."""
        return leaves.gradient(self)

    @grad.setter
    def grad(self, value: Any) -> None:
        leaves.set_gradient(self, value)

    def backward(self, cotangent: Any = None, retain_graph: bool = False) -> None:
        """Add the gradient of this tensor to the `grad` of each leaf that it depends on.

        Anything but a real scalar needs a `cotangent` of its shape. The graph is freed unless
        `retain_graph` is true.
        """
        leaves.backward(self, cotangent, retain_graph)

    def detach(self) -> Tensor:
        """The present elements with no derivative. Later writes to either stay apart."""
        return views.stop_gradient(self)

    def contiguous(self) -> Tensor:
        """This tensor if it is in C order, or else a copy that is."""
        return self if views.geometry_of(self).is_contiguous else regions.copy(self)

    def to_device(self, device: str, /, *, stream: None = None) -> Tensor:
        """This tensor on `device`. The move is differentiable."""
        moved: Tensor = overrides.call("to_device", (self, device), {"stream": stream})
        return moved

    def numpy(self) -> NDArray[Any]:
        """The elements as an ndarray, with no copy on the CPU; read-only if the tensor records."""
        return conversions.export(self)

    def item(self, *index: Any) -> Any:
        """One element as a Python number, with no derivative."""
        return conversions.elements(self).item(*index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        conversions.check_droppable(
            self, "Converting to an ndarray, as np.asarray or np.array does,"
        )
        array = conversions.elements(self) if copy else conversions.export(self)
        return np.array(array, dtype, copy=copy)

    def __bool__(self) -> bool:
        return bool(conversions.elements(self))

    def __float__(self) -> float:
        return float(conversions.implicit(self, "float(), or a math function,"))

    def __complex__(self) -> complex:
        return complex(conversions.implicit(self, "complex()"))

    def __int__(self) -> int:
        truncated = np.trunc(self.detach()) if self.dtype.kind == "f" else self
        return int(conversions.elements(truncated))  # type: ignore[arg-type]

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(conversions.elements(self))

    def __hash__(self) -> int:
        if self._kind < SCALAR:
            raise TypeError("unhashable type: 'duckgrad.Tensor'")
        return hash(self.item())

    def __repr__(self) -> str:
        return conversions.describe(self)

    def __format__(self, spec: str) -> str:
        return format(conversions.elements(self), spec) if spec else str(self)

    def __str__(self) -> str:
        text = repr(self)
        return text if text.startswith("Tensor(<") else str(conversions.elements(self))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return (self[k] for k in range(self.shape[0]))

    def __getitem__(self, key: Any) -> Tensor:
        quick = shortcuts.item(self, key)
        return indexing.getitem(self, key) if quick is None else quick

    def __setitem__(self, key: Any, value: Any) -> None:
        indexing.setitem(self, key, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        plain = method == "__call__" and not kwargs
        if plain and (quick := shortcuts.call(ufunc, args)) is not None:
            return quick
        for arg in args:
            if type(arg) is not Tensor and libraries.is_wrapper(type(arg)):
                return libraries.defer(getattr(ufunc, method), args, kwargs, [type(arg)])
        if ufunc not in ufuncs.UFUNCS:
            libraries.recognise(ufunc)
        if method != "__call__":
            return overrides.call(getattr(np.ufunc, method), (ufunc, *args), kwargs)
        if kwargs and placement.opened and (device := placement.off_host((args, *kwargs.values()))):
            return placement.call(ufuncs.with_keywords, (ufunc, args), kwargs, device)
        return ufuncs.with_keywords(ufunc, args, **kwargs) if kwargs else ufuncs.plain(ufunc, args)

    def __array_function__(
        self, function: Any, types: Collection[type], args: Any, kwargs: dict[str, Any]
    ) -> Any:
        if function is np.sum and len(args) == 1 and not kwargs:
            quick = shortcuts.total(args[0])
            if quick is not None:
                return quick
        for kind in types:
            if kind is not Tensor and not issubclass(kind, np.ndarray):
                return libraries.defer(function, args, kwargs, types)
        return overrides.call(function, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"):
            raise ValueError(f"duckgrad has no Array API version {api_version!r}; use '2025.12'.")
        return importlib.import_module("duckgrad")

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return conversions.capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return libraries.DLPACK_DEVICES.get(self.device, 12), 0

    def __reduce__(self) -> tuple[Any, ...]:
        return copies.pickled(self)

    def __copy__(self) -> Tensor:
        return copies.duplicate(self, nested=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return copies.duplicate(self, nested=bool(memo))

    def __dask_tokenize__(self) -> Any:
        return copies.token(self)


def make(cell: Cell, view: Geometry | None, kind: int) -> Tensor:
    t = object.__new__(Tensor)
    t._cell, t._view, t._kind = cell, view, kind
    return t
