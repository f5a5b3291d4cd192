"""The table that says, for a primitive, on which elements of its arguments each result depends.

A rule is ``rule(sets, call, *facts of the arguments)``. It gives labels that broadcast to the
result, or a list of them for several results. A primitive with no rule is `dense`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from duckgrad.core import elementwise, regions, transfers, windows
from duckgrad.core.graph import Call
from duckgrad.core.primitive import Primitive
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.primitives import (
    convolutions,
    fourier,
    joins,
    matrix_product,
    reductions,
    solvers,
    sorting,
    ufuncs,
)
from duckgrad.primitives.stacks import Stackwise
from duckgrad.sparsity.facts import Fact, addresses_of
from duckgrad.sparsity.sets import Integers, Labels, Sets, check_entries

Found: TypeAlias = Labels | None
Rule: TypeAlias = Callable[..., Found | list[Found]]
R = TypeVar("R", bound=Rule)

#: By primitive; or by its name, for one that exists only once a part of SciPy has been imported.
RULES: dict[Primitive | str, Rule] = {}
#: The most terms of a product with a constant matrix that are followed one by one.
_MOST_TERMS = 1 << 25


def rule_of(primitive: Primitive) -> Rule:
    """Return the rule of a primitive that has a derivative."""
    if (found := RULES.get(primitive) or RULES.get(primitive.name)) is not None:
        return found
    if isinstance(primitive, elementwise.Elementwise):
        return _map
    return _stackwise if isinstance(primitive, Stackwise) else dense


def _rule_for(*primitives: Primitive | str) -> Callable[[R], R]:
    def register(rule: R) -> R:
        RULES.update(dict.fromkeys(primitives, rule))
        return rule

    return register


def dense(sets: Sets, call: Call, *args: Fact) -> Found:
    """Every element of every result depends on all that any argument does."""
    return sets.union(sets.reduced(arg.labels) for arg in args if arg.labels is not None)


# Element by element


def _map(sets: Sets, call: Call, *args: Fact) -> Found:
    assert isinstance(call.primitive, elementwise.Elementwise)
    slopes = call.primitive.partials
    return sets.union(arg.labels for k, arg in enumerate(args) if slopes[k : k + 1] != (0,))


@_rule_for(regions.copy, elementwise.cast, ufuncs.conjugate, joins.compose, transfers.transfer)
@_rule_for(solvers.valued)
def _same(sets: Sets, call: Call, *args: Fact) -> Found:
    return sets.union(arg.labels for arg in args)


@_rule_for(UFUNCS[np.multiply], elementwise.times)
def _product(sets: Sets, call: Call, x: Fact, y: Fact) -> Found:
    """A factor that is always zero passes nothing on."""
    pairs = [(a.labels, b.nonzero(sets.size)) for a, b in ((x, y), (y, x)) if a.labels is not None]
    return sets.union(
        own if mask.all() else np.where(mask, own, np.int32(0)) for own, mask in pairs
    )


@_rule_for(elementwise.select)
def _select(sets: Sets, call: Call, condition: Fact, x: Fact, y: Fact) -> Found:
    if (mask := condition.known()) is None:
        return sets.union([x.labels, y.labels])
    return np.where(mask, x.all_labels, y.all_labels)


def nonzero_of(sets: Sets, call: Call, args: Sequence[Fact]) -> NDArray[np.bool_] | None:
    """Return where a result may be other than zero, if a backward pass masks it as it goes."""
    if call.primitive is elementwise.times:
        mask = args[0].nonzero(sets.size) & args[1].nonzero(sets.size)
    elif call.primitive is elementwise.select and (condition := args[0].known()) is not None:
        mask = np.where(condition, args[1].nonzero(sets.size), args[2].nonzero(sets.size))
    else:
        return None
    return None if mask.all() else np.broadcast_to(mask, call.shape)


# Moving elements


@_rule_for(regions.view, regions.pick, joins.concatenate)
def _move(sets: Sets, call: Call, *args: Fact) -> Found:
    return np.asarray(call.primitive.value(*(arg.all_labels for arg in args), **call.params))


@_rule_for(regions.update)
def _update(sets: Sets, call: Call, x: Fact, new: Fact) -> Found:
    out = np.array(x.all_labels, order="C")
    target = regions.strided(out, call.params["region"])
    target[...] = sets.pair(new.all_labels, target) if call.params["add"] else new.all_labels
    return out


def _addresses(call: Call, index: Fact) -> Integers | None:
    """Return the addresses that each element may be read from or written to, on a new last axis."""
    size, region = call.args[0].size, call.params.get("region")
    found = addresses_of(index, size, 1 if region is None else region.size)
    if found is not None and region is not None:  # the index is the start of a window
        found = region.addresses()[..., None] + found
    # An address outside the array belongs to a step that does not run.
    return None if found is None else np.minimum(np.maximum(found, 0), size - 1)


@_rule_for(regions.gather, windows.read)
def _gather(sets: Sets, call: Call, x: Fact, index: Fact) -> Found:
    if not x.size or (at := _addresses(call, index)) is None:
        return dense(sets, call, x)
    taken = np.take(x.all_labels, at)
    return (taken if at.shape[-1] == 1 else sets.reduced(taken, [-1]))[..., 0]


@_rule_for(regions.scatter, windows.write)
def _scatter(sets: Sets, call: Call, x: Fact, new: Fact, index: Fact) -> Found:
    if not x.size or (at := _addresses(call, index)) is None:
        return sets.union([x.labels, sets.reduced(new.all_labels)])
    out, written = np.array(x.all_labels, order="C"), new.all_labels.reshape(*at.shape[:-1], 1)
    flat, places = out.reshape(-1), at.ravel()
    if at.shape[-1] == 1 and not call.params["add"]:
        np.put(out, places, written)
    elif at.shape[-1] == 1 and call.primitive is windows.write:  # no address comes twice
        flat[at[..., 0]] = sets.pair(np.asarray(flat[at[..., 0]]), written[..., 0])
    else:
        added = sets.grouped(places, np.broadcast_to(written, at.shape).ravel(), out.size)
        return sets.union([out, added.reshape(out.shape)])
    return out


# Along axes


@_rule_for(reductions.total, reductions.product, reductions.greatest, reductions.least)
def _reduction(sets: Sets, call: Call, x: Fact) -> Found:
    return sets.reduced(x.all_labels, call.params["axes"]).reshape(call.shape)


@_rule_for(sorting.sort, sorting.partition, sorting.matched, fourier.fourier, "real_transform")
def _lanes(sets: Sets, call: Call, x: Fact, *_: Fact) -> Found:
    return sets.reduced(x.all_labels, [call.params.get("axis", -1)])


@_rule_for(reductions.cumsum, reductions.cumprod, reductions.recur)
def _running(sets: Sets, call: Call, *args: Fact) -> Found:
    """Each round doubles how far back an element looks."""
    out = np.array(sets.union(arg.all_labels for arg in args))
    lanes, step = np.moveaxis(out, call.params["axis"], 0), 1
    while step < len(lanes):
        lanes[step:] = sets.pair(lanes[step:], lanes[:-step])
        step *= 2
    return out


@_rule_for(convolutions.convolve)
def _convolution(sets: Sets, call: Call, a: Fact, b: Fact) -> Found:
    """Element ``i`` of the result takes ``x[i + start - k]``, for each place ``k`` in the other."""
    parts: list[Found] = []
    for x, other in ((a, b), (b, a)):
        length, taps, start = x.shape[-1], other.shape[-1], call.params["start"]
        if x.labels is None or length <= taps:
            parts.append(sets.reduced(x.all_labels, [-1]))
            continue
        padded = np.pad(x.labels, [*[(0, 0)] * (x.labels.ndim - 1), (taps - 1, taps - 1)])
        seen = np.lib.stride_tricks.sliding_window_view(padded, taps, -1)
        seen = seen[..., start : start + call.shape[-1], :]
        check_entries(seen.size)
        parts.append(sets.reduced(seen, [-1])[..., 0])
    return sets.union(parts)


@_rule_for("correlate")
def _correlation(sets: Sets, call: Call, x: Fact, w: Fact) -> Found:
    """Element ``i`` of the result takes ``x[i + k]``, for each place ``k`` of a weight."""
    inner = range(call.params["stack"], call.ndim)
    by_weights = sets.reduced(w.all_labels, inner)
    if x.labels is None or not call.size or not w.size:
        return by_weights
    mask = np.broadcast_to(w.nonzero(sets.size), w.shape).any(tuple(range(inner.start)))
    check_entries(call.size * int(np.count_nonzero(mask)))
    seen = np.lib.stride_tricks.sliding_window_view(x.labels, mask.shape, tuple(inner))[..., mask]
    return sets.union([by_weights, sets.reduced(seen, [-1])[..., 0]])


@_rule_for("routine")
def _routine(sets: Sets, call: Call, *args: Fact) -> Found:
    """One of SciPy's routines is dense unless it states its `links`."""
    if (routine := call.params["routine"]).links is None:
        return dense(sets, call, *args)
    shape = routine.specs[0].shape
    return sets.union(
        sets.grouped(results, np.take(arg.labels, own), math.prod(shape)).reshape(shape)
        for arg, (results, own) in zip(args, routine.links(), strict=True)
        if arg.labels is not None
    )


