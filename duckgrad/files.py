"""Saving and loading nested arrays, as safetensors files that hold no code."""

import contextlib
import dataclasses
import json
import os
import shutil
import types
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad.core import tensor
from duckgrad.core.storage import OWNED, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.dispatch import conversions, operands
from duckgrad.errors import FileFormatError, UnsupportedError, missing_extra

FORMAT_VERSION = 1

#: How each Python scalar is written as text, exactly, and read back.
_SCALARS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "none": (type(None), lambda _: "", lambda _: None),
    "bool": (bool, str, {"True": True, "False": False}.__getitem__),
    "int": (int, hex, lambda text: int(text, 16)),
    "float": (float, float.hex, float.fromhex),
    "complex": (
        complex,
        lambda z: f"{z.real.hex()} {z.imag.hex()}",
        lambda text: complex(*map(float.fromhex, text.split())),
    ),
    "str": (str, str.__str__, str),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def _safetensors() -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError(missing_extra("Saving and loading", "safetensors", "files")) from error
    return safetensors


def _encode(item: Any, path: str, arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    """The JSON node of `item`. Its arrays go to `arrays`, under the way to reach them."""
    if isinstance(item, Tensor | np.ndarray | np.generic) and not isinstance(item, str | bytes):
        kind = "tensor" if isinstance(item, Tensor) else "ndarray"
        array = conversions.elements(item) if isinstance(item, Tensor) else item
        array = operands.host_array(array)
        if is_complex := array.dtype.kind == "c":  # safetensors has no complex128
            array = np.stack([array.real, array.imag], -1)
        key = path if path not in arrays and path.isprintable() else f"#{len(arrays)}"
        arrays[key] = np.array(array, order="C", copy=None)  # and it ignores strides
        scalar = item._kind >= tensor.SCALAR if isinstance(item, Tensor) else np.isscalar(item)
        return {"type": kind, "key": key, "complex": is_complex, "scalar": scalar}
    for name, (cls, write, _) in _SCALARS.items():
        if isinstance(item, cls):
            return {"type": name, "value": write(item)}
    if isinstance(item, Mapping):
        pairs = [
            [_encode(key, f"{path}.key", arrays), _encode(value, f"{path}[{key!r}]", arrays)]
            for key, value in item.items()
        ]
        return {"type": "dict", "items": pairs}
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        kind, names = "dataclass", [field.name for field in dataclasses.fields(item)]
    elif isinstance(item, tuple) and hasattr(item, "_fields"):
        kind, names = "namedtuple", item._fields
    elif isinstance(item, tuple | list):
        items = [_encode(part, f"{path}[{k}]", arrays) for k, part in enumerate(item)]
        return {"type": "tuple" if isinstance(item, tuple) else "list", "items": items}
    else:
        raise UnsupportedError(
            f"save cannot store the {type(item).__name__} at {path}. It takes arrays, Python "
            "scalars, strings and None, in tuples, lists, dicts and dataclasses."
        )
    fields = {name: _encode(getattr(item, name), f"{path}.{name}", arrays) for name in names}
    return {"type": kind, "name": type(item).__name__, "fields": fields}


def _array(node: dict[str, Any], array: NDArray[Any]) -> Any:
    array = np.array(operands.host_array(array))
    if node["complex"]:
        array = array.view({"f": "F", "d": "D"}[array.dtype.char]).reshape(array.shape[:-1])
    if node["type"] == "ndarray":
        return array[()] if node["scalar"] else array
    if node["scalar"]:
        return tensor.wrap(array)
    return tensor.make(Cell(array, OWNED), None, tensor.ARRAY)


def _record(node: dict[str, Any], fields: dict[str, Any], cls: Any) -> Any:
    if cls is None:
        if node["type"] == "dataclass":
            return types.SimpleNamespace(**fields)
        return namedtuple(node["name"], fields, rename=True)(*fields.values())
    names = getattr(cls, "_fields", None) or [field.name for field in dataclasses.fields(cls)]
    if set(names) != set(fields):
        raise FileFormatError(
            f"The saved {node['name']} has the fields {list(fields)}, "
            f"but the class has {list(names)}."
        )
    if issubclass(cls, tuple):
        return cls(**fields)
    item = object.__new__(cls)  # __post_init__ has already run on these values
    for name, value in fields.items():
        object.__setattr__(item, name, value)
    return item


def _decode(node: dict[str, Any], file: Any, classes: dict[str, type]) -> Any:
    def decode(part: dict[str, Any]) -> Any:
        return _decode(part, file, classes)

    match kind := node["type"]:
        case "tensor" | "ndarray":
            return _array(node, file.get_tensor(node["key"]))
        case "tuple" | "list":
            return (tuple if kind == "tuple" else list)(map(decode, node["items"]))
        case "dict":
            return {decode(key): decode(value) for key, value in node["items"]}
        case "namedtuple" | "dataclass":
            fields = {name: decode(part) for name, part in node["fields"].items()}
            return _record(node, fields, classes.get(node["name"]))
    return _SCALARS[kind][2](node["value"])


def save(path: str | os.PathLike[str], tree: Any) -> None:
    """Write nested tensors, ndarrays and Python scalars to a safetensors file.

    An existing file is replaced atomically: if saving fails, it stays as it was. Only elements are
    stored, not gradients, `requires_grad` or devices. Needs the `files` extra.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     dg.save(f"{folder}/fit.safetensors", {"w": dg.tensor([1.0, 2.0]), "step": 7})
    ...     dg.load(f"{folder}/fit.safetensors")
    {'w': Tensor([1., 2.]), 'step': 7}
    """
    library, target = _safetensors(), os.path.realpath(path)
    arrays: dict[str, NDArray[Any]] = {}
    metadata = {
        "format": "duckgrad",
        "version": str(FORMAT_VERSION),
        "tree": json.dumps(_encode(tree, "tree", arrays)),
    }
    data = library.numpy.save(arrays, metadata)
    temporary = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        with open(temporary, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)


def load(path: str | os.PathLike[str], classes: Sequence[type] = ()) -> Any:
    """Read what `save` wrote. Tensors come back on the CPU, and record nothing.

    No code that a file names is imported. A namedtuple or dataclass comes back as the one of
    `classes` that has its name; failing that, as a new namedtuple or a `types.SimpleNamespace`.
    A file that is cut, foreign or of a newer format raises `FileFormatError`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     dg.save(f"{folder}/fit.safetensors", (np.eye(1), None))
    ...     dg.load(f"{folder}/fit.safetensors")
    (array([[1.]]), None)
    """
    library, name = _safetensors(), os.fspath(path)
    known = {cls.__name__: cls for cls in classes}
    with open(name, "rb"):  # for the usual errors of a missing file or a folder
        pass
    try:
        with library.safe_open(name, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != "duckgrad":
                raise FileFormatError(
                    f"{name} is a safetensors file that duckgrad.save did not write. "
                    "Read it with safetensors.numpy.load_file."
                )
            if not 1 <= (version := int(metadata["version"])) <= FORMAT_VERSION:
                raise FileFormatError(
                    f"{name} has format version {version}, and this duckgrad reads up to version "
                    f"{FORMAT_VERSION}. Upgrade duckgrad."
                )
            return _decode(json.loads(metadata["tree"]), file, known)
    except FileFormatError:
        raise
    except library.SafetensorError as error:
        raise FileFormatError(
            f"{name} is cut short, damaged or not a safetensors file ({error}). "
            "Copy or save it again."
        ) from error
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise FileFormatError(
            f"{name} has a damaged description of its contents ({error!r}). Save it again."
        ) from error
