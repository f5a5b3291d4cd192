"""The commonest calls on small float arrays, recorded without the general machinery.

For an array of a few elements the bookkeeping is the whole cost. A shortcut gives what dispatch
gives, or None if the call needs more than it does: a cast, a nested level, a device, a mode, or a
large array.
"""

from collections.abc import Callable

from duckgrad.core.tensor import Tensor
from duckgrad.dispatch.shortcuts.arithmetic import binary, call, unary
from duckgrad.dispatch.shortcuts.items import in_place, item, set_item

__all__ = ["FUNCTIONS", "binary", "call", "in_place", "item", "set_item", "unary"]

#: The shortcuts of NumPy's functions, under the keys of `overrides.FUNCTIONS`. Each takes any
#: arguments at all.
FUNCTIONS: dict[object, Callable[..., Tensor | None]] = {}
