import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from curves import outcomes
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc
from latentcube.models.trees import splitting
from latentcube.models.trees.covariates import code

CASES = sorted((Path(__file__).parents[1] / "reference" / "tree").iterdir())


def load(folder):
    expected = json.loads((folder / "expected.json").read_text())
    data, model = pd.read_csv(folder / "data.csv"), expected["model"]
    covariates = data[[each["name"] for each in expected["covariates"]]].copy()
    for each in expected["covariates"]:
        if each["levels"]:
            dtype = pd.CategoricalDtype(each["levels"], each["kind"] == "ordered")
            covariates[each["name"]] = covariates[each["name"]].astype(str).astype(dtype)
    options = {
        "times": model["times"],
        "degree": model["degree"],
        "residuals": model["residuals"].replace("free", "wave"),
        "ordinal_test": {"chisq": "lm", "L2": "maxlm", "max": "wdm"}[
            expected["options"]["ordinal"]
        ],
        "min_size": expected["options"]["minsize_requested"],
    }
    return data[model["outcomes"]], covariates, options, expected


def both_sides(y, left, **options):
    return lc.fit_growth(y[left], **options).loglik + lc.fit_growth(y[~left], **options).loglik


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_tree_matches_partykit(folder):
    y, covariates, options, expected = load(folder)

    tree = lc.fit_tree(y, covariates, **options, convention="partykit")

    assert tree.min_size == expected["options"]["minsize_used"]
    for node, theirs in zip(tree.nodes, expected["nodes"], strict=True):
        assert (node.id, node.parent, node.n) == (theirs["id"], theirs["parent"], theirs["n"])
        assert_allclose(node.loglik, theirs["loglik"], rtol=1e-9)
        assert_allclose(node.fit.estimates.estimate, [*theirs["parameters"].values()], atol=1e-5)
        assert list(node.tests.index) == list(theirs["tests"] or {})
        for name, ours in node.tests.iterrows():
            test = theirs["tests"][name]
            p = test.get("p_adjusted_quadrature", test["p_adjusted"])
            assert_allclose(ours.statistic, test["statistic"] or 0, rtol=1e-5)
            if p is None:
                assert np.isnan(ours.p_adjusted)
            elif ours.test != "supLM":
                assert_allclose(ours.p_adjusted, p, rtol=1e-3)
            elif p > 0.001:  # Theirs is from a curve that Hansen fitted.
                assert_allclose(ours.p_adjusted, p, rtol=0.25)
        split = theirs["split"] or {}
        assert node.covariate == split.get("covariate")
        if "left_levels" in split:
            assert set(split["left_levels"]) <= set(node.split.levels[0])
            assert set(split["right_levels"]) <= set(node.split.levels[1])
        elif split:
            assert node.split.threshold == split["left_if_at_most"]
    for index in ("AIC", "BIC"):
        pruned, theirs = tree.prune(index), expected["pruned"][index.lower()]
        assert [leaf.id for leaf in pruned.leaves] == theirs["leaf_ids_renumbered"]
        assert [leaf.n for leaf in pruned.leaves] == theirs["leaf_sizes"]
        assert_array_equal(pruned.predict(covariates), pruned.membership)


def test_the_default_counts_parameters_once():
    y, covariates, options, expected = load(CASES[0].with_name("n2000_d06_chisq_default"))
    tree = lc.fit_tree(y, covariates, **options, prune="BIC")
    sizes = expected["pruned"]["bic_distinct_parameters"]["leaf_sizes"]
    assert (tree.min_size, [leaf.n for leaf in tree.leaves]) == (25, sizes)
    assert sizes != expected["pruned"]["bic"]["leaf_sizes"]


def test_the_tree_depends_on_neither_row_order_nor_units():
    y, covariates, options, _ = load(CASES[0])
    y, covariates = y.rename_axis("id"), covariates.rename_axis("id")
    options |= {"ordinal_test": "maxlm", "min_size": None}
    tree = lc.fit_tree(y, covariates, **options)

    other = lc.fit_tree(
        y.sort_values("y2") * 1e6 + 1e9, covariates, **options | {"times": range(2001, 2005)}
    )

    assert [node.rule for node in other.nodes] == [node.rule for node in tree.nodes]
    for ours, theirs in zip(tree.nodes, other.nodes, strict=True):
        assert_allclose(ours.tests.log_p, theirs.tests.log_p, atol=1e-5)


@pytest.mark.parametrize(("residuals", "missing"), [("equal", 0), ("wave", 0), ("wave", 0.15)])
def test_splits_are_the_best_by_brute_force(residuals, missing):
    rng = np.random.default_rng(1)
    x, group = rng.integers(0, 30, 400), rng.integers(0, 5, 400)
    y = outcomes((x > 11) + np.isin(group, [1, 3]) * 0.9, missing=missing)
    subsets = [list(each) for size in range(1, 5) for each in combinations(range(4), size)]
    for column, lefts in (
        (x, [x <= cut for cut in range(29)]),
        (pd.Categorical(group), [np.isin(group, each) for each in subsets]),
    ):
        tree = lc.fit_tree(y, {"x": column}, residuals=residuals, min_size=60, max_depth=2)
        admissible = [left for left in lefts if 60 <= left.sum() <= 340]
        best = max(both_sides(y, left, residuals=residuals) for left in admissible)
        assert_allclose(tree.loglik, best, rtol=1e-10)
        assert tree.n_leaves == 2


