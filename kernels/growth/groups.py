"""Do one task for many groups in one call, from their moments or person by person.

The tasks share a kernel, so that what they have in common is compiled once. Row g of `thetas`
belongs to group g.

FIT moves `thetas` to the maxima, and `out` (1, group) gets their log-likelihoods or NaN. EVALUATE
gives those at `thetas`, and leaves the last gradient in `work`. The two kinds of information fill
`out` (group * parameter, parameter).
"""

import math
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..jit import inner, lean_kernel
from ..simd.lanes import LANES
from .core import Model, Work, evaluate, expand
from .maximum import climb, closed_form
from .persons import SCORES, WEIGHT, Persons, sweep

FIT, FIT_SERIES, SCORE, EXPECTED_INFORMATION, OBSERVED_INFORMATION, EVALUATE = range(6)


@inner
def perform(
    task: int,
    model: Model,
    data: Any,
    theta: Floats,
    tolerance: float,
    work: Work,
    stop: Bools,
    out: Floats,
    group: int,
) -> None:
    """Do one group's task. A fit that fails from `theta` tries the model's start."""
    size = len(theta)
    if task <= FIT_SERIES:
        for again in range(2):
            for i in range(size * again):
                theta[i] = model.start[i]
            out[0, group] = climb(model, data, theta, tolerance, work, stop)
            if not math.isnan(out[0, group]):
                return
        return
    loglik = evaluate(model, data, theta, task == OBSERVED_INFORMATION, work)
    if task == EVALUATE:
        out[0, group] = loglik
        return
    for i in range(size):
        for j in range(size):
            out[group * size + i, j] = np.nan if math.isnan(loglik) else work.information[i, j]


@lean_kernel
def by_moments(
    task: int,
    model: Model,
    moments: Floats,
    thetas: Floats,
    tolerance: float,
    work: Work,
    stop: Bools,
    out: Floats,
) -> None:
    """`moments[g]` is as in `core.py`. In FIT_SERIES, each group starts where the last ended."""
    for group in range(len(thetas)):
        theta = thetas[group]
        if task == FIT_SERIES and group and not math.isnan(out[0, group - 1]):
            for i in range(len(theta)):
                theta[i] = thetas[group - 1, i]
        if task <= FIT_SERIES and model.closed:
            out[0, group] = closed_form(model, moments[group], theta, work)
        else:
            perform(task, model, moments[group], theta, tolerance, work, stop, out, group)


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
def by_persons(
    task: int,
    model: Model,
    table: Floats,
    rows: Ints,
    bounds: Ints,
    thetas: Floats,
    tolerance: float,
    persons: Persons,
    work: Work,
    stop: Bools,
    out: Floats,
) -> None:
    """`table` is (channel, person), and group g is its columns `rows[bounds[g] : bounds[g + 1]]`.

    `persons` has tiles enough for the largest group. SCORE adds to `out` (term, row).
    """
    for group in range(len(thetas)):
        low, high, theta = bounds[group], bounds[group + 1], thetas[group]
        own = Persons(persons.tiles[: -((low - high) // LANES)], *persons[1:])
        gather(table, rows[low:high], own)
        if task == SCORE:
            expand(model.ties, theta, work.spare[0])
            sweep(model, own, work.spare[0], np.int64(SCORES), work)
            for term in range(model.slots.shape[1]):
                for i in range(high - low):
                    out[model.slots[0, term], low + i] += own.scores[i // LANES, term, i % LANES]
        else:
            perform(task, model, own, theta, tolerance, work, stop, out, group)
