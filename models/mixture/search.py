"""The two-stage search from random starts that every mixture model uses."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import FitError, check_count
from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.mixture.climb import CONVERGED, DEGENERATE, Rule
from ..threads import count_threads, thread_map
from .likelihood import Likelihood
from .model import Mixture

SCREEN = Rule(em_passes=10, max_passes=10, tolerance=0.0, exact=False)
FINISH = Rule(em_passes=0, max_passes=2000, tolerance=1e-4, exact=False)
POLISH = Rule(em_passes=0, max_passes=2000, tolerance=1e-10, exact=True)
SAME_OPTIMUM = 0.01
ROUGHNESS = 2e-9  # the error of a single-precision log-likelihood, for each value in the data
MAX_STARTS = 100_000
MAX_START_VALUES = 100_000_000  # starts x parameters
MAX_CLASSES = 20


@dataclass(frozen=True, eq=False)
class Starts:
    """Where the final starts ended, best first."""

    loglik: Floats  # (final,): the admissible ones
    converged: Bools  # (final,)
    n_drawn: int
    n_finals: int  # asked for
    n_discarded: int  # collapsed or emptied a class, at either stage
    n_passes: int  # over the data, in all

    @property
    def n_at_best(self) -> int:
        """How many final starts reached the best log-likelihood, to within 0.01."""
        return int(np.sum(self.loglik >= self.loglik[0] - SAME_OPTIMUM))


def check_search(starts: int, finals: int, threads: int | None) -> None:
    check_count("starts", starts, high=MAX_STARTS)
    check_count("finals", finals)
    if threads is not None:
        check_count("threads", threads)


def search(
    model: Mixture,
    starts: int,
    finals: int,
    seed: Any,
    threads: int | None,
    extra: Floats | None = None,
) -> tuple[Floats, Starts]:
    """Return the best admissible `theta`, and the record of the final starts.

    Every start takes a few EM steps and the best `finals` climb on, all in single precision.
    The next in rank replaces a final that degenerates. The winner is polished in double
    precision. `extra` holds starting values that go straight to the final stage.
    """
    if model.n_classes == 1:  # There is one optimum.
        starts = 1
    check_count("starts, for a model this large,", starts, high=MAX_START_VALUES // model.size)
    asked, climbers = finals, Climbers(model, threads)
    thetas = model.draw(np.random.default_rng(seed), starts)
    logliks, outcomes, passes = climbers.climb(thetas, SCREEN)
    n_passes, n_discarded = passes.sum(), np.sum(outcomes == DEGENERATE)
    thetas = thetas[np.argsort(-logliks, kind="stable")[: starts - n_discarded]]
    if extra is not None:
        thetas, finals = np.concatenate([extra, thetas]), finals + len(extra)

    logliks, outcomes = np.full(len(thetas), -np.inf), np.full(len(thetas), DEGENERATE)
    used = 0
    polished = np.zeros(len(thetas), dtype=bool)
    margin = max(SAME_OPTIMUM / 2, ROUGHNESS * model.panel.values.size)
    while True:
        wanted = min(finals - int(np.sum(outcomes != DEGENERATE)), len(thetas) - used)
        if wanted:
            rows, used = slice(used, used + wanted), used + wanted
            result = climbers.climb(thetas[rows], FINISH)
        elif np.all(outcomes == DEGENERATE):
            raise FitError(
                f"None of the {starts} starts reached an admissible {model.n_classes}-class "
                "solution: in each a class emptied, or its variance collapsed (ties and outliers "
                "invite this). Try fewer classes, variances equal over classes, or more starts."
            )
        # The margin keeps rounding from ranking a rough twin above the polished winner.
        elif polished[best := int(np.argmax(logliks + polished * margin))]:
            break
        else:
            polished[best] = True
            rows = slice(best, best + 1)
            result = climbers.climb(thetas[rows], POLISH)
        logliks[rows], outcomes[rows], passes = result
        n_passes += passes.sum()

    logliks = np.minimum(logliks, logliks[best])
    kept = np.lexsort([~polished, -logliks])[: np.sum(outcomes != DEGENERATE)]
    n_discarded += used - len(kept)
    converged = outcomes[kept] == CONVERGED
    return thetas[best], Starts(
        logliks[kept], converged, starts, asked, int(n_discarded), int(n_passes)
    )


class Climbers:
    """Working memory for each thread. Starts are independent, so threads change no result."""

    def __init__(self, model: Mixture, threads: int | None) -> None:
        self.model, self.n_threads = model, count_threads(threads)
        self.idle: list[Likelihood] = []

    def climb(self, thetas: Floats, rule: Rule) -> tuple[Floats, Ints, Ints]:
        """Climb from each row in place, as `Likelihood.climb` does."""
        # Parts shrink, so that the threads end together. On large data all are small, so that
        # Ctrl-C is heard.
        most = max(1, len(thetas) // max(1, self.model.packed.exact.features.size // 10**5))
        parts = []
        while len(thetas):
            size = min(most, -(-len(thetas) // (2 * self.n_threads - 1)))
            parts.append(thetas[:size])
            thetas = thetas[size:]
        results = thread_map(lambda part: self._climb(part, rule), parts, self.n_threads)
        logliks, outcomes, passes = map(np.concatenate, zip(*results, strict=True))
        return logliks, outcomes, passes

    def _climb(self, thetas: Floats, rule: Rule) -> tuple[Floats, Ints, Ints]:
        try:
            likelihood = self.idle.pop()
        except IndexError:
            likelihood = Likelihood(self.model)
        logliks, outcomes, passes = likelihood.climb(thetas, rule)
        if rule is not SCREEN:  # Where much is missing, EM creeps to the floor but never crosses.
            stuck = likelihood.near_floor(thetas)
            logliks[stuck], outcomes[stuck] = -np.inf, DEGENERATE
        self.idle.append(likelihood)
        return logliks, outcomes, passes
