from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from curves import at_times, likert, outcomes, own_times
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import latentcube as lc
from latentcube.models.growth import prepare
from latentcube.models.trees.covariates import Split

N = 1500


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "level": rng.random(N) < 0.5,
            "pace": rng.normal(size=N),
            "spread": pd.Categorical(rng.integers(0, 4, N), ordered=True),
            "region": pd.Categorical(rng.integers(0, 30, N)),
            "gaps": np.where(rng.random(N) < 0.3, np.nan, rng.normal(size=N)),
        }
    )
    y = outcomes(2.0 * table.level.to_numpy(), 0.6 * (table.pace > 0).to_numpy(), missing=0.1)
    y += (table.spread >= 2).to_numpy()[:, None] * rng.normal(0, 0.7, (N, 4))
    return y, table


@pytest.fixture(scope="module")
def forest(data):
    return lc.fit_forest(*data, n_trees=100, residuals="equal", threads=1)


def members(forest):
    inside = np.unpackbits(forest.members, axis=1, count=forest.root.n).astype(bool)
    return inside[:, forest.root.sample.rows.argsort()]


def walk(forest, node, row):
    """Follow one row down one tree by the words of its splits."""
    while split := Split.at(forest.branches, node, forest.covariates):
        value, (lefts, rights) = row[split.covariate.name], split.levels
        left = value in lefts or (value not in rights and split.left_is_larger)
        node = forest.branches.left[node] + (not left)
    return node


def test_importance_finds_each_covariate_and_its_parameter(forest):
    importance, table = forest.importance, forest.importance_by_parameter
    assert list(importance.index) == ["level", "pace", "spread", "region", "gaps"]
    assert importance[:3].min() > 10 * importance[3:].abs().max()
    for name, parameter in zip(
        table.index, ["mean(intercept)", "mean(slope)", "residual"], strict=False
    ):
        assert table[parameter][name] > 10 * table[parameter].drop(name).abs().max()
    assert_allclose(forest.importance_for(["mean", "var", "cov", "residual"]), importance)


def test_importance_for_a_mean_is_the_share_of_variance_explained():
    flag = np.arange(20_000) % 2
    y = outcomes(1.0 * flag)
    own = np.polynomial.polynomial.polyfit(range(4), y.T, 1)[0]
    forest = lc.fit_forest(
        y, {"flag": flag}, residuals="equal", n_trees=30, focus="mean(intercept)"
    )
    assert_allclose(forest.importance["flag"], np.corrcoef(own, flag)[0, 1] ** 2, rtol=0.03)


def test_a_weak_covariates_importance_is_the_log_likelihood_that_is_lost():
    flag = np.arange(40_000) % 2 == 0
    y = outcomes(0.2 * flag, 0.05 * flag) * (1 + 0.05 * flag[:, None])
    gain = sum(lc.fit_growth(y[side]).loglik for side in (flag, ~flag)) - lc.fit_growth(y).loglik
    # Half of the shuffled persons get the other group's curve, twice as far off as the pooled one.
    assert_allclose(lc.fit_forest(y, flag, n_trees=60).importance, 2 * gain / len(y), rtol=0.07)


def test_the_reference_data_are_ranked_as_by_partykit():
    table = pd.read_csv(Path(__file__).parents[1] / "reference" / "forest.csv")
    table = table.astype(dict.fromkeys(["x1", "x3", "x5"], "category"))
    forest = lc.fit_forest(table.filter(like="y"), table.filter(like="x"), residuals="equal")
    assert list(forest.ranking.index[:3]) == ["x1", "x2", "x3"]
    assert forest.importance["x3"] > 4 * forest.importance["x4":].abs().max()
    assert 15 <= forest.mean_leaves <= 17


def test_the_result_depends_on_the_seed_but_not_on_the_threads(data, forest):
    same = lc.fit_forest(*data, n_trees=100, residuals="equal", threads=3)
    assert_frame_equal(
        same.importance_by_parameter, forest.importance_by_parameter, check_exact=True
    )
    assert_frame_equal(same.curves, forest.curves, check_exact=True)
    other = lc.fit_forest(*data, n_trees=100, residuals="equal", seed=1)
    assert (other.importance != forest.importance).all()


