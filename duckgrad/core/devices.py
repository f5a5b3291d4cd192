"""Devices by name, and the protocol through which the lower layers use a backend.

`get` is the one place where a layer loads code from above it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from duckgrad import locks, progress
from duckgrad.core.bounds import Bounds
from duckgrad.core.graph import Graph
from duckgrad.core.modes import current
from duckgrad.core.nodes import Node
from duckgrad.core.pending import Pending, Recipe
from duckgrad.core.primitive import Primitive
from duckgrad.core.tensor import Tensor, wrap
from duckgrad.core.values import Array, HostArray, Params, Result, Value
from duckgrad.dtypes import FLOAT32, FLOAT64, DType, Shape, Spec
from duckgrad.errors import DeviceError, UnsupportedError

#: The fewest elements for which the CPU's backend may be quicker than a plain NumPy call.
LARGE = 1 << 16


class Program(Protocol):
    """A compiled graph."""

    #: For each output, whether it is new memory that nothing else refers to.
    fresh: Sequence[bool]

    def __call__(self, inputs: Sequence[Value]) -> Sequence[Value]:
        """Compute the outputs from inputs that no transform has boxed, changing no input."""

    def explain(self) -> str:
        """Describe the kernels and calls that it runs."""


class Backend(Protocol):
    """All that runs work on one device."""

    @property
    def description(self) -> str:
        """The hardware, in a few words."""

    @property
    def dtypes(self) -> frozenset[DType]:
        """The dtypes that a tensor may have there."""

    def upload(self, array: HostArray) -> Value:
        """Copy host data, whose dtype the device has, to the device."""

    def evaluate(
        self, primitive: Primitive, args: Sequence[Value], params: Params
    ) -> Result | None:
        """Compute one primitive now, or return None if its NumPy rule is as good."""

    def backward(self, seeds: Sequence[tuple[Node, Array]], free: bool) -> dict[Node, Array] | None:
        """Run a whole backward pass, or return None if going node by node is as good."""

    def program(self, graph: Graph) -> Program:
        """Compile `graph`."""

    def wait(self) -> None:
        """Return when all the work that the device was given has finished."""


class Host(Backend, Protocol):
    """The backend of the CPU, which also computes the arrays that eager mode has put off."""

    def admits(self, shape: Shape) -> bool:
        """Note an eager call on arrays of `shape`, and return whether kernels for it will pay."""

    def compute(self, recipe: Recipe) -> HostArray:
        """Compute a call, and all the pending arrays that it needs, without storing those."""

    def store(self, pending: Pending) -> HostArray:
        """Compute a pending array, which keeps its elements from then on, and return them."""

    def by_lines(
        self, function: Callable[[Array, Array], object], x: Array, axis: int, spec: Spec
    ) -> HostArray:
        """Share ``function(x, out)``, which treats each line along `axis` alone, among threads."""

    def copy(self, array: HostArray) -> HostArray:
        """Copy a large array that is in C order, into pooled memory."""

    def bounds(self, array: HostArray, is_kept: bool = True) -> Bounds:
        """Measure a float array. If it `is_kept` from all writes, that is done only once."""


#: The backends that have been used, by the name of their device.
opened: dict[str, Backend] = {}
#: The names among those, other than the CPU's. While it is empty, every tensor is on the CPU.
gpus: set[str] = set()


def get(name: str) -> Backend:
    """Return the backend of the device `name`, and open the device if this is its first use."""
    if (backend := opened.get(name)) is not None:
        return backend
    with locks.loading:
        if name not in opened:
            backend = locks.imported("duckgrad.backends.registry").open_backend(name)
            gpus.update({name} - {"cpu"})
            opened[name] = backend
    return opened[name]


def cpu() -> Host:
    """Return the backend of the CPU."""
    return cast("Host", get("cpu"))


def compiled(graph: Graph) -> Program:
    """Compile `graph` for the device that its variables are on. The graph keeps the program."""
    if graph.program is None:
        variables = (*graph.inputs, *graph.steps, *graph.outputs)
        with progress.Report("a function"):
            graph.program = get(common_device(var.device for var in variables)).program(graph)
    return graph.program


def mixing_error(names: Iterable[str]) -> DeviceError:
    """Return the error for an operation on tensors of these different devices."""
    return DeviceError(
        f"Tensors on {' and '.join(map(repr, sorted(names)))} were mixed. "
        "Move one of them with .to_device()."
    )


def common_device(names: Iterable[str]) -> str:
    """Return where an operation on operands of these devices runs. Host data follows the rest."""
    found = set(names) - {"cpu"}
    if len(found) > 1:
        raise mixing_error(found)
    return found.pop() if found else "cpu"


def dtypes_on(name: str | None) -> frozenset[DType]:
    """Return the dtypes that a tensor may have on a device. None means the CPU."""
    return get(name or "cpu").dtypes


def default_float(name: str | None) -> DType:
    """Return the widest float dtype of a device."""
    return FLOAT64 if FLOAT64 in dtypes_on(name) else FLOAT32


def narrowed_dtype(dtype: DType, device: str) -> DType:
    """Return `dtype`, or single precision in its place on a device that has no double."""
    if dtype.char not in "dD" or device == "cpu" or dtype in dtypes_on(device):
        return dtype
    return FLOAT32 if dtype.kind == "f" else np.dtype(np.complex64)


_Host = TypeVar("_Host", bound=HostArray)


def narrowed(data: _Host, device: str) -> _Host:
    """Cast host data to a dtype that `device` has."""
    if (dtype := narrowed_dtype(data.dtype, device)) == data.dtype:
        return data
    with np.errstate(over="ignore"):
        return data.astype(dtype)  # type: ignore[return-value]


def narrowed_params(params: Params, device: str) -> Params:
    """Return the parameters of a primitive, asking for no dtype that `device` lacks."""
    dtype = params.get("dtype")
    return params if dtype is None else {**params, "dtype": narrowed_dtype(dtype, device)}


def require_dtype(dtype: DTypeLike | None, device: str | None) -> None:
    """Raise if the user named a dtype that `device` lacks. Python's `float` names none."""
    if device is None or dtype is None or dtype is float or dtype is complex:
        return
    if (narrow := narrowed_dtype(np.dtype(dtype), device)) != np.dtype(dtype):
        raise UnsupportedError(
            f"The device {device!r} has no {np.dtype(dtype)}. Use {narrow}, as in "
            f".astype(np.{narrow}), or keep the tensor on device='cpu'."
        )


def beside(data: HostArray, like: Array) -> Array:
    """Copy host data to the device of `like` if that is a tensor on a GPU; else return it."""
    if not isinstance(like, Tensor) or (device := like.device) == "cpu":
        return data
    value, trace = get(device).upload(narrowed(data, device)), current().trace
    return wrap(value if trace is None else trace.lift(value))
