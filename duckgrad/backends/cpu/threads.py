"""How many threads the CPU backend may use."""

import os
from functools import cache


@cache
def count() -> int:
    """Return how many CPUs this process may run on, or `OMP_NUM_THREADS` if that is fewer."""
    affinity = getattr(os, "sched_getaffinity", None)
    available = len(affinity(0)) if affinity else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(available, int(wanted)) if wanted.isdecimal() and int(wanted) else available


os.register_at_fork(after_in_child=count.cache_clear)
