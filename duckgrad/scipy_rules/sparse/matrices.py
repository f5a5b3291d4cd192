"""Reading SciPy's sparse matrices as a twin would, so that a trace learns what it depends on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from duckgrad import twins
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch import conversions
from duckgrad.dtypes import Shape, is_inexact
from duckgrad.scipy_rules.sparse.patterns import Indices, Matrix, Pattern, expanded, taken
from duckgrad.twins import attributes, exposure, promotion
from duckgrad.twins.calls import rule_for
from duckgrad.twins.exposure import any_followed
from duckgrad.twins.sessions import note_conversion, watching
from duckgrad.twins.steps import Args, Keywords, Step, done, run

F = TypeVar("F", bound=Callable[..., Any])

FORMATS = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
#: What an override returns to let SciPy's own code run.
DECLINED: Any = object()


def overrides(*callees: object) -> Callable[[F], F]:
    """Register a function that a twin calls first, and whose result stands unless `DECLINED`.

    A callee that this release of SciPy lacks is given as None.
    """

    def register(function: F) -> F:
        @rule_for(*{id(callee): callee for callee in callees if callee is not None}.values())
        def rule(callee: object, args: Args, kwargs: Keywords) -> Step | None:
            if (found := function(*args, **kwargs)) is DECLINED:
                return None
            note_conversion()
            return done(found)

        return function

    return register


def methods(name: str, *formats: str) -> list[object]:
    """Return the method of this name in each of some formats, or else in all."""
    return [getattr(getattr(sparse, f"{each}_array"), name, None) for each in formats or FORMATS]


def part(thing: object, name: str) -> Any:
    """Return an attribute, and report that it is read."""
    return run(*attributes.get_attribute(thing, name))


def called(thing: object, name: str, *args: object, **kwargs: object) -> Any:
    """Call a method through its twin."""
    return twins.call(part(thing, name), *args, **kwargs)


def fixed(array: Array) -> NDArray[Any]:
    """Return the present elements of an array as constants. A trace is guarded on them."""
    found = exposure.exposed(array)
    return conversions.elements(found).copy() if type(found) is Tensor else np.asarray(found)


def operand(array: Array) -> Array:
    """Return an array to compute with beside a tensor, so that `jit` sees later edits of it."""
    return exposure.exposed(array, True)


def is_varying(array: object) -> bool:
    """Whether this is an array or a number of floats that a transform or a trace follows."""
    is_array = type(array) is Tensor or isinstance(array, np.ndarray)
    return is_array and is_inexact(array.dtype) and any_followed((array,))  # type: ignore[attr-defined]


def records(a: object) -> bool:
    """Whether `a` is a sparse matrix or a dense array whose values are followed."""
    if not sparse.issparse(a):
        return any_followed((a,))
    if (form := a.format) == "dok":  # type: ignore[attr-defined]
        return any_followed(exposure.exposed(part(a, "_dict")).values())
    if form == "lil":
        return any_followed(watched_lists(part(a, "data")))
    return is_varying(part(a, "data"))


def watched_lists(lists: NDArray[np.object_]) -> NDArray[np.object_]:
    """Report that all the rows of a LIL matrix are read, and return them."""
    if (journal := watching()) is not None and journal.is_outside(lists):
        promotion.operand(lists, False)
        for row in lists:
            journal.read_whole(row)
    return lists


class Layout(Pattern):
    """A pattern with the index arrays that it was made from, and each entry's place in the data."""

    def __init__(self, form: str, shape: Shape, stored: Shape, arrays: list[Indices]) -> None:
        self.arrays = arrays = [array.copy() for array in arrays]
        self.positions: Indices | None = None  # None if the data are the entries in order
        if form == "coo":
            rows, cols = [np.zeros_like(arrays[0]), *arrays][-2:]
        elif form == "dia":
            cols = np.arange(stored[1])
            rows = cols - arrays[0][:, None]
            self.positions = np.flatnonzero((rows >= 0) & (rows < shape[0]) & (cols < shape[1]))
            rows, cols = rows.ravel()[self.positions], self.positions % max(stored[1], 1)
        else:
            rows, cols = expanded(arrays[0]), arrays[1][: arrays[0][-1]]
            if form == "bsr":
                down, across = np.indices(stored[1:]).reshape(2, -1)
                rows = (rows[:, None] * stored[1] + down).ravel()
                cols = (cols[:, None] * np.int64(stored[2]) + across).ravel()
            if stored != rows.shape:
                self.positions = np.arange(len(rows))
        super().__init__(shape, *((cols, rows) if form == "csc" else (rows, cols)))


#: The layouts that are in use, so that a loop over one matrix does its index work once.
_LAYOUTS: WeakValueDictionary[object, Layout] = WeakValueDictionary()


def entries(a: Matrix) -> tuple[Pattern, Array]:
    """Return the pattern of a matrix, and its values in that order. A vector is one row."""
    if a.format in ("lil", "dok"):
        a = called(a, "tocsr")
    names = ("offsets",) if a.format == "dia" else ("indptr", "indices")
    held = part(a, "coords") if a.format == "coo" else [part(a, name) for name in names]
    arrays, data = list(map(fixed, held)), operand(part(a, "data"))
    form = a.format, (1, *part(a, "shape"))[-2:], data.shape
    layout = _LAYOUTS.get(key := (*form, *map(id, held)))
    if layout is None or not all(map(np.array_equal, arrays, layout.arrays)):
        layout = _LAYOUTS[key] = Layout(*form, arrays)
    return layout, data if layout.positions is None else taken(data, layout.positions)


def compressed(kind: type, shape: Shape, data: Array, indices: Indices, indptr: Indices) -> Matrix:
    """Return a CSR or CSC matrix of this class, given a sorted pattern with no repeats."""
    made = kind((np.empty(len(indices), data.dtype), indices, indptr), shape=shape)
    made.has_canonical_format = True
    twins.call(setattr, made, "data", data)
    return made


def kind_of(a: Matrix, form: str) -> Any:
    """Return the class of a format: an array's or a matrix's, as `a` is."""
    return getattr(sparse, f"{form}_{'array' if isinstance(a, sparse.sparray) else 'matrix'}")
