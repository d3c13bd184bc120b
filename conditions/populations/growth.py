"""The population of a growth study: subgroups with their own curves, and covariates."""

from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from scipy import special

from ...errors import InputError
from ...kernels.arrays import Floats, Ints
from ...models.growth.basis import FACTORS
from ...models.growth.curve import parameter_names
from ...models.growth.prepare import MAX_WAVES
from ..tables import Numbers, Table, depth, suggest
from .base import Population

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
                raise InputError(f"an {self.kind} covariate takes distinct levels and no more.")
        elif given - {"step"} not in ({"low", "high"}, {"sd"}, {"mean", "sd"}):
            raise InputError("a numeric covariate takes either low and high, or sd and a mean.")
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
            raise InputError("no value is possible.")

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
    shift: list[float] | None = None  # (factor,): how far the means move, in effect sizes
    weight: float = Field(default=1.0, gt=0)  # Sizes are in proportion to this.
    where: dict[str, Rule] = Field(default={})
    means: list[float] | None = None  # These three replace the population's.
    covariance: list[list[float]] | None = None
    residual: Numbers | None = None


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


class GrowthPopulation(Population):
    """Polynomial growth in subgroups, which share whatever they do not set for themselves."""

    times: list[float] = Field(min_length=2, max_length=MAX_WAVES)
    means: list[float] = Field(min_length=1, max_length=len(FACTORS))  # (factor,)
    covariance: list[list[float]]  # (factor, factor)
    residual: Numbers  # one variance, or one for each wave
    subgroups: list[Subgroup] = Field(min_length=1)
    covariates: dict[str, Covariate] = Field(default={})
    effect_size: float = 1.0  # in standard deviations of each factor
    effect_decimals: int | None = None  # The effect, in the outcome's units, is rounded to these.
    shared_draws: bool = False  # Every subgroup reuses the same draws of the factors.
    random_sizes: bool = False  # Each person's subgroup is drawn, so that their sizes vary.
    improper: bool = False  # Only the outcomes' covariance need be positive definite, as in a fit.

    @model_validator(mode="after")
    def _check(self) -> Self:
        waves = len(self.times)
        self._check_spread("", self.covariance, self.residual)
        self.check_scale(1)
        self.check_missing(len(self.subgroups), waves, 1)
        if self.improper and (self.skew or self.shared_draws):
            raise InputError("With improper no factors are drawn, so drop skew and shared_draws.")
        if self.attrition * (waves - 1) >= 1:
            raise InputError(f"attrition is {self.attrition}, so nobody stays to the last wave.")
        self.check_size(waves + len(self.covariates))
        if not self.random_sizes and not self.sizes.all():
            raise InputError(f"n is {self.n}, which leaves a subgroup empty.")
        if taken := self.covariates.keys() & {"id", "true_class", *_columns(waves)}:
            raise InputError(f"{min(taken)} names a column of the data; rename that covariate.")
        for number, subgroup in enumerate(self.subgroups):
            self._check_subgroup(f"subgroups[{number}]", subgroup)
        return self

    def _check_spread(self, key: str, covariance: list[list[float]], residual: Any) -> None:
        factors, waves = len(self.means), len(self.times)
        if [len(row) for row in covariance] != [factors] * factors:
            raise InputError(
                f"{key}covariance must have {factors} rows of {factors}, as means has."
            )
        values = np.linalg.eigvalsh(covariance)
        proper = self.improper or values[0] >= -1e-12 * values[-1]
        if not np.array_equal(covariance, np.transpose(covariance)) or not proper:
            raise InputError(f"{key}covariance must be symmetric and positive semi-definite.")
        shaped = depth(residual) < 2 and np.shape(residual) in ((), (waves,))
        if not shaped or (np.min(residual) <= 0 and not self.improper):
            raise InputError(f"{key}residual must be one positive variance, or {waves} of them.")
        if self.improper and np.linalg.eigvalsh(self._implied(covariance, residual))[0] <= 0:
            raise InputError(f"{key}covariance and residual give the outcomes a negative variance.")

    def _check_subgroup(self, key: str, subgroup: Subgroup) -> None:
        for name, values in {"shift": subgroup.shift, "means": subgroup.means}.items():
            if values is not None and len(values) != len(self.means):
                raise InputError(f"{key}.{name} must hold {len(self.means)} values, as means does.")
        self._check_spread(f"{key}.", *self._spread(subgroup))
        if unknown := subgroup.where.keys() - self.covariates.keys():
            hint = suggest(min(unknown), self.covariates)
            raise InputError(f"{key}.where names {min(unknown)}, which is no covariate. {hint}")
        for name, covariate in self.covariates.items():
            try:
                covariate.check(subgroup.where.get(name, Rule()))
            except InputError as error:
                raise InputError(f"for {name} in {key}, {error}") from None

    def _spread(self, subgroup: Subgroup) -> tuple[Any, Any]:
        """Return a subgroup's factor covariance and residual variances."""
        return (
            self.covariance if subgroup.covariance is None else subgroup.covariance,
            self.residual if subgroup.residual is None else subgroup.residual,
        )

    def _implied(self, covariance: Any, residual: Any) -> Floats:
        return self._loadings @ covariance @ self._loadings.T + np.eye(len(self.times)) * residual

    @property
    def _loadings(self) -> Floats:
        return np.vander(self.times, len(self.means), increasing=True)

    @property
    def sizes(self) -> Ints:
        bounds = np.cumsum([0, *(subgroup.weight for subgroup in self.subgroups)])
        return np.diff(np.rint(bounds / bounds[-1] * self.n)).astype(np.int64)

    @cached_property
    def factor_means(self) -> Floats:
        """(subgroup, factor)."""
        effect = self.effect_size * np.sqrt(np.diag(self.covariance).clip(0))
        if self.effect_decimals is not None:
            effect = effect.round(self.effect_decimals)
        return np.array([(g.means or self.means) + effect * (g.shift or 0) for g in self.subgroups])

    @cached_property
    def classes(self) -> Ints:
        """Number each subgroup's class from 0. Those with one curve, as at no effect, are one."""
        return pd.factorize(pd.Series(map(tuple, self._values)))[0]

    @property
    def true_classes(self) -> int:
        return int(self.classes.max()) + 1

    @cached_property
    def _values(self) -> Floats:
        """(subgroup, parameter), with a residual variance for each wave."""
        pairs, waves = np.triu_indices(len(self.means), 1), len(self.times)
        spreads = [
            [*np.diag(covariance), *np.array(covariance)[pairs], *np.broadcast_to(residual, waves)]
            for covariance, residual in map(self._spread, self.subgroups)
        ]
        return np.column_stack([self.factor_means, spreads])

    def parameters(self, names: list[str]) -> Floats:
        """Return (subgroup, name) true values; NaN for a parameter that the population lacks."""
        waves = len(self.times)
        columns = parameter_names(len(self.means) - 1, "wave", range(waves))
        table, residuals = pd.DataFrame(self._values, columns=columns), self._values[:, -waves:]
        table["residual"] = np.where(np.ptp(residuals, axis=1) == 0, residuals[:, 0], np.nan)
        return table.reindex(columns=names).to_numpy()

    @property
    def outcome_skew(self) -> float:
        """The outcomes' own skewness within a subgroup, averaged over subgroups and waves.

        It is less than `skew`, since an outcome sums several skewed draws.
        """
        skews = []
        for covariance, residual in map(self._spread, self.subgroups * bool(self.skew)):
            noise = np.sqrt(np.broadcast_to(residual, len(self.times)))
            weights = np.column_stack([self._loadings @ _root(covariance), noise])
            skews.append(self.skew * np.sum(weights**3, 1) / np.sum(weights**2, 1) ** 1.5)
        return float(np.mean(skews or 0))

    def rules(self, name: str) -> list[Rule]:
        """Each subgroup's rule for a covariate."""
        return [subgroup.where.get(name, Rule()) for subgroup in self.subgroups]

    def draw(self, rng: np.random.Generator) -> GrowthData:
        sizes, waves = self.sizes, len(self.times)
        if self.random_sizes:
            weights = np.array([each.weight for each in self.subgroups])
            sizes = rng.multinomial(self.n, weights / weights.sum())
        subgroup = np.repeat(np.arange(len(sizes)), sizes)
        y = self._outcomes(sizes, rng)
        self.record(y[..., None])
        if self.attrition:
            leaving = np.rint(self.attrition * self.n * np.arange(waves))
            y[rng.permutation(self.n)[:, None] < leaving] = np.nan
        self.blank(y, np.broadcast_to(subgroup[:, None], y.shape), rng)
        # By name, because the order of a table's keys does not identify a stream.
        drawn = {
            name: self.covariates[name].draw(self.rules(name), sizes, rng)
            for name in sorted(self.covariates)
        }
        columns = {name: drawn[name] for name in self.covariates}
        return GrowthData(y, pd.DataFrame(columns, range(self.n), copy=False), subgroup)

    def _outcomes(self, sizes: Ints, rng: np.random.Generator) -> Floats:
        factors = self.skewed(rng.standard_normal((self.n, len(self.means))))
        y = self.skewed(rng.standard_normal((self.n, len(self.times))))
        groups = zip(self.subgroups, self.factor_means, sizes, sizes.cumsum(), strict=True)
        for subgroup, means, size, end in groups:
            (covariance, residual), rows = self._spread(subgroup), slice(end - size, end)
            if self.improper:
                root = np.linalg.cholesky(self._implied(covariance, residual))
                y[rows] = self._loadings @ means + y[rows] @ root.T
                continue
            own = factors[:size] if self.shared_draws else factors[rows]
            y[rows] = (means + own @ _root(covariance)) @ self._loadings.T + np.sqrt(residual) * y[
                rows
            ]
        return y


def _root(covariance: Any) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T  # Unique, whatever LAPACK's signs.
