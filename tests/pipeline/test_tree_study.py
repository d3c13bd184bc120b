import numpy as np
import pytest
from model_studies import study_of
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc
from latentcube.conditions.design import read_design
from latentcube.pipeline.kinds.recovery import classification, confusion, match_labels
from latentcube.pipeline.study import load_study


def design(name="trees", analysis=None, **population):
    """The built-in study with one condition."""
    content = read_design(name).model_dump() | {"factors": {}}
    content["population"] |= {"n": 2000} | population
    content["analysis"] |= analysis or {}
    return content


def draw(content):
    study = load_study(content)
    (condition,) = study.conditions
    return study, condition, condition.population.draw(np.random.default_rng(0))


def analyse(content):
    (study, condition, _), rng = draw(content), np.random.default_rng(0)
    data = condition.population.sample(rng)
    return study.kind.analyse(data, condition.population, condition.analysis, rng), study.truths[0]


def test_the_studies_have_the_dissertations_cells():
    for name in ("trees", "trees-corrected"):
        study = load_study(name)
        assert len(study.conditions) == 150
        assert len({condition.stream for condition in study.conditions}) == 25


def test_data_follow_the_dissertations_appendix():
    _, condition, data = draw(design("trees-corrected", n=100_000, effect_size=0.4))
    groups = data.covariates.groupby(data.subgroup)

    assert_allclose(condition.population.factor_means[:, 0], [2.53, 2.8, 3.07, 3.34])
    assert_array_equal(groups.size(), 25_000)
    assert_array_equal(groups.continuous.min(), [-3.5, -0.6, -3.5, -3.5])
    assert_array_equal(groups.continuous.max(), [-0.7, 3.5, 3.5, 3.5])
    assert [*groups.ordinal.unique().map(set)] == [{1, 2}] * 2 + [{3, 4, 5}] * 2
    assert [*groups.category.unique().map(set)] == [{10, 20, 30, 40}] * 2 + [{10, 20}, {30, 40}]
    assert_allclose(data.covariates.noise_continuous1.value_counts(True), [1 / 71] * 71, atol=0.002)
    assert_allclose(data.covariates.noise_continuous2.std(), 1, atol=0.01)
    for group in range(4):
        table = lc.fit_growth(data.y[data.subgroup == group], None, 2, "equal").estimates
        true = condition.population.parameters(list(table.index))[group]
        assert_allclose((table.estimate - true) / table.se, 0, atol=4)


@pytest.mark.parametrize(("name", "correlation"), [("trees", 0.85), ("trees-corrected", 0)])
def test_only_the_replication_shares_draws_between_subgroups(name, correlation):
    first = draw(design(name, n=20_000))[2].y[:, 0].reshape(4, -1)
    assert_allclose(np.corrcoef(first)[np.triu_indices(4, 1)], correlation, atol=0.05)


def test_attrition_is_final_and_spread_over_subgroups():
    data = draw(design(attrition=0.1))[2]
    missing = np.isnan(data.y)
    assert_array_equal(missing.sum(axis=0), [0, 200, 400, 600])
    assert (missing[:, 1:] >= missing[:, :-1]).all()
    assert np.bincount(data.subgroup[missing[:, 3]]).min() > 100


def test_labels_are_matched_before_persons_are_counted():
    counts = confusion(np.array([0] * 4 + [1] * 4 + [2] * 2), np.array([1] * 3 + [0] * 7), (3, 2))
    assert_array_equal(match_labels(counts), [1, 0, -1])
    expected = [0.7, (1 + 4 / 7) / 3, (3 / 4 + 1) / 3, (6 / 7 + 8 / 11) / 3]
    assert_allclose(list(classification(counts).values()), expected)


def test_a_strong_effect_gives_the_true_tree():
    result, truth = analyse(design(effect_size=3))
    assert result["selected"][2] == truth["true_classes"] == 4
    assert result["classification_accuracy"][2] == result["macro_f1"][2] == 1
    assert_array_equal(result["cut_point"][2], truth["true_cut_point"])
    assert_array_equal(result["splits"][2], [1, 1, 1, 0, 0, 0, 0])
    assert_array_equal(result["category_left"][2], [1, 1, 0, 0])
    assert (result["category_set_correct"][2], result["noise_split"][2]) == (1, 0)
    assert_allclose(result["estimate"][2], truth["true_parameter"], atol=0.1)


