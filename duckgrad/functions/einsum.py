"""Einstein summation, as views, sums and matrix products of pairs of operands."""

import math
import operator
import re
import string
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from duckgrad.core import views
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import Shape, supported
from duckgrad.functions.products import matmul, shaped
from duckgrad.geometry import Geometry

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_ELLIPSIS = 0x100  # the axes of an ellipsis are labelled by the characters from here on


class _Term(NamedTuple):
    """A tensor, with a different label for each of its axes."""

    tensor: Array
    labels: str


def _spelled(sublist: Sequence[Any]) -> str:
    if not all(k is ... or 0 <= operator.index(k) < len(_LETTERS) for k in sublist):
        raise ValueError(f"einsum: a subscript in {sublist} is outside the range [0, 52)")
    return "".join("..." if k is ... else _LETTERS[k] for k in sublist)


def _arguments(operands: Sequence[Any]) -> tuple[str, list[Tensor]]:
    """The subscripts and the tensors, from either form of the call."""
    if len(operands) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), [as_tensor(x) for x in operands[1:]]
    subscripts = ",".join(map(_spelled, operands[1::2]))
    if len(operands) % 2:
        subscripts += "->" + _spelled(operands[-1])
    return subscripts, [as_tensor(x) for x in operands[:-1:2]]


def _expanded(term: str, rank: int) -> str:
    """The labels of a term whose ellipsis, if it has one, spans `rank` axes."""
    if not _TERM.fullmatch(term):
        raise ValueError(f"einsum: the subscripts {term!r} must be letters, with at most one '...'")
    return term.replace("...", "".join(chr(_ELLIPSIS + k) for k in reversed(range(rank))))


@lru_cache(1024)
def _parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, dict[str, int]]:
    """The labels of each operand and of the result, and the length of each label."""
    left, arrow, right = subscripts.partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise ValueError(f"einsum: {subscripts!r} has {len(terms)} operands, not {len(shapes)}")
    inputs = [_expanded(term, len(shape) + 3 - len(term)) for term, shape in zip(terms, shapes)]
    sizes: dict[str, int] = {}
    for term, labels, shape in zip(terms, inputs, shapes):
        own = dict(zip(labels, shape))
        if tuple(own.get(label) for label in labels) != shape:
            raise ValueError(f"einsum: the subscripts {term!r} do not fit the shape {shape}")
        for label, n in own.items():
            if sizes.get(label, 1) == 1:
                sizes[label] = n
            elif n not in (1, sizes[label]):
                raise ValueError(f"einsum: the shapes {shapes} do not broadcast in {subscripts!r}")
    if not arrow:
        once = [k for k, n in Counter(left).items() if n == 1 and k in sizes]
        right = "..." + "".join(sorted(once))
    output = _expanded(right, sum(label not in _LETTERS for label in sizes))
    if len(sizes.keys() & set(output)) != len(output):
        raise ValueError(f"einsum: each subscript of {right!r} must be once there, and in an input")
    return inputs, output, sizes


def _stand_ins(shapes: Sequence[Shape]) -> list[Any]:
    return [np.broadcast_to(0.0, shape) for shape in shapes]


@lru_cache(1024)
def _path(subscripts: str, shapes: tuple[Shape, ...], optimize: Any) -> list[tuple[int, ...]]:
    """The positions of the operands of each step, whose result joins the end of the list."""
    if optimize is False or optimize is None:
        if len(shapes) < 3:
            return [tuple(range(len(shapes)))]
        optimize = ("greedy", sys.maxsize)  # pairs in the order given could fill the memory
    elif isinstance(optimize, tuple):
        optimize = list(optimize)
    return np.einsum_path(subscripts, *_stand_ins(shapes), optimize=optimize)[0][1:]


def _distinct(t: Tensor, labels: str, sizes: dict[str, int]) -> _Term:
    """A view with the diagonal of each repeated label, and without the axes that broadcast."""
    geometry = views.geometry_of(t)
    strides: dict[str, int] = {}
    for label, n, stride in zip(labels, geometry.shape, geometry.strides):
        if n == sizes[label]:
            strides[label] = strides.get(label, 0) + stride
    if len(strides) < len(labels):
        shape = tuple(sizes[label] for label in strides)
        t = views.restride(t, Geometry(shape, tuple(strides.values()), geometry.offset))
    return _Term(t, "".join(strides))