@pytest.mark.parametrize("effect", [0.0, 0.2, 2.0])
@pytest.mark.parametrize("seed", range(3))
def test_refining_a_grid_finds_the_cut_that_fitting_all_does(monkeypatch, seed, effect):
    x = np.random.default_rng(seed).normal(size=6000)
    y = outcomes(effect * (x > 0.4), seed=seed)
    monkeypatch.setattr(splitting, "BATCH", 5000)
    cuts = []
    for grid in (10**6, 32):
        monkeypatch.setattr(splitting, "GRID", grid)
        cuts.append(lc.fit_tree(y, x, alpha=1, max_depth=2).nodes[0].split.threshold)
    assert cuts[0] == cuts[1]


def test_fifty_categories_are_divided():
    group = np.random.default_rng(0).integers(0, 50, 1500)
    tree = lc.fit_tree(outcomes(2.0 * (group % 3 == 0)), {"g": [f"g{each}" for each in group]})
    assert {f"g{each}" for each in range(0, 50, 3)} in map(set, tree.nodes[0].split.levels)


def test_missing_and_absent_values_follow_the_larger_side():
    x = np.random.default_rng(0).choice(["a", "a", "b"], 600)
    y = outcomes(3.0 * (x == "b"))
    covariates = pd.DataFrame({"x": pd.Categorical(x, ["a", "b", "c"])})
    covariates.loc[np.flatnonzero(x == "a")[:50], "x"] = np.nan

    tree = lc.fit_tree(y, covariates)

    assert [leaf.n for leaf in tree.leaves] == [np.sum(x == "a"), np.sum(x == "b")]
    assert tree.leaves[0].rule == "x in {a} (or missing)"
    assert_allclose(tree.loglik, both_sides(y, x == "a"))
    assert_array_equal(tree.predict({"x": ["a", "b", "c", None]}), [2, 3, 2, 2])
    with pytest.raises(ValueError, match="has the value 'z'"):
        tree.predict({"x": ["z"]})
    with pytest.raises(ValueError, match="splits on 'x'"):
        tree.predict({"w": ["a"]})


def test_numbers_between_and_beyond_the_seen_ones_follow_the_threshold():
    x = np.arange(300) % 3
    tree = lc.fit_tree(outcomes(3.0 * (x > 0)), {"x": pd.array(x, dtype="Int64")})
    assert_array_equal(tree.predict({"x": [-5, 0, 0.01, 9, np.nan]}), [2, 2, 3, 3, 3])


def test_a_rare_flag_is_tested_and_a_rarer_one_does_not_block_the_next():
    rows = np.arange(1000)
    covariates = pd.DataFrame({"tiny": rows < 10, "flag": (rows >= 940) * 1, "same": 1})

    tree = lc.fit_tree(outcomes(30.0 * covariates.tiny.to_numpy() + 6 * (rows >= 940)), covariates)

    assert tree.nodes[0].covariate == "flag"
    assert tree.nodes[0].passed_over == ("no split on tiny leaves 23 on each side",)
    assert np.isnan(tree.nodes[0].tests.p["same"])
    stopped = ["no split on tiny leaves 23 on each side", "no covariate can be tested"]
    assert [leaf.stopped for leaf in tree.leaves] == stopped
    assert all(text in repr(tree) for text in [*stopped, "flag > 0", "mean(slope)"])


@pytest.mark.parametrize("test", ["maxlm", "wdm", "lm"])
def test_focus_ignores_changes_in_other_parameters(test):
    level, pace = np.random.default_rng(0).integers(0, 2, (2, 2000))
    y = outcomes(3.0 * level, 0.2 * pace)
    covariates = pd.DataFrame({"level": level, "pace": pace}).astype(
        pd.CategoricalDtype(None, True)
    )

    def used(focus):
        tree = lc.fit_tree(y, covariates, focus=focus, ordinal_test=test, alpha=0.01)
        return {node.covariate for node in tree.nodes} - {None}

    assert used("mean(slope)") == {"pace"}
    assert used(["mean"]) == {"level", "pace"}


def test_few_clusters_and_a_wild_score_are_flagged_but_the_page_names_nobody():
    rows = np.arange(1200)
    y = pd.DataFrame(outcomes(np.zeros(1200)), [f"pupil{i}" for i in rows])
    assert lc.fit_tree(y, rows % 2, cluster=rows % 30).flags == []
    y.iloc[7, 1] = 400
    with pytest.warns(lc.CautionWarning) as heard:
        tree = lc.fit_tree(y, rows % 2, cluster=rows % 29, residuals="equal")
    assert [each.message.code for each in heard] == ["few_clusters", "wild_value"]
    assert "only 29 clusters" in repr(tree) and "pupil7" in repr(tree)
    page = repr(lc.results(tree))
    assert "only 29 clusters" in page and "Far from all" in page and "pupil7" not in page


