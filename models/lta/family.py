"""A family is a block of indicators with one kind of distribution within a class."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ...kernels.arrays import Bools, Floats, Ints
from ...panels.panel import Panel
from ..mixture.model import Trait
from ..mixture.parameters import SHARED, Parameter

Shape = tuple[int, int, int]


TRAIT = Trait.grid(4)  # for what is reported
AT_ZERO = " | trait = 0"


class Sharing(NamedTuple):
    """How many copies of each measurement parameter there are.

    A *stage* is a wave and a group that have parameters of their own, with the group changing
    fastest. Of n copies, a stage uses the one that is its number modulo n.
    """

    n_classes: int
    n_sets: int  # of means and probabilities
    n_stages: int
    n_spreads: int  # variances at a stage: one a class, or 1
    n_traits: int  # sets of loadings; 0 without a random intercept

    @property
    def spread_of(self) -> Ints:
        """(stage, class): which of the variances each uses."""
        classes = np.arange(self.n_classes) % self.n_spreads
        return np.arange(self.n_stages)[:, None] * self.n_spreads + classes


class Setting(NamedTuple):
    """What a kernel needs to know of its model, beyond `Sharing`."""

    nodes: Floats  # of the trait
    present: Bools  # (set, class): false for a class that a wave does not have
    constrained: bool


class Latent(NamedTuple):
    """What lies behind each observation."""

    classes: Ints  # (person, wave)
    stages: Ints  # (person, wave)
    trait: Floats  # (person,)


class Place(NamedTuple):
    """Where a family's data stand in the tiles."""

    first: int  # its first feature
    first_level: int  # the feature that its first level stands for
    stage_of: Ints  # (group,)
    observed: Any  # for covarying scores: (group, score), or their scattered observations


@dataclass(eq=False)
class Family(ABC):
    """It holds what the data decide, so one family serves every number of classes.

    Its parameters are `tables`: views of theta, each (stage or fewer, class or 1, entry), behind
    any leading axes. The last holds the trait's loadings, and is empty if there is no trait.

    Its part of the features, and its kernel, follow `kernels/mixture/measure.py`.
    """

    panel: Panel
    indicators: list[int]
    n_groups: int  # with parameters of their own, or 1
    usual_loading = 0.7  # the size of a starting value

    def on(self, panel: Panel) -> Self:
        """Return the family on other data, with its levels and units kept."""
        self.check(panel.values)
        family = copy(self)
        family.panel = panel
        for name in list(vars(family)):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(family)[name]
        return family

    def check(self, values: Floats) -> None:  # noqa: B027
        """Refuse values that this family has no probability for."""

    @property
    def names(self) -> Any:
        return self.panel.indicators[self.indicators]

    @abstractmethod
    def shapes(self, sharing: Sharing) -> list[Shape]:
        """Return the shape of each table, but for the loadings."""

    @property
    def loading_unit(self) -> Any:
        """What a loading of 1 in theta is in the data's units."""
        return 1.0

    @property
    def offset(self) -> float:
        """What the kernels leave out of the log-likelihood."""
        return 0.0

    def set_scales(self, origins: list[Floats], units: list[Floats], squared: list[Any]) -> None:
        """Fill in the tables of `Scales`. By default the first holds roots."""
        squared[0][:] = True

    def set_sizes(self, sharing: Sharing) -> list[int]:
        """Return the size of each set of probabilities with which the tables begin."""
        return []

    @property
    @abstractmethod
    def n_features(self) -> int:
        """About how many features an observation has, before any are made."""

    @abstractmethod
    def features(self, values: Floats) -> list[Any]:
        """Return blocks of (row, wave, feature), for some rows of the panel's values."""

    def levels(self, values: Floats) -> list[tuple[Ints, int]]:
        """For each indicator that enters by levels, return (row, wave) codes and their number."""
        return []

    @abstractmethod
    def kernel(self, sharing: Sharing, place: Place, setting: Setting) -> Any:
        """Return the kernels' measurement model, with working memory of its own."""

    @abstractmethod
    def draw(self, tables: list[Floats], seeds: Floats, rng: np.random.Generator) -> None:
        """Fill in starting values near the observations `seeds` (start, set, class, indicator)."""

    @abstractmethod
    def emit(self, tables: list[Floats], latent: Latent, rng: np.random.Generator) -> Floats:
        """Draw (person, wave, indicator) values."""

    @abstractmethod
    def expected(self, tables: list[Floats]) -> Floats:
        """Return (set, class, node, indicator): the mean of `numbers` at each of TRAIT's nodes."""

    @abstractmethod
    def numbers(self, values: Floats) -> Floats:
        """Return these indicators of the panel's values on a scale that orders the classes."""

    def responses(self, tables: list[Floats]) -> list[Floats]:
        """Return each discrete indicator's probabilities, (set, class, category)."""
        return []

    @abstractmethod
    def reported(self, tables: list[Floats]) -> list[Floats]:
        """Return tables in the data's units, which together follow `parameters`."""

    @abstractmethod
    def parameters(self, slots: list[Any]) -> Iterator[Parameter]:
        """Describe what is reported; `slots` are tables that hold their own places in theta.

        Names have no class, wave or group yet: the model adds them from `cells`.
        """

    def cells(self, shape: tuple[int, ...]) -> Iterator[tuple[int, int, dict[str, Any]]]:
        """Go through a table's stages and classes: their positions, and a Parameter's fields."""
        for stage, k in np.ndindex(shape[:2]):
            wave, group = divmod(stage, self.n_groups)
            yield (
                stage,
                k,
                {
                    "k": k if shape[1] > 1 else SHARED,
                    "wave": wave if shape[0] > self.n_groups else SHARED,
                    "group": group if self.n_groups > 1 else SHARED,
                },
            )


def shifts(tables: list[Floats]) -> Floats:
    """Return (set, 1, node, indicator): what the trait adds at each of TRAIT's nodes, or one 0."""
    first, loadings = tables[0], tables[-1]
    if not loadings.shape[-3]:
        return np.zeros((1, 1, 1, loadings.shape[-1]))
    own = loadings.take(np.arange(first.shape[-3]), axis=-3, mode="wrap")
    return own[..., None, :] * TRAIT.nodes[:, None]


def own_shifts(tables: list[Floats], latent: Latent) -> Floats:
    """Return (person, wave, indicator): what each person's trait adds."""
    if not len(loadings := tables[-1]):
        return np.zeros((1, 1, loadings.shape[-1]))
    return loadings[latent.stages % len(loadings), 0] * latent.trait[:, None, None]


def over_trait(values: Floats) -> Floats:
    """Average (..., node, entry) values over the nodes."""
    return values[..., 0, :] if values.shape[-2] == 1 else TRAIT.weights @ values


def at_stages(table: Floats, n_stages: int) -> Floats:
    """Repeat a (fewer, class, entry) table for each stage."""
    return table.take(np.arange(n_stages), axis=-3, mode="wrap")
