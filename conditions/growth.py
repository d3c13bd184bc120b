"""The population of a growth study: subgroups with their own curves, and covariates."""

from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from scipy import special

from ..kernels.jit import Floats, Ints
from ..models.curve import FACTORS, MAX_WAVES, parameter_names
from .tables import Table, suggest

MAX_VALUES = 100_000_000
Level = int | str


class Rule(Table):
    """The values of one covariate that a subgroup has."""

    above: float | Level | None = None
    at_most: float | Level | None = None
    among: list[Level] | None = None


class Covariate(Table):
    """Equally likely `levels`, or numbers: uniform from `low` to `high`, or normal with `sd`."""

    kind: Literal["numeric", "ordered", "unordered"] = "numeric"
    levels: list[Level] = Field(default=[])
    low: float | None = None
    high: float | None = None
    mean: float = 0.0
    sd: float | None = Field(default=None, gt=0)
    step: float = Field(default=0.0, ge=0)  # Numbers are multiples of this, unless it is 0.

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys() - {"kind"}
        if self.kind != "numeric":
            if given != {"levels"} or len(set(self.levels)) < len(self.levels):
                raise ValueError(f"an {self.kind} covariate takes distinct levels and no more.")
        elif given - {"step"} not in ({"low", "high"}, {"sd"}, {"mean", "sd"}):
            raise ValueError("a numeric covariate takes either low and high, or sd and a mean.")
        return self

    def allowed(self, rule: Rule) -> Ints:
        """Return the positions of the levels that meet a rule."""
        bounds = [bound for bound in (rule.above, rule.at_most) if bound is not None]
        if bounds and self.kind == "unordered":
            raise ValueError("unordered levels are chosen with among.")
        if unknown := [each for each in [*bounds, *(rule.among or [])] if each not in self.levels]:
            raise ValueError(f"{unknown[0]!r} is not one of the levels {self.levels}.")
        place: dict[Any, int] = {level: j for j, level in enumerate(self.levels)}
        span = range(place.get(rule.above, -1) + 1, place.get(rule.at_most, len(place) - 1) + 1)
        return np.array([j for j in span if rule.among is None or self.levels[j] in rule.among])

    def quantiles(self, rule: Rule) -> Floats:
        """Return the two quantiles between which numbers meet a rule."""
        if rule.among is not None or str in (type(rule.above), type(rule.at_most)):
            raise ValueError("numbers are chosen with above and at_most, which must be numbers.")
        bounds = np.array([rule.above, rule.at_most], dtype=float)
        bounds = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds)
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
            possible = np.diff(self.quantiles(rule))[0] > 0 and (self.sd or np.diff(self._span) > 0)
        else:
            possible = len(self.allowed(rule)) > 0
        if not possible:
            raise ValueError("no value is possible.")

    def draw(self, rules: list[Rule], sizes: Ints, rng: np.random.Generator) -> Any:
        """Return a column of values, subgroup after subgroup."""
        if self.kind != "numeric":
            groups = zip(rules, sizes, strict=True)
            codes = np.concatenate([rng.choice(self.allowed(rule), size) for rule, size in groups])
            return pd.Categorical.from_codes(codes, pd.Index(self.levels), self.kind == "ordered")
        low, high = np.repeat([self.quantiles(rule) for rule in rules], sizes, axis=0).T
        u = low + (high - low) * rng.random(len(low))
        x = self.mean + self.sd * special.ndtri(u) if self.sd else np.interp(u, [0, 1], self._span)
        return (np.rint(x / self.step) * self.step).round(12) + 0.0 if self.step else x


class Subgroup(Table):
    shift: list[float]  # (factor,): how far the means move, in units of the effect size
    weight: float = Field(default=1.0, gt=0)  # Sizes are in proportion to this.
    where: dict[str, Rule] = Field(default={})


def _columns(waves: int) -> list[str]:
    return [f"y{wave + 1}" for wave in range(waves)]


class GrowthData(NamedTuple):
    y: Floats  # (person, wave)
    covariates: pd.DataFrame
    subgroup: Ints  # (person,): 0, 1, 2, ..., ascending

    def table(self) -> pd.DataFrame:
        """Give one row to each person."""
        scores = dict(zip(_columns(self.y.shape[1]), self.y.T, strict=True))
        ids = np.arange(len(self.y)) + 1
        return pd.DataFrame(
            {"id": ids, **scores, **self.covariates, "true_class": self.subgroup + 1}
        )


