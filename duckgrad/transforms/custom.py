"""Functions that bring their own derivative: `custom_vjp` and `custom_jvp`."""

from __future__ import annotations

import gc
import inspect
import types
import weakref
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from duckgrad import tracebacks, twins
from duckgrad.core import tensor, trees, views
from duckgrad.core.elementwise import fitted
from duckgrad.core.modes import current
from duckgrad.core.primitive import Selection
from duckgrad.core.tensor import Tensor
from duckgrad.core.trees import Tree
from duckgrad.core.values import Array, concrete, records
from duckgrad.dispatch import operands
from duckgrad.errors import GradientLostError
from duckgrad.state.snapshots import Snapshot
from duckgrad.transforms import boundary
from duckgrad.transforms.callbacks import (
    Arrays,
    Callback,
    Flat,
    is_refusal,
    run_callback,
    substituted,
    tangents_of,
    transposed,
)
from duckgrad.transforms.wrappers import Wrapper
from duckgrad.twins import exposure, sessions

F = TypeVar("F", bound=Callable[..., Any])

#: The last snapshot of each custom function, while a tape or a graph keeps it.
_STATES: weakref.WeakKeyDictionary[Wrapper, weakref.ref[Snapshot]] = weakref.WeakKeyDictionary()


def _is_operand(leaf: object) -> bool:
    """Whether a leaf is a numeric array, a float or a complex number.

    Those are the operands of the callback. Any other leaf reaches the function as it is.
    """
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind in "biufc"
    return isinstance(leaf, Tensor | float | complex)


def _array(leaf: object) -> Array:
    """Return a tensor as it is, and anything else as an ndarray."""
    return leaf if type(leaf) is Tensor else operands.host_array(leaf)


def _as_kind(array: Array, kind: int) -> Any:
    """Return an operand as the kind that the caller gave: array, NumPy scalar or Python number."""
    if type(array) is Tensor:
        return tensor.make(tensor.wrap(views.keep(array))._cell, None, kind)
    return array.item() if kind == tensor.WEAK else array[()] if kind == tensor.SCALAR else array


def _holds_tensor(roots: Sequence[object]) -> bool:
    """Whether closures, containers or attributes lead from `roots` to a tensor."""
    stack, seen = list(roots), set()
    while stack:
        if id(item := stack.pop()) in seen or isinstance(item, type | types.ModuleType):
            continue
        seen.add(id(item))
        if type(item) is Tensor:
            return True
        if isinstance(item, types.FunctionType):
            stack += [item.__closure__, item.__defaults__, item.__kwdefaults__]
        elif isinstance(item, Wrapper):
            stack += [
                value for name, value in vars(item).items() if name[:2] == "__" or name[0] != "_"
            ]
        elif not isinstance(item, types.FrameType):
            stack += gc.get_referents(item)
    return False


def _zero_wins(linear: Flat, directions: Arrays) -> Arrays:
    """Apply a user's linear rule to `directions`, under the zero rule.

    The NaNs that the rule's products made of zero directions are taken out of the result.
    """
    found = linear(directions)
    if current().ieee or not any(type(a) is Tensor or np.isnan(a).any() for a in found):
        return found
    moving = [d.dtype.kind in "fc" for d in directions]
    floats = list(compress(directions, moving))
    try:  # a linear function is its own derivative, in which each product obeys the rule
        again = tangents_of(
            lambda given: linear(substituted(moving, given, directions)), floats, floats
        )
    except (TypeError, ValueError) as error:
        if not is_refusal(error):
            raise
        idle = sum(np.sum(d != 0) for d in floats) == 0
        return [np.where(idle, np.zeros((), a.dtype), a) for a in found]
    return [np.where(np.isnan(a), b, a) for a, b in zip(found, again)]


