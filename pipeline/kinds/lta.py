"""The latent transition study: how many profiles are chosen, and how well are they estimated?"""

from contextlib import suppress
from functools import partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from ...conditions.options import table_of
from ...conditions.populations.base import Population
from ...conditions.populations.lta import LtaPopulation
from ...conditions.populations.sample import Sample
from ...errors import InputError
from ...models.lta.fit import LtaFit
from ...models.options import LtaOptions
from ..kind import Kind, Variable
from .choice import CHOICE, compare_candidates
from .estimands import Estimation, draw, estimands, true_values
from .lta_recovery import ARRAYS, arrays, true_arrays
from .matching import matched, relabelled
from .parameters import PARAMETERS, recover, tabulate

ACCURACY = Variable(
    "Share of observed person-waves whose most likely profile is the true one", mean=True
)


class LtaAnalysis(table_of(LtaOptions, Estimation, omit=("categorical",))):  # type: ignore[misc]
    """The waves to analyse; the other keys are options of `fit_lta`."""

    estimator: ClassVar[Any] = LtaFit
    declared: ClassVar[Any] = LtaOptions

    waves: int | None = Field(default=None, ge=1)
    categorical: bool = True  # If false, items and cut scores are fitted as continuous.

    # In place of `classes`: candidates whose waves differ in number, each known by its largest.
    classes_by_wave: list[Annotated[list[int], Field(min_length=1)]] = Field(default=[])

    @model_validator(mode="before")
    @classmethod
    def _number_candidates(cls, given: Any) -> Any:
        with suppress(KeyError, TypeError, ValueError):  # The field's own check words any fault.
            return {"classes": list(map(max, given["classes_by_wave"]))} | given
        return given

    @model_validator(mode="after")
    def _check_candidates(self) -> Self:
        if self.classes_by_wave and sorted(map(max, self.classes_by_wave)) != self.classes:
            raise InputError(
                "classes_by_wave replaces classes, and its largest numbers must differ."
            )
        return self

    @property
    def class_counts(self) -> list[Any]:
        return sorted(self.classes_by_wave, key=max) or self.classes

    def given(self, population: Population, sample: Sample) -> dict[str, Any]:
        options = super().given(population, sample)
        if self.classes_by_wave and "invariant" in self.model_fields_set:
            options.setdefault("invariant", self.invariant)  # It is refused even at its default.
        return options if self.categorical else options | {"categorical": ()}

    def analysed(self, sample: Sample) -> Sample:
        if (self.waves or 0) > len(sample.waves):
            raise InputError(
                f"analysis.waves is {self.waves}, but the population has {len(sample.waves)}."
            )
        return sample.first(self.waves)

    def true_classes(self, population: Any) -> int:
        if isinstance(population, LtaPopulation):
            return population.count_classes(self.waves or population.waves)
        return int(np.max(np.atleast_1d(population.model.classes)[: self.waves]))

    def recoverable(self, population: Any) -> Any:
        """Where profiles coincide or are empty, no fit has the population's parameters."""
        tabled = isinstance(population, LtaPopulation)
        sizes = np.atleast_1d(population.n_profiles if tabled else population.model.classes)
        true = self.true_classes(population)
        for count in self.class_counts:
            if np.all(count == sizes[: self.waves]) and np.max(count) == true:
                return true
        return None


def analyse(
    data: Sample, population: Population, analysis: LtaAnalysis, rng: np.random.Generator
) -> dict[str, Any]:
    data = analysis.analysed(data)
    options, later = analysis.split(analysis.given(population, data))
    true = analysis.true_classes(population)
    relabel = partial(relabelled, sample=data, population=population, analysis=analysis)
    result, fits = compare_candidates(LtaFit, data.panel, options, analysis, rng, true, relabel)
    if (right := fits.get(analysis.recoverable(population))) is None:
        return result
    right, result["classification_accuracy"] = matched(right, data, population, analysis)
    table = tabulate(right, analysis.robust)
    recovered, failure = recover(right, table, population, analysis, later)
    result["failure"] = f"{result['failure']} {failure}".strip()
    if isinstance(population, LtaPopulation):
        truths = true_arrays(population, len(data.waves))
        result |= arrays(right.model.parameters, table, truths, analysis.alpha)
    return result | recovered


def labels(population: Population, analysis: LtaAnalysis) -> dict[str, Any]:
    found = analysis.labels | {"estimand": estimands(population, analysis).names}
    if not isinstance(population, LtaPopulation):
        return found
    waves = range(1, (analysis.waves or population.waves) + 1)
    return found | {
        "wave": waves,
        "to_wave": waves[1:],
        **dict.fromkeys(("profile", "origin", "target"), range(1, population.n_profiles + 1)),
        "indicator": range(1, population.n_continuous + 1),
    }


def truth(population: Population, analysis: LtaAnalysis) -> dict[str, Any]:
    found: dict[str, Any] = {"true_classes": analysis.true_classes(population)}
    found["true_value"] = true_values(population, analysis)
    if isinstance(population, LtaPopulation):
        truths = true_arrays(population, analysis.waves or population.waves)
        found |= {f"true_{name}": values for name, values in truths.items()}
        found["true_sd"] = np.sqrt(truths["variance"][0])
    return found


KIND = Kind(
    "lta",
    draw,
    analyse,
    CHOICE | {"classification_accuracy": ACCURACY} | PARAMETERS | ARRAYS,
    population=LtaPopulation,
    analysis=LtaAnalysis,
    labels=labels,
    truth=truth,
    table=Sample.long_table,
)
