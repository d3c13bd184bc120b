"""What predictors and distal outcomes share: their errors, the survey, and the checks."""

import numpy as np
import pandas as pd
import pytest
from later_steps import SEARCH, jacobian
from mixtures import draw_lta
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import chi2, norm
from scipy.stats import t as student

import latentcube as lc
from latentcube.cautions import CautionWarning


@pytest.mark.parametrize("design", [[], ["cluster"], ["weights"], ["weights", "strata", "cluster"]])
def test_standard_errors_are_the_sandwich_of_all_three_steps(blurred, design):
    _, y, table = blurred
    y, (treated, later) = y.to_numpy(), table.to_numpy().T
    place = np.argsort(np.argsort(later + treated))
    survey = {"weights": np.ones(600), "strata": np.zeros(600), "cluster": place}
    complex = {"weights": np.exp(later / 2), "strata": place // 100, "cluster": place // 10}
    options = {name: complex[name] for name in design}
    weights, strata, cluster = (survey | options).values()
    fit = lc.fit_lta(y, 2, variances="equal", **options, **SEARCH)
    modal = fit.paths.to_numpy()[:, 0] - 1

    def joint(first):
        density = norm.logpdf(y[:, None], first[1:5].reshape(2, 2), np.sqrt(first[5:])).sum(axis=2)
        return density + np.log([first[0], 1 - first[0]])

    def equations(everything):
        first, right, beta, means = np.split(everything, [7, 9, 11])
        errors = np.array([[right[0], 1 - right[0]], [1 - right[1], right[1]]])

        def third(beta):
            prior = softmax(np.outer(beta[0] + beta[1] * treated, [0, 1]), axis=1)
            return np.log((prior @ errors)[range(fit.n), modal])

        return (weights / weights.mean())[:, None] * np.c_[
            jacobian(lambda first: logsumexp(joint(first), axis=1), first),
            softmax(joint(first), axis=1) * (np.eye(2)[modal] - right),
            jacobian(third, beta),
            np.linalg.inv(errors)[modal] * (later[:, None] - means),
        ]

    odds = lc.fit_predictors(fit, table["treated"], method="three-step").odds
    means = lc.fit_distal(fit, table["later"]).means
    first = np.r_[fit.initial[0], fit.means.to_numpy().ravel(), fit.variances[0]]
    posterior = softmax(joint(first), axis=1) * weights[:, None]
    right = (posterior * np.eye(2)[modal]).sum(axis=0) / posterior.sum(axis=0)
    estimates = np.r_[first, right, odds["estimate"], means["estimate"]]
    assert_allclose(equations(estimates).sum(axis=0), 0, atol=5e-3)
    slopes = jacobian(lambda each: equations(each).sum(axis=0), estimates, 1e-4)
    influence = pd.DataFrame(np.linalg.solve(slopes, equations(estimates).T).T)
    totals = influence.groupby([strata, cluster]).sum().groupby(level=0)
    variances = sum(len(each) * each.var(ddof=bool(design)) for _, each in totals)
    assert_allclose(np.r_[odds["se"], means["se"]], np.sqrt(variances[9:]), rtol=1e-3)
    freedom = len(set(cluster)) - len(set(strata)) if "cluster" in design else np.inf
    assert_allclose(means["high"] - means["estimate"], means["se"] * student.isf(0.025, freedom))


@pytest.mark.parametrize("method", ["two-step", "three-step"])
def test_whole_weights_and_frequencies_are_repeated_rows(method):
    """With each person's copies as one cluster, the errors too are those of the weights."""
    rng, n = np.random.default_rng(13), 500
    y = draw_lta(n, gap=2.0, missing=0.1)
    y[np.isnan(y).all(axis=(1, 2))] = 0.5
    high = np.nanmean(y, axis=(1, 2)) > np.nanmean(y)
    counts = rng.integers(1, 3, n) + 2 * high
    table = pd.DataFrame({"x": high + rng.normal(size=n), "later": high + rng.normal(size=n)})
    table.loc[::9, "x"] = np.nan
    rows = np.arange(n).repeat(counts)

    def steps(y, table, **survey):
        fit = lc.fit_lta(y, 2, **survey, **SEARCH)
        result = lc.fit_predictors(fit, table[["x"]], method=method)
        distal = lc.fit_distal(fit, table["later"], covariates=table["x"])
        parts = result.odds, result.transition_odds, distal.means, distal.slopes
        estimates = np.vstack([each[["estimate", "se"]] for each in parts])
        # A test's prior counts for less among more rows, which shows most on rare moves.
        return estimates, result.shares("x", [0, 1]), result.tests["statistic"].iloc[:2]

    copies = table.iloc[rows].reset_index(drop=True)
    weighted = steps(y, table, weights=counts, cluster=np.arange(n))
    for one, other, close in zip(
        weighted, steps(y[rows], copies, cluster=rows), (2e-3, 5e-3, 0.1), strict=True
    ):
        assert_allclose(one, other, rtol=close, atol=close / 2)
    for one, other in zip(steps(y, table, frequencies=counts), steps(y[rows], copies), strict=True):
        assert_allclose(one, other, rtol=1e-3, atol=1e-4)
    assert np.abs(weighted[0] - steps(y, table)[0]).max() > 0.2


def test_rows_are_matched_by_id_and_missing_values_are_counted(blurred):
    fit, _, table = blurred
    holes = table.astype("Float64").mask(np.arange(1200).reshape(600, 2) % 50 < [1, 0])
    shuffled = holes.sample(frac=1, random_state=0)
    plain, result = lc.fit_predictors(fit, holes.to_numpy(float)), lc.fit_predictors(fit, shuffled)
    assert_allclose(result.odds["se"], plain.odds["se"])
    assert "576 persons; 24 more lack a predictor (treated: 24)" in result.description
    distal = lc.fit_distal(fit, shuffled)
    assert distal.tests[["n", "n_missing"]].to_numpy().tolist() == [[576, 24], [600, 0]]
    assert "who have each (treated: 576, later: 600)" in distal.description
    half = lc.fit_distal(fit, table["later"].where(np.arange(600) % 2 == 0))
    assert half.n == 300 and "for 300 persons; 300 more lack the outcome" in half.description
    alone = lc.fit_distal(fit, table["later"])
    assert_allclose(distal.means.loc["later"], alone.means.loc["later"])


@pytest.mark.filterwarnings("ignore:.*20 clusters")
def test_the_steps_inherit_clusters(blurred):
    fit, y, table = blurred
    school = np.argsort(np.argsort(table["later"].to_numpy())) // 30
    nested = lc.fit_lta(y, 2, variances="equal", cluster=school, **SEARCH)
    inherited = lc.fit_distal(nested, table)
    assert_allclose(inherited.means, lc.fit_distal(fit, table, cluster=school).means)
    plain = lc.fit_distal(fit, table)
    assert (inherited.means["se"]["later"] > 2 * plain.means["se"]["later"]).all()
    z = inherited.pairwise["estimate"] / inherited.pairwise["se"]
    assert_allclose(inherited.tests["p"], 2 * student.sf(z.abs(), 19), rtol=1e-6)
    assert_allclose(inherited.pairwise["p"], inherited.tests["p"], rtol=1e-6)
    with pytest.raises(ValueError, match="all in one cluster"):
        lc.fit_distal(nested, table["later"].where(school == 9))
    for step in lc.fit_predictors, lc.fit_distal:
        with pytest.warns(CautionWarning, match="20 clusters"):
            result = step(nested, table)
        assert [flag.code for flag in result.flags] == ["few_clusters"]
        assert_allclose(result.tests["p"], chi2.sf(result.tests["statistic"], result.tests["df"]))


def test_bad_arguments_are_refused(blurred):
    fit, y, table = blurred
    for call, message in [
        (lambda: lc.fit_predictors(fit, table, reference=0), "reference is 0.*from 1 to 2"),
        (lambda: lc.fit_predictors(fit, table, method="bch"), "method is 'bch'"),
        (lambda: lc.fit_predictors(fit, table[[]]), "no columns"),
        (lambda: lc.fit_predictors(fit, table).transition_odds, "no transitions"),
        (lambda: lc.fit_predictors(fit, table).shares("sex"), "by is 'sex'"),
        (lambda: lc.fit_predictors(fit, table, by_origin=False), "Leave out by_origin=False"),
        (lambda: lc.fit_predictors(fit, table, transitions_on=["x"]), "transitions_on is 'x'"),
        (lambda: lc.fit_distal(fit, table, covariates=np.ones(600)), "Covariate 'x1' is constant"),
        (lambda: lc.fit_predictors(table, fit), "fit is a DataFrame"),
        (lambda: lc.fit_distal(lc.fit_lta(y, 1), table), "one class"),
        (lambda: lc.fit_distal(fit, table, level=95), "level is 95"),
        (lambda: lc.fit_distal(fit, table, wave=2), "wave is 2"),
        (lambda: lc.fit_distal(fit, table * np.nan), "'treated' has no values"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    first = table.where(fit.paths[:, 0].to_series() == 1)
    for step, options in (lc.fit_predictors, {"method": "three-step"}), (lc.fit_distal, {}):
        with pytest.raises(lc.FitError, match="Class 2 is"):
            step(fit, first, **options)
