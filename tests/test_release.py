"""What release 0.1.0 drew and stored: its data streams never move, and its cubes always open."""

import json
import shutil

import pandas as pd
import pytest
import xarray as xr
from toy_study import contents, fill

import latentcube as lc
from latentcube.pipeline.cube.export import export
from latentcube.pipeline.cube.merge import merge
from latentcube.pipeline.kinds import REVISIONS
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


def test_a_cube_exports_and_merges(pinned, tmp_path):
    _, _, path = pinned
    cube = xr.open_zarr(path).load()
    assert export(path, tmp_path / "o.csv") == cube["selected"].size
    share = pd.read_csv(tmp_path / "o.csv").correct.mean()
    assert share == pytest.approx((cube["selected"] == cube["true_classes"]).mean().item())
    merged = merge([path], tmp_path / "merged.zarr")
    xr.testing.assert_equal(merged[list(cube)], cube)
    xr.testing.assert_equal(lc.summary(merged), lc.summary(path))


def test_a_later_revision_extends_a_cube_only_when_told(pinned):
    _, _, path = pinned
    old, before = xr.open_zarr(path).load(), contents(path)
    study = json.loads(old.attrs["study"])
    first = json.loads(old.attrs["conditions"])[0]
    part = {"replications": old.sizes["replication"] + 1, "where": first}
    if revised := REVISIONS[study["kind"]] > 1:
        with pytest.raises(lc.InputError, match="revision 1 of"):
            fill(study, path, None, **part)
        assert contents(path) == before
    cube = fill(study, path, None, mix_code=revised, **part)
    assert int(cube["done"].sum()) == old["done"].size + 1
    assert int((cube["made_by"] == 1).sum()) == revised
    kept = cube[["selected", "status"]].sel({dim: old[dim] for dim in old["selected"].dims})
    xr.testing.assert_equal(kept, old[["selected", "status"]])
    assert lc.summary(cube).accuracy.sel(fit_index="BIC").notnull().all()


def test_an_appended_index_leaves_the_others_as_they_were(reference, tmp_path):
    shutil.unpack_archive(reference / "release-0.1.0" / "trees.zip", tmp_path / "cube.zarr")
    cube = xr.open_zarr(tmp_path / "cube.zarr").load()
    indices = cube["fit_index"].values.tolist()
    assert (cube["category_left"] == -1).any()  # It becomes a float, and -1 is still no value.
    result = lc.summary(cube.reindex(fit_index=[*indices, "mine"]))
    xr.testing.assert_allclose(result.sel(fit_index=indices), lc.summary(cube))
