"""Matrix and vector products."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from duckgrad import floating
from duckgrad.core.elementwise import conjugated
from duckgrad.core.storage import OWNED
from duckgrad.core.tensor import Tensor, wrap
from duckgrad.core.values import Array, boxes, payload
from duckgrad.core.views import read, reshape
from duckgrad.dispatch import overrides
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dispatch.overrides import composite
from duckgrad.dtypes import Shape, supported
from duckgrad.errors import warn
from duckgrad.levels.tape import Taped
from duckgrad.levels.tracing import is_recording
from duckgrad.primitives import matrix_product


def factors(*operands: Array) -> list[Array]:
    """The operands as tensors of one dtype. In a product, a Python scalar counts as an array."""
    tensors = [as_tensor(operand) for operand in operands]
    if all(t.dtype == tensors[0].dtype for t in tensors):
        return tensors
    dtype = np.result_type(*{t.dtype for t in tensors})
    return [as_tensor(t, dtype) for t in tensors]


def shaped(result: Array, shape: Shape) -> Array:
    """A fresh result in another shape, and a scalar if that has no axes."""
    if result.shape == shape:
        return result
    return reshape(result, shape) if shape else result[(0,) * result.ndim]


def _is_plain(*tensors: Tensor) -> bool:
    """Whether nothing records or watches these tensors, so that they must give NumPy's bits."""
    found = [box for t in tensors for box in boxes(t._cell.value)]
    is_idle = all(isinstance(box, Taped) and not is_recording(box) for box in found)
    return is_idle and overrides.is_eager()


def _matmul(a: Array, b: Array) -> Array:
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if left.shape[-1] != right.shape[-2]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} differ in their core dimension")
    if a.size * right.shape[-1] >= matrix_product.SHARED_PRODUCT and _is_plain(a, b):
        return wrap(floating.run(np.matmul, *(payload(read(t)) for t in (a, b))), OWNED)
    if left.ndim == right.ndim == 2:
        out = matrix_product.matmul(left, right, zero_wins=False)
    else:
        out = matrix_product.stacked(left, right, zero_wins=False)
    return shaped(out, out.shape[:-2] + a.shape[-2:-1] + b.shape[-1:] * (b.ndim > 1))


def _vecdot(a: Array, b: Array) -> Array:
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: shapes {a.shape} and {b.shape} differ in their core dimension")
    a = conjugated(a)
    if a.ndim == 1 or b.ndim == 1:
        return _matmul(a, b) if b.ndim == 1 else _matmul(b, a)
    return np.sum(a * b, -1, a.dtype)


def _matvec(a: Array, b: Array) -> Array:
    return _matmul(a, b[..., None])[..., 0]


def _vecmat(a: Array, b: Array) -> Array:
    return _matmul(conjugated(a)[..., None, :], b)[..., 0, :]


def _generalized(
    ufunc: np.ufunc,
    core: Callable[[Array, Array], Array],
    ranks: tuple[int, int, int],
    a: Array,
    b: Array,
    axes: Any,
    dtype: Any,
    signature: Any,
) -> Array:
    """Run `core` as a ufunc whose operands and result have `ranks` core axes, last or at `axes`."""
    if dtype is not None:
        signature = (None, None, supported(dtype))
    if signature is None:
        a, b = factors(a, b)
    else:
        chosen = ufunc.resolve_dtypes((a.dtype, b.dtype, None), signature=signature)
        a, b = as_tensor(a, chosen[0]), as_tensor(b, chosen[1])
    if a.ndim < ranks[0] or b.ndim < ranks[1]:
        raise ValueError(
            f"{ufunc.__name__}: operands of shapes {a.shape} and {b.shape} do not have enough "
            "dimensions; use * to multiply by a scalar"
        )
    if axes is None:
        return core(a, b)
    if not isinstance(axes, list):
        raise TypeError("axes should be a list, with the core axes of each operand")
    places = [*axes, ()] if len(axes) == 2 and not ranks[2] else axes
    if [np.size(place) for place in places] != list(ranks):
        raise ValueError(f"{ufunc.__name__}: the entries of axes must have the lengths {ranks}")
    last = [range(-rank, 0) for rank in ranks]
    out = core(np.moveaxis(a, places[0], last[0]), np.moveaxis(b, places[1], last[1]))
    return np.moveaxis(out, last[2], places[2]) if ranks[2] else out


@composite(np.matmul, np.linalg.matmul, direct=False)
def matmul(
    x1: Array, x2: Array, /, *, axes: Any = None, dtype: Any = None, signature: Any = None
) -> Array:
    a, b = as_tensor(x1), as_tensor(x2)
    left, right = 1 + (a.ndim > 1), 1 + (b.ndim > 1)
    ranks = (left, right, left + right - 2)
    return _generalized(np.matmul, _matmul, ranks, a, b, axes, dtype, signature)


@composite(np.matvec, direct=False)
def matvec(
    x1: Array, x2: Array, /, *, axes: Any = None, dtype: Any = None, signature: Any = None
) -> Array:
    a, b = as_tensor(x1), as_tensor(x2)
    return _generalized(np.matvec, _matvec, (2, 1, 1), a, b, axes, dtype, signature)


@composite(np.vecmat, direct=False)
def vecmat(
    x1: Array, x2: Array, /, *, axes: Any = None, dtype: Any = None, signature: Any = None
) -> Array:
    a, b = as_tensor(x1), as_tensor(x2)
    return _generalized(np.vecmat, _vecmat, (1, 2, 1), a, b, axes, dtype, signature)


