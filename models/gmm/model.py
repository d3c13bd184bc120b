"""The growth mixture model on one data set: its features, parameters and starting values."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ...errors import FitError, InputError
from ...kernels.arrays import Floats, Ints
from ...kernels.growth import core as growth
from ...kernels.growth import persons
from ...kernels.mixture import normal
from ...kernels.mixture.personal import Personal
from ...kernels.mixture.trajectories import Pooled, Separate, own_products
from ...kernels.simd.rows import padded
from ...panels.panel import Panel
from ..growth.nesting import imitate
from ..mixture.constraints import Constraints, named
from ..mixture.model import Mixture, Normals
from ..mixture.parameters import Parameter, Scales, parameter_table
from ..mixture.prior import Prior
from ..mixture.prior_parameters import PriorParameters
from ..mixture.tiles import Packed
from ..options import ChainOptions, GmmOptions
from ..ties import Grid
from .outcome import Outcome
from .parameters import Curves, named_classes, on_shares, within
from .starts import draw_curves

ONE_CHAIN = ChainOptions()
MAX_KEPT = 10**6  # scores x classes; with more, working them out twice is as quick as the memory


class GmmModel(Mixture):
    """`theta` holds the shares' roots, the curves' parameters, and the logits' slopes."""

    options: GmmOptions

    def __init__(self, outcome: Outcome, n_classes: int, options: GmmOptions) -> None:
        self.outcome, self.n_classes, self.options = outcome, n_classes, options
        self.panel, self.sample = outcome.panel, outcome.sample
        self.curve = curve = self.sample.curve.unconstrained
        self.n_factors, self.random = len(curve.factors), options.factor_covariance != "none"
        # What rounding adds to the variances, in working units.
        self.rounding = outcome.grid.rounding / curve.scale**2 if outcome.grid else 0.0
        self.prior = Prior(n_classes, outcome.conditions, ONE_CHAIN)
        own = on_shares(within(options, n_classes), wanted=False)
        self.table = Curves(curve, n_classes, own, np.zeros((n_classes, curve.n_terms)))
        if outcome.grid and self.table.binds_residuals:
            everyone = self._added(np.ones((n_classes, len(self.sample))), self.table)
            self.table = replace(self.table, added=everyone)
        self.own = slice(n_classes, n_classes + self.table.size)
        self.size, self.bounds = self.own.stop + self.prior.n_slopes, np.array([0, n_classes])
        self.shared, self.keeps_order = self.table.shared, options.keep_order
        self.pooled = self.shared and curve.additive
        self.own_work = 0 if curve.additive else 400 * self.sample.y.size

    @cached_property
    def core(self) -> growth.Model:
        curve, ties = self.curve, self.table.ties
        whole = len(curve.random) == self.n_factors < len(curve.times) and self.random
        return curve.model._replace(
            slots=np.ascontiguousarray(self.table.index[:, curve.model.slots[0]]),
            closed=self.options.residuals == "equal" and self.shared and whole and not ties,
            observed=np.ones((1, len(curve.times)), dtype=bool),
            ties=ties.table if ties else np.empty((0, 3)),
            start=np.zeros(self.table.size),
        )

    @cached_property
    def shares(self) -> PriorParameters:
        return PriorParameters(self.prior, self.size, "share")

    @cached_property
    def scales(self) -> Scales:
        """Those of the shares and their slopes."""
        scales = Scales(np.zeros(self.size), np.ones(self.size), np.zeros(self.size, dtype=bool))
        self.shares.set_scales(scales)
        return scales

    @cached_property
    def constraints(self) -> Constraints:
        """Those on the shares and their slopes; theta holds only what is free of the curves."""
        asked = on_shares(within(self.options, self.n_classes), wanted=True)
        if self.prior.plain and not (asked.fixed or asked.equal):
            return Constraints.none(self.bounds, self.size)
        fixed, equal = named(parameter_table(self.shares.rows), asked.fixed, asked.equal)
        values, ties = np.full(self.size, np.nan), [tie["slot"] for tie in equal]
        values[fixed["slot"].to_numpy()] = fixed["value"]
        redundant = self.shares.constrain(values, ties, pd.concat([fixed, *equal]).index)
        return Constraints.of(self.bounds, self.scales, values, ties, redundant)

    @property
    def packed(self) -> Packed:
        if not self.curve.additive:
            return self.outcome.without_values
        return self.outcome.without_products if self.pooled else self.outcome.with_products

    @property
    def offset(self) -> float:
        return self.outcome.blurred[1]

    @property
    def grids(self) -> dict[Any, Grid]:
        return {self.panel.indicators.tolist()[0]: self.outcome.grid} if self.outcome.grid else {}

    @property
    def blurs(self) -> bool:
        return True

    @property
    def wild(self) -> Ints:
        return self.outcome.wild

    def measure(self) -> Any:
        sample, work, moved = self.sample, growth.workspace(self.core), np.zeros(self.table.size)
        if not self.curve.additive:
            added = len(sample.channels) if self.outcome.grid else 0
            # A free loading's derivative needs the means again, which a first sweep does not keep.
            resumes = sample.y.size * self.n_classes <= MAX_KEPT and not self.curve.basis.latent
            layout = sample.layout._replace(added=added, shared=self.shared, resumes=resumes)
            data = persons.workspace(self.core, layout, self.outcome.tiles)
            return Personal(self.core, data, data.personal, work, moved)
        side = len(sample.y) + 1
        common = (
            self.core,
            self.outcome.covariance,
            normal.workspace(self.curve.model.observed, self.n_classes if self.pooled else 1),
            work,
            np.zeros((self.n_classes, 1, side, side)),
            moved,
        )
        if not self.pooled:
            return Separate(*common)
        products = padded(len(sample.totals), side - 1, self.n_classes + side - 1)
        products[..., self.n_classes :][..., : side - 1] = self.outcome.products
        return Pooled(*common, sample.totals, products, np.zeros((side, side)))

    def personal(self, measure: Any) -> Floats | None:
        return None if self.curve.additive else measure.personal

    def curves(self, theta: Floats) -> Floats:
        """Return (class, term): each class's working parameters as those of `curve`."""
        return self.table.working(theta[..., self.own])

    def recorded(self, theta: Floats) -> Floats:
        """Return `curves` for the scores as they are recorded."""
        return self.curves(theta) - self.table.added

    def latent(self, theta: Floats) -> Floats:
        """Return `curves` for the scores before they are rounded."""
        curves = self.recorded(theta)
        curves[..., self.curve.blocks.residuals] -= self.rounding
        return curves

    def settled(self, posterior: Callable[[], Floats]) -> Self:
        if self.outcome.grid is None or self.table.binds_residuals:
            return self
        model, shares = copy(self), posterior()[self.sample.rows, 0].T
        model.table = replace(self.table, added=self._added(shares, self.table))
        return model

    def _added(self, shares: Floats, table: Curves) -> Floats:
        """Return what blurring adds to each class's terms, given (class, person) memberships."""
        slots = table.index[:, self.curve.model.slots[0, -len(self.curve.times) :]].ravel()
        added, count = (
            np.bincount(slots, np.ravel(shares * self.outcome.weights @ each))
            for each in (self.outcome.blurred[0], self.sample.seen)
        )
        return np.r_[added / count.clip(1e-300), 0.0][table.index]

    def draw(self, rng: np.random.Generator, count: int, *, small: bool = False) -> Floats:
        thetas, shape = np.empty((count, self.size)), (count, self.n_classes)
        self.prior.draw(thetas, rng)
        curves = draw_curves(self.outcome, shape, self.random, self.rounding, small, rng)
        thetas[:, self.own] = self.table.from_working(curves)
        return self.constraints.project(thetas)

    @cached_property
    def owners(self) -> Ints:
        owners, index = np.full(self.size, -1), self.table.index
        if not self.table.ties:  # They mix the classes' terms.
            owners[self.own][index[:, index[0] != index[-1]]] = np.arange(self.n_classes)[:, None]
        return owners

    def ordered(self, theta: Floats) -> Floats:
        """Relabel the classes by their mean intercept, lowest first."""
        if self.names_classes:
            return theta
        return self.adopt(self, theta, self.standard_order(theta)[None])

    def standard_order(self, theta: Floats) -> Ints:
        """Classes whose intercepts are held equal go by their next factor."""
        blocks, matrix = self.curve.blocks, self.curve.to_user[0]
        rows = matrix[blocks.means] / np.linalg.norm(matrix[blocks.means], axis=1, keepdims=True)
        curves = self.curves(theta)
        return np.lexsort(((curves - curves[0]) @ rows.T).round(10).T[::-1])

    def adopt(self, source: Self, theta: Floats, classes: Ints) -> Floats:
        result = np.zeros(self.size)
        self.prior.adopt(source.prior, theta, classes, result)
        curves = source.curves(theta)[np.ravel(classes)[: self.n_classes]]
        if source.curve.origin is not self.curve.origin:
            theirs, ours = (replace(each.sample, curve=each.curve) for each in (source, self))
            start = self.outcome.typical
            curves = np.array([imitate((theirs, each), (ours, start))[0] for each in curves])
        result[self.own] = self.table.from_working(curves)
        return result

    def can_adopt(self, source: Self) -> bool:
        return list(self.grids) == list(source.grids)

    @cached_property
    def names_classes(self) -> bool:
        """Whether a constraint tells the classes apart, so that they cannot be renumbered."""
        options, table = within(self.options, self.n_classes), self.table
        if not named_classes(options):
            return False
        curves = table.working(np.random.default_rng(0).standard_normal(table.size))
        swaps = np.roll(curves, 1, axis=0), np.r_[curves[1::-1], curves[2:]]
        alike = all(np.allclose(table.working(table.from_working(each)), each) for each in swaps)
        return bool(named_classes(on_shares(options, wanted=True))) or not alike

    @property
    def effects_by_class(self) -> bool:
        """Whether a covariate acts on the scores differently in different classes."""
        return any(row.kind == "effect" and row.suffix for row in self.table.rows)

    def relaxed(self) -> Self | None:
        if not self.names_classes:
            return None
        return type(self)(self.outcome, self.n_classes, within(self.options, 0))

    def reported(self, theta: Floats) -> Floats:
        shares = self.shares.reported(self.constraints.canonical(theta))
        curves = self.table.in_user_units(theta[..., self.own])[..., self.table.shown]
        return np.concatenate([shares, curves], axis=-1)

    def working(self, estimates: pd.Series) -> Floats:
        """Return the theta that has these values, which go by the names of `parameters`."""
        table, first = self.parameters, len(self.shares.rows)
        needed = table.index[(table["kind"] != "initial") | (self.prior.n_slopes == 0)]
        for name in needed.difference(estimates.dropna().index)[:1]:
            raise InputError(f"There is no value for {name!r}.")
        direct, values = table[table["kind"].isin(["initial", "slope"])], np.zeros(self.size)
        values[direct["slot"].to_numpy()] = estimates.reindex(direct.index, fill_value=1.0)
        theta = self.scales.working(values)
        theta[self.own] = self.table.from_reported(estimates[table.index[first:]].to_numpy())
        self.shares.apply_intercepts(estimates, theta)
        return theta

    def describe(self) -> Iterator[Parameter]:
        yield from self.shares.rows
        yield from self.table.describe()

    def emit(self, theta: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
        sample = self.sample
        noise = rng.standard_normal(sample.y.T.shape)[sample.rows]
        values = np.empty(noise.shape)
        for k, terms in enumerate(self.latent(theta)):
            (members,) = np.nonzero(classes[sample.rows, 0] == k)
            values[members] = sample.take(members).draw(terms, noise[members], rng)
        values, grid = sample.in_user_units(values)[self.outcome.places], self.outcome.grid
        return (grid.rounded(values) if grid else values)[..., None]

    def normals(self, theta: Floats) -> Normals:
        """Those of a person at the mean times and covariates."""
        means, covariances = zip(*map(self.curve.implied, self.curves(theta)), strict=True)
        grid, total = self.outcome.grid, self.outcome.covariance
        bounded = np.full(len(total), bool(grid and grid.whole))
        return Normals(np.array([means]), np.array([covariances]), total, bounded)

    def standardised(self) -> Floats:
        sample = self.sample
        return np.where(sample.seen, sample.y.T, np.nan)[self.outcome.places, None]

    def units(self, theta: Floats) -> Floats:
        variances = abs(np.linalg.eigvalsh(self.normals(theta).covariances[0])).min(axis=1)
        units = np.ones(self.size)
        spread = [term.kind in ("var", "cov", "residual") for term in self.curve.table]
        terms = np.zeros(self.table.n_terms + 1)
        terms[self.table.index] = variances[:, None] ** np.where(spread, 1, 0.5)
        ties = self.table.ties
        units[self.own] = 1 / (abs(ties.matrix).T / terms[:-1]).max(axis=1) if ties else terms[:-1]
        return units

    def with_classes(self, n_classes: Any) -> Self:
        if len(self.sample) <= n_classes:
            raise FitError(f"{len(self.sample)} persons cannot support {n_classes} classes.")
        return type(self)(self.outcome, n_classes, self.options)

    def on(self, panel: Panel) -> Self:
        model = type(self)(self.outcome.on(panel), self.n_classes, self.options)
        model.table = replace(model.table, added=self.table.added)
        return model

    def simpler(self) -> Self | None:
        if self.shared or named_classes(self.options):
            return None
        factors: Any = "equal" if self.random else "none"
        shared = {"factor_covariance": factors, "class_residuals": False, "by_class": ()}
        return type(self)(self.outcome, self.n_classes, replace(self.options, **shared))

    def advise(self, cause: str) -> FitError:
        scores = self.panel.values[..., 0]
        flat = np.fmax.reduce(scores, axis=1) == np.fmin.reduce(scores, axis=1)
        flat &= np.sum(~np.isnan(scores), axis=1) > 1
        if flat.mean() > 0.02:
            cause += f" The scores of {flat.mean():.0%} of persons are constant over the waves."
        if self.options.factor_covariance == "class":
            return FitError(
                cause, "Try fewer classes, or $factor_covariance.", factor_covariance="equal"
            )
        if self.options.class_residuals:
            return FitError(
                cause, "Try fewer classes, or drop $class_residuals.", class_residuals=True
            )
        return FitError(cause, "Try fewer classes, a lower degree, or more starts.")

    def persons_own(self, measure: Any) -> Any:
        if not self.pooled:
            return 0.0
        own, outcome = np.empty(len(self.sample)), self.outcome
        own_products(measure, *outcome.by_wave, self.sample.starts, own)
        return own[outcome.places]

    def structure(self, n_classes: int) -> Any:
        curve, options = self.curve, within(self.options, n_classes)
        freed = self.table.by_class.tolist(), self.prior.covariates(0).names
        shape = curve.times.tolist(), curve.basis.knots, curve.names, self.random
        asked = options.fixed, options.equal, options.solution
        return shape, freed if n_classes > 1 else None, asked, list(self.grids)
