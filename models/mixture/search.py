"""The two-stage search from random starts that every mixture model uses."""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from ...errors import FitError, check_count
from ...kernels.arrays import Bools, Floats
from ...kernels.mixture.climb import CONVERGED, DEGENERATE, Schedule
from ...kernels.mixture.measure import NARROW
from ...kernels.simd.lanes import LANES
from ..threads import count_threads, thread_map
from .likelihood import Climbed, Likelihood
from .model import Mixture
from .soundness import collapsed, copies

SCREEN = Schedule(em_passes=10, max_passes=10, tolerance=0.0, exact=False)
FINISH = Schedule(em_passes=0, max_passes=2000, tolerance=1e-4, exact=False)
POLISH = Schedule(em_passes=0, max_passes=2000, tolerance=1e-10, exact=True)
SAME_OPTIMUM = 0.01
PLATEAU = 0.1
ROUGHNESS = 2e-9  # the error of a single-precision log-likelihood, for each value in the data
MAX_START_VALUES = 100_000_000  # starts x parameters
PART = 10**9  # multiplications in one compiled call: some tenths of a second, deaf to Ctrl-C
ASSIGNMENTS = 720  # of numbers to classes; with more than six, a random sample of them
FINAL_PASSES = 300  # about what a slow final takes


@dataclass(frozen=True, eq=False)
class Starts:
    """Where the final starts ended, best first."""

    loglik: Floats  # (final,): the admissible ones
    converged: Bools  # (final,)
    n_drawn: int
    n_finals: int  # asked for
    n_discarded: int  # collapsed or emptied a class, at either stage
    n_passes: int  # over the data, in all
    thetas: Floats | None = None  # (final, parameter), with the classes in any order

    @property
    def n_at_best(self) -> int:
        """How many final starts reached the best log-likelihood, to within 0.01."""
        return int(np.sum(self.loglik >= self.loglik[0] - SAME_OPTIMUM))


