import importlib

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import latentcube as lc
from latentcube.pipeline.cube import pooling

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
