"""Work that takes long shows its progress, and hears Ctrl-C.

Python cannot interrupt a kernel. So such work runs in other threads while the caller waits, and
hears. The work then finds a flag set: kernels return at their next step, and `check` unwinds.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

from ..kernels.arrays import Bools
from .threads import thread_map

Item = TypeVar("Item")
Result = TypeVar("Result")
LONG = (
    100_000  # values; with fewer, no kernel takes long, and a thread would cost more than it gave
)
NEVER = np.zeros(1, dtype=bool)
STOP: ContextVar[Bools] = ContextVar("stop", default=NEVER)
PAUSE = 2.0  # seconds between messages, at least

log = logging.getLogger(__name__)


class Progress:
    """Says nothing of quick work, and ever more rarely how slow work is getting on."""

    def __init__(self) -> None:
        self.began = self.told = time.monotonic()

    def tell(self, message: str) -> None:
        now = time.monotonic()
        if now - self.told >= max(PAUSE, (now - self.began) / 10):
            self.told = now
            log.info("  %s", message)


def check() -> None:
    if STOP.get()[0]:
        raise KeyboardInterrupt


def stoppable_map(
    job: Callable[[Item], Result], items: Sequence[Item], threads: int | None
) -> list[Result]:
    """As `thread_map`, but after Ctrl-C or an error the jobs that have begun end too."""
    stop = np.zeros(1, dtype=bool)

    def run(item: Item) -> Result:
        STOP.set(stop)
        return job(item)

    try:
        return thread_map(run, items, threads, apart=True)
    finally:
        stop[0] = True


def stoppable(job: Callable[[], Result], values: int) -> Result:
    """Do one job on so many values."""
    if values < LONG or STOP.get() is not NEVER:
        return job()
    return stoppable_map(lambda _: job(), [None], 1)[0]
