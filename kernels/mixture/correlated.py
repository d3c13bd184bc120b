"""Normal scores that covary within a class.

As in `independent.py`, but a spread is the lower triangle of a covariance matrix. The data come
from a *source*: `Patterns`, or that of `scattered.py`.
"""

import math
from typing import Any, NamedTuple

from ..arrays import Floats, Ints
from ..growth import core as growth
from ..jit import inner
from ..linalg import cholesky, solve
from . import normal
from .measure import COLLAPSED, WIDE, coefficients, implements, maximise
from .normal import Normal


def densities(
    source: Any, density: Normal, constant: float, coef: Floats, k: int, stage: int
) -> None:
    """After `normal.set_form`, give the E-step one class's log densities at one stage."""
    raise NotImplementedError("only kernels can call this")


def moments(source: Any, density: Normal, stats: Floats, k: int, stage: int) -> None:
    """After `normal.set_form`, fill the lower triangle of its completed moments."""
    raise NotImplementedError("only kernels can call this")


class Patterns(NamedTuple):
    """Each pattern of missing values is a group, and the products of the values are features."""

    first: int  # the feature at which the values begin
    first_group: Ints  # (stage + 1,)


@implements(densities, Patterns)
def _densities(
    source: Patterns, density: Normal, constant: float, coef: Floats, k: int, stage: int
) -> None:
    groups = range(source.first_group[stage], source.first_group[stage + 1])
    normal.write_class(density, constant, coef, k, groups, source.first)


@implements(moments, Patterns)
def _moments(source: Patterns, density: Normal, stats: Floats, k: int, stage: int) -> None:
    groups = range(source.first_group[stage], source.first_group[stage + 1])
    normal.read_class(density, stats, k, groups, source.first)


class Correlated(NamedTuple):
    n_sets: int
    spread_of: Ints  # (stage, class)
    source: Any
    model: growth.Model  # with no factors
    covariance: Floats  # (indicator, indicator): the sample's
    # The rest is working memory.
    normal: Normal
    work: growth.Work
    counts: Floats  # (stage, class)
    residuals: Floats  # (stage, indicator): their sums in one class
    information: Floats  # (indicator, indicator): about one class's means


@inner
def locate(measure: Correlated, stage: int, k: int) -> tuple[int, int]:
    """Return where a class's means and its covariances stand in the parameters."""
    size, n_classes = len(measure.covariance), measure.counts.shape[1]
    spreads = measure.n_sets * n_classes * size
    return (
        (stage % measure.n_sets * n_classes + k) * size,
        spreads + measure.spread_of[stage, k] * (size * (size + 1) // 2),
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
def _coefficients(measure: Correlated, theta: Floats, coef: Floats) -> int:
    width = WIDE
    for stage in range(len(measure.counts)):
        for k in range(coef.shape[1]):
            constant = select(measure, theta, stage, k)
            width = min(width, normal.width(measure.work, measure.covariance))
            if math.isnan(constant) or width == COLLAPSED:
                return COLLAPSED
            densities(measure.source, measure.normal, constant, coef, k, stage)
    return width


@inner
def differentiate(
    measure: Correlated, stats: Floats, stage: int, k: int, step: Floats, gradient: Floats
) -> None:
    """After `select`, add to the gradient, the means' information and the covariance's excess."""
    work, sums, (means, entry) = measure.work, measure.normal.moments, locate(measure, stage, k)
    moments(measure.source, measure.normal, stats, k, stage)
    growth.weigh_residuals(sums, work)
    count = measure.counts[stage, k] = sums[0, 0]
    for s in range(len(work.mean)):
        gradient[means + s] += work.pull[s]
        measure.residuals[stage, s] = sums[1 + s, 0] - count * work.mean[s]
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
    size, counts = len(measure.covariance), measure.counts
    n_stages, n_classes = counts.shape
    for k in range(n_classes):
        # Each stage that shares a set of means is weighted by its precision.
        for which in range(measure.n_sets):
            for s in range(size):
                for t in range(size):
                    measure.information[s, t] = 0.0
            for stage in range(which, n_stages, measure.n_sets):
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
        shared = measure.spread_of[stage, 0] == measure.spread_of[stage, -1]
        for k in range(1 if shared else n_classes):
            first = locate(measure, stage, k)[1]
            for entry in range(first, first + size * (size + 1) // 2):
                step[entry] /= everyone if shared else counts[stage, k]
    return True
