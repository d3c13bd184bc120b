"""A family is a block of indicators with one kind of distribution within a class."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...kernels.arrays import Floats, Ints
from ...panels.panel import Panel
from ..mixture.parameters import SHARED, Parameter

Shape = tuple[int, int, int]


class Sharing(NamedTuple):
    """How many copies of each measurement parameter there are."""

    n_classes: int
    n_sets: int  # of means and probabilities: 1 if they are invariant, else one a wave
    n_stages: int  # of variances, likewise
    n_spreads: int  # variances at a stage: one a class, or 1

    @property
    def spread_of(self) -> Ints:
        """(stage, class): which of the variances each uses."""
        classes = np.arange(self.n_classes) % self.n_spreads
        return np.arange(self.n_stages)[:, None] * self.n_spreads + classes


class Place(NamedTuple):
    """Where a family's data stand in the tiles."""

    first: int  # its first feature
    first_level: int  # the feature that its first level stands for
    stage_of: Ints  # (group,)
    observed: Any  # (group, score), where each pattern of missing values is a group


@dataclass(eq=False)
class Family(ABC):
    """It holds what the data decide, so one family serves every number of classes.

    Its parameters are `tables`: views of theta, each (wave or 1, class or 1, entry), behind any
    leading axes. Its part of the features, and its kernel, follow `kernels/mixture/measure.py`.
    """

    panel: Panel
    indicators: list[int]

    @property
    def names(self) -> Any:
        return self.panel.indicators[self.indicators]

    @abstractmethod
    def shapes(self, sharing: Sharing) -> list[Shape]:
        """Return the shape of each table."""

    def set_sizes(self, sharing: Sharing) -> list[int]:
        """Return the size of each set of probabilities with which the tables begin."""
        return []

    @property
    @abstractmethod
    def n_features(self) -> int:
        """About how many features an observation has, before any are made."""

    @abstractmethod
    def features(self, values: Floats) -> list[Any]:
        """Return blocks of (row, wave, feature), for some rows of the panel's values."""

    def levels(self, values: Floats) -> list[tuple[Ints, int]]:
        """For each indicator that enters by levels, return (row, wave) codes and their number."""
        return []

    @abstractmethod
    def kernel(self, sharing: Sharing, place: Place) -> Any:
        """Return the kernels' measurement model, with working memory of its own."""

    @abstractmethod
    def draw(self, tables: list[Floats], seeds: Floats, rng: np.random.Generator) -> None:
        """Fill in starting values near the observations `seeds` (start, set, class, indicator)."""

    @abstractmethod
    def emit(self, tables: list[Floats], classes: Ints, rng: np.random.Generator) -> Floats:
        """Draw (person, wave, indicator) values, given the (person, wave) classes."""

    @abstractmethod
    def centres(self, tables: list[Floats]) -> Floats:
        """Return (set, class, indicator): how high each class lies, for putting them in order."""

    @abstractmethod
    def reported(self, tables: list[Floats]) -> list[Floats]:
        """Return tables in the data's units, which together follow `parameters`."""

    @abstractmethod
    def parameters(self, slots: list[Any]) -> Iterator[Parameter]:
        """Describe what is reported; `slots` are tables that hold their own places in theta."""

    def cells(self, shape: tuple[int, ...]) -> Iterator[tuple[int, int, str, dict[str, int]]]:
        """Go through a table's waves and classes: positions, a suffix for names, and fields."""
        n_waves, n_classes = shape[:2]
        for wave, k in np.ndindex(n_waves, n_classes):
            suffix = f" class {k + 1}" * (n_classes > 1)
            suffix += f" wave {self.panel.waves[wave]}" * (n_waves > 1)
            fields = {"k": k if n_classes > 1 else SHARED, "wave": wave if n_waves > 1 else SHARED}
            yield wave, k, suffix, fields
