"""Growth mixtures: the M-step is the growth fit on each class's weighted, completed moments.

Groups are patterns of missing values, and the parameters are the growth core's.
"""

import math
from typing import Any, NamedTuple

from ..arrays import Floats, Ints
from ..growth import core as growth
from ..growth.maximum import closed_form, scoring_step
from ..jit import inner, lean_kernel, short_loops, tiny
from ..simd.rows import clear, dot, scale
from . import normal
from .measure import COLLAPSED, EMPTY, WIDE, coefficients, implements, maximise
from .normal import Normal
from .simplex import span

HALVINGS = 3  # few, so that a class that is really collapsing still does so


class Separate(NamedTuple):
    """Each class may have its own covariance; the features are those of `normal.py`."""

    model: growth.Model  # with no missing values
    covariance: Floats  # (wave, wave): the sample's
    # The rest is working memory.
    normal: Normal
    work: growth.Work
    moments: Floats  # (class, 1, 1 + wave, 1 + wave), completed
    moved: Floats  # (parameter,)


class Pooled(NamedTuple):
    """The classes share a covariance, so the products of values are no features.

    They add the same to every class's log density, and their sums never change. The total
    log-likelihood is right, and a person's is once `own_products` is added.
    """

    model: growth.Model
    covariance: Floats
    normal: Normal  # with a head for each class
    work: growth.Work
    moments: Floats  # The first class's hold everyone's products.
    moved: Floats
    totals: Floats  # (pattern,): persons
    products: Floats  # (pattern, wave, z): the values' rows of the moments, zero at the heads
    residuals: Floats  # (1 + wave, 1 + wave); working memory


@inner
def populated(stats: Floats) -> bool:
    for k in range(stats.shape[1]):
        size = 0.0
        for pattern in range(len(stats)):
            size += stats[pattern, k, 0]
        if not size >= EMPTY:
            return False
    return True


@inner
def score(measure: Any, n_covariances: int, theta: Floats, step: Floats) -> bool:
    """Take one Fisher-scoring step, shortened if it overshoots to a collapsed covariance."""
    work, moved = measure.work, measure.moved
    if math.isnan(scoring_step(work)):
        return False
    for halving in range(HALVINGS + 1):
        for i in range(len(theta)):
            step[i] = work.step[i] / (1 << halving)
            moved[i] = theta[i] + step[i]
        admissible, terms = True, work.spare[0]
        growth.expand(measure.model.ties, moved, terms)
        for k in range(n_covariances):
            growth.implied(measure.model, k, terms, work)
            admissible &= normal.width(work, measure.covariance) != COLLAPSED
        if admissible:
            break
    return True


@inner
def select(measure: Separate, k: int, theta: Floats) -> float:
    """Turn to one class, as `normal.set_form` does."""
    terms = measure.work.spare[0]
    growth.expand(measure.model.ties, theta, terms)
    growth.implied(measure.model, k, terms, measure.work)
    for s in range(len(measure.covariance)):
        measure.normal.means[0, s] = measure.work.mean[s]
    return normal.set_form(measure.normal, measure.model, measure.work)


@implements(coefficients, Separate)
def _separate_coefficients(measure: Separate, theta: Floats, coef: Floats) -> int:
    width = WIDE
    for k in range(coef.shape[1]):
        constant = select(measure, k, theta)
        width = min(width, normal.width(measure.work, measure.covariance))
        if math.isnan(constant) or width == COLLAPSED:
            return COLLAPSED
        normal.write_class(measure.normal, constant, coef, k, range(len(coef)), 1)
    return width


