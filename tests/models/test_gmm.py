"""`fit_gmm` against OpenMx, Mplus and the plain normal density."""

import json
from copy import copy
from itertools import product

import numpy as np
import pandas as pd
import pytest
from mixtures import best_nudge, draw_gmm, gmm_densities
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax, xlogy

import latentcube as lc
from latentcube.models.mixture.likelihood import Likelihood

FEW = {"starts": 20, "finals": 5}


@pytest.mark.parametrize("name", ["gmm_missing", "gmm_quadratic"])
def test_openmx(reference, name):
    want = json.loads((reference / "gmm" / name / "expected.json").read_text())
    y = pd.read_csv(reference / "gmm" / name / "data.csv")
    fit = lc.fit_gmm(y, want["classes"], want["times"], want["degree"], want["residuals"])
    assert fit.loglik == pytest.approx(want["loglik"], abs=1e-3)
    assert fit.n_parameters == want["n_parameters"]
    assert_allclose(fit.proportions, want["proportions"], atol=1e-4)
    assert_allclose(fit.means, want["means"], atol=1e-3)
    assert_allclose(fit.factor_covariance[0], want["factor_covariance"], atol=1e-3)
    assert_allclose(fit.residual_variances[0], want["residual_variances"], atol=1e-3)


def test_the_openmx_demonstration(public):
    want = json.loads((public / "openmx_gmm" / "expected.json").read_text())["fits"][0]
    y = pd.read_csv(public / "openmx_gmm" / "growth_mixture.txt", sep=" ")
    fit = lc.fit_gmm(y, 2, residuals="equal", factor_covariance="class")
    assert -2 * fit.loglik == pytest.approx(want["minus_2_loglik"], abs=want["tolerance"])
    assert fit.n_parameters == want["free_parameters"]
    assert_allclose(np.sort(fit.proportions), sorted(want["class_proportions"]), atol=1e-3)


def test_mplus_on_heavily_missing_scores(public):
    want = json.loads((public / "lsay_gmm" / "expected.json").read_text())
    table = pd.read_csv(public / "lsay_gmm" / want["file"], sep="\t", header=None, na_values=".")
    options = {"factor_covariance": "class", "class_residuals": True, **FEW}
    one, two = (lc.fit_gmm(table.iloc[:, 3:], k, **options) for k in (1, 2))
    assert (one.n, one.n_parameters) == (5866, 11)
    assert one.loglik == pytest.approx(want["fits"][0]["loglik"], abs=1e-3)
    assert one.scaling == pytest.approx(want["fits"][0]["mlr_scaling"], abs=1.5e-4)
    assert two.loglik >= want["fits"][1]["loglik"]


@pytest.mark.parametrize(
    ("missing", "residuals", "factor_covariance", "class_residuals"),
    list(product([0, 0.2], ["wave", "equal"], ["equal", "class", "none"], [False, True])),
)
def test_every_structure_is_a_maximum_of_the_plain_density(
    missing, residuals, factor_covariance, class_residuals
):
    y = draw_gmm(200, times=(1, 2, 4, 6), missing=missing)
    y = y[~np.isnan(y).all(axis=1)]
    options = {"factor_covariance": factor_covariance, "class_residuals": class_residuals}
    fit = lc.fit_gmm(y, 2, [1, 2, 4, 6], residuals=residuals, **options, **FEW)
    joint = gmm_densities(y, fit)
    posterior = softmax(joint, axis=1)
    count = 5 + {"equal": 3, "class": 6, "none": 0}[factor_covariance]
    count += (4 if residuals == "wave" else 1) * (2 if class_residuals else 1)

    assert fit.converged
    assert fit.n_parameters == count
    assert_allclose(fit.loglik, logsumexp(joint, axis=1).sum(), rtol=1e-11)
    assert_allclose(fit.posterior, posterior, atol=1e-9)
    assert_allclose(fit.entropy, 1 + xlogy(posterior, posterior).sum() / (len(y) * np.log(2)))
    assert best_nudge(fit, lambda nudged: gmm_densities(y, nudged)) < 0
    assert fit.means[0, 0] < fit.means[1, 0]
    assert f"{fit.loglik:.3f}" in repr(fit)


