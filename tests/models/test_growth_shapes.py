"""Richer growth curves against lavaan, Mplus, lcmm and the density written out."""

import json

import numpy as np
import pandas as pd
import pytest
from growths import case, densities, draw
from numpy.testing import assert_allclose

import latentcube as lc

EVERYTHING = {"factors_on": ["x", "sex"], "outcome_on": ["stress"], "weights": "w"}
MODELS = [
    {"times": "age"},
    {"times": "age", "degree": 2, "random": ["intercept", "slope"], "residuals": "equal"},
    {"times": "age", "knots": [1.5], "random": ["intercept", "slope2"], **EVERYTHING},
    {"times": "age", "degree": 0},
    {"basis": "latent", **EVERYTHING},
    {"knots": [2], "weights": "w"},
    {"random": ["slope"]},
    {"random": False, "factors_on": ["x"]},
    {"fixed": {"cov(intercept, slope)": 0.1, "mean(slope)": 1}, "equal": [["residual"]]},
    {"factors_on": ["x"], "fixed": {"residual(0)": 0, "mean(slope) on x": 0}},
]


def flat(expected, key=None):
    """Return a reference case's means, factor covariance and residuals, as we order them."""
    values = expected[key] if key else expected
    spread = np.array(values["factor_covariance"])
    pairs = spread[np.triu_indices(len(spread), 1)]
    return np.r_[values["means"][0], np.diag(spread), pairs, values["residual_variances"]]


@pytest.mark.parametrize(
    ("name", "options"),
    [("latent_basis", {"basis": "latent"}), ("piecewise", {"knots": [2]}), ("weights", {})],
)
def test_lavaan(reference, name, options):
    data, expected = case(reference / "growth" / f"lgcm_{name}")
    fit = lc.fit_growth(data.filter(like="y"), weights=data.get("weight"), **options)
    loadings = fit.estimates.filter(like="loading", axis=0)
    rest = fit.estimates.drop(loadings.index)

    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    assert fit.n_parameters == expected["n_parameters"]
    assert_allclose(rest.estimate, flat(expected), atol=2e-5)
    if name == "weights":
        assert_allclose(rest.se_robust, flat(expected, "se"), rtol=2e-3)
        return
    for column in ("se", "se_robust"):
        assert_allclose(rest[column], flat(expected, column), rtol=1e-4)
        if len(loadings):
            assert_allclose(loadings[column], np.array(expected[column]["loadings"])[1:-1, 1], 1e-4)
    ours = fit.goodness[["chi_square", "df", "CFI", "TLI", "RMSEA"]]
    assert_allclose(ours, list(expected["fit"].values()), atol=1e-5)


def test_the_examples_of_mplus(public):
    folder = public / "mplus_guide_growth_shapes"
    for want in json.loads((folder / "expected.json").read_text())["fits"]:
        data = pd.read_csv(folder / want["file"])
        options = {"ex6.8.csv": {"basis": "latent"}, "ex6.11.csv": {"knots": [2]}}.get(want["file"])
        if options is None:
            options = {"factors_on": data[["x1", "x2"]], "outcome_on": {"a": data.filter(like="a")}}
        fit = lc.fit_growth(data.filter(like="y"), range(data.filter(like="y").shape[1]), **options)
        assert fit.loglik == pytest.approx(want["loglik"], abs=1e-3)
        assert fit.n_parameters == want["free_parameters"]
    printed = want["estimates_and_se"]["all"]
    ours = fit.estimates.loc[["mean(slope) on x2", "outcome(y12) on a"], ["estimate", "se"]]
    assert_allclose(ours, [printed["s on x2"], printed["y12 on a32"]], atol=1e-3)


