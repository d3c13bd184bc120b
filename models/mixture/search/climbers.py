"""Climb from many starts at once, on any number of threads."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from ....kernels.arrays import Floats
from ....kernels.mixture.climb import DEGENERATE, PAUSED, Schedule
from ....kernels.mixture.measure import NARROW
from ...long_work import Progress
from ...threads import count_threads, thread_map
from ..likelihood import Climbed, Likelihood
from ..model import Mixture
from ..soundness import collapsed

FINISH = Schedule(em_passes=0, max_passes=2000, tolerance=1e-4, exact=False, narrow_steps=8)
POLISH = Schedule(em_passes=0, max_passes=2000, tolerance=1e-10, exact=True)
PART = 10**9  # multiplications in one compiled call: some tenths of a second
RACING_NODES = 100  # A loading that runs off needs ever more; only a winner is worth them.
SAMPLE = 250  # the fewest persons that stand for the data
USUAL_PASSES = 300  # about what a slow final takes


def allowed_error(model: Mixture, schedule: Schedule) -> float:
    """Return how inexact the integral over a random intercept may be."""
    return (1e-4 if schedule.exact else 0.03) * max(1.0, len(model.panel.values) / 10_000)


class Climbers:
    """Working memory for each thread. Starts are independent, so threads change no result."""

    def __init__(
        self, model: Mixture, threads: int | None, whole: "Climbers | None" = None
    ) -> None:
        """If the model is on a sample, its passes count in part towards those of the `whole`."""
        self.model, self.n_threads, self.whole = model, count_threads(threads), whole
        self.idle: list[Likelihood] = []
        self.stop = np.zeros(1, dtype=bool)
        self.n_passes, self.pass_work = 0, model.pass_work
        self.progress, self.done = Progress(), list[int]()

    def on_sample(self, rng: np.random.Generator) -> "Climbers | None":
        """Return those of a random sample, if the data are large enough for one to save time."""
        model, n = self.model, len(self.model.panel.values)
        size = max(SAMPLE, n // 25, 4 * model.size)
        if model.packed.exact.weight.size < 2 * size or n < 2 * size:
            return None
        persons = np.union1d(rng.choice(n, size, replace=False), model.wild[:, 0])
        return Climbers(model.on(model.panel.take(persons)), self.n_threads, self)

    def climb(self, thetas: Floats, schedule: Schedule, floor: float = -np.inf) -> Climbed:
        """Climb from each row in place. Above `floor`, discard an optimum if it has collapsed."""
        if not len(thetas):
            return Climbed(np.empty(0), *np.empty((3, 0), np.int64))
        # Parts shrink, so that the threads end together, and none takes long.
        work = self.pass_work * min(schedule.max_passes, USUAL_PASSES)
        n_threads = self.n_threads if len(thetas) * work > PART // 200 else 1
        parts, first = [], 0
        while first < len(thetas):
            size = min(max(1, PART // work), -(-(len(thetas) - first) // (2 * n_threads - 1)))
            parts.append(slice(first, first := first + size))
        slow = self.pass_work * schedule.max_passes > 2 * PART
        self.done.clear()
        try:
            # Compiled code is deaf to Ctrl-C, so a slow climb is left to another thread.
            results = thread_map(
                partial(self._climb, thetas, schedule, floor), parts, n_threads, apart=slow
            )
        except BaseException:
            self.stop[0] = True
            raise
        result = _joined(results)
        counter = self.whole or self
        counter.n_passes += int(result.passes.sum()) * self.pass_work // counter.pass_work
        return result

    def _climb(self, everyone: Floats, schedule: Schedule, floor: float, part: slice) -> Climbed:
        try:
            likelihood = self.idle.pop()
        except IndexError:
            likelihood = Likelihood(self.model, self.stop)
        thetas, screening = everyone[part], not schedule.tolerance
        if screening:
            result = likelihood.climb(thetas, schedule)
        else:
            result = _climb_soundly(likelihood, thetas, schedule, floor)
        self.idle.append(likelihood)
        stage = "Screened" if screening else "Climbed from"
        self.done.append(len(thetas))
        self.progress.tell(f"{stage} {sum(self.done)} of {len(everyone)} starts")
        return result


def _climb_soundly(
    likelihood: Likelihood, thetas: Floats, schedule: Schedule, floor: float
) -> Climbed:
    """Discard what collapses. With missing values a class can take hundreds of passes to."""
    if likelihood.finer is None:
        result = likelihood.climb(thetas, schedule)
    else:
        result = _joined(_climb_accurately(likelihood, theta[None], schedule) for theta in thetas)
    paused = result.outcomes == PAUSED
    for row in np.flatnonzero(paused | (result.widths == NARROW) & (result.logliks > floor)):
        if collapsed(likelihood, thetas[row]):
            result.logliks[row], result.outcomes[row] = -np.inf, DEGENERATE
        elif paused[row]:
            onward = schedule._replace(narrow_steps=-1)
            rest = _climb_soundly(likelihood, thetas[row : row + 1], onward, floor)
            for column, value in zip(
                result, rest._replace(passes=rest.passes + result.passes[row]), strict=True
            ):
                column[row] = value[0]
    return result


def _joined(results: Iterable[Climbed]) -> Climbed:
    return Climbed(*map(np.concatenate, zip(*results, strict=True)))


def _climb_accurately(likelihood: Likelihood, thetas: Floats, schedule: Schedule) -> Climbed:
    """Climb from one start on as few nodes as will do, and go on if the optimum needs more."""
    error, passes = allowed_error(likelihood.model, schedule), 0
    most = np.inf if schedule.exact else RACING_NODES
    needed = likelihood.accurate(thetas[0], error if schedule.exact else 10 * error, most)
    while True:
        likelihood, result = needed, needed.climb(thetas, schedule)
        passes += result.passes[0]
        if result.outcomes[0] in (DEGENERATE, PAUSED):
            break
        if (needed := likelihood.accurate(thetas[0], error, most)) is likelihood:
            result.logliks[0] = (likelihood.finer or likelihood).at(thetas[0])
            break
    return result._replace(passes=np.array([passes]))