def test_without_an_effect_there_is_one_class_and_splits_are_noise():
    result, truth = analyse(design("trees-corrected", {"alpha": 1, "max_depth": 4}, effect_size=0))
    assert (truth["true_classes"], result["selected"][2]) == (1, 1)
    assert result["selected"][0] > 4
    assert_array_equal(result["noise_split"][[0, 2]], [1, 0])
    assert result["classification_accuracy"][2] == 1
    assert np.isnan(result["estimate"][0]).all()
    assert np.isnan(result["cut_point"][2]).all()


def test_a_tree_and_a_forest_take_any_curve_in_clusters():
    content = study_of("own_times") | {"kind": "tree", "analysis": {"n_trees": 20, "alpha": 0.001}}
    content["population"] |= {"cluster_size": 10, "class_icc": 0.1}
    content["population"]["covariates"] = {"x": {"sd": 1, "step": 0.5}, "noise": {"sd": 1}}
    content["population"]["where"] = [{"x": {"at_most": 0.5}}, {"x": {"above": 0.5}}]
    study = load_study(content)
    (condition,), truth, rng = study.conditions, study.truths[0], np.random.default_rng(0)
    data = study.kind.generate(condition.population, rng)
    result = study.kind.analyse(data, condition.population, condition.analysis, rng)
    assert (result["selected"][2], result["cut_point"][2]) == (2, truth["true_cut_point"])
    assert result["importance"][0] > 20 * abs(result["importance"][1])
    z = (result["parameter_estimate"] - truth["true_value"]) / result["parameter_se"]
    assert len(z) == 20 and abs(z).max() < 4


def one_subgroup(**where):
    return {"subgroups": [{"shift": [0, 0, 0], "where": where}]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"covariance": [[1, 2, 0], [2, 1, 0], [0, 0, 1]]}, "positive semi-definite"),
        ({"residual": [1, 1]}, "or 4 of them"),
        ({"n": 3}, "leaves a subgroup empty"),
        ({"times": [0, 1, 2]}, "needs 4 times"),
        ({"subgroups": [{"shift": [1]}]}, "must hold 3 values"),
        ({"covariates": {"x": {"low": 0}}}, "either low and high"),
        ({"covariates": {"x": {"low": 1, "high": 0}}, **one_subgroup()}, "no value is possible"),
        ({"covariates": {"y1": {"sd": 1}}}, "rename"),
        ({"covariates": {}, **one_subgroup()}, "nothing to split on"),
        (one_subgroup(ordnal={"above": 2}), "Did you mean ordinal"),
        (one_subgroup(ordinal={"above": 5}), "no value is possible"),
        (one_subgroup(category={"among": [11]}), "11 is not one of"),
        (one_subgroup(continuous={"above": 4}), "no value is possible"),
        ({"analysis": {"focus": "slope"}}, "focus is 'slope'"),
    ],
)
def test_a_bad_study_is_refused_with_the_reason(change, message):
    with pytest.raises(ValueError, match=message):
        load_study(design(**change))


def test_a_run_is_summarised_by_pruning_rule(tmp_path):
    where = {"n": 2000, "effect_size": [0.2, 1], "ordinal_test": "wdm", "min_size": 250}
    cube = lc.run_study("trees", tmp_path / "trees.zarr", replications=4, where=where, workers=1)

    summary = lc.summary(cube, by="effect_size").sel(fit_index="BIC")

    assert_array_equal(summary.accuracy, [0, 1])
    assert_allclose(summary.classification_accuracy, [0.25, 1], atol=0.01)
    strong = summary.sel(effect_size=1)
    assert_allclose(strong.cut_point_bias, 0, atol=0.1)
    assert 0 < strong.estimate_rmse.sel(parameter="mean(intercept)").max() < 0.1
