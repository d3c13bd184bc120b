"""Class means of later outcomes, by the BCH method."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, helmert

from ...cautions import Caution, warn
from ...errors import FitError, InputError, check_choice
from ...kernels.arrays import Bools, Floats
from ...panels.covariates import align_terms
from ...panels.persons import align
from ...panels.survey import Survey
from ..mixture.fit import MixtureFit
from ..sandwich import few_clusters
from ..terms import Terms, Variable
from .assignment import Assignment, Classifier
from .steps import Estimates, Listing, Step, check_step, deviations, survey_of


@dataclass(frozen=True, eq=False, repr=False)
class DistalFit(Step):
    """A categorical outcome has a row for each category, whose mean is its share."""

    wave: Any  # whose classes are compared; None if each person has one class
    n: int  # persons who are used for any outcome
    means: pd.DataFrame  # by (outcome, class)
    tests: pd.DataFrame  # by outcome: that all classes are alike
    pairwise: pd.DataFrame  # by (outcome, class, other_class): the first less the second
    slopes: pd.DataFrame | None  # by (outcome, term), if the means are adjusted for covariates
    terms: Terms | None  # of those covariates
    left_out: dict[str, int]  # the other persons, by the reason
    out_of_range: list[Any]  # outcomes

    @property
    def description(self) -> str:
        when = "" if self.wave is None else f" at wave {self.wave}"
        counts, n_classes = self.tests["n"], len(self.means.index.unique("class"))
        who = f"{self.n} persons"
        if (counts < self.n).any():
            who = "the persons who have each (" + ", ".join(f"{k}: {n}" for k, n in counts.items())
            who += ")"
        who += "".join(f"; {n} more {reason}" for reason, n in self.left_out.items() if n)
        return (
            f"Distal outcomes of the {n_classes} classes{when} by the BCH method, for "
            f"{who}. {self._unadjusted(self.terms)}{self._allowance}"
        )

    @property
    def flags(self) -> list[Caution]:
        texts = (
            f"A class mean of {name} is outside its range, which happens when a class is small or "
            "poorly separated."
            for name in self.out_of_range
        )
        flags = [Caution("out_of_range", text, serious=True) for text in texts]
        return flags + few_clusters(self.n_clusters)

    @property
    def tables(self) -> dict[str, Listing]:
        tests = (
            "Tests of equal means. These are Wald chi-squares, with the persons used and those who "
            "lack the outcome."
        )
        pairs = "Each class's mean less the other's. The p-values are not adjusted."
        adjusted = "" if self.slopes is None else ", at the mean of the covariates"
        tables = {
            "distal_means": Listing(f"The classes' means on the outcomes{adjusted}.", self.means),
            "distal_tests": Listing(tests, self.tests),
            "distal_differences": Listing(pairs, self.pairwise),
        }
        if self.slopes is not None:
            tables["distal_slopes"] = Listing("The covariates' slopes within classes.", self.slopes)
        return tables


def fit_distal(
    fit: MixtureFit,
    outcomes: Any,
    *,
    covariates: Any = None,
    wave: Any = None,
    cluster: Any = None,
    level: float = 0.95,
) -> DistalFit:
    """Estimate each class's mean of each outcome, with the classes held fixed.

    Args:
        fit: from `fit_lta` or `fit_gmm`.
        outcomes: the names of columns that were read with the panel, or a table with a row for each
            person. Each outcome uses the persons who have it.
        covariates: more of the same kind, to adjust the means for. Each has one slope for all
            classes. Persons who lack one are left out.
        wave: in a transition model, the wave whose classes are compared; by default the last.
            Persons with no values at that wave are left out.
        cluster: a label for each person, such as the school; by default the fit's. The fit's
            weights and strata always apply.
        level: of the intervals.

    Raises:
        FitError: if the classes are not identified, or one of them is never assigned.
    """
    survey = check_step(fit, cluster, level)
    table = align(outcomes, fit.model.panel, "outcomes")
    if table.shape[1] == 0:
        raise InputError("outcomes has no columns.")
    classifier = Classifier(fit)
    present: Any = classifier.observed.any(axis=2)
    n_classes = fit.n_classes
    if len(present) > 1:
        waves = fit.model.panel.waves.tolist()
        wave = waves[-1] if wave is None else wave
        check_choice("wave", wave, waves)
        present[np.arange(len(waves)) != waves.index(wave)] = False
        if (n_classes := int(fit.model.prior.sizes[waves.index(wave)])) == 1:
            raise InputError(f"Wave {wave} has one class, so there are no classes to compare.")
    elif wave is not None:
        raise InputError(f"wave is {wave!r}, but this fit has one class for each person.")

    seen = present.any(axis=0)
    if covariates is not None:
        covariates = align_terms(covariates, fit.model.panel, "covariates", varying=False)
        present &= covariates.notna().all(axis=1).to_numpy()
    coded = [_Outcome(name, each, covariates, classifier, present) for name, each in table.items()]
    carried = classifier.carry([(each.assignment, each.equations) for each in coded])
    classes = np.arange(n_classes)
    unit, pairs = np.eye(n_classes), np.array(list(combinations(classes, 2)))
    differences = unit[pairs[:, 0]] - unit[pairs[:, 1]]
    means: dict[str, pd.DataFrame] = {}
    pairwise: dict[str, pd.DataFrame] = {}
    tests, slopes, out_of_range = {}, {}, []
    for (name, column), outcome, scores in zip(table.items(), coded, carried, strict=True):
        estimates, parts, values = outcome.estimates(scores, survey), outcome.parts, outcome.values
        of_means, of_slopes = np.split(np.eye(outcome.coefficients.shape[1]), [n_classes])
        for part, own in zip(parts, np.eye(len(parts)), strict=True):
            for tables, rows, labels in (means, unit, [classes]), (pairwise, differences, pairs.T):
                index = pd.MultiIndex.from_arrays([np.array(fit.class_labels)[k] for k in labels])
                tables[part] = estimates.table(np.kron(own, rows @ of_means), level, index)
            if (terms := outcome.terms) is not None:
                per_unit: Any = np.kron(own, terms.basis[1:, 1:].T @ of_slopes)
                slopes[part] = estimates.table(per_unit, level, pd.Index(terms.names[1:]))
        equal = helmert(n_classes) @ of_means
        contrasts = np.kron(np.eye(len(parts))[len(parts) > 1 :], equal)
        counts = {"n": int(outcome.used.sum()), "n_missing": int(column.isna().sum())}
        tests[name] = estimates.wald(contrasts) | counts
        places = (outcome.coefficients @ of_means.T - values.min()) / np.ptp(values)
        if np.abs(places - 0.5).max() > 0.5001:
            out_of_range.append(name)

    usable, n = int(present.sum()), int(np.any([each.used for each in coded], axis=0).sum())
    result = DistalFit(
        fit=fit,
        level=level,
        survey=min((survey.take(each.used) for each in coded), key=lambda own: own.n_clusters),
        wave=wave,
        n=n,
        means=pd.concat(means, names=["outcome", "class"]).drop(columns="p"),
        tests=pd.DataFrame(tests.values(), pd.Index(tests, name="outcome")),
        pairwise=pd.concat(pairwise, names=["outcome", "class", "other_class"]),
        slopes=pd.concat(slopes, names=["outcome", "term"]) if slopes else None,
        terms=coded[0].terms,
        left_out={
            f"have no values at wave {wave}": int(np.sum(~seen)),
            "lack a covariate": int(seen.sum()) - usable,
            "lack the outcome" + "s" * (len(coded) > 1): usable - n,
        },
        out_of_range=out_of_range,
    )
    warn(result.flags)
    return result


def outcome_columns(name: Any, column: pd.Series) -> dict[str, Floats]:
    if column.empty:
        raise InputError(f"Outcome {name!r} has no values for the persons who have a class.")
    variable = Variable.of(name, column, "Outcome")
    return dict(zip(variable.labels, variable.read(column), strict=True))


class _Outcome:
    """The BCH regression of an outcome's parts. Each has the classes' means, then any slopes."""

    def __init__(
        self,
        name: Any,
        column: pd.Series,
        covariates: pd.DataFrame | None,
        classifier: Classifier,
        present: Bools,
    ) -> None:
        self.used = present.any(axis=0) & column.notna().to_numpy()
        parts = outcome_columns(name, column[self.used])
        self.parts, self.values = list(parts), np.array(list(parts.values()))
        # Those who have the outcome tend to have more data, and so an error table of their own.
        assigned = present & self.used
        self.assignment = Assignment(classifier, assigned, assigned)
        if (k := self.assignment.indistinct()) is not None:
            raise FitError(
                f"Class {classifier.fit.class_labels[k - 1]} is the most likely class of hardly "
                f"anyone who has {name!r}, so its mean cannot be estimated."
            )
        self.terms, sampling = None, classifier.weights[self.used]
        self.x = np.empty((0, self.used.sum()))  # (term, person), centred
        if covariates is not None:
            self.terms = Terms.of(covariates[self.used], "Covariate", sampling)
            self.x = self.terms.basis[1:] @ self.terms.values
        wave = present.any(axis=1).argmax()
        self.classes = ~classifier.absent[wave]
        modal = classifier.modal[wave][np.ix_(self.classes, self.used)] * sampling
        self.weights = self._correction(self.assignment.errors) @ modal  # (class, person)

        weighted_x = self.x * sampling
        design, crossed = np.vstack([self.weights, weighted_x]), self.weights @ self.x.T
        squares = [[np.diag(self.weights.sum(axis=1)), crossed], [crossed.T, weighted_x @ self.x.T]]
        self.bread = np.linalg.inv(np.block(squares))
        self.coefficients = self.values @ design.T @ self.bread  # (part, coefficient)
        means, slopes = np.split(self.coefficients, [len(modal)], axis=1)
        # (part, class, person)
        self.residuals = (self.values - slopes @ self.x)[:, None] - means[..., None]
        # (part, class, assigned class, term): their sums, alone and times each covariate
        moments = np.vstack([np.ones(modal.shape[1]), self.x])
        self.sums = np.stack([self.residuals * each @ moments.T for each in modal], axis=2)

    def _correction(self, errors: Floats) -> Any:
        """Return (class, assigned class): the BCH weights."""
        return np.linalg.inv(errors[0][np.ix_(self.classes, self.classes)].T)

    def equations(self, errors: Floats, _: Floats) -> Floats:
        sums = np.einsum("ka,pkat->pkt", self._correction(errors), self.sums)
        return np.hstack([sums[..., 0], sums[..., 1:].sum(axis=1)]).ravel()

    def estimates(self, carried: Floats, survey: Survey) -> Estimates:
        """Add the outcome's own scores to those that are carried, and make the sandwich."""
        by_mean = self.weights * self.residuals
        scores = np.hstack([by_mean, by_mean.sum(axis=1, keepdims=True) * self.x])
        carried[self.used] += scores.reshape(self.coefficients.size, -1).T
        influence = deviations(survey, carried) @ block_diag(*[self.bread] * len(self.parts))
        freedom = survey_of(survey, self.used).degrees_of_freedom
        return Estimates(self.coefficients.ravel(), influence.T @ influence, freedom)
