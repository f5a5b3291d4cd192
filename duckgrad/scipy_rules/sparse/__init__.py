"""The rules for `scipy.sparse`.

A matrix whose values record is SciPy's own object, with a tensor for its data. Its pattern is a
constant, and never depends on those values.
"""

from duckgrad.scipy_rules.sparse import (
    arithmetic,
    assembly,
    direct,
    eigen,
    exponentials,
    graphs,
    iterative,
    kernels,
)

__all__ = [
    "arithmetic",
    "assembly",
    "direct",
    "eigen",
    "exponentials",
    "graphs",
    "iterative",
    "kernels",
]
