"""Categorical items. This family comes first, even if it is empty, and clears the coefficients.

Features: 1 if anything was observed, then one for each category of each item.
Parameters: the probabilities (set, class, category).
"""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from ..jit import short_loops
from .measure import EMPTY, WIDE, coefficients, implements, maximise


class Items(NamedTuple):
    set_of: Ints  # (group,): there is one set if measurement is invariant, else one a wave
    n_sets: int
    n_categories: int  # of all items


@implements(coefficients, Items)
def _coefficients(measure: Items, theta: Floats, coef: Floats) -> int:
    short_loops()
    n_groups, n_classes, n_features = coef.shape
    for group in range(n_groups):
        for k in range(n_classes):
            start = (measure.set_of[group] * n_classes + k) * measure.n_categories
            for f in range(n_features):
                is_item = 1 <= f <= measure.n_categories
                coef[group, k, f] = math.log(theta[start + f - 1]) if is_item else 0.0
    return WIDE


@implements(maximise, Items)
def _maximise(measure: Items, theta: Floats, stats: Floats, step: Floats, gradient: Floats) -> bool:
    short_loops()
    n_groups, n_classes, _ = stats.shape
    for which in range(measure.n_sets):
        for k in range(n_classes):
            start, size = (which * n_classes + k) * measure.n_categories, 0.0
            for group in range(n_groups):
                if measure.set_of[group] == which:
                    size += stats[group, k, 0]
                    for c in range(measure.n_categories):
                        gradient[start + c] += stats[group, k, 1 + c] / theta[start + c]
            if not size >= EMPTY:
                return False
    return True
