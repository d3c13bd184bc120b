"""Richer growth mixtures against OpenMx, Mplus, lcmm and the density written out."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from growths import FEW, case, check_mixture, densities, draw, joint, moments, of_class
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp

import latentcube as lc
from latentcube.panels.panel import as_panel

MPLUS = {"by_class": ["cov", "residual"], "rounded": False}
MODELS = [
    {"times": "age", "weights": "w"},
    {"times": "age", "knots": [2], "random": ["intercept", "slope1"], "class_residuals": True},
    {"basis": "latent", "by_class": ["loading(2)"], "outcome_on": "stress"},
    {"factors_on": ["x", "sex"], "by_class": ["mean(slope) on sex"], "classes_on": ["x"]},
    {"times": "age", "factor_covariance": "none", "residuals": "equal"},
    {"weights": "w", "residuals": "equal"},
    {"weights": "w", "by_class": ["var(intercept)", "residual(0)"]},
    {"degree": 2, "random": ["intercept", "quadratic"], "equal": [["mean(quadratic)"]]},
    {"factor_covariance": "class", "fixed": {"var(slope) class 2": 0.2}},
    {"times": "age", "fixed": {"share(1)": 0.4}},
]


@pytest.mark.parametrize("options", MODELS)
def test_every_model_is_a_maximum_of_the_plain_density(options):
    y = draw(200, classes=2)
    fit = check_mixture(y, options)
    model, estimates = fit.model, fit.estimates.estimate
    assert f"{fit.loglik:.3f}" in repr(fit)
    assert fit.n_parameters == len(fit.inference.free)
    assert np.isfinite(fit.bivariate_residuals).all(axis=None)
    assert_allclose(model.reported(model.working(estimates)), estimates, atol=1e-9)
    for name, value in options.get("fixed", {}).items():
        assert estimates[name] == pytest.approx(value, abs=1e-12)
        assert np.isnan(fit.estimates.se[name])
    if "weights" not in options:
        one = type(fit)(model.on(as_panel(y[3:4], "wave")), fit.theta, fit.starts)
        assert_allclose(one.posterior, fit.posterior[3:4], atol=1e-9)


@pytest.mark.parametrize(
    ("waves", "options"),
    [
        (5, {"times": "age", "class_residuals": True}),
        (5, {"basis": "latent"}),
        (20, {"times": "age"}),
    ],
)
def test_tied_scores_are_blurred_person_by_person(waves, options):
    y = draw(150, waves, classes=2)
    y = y.copy(data=(y - 0.9 * (waves > 5) * y["age"]) / 2).round()
    assert check_mixture(y, options | {"rounded": True}).rounded


@pytest.mark.parametrize("name", ["covariates", "latent_basis", "personal_times", "piecewise"])
def test_openmx(reference, name):
    data, want = case(reference / "gmm" / f"gmm_{name}")
    x = data.filter(like="x")
    options = {
        "covariates": {"factors_on": x, "classes_on": x},
        "latent_basis": {"basis": "latent"},
        "personal_times": {"times": data.filter(like="t"), "classes_on": x, "residuals": "equal"},
        "piecewise": {"knots": [2]},
    }[name]
    fit = lc.fit_gmm(data.filter(like="y"), 2, **options, **FEW)
    assert fit.loglik == pytest.approx(want["loglik"], abs=1e-5)
    assert fit.n_parameters == want["n_parameters"]
    for values, column in (want, "estimate"), (want["se"], "se"):
        ours, spread = fit.estimates[column], np.array(values["factor_covariance"])
        expected = {
            r"^mean\(\w+\) class": np.ravel(values["means"]),
            "^(var|cov)": np.r_[np.diag(spread), spread[np.triu_indices(len(spread), 1)]],
            "^residual": values["residual_variances"][: 1 if name == "personal_times" else None],
            r"^share\(2\) on": [row[1] for row in values["class_logits"]] * bool(x.size),
            r"^mean\(\w+\) on": np.ravel(values.get("factor_slopes", [])),
            "^loading": [row[1] for row in values.get("loadings", [])[1:-1] if "latent" in name],
        }
        for pattern, theirs in expected.items():  # OpenMx's numerical Hessian is off by up to 0.5%.
            assert_allclose(
                ours.filter(regex=pattern), theirs, rtol=1e-2 if column == "se" else 0, atol=2e-4
            )


def published(public, name):
    return json.loads((public / name / "expected.json").read_text())


def test_lcmm_on_a_long_file_with_personal_times(public):
    data = pd.read_csv(public / "lcmm_gmm_long" / "data.csv")
    data["visit"] = data.groupby("ID").cumcount()
    y = lc.read_panel(
        data,
        id="ID",
        wave="visit",
        indicators=["Y"],
        covariates=["X1", "X2", "X3"],
        varying=["Time"],
    )
    options = {"times": "Time", "residuals": "equal", "factors_on": ["X1"]}
    fits = lc.fit_growth(y, **options), lc.fit_gmm(y, 2, classes_on=["X2", "X3"], **options, **FEW)
    for fit, want in zip(fits, published(public, "lcmm_gmm_long")["fits"], strict=True):
        assert fit.loglik == pytest.approx(want["loglik"], abs=0.005)
        assert fit.n_parameters == want["free_parameters"]
        ours = fit.estimates.loc["mean(slope) on X1", ["estimate", "se"]]
        assert_allclose(ours, want["time_by_x1"], atol=1e-3)


def test_mplus_with_some_factors_random(public):
    y = pd.read_csv(public / "paquid_gmm" / "data.csv")
    for i, want in enumerate(published(public, "paquid_gmm")["fits"]):
        freed = {3: ["var(intercept)"], 4: ["var", "cov"]}.get(i, [])
        options = {"random": ["intercept", "slope"][:i], "by_class": freed, "rounded": False}
        fit = lc.fit_gmm(y, 2, degree=2, **options)
        assert fit.loglik == pytest.approx(want["loglik"], abs=2e-3)
        assert fit.n_parameters == want["free_parameters"]
        assert fit.scaling == pytest.approx(want["mlr_scaling"], abs=2e-3)


def test_mplus_with_a_covariance_freed_by_class(public):
    want = published(public, "lsay_gmm")
    table = pd.read_csv(public / "lsay_gmm" / want["file"], sep="\t", header=None, na_values=".")
    fit = lc.fit_gmm(table.iloc[:, 3:], 2, **MPLUS, **FEW)
    assert fit.n_parameters == 21
    assert fit.loglik == pytest.approx(want["fits"][1]["loglik"], abs=1e-3)
    assert fit.scaling == pytest.approx(want["fits"][1]["mlr_scaling"], abs=2e-4)
    ours = fit.estimates.loc["cov(intercept, slope) class 2", ["estimate", "se_robust"]]
    assert_allclose(ours, [-1.138, 0.465], atol=2e-3)


def test_three_ways_to_free_a_covariance_agree():
    y, variances = draw(200, classes=2), ["var(intercept)", "var(slope)"]
    ways = [
        {"by_class": "cov"},
        {"factor_covariance": "class", "equal": [[name] for name in variances]},
        {
            "by_class": ["var", "cov"],
            "equal": [[f"{v} class 1", f"{v} class 2"] for v in variances],
        },
    ]
    first, *others = (lc.fit_gmm(y, 2, **way, **FEW) for way in ways)
    for other in others:
        assert (other.loglik, other.n_parameters) == (pytest.approx(first.loglik), 14)
        assert_allclose(other.curves, first.curves, atol=1e-4)


@pytest.mark.parametrize("options", MODELS[:4])
def test_simulated_data_have_the_models_moments(options):
    y = draw(200, classes=2)
    fit, rng, errors = lc.fit_gmm(y, 2, **options, **FEW), np.random.default_rng(0), []
    seen = y.notnull().all("wave").to_numpy()
    for _ in range(20):
        panel, classes = fit.model.generate(fit.theta, rng)
        for k in (0, 1):
            mean, covariance = moments(y, of_class(fit.estimates.estimate, k + 1), options)
            own = seen & (classes[:, 0] == k)
            gaps = (panel.values[..., 0] - mean)[own, :, None]
            errors.append(np.linalg.solve(np.linalg.cholesky(covariance[own]), gaps)[..., 0])
    errors = np.concatenate(errors)
    assert_allclose(errors.T @ errors / len(errors), np.eye(5), atol=5 / np.sqrt(len(errors)))


def flat_slopes(classes):
    y, rng = draw(150, 4, 0.1, classes, seed=3), np.random.default_rng(5)
    level = 7 * rng.integers(classes, size=(150, 1)) + rng.normal(size=(150, 1))
    noise = rng.normal(size=y.shape) * [0.7, 1, 1, 0.7]
    return y.copy(data=0 * y + level + y["wave"].to_numpy() + noise)


@pytest.mark.parametrize("classes", [1, 2])
@pytest.mark.parametrize("options", [{}, {"times": "age", "degree": 2}])
def test_the_best_proper_solution_is_the_maximum_over_cholesky_factors(classes, options):
    y, options = flat_slopes(classes), options | {"residuals": "equal"}
    fit = lc.fit_gmm(y, 2, **options, **FEW) if classes > 1 else lc.fit_growth(y, **options)
    proper = fit.best_proper
    assert fit.improper and not proper.improper
    assert f"{proper.loglik:.3f}" in repr(fit)
    assert "boundary" in [flag.code for flag in proper.flags]
    assert np.isfinite(proper.estimates.se).all()
    values, q = proper.estimates.estimate.copy(), options.get("degree", 1) + 1
    spreads, rest = (
        values.filter(regex="^(var|cov)").index,
        values.filter(regex="^(mean|res)").index,
    )

    def loss(x):
        root = np.zeros((q, q))
        root[np.tril_indices(q)] = x[: len(spreads)]
        spread = root @ root.T
        values[spreads] = np.r_[np.diag(spread), spread[np.triu_indices(q, 1)]]
        values[rest] = x[len(spreads) :]
        own = joint(y, values, options) if classes > 1 else densities(y, values, options)[:, None]
        return -logsumexp(own, axis=1).sum()

    found = (
        proper.factor_covariance.values[0] if classes > 1 else fit.curve.factor_covariance(values)
    )
    start = np.r_[np.linalg.cholesky(found + 1e-12 * np.eye(q))[np.tril_indices(q)], values[rest]]
    assert loss(start) == pytest.approx(-proper.loglik, abs=1e-6)
    assert minimize(loss, start + 0.003, options={"maxiter": 12}).fun > -proper.loglik - 1e-5


def test_a_comparison_can_be_of_proper_solutions():
    y = flat_slopes(2)
    best, proper = (
        lc.compare(y, [1, 2], "gmm", residuals="equal", solution=solution, **FEW)
        for solution in ("best", "proper")
    )
    assert best.fits[2].improper and not proper.fits[2].improper
    assert proper.table.loglik[2] == pytest.approx(best.fits[2].best_proper.loglik)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"var(slope) class 1": 0}}, "share var.slope.*by_class"),
        ({"fixed": {"mean(slope) class 3": 0}}, "names class 3"),
        ({"by_class": "loading"}, "no parameter"),
        ({"factor_covariance": "none", "fixed": {"var(slope)": 1}}, "no parameter"),
        ({"equal": [["share(1)", "mean(slope)"]]}, "cannot be held equal"),
    ],
)
def test_bad_options_are_refused_with_the_reason(options, message):
    with pytest.raises(lc.InputError, match=message):
        lc.fit_gmm(draw(classes=2), 2, **options)


def test_likelihood_ratio_tests_see_which_shapes_are_nested():
    y, wider = draw(200, classes=2), [{"degree": 2}, {"knots": [2]}, {"basis": "latent"}]
    for fit in (lc.fit_growth, partial(lc.fit_gmm, n_classes=2, **FEW)):
        line = fit(y, residuals="equal")
        bent, pieces, latent, regressed = (fit(y, **each) for each in [*wider, {"factors_on": "x"}])
        for free in (bent, pieces, latent, regressed):
            test = lc.lr_test(line, free)
            assert test.statistic == pytest.approx(2 * (free.loglik - line.loglik))
            assert test.df == free.n_parameters - line.n_parameters
        with pytest.raises(lc.InputError, match="not a special case"):
            lc.lr_test(latent, bent)


def test_a_constraint_on_a_class_binds_the_best_one_or_the_one_that_was_meant():
    y, options = draw(200, classes=2), {"fixed": {"mean(slope) class 1": 1.8}, **FEW}
    best, meant = lc.fit_gmm(y, 2, **options), lc.fit_gmm(y, 2, keep_order=True, **options)
    assert best.means[0, 0] > best.means[1, 0] and meant.means[0, 0] < meant.means[1, 0]
    assert best.loglik > meant.loglik
    assert ["class_order" in [f.code for f in fit.flags] for fit in (best, meant)] == [True, False]


def test_a_fixed_residual_variance_is_that_of_the_recorded_scores():
    y = (draw(200, classes=2) / 2).round()
    free = lc.fit_gmm(y, 2, rounded=True, **FEW)
    fixed = {"residual(1)": free.estimates.estimate["residual(1)"]}
    assert lc.fit_gmm(y, 2, rounded=True, fixed=fixed, **FEW).loglik == pytest.approx(free.loglik)


def test_diaries_that_outnumber_their_writers_and_hardly_have_noise():
    rng, days = np.random.default_rng(0), np.arange(120)
    level, slope = rng.normal(size=(2, 40, 1))
    y = level + 8 * (np.arange(40) < 15)[:, None] + 0.01 * slope * days
    fit = lc.fit_gmm(y + rng.normal(0, 0.01, y.shape), 2, residuals="equal", **FEW)
    assert_allclose(fit.proportions, [25 / 40, 15 / 40], atol=1e-3)
    assert fit.residual_variances[0, 0] == pytest.approx(1e-4, rel=0.1)
