import importlib
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from toy_study import fill, toy

import latentcube as lc
from latentcube.cli.main import main
from latentcube.pipeline.cube import pooling
from latentcube.pipeline.cube.export import export
from latentcube.pipeline.kind import SELECTION, Kind, Variable

CELL = ("condition", "replication")


def make_cube(seed=0, replications=60, share_done=0.7):
    """Two sizes by two options, where the options of one size share their data sets."""
    rng = np.random.default_rng(seed)
    shape = (4, replications)
    noise = rng.normal(size=(2, replications, 2)).repeat(2, axis=0)
    estimate = noise + np.arange(4)[:, None, None] + 0.3 * rng.normal(size=(*shape, 2))
    estimate[rng.random(estimate.shape) < 0.1] = np.nan
    selected = np.where(rng.random((*shape, 2)) < 0.1, -1, np.round(4 + noise).astype(int))
    error = {"summary": "error", "truth": "true_estimate"}
    return xr.Dataset(
        {
            "done": (CELL, rng.random(shape) < share_done),
            "status": (CELL, rng.integers(2, size=shape)),
            "selected": ((*CELL, "fit_index"), selected),
            "true_classes": ("condition", [4, 4, 4, 3]),
            "stream": ("condition", [7, 7, 8, 8]),
            "estimate": ((*CELL, "parameter"), estimate, error),
            "true_estimate": (("condition", "parameter"), np.ones((4, 2))),
        },
        {
            "n": ("condition", [90, 90, 50, 50]),
            "option": ("condition", ["b", "a", "b", "a"]),
            "fit_index": ["AIC", "BIC"],
        },
    )


def test_a_partial_cube_matches_the_textbook_formulas():
    cube = make_cube()
    result = lc.summary(cube)
    assert result.accuracy.dims == ("condition", "fit_index")
    assert_allclose(result.accuracy + result.underfit + result.overfit + result.undecided, 1)
    for place in range(4):
        cell = cube.isel(condition=place, fit_index=1, parameter=0)
        cell = cell.isel(replication=cell.done.values)
        chosen, true = cell.selected.values, cell.true_classes.item()
        decided, error = chosen[chosen > 0], cell.estimate.dropna("replication").values - 1
        p, rmse = np.mean(chosen == true), np.sqrt(np.mean(error**2))
        expected = {
            "replications": len(chosen),
            "accuracy": p,
            "accuracy_mcse": np.sqrt(p * (1 - p) / len(chosen)),
            "underfit": np.sum(decided < true) / len(chosen),
            "candidate_failed": cell.status.mean(),
            "mean_selected": decided.mean(),
            "mean_selected_mcse": decided.std(ddof=1) / np.sqrt(len(decided)),
            "calibration": np.sign(decided - true).mean(),
            "estimate_bias": error.mean(),
            "estimate_rmse": rmse,
            "estimate_rmse_mcse": np.std(error**2, ddof=1) / np.sqrt(len(error)) / (2 * rmse),
        }
        found = result.isel(condition=place, fit_index=1, parameter=0)
        assert_allclose([found[name] for name in expected], list(expected.values()))


def test_pooled_errors_match_the_spread_over_repeated_studies():
    studies = xr.concat([make_cube(seed).estimate for seed in range(300)], "study")
    cube = make_cube().assign(estimate=studies.transpose(*CELL, ...))
    for by in ("n", "option", []):
        result = lc.summary(cube, by=by)
        ratio = result.estimate_mcse.mean("study") / result.estimate.std("study")
        assert_allclose(ratio, 1, atol=0.13)  # three standard errors of an SD of 300


def test_pooling_shared_data_sets_adds_no_precision():
    cube = make_cube(share_done=1).isel(condition=[0, 0, 0])
    pooled, single = lc.summary(cube, by="n").sel(n=90), lc.summary(cube.chunk().isel(condition=0))
    assert pooled.replications == 180
    assert_allclose(pooled.accuracy_mcse, single.accuracy_mcse[0])


def test_factors_become_dimensions_and_empty_groups_are_nan():
    cube = make_cube()
    cube.done[0] = False
    result, plain = lc.summary(cube, by=["option", "n"]), lc.summary(cube)
    assert result.accuracy.dims == ("option", "n", "fit_index")
    assert result.accuracy.sel(option="b", n=90).isnull().all()
    for name in ("accuracy", "estimate_rmse_mcse"):
        assert_allclose(result[name].sel(option="a", n=90), plain[name][1])
    with pytest.raises(ValueError, match="Did you mean option"):
        lc.summary(cube, by="options")


@pytest.mark.parametrize("by", [None, "n"])
def test_a_large_cube_is_summarised_lazily(monkeypatch, by):
    eager = lc.summary(make_cube(), by=by)
    module = importlib.import_module("latentcube.pipeline.cube.summary")
    monkeypatch.setattr(module, "LAZY_BYTES", 0)
    monkeypatch.setattr(pooling, "SLAB_VALUES", 25)
    lazy = lc.summary(make_cube(), by=by)
    assert lazy.accuracy.chunks and not eager.accuracy.chunks
    xr.testing.assert_allclose(lazy.compute(), eager)


