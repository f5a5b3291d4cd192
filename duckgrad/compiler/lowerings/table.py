"""The one table that says how each primitive compiles."""

import numpy as np

from duckgrad.compiler import history
from duckgrad.compiler.lowerings import (
    checks,
    folds,
    maps,
    moves,
    rows,
    running,
    searches,
    subgraphs,
)
from duckgrad.compiler.lowerings.base import Lowering
from duckgrad.control import loops
from duckgrad.core import elementwise, graph, host, regions, transfers, windows
from duckgrad.core.primitive import Primitive
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.primitives import joins, matrix_product, reductions, sorting, ufuncs

LOWERINGS: dict[Primitive, Lowering] = {
    # Elementwise primitives that need more than `maps.Map`
    elementwise.cast: maps.Cast(),
    elementwise.select: maps.Select(),
    ufuncs.conjugate: maps.Map(),
    elementwise.times: maps.Times(),
    elementwise.over: maps.Over(),
    UFUNCS[np.add]: maps.Additive(),
    UFUNCS[np.subtract]: maps.Additive(),
    UFUNCS[np.negative]: maps.Additive(),
    UFUNCS[np.multiply]: maps.Multiply(),
    UFUNCS[np.power]: maps.Power(),
    **{root.squared: maps.SquaredRoot() for root in UFUNCS.values() if root.squared is not None},
    regions.wrap_index: maps.WrapIndex(),
    # Moving elements
    elementwise.no_derivative: moves.Identity(),
    regions.copy: moves.Identity(),
    regions.view: moves.View(),
    regions.pick: moves.Pick(),
    regions.gather: rows.Gather(),
    rows.gather_rows: rows.GatherRows(),
    regions.update: moves.Update(),
    regions.scatter: rows.Scatter(),
    rows.scatter_rows: rows.ScatterRows(),
    windows.read: moves.ReadWindow(),
    windows.write: moves.WriteWindow(),
    sorting.searchsorted: searches.SearchSorted(),
    joins.concatenate: moves.Concatenate(),
    transfers.transfer: moves.Transfer(),
    # Combining elements
    reductions.total: folds.Sum(),
    reductions.product: folds.Reduction("multiply"),
    reductions.greatest: folds.Reduction("maximum"),
    reductions.least: folds.Reduction("minimum"),
    matrix_product.matmul: folds.MatrixProduct(),
    reductions.argmax: running.ExtremeIndex("maximum"),
    reductions.argmin: running.ExtremeIndex("minimum"),
    reductions.cumsum: running.Cumulative("add"),
    reductions.cumprod: running.Cumulative("multiply"),
    reductions.recur: running.Recurrence(),
    # Checks
    graph.guard: checks.Guard(),
    host.alert: checks.Alert(),
    checks.assume: checks.Assume(),
    # Graphs within graphs
    graph.part: subgraphs.Part(),
    **dict.fromkeys((loops.scan, history.record, history.rewind), subgraphs.Repeated()),
    history.snapshot: subgraphs.Snapshot(),
}

_MAP, _OPAQUE = maps.Map(), Lowering()


def lowering_of(primitive: Primitive) -> Lowering:
    """Return how `primitive` compiles. One with no entry is a map if elementwise, else opaque."""
    if (found := LOWERINGS.get(primitive)) is not None:
        return found
    return _MAP if isinstance(primitive, elementwise.Elementwise) else _OPAQUE