@implements(maximise, Separate)
def _maximise_separate(
    measure: Separate, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    for k in range(stats.shape[1]):
        select(measure, k, theta)
        normal.read_class(measure.normal, stats, k, range(len(stats)), 1)
        for s in range(len(measure.covariance) + 1):
            for t in range(s + 1):
                measure.moments[k, 0, s, t] = measure.normal.moments[s, t]
    growth.evaluate(measure.model, measure.moments, theta, False, measure.work)
    for i in range(len(theta)):
        gradient[i] = measure.work.gradient[i]
    return populated(stats) and score(measure, stats.shape[1], theta, step)


@tiny
def mean_products(measure: Pooled, pattern: int) -> float:
    """After `normal.marginalise`, return what the products add to the mean squared distance."""
    short_loops()
    (n_classes, waves), result = measure.normal.means.shape, 0.0
    for s in range(waves):
        result += dot(measure.normal.square[n_classes + s], measure.products[pattern, s])
    return result / measure.totals[pattern]


@lean_kernel
def own_products(measure: Pooled, y: Floats, added: Floats, starts: Ints, out: Floats) -> None:
    """After a pass, give what each person's own products change in their log-likelihood.

    `y` and the variances that blurring `added`, if any, are (wave, person), sorted by pattern.
    """
    first = len(measure.normal.means)
    for pattern in range(len(starts) - 1):
        normal.marginalise(measure.normal, pattern)
        mean, persons = mean_products(measure, pattern), span(starts, pattern)
        for i in persons:
            out[i] = mean / 2
        for s in range(len(y)):
            for t in range(s + 1):
                factor = measure.normal.square[first + s, first + t] / (1 + (s == t))
                for i in persons:
                    out[i] -= factor * y[s, i] * y[t, i]
            if len(added):
                for i in persons:
                    out[i] -= measure.normal.square[first + s, first + s] / 2 * added[s, i]


@implements(coefficients, Pooled)
def _pooled_coefficients(measure: Pooled, theta: Floats, coef: Floats) -> int:
    short_loops()
    model, work, means = measure.model, measure.work, measure.normal.means
    (waves, factors), n_classes = model.loadings.shape, len(means)
    terms = work.spare[0]
    growth.expand(model.ties, theta, terms)
    growth.implied(model, 0, terms, work)
    for k in range(n_classes):
        for s in range(waves):
            means[k, s] = 0.0
            for f in range(factors):
                means[k, s] += model.loadings[s, f] * terms[model.slots[k, f]]
    whole = normal.set_form(measure.normal, model, work)
    width = normal.width(work, measure.covariance)
    if math.isnan(whole) or width == COLLAPSED:
        return COLLAPSED
    for pattern in range(len(coef)):
        constant = whole + normal.marginalise(measure.normal, pattern)
        constant += mean_products(measure, pattern)
        for k in range(n_classes):
            normal.write_linear(measure.normal, k, constant, coef[pattern, k], 1)
    return width


@inner
def pool(measure: Pooled, stats: Floats) -> None:
    """Set `measure.moments` to the completed moments."""
    short_loops()
    (n_classes, waves), square = measure.normal.means.shape, measure.normal.square
    for pattern in range(len(stats)):
        for s in range(waves):
            scale(square[n_classes + s], 1.0, measure.products[pattern, s])
        for k in range(n_classes):
            clear(square[k])
            normal.read_linear(measure.normal, k, stats[pattern, k], 1)
        normal.complete(measure.normal, pattern, measure.totals[pattern])
    completed = measure.normal.moments
    for k in range(n_classes):
        measure.moments[k, 0, 0, 0] = completed[k, k]
        for s in range(waves):
            measure.moments[k, 0, 1 + s, 0] = completed[k, n_classes + s]
    for s in range(waves):
        for t in range(s + 1):
            measure.moments[0, 0, 1 + s, 1 + t] = completed[n_classes + s, n_classes + t]


@implements(maximise, Pooled)
def _maximise_pooled(
    measure: Pooled, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    """The covariance's derivatives come from the residuals of all classes, pooled."""
    short_loops()
    model, work, pooled = measure.model, measure.work, measure.residuals
    (waves, factors), total = model.loadings.shape, 0.0
    if not populated(stats):
        return False
    pool(measure, stats)
    for i in range(len(work.gradient)):
        work.gradient[i] = 0.0
        for j in range(0 if model.closed else len(work.gradient)):
            work.information[i, j] = 0.0
    for pattern in range(len(stats)):
        total += measure.totals[pattern]
    pooled[0, 0] = total
    for s in range(waves):
        work.mean[s] = 0.0
        for t in range(s + 1):
            pooled[1 + s, 1 + t] = measure.moments[0, 0, 1 + s, 1 + t]
    for k in range(stats.shape[1]):
        sums, mean, slots = measure.moments[k, 0], measure.normal.means[k], model.slots[k]
        for s in range(waves):
            residual = sums[1 + s, 0] - sums[0, 0] * mean[s]
            for t in range(s + 1):
                pooled[1 + s, 1 + t] -= residual * mean[t] + mean[s] * sums[1 + t, 0]
            for f in range(factors):
                work.gradient[slots[f]] += work.weights[f, s] * residual
        # `add_derivatives` below credits everyone to the first class's means.
        count = sums[0, 0] - total if k == 0 else sums[0, 0]
        for f in range(factors):
            for g in range(factors):
                work.information[slots[f], slots[g]] += count * work.precision[f, g]
    growth.weigh_residuals(pooled, work)
    growth.add_derivatives(model, 0, total, False, work)
    if len(model.ties):
        growth.reduce(model.ties, work.gradient, work.information, work.spare)
    for i in range(len(theta)):
        gradient[i] = work.gradient[i]
    if not model.closed:
        return score(measure, 1, theta, step)
    solved = not math.isnan(closed_form(model, measure.moments, step, work))
    for i in range(len(theta)):
        step[i] -= theta[i]
    return solved
