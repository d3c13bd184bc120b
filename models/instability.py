"""Score-based tests of whether a model's parameters change along a covariate.

They take any model's casewise scores. Keys and ends are as in kernels/partition.py.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..kernels.jit import Floats, Ints
from ..kernels.partition import ROW, largest_departure, run_sums
from ..kernels.tails import log_chi_square_tail, log_maximum_tail
from .sandwich import cluster_sums

BLOCK = 2048  # rows; products that fit in the cache take half the time
UNWEIGHTED = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Whitened:
    """Scores whose cross-products sum to the identity."""

    u: Floats  # (row, component)
    cluster: Ints | None  # (row,)
    excess: Floats  # (component,): the design effect of the clusters, less 1

    @property
    def df(self) -> int:
        return self.u.shape[1]


def whiten(
    scores: Floats,
    cluster: Ints | None,
    reported: Floats | None,
    *,
    keys: Ints | None = None,
    memory: Floats | None = None,
) -> Whitened:
    """Decorrelate (parameter, row) scores, over the rows in `keys` or else over all.

    Only WDMo depends on how the components are rotated. It asks for the symmetric root in the
    reported parameters, by passing `reported` (working, reported). With clusters, the components
    are those that are uncorrelated between clusters too.
    """
    if keys is not None:
        has = np.zeros(scores.shape[1])
        has[keys & ROW] = 1.0
        scores = (scores - (scores @ has / len(keys))[:, None]) * has
    values, vectors = np.linalg.eigh(scores @ scores.T)
    df = int(np.count_nonzero(values > 1e-12 * values[-1]))
    lengths, vectors = np.sqrt(values[len(values) - df :]), vectors[:, len(values) - df :]
    root, excess = vectors / lengths, np.zeros(df)
    if cluster is not None:
        sums = cluster_sums(scores.T, cluster) @ root
        effects, rotation = np.linalg.eigh(sums.T @ sums)
        # Few clusters make some effects look far below 1, which would inflate the statistic.
        root, excess = root @ rotation, np.maximum(effects - 1, 0)
    elif reported is not None and df == len(root):
        first, _, second = np.linalg.svd((vectors * lengths).T @ reported)
        root = root @ first @ second
    n = scores.shape[1]
    u = np.empty((n, df)) if memory is None else memory[: n * df].reshape(n, df)
    for low in range(0, n, BLOCK):
        np.matmul(scores.T[low : low + BLOCK], root, out=u[low : low + BLOCK])
    return Whitened(u, cluster, excess)


def lm_test(scores: Whitened, keys: Ints, ends: Ints, rare: int) -> tuple[float, float]:
    """Return the statistic and log p for a difference between runs.

    In a run of fewer than `rare` rows, one outlier would pass for a difference. There each
    row's own square is replaced by its expectation, so only agreement between rows counts.
    """
    squares, sizes = run_sums(scores.u, keys, ends) ** 2, ends.copy()
    sizes[1:] -= ends[:-1]
    if sizes.min() < rare:
        own = run_sums(scores.u**2 - 1 / len(keys), keys, ends)
        squares -= own * (sizes < rare)[:, None]
    if scores.cluster is not None:
        squares *= _weights(scores, keys, sizes, np.repeat(np.arange(len(ends)), sizes))
    statistic = max(float(len(keys) / sizes @ squares.sum(axis=1)), 0.0)
    return statistic, log_chi_square_tail(statistic, scores.df * (len(ends) - 1))


def maximum_test(scores: Whitened, keys: Ints, ends: Ints, joint: bool) -> tuple[float, float]:
    """Return the statistic and log p for a change at any cut: maxLM if `joint`, else WDM."""
    weights = UNWEIGHTED if scores.cluster is None else _weights(scores, keys, ends[:-1])
    largest = largest_departure(scores.u, keys, ends, weights, joint)
    if joint:
        return largest, log_maximum_tail(largest, scores.df, ends)
    return math.sqrt(largest), log_any(log_maximum_tail(largest, 1, ends), scores.df)


def log_any(log_p: float, count: int) -> float:
    """Return log(1 - (1 - p) ** count)."""
    if log_p < -40:
        return log_p + math.log(count)
    return math.log(-math.expm1(count * math.log1p(-min(math.exp(log_p), 1 - 1e-16))))


def _weights(scores: Whitened, keys: Ints, sizes: Ints, group: Ints | None = None) -> Floats:
    """Return (set, component): one over the design effect of the scores' sum in each set of rows.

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
    return 1 / (1 + np.outer(np.maximum(together, 0), scores.excess))
