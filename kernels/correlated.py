"""Latent profiles whose continuous indicators covary within a class.

As in `profiles.py`, but each pattern of missing values is a group of its own, the products of
all pairs of values are features, and a spread is the lower triangle of a covariance matrix.
"""

import math
from typing import NamedTuple

from . import growth, normal
from .jit import Floats, inner
from .linalg import cholesky, invert, solve
from .measure import coefficients, implements, maximise
from .profiles import Layout, item_coefficients, item_gradient


class Correlated(NamedTuple):
    layout: Layout
    model: growth.Model  # with no factors; its patterns are the groups
    floor: Floats  # (indicator, indicator)
    # The rest is working memory.
    work: growth.Work
    moments: Floats  # (1 + indicator, 1 + indicator)
    counts: Floats  # (stage, class)
    pulls: Floats  # (stage, class, indicator): the gradient by the mean
    spreads: Floats  # (stage, class, indicator, indicator): twice the gradient by the covariance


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
def select(measure: Correlated, theta: Floats, stage: int, k: int) -> None:
    work, (means, spread) = measure.work, locate(measure, stage, k)
    for s in range(len(work.mean)):
        work.mean[s] = theta[means + s]
        for t in range(s + 1):
            work.covariance[s, t] = work.covariance[t, s] = theta[spread + s * (s + 1) // 2 + t]


@implements(coefficients, Correlated)
def _coefficients(measure: Correlated, theta: Floats, coef: Floats) -> bool:
    layout, work = measure.layout, measure.work
    item_coefficients(layout, theta, coef)
    for stage in range(len(measure.counts)):
        for k in range(coef.shape[1]):
            select(measure, theta, stage, k)
            if not normal.above_floor(work, measure.floor):
                return False
            for group in range(len(coef)):
                if layout.stage_of[group] == stage:
                    constant = growth.invert_pattern(measure.model, group, work)
                    if math.isnan(constant):
                        return False
                    out, first = coef[group, k], 1 + layout.n_categories
                    normal.linear_coefficients(work, constant, out, first)
                    normal.quadratic_coefficients(work, out, first)
    return True


@inner
def differentiate(measure: Correlated, theta: Floats, stats: Floats, stage: int, k: int) -> None:
    """Sum one class's count, pulls and spreads over the patterns of one stage."""
    work, pull, spread = measure.work, measure.pulls[stage, k], measure.spreads[stage, k]
    size = len(pull)
    select(measure, theta, stage, k)
    measure.counts[stage, k] = 0.0
    for s in range(size):
        pull[s] = 0.0
        for t in range(size):
            spread[s, t] = 0.0
    for group in range(len(stats)):
        if measure.layout.stage_of[group] == stage:
            count = stats[group, k, 0]
            growth.invert_pattern(measure.model, group, work)
            normal.to_moments(stats[group, k], 1 + measure.layout.n_categories, measure.moments)
            growth.weigh_residuals(measure.moments, work)
            measure.counts[stage, k] += count
            for s in range(size):
                pull[s] += work.pull[s]
                for t in range(size):
                    spread[s, t] += work.spread[s, t] - count * work.weights[s, t]


@inner
def step_means(measure: Correlated, theta: Floats, which: int, k: int, step: Floats) -> None:
    """Solve for one set of means, weighting each stage that shares it by its precision."""
    work, size = measure.work, len(measure.floor)
    for s in range(size):
        for t in range(size):
            work.scatter[s, t] = 0.0
    for stage in range(which, len(measure.counts), measure.layout.n_sets):
        select(measure, theta, stage, k)
        cholesky(work.covariance, size, 0.0)
        invert(work.covariance, size)
        for s in range(size):
            step[s] += measure.pulls[stage, k, s]
            for t in range(size):
                work.scatter[s, t] += measure.counts[stage, k] * work.covariance[s, t]
    cholesky(work.scatter, size, 0.0)
    solve(work.scatter, size, step)


@implements(maximise, Correlated)
def _maximise(
    measure: Correlated, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    """With missing values as latent too, EM's step is the gradient times the covariance."""
    layout, work, size = measure.layout, measure.work, len(measure.floor)
    n_stages, n_classes = measure.counts.shape
    if not item_gradient(layout, theta, stats, gradient):
        return False
    for k in range(n_classes):
        for stage in range(n_stages):
            differentiate(measure, theta, stats, stage, k)
        for which in range(layout.n_sets):
            step_means(measure, theta, which, k, step[locate(measure, which, k)[0] :])
    for stage in range(n_stages):
        for k in range(n_classes):
            select(measure, theta, stage, k)
            means, entry = locate(measure, stage, k)
            pull, spread, shift = measure.pulls[stage, k], measure.spreads[stage, k], step[means:]
            covariance, count, shared = work.covariance, measure.counts[stage, k], 0.0
            for other in range(n_stages):
                for j in range(n_classes):
                    if layout.spread_of[other, j] == layout.spread_of[stage, k]:
                        shared += measure.counts[other, j]
            for s in range(size):
                gradient[means + s] += pull[s]
                work.pull[s] = 0.0  # becomes the sum of the expected residuals
                for t in range(size):
                    work.pull[s] += covariance[s, t] * pull[t]
                    work.row[t] = 0.0
                    for u in range(size):
                        work.row[t] += covariance[s, u] * spread[t, u]
                for t in range(s + 1):
                    excess = shift[s] * (count * shift[t] - work.pull[t]) - work.pull[s] * shift[t]
                    for u in range(size):
                        excess += work.row[u] * covariance[t, u]
                    step[entry] += excess / shared
                    gradient[entry] += 0.5 * spread[s, t] if s == t else spread[s, t]
                    entry += 1
    return True
