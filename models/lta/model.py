"""The latent transition model: a chain of classes, measured by families of indicators."""

import math
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ...errors import FitError, LimitError
from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.mixture.measure import Joint
from ...panels.panel import Panel
from ..mixture.constraints import Constraints
from ..mixture.model import Mixture, Normals, Trait
from ..mixture.parameters import SHARED, Block, Parameter, lay_out, views
from ..mixture.prior import Prior
from ..mixture.tiles import Packed
from ..options import LtaOptions
from ..ties import MAX_LEVELS, Grid
from .covarying import CovaryingScores
from .family import Family, Latent, Setting, Sharing, at_stages
from .measurement import Measurement
from .order import in_order
from .parameters import LtaParameters

FINEST = 10  # of `Trait.grid`
MAX_PARAMETERS = 20_000


class LtaModel(Mixture):
    """`theta` holds the prior's roots, then each family's tables, then the prior's slopes."""

    options: LtaOptions

    def __init__(
        self, measurement: Measurement, sizes: Any, options: LtaOptions, fineness: int = 0
    ) -> None:
        """`sizes` is the number of classes, or one for each wave."""
        self.measurement, self.options, self.fineness = measurement, options, fineness
        self.panel, self.items, self.scores = (
            measurement.panel,
            measurement.items,
            measurement.scores,
        )
        self.prior = prior = Prior(sizes, measurement.conditions, options)
        self.n_classes = prior.n_classes
        self.n_sets, self.n_stages = measurement.n_sets, measurement.n_stages
        if self.scores.scattered:
            n_scores = len(self.scores.indicators)
            self.own_work = self.panel.values[..., 0].size * (4 * n_scores**2 + 200)
        self.keeps_order = options.keep_order
        tight = options.variances == "class" and not self.scores.bounded.all()
        plain = prior.n_chains == self.n_sets == 1 and not options.random_intercept
        self.reseeds_well = tight and plain
        if options.random_intercept:
            self.trait = Trait.grid(fineness)
        self.sharing = sharing = Sharing(
            self.n_classes,
            self.n_sets,
            self.n_stages,
            n_spreads=self.n_classes if options.variances == "class" else 1,
            n_traits=measurement.n_groups * options.random_intercept,
        )
        self.size, set_sizes = prior.n_roots, [0, *prior.set_sizes]
        self.blocks: dict[Family, list[Block]] = {}
        for family in measurement.families:
            set_sizes += family.set_sizes(sharing)
            shapes = *family.shapes(sharing), (sharing.n_traits, 1, len(family.indicators))
            self.blocks[family], self.size = lay_out(shapes, self.size)
        self.size, self.bounds = self.size + prior.n_slopes, np.cumsum(set_sizes)
        if (count := self.size - len(set_sizes) + 1) > MAX_PARAMETERS:
            raise LimitError(
                f"The model has {count:,} parameters; the limit is {MAX_PARAMETERS:,}.",
                "For a long series use $transitions.",
                transitions="stationary",
            )

    def tables(self, theta: Floats, family: Family) -> list[Floats]:
        """Return a family's views of `theta`, with any leading axes kept."""
        return views(theta, self.blocks[family])

    @cached_property
    def table(self) -> LtaParameters:
        return LtaParameters(self)

    @cached_property
    def constraints(self) -> Constraints:
        return self.table.constraints()

    def describe(self) -> Iterator[Parameter]:
        return iter(self.table.rows)

    def reported(self, theta: Floats) -> Floats:
        return self.table.reported(self.constraints.canonical(theta))

    def working(self, estimates: pd.Series) -> Floats:
        """Return the theta that has these values, which go by the names of `parameters`."""
        return self.table.working(estimates)

    @property
    def packed(self) -> Packed:
        return self.measurement.tiled.packed

    @property
    def stages(self) -> Ints:
        return self.measurement.stages

    @property
    def present(self) -> Bools:
        """(stage, class): false for a class that a wave does not have."""
        sizes = self.prior.sizes[np.arange(self.n_stages) // self.measurement.n_groups]
        return np.arange(self.n_classes) < sizes[:, None]

    @property
    def offset(self) -> float:
        return sum(family.offset for family in self.blocks)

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
        constrained = not self.constraints.movable[
            starts[1] : self.size - self.prior.n_slopes
        ].all()
        setting = Setting(self.trait.nodes, self.present[: self.n_sets], constrained)
        *kernels, joint = (
            family.kernel(self.sharing, place, setting)
            for family, place in zip(families, places, strict=True)
        )
        for kernel, size in zip(kernels[::-1], np.diff(starts)[::-1].tolist(), strict=True):
            joint = Joint(kernel, joint, size)
        return joint

    def personal(self, measure: Any) -> Floats | None:
        if not self.scores.scattered:
            return None
        scores = measure.second  # after the items, and before any counts
        return (scores.first if isinstance(scores, Joint) else scores).source.personal

    def draw(self, rng: np.random.Generator, count: int, *, small: bool = False) -> Floats:
        """Centre each class on a random observation, with even chances of every transition."""
        thetas, measurement = np.empty((count, self.size)), self.measurement
        self.prior.draw(thetas, rng)
        values = self.panel.values
        n, n_waves, _ = values.shape
        if measurement.invariant.any():
            present = np.flatnonzero(~np.isnan(values).all(axis=2))
            cells = rng.choice(present, (count, 1, self.n_classes))
            if len(self.wild):  # It may need a class to itself, which chance would seldom seed.
                cells[1::4, 0, -1] = np.resize(self.wild[:, :2] @ [n_waves, 1], len(cells[1::4]))
        else:
            cells = rng.integers(n, size=(count, 1, self.n_classes)) * n_waves
            cells = cells + np.arange(n_waves).repeat(measurement.n_groups)[:, None]
        for family in reversed(self.blocks):
            tables = self.tables(thetas, family)
            family.draw(tables, values.reshape(n * n_waves, -1)[cells], rng)
            if self.sharing.n_traits:
                common = (
                    rng.random((count, 1, 1, 1)) * measurement.shared_direction[family.indicators]
                )
                own = 0.3 * rng.standard_normal(common.shape)
                tables[-1][:] = family.usual_loading * (common + own)
        if small:  # Less so in many dimensions, as in `start_shrinkage`.
            self.tables(thetas, self.scores)[1] *= 0.25 ** (3 / max(3, len(self.scores.indicators)))
        return self.constraints.project(thetas)

    @cached_property
    def owners(self) -> Ints:
        owners: Any = np.full(self.size, -1)
        for table in (each for family in self.blocks for each in self.tables(owners, family)):
            if table.shape[1] > 1:
                table[:] = np.arange(self.n_classes)[:, None]
        return owners

    def expected(self, theta: Floats) -> Floats:
        """Return (set, class, node, indicator): the mean of `numbers` at each node of TRAIT."""
        parts = [family.expected(self.tables(theta, family)) for family in self.blocks]
        return np.concatenate(parts, axis=-1)[..., self._panel_order]

    def numbers(self) -> Floats:
        """Return the values as standard scores, ranks of categories and counts."""
        parts = [family.numbers(self.panel.values) for family in self.blocks]
        return np.concatenate(parts, axis=-1)[..., self._panel_order]

    @property
    def _panel_order(self) -> Ints:
        return np.argsort([d for family in self.blocks for d in family.indicators])

    def ordered(self, theta: Floats) -> Floats:
        return in_order(self, theta)

    def responses(self, theta: Floats) -> list[Floats]:
        return [each for f in self.blocks for each in f.responses(self.tables(theta, f))]

    def probabilities(self, theta: Floats) -> Floats:
        result = super().probabilities(theta)
        if self.sharing.n_traits and self.items.indicators:
            responses = self.items.responses(self.tables(theta, self.items))
            result[self.prior.n_roots :] = np.dstack(responses).ravel()
        return result

    def adopt(self, source: Self, theta: Floats, classes: Ints) -> Floats:
        result = np.zeros(self.size)
        self.prior.adopt(source.prior, theta, classes, result)
        shape = self.prior.n_groups, len(self.panel.waves), self.n_classes
        n_groups, their_groups = self.measurement.n_groups, source.measurement.n_groups
        for ours, theirs in zip(self.blocks, source.blocks, strict=True):
            for new, old in zip(
                self.tables(result, ours), source.tables(theta, theirs), strict=True
            ):
                if len(old):
                    wave, group = np.divmod(np.arange(len(new)), n_groups)
                    old = old[(wave * their_groups + group % their_groups) % len(old)]
                    own = np.broadcast_to(classes, shape)[group, wave, : new.shape[1], None]
                    old = np.take_along_axis(old, own, 1) if old.shape[1] > 1 else old
                    # Of covarying scores, independent ones give the diagonal.
                    same = new.shape[2] == old.shape[2]
                    new[..., slice(None) if same else np.equal(*self.scores.pairs)] = old
        return result

    def can_adopt(self, source: Self) -> bool:
        def kinds(model: Self) -> Any:
            return [family.indicators for family in model.blocks], list(model.grids)

        return kinds(self) == kinds(source) and self.blurs >= source.blurs

    def emit(self, theta: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
        values = np.empty(self.panel.values.shape)
        trait = rng.standard_normal(len(values) if self.sharing.n_traits else 0)
        latent = Latent(classes, self.stages, trait)
        for family in reversed(self.blocks):
            values[..., family.indicators] = family.emit(self.tables(theta, family), latent, rng)
        return values

    def normals(self, theta: Floats) -> Normals:
        means, spreads, _ = self.tables(theta, self.scores)
        shape = self.n_stages, self.n_classes, len(self.scores.indicators)
        covariances = np.broadcast_to(self.scores.matrices(spreads), (*shape, shape[-1]))
        means = at_stages(means, self.n_stages)
        return Normals(means, covariances, self.scores.covariance, self.scores.bounded)

    def standardised(self) -> Floats:
        return self.scores.numbers(self.panel.values)

    def units(self, theta: Floats) -> Floats:
        units, (rows, columns) = np.ones(self.size), self.scores.pairs
        sds = np.sqrt(self.tables(theta, self.scores)[1][..., rows == columns])
        means, spreads, loadings = self.tables(units, self.scores)
        means[:] = sds if len(sds) == len(means) else sds.min(axis=0)
        spreads[:], loadings[:] = sds[..., rows] * sds[..., columns], sds.min(axis=(0, 1))
        return units

    def with_classes(self, n_classes: Any) -> Self:
        model = type(self)(self.measurement, n_classes, self.options)
        n_classes, n_parameters = model.n_classes, model.n_parameters  # checks the constraints
        n_observations = int(np.sum(~np.isnan(self.panel.values).all(axis=2)))
        if n_observations <= n_classes:
            raise FitError(f"{n_observations} observations cannot support {n_classes} classes.")
        conditions = self.measurement.conditions
        if self.measurement.discrete and not (
            self.measurement.counts.indicators or conditions.any_covariates
        ):
            sizes = [*map(len, self.items.values), *(len(g.values) for g in self.grids.values())]
            cells = math.prod(sizes) ** min(len(self.panel.waves), 20)
            if n_parameters > (cells - 1) * self.prior.n_groups:
                raise FitError(
                    f"{n_classes} classes are not identified: they take {n_parameters} "
                    f"parameters, and the responses form only {cells} patterns.",
                    "Use fewer classes.",
                )
        return model

    def on(self, panel: Panel) -> Self:
        return type(self)(self.measurement.on(panel), self.prior.sizes, self.options, self.fineness)

    def finer(self) -> Self | None:
        if not self.sharing.n_traits or self.fineness == FINEST:
            return None
        model = copy(self)
        model.fineness, model.trait = self.fineness + 1, Trait.grid(self.fineness + 1)
        return model

    @property
    def names_classes(self) -> bool:
        """Whether a constraint tells the classes apart, so that they cannot be renumbered."""
        named = self.table.named
        return self.options.allowed is not None or (
            named is not None and bool((named[["k", "target"]] != SHARED).any(axis=None))
        )

    def relaxed(self) -> Self | None:
        if not self.names_classes:
            return None
        options = replace(self.options, allowed=None, fixed=None, equal=None, keep_order=False)
        return type(self)(self.measurement, self.prior.sizes, options)

    def settled(self, posterior: Callable[[], Floats]) -> Self:
        if not (isinstance(self.scores, CovaryingScores) and self.grids):
            return self
        model = copy(self)
        model.scores = self.scores.settled(self.sharing, self.stages, posterior())
        model.blocks = {model.scores if f is self.scores else f: b for f, b in self.blocks.items()}
        model.table = LtaParameters(model)
        return model

    def simpler(self) -> Self | None:
        if (
            self.sharing.n_spreads == 1
            or not self.scores.indicators
            or self.table.named is not None
        ):
            return None
        options = replace(self.options, variances="equal")
        return type(self)(self.measurement, self.prior.sizes, options)

    @property
    def surely_identified(self) -> bool:
        """Normal mixtures are, and so are transitions between waves that are seen together."""
        if not self.prior.plain or self.sharing.n_traits:
            return False
        dense = [
            d
            for d, tied in zip(self.scores.indicators, self.scores.bounded, strict=True)
            if not tied
        ]
        seen: Any = ~np.isnan(self.panel.values[..., dense]).all(axis=2)
        linked = (seen[:, 1:] & seen[:, :-1]).any(axis=0)
        return bool(dense) and bool(linked.any() if self.prior.n_matrices == 1 else linked.all())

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
        measurement, prior = self.measurement, self.prior
        names = [prior.covariates(which).names for which in (0, 1)]
        form = self.options.order, self.options.chains, self.options.stayers, self.options.by_origin
        chain = (prior.n_matrices, prior.n_groups, form, names) if n_classes > 1 else None
        shared = self.n_sets, self.n_stages, min(self.sharing.n_spreads, n_classes)
        alike = measurement.invariant.tolist(), measurement.group_invariant.tolist()
        kinds = self.items.indicators, measurement.counts.indicators, list(self.grids)
        named = sorted(self.options.given() & {"allowed", "fixed", "equal"})
        return kinds, measurement.correlated, shared, alike, self.sharing.n_traits, chain, named
