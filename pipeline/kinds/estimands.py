"""What a study estimates: the parameters of its model, their names and their truths."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from ...conditions.options import keywords
from ...conditions.populations import names
from ...conditions.populations.base import Population
from ...conditions.populations.sample import CLUSTER, WEIGHT, Sample
from ...conditions.tables import Table, suggest
from ...errors import FitError, InputError, LimitError
from ...kernels.arrays import Floats
from ...models.mixture.fit import MixtureFit
from ...models.mixture.parameters import DERIVED, PROBABILITIES
from ...models.options.base import Options
from ..formula import Formula
from .choice import MixtureAnalysis

ON_CLASSES = ("initial_on", "classes_on")  # The options that `method` can move to a later step.
OF_FACTORS = re.compile(r"(mean|var|cov)\((intercept|slope)")
ON_TRANSITIONS = ("transitions_on", "by_origin")


@dataclass(frozen=True, eq=False)
class Estimands:
    names: list[str] = field(default_factory=list)
    probabilities: frozenset[str] = frozenset()
    formulas: dict[str, Formula] = field(default_factory=dict)
    fault: str = ""  # why the true model cannot be fitted


class Analysis(Table):
    """What the analyses of all built-in populations share. A kind adds its model's options."""

    declared: ClassVar[type[Options]]

    cluster: bool = True  # whether errors and tests allow for the population's clusters
    weights: bool = True  # whether oversampling is undone
    robust: bool = True  # sandwich standard errors, or those of the information

    @abstractmethod
    def find_estimands(self, population: Population) -> Estimands:
        """Ask the model itself, on a trial data set. That also checks the options before a run."""

    def given(self, population: Population, sample: Sample) -> dict[str, Any]:
        """Return the estimator's options."""
        options = population.data_options | keywords(self, self.declared, sample.indicators)
        if self.cluster and population.cluster_size > 1:
            options["cluster"] = CLUSTER
        if self.weights and population.oversample:
            options["weights"] = WEIGHT
        return options

    def truths(self, population: Population) -> dict[str, float]:
        """Return the population's values, by the names that they have in this analysis."""
        values = population.true_values(self.model_dump())
        if getattr(self, "basis", None) == getattr(population, "basis", None):
            return values
        # With another basis, growth factors have the same names and another meaning.
        return {name: value for name, value in values.items() if not OF_FACTORS.match(name)}


