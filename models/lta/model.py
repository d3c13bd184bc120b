"""The latent transition model on one data set: its features, parameters and starting values."""

import math
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...kernels.arrays import Floats, Ints
from ...kernels.growth import core as growth
from ...kernels.mixture import normal
from ...kernels.mixture.correlated import Correlated
from ...kernels.mixture.measure import VARIANCE_FLOOR
from ...kernels.mixture.profiles import Independent, Layout
from ...panels.panel import Panel
from ..mixture.model import Mixture, draw_categories, normalised, start_shrinkage
from ..mixture.tiles import NO_GROUP, distinct_rows, pack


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
        self.n_stages = spreads[0]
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
        pieces = (theta[..., low:high] for low, high in pairwise([0, *self.ends]))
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
            keys, index = np.unique(group[present] * len(first) + pattern, return_inverse=True)
            self.stage_of, pattern = np.divmod(keys, len(first))
            self.observed = seen[present][first][pattern]
            group = np.empty((n, n_waves), np.int64)
            group[present] = index
            flat = z.reshape(n * n_waves, -1) / np.sqrt(counts)
            self.floor = VARIANCE_FLOOR * flat.T @ flat
        else:
            own = (seen != present[..., None]).any(axis=(0, 1))
            self.mask = np.where(own, sum(c.shape[2] for c in columns) + np.cumsum(own) - 1, 0)
            columns.append(seen[..., own])
        features = np.concatenate(columns, axis=2, dtype=float)
        self.packed = pack(features, np.where(present, group, NO_GROUP), row_of)

    def measure(self) -> Any:
        n_stages, spread_classes, _ = self.shapes[4]
        classes = np.arange(self.n_classes) % spread_classes
        layout = Layout(
            stage_of=self.stage_of,
            set_of=self.stage_of % self.n_sets,
            spread_of=np.arange(n_stages)[:, None] * spread_classes + classes,
            n_sets=self.n_sets,
            n_categories=self.shapes[2][2],
        )
        if not self.correlated:
            return Independent(layout, self.mask, np.zeros(self.size - self.ends[2]))
        size = len(self.continuous)
        no_pairs, no_slots = np.zeros((0, 2), np.int64), np.zeros((1, 1), np.int64)
        complete = np.ones((1, size), dtype=bool)
        model = growth.Model(np.zeros((size, 0)), complete, no_pairs, no_slots, False)
        return Correlated(
            layout,
            model,
            self.floor,
            first_group=np.searchsorted(self.stage_of, np.arange(n_stages + 1)),
            normal=normal.workspace(self.observed, 1),
            work=growth.workspace(model),
            counts=np.zeros((n_stages, self.n_classes)),
            residuals=np.zeros((n_stages, size)),
            information=np.zeros((size, size)),
        )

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
        parts.spreads[:] = start_shrinkage(rng, (count, 1, self.shapes[4][1], 1), means.shape[-1])
        parts.spreads[:] *= self.pairs[0] == self.pairs[1]
        for item, (d, levels) in enumerate(self.levels.items()):
            weights = rng.uniform(0.2, 1, (*shape, len(levels))) + (seeds[..., [d]] == levels)
            weights /= weights.sum(axis=-1, keepdims=True)
            parts.items[..., self.item_bounds[item] : self.item_bounds[item + 1]] = np.sqrt(weights)
        return thetas

    def item_probabilities(self, theta: Floats) -> list[Floats]:
        """Return (set, class, category) for each categorical indicator."""
        items = self.parts(theta).items
        return [normalised(items[..., low:high]) for low, high in pairwise(self.item_bounds)]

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

        return self.adopt(self, theta, order)

    def adopt(self, source: Self, theta: Floats, classes: Ints) -> Floats:
        result = np.empty(self.size)
        result[: self.chain_size] = self.adopt_chain(source, theta, classes)
        for new, old in zip(self.parts(result)[2:], source.parts(theta)[2:], strict=True):
            old = np.broadcast_to(old, (len(new), *old.shape[1:]))
            by_class = old.shape[1] > 1
            new[:] = np.take_along_axis(old, classes[: len(new), :, None], 1) if by_class else old
        return result

    def reported(self, theta: Floats) -> Floats:
        parts, (rows, columns) = self.parts(theta), self.pairs
        tables = (
            normalised(parts.initial),
            normalised(parts.transitions),
            *self.item_probabilities(theta),
            parts.means * self.scale + self.centre,
            parts.spreads * self.scale[rows] * self.scale[columns],
        )
        return np.concatenate([table.reshape(*theta.shape[:-1], -1) for table in tables], axis=-1)

    def describe(self) -> dict[str, str]:
        waves, indicators = self.panel.waves, self.panel.indicators
        names, classes = indicators[self.continuous], range(1, self.n_classes + 1)

        def cells(n_waves: int, n_classes: int) -> list[str]:
            return [
                (f" class {k}" if n_classes > 1 else "") + (f" wave {wave}" if n_waves > 1 else "")
                for wave in waves[:n_waves]
                for k in classes[:n_classes]
            ]

        chances = [f"initial({k})" for k in classes]
        chances += [
            f"transition({origin} to {target})" + (f" wave {wave}" if self.n_matrices > 1 else "")
            for wave, origin, target in product(waves[1:][: self.n_matrices], classes, classes)
        ]
        measured = cells(self.n_sets, self.n_classes)
        for d in self.levels:
            for cell, category in product(measured, self.categories(d)):
                chances.append(f"P({indicators[d]} = {category}){cell}")
        result = dict.fromkeys(chances, "probability")
        result |= {f"mean({name}){cell}": "unbounded" for cell, name in product(measured, names)}
        for cell, (a, b) in product(cells(*self.shapes[4][:2]), zip(*self.pairs, strict=True)):
            name = f"var({names[a]})" if a == b else f"cov({names[b]}, {names[a]})"
            result[name + cell] = "variance" if a == b else "unbounded"
        return result

    def emit(self, theta: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
        waves, values = np.arange(classes.shape[1]), np.empty(self.panel.values.shape)
        z = self.parts(theta).means[waves % self.n_sets, classes]
        factors = np.linalg.cholesky(self.covariances(theta))
        for stage, k in np.ndindex(factors.shape[:2]):
            members = (waves % len(factors) == stage) & (classes % factors.shape[1] == k)
            z[members] += rng.standard_normal(z[members].shape) @ factors[stage, k].T
        values[..., self.continuous] = z * self.scale + self.centre
        for (d, levels), p in zip(self.levels.items(), self.item_probabilities(theta), strict=True):
            values[..., d] = levels[draw_categories(p[waves % self.n_sets, classes], rng)]
        return values

    def on(self, panel: Panel) -> Self:
        model = type(self)(panel, self.n_classes, self.options, self.levels)
        model.prepare()
        return model

    def structure(self, n_classes: int) -> Any:
        stages, spreads, _ = self.shapes[4]
        transitions = self.n_matrices if n_classes > 1 else 0
        shared = self.n_sets, stages, min(spreads, n_classes), transitions
        return list(self.levels), self.correlated, shared
