"""Rank starts by a few EM iterations, of which the more promising get more."""

import numpy as np

from ....kernels.arrays import Floats, Ints
from ....kernels.mixture.climb import Schedule
from .climbers import Climbers

GLANCE, SECOND_LOOK = 2, 3  # iterations for every start, and then for the best of them


def ranks(climbers: Climbers, thetas: Floats, iterations: int) -> tuple[Ints, Floats]:
    """Iterate in place; return the admissible rows, best first, and every log-likelihood."""
    logliks = climbers.climb(thetas, Schedule(iterations, iterations, 0.0, exact=False)).logliks
    return np.argsort(-logliks, kind="stable")[: np.isfinite(logliks).sum()], logliks


def screened(climbers: Climbers, thetas: Floats, iterations: int) -> Floats:
    """Return the admissible starts, best first."""
    return thetas[ranks(climbers, thetas, iterations)[0]]


def shortlisted(climbers: Climbers, drawn: Floats, finals: int) -> Floats:
    """Return the admissible starts, best first. `climbers` may be those of a sample."""
    thetas = drawn.copy()
    first, rest = np.split(ranks(climbers, thetas, GLANCE)[0], [max(finals, len(drawn) * 3 // 10)])
    ahead = thetas[first]
    order = np.r_[first[ranks(climbers, ahead, SECOND_LOOK)[0]], rest]
    thetas[first] = ahead
    if climbers.whole is None:
        return thetas[order]
    # A start that fails here may be a small class's, so only the whole data can discard it.
    return np.concatenate([climbers.model.loosened(thetas[order]), np.delete(drawn, order, axis=0)])