def _summed(term: _Term, needed: Collection[str]) -> _Term:
    t, labels = term
    if not (axes := tuple(k for k, label in enumerate(labels) if label not in needed)):
        return term
    return _Term(np.sum(t, axes, t.dtype), "".join(k for k in labels if k in needed))


def _grouped(term: _Term, groups: Sequence[str]) -> Array:
    """The tensor with one axis for each group of labels. Labels that it lacks have length one."""
    t, labels = term
    sizes = dict(zip(labels, t.shape))
    t = t.transpose([labels.index(k) for k in "".join(groups) if k in sizes])
    return views.reshape(t, tuple(math.prod(sizes.get(k, 1) for k in group) for group in groups))


def _contracted(a: _Term, b: _Term, needed: set[str], sizes: dict[str, int]) -> _Term:
    a, b = _summed(a, needed | set(b.labels)), _summed(b, needed | set(a.labels))
    stack = "".join(k for k in a.labels if k in b.labels and k in needed)
    depth = "".join(k for k in a.labels if k not in needed)
    rows = "".join(k for k in a.labels if k not in b.labels)
    columns = "".join(k for k in b.labels if k not in a.labels)
    if not depth or (stack and not rows and not columns):  # nothing for BLAS, and these fuse
        labels = a.labels + columns
        return _summed(_Term(_grouped(a, labels) * _grouped(b, labels), labels), needed)
    out = matmul(_grouped(a, [*stack, rows, depth]), _grouped(b, [*stack, depth, columns]))
    labels = stack + rows + columns
    return _Term(shaped(out, tuple(sizes[k] for k in labels)), labels)


def _hashable(optimize: Any) -> Any:
    return tuple(map(_hashable, optimize)) if isinstance(optimize, list | tuple) else optimize


@composite(np.einsum, direct=False)
def einsum(
    *operands: Any,
    out: None = None,
    optimize: Any = False,
    dtype: Any = None,
    order: str | None = "K",
    casting: Any = "safe",
) -> Array:
    subscripts, tensors = _arguments(operands)
    shapes = tuple(t.shape for t in tensors)
    inputs, output, sizes = _parse(subscripts, shapes)
    if not optimize and any(k not in _LETTERS and k not in output for k in sizes):
        raise ValueError(f"einsum: the output of {subscripts!r} needs a '...' for the extra axes")
    if len(tensors) == 1 and len(output) == len(sizes):  # a view, whatever the keywords
        dtype, order = None, "K"
    dtype = np.result_type(*{t.dtype for t in tensors}) if dtype is None else supported(dtype)
    for t in tensors:
        if not np.can_cast(t.dtype, dtype, casting):
            raise TypeError(f"einsum cannot cast {t.dtype} to {dtype} by the rule {casting!r}")
    terms = [_distinct(as_tensor(t, dtype), labels, sizes) for t, labels in zip(tensors, inputs)]
    for step in _path(subscripts, shapes, _hashable(optimize)):
        result, *rest = (terms[k] for k in step)
        terms = [term for k, term in enumerate(terms) if k not in step]
        while rest:
            other = rest.pop(0)
            needed = set(output).union(*(term.labels for term in (*terms, *rest)))
            result = _contracted(result, other, needed, sizes)
        terms.append(result)
    ((t, labels),) = (_summed(term, output) for term in terms)
    t = t.transpose([labels.index(k) for k in output]) if output else t[()]
    if order in ("A", "a"):
        order = "F" if all(views.geometry_of(x.T).is_contiguous for x in tensors) else "C"
    return t if order in ("K", "k", None) or not output else t.copy(order)


@composite(np.einsum_path, direct=False)
def einsum_path(*operands: Any, optimize: Any = "greedy") -> Any:
    subscripts, tensors = _arguments(operands)
    return np.einsum_path(subscripts, *_stand_ins([t.shape for t in tensors]), optimize=optimize)
