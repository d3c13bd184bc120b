"""The working memory in which the kernels evaluate and climb a mixture's likelihood."""

from typing import NamedTuple

import numpy as np

from ...errors import LimitError
from ...kernels.arrays import Floats, Ints
from ...kernels.mixture import climb
from ...kernels.mixture.chain import LN2, Chain, Scratch, Tiles, sweep
from ...kernels.mixture.climb import Schedule
from ...kernels.simd.blocks import SIDE
from ...kernels.simd.lanes import FOLDED, LANES, aligned_zeros
from ...kernels.simd.rows import padded
from .model import Mixture
from .tiles import MAX_FEATURES

EVALUATE = Schedule(em_passes=1, max_passes=1, tolerance=0.0, exact=True)


class Climbed(NamedTuple):
    """Where each start ended."""

    logliks: Floats
    outcomes: Ints
    passes: Ints
    widths: Ints


class Casewise(NamedTuple):
    """Both are (person, wave, class), and sum to 1 over classes."""

    posterior: Floats
    evidence: Floats  # in proportion to p(this and later waves | class)


class Likelihood:
    """One thread's means of evaluating and climbing a model's log-likelihood."""

    def __init__(self, model: Mixture) -> None:
        self.model, self.measure = model, model.measure()
        k, n_features = (
            model.n_classes,
            model.packed.exact.features.shape[2] + model.packed.n_levels,
        )
        if (cells := model.packed.n_groups * k * n_features) > MAX_FEATURES:
            raise LimitError(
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
        levels = len(tiles.groups), -(-prob[1] // SIDE), (1 + self.model.packed.n_levels) * SIDE
        reference = np.zeros_like(tiles.groups), padded(len(tiles.groups), n_features)
        return Scratch._make(
            [
                *(
                    aligned_zeros(shape, dtype)
                    for shape in (*shapes, levels, levels, (SIDE, LANES))
                ),
                *reference,
            ]
        )

    def climb(self, thetas: Floats, schedule: Schedule) -> Climbed:
        """Move each row of `thetas` uphill."""
        logliks, outcomes = np.empty(len(thetas)), np.empty((len(thetas), 3), np.int64)
        climb.climb(
            self.measure, self.data, self.chain, self.trail, schedule, thetas, logliks, outcomes
        )
        return Climbed(logliks + self.model.offset, *outcomes.T)

    def at(self, theta: Floats) -> float:
        """Return the log-likelihood, leaving the working memory filled for `theta`."""
        return float(self.climb(np.array([theta]), EVALUATE).logliks[0])

    def derivatives(self, theta: Floats, casewise: bool) -> tuple[Floats, Floats]:
        """Return the gradient and, if asked, each person's log-likelihood up to a constant."""
        factor = np.nan if self.at(theta) == -np.inf else 1.0
        positions = self.model.packed.position[: None if casewise else 0]
        own = self.data.exact_scratch.loglik.ravel()[positions] * (LN2 * factor)
        return self.trail.here[climb.GRADIENT, : len(theta)] * factor, own

    def casewise(self, theta: Floats) -> Casewise:
        self.at(theta)
        tiles, scratch = self.data.exact, self.data.exact_scratch
        n_tiles, n_waves = tiles.slot.shape
        out = np.empty((2, n_tiles, LANES, n_waves, self.model.n_classes))
        chain = self.chain._replace(stats=np.zeros_like(self.chain.stats))
        for tile in range(n_tiles):
            sweep(tiles, chain, scratch, tile, tile + 1, False)
            out[0, tile] = scratch.posterior.transpose(2, 0, 1)
            out[1, tile] = scratch.evidence.transpose(2, 0, 1)
        scratch.stats[:] = scratch.slope[:] = scratch.level_stats[:] = 0
        out = out.reshape(2, -1, *out.shape[3:])[:, self.model.packed.position]
        out[1, :, 0] = out[0, :, 0] / self.chain.prob[0]
        out /= out.sum(axis=-1, keepdims=True)
        return Casewise(*out)
