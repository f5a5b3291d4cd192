"""What iterative solvers are given, as functions of arrays: matrices, operators and options."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from duckgrad import twins
from duckgrad.control.derivatives import chunks
from duckgrad.core import regions
from duckgrad.core.graph import Graph
from duckgrad.core.modes import current
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array
from duckgrad.dtypes import DType, Shape, Spec
from duckgrad.levels.tracing import UntraceableError
from duckgrad.primitives.matrix_product import adjoint, chain_matmul
from duckgrad.scipy_rules import callbacks
from duckgrad.scipy_rules.implicit import pulled
from duckgrad.scipy_rules.routines import linear
from duckgrad.scipy_rules.sparse.direct import dense
from duckgrad.scipy_rules.sparse.matrices import DECLINED, called, entries, operand, overrides, part
from duckgrad.scipy_rules.sparse.systems import Apply, applying
from duckgrad.scipy_rules.table import refuse
from duckgrad.transforms.reverse import stop_gradient
from duckgrad.twins.exposure import any_followed
from duckgrad.twins.sessions import watching
from duckgrad.twins.steps import Keywords

#: The parameters of solvers that take a matrix or an operator.
_OPERATORS = ("A", "M", "M1", "M2", "Minv", "OPinv")


@dataclass(frozen=True)
class Operator:
    """A linear map as a function of some arrays. `plain` makes what SciPy takes, of ndarrays."""

    apply: Apply
    plain: Callable[..., Any]


def _of_dense(arrays: Sequence[Array], x: Array, is_adjoint: bool) -> Array:
    return chain_matmul(adjoint(arrays[0]) if is_adjoint else arrays[0], x[:, None])[:, 0]


def _of_graph(graph: Graph, shape: Shape, dtype: DType) -> Operator:
    """Return the operator whose product with a vector is the output of `graph`."""
    is_compiled, domain = current().trace is not None, Spec(shape[1:], dtype)

    def apply(arrays: Sequence[Array], x: Array, is_adjoint: bool) -> Array:
        def product(x: Array) -> Array:
            (out,) = callbacks.applied(graph, x, *arrays)
            return out.astype(dtype)

        if not is_adjoint:
            return product(x)
        return pulled(product, [regions.zeros(domain, x)], [True], x)[0]

    def plain(*arrays: Array) -> Any:
        forward = callbacks.on_ndarrays(graph, arrays, is_compiled)
        return linalg.LinearOperator(
            shape, forward, lambda g: np.array(apply(arrays, np.ravel(g), True)), dtype=dtype
        )

    return Operator(apply, plain)


def _of_opaque(solver: str, given: Any, dtype: DType, reason: str) -> Operator:
    """Return an operator whose code cannot be traced. It must be a constant."""
    if not callbacks.is_eager():
        callbacks.needs_eager(f"a LinearOperator cannot be traced: {reason}")
    if any_followed((called(given, "matvec", np.ones(given.shape[1], dtype)),)):
        refuse(solver, f"a LinearOperator that records and cannot be traced, as {reason}")

    def apply(arrays: Sequence[Array], x: Array, is_adjoint: bool) -> Array:
        there, back = (given.rmatvec, given.matvec) if is_adjoint else (given.matvec, given.rmatvec)
        return linear("matvec", there, back, x, x)

    return Operator(apply, lambda: given)


def _operator(solver: str, given: Any, dtype: DType) -> tuple[Operator, Sequence[Array]]:
    """Return a matrix or an operator, as one that acts on vectors of `dtype`, with its arrays."""
    if sparse.issparse(given):
        pattern, values = entries(given)
        return Operator(applying(pattern), lambda v: pattern.filled(v).tocsr()), [values]
    if isinstance(given, Tensor | np.ndarray):
        return Operator(_of_dense, lambda matrix: matrix), [np.atleast_2d(dense(given))]
    given = twins.call(linalg.aslinearoperator, given)
    try:
        call = callbacks.Call(given.matvec)
        graph, closure = callbacks.captured(call, np.ones(given.shape[1], dtype))
    except UntraceableError as error:
        return _of_opaque(solver, given, dtype, str(error)), []
    return _of_graph(graph, given.shape, dtype), closure


@overrides(getattr(type(linalg.aslinearoperator(np.eye(1))), "_adjoint", None))
def _adjoint(given: Any) -> Any:
    """SciPy keeps the adjoint of a matrix in its operator, where a trace may not write."""
    if watching() is None:
        return DECLINED
    return twins.call(linalg.aslinearoperator, called(part(part(given, "A"), "T"), "conj"))


class Arguments:
    """The arguments of a solver, parted into constants and the arrays that `parted` returns."""

    def __init__(self) -> None:
        self.constants: Keywords = {}
        self.operators: dict[str, Operator] = {}
        self._counts: dict[str, int] = {}

    def share(self, name: str, arrays: Sequence[Array]) -> Sequence[Array]:
        """Return those of all the arrays that belong to one argument."""
        return chunks(arrays, *self._counts.values())[list(self._counts).index(name)]

    def applying(self, name: str) -> Apply:
        """Return the product with one operator, as a function of all the arrays."""
        apply = self.operators[name].apply
        return lambda arrays, x, is_adjoint: apply(self.share(name, arrays), x, is_adjoint)

    def plain(self, arrays: Sequence[Array]) -> Keywords:
        """Return the arguments for SciPy, given the arrays as ndarrays."""
        found = dict(self.constants)
        for name, held in zip(self._counts, chunks(arrays, *self._counts.values())):
            is_operator = name in self.operators
            found[name] = self.operators[name].plain(*held) if is_operator else held[0].copy()[()]
        return found

    def parted(
        self, solver: str, given: Keywords, dtype: DType, varying: Sequence[str]
    ) -> list[Array]:
        """Take in the arguments, and return their arrays. Only the `varying` keep derivatives."""
        arrays: list[Array] = []
        for name, value in given.items():
            if name in _OPERATORS and value is not None:
                self.operators[name], held = _operator(solver, value, dtype)
            elif isinstance(value, Tensor | np.ndarray) or any_followed((value,)):
                held = [dense(value)]
            else:
                self.constants[name] = operand(value)
                continue
            self._counts[name] = len(held)
            arrays += held if name in varying else map(stop_gradient, held)
        return arrays
