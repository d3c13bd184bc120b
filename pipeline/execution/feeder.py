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

from ...errors import RunError
from .block import Block, Recipe
from .parcel import Home, Parcel, Setback, run_block
from .shield import run_shielded

BLOCK_SECONDS = 2.0  # far above the driver's cost for a block, far below any walltime
BLOCKS_PER_SECOND = 50  # With many workers, blocks lengthen to keep the driver at this rate.
SHORTEST_BLOCK = 0.1
MAX_BLOCK_BYTES = 4_000_000
COMPILE_SECONDS = 60  # how long the first replication has the cluster to itself, at most
MAX_DEATHS = 5
PAUSES = (0, 1, 4, 15)  # seconds before each new try of a replication that met a setback
HOPELESS = 10  # replications given up in a row, beyond one for each worker


@dataclass(eq=False)
class Lane:
    """What one condition still lacks."""

    recipe: Recipe
    total: int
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
    setbacks: int = 0


class Feeder:
    """Keep two blocks with each worker thread, taking the conditions in turn.

    So the graph stays small however large the study, and a partial cube covers every condition.
    """

    def __init__(self, name: str, time_limit: float | None, home: Home | None) -> None:
        self.name, self._time_limit, self._home = name, time_limit, home
        self._token = uuid.uuid4().hex
        self.lanes: list[Lane] = []
        self.total = self.left = self.threads = 0
        self.more_may_follow = False  # as in the rounds towards a precision
        self.finished = 0  # replications, in this run
        self.work = 0.0  # core-seconds left, once a block has been timed
        self._typical = 0.0
        self._waiting: deque[Span] = deque()
        self._resting: list[tuple[float, Span]] = []  # each with the time of its next try
        self._running: dict[Future, Span] = {}
        self._given_up = self._given_up_in_a_row = 0
        self._setback = ""  # the latest
        self._finished: Any = None
        self._submitted = 0
        self._surveyed = self._alone_until = 0.0
        self._compiled = False

    def ask(self, recipes: list[Recipe], done: Any, wanted: Any) -> None:
        """Take on what `done` lacks of each recipe's first `wanted` replications."""
        seconds, lanes = {lane.recipe.place: lane.seconds for lane in self.lanes}, []
        for recipe, count in zip(recipes, wanted.tolist(), strict=True):
            lacking = ~done[recipe.place, :count]
            lanes.append(lane := Lane(recipe, count, int(lacking.sum())))
            lane.seconds = seconds.get(recipe.place, 0.0)
            edges = np.flatnonzero(np.diff(lacking, prepend=False, append=False)).reshape(-1, 2)
            self._waiting.extend(Span(lane, start, stop) for start, stop in edges.tolist())
        self.lanes, self._surveyed = lanes, 0.0
        self.total = sum(lane.total for lane in lanes)
        self.left = sum(lane.left for lane in lanes)

    @property
    def all_handed_out(self) -> bool:
        return not (self._waiting or self._resting or self.more_may_follow)

    def step(self, client: Client) -> list[Block]:
        """Collect what has finished and hand out more, without waiting."""
        if self._finished is None:
            self._finished = as_completed(loop=client.loop, with_results=True, raise_errors=False)
        blocks = []
        for future, result in self._finished.next_batch(block=False):
            if block := self._receive(future, result):
                blocks.append(block)
        if self._resting:
            now = time.monotonic()
            self._waiting.extendleft(span for due, span in self._resting if due <= now)
            self._resting = [(due, span) for due, span in self._resting if due > now]
        # Asking the scheduler is the driver's main cost while it waits.
        if time.monotonic() > self._surveyed + 1 or (blocks and not self._typical):
            self._survey(client)
        # The first replication runs alone and fills the cache of compiled code for the rest.
        self._compiled |= bool(blocks) or 0 < self._alone_until < time.monotonic()
        while self._waiting and len(self._running) < max(1, 2 * self.threads * self._compiled):
            self._submit(client)
        return blocks

    def check(self) -> None:
        """End the run once all that is left has been given up, or nothing succeeds any more."""
        if 0 < self._given_up == self.left or self._given_up_in_a_row > HOPELESS + self.threads:
            raise RunError(
                f"{self.left:,} of {self.total:,} replications are not done, as a fault of the "
                f"machine lasted through {len(PAUSES) + 1} tries. The last was {self._setback}.",
                "They count as neither right nor wrong. Mend the fault, and run again to resume.",
            )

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
        if timed := [lane.seconds for lane in self.lanes if lane.seconds]:
            self._typical = float(np.median(timed))
            self.work = sum(lane.left * (lane.seconds or self._typical) for lane in self.lanes)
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
        name = f"{self.name} {lane.recipe.condition}".strip().replace("-", "\N{HYPHEN}")
        self._submitted += 1
        parcel = Parcel(cloudpickle.dumps(lane.recipe), self._home)
        shielded = span.deaths or self._time_limit
        future = client.submit(
            run_shielded if shielded else run_block,
            *(parcel, span.start, stop, 2 * float(seconds)),
            *((self._time_limit, self._token) if shielded else ()),
            key=(name, self._token, self._submitted),
        )
        self._running[future] = replace(span, stop=stop)
        self._finished.add(future)

    def _receive(self, future: Future, result: Any) -> Block | None:
        span = self._running.pop(future)
        future.release()
        match result:
            case Block():
                self._count(span, result)
                return result
            case Setback(reason):
                self._try_later(span, reason)
            case (_, KilledWorker(), _) if span.deaths < MAX_DEATHS:
                self._waiting.appendleft(replace(span, deaths=span.deaths + 1))
            case (_, KilledWorker(), _):
                raise RunError(
                    f"Workers keep dying in the condition {span.lane.recipe.condition}.",
                    "They may need more memory, or a longer walltime.",
                )
            case (_, error, _) | error:
                raise RunError(f"A worker could not run the study: {error!r}") from error
        return None

    def _count(self, span: Span, block: Block) -> None:
        count = len(block.records)
        if span.start + count < span.stop:  # It ran out of time, or met a setback.
            deaths = min(span.deaths, 1)  # The rest stays shielded.
            self._waiting.appendleft(Span(span.lane, span.start + count, span.stop, deaths))
        span.lane.seconds = block.seconds / count
        span.lane.left -= count
        self.left -= count
        self.finished += count
        self._given_up_in_a_row = 0

    def _try_later(self, span: Span, reason: str) -> None:
        """Let the first replication of a span rest, or give it up; the others go on."""
        where = f"{span.lane.recipe.condition}, replication {span.start}".removeprefix(", ")
        self._setback = f"in {where}: {reason.rstrip('.')}"
        if span.start + 1 < span.stop:
            self._waiting.append(replace(span, start=span.start + 1))
        if span.setbacks < len(PAUSES):
            alone = replace(span, stop=span.start + 1, setbacks=span.setbacks + 1)
            self._resting.append((time.monotonic() + PAUSES[span.setbacks], alone))
        else:
            self._given_up += 1
            self._given_up_in_a_row += 1
