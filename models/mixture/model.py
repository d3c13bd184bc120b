"""What every mixture model provides, on one data set."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...kernels.arrays import Floats, Ints
from ...kernels.mixture import simplex
from ...panels.panel import Panel
from .tiles import Packed


class Mixture(ABC):
    """What the search, the standard errors and the tests need to know about a model.

    `theta` is the kernels' parameter vector (see `climb.py`), for standardised data.
    """

    panel: Panel
    packed: Packed
    n_classes: int
    n_matrices: int  # of transitions
    n_stages: int = 1  # the waves that have measurement parameters of their own, or 1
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
