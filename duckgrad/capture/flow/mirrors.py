"""Lists in a traced loop. Arrays stand for one, its *mirror*, until the loop has ended."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from duckgrad import twins
from duckgrad.capture.flow import forms
from duckgrad.capture.flow.blocks import Block
from duckgrad.core import host, tensor, views, writes
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import payload
from duckgrad.dispatch import indexing, numbers, operands
from duckgrad.geometry import contiguous
from duckgrad.levels.tracing import Tracer, UntraceableError
from duckgrad.state.places import MISSING
from duckgrad.twins import sessions

#: The arrays of a mirror may have so many bytes to spare.
_SLACK = 1 << 20


def _form_of(items: Sequence[Any], start: forms.Form | None = None) -> forms.Form:
    """Return a form that all of `items` have, and `start` too, or raise if there is none."""
    samples = {
        (item._kind, item.shape, item.dtype) if type(item) is Tensor else
        type(item) if type(item) in (float, np.float64) else k: item
        for k, item in enumerate(items)
    }  # fmt: skip
    found = start
    for item in samples.values():
        found = forms.joined(found or forms.widest(forms.Same(item)), forms.Same(item))
        if found is None or not forms.numerics(found):
            raise UntraceableError(
                "it uses a list whose items are not numbers or arrays, all alike"
            )
    if found is None:
        raise UntraceableError("it reads a list that is empty")
    return found


def _columns(form: forms.Form, items: Sequence[Any]) -> list[Tensor]:
    """Return each leaf of all the `items`, stacked."""
    if isinstance(form, forms.Group):
        columns = zip(form.items, zip(*items))
        return [column for each in columns for column in _columns(*each)]
    if not isinstance(form, forms.Numeric):
        return []
    given = [form.leaves(item)[0] for item in items] if form.kind < tensor.SCALAR else list(items)
    return [operands.as_tensor(given, form.dtype)]


class Columns:
    """The items of a list as arrays: one for each leaf of their `form`, with a row for each."""

    def __init__(self, form: forms.Form, arrays: Sequence[Tensor]) -> None:
        self.form, self.arrays = form, arrays

    @classmethod
    def of_numbers(cls, items: Sequence[Any]) -> Columns:
        """Return those of a list of numbers, or of tuples of numbers. Raise for any other."""
        form = _form_of(items)
        if any(getattr(part, "kind", tuple) in (tensor.ARRAY, list) for part in form.parts()):
            raise UntraceableError("it takes arrays or lists from a list. Stack them in one array")
        return cls(form, _columns(form, items))

    def __getitem__(self, index: Any) -> Any:
        pairs = zip(forms.numerics(self.form), self.arrays)
        return self.form.built(n.tensor(views.keep(array[index])) for n, array in pairs)

    def items(self, start: int, stop: int) -> list[Any]:
        """Return the items from `start` to `stop`, as views."""
        numerics = forms.numerics(self.form)
        rows = [(a._cell, contiguous(n.shape), n.kind) for a, n in zip(self.arrays, numerics)]
        return [
            self.form.built(
                tensor.make(c, g._replace(offset=k * g.size), kind) for c, g, kind in rows
            )
            for k in range(start, stop)
        ]


class Mirror:
    """Stands for a list from outside a `loop`, through all the tries at tracing that.

    If it `is_whole` it has all the list's items, and otherwise only those that the loop appends.
    """

    def __init__(self, container: Any, loop: Block, room: int) -> None:
        self.container, self.loop, self.room = container, loop, room  # for appended items
        self.is_whole = self.is_assigned = self.is_extended = False
        self._form: forms.Form | None = None
        self.reset(loop)

    def reset(self, loop: Block) -> None:
        """Start another try."""
        self.loop, self.start = loop, 0
        self._columns: Columns | None = None

    @property
    def _spare(self) -> int:
        return self.room * self.is_extended

    def _row(self, position: Any) -> Any:
        """Keep a position inside the arrays, even where a guard or a check is going to fail."""
        return np.maximum(np.minimum(position, self.start + self._spare - 1), 0)

    def _change(self) -> None:
        """Abandon this try, since the next will do better."""
        self.loop.is_spoiled = True
        raise UntraceableError("it uses a list in too many ways")

    def _prepared(self, item: object = None, reads: bool = False) -> Columns:
        """Return the columns, made in the trace around the loop, for a read or a new `item`."""
        journal, old = self.loop.runner.journal, self._form
        if self._columns is None:
            self.is_whole |= reads
        elif reads and not self.is_whole:
            self.is_whole = True
            self._change()
        given = [] if item is None else [item]
        if self._columns is not None:
            if (form := _form_of(given, old)) is not old:
                self._form = form
                self._change()
            return self._columns
        items = journal.items(self.container) if self.is_whole else []
        held = (payload(t._cell.value) for t in operands.tensors_in(items))
        if any(type(value) is Tracer and value.level.within(journal.trace) for value in held):
            self._change()  # the step assigned to an item before there was a mirror
        form = self._form = _form_of([*items, *given], old)
        with sessions.around(journal):
            for t in (t for each in items for t in operands.tensors_in(each)):
                self._pin(t)
            arrays = _columns(form, items) if items else []
            self.start, self.count = len(items), operands.as_tensor([len(items)])
            blanks = [
                np.broadcast_to(n.leaves(MISSING)[0], (self._spare, *n.shape))
                for n in forms.numerics(form)
            ]
            joined = map(np.concatenate, zip(arrays, blanks)) if items else blanks
            self._columns = Columns(form, [tensor.wrap(operands.kept(each)) for each in joined])
        return self._columns

    def _pin(self, t: Tensor) -> None:
        """Note that a list keeps a copy of `t`, which a later write would not reach."""
        aliases = self.loop.runner.journal.trace.aliases
        if t._kind < tensor.SCALAR:
            for cell in (home := writes.origin(t._cell), *aliases.partners(home)):
                aliases.note(aliases.pinned, cell, self.loop.runner.site.code)

    def _store(self, columns: Columns, index: Any, item: object) -> None:
        journal = sessions.watching()
        assert journal is not None and isinstance(journal.block, Block)
        item = journal.block.kept(item)
        journal.block.check(columns.form, item)
        for array, leaf in zip(columns.arrays, columns.form.leaves(item)):
            self._pin(leaf)
            array[index] = leaf

    def append(self, item: object) -> None:
        """Do ``container.append(item)``. What there is no room for is lost, and fails a guard."""
        if not self.is_extended and self._columns is not None:
            self.is_extended = True
            self._change()
        self.is_extended = True
        columns = self._prepared(item)
        count = self.count[0]
        self._store(columns, self._row(count), item)
        self.count[0] = count + 1

    def extend(self, items: Iterable[object]) -> None:
        """Do ``container.extend(items)``."""
        for item in list(items):
            self.append(item)

    def length(self) -> Any:
        """Return ``len(container)``."""
        if not self.is_extended:
            self.loop.runner.journal.items(self.container)
            return len(self.container)
        self._prepared(reads=True)
        return numbers.as_number(self.count[0])

    def _position(self, key: Any) -> Any:
        if not indexing.is_traced(key) and type(key) is not int:
            raise UntraceableError("it takes a slice of a list that it changes")
        length = self.length()
        position = np.where(key < 0, key + length, key)[()]
        is_outside = (position < 0) | (position >= length)
        host.alert(is_outside, message="list index out of range", category=IndexError)
        return self._row(position)

    def get(self, key: Any) -> Any:
        """Return ``container[key]``."""
        found = self._prepared(reads=True)[self._position(key)]
        if any(
            getattr(part, "kind", None) is list for part in (self._form or forms.Form()).parts()
        ):
            raise UntraceableError("it takes a list from a list, at a traced index")
        for t in operands.tensors_in(found):
            self._pin(t)
        return found

    def put(self, key: Any, item: object) -> None:
        """Do ``container[key] = item``."""
        if type(self.container) is not list:
            raise UntraceableError("it assigns to an item of a tuple")
        self.is_assigned = True
        self._store(self._prepared(item, reads=True), self._position(key), item)

    @property
    def is_changed(self) -> bool:
        """Whether this try has changed it."""
        return self._columns is not None and (self.is_assigned or self.is_extended)

    def fit(self, count: int) -> bool:
        """Whether it has about the right room for `count` items. If not, the next try's will."""
        assert self._form is not None
        size = sum(math.prod(n.shape) * n.dtype.itemsize for n in forms.numerics(self._form))
        if 0 <= (self.start + self._spare - count) * size <= _SLACK + size:
            return True
        self.room = max(count - self.start, 1)
        return False

    def flush(self, count: int) -> None:
        """Bring the list up to date after the loop, which has left `count` items in the mirror."""
        assert self._columns is not None
        for array, form in zip(self._columns.arrays, forms.numerics(self._columns.form)):
            self._pin(array if form.kind < tensor.SCALAR else array[(0,) * array.ndim])
        if self.is_assigned:
            twins.call(self.container.__setitem__, slice(None), self._columns.items(0, count))
        else:
            twins.call(self.container.extend, self._columns.items(self.start, count))


class MirroringBlock(Block):
    """A block in which mirrors stand for lists."""

    def item_of(self, container: Any, index: Tensor) -> Any:
        return Columns.of_numbers(self.journal.items(container))[index]

    def mirror(self, container: Any, is_needed: bool) -> Mirror | None:
        loop = self.outermost(container, is_loop=True)
        if loop is None or (mirrors := loop.runner.mirrors) is None:
            return None
        if is_needed and id(container) not in mirrors:
            mirrors[id(container)] = Mirror(container, loop, loop.runner.expected_steps)
        return mirrors.get(id(container))