class _CustomCall:
    """One call of a custom function, which it presents as a `Callback`.

    A callback takes and gives flat lists of arrays, while the user's function and rules work on
    nested arguments. The methods convert between the two.
    """

    def __init__(self, custom: Any, args: Sequence[Tree]) -> None:
        self.custom, self.name = custom, getattr(custom, "__name__", "a custom function")
        self.fixed = [k in custom.nondiff_argnums for k in range(len(args))]
        self.trees = [trees.flatten(arg) for arg in args]
        self.leaves = [leaf for found, _ in self.trees for leaf in found]
        self.is_operand = list(map(_is_operand, self.leaves))
        self.kinds = list(map(boundary.kind_of, compress(self.leaves, self.is_operand)))
        owners = [k for k, (found, _) in enumerate(self.trees) for _ in found]
        self.owners = list(compress(owners, self.is_operand))  # the argument of each operand
        self.structure: Any = None  # of the result, once the function has run
        self.recording = False

    def run(self) -> Tree:
        """Apply the function to its operands as one primitive, and return the nested result."""
        given = [operands.as_tensor(leaf) for leaf in compress(self.leaves, self.is_operand)]
        self.recording = any(records(views.cell_of(t).value) for t in given)
        # A tape or a graph keeps this object, which must not keep the tensors alive.
        self.leaves = substituted(self.is_operand, [None] * len(given), self.leaves)
        self.trees = [([None] * len(found), structure) for found, structure in self.trees]
        if (trace := current().trace) is not None and _holds_tensor([self.custom, self.leaves]):
            trace.give_up(f"{self.name} closes over a tensor, which should be its argument")
        state = self.custom._state()
        exposure.check_unreached((self.custom, self.leaves), self.name)
        if (journal := sessions.watching()) is not None:
            exposure.watch_reachable(journal, self.custom, self.leaves)
        parts = (state.applied_to(part) for part in (self.value, self.forward, self.backward))
        results = run_callback(*given, callback=Callback(self.name, *parts))
        return trees.unflatten(self.structure, results)

    def nested(self, leaves: Sequence[object]) -> list[Tree]:
        """Build the list of arguments that has these leaves."""
        items = iter(leaves)
        return [trees.unflatten(s, [next(items) for _ in found]) for found, s in self.trees]

    def arguments(self, arrays: Arrays) -> list[Tree]:
        """Build the user's arguments, with `arrays` in the places of the operands."""
        converted = list(map(_as_kind, arrays, self.kinds))
        return self.nested(substituted(self.is_operand, converted, self.leaves))

    def split(self, args: Sequence[Tree]) -> tuple[tuple[Tree, ...], tuple[Tree, ...]]:
        """Return the arguments that are in `nondiff_argnums`, and then the others."""
        free = [not fixed for fixed in self.fixed]
        return tuple(compress(args, self.fixed)), tuple(compress(args, free))

    def flat(self, result: Tree) -> Arrays:
        """Return the leaves of the function's result as arrays, and remember its structure."""
        found, self.structure = trees.flatten(result)
        return list(map(_array, found))

    def pair(self, result: object, rule: str, items: str) -> Sequence[Tree]:
        """Return what the user's `rule` gave, or raise if that is not a pair of `items`."""
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"The {rule} rule of {self.name} must return a pair: {items}.")
        return result

    def fit(self, found: Array, like: Array, what: str) -> Array:
        """Check the shape of a derivative that a rule gave for `like`, and cast it to its dtype.

        None means zeros. Errors call the derivative `what`.
        """
        found = np.zeros(like.shape, like.dtype) if found is None else _array(found)
        if found.shape != like.shape:
            raise ValueError(
                f"The rule of {self.name} gave a {what} of shape {found.shape} for an array of "
                f"shape {like.shape}. They must match: sum over or broadcast the other axes."
            )
        return fitted(found, like)

    def check(self, wanted: Selection) -> None:
        """Raise if a derivative is wanted by an argument that is in `nondiff_argnums`."""
        for owner in compress(self.owners, wanted):
            if self.fixed[owner]:
                raise GradientLostError(
                    f"Argument {owner} of {self.name} is in nondiff_argnums, but is being "
                    "differentiated. Take it out of them, or pass it through stop_gradient."
                )

    def value(self, arrays: Arrays) -> Arrays:
        """Call the user's function on these operands, and return the leaves of its result."""
        return self.flat(self.custom.__wrapped__(*self.arguments(arrays)))

    def linear(self, wanted: Selection, args: Arrays, out: Arrays) -> Flat:
        """Return the user's rule at one point, as a linear function of its directions."""
        raise NotImplementedError

    def forward(self, wanted: Selection, args: Arrays, out: Arrays, directions: Arrays) -> Arrays:
        """Return the tangents of the results, by transposing the user's reverse-mode rule."""
        return transposed(self.linear(wanted, args, out), out, directions)

    def backward(self, wanted: Selection, args: Arrays, out: Arrays, directions: Arrays) -> Arrays:
        """Return the wanted cotangents, by transposing the user's forward-mode rule."""
        return transposed(self.linear(wanted, args, out), list(compress(args, wanted)), directions)

    def direct(self, wanted: Selection, args: Arrays, out: Arrays, directions: Arrays) -> Arrays:
        """Apply the user's rule itself. A subclass uses this for the mode that it was given."""
        return _zero_wins(self.linear(wanted, args, out), directions)


