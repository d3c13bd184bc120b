"""The growth mixture study: are the subgroups found without the covariates' help?"""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from ...conditions.options import table_of
from ...conditions.populations.base import Population
from ...conditions.populations.growth import GrowthPopulation
from ...conditions.populations.sample import Sample
from ...models.gmm.fit import GmmFit
from ...models.options import GmmOptions
from ..kind import Kind, Variable
from .choice import CHOICE, compare_candidates, decide
from .curves import CURVES, by_subgroup, curve_labels, curve_truths, merged
from .estimands import Estimation, draw, estimands
from .matching import matched, relabelled
from .parameters import PARAMETERS, recover, tabulate
from .recovery import CLASSIFICATION, classification, confusion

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


def analyse(
    data: Sample, population: Population, analysis: GmmAnalysis, rng: np.random.Generator
) -> dict[str, Any]:
    data = merged(data, population)
    options, later = analysis.split(analysis.given(population, data))
    true = population.true_classes
    relabel = partial(relabelled, sample=data, population=population, analysis=analysis)
    result, fits = compare_candidates(GmmFit, data.panel, options, analysis, rng, true, relabel)
    if true in fits:
        right = matched(fits[true], data, population, analysis)[0]
        table = tabulate(right, analysis.robust)
        recovered, failure = recover(right, table, population, analysis, later)
        result |= recovered | {"failure": f"{result['failure']} {failure}".strip()}
    classes, selected = np.array(analysis.classes), result["selected"]
    mixtures = {k: fit for k, fit in fits.items() if k > 1}
    _, without_one = decide(mixtures, result["p_value"], analysis)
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
    outcomes = {k: _recovery(fits[k], data, population, analysis) for k in set(selected) - {-1}}
    if outcomes:
        some = next(iter(outcomes.values()))
        outcomes[-1] = {name: np.full(np.shape(value), np.nan) for name, value in some.items()}
        result |= {name: [outcomes[k][name] for k in selected] for name in some}
    return result


def _recovery(
    fit: GmmFit, data: Sample, population: Population, analysis: GmmAnalysis
) -> dict[str, Any]:
    true = data.classes[fit.model.panel.persons, 0]
    counts = confusion(true, fit.classes.to_numpy() - 1, (population.true_classes, fit.n_classes))
    curves = fit.model.curve.names, fit.curves
    return classification(counts) | by_subgroup(*curves, counts, population, analysis)


def labels(population: Population, analysis: GmmAnalysis) -> dict[str, Any]:
    return (
        analysis.labels
        | curve_labels(population, analysis)
        | {"estimand": estimands(population, analysis).names}
        | {"rank": range(1, max(analysis.classes) + 1)}
    )


KIND = Kind(
    "gmm",
    draw,
    analyse,
    VARIABLES,
    population=GrowthPopulation,
    analysis=GmmAnalysis,
    labels=labels,
    truth=curve_truths,
    table=Sample.wide_table,
)
