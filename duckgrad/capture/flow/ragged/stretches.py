"""Slices with traced bounds, and what is computed from them: each use is a loop over elements.

A *stretch* has some axes whose lengths are traced. It is a view of a tensor, or else a formula for
the part of it that lies at given indices along those axes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from duckgrad.capture.flow.ragged.base import Reducible, frozen, neutral
from duckgrad.capture.flow.ragged.extents import (
    Axis,
    Extent,
    Index,
    are_equal,
    clipped,
    each_part,
    from_start,
    part_shape,
    sliced,
)
from duckgrad.core import host, regions, tensor, views, windows, writes
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, bind
from duckgrad.dispatch import indexing, numbers, operands
from duckgrad.dispatch.ragged import Ragged, unsupported
from duckgrad.dtypes import DType, Spec
from duckgrad.geometry import Geometry
from duckgrad.levels.tracing import running
from duckgrad.primitives.sorting import borrowed
from duckgrad.twins.spans import Span

#: Gives the part of a stretch at an index.
_Formula: TypeAlias = Callable[[Index], Array]


class _View:
    """Where a stretch lies in the storage of `source`."""

    def __init__(
        self, source: Tensor, start: Array, strides: Sequence[int], axes: Sequence[Axis]
    ) -> None:
        self.source, self.start, self.strides = source, start, tuple(strides)
        self._axes = axes

    def _window(self, index: Index) -> tuple[Any, Geometry]:
        terms = (at[0] if n == 1 else at[0] * n for at, n in zip(index, self.strides) if at)
        shape = part_shape(self._axes, index)
        region = Geometry(shape, tuple(n * (size > 1) for n, size in zip(self.strides, shape)))
        if low := region.span[0]:  # a region starts inside its array
            region = region._replace(offset=-low)
        address = functools.reduce(np.add, terms, self.start + low if low else self.start)
        return operands.kept(address), region

    def read(self, index: Index) -> Tensor:
        start, region = self._window(index)
        return tensor.wrap(bind(windows.read, (views.read(self.source), start), {"region": region}))

    def write(self, index: Index, value: Array) -> None:
        start, region = self._window(index)
        new = views.conformed(operands.as_tensor(value, self.source.dtype), region.shape)
        writes.modify(
            self.source, windows.write, (views.read(new), start), {"region": region, "add": False}
        )

    def coincides(self, other: _View) -> bool:
        """Whether both show the same element at each index."""
        return self.strides == other.strides and are_equal(self.start, other.start)


class Stretch(Reducible):
    """A `view`, or a `formula` that `reads` some views of arrays as they were when it was made."""

    def __init__(
        self,
        axes: Sequence[Axis],
        dtype: DType,
        view: _View | None = None,
        formula: _Formula | None = None,
        reads: Sequence[_View] = (),
    ) -> None:
        self._axes, self.dtype, self._view = list(axes), dtype, view
        self._formula, self._reads, self._trace = formula, reads, running()
        self._key: Any = None  # that it was taken with, from the view `_parent`
        self._parent: _View | None = None
        if 0 in self._axes:
            unsupported("an empty axis")

    @classmethod
    def of(cls, t: Tensor) -> Stretch:
        """Return the view of all of `t`."""
        start: Array
        (shape, strides, start), source = views.geometry_of(t), views.storage_of(t)
        window = writes.window_of(t._cell)
        if window and (composed := window[2].compose(views.geometry_of(t))) is not None:
            source, strides = tensor.make(window[0], None, source._kind), composed.strides
            start = tensor.wrap(window[1]) + composed.offset
        return cls(shape, t.dtype, _View(source, start, strides, shape))

    @property
    def shape(self) -> tuple[Any, ...]:  # type: ignore[override]
        lengths = (axis if isinstance(axis, int) else axis.length for axis in self._axes)
        return tuple(numbers.as_number(n) if type(n) is Tensor else n for n in lengths)

    @property
    def ndim(self) -> int:
        return len(self._axes)

    # Views

    def _placed(self) -> _View:
        """Return its view. A formula is first computed into an array of its own."""
        if self._view is None:
            if running() is not self._trace:
                unsupported("a view from an inner loop or branch")
            shape = tuple(axis if isinstance(axis, int) else axis.most for axis in self._axes)
            room = Stretch.of(tensor.wrap(views.value_of(regions.zeros(Spec(shape, self.dtype)))))
            view = _View(room._placed().source, 0, room._placed().strides, self._axes)
            Stretch(self._axes, self.dtype, view).overwrite(self)
            self._view, self._formula, self._reads = view, None, ()
        return self._view

    def part(self, key: Any) -> Stretch:
        """Return ``self[key]`` as a stretch, even if none of its lengths is traced."""
        items = list(key) if type(key) is tuple else [key]
        if any(
            np.ndim(item) or isinstance(item, bool) for item in items if type(item) is not slice
        ):
            unsupported("an array as an index")
        spare = self.ndim - sum(item is not None and item is not ... for item in items)
        at = next((k for k, item in enumerate(items) if item is ...), len(items))
        if spare < 0:
            unsupported("too many indices")
        items[at : at + 1] = [slice(None)] * spare
        view, axes, strides = self._placed(), list[Axis](), list[int]()
        start, given = view.start, zip(self._axes, view.strides)
        for item in items:
            axis, stride = (1, 0) if item is None else next(given)
            if item is None or type(item) is slice:
                first, step, kept = sliced(item or slice(None), axis)
                axes, strides = [*axes, kept], [*strides, stride * step]
            else:
                size = axis if isinstance(axis, int) else axis.length
                first = from_start(item, size)
                if first is not (inside := clipped(first, 0, size - 1)) and not are_equal(
                    first, inside
                ):
                    host.alert(
                        (first < 0) | (first >= size),
                        message="an index is out of bounds",
                        category=IndexError,
                    )
            start = start + first * stride if type(first) is Tensor or first else start
        found = Stretch(axes, self.dtype, _View(view.source, start, strides, axes))
        found._key, found._parent = key, view
        return found

    def or_tensor(self) -> Any:
        if not all(isinstance(axis, int) for axis in self._axes):
            return self
        blank = [None] * self.ndim
        if (view := self._view) is None:
            return self._now()[0](blank)
        if (found := view.read(blank)).ndim:
            writes.link(found, view.source, *view._window(blank))
        return found

    def __getitem__(self, key: Any) -> Any:  # type: ignore[override]
        return self.part(key).or_tensor()

    def __setitem__(self, key: Any, value: Any) -> None:  # type: ignore[override]
        self.part(key).assign(value)

    def __len__(self) -> int:  # type: ignore[override]
        return range(self.shape[0]).stop

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return map(self.__getitem__, Span(0, self.shape[0]))

    def flip(self, axis: Any = None) -> Any:
        flipped = self._chosen(axis)
        return self[tuple(slice(None, None, -1 if k in flipped else 1) for k in range(self.ndim))]

    @property
    def T(self) -> Stretch:
        view, axes = self._placed(), self._axes[::-1]
        return Stretch(axes, self.dtype, _View(view.source, view.start, view.strides[::-1], axes))

    # Formulas

    def _now(self) -> tuple[_Formula, Sequence[_View]]:
        """Return the formula for its present elements, and the views which that reads."""
        if self._view is None:
            assert self._formula is not None
            return self._formula, self._reads
        view = _View(frozen(self._view.source), self._view.start, self._view.strides, self._axes)
        return view.read, [view]

    def _expanded(self, position: int) -> Stretch:
        """Return its elements with a new axis of length one at `position`."""
        formula, reads = self._now()

        def part(index: Index) -> Array:
            return np.expand_dims(formula([*index[:position], *index[position + 1 :]]), position)

        axes = [*self._axes[:position], 1, *self._axes[position:]]
        return Stretch(axes, self.dtype, None, part, [_Elsewhere(each) for each in reads])

    def _along(self, axes: Sequence[Axis]) -> tuple[_Formula, Sequence[_View]]:
        """Return `_now` for an index into `axes`, to which it broadcasts."""
        own = axes[len(axes) - self.ndim :]
        for mine, theirs in zip(self._axes, own):
            lengths: Any = [getattr(axis, "length", axis) for axis in (mine, theirs)]
            if (
                mine is not theirs
                and not (isinstance(mine, int) and mine == 1)
                and not are_equal(*lengths)
            ):
                host.alert(
                    np.not_equal(*lengths), message="two lengths differ", category=ValueError
                )
        wanted = [
            mine if isinstance(mine, int) and mine == 1 else theirs
            for mine, theirs in zip(self._axes, own)
        ]
        source = self
        if list(map(type, wanted)) != list(map(type, self._axes)):
            view = self._placed()
            source = Stretch(
                wanted, self.dtype, _View(view.source, view.start, view.strides, wanted)
            )
        formula, reads = source._now()
        is_traced = [isinstance(axis, Extent) for axis in wanted]

        def part(index: Index) -> Array:
            return formula(
                [k if has else None for k, has in zip(index[len(index) - self.ndim :], is_traced)]
            )

        is_whole = self.ndim == len(axes) and all(a is b for a, b in zip(wanted, axes))
        return part, reads if is_whole else [_Elsewhere(each) for each in reads]

    def mapped(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        given = list(map(_operand, args))
        stretches = [x for x in given if isinstance(x, Stretch)]
        axes: list[Axis] = []
        for back in range(max(x.ndim for x in stretches), 0, -1):
            found = [x._axes[-back] for x in stretches if x.ndim >= back]
            axes.append(max(found, key=lambda a: (a != 1) * 2 if isinstance(a, int) else 1))
        parts = [x._along(axes) if isinstance(x, Stretch) else (None, ()) for x in given]

        def part(index: Index) -> Array:
            return function(*(x if f is None else f(index) for x, (f, _) in zip(given, parts)))

        blanks = (np.ones(1, x.dtype) if isinstance(x, Stretch) else x for x in given)
        with np.errstate(all="ignore"):
            dtype = function(*blanks).dtype
        return Stretch(
            axes, dtype, None, part, [v for _, reads in parts for v in reads]
        ).or_tensor()

    def reduced(self, ufunc: np.ufunc, axes: tuple[int, ...]) -> Any:
        formula, reads = self._now()
        dtype = ufunc.reduce(np.ones(1, self.dtype)).dtype
        wide = np.promote_types(dtype, float) if ufunc is np.add and dtype.kind in "fc" else dtype
        kept = [axis for k, axis in enumerate(self._axes) if k not in axes]

        def step(index: Index, total: Tensor) -> list[Array]:
            return [ufunc(total, ufunc.reduce(formula(index), axes).astype(wide))]

        def part(index: Index) -> Array:
            given = iter(index)
            whole = [None if k in axes else next(given) for k in range(self.ndim)]
            start = operands.as_tensor(
                np.full(part_shape(kept, index), neutral(ufunc, dtype), wide)[()]
            )
            found = each_part(self._axes, whole, step, start)[0]
            if ufunc in (np.maximum, np.minimum) and found.requires_grad:
                found = _shared(found, self._axes, whole, formula, axes)
            return found.astype(dtype)

        return Stretch(kept, dtype, None, part, [_Elsewhere(each) for each in reads]).or_tensor()

    def product(self, a: Any, b: Any) -> Any:
        if not {np.ndim(a), np.ndim(b)} <= {1, 2}:
            unsupported("a product of stacks")
        inner = [a.shape[-1], b.shape[0]]
        if any(type(n) is int for n in inner) and all(n == 1 for n in inner if type(n) is int):
            unsupported("a product over one element")
        if (found := self._by_whole_product(a, b)) is not None:
            return found
        a, b = (x if isinstance(x, Stretch) else Stretch.of(frozen(x)) for x in (a, b))
        return self.mapped(np.multiply, (a._expanded(a.ndim) if b.ndim == 2 else a, b)).sum(
            a.ndim - 1
        )

    def _by_whole_product(self, a: Any, b: Any) -> Stretch | None:
        """For a vector and most of the rows or columns of a matrix: multiply by all of them."""
        other, k = (b, 0) if self is a else (a, 1)
        extent, view = self._axes[k % self.ndim], self._view
        if isinstance(other, Ragged) or np.ndim(other) != 1 or view is None or self.ndim != 2:
            return None
        shape, strides = view.source.shape, views.geometry_of(view.source).strides
        if isinstance(extent, int) or len(shape) != 2 or view.strides != strides:
            return None
        if self._axes[1 - k] != shape[1 - k] or 2 * extent.most < shape[k]:
            return None
        whole = view.source @ other if self is a else other @ view.source
        return Stretch(
            [extent], whole.dtype, _View(whole, view.start // strides[k], (1,), [extent])
        )

    # Writes

    def overwrite(self, value: Any) -> None:
        view, value = self._placed(), _operand(value)
        if not isinstance(value, Stretch):
            each_part(self._axes, [None] * self.ndim, lambda index: view.write(index, value))
            return
        if value.ndim > self.ndim:
            unsupported("an assignment of more axes")
        formula, reads = value._along(self._axes)
        present = views.read(view.source)
        own = [each for each in reads if views.read(each.source) is present]
        if not all(each.coincides(view) for each in own):  # all is read before any is written
            value = Stretch(self._axes, value.dtype, None, formula, reads)
            value._placed()
            formula, own = value._now()[0], []
        sources = [each.source for each in own]
        for each in own:  # each element is read just before it is written, so no copy is needed
            each.source = view.source
        try:
            each_part(
                self._axes,
                [None] * self.ndim,
                lambda index: view.write(index, formula(index)),
            )
        finally:
            for each, source in zip(own, sources):
                each.source = source

    def assign(self, value: Any) -> None:
        given = getattr(value, "_parent", None) if isinstance(value, Stretch) else None
        if given is not None and self._parent is not None and value._key is self._key:
            is_same = given.source._cell is self._parent.source._cell and given.coincides(
                self._parent
            )
            if is_same:  # how ``a[:k] += b`` ends
                return
        self.overwrite(value)


class _Elsewhere(_View):
    """A view that a formula reads at other indices than its own."""

    def __init__(self, view: _View) -> None:
        self.source = view.source

    def coincides(self, other: _View) -> bool:
        return False


def _operand(x: Any) -> Any:
    """Return `x` as a stretch, or as a number that no later write changes."""
    if isinstance(x, Stretch):
        return x
    if isinstance(x, Ragged):
        unsupported("a mask")
    return Stretch.of(found) if np.ndim(found := frozen(x)) else found


def _shared(
    extreme: Tensor,
    axes: Sequence[Axis],
    index: Index,
    formula: _Formula,
    reduced: tuple[int, ...],
) -> Array:
    """Return a maximum or a minimum with a derivative that the elements which tie share."""
    fixed = views.detach(extreme)

    def step(at: Index, total: Tensor, count: Tensor) -> list[Array]:
        part = formula(at)
        wins = (part == np.expand_dims(fixed, reduced)) | np.isnan(part)
        return [
            total + np.sum(np.where(wins, part, 0), reduced),
            count + np.sum(wins, reduced).astype(count.dtype),
        ]

    zero = operands.as_tensor(np.zeros(extreme.shape, extreme.dtype)[()])
    total, count = each_part(axes, index, step, zero, zero)
    return borrowed(fixed, total / count)


class _Gathered(Stretch):
    """The elements of an array at the indices that a stretch holds."""

    def __init__(self, t: Tensor, key: tuple[Any, ...], position: int) -> None:
        self._array, self._items, self._position = t, key, position
        self._indices, reads = key[position]._now()
        before = frozen(t)
        reads = [*map(_Elsewhere, (*reads, _View(before, 0, (), ())))]
        super().__init__(
            key[position]._axes, t.dtype, None, lambda index: before[self._at(index)], reads
        )

    def _at(self, index: Index) -> tuple[Any, ...]:
        k = self._position
        return *self._items[:k], self._indices(index), *self._items[k + 1 :]

    def assign(self, value: Any) -> None:
        value = _operand(value)
        if isinstance(value, Stretch):
            (value := value.copy())._placed()
        formula = value._along(self._axes)[0] if isinstance(value, Stretch) else lambda _: value
        each_part(self._axes, [None], lambda k: self._array.__setitem__(self._at(k), formula(k)))


def gathered(t: Tensor, key: Any) -> Stretch:
    """Return ``t[key]``, for a key of one stretch of indices, and integers for the other axes."""
    items = key if type(key) is tuple else (key,)
    position = next(k for k, item in enumerate(items) if isinstance(item, Stretch))
    others = [item for k, item in enumerate(items) if k != position]
    is_simple = all(type(item) is int or indexing.is_traced(item) for item in others)
    indices = items[position]
    if not is_simple or len(items) != t.ndim or indices.ndim != 1 or indices.dtype.kind not in "iu":
        unsupported("indexing in that way")
    return _Gathered(t, items, position)
