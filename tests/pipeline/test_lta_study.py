"""The latent transition study: tests as fit indices, and recovery under label switching."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc
from latentcube.conditions.populations.lta import LtaPopulation
from latentcube.pipeline.execution.block import Recipe
from latentcube.pipeline.kinds.lta import KIND, LtaAnalysis
from latentcube.pipeline.study import load_study

# The estimator orders classes by the first mean, so it calls these 3, 1 and 2.
POPULATION = {
    "n": 1500,
    "means": [[8, 0], [0, 4], [4, 8]],
    "sd": [[1, 1.2], [0.8, 1], [1.2, 0.8]],
    "initial": [0.5, 0.3, 0.2],
    "transitions": [[[0.7, 0.3, 0], [0.1, 0.6, 0.3], [0.2, 0.1, 0.7]]] * 2,
    "attrition": 0.1,
}
SEARCH = {"starts": 20, "finals": 4}


def run(replications, population, **analysis):
    """Return the records of one condition, as a worker would, and its truth."""
    study = load_study({"kind": "lta", "population": population, "analysis": SEARCH | analysis})
    recipe = Recipe(study.kind, study.conditions[0], 0, 0, study.labels)
    recipe.put(recipe.blank(1, per_condition=True), 0, study.truths[0])
    block = recipe.run(0, replications)
    assert not block.failures
    return block.records, study.truths[0]


@pytest.mark.parametrize(
    "options", [{}, {"invariant": False}, {"transitions": "stationary"}, {"covariances": True}]
)
def test_estimates_come_in_the_true_order(options):
    records, truth = run(1, POPULATION, classes=[3], **options)
    for name, error in {"mean": 0.25, "variance": 0.4, "initial": 0.04, "transition": 0.08}.items():
        assert_allclose(records[f"{name}_estimate"][0], truth[f"true_{name}"], atol=error)
    assert records["classification_accuracy"] > 0.99


def test_labels_may_switch_between_waves_without_invariance():
    population = LtaPopulation(**POPULATION)
    analysis = LtaAnalysis(classes=[3], invariant=False, **SEARCH)
    data = population.sample(rng := np.random.default_rng(0))
    data.y[:, 1] = 8 - data.y[:, 1]
    result, truth = KIND.analyse(data, population, analysis, rng), KIND.truth(population, analysis)
    assert_allclose(result["transition_estimate"], truth["true_transition"], atol=0.08)
    assert_allclose(result["mean_estimate"][1], 8 - truth["true_mean"][1], atol=0.25)
    assert result["classification_accuracy"] > 0.99


def test_intervals_cover_at_their_level():
    records, _ = run(30, POPULATION | {"n": 600}, classes=[3], waves=2)
    for name in ("mean", "variance", "transition"):
        covered = records[f"{name}_coverage"]
        assert covered[covered >= 0].mean() == pytest.approx(0.95, abs=0.045)
    assert_array_equal(records["transition_coverage"][:, 0, 0, 2], -1)  # Its truth is 0.


def test_an_estimate_on_the_boundary_counts_as_a_miss():
    rare = [[[0.998, 0.002], [0.5, 0.5]]]
    population = {"n": 60, "means": [[0], [9]], "initial": [0.5, 0.5], "transitions": rare}
    records, _ = run(5, population, classes=[2])
    zero = records["transition_estimate"][:, 0, 0, 1] < 1e-6
    assert zero.any()
    assert_array_equal(records["transition_no_interval"][zero, 0, 0], 1)
    assert_array_equal(records["transition_coverage"][zero, 0, 0], 0)


def test_tests_choose_beside_the_indices():
    options = {"classes": [2, 3], "tests": ["LMR", "BLRT"], "draws": 19, "waves": 1}
    records, _ = run(1, POPULATION | {"n": 200}, **options)
    assert_array_equal(records["selected"], [[3] * 8])
    assert_allclose(records["p_value"][0, :, 1], [0, 0.05], atol=1e-3)


def test_a_study_runs_the_enumeration_of_compare():
    study = load_study(
        {
            "kind": "lta",
            "population": POPULATION | {"n": 150},
            "analysis": SEARCH | {"classes": [2, 3]},
        }
    )
    population, analysis = study.conditions[0].population, study.conditions[0].analysis
    data = population.sample(np.random.default_rng(0))
    stored = study.kind.analyse(data, population, analysis, np.random.default_rng(1))
    result = lc.compare(data.y, [2, 3], **SEARCH)
    assert_allclose(stored["loglik"], result.table.loglik, rtol=1e-9)
    assert stored["selected"].tolist() == [*result.choices.values(), result.suggested]


@pytest.mark.parametrize(
    ("change", "true"),
    [
        ({"means": [[0, 0], [0, 0], [4, 8]], "sd": 1}, 2),
        ({"initial": [0.5, 0.5, 0], "transitions": []}, 2),
        ({"initial": [0.5, 0.5, 0]}, 3),
    ],
)
def test_identical_and_empty_profiles_are_no_true_classes(change, true):
    assert run(1, POPULATION | {"n": 60} | change, classes=[2, 3])[1]["true_classes"] == true


def test_a_question_that_cannot_be_answered_is_refused():
    with pytest.raises(lc.InputError, match=r"cannot reach 0\.05"):
        run(1, POPULATION, classes=[2, 3], tests=["BLRT"], draws=9)
    items = {"n": 100, "initial": [0.5, 0.5], "items": [[[0.8, 0.2], [0.2, 0.8]]] * 2}
    with pytest.raises(lc.InputError, match="true model cannot be fitted"):
        run(1, items, classes=[1, 2])


def test_a_test_that_cannot_be_computed_is_a_failure():
    items = {"n": 400, "initial": [0.5, 0.5], "items": [[[0.9, 0.1], [0.1, 0.9]]] * 4}
    analysis = SEARCH | {"classes": [2, 3], "tests": ["lmr"]}
    study = load_study({"kind": "lta", "population": items, "analysis": analysis})
    block = Recipe(study.kind, study.conditions[0], 0, 0, study.labels).run(0, 1)
    assert "lmr test of 3 classes" in block.failures[0]
    assert block.records["status"] == 1 and block.records["selected"][0, -1] == -1


def test_tied_scores_are_recovered_before_their_rounding():
    population = {"n": 2000, "initial": [0.5, 0.5], "means": [[2.5] * 4, [4.8] * 4], "sd": 0.8}
    records, truth = run(1, population | {"levels": [1, 2, 3, 4, 5]}, classes=[2])
    assert_allclose(records["mean_estimate"][0], truth["true_mean"], atol=0.12)
