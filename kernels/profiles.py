"""Latent profiles: categorical items, and normal indicators independent within a class.

Features: 1 if anything was observed; one per category of each item; the continuous values;
their squares; and a mask for each pattern of missingness that an indicator has to itself.
Parameters: the items' roots (set, class, category), means (set, class, indicator) and variances
(spread, indicator). There is one set if measurement is invariant, and otherwise one per wave.
"""

import math
from typing import NamedTuple

from . import simplex
from .jit import Floats, Ints, inner
from .measure import EMPTY, VARIANCE_FLOOR, coefficients, implements, maximise

LOG_2PI = math.log(2 * math.pi)


class Layout(NamedTuple):
    """Which parameters each group of observations uses."""

    set_of: Ints  # (group,)
    spread_of: Ints  # (group, class)
    bounds: Ints  # (item + 1,): where each item's categories begin
    prob: Floats  # (set, class, category); working memory


class Independent(NamedTuple):
    layout: Layout
    mask: Ints  # (indicator,): the feature that says it was observed
    counts: Floats  # like the means and variances; working memory


@inner
def item_coefficients(layout: Layout, theta: Floats, coef: Floats) -> None:
    """Clear `coef`, and put in the items' log probabilities."""
    prob, bounds = layout.prob, layout.bounds
    n_sets, n_classes, n_categories = prob.shape
    for which in range(n_sets):
        for k in range(n_classes):
            start = (which * n_classes + k) * n_categories
            for item in range(len(bounds) - 1):
                low, high = bounds[item], bounds[item + 1]
                simplex.probabilities(theta[start + low :], prob[which, k, low:high])
    for group in range(len(coef)):
        for k in range(n_classes):
            for f in range(coef.shape[2]):
                coef[group, k, f] = 0.0
            for c in range(n_categories):
                coef[group, k, 1 + c] = math.log(prob[layout.set_of[group], k, c])


@inner
def maximise_items(
    layout: Layout, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    """Clear `step` and `gradient`, and put in the items' part; false if a class has emptied."""
    prob, bounds = layout.prob, layout.bounds
    n_sets, n_classes, n_categories = prob.shape
    for i in range(len(theta)):
        step[i] = gradient[i] = 0.0
    for which in range(n_sets):
        for k in range(n_classes):
            start, size = (which * n_classes + k) * n_categories, 0.0
            for group in range(len(stats)):
                if layout.set_of[group] == which:
                    size += stats[group, k, 0]
                    for c in range(n_categories):
                        gradient[start + c] += stats[group, k, 1 + c] / prob[which, k, c]
            if not size >= EMPTY:
                return False
            for item in range(len(bounds) - 1):
                low, high = start + bounds[item], start + bounds[item + 1]
                simplex.update(theta[low:], gradient[low:high], step[low:], gradient[low:])
    return True


@implements(coefficients, Independent)
def _coefficients(measure: Independent, theta: Floats, coef: Floats) -> bool:
    layout, size = measure.layout, len(measure.mask)
    n_sets, n_classes, n_categories = layout.prob.shape
    means = layout.prob.size
    variances = means + n_sets * n_classes * size
    item_coefficients(layout, theta, coef)
    for group in range(len(coef)):
        for k in range(n_classes):
            for d in range(size):
                mean = theta[means + (layout.set_of[group] * n_classes + k) * size + d]
                variance = theta[variances + layout.spread_of[group, k] * size + d]
                if not variance > VARIANCE_FLOOR:
                    return False
                precision = 1 / variance
                coef[group, k, 1 + n_categories + d] = mean * precision
                coef[group, k, 1 + n_categories + size + d] = -0.5 * precision
                constant = mean * mean * precision + math.log(variance) + LOG_2PI
                coef[group, k, measure.mask[d]] -= 0.5 * constant
    return True


@implements(maximise, Independent)
def _maximise(
    measure: Independent, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    layout, size, counts = measure.layout, len(measure.mask), measure.counts
    n_sets, n_classes, n_categories = layout.prob.shape
    means = layout.prob.size
    variances = means + n_sets * n_classes * size
    if not maximise_items(layout, theta, stats, step, gradient):
        return False
    for i in range(len(counts)):
        counts[i] = 1e-300
    # Means first, then variances about the new means.
    for stage in range(2):
        for group in range(len(stats)):
            for k in range(n_classes):
                for d in range(size):
                    m = means + (layout.set_of[group] * n_classes + k) * size + d
                    v = variances + layout.spread_of[group, k] * size + d
                    n, total = (
                        stats[group, k, measure.mask[d]],
                        stats[group, k, 1 + n_categories + d],
                    )
                    precision, residual = 1 / theta[v], total - n * theta[m]
                    if stage == 0:
                        gradient[m] += residual * precision
                        counts[m - means] += n * precision
                    else:
                        squares = stats[group, k, 1 + n_categories + size + d]
                        excess = squares - theta[m] * (total + residual) - n * theta[v]
                        gradient[v] += 0.5 * excess * precision * precision
                        step[m] = gradient[m] / counts[m - means]
                        step[v] += excess + step[m] * (n * step[m] - 2 * residual)
                        counts[v - means] += n
    for v in range(variances, len(theta)):
        step[v] /= counts[v - means]
    return True
