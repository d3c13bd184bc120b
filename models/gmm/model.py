"""The growth mixture model on one data set: its features, parameters and starting values."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...errors import FitError
from ...kernels.arrays import Floats, Ints
from ...kernels.growth import core as growth
from ...kernels.mixture import normal
from ...kernels.mixture.trajectories import Pooled, Separate
from ...kernels.simd.rows import padded
from ...panels.panel import Panel
from ..mixture.model import Mixture, Normals, start_shrinkage
from ..mixture.parameters import SHARED, Parameter, normalised
from ..mixture.tiles import Packed
from ..options import GmmOptions
from ..ties import Grid
from .outcome import Outcome


class GmmModel(Mixture):
    """`theta` holds the roots of the class shares, then the growth core's parameters.

    With `pooled=False` a shared covariance forgoes its shortcut (see `kernels.trajectories`).
    """

    n_matrices = 0

    options: GmmOptions

    def __init__(
        self, outcome: Outcome, n_classes: int, options: GmmOptions, *, pooled: bool = True
    ) -> None:
        self.outcome, self.n_classes, self.options = outcome, n_classes, options
        self.panel, self.sample = outcome.panel, outcome.sample
        self.curve = curve = self.sample.curve
        self.random = options.factor_covariance != "none"
        # What rounding and blurring (see `settled`) add to the parameters, in working units.
        self.rounding = outcome.grid.rounding / curve.scale**2 if outcome.grid else 0.0
        self.added = np.zeros((n_classes, curve.n_parameters))

        # `index` (class, parameter of one curve) points into the growth parameters; -1 is zero.
        self.n_factors, n_pairs = curve.degree + 1, len(curve.factor_pairs)
        blocks = (
            (self.n_factors, n_classes),
            (n_pairs, {"class": n_classes, "equal": 1, "none": 0}[options.factor_covariance]),
            (
                curve.n_parameters - self.n_factors - n_pairs,
                n_classes if options.class_residuals else 1,
            ),
        )
        columns, size = [], 0
        for width, copies in blocks:
            own = size + np.arange(width * copies).reshape(copies, width)
            columns.append(np.broadcast_to(own if copies else -1, (n_classes, width)))
            size += own.size
        self.index = np.hstack(columns)
        self.size, self.bounds = n_classes + size, np.array([0, n_classes])
        self.shared = shared = all(copies <= 1 for _, copies in blocks[1:])
        self.pooled = pooled and shared
        self.core = curve.model._replace(
            slots=np.ascontiguousarray(self.index[:, curve.model.slots[0]]),
            closed=options.residuals == "equal" and shared and self.random,
            start=np.zeros(size),
            observed=np.ones((1, len(curve.times)), dtype=bool),
        )

    @property
    def packed(self) -> Packed:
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
        side = len(self.sample.y) + 1
        common = (
            self.core,
            self.outcome.covariance,
            normal.workspace(self.curve.model.observed, self.n_classes if self.pooled else 1),
            growth.workspace(self.core),
            np.zeros((self.n_classes, 1, side, side)),
            np.zeros(self.size - self.n_classes),
        )
        if not self.pooled:
            return Separate(*common)
        totals = np.diff(self.sample.starts).astype(float)
        products = padded(len(totals), side - 1, self.n_classes + side - 1)
        products[..., self.n_classes :][..., : side - 1] = self.outcome.products
        return Pooled(*common, totals, products, np.zeros((side, side)))

    def curves(self, theta: Floats) -> Floats:
        """Return (class, parameter): each class's working parameters as a single curve."""
        return np.where(self.index < 0, 0.0, theta[..., self.n_classes + self.index])

    def recorded(self, theta: Floats) -> Floats:
        """Return `curves` for the scores as they are recorded."""
        return self.curves(theta) - self.added

    def latent(self, theta: Floats) -> Floats:
        """Return `curves` for the scores before they are rounded."""
        curves = self.recorded(theta)
        curves[..., self.n_factors + len(self.curve.factor_pairs) :] -= self.rounding
        return curves

    def settled(self, posterior: Callable[[], Floats]) -> Self:
        if self.outcome.grid is None:
            return self
        seen = self.curve.model.observed[self.outcome.patterns]
        shares = posterior()[self.sample.rows, 0].T
        slots = self.core.slots[:, -seen.shape[1] :].ravel()  # of each class and wave's residual
        added, count = (
            np.bincount(slots, np.ravel(shares @ a)) for a in (self.outcome.blurred[0], seen)
        )
        model = copy(self)
        model.added = self.curves(np.r_[np.zeros(self.n_classes), added / count.clip(1e-300)])
        return model

    def _from_curves(self, roots: Floats, curves: Floats) -> Floats:
        """Undo `curves`, over any leading axes. The last class sets what is shared."""
        rest = np.zeros((*curves.shape[:-2], self.size - self.n_classes + 1))
        rest[..., self.index] = curves
        return np.concatenate([roots, rest[..., :-1]], axis=-1)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Centre each class on a random person's curve, with a part of everyone's spread."""
        curve, loadings, shape = self.curve, self.core.loadings, (count, self.n_classes)
        (a, b), first = curve.factor_pairs.T, self.n_factors
        curves = np.zeros((*shape, curve.n_parameters))
        shrinkage = start_shrinkage(rng, (*shape, 1), self.n_factors)
        if self.random:
            single = self.sample.fit(growth.workspace(curve.model))[0]
            values, vectors = np.linalg.eigh(curve.spread(single))
            spread = (vectors * values.clip(0)) @ vectors.T
            curves[..., first : first + len(a)] = spread[a, b] * shrinkage
            residuals = single[first + len(a) :]
            curves[..., first + len(a) :] = residuals.clip(0.1 * np.abs(residuals).mean())
        else:
            curves[..., first + len(a) :] = shrinkage
        curves[..., first + len(a) :] += self.rounding
        persons = rng.integers(len(self.sample), size=shape)
        if len(self.wild):  # It may need a class to itself, which chance would seldom seed.
            places = np.argsort(self.sample.rows)[self.wild[:, 0]]
            persons[1::4, -1] = np.resize(places, len(persons[1::4]))
        seeds = self.sample.y.T[persons] @ loadings
        # Noise parts tied seeds. It keeps within the scores' own spread in each direction.
        noise = np.sqrt(np.diag(loadings.T @ self.outcome.covariance @ loadings)).clip(max=0.2) / 4
        curves[..., :first] = seeds + noise * rng.standard_normal(seeds.shape)
        return self._from_curves(np.full(shape, self.n_classes**-0.5), curves)

    def ordered(self, theta: Floats) -> Floats:
        """Relabel the classes by their mean intercept, lowest first."""
        intercepts = self.curve.reported(self.curves(theta))[:, 0]
        return self.adopt(self, theta, np.argsort(intercepts)[None])

    def adopt(self, source: Self, theta: Floats, classes: Ints) -> Floats:
        roots = np.empty(self.n_classes)
        self.prior.adopt(source.prior, theta, classes, roots)
        return self._from_curves(roots, source.curves(theta)[classes[0]])

    def reported(self, theta: Floats) -> Floats:
        curves = self.curve.reported(self.recorded(theta))
        return self._from_curves(normalised(theta[..., : self.n_classes]), curves)

    def describe(self) -> Iterator[Parameter]:
        yield from (Parameter(f"share({k + 1})", "initial", k, k) for k in range(self.n_classes))
        rows = {}
        for (k, column), position in np.ndenumerate(self.index):
            own = self.index[0, column] != self.index[-1, column]
            name = self.curve.names[column] + (f" class {k + 1}" if own else "")
            slot = self.n_classes + position
            rows[position] = Parameter(name, "growth", slot, k if own else SHARED)
        yield from (rows[i] for i in range(self.size - self.n_classes))

    def emit(self, theta: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
        values = rng.standard_normal(self.panel.values.shape[:2])
        for k, each in enumerate(self.latent(theta)):
            variances, vectors = np.linalg.eigh(self.curve.implied(each)[1])
            root = self.curve.scale * vectors * np.sqrt(variances.clip(0)) @ vectors.T
            members = classes[:, 0] == k
            values[members] = self.curve.trajectory(each) + values[members] @ root
        grid = self.outcome.grid
        return (grid.rounded(values) if grid else values)[..., None]

    def normals(self, theta: Floats) -> Normals:
        means, covariances = zip(*map(self.curve.implied, self.curves(theta)), strict=True)
        grid, total = self.outcome.grid, self.outcome.covariance
        bounded = np.full(len(total), bool(grid and grid.whole))
        return Normals(np.array([means]), np.array([covariances]), total, bounded)

    def standardised(self) -> Floats:
        seen = self.curve.model.observed[self.outcome.patterns]
        return np.where(seen, self.sample.y.T, np.nan)[np.argsort(self.sample.rows), None]

    def units(self, theta: Floats) -> Floats:
        variances = np.linalg.eigvalsh(self.normals(theta).covariances[0])[:, :1]
        curves = variances * np.ones(self.index.shape)
        curves[:, : self.n_factors] = np.sqrt(variances)
        return self._from_curves(np.ones(self.n_classes), curves)

    def with_classes(self, n_classes: int) -> Self:
        if len(self.sample) <= n_classes:
            raise FitError(f"{len(self.sample)} persons cannot support {n_classes} classes.")
        return type(self)(self.outcome, n_classes, self.options)

    def on(self, panel: Panel) -> Self:
        outcome = Outcome.on(panel, self.curve.times, self.options, self.outcome.grid)
        return type(self)(outcome, self.n_classes, self.options)

    def simpler(self) -> Self | None:
        if self.shared:
            return None
        factors: Any = "equal" if self.random else "none"
        options = replace(self.options, factor_covariance=factors, class_residuals=False)
        return type(self)(self.outcome, self.n_classes, options)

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

    def per_person(self) -> Self:
        if not self.pooled:
            return self
        return type(self)(self.outcome, self.n_classes, self.options, pooled=False)

    def structure(self, n_classes: int) -> Any:
        options = self.options
        shared = (options.factor_covariance, options.class_residuals) if n_classes > 1 else None
        curve = self.curve.times.tolist(), options.degree, options.residuals
        return curve, self.random, shared, list(self.grids)
