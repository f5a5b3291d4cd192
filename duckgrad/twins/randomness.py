"""Random draws in a twin: replayed under `jit`, and warned of under `vmap`."""

from __future__ import annotations

from typing import Any

import numpy as np

from duckgrad.core.tensor import Tensor
from duckgrad.dispatch.operands import tensors_in
from duckgrad.errors import RandomnessWarning, user_line
from duckgrad.state.journal import ANYWHERE
from duckgrad.state.snapshots import is_generator
from duckgrad.twins import exposure, losses
from duckgrad.twins.making import hooks
from duckgrad.twins.sessions import Session, running
from duckgrad.twins.steps import Args, Keywords, Step, calling, done, run, then

#: The methods of a generator that draw nothing.
_QUIET = {"seed", "get_state", "set_state", "getstate", "setstate", "__init__", "__new__"}
#: The functions of `numpy.random` that are not themselves methods, and the method that each calls.
_FORWARDED = {"seed": "seed", "sample": "random_sample", "ranf": "random_sample"}
#: The distributions that are a standard one, shifted and scaled: its name, and their parameters.
_SHIFTED = {"normal": ("standard_normal", "loc", "scale"), "uniform": ("random", "low", "high")}


def step(callee: Any, module: str, args: Args, kwargs: Keywords) -> Step | None:
    """Return the step for a compiled function of a module of random numbers, if it needs one."""
    if (session := running()) is None:
        return None
    if module in ("numpy.random", "numpy.random.mtrand"):
        callee = _of_global_generator(session, callee)
    if not is_generator(getattr(callee, "__self__", None)):
        if not args or not is_generator(args[0]) or not hasattr(args[0], callee.__name__):
            return _made(session, callee, args, kwargs)
        callee, args = callee.__get__(args[0]), args[1:]
    name, generator = callee.__name__, callee.__self__
    if name in _SHIFTED and exposure.any_followed((*args, *kwargs.values())):
        return _shifted(generator, module, *_SHIFTED[name], *args, **kwargs)
    if name == "shuffle" and args and isinstance(args[0], np.ndarray | Tensor) and not kwargs:
        is_watched = session.journal is not None and session.journal.is_outside(generator)
        if (is_watched or exposure.any_followed(args)) and len(args) == 1:
            order = step(generator.permutation, module, (len(args[0]),), {})
            return _shuffled, args[0], order or (generator.permutation, len(args[0]))
    if session.batches and name not in _QUIET and id(generator) not in session.seeded:
        losses.warn_once(
            f"Under vmap, every member of the batch gets the same random numbers ({user_line()}). "
            "Draw them outside, for the whole batch, and pass them as a mapped argument.",
            RandomnessWarning,
        )
    if (journal := session.journal) is None or not journal.is_outside(generator):
        return None
    if name in ("shuffle", "spawn") or kwargs.get("out") is not None:
        journal.refuse(f"it calls a generator's {name} in place. Use a draw that returns an array")
    args, kwargs = exposure.exposed((tuple(args), kwargs))
    if any(True for _ in tensors_in((args, tuple(kwargs.values())))):
        journal.refuse("a random draw depends on its arguments. Draw first, then shift and scale")
    return done(journal.draw(callee, args, kwargs))


def _of_global_generator(session: Session, function: Any) -> Any:
    """Return the method of NumPy's global generator that a function of `numpy.random` calls."""
    name = getattr(function, "__name__", "")
    if name.endswith("_bit_generator") and session.journal is not None:
        session.journal.refuse(f"it calls numpy.random.{name}. Call that outside the function")
    if name in _FORWARDED and function is getattr(np.random, name):
        generator = np.random.random_sample.__self__  # type: ignore[attr-defined]
        if session.journal is not None:
            session.journal.pass_on(ANYWHERE, generator)
        return getattr(generator, _FORWARDED[name])
    return function


def _shuffled(array: Any, order: Step) -> None:
    """Shuffle an array in place, by the permutation that the same stream gives."""
    rows = run(*hooks.get_item(array, run(*order)))
    run(*hooks.set_item(rows, array, ...))


def _made(session: Session, callee: Any, args: Args, kwargs: Keywords) -> Step | None:
    """Return the step that may make a generator. One with a seed gives the same in each call."""
    given = [each for each in (*args, *kwargs.values()) if each is not None]
    if session.journal is not None and not given:
        session.journal.refuse("it makes a random generator with no seed. Make that outside")
    if not given or any(map(is_generator, given)):
        return None

    def note(made: object) -> Step:
        session.seeded[id(made)] = made
        return done(made)

    return then(calling(callee, *exposure.exposed((tuple(args), kwargs))), note)


def _shifted(
    generator: Any, module: str, standard: str, one: str, other: str, /, *args: Any, **kwargs: Any
) -> Step:
    """Return the step for `normal` or `uniform` with followed parameters, from the same stream."""
    given = {one: 0.0, other: 1.0, "size": None} | dict(zip((one, other, "size"), args)) | kwargs
    start, width = exposure.exposed((given[one], given[other]))
    size = given["size"]
    if size is None:
        size = np.broadcast_shapes(np.shape(start), np.shape(width)) or None
    draw = getattr(generator, standard)
    noise = run(*(step(draw, module, (size,), {}) or (draw, size)))
    return done(start + (np.subtract(width, start) if one == "low" else width) * noise)
