"""Splits that follow the scores alone, and so cost no fits."""

import numpy as np

from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.trees.branches import UNDECIDED, Branches
from ...kernels.trees.instability import Results
from .covariates import Covariates
from .whitening import Whitened


def split_by_scores(
    covariates: Covariates, scores: Whitened, results: Results, chosen: Ints, least: int
) -> Branches:
    """Split each node where its `chosen` covariate, if not -1, departs the most."""
    splits = covariates.leaves(len(chosen))
    unordered = covariates.unordered[chosen] & (chosen >= 0)
    (nodes,) = np.nonzero((chosen >= 0) & ~unordered)
    splits.cut[nodes] = results.cut[nodes, chosen[nodes]]
    found = splits.cut >= 0
    if len(nodes := np.flatnonzero(unordered)):
        ranks, heights = principal_order(covariates, scores, chosen, unordered, least)
        found[nodes] = heights.max(axis=1) >= 0
        splits.sides[nodes] = np.where(
            ranks < 0, UNDECIDED, ranks <= heights.argmax(axis=1)[:, None]
        )
    splits.covariate[found] = chosen[found]
    return splits


def principal_order(
    covariates: Covariates, scores: Whitened, chosen: Ints, nodes: Bools, least: int
) -> tuple[Ints, Floats]:
    """Order the categories of some nodes along the principal axis of their mean scores.

    Return (node, category) ranks, with -1 for an absent category, and (node, rank) departures of
    a cut after each rank, with -1 where a side would have fewer than `least` persons.
    """
    groups, shape = scores.groups, (int(nodes.sum()), covariates.width)
    (places,) = np.nonzero(nodes.repeat(groups.sizes))
    owner = groups.owner[places]
    codes = covariates.codes[chosen[owner], groups.rows[places]]
    places, cells = places[codes >= 0], ((nodes.cumsum() - 1)[owner] * shape[1] + codes)[codes >= 0]

    def tally(values: Floats | None) -> np.ndarray:
        return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape)

    u = np.hstack(list(scores.u.take(places, 1)))
    sums = np.stack([tally(column) for column in u.T[: scores.size]], axis=2)
    counts = tally(None)
    mass = tally(scores.design.weight[places]) if len(scores.design.weight) else counts
    shares = (mass / mass.sum(axis=1, keepdims=True))[..., None]
    sums -= shares * sums.sum(axis=1, keepdims=True)  # Those who lack the covariate are left out.
    means = sums / np.maximum(shares, 1e-300)
    axis = np.linalg.eigh(sums.swapaxes(1, 2) @ means)[1][..., -1:]
    order = np.where(counts > 0, (means @ axis)[..., 0], np.inf).argsort(axis=1)
    each = np.arange(shape[0])[:, None]
    left, share = counts[each, order].cumsum(axis=1), shares[each, order, 0].cumsum(axis=1)
    squares = np.square(sums[each, order].cumsum(axis=1)).sum(axis=2)
    admissible = np.minimum(left, left[:, -1:] - left) >= least
    heights = np.where(admissible, squares / np.maximum(share * (1 - share), 1e-12), -1.0)
    return np.where(counts > 0, order.argsort(axis=1), -1), heights
