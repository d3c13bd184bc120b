"""Constraints, covariates, groups, chains, traits and weights against enumeration and theory."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax, xlogy
from transitions import draw_pupils, joint_densities

import latentcube as lc
from latentcube.models.mixture.likelihood import Likelihood

FEW = {"starts": 16, "finals": 4, "threads": 1}
KINDS = {"categorical": ["item"], "counts": ["count"], "rounded": ["likert"]}
STATIONARY = {"transitions": "stationary"}
FORWARD = [[1, 1, 1], [0, 1, 1], [0, 0, 1]]
STAYING = [f"transition({k} to {k})" for k in (1, 2, 3)]
# Each model has 9 measurement parameters a class: classes, waves, options, and the count by hand.
MODELS = {
    "zeros": (3, 3, {"allowed": FORWARD}, 27 + 2 + 6),
    "by wave": ([2, 3, 2], 3, {}, 63 + 1 + 4 + 3),
    "partial": (2, 3, {"invariant": ["a", "item", "count"]}, 18 + 16 + 1 + 4),
    "groups": (
        2, 3,
        {"groups": "sex", "group_invariant": ["b"], "variances": "wave"},
        2 + 3 + 2 * (10 + 6) + 2 * 5,
    ),
    "covariates": (3, 3, {"initial_on": ["age", "sex"], "transitions_on": ["stress"]}, 27 + 6 + 16),
    "by origin": (
        3, 3,
        {"transitions_on": ["stress", "age"], "by_origin": True, "allowed": FORWARD, **STATIONARY},
        27 + 2 + 9,
    ),
    "stayers": (2, 4, {"stayers": True, "groups": "sex", **STATIONARY}, 18 + 2 * 5),
    "shared": (2, 3, {"stayers": "shared", "initial_on": ["age"], "weights": "w"}, 18 + 2 + 4 + 1),
    "chains": (2, 4, {"chains": 2, **STATIONARY}, 18 + 1 + 6),
    "second order": (2, 4, {"order": 2, "transitions_on": ["stress"]}, 18 + 1 + 2 + 8 + 3),
    "trait": (2, 3, {"random_intercept": True}, 18 + 5 + 1 + 4),
    "everything": (
        2, 3,
        {"random_intercept": True, "stayers": "shared", "transitions_on": ["stress"], **STATIONARY}
        | {"groups": "sex", "group_invariant": ["a", "likert", "count"], "weights": "w"},
        18 + 8 + 5 + 2 + 2 * 4 + 1,
    ),
    "named": (
        3, 3,
        {
            "fixed": {"mean(a) class 1": 0.1, "initial(2)": 0.3, "var(b) class 2": 90.0},
            "equal": [
                STAYING,
                ["P(item = 1) class 1", "P(item = 1) class 3"],
                ["var(a) class 1", "var(a) class 3", "latent var(likert) class 2"],
                ["mean(count) class 1", "mean(count) class 2"],
            ],
            **STATIONARY,
        },
        27 + 2 + 6 - 3 - 2 - 1 - 2 - 1,
    ),
    "slopes": (
        3, 2,
        {
            "initial_on": ["age"],
            "transitions_on": ["stress"],
            "fixed": {"transition(to 2) on stress": 0.25},
            "equal": [["initial(3) on age", "transition(to 3) on stress"]],
        },
        27 + 4 + 8 - 2,
    ),
}  # fmt: skip


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    classes, waves, options, count = MODELS[request.param]
    y = draw_pupils(240, waves, np.max(classes), 0.7 * ("random_intercept" in options))
    fit = lc.fit_lta(y, classes, **KINDS, **options, **FEW)
    weights = y["w"].values / y["w"].values.mean() if "weights" in options else np.ones(len(y))
    return y, fit, np.broadcast_to(classes, waves), weights, count


def named(fit, theta):
    return pd.Series(fit.model.reported(theta), fit.model.parameters.index)


def test_the_recursions_match_enumeration(case):
    y, fit, sizes, weights, count = case
    paths, joint = joint_densities(y, named(fit, fit.theta), sizes)
    posterior = softmax(joint, axis=(1, 2))
    by_path, in_class = posterior.sum(axis=1), paths[..., None] == np.arange(1, sizes.max() + 1)

    assert fit.n_parameters == count
    assert fit.loglik == pytest.approx(weights @ logsumexp(joint, axis=(1, 2)), abs=2e-4)
    assert_allclose(fit.posterior, np.tensordot(by_path, in_class, 1), atol=1e-4)
    assert_allclose(fit.shares, np.tensordot(weights @ by_path, in_class, 1) / len(y), atol=1e-5)
    if joint.shape[1] > 1:
        assert_allclose(fit.chain_posterior, posterior.sum(axis=2), atol=1e-4)
    entropy = 1 + weights @ xlogy(by_path, by_path).sum(axis=1) / (len(y) * np.log(len(paths)))
    markov = not fit.model.options.given() & {"stayers", "chains", "order", "random_intercept"}
    assert entropy - (1e-8 if markov else 0.01) < fit.entropy < entropy + 1e-6
    agree = (fit.paths == paths[by_path.argmax(axis=1)]).all("wave")
    assert agree.mean() >= (1 if markov else 0.98)


def test_the_fit_is_a_maximum_whose_curvature_gives_the_errors(case):
    y, fit, sizes, weights, _ = case
    inference, model = fit.inference, fit.model
    assert fit.converged
    # One standard error along a random direction, shrunk until the surface is a parabola.
    step = np.linalg.cholesky(inference.covariance) @ np.random.default_rng(0).normal(
        size=len(inference.free)
    )
    step *= 0.02 / np.sqrt(step @ inference.information @ step)
    move = step @ model.constraints.directions(inference.free)
    down, here, up = (
        logsumexp(joint_densities(y, named(fit, fit.theta + s * move), sizes)[1], axis=(1, 2))
        for s in (-1, 0, 1)
    )
    assert_allclose(weights @ (here - up), 0.02**2 / 2, rtol=0.1)
    assert_allclose(weights @ (here - down), 0.02**2 / 2, rtol=0.1)
    assert_allclose((up - down) / 2, inference.scores @ step, atol=2e-5)


def test_the_estimates_give_the_parameters_back(case):
    fit = case[1]
    theta = fit.model.working(fit.estimates["estimate"])
    assert Likelihood(fit.model).at(theta) == pytest.approx(fit.loglik, abs=2e-4)
    assert f"{fit.loglik:.3f}" in repr(fit)
    assert np.isfinite(fit.intervals()[~fit.estimates["boundary"]]).all(axis=None)


def test_named_constraints_hold(case):
    estimates, options = case[1].estimates, case[1].model.options
    for name, value in (options.fixed or {}).items():
        assert estimates["estimate"][name] == pytest.approx(value)
        assert estimates["boundary"][name]
    for names in options.equal or ():
        assert_allclose(estimates.loc[names, ["estimate", "se"]].diff()[1:], 0, atol=1e-7)


def test_simulated_data_have_scores_of_mean_zero(case):
    """The generator and the likelihood describe the same model."""
    fit, rng = case[1], np.random.default_rng(1)
    many = fit.model.on(fit.model.panel.take(np.arange(fit.n).repeat(20)))
    likelihood = Likelihood(many.on(many.simulate(fit.theta, rng)))
    gradient = many.constraints.pooled(likelihood.derivatives(fit.theta, False)[0])[
        fit.inference.free
    ]
    statistic = gradient @ fit.inference.covariance @ gradient / 20 / fit.survey.design_effect
    assert statistic < 2.5 * len(gradient)


@pytest.fixture(scope="module")
def y():
    return draw_pupils(300, classes=3).sel(indicator=["a", "b"])


@pytest.mark.parametrize("order", [[2, 0, 1], [1, 2, 0], [2, 1, 0]])
def test_the_search_tries_every_assignment_of_the_named_classes(y, order):
    usual = lc.fit_lta(y, 3, allowed=FORWARD, **FEW)
    shuffled = lc.fit_lta(y, 3, allowed=np.array(FORWARD)[np.ix_(order, order)], starts=2, finals=2)
    assert shuffled.loglik == pytest.approx(usual.loglik, abs=1e-5)


def test_a_constraint_that_binds_other_classes_is_flagged_and_can_be_held_in_place(y):
    fixed = {"mean(a) class 1": 4.0}
    with pytest.warns(lc.CautionWarning, match="out of their usual order"):
        best = lc.fit_lta(y, 3, fixed=fixed, **FEW)
    assert best.means.sel(indicator="b").argmin("class") == 0
    held = lc.fit_lta(y, 3, fixed={"mean(a) class 1": 0.6}, keep_order=True, **FEW)
    assert (held.means.sel(indicator="a").diff("class") > 0).all()
    assert "class_order" not in [flag.code for flag in held.flags]


def test_groups_with_their_own_measurement_are_separate_fits(y):
    apart = [lc.fit_lta(y[y["sex"] == sex], 2, **FEW) for sex in ("boy", "girl")]
    both = lc.fit_lta(y, 2, groups="sex", group_invariant=False, **FEW)
    assert both.loglik == pytest.approx(sum(fit.loglik for fit in apart), abs=1e-6)
    assert_allclose(both.means.sel(group="girl"), apart[1].means, rtol=1e-4)
    assert_allclose(both.transitions.sel(group="boy"), apart[0].transitions, atol=1e-4)


def test_a_saturated_covariate_is_a_known_group(y):
    groups = lc.fit_lta(y, 2, groups="sex", **FEW)
    covariate = lc.fit_lta(y, 2, initial_on="sex", transitions_on="sex", by_origin=True, **FEW)
    assert covariate.loglik == pytest.approx(groups.loglik, abs=1e-6)
    odds = groups.initial[:, 1] / groups.initial[:, 0]
    assert_allclose(covariate.effects["odds_ratio"].iloc[0], odds[1] / odds[0], rtol=1e-4)


def test_frequencies_are_repeated_rows_and_weights_give_the_same_estimates(y):
    repeated = lc.fit_lta(y.values.repeat(y["copies"].values, axis=0), 2, **FEW)
    counted = lc.fit_lta(y, 2, frequencies="copies", **FEW)
    weighted = lc.fit_lta(y, 2, weights="copies", **FEW)
    assert (counted.n, counted.posterior.sizes["person"]) == (repeated.n, len(y))
    assert counted.loglik == pytest.approx(repeated.loglik)
    assert weighted.loglik == pytest.approx(repeated.loglik * len(y) / repeated.n)
    columns = ["estimate", "se", "se_robust"]
    assert_allclose(counted.estimates[columns], repeated.estimates[columns], rtol=1e-4)
    assert_allclose(weighted.estimates["estimate"], repeated.estimates["estimate"], rtol=1e-4)


@pytest.mark.parametrize("covariances", [False, True])
def test_weights_reach_tied_scores(covariances):
    y = draw_pupils(150).sel(indicator=["a", "likert"])
    options = {"covariances": covariances, "rounded": ["likert"], "variances": "equal", **FEW}
    counted, weighted = (
        lc.fit_lta(y, 1, **{way: "copies"}, **options) for way in ("frequencies", "weights")
    )
    assert weighted.loglik / weighted.n == pytest.approx(
        counted.loglik / counted.n, rel=2e-3 * covariances + 1e-9
    )


def test_a_covariate_is_needed_only_while_a_person_is_in_the_study(y):
    assert np.isnan(y["stress"]).any()
    assert lc.fit_lta(y, 2, transitions_on="stress", **FEW).n == len(y)
    gaps = y.assign_coords(age=y["age"].where(y["person"] > 109))
    with pytest.warns(lc.CautionWarning, match="10 persons lack a covariate"):
        fit = lc.fit_lta(gaps, 2, initial_on="age", **FEW)
    assert fit.loglik == pytest.approx(lc.fit_lta(y[10:], 2, initial_on="age", **FEW).loglik)
    with pytest.raises(lc.InputError, match="who lack a covariate"):
        lc.lr_test(lc.fit_lta(y, 2, **FEW), fit)


def test_a_move_that_one_group_never_makes_costs_only_its_own_errors():
    rng = np.random.default_rng(0)
    x, states = rng.integers(2, size=300), rng.integers(2, size=(300, 2))
    states[(x == 1) & (states[:, 0] == 0), 1] = 0
    y = 10.0 * states[..., None] + rng.normal(size=(300, 2, 1))
    fit = lc.fit_lta(y, 2, transitions_on={"x": x}, by_origin=True, **FEW)
    assert [flag.code for flag in fit.flags] == ["separation"]
    cells = pd.crosstab(x[states[:, 0] == 1], states[states[:, 0] == 1, 1])
    assert_allclose(
        fit.effects["se"], [np.nan, np.sqrt((1 / cells).sum(axis=None).sum())], rtol=1e-3
    )


def test_two_waves_cannot_tell_chains_apart(y):
    assert not lc.fit_lta(y[:, :2], 2, chains=2, **FEW).identified


@pytest.mark.parametrize(
    ("classes", "options", "cause"),
    [
        (2, {"allowed": FORWARD}, "must be 2 by 2"),
        (2, {"allowed": [[1, 1], [0, 0]]}, "class 2 lead nowhere"),
        (2, {"allowed": [[0.7, 0.3], [0, 1]]}, "only 0 and 1"),
        (2, {"fixed": {"mean(a) class 3": 0}}, "is no parameter.*'mean\\(a\\) class 2'"),
        (2, {"fixed": {"var(a) class 1": -1}}, "cannot be fixed at -1"),
        (3, {"fixed": {"initial(1)": 0.6, "initial(2)": 0.6}}, "leave nothing"),
        (2, {"equal": ["var(a) class 1", "var(a) class 2"]}, "lists of two or more"),
        (2, {"equal": [["var(a) class 1", "mean(a) class 2"]]}, "mean and a variance"),
        (2, {"fixed": {"initial(1)": 0.5}, "initial_on": "age"}, "differs between persons"),
        (2, {"invariant": ["a"], "covariances": True}, "With covariances=True"),
        (2, {"random_intercept": True, "covariances": True}, "cannot be combined"),
        (2, {"by_origin": True}, "by_origin needs transitions_on"),
        (2, {"counts": ["a"]}, "whole number"),
        (2, {"order": 3}, "order is 3"),
        ([2, 3], {}, "There are 3 waves"),
        ([2, 3, 3], STATIONARY, "transitions='stationary' cannot"),
        ([2, 3, 3], {"invariant": True}, "invariant=True cannot"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(y, classes, options, cause):
    with pytest.raises(lc.InputError, match=cause):
        lc.fit_lta(y, classes, **options, **FEW)


@pytest.mark.parametrize(
    ("restricted", "free", "df"),
    [
        (STATIONARY, {}, 2),
        ({"variances": "equal"}, {}, 2),
        ({}, {"groups": "sex"}, 5),
        ({"groups": "sex"}, {"groups": "sex", "group_invariant": ["a"]}, 4),
        ({"invariant": ["a"]}, {"invariant": False}, 8),
        ({"transitions_on": "stress"}, {"transitions_on": ["age", "stress"], "by_origin": True}, 6),
        ({}, {"order": 2}, 2),
        ({}, {"stayers": True}, 2),
        ({}, {"random_intercept": True}, 2),
        ({"allowed": [[1, 0], [1, 1]], **STATIONARY}, {"allowed": [[1, 1], [0, 1]]}, 1),
    ],
    ids=str,
)
def test_the_likelihood_ratio_test_proves_the_nesting(y, restricted, free, df):
    small, large = (lc.fit_lta(y, 2, **options, **FEW) for options in (restricted, free))
    test = lc.lr_test(small, large)
    assert test.df == df
    assert test.statistic == pytest.approx(2 * (test.larger.loglik - small.loglik), abs=1e-6)
    assert bool(test.flags) == bool(free.keys() & {"stayers", "random_intercept"})
    with pytest.raises(lc.InputError, match="not a special case"):
        lc.lr_test(large, small)


def test_models_that_only_differ_in_size_are_not_tested(y):
    with pytest.raises(lc.InputError, match="not a special case"):
        lc.lr_test(lc.fit_lta(y, 2, **FEW), lc.fit_lta(y, 2, groups="sex", **STATIONARY, **FEW))


def test_compare_runs_the_tests_between_twins_and_takes_classes_by_wave(y):
    tests = ["stationarity", "groups", "group_invariance", "covariates"]
    result = lc.compare(
        y, [1, 2], tests=tests, groups="sex", initial_on="age", cluster="school", **FEW
    )
    assert result.table.loc[2, [f"df_{name}" for name in tests]].tolist() == [4, 5, 8, 1]
    assert result.table["p_covariates"][2] < 0.05 < result.table["p_stationarity"][2]
    by_wave = lc.compare(y, [[1, 2, 2], [2, 3, 3]], **FEW)
    assert by_wave.suggested is None
    assert by_wave.table["parameters"].tolist() == [23, 43]
    assert "by wave" in by_wave.cautions[0]


def test_a_trait_behind_categorical_indicators_gets_no_probabilities():
    result = lc.compare(draw_pupils(120, trait=0.7), [1, 2], random_intercept=True, **KINDS, **FEW)
    assert result.suggested is None
    assert result.probabilities.isna().all()
    assert result.favourite == result.choices["AIC3"]


def test_slopes_that_run_off_leave_estimates_that_give_the_log_likelihood():
    y = draw_pupils(130, 4, seed=20)
    options = {"chains": 2, "stayers": "shared", "transitions_on": ["stress"], "by_origin": True}
    fit = lc.fit_lta(y, 2, **options, **KINDS, starts=8, finals=2)
    assert abs(fit.effects["estimate"]).max() > 10
    joint = joint_densities(y, named(fit, fit.theta), [2] * 4)[1]
    assert fit.loglik == pytest.approx(logsumexp(joint, axis=(1, 2)).sum(), abs=1e-4)