def check_against_the_density(y, options):
    fit = lc.fit_growth(y, **options)
    weights = (y["w"] / y["w"].mean()).to_numpy() if "weights" in options else np.ones(len(y))
    estimates, free = fit.estimates.estimate, fit.scores.columns
    moves = fit.curve.jacobian @ fit.curve.inverse_jacobian * fit.estimates.se[free].to_numpy()

    def slopes(around):
        sides = [[densities(y, around + s * 1e-3 * m, options) for m in moves.T] for s in (1, -1)]
        return np.subtract(*sides).T / 2e-3

    scores = slopes(estimates)
    assert_allclose(fit.loglik, weights @ densities(y, estimates, options), rtol=1e-10)
    assert_allclose(fit.scores * fit.estimates.se[free], scores, atol=1e-5)
    assert_allclose(weights @ scores, 0, atol=1e-4)
    for m in np.random.default_rng(0).normal(size=(2, len(free))):
        sides = [weights @ densities(y, estimates + s * moves @ m, options) for s in (1e-3, -1e-3)]
        step = np.linalg.lstsq(fit.curve.jacobian, moves @ m)[0]
        bend = step @ fit.sample.information(fit.theta, observed=True) @ step
        assert (2 * fit.loglik - sum(sides)) / 1e-6 == pytest.approx(bend, rel=1e-3)
    return fit


@pytest.mark.parametrize("options", MODELS)
def test_every_model_is_a_maximum_of_the_plain_density(options):
    fit = check_against_the_density(draw(), options)
    assert f"{fit.loglik:.3f}" in repr(fit)
    assert_allclose(fit.trajectory(fit.times), fit.trajectory())


def test_long_series_with_scattered_gaps_go_person_by_person():
    fit = check_against_the_density(draw(70, 24, 0.2), {"residuals": "equal"})
    assert not fit.curve.additive


def test_a_diary_of_a_year_fits():
    fit = lc.fit_growth(
        draw(40, 365, 0.2),
        "age",
        outcome_on="stress",
        equal=[["outcome on stress"]],
        residuals="equal",
    )
    estimates = fit.estimates.loc[["outcome(7) on stress", "residual"]]
    assert (abs(estimates.estimate - [0.2, 0.49]) < 3 * estimates.se).all()
    assert "No chi-square" in repr(fit)


@pytest.mark.parametrize("observed", [False, True])
def test_both_forms_give_the_same_derivatives(observed):
    fit = lc.fit_growth(draw(), degree=2, weights="w", fixed={"var(quadratic)": 0.01})
    sample, rows = fit.sample, np.arange(0, fit.n, 2)
    bounds, thetas = np.array([0, len(rows)]), fit.theta[None].copy()
    information = sample.group_information(rows, bounds, thetas, observed)[0]
    assert_allclose(information, sample.take(rows).information(fit.theta, observed), atol=1e-8)


def test_constraints_hold_exactly_and_are_counted():
    y = draw()
    fit = lc.fit_growth(y, fixed={"var(slope)": 0}, equal=[["residual(1)", "residual(3)"]])
    table = fit.estimates
    assert table.estimate[["var(slope)", "cov(intercept, slope)"]].tolist() == [0, 0]
    assert table.se.isna().sum() == 2
    assert_allclose(table.loc["residual(1)"], table.loc["residual(3)"])
    assert (fit.n_parameters, fit.improper) == (7, [])
    one = lc.fit_growth(y, random="intercept")
    assert one.loglik == pytest.approx(lc.fit_growth(y, fixed={"var(slope)": 0}).loglik)
    assert "var(slope)" not in one.estimates.index


def test_personal_times_do_not_depend_on_their_origin_or_form():
    y = draw()
    fit = lc.fit_growth(y, "age", 2)
    for times in (y["age"].to_numpy() + 2000, y["age"].to_pandas()[::-1] * 365, y["age"]):
        assert lc.fit_growth(y, times, 2).loglik == pytest.approx(fit.loglik, abs=1e-7)


