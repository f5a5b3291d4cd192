"""The places where Python keeps state, each with what it held: it can be checked, or put back."""

from __future__ import annotations

import operator
import random
from collections.abc import Mapping
from types import CellType, MethodType
from typing import Any

import numpy as np

from duckgrad.capture.source import Source

MISSING: Any = object()

_BY_VALUE = (int, str, bytes, range, frozenset, MethodType, np.dtype)


def same(now: Any, then: Any) -> bool:
    """Whether no code could tell two objects apart: numbers by value, and the rest by identity."""
    if now is then:
        return True
    if type(now) is not type(then):
        return False
    if isinstance(now, float | complex | np.generic):  # -0.0 is not 0.0, and NaN is NaN
        return np.asarray(now).tobytes() == np.asarray(then).tobytes()
    if isinstance(now, tuple):
        return _same_items(now, then)
    return isinstance(now, _BY_VALUE) and bool(now == then)


def _same_items(now: Any, then: Any) -> bool:
    if len(now) != len(then):
        return False
    return all(map(operator.is_, now, then)) or all(map(same, now, then))


class Place:
    """One piece of Python's state, and the `value` that it held when this object was made.

    `name` is the variable or attribute through which code reaches the place, if there is one.
    """

    def __init__(self, name: str | None, holder: Any, key: Any = None) -> None:
        self.name, self.holder, self.key = name, holder, key
        self.value = self.get()

    def get(self) -> Any:
        """Return what the place holds at present."""
        raise NotImplementedError

    def restore(self) -> None:
        """Put `value` back."""
        raise NotImplementedError

    def expression(self, source: Source) -> str:
        """Return code that does what `get` does."""
        return f"{source.name(self.get)}()"

    def holds(self) -> bool:
        """Whether the place still holds `value`."""
        return same(self.get(), self.value)

    def condition(self, source: Source) -> str:
        """Return code that does what `holds` does."""
        return (
            f"{self.expression(source)} is {source.name(self.value)} or {source.name(self.holds)}()"
        )


class Item(Place):
    """One entry of a dict, which may be the namespace of a module, a class or an object."""

    def get(self) -> Any:
        return self.holder.get(self.key, MISSING)

    def expression(self, source: Source) -> str:
        return f"{source.name(self.holder.get)}({source.name(self.key)}, {source.name(MISSING)})"

    def restore(self) -> None:
        if self.value is MISSING:
            del self.holder[self.key]
        else:
            self.holder[self.key] = self.value


class Attribute(Place):
    """An attribute that no dict holds: a slot, or a part of a function."""

    def get(self) -> Any:
        return getattr(self.holder, self.key, MISSING)

    def expression(self, source: Source) -> str:
        holder, key, missing = map(source.name, (self.holder, self.key, MISSING))
        return f"getattr({holder}, {key}, {missing})"

    def restore(self) -> None:
        if self.value is MISSING:
            delattr(self.holder, self.key)
        else:
            setattr(self.holder, self.key, self.value)


class ClassAttribute(Attribute):
    """An attribute that one class defines itself, whatever it inherits."""

    def get(self) -> Any:
        return vars(self.holder).get(self.key, MISSING)

    def expression(self, source: Source) -> str:
        get, key, missing = map(source.name, (vars(self.holder).get, self.key, MISSING))
        return f"{get}({key}, {missing})"


class Variable(Attribute):
    """A closure's cell."""

    def __init__(self, name: str, cell: CellType) -> None:
        super().__init__(name, cell, "cell_contents")

    def get(self) -> Any:
        try:
            return self.holder.cell_contents
        except ValueError:  # it is unbound
            return MISSING

    def expression(self, source: Source) -> str:
        if self.value is MISSING:
            return Place.expression(self, source)
        return f"{source.name(self.holder)}.cell_contents"


class Contents(Place):
    """All that a container holds, in order. A mapping holds its keys, then its values."""

    def get(self) -> tuple[Any, ...]:
        holder = self.holder
        return (*holder, *holder.values()) if isinstance(holder, Mapping) else tuple(holder)

    def condition(self, source: Source) -> str:
        slowly = f"{source.name(self.holds)}()"
        if type(self.holder) not in (list, dict) or len(self.value) > 16:
            return slowly
        holder = source.name(self.holder)
        row = holder if type(self.holder) is list else f"(*{holder}, *{holder}.values())"
        items = [f" and row[{k}] is {source.name(item)}" for k, item in enumerate(self.value)]
        return f"len(row := {row}) == {len(items)}{''.join(items)} or {slowly}"

    def restore(self) -> None:
        holder, items = self.holder, self.value
        holder.clear()
        if isinstance(holder, Mapping):
            for key, item in zip(items, items[len(items) // 2 :]):
                holder[key] = item  # type: ignore[index]
        else:
            (holder.update if isinstance(holder, set) else holder.extend)(items)


class ArrayElements(Place):
    """The elements of an ndarray."""

    def get(self) -> Any:
        return np.ndarray.copy(self.holder)

    def holds(self) -> bool:
        return np.ndarray.tobytes(self.holder) == np.ndarray.tobytes(self.value)

    def restore(self) -> None:
        np.copyto(self.holder, self.value)


class Stream(Place):
    """The state of a random generator."""

    def get(self) -> Any:
        if isinstance(self.holder, np.random.BitGenerator):
            return self.holder.state
        if hasattr(self.holder, "get_state"):  # it keeps a spare normal deviate as well
            return self.holder.get_state(legacy=False)
        return None if isinstance(self.holder, random.SystemRandom) else self.holder.getstate()

    def holds(self) -> bool:
        return self.value is not None and _same_state(self.get(), self.value)

    def restore(self) -> None:
        if isinstance(self.holder, np.random.BitGenerator):
            self.holder.state = self.value
        elif hasattr(self.holder, "set_state"):
            self.holder.set_state(self.value)
        elif self.value is not None:
            self.holder.setstate(self.value)


def _same_state(now: Any, then: Any) -> bool:
    """Whether two states of a random generator are equal."""
    if isinstance(now, dict):
        return now.keys() == then.keys() and all(_same_state(now[key], then[key]) for key in now)
    return bool(np.array_equal(now, then) if isinstance(now, np.ndarray) else now == then)