# Stacks of matrices


def _mixed(sets: Sets, weights: NDArray[np.bool_], rows: Labels) -> Labels:
    """Return the labels of ``weights @ rows``. The weights say which terms are not zero."""
    if weights.all():
        return sets.reduced(rows, [-2])
    stack = np.broadcast_shapes(weights.shape[:-2], rows.shape[:-2])
    is_used, width = np.broadcast_to(weights, (*stack, *weights.shape[-2:])), rows.shape[-1]
    if np.count_nonzero(is_used) * width > _MOST_TERMS:
        return sets.reduced(rows, [-2])
    *member, i, k = np.nonzero(is_used)
    terms = np.broadcast_to(rows, (*stack, *rows.shape[-2:]))[(*member, k)]
    shape = (*is_used.shape[:-1], width)
    groups = np.ravel_multi_index((*member, i), shape[:-1])[:, None] * width + np.arange(width)
    return sets.grouped(groups.ravel(), terms.ravel(), math.prod(shape)).reshape(shape)


@_rule_for(matrix_product.matmul)
def _matmul(sets: Sets, call: Call, a: Fact, b: Fact) -> Found:
    by_a = (
        None
        if a.labels is None
        else _mixed(sets, np.atleast_2d(b.nonzero(sets.size)).mT, a.labels.mT).mT
    )
    return sets.union(
        [by_a, None if b.labels is None else _mixed(sets, a.nonzero(sets.size), b.labels)]
    )


@_rule_for(solvers.solve)
def _solve(sets: Sets, call: Call, a: Fact, b: Fact) -> Found:
    return sets.union([sets.reduced(a.all_labels, [-2, -1]), sets.reduced(b.all_labels, [-2])])


def _stackwise(sets: Sets, call: Call, *args: Fact) -> Found | list[Found]:
    """Each member of a stack of results depends on all of its own matrices."""
    labels = sets.union(sets.reduced(np.atleast_2d(arg.all_labels), [-2, -1]) for arg in args)
    if labels is None or call.primitive.infer is None:
        return dense(sets, call, *args)
    stack = labels.shape[:-2]
    specs = call.primitive.infer(*call.args, **call.params) if call.primitive.multiple else [call]
    if any(len(arg.shape) < 2 for arg in args) or any(
        s.shape[: len(stack)] != stack for s in specs
    ):
        return dense(sets, call, *args)
    members = labels[..., 0, 0]
    found: list[Found] = [
        members.reshape(stack + (1,) * (len(s.shape) - len(stack))) for s in specs
    ]
    return found if call.primitive.multiple else found[0]
