"""Poisson counts. A trait adds its loading times itself to the logarithm of a rate.

Features: for each indicator a mask, and the count. Groups are stages, as in `independent.py`.
Parameters: the roots of the rates (set, class, indicator), so that a rate of zero is an ordinary
value; with a trait, then its loadings (set, indicator).
"""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from ..jit import short_loops
from .measure import NARROW, WIDE, coefficients, implements, loading_step, maximise
from .simplex import TINY

LARGE = 200.0  # a rate from which single precision no longer holds the density


class Counts(NamedTuple):
    set_of: Ints  # (group,)
    first: int  # the feature at which the masks begin
    nodes: Floats
    shape: tuple[int, int, int]  # of the rates
    n_loadings: int
    information: Floats  # (loading,); working memory


@implements(coefficients, Counts)
def _coefficients(measure: Counts, theta: Floats, coef: Floats) -> int:
    short_loops()
    (_, n_classes, size), width = measure.shape, WIDE
    first_loading = len(theta) - measure.n_loadings
    for group in range(len(coef)):
        for k in range(n_classes):
            for d in range(size):
                rate = theta[(measure.set_of[group] * n_classes + k) * size + d] ** 2 + TINY
                width, log_rate, loading = NARROW if rate > LARGE else width, math.log(rate), 0.0
                if measure.n_loadings:
                    loading = theta[first_loading + (group * size + d) % measure.n_loadings]
                for q in range(len(measure.nodes)):
                    out = coef[group, q * n_classes + k, measure.first + d :]
                    out[size] = min(log_rate + loading * measure.nodes[q], 30.0)
                    out[0] = -math.exp(out[size])
    return width


@implements(maximise, Counts)
def _maximise(
    measure: Counts, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    short_loops()
    (n_sets, n_classes, size), first_loading = measure.shape, len(theta) - measure.n_loadings
    for i in range(measure.n_loadings):
        measure.information[i] = 0.0
    for which in range(n_sets):
        for k in range(n_classes):
            for d in range(size):
                slot = (which * n_classes + k) * size + d
                rate, observed, exposure = theta[slot] ** 2 + TINY, 0.0, 1e-300
                for group in range(len(stats)):
                    if measure.set_of[group] != which:
                        continue
                    for q in range(len(measure.nodes)):
                        sums, node = (
                            stats[group, q * n_classes + k, measure.first + d :],
                            measure.nodes[q],
                        )
                        seen = sums[0]
                        if measure.n_loadings:
                            i = (group * size + d) % measure.n_loadings
                            seen *= math.exp(theta[first_loading + i] * node)
                            gradient[first_loading + i] += node * (sums[size] - seen * rate)
                            measure.information[i] += node * node * seen * rate
                        observed, exposure = observed + sums[size], exposure + seen
                gradient[slot] = 2 * theta[slot] * (observed / rate - exposure)
                step[slot] = theta[slot] * (math.sqrt(observed / exposure / rate) - 1)
    for i in range(measure.n_loadings):
        step[first_loading + i] = loading_step(gradient[first_loading + i], measure.information[i])
    return True
