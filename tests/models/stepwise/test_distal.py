"""Distal outcomes, against plain group means and analyses of covariance."""

import numpy as np
import pandas as pd
import xarray as xr
from later_steps import SEARCH
from mixtures import draw_lta
from numpy.testing import assert_allclose
from scipy.stats import norm

import latentcube as lc


def test_known_classes_give_plain_group_means(case):
    fit, table, classes, _ = case
    for wave, result in enumerate([lc.fit_distal(fit, table, wave=0), lc.fit_distal(fit, table)]):
        groups = table["age"].groupby(classes[:, wave])
        means, variances = groups.mean().to_numpy(), (groups.var(ddof=0) / groups.size()).to_numpy()
        assert_allclose(result.means.loc["age", "estimate"], means)
        assert_allclose(result.means.loc["age", "se"], np.sqrt(variances), rtol=1e-6)
        z = (means[0] - means[2]) / np.sqrt(variances[0] + variances[2])
        assert_allclose(result.pairwise.loc[("age", 1, 3), "p"], 2 * norm.sf(abs(z)), rtol=1e-4)
        cochran = np.sum((means - np.average(means, weights=1 / variances)) ** 2 / variances)
        assert_allclose(result.tests.loc["age", ["statistic", "df"]], [cochran, 2], rtol=1e-6)
        shares = (table["arm"] == "b").groupby(classes[:, wave]).mean()
        assert_allclose(result.means.loc["arm = b", "estimate"], shares)
        assert result.tests.loc["arm", "df"] == 4


def test_known_classes_give_the_plain_analysis_of_covariance(case):
    fit, table, classes, x = case
    result = lc.fit_distal(fit, table["age"], covariates=table["arm"])
    design = np.c_[np.eye(3)[classes[:, 1]], x[:, 2:] - x[:, 2:].mean(axis=0)]
    solver = np.linalg.pinv(design)
    beta = solver @ x[:, 1]
    found = pd.concat([result.means, result.slopes])
    assert_allclose(found["estimate"], beta)
    assert_allclose(found["se"], np.linalg.norm(solver * (x[:, 1] - design @ beta), axis=1), 1e-5)


def test_an_adjusted_outcome_loses_what_the_covariate_explains(blurred):
    fit, _, table = blurred
    outcomes = table[["later"]].assign(more=table["later"] + 5 * table["treated"])
    result = lc.fit_distal(fit, outcomes, covariates=table["treated"])
    assert_allclose(result.pairwise.loc["more"], result.pairwise.loc["later"], rtol=1e-5)
    assert_allclose(np.diff(result.slopes["estimate"]), 5)
    lacking = lc.fit_distal(fit, outcomes, covariates=table["treated"].where(np.arange(600) >= 9))
    assert "591 persons; 9 more lack a covariate" in lacking.description


def test_a_missing_wave_gives_no_class_for_an_outcome():
    y = xr.DataArray(draw_lta(300), {"wave": [5, 7, 9]}, ["person", "wave", "indicator"])
    y[:40, 2] = np.nan
    fit, later = lc.fit_lta(y, 2, **SEARCH), np.random.default_rng(8).normal(size=300)
    result = lc.fit_distal(fit, later)
    assert "260 persons; 40 more have no values at wave 9" in result.description
    assert_allclose(lc.fit_distal(fit, later + 99 * (np.arange(300) < 40)).means, result.means)
    assert lc.fit_distal(fit, later, wave=7).tests["n"].item() == 300
