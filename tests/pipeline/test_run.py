"""Running, resuming and extending a cube."""

import dataclasses
import errno
import shutil
import signal
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from toy_study import TOY, assert_same, contents, n_done, start_driver, toy, wait_for

import latentcube as lc
from latentcube.cli.main import main
from latentcube.conditions.seeds import generators
from latentcube.pipeline.cube import read_failures, writer
from latentcube.pipeline.kind import Kind, Variable
from latentcube.pipeline.replay import replay
from latentcube.pipeline.study import load_study


@pytest.fixture
def run(client, tmp_path):
    def run(study, name="cube.zarr", kind=TOY, **options):
        path = tmp_path / name
        return lc.run_study(study, path, kind=kind, client=client, progress=False, **options).load()

    return run


def test_each_cell_holds_its_own_replication(run, tmp_path):
    run(toy())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cube = xr.open_zarr(tmp_path / "cube.zarr").load()
    assert cube.done.all()
    assert (cube.done.dtype, cube.selected.dtype, cube.status.dtype) == (bool, "int32", "int8")
    assert_array_equal(cube.n, [4, 4, 9, 9])
    assert set(cube.coords) == {"condition", "replication", "fit_index", "quantile", "n", "shrink"}
    for place, condition in enumerate(load_study(toy(), kind=TOY).conditions):
        n = condition.population.n
        y = np.array([generators(5, condition.stream, r)[0].normal(0, 1, n) for r in range(20)])
        assert_allclose(cube.estimate[place], condition.analysis.shrink * y.mean(axis=1))
        assert_array_equal(cube.status[place], y[:, 1] > 1)
    failures = read_failures(tmp_path / "cube.zarr")
    assert list(failures.reason) == ["no rival"] * int(cube.status.sum())


def test_filtered_and_extended_runs_equal_the_whole(run):
    whole = run(toy(), "whole.zarr", replications=700)
    part = run(toy(), where={"n": 9, "shrink": 0.5}, replications=3)
    assert dict(part.done.sizes) == {"condition": 1, "replication": 3}
    part = run(toy(), where={"n": 4}, replications=2)
    assert_array_equal(part.done.sum("replication"), [3, 2, 2])
    grown = run(toy(), replications=700).isel(condition=[1, 2, 3, 0])
    assert_same(grown.assign_coords(condition=whole.condition), whole)


def test_a_new_level_may_bring_new_labels(run):
    def study(**levels):
        return toy(population={"n": 10}, factors={"cuts": levels})

    first = run(study(middle={}))
    both = run(study(ends={"quantiles": [10, 90]}))
    assert_array_equal(both.cuts, ["middle", "ends"])
    assert_array_equal(both.cut.notnull().all("replication"), [[1, 0, 0], [0, 1, 1]])
    assert_array_equal(both.cut.sel(quantile=50)[0], first.cut[0, :, 0])
    assert not replay(both, 3, {"cuts": "middle"}, kind=TOY).differences()


def test_a_finished_cube_needs_no_cluster(run, tmp_path, monkeypatch):
    cube = run(toy())
    monkeypatch.setattr("latentcube.pipeline.run.start_cluster", None)
    assert_same(lc.run_study(toy(), tmp_path / "cube.zarr", kind=TOY, replications=5), cube)


def test_a_different_study_is_refused_and_the_cube_left_alone(run, tmp_path):
    run(toy())
    before = contents(tmp_path / "cube.zarr")
    for change, message in [
        ({"seed": 6}, "its seed is 5"),
        ({"population": {"mu": 1}, "factors": {"n": [7], "shrink": [1]}}, "population.mu is 0.0"),
        ({"analysis": {"quantiles": [10]}}, "analysis.quantiles"),
        ({"factors": {"n": [4]}}, "list of factors"),
    ]:
        with pytest.raises(ValueError, match=f"holds a different study.*{message}"):
            run(toy(**change))
    with pytest.raises(ValueError, match="generate and analyse"):
        run(toy(), kind=dataclasses.replace(TOY, generate=lambda p, rng: rng.random(p.n)))
    assert contents(tmp_path / "cube.zarr") == before


def test_a_cube_of_the_first_format_opens_and_grows(run, tmp_path, reference):
    shutil.unpack_archive(reference / "cube-format-1.zip", tmp_path / "cube.zarr")
    assert_array_equal(lc.summary(tmp_path / "cube.zarr").replications, [20] * 4)
    assert set(read_failures(tmp_path / "cube.zarr").reason) == {"no rival"}
    xr.testing.assert_allclose(*(run(toy(), n, replications=25) for n in ("cube.zarr", "new.zarr")))


def test_a_folder_that_is_no_cube_is_left_alone(run, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "zarr.json").write_text('{"attributes": {}}')
    before = contents(tmp_path)
    for name in ("thesis", "thesis/zarr.json"):
        with pytest.raises(ValueError, match="is not a cube"):
            run(toy(), name)
    assert contents(tmp_path) == before


def test_a_failed_replication_is_recorded_and_not_redrawn(run, tmp_path, capsys):
    healthy = run(toy(), "healthy.zarr")
    cube = run(toy(analysis={"raise_above": 0.5}))
    failed = healthy["first"] > 0.5
    assert cube.done.all() and failed.any()
    assert_array_equal(cube.status == 2, failed)
    main(["status", str(tmp_path / "cube.zarr")])
    assert f"{int(failed.sum())}  ArithmeticError: too large" in capsys.readouterr().out
    assert_array_equal(cube.selected, healthy.selected.where(~failed, -1))


