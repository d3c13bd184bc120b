"""The latent transition study: which number of profiles does each fit index choose?"""

from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from ...conditions.lta import LtaPopulation
from ...conditions.tables import Table
from ...kernels.jit import Floats, Ints
from ...models.indices import INDICES
from ...models.lta import fit_lta
from ..choice import CHOICE, Candidates, compare_candidates
from ..kind import Kind, Variable

Data = tuple[Floats, Ints]  # scores (person, wave, indicator) and true classes (person, wave)


class LtaAnalysis(Table):
    """The candidates and the waves to analyse; the other keys are options of `fit_lta`."""

    classes: Candidates
    waves: int | None = Field(default=None, ge=1)
    variances: Literal["class", "equal", "wave"] = "class"
    covariances: bool = False
    transitions: Literal["free", "stationary"] = "free"
    invariant: bool = True
    starts: int = Field(default=400, ge=1)
    finals: int = Field(default=100, ge=1)


def analyse(
    data: Data, population: LtaPopulation, analysis: LtaAnalysis, rng: np.random.Generator
) -> dict[str, Any]:
    y = data[0][:, : analysis.waves]
    options = analysis.model_dump(exclude={"classes", "waves"})

    def fit(n_classes: int, seed: list[int]) -> Any:
        return fit_lta(y, n_classes, seed=seed, threads=1, **options)

    return compare_candidates(fit, analysis.classes, rng)[0]


def labels(population: LtaPopulation, analysis: LtaAnalysis) -> dict[str, Any]:
    if (analysis.waves or 0) > population.waves:
        raise ValueError(
            f"analysis.waves is {analysis.waves}, but the population has {population.waves}."
        )
    return {
        "fit_index": INDICES,
        "n_classes": analysis.classes,
        "profile": range(1, len(population.means) + 1),
        "indicator": range(1, len(population.means[0]) + 1),
    }


def truth(population: LtaPopulation, analysis: LtaAnalysis) -> dict[str, Any]:
    return {"true_classes": len(population.means), "true_sd": population.sds}


def table(data: Data) -> pd.DataFrame:
    """Give one row to each person and wave."""
    y, paths = data
    person, wave = np.indices(paths.shape).reshape(2, -1) + 1
    scores = {f"y{j + 1}": y[..., j].ravel() for j in range(y.shape[2])}
    return pd.DataFrame({"id": person, "wave": wave, **scores, "true_class": paths.ravel() + 1})


TRUE_SD = Variable("SD in the population", ("profile", "indicator"), per_condition=True)
KIND = Kind(
    "lta",
    LtaPopulation.draw,
    analyse,
    CHOICE | {"true_sd": TRUE_SD},
    population=LtaPopulation,
    analysis=LtaAnalysis,
    labels=labels,
    truth=truth,
    table=table,
)
