"""The latent transition study: how many profiles are chosen, and how well are they estimated?"""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from ...conditions.populations.lta import LtaPopulation
from ...conditions.populations.sample import Sample
from ...errors import InputError
from ...models.lta.fit import LtaFit
from ...models.options import LtaOptions
from ..kind import Kind, Variable
from .choice import CHOICE, compare_candidates
from .estimands import Estimation, estimands, true_values
from .lta_recovery import ARRAYS, arrays, true_arrays
from .options import table_of
from .parameters import PARAMETERS, matched, recover, tabulate

ACCURACY = Variable(
    "Share of observed person-waves whose most likely profile is the true one", mean=True
)


class LtaAnalysis(table_of(LtaOptions, Estimation, omit=("categorical",))):  # type: ignore[misc]
    """The waves to analyse; the other keys are options of `fit_lta`."""

    estimator: ClassVar[Any] = LtaFit
    declared: ClassVar[Any] = LtaOptions

    waves: int | None = Field(default=None, ge=1)
    categorical: bool = True  # If false, items and cut scores are fitted as continuous.

    def given(self, population: LtaPopulation, sample: Sample) -> dict[str, Any]:
        items = sample.indicators[population.n_continuous :] if self.categorical else ()
        return super().given(population, sample) | {"categorical": items}

    def analysed(self, sample: Sample) -> Sample:
        return sample.first(self.waves)

    def recoverable(self, population: LtaPopulation) -> Any:
        """Where profiles coincide or are empty, no fit has the population's parameters."""
        true = population.count_classes(self.waves or population.waves)
        return true if true == population.n_profiles else None


def generate(population: LtaPopulation, rng: np.random.Generator) -> Sample:
    return population.sample(rng)


def analyse(
    data: Sample, population: LtaPopulation, analysis: LtaAnalysis, rng: np.random.Generator
) -> dict[str, Any]:
    data = analysis.analysed(data)
    options, later = analysis.split(analysis.given(population, data))
    true = population.count_classes(len(data.waves))
    result, fits = compare_candidates(LtaFit, data.panel, options, analysis, rng, true)
    if (right := fits.get(analysis.recoverable(population))) is None:
        return result
    right, result["classification_accuracy"] = matched(right, data)
    table = tabulate(right, analysis.robust)
    recovered, failure = recover(right, table, population, analysis, later)
    result["failure"] = f"{result['failure']} {failure}".strip()
    truths = true_arrays(population, len(data.waves))
    return result | recovered | arrays(right.model.parameters, table, truths, analysis.alpha)


def labels(population: LtaPopulation, analysis: LtaAnalysis) -> dict[str, Any]:
    if (analysis.waves or 0) > population.waves:
        raise InputError(
            f"analysis.waves is {analysis.waves}, but the population has {population.waves}."
        )
    waves = range(1, (analysis.waves or population.waves) + 1)
    profiles = range(1, population.n_profiles + 1)
    return analysis.labels | {
        "estimand": estimands(population, analysis).names,
        "wave": waves,
        "to_wave": waves[1:],
        **dict.fromkeys(("profile", "origin", "target"), profiles),
        "indicator": range(1, population.n_continuous + 1),
    }


def truth(population: LtaPopulation, analysis: LtaAnalysis) -> dict[str, Any]:
    waves = analysis.waves or population.waves
    truths = true_arrays(population, waves)
    return {
        "true_classes": population.count_classes(waves),
        "true_value": true_values(population, analysis),
        "true_sd": np.sqrt(truths["variance"][0]),
        **{f"true_{name}": values for name, values in truths.items()},
    }


KIND = Kind(
    "lta",
    generate,
    analyse,
    CHOICE | {"classification_accuracy": ACCURACY} | PARAMETERS | ARRAYS,
    population=LtaPopulation,
    analysis=LtaAnalysis,
    labels=labels,
    truth=truth,
    table=Sample.long_table,
)
