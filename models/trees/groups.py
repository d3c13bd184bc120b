"""The persons of many nodes in one array, so that each step of growing serves them all at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...kernels.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class Groups:
    """Group i is `rows[bounds[i] : bounds[i + 1]]`: ascending positions in the root's sample."""

    rows: Ints
    bounds: Ints

    @staticmethod
    def of(parts: Sequence[Ints]) -> "Groups":
        return Groups(np.concatenate(parts), bounds_of([len(each) for each in parts]))

    @staticmethod
    def by(members: Bools, persons: Ints | None = None) -> "Groups":
        """Make a group of each row of a table whose columns are these persons, or else all."""
        columns = np.flatnonzero(members) % members.shape[1]
        return Groups(columns if persons is None else persons[columns], bounds_of(members.sum(1)))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, group: int) -> Ints:
        return self.rows[self.span(group)]

    def span(self, group: int) -> slice:
        return slice(self.bounds[group], self.bounds[group + 1])

    @cached_property
    def sizes(self) -> Ints:
        return self.bounds[1:] - self.bounds[:-1]

    @cached_property
    def owner(self) -> Ints:
        """Each row's group."""
        return np.arange(len(self)).repeat(self.sizes)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum (..., row) values within the groups, none of which is empty."""
        return np.add.reduceat(values, self.bounds[:-1], axis=-1)

    def keep(self, chosen: Bools) -> "Groups":
        """Keep whole groups."""
        if chosen.all():
            return self
        return Groups(self.rows[chosen.repeat(self.sizes)], bounds_of(self.sizes[chosen]))


def bounds_of(sizes: Ints | list[int]) -> Ints:
    bounds = np.zeros(len(sizes) + 1, dtype=np.int64)
    np.cumsum(sizes, out=bounds[1:])
    return bounds
