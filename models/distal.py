"""Class means of later outcomes, by the BCH method."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from ..kernels.jit import Floats, Ints
from .align import align
from .errors import FitError, check_choice
from .mixture import MixtureFit
from .sandwich import sandwich
from .steps import Assignment, check_step, cluster_flags, contrast_table, observed, summary, wald
from .terms import columns, variable


@dataclass(frozen=True, eq=False, repr=False)
class DistalFit:
    """A categorical outcome has a row for each category, whose mean is its share."""

    means: pd.DataFrame  # by (outcome, class)
    tests: pd.DataFrame  # by outcome: that all classes are alike, with the persons used
    pairwise: pd.DataFrame  # by (outcome, class, other_class): the first less the second
    notes: list[str]  # what was fitted
    flags: list[str]  # reasons for caution

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, by its title."""
        return {
            "Class means": self.means,
            "Wald tests of equal means": self.tests,
            "Differences between classes": self.pairwise,
        }

    def __repr__(self) -> str:
        return summary(self.notes, self.flags, self.tables)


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
        raise ValueError("outcomes has no columns.")
    present: Any = observed(fit).any(axis=2)
    title = f"Distal outcomes of {fit.n_classes} classes"
    if len(present) > 1:
        waves = fit.model.panel.waves.tolist()
        wave = waves[-1] if wave is None else wave
        check_choice("wave", wave, waves)
        present[np.arange(len(waves)) != waves.index(wave)] = False
        title += f" at wave {wave}"
    elif wave is not None:
        raise ValueError(f"wave is {wave!r}, but this fit has one class for each person.")

    classes, seen = np.arange(fit.n_classes), present.any(axis=0)
    each, pairs = np.eye(fit.n_classes), np.array(list(combinations(classes, 2)))
    differences = each[pairs[:, 0]] - each[pairs[:, 1]]
    means: dict[str, pd.DataFrame] = {}
    pairwise: dict[str, pd.DataFrame] = {}
    tests, flags = {}, []
    for name, column in table.items():
        used = seen & column.notna().to_numpy()
        if not used.any():
            raise ValueError(f"Outcome {name!r} has no values for the persons who have a class.")
        parts = columns(variable(name, column[used], "Outcome"))
        values = np.array(list(parts.values()))
        # Those who have the outcome tend to have more data, and so an error table of their own.
        assignment = Assignment(fit, present & used, present & used)
        if (k := assignment.unassigned()) is not None:
            raise FitError(
                f"Class {k} is the most likely class of hardly anyone who has {name!r}, so its "
                "mean cannot be estimated."
            )
        estimates, covariance = _class_means(assignment, values, codes)
        for part, own in zip(parts, np.eye(len(parts)), strict=True):
            for tables, rows, labels in (means, each, [classes]), (pairwise, differences, pairs.T):
                index = pd.MultiIndex.from_arrays([label + 1 for label in labels])
                contrasts = np.kron(own, rows)
                tables[part] = contrast_table(contrasts, estimates, covariance, level, index)
        contrasts = np.kron(np.eye(len(parts))[len(parts) > 1 :], helmert(fit.n_classes))
        counts = {"n": int(used.sum()), "n_missing": int(column.isna().sum())}
        tests[name] = wald(contrasts, estimates, covariance) | counts
        flags += cluster_flags(codes, used)
        if estimates.min() < values.min() or estimates.max() > values.max():
            flags.append(f"A class mean of {name} is outside its range, as BCH weights allow.")

    absent = int(np.sum(~seen))
    notes = [
        f"{title}, by the BCH method",
        f"{fit.n - absent} persons"
        + (f"; {absent} more have no values at wave {wave}" if absent else ""),
        f"{100 * level:g}% intervals; standard errors allow for the estimated classes"
        + ("" if codes is None else " and for clusters"),
    ]
    return DistalFit(
        pd.concat(means, names=["outcome", "class"]).drop(columns="p"),
        pd.DataFrame(tests.values(), pd.Index(tests, name="outcome")),
        pd.concat(pairwise, names=["outcome", "class", "other_class"]),
        notes,
        list(dict.fromkeys(flags)),
    )


def _class_means(
    assignment: Assignment, values: Floats, cluster: Ints | None
) -> tuple[Floats, Floats]:
    """Return the means of (part, person) values, by part and then class, and their covariance."""
    used = assignment.assigned.any(axis=0)
    classes = assignment.classes.sum(axis=0)[:, used]

    def weights(errors: Floats) -> Floats:
        return np.linalg.solve(errors[0].T, classes)

    weight = weights(assignment.errors(assignment.beliefs[0]))
    sizes = weight.sum(axis=1)
    means = values @ weight.T / sizes
    residuals = values[:, None] - means[..., None]
    scores = assignment.carry(lambda errors, _: np.sum(weights(errors) * residuals, 2).ravel())
    scores[used] += (weight * residuals).reshape(means.size, -1).T
    return means.ravel(), sandwich(np.diag(np.tile(1 / sizes, len(values))), scores, cluster)
