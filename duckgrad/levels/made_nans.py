"""Following, on a tape, the NaNs that a function makes out of numbers, until it skips them.

NumPy says when it has made one, so there is nothing to do until then. For traced values, see
`duckgrad.levels.origins`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from duckgrad.core.elementwise import Elementwise, select
from duckgrad.core.masks import either, may_hold
from duckgrad.core.nodes import Nans, Node, oldest_first
from duckgrad.core.tensor import expose, wrap
from duckgrad.core.values import Array, Box, Value, detached, payload
from duckgrad.core.watches import Watch
from duckgrad.dtypes import is_inexact
from duckgrad.levels.origins import REPLACING, made_in
from duckgrad.levels.tracing import Tracer, running

#: Compiled code does not ask whether a larger array is all NaN, since that would slow it.
MOST_SEARCHED = 4096
#: The primitives with which NaNs are found or taken out.
MASKING = REPLACING | {"isnan", "isfinite"}


def _nans(value: Value) -> Array:
    return is_inexact(value.dtype) and np.isnan(expose(detached(value)))


def follow(node: Node, args: Sequence[Value], out: Value, has_erred: bool) -> bool:
    """Note the made NaNs in the result of a new node, and return whether it has any.

    `has_erred` says that NumPy may have made one in this very call.
    """
    made = [p.nans.made if p and p.nans else False for p in node.parents or ()]
    inherits = any(mask is not False for mask in made)
    if not (has_erred or inherits) or isinstance(payload(out), Box):
        return False
    if node.primitive is select:
        found = inherits and np.where(expose(args[0]), *made[1:])
    elif isinstance(node.primitive, Elementwise):
        pairs = zip(map(_nans, args), made)
        gaps = either(nans if mask is False else nans & ~mask for nans, mask in pairs)
        found = _nans(out) & np.logical_not(gaps)
    else:
        found = (inherits or not any(may_hold(_nans(arg)) for arg in args)) and _nans(out)
    if has_any := may_hold(found):
        node.nans = Nans(found)
    return has_any


def _made_quietly(node: Node) -> bool:
    """Whether a special function has made a NaN in `node`. SciPy does not tell NumPy of that."""
    if node.primitive is None or not node.primitive.name.startswith("special."):
        return False
    args: list[Array] = [payload(x) if isinstance(x, Box) else x for x in node.saved]
    if not all(isinstance(x, np.ndarray | np.generic) for x in args):
        return False
    with np.errstate(all="ignore"):
        return bool(np.any(np.isnan(node.primitive.value(*args)) & ~either(map(np.isnan, args))))


def note_search(watch: Watch, node: Node, value: Value) -> None:
    """Note that a `MASKING` primitive is applied to `value`, which is the result of `node`."""
    bottom, watch.has_masked = payload(value), True
    if 0 in bottom.shape:
        return
    if type(bottom) is Tracer and bottom.level is running() and node.nans is None:
        made, nans = made_in(bottom, False), np.isnan(wrap(Tracer(bottom.level, bottom.var)))
        void = np.True_ if nans.size > MOST_SEARCHED else np.all(nans)
        node.nans = Nans(False, made, void)
        watch.is_suspicious = True
    elif not isinstance(bottom, Box):
        first, made = bottom.flat[0], node.nans.made if node.nans else False
        step = bottom.size // 61 + 1
        is_void = bool(first != first and np.isnan(bottom.flat[::step]).all())
        is_void = is_void and bool(np.isnan(bottom).all())
        if is_void and made is False and any(map(_made_quietly, oldest_first([node]))):
            made = np.True_
        if is_void or made is not False:
            node.nans, watch.is_suspicious = Nans(made, made is not False, is_void), True
