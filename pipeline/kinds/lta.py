"""The latent transition study: which number of profiles does each fit index choose?"""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from ...conditions.populations.lta import LtaPopulation
from ...errors import FitError, InputError
from ...kernels.arrays import Floats, Ints
from ...models.lta.fit import LtaFit
from ...models.options import LtaOptions
from ..kind import Kind, Variable
from .choice import CHOICE, MixtureAnalysis, compare_candidates
from .lta_recovery import RECOVERY, recover, true_parameters
from .options import keywords, table_of

TRIAL_PERSONS = 500
Data = tuple[Floats, Ints]  # scores (person, wave, indicator) and true classes (person, wave)


class LtaAnalysis(table_of(LtaOptions, MixtureAnalysis, omit=("categorical",))):  # type: ignore[misc]
    """The waves to analyse; the other keys are options of `fit_lta`."""

    waves: int | None = Field(default=None, ge=1)
    categorical: bool = True  # If false, items and cut scores are fitted as continuous.


def analyse(
    data: Data, population: LtaPopulation, analysis: LtaAnalysis, rng: np.random.Generator
) -> dict[str, Any]:
    y, paths = data[0][:, : analysis.waves], data[1][:, : analysis.waves]
    result, fits = compare_candidates(LtaFit, y, _options(population, analysis), analysis, rng)
    # Where profiles coincide or are empty, no fit has the population's parameters.
    distinct = population.count_classes(y.shape[1]) == population.n_profiles
    right = fits.get(population.n_profiles) if distinct else None
    return result | (recover(right, y, paths, population) if right else {})


def _options(population: LtaPopulation, analysis: LtaAnalysis) -> dict[str, Any]:
    items = range(population.n_continuous, population.n_scores + len(population.items))
    return keywords(analysis, LtaOptions) | {"categorical": items if analysis.categorical else ()}


def _check_answerable(population: LtaPopulation, analysis: LtaAnalysis, true: int) -> None:
    """Refuse categorical indicators that form too few patterns for the true model."""
    if population.n_continuous or true not in analysis.classes:
        return
    y = population.model_copy(update={"n": TRIAL_PERSONS}).draw(np.random.default_rng(0))[0]
    try:
        LtaFit.specify(y[:, : analysis.waves], **_options(population, analysis)).with_classes(true)
    except FitError as error:
        raise InputError(f"The true model cannot be fitted. {error.cause}") from None


def labels(population: LtaPopulation, analysis: LtaAnalysis) -> dict[str, Any]:
    if (analysis.waves or 0) > population.waves:
        raise InputError(
            f"analysis.waves is {analysis.waves}, but the population has {population.waves}."
        )
    waves = range(1, (analysis.waves or population.waves) + 1)
    profiles = range(1, population.n_profiles + 1)
    return analysis.labels | {
        "wave": waves,
        "to_wave": waves[1:],
        **dict.fromkeys(("profile", "origin", "target"), profiles),
        "indicator": range(1, population.n_continuous + 1),
    }


def truth(population: LtaPopulation, analysis: LtaAnalysis) -> dict[str, Any]:
    waves = analysis.waves or population.waves
    parameters, true = true_parameters(population, waves), population.count_classes(waves)
    _check_answerable(population, analysis, true)
    return {
        "true_classes": true,
        "true_sd": np.sqrt(parameters["variance"][0]),
        **{f"true_{name}": values for name, values in parameters.items()},
    }


def table(data: Data) -> pd.DataFrame:
    """Give one row to each person and wave."""
    y, paths = data
    person, wave = np.indices(paths.shape).reshape(2, -1) + 1
    scores = {f"y{j + 1}": y[..., j].ravel() for j in range(y.shape[2])}
    return pd.DataFrame({"id": person, "wave": wave, **scores, "true_class": paths.ravel() + 1})


TRUE_SD = Variable(
    "SD in the population, at the first wave", ("profile", "indicator"), per_condition=True
)
KIND = Kind(
    "lta",
    LtaPopulation.draw,
    analyse,
    CHOICE | RECOVERY | {"true_sd": TRUE_SD},
    population=LtaPopulation,
    analysis=LtaAnalysis,
    labels=labels,
    truth=truth,
    table=table,
)
