"""Whether two functions that came out of pickles are the same, with all that they hold."""

from __future__ import annotations

import enum
import struct
from collections.abc import Iterator, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.transforms.wrappers import Transformed, Wrapper

_ATOMS = (int, bool, str, bytes, CodeType, range, np.dtype)


class Likeness(enum.IntEnum):
    """How alike two things are."""

    DIFFERENT = 0
    EQUAL = 1  # they hold equal things for now, but some of those are separate and can change
    SAME = 2  # nothing could ever tell them apart


def likeness(one: object, other: object) -> Likeness:
    """Compare two objects by all that can be reached from them."""
    found, pending = Likeness.SAME, [(one, other)]
    partners: tuple[dict[int, object], dict[int, object]] = {}, {}
    while pending:
        a, b = pending.pop()
        if type(a) is not type(b):
            return Likeness.DIFFERENT
        if a is b or isinstance(a, (*_ATOMS, float, complex, np.generic)):
            if a is not b and _value(a) != _value(b):
                return Likeness.DIFFERENT
            continue
        if id(a) in partners[0] or id(b) in partners[1]:  # they must share their parts alike
            if partners[0].get(id(a)) is not b:
                return Likeness.DIFFERENT
            continue
        partners[0][id(a)], partners[1][id(b)] = b, a
        try:
            ours, theirs = _parts(a), _parts(b)
        except Exception:  # such as a lock, which cannot be pickled
            return Likeness.DIFFERENT
        if len(ours) != len(theirs):
            return Likeness.DIFFERENT
        pending += zip(ours, theirs)
        if not _is_fixed(a):
            found = Likeness.EQUAL
    return found


def _value(atom: Any) -> object:
    """Return what tells an atom from others of its type, with NaN equal to itself."""
    if isinstance(atom, np.generic):
        return atom.dtype, atom.tobytes()
    return (
        struct.pack("dd", atom.real, atom.imag)
        if type(atom) in (float, complex)
        else (type(atom), atom)
    )


def _is_compiled(thing: object) -> bool:
    """Whether `thing` is a wrapper that is pickled as nothing but the function that it wraps."""
    return isinstance(thing, Wrapper) and type(thing).__reduce__ is not object.__reduce__


def _is_fixed(thing: object) -> bool:
    """Whether nobody assigns to the parts of `thing`."""
    is_closed = type(thing) is FunctionType and not thing.__closure__ and not [*_globals(thing)]
    return is_closed or type(thing) in (tuple, Transformed) or _is_compiled(thing)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names(constant) if type(constant) is CodeType else ()


def _globals(function: FunctionType) -> Iterator[object]:
    """Yield the name and the value of each global that a function may read."""
    for name in dict.fromkeys(_names(function.__code__)):
        yield from (name, function.__globals__[name]) if name in function.__globals__ else ()


def _parts(thing: Any) -> Sequence[object]:
    """Return all that an object is made of."""
    kind = type(thing)
    if kind is tuple or kind is list:
        return list(thing)
    if kind is dict:
        return [part for pair in thing.items() for part in pair]
    if kind is np.ndarray and not thing.dtype.hasobject:
        return thing.dtype, *thing.shape, *thing.strides, thing.flags.writeable, thing.tobytes()
    if kind is CellType:
        return [thing.cell_contents]
    if kind is FunctionType:
        defaults = thing.__defaults__, *_parts(thing.__kwdefaults__ or {}), *_parts(vars(thing))
        return thing.__code__, *defaults, thing.__closure__, *_globals(thing)
    if kind is Transformed:
        return thing.__wrapped__, thing.transform, thing.options
    if _is_compiled(thing):
        return [thing.__wrapped__]
    if isinstance(thing, Wrapper):
        return _parts(vars(thing))
    if isinstance(thing, type) or (kind is Tensor and thing.requires_grad):
        raise TypeError("its identity matters")
    recipe = thing.__reduce_ex__(4)
    if isinstance(recipe, str):
        raise TypeError("its identity matters")
    return [*recipe[:3], *(list(items or ()) for items in recipe[3:5])]
