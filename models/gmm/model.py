"""The growth mixture model on one data set: its features, parameters and starting values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...errors import InputError
from ...kernels.arrays import Floats, Ints
from ...kernels.growth import core as growth
from ...kernels.mixture import normal
from ...kernels.mixture.measure import VARIANCE_FLOOR
from ...kernels.mixture.trajectories import Pooled, Separate
from ...kernels.simd.rows import padded
from ...panels.panel import Panel
from ..growth.curve import prepare
from ..mixture.model import Mixture, normalised, start_shrinkage
from ..mixture.tiles import MAX_FEATURES, pack


@dataclass(frozen=True)
class GmmOptions:
    times: Any
    degree: int
    residuals: str
    factor_covariance: str
    class_residuals: bool


class GmmModel(Mixture):
    """`theta` holds the roots of the class shares, then the growth core's parameters.

    With `pooled=False` a shared covariance forgoes its shortcut (see `kernels.trajectories`).
    """

    n_matrices = 0

    def __init__(
        self, panel: Panel, n_classes: int, options: GmmOptions, *, pooled: bool = True
    ) -> None:
        self.panel, self.n_classes, self.options = panel, n_classes, options
        self.random = options.factor_covariance != "none"
        self.sample = prepare(panel, options.times, options.degree, options.residuals, self.random)
        self.curve = curve = self.sample.curve
        self.offset = self.sample.loglik_shift

        # `index` (class, parameter of one curve) points into the growth parameters; -1 is zero.
        self.n_factors, n_pairs = curve.degree + 1, len(curve.factor_pairs)
        blocks = (
            (self.n_factors, n_classes),
            (n_pairs, {"class": n_classes, "equal": 1, "none": 0}[options.factor_covariance]),
            (curve.n_parameters - self.n_factors - n_pairs, n_classes**options.class_residuals),
        )
        columns, size = [], 0
        for width, copies in blocks:
            own = size + np.arange(width * copies).reshape(copies, width)
            columns.append(np.broadcast_to(own if copies else -1, (n_classes, width)))
            size += own.size
        self.index = np.hstack(columns)
        self.size, self.bounds = n_classes + size, np.array([0, n_classes])
        shared = all(copies <= 1 for _, copies in blocks[1:])
        self.pooled = pooled and shared
        self.core = curve.model._replace(
            slots=np.ascontiguousarray(self.index[:, curve.model.slots[0]]),
            closed=options.residuals == "equal" and shared and self.random,
            observed=np.ones((1, len(curve.times)), dtype=bool),
        )
        self._tile()

    def _tile(self) -> None:
        sample = self.sample
        y, (rows, columns) = sample.y.T, np.tril_indices(len(sample.y))
        if not self.pooled and len(y) * len(rows) > MAX_FEATURES:
            raise InputError(
                f"The data are too large: persons x pairs of waves make {len(y) * len(rows):,}, "
                f"and the limit is {MAX_FEATURES:,}."
            )
        products = [] if self.pooled else [y[:, rows] * y[:, columns]]
        features = np.hstack([np.ones((len(y), 1)), y, *products])
        sizes = np.diff(sample.starts)
        pattern = np.repeat(np.arange(len(sizes)), sizes)
        self.packed = pack(features[:, None], pattern[:, None], np.argsort(sample.rows))
        observed = self.curve.model.observed
        seen, counts = observed[pattern], sizes @ observed
        centred = np.where(seen, y - y.sum(axis=0) / counts, 0) / np.sqrt(counts)
        self.covariance = centred.T @ centred

    @cached_property
    def products(self) -> Floats:
        """Each pattern's summed products, as `Pooled` holds them."""
        lower, waves = self.sample.moments[0, :, 1:, 1:], len(self.sample.y)
        result = padded(len(lower), waves, self.n_classes + waves)
        result[..., self.n_classes :][..., :waves] = lower + np.tril(lower, -1).transpose(0, 2, 1)
        return result

    def measure(self) -> Any:
        side = len(self.sample.y) + 1
        common = (
            self.core,
            VARIANCE_FLOOR * self.covariance,
            normal.workspace(self.curve.model.observed, self.n_classes if self.pooled else 1),
            growth.workspace(self.core),
            np.zeros((self.n_classes, 1, side, side)),
            np.zeros(self.size - self.n_classes),
        )
        if not self.pooled:
            return Separate(*common)
        totals = np.diff(self.sample.starts).astype(float)
        return Pooled(*common, totals, self.products, np.zeros((side, side)))

    def curves(self, theta: Floats) -> Floats:
        """Return (class, parameter): each class's working parameters as a single curve."""
        return np.where(self.index < 0, 0.0, theta[..., self.n_classes + self.index])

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
            values, vectors = np.linalg.eigh(curve.factor_covariance(single))
            spread = (vectors * values.clip(0)) @ vectors.T
            curves[..., first : first + len(a)] = spread[a, b] * shrinkage
            residuals = single[first + len(a) :]
            curves[..., first + len(a) :] = residuals.clip(0.1 * np.abs(residuals).mean())
        else:
            curves[..., first + len(a) :] = shrinkage
        seeds = self.sample.y.T[rng.integers(len(self.sample), size=shape)] @ loadings
        curves[..., :first] = seeds + 0.05 * rng.standard_normal(seeds.shape)
        return self._from_curves(np.full(shape, self.n_classes**-0.5), curves)

    def ordered(self, theta: Floats) -> Floats:
        """Relabel the classes by their mean intercept, lowest first."""
        intercepts = self.curve.reported(self.curves(theta))[:, 0]
        return self.adopt(self, theta, np.argsort(intercepts)[None])

    def adopt(self, source: Self, theta: Floats, classes: Ints) -> Floats:
        roots = self.adopt_chain(source, theta, classes)
        return self._from_curves(roots, source.curves(theta)[classes[0]])

    def reported(self, theta: Floats) -> Floats:
        curves = self.curve.reported(self.curves(theta))
        return self._from_curves(normalised(theta[..., : self.n_classes]), curves)

    def describe(self) -> dict[str, str]:
        names = {}
        for (k, column), position in np.ndenumerate(self.index):
            own = self.index[0, column] != self.index[-1, column]
            names[position] = self.curve.names[column] + (f" class {k + 1}" if own else "")
        shares = {f"share({k + 1})": "probability" for k in range(self.n_classes)}
        return shares | {names[i]: "unbounded" for i in range(self.size - self.n_classes)}

    def emit(self, theta: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
        values = rng.standard_normal(self.panel.values.shape[:2])
        for k, each in enumerate(self.curves(theta)):
            factor = self.curve.scale * np.linalg.cholesky(self.curve.implied(each)[1])
            members = classes[:, 0] == k
            values[members] = self.curve.trajectory(each) + values[members] @ factor.T
        return values[..., None]

    def on(self, panel: Panel) -> Self:
        return type(self)(panel, self.n_classes, self.options)

    def per_person(self) -> Self:
        if not self.pooled:
            return self
        return type(self)(self.panel, self.n_classes, self.options, pooled=False)

    def structure(self, n_classes: int) -> Any:
        options = self.options
        shared = (options.factor_covariance, options.class_residuals) if n_classes > 1 else None
        return self.curve.times.tolist(), options.degree, options.residuals, self.random, shared
