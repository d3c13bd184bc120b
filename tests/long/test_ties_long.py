"""Tied scores in a study through the pipeline, and the size of the Lo-Mendell-Rubin test."""

import numpy as np
import pytest

import latentcube as lc

pytestmark = pytest.mark.long
MOVES = (0.7 * np.eye(3) + 0.1).tolist()
ITEM, MEAN = [1.0, 2, 3, 4, 5], np.arange(1, 5.1, 0.25).tolist()


def scale(levels, centres, sd):
    return {"levels": levels, "means": [[centre] * 4 for centre in centres], "sd": sd}


def test_bic_finds_three_classes_and_the_intervals_cover(tmp_path, client):
    study = {
        "kind": "lta",
        "replications": 8,
        "population": {"initial": [0.35, 0.35, 0.3]},
        "factors": {
            "n": [300, 1000],
            "length": {
                str(waves): {"population.transitions": [MOVES] * (waves - 1)} for waves in (1, 2, 3)
            },
            "scale": {
                "items": scale(ITEM, (1.8, 3, 4.2), 0.75),
                "items with a floor": scale(ITEM, (0.8, 2, 3.2), 0.75),
                "means": scale(MEAN, (2, 3, 4), 0.6),
                "means with a ceiling": scale(MEAN, (2.8, 3.8, 4.8), 0.6),
            },
        },
        "analysis": {"classes": [1, 2, 3, 4, 5, 6], "starts": 60, "finals": 15},
    }
    cube = lc.run_study(study, tmp_path / "ties.zarr", client=client).load()
    accuracy = (cube.selected == 3).mean(["condition", "replication"]).to_series()
    coverage = {
        name: float(cube[f"{name}_coverage"].where(lambda each: each >= 0).mean())
        for name in ("mean", "variance", "initial", "transition")
    }
    print(accuracy, coverage, lc.summary(cube, by=["length", "n"]).accuracy.to_series().unstack())
    assert cube.loglik.notnull().all() and (cube.loglik.diff("n_classes") > -1e-3).all()
    assert accuracy["BIC"] >= 0.9
    assert all(0.92 <= rate <= 0.98 for rate in coverage.values())


def test_the_lo_mendell_rubin_test_rejects_too_often(tmp_path, client):
    """The manual quotes these rates."""
    binary = [[[0.8, 0.2], [0.2, 0.8]]] * 8
    study = {
        "kind": "lta",
        "replications": 400,
        "population": {"n": 500, "initial": [0.5, 0.5]},
        "factors": {
            "data": {"binary": {"items": binary}, "normal": {"means": [[0] * 4, [1.5] * 4]}}
        },
        "analysis": {"classes": [2, 3], "tests": ["LMR"], "starts": 60, "finals": 15},
    }
    p = lc.run_study(study, tmp_path / "lmr.zarr", client=client).p_value.sel(n_classes=3).load()
    rates = (p <= 0.05).sum("replication") / p.count("replication")
    print(rates.to_series(), p.count("replication").to_series())
    assert rates[0] > 0.1  # with binary items
