"""Tensors, their storage and views, the levels that transform them, and dispatch.

A `Tensor` is a mutable handle on an immutable *value*. A value is an ndarray, or a `Box` that
wraps another value for one level (a tape, a tangent, a batch, a trace, a device).
"""

# The modules here use one another at call time; loading `tensor` first settles their order.
from duckgrad.core import tensor as tensor
