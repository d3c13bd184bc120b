"""The growth mixture study: are the subgroups found without the covariates' help?"""

import re
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ...conditions.options import keywords, table_of
from ...conditions.populations.base import Population
from ...conditions.populations.growth import GrowthPopulation
from ...conditions.populations.sample import Sample
from ...errors import InputError
from ...models.gmm.fit import GmmFit
from ...models.growth.curve import parameter_names
from ...models.options import GmmOptions
from ..kind import Kind, Variable
from .choice import CHOICE, compare_candidates, decide
from .estimands import Estimation, estimands, true_values
from .matching import matched
from .parameters import PARAMETERS, recover, tabulate
from .recovery import CLASSIFICATION, CURVES, classification, confusion, match_labels

VARIABLES = {
    **CHOICE,
    **CLASSIFICATION,
    "chosen": Variable(
        "1 for the candidate that the index chose", ("fit_index", "n_classes"), "int8", mean=True
    ),
    "selected_without_one": Variable(
        "The choice if one class is no candidate", ("fit_index",), "int32", mean=True
    ),
    "chosen_without_one": Variable(
        "1 for the candidate chosen if one class is none",
        ("fit_index", "n_classes"),
        "int8",
        mean=True,
    ),
    "class_share": Variable(
        "Estimated share of each class, largest first", ("n_classes", "rank"), mean=True
    ),
    "improper": Variable(
        "1 if the fit has a negative variance or the like", ("n_classes",), "int8", mean=True
    ),
    **CURVES,
    **PARAMETERS,
}


class GmmAnalysis(table_of(GmmOptions, Estimation)):  # type: ignore[misc]
    """Options of `fit_gmm`."""

    estimator: ClassVar[Any] = GmmFit
    declared: ClassVar[Any] = GmmOptions

    def truths(self, population: Any) -> dict[str, float]:
        """With another basis, the factors have the same names and another meaning."""
        values = super().truths(population)
        if self.basis == population.basis:
            return values
        factors = re.compile(r"(mean|var|cov)\((intercept|slope)")
        return {name: value for name, value in values.items() if not factors.match(name)}


def generate(population: Population, rng: np.random.Generator) -> Sample:
    return population.sample(rng)


def analyse(
    data: Sample, population: Population, analysis: GmmAnalysis, rng: np.random.Generator
) -> dict[str, Any]:
    if isinstance(population, GrowthPopulation):
        data = replace(data, classes=population.classes[data.classes])  # Alike subgroups are one.
    options, later = analysis.split(analysis.given(population, data))
    true = population.true_classes
    result, fits = compare_candidates(GmmFit, data.panel, options, analysis, rng, true)
    if true in fits:
        right = matched(fits[true], data, population, analysis)[0]
        table = tabulate(right, analysis.robust)
        recovered, failure = recover(right, table, population, analysis, later)
        result |= recovered | {"failure": f"{result['failure']} {failure}".strip()}
    classes, selected = np.array(analysis.classes), result["selected"]
    without_one = decide({k: fit for k, fit in fits.items() if k > 1}, result["p_value"], analysis)[
        1
    ]
    shares = np.full((len(classes), classes.max()), np.nan)
    for k, each in fits.items():
        shares[classes == k, :k] = np.sort(each.proportions.to_numpy())[::-1]
    result |= {
        "chosen": selected[:, None] == classes,
        "selected_without_one": without_one,
        "chosen_without_one": without_one[:, None] == classes,
        "class_share": shares,
        "improper": [int(bool(fits[k].improper)) if k in fits else -1 for k in classes],
    }
    if outcomes := {
        k: _recovery(fits[k], data, population, analysis) for k in set(selected) - {-1}
    }:
        some = next(iter(outcomes.values()))
        outcomes[-1] = {name: np.full(np.shape(value), np.nan) for name, value in some.items()}
        result |= {name: [outcomes[k][name] for k in selected] for name in some}
    return result


def _recovery(
    fit: GmmFit, data: Sample, population: Population, analysis: GmmAnalysis
) -> dict[str, Any]:
    true = data.classes[fit.model.panel.persons, 0]
    counts = confusion(true, fit.classes.to_numpy() - 1, (population.true_classes, fit.n_classes))
    if not (names := _curve_parameters(population, analysis)):
        return classification(counts)
    assert isinstance(population, GrowthPopulation)
    estimate = np.full((len(population.subgroups), len(names)), np.nan)
    if fit.n_classes == population.true_classes:
        curves = pd.DataFrame(fit.curves, columns=fit.model.curve.names).reindex(columns=names)
        estimate = curves.to_numpy()[match_labels(counts)[population.classes]]
    return {"estimate": estimate, **classification(counts)}


def _curve_parameters(population: Population, analysis: GmmAnalysis) -> list[str]:
    """Name those that are stored by subgroup, for each index's choice: a polynomial's."""
    if not isinstance(population, GrowthPopulation) or analysis.basis == "latent" or analysis.knots:
        return []
    needed = analysis.degree + (1 if analysis.factor_covariance == "none" else 2)
    if len(population.times) < needed and not keywords(analysis, GmmOptions).keys() & {
        "random",
        "fixed",
    }:
        raise InputError(f"analysis.degree {analysis.degree} needs {needed} times.")
    return parameter_names(analysis.degree, analysis.residuals, range(len(population.times)))


def labels(population: Population, analysis: GmmAnalysis) -> dict[str, Any]:
    return analysis.labels | {
        "parameter": _curve_parameters(population, analysis),
        "subgroup": range(1, len(getattr(population, "subgroups", ())) + 1),
        "estimand": estimands(population, analysis).names,
        "rank": range(1, max(analysis.classes) + 1),
    }


def truth(population: Population, analysis: GmmAnalysis) -> dict[str, Any]:
    found: dict[str, Any] = {"true_classes": population.true_classes, "true_skew": 0.0}
    if isinstance(population, GrowthPopulation):
        found["true_parameter"] = population.parameters(_curve_parameters(population, analysis))
        found["true_skew"] = population.outcome_skew
    return found | {"true_value": true_values(population, analysis)}


KIND = Kind(
    "gmm",
    generate,
    analyse,
    VARIABLES,
    population=GrowthPopulation,
    analysis=GmmAnalysis,
    labels=labels,
    truth=truth,
    table=Sample.wide_table,
)
