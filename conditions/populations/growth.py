"""The population of a growth study: subgroups with their own curves, and covariates."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from ...errors import InputError
from ...kernels.arrays import Floats, Ints
from ...models.growth.basis import FACTORS
from ...models.growth.curve import parameter_names
from ...models.growth.prepare import MAX_WAVES
from ..tables import Numbers, Table, depth
from . import names
from .base import Population
from .by_name import GmmByName
from .calibration import scale_of_gaps
from .covariates import Rule
from .persons import tilted
from .sample import Sample


class Subgroup(Table):
    shift: list[float] | None = None  # (factor,): how far the means move, in effect sizes
    weight: float = Field(default=1.0, gt=0)  # Sizes are in proportion to this.
    where: dict[str, Rule] = Field(default={})
    means: list[float] | None = None  # These three replace the population's.
    covariance: list[list[float]] | None = None
    residual: Numbers | None = None


class GrowthData(NamedTuple):
    y: Floats  # (person, wave)
    covariates: pd.DataFrame  # with any clusters, weights and outcomes
    subgroup: Ints  # (person,): 0, 1, 2, ...


class GrowthPopulation(Population):
    """Polynomial growth in subgroups, which share whatever they do not set for themselves."""

    times: list[float] = Field(min_length=2, max_length=MAX_WAVES)
    means: list[float] = Field(min_length=1, max_length=len(FACTORS))  # (factor,)
    covariance: list[list[float]]  # (factor, factor)
    residual: Numbers  # one variance, or one for each wave
    subgroups: list[Subgroup] = Field(min_length=1)
    effect_size: float = 1.0  # in standard deviations of each factor
    effect_decimals: int | None = None  # The effect, in the outcome's units, is rounded to these.
    entropy: float | None = Field(default=None, gt=0, lt=1)  # The means part until they reach it.
    shared_draws: bool = False  # Every subgroup reuses the same draws of the factors.
    random_sizes: bool = False  # Each person's subgroup is drawn, so that their sizes vary.
    improper: bool = False  # Only the outcomes' covariance need be positive definite, as in a fit.

    @classmethod
    def written_as(cls, values: Mapping[str, Any]) -> type[Population]:
        return GmmByName if "model" in values else cls

    @property
    def basis(self) -> str:
        return "polynomial"

    @property
    def data_options(self) -> dict[str, Any]:
        return {"times": self.times}

    @model_validator(mode="after")
    def _check(self) -> Self:
        waves = len(self.times)
        self._check_spread("", self.covariance, self.residual)
        self.check_scale(1)
        self.check_missing(len(self.subgroups), waves, 1)
        if self.improper and (self.shared_draws or (self.skew and self.kurtosis is None)):
            raise InputError("With improper no factors are drawn, so drop skew and shared_draws.")
        if self.shared_draws and (self.kurtosis is not None or self._in_turn):
            raise InputError("shared_draws goes with no kurtosis, clusters or class_effects.")
        if self.attrition * (waves - 1) >= 1:
            raise InputError(f"attrition is {self.attrition}, so nobody stays to the last wave.")
        self.check_size(waves + len(self.covariates))
        if not self.random_sizes and not self.sizes.all():
            raise InputError(f"n is {self.n}, which leaves a subgroup empty.")
        self.check_persons(len(self.subgroups), 1, [f"y{wave + 1}" for wave in range(waves)])
        if any(each.varying for each in self.covariates.values()):
            raise InputError("A growth population has no varying covariates.")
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
        self.check_rules(f"{key}.where", subgroup.where)
        if self.kurtosis is not None:
            normal = self._before_shaping(self._implied(*self._spread(subgroup)))
            if not np.isfinite(normal).all() or np.linalg.eigvalsh(normal)[0] <= 0:
                raise InputError(f"In {key}, skew and kurtosis rule out these covariances.")

    def _spread(self, subgroup: Subgroup) -> tuple[Any, Any]:
        """Return a subgroup's factor covariance and residual variances."""
        return (
            self.covariance if subgroup.covariance is None else subgroup.covariance,
            self.residual if subgroup.residual is None else subgroup.residual,
        )

    def _implied(self, covariance: Any, residual: Any) -> Floats:
        return self._loadings @ covariance @ self._loadings.T + np.eye(len(self.times)) * residual

    def _before_shaping(self, covariance: Floats) -> Floats:
        sds = np.sqrt(np.diag(covariance))
        return self.shape.before(covariance / np.outer(sds, sds))

    @property
    def _in_turn(self) -> bool:
        """Whether the covariates are drawn first, and then each person's subgroup."""
        given = self.class_effects or self.oversample or self.covariate_correlation
        return bool(given) or self.cluster_size > 1

    @property
    def _shares(self) -> Floats:
        weights = np.array([each.weight for each in self.subgroups])
        return weights / weights.sum()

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
        means = np.array(
            [(g.means or self.means) + effect * (g.shift or 0) for g in self.subgroups]
        )
        if self.entropy is None:
            return means
        covariances = [self._implied(*self._spread(each)).tolist() for each in self.subgroups]
        model = json.dumps(
            [(means @ self._loadings.T).tolist(), covariances, self._shares.tolist()]
        )
        centre = self._shares @ means
        return centre + scale_of_gaps(self.entropy, model) * (means - centre)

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

    def true_values(self, options: Mapping[str, Any]) -> dict[str, float]:
        x = self.census if self.class_effects else {}
        chances = tilted(self._shares[None], self.class_effects, x)
        shares = np.bincount(self.classes, chances.mean(axis=0))
        values = {f"share({k})": share for k, share in enumerate(shares, 1)}
        heads = [*parameter_names(len(self.means) - 1, "wave", range(len(self.times))), "residual"]
        table = self.parameters(heads)[np.unique(self.classes, return_index=True)[1]]
        for head, column in zip(heads, table.T, strict=True):
            values.update(names.named(head, column[None]) if np.isfinite(column).all() else ())
        if self.true_classes < len(self.subgroups):
            return values
        values.update(self.outcome_values(chances[:, None], options.get("distal_covariates", [])))
        if not any(each.where for each in self.subgroups):
            values.update(self.class_logits("share({})", self._shares))
        return values

    @property
    def outcome_skew(self) -> float:
        """The outcomes' own skewness within a subgroup, averaged over subgroups and waves.

        Without `kurtosis` it is less than `skew`, since an outcome sums several skewed draws.
        """
        if self.kurtosis is not None:
            return self.skew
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
        sample = self.sample(rng)
        covariates = pd.DataFrame(sample.columns, range(self.n), copy=False)
        return GrowthData(sample.y[..., 0], covariates, sample.classes[:, 0])

    def sample(self, rng: np.random.Generator) -> Sample:
        columns = self.draw_covariates(rng) if self._in_turn else dict.fromkeys(self.covariates)
        if self._in_turn:
            subgroup = self.draw_first(self._shares, columns, rng)
        else:
            sizes = rng.multinomial(self.n, self._shares) if self.random_sizes else self.sizes
            subgroup = np.repeat(np.arange(len(sizes)), sizes)
        y = self._scores(subgroup, self.clusters.alike(self.score_icc, rng))
        self.record(y[..., None])
        if self.attrition:
            leaving = np.rint(self.attrition * self.n * np.arange(len(self.times)))
            y[rng.permutation(self.n)[:, None] < leaving] = np.nan
        self.blank(y, np.broadcast_to(subgroup[:, None], y.shape), rng)
        # By name, because the order of a table's keys does not identify a stream.
        for name in sorted(self.covariates):
            if not self._in_turn or self.is_ruled(name):
                columns[name] = self.draw_ruled(name, subgroup, rng)
        columns |= self.draw_outcomes(subgroup[:, None], columns, rng)
        return Sample(y[..., None], subgroup[:, None], range(y.shape[1]), ["y"], columns)

    def _scores(self, subgroup: Ints, rng: np.random.Generator) -> Floats:
        factors, y = (rng.standard_normal((self.n, len(each))) for each in (self.means, self.times))
        for k, (each, means) in enumerate(zip(self.subgroups, self.factor_means, strict=True)):
            (covariance, residual), rows = self._spread(each), np.flatnonzero(subgroup == k)
            implied = self._implied(covariance, residual)
            if self.kurtosis is not None:
                z = self.shape(y[rows] @ np.linalg.cholesky(self._before_shaping(implied)).T)
                y[rows] = self._loadings @ means + z * np.sqrt(np.diag(implied))
            elif self.improper:
                y[rows] = self._loadings @ means + y[rows] @ np.linalg.cholesky(implied).T
            else:
                own = self.shape(factors[: len(rows)] if self.shared_draws else factors[rows])
                curves = (means + own @ _root(covariance)) @ self._loadings.T
                y[rows] = curves + np.sqrt(residual) * self.shape(y[rows])
        return y


def _root(covariance: Any) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T  # Unique, whatever LAPACK's signs.
