"""Which models the later steps can follow, and what the logits keep of a fit's chain."""

from typing import Any

import numpy as np

from ...errors import InputError
from ...kernels.arrays import Bools, Floats
from ..gmm.model import GmmModel
from ..mixture.fit import MixtureFit

IN_THE_MODEL = "Put the predictors in the model itself, with $initial_on and $transitions_on."
UNASSIGNABLE = {  # Errors of classification would depend on more than the class.
    "random_intercept": "a stable trait moves the scores at every wave",
    "group_invariant": "the classes mean different things in different groups",
}


def check_measurement(given: set[str]) -> None:
    """Refuse a model, by the options that were `given`, whose classes no later step can use."""
    for option in sorted(given & UNASSIGNABLE.keys()):
        _refuse(
            f"Predictors and outcomes cannot follow a fit with ${option}: {UNASSIGNABLE[option]}, "
            "which the correction for misclassification does not allow for.",
            IN_THE_MODEL,
            option,
        )


def check_fit(fit: MixtureFit) -> None:
    """A covariate that acts alike in all classes drops out of the assignments; others do not."""
    check_measurement(fit.model.options.given())
    if isinstance(fit.model, GmmModel) and fit.model.effects_by_class:
        raise InputError(
            "Predictors and outcomes cannot follow a fit with effects in $by_class: the chance of "
            "being misclassified then depends on the covariates.",
            "Give the classes the same effects, or put the predictors in $classes_on.",
            by_class=...,
            classes_on=...,
        )


def check_first_order(given: set[str]) -> None:
    for option in sorted(given & {"chains", "stayers", "order"}):
        cause = (
            f"Predictors in a later step act on one first-order chain, but the fit has ${option}."
        )
        _refuse(cause, IN_THE_MODEL, option)


def chain_rows(fit: MixtureFit) -> tuple[Floats, Bools]:
    """Return (row, class): the fit's probabilities over everyone, and those that it rules out."""
    model, n_classes = fit.model, fit.n_classes
    check_first_order(model.options.given())
    prior, constraints = model.prior, model.constraints
    roots = np.arange(prior.n_roots)
    between = (constraints.factor[roots] == 0) & ~np.isin(
        constraints.offset[roots].round(9), (0, 1)
    )
    tied = np.bincount(constraints.leader)[constraints.leader[roots]] > 1
    if (between | tied).any():
        _refuse(
            "With predictors, each person has probabilities of their own, so those that the fit "
            f"holds by ${'fixed' if between.any() else 'equal'} cannot be kept. Only zeros can.",
            "Fit the model without that constraint.",
            "fixed" if between.any() else "equal",
        )
    initial, transitions = model.chain(fit.theta)
    zeros: Any = prior.tables(1.0 * constraints.zero)[:2]
    barred = np.vstack([table.all(axis=0).reshape(-1, n_classes) for table in zeros])
    return np.vstack([initial, *transitions[: prior.n_matrices]]), barred


def own_covariates(fit: MixtureFit) -> list[Any]:
    """The groups and covariates that act on the classes in the fit itself."""
    conditions = fit.model.prior.conditions
    names = [] if conditions.groups is None else [conditions.groups]
    names = [name if isinstance(name, str) else "the groups" for name in names]
    for each in conditions.initial, conditions.moves:
        names += each.terms.predictors if each.terms else ()
    return list(dict.fromkeys(names))


def _refuse(cause: str, remedy: str, option: str) -> None:
    settings: dict[str, Any] = dict.fromkeys([option, "initial_on", "transitions_on"], ...)
    raise InputError(cause, remedy, **settings)