def check_threads(threads: int | None) -> None:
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

    Where most starts collapse, the survivors may all be poor. The model's simpler special case is
    then searched too, and the result must not fall below it.
    """
    try:
        theta, record = _search(model, starts, finals, seed, threads, extra)
        if record.n_discarded <= starts / 2:
            return theta, record
    except FitError:
        if model.simpler() is None:
            raise
    if (simpler := model.simpler()) is None:
        return theta, record
    nested, floor = _search(simpler, starts, finals, seed, threads, None)
    same = np.arange(model.n_classes)[None]
    more = [model.adopt(simpler, nested, same), *([] if extra is None else extra)]
    with suppress(FitError):
        theta, record = _search(model, starts, finals, seed, threads, np.array(more))
        if record.loglik[0] >= floor.loglik[0] - SAME_OPTIMUM and not copies(model, theta):
            return theta, record
    raise model.no_fit(
        f"Every {model.n_classes}-class solution either collapses a class onto a few values, "
        "copies one, or fits worse than classes that share their variances."
    )


def _search(
    model: Mixture, starts: int, finals: int, seed: Any, threads: int | None, extra: Floats | None
) -> tuple[Floats, Starts]:
    if model.n_classes == 1:  # There is one optimum, unless a trait can stand for several things.
        starts = 1 if model.finer() is None else min(starts, 8)
    check_count("starts, for a model this large,", starts, high=MAX_START_VALUES // model.size)
    asked, climbers = finals, Climbers(model, threads)
    thetas = _starting_values(model, starts, finals, np.random.default_rng(seed), threads)
    starts = len(thetas)
    logliks, outcomes, passes, _ = climbers.climb(thetas, SCREEN)
    n_passes, n_discarded = passes.sum(), np.sum(outcomes == DEGENERATE)
    thetas = thetas[np.argsort(-logliks, kind="stable")[: starts - n_discarded]]
    if extra is not None:
        thetas, finals = (
            np.concatenate([model.constraints.project(extra), thetas]),
            finals + len(extra),
        )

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
            raise model.no_fit(
                f"None of the {starts} starts reached an admissible {model.n_classes}-class "
                "solution: in each a class emptied, or its variance collapsed."
            )
        # The margin keeps rounding from ranking a rough twin above the polished winner.
        elif polished[best := int(np.argmax(logliks + polished * margin))]:
            break
        else:
            polished[best] = True
            rows = slice(best, best + 1)
            result = climbers.climb(thetas[rows], POLISH)
            # On a plateau, as where a class lies in an open end, the last digits never settle.
            if outcomes[best] == CONVERGED and abs(result.logliks[0] - logliks[best]) < PLATEAU:
                result.outcomes[0] = CONVERGED
        logliks[rows], outcomes[rows], passes, _ = result
        n_passes += passes.sum()

    logliks = np.minimum(logliks, logliks[best])
    kept = np.lexsort([~polished, -logliks])[: np.sum(outcomes != DEGENERATE)]
    n_discarded += used - len(kept)
    converged = outcomes[kept] == CONVERGED
    return thetas[best], Starts(
        logliks[kept], converged, starts, asked, int(n_discarded), int(n_passes), thetas[kept]
    )


def _starting_values(
    model: Mixture, starts: int, finals: int, rng: np.random.Generator, threads: int | None
) -> Floats:
    """Draw them. If constraints name classes, add each numbering of the unconstrained solution."""
    thetas, relaxed, k = model.draw(rng, starts), model.relaxed(), model.n_classes
    if relaxed is None:
        return thetas
    try:
        theta = relaxed.ordered(_search(relaxed, starts, finals, rng, threads, None)[0])
    except FitError:
        if model.keeps_order:
            raise
        return thetas
    orders: Any = [range(k)]
    if not model.keeps_order:
        few = math.factorial(k) <= ASSIGNMENTS
        orders = (
            permutations(range(k)) if few else [*orders, *rng.random((ASSIGNMENTS, k)).argsort()]
        )
    assigned = np.array([model.adopt(relaxed, theta, np.array([order])) for order in orders])
    if model.keeps_order:
        pull = np.linspace(0, 0.2, min(starts, finals))[:, None]
        assigned, thetas = assigned + pull * (thetas[: len(pull)] - assigned), thetas[:0]
    assigned[:, : model.bounds[-1]] += (
        0.03  # EM cannot leave a zero, which the constraints may need.
    )
    return np.concatenate([model.constraints.project(assigned), thetas])


def allowed_error(model: Mixture, schedule: Schedule) -> float:
    """Return how inexact the integral over a random intercept may be."""
    return (1e-4 if schedule.exact else 0.03) * max(1.0, len(model.panel.values) / 10_000)


class Climbers:
    """Working memory for each thread. Starts are independent, so threads change no result."""

    def __init__(self, model: Mixture, threads: int | None) -> None:
        self.model, self.n_threads = model, count_threads(threads)
        self.idle: list[Likelihood] = []

    def climb(self, thetas: Floats, schedule: Schedule) -> Climbed:
        """Climb from each row in place, as `Likelihood.climb` does."""
        # Parts shrink, so that the threads end together, and none takes long.
        tiles, k = self.model.packed.exact, self.model.n_classes
        copies = len(self.model.trait.nodes) * self.model.prior.n_chains
        observations, n_features = (
            tiles.weight.size * tiles.slot.shape[1],
            tiles.features.shape[2] + 4 * tiles.codes.shape[2] // LANES,
        )
        one_pass = (
            copies * k * (observations * (n_features + k + 10) + 10 * tiles.loose_features.size)
        )
        one_pass += k * self.model.own_work
        most = max(1, PART // (one_pass * min(schedule.max_passes, FINAL_PASSES)))
        parts = []
        while len(thetas):
            size = min(most, -(-len(thetas) // (2 * self.n_threads - 1)))
            parts.append(thetas[:size])
            thetas = thetas[size:]
        results = thread_map(lambda part: self._climb(part, schedule), parts, self.n_threads)
        return Climbed(*map(np.concatenate, zip(*results, strict=True)))

    def _climb(self, thetas: Floats, schedule: Schedule) -> Climbed:
        try:
            likelihood = self.idle.pop()
        except IndexError:
            likelihood = Likelihood(self.model)
        if schedule is SCREEN or likelihood.finer is None:
            result = likelihood.climb(thetas, schedule)
        else:
            each = (_climb_accurately(likelihood, theta[None], schedule) for theta in thetas)
            result = Climbed(*map(np.concatenate, zip(*each, strict=True)))
        if schedule is not SCREEN:
            for row in np.flatnonzero((result.widths == NARROW) & (result.outcomes != DEGENERATE)):
                if collapsed(likelihood, thetas[row]):
                    result.logliks[row], result.outcomes[row] = -np.inf, DEGENERATE
        self.idle.append(likelihood)
        return result


def _climb_accurately(likelihood: Likelihood, thetas: Floats, schedule: Schedule) -> Climbed:
    """Climb from one start on as few nodes as will do, and go on if the optimum needs more."""
    error, passes = allowed_error(likelihood.model, schedule), 0
    needed = likelihood.accurate(thetas[0], error if schedule.exact else 10 * error)
    while True:
        likelihood, result = needed, needed.climb(thetas, schedule)
        passes += result.passes[0]
        if result.outcomes[0] == DEGENERATE:
            break
        if (needed := likelihood.accurate(thetas[0], error)) is likelihood:
            result.logliks[0] = (likelihood.finer or likelihood).at(thetas[0])
            break
    return result._replace(passes=np.array([passes]))
