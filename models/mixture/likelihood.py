"""The working memory in which the kernels evaluate and climb a mixture's likelihood."""

from copy import copy

import numpy as np

from ...errors import InputError
from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.mixture import climb
from ...kernels.mixture.chain import LN2, Chain, Scratch, Tiles, sweep
from ...kernels.mixture.climb import Rule
from ...kernels.simd.lanes import FOLDED, LANES, aligned_zeros
from ...kernels.simd.rows import padded
from .model import Mixture
from .tiles import MAX_FEATURES


class Likelihood:
    """One thread's means of evaluating and climbing a model's log-likelihood."""

    def __init__(self, model: Mixture) -> None:
        self.model, self.measure = model, model.measure()
        k, n_features = model.n_classes, model.packed.exact.features.shape[2]
        if (cells := model.packed.n_groups * k * n_features) > MAX_FEATURES:
            raise InputError(
                f"The data have too many patterns of missing values: patterns x classes x "
                f"{n_features} terms of the density make {cells:,}; the limit is {MAX_FEATURES:,}."
            )
        point, memory = (3, model.size), climb.MEMORY
        self.trail = climb.Trail(
            here=padded(*point),
            trial=padded(*point),
            changes=padded(memory, *point),
            curvature=np.zeros(memory),
            weights=np.zeros(memory),
            direction=padded(model.size),
            values=np.zeros(model.size),
            scales=np.zeros(len(model.bounds) - 1),
            bounds=model.bounds,
        )
        self.chain = Chain(
            coef=padded(model.packed.n_groups, k, n_features),
            prob=self.trail.values[: model.chain_size].reshape(-1, k),
            stats=padded(model.packed.n_groups, k, n_features),
            slope=self.trail.trial[climb.GRADIENT, : model.chain_size].reshape(-1, k),
        )
        rough, exact = model.packed.rough, model.packed.exact
        self.data = climb.Data(rough, self._scratch(rough), exact, self._scratch(exact))

    def _scratch(self, tiles: Tiles) -> Scratch:
        (n_tiles, n_waves, n_features, _), dtype = tiles.features.shape, tiles.features.dtype
        coef, prob = (len(tiles.groups), self.model.n_classes, n_features), self.chain.prob.shape
        sums, lanes = ((*coef, FOLDED), (*prob, FOLDED)), (n_waves, prob[1], LANES)
        shapes = coef, prob, *sums, lanes, lanes, (n_tiles if dtype == np.float64 else 0, LANES)
        reference = np.zeros_like(tiles.groups), padded(len(tiles.groups), n_features)
        return Scratch._make([*(aligned_zeros(shape, dtype) for shape in shapes), *reference])

    def climb(self, thetas: Floats, rule: Rule) -> tuple[Floats, Ints, Ints]:
        """Move each row of `thetas` uphill; return the log-likelihoods, outcomes and passes."""
        logliks, outcomes = np.empty(len(thetas)), np.empty((len(thetas), 2), np.int64)
        climb.climb(
            self.measure, self.data, self.chain, self.trail, rule, thetas, logliks, outcomes
        )
        return logliks + self.model.offset, outcomes[:, 0], outcomes[:, 1]

    def near_floor(self, thetas: Floats) -> Bools:
        """Return which rows hold a covariance matrix under twice its floor, in any direction."""
        if not hasattr(self.measure, "floor"):
            return np.zeros(len(thetas), dtype=bool)
        stricter = copy(self)
        stricter.measure = self.measure._replace(floor=2 * self.measure.floor)
        return np.isinf(stricter.climb(thetas.copy(), Rule(1, 1, 0.0, exact=False))[0])

    def at(self, theta: Floats) -> float:
        """Return the log-likelihood, leaving the working memory filled for `theta`."""
        return float(self.climb(np.array([theta]), Rule(1, 1, 0.0, exact=True))[0][0])

    def derivatives(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the gradient, and each person's log-likelihood up to a constant."""
        if self.at(theta) == -np.inf:
            return np.full_like(theta, np.nan), np.full(len(self.model.panel.persons), np.nan)
        casewise = self.data.exact_scratch.loglik.ravel()[self.model.packed.position] * LN2
        return self.trail.here[climb.GRADIENT, : len(theta)].copy(), casewise

    def casewise(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return each person's posterior and evidence (see `Scratch`), as (person, wave, class)."""
        self.at(theta)
        tiles, scratch = self.data.exact, self.data.exact_scratch
        n_tiles, n_waves = tiles.slot.shape
        out = np.empty((2, n_tiles, LANES, n_waves, self.model.n_classes))
        chain = self.chain._replace(stats=np.zeros_like(self.chain.stats))
        for tile in range(n_tiles):
            sweep(tiles, chain, scratch, tile, tile + 1, False)
            out[0, tile] = scratch.posterior.transpose(2, 0, 1)
            out[1, tile] = scratch.evidence.transpose(2, 0, 1)
        scratch.stats[:] = scratch.slope[:] = 0
        out = out.reshape(2, -1, *out.shape[3:])[:, self.model.packed.position]
        out[1, :, 0] = out[0, :, 0] / self.chain.prob[0]
        out /= out.sum(axis=-1, keepdims=True)
        return out[0], out[1]
