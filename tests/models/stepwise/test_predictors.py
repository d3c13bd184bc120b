"""Predictors, against plain regressions, enumeration and brute force."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from later_steps import SEARCH, jacobian, known
from mixtures import draw_gmm, draw_lta, gmm_densities, normal_density
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from scipy.stats import chi2, norm

import latentcube as lc
from latentcube.models.stepwise.logits import Logits


def plain_logit(classes, x):
    """Return coefficients against class 0, and their covariance, by textbook Newton steps."""
    chosen = np.eye(classes.max() + 1)[classes][:, 1:]
    beta = np.zeros((chosen.shape[1], x.shape[1]))
    for _ in range(30):
        p = softmax(np.c_[np.zeros(len(x)), x @ beta.T], axis=1)[:, 1:]
        weights = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])
        information = np.einsum("nkl,na,nb->kalb", weights, x, x).reshape(beta.size, -1)
        beta += np.linalg.solve(information, ((chosen - p).T @ x).ravel()).reshape(beta.shape)
    return beta.ravel(), np.linalg.inv(information)


def plain_loglik(classes, x):
    beta = plain_logit(classes, x)[0].reshape(-1, x.shape[1])
    return np.log(
        softmax(np.c_[np.zeros(len(x)), x @ beta.T], axis=1)[range(len(x)), classes]
    ).sum()


@pytest.mark.parametrize("method", ["three-step", "two-step"])
def test_known_classes_give_the_plain_multinomial_logit(case, method):
    fit, table, classes, x = case
    result = lc.fit_predictors(fit, table, reference=1, method=method)
    stayers = classes[:, 0] == 1
    for odds, part, chosen, terms in [
        (result.odds, "initial class", classes[:, 0], x),
        (result.transition_odds.loc[1].loc[2], "wave 1 from 2", classes[stayers, 1], x[stayers]),
    ]:
        beta, covariance = plain_logit(chosen, terms)
        se = np.sqrt(np.diag(covariance))
        assert_allclose(odds["estimate"], beta, atol=1e-4)
        assert_allclose(odds["se"], se, rtol=1e-4)
        assert_allclose(odds["high"], np.exp(beta + norm.isf(0.025) * se), rtol=1e-3)
        # With this much information the penalty hardly counts.
        ratio = 2 * (plain_loglik(chosen, terms) - plain_loglik(chosen, terms[:, :2]))
        statistic, *others = result.tests.loc["arm", part]
        assert_allclose(statistic, ratio, rtol=0.03)
        assert_allclose(others, [4, chi2.sf(statistic, 4), 0])
    assert result.odds.loc[2].index.tolist() == ["(intercept)", "age", "arm = b", "arm = c"]
    assert not result.flags


def test_predicted_tables_of_known_classes_are_the_observed_ones(case):
    fit, table, classes, _ = case
    result = lc.fit_predictors(fit, table[["arm"]])
    for arm, rows in table.groupby("arm").indices.items():
        moves = pd.crosstab(*classes[rows].T)
        shares = np.array([moves.sum(axis=1), moves.sum(axis=0)]) / len(rows)
        assert_allclose(result.shares("arm").sel(group=arm), shares, atol=1e-5)
        expected = moves.div(moves.sum(axis=1), axis=0)
        assert_allclose(result.transitions("arm").sel(group=arm, wave=1), expected, atol=1e-5)


def test_predicted_shares_average_over_the_other_predictors(case):
    fit, table, classes, x = case
    beta = plain_logit(classes[:, 0], x)[0].reshape(2, 4)
    logits = np.c_[x[:, :1], np.full(len(x), 12), x[:, 2:]] @ beta.T
    expected = softmax(np.c_[np.zeros(len(x)), logits], axis=1).mean(axis=0)
    assert_allclose(lc.fit_predictors(fit, table).shares("age", [12])[0, 0], expected, atol=1e-5)


def test_units_and_the_reference_change_no_conclusion(case):
    fit, table, _, _ = case
    plain = lc.fit_predictors(fit, table)
    arm = pd.Categorical(table["arm"], ["unused", "c", "a", "b"])
    other = lc.fit_predictors(fit, {"age": table["age"] * 1e9 + 1e14, "arm": arm}, reference=3)
    assert_allclose(other.tests, plain.tests, rtol=1e-3)
    assert_allclose(other.shares("age"), plain.shares("age"), atol=1e-5)
    slopes = other.odds["estimate"][1, "age"], plain.odds["estimate"][3, "age"]
    assert_allclose(slopes[0] * 1e9, -slopes[1], rtol=1e-4)
    assert plain.transition_odds.loc[1].loc[2].index.unique("target").tolist() == [1, 3]


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(("n_waves", "n_matrices"), [(1, 0), (4, 3), (4, 1)])
def test_the_recursions_agree_with_enumeration(n_waves, n_matrices, copies):
    rng = np.random.default_rng(3)
    x, evidence = rng.normal(size=(2, 6)), rng.random((n_waves, 3, 6))
    coefficients = rng.normal(size=(1 + 3 * n_matrices, 2, 2))
    weights, barred = rng.uniform(0.3, 3, 6 // copies), np.eye(1 + 3 * n_matrices, 3, -2) > 0

    def moved(step):
        at = coefficients + step.reshape(coefficients.shape)
        return Logits(at, x, evidence, barred, weights, copies)

    def casewise(step):
        logits = np.insert(moved(step).coefficients @ x, 0, 0, axis=1)
        prior, total = softmax(np.where(barred[..., None], -np.inf, logits), axis=1), 0
        for path in product(range(3), repeat=n_waves):
            rows = [0] + [1 + 3 * (t % n_matrices) + k for t, k in enumerate(path[:-1])]
            total += (prior[rows, path] * evidence[range(n_waves), path]).prod(axis=0)
        return np.log(total.reshape(-1, copies).mean(axis=1))

    here = moved(zero := np.zeros(coefficients.size))
    assert_allclose(here.loglik, casewise(zero) @ weights)
    assert_allclose(here.scores, jacobian(casewise, zero).T * weights, atol=1e-7)
    assert_allclose(here.information, -jacobian(lambda s: moved(s).gradient, zero), atol=1e-7)


def test_an_interaction_is_the_plain_logit_with_its_products(case):
    _, table, classes, x = case
    scores = pd.DataFrame({"y": 40.0 * classes[:, 0] + np.random.default_rng(0).normal(size=900)})
    y = lc.read_panel(scores.join(table), indicators="y", covariates=["age", "arm"])
    result = lc.fit_predictors(lc.fit_lta(y, 3, variances="equal", **SEARCH), ["age:arm"])
    beta, covariance = plain_logit(classes[:, 0], np.c_[x, x[:, [1]] * x[:, 2:]])
    assert_allclose(result.odds["estimate"], beta, atol=1e-3)
    assert_allclose(result.odds["se"], np.sqrt(np.diag(covariance)), rtol=1e-3)
    assert result.tests["df"].droplevel(1).to_dict() == {"age": 2, "arm": 4, "age:arm": 4}
    logits = np.c_[x[:, :2], np.zeros((900, 4))]
    expected = softmax(np.c_[np.zeros(900), logits @ beta.reshape(2, 6).T], axis=1).mean(axis=0)
    assert_allclose(result.shares("arm").sel(group="a"), expected, atol=1e-5)


def test_two_steps_maximise_a_growth_mixture_likelihood_with_the_curves_fixed():
    y = draw_gmm(400, gap=2.5, missing=0.15)
    y = y[~np.isnan(y).all(axis=1)]
    fit = lc.fit_gmm(y, 2, **SEARCH)
    x = np.nanmean(y, axis=1) + np.random.default_rng(4).normal(0, 4, len(y))
    densities = gmm_densities(y, fit) - np.log(fit.proportions.to_numpy())

    def loss(beta):
        prior = softmax(np.outer(beta[0] + beta[1] * x, [0, 1]), axis=1)
        return -logsumexp(densities, b=prior, axis=1).sum()

    result = lc.fit_predictors(fit, x)
    assert_allclose(result.odds["estimate"], minimize(loss, [0, 0]).x, atol=1e-3)
    assert result.shares("x1").dims == ("group", "class")
    # With a predictor of no effect, three steps give the fit's own shares back.
    twice = lc.fit_gmm(np.r_[y, y], 2, **SEARCH)
    shares = lc.fit_predictors(twice, np.repeat([0, 1], len(y)), method="three-step").shares("x1")
    assert_allclose(shares, [twice.proportions] * 2, atol=1e-4)


@pytest.mark.parametrize("options", [{"transitions": "stationary"}, {"invariant": False}])
def test_each_wave_is_assigned_from_its_own_values(options):
    y = draw_lta(500, gap=1.6, missing=0.1)
    y[:100, 2] = np.nan
    fit = lc.fit_lta(y, 2, **options, **SEARCH)
    result = lc.fit_predictors(fit, np.arange(500) % 2, method="three-step")
    evidence = result.regression.evidence.transpose(0, 2, 1)
    means, covariances = np.broadcast_to(fit.means, (3, 2, 2)), fit.covariances.to_numpy()
    covariances = np.broadcast_to(covariances, (3, 2, 2, 2))
    posterior, complete = fit.posterior.to_numpy(), ~np.isnan(y).any(axis=2)
    own = [
        [normal_density(y[:, t], means[t, k], covariances[t, k]) for k in (0, 1)] for t in range(3)
    ]
    own = softmax(np.transpose(own, (2, 0, 1)), axis=2)
    assert_allclose(evidence.transpose(1, 0, 2)[~complete], own[~complete], atol=1e-7)
    for waves in [[0, 1, 2]] if "transitions" in options else [[0], [1], [2]]:
        rows = complete[:, waves]
        modal = (own[:, waves] * posterior[:, waves].mean(axis=(0, 1))).argmax(axis=2)[rows]
        weights = posterior[:, waves][rows]
        errors = np.eye(2)[modal].T @ weights / weights.sum(axis=0)
        assert_allclose(evidence[waves].transpose(1, 0, 2)[rows], errors[modal], atol=1e-9)


def test_separation_and_empty_transitions_leave_the_rest_usable():
    rng, n = np.random.default_rng(5), 900
    treated, classes = rng.integers(2, size=n), rng.integers(3, size=(n, 2))
    classes[(classes[:, 0] == 0) & (classes[:, 1] == 2) & (treated == 0), 1] = 0
    classes[(classes[:, 0] == 2) & (classes[:, 1] == 0), 1] = 2
    result = lc.fit_predictors(known(classes, rng), {"treated": treated})
    odds = result.transition_odds.xs((1, "treated"), level=["wave", "term"])
    assert odds["note"].tolist() == ["", "separated", "", "", "empty", ""]
    assert odds.loc[(1, 3)].drop(["p", "note"]).isna().all() and odds.loc[(1, 3), "p"] < 1e-9
    rows = (classes[:, 0] == 0) & (classes[:, 1] < 2)
    beta, covariance = plain_logit(classes[rows, 1], np.c_[np.ones(n), treated][rows])
    assert_allclose(odds.loc[(1, 2)].iloc[:2].tolist(), [beta[1], covariance[1, 1] ** 0.5], 1e-3)
    tests = result.tests.loc["treated"]
    assert tests.loc["transitions", ["df", "omitted"]].tolist() == [5, 1]
    assert tests.loc[["transitions", "wave 1 from 1"], "p"].max() < 1e-9
    assert result.transitions("treated").sel(group=0, wave=1, origin=1, target=3) < 1e-4
    assert result.converged and "Separation on treated" in str(result)
    assert [flag.code for flag in result.flags] == ["separation", "empty_odds"]


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("method", ["three-step", "two-step"])
def test_a_move_that_only_the_treated_make_has_a_tiny_p(method, clustered):
    rng, n = np.random.default_rng(9), 600
    treated, before = np.arange(n) % 2, rng.random(n) < 0.4
    after = np.where(before, rng.random(n) < 0.8, rng.random(n) < 0.61 * treated)
    y = 2.0 * np.c_[before, after][..., None] + rng.normal(size=(n, 2, 3))
    fit = lc.fit_lta(y, 2, cluster=np.arange(n) % 40 if clustered else None, **SEARCH)
    result = lc.fit_predictors(fit, {"treated": treated}, method=method)
    tests = result.tests.loc["treated"]
    assert tests.loc[["transitions", "wave 1 from 1"], "p"].max() < 1e-4
    assert_allclose(tests["p"], chi2.sf(tests["statistic"], tests["df"]))
    moved = result.transitions("treated").sel(wave=1, origin=1, target=2)
    assert moved[0] < 0.03 and abs(moved[1] - 0.61) < 0.08  # two standard errors
    assert_allclose(moved.mean(), fit.transitions.to_numpy()[0, 0, 1], atol=0.02)


def test_copies_of_a_person_add_nothing_to_a_test_within_their_cluster(blurred):
    fit, y, _ = blurred
    noise = np.random.default_rng(10).normal(size=(fit.n, 3))
    once = lc.fit_predictors(fit, noise, cluster=np.arange(fit.n)).tests
    person = np.arange(fit.n).repeat(4)
    copied = lc.fit_lta(y.to_numpy()[person], 2, variances="equal", cluster=person, **SEARCH)
    assert_allclose(lc.fit_predictors(copied, noise[person]).tests, once, rtol=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_predicted_tables_of_rare_moves_average_to_the_fits(seed):
    rng, n = np.random.default_rng(seed), 300
    x = rng.normal(size=(n, 3)) + rng.normal(size=(n, 1))
    path = [np.argmax(np.outer(x[:, 0], [0, 0.5, 1]) + rng.gumbel(size=(n, 3)), axis=1)]
    for _ in range(2):
        path.append(np.where(rng.random(n) < 0.94, path[-1], rng.integers(3, size=n)))
    fit = lc.fit_lta(1.6 * np.array(path).T[..., None] + rng.normal(size=(n, 3, 3)), 3, **SEARCH)
    result = lc.fit_predictors(fit, x)
    for by in "x1", "x2", "x3":
        assert_allclose(result.transitions(by).mean("group"), fit.transitions, atol=0.05)
    assert "shrunk" in result.tables["predicted_transitions"].caption


@pytest.mark.parametrize("by_origin", [False, True])
def test_stay_or_move_is_the_plain_logit_of_moving(case, by_origin):
    fit, table, classes, x = case
    result = lc.fit_predictors(fit, table, stay_or_move=True, by_origin=by_origin)
    origins, moved = np.eye(3)[classes[:, 0]], 1 * (classes[:, 0] != classes[:, 1])
    slopes = np.hstack([origins[:, [k]] * x[:, 1:] for k in range(3)]) if by_origin else x[:, 1:]
    beta, covariance = plain_logit(moved, np.c_[origins, slopes])
    assert_allclose(result.transition_odds["estimate"], beta[3:], atol=1e-4)
    assert_allclose(result.transition_odds["se"], np.sqrt(np.diag(covariance))[3:], rtol=1e-3)
    assert result.tests.loc[("arm", "transitions"), "df"] == (6 if by_origin else 2)


def test_one_effect_for_all_origins_is_the_plain_logit_with_the_origin_in_it(case):
    fit, table, classes, x = case
    result = lc.fit_predictors(fit, table, by_origin=False, transitions_on=["arm"])
    origins = np.eye(3)[classes[:, 0]]
    beta, covariance = plain_logit(classes[:, 1], np.c_[origins, x[:, 2:]])
    odds, arm = result.transition_odds.loc[1].loc["all"], [3, 4, 8, 9]
    assert_allclose(odds["estimate"], beta[arm], atol=1e-4)
    assert_allclose(odds["se"], np.sqrt(np.diag(covariance))[arm], rtol=1e-3)
    ratio = plain_loglik(classes[:, 1], np.c_[origins, x[:, 2:]])
    ratio -= plain_loglik(classes[:, 1], origins)
    assert_allclose(result.tests.loc["arm", "transitions"].iloc[:2], [2 * ratio, 4], rtol=0.03)
    assert result.tests.loc["age"].index.tolist() == ["initial class"]


def test_effects_on_the_first_wave_only_leave_one_table_for_all(case):
    fit, table, classes, x = case
    result = lc.fit_predictors(fit, table, transitions_on=[])
    assert_allclose(result.odds["estimate"], plain_logit(classes[:, 0], x)[0], atol=1e-4)
    observed = pd.crosstab(*classes.T, normalize="index")
    assert_allclose(result.transitions("arm").sel(wave=1), [observed] * 3, atol=1e-5)
    assert list(result.tables) == ["predictor_tests", "class_odds", "predicted_shares"]
    with pytest.raises(ValueError, match="first wave only"):
        _ = result.transition_odds


def test_keeping_those_who_lack_a_predictor_undoes_their_selection():
    rng, n = np.random.default_rng(11), 3000
    treated = rng.integers(2, size=n)
    age = rng.normal(size=n) + treated
    classes = 1 * (rng.logistic(size=n) < treated + 0.5 * age - 1)
    fit, table = known(classes[:, None], rng), pd.DataFrame({"treated": treated, "age": age})
    whole = lc.fit_predictors(fit, table).odds
    table.loc[rng.random(n) < np.where(classes * treated, 0.6, 0.1), "age"] = np.nan
    kept, left = (lc.fit_predictors(fit, table, keep_incomplete=keep) for keep in (True, False))
    assert_allclose(kept.odds["estimate"], whole["estimate"], atol=0.1)
    assert (left.odds - whole[["estimate"]]).loc[(2, "treated"), "estimate"] < -0.5
    assert (whole["se"] < kept.odds["se"]).all() and (kept.odds["se"] < left.odds["se"]).all()
    assert "3000 persons, with those who lack a predictor (age: " in kept.description
    assert_allclose(kept.shares("treated").sum("class"), 1)
    table["arm"] = np.where(table["age"].isna(), "c", rng.choice(["a", "b"], n))
    with pytest.raises(ValueError, match="Nobody with arm = c has every other predictor"):
        lc.fit_predictors(fit, table, keep_incomplete=True)


def test_likert_items_give_the_effects_of_the_true_classes():
    rng, n = np.random.default_rng(12), 1500
    treated, before = rng.integers(2, size=n), rng.random(n) < 0.4
    after = 1 * (rng.logistic(size=n) < 2 * before - 1.5 + treated)
    scores = 2.6 + 1.8 * np.c_[before, after][..., None] + rng.normal(size=(n, 2, 4))
    fit = lc.fit_lta(scores.round().clip(1, 5), 2, **SEARCH)
    later = after + rng.normal(size=n)
    beta = plain_logit(after, np.c_[np.ones(n), before, treated])[0]
    for method in "two-step", "three-step":
        odds = lc.fit_predictors(fit, treated, by_origin=False, method=method).transition_odds
        assert abs(odds["estimate"].item() - beta[2]) < odds["se"].item() < 0.2
    means = lc.fit_distal(fit, later).means
    assert_allclose(means["estimate"], pd.Series(later).groupby(after).mean(), atol=0.05)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_number_that_separates_the_classes_is_reported(case, scale):
    fit, table, classes, _ = case
    score = (classes[:, 0] == 2) + np.random.default_rng(6).random(fit.n)
    odds = lc.fit_predictors(fit, {"score": score * scale, "age": table["age"]}).odds
    assert odds.loc[(3, "score"), "note"] == "separated"
    assert odds.loc[2, "se"].notna().all()


def test_nobody_in_an_origin_gives_no_predicted_transitions():
    rng = np.random.default_rng(7)
    treated, classes = np.arange(300) % 2, rng.integers(2, size=(300, 2))
    classes[treated == 1, 0] = 0
    tables = lc.fit_predictors(known(classes, rng), treated).transitions("x1")
    assert tables.isnull().all("target").to_numpy().ravel().tolist() == [False] * 3 + [True]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda t: 3, "'new' is constant: it is 3"),
        (lambda t: t["arm"].where(t["arm"] == "b"), "'arm' is constant: it is 'b'"),
        (lambda t: 12 * t["age"] + 1, "'new' is collinear with 'age':"),
        (lambda t: t["arm"] == "a", "'new = True' is collinear with 'arm = b', 'arm = c'"),
        (lambda t: t["age"].astype(str), "'new' has 900 categories"),
        (lambda t: t["age"].where(t.index > 0, np.inf), "'new' has an infinite value"),
        (lambda t: np.nan, "Nobody has every predictor; 'new'"),
    ],
)
def test_bad_predictors_are_refused_by_name(case, column, message):
    with pytest.raises(ValueError, match=message):
        lc.fit_predictors(case[0], case[1].assign(new=column))
