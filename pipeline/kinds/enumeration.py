"""The enumeration study: which rule finds the number of classes, over random populations?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from ...conditions.populations.clusters import Clusters
from ...conditions.populations.random import RandomPopulation, Sample
from ...errors import InputError
from ...models.selection.compare import ESTIMATORS
from ...models.selection.evidence import Evidence
from ..kind import Kind, Variable
from .choice import BY_CANDIDATE, CHOICE, MixtureAnalysis, compare_candidates

FEWEST_STARTS = 24
SHORTEST = 32  # persons; fewer cost as much
DRAWN = (
    "n",
    "waves",
    "indicators",
    "separation",
    "skew",
    "correlation",
    "missing",
    "items",
    "covariances",
)
EVIDENCE = {
    "observations": "Person-waves with a value; persons, in a growth mixture",
    "nearest": "Distance between the two most similar classes, in SDs",
    "tightest": "Log ratio of the classes' usual SD to the lowest",
    "scores": "Normal variables in an observation",
    "items": "Categorical variables in an observation",
    "tied": "Share of the scores that are tied",
}
VARIABLES = {
    **CHOICE,
    "true_classes": replace(CHOICE["true_classes"], per_condition=False),
    "probability": Variable("The rule's probability for the number that it suggested", mean=True),
    **{f"drawn_{name}": Variable(f"This replication's {name}") for name in DRAWN},
    **{f"fit_{name}": Variable(meaning, BY_CANDIDATE) for name, meaning in EVIDENCE.items()},
}


class EnumerationAnalysis(MixtureAnalysis):
    """The candidates run from one class to `beyond` more than the truth, unless they are listed."""

    classes: list[int] = Field(default=[])
    beyond: int = Field(default=2, ge=1)
    budget: int | None = Field(default=None, ge=1)  # starts x person-waves, at most
    cluster: bool = True  # whether the tests and the rule are told of the population's clusters
    random_intercept: bool = False

    def candidates(self, true: int) -> list[int]:
        return sorted(set(self.classes)) or list(range(1, true + self.beyond + 1))


def analyse(
    data: Sample,
    population: RandomPopulation,
    analysis: EnumerationAnalysis,
    rng: np.random.Generator,
) -> dict[str, Any]:
    y, setting = data
    own: dict[str, Any] = {"classes": analysis.candidates(setting.profiles)}
    if analysis.budget:
        size = max(setting.n, SHORTEST) * setting.waves
        own["starts"] = min(analysis.starts, max(FEWEST_STARTS, analysis.budget // size))
        own["finals"] = max(FEWEST_STARTS // 4, analysis.effort.finals_for(own["starts"]))
    estimator, analysis_here = ESTIMATORS[setting.model], analysis.model_copy(update=own)
    options = setting.options | ({"random_intercept": True} if analysis.random_intercept else {})
    if analysis.cluster and setting.cluster_size > 1:
        options["cluster"] = Clusters(setting.n, setting.cluster_size).codes
    result, fits = compare_candidates(estimator, y, options, analysis_here, rng, setting.profiles)
    evidence = {k: Evidence.of(fit)._asdict() for k, fit in fits.items()}
    for name in EVIDENCE:
        result[f"fit_{name}"] = [evidence[k][name] if k in fits else np.nan for k in own["classes"]]
    row = analysis.fit_index.index("suggested")
    if (suggested := result["selected"][row]) > 0:
        result["probability"] = np.exp(-result["criterion"][row, own["classes"].index(suggested)])
    # The cube has room for the candidates of the largest population.
    unused = len(analysis.candidates(population.most("profiles"))) - len(own["classes"])
    for name, variable in VARIABLES.items():
        if "n_classes" in variable.dims:
            widths = [(0, 0)] * (len(variable.dims) - 1) + [(0, unused)]
            values = np.asarray(result[name], variable.dtype)
            result[name] = np.pad(values, widths, constant_values=variable.fill)
    drawn = setting.model_dump(include=set(DRAWN))
    return result | {f"drawn_{k}": v for k, v in drawn.items()} | {"true_classes": setting.profiles}


def labels(population: RandomPopulation, analysis: EnumerationAnalysis) -> dict[str, Any]:
    if analysis.random_intercept and (
        population.least("model") == "gmm" or population.least("waves") < 2
    ):
        raise InputError("analysis.random_intercept needs the model lta, and two or more waves.")
    return analysis.labels | {"n_classes": analysis.candidates(population.most("profiles"))}


def table(data: Sample) -> pd.DataFrame:
    """Give one row to each person and wave."""
    person, wave = np.indices(data.y.shape[:2]).reshape(2, -1) + 1
    scores = {f"y{j + 1}": data.y[..., j].ravel() for j in range(data.y.shape[2])}
    return pd.DataFrame({"id": person, "wave": wave, **scores})


KIND = Kind(
    "enumeration",
    RandomPopulation.draw,
    analyse,
    VARIABLES,
    population=RandomPopulation,
    analysis=EnumerationAnalysis,
    labels=labels,
    table=table,
)