class GrowthPopulation(Table):
    """Polynomial growth. Subgroups differ in their factor means and share everything else."""

    n: int = Field(ge=2)
    times: list[float] = Field(min_length=2, max_length=MAX_WAVES)
    means: list[float] = Field(min_length=1, max_length=len(FACTORS))  # (factor,)
    covariance: list[list[float]]  # (factor, factor)
    residual: float | list[float]  # one variance, or one for each wave
    subgroups: list[Subgroup] = Field(min_length=1)
    covariates: dict[str, Covariate] = Field(default={})
    effect_size: float = 1.0  # in standard deviations of each factor
    effect_decimals: int | None = None  # The effect, in the outcome's units, is rounded to these.
    shared_draws: bool = False  # Every subgroup reuses the same draws of the factors.
    attrition: float = Field(default=0.0, ge=0, lt=1)  # share of n that leaves at each later wave

    @model_validator(mode="after")
    def _check(self) -> Self:
        factors, waves = len(self.means), len(self.times)
        if [len(row) for row in self.covariance] != [factors] * factors:
            raise ValueError(f"covariance must have {factors} rows of {factors}, as means has.")
        covariance = np.array(self.covariance)
        values = np.linalg.eigvalsh(covariance)
        if not np.array_equal(covariance, covariance.T) or values[0] < -1e-12 * values[-1]:
            raise ValueError("covariance must be symmetric and positive semi-definite.")
        if np.shape(self.residual) not in ((), (waves,)) or np.min(self.residual) <= 0:
            raise ValueError(f"residual must be one positive variance, or {waves} of them.")
        if self.attrition * (waves - 1) >= 1:
            raise ValueError(f"attrition is {self.attrition}, so nobody stays to the last wave.")
        if self.n * (waves + len(self.covariates)) > MAX_VALUES:
            raise ValueError(f"n is {self.n:,}, but a data set may hold {MAX_VALUES:,} values.")
        if not self.sizes.all():
            raise ValueError(f"n is {self.n}, which leaves a subgroup empty.")
        if taken := self.covariates.keys() & {"id", "true_class", *_columns(waves)}:
            raise ValueError(f"{min(taken)} names a column of the data; rename that covariate.")
        for number, subgroup in enumerate(self.subgroups):
            self._check_subgroup(f"subgroups[{number}]", subgroup)
        return self

    def _check_subgroup(self, key: str, subgroup: Subgroup) -> None:
        if len(subgroup.shift) != len(self.means):
            raise ValueError(f"{key}.shift must hold {len(self.means)} values, as means does.")
        if unknown := subgroup.where.keys() - self.covariates.keys():
            hint = suggest(min(unknown), self.covariates)
            raise ValueError(f"{key}.where names {min(unknown)}, which is no covariate. {hint}")
        for name, covariate in self.covariates.items():
            try:
                covariate.check(subgroup.where.get(name, Rule()))
            except ValueError as error:
                raise ValueError(f"for {name} in {key}, {error}") from None

    @property
    def sizes(self) -> Ints:
        bounds = np.cumsum([0, *(subgroup.weight for subgroup in self.subgroups)])
        return np.diff(np.rint(bounds / bounds[-1] * self.n)).astype(np.int64)

    @cached_property
    def factor_means(self) -> Floats:
        """(subgroup, factor)."""
        effect = self.effect_size * np.sqrt(np.diag(self.covariance))
        if self.effect_decimals is not None:
            effect = effect.round(self.effect_decimals)
        return self.means + effect * [subgroup.shift for subgroup in self.subgroups]

    @cached_property
    def classes(self) -> Ints:
        """Number each subgroup's class from 0. Those with one curve, as at no effect, are one."""
        curves = pd.Series([tuple(means) for means in self.factor_means])
        return pd.factorize(curves)[0]

    @property
    def true_classes(self) -> int:
        return int(self.classes.max()) + 1

    def parameters(self, names: list[str]) -> Floats:
        """Return (subgroup, name) true values; NaN for a parameter that the population lacks."""
        factors, waves = len(self.means), len(self.times)
        covariance = np.array(self.covariance)
        shared = [*np.diag(covariance), *covariance[np.triu_indices(factors, 1)]]
        shared += [*np.broadcast_to(self.residual, waves)]
        values = np.column_stack([self.factor_means, np.tile(shared, (len(self.subgroups), 1))])
        table = pd.DataFrame(values, columns=parameter_names(factors - 1, "wave", range(waves)))
        table["residual"] = shared[-1] if np.ptp(self.residual) == 0 else np.nan
        return table.reindex(columns=names).to_numpy()

    def rules(self, name: str) -> list[Rule]:
        """Each subgroup's rule for a covariate."""
        return [subgroup.where.get(name, Rule()) for subgroup in self.subgroups]

    def draw(self, rng: np.random.Generator) -> GrowthData:
        sizes, waves = self.sizes, len(self.times)
        subgroup = np.repeat(np.arange(len(sizes)), sizes)
        deviations = rng.standard_normal((self.n, len(self.means)))
        if self.shared_draws:
            deviations = np.concatenate([deviations[:size] for size in sizes])
        values, vectors = np.linalg.eigh(self.covariance)
        root = vectors * np.sqrt(values.clip(0)) @ vectors.T  # Unique, whatever LAPACK's signs.
        factors = self.factor_means[subgroup] + deviations @ root
        y = factors @ np.vander(self.times, len(self.means), increasing=True).T
        y += np.sqrt(self.residual) * rng.standard_normal(y.shape)
        if self.attrition:
            leaving = np.rint(self.attrition * self.n * np.arange(waves))
            y[rng.permutation(self.n)[:, None] < leaving] = np.nan
        # By name, because the order of a table's keys does not identify a stream.
        drawn = {
            name: self.covariates[name].draw(self.rules(name), sizes, rng)
            for name in sorted(self.covariates)
        }
        columns = {name: drawn[name] for name in self.covariates}
        return GrowthData(y, pd.DataFrame(columns, range(self.n), copy=False), subgroup)