@pytest.mark.parametrize("factor_covariance", ["equal", "class"])
def test_many_waves_with_half_the_values_missing(factor_covariance):
    times = np.arange(20) / 5
    y = draw_gmm(120, times=times, missing=0.5)
    fit = lc.fit_gmm(y, 2, times, factor_covariance=factor_covariance, starts=6, finals=2)
    assert_allclose(fit.loglik, logsumexp(gmm_densities(y, fit), axis=1).sum(), rtol=1e-11)
    assert best_nudge(fit, lambda nudged: gmm_densities(y, nudged)) < 0


def test_in_a_cohort_design_no_fit_rests_on_the_variance_floor():
    """Waves that are never seen together let the likelihood rise up to a singular covariance."""
    rng, waves, shape = np.random.default_rng(1), np.arange(7), (600, 1)
    classes = rng.integers(3, size=shape)
    level, slope = 2.5 * classes + rng.normal(size=shape), rng.normal(0.5, 0.3, shape)
    y = level + (slope + 0.4 * (classes == 1)) * waves / 2 + rng.normal(size=(600, 7))
    y[abs(waves - 1 - np.random.default_rng(2).integers(5, size=shape)) > 1] = np.nan
    with pytest.raises(lc.FitError, match="collapses a class"):
        lc.fit_gmm(y, 3, factor_covariance="class")


def test_one_class_is_the_growth_curve_with_its_standard_errors():
    y, school = draw_gmm(300, missing=0.15), np.arange(300) // 10
    mixture, curve = lc.fit_gmm(y, 1, cluster=school), lc.fit_growth(y, cluster=school)
    assert_allclose(mixture.loglik, curve.loglik, rtol=1e-11)
    ours = mixture.estimates.loc[curve.estimates.index, curve.estimates.columns]
    assert_allclose(ours, curve.estimates, rtol=1e-5)


@pytest.mark.parametrize("tied", [False, True])
def test_pooling_the_products_changes_no_persons_log_likelihood(tied):
    y, weights = draw_gmm(200, missing=0.2), np.random.default_rng(0).uniform(0.5, 2, 200)
    fit = lc.fit_gmm(np.round(y / 2) if tied else y, 2, weights=weights, starts=4, finals=2)
    separate = copy(fit.model)
    separate.pooled = False
    assert fit.model.pooled and bool(fit.model.grids) == tied
    ours, theirs = (Likelihood(each).derivatives(fit.theta, True) for each in (fit.model, separate))
    assert_allclose(ours[1], theirs[1], atol=1e-9)


def test_units_and_the_origin_of_time_change_nothing():
    y = draw_gmm(300)
    fit = lc.fit_gmm(y, 2, **FEW)
    other = lc.fit_gmm(1e6 + 1e-3 * y, 2, times=[2001, 2002, 2003, 2004], **FEW)
    assert_allclose(other.loglik + y.size * np.log(1e-3), fit.loglik, atol=1e-3)
    assert_allclose(np.sort(other.proportions), np.sort(fit.proportions), atol=1e-5)


def test_an_improper_factor_covariance_is_kept_and_flagged():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(300, 4))
    y = 5 * rng.integers(2, size=(300, 1)) + noise - 0.6 * noise.mean(axis=1, keepdims=True)
    fit = lc.fit_gmm(y, 2, residuals="equal", **FEW)
    assert np.linalg.eigvalsh(fit.factor_covariance[0])[0] < 0
    assert "Improper solution" in repr(fit)


def test_a_class_of_identical_persons_is_never_chosen():
    y = draw_gmm(120, classes=1)
    y[:30] = 0
    fit = lc.fit_gmm(y, 2, factor_covariance="none", class_residuals=True)
    assert fit.starts.n_discarded > 0
    assert fit.residual_variances.min() > 0.01


def test_without_factor_variances_a_saturated_curve_is_a_profile_analysis():
    y = draw_gmm(200, times=(0, 1, 2), missing=0.1)
    curves = lc.fit_gmm(y, 2, degree=2, factor_covariance="none", **FEW)
    profiles = lc.fit_lta(y, 2, variances="equal", **FEW)
    assert curves.loglik == pytest.approx(profiles.loglik, abs=1e-6)
    assert curves.n_parameters == profiles.n_parameters
