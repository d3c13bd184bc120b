"""What every mixture model provides, on one data set."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...errors import FitError
from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.mixture import simplex
from ...panels.panel import Panel
from ..options import Options
from ..ties import Grid
from ..wild import wild_cautions
from .parameters import Parameter, parameter_table
from .tiles import Packed


class Normals(NamedTuple):
    """The classes' normal distributions, in standard units."""

    means: Floats  # (stage, class, score)
    covariances: Floats  # (stage, class, score, score)
    total: Floats  # (score, score): the sample's covariance, as the kernels compare with it
    bounded: Bools  # (score,): true where every score is a level, so that no class can collapse


class Mixture(ABC):
    """What the search, the standard errors and the tests need to know about a model.

    `theta` is the kernels' parameter vector (see `climb.py`), for standardised data.
    """

    panel: Panel
    options: Options
    n_classes: int
    n_matrices: int  # of transitions
    n_sets: int = 1  # the waves that have class means of their own, or 1
    n_stages: int = 1  # the waves that have measurement parameters of their own, or 1
    size: int  # of theta, which holds every probability of a set, not all but one
    bounds: Ints  # of the sets of probabilities in theta

    @property
    @abstractmethod
    def packed(self) -> Packed: ...

    @property
    @abstractmethod
    def offset(self) -> float:
        """What takes a log-likelihood from standard units to the data's."""

    @property
    @abstractmethod
    def grids(self) -> dict[Any, Grid]:
        """The levels of each tied indicator, by its name."""

    @property
    @abstractmethod
    def blurs(self) -> bool:
        """Whether tied scores are blurred, for want of an exact form."""

    @property
    @abstractmethod
    def wild(self) -> Ints:
        """The (person, wave, indicator) of each wild score."""

    @property
    def surely_identified(self) -> bool:
        """Whether theory says so. If not, the standard errors come with a numerical test."""
        return True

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
        """Return the parameters in the data's units, as `parameters` has them; axes may lead."""

    @abstractmethod
    def describe(self) -> Iterator[Parameter]:
        """Yield the rows of `parameters`."""

    @cached_property
    def parameters(self) -> pd.DataFrame:
        return parameter_table(self.describe())

    @abstractmethod
    def units(self, theta: Floats) -> Floats:
        """Return the size of a large change in each entry, such as a class's SD for its mean."""

    @abstractmethod
    def normals(self, theta: Floats) -> Normals: ...

    @abstractmethod
    def standardised(self) -> Floats:
        """Return the (person, wave, score) values that `normals` describes; NaN if missing."""

    def responses(self, theta: Floats) -> list[Floats]:
        """Return each categorical indicator's probabilities, (wave or 1, class, category)."""
        return []

    @abstractmethod
    def emit(self, theta: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
        """Draw (person, wave, indicator) values, given each person's (person, wave) classes."""

    @abstractmethod
    def on(self, panel: Panel) -> Self:
        """Return the same model on other data."""

    @abstractmethod
    def with_classes(self, n_classes: int) -> Self:
        """Return the model with this many classes; raise FitError if the data cannot carry it."""

    @abstractmethod
    def simpler(self) -> Self | None:
        """Return the special case whose classes share their spreads, unless these already do."""

    def no_fit(self, cause: str) -> FitError:
        """Return the error for a search that found nothing, with what is to blame and may help."""
        wild = [caution.anonymous for caution in wild_cautions(self.panel, self.wild)]
        return self.advise(" ".join([cause, *wild]))

    @abstractmethod
    def advise(self, cause: str) -> FitError:
        """Add to `no_fit`'s cause what this model knows of the data and of its own options."""

    @abstractmethod
    def structure(self, n_classes: int) -> Any:
        """Return a value that is equal for options that give the same model with these classes."""

    def settled(self, posterior: Callable[[], Floats]) -> Self:
        """Return the model as it reports a fit, given a way to get that fit's posterior.

        One that blurs tied scores takes what that added back out of each class's variances.
        """
        return self

    def per_person(self) -> Self:
        """Return the form of the model in which each person's log-likelihood is right."""
        return self

    def simulate(self, theta: Floats, rng: np.random.Generator) -> Panel:
        """Draw a data set with the same persons and the same missing values."""
        initial, transitions = self.chain(theta)
        classes = [draw_categories(np.tile(initial, (len(self.panel.values), 1)), rng)]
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
