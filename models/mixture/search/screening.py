"""Rank starts by a few EM iterations, of which the more promising get more."""

import numpy as np

from ....kernels.arrays import Floats, Ints
from ....kernels.mixture.climb import Schedule
from .climbers import Climbers

GLANCE, SECOND_LOOK = 2, 3  # iterations for every start, and then for the best of them
SAMPLE = 250  # the fewest persons that stand for the data


def ranks(climbers: Climbers, thetas: Floats, iterations: int) -> tuple[Ints, Floats]:
    """Iterate in place; return the admissible rows, best first, and every log-likelihood."""
    logliks = climbers.climb(thetas, Schedule(iterations, iterations, 0.0, exact=False)).logliks
    return np.argsort(-logliks, kind="stable")[: np.isfinite(logliks).sum()], logliks


def screened(climbers: Climbers, thetas: Floats, iterations: int) -> Floats:
    """Return the admissible starts, best first."""
    return thetas[ranks(climbers, thetas, iterations)[0]]


def shortlisted(climbers: Climbers, drawn: Floats, finals: int, rng: np.random.Generator) -> Floats:
    """Return the admissible starts, best first. A sample stands for large data."""
    model, n = climbers.model, len(climbers.model.panel.values)
    size, own = max(SAMPLE, n // 25, 4 * model.size), climbers
    if model.packed.exact.weight.size >= 2 * size:
        persons = np.union1d(rng.choice(n, size, replace=False), model.wild[:, 0])
        own = Climbers(model.on(model.panel.take(persons)), climbers.n_threads)
    thetas = drawn.copy()
    order = ranks(own, thetas, GLANCE)[0]
    first, rest = np.split(order, [max(finals, len(drawn) * 3 // 10)])
    ahead = thetas[first]
    order = np.r_[first[ranks(own, ahead, SECOND_LOOK)[0]], rest]
    thetas[first] = ahead
    if own is climbers:
        return thetas[order]
    climbers.n_passes += own.n_passes * size // n
    # A start that fails here may be a small class's, so only the whole data can discard it.
    return np.concatenate([model.loosened(thetas[order]), np.delete(drawn, order, axis=0)])
