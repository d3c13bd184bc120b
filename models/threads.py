"""Spread compiled work, which releases the interpreter lock, over the cores we were given."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_threads(threads: int | None) -> int:
    if threads is not None:
        return threads
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int | None
) -> list[Result]:
    if count_threads(threads) == 1 or len(items) == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(count_threads(threads)) as pool:
        return list(pool.map(function, items))