def test_what_lacks_a_time_or_a_covariate_is_left_out_and_counted():
    y = draw(missing=0)
    y["age"][:3, 1] = y["age"][5] = y["x"][7] = np.nan
    with pytest.warns(lc.CautionWarning, match="lack a covariate of the growth factors"):
        fit = lc.fit_growth(y, "age", factors_on="x")
    kept = y.where(y["age"].notnull()).drop_isel(person=[5, 7])
    assert fit.loglik == pytest.approx(lc.fit_growth(kept, "age", factors_on="x").loglik)
    assert all(words in repr(fit) for words in ("118 persons", "1 more lack a cov", "8 scores"))


def test_frequencies_are_repeated_rows():
    y, counts = draw(), np.arange(120) % 3
    fit = lc.fit_growth(y, "age", frequencies=counts)
    repeated = y[np.arange(120).repeat(counts)].drop_vars("person")
    assert_allclose(fit.estimates, lc.fit_growth(repeated, "age").estimates, rtol=1e-6)
    assert len(fit.scores) == 80


def test_nesting_follows_the_models_and_not_their_options():
    y = draw()
    line, still = lc.fit_growth(y), lc.fit_growth(y, random="intercept", residuals="equal")
    wider = [{"degree": 2}, {"knots": [2]}, {"basis": "latent"}, {"factors_on": "x"}]
    bent, pieces, latent, regressed = (lc.fit_growth(y, **options) for options in wider)
    for fit in (bent, pieces, latent, regressed):
        assert line.nested_in(fit) and still.nested_in(fit) and not fit.nested_in(line)
    assert not (pieces.nested_in(bent) or latent.nested_in(bent) or bent.nested_in(latent))
    assert not still.nested_in(lc.fit_growth(y, "age"))
    assert not still.nested_in(lc.fit_growth(y[1:]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"knots": [4]}, "does not lie between"),
        ({"knots": [1.2, 1.4, 1.6], "random": False}, "so close together"),
        ({"knots": "middle"}, "knots is"),
        ({"knots": [2], "degree": 2}, "cannot have degree"),
        ({"basis": "latent", "times": "age"}, "no personal times"),
        ({"times": "agee"}, "names 'agee'"),
        ({"random": ["quadratic"]}, "Choose from"),
        ({"fixed": {"var(slop)": 0}}, "nearest names are 'var.slope"),
        ({"fixed": {"var(slope)": -1}}, "cannot be fixed"),
        ({"fixed": {"residual": 0}}, "not positive definite"),
        ({"fixed": {"var(slope)": 0, "cov(intercept, slope)": 1}}, "cannot be both"),
        ({"fixed": {"residual(0)": 1, "residual(1)": 2}, "equal": [["residual"]]}, "different"),
        ({"fixed": {"mean": 0, "var": 1, "cov": 0, "residual": 1}}, "nothing is left"),
        ({"equal": ["residual(0)", "residual(1)"]}, "lists of names"),
        ({"factors_on": "stress"}, "stress"),
    ],
)
def test_bad_options_are_refused_with_the_reason(options, message):
    with pytest.raises(lc.InputError, match=message):
        lc.fit_growth(draw(), **options)


@pytest.mark.parametrize("option", ["plain", "cluster", "weights", "factors_on"])
def test_the_scaled_chi_square_is_lavaans(reference, option):
    data, expected = case(reference / "growth" / "lgcm_scaled")
    columns = {"cluster": data["school"], "weights": data["w"], "factors_on": data["x"]}
    options = {name: each for name, each in columns.items() if name == option}
    ours = lc.fit_growth(data.filter(like="y"), **options).goodness
    names = ["chi_square", "df", "CFI", "SRMR"]
    names += [f"{name}_scaled" for name in ("chi_square", "CFI", "TLI", "RMSEA")]
    if option == "weights":  # lavaan's sandwich lacks the factor n / (n - 1).
        ours["chi_square_scaled"] *= 300 / 299
        names = names[:5]
    assert_allclose(ours[names], expected[option][: len(names)], atol=1e-5)
