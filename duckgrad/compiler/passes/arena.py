"""Placing buffers in one block of memory, where those whose lives do not overlap share room."""

import bisect
from collections import defaultdict
from collections.abc import Container, Sequence

from duckgrad.kernels.ir import Buffer


def _room(buffer: Buffer) -> int:
    """Return the bytes that `buffer` takes in the arena, with its padding."""
    if buffer.nbytes < 64:
        return -(-buffer.nbytes // 16) * 16
    # Large buffers of one size would otherwise meet in the same sets of the cache.
    return -(-buffer.nbytes // 64) * 64 + 320 * (buffer.nbytes >= 4096)


def assign_offsets(
    steps: Sequence[Sequence[Buffer]], elsewhere: Container[Buffer], start: int
) -> tuple[dict[Buffer, int], int]:
    """Give a byte offset in the arena to each buffer that the steps touch.

    Each step is listed as its buffers. Those in `elsewhere` are left out, and so are the first
    `start` bytes of the arena. Returns the offsets and the size of the arena.
    """
    last = {buffer: k for k, step in enumerate(steps) for buffer in step if buffer not in elsewhere}
    ending = defaultdict(list)
    for buffer, k in last.items():
        ending[k].append(buffer)
    offsets: dict[Buffer, int] = {}
    small: dict[int, list[int]] = defaultdict(list)  # free offsets by exact size
    gaps: list[tuple[int, int]] = []  # free stretches for the rest, in order
    top = -(-start // 64) * 64
    for k, step in enumerate(steps):
        for buffer in step:
            if buffer in offsets or buffer not in last:
                continue
            room = _room(buffer)
            if room < 4096:
                offsets[buffer] = small[room].pop() if small[room] else top
                top += room * (offsets[buffer] == top)
                continue
            fits = [gap for gap in gaps if gap[1] - gap[0] >= room or gap[1] == top]
            low, high = min(fits, key=lambda gap: (gap[1] == top, gap[1] - gap[0]), default=(0, 0))
            if fits:
                gaps.remove((low, high))
            else:
                low = high = -(-top // 64) * 64
            if low + room < high:
                bisect.insort(gaps, (low + room, high))
            offsets[buffer], top = low, max(top, low + room)
        for buffer in ending[k]:
            if (room := _room(buffer)) >= 4096:
                _release(gaps, offsets[buffer], offsets[buffer] + room)
            elif room:
                small[room].append(offsets[buffer])
    return offsets, top


def _release(gaps: list[tuple[int, int]], low: int, high: int) -> None:
    """Add the bytes from `low` to `high` to the sorted `gaps`, joined to any that they touch."""
    k = bisect.bisect(gaps, (low, high))
    if k < len(gaps) and gaps[k][0] == high:
        high = gaps.pop(k)[1]
    if k and gaps[k - 1][1] == low:
        low = gaps.pop(k := k - 1)[0]
    gaps.insert(k, (low, high))
