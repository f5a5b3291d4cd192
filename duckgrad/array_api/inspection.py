"""The standard's inspection object, which tells of devices and their dtypes."""

from typing import Any

import numpy as np

from duckgrad.backends.registry import available
from duckgrad.core.devices import default_float, dtypes_on
from duckgrad.dtypes import INT64, SUPPORTED, DType

__all__ = ["__array_namespace_info__"]

#: The standard has no float16, although a tensor can hold it.
_STANDARD = sorted(
    SUPPORTED - {np.dtype(np.float16)}, key=lambda d: ("biufc".index(d.kind), d.itemsize)
)


class Info:
    """What this namespace and its devices can do."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return "cpu"

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        real = default_float(device)
        return {
            "real floating": real,
            "complex floating": np.promote_types(real, np.complex64),
            "integral": INT64,
            "indexing": INT64,
        }

    def devices(self) -> tuple[str, ...]:
        return tuple(available())

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        held = dtypes_on(device)
        return {d.name: d for d in _STANDARD if d in held and (kind is None or np.isdtype(d, kind))}


def __array_namespace_info__() -> Info:
    """The object that tells of devices, dtypes and capabilities.

    >>> dg.__array_namespace_info__().default_dtypes()["real floating"]
    dtype('float64')
    """
    return Info()
