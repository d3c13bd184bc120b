"""Choosing by tests, and the growth mixture study."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import skew

from latentcube.models.indices import INDICES
from latentcube.pipeline.kinds.choice import RULES, MixtureAnalysis, choose
from latentcube.pipeline.study import load_study

NAN = np.nan


@pytest.mark.parametrize(
    ("bic", "p", "by_test", "by_both"),
    [
        ([9, 8, 7, 6], [NAN, 0.01, 0.3, 0.01], 2, 4),
        ([5, 8, 7, 6], [NAN, 0.01, 0.05, 0.2], 3, 1),
        ([9, 8, 7, 6], [NAN, NAN, 0.3, 0.3], -1, -1),
        ([5, 8, 7, 6], [NAN, 0.3, NAN, 0.3], 1, 1),
        ([NAN, 8, 7, 6], [NAN, 0.9, 0.01, 0.3], 3, 3),
        ([9, NAN, 7, 6], [NAN, NAN, 0.01, 0.3], 3, 3),
        ([NAN] * 4, [NAN] * 4, -1, -1),
    ],
)
def test_the_rules_of_choice(bic, p, by_test, by_both):
    analysis = MixtureAnalysis(classes=[1, 2, 3, 4], tests=["LMR", "BIC+LMR"])
    selected = choose(np.tile(bic, (len(RULES), 1)), np.array([p]), analysis)[1]
    assert selected[-2:].tolist() == [by_test, by_both]


def test_mixtures_see_the_data_sets_of_the_trees():
    trees, gmm = load_study("trees"), load_study("gmm")
    assert trees.design.seed == gmm.design.seed
    assert {each.stream for each in trees.conditions} == {each.stream for each in gmm.conditions}


def test_far_apart_subgroups_are_recovered():
    study = load_study("gmm")
    population = study.conditions[0].population.model_copy(update={"effect_size": 8.0})
    population = type(population)(**population.model_dump())
    options = {"starts": 40, "finals": 10, "tests": ["BIC+LMR", "BLRT"], "draws": 19}
    analysis = study.conditions[0].analysis.model_copy(update=options)
    rng = np.random.default_rng(0)
    result = study.kind.analyse(population.sample(rng), population, analysis, rng)
    truth = study.kind.truth(population, analysis)["true_parameter"]

    bic = INDICES.index("BIC")
    assert result["selected"][bic] == result["selected_without_one"][bic] == 4
    assert_array_equal(result["p_value"][1, 1:4], 0.05)
    assert result["classification_accuracy"][bic] > 0.99
    assert_allclose(result["class_share"][3, :4], 0.25, atol=0.01)
    assert_allclose(result["estimate"][bic], truth, atol=0.15)


def test_the_outcomes_own_skew_is_recorded():
    study = load_study("gmm")
    values = study.conditions[0].population.model_dump() | {"n": 200_000, "skew": 1.0}
    population = type(study.conditions[0].population)(
        **values | {"effect_size": 0.0, "shared_draws": False}
    )
    drawn = skew(population.draw(np.random.default_rng(0)).y).mean()
    truth = study.kind.truth(population, study.conditions[0].analysis)
    assert truth["true_skew"] == pytest.approx(drawn, abs=0.02) and drawn < 0.8
