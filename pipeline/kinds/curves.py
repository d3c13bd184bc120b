"""What the studies of growth share: each subgroup's curve, as each index's choice estimates it."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...conditions.populations.base import Population
from ...conditions.populations.growth import GrowthPopulation
from ...conditions.populations.sample import Sample
from ...errors import InputError
from ...kernels.arrays import Ints
from ...models.growth.curve import parameter_names
from ..kind import Variable
from .estimands import true_values
from .recovery import match_labels

CURVES = {
    "true_skew": Variable("Skewness of the outcomes within a subgroup", per_condition=True),
    "estimate": Variable(
        "Estimate in the class or leaf matched to the subgroup, where their number is right",
        ("fit_index", "subgroup", "parameter"),
        truth="true_parameter",
    ),
    "true_parameter": Variable(
        "Value in the population", ("subgroup", "parameter"), per_condition=True
    ),
}


def merged(data: Sample, population: Population) -> Sample:
    """Subgroups that are alike in every parameter are one class."""
    if isinstance(population, GrowthPopulation):
        return replace(data, classes=population.classes[data.classes])
    return data


def curve_labels(population: Population, analysis: Any) -> dict[str, Any]:
    """These exist for a polynomial; `estimand` has the parameters of any curve."""
    if not isinstance(population, GrowthPopulation) or analysis.basis == "latent" or analysis.knots:
        return {}
    waves = range(len(population.times))
    varying = getattr(analysis, "factor_covariance", None) != "none"
    if len(waves) < (needed := analysis.degree + 1 + varying) and analysis.random is True:
        raise InputError(f"analysis.degree {analysis.degree} needs {needed} times.")
    return {
        "subgroup": range(1, len(population.subgroups) + 1),
        "parameter": parameter_names(analysis.degree, analysis.residuals, waves),
    }


def curve_truths(population: Any, analysis: Any) -> dict[str, Any]:
    found = {
        "true_classes": population.true_classes,
        "true_skew": population.outcome_skew if isinstance(population, GrowthPopulation) else 0.0,
        "true_value": true_values(population, analysis),
    }
    if names := curve_labels(population, analysis).get("parameter"):
        found["true_parameter"] = population.parameters(names)
    return found


def by_subgroup(
    names: list[str], curves: Any, counts: Ints, population: Any, analysis: Any
) -> dict[str, Any]:
    """Return `estimate`, from a fit's (class, name) curves and its confusion with the truth."""
    if not (wanted := curve_labels(population, analysis).get("parameter")):
        return {}
    estimate = np.full((len(population.subgroups), len(wanted)), np.nan)
    if counts.shape[0] == counts.shape[1]:
        rows = np.asarray(curves)[match_labels(counts)[population.classes]]
        own = dict(zip(names, rows.T, strict=True))
        for column, name in enumerate(wanted):
            if name in own:
                estimate[:, column] = own[name]
    return {"estimate": estimate}
