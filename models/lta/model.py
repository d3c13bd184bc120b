"""The latent transition model: a chain of classes, measured by families of indicators."""

import math
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...errors import FitError, LimitError
from ...kernels.arrays import Floats, Ints
from ...kernels.mixture.measure import Joint
from ...panels.panel import Panel
from ..mixture.model import Mixture, Normals, normalised
from ..mixture.parameters import SHARED, Parameter
from ..mixture.tiles import Packed
from ..options import LtaOptions
from ..ties import MAX_LEVELS, Grid
from .family import Family, Sharing
from .measurement import Measurement
from .scores import CovaryingScores

MAX_PARAMETERS = 20_000


class LtaModel(Mixture):
    """`theta` holds the chain's roots, and then each family's tables."""

    options: LtaOptions

    def __init__(self, measurement: Measurement, n_classes: int, options: LtaOptions) -> None:
        self.measurement, self.n_classes, self.options = measurement, n_classes, options
        self.panel, self.items, self.scores = (
            measurement.panel,
            measurement.items,
            measurement.scores,
        )
        n_waves, self.n_stages = len(self.panel.waves), measurement.n_stages
        self.n_matrices = n_waves - 1 if options.transitions == "free" else min(1, n_waves - 1)
        self.n_sets = 1 if options.invariant else n_waves
        n_spreads = n_classes if options.variances == "class" else 1
        self.sharing = Sharing(n_classes, self.n_sets, self.n_stages, n_spreads)
        self.size, sizes = self.chain_size, [n_classes] * (self.chain_size // n_classes)
        self.blocks: dict[Family, list[tuple[int, tuple[int, ...]]]] = {}  # start and shape
        for family in measurement.families:
            sizes += family.set_sizes(self.sharing)
            self.blocks[family] = []
            for shape in family.shapes(self.sharing):
                self.blocks[family].append((self.size, shape))
                self.size += math.prod(shape)
        self.bounds = np.cumsum([0, *sizes])
        if self.n_parameters > MAX_PARAMETERS:
            raise LimitError(
                f"The model has {self.n_parameters:,} parameters; the limit is {MAX_PARAMETERS:,}.",
                "For a long series use $transitions.",
                transitions="stationary",
            )

    def tables(self, theta: Floats, family: Family) -> list[Floats]:
        """Return a family's views of `theta`, with any leading axes kept."""
        return [
            theta[..., start : start + math.prod(shape)].reshape(theta.shape[:-1] + shape)
            for start, shape in self.blocks[family]
        ]

    @property
    def packed(self) -> Packed:
        return self.measurement.tiled.packed

    @property
    def offset(self) -> float:
        return self.scores.offset

    @property
    def grids(self) -> dict[Any, Grid]:
        return {self.scores.names.tolist()[d]: grid for d, grid in self.scores.grids.items()}

    @property
    def blurs(self) -> bool:
        return self.measurement.correlated

    @property
    def wild(self) -> Ints:
        return self.measurement.wild

    def measure(self) -> Any:
        families, places = list(self.blocks), self.measurement.tiled.places
        starts = [self.blocks[family][0][0] for family in families]
        *kernels, joint = (f.kernel(self.sharing, p) for f, p in zip(families, places, strict=True))
        for kernel, size in zip(kernels[::-1], np.diff(starts)[::-1].tolist(), strict=True):
            joint = Joint(kernel, joint, size)
        return joint

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Centre each class on a random observation, with even chances of every transition."""
        thetas = np.empty((count, self.size))
        thetas[:, : self.chain_size] = self.n_classes**-0.5
        values = self.panel.values
        n, n_waves, _ = values.shape
        if self.options.invariant:
            present = np.flatnonzero(~np.isnan(values).all(axis=2))
            cells = rng.choice(present, (count, 1, self.n_classes))
            if len(self.wild):  # It may need a class to itself, which chance would seldom seed.
                cells[1::4, 0, -1] = np.resize(self.wild[:, :2] @ [n_waves, 1], len(cells[1::4]))
        else:
            cells = rng.integers(n, size=(count, 1, self.n_classes)) * n_waves
            cells = cells + np.arange(n_waves)[:, None]
        for family in reversed(self.blocks):
            family.draw(self.tables(thetas, family), values.reshape(n * n_waves, -1)[cells], rng)
        return thetas

    def ordered(self, theta: Floats) -> Floats:
        """Relabel the classes by the first indicator's mean, lowest first; ties go to the next.

        Where measurement varies and transitions are free, the model leaves each wave's labels
        arbitrary. They are then matched to the most similar classes of the wave before.
        """
        n_waves = len(self.panel.waves)
        centres = np.empty((self.n_sets, self.n_classes, len(self.panel.indicators)))
        for family in self.blocks:
            centres[..., family.indicators] = family.centres(self.tables(theta, family))
        order = np.tile(np.lexsort(centres[0].round(4).T[::-1]), (n_waves, 1))
        if not self.options.invariant and self.n_matrices == n_waves - 1:
            profile = np.concatenate(
                [centres[..., self.scores.indicators], *self.responses(theta)], -1
            )
            for wave in range(1, n_waves):
                gaps = profile[wave - 1, order[wave - 1], None] - profile[wave]
                order[wave] = linear_sum_assignment((gaps**2).sum(axis=-1))[1]
        return self.adopt(self, theta, order)

    def responses(self, theta: Floats) -> list[Floats]:
        return self.items.reported(self.tables(theta, self.items))

    def adopt(self, source: Self, theta: Floats, classes: Ints) -> Floats:
        result = np.empty(self.size)
        result[: self.chain_size] = self.adopt_chain(source, theta, classes)
        for ours, theirs in zip(self.blocks, source.blocks, strict=True):
            for new, old in zip(
                self.tables(result, ours), source.tables(theta, theirs), strict=True
            ):
                old = np.broadcast_to(old, (len(new), *old.shape[1:]))
                own = classes[: len(new), :, None]
                new[:] = np.take_along_axis(old, own, 1) if old.shape[1] > 1 else old
        return result

    def reported(self, theta: Floats) -> Floats:
        lead = theta.shape[:-1]
        tables = [normalised(theta[..., : self.chain_size].reshape(*lead, -1, self.n_classes))]
        for family in self.blocks:
            tables += family.reported(self.tables(theta, family))
        sizes = (math.prod(table.shape[len(lead) :]) for table in tables)
        return np.concatenate([t.reshape(*lead, n) for t, n in zip(tables, sizes, strict=True)], -1)

    def describe(self) -> Iterator[Parameter]:
        k, several = self.n_classes, self.n_matrices > 1
        yield from (Parameter(f"initial({c + 1})", "initial", c, k=c) for c in range(k))
        for slot, (wave, origin, target) in enumerate(np.ndindex(self.n_matrices, k, k), k):
            name = f"transition({origin + 1} to {target + 1})"
            name += f" wave {self.panel.waves[wave + 1]}" * several
            yield Parameter(
                name, "transition", slot, origin, wave if several else SHARED, target=target
            )
        slots: Any = np.arange(self.size)
        for family in self.blocks:
            yield from family.parameters(self.tables(slots, family))

    def emit(self, theta: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
        values = np.empty(self.panel.values.shape)
        for family in reversed(self.blocks):
            values[..., family.indicators] = family.emit(self.tables(theta, family), classes, rng)
        return values

    def normals(self, theta: Floats) -> Normals:
        means, spreads = self.tables(theta, self.scores)
        shape = self.n_stages, self.n_classes, len(self.scores.indicators)
        covariances = np.broadcast_to(self.scores.matrices(spreads), (*shape, shape[-1]))
        return Normals(
            np.broadcast_to(means, shape), covariances, self.scores.covariance, self.scores.bounded
        )

    def standardised(self) -> Floats:
        return self.scores.standardised(self.panel.values)

    def units(self, theta: Floats) -> Floats:
        units, (rows, columns) = np.ones(self.size), self.scores.pairs
        sds = np.sqrt(self.tables(theta, self.scores)[1][..., rows == columns])
        means, spreads = self.tables(units, self.scores)
        means[:] = sds if len(sds) == len(means) else sds.min(axis=0)
        spreads[:] = sds[..., rows] * sds[..., columns]
        return units

    def with_classes(self, n_classes: int) -> Self:
        model = type(self)(self.measurement, n_classes, self.options)
        n_observations = int(np.sum(~np.isnan(self.panel.values).all(axis=2)))
        if n_observations <= n_classes:
            raise FitError(f"{n_observations} observations cannot support {n_classes} classes.")
        if self.measurement.discrete:
            sizes = [*map(len, self.items.values), *(len(g.values) for g in self.grids.values())]
            if model.n_parameters >= (cells := math.prod(sizes) ** min(len(self.panel.waves), 20)):
                raise FitError(
                    f"{n_classes} classes are not identified: they take {model.n_parameters} "
                    f"parameters, and the responses form only {cells} patterns.",
                    "Use fewer classes.",
                )
        return model

    def on(self, panel: Panel) -> Self:
        return type(self)(self.measurement.on(panel), self.n_classes, self.options)

    def settled(self, posterior: Callable[[], Floats]) -> Self:
        if not (isinstance(self.scores, CovaryingScores) and self.grids):
            return self
        model = copy(self)
        model.scores = self.scores.settled(self.sharing, posterior())
        model.blocks = dict(zip([model.items, model.scores], self.blocks.values(), strict=True))
        return model

    def simpler(self) -> Self | None:
        if self.sharing.n_spreads == 1 or not self.scores.indicators:
            return None
        return type(self)(
            self.measurement, self.n_classes, replace(self.options, variances="equal")
        )

    @property
    def surely_identified(self) -> bool:
        """Normal mixtures are, and so are transitions between waves that are seen together."""
        dense = [
            d
            for d, tied in zip(self.scores.indicators, self.scores.bounded, strict=True)
            if not tied
        ]
        seen: Any = ~np.isnan(self.panel.values[..., dense]).all(axis=2)
        linked = (seen[:, 1:] & seen[:, :-1]).any(axis=0)
        return bool(dense) and bool(linked.any() if self.n_matrices == 1 else linked.all())

    def advise(self, cause: str) -> FitError:
        settings: dict[str, Any] = {}
        remedy = "Try fewer classes or more starts."
        if self.scores.indicators:
            columns = (self.panel.values[..., d] for d in self.scores.indicators)
            ties = [np.unique(each[~np.isnan(each)], return_counts=True) for each in columns]
            shares = [counts.max() / counts.sum() for _, counts in ties]
            (values, counts), name = (
                ties[d := int(np.argmax(shares))],
                self.scores.names.tolist()[d],
            )
            if shares[d] > 0.05 and counts.max() > 2 and not self.scores.bounded[d]:
                cause += (
                    f" {shares[d]:.0%} of the scores of {name!r} are {values[counts.argmax()]:g}."
                )
                if len(values) <= MAX_LEVELS:
                    remedy, settings = "Try $rounded, or fewer classes.", {"rounded": [name]}
            if self.sharing.n_spreads > 1:
                remedy += " With $variances no class can collapse alone."
                settings["variances"] = "equal"
        return FitError(cause, remedy, **settings)

    def structure(self, n_classes: int) -> Any:
        transitions = self.n_matrices if n_classes > 1 else 0
        shared = self.n_sets, self.n_stages, min(self.sharing.n_spreads, n_classes), transitions
        return self.items.indicators, list(self.grids), self.measurement.correlated, shared
