"""Random populations, and the calibration of the rule."""

import json

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc
from latentcube.cli.main import main
from latentcube.conditions.populations.random import RandomPopulation
from latentcube.models.selection import rule
from latentcube.models.selection.evidence import Evidence
from latentcube.pipeline.calibration import ONE_CLASS_WEIGHT, calibrate
from latentcube.pipeline.replay import replay


def test_each_replication_draws_its_own_values_from_the_ranges():
    ranges = {"n": {"low": 20, "high": 22}, "skew": {"low": 0.2, "high": 0.4, "zero": 0.5}}
    population = RandomPopulation(**ranges, waves={"among": [1, 3], "weights": [3, 1]})
    samples = [population.draw(np.random.default_rng(seed)) for seed in range(200)]
    skews = np.array([each.setting.skew for each in samples])
    assert {each.y.shape[0] for each in samples} == {20, 21, 22}
    assert np.mean([each.y.shape[1] == 1 for each in samples]) == pytest.approx(0.75, abs=0.1)
    assert 0.4 < np.mean(skews == 0) < 0.6 and 0.2 <= skews[skews > 0].min() < skews.max() <= 0.4


def test_the_nearest_classes_lie_as_far_apart_as_stated():
    y = RandomPopulation(n=20_000, profiles=3, separation=3.0).draw(np.random.default_rng(0)).y
    assert Evidence.of(lc.fit_lta(y, 3, starts=20, finals=4)).nearest == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(
    ("value", "cause"),
    [({"low": 0, "high": 9}, "n is 0"), ({"low": 9, "high": 2}, "low must not"), ("a", "n is 'a'")],
)
def test_a_range_is_checked_at_its_ends(value, cause, tmp_path):
    with pytest.raises(lc.InputError, match=cause):
        lc.run_study({"kind": "enumeration", "population": {"n": value}}, tmp_path / "never.zarr")


def test_the_study_runs_replays_and_is_summarised(tmp_path, client, capsys):
    path, where = tmp_path / "cube.zarr", {"data": ["normal", "single_items", "growth"]}
    cube = lc.run_study("enumeration", path, replications=3, where=where, client=client).load()
    assert_array_equal(cube.loglik.count("n_classes"), cube.true_classes + 2)
    right = (cube.selected == cube.true_classes).mean("replication")
    assert_allclose(lc.summary(cube).accuracy, right)
    assert not replay(path, 1, {"data": "growth"}).differences()
    assert lc.cube_report(path).tables
    with pytest.raises(SystemExit, match="too few"):
        main(["calibrate", str(path)])


def test_calibration_recovers_the_rule_that_drew_the_truth():
    rng, counts, shape = np.random.default_rng(0), np.arange(1, 7), (20_000, 6)
    parameters = rng.integers(3, 30, shape)
    evidence = Evidence(
        (parameters * rng.lognormal(0.6, 0.8, shape)).cumsum(1),
        parameters.cumsum(1),
        *(rng.uniform(*ends, shape) for ends in [(50, 3000), (0.05, 0.5), (1, 3), (0, 1), (2, 8)]),
        *np.zeros((2, *shape)),
    )
    chances = rule.probabilities(counts, evidence)
    chances[:, 0] /= ONE_CLASS_WEIGHT
    truth = 1 + np.argmax(np.log(chances) + rng.gumbel(size=shape), axis=1)
    cell = "condition", "replication"
    cube = xr.Dataset(
        {f"fit_{name}": ((*cell, "n_classes"), v[None]) for name, v in evidence._asdict().items()}
        | {"true_classes": (cell, truth[None]), "done": (cell, truth[None] > 0)},
        {"n_classes": counts},
        {"study": json.dumps({"kind": "enumeration"})},
    )
    found, shipped = calibrate(cube)["coefficients"], rule.coefficients()
    assert_allclose(list(found.values())[1:], list(shipped.values())[1:], atol=0.15)
