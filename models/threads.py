"""Spread compiled work, which releases the interpreter lock, over the cores we were given."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
CGROUPS = Path("/sys/fs/cgroup")


def count_threads(threads: int | None) -> int:
    """Return how many threads or workers to start: by default one a core.

    Inside a SLURM allocation it is never more than the allocation's cores on this node.
    """
    if threads is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        threads = min(cores or 1, _quota() or cores or 1)
    return min(threads, int(os.environ.get("SLURM_CPUS_ON_NODE") or threads))


@cache
def _quota() -> int | None:
    """Return the cores' worth of time that a container may use, by cgroups version 2 or 1."""
    own = ""
    with suppress(OSError):
        own = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
    for files in [f"./{own}/cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):  # With no limit, the quota is "max" or -1.
            quota, period = map(int, " ".join((CGROUPS / f).read_text() for f in files).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int | None
) -> list[Result]:
    if count_threads(threads) == 1 or len(items) == 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(count_threads(threads))
    try:
        return list(pool.map(function, items))
    finally:  # After Ctrl-C or an error, wait for nothing and begin nothing.
        pool.shutdown(wait=False, cancel_futures=True)