def test_leaves_and_predictions_agree_with_a_slow_walk(data):
    y, table = data[0][:400], data[1][:400]
    forest = lc.fit_forest(y, table, n_trees=3, residuals="equal", min_size=50)
    rows, inside = table.to_dict("records"), members(forest)
    leaves = np.array([[walk(forest, root, row) for row in rows] for root in forest.roots])
    curves = np.empty((*leaves.shape, 4))
    for tree, own in enumerate(leaves):
        for leaf in np.unique(own):
            persons = inside[tree] & (own == leaf)
            assert persons.sum() >= 50
            curves[tree, own == leaf] = lc.fit_growth(y[persons], residuals="equal").trajectory()

    assert_allclose(forest.predict(table), curves.mean(axis=0), atol=1e-4)
    unseen = np.ma.masked_array(curves, inside[..., None].repeat(4, 2)).mean(axis=0)
    assert_allclose(forest.curves, unseen.filled(np.nan), atol=1e-4)
    assert_allclose(forest.parameters["mean(intercept)"], forest.curves[0], atol=1e-9)
    line = forest.predict(table.assign(level=True, pace=0.123), times=[0, 1]).mean()
    both = forest.partial_dependence("level", "pace", values=[[True], [0.123]])
    assert_allclose(both.iloc[0, :2], [line[0], line[1] - line[0]])


def test_partial_dependence_recovers_the_effects(forest):
    level, pace = forest.partial_dependence("level"), forest.partial_dependence("pace")
    assert_allclose(level["mean(intercept)"], [0, 2], atol=0.25)
    assert_allclose(pace["mean(slope)"].iloc[[2, -3]], [0, 0.6], atol=0.1)
    assert np.ptp(forest.partial_dependence("region")["mean(intercept)"]) < 0.2
    assert forest.partial_dependence("level", "spread").shape == (8, 6)


def test_subsamples_take_whole_clusters_from_every_stratum():
    rng = np.random.default_rng(0)
    school = rng.integers(0, 40, 800)
    y = outcomes(np.zeros(800), missing=0.1)
    forest = lc.fit_forest(
        y, school, n_trees=50, cluster=school, strata=school // 10, subsample=0.6
    )
    drawn = pd.DataFrame(members(forest).T).groupby(school).mean()
    assert drawn.isin([0, 1]).all(axis=None)
    assert (drawn.groupby(drawn.index // 10).sum() == 6).all(axis=None)
    assert len(drawn.T.drop_duplicates()) == 50


def test_school_noise_matters_only_if_schools_are_ignored():
    rng = np.random.default_rng(0)
    school, pupil = np.repeat(np.arange(60), 25), rng.integers(0, 2, N)
    table = pd.DataFrame(rng.normal(size=(60, 8))[school]).assign(pupil=pupil)
    y = likert(outcomes(rng.normal(0, 0.8, 60)[school] + 0.7 * pupil), rng)
    naive, robust = (
        lc.fit_forest(y, table, n_trees=80, cluster=c).importance for c in (None, school)
    )
    assert naive.iloc[:8].min() > 0 > robust.iloc[:8].min()
    assert naive.iloc[:8].mean() > 5 * abs(robust.iloc[:8].mean())
    assert robust.idxmax() == "pupil"


def test_weights_restore_the_populations_importance():
    rng = np.random.default_rng(0)
    flag = rng.random(30_000) < 0.1
    y, chance = outcomes(1.5 * flag), np.where(flag, 0.9, 0.1)
    drawn = rng.random(30_000) < chance

    def grow(rows, **options):
        return lc.fit_forest(y[rows], {"flag": flag[rows]}, n_trees=40, focus="mean", **options)

    everyone, weighted = grow(slice(None)), grow(drawn, weights=1 / chance[drawn])
    assert_allclose(weighted.importance, everyone.importance, rtol=0.1)
    assert grow(drawn).importance["flag"] > 1.5 * everyone.importance["flag"]


def test_frequencies_are_repeated_rows(data):
    y, table, counts = data[0][:300], data[1][:300], np.arange(300) % 3
    rows = np.repeat(np.arange(300), counts)
    counted = lc.fit_forest(y, table, n_trees=5, frequencies=counts)
    repeated = lc.fit_forest(y[rows], table.iloc[rows].reset_index(drop=True), n_trees=5)
    assert_array_equal(counted.importance, repeated.importance)


def test_predictions_follow_each_persons_own_times_and_covariates():
    rng = np.random.default_rng(0)
    flag, dose = rng.random(N) < 0.5, rng.normal(size=N)
    times = own_times(rng, rng.uniform(0, 3, N))
    y = at_times(rng, times, 3 + dose, 0.5 * flag)
    table = pd.DataFrame({"flag": flag, "dose": dose})
    forest = lc.fit_forest(y, table[["flag"]], times, factors_on=table[["dose"]], n_trees=30)
    assert (
        abs(forest.curves - (3 + dose[:, None] + 0.5 * flag[:, None] * times)).mean(axis=None) < 0.1
    )
    new = pd.DataFrame({"flag": [False, True], "dose": [-1.0, 1.0]}, ["a", "b"])
    predicted = forest.predict(new, times=[0, 4])
    assert_allclose(predicted.loc[["a", "b"]], [[2, 2], [4, 6]], atol=0.2)
    with pytest.raises(lc.InputError, match="dose"):
        forest.predict(new[["flag"]])


def test_leaves_that_hardly_identify_free_loadings_do_not_swamp_the_importance():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3))).assign(flag=rng.random(600) < 0.5)
    y = outcomes(1.0 * table.flag.to_numpy(), 0.1)
    importance = lc.fit_forest(y, table, basis="latent", n_trees=60).importance
    assert importance["flag"] > 5 * importance.iloc[:3].abs().max()


