"""The compiled routines of `scipy.sparse.csgraph`, which have no derivative."""

from __future__ import annotations

from typing import Any

from scipy import sparse
from scipy.sparse import csgraph

from duckgrad.dispatch.operands import as_tensor
from duckgrad.errors import GradientLostError, user_line
from duckgrad.scipy_rules.sparse.matrices import entries, operand, records
from duckgrad.twins.calls import rule_for
from duckgrad.twins.sessions import watching
from duckgrad.twins.steps import Args, Keywords


@rule_for(*(getattr(csgraph, name) for name in csgraph.__all__ if name != "laplacian"))
def _search(routine: Any, args: Args, kwargs: Keywords) -> None:
    """Even a search of the pattern is refused: it would take a zero that records for an edge."""
    name = f"scipy.sparse.csgraph.{routine.__name__}"
    for graph in filter(records, (*args, *kwargs.values())):
        is_sparse = sparse.issparse(graph)
        if as_tensor(entries(graph)[1] if is_sparse else operand(graph)).requires_grad:
            raise GradientLostError(
                f"{name} has no derivative, and was given weights that have a gradient "
                f"({user_line()}). Make its graph from duckgrad.stop_gradient(weights), and sum "
                "the weights along the paths that it finds."
            )
        if is_sparse and (journal := watching()) is not None:
            journal.refuse(f"it calls {name} on a matrix that it computes")
