"""The growth model in many nodes at once, where its data enter through their moments.

`y` (wave, row), `weights` and `patterns` (row,) hold the nodes' persons, one node after another.
Node i has the rows from `bounds[i]` to `bounds[i + 1]`, and the parameters `thetas[i]`.
"""

import math

from ..arrays import Floats, Ints
from ..growth.core import Model, Work, maximise
from ..growth.scores import casewise_scores
from ..jit import lean_kernel
from ..linalg import add_moments, add_weighted_moments

SHORT = 8  # rows that are quicker to add one by one


@lean_kernel
def node_moments(y: Floats, weights: Floats, patterns: Ints, bounds: Ints, out: Floats) -> None:
    """Add to `out` (node, pattern, 1 + wave, 1 + wave). Weights of 1 allow a quicker way."""
    for node in range(len(out)):
        low = bounds[node]
        while low < bounds[node + 1]:
            high, plain = low, True
            while high < bounds[node + 1] and patterns[high] == patterns[low]:
                plain &= weights[high] == 1.0
                high += 1
            if plain and high - low > SHORT:
                add_moments(y, low, high, out[node, patterns[low]])
            else:
                add_weighted_moments(y, weights, low, high, out[node, patterns[low]])
            low = high


@lean_kernel
def fit_nodes(
    model: Model,
    moments: Floats,
    thetas: Floats,
    tolerance: float,
    series: bool,
    work: Work,
    logliks: Floats,
) -> None:
    """Move `thetas` to the maxima. In a `series` of like nodes, each starts at the last one's."""
    for i in range(len(logliks)):
        if series and i and not math.isnan(logliks[i - 1]):
            for j in range(thetas.shape[1]):
                thetas[i, j] = thetas[i - 1, j]
        logliks[i] = maximise(model, moments[i : i + 1], thetas[i], tolerance, work)


@lean_kernel
def node_scores(
    model: Model, thetas: Floats, y: Floats, starts: Ints, work: Work, room: Floats, scores: Floats
) -> None:
    """As `casewise_scores`; `starts` says where each pattern begins in each node, in turn."""
    step = len(model.observed)
    for i in range(len(thetas)):
        casewise_scores(
            model, thetas[i], y, starts[i * step : (i + 1) * step + 1], work, room, scores
        )
