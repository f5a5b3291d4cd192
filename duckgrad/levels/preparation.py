"""What is done to a tape just before a backward pass."""

from collections.abc import Sequence

from duckgrad.core.modes import current
from duckgrad.core.nodes import Node
from duckgrad.core.values import Array
from duckgrad.levels import reach, splitting
from duckgrad.levels.tape import Tape


def prepared(level: Tape, seeds: Sequence[tuple[Node, Array]]) -> Sequence[tuple[Node, Array]]:
    """Return the seeds from which to run the backward pass over a tape."""
    if level.has_spectra:
        splitting.prepare(seeds)
    is_observed = current().observer is not None  # `find_nans` needs the nodes themselves
    return seeds if not level.kinks or is_observed else reach.wired(level.kinks, seeds)