class _JvpCall(_CustomCall):
    """One call of a `custom_jvp` function."""

    forward = _CustomCall.direct

    def linear(self, wanted: Selection, args: Arrays, out: Arrays) -> Flat:
        self.check(wanted)
        if (rule := self.custom.jvp) is None:
            raise TypeError(f"{self.name} has no derivative yet. Give it one with .defjvp(rule).")
        fixed, primals = self.split(self.arguments(args))

        def linear(tangents: Arrays) -> Arrays:
            full = substituted(wanted, tangents, [np.zeros(a.shape, a.dtype) for a in args])
            others = [0.0 if isinstance(leaf, int) else None for leaf in self.leaves]
            leaves = substituted(self.is_operand, list(map(_as_kind, full, self.kinds)), others)
            result = rule(*fixed, primals, self.split(self.nested(leaves))[1])
            _, slopes = self.pair(result, "jvp", "(result, tangent)")
            found = trees.leaves_like(self.structure, slopes, "The tangent", "the result")
            return [self.fit(slope, y, "tangent") for slope, y in zip(found, out)]

        return linear


def _key(arrays: Arrays) -> object:
    """Return a key that compares ndarrays by their elements, or None if one is a tensor."""
    if any(type(array) is Tensor for array in arrays):
        return None
    return [(array.shape, array.dtype, array.tobytes()) for array in arrays]


class _VjpCall(_CustomCall):
    """One call of a `custom_vjp` function."""

    backward = _CustomCall.direct
    _last: tuple[object, Tree] = (None, None)  # a `_key` and its residuals, so that fwd runs once

    def fwd(self, args: Sequence[Tree]) -> Sequence[Tree]:
        """Call the user's `fwd` rule, and return its result and its residuals."""
        if self.custom.fwd is None:
            raise TypeError(
                f"{self.name} has no derivative yet. Give it one with .defvjp(fwd, bwd)."
            )
        return self.pair(self.custom.fwd(*args), "fwd", "(result, residuals)")

    def value(self, arrays: Arrays) -> Arrays:
        if not self.recording or (key := _key(arrays)) is None:
            return super().value(arrays)
        result, residuals = self.fwd(self.arguments(arrays))
        self._last = key, residuals
        return self.flat(result)

    def residuals(self, args: Arrays, out: Arrays) -> Tree:
        """Return the residuals for `args`: those of the forward pass, or else from `fwd` again."""
        known, residuals = self._last
        if (key := _key(args)) is not None and key == known:
            return residuals
        try:
            return self.fwd(self.arguments(args))[1]
        except (TypeError, ValueError) as error:
            if key is not None or not is_refusal(error):
                raise
            refusal = error
        # An untraceable fwd still serves if what it keeps is just its arguments and results.
        plain = self.arguments([concrete(operands.kept(a)) for a in args])
        result, residuals = self.fwd(plain)
        before = trees.flatten((plain, result))[0]
        after = [*trees.flatten(self.arguments(args))[0], *out]
        stand_ins = {id(old): new for old, new in zip(before, after)}
        found, structure = trees.flatten(residuals)
        if all(id(leaf) in stand_ins or isinstance(leaf, int | str) for leaf in found):
            return trees.unflatten(structure, [stand_ins.get(id(leaf), leaf) for leaf in found])
        raise refusal

    def linear(self, wanted: Selection, args: Arrays, out: Arrays) -> Flat:
        self.check(wanted)
        residuals = self.residuals(args, out)
        fixed, primals = self.split(self.arguments(args))

        def linear(cotangents: Arrays) -> Arrays:
            g = [c[()] if type(c) is np.ndarray and not c.shape else c for c in cotangents]
            parts = self.custom.bwd(*fixed, residuals, trees.unflatten(self.structure, g))
            if not isinstance(parts, tuple | list) or len(parts) != len(primals):
                raise TypeError(
                    f"The bwd rule of {self.name} must return a tuple with a cotangent for each "
                    f"of its {len(primals)} differentiable arguments, such as (g,) for one."
                )
            leaves: list[Any] = []
            free = [not fixed for fixed in self.fixed]
            by_argument = substituted(free, parts, [None] * len(free))
            for part, (found, structure) in zip(by_argument, self.trees):
                leaves += found if part is None else trees.flatten_up_to(structure, part)
            pairs = compress(zip(compress(leaves, self.is_operand), args), wanted)
            return [self.fit(part, arg, "cotangent") for part, arg in pairs]

        return linear


