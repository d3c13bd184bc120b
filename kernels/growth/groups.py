"""Fit many groups of one sample's persons in one call, person by person.

`table` is (channel, person), and group g is its columns `rows[bounds[g] : bounds[g + 1]]`.
`persons` has tiles enough for the largest group. Row g of `thetas` belongs to group g.
"""

import math

import numpy as np

from ..arrays import Floats, Ints
from ..jit import inner, lean_kernel
from ..simd.lanes import LANES
from .core import Model, Work, ascend, evaluate, expand
from .persons import SCORES, WEIGHT, Persons, sweep

FIT, SCORE, EXPECTED_INFORMATION, OBSERVED_INFORMATION, EVALUATE = range(5)


@inner
def gather(table: Floats, rows: Ints, persons: Persons) -> None:
    """Put these persons in the tiles."""
    tiles = persons.tiles
    for tile in range(len(tiles)):
        own = rows[tile * LANES : (tile + 1) * LANES]
        for channel in range(len(table)):
            for lane in range(LANES):
                tiles[tile, channel, lane] = table[channel, own[lane]] if lane < len(own) else 0.0
        for lane in range(LANES):
            persons.personal[1, tile, 0, lane] = tiles[tile, WEIGHT, lane]


@lean_kernel
def each_group(
    task: int,
    model: Model,
    table: Floats,
    rows: Ints,
    bounds: Ints,
    thetas: Floats,
    tolerance: float,
    persons: Persons,
    work: Work,
    out: Floats,
) -> None:
    """Do one task for every group. They share a kernel, so that it is compiled once.

    FIT moves `thetas` to the maxima, and `out` (1, group) gets their log-likelihoods or NaN.
    EVALUATE gives those at `thetas`, and leaves the last gradient in `work`. SCORE adds to `out`
    (term, row). The others fill `out` (group * parameter, parameter).
    """
    size = thetas.shape[1]
    for group in range(len(thetas)):
        low, high, theta = bounds[group], bounds[group + 1], thetas[group]
        own = Persons(persons.tiles[: -((low - high) // LANES)], *persons[1:])
        gather(table, rows[low:high], own)
        if task == FIT:
            out[0, group] = ascend(model, own, theta, tolerance, work)
        elif task == SCORE:
            expand(model.ties, theta, work.spare[0])
            sweep(model, own, work.spare[0], np.int64(SCORES), work)
            for term in range(model.slots.shape[1]):
                for i in range(high - low):
                    out[model.slots[0, term], low + i] += own.scores[i // LANES, term, i % LANES]
        else:
            loglik = evaluate(model, own, theta, task == OBSERVED_INFORMATION, work)
            if task == EVALUATE:
                out[0, group] = loglik
                continue
            for i in range(size):
                for j in range(size):
                    out[group * size + i, j] = (
                        np.nan if math.isnan(loglik) else work.information[i, j]
                    )
