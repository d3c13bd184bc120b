"""Feeding blocks of replications to Dask, sized by their measured time."""

import time
import uuid
from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
from distributed import Client, Future, KilledWorker, as_completed

from .block import Block, Recipe, run_block, run_shielded

BLOCK_SECONDS = 2.0  # far above the driver's cost for a block, far below any walltime
BLOCKS_PER_SECOND = 50  # With many workers, blocks lengthen to keep the driver at this rate.
SHORTEST_BLOCK = 0.1
MAX_BLOCK_BYTES = 4_000_000
COMPILE_SECONDS = 60  # how long the first replication has the cluster to itself, at most
MAX_DEATHS = 5


@dataclass(eq=False)
class Lane:
    """What one condition still lacks."""

    recipe: Recipe
    left: int  # replications that are not finished, whether handed out or not
    seconds: float = 0.0  # for one replication in the latest block; 0 until measured

    @cached_property
    def longest_block(self) -> int:
        return max(1, MAX_BLOCK_BYTES // self.recipe.blank(0).itemsize)


@dataclass(frozen=True)
class Span:
    lane: Lane
    start: int
    stop: int
    deaths: int = 0  # workers that died while they held it


class Feeder:
    """Keep two blocks with each worker thread, taking the conditions in turn.

    So the graph stays small however large the study, and a partial cube covers every condition.
    """

    def __init__(self, name: str, recipes: list[Recipe], done: Any, replications: int) -> None:
        self._name, self._token = name, uuid.uuid4().hex
        self._lanes: list[Lane] = []
        self._waiting: deque[Span] = deque()
        for recipe in recipes:
            lacking = ~done[recipe.place, :replications]
            self._lanes.append(lane := Lane(recipe, int(lacking.sum())))
            edges = np.flatnonzero(np.diff(lacking, prepend=False, append=False)).reshape(-1, 2)
            self._waiting.extend(Span(lane, start, stop) for start, stop in edges.tolist())
        self.total = len(recipes) * replications
        self.left = sum(lane.left for lane in self._lanes)
        self.threads = 0
        self.work = 0.0  # core-seconds left, once a block has been timed
        self._typical = 0.0
        self._running: dict[Future, Span] = {}
        self._finished: Any = None
        self._submitted = 0
        self._surveyed = self._alone_until = 0.0
        self._compiled = False

    @property
    def all_handed_out(self) -> bool:
        return not self._waiting

    def step(self, client: Client) -> list[Block]:
        """Collect what has finished and hand out more, without waiting."""
        if self._finished is None:
            self._finished = as_completed(loop=client.loop, with_results=True, raise_errors=False)
        blocks = []
        for future, result in self._finished.next_batch(block=False):
            blocks += self._receive(future, result)
        # Asking the scheduler is the driver's main cost while it waits.
        if time.monotonic() > self._surveyed + 1 or (blocks and not self._typical):
            self._survey(client)
        # The first replication runs alone and fills the cache of compiled code for the rest.
        self._compiled |= bool(blocks) or 0 < self._alone_until < time.monotonic()
        while self._waiting and len(self._running) < max(1, 2 * self.threads * self._compiled):
            self._submit(client)
        return blocks

    def wait(self, seconds: float) -> None:
        """Sleep until a block finishes, so that no worker idles between short ones."""
        with self._finished.thread_condition:
            self._finished.thread_condition.wait_for(self._finished.has_ready, seconds)

    def cancel(self) -> None:
        for future in self._running:
            future.release()

    def _survey(self, client: Client) -> None:
        self.threads = sum(client.nthreads().values())
        if self.threads and not self._alone_until:
            self._alone_until = time.monotonic() + COMPILE_SECONDS
        if timed := [lane.seconds for lane in self._lanes if lane.seconds]:
            self._typical = float(np.median(timed))
            self.work = sum(lane.left * (lane.seconds or self._typical) for lane in self._lanes)
        self._surveyed = time.monotonic()

    def _submit(self, client: Client) -> None:
        span = self._waiting.popleft()
        lane = span.lane
        paced = self.threads / BLOCKS_PER_SECOND
        # Blocks shrink towards the end, so that the workers finish together.
        share = self.work / (4 * max(1, self.threads))
        seconds = np.clip(share, max(SHORTEST_BLOCK, paced / 4), max(BLOCK_SECONDS, paced))
        each = lane.seconds or self._typical or np.inf
        stop = min(span.stop, span.start + int(np.clip(seconds / each, 1, lane.longest_block)))
        if stop < span.stop:
            self._waiting.append(replace(span, start=stop))
        # The dashboard cuts a task's name at the first ASCII hyphen.
        name = f"{self._name} {lane.recipe.condition}".strip().replace("-", "\N{HYPHEN}")
        self._submitted += 1
        future = client.submit(
            run_shielded if span.deaths else run_block,
            *(cloudpickle.dumps(lane.recipe), span.start, stop, 2 * float(seconds)),
            key=(name, self._token, self._submitted),
        )
        self._running[future] = replace(span, stop=stop)
        self._finished.add(future)

    def _receive(self, future: Future, result: Any) -> list[Block]:
        span = self._running.pop(future)
        future.release()
        if not isinstance(result, list):
            error = result[1] if isinstance(result, tuple) else result
            if not isinstance(error, KilledWorker):
                raise RuntimeError(f"A worker could not run the study: {error!r}") from error
            if span.deaths >= MAX_DEATHS:
                raise RuntimeError(
                    f"Workers keep dying in the condition {span.lane.recipe.condition}. "
                    "They may need more memory, or a longer walltime."
                )
            self._waiting.appendleft(replace(span, deaths=span.deaths + 1))
            return []
        count = sum(len(block.records) for block in result)
        if span.start + count < span.stop:  # It ran out of time, or met a fatal replication.
            self._waiting.appendleft(replace(span, start=span.start + count))
        if seconds := sum(block.seconds for block in result):
            span.lane.seconds = seconds / count
        span.lane.left -= count
        self.left -= count
        return result
