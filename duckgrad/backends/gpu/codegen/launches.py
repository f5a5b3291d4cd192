"""Gathering stages into as few launches as can be, and the source of each."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from duckgrad.backends.gpu.codegen import scalars
from duckgrad.backends.gpu.codegen.dialects import Dialect
from duckgrad.backends.gpu.codegen.stages import Stage
from duckgrad.kernels.ir import Buffer

#: The name of the function in every launch's source.
ENTRY = "run"
#: Small stages share a launch up to this many characters, which bounds the time of a compile.
_LONGEST = 60_000


class Launch(NamedTuple):
    """A call of `source` with its parameters, then the arena, then each of `bound`.

    The parameters are 64-bit integers: zero, the byte at which the arena and each bound buffer
    starts in the memory that is passed for it, and then `numbers`.
    """

    source: str  # without the dialect's prelude
    bound: Sequence[Buffer]
    numbers: Sequence[int]
    threads: int


def grouped(stages: Iterable[Stage], apart: Container[Buffer], most: int) -> list[list[Stage]]:
    """Divide `stages` into launches, in which consecutive small stages go together.

    One launch may use at most `most` of the buffers that are `apart` from the arena.
    """
    groups: list[list[Stage]] = []
    bound: set[Buffer] = set()
    length = 0
    for stage in stages:
        own = {buffer for buffer in stage.buffers if buffer in apart}
        fits = len(bound | own) <= most and length + len(stage.text) <= _LONGEST
        if not (groups and fits and stage.small and groups[-1][-1].small):
            groups.append([])
            bound, length = set(), 0
        groups[-1].append(stage)
        bound, length = bound | own, length + len(stage.text)
    return groups


def launch(
    stages: Sequence[Stage],
    arena: Mapping[Buffer, int],
    dialect: Dialect,
    blocks: Sequence[int] = (),
) -> Launch:
    """Write the function that runs `stages`, with a barrier between each and the next.

    `arena` gives the byte offsets of the buffers that lie in the arena. All others are bound.
    If some of those share a block of memory, `blocks` has the number of the block for each, and
    the function takes each block once.
    """
    bound = list(dict.fromkeys(b for stage in stages for b in stage.buffers if b not in arena))
    slots = {buffer: k for k, buffer in enumerate(bound, 2)}
    homes = {buffer: k + 2 for buffer, k in zip(bound, blocks or range(len(bound)))}
    pointers = (f"DEVICE u8* m{k + 1}" for k in range(len({*homes.values()}) + 1))
    names, first = ["CONSTANT i64* parameters", *pointers], len(bound) + 2
    arguments = ", ".join(dialect.argument.format(name=n, slot=k) for k, n in enumerate(names))
    lines = [dialect.opening.format(name=ENTRY, arguments=arguments, slots=len(names))]
    if dialect.fast_math:
        lines.append("const u32 zero = (u32)parameters[0];")
    if words := max(stage.shared for stage in stages):
        lines.append(f"SHARED_ARRAY u64 shared[{words}];")
    starts: list[int] = []
    numbers: list[int] = []
    for count, stage in enumerate(stages):
        numbers += [arena.get(buffer, 0) for buffer in reversed(stage.buffers)]
        starts.append(first + len(stages) + len(numbers))
        numbers += stage.numbers
        start = f"CONSTANT i64* p = parameters + parameters[{first + count}];"
        lines.append(f"{'BARRIER; ' * bool(count)}{{ {start}")
        for k, buffer in enumerate(stage.buffers):
            kind, slot = f"DEVICE {scalars.stored_type(buffer.dtype)}*", slots.get(buffer, 1)
            block = f"m{homes.get(buffer, 1)}"
            lines.append(f"{kind} b{k} = ({kind})({block} + parameters[{slot}] + p[{-1 - k}]);")
        lines += [stage.text, "}"]
    threads = 1 if stages[0].small else stages[0].threads
    return Launch(
        "\n".join([*lines, dialect.closing.format(slots=len(names))]),
        bound,
        starts + numbers,
        threads,
    )
