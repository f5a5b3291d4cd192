"""Following the arrays that a loop's variables refer to from step to step.

A scan carries them by value. That is right unless one is written while it has another name.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from duckgrad.capture.flow.blocks import Block
from duckgrad.core import tensor, writes
from duckgrad.core.storage import Cell
from duckgrad.core.tensor import Tensor
from duckgrad.levels.tracing import UntraceableError

#: A cell from before the loop and 0; or one that a step made, and how many steps ago.
_Memory: TypeAlias = tuple[Cell, int]
#: For each carried array, the memory that it may be at the start of a step.
_State: TypeAlias = tuple[frozenset[_Memory], ...]
_MOST_STATES = 64


class Carried(NamedTuple):
    """One leaf of a variable: before the loop, and at the start and the end of the traced step."""

    start: Tensor
    inner: Tensor
    end: Tensor


class Overlaps:
    """Checks the arrays among `leaves`, for a loop of just so many `steps`, or any number if None.

    `used` says of each leaf whether a step reads it, and `written` are the other arrays that it
    writes.
    """

    def __init__(
        self,
        block: Block,
        leaves: Sequence[Carried],
        used: Sequence[bool],
        written: Sequence[Cell],
        steps: int | None,
    ) -> None:
        self._block, self._leaves, self._aliases = block, leaves, block.trace.aliases
        self._inner = {each.inner._cell: k for k, each in enumerate(leaves)}
        changed = {*block.trace.writes, *self._aliases.stale}
        self._writes = [each.inner._cell in changed for each in leaves]
        states, first = self._states()
        self._pinned = set(self._aliases.pinned)
        for state in states:
            for each, memory in zip(leaves, state):
                if each.inner._cell in self._aliases.pinned:
                    self._pinned.update(cell for cell, _ in memory)
        for state in states:
            self._check(state, used, written)
        #: For each array that only changes places with others: whose start it ends as.
        self.moves = {} if steps is None else self._moves(steps)
        last = (
            []
            if steps is None
            else [steps if steps < first else first + (steps - first) % (len(states) - first)]
        )
        self._lasts = [states[k] for k in last] or states
        self._dirty = {
            cell
            for state in states
            for k, memory in enumerate(state)
            for cell, age in memory
            if self._writes[k] and not age and k not in self.moves
        }
        if not all(map(block.runner.journal.trace.can_spoil, self._dirty)):
            raise UntraceableError("it writes to an array that has another name outside it")

    def _states(self) -> tuple[list[_State], int]:
        """Return the state of each step until they repeat, and the step where they start over."""
        homes, oldest = (
            [self._block.homes(each.end) for each in self._leaves],
            len(self._leaves) + 1,
        )
        state = tuple(frozenset((c, 0) for c in self._block.homes(e.start)) for e in self._leaves)
        states: dict[_State, int] = {}

        def later(home: Cell) -> list[_Memory]:
            if home in self._inner:
                return [(c, age and min(age + 1, oldest)) for c, age in state[self._inner[home]]]
            return [(home, int(self._block.has_made(home)))]

        while len(states) < _MOST_STATES:
            states[state] = len(states)
            state = tuple(frozenset(m for home in each for m in later(home)) for each in homes)
            if state in states:
                return list(states), states[state]
        raise UntraceableError("its variables exchange arrays in too many ways")

    def _check(self, state: _State, used: Sequence[bool], written: Sequence[Cell]) -> None:
        seen = {writes.origin(cell) for cell in self._block.trace.shadows}
        changed = set(map(writes.origin, written))
        for k, memory in enumerate(state):
            outside = {cell for cell, age in memory if not age}
            others = (other for j, other in enumerate(state) if j != k and used[j])
            is_shared = self._writes[k] and (
                not outside.isdisjoint(seen)
                or any(memory & other for other in others)
                or any(cell in self._pinned for cell, _ in memory)
            )
            if is_shared or (used[k] and not outside.isdisjoint(changed)):
                raise UntraceableError("it writes to an array that has two names")

    def _moves(self, steps: int) -> dict[int, int]:
        inner = {id(each.inner): k for k, each in enumerate(self._leaves)}
        ends = [self._block.homes(each.end) for each in self._leaves]
        follows = {
            k: inner[id(each.end)]
            for k, each in enumerate(self._leaves)
            if id(each.end) in inner and each.end._kind < tensor.SCALAR
        }
        found = {}
        for k in follows:
            cycle = [k]
            while cycle[-1] in follows and (following := follows[cycle[-1]]) not in cycle:
                cycle.append(following)
            cells = {self._leaves[j].inner._cell for j in cycle}
            is_alone = all(j in cycle or cells.isdisjoint(homes) for j, homes in enumerate(ends))
            is_sure = all(
                len(ends[j]) == 1 and self._leaves[j].start._kind == tensor.ARRAY for j in cycle
            )
            if follows.get(cycle[-1]) == k and is_alone and is_sure:
                found[k] = cycle[steps % len(cycle)]
        return found

    def settle(self, results: Sequence[Tensor]) -> list[Tensor]:
        """Note what the `results` of the scan may be views of. Return the tensors to go on with."""
        aliases, site, found = self._aliases, self._block.runner.site.code, list(results)
        for k, source in self.moves.items():
            found[k] = self._leaves[source].start
            if any(self._writes[j] for j in self.moves):
                writes.write(found[k], results[k])
        for cell in self._dirty:
            aliases.note(aliases.stale, cell, site)
        for cell in self._pinned:
            aliases.note(aliases.pinned, cell, aliases.pinned.get(cell, site))
        for state in self._lasts:
            arrays = [(results[k]._cell, m) for k, m in enumerate(state) if k not in self.moves]
            for (one, memory), (other, more) in itertools.combinations(arrays, 2):
                if memory & more:
                    aliases.pair(one, other, site)
            for one, memory in arrays:
                for cell, age in memory:
                    if not age and cell not in self._dirty:
                        aliases.pair(one, cell, site)
                    if cell in self._pinned:
                        aliases.note(aliases.pinned, one, site)
        return found
