"""The OpenCL driver. All its work goes through one queue, and only a copy waits."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from duckgrad.backends.gpu.codegen.dialects import OPENCL
from duckgrad.dtypes import SUPPORTED
from duckgrad.errors import DeviceError

_FEWEST_LANES, _MOST_LANES = 32, 256
_MOST_GROUPS = 1 << 16
_MOST_UNDER_WAY = 256  # launches whose outcome is not yet known


class _Function(NamedTuple):
    kernel: Any
    lanes: int  # in each of its groups


def _chosen(cl: Any) -> Any:
    """Return the device that `PYOPENCL_CTX` names, or else the first GPU, or else any."""
    if os.environ.get("PYOPENCL_CTX"):
        return cl.choose_devices(interactive=False)[0]
    found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    if not found:
        raise DeviceError("OpenCL has no device here. Install your GPU's driver for it.")
    return max(found, key=lambda device: bool(device.type & cl.device_type.GPU))


class OpenClDriver:
    """Drives one device through pyopencl. It has double precision if the device does."""

    dialect = OPENCL

    def __init__(self) -> None:
        try:
            import pyopencl as cl
        except ImportError as error:
            raise DeviceError(
                "it needs an OpenCL driver, and `pip install '.[opencl]'` in a clone of duckgrad. "
                "Or use device='cpu'."
            ) from error
        self._cl, self._device = cl, (device := _chosen(cl))
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        self._launches: list[Any] = []
        has_doubles = "cl_khr_fp64" in device.extensions.split()
        self.dtypes = frozenset(d for d in SUPPORTED if has_doubles or d.char not in "dD")
        self.most_buffers: int = min(256, device.max_parameter_size // 8)
        self.description = f"{device.name.strip()}, {device.platform.name}"
        is_exact = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self._options = ["-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(is_exact)]

    def allocate(self, nbytes: int) -> Any:
        if nbytes > self._device.max_mem_alloc_size:
            raise MemoryError
        try:
            return self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, nbytes)
        except self._cl.MemoryError as error:
            raise MemoryError(str(error)) from error

    def upload(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        self._cl.enqueue_copy(self._queue, memory, data, dst_offset=start, is_blocking=True)

    def download(self, memory: Any, start: int, data: NDArray[np.uint8]) -> None:
        self.wait()
        self._cl.enqueue_copy(self._queue, data, memory, src_offset=start, is_blocking=True)

    def compile(self, source: str, name: str) -> _Function:
        cl = self._cl
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            kernel = cl.Kernel(cl.Program(self._context, source).build(self._options), name)
        most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        if most < _FEWEST_LANES:
            raise DeviceError(f"its groups have {most} threads, and {_FEWEST_LANES} are needed")
        return _Function(kernel, min(most, _MOST_LANES))

    def launch(self, function: _Function, threads: int, memories: Sequence[Any]) -> None:
        kernel, lanes = function
        for slot, memory in enumerate(memories):
            kernel.set_arg(slot, memory)
        size = min(-(-threads // lanes), _MOST_GROUPS) * lanes
        self._launches.append(
            self._cl.enqueue_nd_range_kernel(self._queue, kernel, (size,), (lanes,))
        )
        if len(self._launches) >= _MOST_UNDER_WAY:
            self.wait()

    def wait(self) -> None:
        launches, self._launches = self._launches, []
        if launches:
            self._cl.wait_for_events(launches)  # which raises if one has failed
