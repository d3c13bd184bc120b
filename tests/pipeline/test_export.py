"""Out of the cube: tidy tables, and merged cubes."""

import io
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toy_study import TOY, assert_same, contents, fill, toy

import latentcube as lc
from latentcube.cli.main import main
from latentcube.pipeline.cube import read_failures, view
from latentcube.pipeline.cube.export import export
from latentcube.pipeline.cube.merge import merge

LEVELS = {"=1+1": {}, 'Zürich, "old"': {"shrink": 0.5, "quantiles": [10, 90]}}
STUDY = toy(analysis={"raise_above": 1.0}, factors={"n": [4, 9], "option": LEVELS})


@pytest.fixture(scope="module")
def partial(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "cube.zarr"
    fill(STUDY, path, replications=5)
    return path, fill(STUDY, path, where={"n": 9})


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_table_holds_each_done_cell_with_real_nas(partial, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(view, "SLAB_VALUES", 300)
    path, cube = partial
    main(["export", str(path), "-o", str(file := tmp_path / f"out.{suffix}")])
    table = pd.read_csv(file) if suffix == "csv" else pd.read_parquet(file)
    assert list(table)[:6] == [
        "n",
        "option",
        "replication",
        "fit_index",
        "selected",
        "true_classes",
    ]
    assert set(table.option) == {"'" * (suffix == "csv") + "=1+1", list(LEVELS)[1]}
    done = cube.done.values
    assert len(table) == 2 * done.sum() == 100
    selected = cube.selected.where(cube.selected > 0).values[done].ravel()
    assert np.isnan(selected).any()
    assert_array_equal(table.selected.astype(float), selected)
    assert_allclose(table.estimate.astype(float)[::2], cube.estimate.values[done], rtol=1e-14)
    assert set(table.failure[table.status == 2]) == {"ArithmeticError: too large"}
    assert table.failure[table.status == 0].isna().all()
    shares = table.groupby(["n", "option", "fit_index"], sort=False).correct.mean()
    assert_allclose(shares.astype(float), lc.summary(cube).accuracy.values.ravel())


def test_named_variables_bring_their_own_rows(partial, tmp_path):
    path, cube = partial
    assert export(path, tmp_path / "o.csv", variables=["cut", "first"], where={"n": 4}) == 30
    table = pd.read_csv(tmp_path / "o.csv")
    assert_allclose(table["cut"], cube.cut[:2, :5].values.ravel())
    assert list(table["quantile"][:3]) == [10, 50, 90]


def test_a_refused_export_leaves_the_files_alone(partial, tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    for arguments, message in {
        "mine.csv": "--overwrite",
        "o.xlsx": r"\.csv or \.parquet",
        "o.csv --variables cuts": "Did you mean cut",
        "o.csv --variables cut,selected": "file of its own",
    }.items():
        name, *rest = arguments.split()
        with pytest.raises(SystemExit, match=message):
            main(["export", str(partial[0]), "-o", str(tmp_path / name), *rest])
    assert contents(tmp_path) == {tmp_path / "mine.csv": b"mine"}


@pytest.mark.long  # so that the quick suite needs no R
@pytest.mark.skipif(not shutil.which("Rscript"), reason="Rscript is not on PATH")
def test_the_manuals_r_code_finds_the_summarys_accuracy(reference, tmp_path):
    shutil.unpack_archive(reference / "release-0.1.0" / "lta.zip", cube := tmp_path / "lta.zarr")
    export(cube, tmp_path / "lta.csv")
    page = (Path(__file__).parents[2] / "docs/reference/cube.md").read_text("utf-8")
    code = page.split("In R:\n\n")[1].split("\n\n")[0] + " |> write.csv()"
    printed = subprocess.check_output(["Rscript", "-"], input=code, cwd=tmp_path, text=True)
    keys = ["n", "entropy", "attrition", "fit_index"]
    ours = lc.summary(cube).accuracy.to_dataframe().reset_index()
    both = ours.merge(pd.read_csv(io.StringIO(printed)), on=keys)
    assert len(both) == len(ours) and both.accuracy.nunique() > 1
    assert_allclose(both.correct, both.accuracy)


def test_merged_parts_equal_a_whole_run_and_resume(partial, tmp_path, monkeypatch):
    monkeypatch.setattr(view, "SLAB_VALUES", 200)
    whole = fill(STUDY, tmp_path / "whole.zarr")
    fill(STUDY, tmp_path / "part.zarr", where={"option": list(LEVELS)[1]})
    parts, path = [tmp_path / "part.zarr", partial[0]], tmp_path / "merged.zarr"
    merged = merge(parts, path).load()
    assert_array_equal(merged.done.sum("replication"), [5, 20, 20, 20])
    assert_same(merged.where(merged.done), whole.where(merged.done))
    assert_same(fill(STUDY, path), whole)
    assert read_failures(path).equals(read_failures(tmp_path / "whole.zarr"))


def test_a_merge_refuses_another_study_and_records_other_code(tmp_path):
    a, b, c, d, out = (tmp_path / name for name in "abcde")
    fill(toy(), a, replace(TOY, analyse=lambda y, *_: {"first": 1 / int(y[0] > 0)}), replications=6)
    fill(toy(), b, replications=4)
    fill(toy(seed=6), c, replications=1)
    fill(toy(population={"mu": 1}), d, replications=1)
    for cubes, target, message in [
        ([a, b], out, "--mix-code"),
        ([b, c], out, "seed is 5"),
        ([b, d], out, "population.mu"),
        ([b, b], a, "exists already"),
    ]:
        with pytest.raises(SystemExit, match=message):
            main(["merge", *map(str, cubes), "-o", str(target)])
    assert not out.exists()
    failed = lc.summary(a).replication_failed
    merged = merge([a, b], out, mix_code=True).load()
    first = merged.isel(replication=slice(4))
    assert failed.all() and (first.status != 2).all()  # A cell that did not fail is preferred.
    assert_array_equal(first.made_by, first["first"] < 0)