class Estimation(MixtureAnalysis, Analysis):
    """How a mixture's parameters are estimated."""

    estimator: ClassVar[type[MixtureFit[Any]]]

    method: Literal["one-step", "two-step", "three-step"] = "one-step"  # for predictors
    distal: list[str] = Field(default=[])
    distal_covariates: list[str] = Field(default=[])
    derived: dict[str, str] = Field(default={})  # formulas, by the names of their values

    def find_estimands(self, population: Population) -> Estimands:
        return _of_mixture(population, self)

    def split(self, options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Part the options of the fitted model from those that are left to a later step."""
        moved = () if self.method == "one-step" else ON_CLASSES + ON_TRANSITIONS
        later = {key: value for key, value in options.items() if key in moved}
        return {key: value for key, value in options.items() if key not in later}, later

    def analysed(self, sample: Sample) -> Sample:
        return sample

    def recoverable(self, population: Any) -> Any:
        """Return the true number of classes, if a fit with so many has the true parameters."""
        return population.true_classes


@dataclass(frozen=True)
class _Question:
    """A condition, which equals any that differs only in size."""

    population: Population = field(compare=False)
    analysis: Analysis = field(compare=False)
    text: str

    @classmethod
    def of(cls, population: Population, analysis: Analysis) -> Self:
        texts = population.model_dump_json(exclude={"n"}), analysis.model_dump_json()
        return cls(population, analysis, "".join(texts))


def draw(population: Population, rng: np.random.Generator) -> Sample:
    return population.sample(rng)


def estimands(population: Population, analysis: Analysis) -> Estimands:
    """Name what the analysis estimates with the true number of classes, if that is a candidate."""
    return _estimands(_Question.of(population, analysis))


def true_values(population: Population, analysis: Analysis) -> Floats:
    """Return each estimand's value; NaN where the population has none, or several."""
    return _true_values(_Question.of(population, analysis))


def before_rounding(parameters: pd.DataFrame) -> pd.Series:
    """Map the names of a study's estimands to those of a model's rows.

    A population describes its scores before they are rounded, as the latent rows do.
    """
    recorded = (parameters["slot"] == DERIVED) & parameters["kind"].isin(["mean", "variance"])
    own = parameters.index[~recorded]
    return pd.Series(own, own.str.removeprefix("latent "))


@lru_cache(1000)
def _true_values(question: _Question) -> Floats:
    if (found := _estimands(question)).fault:
        raise InputError(f"The true model cannot be fitted. {found.fault}")
    values = question.analysis.truths(question.population) if found.names else {}
    own = dict(zip(found.names, names.look_up(values, found.names), strict=True))
    own |= {name: formula(own) for name, formula in found.formulas.items()}
    return np.array(list(own.values()), float)


@lru_cache(1000)
def _estimands(question: _Question) -> Estimands:
    return question.analysis.find_estimands(question.population)


def _of_mixture(population: Population, analysis: Estimation) -> Estimands:
    sample = analysis.analysed(population.trial())
    options = analysis.given(population, sample)
    _check_steps(population, analysis, analysis.split(options)[1])
    one, models = analysis.estimator.prepare(sample.panel, analysis.class_counts, options), {}
    for count in analysis.class_counts:
        try:
            models[int(np.max(count))] = one.with_classes(count)
        except (FitError, LimitError) as error:
            if np.max(count) == analysis.recoverable(population):
                return Estimands(fault=error.cause)
    if (true := analysis.recoverable(population)) not in models:
        return Estimands()
    parameters = models[true].parameters
    rows = before_rounding(parameters)
    formulas = {name: Formula(text, list(rows.index)) for name, text in analysis.derived.items()}
    listed = [*rows.index, *_of_outcomes(analysis, true)]
    if taken := formulas.keys() & {*listed}:
        raise InputError(f"analysis.derived names {min(taken)}, which is a parameter already.")
    probabilities = rows.index[parameters["kind"][rows].isin(PROBABILITIES)]
    return Estimands([*listed, *formulas], frozenset(probabilities), formulas)


def _of_outcomes(analysis: Estimation, true: int) -> Iterator[str]:
    classes = range(1, true + 1)
    for name in dict.fromkeys(analysis.distal) if true > 1 else ():
        yield from (names.outcome_mean(name, k) for k in classes)
        yield from (names.outcome_difference(name, *pair) for pair in combinations(classes, 2))
        yield from (names.outcome_slope(name, x) for x in dict.fromkeys(analysis.distal_covariates))


def _check_steps(population: Population, analysis: Estimation, later: dict[str, Any]) -> None:
    for name in analysis.distal:
        if name not in population.outcomes:
            hint = suggest(name, population.outcomes) if population.outcomes else ""
            raise InputError(f"analysis.distal names {name}, which is no outcome.", hint)
    population.check_effects(
        "analysis.distal_covariates", dict.fromkeys(analysis.distal_covariates)
    )
    if analysis.distal_covariates and not analysis.distal:
        raise InputError("analysis.distal_covariates needs analysis.distal.")
    if analysis.method == "one-step":
        return
    first = [name for key in ON_CLASSES for name in np.atleast_1d(later.get(key, []))]
    if not first or not {*np.atleast_1d(later.get("transitions_on", []))} <= {*first}:
        raise InputError(
            f"analysis.method is {analysis.method}, which needs predictors of the first class. "
            "Those of the transitions must be among them."
        )
