"""Departures from the model, each against its definition; `init`; and the example of a kind."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import latentcube as lc
from latentcube.cli.main import main
from latentcube.conditions.populations.base import count_patterns
from latentcube.conditions.populations.growth import GrowthPopulation
from latentcube.conditions.populations.lta import LtaPopulation
from latentcube.conditions.tables import validate
from latentcube.pipeline.execution.block import Recipe
from latentcube.pipeline.study import load_study

LTA = {
    "n": 200_000,
    "means": [[0, 0], [3, 2]],
    "sd": [[1, 2], [0.5, 1]],
    "initial": [0.5, 0.5],
    "transitions": [[[0.8, 0.2], [0.2, 0.8]]] * 2,
}
GROWTH = {
    "n": 200_000,
    "times": [0, 1, 2],
    "means": [0, 1],
    "covariance": [[1, 0], [0, 0.25]],
    "residual": 1,
    "subgroups": [{"weight": 3}, {"shift": [2, 0]}],
}


def draw(**keys):
    return LtaPopulation(**LTA | keys).draw(np.random.default_rng(0))


@pytest.mark.parametrize(("skew", "correlation"), [(0, 0.4), (1, 0), (-1.5, 0.5), (1, -0.3)])
def test_skew_and_correlation_change_nothing_else(skew, correlation):
    y, paths = draw(skew=skew, correlation=correlation)
    for k in range(2):
        own = y[paths == k]
        assert_allclose(own.mean(axis=0), LTA["means"][k], atol=0.02)
        assert_allclose(own.std(axis=0), LTA["sd"][k], rtol=0.01)
        assert_allclose(stats.skew(own), skew, atol=0.06)
        assert np.corrcoef(own.T)[0, 1] == pytest.approx(correlation, abs=0.01)


def test_drift_is_in_each_profiles_sds():
    y, paths = draw(drift=0.5)
    assert_allclose(y[paths[:, 2] == 0, 2].mean(axis=0), [1, 2], atol=0.03)
    assert_allclose(y[paths[:, 1] == 1, 1].mean(axis=0), [3.25, 2.5], atol=0.03)


def test_scores_are_cut_at_the_normal_quantiles_of_everyone():
    y, paths = draw(categories=4, sd=1)
    cuts = 1.5 + np.sqrt(1 + 1.5**2) * stats.norm.ppf([0, 0.25, 0.5, 0.75, 1])
    counts = np.bincount(y[paths == 0][:, 0].astype(int))[1:]
    assert_allclose(counts / counts.sum(), np.diff(stats.norm.cdf(cuts)), atol=0.005)


def test_dropout_is_final_and_goes_by_the_profile_before():
    y, paths = draw(dropout=[0.3, 0.05])
    here = ~np.isnan(y[..., 0])
    assert here[:, 0].all()
    assert not (here[:, 2] & ~here[:, 1]).any()
    for wave, k in np.ndindex(2, 2):
        stayed = here[here[:, wave] & (paths[:, wave] == k), wave + 1].mean()
        assert stayed == pytest.approx([0.7, 0.95][k], abs=0.007)


def test_patterns_occur_as_often_as_given_in_any_order():
    patterns = {"11 11 11": 70, "11 01 00": 29, "00 00 10": 1}
    y, _ = draw(n=100, patterns=patterns)
    assert count_patterns(y) == patterns
    assert_array_equal(draw(n=100, patterns=dict(reversed(patterns.items())))[0], y)


def test_growth_departures():
    keys = {"skew": 1.0, "dropout": [0.0, 0.2], "random_sizes": True}
    y, _, subgroup = GrowthPopulation(**GROWTH | keys).draw(np.random.default_rng(0))
    assert subgroup.mean() == pytest.approx(0.25, abs=0.005)
    assert subgroup.sum() != 50_000
    assert_allclose(np.isnan(y[subgroup == 1]).mean(axis=0), [0, 0.2, 0.36], atol=0.01)
    assert_allclose(y[subgroup == 0].var(axis=0), [2, 2.25, 3], rtol=0.02)
    assert stats.skew(y[subgroup == 0, 0]) == pytest.approx(2 / 2**1.5, abs=0.04)


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (LtaPopulation, {"correlation": 1}, "not positive definite"),
        (LtaPopulation, {"correlation": -0.9, "skew": 3}, "not possible with a skew of 3"),
        (LtaPopulation, {"correlation": [[1, 0.2], [0.3, 1]]}, "symmetric"),
        (LtaPopulation, {"correlation": [[[1, 0], [0, 1]]]}, "needs 2, one a class"),
        (LtaPopulation, {"means": [LTA["means"]] * 2}, "needs 3, one a wave"),
        (LtaPopulation, {"means": [LTA["means"]] * 3, "entropy": 0.8}, "entropy needs"),
        (LtaPopulation, {"means": [0, 3]}, "means must have 2 rows"),
        (LtaPopulation, {"means": []}, "means is missing"),
        (LtaPopulation, {"sd": "1"}, "sd is '1'"),
        (LtaPopulation, {"categories": 1}, "2 or more"),
        (LtaPopulation, {"items": [[[0.5, 0.5], [0.5, 0.6]]]}, "items[0][1] sums to 1.1"),
        (LtaPopulation, {"dropout": [0.1]}, "must hold 2 chances"),
        (LtaPopulation, {"patterns": {"111": 1}}, "11 11 11"),
        (GrowthPopulation, {"patterns": {"0 0 0": 1}}, "at least one 1"),
        (GrowthPopulation, {"subgroups": [{"residual": -1}]}, "subgroups[0].residual must"),
        (GrowthPopulation, {"residual": -1, "improper": True}, "negative variance"),
    ],
)
def test_impossible_populations_are_refused(table, keys, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        validate(table, (LTA if table is LtaPopulation else GROWTH) | keys)


def run_once(study):
    for condition, truth in zip(study.conditions, study.truths, strict=True):
        recipe = Recipe(study.kind, condition, 0, 0, study.labels)
        recipe.put(recipe.blank(1, per_condition=True), 0, truth)
        block = recipe.run(0, 1)
        assert block.records["status"][0] < 2, (str(condition), block.failures)
        yield block.records[0]


def test_categories_are_fitted_as_such_or_as_continuous():
    design = {
        "kind": "lta",
        "population": LTA | {"n": 200, "items": [[[0.3, 0.3, 0.4], [0.2, 0.3, 0.5]]]},
        "analysis": {"classes": [2], "variances": "equal", "starts": 10, "finals": 2},
        "factors": {"categories": [0, 4], "categorical": [True, False]},
    }
    records = list(run_once(load_study(design)))
    assert [each["n_parameters"][0] - 5 for each in records] == [6 + 4, 9, 12 + 4, 9]
    assert [np.isnan(each["mean_estimate"]).all() for each in records] == [0, 0, 1, 1]


@pytest.mark.parametrize("kind", ["lta", "gmm", "tree"])
def test_the_first_file_runs_with_each_factor_that_it_offers(kind, tmp_path):
    main(["init", str(path := tmp_path / "mine.toml"), "--kind", kind])
    text = re.sub(r"starts = 400\nfinals = 100", "starts = 8\nfinals = 2", path.read_text())
    offered = re.findall(r"^# (\S+ = \[.*)", text, re.MULTILINE)
    assert len(offered) >= 3
    for line in ["", *offered]:
        path.write_text(text.replace(f"# {line}", line) if line else text)
        first = load_study(path).conditions[0].factors
        where = {name: first[name] for name in list(first)[:2]}
        assert all((each["selected"] > 0).all() for each in run_once(load_study(path, where=where)))


def test_init_overwrites_only_when_asked(tmp_path):
    (path := tmp_path / "mine.toml").write_text("my work")
    with pytest.raises(SystemExit, match="exists already"):
        main(["init", str(path)])
    assert path.read_text() == "my work"
    main(["init", str(path), "--like", "trees", "--overwrite"])
    assert load_study(path).design.population == load_study("trees").design.population


def test_the_example_of_a_kind_finds_the_bias(tmp_path, monkeypatch):
    example, run = Path(__file__).parents[2] / "examples" / "own_study.py", lc.run_study
    assert len(example.read_text().splitlines()) < 40
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lc, "run_study", lambda *a, **k: run(*a, **k, workers=1, replications=20))
    result = lc.summary(runpy.run_path(str(example), run_name="__main__")["cube"])
    assert_array_equal(abs(result.estimate_bias) > 4 * result.estimate_bias_mcse, result.listwise)
