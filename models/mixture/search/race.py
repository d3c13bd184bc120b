"""The finals of one search: their queue, and how far each has come."""

from typing import Any

import numpy as np

from ....kernels.arrays import Floats, Ints
from ....kernels.mixture.climb import CONVERGED, Schedule
from ..likelihood import Climbed
from .climbers import FINISH, POLISH, Climbers
from .record import SAME_OPTIMUM, Starts

PLATEAU = 0.1
ROUGHNESS = 2e-9  # the error of a single-precision log-likelihood, for each value in the data


class Race:
    def __init__(self, climbers: Climbers, waiting: Floats, n_drawn: int) -> None:
        """`waiting` holds the starts that passed the screening, best first."""
        self.climbers, self.model = climbers, climbers.model
        self.waiting, self.n_discarded = waiting, n_drawn - len(waiting)
        self.thetas, self.logliks = waiting[:0], np.empty(0)  # of the admissible finals
        self.converged, self.polished = np.zeros((2, 0), dtype=bool)
        self.noise = ROUGHNESS * self.model.panel.values.size

    def __len__(self) -> int:
        return len(self.logliks)

    @property
    def best(self) -> float:
        return float(self.logliks.max(initial=-np.inf))

    @property
    def leader(self) -> int:
        # The margin keeps rounding from ranking a rough twin above the polished winner.
        return int(np.argmax(self.logliks + self.polished * max(SAME_OPTIMUM / 2, self.noise)))

    @property
    def n_at_best(self) -> int:
        return int(np.sum(self.logliks > self.best - SAME_OPTIMUM))

    def fill(self, count: int, share: float) -> None:
        """Climb from the head of the queue until there are this many finals, or none is waiting."""
        while len(thetas := self.waiting[: max(0, count - len(self))]):
            self.waiting = self.waiting[len(thetas) :]
            self.enter(thetas, share)

    def rehearse(self, sample: Climbers, count: int, share: float) -> None:
        """Take the next finals to their optima on a sample first. Those that meet go on as one."""
        entered = min(len(self.waiting), count - len(self))
        heat = Race(sample, self.waiting[:entered].copy(), entered)
        heat.fill(1, 0.0)
        heat.fill(entered, share)
        if len(heat) < max(1, entered):  # Only the whole data can discard a start.
            return
        order = np.argsort(-heat.logliks, kind="stable")
        apart = np.diff(heat.logliks[order], prepend=np.inf) < -SAME_OPTIMUM / 2
        firsts = np.flatnonzero(apart | ~heat.converged[order])
        self.waiting = self.waiting[entered:]
        thetas = self.model.loosened(heat.thetas[order[firsts]])
        self.enter(thetas, share, np.diff(firsts, append=entered))

    def enter(self, thetas: Floats, share: float, copies: Any = 1) -> None:
        """Make finals of these starts, of which each may stand for several."""
        result = self.climbers.climb(thetas, self._schedule(share))
        rows = np.arange(len(thetas)).repeat(copies)
        self._add(thetas, result, kept := rows[result.logliks[rows] > -np.inf])
        self.n_discarded += len(rows) - len(kept)

    def challenge(self, thetas: Floats, share: float) -> bool:
        """Keep only the starts that beat the best; return whether any did.

        They are made from the best, so coming back to it would be no replication.
        """
        floor = self.best + max(SAME_OPTIMUM, self.noise)
        result = self.climbers.climb(thetas, self._schedule(share), floor)
        self._add(thetas, result, better := np.flatnonzero(result.logliks > floor))
        return len(better) > 0

    def polish(self, row: int) -> None:
        result = self.climbers.climb(self.thetas[row : row + 1], POLISH)
        # On a plateau, as where a class lies in an open end, the last digits never settle.
        level = self.converged[row] and abs(result.logliks[0] - self.logliks[row]) < PLATEAU
        self.converged[row] = level or result.outcomes[0] == CONVERGED
        self.logliks[row], self.polished[row] = result.logliks[0], True
        if result.logliks[0] == -np.inf:
            self.n_discarded += 1
            self._keep(self.logliks > -np.inf)

    def _schedule(self, share: float) -> Schedule:
        if not len(self):
            return FINISH
        # The grids of a random intercept differ by too much to tell that a climb has arrived.
        reached = SAME_OPTIMUM / 2 - self.noise if self.model.finer() is None else 0.0
        return FINISH._replace(best=self.best - self.model.offset, share=share, reached=reached)

    def _add(self, thetas: Floats, result: Climbed, kept: Ints) -> None:
        self.thetas = np.concatenate([self.thetas, thetas[kept]])
        self.logliks = np.concatenate([self.logliks, result.logliks[kept]])
        self.converged = np.concatenate([self.converged, result.outcomes[kept] == CONVERGED])
        self.polished = np.concatenate([self.polished, np.zeros(len(kept), dtype=bool)])

    def _keep(self, rows: Any) -> None:
        self.thetas, self.logliks = self.thetas[rows], self.logliks[rows]
        self.converged, self.polished = self.converged[rows], self.polished[rows]

    def record(self, starts: int, finals: int, most: int, threads: int | None) -> Starts:
        """List no more than the best `most` finals."""
        logliks = np.minimum(self.logliks, self.logliks[self.leader])
        kept = np.lexsort([~self.polished, -logliks])[:most]
        return Starts(
            logliks[kept],
            self.converged[kept],
            n_drawn=starts,
            n_finals=finals,
            n_discarded=self.n_discarded,
            n_passes=self.climbers.n_passes,
            thetas=self.thetas[kept],
            threads=threads,
        )
