"""Random draws that are alike within clusters, while each person's own stay as they were."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...kernels.arrays import Floats, Ints


@dataclass(frozen=True)
class Clusters:
    """Persons are dealt to the clusters in turn, so any run of them is spread over all."""

    n: int
    size: int = 1

    @property
    def count(self) -> int:
        return -(-self.n // self.size)

    @property
    def codes(self) -> Ints:
        return np.arange(self.n) % self.count

    def alike(self, icc: float, rng: np.random.Generator) -> Any:
        """Return a generator whose draws along the first axis have this intraclass correlation."""
        return _Alike(self, icc, rng) if icc else rng


@dataclass(frozen=True)
class _Alike:
    clusters: Clusters
    icc: float
    rng: np.random.Generator

    def standard_normal(self, shape: tuple[int, ...]) -> Floats:
        shared = self.rng.standard_normal((self.clusters.count, *shape[1:]))[self.clusters.codes]
        own = self.rng.standard_normal(shape)
        return np.sqrt(self.icc) * shared + np.sqrt(1 - self.icc) * own

    def random(self, shape: tuple[int, ...]) -> Floats:
        """Draw from a Polya urn: a person may repeat the number of an earlier one in the cluster.

        Categories that are cut from these numbers then have Dirichlet shares in each cluster, and
        every category has exactly the intraclass correlation, whatever its probability.
        """
        size, count = self.clusters.size, self.clusters.count
        fresh = (1 - self.icc) / self.icc
        numbers, urns = self.rng.random((2, size, count, *shape[1:]))
        for place in range(1, size):
            earlier = (urns[place] * (place + fresh)).astype(int).clip(max=place)
            numbers[place] = np.take_along_axis(numbers, earlier[None], axis=0)[0]
        return numbers.reshape(-1, *shape[1:])[: shape[0]]
