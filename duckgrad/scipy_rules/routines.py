"""A routine of SciPy's as one primitive call, whose rules are given with it.

The routine runs on ndarrays, between the kernels of a compiled function and on the host. Its rules
are written with ``np.*`` calls and further routines, so they have derivatives in their turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from duckgrad import twins
from duckgrad.control.derivatives import not_none, run_batched, run_vjp, values_of, with_gaps
from duckgrad.core import regions
from duckgrad.core.modes import changed
from duckgrad.core.primitive import Primitive, Rule, Selection
from duckgrad.core.tensor import expose
from duckgrad.core.values import Array, HostArray, Value
from duckgrad.dtypes import Shaped, Spec, is_inexact


@dataclass(frozen=True, eq=False, repr=False)
class Routine:
    """A function from ndarrays to a sequence of ndarrays, which `specs` describe.

    Calling it takes tensors and ndarrays, and gives a tuple. `function` must not write to its
    arguments, and whatever may change between the calls of a compiled function must be one of them.

    jvp(tangents, out, *args)
        A tangent for each result. Here and in `tangents`, None is zero.
    vjp(g, wanted, out, *args)
        A cotangent for each argument, of exactly its shape, or None. Without this rule `jvp` is
        transposed, at about twice the cost. With neither, the results have no derivative.
    batch(batched, *args)
        The results for a batch, as for a `Primitive`. Without it, `function` runs for each member.
    links()
        For each argument, two flat arrays of positions: the elements of the only result, and those
        of the argument that they depend on. Without it, a sparse Jacobian takes all to be linked.

    Products of the chain rule go through `chain` or `chain_matmul`, so that zero wins.
    """

    name: str
    function: Callable[..., Sequence[Array]]
    specs: Sequence[Shaped]
    jvp: Rule | None = None
    vjp: Rule | None = None
    batch: Rule | None = None
    raises: bool = False  # it may raise or warn, so it runs even if no result is used
    is_linear: bool = False  # its rules read nothing of its arguments but shapes and dtypes
    links: Rule | None = None

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *args: Array) -> tuple[Array, ...]:
        primitive = _PRIMITIVES[self.jvp is not None, self.raises, self.is_linear]
        return tuple(primitive(*args, routine=self))


def _value(*args: HostArray, routine: Routine) -> tuple[HostArray, ...]:
    with changed(trace=None, observer=None, device="cpu"), twins.suspended():
        found = routine.function(*args)
    results: list[HostArray] = []
    for out, spec in zip(found, routine.specs, strict=True):
        is_borrowed = any(np.may_share_memory(out, other) for other in (*args, *results))
        results.append(np.array(out, spec.dtype, order="C", copy=is_borrowed or None))
    return tuple(out.reshape(spec.shape) for out, spec in zip(results, routine.specs))


def _jvp(tangents: Sequence[Array], out: Array, *args: Array, routine: Routine) -> Array:
    assert routine.jvp is not None
    return routine.jvp(tangents, out, *args)


def _vjp(
    g: Sequence[Array], wanted: Selection, out: Array, *args: Array, routine: Routine
) -> Array:
    if routine.vjp is not None:
        return routine.vjp(g, wanted, out, *args)

    def linear(values: Sequence[Value]) -> list[Value]:
        found = _jvp(with_gaps(wanted, map(expose, values)), out, *args, routine=routine)
        return values_of(found)

    like = next(each for each in g if each is not None)
    origin = values_of(regions.zeros(arg, like) for arg in compress(args, wanted))
    return with_gaps(
        wanted, map(expose, run_vjp(linear, origin, [True] * len(origin), values_of(g)))
    )


def _over_batch(rule: Callable[..., Sequence[Array]], *groups: tuple[Array, Selection]) -> Array:
    """Call `rule` on one member's groups of arrays, for a whole batch. None stays None.

    Each group comes with the selection of its arrays that have the batch axis.
    """
    arrays = [array for group, _ in groups for array in group]
    given, found = not_none(arrays), list[Array]()
    batched = list(compress((has for _, chosen in groups for has in chosen), given))

    def run(values: Sequence[Value]) -> list[Value]:
        items = iter(with_gaps(given, map(expose, values)))
        found.extend(rule(*([next(items) for _ in group] for group, _ in groups)))
        return values_of(compress(found, not_none(found)))

    every = [True] * (len(arrays) + 1)  # a rule gives no more arrays than it is given
    results = run_batched(run, values_of(compress(arrays, given)), batched, every)
    return with_gaps(not_none(found), map(expose, results))


def _batch(batched: Selection, *args: Array, routine: Routine) -> Array:
    if routine.batch is not None:
        return routine.batch(batched, *args)
    size, every = next(compress(args, batched)).shape[0], [True] * len(routine.specs)
    specs = [Spec((size, *spec.shape), spec.dtype) for spec in routine.specs]

    def function(*stacks: Array) -> list[Array]:
        results = [np.empty(*spec) for spec in specs]
        for k in range(size):
            member = (stack[k] if has else stack for stack, has in zip(stacks, batched))
            for result, out in zip(results, _value(*member, routine=routine)):
                result[k] = out
        return results

    def jvp(tangents: Array, out: Array, *args: Array) -> Array:
        groups = (tangents, batched), (out, every), (args, batched)
        return _over_batch(lambda t, y, x: _jvp(t, y, *x, routine=routine), *groups)

    def vjp(g: Array, wanted: Selection, out: Array, *args: Array) -> Array:
        groups = (g, every), (out, every), (args, batched)
        return _over_batch(lambda g, y, x: _vjp(g, wanted, y, *x, routine=routine), *groups)

    mapped = replace(routine, function=function, specs=specs, vjp=vjp, is_linear=False)
    return replace(mapped, jvp=routine.jvp and jvp, links=None)(*args)


def _infer(*args: Shaped, routine: Routine) -> list[Spec]:
    return [Spec(spec.shape, spec.dtype) for spec in routine.specs]


_PRIMITIVES = {
    (has_rules, raises, is_linear): Primitive(
        "routine",
        _value,
        _infer,
        _jvp if has_rules else None,
        _vjp if has_rules else None,
        _batch,
        keeps=not is_linear,
        keeps_result=not is_linear,
        multiple=True,
        effect=raises,
        named_by="routine",
    )
    for has_rules in (False, True)
    for raises in (False, True)
    for is_linear in (False, True)
}


def linear(
    name: str,
    forward: Callable[[Array], Array],
    adjoint: Callable[[Array], Array],
    x: Array,
    spec: Shaped,
) -> Array:
    """Apply a linear function of one ndarray, whose result `spec` describes, to `x`.

    `adjoint` is its conjugate transpose.
    """
    domain = Spec(x.shape, x.dtype)
    if not is_inexact(x.dtype) or not is_inexact(spec.dtype):
        return Routine(name, lambda x: [forward(x)], [spec])(x)[0]

    def back(g: Array) -> Array:
        found = adjoint(g)
        return found if domain.dtype.kind == "c" else np.real(found)

    return Routine(
        name,
        lambda x: [forward(x)],
        [spec],
        lambda tangents, *_: [linear(name, forward, adjoint, tangents[0], spec)],
        lambda g, *_: [linear(name, back, forward, g[0], domain)],
        is_linear=True,
    )(x)[0]
