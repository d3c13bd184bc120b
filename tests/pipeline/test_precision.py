"""Rounds of replications towards a precision, and the price of what is left."""

import dataclasses
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toy_study import assert_same

import latentcube as lc
from latentcube.cli.main import main
from latentcube.conditions.seeds import generators
from latentcube.errors import InputError
from latentcube.pipeline.cube.merge import merge
from latentcube.pipeline.execution import pilot
from latentcube.pipeline.execution.goal import Goal
from latentcube.pipeline.kind import SELECTION, Kind
from latentcube.pipeline.study import load_study

COIN = Kind(  # The first index is right with probability p, the second always.
    "coin",
    lambda population, rng: rng.random(),
    lambda u, population, analysis, rng: {"selected": [2 if u < population.p else 1, 2]},
    SELECTION,
    labels=lambda population, analysis: {"fit_index": ["coin", "sure"]},
    truth=lambda population, analysis: {"true_classes": 2},
)
STUDY = {"replications": 50, "factors": {"p": [1.0, 0.9, 0.5]}}


@pytest.fixture
def run(client, tmp_path):
    def run(name="cube.zarr", kind=COIN, **options):
        options |= {"kind": kind, "client": client, "progress": False}
        return lc.run_study(STUDY, tmp_path / name, **options).load()

    return run


def test_each_condition_stops_at_the_first_round_that_is_precise_enough(run):
    cube, expected = run(mcse=0.025), []
    for condition in load_study(STUDY, kind=COIN).conditions:
        draws = [generators(0, condition.stream, r)[0].random() for r in range(500)]
        hits, n = np.cumsum(np.array(draws) < condition.population.p), np.arange(50, 501, 50)
        share = (hits[n - 1] + 2) / (n + 4)
        expected.append(n[np.sqrt(share * (1 - share) / (n - 1)) <= 0.025][0])
    assert_array_equal(cube.done, np.arange(max(expected)) < np.array(expected)[:, None])
    assert expected[0] == 100 < expected[1] < expected[2]  # Fifty hits in a row prove too little.
    assert (lc.summary(cube).accuracy_mcse <= 0.025).all()

    run("in parts.zarr", replications=70)  # as if stopped in the second round
    run("in parts.zarr", mcse=0.04)
    assert_same(run("in parts.zarr", mcse=0.025), cube)
    assert_same(run(mcse=0.025, retry_failed=True), cube)


def test_conditions_that_are_precise_enough_are_finished(run, tmp_path, capsys):
    def said(path=tmp_path / "cube.zarr"):
        main(["status", str(path)])
        notes = " ".join(map(str, lc.cube_report(path).notes))
        status = capsys.readouterr().out
        assert ("Unfinished" in status) == ("unfinished" in notes) == ("complete" not in status)
        return status

    counts = run(mcse=0.04).done.sum("replication").to_numpy()
    assert counts[0] < counts[2]
    assert f"{counts.sum()} of {counts.sum()} replications done in 3 conditions; complete" in said()
    run()
    merge(tmp_path / "cube.zarr", tmp_path / "copy.zarr")
    assert "complete" in said() and "complete" in said(tmp_path / "copy.zarr")
    run(mcse=0.025, where={"p": 0.5})  # The others now fall short of what was last asked.
    assert re.search(r"Unfinished:\s+p\s+done\s+1.0\s+50\s+0.9\s+\d+\s*$", said())
    run(replications=500, where={"p": 1.0})
    assert re.search(r"Unfinished:\s+p\s+done\s+0.9\s+\d+\s+0.5\s+\d+\s*$", said())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mcse": 0}, "between 0 and 0.5"),
        ({"mcse": 1}, "between 0 and 0.5"),
        ({"mcse": 1e-300}, "the limit is"),
        ({"mcse": 0.1, "kind": dataclasses.replace(COIN, variables={})}, "chooses no number"),
    ],
)
def test_a_precision_that_cannot_be_had_is_refused(run, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run(**options)
    assert not list(tmp_path.iterdir())


def test_the_price_is_that_of_the_replications_left(run, tmp_path):
    run(where={"p": 1.0}, replications=100)
    run(where={"p": 0.5}, replications=20)
    study, path = load_study(STUDY, kind=COIN), tmp_path / "cube.zarr"
    left = pilot.count_left(Goal(study), path)
    assert left.least.tolist() == left.most.tolist() == [0, 50, 30]
    cost = pilot.pilot(Goal(study), left)
    assert cost.n_timed == 2
    assert cost.core_hours(left.most) == pytest.approx(cost.seconds[1:] @ [50, 30] / 3600)
    left = pilot.count_left(Goal(study, 0.025), path)  # One half needs 401, so nine rounds.
    assert (left.least.tolist(), left.most.tolist()) == ([0, 50, 30], [0, 450, 430])


def test_a_dry_run_counts_what_the_cube_holds_and_changes_nothing(client, tmp_path, capsys):
    path, where = tmp_path / "trees.zarr", {"n": 1000, "effect_size": 1, "min_size": 0}
    cube = lc.run_study("trees", path, replications=2, where=where, client=client, progress=False)
    before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    command = ["run", "trees", "-o", str(path), *(f"--where={k}={v}" for k, v in where.items())]
    main([*command, "--dry-run", "--replications=2"])
    assert "Nothing is left" in capsys.readouterr().out
    main([*command, "--dry-run", "--replications=3"])
    left = cube.sizes["condition"]
    assert re.search(f"core-hours for the {left} replications left", capsys.readouterr().out)
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")} == before
