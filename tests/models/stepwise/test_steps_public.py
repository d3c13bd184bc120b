"""The later steps against Mplus, on published data."""

import json

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, softmax

import latentcube as lc
from latentcube.models.stepwise.effects import Effects
from latentcube.models.stepwise.regression import Cases, climb
from latentcube.models.terms import Terms

SEARCH = {"starts": 30, "finals": 5, "threads": 1}
COVARIATES = ["minority", "female"]


def case(folder, file):
    return pd.read_csv(folder / file), json.loads((folder / "expected.json").read_text())


def slopes_of(fit):
    """Mplus's (wave, class, covariate, estimate or SE), against class 4."""
    printed = fit["estimates_and_se"]["all"]
    return np.array(
        [[[printed[f"c{t}#{k} on {x}"] for x in COVARIATES] for k in (1, 2, 3)] for t in (1, 2, 3)]
    )


def test_the_three_step_method_matches_r3step(public):
    data, expected = case(public / "cheating_three_step", "data.csv")
    items, expected = data.drop(columns="gpa"), expected["r3step"]
    fit = lc.fit_lta(items, 2, categorical=list(items), **SEARCH)
    larger = int(fit.initial.to_numpy().argmax()) + 1
    odds = lc.fit_predictors(fit, data["gpa"], method="three-step", reference=larger).odds
    # Mplus's error table also counts the four persons who have no grade.
    assert_allclose(odds["estimate"], [expected["intercept"][0], expected["slope"][0]], atol=0.005)


def test_distal_means_are_those_of_mplus_bch_weights(public):
    data, expected = case(public / "lsay_bch", "bch.csv")
    items = data[["enjoym", "goodm", "undrstdm", "nervousm", "scaredm"]]
    fit = lc.fit_lta(items, 4, categorical=list(items), threads=1)
    assert abs(fit.loglik - expected["fits"][0]["loglik"]) < 2e-3
    weights = data.filter(like="bchw")
    theirs = data["female"] @ weights / weights.sum()  # Everyone has this column.
    ours = lc.fit_distal(fit, data["female"]).means["estimate"]
    assert_allclose(sorted(ours), sorted(theirs), atol=1e-3)


def test_the_last_step_of_an_lta_matches_mplus_on_its_assigned_classes(public):
    data, expected = case(public / "lsay_lta_three_step", "ml.csv")
    data, expected = data.dropna(subset=COVARIATES), expected["fits"][4]
    printed, evidence = expected["estimates_and_se"], []
    for t in 1, 2, 3:
        logits = [
            [*(pair[0] for pair in printed[f"class C{t}#{k}"].values()), 0] for k in range(1, 5)
        ]
        errors = np.c_[np.ones(4), softmax(logits, axis=1)]  # A missing wave says nothing.
        evidence.append(errors[:, data[f"n{t}"].fillna(0).astype(int)])
    terms, n = Terms.of(data[COVARIATES]), len(data)
    effects = Effects(np.full((9, 4), 0.25), np.zeros((9, 4), bool), terms, [1, 2], False, False)
    blocks = Cases.known(np.arange(n), terms.basis @ terms.values).blocks()

    found, converged = climb(effects.regression(blocks, np.array(evidence), np.ones(n)))

    assert converged and len(found.values) == expected["free_parameters"]
    assert abs(sum(part.loglik for part in found.parts) - expected["loglik"]) < 2e-3
    logits = np.pad(found.coefficients[[0, 1, 5]] @ terms.basis, [(0, 0), (1, 0), (0, 0)])
    assert_allclose((logits - logits[:, 3:])[:, :3, 1:], slopes_of(expected)[..., 0], atol=2e-3)


def test_two_steps_on_the_items_lie_within_the_intervals_of_mplus_bch(public):
    """Two estimators of the same effects, which differ by up to 1.1 standard errors."""
    data, expected = case(public / "lsay_lta_three_step", "bch.csv")
    y = data.iloc[:, :30].to_numpy().reshape(-1, 3, 10)
    fit = lc.fit_lta(y, 4, categorical=True, **SEARCH)
    printed = expected["fits"][0]["estimates_and_se"]
    theirs = expit([[-pair[0] for pair in printed[f"class C1#{k}"].values()] for k in range(1, 5)])
    ours = np.array([each[0, :, 1] for each in fit.model.responses(fit.theta)]).T
    order = linear_sum_assignment(np.abs(theirs[:, None] - ours).sum(axis=2))[1] + 1

    result = lc.fit_predictors(fit, data[COVARIATES], by_origin=False, reference=int(order[3]))

    assert result.n == expected["fits"][2]["n"]
    tables = [result.odds, *(result.transition_odds.loc[t].loc["all"] for t in (1, 2))]
    found = [[table.loc[k].loc[COVARIATES, "estimate"] for k in order[:3]] for table in tables]
    estimate, se = np.moveaxis(slopes_of(expected["fits"][2]), 3, 0)
    assert np.abs((found - estimate) / se).max() < 1.96
