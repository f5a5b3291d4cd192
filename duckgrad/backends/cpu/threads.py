"""How many threads the CPU backend may use."""

import contextlib
import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: By the controller of a Linux control group: the files with its quota of CPU time and its period.
_QUOTAS = {"": ("cpu.max",), "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}


def _quotas() -> Iterator[int]:
    """Yield how many CPUs' worth of time each control group around this process allows."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        for name in _QUOTAS.keys() & controllers.split(","):
            group = Path(path).relative_to("/")
            for each in (group, *group.parents):  # a container may see its own group as the root
                with contextlib.suppress(OSError, ValueError):  # no such group, or a quota of "max"
                    words = " ".join((_GROUPS / name / each / f).read_text() for f in _QUOTAS[name])
                    quota, period = map(int, words.split())
                    if quota > 0:
                        yield math.ceil(quota / period)


@cache
def count() -> int:
    """Return how many CPUs this process may use, or `OMP_NUM_THREADS` if that is fewer."""
    affinity = getattr(os, "sched_getaffinity", None)
    available = min([len(affinity(0)) if affinity else os.cpu_count() or 1, *_quotas()])
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(available, int(wanted)) if wanted.isdecimal() and int(wanted) else available


os.register_at_fork(after_in_child=count.cache_clear)
