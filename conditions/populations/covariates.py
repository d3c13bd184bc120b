"""What is known of the persons beside their scores: covariates, and later outcomes."""

from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from scipy import special

from ...errors import InputError
from ...kernels.arrays import Floats, Ints
from ...models.mixture.prior import draw_categories
from ..tables import Table
from .clusters import Clusters

Share = Annotated[float, Field(ge=0, le=1)]
Level = int | str
NUMBERS = {"low", "high"}, {"sd"}, {"mean", "sd"}


class Rule(Table):
    """The values of one covariate that a subgroup has."""

    above: float | Level | None = None
    at_most: float | Level | None = None
    among: list[Level] | None = None


class Covariate(Table):
    """`levels`, or numbers: uniform from `low` to `high`, normal with `sd`, or 1 by `chance`."""

    kind: Literal["numeric", "ordered", "unordered"] = "numeric"
    levels: list[Level] = Field(default=[])
    low: float | None = None
    high: float | None = None
    mean: float = 0.0
    sd: float | None = Field(default=None, gt=0)
    step: float = Field(default=0.0, ge=0)  # Numbers are multiples of this, unless it is 0.
    chance: float | None = Field(default=None, gt=0, lt=1)
    shares: list[Annotated[float, Field(gt=0)]] = Field(default=[])  # of the levels; else equal
    icc: Share = 0.0  # At 1 it describes the cluster, as the arm of a trial in schools does.
    varying: bool = False  # It has a value at each wave.
    autocorrelation: float = Field(default=0.0, gt=-1, lt=1)  # of those at neighbouring waves

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys() - {"kind", "icc"}
        given -= {"autocorrelation"} if self.varying else set()
        if self.kind != "numeric":
            if given - {"shares"} != {"levels"} or len(set(self.levels)) < len(self.levels):
                raise InputError(f"an {self.kind} covariate takes distinct levels and no more.")
            if len(self.shares) not in (0, len(self.levels)):
                raise InputError(f"shares must hold {len(self.levels)} values, as levels does.")
        elif given - {"varying"} != {"chance"} and given - {"step", "varying"} not in NUMBERS:
            raise InputError(
                "a numeric covariate takes either low and high, or sd and a mean, or chance."
            )
        return self

    def allowed(self, rule: Rule) -> Ints:
        """Return the positions of the levels that meet a rule."""
        bounds = [bound for bound in (rule.above, rule.at_most) if bound is not None]
        if bounds and self.kind == "unordered":
            raise InputError("unordered levels are chosen with among.")
        if unknown := [each for each in [*bounds, *(rule.among or [])] if each not in self.levels]:
            raise InputError(f"{unknown[0]!r} is not one of the levels {self.levels}.")
        place: dict[Any, int] = {level: j for j, level in enumerate(self.levels)}
        span = range(place.get(rule.above, -1) + 1, place.get(rule.at_most, len(place) - 1) + 1)
        return np.array([j for j in span if rule.among is None or self.levels[j] in rule.among])

    def quantiles(self, rule: Rule) -> Floats:
        """Return the two quantiles between which numbers meet a rule."""
        if rule.among is not None or str in (type(rule.above), type(rule.at_most)):
            raise InputError("numbers are chosen with above and at_most, which must be numbers.")
        bounds = np.array([rule.above, rule.at_most], dtype=float)
        bounds = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds)
        if self.chance:
            return np.select([bounds < 0, bounds < 1], [0, 1 - self.chance], 1)
        if self.step:
            bounds = (np.floor(bounds / self.step + 1e-9) + 0.5) * self.step
        if self.sd:
            return special.ndtr((bounds - self.mean) / self.sd)
        return np.interp(bounds, self._span, [0, 1])

    @property
    def _span(self) -> Floats:
        """Half a step wider at each end, so that the end values are as likely as the rest."""
        return np.array([self.low, self.high]) + np.array([-0.5, 0.5]) * self.step

    def check(self, rule: Rule) -> None:
        if self.kind == "numeric":
            spread = self.sd or self.chance or np.diff(self._span) > 0
            possible = np.diff(self.quantiles(rule))[0] > 0 and spread
        else:
            possible = len(self.allowed(rule)) > 0
        if not possible:
            raise InputError("no value is possible.")

    def draw(self, rules: list[Rule], sizes: Ints, rng: np.random.Generator) -> Any:
        """Return a column of values, subgroup after subgroup."""
        if self.kind == "numeric":
            low, high = np.repeat([self.quantiles(rule) for rule in rules], sizes, axis=0).T
            return self.at(low + (high - low) * rng.random(len(low)))
        codes = []
        for allowed, size in zip(map(self.allowed, rules), sizes, strict=True):
            shares = self._shares[allowed]
            codes.append(
                rng.choice(allowed, size, p=shares / shares.sum() if self.shares else None)
            )
        return self._labelled(np.concatenate(codes))

    def over_waves(self, first: Floats, waves: int, rng: Any) -> Floats:
        """Carry the first wave's normal draws on to (person, wave), if it varies."""
        z, rho = [first], self.autocorrelation
        for _ in range(waves - 1 if self.varying else 0):
            z.append(rho * z[-1] + np.sqrt(1 - rho**2) * rng.standard_normal(first.shape))
        return np.column_stack(z) if self.varying else first

    def at(self, quantiles: Floats) -> Any:
        """Return the values at these quantiles."""
        if self.kind != "numeric":
            bounds = self._shares.cumsum()[:-1] / self._shares.sum()
            return self._labelled(np.searchsorted(bounds, quantiles))
        if self.chance:
            return (quantiles > 1 - self.chance).astype(float)
        if self.sd:
            x = self.mean + self.sd * special.ndtri(quantiles)
        else:
            x = np.interp(quantiles, [0, 1], self._span)
        return (np.rint(x / self.step) * self.step).round(12) + 0.0 if self.step else x

    @property
    def _shares(self) -> Floats:
        return np.array(self.shares or [1.0] * len(self.levels))

    def _labelled(self, codes: Any) -> Any:
        return pd.Categorical.from_codes(codes, pd.Index(self.levels), self.kind == "ordered")


class Outcome(Table):
    """A distal outcome: normal within each class, or 1 with each class's chance and else 0."""

    means: list[float] = Field(default=[])
    sd: Annotated[float, Field(gt=0)] | list[Annotated[float, Field(gt=0)]] = 1.0
    chances: list[Share] = Field(default=[])
    slopes: dict[str, float] = Field(default={})  # of covariates, within the classes
    wave: int | None = Field(default=None, ge=1)  # whose classes it follows; by default the last
    icc: float = Field(default=0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys() - {"wave", "icc"}
        if given != {"chances"} and ("means" not in given or "chances" in given):
            raise InputError("an outcome takes either means, with sd and slopes, or chances.")
        if isinstance(self.sd, list) and len(self.sd) != len(self.means):
            raise InputError(f"sd must be one number, or {len(self.means)} as means has.")
        return self

    @property
    def by_class(self) -> Floats:
        return np.array(self.means or self.chances)

    def draw(
        self, classes: Ints, x: dict[str, Any], clusters: Clusters, rng: np.random.Generator
    ) -> Floats:
        """`classes` is (person, wave)."""
        own, alike = classes[:, (self.wave or 0) - 1], clusters.alike(self.icc, rng)
        centres = self.by_class[own]
        if self.chances:
            return draw_categories(np.column_stack([1 - centres, centres]), alike).astype(float)
        noise = np.broadcast_to(self.sd, len(self.means))[own] * alike.standard_normal(own.shape)
        return centres + noise + sum(self.slopes[name] * x[name] for name in sorted(self.slopes))
