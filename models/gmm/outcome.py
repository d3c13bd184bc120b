"""A growth mixture's data in working units, tiled once for every number of classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...errors import InputError, LimitError
from ...kernels.arrays import Floats, Ints
from ...panels.panel import Panel
from ..growth.prepare import prepare
from ..growth.sample import Sample
from ..mixture.tiles import MAX_FEATURES, Packed, pack
from ..options import GmmOptions
from ..ties import Grid, find_grid
from ..wild import wild_cells


@dataclass(frozen=True, eq=False)
class Outcome:
    panel: Panel
    sample: Sample
    grid: Grid | None  # Tied scores are blurred.

    @classmethod
    def of(cls, panel: Panel, times: Any, options: GmmOptions) -> Self:
        grid, rounded = None, options.rounded
        if not (rounded is None or isinstance(rounded, bool | np.bool_)):
            rounded = [rounded] if isinstance(rounded, str) else list(rounded)
            if rounded not in ([], panel.indicators.tolist()):
                remedy = "A growth mixture has one outcome, so choose all or none."
                raise InputError(f"$rounded is {options.rounded!r}.", remedy, rounded=...)
        if rounded is None or rounded:
            grid = find_grid(panel.values[..., 0], panel.indicators[0], force=bool(rounded))
        return cls.on(panel, times, options, grid)

    @classmethod
    def on(cls, panel: Panel, times: Any, options: GmmOptions, grid: Grid | None) -> Self:
        scores = panel
        if grid and len(panel.indicators) == 1:
            scores = replace(panel, values=grid.rounded(panel.values[..., 0])[..., None])
        random = options.factor_covariance != "none"
        return cls(panel, prepare(scores, times, options, random), grid)

    @cached_property
    def blurred(self) -> tuple[Floats, float]:
        """The (person, wave) variances that blurring adds, and the log-likelihood's offset."""
        sample = self.sample
        if self.grid is None:
            return np.broadcast_to(0.0, sample.y.T.shape), sample.loglik_shift
        added, logs = self.grid.blurred(self.panel.values[sample.rows, :, 0])
        return added / sample.curve.scale**2, sample.loglik_shift + logs

    @cached_property
    def patterns(self) -> Ints:
        """(person,), in the sample's order."""
        sizes = np.diff(self.sample.starts)
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def covariance(self) -> Floats:
        y, seen = self.sample.y.T, self.sample.curve.model.observed[self.patterns]
        counts = seen.sum(axis=0)
        centred = np.where(seen, y - y.sum(axis=0) / counts, 0) / np.sqrt(counts)
        return centred.T @ centred

    @cached_property
    def products(self) -> Floats:
        """(pattern, wave, wave): the summed products."""
        lower = self.sample.moments[0, :, 1:, 1:]
        added = np.add.reduceat(self.blurred[0], self.sample.starts[:-1])
        return lower + np.tril(lower, -1).swapaxes(1, 2) + added[:, None] * np.eye(added.shape[1])

    @cached_property
    def without_products(self) -> Packed:
        return self._pack()

    @cached_property
    def with_products(self) -> Packed:
        y, (rows, columns) = self.sample.y.T, np.tril_indices(len(self.sample.y))
        if len(y) * len(rows) > MAX_FEATURES:
            raise LimitError(
                f"The data are too large: persons x pairs of waves make {len(y) * len(rows):,}, "
                f"and the limit is {MAX_FEATURES:,}."
            )
        products = y[:, rows] * y[:, columns]
        products[:, rows == columns] += self.blurred[0]
        return self._pack(products)

    @cached_property
    def wild(self) -> Ints:
        return wild_cells(self.panel, [0])

    def _pack(self, *products: Floats) -> Packed:
        features = np.hstack([np.ones((len(self.sample), 1)), self.sample.y.T, *products])
        return pack(features[:, None], self.patterns[:, None], np.argsort(self.sample.rows))
