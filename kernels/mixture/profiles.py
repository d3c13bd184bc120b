"""Latent profiles: categorical items, and normal indicators independent within a class.

Features: 1 if anything was observed; one per category of each item; the continuous values;
their squares; and a mask for each pattern of missingness that an indicator has to itself.
Parameters: the items' probabilities (set, class, category), means (set, class, indicator) and
variances (spread, indicator). There is one set if measurement is invariant, else one per wave.
"""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from ..growth.core import LOG_2PI
from ..jit import inner, short_loops
from .measure import EMPTY, VARIANCE_FLOOR, coefficients, implements, maximise


class Layout(NamedTuple):
    """Which parameters each group of observations uses.

    A stage is a wave, or all waves if no measurement parameter varies by wave.
    """

    stage_of: Ints  # (group,)
    set_of: Ints  # (group,)
    spread_of: Ints  # (stage, class)
    n_sets: int
    n_categories: int  # of all items


class Independent(NamedTuple):
    """Its groups are the stages."""

    layout: Layout
    mask: Ints  # (indicator,): the feature that says it was observed
    counts: Floats  # like the means and variances; working memory


@inner
def item_coefficients(layout: Layout, theta: Floats, coef: Floats) -> None:
    """Clear `coef`, and put in the items' log probabilities."""
    short_loops()
    n_groups, n_classes, n_features = coef.shape
    for group in range(n_groups):
        for k in range(n_classes):
            start = (layout.set_of[group] * n_classes + k) * layout.n_categories
            for f in range(n_features):
                is_item = 1 <= f <= layout.n_categories
                coef[group, k, f] = math.log(theta[start + f - 1]) if is_item else 0.0


@inner
def item_gradient(layout: Layout, theta: Floats, stats: Floats, gradient: Floats) -> bool:
    """Put in the derivatives by the items' probabilities; return false if a class has emptied."""
    short_loops()
    n_groups, n_classes, _ = stats.shape
    for which in range(layout.n_sets):
        for k in range(n_classes):
            start, size = (which * n_classes + k) * layout.n_categories, 0.0
            for group in range(n_groups):
                if layout.set_of[group] == which:
                    size += stats[group, k, 0]
                    for c in range(layout.n_categories):
                        gradient[start + c] += stats[group, k, 1 + c] / theta[start + c]
            if not size >= EMPTY:
                return False
    return True


@implements(coefficients, Independent)
def _coefficients(measure: Independent, theta: Floats, coef: Floats) -> bool:
    short_loops()
    layout, size = measure.layout, len(measure.mask)
    n_classes, n_categories = layout.spread_of.shape[1], layout.n_categories
    means = layout.n_sets * n_classes * n_categories
    variances = means + layout.n_sets * n_classes * size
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
    short_loops()
    layout, size, counts = measure.layout, len(measure.mask), measure.counts
    n_classes, n_categories = layout.spread_of.shape[1], layout.n_categories
    means = layout.n_sets * n_classes * n_categories
    variances = means + layout.n_sets * n_classes * size
    if not item_gradient(layout, theta, stats, gradient):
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
