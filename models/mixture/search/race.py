"""The starts of one search: their queue, and the steps that move them on."""

from typing import Any

import numpy as np

from ....kernels.arrays import Floats, Ints
from ....kernels.mixture.climb import CONVERGED, Schedule
from ..likelihood import Climbed
from ..model import Mixture
from .climbers import FINISH, POLISH, Climbers, em
from .record import SAME_OPTIMUM, Starts

GLANCE, SAMPLED_GLANCE, SCREEN = 3, 5, 10  # EM iterations before the starts are ranked
SAMPLE = 1000  # the fewest persons that stand for large data in a glance
PLATEAU = 0.1
ROUGHNESS = 2e-9  # the error of a single-precision log-likelihood, for each value in the data


class Race:
    """Every start of a search, and how far it has come."""

    def __init__(self, model: Mixture, thetas: Floats, threads: int | None) -> None:
        self.model, self.thetas, self.threads = model, thetas, threads
        self.climbers = Climbers(model, threads)
        self.waiting: Ints = np.arange(len(thetas))  # neither finals nor discarded; best first
        self.logliks = np.full(len(thetas), -np.inf)  # of the finals
        self.converged, self.polished = np.zeros((2, len(thetas)), dtype=bool)
        self.noise = ROUGHNESS * model.panel.values.size

    @property
    def done(self) -> Any:
        """Marks the admissible finals."""
        return self.logliks > -np.inf

    @property
    def best(self) -> float:
        return float(self.logliks.max())

    @property
    def leader(self) -> int:
        # The margin keeps rounding from ranking a rough twin above the polished winner.
        return int(np.argmax(self.logliks + self.polished * max(SAME_OPTIMUM / 2, self.noise)))

    def glance(self, rng: np.random.Generator) -> bool:
        """Rank the starts after a few iterations; return whether a sample stood for the data."""
        model, n = self.model, len(self.model.panel.values)
        size = max(SAMPLE, n // 25, 10 * model.size)
        if model.packed.exact.weight.size < 3 * size:
            self.screen(GLANCE)
            return False
        persons = np.union1d(rng.choice(n, size, replace=False), model.wild[:, 0])
        thetas, climbers = (
            self.thetas.copy(),
            Climbers(model.on(model.panel.take(persons)), self.threads),
        )
        logliks = climbers.climb(thetas, em(SAMPLED_GLANCE)).logliks
        self.climbers.n_passes += climbers.n_passes * size // n
        # A start that fails here may be a small class's, so only the whole data can discard it.
        self.waiting = np.argsort(-logliks, kind="stable")
        self.thetas = np.where(np.isfinite(logliks)[:, None], thetas, self.thetas)
        return True

    def screen(self, iterations: int) -> None:
        """Take the waiting starts some iterations further, and rank them again."""
        if len(rows := self.waiting):
            logliks = self._climb(rows, em(iterations)).logliks
            ranked = np.argsort(-logliks, kind="stable")[: np.isfinite(logliks).sum()]
            self.waiting = rows[ranked]

    def enter(self, extra: Floats | None) -> int:
        """Put further starting values at the head of the queue; return how many."""
        if extra is None:
            return 0
        self.waiting = np.r_[len(self.thetas) + np.arange(len(extra)), self.waiting]
        self.thetas = np.concatenate([self.thetas, self.model.constraints.project(extra)])
        self.logliks = np.r_[self.logliks, np.full(len(extra), -np.inf)]
        self.converged, self.polished = np.pad(
            [self.converged, self.polished], [(0, 0), (0, len(extra))]
        )
        return len(extra)

    def finish(self, rows: Ints, share: float) -> None:
        """Climb from the head of the queue, to an optimum or until the start is out of the race."""
        self.waiting, schedule = self.waiting[len(rows) :], FINISH
        if self.done.any() and self.model.finer() is None:  # Its grids differ by more than that.
            best, reached = self.best - self.model.offset, SAME_OPTIMUM / 2 - self.noise
            schedule = FINISH._replace(best=best, share=share, reached=reached)
        if len(rows):
            result = self._climb(rows, schedule)
            self.logliks[rows], self.converged[rows] = result.logliks, result.outcomes == CONVERGED

    def polish(self, row: int) -> None:
        result = self._climb(np.array([row]), POLISH)
        # On a plateau, as where a class lies in an open end, the last digits never settle.
        level = self.converged[row] and abs(result.logliks[0] - self.logliks[row]) < PLATEAU
        self.converged[row] = level or result.outcomes[0] == CONVERGED
        self.logliks[row], self.polished[row] = result.logliks[0], True

    def _climb(self, rows: Ints, schedule: Schedule) -> Climbed:
        thetas = self.thetas[rows]
        result = self.climbers.climb(thetas, schedule)
        self.thetas[rows] = thetas
        return result

    def record(self, starts: int, finals: int) -> Starts:
        logliks = np.minimum(self.logliks, self.logliks[self.leader])
        kept = np.lexsort([~self.polished, -logliks])[: self.done.sum()]
        return Starts(
            logliks[kept],
            self.converged[kept],
            n_drawn=starts,
            n_finals=finals,
            n_discarded=len(self.thetas) - len(kept) - len(self.waiting),
            n_passes=self.climbers.n_passes,
            thetas=self.thetas[kept],
            threads=self.threads,
        )