def test_own_functions_need_no_tables(run):
    kind = Kind(
        "spread",
        lambda population, rng: rng.normal(size=population.n),
        lambda y, population, analysis, rng: {"variance": y.var(ddof=analysis.ddof)},
        {"variance": Variable("Sample variance", mean=True)},
    )
    study = {"analysis": {"ddof": 0}, "factors": {"n": np.array([5]), "ddof": [0, 1]}}
    variance = lc.summary(run(study, kind=kind)).variance
    assert variance[0] / variance[1] == pytest.approx(4 / 5)


def test_the_journal_saves_blocks_up_to_a_torn_one(run, tmp_path, monkeypatch):
    path, journal = tmp_path / "cube.zarr", tmp_path / "cube.zarr.run" / "journal"
    study = load_study(toy(), kind=TOY)
    monkeypatch.setattr(writer, "FLUSH_SECONDS", (1e9, 1e9))
    with writer.open_writer(path, study) as (layout, out):
        out.add([recipe.run(2, 7) for recipe in layout.recipes[:3]])
        monkeypatch.setattr(out, "flush", lambda: None)
    assert n_done(path) == 0
    journal.write_bytes(journal.read_bytes()[:-1])
    with writer.open_writer(path, study):
        assert n_done(path) == 10
    assert_same(run(toy()), run(toy(), "whole.zarr"))


def test_a_full_disk_gives_a_clear_error_and_a_cube_that_resumes(run, tmp_path, monkeypatch):
    scatter = writer._scatter

    def fill_up(array, *cells):
        if array.name == "/estimate":
            raise OSError(errno.ENOSPC, "No space left on device")
        scatter(array, *cells)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "_scatter", fill_up)
        with pytest.raises(OSError, match=r"no room to write .*cube\.zarr"):
            run(toy())
    assert n_done(tmp_path / "cube.zarr") == 0
    assert_same(run(toy()), run(toy(), "whole.zarr"))


def test_interrupted_runs_on_one_worker_or_two_equal_a_whole_one(run, tmp_path):
    # So long that no driver can finish before its signal, however slow this process is.
    path, study = tmp_path / "cube.zarr", toy(replications=10_000, analysis={"sleep": 0.04})
    for workers, stop, code in [(2, signal.SIGKILL, -9), (1, signal.SIGTERM, 143)]:
        before = n_done(path)
        with start_driver(study, path, f"{workers=}") as driver:
            wait_for(lambda: n_done(path) > before and writer.is_being_written(path))  # noqa: B023
            with pytest.raises(RuntimeError, match="Another run is writing"):
                run(study)
            driver.send_signal(stop)
            log = driver.communicate()[1]
        assert driver.returncode == code, log
    assert "run again to resume" in log and "Traceback" not in log
    cube = xr.open_zarr(path).load()
    assert 0 < cube.done.sum() < cube.done.size
    reached = int(cube.replication[cube.done.any("condition")].max()) + 1
    cube, whole = cube.isel(replication=slice(reached)), run(toy(replications=reached), "w.zarr")
    assert_same(cube.where(cube.done), whole.where(cube.done))


def test_the_commands_run_and_read_the_lta_study(tmp_path, capsys, run):
    cube, data = str(tmp_path / "lta.zarr"), str(tmp_path / "data.csv")
    where = ["--where", "n=200", "--where", "entropy=.87"]
    main(["run", "lta", "-o", cube, "--replications", "2", "--workers", "2", *where])
    assert "accuracy" in capsys.readouterr().out
    stored = xr.open_zarr(cube).load()
    assert_array_equal(stored.n_parameters[0, 0], [32, 51, 74])
    bic = -2 * stored.loglik + stored.n_parameters * np.log(200)
    assert_allclose(stored.criterion.sel(fit_index="BIC"), bic)
    assert_array_equal(stored.selected, stored.criterion.idxmin("n_classes"))
    assert_same(run("lta", kind=None, replications=2, where={"n": 200, "entropy": 0.87}), stored)

    main(["status", cube])
    assert "4 of 4 replications done" in capsys.readouterr().out
    main(["summary", cube, "--by", "n", "--csv"])
    assert capsys.readouterr().out.startswith("n,fit_index,replications,accuracy,accuracy_mcse")
    main(["replay", cube, "--where", "attrition=0.1", "--replication", "1", "-o", data])
    assert "The cube holds the same values." in capsys.readouterr().out
    y = pd.read_csv(data)[["y1", "y2", "y3"]].to_numpy().reshape(200, 3, 3)
    assert lc.fit_lta(y, 3).loglik == pytest.approx(stored.loglik[1, 1, 0].item(), abs=1e-3)
    with pytest.raises(SystemExit, match="also give a level of attrition"):
        main(["replay", cube])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nothing", "neither a study file nor a built-in"),
        ("run lta --where n", "must look like n=200,500"),
        ("run lta --replications 0", "replications is 0"),
        ("run lta --replications 999999999 --where entropy=.87", "the limit is"),
        ("run lta --workers 0", "workers is 0"),
        ("run lta --jobs 2", "need --slurm"),
        ("summary absent.zarr", "no cube at"),
    ],
)
def test_bad_commands_end_in_one_message(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        main(arguments.split())
    assert not list(tmp_path.iterdir())


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "latentcube", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "replay" in done.stdout and "cyclopts" in done.stderr
    assert " numpy\n" not in done.stderr
