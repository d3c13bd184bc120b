"""Score-based tests of whether a model's parameters change along a covariate.

They take any model's casewise scores. Keys and ends are as in kernels/trees/partition.py.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...kernels.arrays import Floats, Ints
from ...kernels.simd.components import WIDTH
from ...kernels.trees.fluctuation import (
    between_runs,
    cross_products,
    inverse_root,
    largest_departure,
    rotate,
    run_sums,
)
from ...kernels.trees.partition import ROW
from ...kernels.trees.tails import log_chi_square_tail, log_maximum_tail
from ...panels.survey import sums_by
from .orders import Runs

UNWEIGHTED = np.empty((0, 0, WIDTH))


@dataclass(frozen=True, eq=False)
class Whitened:
    """Scores whose cross-products sum to the identity, laid out as in fluctuation.py."""

    u: Floats  # (plane, row, WIDTH)
    df: int
    cluster: Ints | None  # (row,)
    excess: Floats  # (component,): the design effect of the clusters, less 1

    def sums(self, keys: Ints, ends: Ints) -> Floats:
        """Return (run, component): the sums within each run."""
        sums = np.empty((len(self.u), len(ends), WIDTH))
        run_sums(self.u, keys, ends, sums)
        return np.hstack(list(sums))[:, : self.df]


def whiten(
    scores: Floats,
    cluster: Ints | None,
    reported: Floats | None,
    *,
    keys: Ints | None = None,
    memory: Floats | None = None,
) -> Whitened:
    """Decorrelate (parameter, row) scores, over the rows in `keys` or else over all.

    Rows of zeros must pad the scores to whole tiles. Only WDMo depends on how the
    components are rotated. It asks for the symmetric root in the reported parameters, by passing
    `reported` (working, reported). With clusters, the components are those that are uncorrelated
    between clusters too.
    """
    size, n = scores.shape
    if keys is not None:
        has = np.zeros(n)
        has[keys & ROW] = 1.0
        scores = (scores - (scores @ has / len(keys))[:, None]) * has
    root = _whitener(scores)
    df, excess = root.shape[1], np.zeros(root.shape[1])
    if cluster is not None:
        sums = sums_by(scores.T[: len(cluster)], cluster) @ root
        effects, rotation = np.linalg.eigh(sums.T @ sums)
        # Few clusters make some effects look far below 1, which would inflate the statistic.
        root, excess = root @ rotation, np.maximum(effects - 1, 0)
    elif reported is not None and df == size:
        first, _, second = np.linalg.svd(np.linalg.solve(root, reported))
        root = root @ first @ second
    root = _planes(root)
    room = len(root) * n * WIDTH
    u = (np.empty(room) if memory is None else memory[:room]).reshape(len(root), n, WIDTH)
    rotate(scores, root, u)
    return Whitened(u, df, cluster, excess)


def _whitener(scores: Floats) -> Floats:
    """Return a (parameter, component) root of the inverse cross-products, as far as they vary."""
    products = np.zeros((len(scores), len(scores)))
    cross_products(scores, products)
    if inverse_root(root := products.copy()):
        return root.T
    values, vectors = np.linalg.eigh(products, "L")
    varies = values > 1e-12 * values[-1]
    return vectors[:, varies] / np.sqrt(values[varies])


def _planes(table: Floats) -> Floats:
    """Lay (row, component) out as (plane, row, WIDTH)."""
    rows, df = table.shape
    whole = np.zeros((rows, df + -df % WIDTH))
    whole[:, :df] = table
    return np.ascontiguousarray(whole.reshape(rows, -1, WIDTH).swapaxes(0, 1))


def lm_test(scores: Whitened, runs: Runs, rare: int) -> tuple[float, float]:
    """Return the statistic and log p for a difference between runs."""
    weights = UNWEIGHTED
    if scores.cluster is not None:
        sizes = np.diff(runs.ends, prepend=0)
        weights = _weights(scores, runs.keys, sizes, np.repeat(np.arange(len(sizes)), sizes))
    statistic = between_runs(*runs, weights, scores.df, rare)
    return statistic, log_chi_square_tail(statistic, scores.df * (len(runs.ends) - 1))


def maximum_test(scores: Whitened, runs: Runs, cuts: slice, joint: bool) -> tuple[float, float]:
    """Return the statistic and log p for a change at some ends: maxLM if `joint`, else WDM."""
    counts, n = runs.counts[cuts], runs.counts[-1]
    weights = UNWEIGHTED if scores.cluster is None else _weights(scores, runs.keys, counts)
    largest = largest_departure(runs.u, runs.keys, runs.ends[cuts], counts, n, weights, joint)
    if joint:
        return largest, log_maximum_tail(largest, scores.df, counts, n)
    return math.sqrt(largest), log_any(log_maximum_tail(largest, 1, counts, n), scores.df)


def log_any(log_p: float, count: int) -> float:
    """Return log(1 - (1 - p) ** count)."""
    if log_p < -40:
        return log_p + math.log(count)
    return math.log(-math.expm1(count * math.log1p(-min(math.exp(log_p), 1 - 1e-16))))


def _weights(scores: Whitened, keys: Ints, sizes: Ints, group: Ints | None = None) -> Floats:
    """Return (plane, set, WIDTH): one over the design effect of the sum in each set of rows.

    The sets are the groups, or else the first `sizes` keys. Clustering inflates a sum as far as
    pairs from one cluster fall on the same side: in full for a school's covariate, and not at all
    for one that is scattered over pupils.
    """
    assert scores.cluster is not None
    cluster, n = scores.cluster[keys & ROW], len(keys)
    mates = np.bincount(cluster)[cluster] - 1.0
    cell = pd.Series(cluster if group is None else cluster * len(sizes) + group)
    earlier = cell.groupby(cell).cumcount().to_numpy()
    both, first = (
        np.cumsum(each)[sizes - 1] if group is None else np.bincount(group, each)
        for each in (2.0 * earlier, mates)
    )
    share, pairs = sizes / n, max(mates.sum(), 1.0)
    together = (both - 2 * share * first + share**2 * pairs) / (pairs * share * (1 - share))
    return _planes(1 / (1 + np.outer(np.maximum(together, 0), scores.excess)))