def test_clusters_stop_splits_on_school_noise_but_not_on_real_effects():
    rng = np.random.default_rng(0)
    school, pupil = np.repeat(np.arange(100), 30), rng.integers(0, 2, 3000)
    covariates = pd.DataFrame({"noise": rng.normal(size=100)[school], "pupil": pupil})
    covariates["sector"] = pd.Categorical(school % 4)
    y = outcomes(rng.normal(0, 0.7, 100)[school] + 0.3 * pupil)

    naive, robust = (lc.fit_tree(y, covariates, cluster=each) for each in (None, school))

    assert "noise" in {node.covariate for node in naive.nodes}
    assert [node.covariate for node in robust.nodes] == ["pupil", None, None]
    alone = lc.fit_growth(y[pupil == 0], cluster=school[pupil == 0])
    assert_allclose(robust.estimates.loc[2], alone.estimates, rtol=1e-6)


def test_a_failed_fit_is_not_passed_off_as_one_leaf():
    flat = np.arange(400) < 150
    y = outcomes(np.zeros(400)) * ~flat[:, None]
    with pytest.raises(lc.FitError, match="no split on flat could be fitted"):
        lc.fit_tree(y, {"flat": flat})
    with pytest.raises(lc.FitError, match="no maximum"):
        lc.fit_tree(y[:, :1] * np.ones(4), {"flat": flat})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": np.zeros(5)}, "5 rows"),
        ({"covariates": pd.DataFrame(index=range(1200))}, "no columns"),
        ({"covariates": {"id": np.arange(1200).astype(str)}}, "1,200 categories"),
        ({"covariates": {"day": pd.date_range("2020", periods=1200)}}, "convert it"),
        ({"covariates": pd.DataFrame(np.ones((1200, 2)), columns=["a", "a"])}, "named 'a'"),
        ({"alpha": 5}, "alpha is 5"),
        ({"min_size": 0}, "min_size is 0"),
        ({"prune": "bic"}, "'BIC'"),
        ({"focus": "slope"}, r"mean\(slope\)"),
        ({"ordinal_test": "L2"}, "'maxlm'"),
    ],
)
def test_bad_input_is_refused_with_the_reason(options, message):
    with pytest.raises(ValueError, match=message):
        lc.fit_tree(outcomes(np.zeros(1200)), **{"covariates": np.arange(1200)} | options)


def test_a_leaf_that_lacks_a_wave_has_the_fit_of_the_others():
    late = np.arange(500) < 200
    y = outcomes(2.0 * late)
    y[late, 0] = np.nan
    leaf = lc.fit_tree(y, {"late": late}, residuals="equal").leaves[1].fit
    alone = lc.fit_growth(y[late, 1:], [1, 2, 3], residuals="equal")
    assert_allclose(leaf.goodness, alone.goodness, atol=1e-7)
    assert_allclose(leaf.estimates, alone.estimates, rtol=1e-6)


@pytest.mark.parametrize("waves", [4, 12])  # 9 and 17 parameters: one plane of scores, and two
@pytest.mark.parametrize("decimals", [1, 12])  # tallied in bins, and gathered by keys
def test_statistics_follow_their_definitions(waves, decimals):
    rng, n = np.random.default_rng(0), 1501
    y = rng.normal(size=(n, 1)) + rng.normal(size=(n, waves))
    y[:, 1][rng.random(n) < 0.2] = np.nan
    x, group = rng.normal(size=n).round(decimals), rng.integers(0, 4, n)
    scores = lc.fit_growth(y).scores.to_numpy()
    inverse = np.linalg.inv(scores.T @ scores)

    def square(rows):
        return scores[rows].sum(axis=0) @ inverse @ scores[rows].sum(axis=0)

    lefts = [left for cut in np.unique(x) if 151 <= (left := x <= cut).sum() <= n - 151]
    largest = max(square(left) / left.var() for left in lefts)
    between = sum(square(group == each) / np.mean(group == each) for each in range(4))
    tree = lc.fit_tree(y, {"x": x, "group": pd.Categorical(group)}, max_depth=2)
    assert_allclose(tree.nodes[0].tests.statistic, [largest, between], rtol=1e-6)


@pytest.mark.parametrize("n", [3, 5000])  # hashed, and sorted
@pytest.mark.parametrize(("origin", "scale"), [(0, 1), (1.7e9, 1e-3), (0, 1e300), (0, 1e-300)])
def test_numbers_are_ranked_exactly(n, origin, scale):
    rng = np.random.default_rng(0)
    odd = [np.nan, np.inf, -np.inf, 0.0, -0.0]
    values = rng.permutation(np.tile([*origin + scale * rng.normal(size=n), *odd], 2))
    codes, levels = pd.factorize(values, sort=True)
    coded = code("x", pd.Series(values))
    assert_array_equal(coded.codes, codes)
    assert_array_equal(coded.levels, levels)
