"""Class means of later outcomes, by the BCH method."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from ...errors import FitError, InputError, check_choice
from ...kernels.arrays import Bools, Floats, Ints
from ...panels.persons import align
from ..mixture.fit import MixtureFit
from ..sandwich import sandwich
from .assignment import Assignment, Classifier
from .steps import Estimates, Listing, Step, check_step, count_clusters
from .terms import columns, variable


@dataclass(frozen=True, eq=False, repr=False)
class DistalFit(Step):
    """A categorical outcome has a row for each category, whose mean is its share."""

    wave: Any  # whose classes are compared; None if each person has one class
    n: int  # persons with a value at that wave
    means: pd.DataFrame  # by (outcome, class)
    tests: pd.DataFrame  # by outcome: that all classes are alike
    pairwise: pd.DataFrame  # by (outcome, class, other_class): the first less the second
    out_of_range: list[Any]  # outcomes

    @property
    def description(self) -> str:
        when = "" if self.wave is None else f" at wave {self.wave}"
        absent = f"; {self.fit.n - self.n} more have no values{when}" * (self.n < self.fit.n)
        return (
            f"Distal outcomes of the {self.fit.n_classes} classes{when} by the BCH method, for "
            f"{self.n} persons{absent}. {self._allowance}"
        )

    @property
    def flags(self) -> list[str]:
        flags = [
            f"A class mean of {name} is outside its range, which happens when a class is small or "
            "poorly separated."
            for name in self.out_of_range
        ]
        return flags + self._few_clusters

    @property
    def tables(self) -> dict[str, Listing]:
        tests = "Wald tests of equal means, with the persons used and those who lack the outcome."
        pairs = "Each class's mean less the other's. The p-values are not adjusted."
        return {
            "distal_means": Listing("The classes' means.", self.means),
            "distal_tests": Listing(tests, self.tests),
            "distal_differences": Listing(pairs, self.pairwise),
        }


def fit_distal(
    fit: MixtureFit, outcomes: Any, *, wave: Any = None, cluster: Any = None, level: float = 0.95
) -> DistalFit:
    """Estimate each class's mean of each outcome, with the classes held fixed.

    Args:
        fit: from `fit_lta` or `fit_gmm`.
        outcomes: a table with a row for each person. Each outcome uses the persons who have it.
        wave: in a transition model, the wave whose classes are compared; by default the last.
            Persons with no values at that wave are left out.
        cluster: a label for each person, such as the school; by default the fit's.
        level: of the intervals.

    Raises:
        FitError: if the classes are not identified, or one of them is never assigned.
    """
    codes = check_step(fit, cluster, level)
    table = align(outcomes, fit.model.panel, "outcomes")
    if table.shape[1] == 0:
        raise InputError("outcomes has no columns.")
    classifier = Classifier(fit)
    present: Any = classifier.observed.any(axis=2)
    if len(present) > 1:
        waves = fit.model.panel.waves.tolist()
        wave = waves[-1] if wave is None else wave
        check_choice("wave", wave, waves)
        present[np.arange(len(waves)) != waves.index(wave)] = False
    elif wave is not None:
        raise InputError(f"wave is {wave!r}, but this fit has one class for each person.")

    seen = present.any(axis=0)
    coded = [_Outcome(name, column, classifier, present) for name, column in table.items()]
    carried = classifier.carry([(each.assignment, each.equations) for each in coded])
    classes = np.arange(fit.n_classes)
    unit, pairs = np.eye(fit.n_classes), np.array(list(combinations(classes, 2)))
    differences = unit[pairs[:, 0]] - unit[pairs[:, 1]]
    means: dict[str, pd.DataFrame] = {}
    pairwise: dict[str, pd.DataFrame] = {}
    tests, out_of_range, n_clusters = {}, [], np.inf
    for (name, column), outcome, scores in zip(table.items(), coded, carried, strict=True):
        estimates, parts, values = outcome.estimates(scores, codes), outcome.parts, outcome.values
        n_clusters = min(n_clusters, estimates.n_clusters)
        for part, own in zip(parts, np.eye(len(parts)), strict=True):
            for tables, rows, labels in (means, unit, [classes]), (pairwise, differences, pairs.T):
                index = pd.MultiIndex.from_arrays([label + 1 for label in labels])
                tables[part] = estimates.table(np.kron(own, rows), level, index)
        contrasts = np.kron(np.eye(len(parts))[len(parts) > 1 :], helmert(fit.n_classes))
        counts = {"n": int(outcome.used.sum()), "n_missing": int(column.isna().sum())}
        tests[name] = estimates.wald(contrasts) | counts
        if np.abs((estimates.values - values.min()) / np.ptp(values) - 0.5).max() > 0.5001:
            out_of_range.append(name)

    return DistalFit(
        fit=fit,
        level=level,
        n_clusters=n_clusters,
        wave=wave,
        n=int(seen.sum()),
        means=pd.concat(means, names=["outcome", "class"]).drop(columns="p"),
        tests=pd.DataFrame(tests.values(), pd.Index(tests, name="outcome")),
        pairwise=pd.concat(pairwise, names=["outcome", "class", "other_class"]),
        out_of_range=out_of_range,
    )


def outcome_columns(name: Any, column: pd.Series) -> dict[str, Floats]:
    if column.empty:
        raise InputError(f"Outcome {name!r} has no values for the persons who have a class.")
    return columns(variable(name, column, "Outcome"))


class _Outcome:
    """The BCH means of one outcome's parts, by part and then class."""

    def __init__(
        self, name: Any, column: pd.Series, classifier: Classifier, present: Bools
    ) -> None:
        self.used = present.any(axis=0) & column.notna().to_numpy()
        parts = outcome_columns(name, column[self.used])
        self.parts, self.values = list(parts), np.array(list(parts.values()))
        # Those who have the outcome tend to have more data, and so an error table of their own.
        assigned = present & self.used
        self.assignment = Assignment(classifier, assigned, assigned)
        if (k := self.assignment.indistinct()) is not None:
            raise FitError(
                f"Class {k} is the most likely class of hardly anyone who has {name!r}, so its "
                "mean cannot be estimated."
            )
        self.modal = classifier.modal[present.any(axis=1).argmax()]
        weights, classes = self._weights(), self.modal[:, self.used]
        self.means = self.values @ weights.T / weights.sum(axis=1)
        # (part, class, assigned class): the sum of the residuals from each class's mean
        self.sums = np.stack(
            [(self.values - mean[:, None]) @ classes.T for mean in self.means.T], 1
        )

    def _weights(self) -> Floats:
        return np.linalg.inv(self.assignment.errors[0].T) @ self.modal[:, self.used]

    def equations(self, errors: Floats, _: Floats) -> Floats:
        return np.sum(np.linalg.inv(errors[0].T) * self.sums, axis=2).ravel()

    def estimates(self, carried: Floats, cluster: Ints | None) -> Estimates:
        """Add the outcome's own scores to those that are carried, and make the sandwich."""
        weights, residuals = self._weights(), self.values[:, None] - self.means[..., None]
        carried[self.used] += (weights * residuals).reshape(self.means.size, -1).T
        bread = np.diag(np.tile(1 / weights.sum(axis=1), len(self.parts)))
        covariance = sandwich(bread, carried, cluster)
        return Estimates(self.means.ravel(), covariance, count_clusters(cluster, self.used))
