"""What all populations share: skewed or rounded scores, and missing values."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...errors import InputError
from ...kernels.arrays import Floats, Ints
from ..tables import depth
from .persons import Persons
from .sample import Sample
from .shapes import Cubic, Lognormal, cubic

NO_LIMIT = 1e300  # A study file has no infinity.
TRIAL_PERSONS, TRIAL_VALUES = 1000, 1_000_000
PILE_VALUES = 200_000  # of an indicator, in the sample that places a floor or ceiling
MAX_VALUES = 100_000_000


class Population(Persons):
    """At their defaults, the departures from complete normal data draw no random number."""

    attrition: float = Field(default=0.0, ge=0, lt=1)  # share of n that leaves at each later wave
    skew: float = Field(default=0.0, ge=-20, le=20)
    kurtosis: float | None = Field(default=None, ge=-2, le=100)  # excess; see `shape`
    # For each class, the chance that a member leaves for good before the next wave.
    dropout: list[Annotated[float, Field(ge=0, lt=1)]] = Field(default=[])
    # How often each pattern occurs: a word for each wave, with 1 for a value and 0 for none.
    patterns: dict[str, Annotated[float, Field(gt=0)]] = Field(default={})
    # The values that a score can take, such as 1 to 5; or one such list for each indicator.
    levels: list[float] | list[list[float]] = Field(default=[])
    # A floor and a ceiling; or one such pair for each indicator.
    limits: list[float] | list[list[float]] = Field(default=[])
    # The shares of each indicator's scores that pile up at its lowest and its highest value.
    floor: float = Field(default=0.0, ge=0, lt=1)
    ceiling: float = Field(default=0.0, ge=0, lt=1)

    @property
    @abstractmethod
    def true_classes(self) -> int: ...

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Sample: ...

    @abstractmethod
    def true_values(self, options: Mapping[str, Any]) -> dict[str, float]:
        """Return the parameters by name, as an analysis with these options would report them."""

    @property
    @abstractmethod
    def data_options(self) -> dict[str, Any]:
        """What an estimator must be told of the data, such as their times."""

    def trial(self) -> Sample:
        """Draw a data set that shows the form of all: large enough for that, and uncalibrated."""
        given: dict[str, Any] = {name: getattr(self, name) for name in type(self).model_fields}
        given |= {"entropy": None} if "entropy" in given else {}
        given["cluster_size"], rng = min(self.cluster_size, 2), np.random.default_rng(0)
        given["n"] = 4
        size = self.model_construct(**given).sample(rng).y[0].size
        given["n"] = int(np.clip(TRIAL_VALUES // size, 10, TRIAL_PERSONS))
        return self.model_construct(**given).sample(rng)

    @property
    def shape(self) -> Lognormal | Cubic:
        return Lognormal(self.skew) if self.kurtosis is None else cubic(self.skew, self.kurtosis)

    def check_scale(self, indicators: int) -> None:
        if (self.floor or self.ceiling) and (self.levels or self.limits):
            raise InputError("floor and ceiling place the limits, so drop levels and limits.")
        if self.floor + self.ceiling >= 1:
            raise InputError("floor and ceiling leave no score between them.")
        for name, table in (("levels", self.levels), ("limits", self.limits)):
            if depth(table) > 1 and len(table) != indicators:
                raise InputError(f"{name} has {len(table)} lists, but needs {indicators} or one.")
            for values in _for_each(table, indicators):
                if len(values) == 1 or np.any(np.diff(values) <= 0):
                    raise InputError(f"{name} is {values}, but needs two or more ascending values.")
                if name == "limits" and len(values) > 2:
                    raise InputError(f"limits is {values}, but it must be a floor and a ceiling.")

    def record(self, scores: Floats) -> None:
        """Clip and round (..., indicator) scores in place, as the scale does."""
        count = scores.shape[-1]
        ends = self._piles[:count] if self.floor or self.ceiling else self.limits
        scales = zip(_for_each(self.levels, count), _for_each(ends, count), strict=True)
        for d, (levels, limits) in enumerate(scales):
            if limits:
                scores[..., d] = scores[..., d].clip(limits[0], limits[1])
            if levels:
                cuts = np.add(levels[1:], levels[:-1]) / 2
                scores[..., d] = np.take(levels, np.searchsorted(cuts, scores[..., d]))

    @cached_property
    def _piles(self) -> list[list[float]]:
        """The limits that `floor` and `ceiling` come to, in the population with nobody missing."""
        plain: dict[str, Any] = {"floor": 0.0, "ceiling": 0.0, "attrition": 0.0, "n": 100}
        plain |= {"dropout": [], "patterns": {}, "oversample": [], "cluster_size": 1}
        rng = np.random.default_rng(0)
        plain["n"] = PILE_VALUES // self.model_copy(update=plain).sample(rng).y.shape[1]
        y = self.model_copy(update=plain).sample(rng).y
        ends = np.quantile(y, [self.floor, 1 - self.ceiling], axis=(0, 1)).T
        # Rounded, so that a last bit that differs between processors does not reach the data.
        ends = ends.astype(np.float32).astype(float)
        return np.where([self.floor, self.ceiling], ends, [-NO_LIMIT, NO_LIMIT]).tolist()

    def check_size(self, per_person: int) -> None:
        if self.n * per_person > MAX_VALUES:
            raise InputError(f"n is {self.n:,}, but a data set may hold {MAX_VALUES:,} values.")

    def check_missing(self, classes: int, waves: int, indicators: int) -> None:
        if len(self.dropout) not in (0, classes):
            raise InputError(f"dropout is {self.dropout}, but it must hold {classes} chances.")
        for pattern in self.patterns:
            sizes = [len(word) for word in pattern.split()]
            if sizes != [indicators] * waves or not re.fullmatch(r"[0\s]*1[01\s]*", pattern):
                raise InputError(
                    f"patterns has {pattern!r:.80}, but a pattern holds 1 for each value, 0 for "
                    f"each missing one, and at least one 1: {' '.join(['1' * indicators] * waves)}."
                )

    def check_attrition(self, waves: int) -> None:
        if round(self.attrition * self.n * (waves - 1)) >= self.n:
            raise InputError(
                f"attrition is {self.attrition}, which leaves nobody at the last wave."
            )

    def leave(self, y: Floats) -> None:
        """Apply `attrition` to (person, wave, ...) values of persons who are in no order."""
        for wave in range(1, y.shape[1]):
            y[self.n - round(self.attrition * self.n * wave) :, wave] = np.nan

    def blank(self, y: Floats, classes: Ints, rng: np.random.Generator) -> None:
        """Set values of y (person, wave, ...) to NaN, given the classes (person, wave)."""
        if self.dropout:
            chances = np.array(self.dropout)[classes[:, :-1]]
            y[:, 1:][(rng.random(chances.shape) < chances).cumsum(axis=1) > 0] = np.nan
        if self.patterns:
            # A systematic sample: each pattern occurs as often as it should, to within a person.
            bounds, absent = self._patterns
            places = (rng.permutation(len(y)) + rng.random()) / len(y)
            y[absent[np.searchsorted(bounds, places)].reshape(y.shape)] = np.nan

    @cached_property
    def _patterns(self) -> tuple[Floats, NDArray[np.bool_]]:
        names = sorted(self.patterns)  # The order of a table's keys does not identify a stream.
        bounds = np.cumsum([self.patterns[name] for name in names])
        absent = [[mark == "0" for mark in "".join(name.split())] for name in names]
        return bounds / bounds[-1], np.array(absent)


def _for_each(table: Any, indicators: int) -> list[list[float]]:
    return table if depth(table) > 1 else [table] * indicators


def count_patterns(values: Floats) -> dict[str, int]:
    """Return the `patterns` of (person, wave, indicator) values; none if all are there."""
    seen, counts = np.unique(~np.isnan(values), axis=0, return_counts=True)
    names = [" ".join(map("".join, np.where(each, "1", "0"))) for each in seen]
    return {} if seen.all() else dict(zip(names, counts.tolist(), strict=True))
