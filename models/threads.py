"""Spread compiled work, which releases the interpreter lock, over the cores we were given."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_threads(threads: int | None) -> int:
    """Return how many threads or workers to start: by default one a core.

    Inside a SLURM allocation it is never more than the allocation's cores on this node.
    """
    if threads is None:
        from dask.system import CPU_COUNT  # It heeds affinity and a container's quota.

        threads = CPU_COUNT
    return min(threads, int(os.environ.get("SLURM_CPUS_ON_NODE") or threads))


def thread_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int | None,
    *,
    apart: bool = False,
) -> list[Result]:
    """With `apart`, the calling thread only waits, even if there is just one to do the work."""
    if not apart and (count_threads(threads) == 1 or len(items) == 1):
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(count_threads(threads))
    try:
        results = []
        for future in [pool.submit(function, item) for item in items]:
            # An endless wait would miss a Ctrl-C that came just before it, and on Windows any.
            while not wait([future], timeout=0.2).done:
                pass
            results.append(future.result())
        return results
    finally:  # After Ctrl-C or an error, wait for nothing and begin nothing.
        pool.shutdown(wait=False, cancel_futures=True)
