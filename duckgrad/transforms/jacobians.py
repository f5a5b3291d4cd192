"""Matrices of derivatives: `jacobian`, `hessian` and `hvp`."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from duckgrad import locks
from duckgrad.core import devices, tensor, trees, views
from duckgrad.core.trees import Tree
from duckgrad.core.values import Array, Value
from duckgrad.dispatch import leaves, operands
from duckgrad.dtypes import Shaped
from duckgrad.errors import missing_extra
from duckgrad.system import memory
from duckgrad.transforms import boundary
from duckgrad.transforms.batching import vmap
from duckgrad.transforms.forward import jvp, push
from duckgrad.transforms.reverse import Recording, chosen, grad
from duckgrad.transforms.wrappers import P, Transformed

#: Directions are batched until the largest intermediate array would pass this many elements.
BATCH_ELEMENTS = 1 << 23


def _check_size(inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
    """Raise if a dense Jacobian cannot fit in memory, where it lies twice while it is joined."""
    rows, columns = (sum(math.prod(v.shape) for v in values) for values in (outputs, inputs))
    size = rows * sum(math.prod(v.shape) * v.dtype.itemsize for v in inputs)
    if 2 * size > memory():
        raise MemoryError(
            f"A dense derivative of {rows:,} by {columns:,} elements takes {size / 2**30:,.0f} "
            f"GiB, and twice that to make, but this machine has {memory() / 2**30:,.0f}. Pass "
            "sparse=True to jacobian or hessian, or take products with it by jvp, vjp or hvp."
        )


def _matrices(
    linear: Callable[..., list[Array]], domain: Sequence[Value], chunk: int
) -> list[list[Array]]:
    """Apply a linear map to every unit vector of `domain`, `chunk` of them at a time.

    Item ``[i][j]`` of the answer stacks result ``j`` of the map for each element of argument ``i``.
    """
    starts = [0, *itertools.accumulate(math.prod(value.shape) for value in domain)]

    def images(first: int) -> list[Array]:
        """Apply the map to one chunk of unit vectors, starting at number `first`."""
        count, units = min(chunk, starts[-1] - first), []
        for value, (start, stop) in zip(domain, itertools.pairwise(starts)):
            unit = np.eye(count, stop - start, first - start, value.dtype)
            unit = devices.beside(unit.reshape(count, *value.shape), tensor.expose(value))
            units.append(operands.as_tensor(unit))
        if count == 1:
            return [image[None] for image in linear(*(unit[0] for unit in units))]
        found: list[Array] = vmap(linear)(*units)
        return found

    chunks = [images(first) for first in range(0, max(starts[-1], 1), chunk)]
    stacks = [np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in zip(*chunks)]
    return [[stack[start:stop] for stack in stacks] for start, stop in itertools.pairwise(starts)]


def needs_forward(
    inputs: Sequence[Shaped], outputs: Sequence[Shaped], holomorphic: bool
) -> bool | None:
    """Say whether the mode must be forward or must be reverse, or return None if either will do.

    Complex values leave no choice of mode, since real directions span only a real space.
    """
    complex_in, complex_out = (any(v.dtype.kind == "c" for v in vs) for vs in (inputs, outputs))
    if complex_in and complex_out and not holomorphic:
        raise TypeError(
            "A complex function of complex arguments has a Jacobian only if it is holomorphic. "
            "Pass holomorphic=True, or work with real and imaginary parts."
        )
    return complex_out if complex_in or complex_out else None


def _goes_forward(inputs: Sequence[Value], outputs: Sequence[Value], holomorphic: bool) -> bool:
    """Whether to use forward mode, which is so if the inputs have fewer elements."""
    if (needed := needs_forward(inputs, outputs, holomorphic)) is not None:
        return needed
    return sum(math.prod(v.shape) for v in inputs) < sum(math.prod(v.shape) for v in outputs)


def _jacobian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    holomorphic: bool,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Make one call of the function that `jacobian` returns."""
    partial, primals = chosen(fun, argnums, args, kwargs)
    recording = Recording(partial, primals, has_aux, "jacobian")
    recording.check_results()
    inputs, outputs = recording.inputs, recording.values
    _check_size(inputs, outputs)
    chunk = max(1, BATCH_ELEMENTS // recording.widest())

    def forward(*tangents: Array) -> list[Array]:
        def flat(*given: Any) -> Any:
            result = partial(*trees.unflatten(recording.in_structure, given))
            return result[0] if has_aux else result

        # The function may have written to an array that is also its argument.
        given = list(map(boundary.in_place_of, recording.given, inputs))
        return [tensor.wrap(tangent) for tangent in push(flat, given, tangents).tangents]

    def backward(*cotangents: Array) -> list[Array]:
        seeds = [tensor.expose(operands.kept(g)) for g in cotangents]
        return list(map(tensor.wrap, recording.pull(seeds)))

    if not inputs or not outputs:
        blocks: list[Sequence[Array]] = [[] for _ in outputs]
    elif _goes_forward(inputs, outputs, holomorphic):
        by_input = _matrices(forward, inputs, chunk)
        blocks = [[np.moveaxis(block, 0, -1) for block in row] for row in zip(*by_input)]
    else:
        blocks = list(_matrices(backward, outputs, chunk))
    recording.check_slopes(list(map(operands.kept, column)) for column in zip(*blocks))

    deliver, rows = boundary.deliverer(recording.given), []
    for out, row in zip(outputs, blocks):
        found = []
        for value, block in zip(inputs, row):
            dtype = np.result_type(value.dtype, 1j) if out.dtype.kind == "c" else value.dtype
            block = operands.as_tensor(np.reshape(block, (*out.shape, *value.shape)), dtype)
            found.append(deliver(leaves.report_if_not_finite(views.keep(block), "Jacobian")))
        nested = trees.unflatten(recording.in_structure, found)
        rows.append(nested[0] if isinstance(argnums, int | np.integer) else nested)
    result = trees.unflatten(recording.out_structure, rows)
    return (result, recording.aux(deliver)) if has_aux else result


def jacobian(
    fun: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    sparse: bool = False,
) -> Callable[P, Any]:
    """Return a function that gives the Jacobian of `fun` by the arguments in `argnums`.

    That is the derivative of each element of the result by each element of those arguments. It is
    nested like the result, and within that like the arguments. Each array has the shape
    ``(*result.shape, *argument.shape)`` and, like a gradient, the argument's precision. Forward
    mode is used if there are fewer elements in the arguments than in the result, and `fun` is then
    called more than once. A complex function of complex arguments needs the promise that it is
    `holomorphic`.

    >>> dg.jacobian(lambda x: x[0] * x)(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])

    With `sparse`, each array is a SciPy CSR array of shape ``(result.size, argument.size)``. Its
    pattern is found from the program, and the function is compiled as by `jit`.

    >>> dg.jacobian(lambda x: np.diff(x**2), sparse=True)(np.arange(1000.0)).nnz
    1998
    """
    if not sparse:
        return Transformed(_jacobian, fun, argnums, has_aux, holomorphic)
    try:
        locks.imported("scipy.sparse")
    except ImportError:
        raise ImportError(missing_extra("A sparse derivative", "SciPy", "demo")) from None
    made = locks.imported("duckgrad.sparsity.jacobians").SparseJacobian
    return cast("Callable[..., Any]", made(fun, argnums, has_aux, holomorphic))


def hessian(
    fun: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    sparse: bool = False,
) -> Callable[P, Any]:
    """Return a function that gives the second derivatives: the `jacobian` of the `jacobian`.

    With `sparse`, that of a scalar is a square SciPy CSR array, as for `jacobian`.

    >>> dg.hessian(lambda x: x[0] ** 2 * x[1])(np.array([2.0, 3.0]))
    array([[6., 4.],
           [4., 0.]])
    """
    options = argnums, has_aux, holomorphic
    return jacobian(jacobian(fun, *options), *options, sparse=sparse)


def _hvp(fun: Callable[..., Any], x: Tree, v: Tree, /, *args: Any, **kwargs: Any) -> Any:
    """Make one call of the function that `hvp` returns."""
    return jvp(lambda y: grad(fun)(y, *args, **kwargs), (x,), (v,))[1]


def hvp(fun: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function of ``(x, v, *args)`` that gives the Hessian of `fun` by `x`, times `v`.

    `fun` is called as ``fun(x, *args)``. The product costs a few gradients and forms no matrix.
    `scipy.optimize.minimize` takes the function as `hessp`.

    >>> dg.hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([1.0, 10.0]))
    array([  6., 120.])
    """
    return Transformed(_hvp, fun)