class _Custom(Wrapper):
    """What `custom_vjp` and `custom_jvp` share. With no tensor, it calls the plain function."""

    _call: type[_CustomCall]

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        super().__init__(fun)
        self.nondiff_argnums = tuple(nondiff_argnums)

    def _state(self) -> Snapshot:
        """Return what the function and its rules can reach now. They will run with that."""
        known = _STATES.get(self)
        state = None if known is None else known()
        if state is None or not state.holds():
            state = Snapshot([self])
            _STATES[self] = weakref.ref(state)
        return state

    @tracebacks.shortening
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = twins.read((args, kwargs))
        if not any(type(leaf) is Tensor for leaf in trees.flatten(given)[0]):
            return twins.call(self.__wrapped__, *args, **kwargs)
        args, kwargs = given
        if inspect.isfunction(self.__wrapped__):  # the rules get keywords and defaults by position
            bound = inspect.signature(self.__wrapped__).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            raise TypeError(
                f"A custom function's rules take arguments by position, and {min(kwargs)!r} has "
                "none. Make it a positional parameter, and list it in nondiff_argnums."
            )
        if any(not 0 <= k < len(args) for k in self.nondiff_argnums):
            raise TypeError(
                f"nondiff_argnums is {self.nondiff_argnums}, but there are {len(args)} arguments."
            )
        return self._call(self, args).run()


class custom_vjp(_Custom):
    """A function whose reverse-mode derivative is given by `defvjp`; a decorator.

    The function and its rules receive ndarrays, so they may call SciPy or compiled code.

    >>> import math
    >>> erf = dg.custom_vjp(lambda x: math.erf(x))
    >>> erf.defvjp(lambda x: (erf(x), x), lambda x, g: (g * np.exp(-x * x) * 2 / np.pi**0.5,))
    >>> print(round(dg.grad(erf)(0.0), 4))
    1.1284
    """

    _call = _VjpCall
    fwd: Callable[..., Any] | None = None
    bwd: Callable[..., Any] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Give the rules: ``fwd(*args)`` returns ``(result, residuals)``, and
        ``bwd(*nondiff_args, residuals, cotangent)`` a tuple with the cotangent of each other
        argument, in which None is zero.
        """
        self.fwd, self.bwd = fwd, bwd


class custom_jvp(_Custom):
    """A function whose forward-mode derivative is given by `defjvp`; a decorator.

    The function and its rule receive ndarrays, so they may call SciPy or compiled code.

    >>> import math
    >>> expm1 = dg.custom_jvp(lambda x: math.expm1(x))
    >>> _ = expm1.defjvp(lambda xs, dxs: (expm1(*xs), (expm1(*xs) + 1) * dxs[0]))
    >>> dg.hessian(expm1)(0.0)
    np.float64(1.0)
    """

    _call = _JvpCall
    jvp: Callable[..., Any] | None = None

    def defjvp(self, jvp: F) -> F:
        """Give the rule: ``jvp(*nondiff_args, primals, tangents)`` returns ``(result, tangent)``,
        and is linear in the tangents. It may be used as a decorator.
        """
        self.jvp = jvp
        return jvp
