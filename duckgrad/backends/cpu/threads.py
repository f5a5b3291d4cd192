"""How many threads the CPU backend may use."""

import os
from functools import cache

from duckgrad import system


@cache
def count() -> int:
    """Return how many CPUs this process may use, or `OMP_NUM_THREADS` if that is fewer."""
    available = system.usable_cpus()
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(available, int(wanted)) if wanted.isdecimal() and int(wanted) else available


system.at_fork(after_in_child=count.cache_clear)
