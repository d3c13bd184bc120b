"""The latent transition model on one data set: its features, parameters and starting values."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..kernels.jit import Floats
from ..kernels.profiles import Independent, Layout
from .likelihood import Mixture, normalised
from .panel import Panel
from .tiles import NO_GROUP, distinct_rows, pack


@dataclass(frozen=True)
class LtaOptions:
    variances: str = "class"
    covariances: bool = False
    transitions: str = "free"
    invariant: bool = True


class Parts(NamedTuple):
    """Views of `theta`, with any leading axes kept."""

    initial: Floats  # (class,) roots
    transitions: Floats  # (matrix, class, class) roots
    items: Floats  # (set, class, category) roots
    means: Floats  # (set, class, continuous indicator)
    spreads: Floats  # (wave or 1, class or 1, variance or entry of the lower triangle)


class LtaModel(Mixture):
    """`levels` maps each categorical indicator's position to its sorted values."""

    def __init__(
        self, panel: Panel, n_classes: int, options: LtaOptions, levels: dict[int, Floats]
    ) -> None:
        self.panel, self.n_classes, self.options, self.levels = panel, n_classes, options, levels
        _, n_waves, n_indicators = panel.values.shape
        self.continuous = [d for d in range(n_indicators) if d not in levels]
        size = len(self.continuous)
        self.correlated = options.covariances and size > 1
        self.pairs = np.tril_indices(size) if self.correlated else (np.arange(size),) * 2
        self.item_bounds = np.cumsum([0, *map(len, levels.values())])
        self.n_matrices = n_waves - 1 if options.transitions == "free" else min(1, n_waves - 1)
        self.n_sets = 1 if options.invariant else n_waves
        by_wave = options.variances == "wave" or not options.invariant
        spreads = n_waves if by_wave else 1, n_classes if options.variances == "class" else 1
        self.shapes = (
            (n_classes,),
            (self.n_matrices, n_classes, n_classes),
            (self.n_sets, n_classes, int(self.item_bounds[-1])),
            (self.n_sets, n_classes, size),
            (*spreads, len(self.pairs[0])),
        )
        self.ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        self.size = int(self.ends[-1])
        sizes = [n_classes] * (self.chain_size // n_classes)
        sizes += [*map(len, levels.values())] * (self.n_sets * n_classes)
        self.bounds = np.cumsum([0, *sizes])

    def parts(self, theta: Floats) -> Parts:
        pieces = np.split(theta, self.ends[:-1], axis=-1)
        lead = theta.shape[:-1]
        return Parts(*(p.reshape(lead + s) for p, s in zip(pieces, self.shapes, strict=True)))

    def prepare(self) -> None:
        """Standardise and tile the data. This is the step that takes memory."""
        values, row_of = self.panel.values, None
        if not self.continuous:
            rows, row_of = distinct_rows(values)
            values = values[rows]
        n, n_waves, _ = values.shape
        z = values[..., self.continuous]
        seen = ~np.isnan(z)
        counts = seen.sum(axis=(0, 1))
        self.centre = np.where(seen, z, 0).sum(axis=(0, 1)) / counts
        z = np.where(seen, z - self.centre, 0)
        self.scale = np.sqrt(np.einsum("ntd,ntd->d", z, z) / counts)
        z /= self.scale
        self.z, self.seen = z, seen
        self.offset = -float(counts @ np.log(self.scale))

        present: Any = ~np.isnan(values).all(axis=2)
        columns = [present[..., None]]
        columns += [values[..., [d]] == levels for d, levels in self.levels.items()]
        columns += [z, z[..., self.pairs[0]] * z[..., self.pairs[1]]]
        n_stages = self.shapes[4][0]
        group = np.broadcast_to(np.arange(n_waves) % n_stages, (n, n_waves))
        self.stage_of = np.arange(n_stages)
        if self.correlated:
            first, pattern = distinct_rows(seen[present])
            keys, index = np.unique(pattern * n_stages + group[present], return_inverse=True)
            self.observed, self.stage_of = seen[present][first][keys // n_stages], keys % n_stages
            group = np.empty((n, n_waves), np.int64)
            group[present] = index
        else:
            own = (seen != present[..., None]).any(axis=(0, 1))
            self.mask = np.where(own, sum(c.shape[2] for c in columns) + np.cumsum(own) - 1, 0)
            columns.append(seen[..., own])
        features = np.concatenate(columns, axis=2, dtype=float)
        self.packed = pack(features, np.where(present, group, NO_GROUP), row_of)

    def measure(self) -> Any:
        _, spread_classes, _ = self.shapes[4]
        classes = np.arange(self.n_classes) % spread_classes
        layout = Layout(
            set_of=self.stage_of % self.n_sets,
            spread_of=self.stage_of[:, None] * spread_classes + classes,
            n_sets=self.n_sets,
            n_categories=self.shapes[2][2],
        )
        return Independent(layout, self.mask, np.zeros(self.size - self.ends[2]))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Centre each class on a random observation, with even chances of every transition."""
        thetas = np.empty((count, self.size))
        parts = self.parts(thetas)
        thetas[:, : self.chain_size] = self.n_classes**-0.5
        values = self.panel.values
        n, n_waves, _ = values.shape
        shape = (count, self.n_sets, self.n_classes)
        if self.options.invariant:
            present = np.flatnonzero(~np.isnan(values).all(axis=2))
            cells = rng.choice(present, shape)
        else:
            cells = rng.integers(n, size=(count, 1, self.n_classes)) * n_waves
            cells = cells + np.arange(n_waves)[:, None]
        seeds = values.reshape(n * n_waves, -1)[cells]
        # Noise parts classes whose seeds are tied, and stands in for a seed's missing values.
        means = (seeds[..., self.continuous] - self.centre) / self.scale
        noise = rng.standard_normal(means.shape)
        parts.means[:] = np.where(np.isnan(means), noise, means + 0.1 * noise)
        parts.spreads[:] = START_VARIANCE * (self.pairs[0] == self.pairs[1])
        for item, (d, levels) in enumerate(self.levels.items()):
            weights = rng.uniform(0.2, 1, (*shape, len(levels))) + (seeds[..., [d]] == levels)
            weights /= weights.sum(axis=-1, keepdims=True)
            parts.items[..., self.item_bounds[item] : self.item_bounds[item + 1]] = np.sqrt(weights)
        return thetas

    def item_probabilities(self, theta: Floats) -> list[Floats]:
        """Return (set, class, category) for each categorical indicator."""
        items = np.split(self.parts(theta).items, self.item_bounds[1:], axis=-1)[:-1]
        return [normalised(roots) for roots in items]

    def covariances(self, theta: Floats) -> Floats:
        """Return (wave or 1, class or 1, indicator, indicator), in standard units."""
        spreads, (rows, columns) = self.parts(theta).spreads, self.pairs
        matrices = np.zeros((*spreads.shape[:2], len(self.continuous), len(self.continuous)))
        matrices[..., rows, columns] = matrices[..., columns, rows] = spreads
        return matrices

    def categories(self, indicator: int) -> list[Any]:
        """Return a categorical indicator's labels, or else its values."""
        values = [int(v) if v.is_integer() else v for v in self.levels[indicator].tolist()]
        labels = self.panel.categories.get(self.panel.indicators[indicator])
        return values if labels is None else [labels[value] for value in values]

    def ordered(self, theta: Floats) -> Floats:
        """Relabel the classes by the first indicator's mean, lowest first; ties go to the next.

        Where measurement varies and transitions are free, the model leaves each wave's labels
        arbitrary. They are then matched to the most similar classes of the wave before.
        """
        parts, probabilities = self.parts(theta), self.item_probabilities(theta)
        n_waves = self.panel.values.shape[1]
        level = np.empty((self.n_sets, self.n_classes, len(self.panel.indicators)))
        level[..., self.continuous] = parts.means
        for d, each in zip(self.levels, probabilities, strict=True):
            level[..., d] = each @ np.arange(each.shape[-1])
        order = np.tile(np.lexsort(level[0].round(4).T[::-1]), (n_waves, 1))
        if not self.options.invariant and self.n_matrices == n_waves - 1:
            profile = np.concatenate([parts.means, *probabilities], axis=-1)
            for wave in range(1, n_waves):
                gaps = profile[wave - 1, order[wave - 1], None] - profile[wave]
                order[wave] = linear_sum_assignment((gaps**2).sum(axis=-1))[1]

        result = theta.copy()
        new = self.parts(result)
        new.initial[:] = parts.initial[order[0]]
        for m, matrix in enumerate(parts.transitions):
            new.transitions[m] = matrix[np.ix_(order[m], order[m + 1])]
        for target, source in zip(new[2:], parts[2:], strict=True):
            if source.shape[1] > 1:
                target[:] = np.take_along_axis(source, order[: len(source), :, None], axis=1)
        return result


START_VARIANCE = 1.0
