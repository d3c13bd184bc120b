"""Who is in which class, and who moves: the third step of the ML three-step method."""

from typing import Any, Literal

import numpy as np

from ...errors import FitError, check_choice, check_count
from ...kernels.arrays import Bools, Floats
from ...panels.persons import align
from ..mixture.fit import MixtureFit
from ..sandwich import sandwich
from .assignment import Assignment, Classifier
from .logits import FLOOR, RIDGE, Logits, fit_logits
from .predictors_fit import PredictorFit
from .steps import Estimates, check_step, count_clusters
from .terms import Terms

MIN_COMPLETE = 20  # persons a class, for a wave's error table
MAX_COEFFICIENTS = 2000
MAX_CELLS = 100_000_000  # each takes about 40 bytes


def fit_predictors(
    fit: MixtureFit,
    predictors: Any,
    *,
    reference: int | None = None,
    method: Literal["three-step", "two-step"] = "three-step",
    cluster: Any = None,
    level: float = 0.95,
) -> PredictorFit:
    """Regress a fit's classes, and its transitions, on predictors, with the classes held fixed.

    Args:
        fit: from `fit_lta` or `fit_gmm`.
        predictors: a table with a row for each person. Text and categorical columns are dummy
            coded against their first category. Persons who lack a predictor are left out.
        reference: the class that odds are against. By default it is class 1 for membership, and
            staying in the same class for transitions.
        method: "three-step" uses each person's assigned class and the chance
            that it is wrong; "two-step" uses the likelihood of their values.
        cluster: a label for each person, such as the school; by default the fit's.
        level: of the intervals.

    Raises:
        FitError: if the classes are not identified, or one of them is never assigned.
    """
    codes = check_step(fit, cluster, level)
    check_choice("method", method, ("three-step", "two-step"))
    if reference is not None:
        check_count("reference", reference, high=fit.n_classes)
    table = align(predictors, fit.model.panel, "predictors")
    missing = table.isna()
    used = ~missing.any(axis=1).to_numpy()
    terms, n_clusters = Terms.of(table), count_clusters(codes, used)
    initial, transitions = fit.model.chain(fit.theta)
    start = np.vstack([initial, *transitions[: fit.model.n_matrices]])
    size = (start.size - len(start)) * len(terms.names)
    check_count("The number of coefficients", size, high=MAX_COEFFICIENTS)
    check_count("Persons x coefficients", fit.n * size, high=MAX_CELLS)
    check_count("Persons x transitions", fit.n * transitions.size, low=0, high=MAX_CELLS)
    x = terms.basis @ terms.values

    classifier = Classifier(fit)
    assignment = _assign(classifier, used, method)
    if (k := assignment.indistinct()) is not None:
        raise FitError(
            f"Class {k} is hardly anyone's most likely class, so the three-step method cannot "
            'tell it from the others. Use method="two-step", or fewer classes.'
        )

    persons = np.flatnonzero(used)

    def evidence(errors: Floats, own: Floats, rows: slice = slice(None)) -> Floats:
        own, assigned = own.take(persons[rows], 2), assignment.assigned.take(persons[rows], 1)
        by_class = np.tensordot(assignment.stages, errors, 1) @ classifier.modal.take(
            persons[rows], 2
        )
        return np.where(assigned[:, None], by_class, own) + FLOOR

    def gradient(errors: Floats, own: Floats) -> Floats:
        parts = (logits.part(rows, evidence(errors, own, rows)) for rows in logits.blocks)
        return np.sum([part.gradient for part in parts], axis=0)  # Only its changes count.

    logits, converged = fit_logits(start, x, evidence(assignment.errors, classifier.own))
    (scores,) = classifier.carry([(assignment, gradient)])
    bread, own_scores = _calibrated(logits)
    scores[used] += own_scores
    unassigned = classifier.observed.any(axis=2) & used & ~assignment.assigned
    return PredictorFit(
        fit=fit,
        method=method,
        reference=reference,
        level=level,
        n_clusters=n_clusters,
        n=int(used.sum()),
        n_missing=missing.sum(),
        n_unassigned=int(unassigned.sum()) if method == "three-step" else 0,
        terms=terms,
        logits=logits,
        converged=converged,
        bread=bread,
        working=Estimates(logits.coefficients.ravel(), sandwich(bread, scores, codes), n_clusters),
    )


def _assign(classifier: Classifier, used: Bools, method: str) -> Assignment:
    """Give a class to the complete observations; the others keep their own likelihood.

    Those with fewer values are misclassified more often. One error table for all would turn a
    group's higher dropout into an effect.
    """
    seen, least = classifier.observed & used[:, None], MIN_COMPLETE * classifier.fit.n_classes
    complete, present = seen.all(axis=2), np.asarray(seen.any(axis=2))
    enough = complete.sum(axis=1) >= np.minimum(least, present.sum(axis=1))
    assigned = complete & enough[:, None] & (method == "three-step")
    # In a single wave, such as a curve, being complete may depend on the values, and so on class.
    return Assignment(classifier, assigned, assigned if len(assigned) > 1 else present)


def _calibrated(logits: Logits) -> tuple[Floats, Floats]:
    """Return the inverse information, and (person, coefficient) scores that have it as variance.

    The two agree in large samples. But a rare transition rests on a few persons, whose raw scores
    understate its variance, and joint tests of a noise predictor then reject too often.
    """
    # Not `inverse_information`: separation leaves some axes flat, and the rest must stay usable.
    curvature, axes = np.linalg.eigh(logits.information)
    roots = np.sqrt(np.maximum(curvature, RIDGE))
    whitened = logits.scores.T @ (axes / roots)
    ratios, turn = np.linalg.eigh(whitened.T @ whitened)
    rescale = turn / np.sqrt(np.maximum(ratios, 1e-12)) @ turn.T
    return axes / roots**2 @ axes.T, whitened @ (rescale @ (axes * roots).T)
