"""Growth mixtures that take long to compile or to search, and the coverage of their intervals."""

import json

import numpy as np
import pandas as pd
import pytest
from growths import FEW, check_mixture, draw

import latentcube as lc

pytestmark = pytest.mark.long


@pytest.mark.parametrize("by_class", [[], ["var(intercept)"]])
def test_covariates_of_the_class_beside_curves_that_go_by_moments(by_class):
    options = {"weights": "w", "classes_on": ["x", "sex"], "by_class": by_class}
    assert check_mixture(draw(200, classes=2), options).model.curve.additive


def test_mplus_with_effects_by_class(public):
    folder = public / "lsay_gmm_covariates"
    data = pd.read_csv(folder / "data.csv")
    want = json.loads((folder / "expected.json").read_text())["fits"][0]
    options = {
        "factors_on": data[["female", "interest7"]],
        "by_class": ["cov", "residual", "effect"],
    }
    fit = lc.fit_gmm(data.filter(like="sci"), 4, **options, starts=800)
    assert (fit.n, fit.n_parameters) == (want["n"], want["free_parameters"])
    assert fit.loglik > want["loglik"] - 1e-3
    assert fit.improper and not fit.best_proper.improper


def test_every_mixture_of_the_wisc_scores_has_a_proper_solution(public):
    y = pd.read_csv(public / "wisc_growth" / "wisc3raw.csv").filter(like="verb")
    fits = lc.compare(y, range(1, 6), "gmm", times=[0, 1, 3, 5], solution="proper").fits
    assert list(fits) == [1, 2, 3, 4, 5]
    assert not any(fit.improper for fit in fits.values())
    assert (np.diff([fit.loglik for fit in fits.values()]) > 0).all()


def test_robust_intervals_cover_with_personal_times_covariates_and_weights():
    truth = {
        "mean(slope) class 1": 1,
        "mean(intercept) class 2": 16,
        "mean(slope) on sex": -0.4,
        "outcome(2) on stress": 0.2,
        "var(slope)": 0.25,
        "residual": 0.49,
        "share(2) on x": 0,
    }
    options = {
        "factors_on": ["x", "sex"],
        "outcome_on": "stress",
        "classes_on": "x",
        "weights": "w",
    }
    covered = []
    for seed in range(200):
        fit = lc.fit_gmm(draw(400, classes=2, seed=seed), 2, "age", 1, "equal", **options, **FEW)
        ends = fit.intervals().loc[list(truth)]
        covered.append((ends.low < pd.Series(truth)) & (pd.Series(truth) < ends.high))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)
    assert np.mean(covered, axis=0).min() > 0.9
