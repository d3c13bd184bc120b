"""Growing many trees, each on a subsample, with the same result on any number of threads."""

import itertools
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ...errors import InputError
from ...kernels.arrays import Bools
from ..long_work import Progress, stoppable_map
from ..options.trees import Draws
from .node_model import NodeModel

Result = TypeVar("Result")
BATCH = 2**14  # persons in the trees that grow together: their scores fit the cache
LEAST_CLUSTERS = 5


def on_subsamples(
    job: Callable[[Bools, np.random.Generator], Result],
    model: NodeModel,
    how: Draws,
    share: float,
    count: int,
) -> list[Result]:
    """Do a job on batches of subsamples, each a (tree, person) table of who is in."""
    survey, n = model.survey, model.root.n
    cluster = np.arange(n) if survey.cluster is None else survey.cluster
    strata = np.zeros(cluster.max() + 1)
    if survey.strata is not None:
        strata[cluster] = survey.strata
    if len(strata) < LEAST_CLUSTERS or min(share, 1 - share) * len(strata) < 1:
        unit = "persons" if survey.cluster is None else "clusters"
        raise InputError(
            f"Each tree is grown on {share:.1%} of the {unit}, and {len(strata)} are too few for "
            f"that: it takes {LEAST_CLUSTERS}, and one to be drawn and one to be left out."
        )
    size, progress, batches = -(-BATCH // int(n * share)), Progress(), itertools.count(1)

    def batch(low: int) -> Result:
        rng, trees = np.random.default_rng([how.seed, low]), min(size, count - low)
        # Systematic draws from shuffled strata give each stratum its share, to within one.
        order = (rng.random((trees, len(strata))) + strata).argsort(axis=1)
        steps = np.floor(rng.random((trees, 1)) + share * np.arange(len(strata) + 1))
        drawn = np.empty(order.shape, dtype=bool)
        np.put_along_axis(drawn, order, np.diff(steps) > 0, axis=1)
        result = job(drawn[:, cluster], rng)
        progress.tell(f"Grew {min(next(batches) * size, count):,} of {count:,} trees on subsamples")
        return result

    return stoppable_map(batch, range(0, count, size), how.threads)
