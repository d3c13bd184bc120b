"""Normal scores that are independent within a class.

A score enters by its density, through three features: a mask, the value and its square. A tied
score stands for an interval, its *level*, and enters through that level's own feature. The M-step
fills in a level's sums with their expectations, and is then the same for both.

Parameters: means (set, class, indicator), then variances (spread, indicator). Groups are stages:
the waves, or all waves as one if no parameter varies by wave.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..growth.core import LOG_2PI
from ..jit import short_loops, tiny
from .intervals import EXCESS, HIGH, LOG_CHANCE, LOW, MEAN, truncate
from .measure import (
    COLLAPSED,
    COLLAPSING,
    NARROW,
    NARROWNESS,
    WIDE,
    coefficients,
    implements,
    maximise,
)
from .simplex import span

MASK, VALUE, SQUARE = range(3)


class Independent(NamedTuple):
    n_sets: int
    spread_of: Ints  # (stage, class)
    columns: Ints  # (indicator, 3): its MASK, VALUE and SQUARE; -1 if every score is a level
    levels: Ints  # (indicator + 1,): the features at which each indicator's levels begin
    ends: Floats  # (feature, 2): a level's interval
    # The rest is working memory.
    cells: Floats  # (part, tile, lane): every level in every class and stage, for `truncate`
    flat_cells: Floats  # (part, cell): the same memory
    sums: Floats  # (stage, class, indicator, 2): the count, and the sum of the residuals
    counts: Floats  # like the parameters


@tiny
def locate(measure: Independent, stage: int, k: int) -> tuple[int, int]:
    """Return where a class's means and its variances begin in the parameters."""
    _, n_classes, size, _ = measure.sums.shape
    means = (0 if measure.n_sets == 1 else stage) * n_classes + k
    return means * size, (measure.n_sets * n_classes + measure.spread_of[stage, k]) * size


@implements(coefficients, Independent)
def _coefficients(measure: Independent, theta: Floats, coef: Floats) -> int:
    short_loops()
    columns, cells, one = measure.columns, measure.flat_cells, np.uint64(1)
    width, cell = WIDE, np.uint64(0)
    for stage in range(len(coef)):
        for k in range(coef.shape[1]):
            means, variances = locate(measure, stage, k)
            for d in range(len(columns)):
                mean, variance = theta[means + d], theta[variances + d]
                if not variance > NARROWNESS:
                    if not variance > COLLAPSING * max(1.0, mean * mean):
                        return COLLAPSED
                    width = NARROW
                precision = 1 / variance
                if columns[d, MASK] >= 0:
                    coef[stage, k, columns[d, VALUE]] = mean * precision
                    coef[stage, k, columns[d, SQUARE]] = -0.5 * precision
                    constant = mean * mean * precision + math.log(variance) + LOG_2PI
                    coef[stage, k, columns[d, MASK]] -= 0.5 * constant
                if cells.shape[1]:
                    per_sd = math.sqrt(precision)
                    for f in span(measure.levels, d):
                        cells[LOW, cell] = (measure.ends[f, 0] - mean) * per_sd
                        cells[HIGH, cell] = (measure.ends[f, 1] - mean) * per_sd
                        cell += one
    if cell:
        truncate(measure.cells)
        cell = np.uint64(0)
        for stage in range(len(coef)):
            for k in range(coef.shape[1]):
                for f in range(np.uint64(measure.levels[0]), np.uint64(measure.levels[-1])):
                    coef[stage, k, f] = cells[LOG_CHANCE, cell]
                    cell += one
    return width


@implements(maximise, Independent)
def _maximise(
    measure: Independent, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    short_loops()
    columns, cells, sums, counts = measure.columns, measure.flat_cells, measure.sums, measure.counts
    cell = np.uint64(0)
    for i in range(len(counts)):
        counts[i] = 1e-300
    for stage in range(len(stats)):
        for k in range(stats.shape[1]):
            means, variances = locate(measure, stage, k)
            for d in range(len(columns)):
                mean, variance = theta[means + d], theta[variances + d]
                n = residual = excess = 0.0
                if cells.shape[1]:
                    for f in span(measure.levels, d):
                        n += stats[stage, k, f]
                        residual += stats[stage, k, f] * cells[MEAN, cell]
                        excess += stats[stage, k, f] * cells[EXCESS, cell]
                        cell += np.uint64(1)
                    residual, excess = residual * math.sqrt(variance), excess * variance
                if columns[d, MASK] >= 0:
                    seen, total = (
                        stats[stage, k, columns[d, MASK]],
                        stats[stage, k, columns[d, VALUE]],
                    )
                    n += seen
                    residual += total - seen * mean
                    excess += stats[stage, k, columns[d, SQUARE]] - seen * variance
                    excess -= mean * (2 * total - seen * mean)
                sums[stage, k, d, 0], sums[stage, k, d, 1] = n, residual
                precision = 1 / variance
                gradient[means + d] += residual * precision
                counts[means + d] += n * precision
                gradient[variances + d] += 0.5 * excess * precision * precision
                counts[variances + d] += n
                step[variances + d] += excess
    # The variances are taken about the new means.
    for stage in range(len(stats)):
        for k in range(stats.shape[1]):
            means, variances = locate(measure, stage, k)
            for d in range(len(columns)):
                shift = step[means + d] = gradient[means + d] / counts[means + d]
                step[variances + d] += shift * (
                    sums[stage, k, d, 0] * shift - 2 * sums[stage, k, d, 1]
                )
    for v in range(locate(measure, 0, 0)[1], len(theta)):
        step[v] /= counts[v]
    return True
