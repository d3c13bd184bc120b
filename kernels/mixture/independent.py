"""Normal scores that are independent within a class.

A score enters by its density, through three features: a mask, the value and its square. A tied
score stands for an interval, its *level*, and enters through that level's own feature. The M-step
fills in a level's sums with their expectations, and is then the same for both.

Parameters: means (set, class, indicator), then variances (spread, indicator); with a trait, then
its loadings (set, indicator). Groups are stages: all observations that share their parameters.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..growth.core import LOG_2PI
from ..jit import short_loops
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
MEANS, VARIANCES, LOADINGS = range(3)


class Independent(NamedTuple):
    n_means: int
    starts: Ints  # (stage, class, 3): where its means, variances and loadings begin; -1 for none
    nodes: Floats
    recentred: bool  # False where constraints will change the means' steps
    columns: Ints  # (indicator, 3): its MASK, VALUE and SQUARE; -1 if every score is a level
    levels: Ints  # (indicator + 1,): the features at which each indicator's levels begin
    ends: Floats  # (feature, 2): a level's interval
    # The rest is working memory.
    cells: Floats  # (part, tile, lane): every level at every node, class and stage, for `truncate`
    flat_cells: Floats  # (part, cell): the same memory
    sums: Floats  # (stage, class, indicator, 2): the count, and the sum of the residuals
    counts: Floats  # like the parameters


@implements(coefficients, Independent)
def _coefficients(measure: Independent, theta: Floats, coef: Floats) -> int:
    short_loops()
    columns, cells, one = measure.columns, measure.flat_cells, np.uint64(1)
    n_classes, width, cell = measure.starts.shape[1], WIDE, np.uint64(0)
    for stage in range(len(coef)):
        for k in range(n_classes):
            starts = measure.starts[stage, k]
            for d in range(len(columns)):
                centre, variance = theta[starts[MEANS] + d], theta[starts[VARIANCES] + d]
                if not variance > NARROWNESS:
                    if not variance > COLLAPSING * max(1.0, centre * centre):
                        return COLLAPSED
                    width = NARROW
                precision, loading = 1 / variance, 0.0
                if starts[LOADINGS] >= 0:
                    loading = theta[starts[LOADINGS] + d]
                constant = math.log(variance) + LOG_2PI if columns[d, MASK] >= 0 else 0.0
                for q in range(len(measure.nodes)):
                    mean, out = centre + loading * measure.nodes[q], coef[stage, q * n_classes + k]
                    if columns[d, MASK] >= 0:
                        out[columns[d, VALUE]] = mean * precision
                        out[columns[d, SQUARE]] = -0.5 * precision
                        out[columns[d, MASK]] -= 0.5 * (mean * mean * precision + constant)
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
            for k in range(n_classes):
                for d in range(len(columns)):
                    for at_node in range(k, coef.shape[1], n_classes):
                        for f in span(measure.levels, d):
                            coef[stage, at_node, f] = cells[LOG_CHANCE, cell]
                            cell += one
    return width


@implements(maximise, Independent)
def _maximise(
    measure: Independent, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    short_loops()
    columns, cells, sums, counts = measure.columns, measure.flat_cells, measure.sums, measure.counts
    n_classes, cell = measure.starts.shape[1], np.uint64(0)
    for i in range(len(counts)):
        counts[i] = 1e-300
    for stage in range(len(stats)):
        for k in range(n_classes):
            starts = measure.starts[stage, k]
            for d in range(len(columns)):
                m, v, trait = starts[MEANS] + d, starts[VARIANCES] + d, starts[LOADINGS] + d
                variance, loading = theta[v], theta[trait] if trait >= d else 0.0
                precision, all_n, all_residual, excess = 1 / variance, 0.0, 0.0, 0.0
                for q in range(len(measure.nodes)):
                    node, own = measure.nodes[q], stats[stage, q * n_classes + k]
                    mean, n, residual = theta[m] + loading * node, 0.0, 0.0
                    if cells.shape[1]:
                        for f in span(measure.levels, d):
                            n += own[f]
                            residual += own[f] * cells[MEAN, cell]
                            excess += own[f] * cells[EXCESS, cell] * variance
                            cell += np.uint64(1)
                        residual *= math.sqrt(variance)
                    if columns[d, MASK] >= 0:
                        seen, total = own[columns[d, MASK]], own[columns[d, VALUE]]
                        n += seen
                        residual += total - seen * mean
                        excess += own[columns[d, SQUARE]] - seen * variance
                        excess -= mean * (2 * total - seen * mean)
                    all_n, all_residual = all_n + n, all_residual + residual
                    if trait >= d:
                        gradient[trait] += residual * node * precision
                        counts[trait] += n * node * node * precision
                sums[stage, k, d, 0], sums[stage, k, d, 1] = all_n, all_residual
                gradient[m] += all_residual * precision
                counts[m] += all_n * precision
                gradient[v] += 0.5 * excess * precision * precision
                counts[v] += all_n
                step[v] += excess
    for stage in range(len(stats)):
        for k in range(n_classes):
            starts = measure.starts[stage, k]
            for d in range(len(columns)):
                m, trait = starts[MEANS] + d, starts[LOADINGS] + d
                shift = step[m] = gradient[m] / counts[m]
                if measure.recentred:  # The variances are taken about the new means.
                    n, residual = sums[stage, k, d, 0], sums[stage, k, d, 1]
                    step[starts[VARIANCES] + d] += shift * (n * shift - 2 * residual)
                if trait >= d:
                    step[trait] = gradient[trait]
    for i in range(measure.n_means, len(counts)):
        step[i] /= counts[i]
    return True
