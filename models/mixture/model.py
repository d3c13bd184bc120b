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
from ...kernels.simd.lanes import LANES
from ...panels.panel import Panel
from ..options import ChainOptions, Options
from ..ties import Grid
from ..wild import wild_cautions
from .conditions import Conditions
from .constraints import Constraints
from .parameters import Parameter, parameter_table
from .prior import Prior
from .tiles import Packed


class Normals(NamedTuple):
    """The classes' normal distributions, in standard units."""

    means: Floats  # (stage, class, score)
    covariances: Floats  # (stage, class, score, score)
    total: Floats  # (score, score): the sample's covariance, as the kernels compare with it
    bounded: Bools  # (score,): true where every score is a level, so that no class can collapse


class Trait(NamedTuple):
    """The nodes over which a standard normal random intercept is summed."""

    nodes: Floats
    weights: Floats

    @classmethod
    def grid(cls, fineness: int) -> "Trait":
        """Return evenly spaced nodes: 13 at a fineness of 0, and over a third more at each next.

        On a smooth integrand their error falls faster than any power of the spacing, and unlike
        Gauss's they waste none far out in the tails.
        """
        spacing = 0.75 / 1.35**fineness
        reach = round(min(4.5 + 0.4 * fineness, 8) / spacing)
        nodes: Any = spacing * np.arange(-reach, reach + 1)
        return cls(nodes, np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum())


class Mixture(ABC):
    """What the search, the standard errors and the tests need to know about a model.

    `theta` is the kernels' parameter vector (see `climb.py`), for standardised data.
    """

    panel: Panel
    options: Options
    n_classes: int
    n_sets: int = 1  # of class means: more if they vary over waves or groups
    n_stages: int = 1  # of measurement parameters, likewise
    trait = Trait(np.zeros(1), np.ones(1))
    keeps_order = False  # whether constraints name the classes as `relaxed` numbers them
    reseeds_well = False  # whether its optima differ mostly in one small, tight class
    own_work = 0  # multiplications for each class, by a measure that goes person by person
    size: int  # of theta, which holds every probability of a set, not all but one
    bounds: Ints  # of the sets of probabilities in theta

    @cached_property
    def prior(self) -> Prior:
        return Prior(self.n_classes, Conditions(self.panel, 1), ChainOptions())

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints.none(self.bounds, self.size)

    @property
    def stages(self) -> Ints:
        """(person, wave): the stage of each observation; it may need broadcasting."""
        return np.zeros((1, 1), np.int64)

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
    def pass_work(self) -> int:
        """About how many multiplications a pass over the data takes."""
        tiles, k = self.packed.exact, self.n_classes
        n_features = tiles.features.shape[2] + 4 * tiles.codes.shape[2] // LANES
        work = tiles.slot.size * LANES * (n_features + k + 10) + 10 * tiles.loose_features.size
        return k * (len(self.trait.nodes) * self.prior.n_chains * work + self.own_work)

    @property
    def surely_identified(self) -> bool:
        """Whether theory says so. If not, the standard errors come with a numerical test."""
        return True

    @abstractmethod
    def measure(self) -> Any:
        """Return the kernels' measurement model, with working memory of its own."""

    def personal(self, measure: Any) -> Floats | None:
        """Return a measure's `Emission.personal`, if it works out densities itself."""
        return None

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int, *, small: bool = False) -> Floats:
        """Return random starting values (start, parameter); if `small`, for classes of a few."""

    @property
    @abstractmethod
    def owners(self) -> Ints:
        """For each entry of theta, the one class whose measurement it describes, or -1."""

    def loosened(self, thetas: Floats) -> Floats:
        """Lift the probabilities off zero, which EM cannot leave; axes may lead."""
        thetas, sizes = thetas.copy(), np.diff(self.bounds)
        roots = thetas[..., : self.bounds[-1]]
        norms = np.add.reduceat(roots**2, self.bounds[:-1], axis=-1).repeat(sizes, axis=-1)
        roots[:] = np.sqrt(roots**2 / norms.clip(1e-100) + 0.002)
        return self.constraints.project(thetas)

    @abstractmethod
    def ordered(self, theta: Floats) -> Floats:
        """Relabel the classes in the model's stated order."""

    @abstractmethod
    def adopt(self, source: Self, theta: Floats, classes: Ints) -> Floats:
        """Return parameters whose classes copy these classes of a nested model on the same data.

        `classes` is ([group,] wave, class). A class that is copied twice is split in halves.
        """

    def can_adopt(self, source: Self) -> bool:
        """Return whether the source's parameters have counterparts here."""
        return bool(self.structure(1) == source.structure(1))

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
        """Return each discrete indicator's probabilities, (set, class, category)."""
        return []

    @abstractmethod
    def emit(self, theta: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
        """Draw (person, wave, indicator) values, given each person's (person, wave) classes."""

    @abstractmethod
    def on(self, panel: Panel) -> Self:
        """Return the same model on other data. Its parameters keep their meaning."""

    @abstractmethod
    def with_classes(self, n_classes: Any) -> Self:
        """Return the model with this many classes; raise FitError if the data cannot carry it."""

    @abstractmethod
    def simpler(self) -> Self | None:
        """Return the special case whose classes share their spreads, unless these already do."""

    def relaxed(self) -> Self | None:
        """Return the model without its constraints, if any of them names a class."""
        return None

    def finer(self) -> Self | None:
        """Return the model with more nodes for its random intercept, if it can have more."""
        return None

    def probabilities(self, theta: Floats) -> Floats:
        """Return each root's probability: its mean over persons, where they differ in it."""
        squares = theta[: self.bounds[-1]] ** 2
        result = squares / np.add.reduceat(squares, self.bounds[:-1]).repeat(np.diff(self.bounds))
        if self.prior.n_slopes:
            result[: self.prior.n_roots] = self.prior.probabilities(theta)
        return result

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

    def persons_own(self, measure: Any) -> Any:
        """After a pass, return what it left out of each person's log-likelihood."""
        return 0.0

    def generate(self, theta: Floats, rng: np.random.Generator) -> tuple[Panel, Ints]:
        """Draw data with the same persons and missing values, and their (person, wave) classes."""
        classes = self.prior.simulate(theta, rng).classes
        values = np.where(np.isnan(self.panel.values), np.nan, self.emit(theta, classes, rng))
        return replace(self.panel, values=values), classes

    def simulate(self, theta: Floats, rng: np.random.Generator) -> Panel:
        return self.generate(theta, rng)[0]

    @property
    def n_parameters(self) -> int:
        return self.constraints.n_parameters

    def chain(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return everyone's initial probabilities, and the transitions into each later wave."""
        return self.prior.marginal(theta, pooled=True)


def start_shrinkage(rng: np.random.Generator, shape: tuple[int, ...], dimensions: int) -> Floats:
    """Draw each starting class's share of the sample's variance.

    Classes that start with unequal spreads find small, tight classes that equal ones miss: at N
    of 50 to 200 with a class too many, this halved the searches that fell short of the best known.
    In many dimensions the range narrows, or a tight class would hold only its own seed.
    """
    return np.exp(rng.uniform(np.log(0.05) * 3 / max(3, dimensions), 0, shape))
