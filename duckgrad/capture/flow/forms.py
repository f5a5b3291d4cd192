"""The *form* of a variable: what is the same in every step of a loop, or in both arms of a branch.

A form takes a value apart into tensors, its *leaves*, which a scan can carry, and builds a value
from others like them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckgrad.core import elementwise, regions, tensor, views
from duckgrad.core.modes import changed
from duckgrad.core.storage import SHARED, Cell
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Value
from duckgrad.dispatch import operands
from duckgrad.dtypes import BOOL, SUPPORTED, DType, Shape, Spec
from duckgrad.state.feeds import can_feed
from duckgrad.state.places import MISSING, same
from duckgrad.twins import promotion
from duckgrad.twins.maybes import Maybe

_WEAK = {bool: BOOL, int: np.dtype(np.int64), float: np.dtype(float), complex: np.dtype(complex)}


class Form:
    """A set of values."""

    def opened(self) -> Form:
        """Return the form of all values that differ from these only in their numbers."""
        return self

    def leaves(self, value: Any) -> list[Tensor]:
        """Return the tensors that stand for `value`, or zeros if it is MISSING."""
        raise NotImplementedError

    def built(self, leaves: Iterator[Tensor]) -> Any:
        """Return the value that the next few `leaves` stand for."""
        raise NotImplementedError

    def parts(self) -> Iterator[Form]:
        """Yield itself and the forms inside it, in the order of its leaves."""
        yield self


@dataclass(eq=False)
class Same(Form):
    """One object, which has no leaves."""

    value: Any

    def opened(self) -> Form:
        value = promotion.real(self.value)
        if type(value) is Tensor:
            kind = tensor.ARRAY if value._kind == tensor.READ_ONLY else value._kind
            return Numeric(value.shape, value.dtype, kind, value.device)
        if type(value) is np.ndarray and value.dtype in SUPPORTED:
            return Numeric(value.shape, value.dtype, tensor.ARRAY)
        if type(value) is bool or can_feed(value):
            is_weak = type(value) in _WEAK
            return Numeric(
                (), _WEAK[type(value)] if is_weak else value.dtype, tensor.SCALAR + is_weak
            )
        if type(value) in (tuple, list) or (isinstance(value, tuple) and hasattr(value, "_fields")):
            return Group(type(value), list(map(Same, value)))
        if type(value) is Maybe:
            return Optional(Same(value.value), value.absent)
        return self

    def leaves(self, value: Any) -> list[Tensor]:
        return []

    def built(self, leaves: Iterator[Tensor]) -> Any:
        return self.value


@dataclass
class Numeric(Form):
    """Numbers or arrays, which are one leaf."""

    shape: Shape
    dtype: DType
    kind: int
    device: str = "cpu"

    def leaves(self, value: Any) -> list[Tensor]:
        if type(value) is np.ndarray:  # a write to it must be seen, since a copy may stand for it
            value = _promoted(value)
        if value is MISSING:
            with changed(device=self.device):
                zero = operands.as_tensor(self.dtype.type(0))
            return [self.tensor(views.value_of(regions.zeros(Spec(self.shape, self.dtype), zero)))]
        with changed(device=self.device):
            found = operands.as_tensor(value, self.dtype)
        return [found if found.device == self.device else found.to_device(self.device)]

    def tensor(self, value: Value) -> Tensor:
        """Return a new tensor of this form."""
        return tensor.make(Cell(value, SHARED), None, self.kind)

    def selected(self, test: Tensor, one: Tensor, other: Tensor) -> Tensor:
        """Return the tensor that is `one` if `test` is true, and else `other`."""
        return self.tensor(views.keep(elementwise.select(test, one, other)))

    def built(self, leaves: Iterator[Tensor]) -> Tensor:
        return next(leaves)


def _promoted(array: Any) -> Any:
    found = promotion.target(array, True)
    return found if type(found) is Tensor else promotion.operand(array, False)


@dataclass
class Group(Form):
    """Tuples or lists of one length."""

    kind: type
    items: Sequence[Form]

    def leaves(self, value: Any) -> list[Tensor]:
        values = [MISSING] * len(self.items) if value is MISSING else value
        return [leaf for form, item in zip(self.items, values) for leaf in form.leaves(item)]

    def built(self, leaves: Iterator[Tensor]) -> Any:
        items = [form.built(leaves) for form in self.items]
        return items if self.kind is list else tuple.__new__(self.kind, items)

    def parts(self) -> Iterator[Form]:
        yield self
        for form in self.items:
            yield from form.parts()


_FLAG = Numeric((), BOOL, tensor.WEAK)


@dataclass
class Optional(Form):
    """Values of the form `inner`, or else `absent`, which is None or MISSING."""

    inner: Form
    absent: object

    def leaves(self, value: Any) -> list[Tensor]:
        if type(value) is Maybe:
            return [value.is_there, *self.inner.leaves(value.value)]
        is_there = value is not self.absent and value is not MISSING
        return [*_FLAG.leaves(is_there), *self.inner.leaves(value if is_there else MISSING)]

    def built(self, leaves: Iterator[Tensor]) -> Maybe:
        return Maybe(next(leaves), self.inner.built(leaves), self.absent)

    def parts(self) -> Iterator[Form]:
        yield from (self, _FLAG, *self.inner.parts())


def numerics(form: Form) -> list[Numeric]:
    """Return the form of each leaf of `form`."""
    return [part for part in form.parts() if isinstance(part, Numeric)]


def widest(form: Form) -> Form:
    """Return `form` with every number and array in it opened."""
    if isinstance(found := form.opened(), Group):
        return Group(found.kind, list(map(widest, found.items)))
    return Optional(widest(found.inner), found.absent) if isinstance(found, Optional) else found


def joined(one: Form, other: Form, may_be_absent: bool = False) -> Form | None:
    """Return a form that has the values of both, or None. It is `one` itself if that does."""
    if isinstance(one, Same) and isinstance(other, Same) and same(one.value, other.value):
        return one
    a, b = one.opened(), other.opened()
    found: Form | None = None
    if may_be_absent and (_is_absent(a) or _is_absent(b) or Optional in (type(a), type(b))):
        found = _optional(
            one if a is one or type(a) is not Optional else a,
            other if type(b) is not Optional else b,
        )
    elif isinstance(a, Numeric) and isinstance(b, Numeric):
        found = _numeric(a, b)
    elif isinstance(a, Group) and isinstance(b, Group):
        items = [form for form in map(joined, a.items, b.items) if form is not None]
        if a.kind is b.kind and len(items) == len(a.items) == len(b.items):
            found = Group(a.kind, items)
    return one if found == one else found


def _is_absent(form: Form) -> bool:
    return isinstance(form, Same) and (form.value is None or form.value is MISSING)


def _optional(*given: Form) -> Form | None:
    absent = [
        getattr(f, "absent", getattr(f, "value", 0))
        for f in given
        if _is_absent(f) or type(f) is Optional
    ]
    inner = [getattr(form, "inner", form) for form in given if not _is_absent(form)]
    found = joined(inner[0], inner[-1]) if inner else Same(None)
    # Reading an unbound variable is an error, so where None is there too, that can stand for it.
    lacks = None if inner and any(each is None for each in absent) else MISSING
    return None if found is None else Optional(found, lacks)


def _numeric(a: Numeric, b: Numeric) -> Form | None:
    """Join two numeric forms. A number of Python's gives way to one that it would adapt to."""
    if a.shape != b.shape or (a.kind < tensor.SCALAR) != (b.kind < tensor.SCALAR):
        return None
    low, high = sorted((a, b), key=lambda f: ("buifc".index(f.dtype.kind), f.kind != tensor.WEAK))
    adapts = low.kind == tensor.WEAK and (low.dtype.kind != "b" or high.kind == tensor.WEAK)
    widens = low.kind >= tensor.SCALAR and high.dtype.kind in "fc" and low.dtype.char in "ld"
    widens = widens and high.dtype.char in "dD"
    if a.dtype != b.dtype and not adapts and not widens:
        return None
    return Numeric(
        a.shape, high.dtype, min(a.kind, b.kind), b.device if a.device == "cpu" else a.device
    )
