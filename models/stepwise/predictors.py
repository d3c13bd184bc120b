"""Who is in which class, and who moves: the last step of the two-step and three-step methods."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from ...cautions import warn
from ...errors import FitError, InputError, LimitError, as_list, check_choice, check_count
from ...kernels.arrays import Bools, Floats
from ...kernels.logits import FLOOR
from ...panels.covariates import align_terms
from ..labels import position
from ..mixture.fit import MixtureFit
from ..terms import Terms
from .assignment import Assignment, Classifier
from .donors import DONORS, guesses
from .effects import Effects
from .predictors_fit import PredictorFit
from .ratio import RatioTests
from .regression import Cases, Regression, climb
from .scope import chain_rows
from .steps import Estimates, check_step, deviations, survey_of

MIN_COMPLETE = 20  # persons a class, for a wave's error table
MAX_COEFFICIENTS = 2000
MAX_CELLS = 100_000_000  # each takes about 40 bytes


def fit_predictors(
    fit: MixtureFit,
    predictors: Any,
    *,
    reference: int | str | None = None,
    method: Literal["two-step", "three-step"] = "two-step",
    transitions_on: Sequence[Any] | None = None,
    by_origin: bool = True,
    stay_or_move: bool = False,
    keep_incomplete: bool = False,
    cluster: Any = None,
    level: float = 0.95,
) -> PredictorFit:
    """Regress a fit's classes, and its transitions, on predictors, with the classes held fixed.

    Args:
        fit: from `fit_lta` or `fit_gmm`.
        predictors: the names of columns that were read with the panel, and interactions such as
            "age:sex"; or a table with a row for each person. Text and categorical columns are dummy
            coded against their first category.
        reference: the class that odds are against, by its name or its number. By default it is
            the first for membership, and staying in the same class for transitions.
        method: "two-step" uses the likelihood of each person's values. "three-step" uses their
            assigned class and the chance that it is wrong, and is biased by selective dropout.
        transitions_on: the predictors that act on transitions; by default all. With `[]` they
            act on the first wave only.
        by_origin: if False, an effect on entering a class is the same from every origin.
        stay_or_move: a predictor acts on moving against staying, wherever the move leads.
        keep_incomplete: keep the persons who lack a predictor, by averaging their likelihood over
            the values of similar persons. By default they are left out.
        cluster: a label for each person, such as the school; by default the fit's. The fit's
            weights and strata always apply.
        level: of the intervals.

    Raises:
        FitError: if the classes are not identified, or one of them is never assigned.
    """
    survey = check_step(fit, cluster, level)
    check_choice("method", method, ("two-step", "three-step"))
    start, barred = chain_rows(fit)
    sizes = fit.model.prior.sizes
    if reference is not None:
        if isinstance(reference, str):
            reference = position(reference, fit.class_labels) + 1
        check_count("reference", reference, high=int(sizes.min()))
    if stay_or_move and fit.model.prior.unequal:
        cause = "Each wave has classes of its own, so nobody stays in a class."
        raise InputError(cause, "Leave out $stay_or_move.", stay_or_move=True)
    table = align_terms(predictors, fit.model.panel, "predictors", varying=False)
    # They sum to the effective sample size, so that a prior's "persons' worth" keeps its meaning.
    weights = survey.weighted(np.ones(fit.n)) / survey.design_effect
    terms, complete = Terms.of(table, weights=weights), table.notna().all(axis=1).to_numpy()
    used = complete | keep_incomplete
    own_survey = survey_of(survey, used)
    acting = on_transitions(terms, len(sizes) > 1, transitions_on, by_origin, stay_or_move)
    effects = Effects(start, barred, terms, acting, by_origin, stay_or_move)
    if not effects.movable[0].any():
        raise InputError(
            "The fit has everyone in one class at the first wave; predictors need two."
        )
    n_cases = fit.n + (DONORS - 1) * int(np.sum(used & ~complete))
    _check_size(
        n_cases, (start.size - len(start)) * len(terms.names), (len(sizes) - 1) * fit.n_classes**2
    )

    classifier = Classifier(fit)
    assignment = _assign(classifier, used, method)
    if (k := assignment.indistinct()) is not None:
        raise FitError(
            f"Class {fit.class_labels[k - 1]} is hardly anyone's most likely class, so the "
            "three-step method cannot tell it from the others.",
            "Use $method, or fewer classes.",
            method="two-step",
        )
    blocks = Cases.known(np.flatnonzero(complete), terms.basis @ terms.values).blocks()
    if (used & ~complete).any():
        blocks += guesses(terms, terms.read(table), classifier.posterior, weights).blocks()

    def evidence(errors: Floats, own: Floats) -> Floats:
        by_class = np.tensordot(assignment.stages, errors, 1) @ classifier.modal
        return np.where(assignment.assigned[:, None], by_class, own) + FLOOR

    def gradient(regression: Regression, errors: Floats, own: Floats) -> Floats:
        return replace(regression, evidence=evidence(errors, own)).gradient

    flat = effects.regression(blocks, evidence(assignment.errors, classifier.own), weights)
    information = effects.information(flat)
    lacking = effects.lacking(information)
    # The tests need a prior on every slope, and the odds have none. Predictions have one for rare
    # moves, which gives way as far as their slopes stand out from noise.
    penalised, settled = climb(replace(flat, precision=effects.precision(1 + lacking)))
    regression, converged = climb(replace(penalised, precision=flat.precision))
    steadied = regression
    if lacking.any():
        precision = effects.precision(lacking / effects.signal(penalised, information))
        steadied = climb(replace(penalised, precision=precision))[0]

    steps = [(assignment, partial(gradient, each)) for each in (regression, penalised)]
    carried, carried_to_tests = classifier.carry(steps)
    root = regression.root
    influence = deviations(survey, regression.scores(root) + carried @ root) @ root.T
    freedom = own_survey.degrees_of_freedom
    unassigned = classifier.observed.any(axis=2) & used & ~assignment.assigned
    result = PredictorFit(
        fit=fit,
        method=method,
        reference=reference,
        level=level,
        survey=own_survey,
        n=int(used.sum()),
        n_missing=table.isna().sum(),
        n_unassigned=int(unassigned.sum()) if method == "three-step" else 0,
        effects=effects,
        regression=regression,
        predicting=steadied.coefficients,
        shrunk=bool(lacking.any()),
        converged=converged and settled,
        working=Estimates(regression.values, influence.T @ influence, freedom),
        ratios=RatioTests(penalised, carried_to_tests, survey, freedom),
    )
    warn(result.flags)
    return result


def on_transitions(
    terms: Terms,
    moves: bool,
    transitions_on: Sequence[Any] | None,
    by_origin: bool,
    stay_or_move: bool,
) -> list[int]:
    """Return the terms that act on transitions, if the model `moves`; refuse idle options."""
    names = terms.effects * moves if transitions_on is None else as_list(transitions_on)
    for name in names:
        check_choice("transitions_on", name, terms.effects)
    shaped = stay_or_move or not by_origin
    option: Any = {"stay_or_move": True} if stay_or_move else {"by_origin": False}
    if not moves and (names or shaped):
        option = {"transitions_on": ...} if names else option
        cause = "The model has one class for each person, and so no transitions."
        raise InputError(cause, f"Leave out ${next(iter(option))}.", **option)
    if shaped and not names:
        cause = "No predictor acts on the transitions."
        raise InputError(cause, f"Leave out ${next(iter(option))}.", **option)
    acting = [i for name in names for i in terms.of_predictor(name)]
    # An interaction brings along the terms that it is made of, and so has no arbitrary baseline.
    wholes = [set(terms.products[i]) for i in acting if i in terms.products]
    parts = {i: set(terms.products.get(i, [i])) for i in range(1, len(terms.names))}
    acting += [i for i, own in parts.items() if any(own <= whole for whole in wholes)]
    return list(dict.fromkeys(acting))


def _check_size(n_cases: int, n_coefficients: int, n_transitions: int) -> None:
    for what, size, limit in [
        ("The number of coefficients", n_coefficients, MAX_COEFFICIENTS),
        ("Persons x coefficients", n_cases * n_coefficients, MAX_CELLS),
        ("Persons x transitions", n_cases * n_transitions, MAX_CELLS),
    ]:
        if size > limit:
            cause = f"{what} is {size:,}, and the limit is {limit:,}."
            raise LimitError(cause, "Use fewer predictors or classes.")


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
