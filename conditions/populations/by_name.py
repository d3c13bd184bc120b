"""A population that is any model's options and values by name. The model itself draws the data."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from ...errors import FitError, InputError
from ...kernels.arrays import Floats
from ...models.gmm.fit import GmmFit
from ...models.lta.fit import LtaFit
from ...models.lta.measurement import MAX_CATEGORIES, MAX_INDICATORS
from ...models.mixture.model import Mixture
from ...models.mixture.parameters import DERIVED, POSITIVE, PROBABILITIES
from ...models.options import MAX_CLASSES, GmmOptions, LtaOptions
from ...models.options.base import Column, Columns
from ..options import keywords, table_of
from ..tables import suggest
from . import names
from .base import Population
from .covariates import Rule
from .persons import CENSUS
from .sample import Sample

TIME = "time"  # the column of everyone's own times
TEMPLATE = 200  # persons, where no covariate needs a census
MAX_WAVES, MAX_TEMPLATE = 1000, 20_000_000
# A model's own draws are normal, and its effects are among its values.
FOR_TABLES = ("skew", "kurtosis", "score_icc", "oversample", "class_effects")
OF_ANALYSIS = ("categorical", "rounded", "keep_order", "solution")
Count = Annotated[int, Field(ge=1, le=MAX_CLASSES)]
Labels = Annotated[list[int] | list[float] | list[str], Field(min_length=1)]


class LtaShape(table_of(LtaOptions, omit=OF_ANALYSIS)):  # type: ignore[misc]
    """The options of `fit_lta`, and what its data would tell it."""

    classes: Count | Annotated[list[Count], Field(min_length=1)]  # or one for each wave
    waves: Annotated[int, Field(ge=1, le=MAX_WAVES)] | Labels = 1
    indicators: Annotated[int, Field(ge=1, le=MAX_INDICATORS)] | list[str]
    # So many for every indicator, coded from 1; or the values or labels of some.
    categories: Annotated[int, Field(ge=2, le=MAX_CATEGORIES)] | dict[str, Labels] | None = None


class GmmShape(table_of(GmmOptions, omit=OF_ANALYSIS)):  # type: ignore[misc]
    """The options of `fit_gmm`, and what its data would tell it."""

    classes: Count
    times: list[float] = Field(min_length=2, max_length=MAX_WAVES)
    waves: Labels | None = None
    start_sd: float = Field(default=0.0, ge=0)  # All of a person's times move together,
    time_sd: float = Field(default=0.0, ge=0)  # and each on its own.


class ByName(Population):
    estimator: ClassVar[Any]
    declared: ClassVar[Any]

    model: Any
    values: dict[str, float] = Field(default={})

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [*self.model_dump(exclude_defaults=True).keys() & FOR_TABLES]
        given += ["slopes"] * any(each.slopes for each in self.outcomes.values())
        if given:
            raise InputError(f"{min(given)} is not supported in a population that names a model.")
        waves, size = len(self.wave_labels), len(self.names)
        if len({*self.wave_labels}) + len({*self.names}) < waves + size:
            raise InputError("model names a wave or an indicator twice.")
        if waves * size * (CENSUS if self.covariates else TEMPLATE) > MAX_TEMPLATE:
            raise InputError("model has too many waves and indicators.")
        self.check_size(waves * (size + len(self.covariates)))
        self.check_attrition(waves)
        self.check_scale(size)
        self.check_missing(self.true_classes, waves, size)
        self.check_persons(self.true_classes, self.class_waves, ["wave", TIME, *self.names])
        _built(_Key.of(self))
        return self

    @property
    @abstractmethod
    def wave_labels(self) -> list[Any]: ...

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Those of the indicators."""

    @property
    def class_waves(self) -> int:
        return 1

    @property
    def acting(self) -> list[str]:
        return columns_in(self.model.model_dump())

    @property
    def true_classes(self) -> int:
        return int(np.max(self.model.classes))

    @property
    def discrete(self) -> dict[str, list[Any]]:
        """The values or labels of each categorical indicator, and some values of each count."""
        return {}

    def draw_times(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        return {}

    def stand_in(self, n: int, columns: dict[str, Any], rng: np.random.Generator) -> Sample:
        """Return data of the right form, with values that mean nothing."""
        y = rng.standard_normal((n, len(self.wave_labels), len(self.names)))
        labelled = {name: own for name, own in self.discrete.items() if isinstance(own[0], str)}
        for name, own in self.discrete.items():
            values = np.arange(len(own)) if name in labelled else own
            y[..., self.names.index(name)] = np.resize(values, n)[:, None]
        columns = columns | self.draw_times(n, rng)
        return Sample(y, np.zeros((n, 1), int), self.wave_labels, self.names, columns, labelled)

    def sample(self, rng: np.random.Generator) -> Sample:
        (model, theta), waves = _built(_Key.of(self)), len(self.wave_labels)
        sample = self.stand_in(self.n, self.draw_covariates(rng, waves), rng)
        model = model.on(sample.panel)
        # These are the two halves of `generate`, which the bootstrap calls.
        classes = model.prior.simulate(theta, self.clusters.alike(self.class_icc, rng)).classes
        y = model.emit(theta, classes, rng)
        scores, exact = y.copy(), np.isin(self.names, list(self.discrete))
        self.record(scores)
        y = np.where(exact, y, scores)
        self.leave(y)
        self.blank(y, np.broadcast_to(classes, y.shape[:2]), rng)
        columns = sample.columns | self.draw_outcomes(classes, sample.columns, rng)
        for name in sorted(filter(self.is_ruled, self.covariates)):
            columns[name] = self.draw_ruled(name, classes[:, 0], rng)
        return replace(sample, y=y, classes=classes, columns=columns)

    def true_values(self, options: Mapping[str, Any]) -> dict[str, float]:
        (model, theta), adjusted = _built(_Key.of(self)), options.get("distal_covariates", [])
        rows, values = model.parameters, model.reported(theta).round(10)
        kept = np.ones(len(rows), dtype=bool)
        if options.get("by_origin", False) != getattr(self.model, "by_origin", False):
            # Their names are the same, but they are against another class.
            kept = ~((rows["kind"] == "intercept") & rows.index.str.startswith("transition"))
        found = dict(zip(rows.index[kept], values[kept].tolist(), strict=True))
        chances = np.ones((1, self.class_waves, self.true_classes))
        return found | dict(self.outcome_values(chances, adjusted))


class LtaByName(ByName):
    estimator: ClassVar[Any] = LtaFit
    declared: ClassVar[Any] = LtaOptions

    model: LtaShape

    @property
    def wave_labels(self) -> list[Any]:
        waves = self.model.waves
        return list(range(1, waves + 1)) if isinstance(waves, int) else waves

    @property
    def class_waves(self) -> int:
        return len(self.wave_labels)

    @property
    def names(self) -> list[str]:
        given = self.model.indicators
        return [f"y{j + 1}" for j in range(given)] if isinstance(given, int) else given

    @property
    def _counts(self) -> list[Any]:
        given = self.model.counts or []
        if isinstance(given, list):
            return [dict(enumerate(self.names)).get(each, each) for each in given]
        return self.names if given is True else [given]

    @property
    def discrete(self) -> dict[str, list[Any]]:
        items = self.model.categories or {}
        if isinstance(items, int):
            items = {
                name: [*range(1, items + 1)] for name in self.names if name not in self._counts
            }
        for name in {*items, *self._counts} - {*self.names}:
            raise InputError(
                f"model names {name}, which is no indicator.", suggest(name, self.names)
            )
        return {name: [0, 1, 2] for name in self._counts} | items

    @property
    def data_options(self) -> dict[str, Any]:
        categorical = [name for name in self.discrete if name not in self._counts]
        return {"categorical": categorical, "counts": self._counts}


class GmmByName(ByName):
    estimator: ClassVar[Any] = GmmFit
    declared: ClassVar[Any] = GmmOptions

    model: GmmShape
    where: list[dict[str, Rule]] = Field(default=[])  # the covariates of each class, for trees
    improper: bool = False  # Only the scores' covariance need be positive definite, as in a fit.

    @model_validator(mode="after")
    def _check_curves(self) -> Self:
        model, theta = _built(_Key.of(self))
        faults = [] if self.improper else GmmFit(model, theta, None).improper  # type: ignore[arg-type]
        if faults or np.linalg.eigvalsh(model.normals(theta).covariances).min() <= 0:
            raise InputError(f"values are impossible: {(faults or ['a variance is negative'])[0]}.")
        if len(self.where) not in (0, self.true_classes):
            raise InputError(f"where must hold {self.true_classes} tables, one for each class.")
        for k, where in enumerate(self.where):
            self.check_rules(f"where[{k}]", where)
        return self

    def rules(self, name: str) -> list[Rule]:
        return [each.get(name, Rule()) for each in self.where]

    @property
    def wave_labels(self) -> list[Any]:
        waves = self.model.waves or [*range(len(self.model.times))]
        if len(waves) != len(self.model.times):
            raise InputError("model.waves must hold a label for each of model.times.")
        return waves

    @property
    def names(self) -> list[str]:
        return ["y"]

    @property
    def basis(self) -> str:
        return self.model.basis

    @property
    def data_options(self) -> dict[str, Any]:
        return {"times": TIME if self.model.start_sd or self.model.time_sd else self.model.times}

    def draw_times(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        if not (self.model.start_sd or self.model.time_sd):
            return {}
        own = rng.normal(self.model.times, self.model.time_sd, (n, len(self.model.times)))
        return {TIME: own + rng.normal(0, self.model.start_sd, (n, 1))}


@dataclass(frozen=True)
class _Key:
    """A population, which equals any with the same model, values and covariates."""

    population: ByName = field(compare=False)
    text: str

    @classmethod
    def of(cls, population: ByName) -> Self:
        keys = {"model", "values", "covariates", "covariate_correlation"}
        return cls(population, population.model_dump_json(include=keys))


@lru_cache(64)
def _built(key: _Key) -> tuple[Mixture, Floats]:
    """Return the model, on a census of the covariates, and the theta that has the values."""
    population = key.population
    census, shape = population.take_census(len(population.wave_labels)), population.model
    template = population.stand_in(CENSUS if census else TEMPLATE, census, np.random.default_rng(0))
    options = keywords(shape, population.declared, population.names) | population.data_options
    try:
        one = population.estimator.prepare(
            template.panel, [shape.classes], options | {"rounded": False}
        )
        model = one.with_classes(shape.classes)
    except FitError as error:
        raise InputError(f"The model cannot be fitted. {error.cause}") from None
    values = _completed(model, population.values)
    theta = model.working(values)
    found = pd.Series(model.reported(theta), model.parameters.index)[values.index]
    for name in values.index[~np.isclose(found, values, rtol=1e-6, atol=2e-6)][:1]:
        raise InputError(
            f"values gives {name} as {values[name]:g}, but the model makes it {found[name]:g}.",
            "Probabilities must sum to 1, and the values must obey any constraints.",
        )
    return model, theta


def columns_in(options: Mapping[str, Any]) -> list[str]:
    """Name the columns that a model's options use, alone or in interactions."""
    keys = (f.name for f in fields(LtaOptions) + fields(GmmOptions) if f.type in (Column, Columns))
    terms = (term for key in keys for term in np.atleast_1d(options.get(key) or []))
    return sorted({part for term in terms for part in str(term).split(":")})


def free_rows(model: Mixture) -> pd.DataFrame:
    """Return the parameters that define a model, and the `set` that each probability is in."""
    rows = model.parameters
    rows = rows[(rows["slot"] != DERIVED) | (rows["kind"] == "growth")]
    sets = pd.Series(np.searchsorted(model.bounds, rows["slot"], "right"), rows.index)
    is_share = rows["kind"].isin(PROBABILITIES)
    # Where covariates act, the intercepts stand in for the probabilities.
    tilted = is_share & sets.isin(sets[rows["kind"] == "intercept"])
    return rows.assign(set=sets.where(is_share))[~tilted]


def _completed(model: Mixture, given: dict[str, float]) -> pd.Series:
    """Add what the model fixes, and the one probability of a set that follows from the others."""
    rows = free_rows(model)
    values = pd.Series(names.spread(given, list(rows.index)), rows.index, float)
    values = values.fillna(pd.Series(getattr(model.options, "fixed", None) or {}, dtype=float))
    zero = model.constraints.zero[rows["slot"]] & ~rows["kind"].isin(["intercept", "growth"])
    values[values.isna() & zero] = 0
    for _, own in values.groupby(rows["set"]):
        if own.isna().sum() == 1:
            values[own.index] = own.fillna(round(1 - own.sum(), 12))
    if len(lacking := values.index[values.isna()]):
        more = f", and {len(lacking) - 8} more" * (len(lacking) > 8)
        raise InputError(f"values lacks {', '.join(map(repr, lacking[:8]))}{more}.")
    kinds = rows["kind"]
    wrong = (kinds.isin(PROBABILITIES) & ~values.between(0, 1)) | (
        kinds.isin(POSITIVE) & (values <= 0)
    )
    for name in values.index[wrong][:1]:
        raise InputError(f"values makes {name} {values[name]:g}, which it cannot be.")
    return values
