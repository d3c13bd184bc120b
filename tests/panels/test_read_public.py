"""Real files, read as they are, against the counts that their own analyses printed."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import latentcube as lc

PISA = ["broad_interest", "enjoyment", "instrumental_mot", "self_efficacy"]


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize(
    ("case", "options", "times"),
    [
        ("lsay_gmm", {"id": "id", "waves": [f"sci{g}" for g in range(7, 13)]}, range(7, 13)),
        ("lsay_lta_2wave", {"id": "casenum", "covariates": ["female", "math_g7"]}, [1, 2]),
        ("lsay_lta_3wave", {"id": "casenum", "missing": [9999]}, [1, 2, 3]),
        ("pisa_lpa", {"indicators": PISA}, [1]),
        ("semtree_lgcm", {"waves": ["o1", "o2", "o3"], "unordered": "training"}, [1, 2, 3]),
        ("wisc_growth", {"waves": [[f"verb{g}", f"perfo{g}"] for g in "1246"]}, [1, 2, 4, 6]),
        ("depmix_speed_hmm", {"indicators": "rt"}, [1]),
    ],
)
def test_persons_match_the_published_count(public, case, options, times):
    facts = expected(public / case)
    names = facts["columns"] if "no header" in facts["format"] else None
    options = {"waves": facts.get("indicators_by_wave"), "names": names} | options

    y = lc.read_panel(public / case / facts["file"], **options)

    counts = facts["row_check"]
    assert len(y) == counts["n_in_output"]
    assert len(y) + sum(map(len, y.attrs["dropped"].values())) == counts["rows_in_file"]
    assert_array_equal(y.wave, times)


@pytest.mark.parametrize("file", ["ex6.1.dat", "ex6.9.dat"])
def test_mplus_fixed_width(public, file):
    path, names = public / "mplus_guide_growth" / file, ["y11", "y12", "y13", "y14"]
    assert_array_equal(lc.read_panel(path, names=names, waves=names)[..., 0], np.loadtxt(path))


def test_row_names_do_not_shift_the_columns(public):
    path = public / "openmx_gmm" / "growth_mixture.txt"
    y = lc.read_panel(path, waves=["x1", "x2", "x3", "x4", "x5"])
    assert_array_equal(y[..., 0], np.loadtxt(path, skiprows=1, usecols=range(1, 6)))


def test_long_file(public):
    path = public / "nlsy_continuous_panel" / "nlsy.csv"
    y = lc.read_panel(path, id="id", wave="time", indicators=["anti", "self"], covariates="momage")
    frame = pd.read_csv(path)
    assert_array_equal(y.sel(indicator="self"), frame.pivot(index="id", columns="time")["self"])
    assert_array_equal(y.momage, frame.groupby("id").momage.first())


def test_time_series_in_row_order(public):
    path = public / "depmix_speed_hmm" / "speed.csv"
    assert lc.read_panel(path, wave="#row", indicators="rt").shape == (1, 439, 1)
    y = lc.read_panel(path, id="series", wave="#row", indicators="corr", categories=["inc", "cor"])
    assert_array_equal(y.count(["wave", "indicator"]), [168, 134, 137])


def test_working_files_of_stata_and_spss(public):
    stata, spss = (public / "file_formats" / f for f in ("lsay_grade7.dta", "lsay_nov11.sav"))
    y = lc.read_panel(stata, id="casenum", waves=["math7", "math8"], covariates="female")
    assert_array_equal(y.count("person").squeeze(), [2917, 2457])
    assert list(lc.read_covariates(y).female.cat.categories) == ["male", "female"]
    y = lc.read_panel(spss, id="casenum", waves=["ab39a", "ga32a", "ka46a"])
    assert_array_equal(y.count("person").squeeze(), [3060, 2259, 1560])
    with pytest.raises(ValueError, match=r"missing=\[-98"):
        lc.read_panel(spss, indicators="AB39B")
