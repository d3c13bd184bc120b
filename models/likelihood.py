"""A mixture model on one data set, and the working memory in which kernels evaluate it."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..kernels import climb, simplex
from ..kernels.chain import LN2, Chain, Scratch, Tiles, sweep
from ..kernels.climb import Rule
from ..kernels.jit import Bools, Floats, Ints
from ..kernels.lanes import FOLDED, LANES, aligned_zeros
from ..kernels.rows import padded
from .panel import Panel
from .tiles import MAX_FEATURES, Packed


class Mixture(ABC):
    """What the search, the standard errors and the tests need to know about a model.

    `theta` is the kernels' parameter vector (see `kernels/climb.py`), for standardised data.
    """

    panel: Panel
    packed: Packed
    n_classes: int
    n_matrices: int  # of transitions
    size: int  # of theta, which holds every probability of a set, not all but one
    bounds: Ints  # of the sets of probabilities in theta
    offset: float  # takes a log-likelihood from standardised units to the data's

    @abstractmethod
    def measure(self) -> Any:
        """Return the kernels' measurement model, with working memory of its own."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Return random starting values, (start, parameter)."""

    @abstractmethod
    def ordered(self, theta: Floats) -> Floats:
        """Relabel the classes in the model's stated order."""

    @abstractmethod
    def adopt(self, source: Self, theta: Floats, classes: Ints) -> Floats:
        """Return parameters whose classes copy these classes of a nested model on the same data.

        `classes` is (wave, class). A class that is copied twice is split into equal halves.
        """

    @abstractmethod
    def reported(self, theta: Floats) -> Floats:
        """Return the parameters in the data's units, in the order of `describe`; axes may lead."""

    @abstractmethod
    def describe(self) -> dict[str, str]:
        """Name the reported parameters; each is a "probability", "variance" or "unbounded"."""

    @abstractmethod
    def emit(self, theta: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
        """Draw (person, wave, indicator) values, given each person's (person, wave) classes."""

    @abstractmethod
    def on(self, panel: Panel) -> Self:
        """Return the same model on other data."""

    @abstractmethod
    def structure(self, n_classes: int) -> Any:
        """Return a value that is equal for options that give the same model with these classes."""

    def per_person(self) -> Self:
        """Return the form of the model in which each person's log-likelihood is right."""
        return self

    def simulate(self, theta: Floats, rng: np.random.Generator) -> Panel:
        """Draw a data set with the same persons and the same missing values."""
        initial, transitions = self.chain(theta)
        classes = [draw_categories(np.tile(initial, (len(self.panel.persons), 1)), rng)]
        for matrix in transitions:
            classes.append(draw_categories(matrix[classes[-1]], rng))
        values = self.emit(theta, np.column_stack(classes), rng)
        return replace(self.panel, values=np.where(np.isnan(self.panel.values), np.nan, values))

    def adopt_chain(self, source: Self, theta: Floats, classes: Ints) -> Floats:
        """Return the chain's part of `adopt`."""
        initial, transitions = source.chain(theta)
        copies = np.array([np.bincount(each)[each] for each in classes])
        rows = [initial[classes[:1]] / copies[0]]
        for m in range(self.n_matrices):
            rows.append(transitions[m][np.ix_(classes[m], classes[m + 1])] / copies[m + 1])
        return np.sqrt(np.concatenate(rows).ravel())

    @property
    def n_parameters(self) -> int:
        return self.size - (len(self.bounds) - 1)

    @property
    def chain_size(self) -> int:
        return (1 + self.n_matrices * self.n_classes) * self.n_classes

    def chain(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the initial probabilities, and a transition matrix for each pair of waves."""
        rows = normalised(theta[: self.chain_size].reshape(-1, self.n_classes))
        matrices = rows[1:].reshape(-1, self.n_classes, self.n_classes)
        n_steps = self.packed.exact.features.shape[1] - 1
        return rows[0], matrices[np.minimum(np.arange(n_steps), self.n_matrices - 1)]


def normalised(roots: Floats) -> Floats:
    """Return the probabilities whose roots lie along the last axis."""
    squares = roots**2 + simplex.TINY
    return squares / squares.sum(axis=-1, keepdims=True)


def draw_categories(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """Draw one category for each set of probabilities along the last axis."""
    chance = rng.random((*probabilities.shape[:-1], 1))
    return np.sum(chance > probabilities.cumsum(axis=-1)[..., :-1], axis=-1)


def start_shrinkage(rng: np.random.Generator, shape: tuple[int, ...], dimensions: int) -> Floats:
    """Draw each starting class's share of the sample's variance.

    Classes that start with unequal spreads find small, tight classes that equal ones miss: at N
    of 50 to 200 with a class too many, this halved the searches that fell short of the best known.
    In many dimensions the range narrows, or a tight class would hold only its own seed.
    """
    return np.exp(rng.uniform(np.log(0.05) * 3 / max(3, dimensions), 0, shape))


class Likelihood:
    """One thread's means of evaluating and climbing a model's log-likelihood."""

    def __init__(self, model: Mixture) -> None:
        self.model, self.measure = model, model.measure()
        k, n_features = model.n_classes, model.packed.exact.features.shape[2]
        if (cells := model.packed.n_groups * k * n_features) > MAX_FEATURES:
            raise ValueError(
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
