"""How the persons were sampled: their weights, clusters and strata."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..kernels.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Survey:
    """Each array has an entry for each person. Labels are coded 0, 1, 2, ..., without gaps."""

    weights: Floats | None = None  # with a mean of 1
    cluster: Ints | None = None  # A cluster lies within one stratum.
    strata: Ints | None = None

    @property
    def simple(self) -> bool:
        """Whether it is a simple random sample, so that the likelihood is a true one."""
        return self.weights is None and self.cluster is None and self.strata is None

    @property
    def features(self) -> str:
        """What it has, in words, as "weights and clusters"."""
        parts = {"weights": self.weights, "strata": self.strata, "clusters": self.cluster}
        *others, last = [name for name, each in parts.items() if each is not None] or [""]
        return f"{', '.join(others)} and {last}" if others else last

    @property
    def n_clusters(self) -> float:
        """Infinity if the persons are independent."""
        return np.inf if self.cluster is None else int(self.cluster.max()) + 1

    @property
    def degrees_of_freedom(self) -> float:
        return self.n_clusters - (1 if self.strata is None else int(self.strata.max()) + 1)

    @cached_property
    def design_effect(self) -> float:
        """Kish's factor, by which unequal weights raise variances and likelihood ratios."""
        return 1.0 if self.weights is None else float(np.mean(self.weights**2))

    def weighted(self, values: Any) -> Floats:
        """Multiply (person, ...) values by the weights."""
        return values if self.weights is None else (values.T * self.weights).T

    def take(self, rows: Any) -> Self:
        """Return the survey of some persons, with the weights rescaled to a mean of 1."""
        weights = None if self.weights is None else self.weights[rows] / self.weights[rows].mean()
        cluster, strata = (
            None if codes is None else np.unique(codes[rows], return_inverse=True)[1]
            for codes in (self.cluster, self.strata)
        )
        return type(self)(weights, cluster, strata)

    def deviations(self, scores: Floats) -> Floats:
        """Return rows whose cross-product is the sampling covariance of the scores' weighted total.

        `scores` is (person, parameter), unweighted. Clusters, or else persons, count as drawn with
        replacement within strata. One that is alone in its stratum deviates from zero, which errs
        on the safe side.
        """
        if self.simple:
            return scores
        totals = self.weighted(scores)
        strata = np.zeros(len(scores), np.int64) if self.strata is None else self.strata
        if self.cluster is not None:
            totals = sums_by(totals, self.cluster)
            strata = strata[np.unique(self.cluster, return_index=True)[1]]
        if len(totals) == 1:
            return totals * np.nan
        counts = np.bincount(strata)[strata, None]
        means = sums_by(totals, strata)[strata] / counts
        return (totals - means * (counts > 1)) * np.sqrt(counts / (counts - 1).clip(1))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Survey) and all(
            np.array_equal(vars(self)[name], vars(other)[name])
            for name in ("weights", "cluster", "strata")
        )


def sums_by(values: Floats, codes: Ints) -> Floats:
    """Sum (person, column) values within groups that are coded 0, 1, 2, ..."""
    return np.column_stack([np.bincount(codes, column) for column in values.T])
