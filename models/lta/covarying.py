"""Normal scores that covary within a class."""

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...kernels.arrays import Floats, Ints
from ...kernels.growth import core as growth
from ...kernels.mixture import normal, scattered
from ...kernels.mixture.correlated import Correlated, Patterns
from ..mixture.tiles import distinct_rows
from .family import Place, Setting, Sharing
from .scores import Scores

# A pattern of missing values costs as much as so many observations. With few, neither costs much.
PATTERN_COST, FEW_PATTERNS = 20, 50


class CovaryingScores(Scores):
    """The chance of a box of levels has no cheap form, so tied scores are blurred (see Grid)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rounding = np.zeros(len(self.indicators))
        self.added: Floats = np.zeros((1, 1, len(self.indicators)))  # see `settled`
        for d, grid in self.grids.items():
            self.rounding[d] = grid.rounding
        z = self.numbers(self.panel.values).reshape(-1, len(self.indicators))
        if not self.grids and (missing := np.isnan(z)).any():  # Blurring needs the patterns.
            n_patterns = len(distinct_rows(missing)[0])
            self.scattered = n_patterns > max(FEW_PATTERNS, len(z) / PATTERN_COST)
        z = np.nan_to_num(z) / np.sqrt(np.sum(~np.isnan(z), axis=0))
        self.covariance = z.T @ z  # the sample's, in standard units, with zeros for missing values

    @cached_property
    def offset(self) -> float:
        scores, weights = self.panel.values[..., self.indicators], self.panel.survey.weights
        counts = self.panel.survey.weighted(~np.isnan(scores)).sum(axis=(0, 1))
        logs = (grid.blurred(scores[..., d], weights)[1] for d, grid in self.grids.items())
        return float(sum(logs) - counts @ np.log(self.scale))

    def settled(self, sharing: Sharing, stages: Ints, posterior: Floats) -> Self:
        """Return a copy that knows the mean variance that blurring added to each spread."""
        family = copy(self)
        family.added = np.zeros((sharing.n_stages, sharing.n_spreads, len(self.indicators)))
        for d, grid in self.grids.items():
            scores = self.panel.values[..., self.indicators[d]]
            added, count = sums = np.zeros((2, sharing.n_stages, sharing.n_classes))
            for out, each in zip(sums, [grid.blurred(scores)[0], ~np.isnan(scores)], strict=True):
                np.add.at(out, stages, self.panel.survey.weighted(each[..., None] * posterior))
            if sharing.n_spreads == 1:
                added, count = added.sum(axis=1, keepdims=True), count.sum(axis=1, keepdims=True)
            family.added[..., d] = added / count.clip(1e-300)
        return family

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        rows, columns = np.tril_indices(len(self.indicators))
        return rows, columns

    @property
    def n_features(self) -> int:
        return len(self.indicators) + len(self.pairs[0])

    def features(self, values: Floats) -> list[Any]:
        if self.scattered:
            return []
        z, (rows, columns) = np.nan_to_num(self.numbers(values)), self.pairs
        products, squares = z[..., rows] * z[..., columns], np.flatnonzero(rows == columns)
        for d, grid in self.grids.items():
            added = grid.blurred(values[..., self.indicators[d]])[0]
            products[..., squares[d]] += added / self.scale[d] ** 2
        return [z, products]

    def kernel(self, sharing: Sharing, place: Place, setting: Setting) -> Any:
        size, n_stages = len(self.indicators), sharing.n_stages
        no_pairs, no_slots = np.zeros((0, 2), np.int64), np.zeros((1, 1), np.int64)
        complete = np.ones((1, size), dtype=bool)
        model = growth.Model(np.zeros((size, 0)), complete, no_pairs, no_slots, False)
        source: Any = Patterns(
            place.first, np.searchsorted(place.stage_of, np.arange(n_stages + 1))
        )
        if self.scattered:
            source = scattered.workspace(place.observed, sharing.n_classes)
        return Correlated(
            sharing.n_sets,
            sharing.spread_of,
            source,
            model,
            self.covariance,
            normal=normal.workspace(complete if self.scattered else place.observed, 1),
            work=growth.workspace(model),
            counts=np.zeros((n_stages, sharing.n_classes)),
            residuals=np.zeros((n_stages, size)),
            information=np.zeros((size, size)),
        )

    @property
    def surplus(self) -> Any:
        return self.added[..., self.pairs[0]]

    def latent(self, tables: list[Floats]) -> list[Floats]:
        return self._less(tables, self.added + self.rounding)

    def recorded(self, tables: list[Floats]) -> list[Floats]:
        return self._less(tables, self.added)

    def _less(self, tables: list[Floats], variances: Floats) -> list[Floats]:
        (means, spreads), (rows, columns) = super().latent(tables), self.pairs
        less = (spreads - variances[..., rows]).clip(0)
        return [means, np.where(rows == columns, less, spreads)]
