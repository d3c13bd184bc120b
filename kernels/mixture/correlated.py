"""Latent profiles whose continuous indicators covary within a class.

As in `profiles.py`, but each pattern of missing values is a group of its own, the products of
all pairs of values are features, and a spread is the lower triangle of a covariance matrix.
"""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from ..growth import core as growth
from ..jit import inner
from ..linalg import cholesky, solve
from . import normal
from .measure import coefficients, implements, maximise
from .normal import Normal
from .profiles import Layout, item_coefficients, item_gradient


class Correlated(NamedTuple):
    layout: Layout
    model: growth.Model  # with no factors
    floor: Floats  # (indicator, indicator)
    first_group: Ints  # (stage + 1,)
    # The rest is working memory.
    normal: Normal
    work: growth.Work
    counts: Floats  # (stage, class)
    residuals: Floats  # (stage, indicator): their sums in one class
    information: Floats  # (indicator, indicator): about one class's means


@inner
def locate(measure: Correlated, stage: int, k: int) -> tuple[int, int]:
    """Return where a class's means and its covariances stand in the parameters."""
    layout, size, n_classes = measure.layout, len(measure.floor), measure.counts.shape[1]
    means = layout.n_sets * n_classes * layout.n_categories
    spreads = means + layout.n_sets * n_classes * size
    return (
        means + (stage % layout.n_sets * n_classes + k) * size,
        spreads + layout.spread_of[stage, k] * (size * (size + 1) // 2),
    )


@inner
def select(measure: Correlated, theta: Floats, stage: int, k: int) -> float:
    """Turn to one class at one stage, as `normal.set_form` does."""
    work, (means, spread) = measure.work, locate(measure, stage, k)
    for s in range(len(work.mean)):
        work.mean[s] = measure.normal.means[0, s] = theta[means + s]
        for t in range(s + 1):
            work.covariance[s, t] = work.covariance[t, s] = theta[spread + s * (s + 1) // 2 + t]
    return normal.set_form(measure.normal, measure.model, work)


@implements(coefficients, Correlated)
def _coefficients(measure: Correlated, theta: Floats, coef: Floats) -> bool:
    item_coefficients(measure.layout, theta, coef)
    for stage in range(len(measure.counts)):
        groups = range(measure.first_group[stage], measure.first_group[stage + 1])
        for k in range(coef.shape[1]):
            constant = select(measure, theta, stage, k)
            if math.isnan(constant) or not normal.above_floor(measure.work, measure.floor):
                return False
            first = 1 + measure.layout.n_categories
            normal.write_class(measure.normal, constant, coef, k, groups, first)
    return True


@inner
def differentiate(
    measure: Correlated, stats: Floats, stage: int, k: int, step: Floats, gradient: Floats
) -> None:
    """After `select`, add to the gradient, the means' information and the covariance's excess."""
    work, moments, (means, entry) = measure.work, measure.normal.moments, locate(measure, stage, k)
    groups = range(measure.first_group[stage], measure.first_group[stage + 1])
    normal.read_class(measure.normal, stats, k, groups, 1 + measure.layout.n_categories)
    growth.weigh_residuals(moments, work)
    count = measure.counts[stage, k] = moments[0, 0]
    for s in range(len(work.mean)):
        gradient[means + s] += work.pull[s]
        measure.residuals[stage, s] = moments[1 + s, 0] - count * work.mean[s]
        for t in range(s + 1):
            measure.information[s, t] += count * work.weights[s, t]
            slope = work.spread[s, t] - count * work.weights[s, t]
            gradient[entry] += 0.5 * slope if s == t else slope
            step[entry] += work.scatter[s, t] - count * work.covariance[s, t]
            entry += 1


@inner
def recentre(measure: Correlated, stage: int, k: int, step: Floats) -> None:
    """Take the covariance's excess about the new means."""
    means, entry = locate(measure, stage, k)
    shift, sums, count = step[means:], measure.residuals[stage], measure.counts[stage, k]
    for s in range(len(sums)):
        for t in range(s + 1):
            step[entry] += shift[s] * (count * shift[t] - sums[t]) - sums[s] * shift[t]
            entry += 1


@implements(maximise, Correlated)
def _maximise(
    measure: Correlated, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    layout, size, counts = measure.layout, len(measure.floor), measure.counts
    n_stages, n_classes = counts.shape
    if not item_gradient(layout, theta, stats, gradient):
        return False
    for k in range(n_classes):
        # Each stage that shares a set of means is weighted by its precision.
        for which in range(layout.n_sets):
            for s in range(size):
                for t in range(size):
                    measure.information[s, t] = 0.0
            for stage in range(which, n_stages, layout.n_sets):
                select(measure, theta, stage, k)
                differentiate(measure, stats, stage, k, step, gradient)
            means = locate(measure, which, k)[0]
            for s in range(means, means + size):
                step[s] = gradient[s]
            cholesky(measure.information, size, 0.0)
            solve(measure.information, size, step[means:])
        for stage in range(n_stages):
            recentre(measure, stage, k, step)
    for stage in range(n_stages):
        everyone = 0.0
        for k in range(n_classes):
            everyone += counts[stage, k]
        shared = layout.spread_of[stage, 0] == layout.spread_of[stage, -1]
        for k in range(1 if shared else n_classes):
            first = locate(measure, stage, k)[1]
            for entry in range(first, first + size * (size + 1) // 2):
                step[entry] /= everyone if shared else counts[stage, k]
    return True
