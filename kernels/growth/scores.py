"""Each person's gradient of the growth model's log-density, for robust errors and for trees."""

import numpy as np

from ..arrays import Floats, Ints
from ..jit import lean_kernel
from ..simd.lanes import LANES, full, load, spread, store
from .core import Model, Work, expand, implied, invert_pattern


@lean_kernel
def casewise_scores(
    model: Model, thetas: Floats, y: Floats, starts: Ints, work: Work, room: Floats, scores: Floats
) -> None:
    """Fill `scores` (term, person) for groups of persons, each with its own row of `thetas`.

    `starts` says where each pattern begins in each group, in turn. `scores` must go on for LANES
    columns after the last person; they are overwritten. `room` is (wave + factor + wave, LANES).
    """
    slots, (waves, factors) = model.slots[0], model.loadings.shape
    errors, pull = room[:waves], room[waves:]
    for cell in range(len(starts) - 1):
        group, pattern = divmod(cell, len(model.observed))
        if pattern == 0:
            expand(model.ties, thetas[group], work.spare[0])
            implied(model, np.int64(0), work.spare[0], work)
        if starts[cell] < starts[cell + 1]:
            invert_pattern(model, pattern, work)
        for low in range(starts[cell], starts[cell + 1], LANES):
            for s in range(waves):
                values, mean = y[s, low:], work.mean[s]
                if len(values) >= LANES:
                    store(errors, (s,), load(values, (0,)) - mean)
                else:
                    for i in range(len(values)):
                        errors[s, i] = values[i] - mean
            for a in range(factors + waves):
                total = full(pull, 0.0)
                for s in range(waves):
                    total += spread(work.weights, (a, s)) * load(errors, (s,))
                store(pull, (a,), total)
                if a < factors:
                    store(scores[a, low:], (0,), total)
            total = full(pull, 0.0)
            for term in range(len(model.pairs)):
                a, b, slot = model.pairs[term, 0], model.pairs[term, 1], slots[factors + term]
                excess = load(pull, (a,)) * load(pull, (b,)) - work.precision[a, b]
                total += (0.5 if a == b else 1.0) * excess
                if term + 1 == len(model.pairs) or slots[factors + term + 1] != slot:
                    store(scores[slot, low:], (0,), total)
                    total = full(pull, 0.0)