@composite(np.vecdot, np.linalg.vecdot, direct=False)
def vecdot(
    x1: Array,
    x2: Array,
    /,
    *,
    axis: int | None = None,
    axes: Any = None,
    keepdims: bool = False,
    dtype: Any = None,
    signature: Any = None,
) -> Array:
    if axis is not None:
        if axes is not None:
            raise TypeError("cannot specify both 'axis' and 'axes'")
        axes = [axis] * (3 if keepdims else 2)
    elif keepdims and isinstance(axes, list) and len(axes) == 2:
        axes = [*axes, -1]
    core = (lambda a, b: _vecdot(a, b)[..., None]) if keepdims else _vecdot
    a, b = as_tensor(x1), as_tensor(x2)
    return _generalized(np.vecdot, core, (1, 1, int(keepdims)), a, b, axes, dtype, signature)


@composite(np.tensordot, np.linalg.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = factors(a, b)
    if not np.iterable(axes):
        axes = range(-operator.index(axes), 0), range(axes)
    summed_a, summed_b = (
        normalize_axis_tuple(k, x.ndim) for k, x in zip(axes, (a, b), strict=True)
    )
    sizes = [a.shape[k] for k in summed_a]
    if sizes != [b.shape[k] for k in summed_b]:
        raise ValueError(
            f"shapes {a.shape} and {b.shape} not aligned: "
            f"axes {summed_a} and {summed_b} are summed together, but their lengths differ"
        )
    a = np.transpose(a, [*(k for k in range(a.ndim) if k not in summed_a), *summed_a])
    b = np.transpose(b, [*summed_b, *(k for k in range(b.ndim) if k not in summed_b)])
    rows, columns, depth = a.shape[: a.ndim - len(sizes)], b.shape[len(sizes) :], math.prod(sizes)
    out = _matmul(reshape(a, (math.prod(rows), depth)), reshape(b, (depth, math.prod(columns))))
    return reshape(out, rows + columns)


@composite(np.dot)
def dot(a: Array, b: Array, out: None = None) -> Array:
    a, b = factors(a, b)
    if not (a.ndim and b.ndim):
        return a * b
    return _matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@composite(np.inner)
def inner(a: Array, b: Array, /) -> Array:
    a, b = factors(a, b)
    return dot(a, b.mT if a.ndim and b.ndim > 1 else b)


@composite(np.vdot)
def vdot(a: Array, b: Array, /) -> Array:
    return _vecdot(*map(np.ravel, factors(a, b)))


@composite(np.outer)
def outer(a: Array, b: Array, out: None = None) -> Array:
    a, b = factors(a, b)
    return np.ravel(a)[:, None] * np.ravel(b)


@composite(np.linalg.outer)
def _outer_of_vectors(x1: Array, x2: Array, /) -> Array:
    a, b = factors(x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer needs one-dimensional arrays, not shapes {a.shape} and {b.shape}")
    return outer(a, b)


@composite(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = factors(a, b)
    coarse, fine = ((1,) * (max(a.ndim, b.ndim) - x.ndim) + x.shape for x in (a, b))
    a = reshape(a, tuple(size for n in coarse for size in (n, 1)))
    b = reshape(b, tuple(size for n in fine for size in (1, n)))
    return shaped(a * b, tuple(map(operator.mul, coarse, fine)))


@composite(np.cross)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = factors(a, b)
    u, v = list(np.moveaxis(a, axisa, 0)), list(np.moveaxis(b, axisb, 0))
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError(f"cross needs vectors of length 2 or 3, not {len(u)} and {len(v)}")
    if len(u) == 2 or len(v) == 2:
        warn("NumPy has deprecated the cross product of vectors of length 2.", DeprecationWarning)
    z = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return z
    if len(u) == 2:
        x, y = u[1] * v[2], -(u[0] * v[2])
    elif len(v) == 2:
        x, y = -(u[2] * v[1]), u[2] * v[0]
    else:
        x, y = u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2]
    return np.moveaxis(np.stack([x, y, z], -1), -1, normalize_axis_index(axisc, z.ndim + 1))


@composite(np.linalg.cross)
def _cross_in_space(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    a, b = factors(x1, x2)
    if (lengths := (a.shape[axis], b.shape[axis])) != (3, 3):
        raise ValueError(f"cross needs vectors of length 3, not of lengths {lengths}")
    return cross(a, b, axis=axis)


@composite(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Array], *, out: None = None) -> Array:
    chain = [as_tensor(array) for array in arrays]
    if len(chain) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(chain) == 2:
        return dot(chain[0], chain[1])
    first, *middle, last = chain
    if {first.ndim, last.ndim} - {1, 2} or any(matrix.ndim != 2 for matrix in middle):
        raise np.linalg.LinAlgError("multi_dot takes matrices, and a vector at either end")
    sizes = [math.prod(first.shape[:-1]), *map(len, chain[1:]), math.prod(last.shape[1:])]
    # For chain[i:j], the fewest multiplications, and where the last product splits it.
    best = {(i, i + 1): (0, i) for i in range(len(chain))}
    for length in range(2, len(chain) + 1):
        for i, j in enumerate(range(length, len(chain) + 1)):
            best[i, j] = min(
                (best[i, k][0] + best[k, j][0] + sizes[i] * sizes[k] * sizes[j], k)
                for k in range(i + 1, j)
            )

    def product(i: int, j: int) -> Array:
        k = best[i, j][1]
        return chain[i] if j == i + 1 else dot(product(i, k), product(k, j))

    return product(0, len(chain))
