"""Normal scores, tied or not, and their family if they are independent within a class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.mixture.independent import LOADINGS, MEANS, VARIANCES, Independent
from ...kernels.mixture.intervals import HIGH, OPEN
from ...kernels.simd.lanes import LANES, aligned_zeros
from ..mixture.model import start_shrinkage
from ..mixture.parameters import DERIVED, Parameter
from ..ties import Grid
from .family import (
    Family,
    Latent,
    Place,
    Setting,
    Shape,
    Sharing,
    at_stages,
    over_trait,
    own_shifts,
    shifts,
)

# Up to so many levels an indicator, features of their own are quicker than codes.
FEATURE_LEVELS = 8


@dataclass(eq=False)
class Scores(Family):
    """The tables are the means and the spreads, in standard units, of the normal variables."""

    grids: dict[int, Grid]  # of the tied indicators, by their place in this family
    scattered = False  # whether densities go by observation: see `kernels/mixture/scattered.py`

    def __post_init__(self) -> None:
        scores = self.rounded(self.panel.values[..., self.indicators])
        seen = ~np.isnan(scores)
        counts = seen.sum(axis=(0, 1))
        self.centre = np.where(seen, scores, 0).sum(axis=(0, 1)) / counts
        scores = np.where(seen, scores - self.centre, 0)
        self.scale = np.sqrt(np.einsum("ntd,ntd->d", scores, scores) / counts)
        self.scale[self.scale == 0] = 1.0

    @property
    def surplus(self) -> Any:
        """What theta's variances hold beyond the reported ones, in the data's units."""
        return 0.0

    @property
    def loading_unit(self) -> Any:
        return self.scale

    def set_scales(self, origins: list[Floats], units: list[Floats], squared: list[Any]) -> None:
        origins[0][:], origins[1][:] = self.centre, -self.surplus * np.equal(*self.pairs)
        units[0][:], units[1][:] = self.scale, np.prod(self.scale[np.array(self.pairs)], axis=0)

    @property
    def pairs(self) -> tuple[Ints, Ints]:
        """The entries of a covariance matrix that a spread holds."""
        return np.arange(len(self.indicators)), np.arange(len(self.indicators))

    @cached_property
    def bounded(self) -> Bools:
        """(indicator,): true where every score is a level, so that no class can collapse."""
        places = range(len(self.indicators))
        return np.array([d in self.grids and self.grids[d].whole for d in places], dtype=bool)

    def rounded(self, scores: Floats) -> Floats:
        """Move each score that lies in a level to that level's value, in place."""
        for d, grid in self.grids.items():
            scores[..., d] = grid.rounded(scores[..., d])
        return scores

    def record(self, draws: Floats) -> Floats:
        """Turn draws of the normal variables into scores, in place."""
        return self.rounded(draws)

    def numbers(self, values: Floats) -> Floats:
        return (self.rounded(values[..., self.indicators]) - self.centre) / self.scale

    def shapes(self, sharing: Sharing) -> list[Shape]:
        return [
            (sharing.n_sets, sharing.n_classes, len(self.indicators)),
            (sharing.n_stages, sharing.n_spreads, len(self.pairs[0])),
        ]

    def draw(self, tables: list[Floats], seeds: Floats, rng: np.random.Generator) -> None:
        (means, spreads, _), (rows, columns) = tables, self.pairs
        centres = (seeds[..., self.indicators] - self.centre) / self.scale
        for d in np.flatnonzero(
            self.bounded
        ).tolist():  # A wild score stands for the level at its end.
            ends = (self.grids[d].values - self.centre[d]) / self.scale[d]
            centres[..., d] = centres[..., d].clip(ends.min(), ends.max())
        # Noise parts classes whose seeds are tied, and stands in for a seed's missing values.
        noise = rng.standard_normal(centres.shape)
        means[:] = np.where(np.isnan(centres), noise, centres + 0.1 * noise)
        spreads[:] = start_shrinkage(rng, (len(means), 1, spreads.shape[2], 1), means.shape[-1])
        spreads *= rows == columns

    def matrices(self, spreads: Floats) -> Floats:
        """Arrange the last axis of spreads as covariance matrices."""
        (rows, columns), size = self.pairs, len(self.indicators)
        matrices = np.zeros((*spreads.shape[:-1], size, size))
        matrices[..., rows, columns] = matrices[..., columns, rows] = spreads
        return matrices

    def latent(self, tables: list[Floats]) -> list[Floats]:
        """Return the means and spreads of the variables behind the scores, in the data's units."""
        (means, spreads, _), (rows, columns) = tables, self.pairs
        return [means * self.scale + self.centre, spreads * self.scale[rows] * self.scale[columns]]

    def recorded(self, tables: list[Floats]) -> list[Floats]:
        """Return the means and spreads of the scores as they are recorded."""
        return self.latent(tables)

    def emit(self, tables: list[Floats], latent: Latent, rng: np.random.Generator) -> Floats:
        (means, spreads), (classes, stages, _) = self.latent(tables), latent
        scores = means[stages % len(means), classes] + own_shifts(tables, latent) * self.scale
        values, vectors = np.linalg.eigh(self.matrices(spreads) / np.outer(self.scale, self.scale))
        roots = vectors * np.sqrt(values.clip(0))[..., None, :] @ vectors.swapaxes(-1, -2)
        for stage, k in np.ndindex(roots.shape[:2]):
            members = (stages == stage) & (classes % roots.shape[1] == k)
            noise = rng.standard_normal(scores[members].shape)
            scores[members] += noise @ roots[stage, k] * self.scale
        return self.record(scores)

    def by_node(self, tables: list[Floats]) -> list[Floats]:
        """Return the (stage or set, class, node, entry) means and spreads as they are recorded."""
        means, spreads = (each[..., None, :] for each in self.recorded(tables))
        return [means + shifts(tables) * self.scale, spreads]

    def expected(self, tables: list[Floats]) -> Floats:
        return ((self.by_node(tables)[0] - self.centre) / self.scale)[: len(tables[0])]

    def reported(self, tables: list[Floats]) -> list[Floats]:
        return self.recorded(tables)

    def parameters(self, slots: list[Any]) -> Iterator[Parameter]:
        yield from self._rows(slots[0], slots[1], np.arange(len(self.indicators)), self.pairs, [])

    def _rows(
        self, means: Any, spreads: Any, places: Any, pairs: Any, latent: Any
    ) -> Iterator[Parameter]:
        """Describe tables of slots for these indicators and pairs, of which some are `latent`."""
        names, indicators = self.names, self.indicators
        for stage, k, fields in self.cells(means.shape):
            for d, slot in zip(places, means[stage, k], strict=True):
                kind = "latent mean" if d in latent else "mean"
                name = f"{kind}({names[d]})"
                yield Parameter(name, kind, slot, indicator=indicators[d], **fields)
        for stage, k, fields in self.cells(spreads.shape):
            for a, b, slot in zip(*pairs, spreads[stage, k], strict=True):
                prefix = "latent " if a in latent else ""
                name = f"{prefix}var({names[a]})" if a == b else f"cov({names[b]}, {names[a]})"
                kind = f"{prefix}variance" if a == b else "covariance"
                yield Parameter(name, kind, slot, indicator=indicators[a], **fields)


