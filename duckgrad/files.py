"""Saving and loading nested arrays, as safetensors files that hold no code."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import operator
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
from duckgrad.errors import FileFormatError, UnsupportedError, missing_extra, warn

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


def _encode(
    item: Any, path: str, arrays: dict[str, NDArray[Any]], around: tuple[object, ...] = ()
) -> dict[str, Any]:
    """The JSON node of `item`, which lies inside the containers `around`.

    Its arrays go to `arrays`, under the way to reach them.
    """

    def encode(part: Any, step: str) -> dict[str, Any]:
        return _encode(part, path + step, arrays, (*around, item))

    if any(item is each for each in around):
        raise UnsupportedError(f"save cannot store {path}, which contains itself.")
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
        pairs = [[encode(key, ".key"), encode(value, f"[{key!r}]")] for key, value in item.items()]
        return {"type": "dict", "items": pairs}
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        kind, names = "dataclass", [field.name for field in dataclasses.fields(item)]
    elif isinstance(item, tuple) and hasattr(item, "_fields"):
        kind, names = "namedtuple", item._fields
    elif isinstance(item, tuple | list):
        items = [encode(part, f"[{k}]") for k, part in enumerate(item)]
        return {"type": "tuple" if isinstance(item, tuple) else "list", "items": items}
    else:
        raise UnsupportedError(
            f"save cannot store the {type(item).__name__} at {path}. It takes arrays, Python "
            "scalars, strings and None, in tuples, lists, dicts and dataclasses."
        )
    fields = {name: encode(getattr(item, name), f".{name}") for name in names}
    node: dict[str, Any] = {"type": kind, "name": type(item).__name__, "fields": fields}
    state: Any = object.__getstate__(item)  # its dict or None, and with slots a second dict
    attributes = (state[0] or {}) | state[1] if isinstance(state, tuple) else state or {}
    for name in (name for name in attributes if name not in names):
        if isinstance(getattr(type(item), name, None), functools.cached_property):
            continue
        count = len(arrays)
        try:
            encoded = encode(attributes[name], f".{name}")
        except UnsupportedError as error:
            warn(f"The attribute {path}.{name} is left out: {error}", UserWarning)
            while len(arrays) > count:
                arrays.popitem()
        else:
            node.setdefault("attributes", {})[name] = encoded
    return node


def _checksum(tree: str, arrays: Mapping[str, NDArray[Any]]) -> str:
    """The SHA-256 of the description, and of the key, type, shape and bytes of each array."""
    digest = hashlib.sha256(tree.encode())
    for key, array in sorted(arrays.items(), key=operator.itemgetter(0)):
        digest.update(json.dumps([key, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def _array(node: dict[str, Any], array: NDArray[Any]) -> Any:
    array = np.array(operands.host_array(array))
    if node["complex"]:
        array = array.view({"f": "F", "d": "D"}[array.dtype.char]).reshape(array.shape[:-1])
    if node["type"] == "ndarray":
        return array[()] if node["scalar"] else array
    if node["scalar"]:
        return tensor.wrap(array)
    return tensor.make(Cell(array, OWNED), None, tensor.ARRAY)


def _record(node: dict[str, Any], fields: dict[str, Any], others: dict[str, Any], cls: Any) -> Any:
    if cls is None:
        if node["type"] == "dataclass":
            return types.SimpleNamespace(**fields, **others)
        return namedtuple(node["name"], fields, rename=True)(*fields.values())
    names = getattr(cls, "_fields", None) or [field.name for field in dataclasses.fields(cls)]
    if set(names) != set(fields):
        raise FileFormatError(
            f"The saved {node['name']} has the fields {list(fields)}, "
            f"but the class has {list(names)}."
        )
    # Its own `__new__` and `__post_init__` have already run on these values.
    if issubclass(cls, tuple):
        item: object = tuple.__new__(cls, [fields.pop(name) for name in names])
    else:
        item = object.__new__(cls)
    for name, value in (fields | others).items():
        object.__setattr__(item, name, value)
    return item


def _decode(node: dict[str, Any], arrays: dict[str, NDArray[Any]], classes: dict[str, type]) -> Any:
    def decode(part: dict[str, Any]) -> Any:
        return _decode(part, arrays, classes)

    match kind := node["type"]:
        case "tensor" | "ndarray":
            return _array(node, arrays.pop(node["key"]))
        case "tuple" | "list":
            return (tuple if kind == "tuple" else list)(map(decode, node["items"]))
        case "dict":
            return {decode(key): decode(value) for key, value in node["items"]}
        case "namedtuple" | "dataclass":
            fields = {name: decode(part) for name, part in node["fields"].items()}
            others = {name: decode(part) for name, part in node.get("attributes", {}).items()}
            return _record(node, fields, others, classes.get(node["name"]))
    return _SCALARS[kind][2](node["value"])


def _replace(target: str, data: bytes) -> None:
    """Put `data` in the regular file `target`, whole or not at all."""
    draft = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def save(path: str | os.PathLike[str], tree: Any) -> None:
    """Write nested tensors, ndarrays and Python scalars to a safetensors file.

    An existing file is replaced atomically: if saving fails, it stays as it was. A pipe or a device
    is written to. Only elements are stored, not gradients, `requires_grad` or devices. Needs the
    `files` extra.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     dg.save(f"{folder}/fit.safetensors", {"w": dg.tensor([1.0, 2.0]), "step": 7})
    ...     dg.load(f"{folder}/fit.safetensors")
    {'w': Tensor([1., 2.]), 'step': 7}
    """
    arrays: dict[str, NDArray[Any]] = {}
    text = json.dumps(_encode(tree, "tree", arrays))
    metadata = {"format": "duckgrad", "version": str(FORMAT_VERSION), "tree": text}
    data = _safetensors().numpy.save(arrays, metadata | {"checksum": _checksum(text, arrays)})
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:
                stream.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def load(path: str | os.PathLike[str], classes: Sequence[type] = ()) -> Any:
    """Read what `save` wrote. Tensors come back on the CPU, and record nothing.

    No code that a file names is imported. A namedtuple or dataclass comes back as the one of
    `classes` that has its name; failing that, as a new namedtuple or a `types.SimpleNamespace`.
    A file that is cut, damaged, foreign or of a newer format raises `FileFormatError`.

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
            tree, arrays = metadata["tree"], {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if "checksum" in metadata and metadata["checksum"] != _checksum(tree, arrays):
            raise FileFormatError(
                f"{name} has changed since it was saved: its checksum does not match. "
                "Copy or save it again."
            )
        return _decode(json.loads(tree), arrays, known)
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
