"""The working memory in which the kernels evaluate and climb a mixture's likelihood."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...errors import LimitError
from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.mixture import climb
from ...kernels.mixture.chain import LN2, Emission, Scratch, Tiles, sweep
from ...kernels.mixture.climb import Schedule
from ...kernels.mixture.lattice import ROWS
from ...kernels.mixture.space import Dense
from ...kernels.simd.blocks import SIDE
from ...kernels.simd.lanes import FOLDED, LANES, aligned_zeros
from ...kernels.simd.rows import padded
from .casewise import Casewise, DenseCasewise, LatticeCasewise
from .model import Mixture
from .states import spaces
from .tiles import MAX_FEATURES

EVALUATE = Schedule(em_passes=1, max_passes=1, tolerance=0.0, exact=True)


class Climbed(NamedTuple):
    """Where each start ended."""

    logliks: Floats
    outcomes: Ints
    passes: Ints
    widths: Ints


class Likelihood:
    """One thread's means of evaluating and climbing a model's log-likelihood."""

    def __init__(self, model: Mixture, stop: Bools | None = None) -> None:
        self.model, self.measure = model, model.measure()
        k = model.n_classes * len(model.trait.nodes)
        n_features = model.packed.exact.features.shape[2] + model.packed.n_levels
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
            pinned=model.constraints.pinned,
            measured=(model.prior.n_roots, model.size - model.prior.n_slopes),
            stop=np.zeros(1, dtype=bool) if stop is None else stop,
        )
        coef, stats = (padded(model.packed.n_groups, k, n_features) for _ in range(2))
        personal = model.personal(self.measure)
        self.emission = Emission(
            coef, stats, np.empty((2, 0, k, LANES)) if personal is None else personal
        )
        single, double = spaces(model, self.trail)
        rough = exact = model.packed.exact, self._scratch(model.packed.exact, double)
        if not model.own_work:  # Such a measure has no single precision, so none is compiled.
            rough = model.packed.rough, self._scratch(model.packed.rough, single)
        self.data = climb.Data(*rough, *exact)

    def _scratch(self, tiles: Tiles, space: Any) -> Scratch:
        (n_tiles, n_waves, n_features, _), dtype = tiles.features.shape, tiles.features.dtype
        k = self.emission.coef.shape[1]
        coef, lanes = (len(tiles.groups), k, n_features), (n_waves, k, LANES)
        shapes = coef, (*coef, FOLDED), lanes, lanes, (n_tiles if dtype == np.float64 else 0, LANES)
        levels = len(tiles.groups), -(-k // SIDE), (1 + self.model.packed.n_levels) * SIDE
        reference = np.zeros_like(tiles.groups), padded(len(tiles.groups), n_features)
        arrays = (aligned_zeros(each, dtype) for each in (*shapes, levels, levels, (SIDE, LANES)))
        return Scratch._make([*arrays, *reference, space])

    def climb(self, thetas: Floats, schedule: Schedule) -> Climbed:
        """Move each row of `thetas` uphill."""
        logliks, outcomes = np.empty(len(thetas)), np.empty((len(thetas), 3), np.int64)
        climb.climb(
            self.measure, self.data, self.emission, self.trail, schedule, thetas, logliks, outcomes
        )
        return Climbed(logliks + self.model.offset, *outcomes.T)

    def at(self, theta: Floats) -> float:
        """Return the log-likelihood, leaving the working memory filled for `theta`."""
        return float(self.climb(np.array([theta]), EVALUATE).logliks[0])

    @property
    def gradient(self) -> Floats:
        """After `at`."""
        return self.trail.here[climb.GRADIENT, : self.model.size]

    def derivatives(self, theta: Floats, casewise: bool) -> tuple[Floats, Floats]:
        """Return the gradient and, if asked, each person's log-likelihood up to a constant."""
        factor = np.nan if self.at(theta) == -np.inf else 1.0
        own: Any = np.empty(0)
        if casewise:
            own = self.data.exact_scratch.loglik.ravel()[self.model.packed.position] * LN2
            own += self.model.persons_own(self.measure)
        return self.gradient * factor, own * factor

    @cached_property
    def finer(self) -> "Likelihood | None":
        model = self.model.finer()
        return None if model is None else Likelihood(model, self.trail.stop)

    def accurate(self, theta: Floats, tolerance: float, most_nodes: float = np.inf) -> "Likelihood":
        """Return the first likelihood, from this one on, whose integral a finer one confirms."""
        here, coarse = self, None
        while len(here.model.trait.nodes) < most_nodes and (finer := here.finer) is not None:
            coarse = here.derivatives(theta, True)[1] if coarse is None else coarse
            fine = finer.derivatives(theta, True)[1]
            gaps = self.model.panel.survey.weighted(fine - coarse)
            # The persons' errors have either sign, and could cancel by chance.
            if not abs(gaps.sum()) + np.linalg.norm(gaps) > tolerance:
                break
            here, coarse = finer, fine
        return here

    def casewise(self, theta: Floats) -> Casewise:
        self.at(theta)
        model, scratch = self.model, self.data.exact_scratch
        if isinstance(scratch.space, Dense):
            posterior, evidence = self._by_person(lambda: (scratch.posterior, scratch.evidence))
            evidence[:, 0] = posterior[:, 0] / scratch.space.values[0]
            return DenseCasewise(_unit(posterior), _unit(evidence), model.chain(theta)[1])
        (nodes, weights), k, steps = model.trait, model.n_classes, scratch.space.steps

        def summarise() -> Iterator[Floats]:
            """Sum over the nodes tile by tile, which keeps them out of memory."""
            posterior, evidence = (
                each.reshape(len(each), len(nodes), k, LANES)
                for each in (scratch.posterior, scratch.evidence)
            )
            yield posterior.sum(axis=1)
            yield np.einsum("tqkl,q->tkl", evidence, weights)
            cells = scratch.space.chance[2:].reshape(len(steps) - 2, len(used.T), k, k, LANES)
            yield np.einsum("tr,trjkl->tjkl", used, cells)
            yield scratch.space.chance[1, : model.prior.n_chains * k].reshape(-1, k, LANES).sum(1)
            yield nodes @ posterior[0].sum(axis=1)

        used = 1.0 * (np.arange(scratch.space.states_per_class) * k < steps[2:, ROWS, None])
        posterior, emission, pairs, chains, trait = self._by_person(summarise)
        weight = posterior[:, 0].sum(axis=1)
        pairs /= weight[:, None, None, None]
        return LatticeCasewise(
            _unit(posterior), _unit(emission), pairs, _unit(chains), trait / weight
        )

    def _by_person(self, read: Callable[[], Iterable[Floats]]) -> list[Floats]:
        """Sweep each tile alone, and `read` (..., lane) arrays; return them as (person, ...).

        In memory the persons stay last, where sums over a few classes are several times as fast.
        """
        tiles, scratch = self.data.exact, self.data.exact_scratch
        emission = self.emission._replace(stats=np.zeros_like(self.emission.stats))
        results: list[Floats] = []
        for tile in range(len(tiles.weight)):
            sweep(tiles, emission, scratch, tile, tile + 1, False)
            for i, part in enumerate(read()):
                if tile == 0:
                    results.append(np.empty((len(tiles.weight), *part.shape)))
                results[i][tile] = part
        scratch.stats[:] = scratch.space.sums[:] = scratch.level_stats[:] = 0
        position, size = self.model.packed.position, tiles.weight.size
        rows = (np.moveaxis(each, 0, -2).reshape(*each.shape[1:-1], size) for each in results)
        return [np.moveaxis(each.take(position, -1), -1, 0) for each in rows]


def _unit(values: Floats) -> Floats:
    return values / values.sum(axis=-1, keepdims=True)
