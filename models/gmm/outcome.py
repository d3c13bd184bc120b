"""A growth mixture's data in working units, tiled once for every number of classes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...errors import FitError, InputError, LimitError
from ...kernels.arrays import Floats, Ints
from ...kernels.simd.lanes import LANES, aligned_zeros
from ...panels.panel import Panel
from ..growth.curve import Curve
from ..growth.prepare import prepare, read
from ..growth.sample import Sample
from ..mixture.conditions import Conditions, Covariates
from ..mixture.tiles import MAX_FEATURES, Packed, pack
from ..options import GmmOptions
from ..ties import Grid, find_grid
from ..wild import wild_cells
from .parameters import within


@dataclass(frozen=True, eq=False)
class Outcome:
    sample: Sample  # Its curve has the constraints that name no class.
    conditions: Conditions
    grid: Grid | None  # Tied scores are blurred.
    covariance: Floats  # (wave, wave): that of the data that were first read

    @classmethod
    def of(cls, panel: Panel, times: Any, options: GmmOptions) -> Self:
        grid, rounded = None, options.rounded
        if not (rounded is None or isinstance(rounded, bool | np.bool_)):
            rounded = [rounded] if isinstance(rounded, str) else list(rounded)
            if rounded not in ([], panel.indicators.tolist()):
                remedy = "A growth mixture has one outcome, so choose all or none."
                raise InputError(f"$rounded is {options.rounded!r}.", remedy, rounded=...)
        conditions = Conditions(panel, 1, Covariates("classes_on", options.classes_on))
        random = options.factor_covariance != "none"
        sample = prepare(conditions.usable(panel), times, within(options, 0), random)
        conditions = conditions.on(panel := sample.panel).resolved()
        if rounded is None or rounded:
            grid = find_grid(panel.values[..., 0], panel.indicators[0], force=bool(rounded))
        if grid:
            sample = replace(_read(sample.curve, panel, grid), unused=sample.unused)
        y, seen = sample.y.T, sample.seen
        counts = seen.sum(axis=0)
        centred = np.where(seen, y - y.sum(axis=0) / counts, 0) / np.sqrt(counts)
        return cls(sample, conditions, grid, centred.T @ centred)

    def on(self, panel: Panel) -> Self:
        """Return other data in the same working units."""
        sample = _read(self.sample.curve, self.conditions.usable(panel), self.grid)
        return type(self)(sample, self.conditions.on(sample.panel), self.grid, self.covariance)

    @property
    def panel(self) -> Panel:
        return self.sample.panel

    @cached_property
    def single(self) -> Floats:
        """The terms of one curve for everyone."""
        curve = self.sample.curve
        return curve.terms(self.sample.fit()[0])

    @cached_property
    def outlying(self) -> Ints:
        """The sample's persons, those whose curves are most unusual first."""
        factors = self.sample.y.T @ self.sample.curve.loadings(self.typical)
        directions = np.linalg.svd(factors - factors.mean(axis=0), full_matrices=False)[0]
        return np.argsort(-np.einsum("nf,nf->n", directions, directions), kind="stable")

    @cached_property
    def typical(self) -> Floats:
        """Terms with likely effects and loadings, even if one curve cannot be fitted."""
        curve = self.sample.curve
        if self.sample.own or curve.basis.latent:
            with suppress(FitError):
                return self.single
        return curve.terms(curve.model.start)

    @cached_property
    def weights(self) -> Floats:
        """(person,), in the sample's order."""
        return self.sample.weights if len(self.sample.weights) else np.ones(len(self.sample))

    @cached_property
    def blurred(self) -> tuple[Floats, float]:
        """The (person, wave) variances that blurring adds, and the log-likelihood's offset."""
        sample = self.sample
        if self.grid is None:
            return np.broadcast_to(0.0, sample.y.T.shape), sample.loglik_shift
        added, logs = self.grid.blurred(self.panel.values[sample.rows, :, 0], self.weights)
        return added / sample.curve.scale**2, sample.loglik_shift + logs

    @cached_property
    def products(self) -> Floats:
        """(pattern, wave, wave): the summed products."""
        lower = self.sample.moments[0, :, 1:, 1:]
        added = np.add.reduceat(self.weights[:, None] * self.blurred[0], self.sample.starts[:-1])
        return lower + np.tril(lower, -1).swapaxes(1, 2) + added[:, None] * np.eye(added.shape[1])

    @cached_property
    def by_wave(self) -> tuple[Floats, Floats]:
        """The (wave, person) scores, and the variances that blurring adds, or none."""
        added = self.blurred[0].T if self.grid else np.empty((0, 0))
        return np.array(self.sample.y, order="C"), np.array(added, order="C")

    @cached_property
    def places(self) -> Ints:
        """Where each of the panel's persons stands in the sample."""
        return np.argsort(self.sample.rows)

    @cached_property
    def without_products(self) -> Packed:
        return self._pack(self.sample.patterns, self.sample.y.T)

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
        return self._pack(self.sample.patterns, y, products)

    @cached_property
    def without_values(self) -> Packed:
        """For densities that come person by person, from `tiles`."""
        return self._pack(np.zeros(len(self.sample), np.int64))

    @cached_property
    def tiles(self) -> Floats:
        """(tile, channel, lane): the sample's channels, then any variances that blurring adds."""
        channels, packed = self.sample.channels, self.without_values
        if self.grid:
            channels = np.vstack([channels, self.blurred[0].T])
        tiles = aligned_zeros((len(packed.exact.weight), len(channels), LANES), float)
        tile, lane = np.divmod(packed.position[self.sample.rows], LANES)
        tiles[tile, :, lane] = channels.T
        return tiles

    @cached_property
    def wild(self) -> Ints:
        return wild_cells(self.panel, [0])

    def _pack(self, groups: Ints, *values: Floats) -> Packed:
        features = np.hstack([np.ones((len(self.sample), 1)), *values])
        weights = self.panel.survey.weights
        return pack(features[:, None], groups[:, None], self.places, weights=weights)


def _read(curve: Curve, panel: Panel, grid: Grid | None) -> Sample:
    """The kernels get the scores on their levels, and the panel keeps them as they were."""
    sample = read(curve, panel)
    if grid is None:
        return sample
    scores = sample.panel.values[sample.rows, :, 0]
    return replace(
        sample, y=sample.y + np.nan_to_num(grid.rounded(scores) - scores).T / curve.scale
    )
