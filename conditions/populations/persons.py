"""The persons of a population: their clusters, covariates, first class and later outcomes."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import combinations
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import ndtr, xlogy

from ...errors import InputError
from ...kernels.arrays import Floats, Ints
from ...models.mixture.prior import draw_categories
from ...models.terms import INTERCEPT
from ..tables import Numbers, Table, depth, suggest
from . import names
from .clusters import Clusters
from .covariates import Covariate, Outcome, Rule
from .sample import CLUSTER, WEIGHT

CENSUS = 20_000  # persons, over whose covariates a true share is averaged
Icc = Annotated[float, Field(ge=0, lt=1)]


class Persons(Table):
    """At their defaults, these keys draw no random number."""

    n: int = Field(ge=2)
    cluster_size: int = Field(default=1, ge=1)
    class_icc: Icc = 0.0  # of being in each class, and of each transition
    score_icc: Icc = 0.0  # of each indicator within a class
    covariates: dict[str, Covariate] = Field(default={})
    covariate_correlation: Numbers = 0.0  # or a matrix, in the alphabetical order of their names
    class_effects: dict[str, list[float]] = Field(default={})  # on each class's logit
    oversample: list[Annotated[float, Field(gt=0)]] = Field(default=[])  # each class, so many times
    outcomes: dict[str, Outcome] = Field(default={})

    def check_persons(self, classes: int, waves: int, taken: list[str]) -> None:
        """`taken` are the data's other columns."""
        own = [*self.covariates, *self.outcomes]
        taken = [*taken, "id", "true_class", *[CLUSTER] * (self.cluster_size > 1)]
        for name in own:
            if name in taken or own.count(name) > 1 or (name == WEIGHT and self.oversample):
                raise InputError(f"{name} names a column of the data; rename that covariate.")
        by_class: dict[str, Any] = {"oversample": self.oversample}
        by_class |= {f"class_effects.{name}": each for name, each in self.class_effects.items()}
        self.check_effects("class_effects", self.class_effects)
        for name, outcome in self.outcomes.items():
            by_class[f"outcomes.{name}"] = outcome.by_class
            self.check_effects(f"outcomes.{name}.slopes", outcome.slopes)
            if (outcome.wave or 1) > waves:
                raise InputError(f"outcomes.{name}.wave is {outcome.wave}, but may be {waves}.")
        for key, values in by_class.items():
            if len(values) != classes and (key != "oversample" or values):
                raise InputError(f"{key} must hold {classes} values, one for each class.")
        for name, covariate in self.covariates.items():
            try:
                covariate.check(Rule())
            except InputError as error:
                raise InputError(f"for covariates.{name}, {error}") from None
        self._check_clusters()
        self._check_correlation()

    def check_effects(self, key: str, effects: Mapping[str, Any]) -> None:
        for name in effects:
            if (covariate := self.covariates.get(name)) is None:
                hint = suggest(name, self.covariates) if self.covariates else ""
                raise InputError(f"{key} names {name}, which is no covariate. {hint}".strip())
            if covariate.kind != "numeric" or covariate.varying:
                raise InputError(
                    f"{key} names {name}, but an effect needs one number a person; for two "
                    "groups write { chance = 0.5 }."
                )

    def check_rules(self, key: str, where: dict[str, Rule]) -> None:
        """Check the covariates that one class has. Those that have effects are drawn before it."""
        slopes = (name for outcome in self.outcomes.values() for name in outcome.slopes)
        acting = {*self.class_effects, *self.acting, *slopes}
        for name, rule in where.items():
            if (covariate := self.covariates.get(name)) is None:
                hint = suggest(name, self.covariates)
                raise InputError(f"{key} names {name}, which is no covariate. {hint}")
            if name in acting or covariate.icc or covariate.varying or self.covariate_correlation:
                raise InputError(
                    f"{key} names {name}, which then takes no effects, icc or correlation."
                )
            try:
                covariate.check(rule)
            except InputError as error:
                raise InputError(f"for {name} in {key.removesuffix('.where')}, {error}") from None

    def rules(self, name: str) -> list[Rule]:
        """Return each class's rule for a covariate, where classes have such."""
        return []

    @property
    def acting(self) -> list[str]:
        """The covariates that have effects."""
        return [name for name, effects in self.class_effects.items() if np.ptp(effects)]

    def is_ruled(self, name: str) -> bool:
        return any(rule != Rule() for rule in self.rules(name))

    def draw_ruled(self, name: str, classes: Ints, rng: np.random.Generator) -> Any:
        """Draw a covariate given each person's class."""
        rules = self.rules(name)
        drawn = self.covariates[name].draw(rules, np.bincount(classes, minlength=len(rules)), rng)
        in_order = np.all(classes[1:] >= classes[:-1])
        return drawn if in_order else drawn[classes.argsort(kind="stable").argsort()]

    def _check_clusters(self) -> None:
        inner: list[Any] = [*self.covariates.values(), *self.outcomes.values()]
        nested = self.class_icc or self.score_icc or any(each.icc for each in inner)
        if nested and self.cluster_size == 1:
            raise InputError("An intraclass correlation needs clusters; give cluster_size.")
        if self.clusters.count < 2:
            raise InputError(f"cluster_size is {self.cluster_size}, which leaves one cluster.")

    def _check_correlation(self) -> None:
        size, given = len(self.covariates), self.covariate_correlation
        if not given:
            return
        if depth(given) and (depth(given) != 2 or [*map(len, given)] != [size] * size):
            raise InputError(f"covariate_correlation must be a number, or {size} rows of {size}.")
        matrix = self._correlation
        symmetric = np.allclose(matrix, np.where(np.eye(size), 1, matrix.T))
        if size < 2 or not symmetric or np.linalg.eigvalsh(matrix)[0] <= 0:
            raise InputError("covariate_correlation is not possible for these covariates.")

    @property
    def _correlation(self) -> Floats:
        if depth(self.covariate_correlation):
            return np.array(self.covariate_correlation)
        return np.where(np.eye(len(self.covariates)), 1.0, self.covariate_correlation)

    @property
    def clusters(self) -> Clusters:
        return Clusters(self.n, self.cluster_size)

    def draw_covariates(self, rng: np.random.Generator, waves: int = 1) -> dict[str, Any]:
        """Draw each covariate, and name the clusters."""
        columns, clusters = {}, self.clusters
        # By name, because the order of a table's keys does not identify a stream.
        for name, z in zip(sorted(self.covariates), self._normals(clusters, rng), strict=True):
            covariate = self.covariates[name]
            z = covariate.over_waves(z, waves, clusters.alike(covariate.icc, rng))
            quantiles = ndtr(z)
            if covariate.icc == 1 and (covariate.chance or covariate.levels) and z.ndim == 1:
                quantiles = _even(z[: clusters.count])[clusters.codes]  # as a trial assigns them
            columns[name] = covariate.at(quantiles)
        ordered = {name: columns[name] for name in self.covariates}
        return ordered | ({CLUSTER: clusters.codes + 1} if self.cluster_size > 1 else {})

    def _normals(self, clusters: Clusters, rng: np.random.Generator) -> Floats:
        """Return the (covariate, person) draws whose quantiles the covariates take."""
        icc = np.array([[self.covariates[name].icc] for name in sorted(self.covariates)])
        if not icc.size:
            return icc
        root = np.linalg.cholesky(self._correlation)
        shared, own = (
            root @ rng.standard_normal((len(icc), n)) for n in (clusters.count, clusters.n)
        )
        return np.sqrt(icc) * shared[:, clusters.codes] + np.sqrt(1 - icc) * own

    @cached_property
    def census(self) -> dict[str, Any]:
        return self.take_census(1)

    def take_census(self, waves: int) -> dict[str, Any]:
        """Return covariates that are spread as evenly as their distributions allow."""
        rng, columns = np.random.default_rng(0), {}
        for name, z in zip(
            sorted(self.covariates), self._normals(Clusters(CENSUS), rng), strict=True
        ):
            covariate = self.covariates[name]
            columns[name] = covariate.at(_even(covariate.over_waves(z, waves, rng)))
        return columns

    def draw_first(self, shares: Any, columns: dict[str, Any], rng: np.random.Generator) -> Ints:
        """Draw each person's first class. With `oversample`, add their weights to `columns`."""
        chances = tilted(np.tile(shares, (self.n, 1)), self.class_effects, columns)
        alike = self.clusters.alike(self.class_icc, rng)
        if not self.oversample:
            return draw_categories(chances, alike)
        total = chances @ self.oversample
        classes = draw_categories(chances * self.oversample / total[:, None], alike)
        columns[WEIGHT] = total / np.take(self.oversample, classes)
        return classes

    def draw_outcomes(
        self, classes: Ints, columns: dict[str, Any], rng: np.random.Generator
    ) -> dict[str, Any]:
        outcomes = sorted(self.outcomes.items())
        return {name: each.draw(classes, columns, self.clusters, rng) for name, each in outcomes}

    @property
    def numeric(self) -> list[str]:
        return [name for name, each in self.covariates.items() if each.kind == "numeric"]

    def class_logits(self, head: str, shares: Any) -> Iterator[tuple[str, float]]:
        for name in self.numeric:
            yield from names.logits(head, name, self.class_effects.get(name, [0] * len(shares)), 0)
        yield from names.logits(head, INTERCEPT, xlogy(1, shares), 0) if self.covariates else ()

    def outcome_values(self, chances: Floats, adjusted: list[str]) -> Iterator[tuple[str, float]]:
        """Yield what an analysis of the outcomes estimates, if it adjusts for these covariates.

        `chances` is (census person or 1, wave, class).
        """
        for name, outcome in self.outcomes.items():
            means, own = outcome.by_class, chances[:, (outcome.wave or 0) - 1]
            slopes = np.zeros(len(adjusted))
            if outcome.slopes:  # A regression in the census, with a row for each person and class.
                classes = np.tile(np.eye(len(means)), (CENSUS, 1))
                x = [self.census[key] - self.census[key].mean() for key in adjusted]
                terms = np.column_stack([classes, *(each.repeat(len(means)) for each in x)])
                shift = sum(slope * self.census[key] for key, slope in outcome.slopes.items())
                expected = np.add.outer(shift, means).ravel()
                weighted = terms.T * np.broadcast_to(own, (CENSUS, len(means))).ravel()
                found = np.linalg.lstsq(weighted @ terms, weighted @ expected)[0].round(10)
                means, slopes = np.split(found, [len(means)])
            for k, mean in enumerate(means, 1):
                yield names.outcome_mean(name, k), mean
            for k, other in combinations(range(len(means)), 2):
                yield names.outcome_difference(name, k + 1, other + 1), means[k] - means[other]
            for key, slope in zip(adjusted, slopes, strict=True):
                yield names.outcome_slope(name, key), slope


def tilted(chances: Floats, effects: Mapping[str, Any], x: Mapping[str, Any]) -> Floats:
    """Add covariates' effects to the logits of (person or 1, ..., class) chances."""
    if effects:
        shape = chances.shape[1:]
        logits: Any = sum(
            np.multiply.outer(x[name], np.broadcast_to(effects[name], shape))
            for name in sorted(effects)
        )
        chances = chances * np.exp((logits - logits.max(axis=-1, keepdims=True)).clip(-600))
    # Shares sum to 1 only as closely as they were typed.
    return chances / chances.sum(axis=-1, keepdims=True)


def _even(values: Floats) -> Floats:
    """Return evenly spaced quantiles, in the order of the values."""
    return (values.argsort(axis=0).argsort(axis=0) + 0.5) / len(values)