def test_a_topped_up_condition_weighs_no_more_than_the_others():
    cube = make_cube(replications=200, share_done=1)
    cube["selected"][:] = (cube.true_classes - (cube.option == "a")).values[:, None, None]
    cube["done"][1:, 40:] = False
    assert_allclose(lc.summary(cube, by="n").accuracy, 0.5)
    each, pooled = lc.summary(cube), lc.summary(cube, by="option")
    assert_allclose(pooled.estimate.sel(option="b"), each.estimate[::2].mean("condition"))
    independent = np.sqrt((each.estimate_mcse[::2] ** 2).sum("condition")) / 2
    assert_allclose(pooled.estimate_mcse.sel(option="b"), independent)


def test_a_level_that_lacks_conditions_is_named():
    undone = make_cube()
    undone["done"][0] = False
    for cube in undone, make_cube().isel(condition=[1, 2, 3]):
        with pytest.warns(lc.CautionWarning, match="n=90 lacks 1 of 2"):
            result = lc.summary(cube, by="n")
        assert result.conditions_lacking.values.tolist() == [0, 1]
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            even = lc.summary(cube, by="n", where={"option": "a", "fit_index": "BIC"})
        assert_allclose(even.accuracy[:, 0], lc.summary(make_cube()).accuracy[[3, 1], 1])


def choosing(variables=SELECTION, **options):
    def analyse(true, population, analysis, rng):
        own = {} if variables["true_classes"].per_condition else {"true_classes": true}
        return own | {"selected": [min(analysis.classes) // (true != 3)] * len(analysis.indices)}

    def labels(population, analysis):
        return {"fit_index": analysis.indices, "n_classes": analysis.classes}

    return Kind(
        "k", lambda p, rng: int(rng.integers(1, 4)), analyse, variables, labels=labels, **options
    )


def test_no_accuracy_is_claimed_without_a_choice_or_for_an_absent_index(tmp_path, capsys):
    study = {
        "analysis": {"classes": [], "indices": []},
        "factors": {"indices": [["a"], ["a", "b"]], "classes": [[2], [3, 4], [2, 3]]},
    }
    kind = choosing(truth=lambda *_: {"true_classes": 2})
    cube = fill(study, tmp_path / "c", kind, replications=9)
    result, share = lc.summary(cube), float((cube.status[0] == 0).mean())
    nan = np.nan
    assert_allclose(result.accuracy.T, [[nan, nan, share] * 2, [nan] * 5 + [share]])
    assert_allclose(result.mean_selected[:3, 0], [2, 3, 2])
    main(["summary", str(tmp_path / "c"), "--where", "classes=[2]"])
    printed = capsys.readouterr().out
    assert "mean_selected" in printed and "In 2 of 2 conditions" in printed
    tables = lc.cube_report(cube, where={"classes": "[2]"}).tables
    assert "mean_selected" in tables and not {"accuracy", "guideline"} & tables.keys()
    assert len(lc.cube_report(cube).tables["guideline"]) == 2


def test_the_truth_may_differ_by_replication(tmp_path):
    kind = choosing(SELECTION | {"true_classes": Variable("Drawn afresh", dtype="int32")})
    study = {"analysis": {"classes": [2, 3], "indices": ["a", "b"]}, "factors": {"n": [1, 2]}}
    cube = fill(study, tmp_path / "c", kind, replications=12)
    assert (cube.status == 2).any()  # There both the choice and the truth are -1.
    expected = (cube.true_classes == 2).mean("replication")
    assert_allclose(lc.summary(cube).accuracy[:, 0], expected)
    tables = lc.cube_report(cube, beside=cube).tables
    assert_allclose(tables["guideline"].accuracy, expected)
    assert_allclose(tables["beside_accuracy"].accuracy[::4], expected)
    export(cube, tmp_path / "o.csv")
    assert_allclose(pd.read_csv(tmp_path / "o.csv").groupby("n").correct.mean(), expected)


@pytest.mark.parametrize("how", ["minimal", "all", "reindex"])
def test_an_index_that_is_added_by_hand_is_shown(tmp_path, how):
    cube = fill(toy(replications=5), tmp_path / "c")
    if how == "reindex":
        cube = cube.reindex(fit_index=["tails", "coin", "mine"])
    else:
        mine = cube.sel(fit_index=["coin"]).assign_coords(fit_index=["mine"])
        cube = xr.concat([cube, mine], "fit_index", data_vars=how)
    cube["selected"].loc[{"fit_index": "mine"}] = [[2, 2, 2, 1, -1]] * 4
    assert_allclose(lc.summary(cube).accuracy.sel(fit_index="mine"), 0.6)
    table = lc.cube_report(cube).tables["accuracy"]
    assert_allclose(table.accuracy[table.fit_index == "mine"], [0.6] * 4)


@pytest.mark.parametrize("first_format", [False, True])
def test_a_derived_variable_takes_over_no_truth(tmp_path, reference, first_format):
    if first_format:
        shutil.unpack_archive(reference / "cube-format-1.zip", tmp_path / "c")
    else:
        fill(toy(replications=5), tmp_path / "c")
    cube = xr.open_zarr(tmp_path / "c").load()
    cube["squared"] = cube.estimate**2
    cube["sign"] = np.sign(cube.estimate).astype(int)
    result = lc.summary(cube)
    assert "estimate_bias" in result and "squared_bias" not in result
    assert_allclose(result["sign"], cube["sign"].mean("replication"))
    assert cube["squared"].attrs["truth"] == "true_mean"  # The user's Dataset is as it was.
    assert "Derived from estimate" in str(lc.cube_report(cube).plots["squared"].caption)
