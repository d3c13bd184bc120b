"""Growth mixtures: only the class is missing, so the M-step is the growth fit on weighted moments.

Groups are patterns of missing values, and the parameters are the growth core's.
"""

import math
from typing import Any, NamedTuple

from . import growth, normal
from .jit import Floats, inner
from .measure import EMPTY, coefficients, implements, maximise

HALVINGS = 3  # few, so that a class that is really collapsing still reaches the floor


class Separate(NamedTuple):
    """Each class may have its own covariance; the features are those of `normal.py`."""

    model: growth.Model
    floor: Floats  # (wave, wave)
    work: growth.Work
    moments: Floats  # (class, pattern, 1 + wave, 1 + wave); working memory
    moved: Floats  # (parameter,); working memory


class Pooled(NamedTuple):
    """The classes share a covariance, so the products of values are no features.

    They add the same to every class's log density, and their sums never change: the first class's
    `moments` hold them for good. The total log-likelihood is right, but a person's is not.
    """

    model: growth.Model
    floor: Floats
    work: growth.Work
    moments: Floats
    moved: Floats
    totals: Floats  # (pattern,): persons
    residuals: Floats  # (1 + wave, 1 + wave); working memory


@inner
def class_mean(model: growth.Model, k: int, theta: Floats, work: growth.Work) -> None:
    for s in range(len(work.mean)):
        entry = 0.0
        for f in range(model.loadings.shape[1]):
            entry += model.loadings[s, f] * theta[model.slots[k, f]]
        work.mean[s] = entry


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
    """Take one Fisher-scoring step, shortened if it overshoots the floor."""
    work, moved = measure.work, measure.moved
    if math.isnan(growth.scoring_step(work)):
        return False
    for halving in range(HALVINGS + 1):
        for i in range(len(theta)):
            step[i] = work.step[i] / (1 << halving)
            moved[i] = theta[i] + step[i]
        admissible = True
        for k in range(n_covariances):
            growth.implied(measure.model, k, moved, work)
            admissible &= normal.above_floor(work, measure.floor)
        if admissible:
            break
    return True


@implements(coefficients, Separate)
def _separate_coefficients(measure: Separate, theta: Floats, coef: Floats) -> bool:
    model, work = measure.model, measure.work
    for k in range(coef.shape[1]):
        growth.implied(model, k, theta, work)
        if not normal.above_floor(work, measure.floor):
            return False
        for pattern in range(len(coef)):
            constant = growth.invert_pattern(model, pattern, work)
            if math.isnan(constant):
                return False
            normal.linear_coefficients(work, constant, coef[pattern, k], 1)
            normal.quadratic_coefficients(work, coef[pattern, k], 1)
    return True


@implements(maximise, Separate)
def _maximise_separate(
    measure: Separate, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    for pattern in range(len(stats)):
        for k in range(stats.shape[1]):
            normal.to_moments(stats[pattern, k], 1, measure.moments[k, pattern])
    growth.evaluate(measure.model, measure.moments, theta, False, measure.work)
    for i in range(len(theta)):
        gradient[i] = measure.work.gradient[i]
    return populated(stats) and score(measure, stats.shape[1], theta, step)


@implements(coefficients, Pooled)
def _pooled_coefficients(measure: Pooled, theta: Floats, coef: Floats) -> bool:
    model, work = measure.model, measure.work
    waves, factors = model.loadings.shape
    growth.implied(model, 0, theta, work)
    if not normal.above_floor(work, measure.floor):
        return False
    for pattern in range(len(coef)):
        constant, products = growth.invert_pattern(model, pattern, work), 0.0
        if math.isnan(constant):
            return False
        for s in range(waves):
            for t in range(waves):
                product = measure.moments[0, pattern, 1 + max(s, t), 1 + min(s, t)]
                products += work.weights[factors + s, t] * product
        constant += products / measure.totals[pattern]
        for k in range(coef.shape[1]):
            class_mean(model, k, theta, work)
            normal.linear_coefficients(work, constant, coef[pattern, k], 1)
    return True


@implements(maximise, Pooled)
def _maximise_pooled(
    measure: Pooled, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    """The covariance's derivatives come from the residuals of all classes, pooled."""
    model, work, pooled = measure.model, measure.work, measure.residuals
    waves, factors = model.loadings.shape
    for i in range(len(theta)):
        work.gradient[i] = 0.0
        for j in range(0 if model.closed else len(theta)):
            work.information[i, j] = 0.0
    for pattern in range(len(stats)):
        if len(stats) > 1:  # A single pattern's inverse is still there.
            growth.invert_pattern(model, pattern, work)
        total = pooled[0, 0] = measure.totals[pattern]
        for s in range(waves):
            for t in range(s + 1):
                pooled[1 + s, 1 + t] = measure.moments[0, pattern, 1 + s, 1 + t]
        for k in range(stats.shape[1]):
            sums, slots = stats[pattern, k], model.slots[k]
            class_mean(model, k, theta, work)
            for s in range(waves + 1):
                measure.moments[k, pattern, s, 0] = sums[s]
            for s in range(waves):
                residual = sums[1 + s] - sums[0] * work.mean[s]
                for t in range(s + 1):
                    pooled[1 + s, 1 + t] -= residual * work.mean[t] + work.mean[s] * sums[1 + t]
                for f in range(factors):
                    work.gradient[slots[f]] += work.weights[f, s] * residual
            # `add_derivatives` below credits everyone to the first class's means.
            count = sums[0] - total if k == 0 else sums[0]
            for f in range(factors):
                for g in range(factors):
                    work.information[slots[f], slots[g]] += count * work.precision[f, g]
        for s in range(waves):
            work.mean[s] = 0.0
        growth.weigh_residuals(pooled, work)
        growth.add_derivatives(model, 0, total, False, work)
    for i in range(len(theta)):
        gradient[i] = work.gradient[i]
    if not populated(stats):
        return False
    if not model.closed:
        return score(measure, 1, theta, step)
    solved = not math.isnan(growth.closed_form(model, measure.moments, step, work))
    for i in range(len(theta)):
        step[i] -= theta[i]
    return solved
