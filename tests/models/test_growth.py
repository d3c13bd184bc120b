import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import latentcube as lc
from latentcube.kernels.growth import core as growth
from latentcube.kernels.growth.groups import FIT, by_moments
from latentcube.models.long_work import NEVER

CASES = ["complete", "fiml", "free_residuals", "negative_variance"]
LAVAAN = {
    "chi_square": "chisq",
    "df": "df",
    "p": "pvalue",
    "CFI": "cfi",
    "TLI": "tli",
    "RMSEA": "rmsea",
    "RMSEA_low": "rmsea.ci.lower",
    "RMSEA_high": "rmsea.ci.upper",
    "SRMR": "srmr",
}


def load(reference, case):
    folder = reference / "growth" / f"lgcm_{case}"
    return pd.read_csv(folder / "data.csv"), json.loads((folder / "expected.json").read_text())


def lines(n=300, waves=5, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(2, 1, (n, 1)) + rng.normal(0.3, 0.3, (n, 1)) * np.arange(waves)
    y += rng.normal(0, 0.6, y.shape)
    y[:, 1:][rng.random((n, waves - 1)) < missing] = np.nan
    return y


@pytest.mark.parametrize("case", CASES)
def test_fit_matches_lavaan(reference, case):
    y, expected = load(reference, case)
    model, measures = expected["model"], expected["fit"]
    arguments = model["times"], model["degree"], model["residuals"].replace("free", "wave")

    fit = lc.fit_growth(y, *arguments)

    def values(key):
        return [expected[key][name] for name in model["parameter_names"]]

    assert (fit.n, fit.n_parameters) == (measures["ntotal"], measures["npar"])
    assert_allclose(fit.loglik, measures["logl"], atol=1e-6, rtol=0)
    assert_allclose(fit.estimates.estimate, values("estimates"), atol=2e-6)
    assert_allclose(fit.estimates.se, values("se_observed_information"), rtol=1e-4)
    assert_allclose(fit.estimates.se_robust, values("se_mlr"), rtol=1e-4)
    other = lc.fit_growth(y, *arguments, information="expected")
    assert_allclose(other.estimates.se, values("se_expected_information"), rtol=1e-4)
    assert_allclose(fit.scores[:5], expected["scores_first_rows"]["rows"], rtol=1e-3, atol=1e-3)
    assert_allclose(fit.goodness[list(LAVAAN)], [measures[k] for k in LAVAAN.values()], atol=1e-5)
    assert_allclose([fit.indices["AIC"], fit.indices["BIC"]], [measures["aic"], measures["bic"]])
    assert sum("negative" in fault for fault in fit.improper) == len(expected["negative_variances"])
    assert ("Improper" in repr(fit)) == bool(fit.improper)


def test_cluster_robust_errors_match_lavaan_whatever_the_order_of_labels(reference):
    data, expected = load(reference, "clustered")
    data = data.rename_axis("id")
    schools = data.pop("school").map("school {}".format).sample(frac=1, random_state=0)

    fit = lc.fit_growth(data, cluster=schools)

    assert_allclose(fit.estimates.estimate, expected["estimates"], atol=1e-5)
    assert_allclose(fit.estimates.se_robust, expected["se_cluster"], rtol=1e-4)
    assert "40 clusters" in repr(fit)


def test_fit_matches_mplus(public):
    folder = public / "mplus_guide_growth"
    expected = json.loads((folder / "expected.json").read_text())["fits"][0]
    printed = list(expected["estimates_and_se"]["all"].values())

    fit = lc.fit_growth(np.loadtxt(folder / "ex6.1.dat"))

    table = [*printed[1:5], printed[0], *printed[5:]]
    assert_allclose(fit.estimates[["estimate", "se"]], table, atol=1e-3)
    assert_allclose(
        [fit.loglik, fit.indices["aBIC"], *fit.goodness[["chi_square", "p", "CFI", "SRMR"]]],
        [expected[key] for key in ("loglik", "abic", "chi2", "chi2_p", "cfi", "srmr")],
        atol=1e-3,
        rtol=0,
    )


@pytest.mark.parametrize("residuals", ["wave", "equal"])
@pytest.mark.parametrize(("degree", "missing"), [(0, 0.0), (1, 0.3), (3, 0.0), (3, 0.1)])
def test_reported_estimates_maximise_the_normal_density(degree, missing, residuals):
    y, times = lines(150, 6, missing), [0, 1, 2, 4, 5, 8]
    fit = lc.fit_growth(y, times, degree, residuals)
    estimates, loadings = fit.estimates.estimate, np.vander(times, degree + 1, increasing=True)
    mean = loadings @ estimates.filter(like="mean")
    covariance = loadings @ fit.curve.factor_covariance(estimates.to_numpy()) @ loadings.T
    covariance += np.eye(6) * estimates.filter(like="residual").to_numpy()

    loglik = sum(
        stats.multivariate_normal.logpdf(row[has], mean[has], covariance[np.ix_(has, has)])
        for row, has in zip(y, ~np.isnan(y), strict=True)
    )

    assert_allclose(fit.loglik, loglik, rtol=1e-10)
    assert_allclose(fit.scores.sum() / fit.scores.std(), 0, atol=1e-5)
    assert_allclose(fit.trajectory(), mean)
    assert_allclose(fit.trajectory([0.0]), estimates.iloc[0])


@pytest.mark.parametrize("residuals", ["wave", "equal"])
@pytest.mark.parametrize(("unit", "offset"), [(1e-8, 0.0), (1e8, 0.0), (1.0, 1e7)])
def test_units_and_origins_change_nothing(unit, offset, residuals):
    y = lines(missing=0.1)
    plain = lc.fit_growth(y, None, 2, residuals)

    moved = lc.fit_growth(y * unit + offset, np.arange(2001, 2006), 2, residuals)

    assert_allclose(moved.loglik + np.isfinite(y).sum() * np.log(unit), plain.loglik)
    assert_allclose(moved.goodness, plain.goodness, atol=1e-5)
    for name, power in (("mean(quadratic)", 1), ("var(quadratic)", 2)):
        assert_allclose(moved.estimates.loc[name], plain.estimates.loc[name] * unit**power, 1e-5)


def test_groups_that_share_a_covariance_climb_to_the_closed_form():
    sample = lc.fit_growth(lines(), residuals="equal").sample
    slots = np.repeat(sample.curve.model.slots, 2, axis=0)
    slots[1, :2] = 6, 7
    weight, ones = 1 / (1 + np.exp(sample.y[0])), np.vstack([np.ones(len(sample)), sample.y])
    moments = np.array([[np.tril(share * ones @ ones.T)] for share in (weight, 1 - weight)])

    ends = []
    for closed in (True, False):
        theta = np.r_[sample.curve.model.start, 0, 0]
        model = sample.curve.model._replace(slots=slots, closed=closed, start=theta.copy())
        work, loglik = growth.workspace(model), np.zeros((1, 1))
        by_moments(FIT, model, moments[None], theta[None], 1e-12, work, NEVER, loglik)
        ends.append([loglik.item(), *theta])

    assert_allclose(*ends, rtol=1e-7, equal_nan=False)


def test_time_scores_come_from_numeric_waves_and_empty_persons_are_reported():
    y = lines(waves=4)
    y[7] = np.nan
    panel = xr.DataArray(y, dims=("person", "wave"), coords={"wave": [1, 2, 4, 6]})

    fit = lc.fit_growth(panel)

    assert fit.loglik == lc.fit_growth(y, [0, 1, 3, 5]).loglik
    assert "times 0, 1, 3, 5" in repr(fit)
    assert "299 persons; 1 without any outcome" in repr(fit)
    assert 7 not in fit.scores.index


def test_waves_never_seen_together_cost_degrees_of_freedom():
    y = lines(600)
    y[:300, 0] = y[300:, 4] = np.nan
    assert lc.fit_growth(y).goodness["df"] == 20 - 10 - 1


def test_too_few_persons_for_the_saturated_model_leave_no_test():
    fit = lc.fit_growth(lines(6, waves=8), residuals="equal")
    assert np.isnan(fit.goodness["chi_square"])
    assert "No chi-square test" in repr(fit)


def one_wave_each():
    return np.where(np.arange(5) == np.arange(300)[:, None] % 5, lines(), np.nan)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (lines(waves=3), {"degree": 2}, "not identified by 3 wave"),
        (lines(), {"times": [1] * 5}, "1 distinct time"),
        (lines(), {"times": [0, 1]}, "each of the 5 waves"),
        (lines(), {"times": list("abcde")}, "each of the 5 waves"),
        (lines(), {"residuals": "free"}, "Choose from"),
        (lines(), {"cluster": [1, 2]}, "2 rows"),
        (lines(), {"cluster": "school"}, "names 'school'"),
        (lines(), {"cluster": [None] + [1] * 299}, "missing for person 0"),
        (pd.DataFrame(lines()), {"cluster": pd.Series(1, range(1, 301))}, "row numbers"),
        (lines().T, {}, "rows are persons"),
        (lines() * [1, 1, np.nan, 1, 1], {}, "Wave 2 has no values"),
        (np.full((50, 4), 0.1), {}, "does not vary"),
        (np.ones((50, 4, 2)), {}, "one outcome"),
        (one_wave_each(), {}, "observed together"),
    ],
)
def test_bad_input_is_refused_with_the_reason(y, options, message):
    with pytest.raises(ValueError, match=message):
        lc.fit_growth(y, **options)


@pytest.mark.parametrize("residuals", ["wave", "equal"])
def test_a_likelihood_without_a_maximum_is_an_error(residuals):
    exact = lines()[:, :2] @ [[1, 1, 1, 1], [0, 1, 2, 3]]
    with pytest.raises(lc.FitError, match="no maximum"):
        lc.fit_growth(exact, residuals=residuals)
