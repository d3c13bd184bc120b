"""What release 0.1.0 drew and stored: its data streams never move, and its cubes always open."""

import shutil

import pandas as pd
import pytest
import xarray as xr

import latentcube as lc
from latentcube.pipeline.replay import replay

DRAWN = {  # the condition whose second data set is pinned
    "lta": {"n": 100},
    "gmm": {"effect_size": 1.0},
    "trees": {"effect_size": 1.0},
}


@pytest.fixture(params=DRAWN)
def pinned(request, reference, tmp_path):
    """A study's name, the stem of its pinned files, and its cube."""
    stem = reference / "release-0.1.0" / request.param
    shutil.unpack_archive(f"{stem}.zip", tmp_path / "cube.zarr")
    return request.param, stem, tmp_path / "cube.zarr"


def test_a_replication_draws_the_same_data_and_gets_the_same_choices(pinned):
    name, stem, path = pinned
    again = replay(path, 1, DRAWN[name])
    expected = pd.read_csv(f"{stem}-data.csv.gz")
    pd.testing.assert_frame_equal(again.data.astype(float), expected.astype(float), rtol=1e-9)
    stored = again.stored["selected"].sel(fit_index=["BIC", "CAIC"])
    assert again.result["selected"].sel(fit_index=["BIC", "CAIC"]).values.tolist() == [*stored]


def test_a_cube_opens_whole_and_gives_the_same_summary(pinned):
    _, stem, path = pinned
    cube = xr.open_zarr(path).load()
    assert cube.attrs["format_version"] == 1 and cube["done"].all()
    measures = ["accuracy", "underfit", "overfit"]
    expected = pd.read_csv(f"{stem}-summary.csv")[measures]
    found = lc.summary(path)[measures].to_dataframe()[measures].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, expected)
    assert lc.cube_report(path).tables
