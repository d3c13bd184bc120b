"""What both populations share: a size, skewed or rounded scores, and missing values."""

import re
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...errors import InputError
from ...kernels.arrays import Floats, Ints
from ..tables import Table, depth

MAX_VALUES = 100_000_000


class Population(Table):
    """At their defaults, the departures from complete normal data draw no random number."""

    n: int = Field(ge=2)
    attrition: float = Field(default=0.0, ge=0, lt=1)  # share of n that leaves at each later wave
    skew: float = Field(default=0.0, ge=-20, le=20)
    # For each class, the chance that a member leaves for good before the next wave.
    dropout: list[Annotated[float, Field(ge=0, lt=1)]] = Field(default=[])
    # How often each pattern occurs: a word for each wave, with 1 for a value and 0 for none.
    patterns: dict[str, Annotated[float, Field(gt=0)]] = Field(default={})
    # The values that a score can take, such as 1 to 5; or one such list for each indicator.
    levels: list[float] | list[list[float]] = Field(default=[])
    # A floor and a ceiling; or one such pair for each indicator.
    limits: list[float] | list[list[float]] = Field(default=[])

    def check_scale(self, indicators: int) -> None:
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
        scales = zip(_for_each(self.levels, count), _for_each(self.limits, count), strict=True)
        for d, (levels, limits) in enumerate(scales):
            if limits:
                scores[..., d] = scores[..., d].clip(limits[0], limits[1])
            if levels:
                cuts = np.add(levels[1:], levels[:-1]) / 2
                scores[..., d] = np.take(levels, np.searchsorted(cuts, scores[..., d]))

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

    def skewed(self, z: Floats) -> Floats:
        """Turn standard normal draws into lognormal ones with mean 0, SD 1 and this skewness."""
        if not self.skew:
            return z
        variance = np.log1p(self._variation**2)
        return np.expm1(np.sign(self.skew) * np.sqrt(variance) * z - variance / 2) / self._variation

    def before_skewing(self, correlation: Any) -> Any:
        """Return the normal draws' correlation that `skewed` turns into this one; NaN if none."""
        if not self.skew:
            return correlation
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log1p(correlation * self._variation**2) / np.log1p(self._variation**2)

    @property
    def _variation(self) -> float:
        """The lognormal's coefficient of variation c, which solves c^3 + 3c = skew."""
        return float(2 * np.sinh(np.arcsinh(self.skew / 2) / 3))


def _for_each(table: Any, indicators: int) -> list[list[float]]:
    return table if depth(table) > 1 else [table] * indicators


def count_patterns(values: Floats) -> dict[str, int]:
    """Return the `patterns` of (person, wave, indicator) values; none if all are there."""
    seen, counts = np.unique(~np.isnan(values), axis=0, return_counts=True)
    names = [" ".join(map("".join, np.where(each, "1", "0"))) for each in seen]
    return {} if seen.all() else dict(zip(names, counts.tolist(), strict=True))