def test_a_cohort_that_does_not_matter_is_not_important():
    rng = np.random.default_rng(0)
    cohort, flag = rng.uniform(0, 8, N), rng.random(N) < 0.5
    times = own_times(rng, cohort)
    table = {"cohort": cohort, "flag": flag}
    importance = lc.fit_forest(
        at_times(rng, times, 1.0 * flag), table, times, n_trees=60
    ).importance
    assert abs(importance["cohort"]) < importance["flag"] / 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_trees": 0}, "n_trees is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"candidates": 6}, "from 1 to 5"),
        ({"subsample": 1}, "left out"),
        ({"subsample": 0.9999}, "one to be left out"),
        ({"min_size": 600}, "too few for two leaves of 600"),
        ({"max_depth": 1}, "no tree has a split"),
        ({"cluster": np.arange(N) % 3}, "3 are too few"),
        ({"n_trees": 100_000, "min_size": 2}, "GB, and the limit"),
    ],
)
def test_bad_input_is_refused_with_the_reason(data, options, message):
    with pytest.raises(lc.InputError, match=message):
        lc.fit_forest(*data, **options)


def test_bad_questions_are_refused(data, forest):
    with pytest.raises(lc.FitError, match="No tree could be split"):
        lc.fit_forest(data[0], np.ones(N), n_trees=3)
    with pytest.raises(lc.InputError, match="'level', 'pace'"):
        forest.partial_dependence("age")
    with pytest.raises(lc.InputError, match="has the value 99"):
        forest.partial_dependence("region", values=[99])
    with pytest.raises(lc.InputError, match="forest splits on 'pace'"):
        forest.predict(data[1].drop(columns="pace"))


def test_sparse_waves_go_person_by_person_and_give_the_same_forest(data, monkeypatch):
    rng, table = np.random.default_rng(1), data[1]
    y = rng.normal(table.level.to_numpy()[:, None] + rng.normal(size=(N, 1)), size=(N, 7))
    y[:, 1:][rng.random((N, 6)) < 0.3] = np.nan
    sparse = lc.fit_forest(y, table, n_trees=4, random="intercept")
    monkeypatch.setattr(prepare, "_parts_share_patterns", lambda *_: True)
    by_moments = lc.fit_forest(y, table, n_trees=4, random="intercept")
    assert by_moments.root.curve.additive and not sparse.root.curve.additive
    assert_allclose(sparse.thetas, by_moments.thetas, atol=1e-8)