class IndependentScores(Scores):
    """A level enters by its exact probability."""

    @property
    def n_features(self) -> int:
        return 2 * int(np.sum(~self.bounded)) + (len(self.grids) if self.coded else self.n_levels)

    @property
    def n_levels(self) -> int:
        return sum(len(grid.values) for grid in self.grids.values())

    @property
    def coded(self) -> bool:
        return self.n_levels > FEATURE_LEVELS * len(self.grids)

    @cached_property
    def has_density(self) -> Bools:
        """(person, wave, indicator): the scores that are observed and are no level."""
        scores = self.panel.values[..., self.indicators]
        dense = ~np.isnan(scores)
        for d, grid in self.grids.items():
            dense[..., d] &= grid.codes(scores[..., d]) < 0
        return dense

    @cached_property
    def own_mask(self) -> Bools:
        """(indicator,): whether the feature "anything was observed" cannot serve as its mask."""
        present = ~np.isnan(self.panel.values).all(axis=2, keepdims=True)
        return (self.has_density != present).any(axis=(0, 1)) & ~self.bounded

    @cached_property
    def offset(self) -> float:
        return -float(self.panel.survey.weighted(self.has_density).sum((0, 1)) @ np.log(self.scale))

    @property
    def covariance(self) -> Floats:
        return np.eye(len(self.indicators))

    def features(self, values: Floats) -> list[Any]:
        blocks = (
            [] if self.coded else [c[..., None] == np.arange(n) for c, n in self._codes(values)]
        )
        if self.bounded.all():  # Only then may `values` be a part of the panel's.
            return blocks
        z = np.where(self.has_density, self.numbers(values), 0)[..., ~self.bounded]
        return [*blocks, z, z * z, self.has_density[..., self.own_mask]]

    def levels(self, values: Floats) -> list[tuple[Ints, int]]:
        return self._codes(values) if self.coded else []

    def _codes(self, values: Floats) -> list[tuple[Ints, int]]:
        grids = self.grids.items()
        return [
            (grid.codes(values[..., self.indicators[d]]), len(grid.values)) for d, grid in grids
        ]

    def kernel(self, sharing: Sharing, place: Place, setting: Setting) -> Any:
        size, dense, own = len(self.indicators), ~self.bounded, self.own_mask
        sizes = [len(self.grids[d].values) if d in self.grids else 0 for d in range(size)]
        levels = (place.first_level if self.coded else place.first) + np.cumsum([0, *sizes])
        first = place.first if self.coded else levels[-1]
        ends = np.zeros((levels[-1], 2))
        for d, grid in self.grids.items():
            own_ends = (np.column_stack([grid.low, grid.high]) - self.centre[d]) / self.scale[d]
            ends[levels[d] : levels[d + 1]] = own_ends.clip(-OPEN, OPEN)
        value = first + dense.cumsum() - 1
        mask = np.where(own, first + 2 * dense.sum() + own.cumsum() - 1, 0)
        columns = np.where(dense[:, None], np.column_stack([mask, value, value + dense.sum()]), -1)
        n_cells = sharing.n_stages * sharing.n_classes * len(setting.nodes) * sum(sizes)
        cells = aligned_zeros((5, -(-n_cells // LANES), LANES), float)
        cells[HIGH] = 1.0  # The padding must be an interval too.
        stages, n_means = np.arange(sharing.n_stages)[:, None], sharing.n_sets * sharing.n_classes
        n_rows = n_means + sharing.n_stages * sharing.n_spreads
        starts = np.empty((sharing.n_stages, sharing.n_classes, 3), np.int64)
        starts[..., MEANS] = (
            stages % sharing.n_sets * sharing.n_classes + np.arange(sharing.n_classes)
        ) * size
        starts[..., VARIANCES] = (n_means + sharing.spread_of) * size
        starts[..., LOADINGS] = (
            (n_rows + stages % sharing.n_traits) * size if sharing.n_traits else -1
        )
        return Independent(
            n_means * size,
            starts,
            setting.nodes,
            not setting.constrained,
            columns,
            levels,
            ends,
            cells,
            flat_cells=cells.reshape(5, -1),
            sums=np.zeros((sharing.n_stages, sharing.n_classes, size, 2)),
            counts=np.zeros((n_rows + sharing.n_traits) * size),
        )

    def record(self, draws: Floats) -> Floats:
        for d, grid in self.grids.items():
            draws[..., d] = grid.record(draws[..., d])
        return draws

    def by_node(self, tables: list[Floats]) -> list[Floats]:
        """With ties these differ by class and stage wherever either latent table does."""
        means, variances = self.latent(tables)
        if not self.grids:
            return super().by_node(tables)
        means, loadings = at_stages(means, variances.shape[-3]), tables[-1]
        means = means[..., None, :] + shifts([means, loadings]) * self.scale
        means, variances = map(np.array, np.broadcast_arrays(means, variances[..., None, :]))
        for d, grid in self.grids.items():
            means[..., d], variances[..., d] = grid.moments(means[..., d], variances[..., d])
        return [means, variances]

    def recorded(self, tables: list[Floats]) -> list[Floats]:
        return list(map(over_trait, self.by_node(tables))) if self.grids else self.latent(tables)

    def reported(self, tables: list[Floats]) -> list[Floats]:
        tied = list(self.grids)
        return [*(table[..., tied] for table in self.recorded(tables)), *self.latent(tables)]

    def parameters(self, slots: list[Any]) -> Iterator[Parameter]:
        tied = list(self.grids)
        derived = np.full((len(slots[1]), slots[0].shape[1], len(tied)), DERIVED)
        yield from self._rows(derived, derived, tied, (tied, tied), [])
        yield from self._rows(slots[0], slots[1], range(len(self.indicators)), self.pairs, tied)
