"""The look-ahead, stability, surveys, and the richer node models."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from curves import at_times, likert, outcomes, own_times
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import latentcube as lc


def used(tree):
    return [node.covariate for node in tree.nodes if node.split]


@pytest.mark.parametrize("kind", ["numeric", "ordered", "unordered", "incomplete"])
def test_the_look_ahead_finds_a_pure_interaction(kind):
    rng = np.random.default_rng(0)
    a, b = rng.permutation(np.indices((6, 6)).reshape(2, -1).repeat(20, axis=1), axis=1)
    cell = 2 * (a > 2) + (b > 2)
    y = outcomes(2.0 * np.isin(cell, [1, 2]))
    table = pd.DataFrame({"noise": rng.normal(size=720), "a": a, "b": b})
    if kind == "incomplete":
        table = table.mask(rng.random(table.shape) < 0.03)
    elif kind != "numeric":
        table = table.astype(dict.fromkeys("ab", pd.CategoricalDtype(range(6), kind == "ordered")))

    tree = lc.fit_tree(y, table, look_ahead=True, prune="BIC")

    assert lc.fit_tree(y, table).n_leaves == 1
    root, whole = tree.nodes[0], table.notna().all(axis=1).to_numpy()
    assert {root.covariate, root.interaction.partner} == {"a", "b"}
    assert root.p_adjusted < 1e-6 and "for its interaction with" in repr(tree)
    assert tree.n_leaves == len(set(zip(cell[whole], tree.membership[whole], strict=True))) == 4


def test_the_interaction_test_follows_its_definition():
    from scipy.stats import chi2

    a, b = np.random.default_rng(0).integers(0, 2, (2, 500))
    y = outcomes(0.4 * (a ^ b))
    scores = lc.fit_growth(y).scores.to_numpy()

    def p(sign, side):
        signed = scores * (2 * sign[:, None] - 1)
        signed -= signed.mean(axis=0)
        total = signed[side == 1].sum(axis=0)
        return chi2.sf(total @ np.linalg.solve(signed.T @ signed, total) / side.var(), 9)

    tree = lc.fit_tree(y, {"a": a, "b": b}, look_ahead=True, alpha=1e-9)
    assert_allclose(tree.nodes[0].interaction.p_adjusted, 2 * min(p(a, b), p(b, a)), rtol=1e-6)


def test_real_splits_recur_in_either_order_and_a_chance_one_does_not():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=1200), "noise": rng.normal(size=1200)})
    table["group"] = rng.choice(list("abc"), 1200)
    y = outcomes(1.5 * (table.x > 0.3).to_numpy(), 0.6 * (table.group == "b").to_numpy())

    tree = lc.fit_tree(y, table, resamples=40, threads=1, prune="BIC")

    splits, use = tree.stability.splits, tree.stability.covariates
    assert (splits["recurs"] > 0.9).all() and len(splits) == 3
    assert 0 < use["first"]["x"] < 1 and use["anywhere"]["noise"] < 0.1
    numeric = splits[splits["covariate"] == "x"]
    assert (abs(numeric[["cut_low", "cut_high"]] - 0.3) < 0.25).all(axis=None)
    assert (splits["same_cut"][splits["covariate"] == "group"] > 0.9).all()
    assert tree.stability.leaves[4] > 0.9 and "recurs in" in repr(tree)
    again = lc.fit_tree(y, table, resamples=40, threads=2).prune("BIC")
    assert_frame_equal(again.stability.cut_points, tree.stability.cut_points)

    noise = rng.normal(size=(300, 8))
    chance = lc.fit_tree(y[:300], noise, alpha=1, max_depth=2, resamples=40).stability
    assert chance.splits["recurs"][1] <= chance.covariates["first"][chance.splits["covariate"][1]]
    assert chance.splits["recurs"][1] < 0.7


def test_a_second_cut_on_one_covariate_is_not_mistaken_for_the_first():
    x = np.random.default_rng(0).uniform(0, 3, 900)
    tree = lc.fit_tree(outcomes(3.0 * np.floor(x)), {"x": x}, resamples=20, prune="BIC")
    splits = tree.stability.splits
    assert sorted(splits["cut"].round()) == [1, 2] and (splits["recurs"] == 1).all()
    for bound in ("cut_low", "cut_high"):
        assert_allclose(splits[bound], splits["cut"], atol=0.1)
    with pytest.raises(lc.InputError, match="resamples=100"):
        _ = lc.fit_tree(outcomes(x), {"x": x}).stability


def test_frequencies_are_repeated_rows():
    rng = np.random.default_rng(0)
    x, counts = rng.integers(0, 9, 300), rng.integers(0, 4, 300)
    y, rows = outcomes(1.5 * (x > 3)), np.repeat(np.arange(300), counts)
    counted, repeated = lc.fit_tree(y, x, frequencies=counts), lc.fit_tree(y[rows], x[rows])
    assert [node.rule for node in counted.nodes] == [node.rule for node in repeated.nodes]
    assert_array_equal(counted.membership.index, np.flatnonzero(counts))
    assert_allclose(counted.nodes[0].tests.log_p, repeated.nodes[0].tests.log_p)


def test_weighted_tests_and_splits_follow_their_definitions():
    rng, n = np.random.default_rng(0), 900
    x, group = rng.integers(0, 6, n), rng.integers(0, 3, n)
    y, weights = outcomes(1.0 * (x > 2), missing=0.1), rng.uniform(1, 3, n) * (1 + group)
    u = lc.fit_growth(y, weights=weights).scores.to_numpy() * weights[:, None]
    u = u @ np.linalg.cholesky(np.linalg.inv(u.T @ u))
    own = np.square(u).mean(axis=1)

    def cumulative(left):
        contrast = left - np.average(left, weights=weights)
        return np.square(contrast @ u).sum() / (contrast**2 @ own)

    members = group == np.arange(3)[:, None]
    mass = members @ weights
    means, precision = members @ u / mass[:, None], mass**2 / (members @ own)
    between = precision @ np.square(means - np.average(means, 0, precision)).sum(axis=1)

    def both_sides(left):
        fits = (
            lc.fit_growth(y[s], weights=weights[s]).loglik * weights[s].mean()
            for s in (left, ~left)
        )
        return sum(fits) / weights.mean()

    tree = lc.fit_tree(y, {"x": x, "group": pd.Categorical(group)}, weights=weights, max_depth=2)

    largest = max(cumulative(x <= cut) for cut in range(5))
    assert_allclose(tree.nodes[0].tests.statistic, [largest, between], rtol=1e-6)
    assert_allclose(tree.loglik, max(both_sides(x <= cut) for cut in range(5)), rtol=1e-9)


def test_weights_undo_a_split_that_sampling_made():
    rng = np.random.default_rng(0)
    y, flag = outcomes(np.zeros(6000)), rng.random(6000) < 0.5
    chance = np.where(flag & (y[:, 0] > 0), 0.2, 0.6)
    drawn = rng.random(6000) < chance
    y, table, strata = y[drawn], {"flag": flag[drawn]}, rng.integers(0, 4, drawn.sum())
    assert lc.fit_tree(y, table).n_leaves == 2
    tree = lc.fit_tree(y, table, weights=1 / chance[drawn], strata=strata)
    assert tree.n_leaves == 1
    alone = lc.fit_growth(y, weights=1 / chance[drawn], strata=strata)
    assert_allclose(tree.estimates.loc[1], alone.estimates, rtol=1e-6)


def node_models():
    rng, n = np.random.default_rng(3), 500
    x, dose = rng.integers(0, 40, n), rng.normal(size=n)
    times, high = own_times(rng, rng.uniform(0, 3, n)), x > 15
    bent = at_times(rng, np.tile([0, 0.6, 0.9, 1.0], (n, 1)) * 3, 1.5 * high, 1.0)
    gaps = at_times(rng, np.tile(np.arange(12.0) / 3, (n, 1)), 1.5 * high)
    gaps[rng.random(gaps.shape) < 0.3] = np.nan
    plain, stress = (
        outcomes(1.5 * high),
        xr.DataArray(rng.normal(size=(n, 4)), dims=["person", "wave"]),
    )
    cases = {
        "times": (at_times(rng, times, slope=0.5 * high), {"times": times}),
        "factors_on": (outcomes(dose * (2 * high - 1)), {"factors_on": dose}),
        "outcome_on": (plain + stress.to_numpy(), {"outcome_on": stress}),
        "latent": (bent, {"basis": "latent"}),
        "knots": (gaps[:, :6], {"knots": [2.5], "random": ["intercept"]}),
        "scattered gaps": (gaps, {"residuals": "equal"}),
        "fixed": (plain, {"fixed": {"cov(intercept, slope)": 0, "mean(slope)": 0.05}}),
        "equal": (plain, {"equal": [["residual(1)", "residual(2)"]]}),
        "weights": (at_times(rng, times, 1.5 * high), {"times": times, "weights": np.ones(n)}),
    }
    return [pytest.param(x, *case, id=name) for name, case in cases.items()]


@pytest.mark.parametrize(("x", "y", "options"), node_models())
def test_each_node_model_is_split_where_separate_fits_are_best(x, y, options):
    def fit(rows):
        own = {
            key: v[rows] if isinstance(v, np.ndarray | xr.DataArray) else v
            for key, v in options.items()
        }
        return lc.fit_growth(y[rows], **own)

    table = {"x": x, "noise": pd.Categorical(np.arange(len(x)) % 3, ordered=True)}

    tree = lc.fit_tree(y, table, max_depth=2, min_size=60, ordinal_test="wdm", **options)

    cut = int(tree.nodes[0].split.threshold)
    assert used(tree) == ["x"] and abs(cut - 15) <= 1
    rivals = [fit(x <= each).loglik + fit(x > each).loglik for each in range(cut - 2, cut + 3)]
    assert_allclose(tree.loglik, max(rivals), rtol=1e-8)
    assert_allclose(tree.leaves[0].fit.estimates, fit(x <= cut).estimates, rtol=1e-4, atol=1e-6)
    assert_array_equal(tree.predict(table)[tree.membership.index], tree.membership)
    assert "The leaves" in repr(lc.results(tree))

    forest = lc.fit_forest(y, table, n_trees=20, **options)
    assert forest.importance["x"] > 5 * abs(forest.importance["noise"])
    errors = [
        np.nanmean((forest.root.data - each) ** 2)
        for each in (forest.curves, np.nanmean(y, axis=0))
    ]
    assert errors[0] < 0.9 * errors[1]


def test_categories_are_divided_with_personal_times():
    rng = np.random.default_rng(0)
    group, times = rng.integers(0, 9, 700), own_times(rng, rng.uniform(0, 3, 700))
    y = at_times(rng, times, 2.5 * np.isin(group, [1, 4, 6]))
    tree = lc.fit_tree(y, {"g": pd.Categorical(group)}, times, max_depth=2)
    assert [1, 4, 6] in tree.nodes[0].split.levels


def test_a_covariate_in_the_node_model_absorbs_its_own_correlates():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=1000)
    y, table = outcomes(dose), {"related": dose + rng.normal(0, 0.5, 1000)}
    assert lc.fit_tree(y, table).n_leaves > 1
    assert lc.fit_tree(y, table, factors_on={"dose": dose}).n_leaves == 1


def test_likert_answers_of_pupils_who_drop_out():
    rng = np.random.default_rng(0)
    school, girl = np.repeat(np.arange(60), 20), rng.random(1200) < 0.5
    poor = (np.arange(60) % 2 == 0)[school]
    y = likert(outcomes(rng.normal(0, 0.3, 60)[school] + 1.0 * (girl ^ poor)), rng)
    table = {"girl": girl, "poor": poor, "size": rng.normal(size=60)[school]}
    tree = lc.fit_tree(y, table, cluster=school, look_ahead=True, resamples=10, prune="BIC")
    assert sorted(set(used(tree))) == ["girl", "poor"]
    assert tree.stability.splits["recurs"][1] >= 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"look_ahead": True}, "pairs of covariates, but there is one"),
        ({"look_ahead": True, "convention": "partykit"}, "partykit has no look_ahead"),
        ({"resamples": -1}, "resamples is -1"),
        ({"resamples": 5, "cluster": np.arange(200) % 4}, "4 are too few"),
        ({"focus": "var(slope)", "fixed": {"var(slope)": 0.1}}, "fixed"),
    ],
)
def test_bad_input_is_refused_with_the_reason(options, message):
    with pytest.raises(lc.InputError, match=message):
        lc.fit_tree(outcomes(np.zeros(200)), np.arange(200), **options)
