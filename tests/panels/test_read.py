import json
import subprocess
import sys
from io import StringIO

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal
from xarray.testing import assert_identical

import latentcube as lc
from latentcube.panels.read import header

CLEAN = """id,wave,a,b é
2,1,1.5,10
2,2,2.5,
2,10,3.5,30
11,1,-4.25,40
11,10,6.5,60
"""
VALUES = [[[1.5, 10], [2.5, np.nan], [3.5, 30]], [[-4.25, 40], [np.nan, np.nan], [6.5, 60]]]
LONG = {"id": "id", "wave": "wave", "indicators": ["a", "b é"]}
HEADER, *ROWS = CLEAN.splitlines()


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (path := tmp_path / "data.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
        return lc.read_panel(path, **options)

    return load


def assert_clean(y):
    assert y.dims == ("person", "wave", "indicator")
    assert_array_equal(y, VALUES)
    assert (y.person.values.tolist(), y.wave.values.tolist()) == ([2, 11], [1, 2, 10])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {}),
        (CLEAN.replace(",", "\t"), {"encoding": "utf-16"}),
        (CLEAN.replace(",", " , "), {}),
        ("Study 1, by wave\n\n" + CLEAN.replace("\n2,2", "\n \n,,,\n2,2"), {}),
        ("\n".join([HEADER, *ROWS[::-1]]), {}),
        ("\n".join([HEADER, *(row + "," for row in ROWS)]), {}),
        ("\n".join(["ID,Wave,A,B.E", *ROWS]), {}),
        (CLEAN.replace("2.5,", "2.5,-99.00"), {"missing": -99}),
        (CLEAN.replace("2.5,", "2.5,Refused"), {"missing": {"b é": ["refused"]}}),
        ("\n".join(ROWS).replace(",\n", ",.\n").replace(",", "   "), {"names": HEADER.split(",")}),
        (CLEAN.replace(",1,", ",T1,").replace(",2,", ",t2,").replace(",10,", ",T10,"), {}),
    ],
)
def test_text_as_people_save_it(load, text, options):
    assert_clean(load(text, **LONG, **options))


@pytest.mark.parametrize("suffix", ["xlsx", "sav", "dta", "parquet"])
def test_binary_formats(tmp_path, suffix):
    frame = pd.read_csv(StringIO(CLEAN)).rename(columns={"b é": "b_e"})
    path = tmp_path / f"data.{suffix}"
    match suffix:
        case "xlsx":
            frame.to_excel(path, startrow=2, startcol=1, index=False)
        case "sav":
            pyreadstat.write_sav(frame.fillna(7), path, missing_ranges={"b_e": [7]})
        case "dta":
            frame.to_stata(path)
        case "parquet":
            frame.set_index("id").to_parquet(path)
    assert_clean(lc.read_panel(path, **LONG))
    path.write_text(CLEAN)
    with pytest.raises(ValueError, match=f"as a .{suffix} file"):
        lc.read_panel(path, **LONG)


@pytest.mark.parametrize("seed", range(5))
def test_long_and_wide_files_give_back_a_random_panel(load, seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((20, 4, 2)) < 0.2, np.nan, rng.normal(size=(20, 4, 2)))
    times = np.sort(rng.choice(20, 4, replace=False))
    index = pd.MultiIndex.from_product([range(20), times], names=["id", "wave"])
    long = pd.DataFrame(values.reshape(-1, 2), index, ["a", "b"]).sample(frac=1, random_state=seed)
    wide = long.unstack()
    wide.columns = [f"{name}_t{time}" for name, time in wide.columns]

    y = load(long.to_csv(sep=";", decimal=","), id="id", wave="wave", indicators=["a", "b"])

    assert_array_equal(y, values)
    assert_identical(y, lc.read_panel(long, id="id", wave="wave", indicators=["a", "b"]))
    waves = [[f"a_t{time}", f"b_t{time}"] for time in times]
    assert_identical(y, load(wide.to_csv(), id="id", waves=waves))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("11,10,", "11,1,", "duplicate.*wave 1, in rows 5, 6"),
        ("\n2,10,3.5", "\n\n2,10,high", "'a', row 5: 'high' is not a number"),
        ("3.5", "inf", "row 4.*infinite"),
        ("3.5", "-99", r"'a', row 4.*missing=\[-99\]"),
        ("60", "9999", r"row 6.*missing=\[9999\]"),
        ("60", '"6,5"', "row 6.*decimal mark"),
        ("6.5,60", "6.5,60\nSource: us,,,", "row 7.*a note"),
        ("3.5,30", "3,5,30", "Row 4 has 5 fields"),
        ("3.5,30", '3.5,"30', "Row 4 has an unmatched quotation"),
        ("11,1,", ",1,", "row 5.*without an id"),
        ("11,1,", "11,,", "row 5.*without a wave"),
        ("11,1,", "11,-99,", "'wave', row 5.*missing code"),
        ("11,1,", "1.23457E+17,1,", "rounded"),
        ("11,10,", "Total,10,", "summary"),
        ("id,", "code,", "no column 'id'"),
        (",a,", ",wave,", "both called 'wave'"),
        ("\n".join(ROWS), "", "no rows"),
        ("\n".join(ROWS), "1,1,3,1\n1,2,3,2", "'a' is constant"),
        ("\n".join(ROWS), "1,1,,1\n1,2,,2", "'a' has no values"),
        ("\n".join(ROWS), "1,1,987,1\n1,2,1.020,2", "thousands"),
        ("\n".join(ROWS), "1,pre,1,1\n1,post,2,2", "no natural order"),
    ],
)
def test_faults_are_named(load, old, new, message):
    with pytest.raises(ValueError, match=message):
        load(CLEAN.replace(old, new), **LONG)


def test_reading_does_not_import_numba(tmp_path):
    (path := tmp_path / "data.csv").write_text(CLEAN, "utf-8")
    code = f"import sys, latentcube; latentcube.read_panel(sys.argv[1], **{LONG!a}); "
    subprocess.run(
        [sys.executable, "-c", code + "assert 'numba' not in sys.modules", path], check=True
    )


def test_the_user_settles_a_doubtful_decimal_mark(load):
    text = "a;b\n1,250;0\n2,500;0"
    assert_array_equal(load(text, indicators="a", decimal=",").squeeze(), [1.25, 2.5])
    assert_array_equal(load(text, indicators="a", decimal=".").squeeze(), [1250, 2500])


@pytest.mark.parametrize(
    "ids", [["007", "8"], [123456789012345678, 123456789012345679], ["1.1", "1.10"]]
)
def test_ids_are_neither_merged_nor_rounded(load, ids):
    y = load(f"id,a\n{ids[1]},2\n{ids[0]},1", id="id", indicators="a")
    assert y.person.values.tolist() == ids
    assert_array_equal(y.squeeze(), [1, 2])


def test_wave_order_and_times(load):
    text = "id,t,y\n1,post,2\n1,Pre,1"
    options = {"id": "id", "wave": "t", "indicators": "y", "waves": ["pre", "post"]}
    assert load(text, **options).sel(wave="pre").item() == 1
    assert load(text, **options, times=[0, 6]).sel(wave=6).item() == 2
    text = "y1,y2,y10,z1,z2\n1,2,3,4,5\n2,3,4,5,6"
    assert load(text, waves=[["y1", "z1"], ["y2", None]]).count() == 6
    with pytest.raises(ValueError, match="earliest first"):
        load(text, waves=["y1", "y10", "y2"])
    with pytest.raises(ValueError, match="different orders"):
        load(text, waves=[["y1", "z1"], ["z2", "y2"]])


LIKERT, SCORES = [1, 2, 3, 4, 5] * 20, list(np.linspace(20, 125, 100))


@pytest.mark.parametrize(
    "values",
    [
        [*LIKERT, 9],
        [*LIKERT, -1],
        [*LIKERT, 6, 7, 8, 8, 99],
        [*SCORES, -9],
        [*SCORES, 999],
        [*SCORES, *[99] * 8],
        [*np.linspace(-300, 300, 50), *[-99] * 5],
    ],
)
def test_likely_missing_codes_must_be_declared(values):
    frame, code = pd.DataFrame({"y": values}), values[-1]
    with pytest.raises(ValueError, match=rf"real=\[{code}\]"):
        lc.read_panel(frame, indicators="y")
    assert len(lc.read_panel(frame, indicators="y", real=[code])) == len(values)
    assert code not in lc.read_panel(frame, indicators="y", missing=[code])


@pytest.mark.parametrize(
    "values", [range(1, 10), range(100), range(-9, 10), [-1, 0, 1], [0, 3, 6, 9], [*SCORES, 99]]
)
def test_honest_values_pass(values):
    assert len(lc.read_panel(pd.DataFrame({"y": [*values] * 3}), indicators="y")) == 3 * len(values)


def test_text_indicators_keep_their_labels(load):
    y = load("a,b\nYes,1\nno,2\nNA,3", indicators=["a", "b"], categories={"a": ["no", "yes"]})
    assert_array_equal(y.sel(indicator="a").squeeze(), [1, 0, np.nan])
    assert y.attrs["categories"] == {"a": ["no", "yes"]}


PEOPLE = """id,t,y,age,edu,school,sex
3,1,1,30.5,high,20,f
3,2,2,,high,20,f
1,1,3,-99,low,10,m
1,2,4,-99,low,10,m
2,1,5,41,mid,10,
4,1,,50,mid,10,m
"""
DECLARED = {
    **{"id": "id", "wave": "t", "indicators": "y", "missing": -99, "covariates": ["age", "sex"]},
    **{"ordered": {"edu": ["low", "mid", "high"]}, "unordered": "school"},
}


def test_covariates_follow_their_persons(load):
    y = load(PEOPLE, **DECLARED)
    expected = pd.DataFrame(
        {
            "age": [np.nan, 41, 30.5],
            "sex": pd.Categorical(["m", None, "f"]),
            "edu": pd.Categorical.from_codes([0, 1, 2], ["low", "mid", "high"], ordered=True),
            "school": pd.Categorical([10, 10, 20]),
        },
        pd.Index([1, 2, 3], name="person"),
    )
    pd.testing.assert_frame_equal(lc.read_covariates(y), expected)
    for chosen in ([3, 1], 3):
        part = lc.read_covariates(y.sel(person=chosen, indicator="y"))
        pd.testing.assert_frame_equal(part, expected.loc[np.atleast_1d(chosen)])
    again = lc.read_panel(expected.assign(y=[1, 2, 3]), indicators="y", covariates=list(expected))
    pd.testing.assert_frame_equal(lc.read_covariates(again), expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",,high", ",31,high", "'age', row 3.*one value a person"),
        ("41", "old", "'age', row 6.*not a number"),
        ("41,mid", "41,medium", "'edu', row 6.*not among"),
        ("mid,10,m", "mid,10,M", "letter case"),
    ],
)
def test_faulty_covariates(load, old, new, message):
    with pytest.raises(ValueError, match=message):
        load(PEOPLE.replace(old, new), **DECLARED)


def test_who_was_dropped_and_why(load):
    y = load(PEOPLE, **DECLARED, listwise=True)
    assert y.person.values.tolist() == [3]
    assert json.loads(json.dumps(y.attrs))["dropped"] == {
        "no value on any indicator": [4],
        "listwise deletion: an indicator is missing": [2],
        "listwise deletion: a covariate is missing": [1],
    }


def test_spss_value_labels(tmp_path):
    frame = pd.DataFrame({"y": [1, 2, 3], "edu": [2, 1, 2], "sex": [1, 2, 1], "age": [9, 10, 11]})
    labels = {"y": {3: "Don't know"}, "edu": {1: "low", 2: "high"}, "sex": {1: "m", 2: "f"}}
    path = tmp_path / "data.sav"
    pyreadstat.write_sav(
        frame, path, variable_value_labels=labels, variable_measure={"edu": "ordinal"}
    )
    with pytest.raises(ValueError, match=r"missing=\[3\]"):
        lc.read_panel(path, indicators="y")
    found = lc.read_covariates(lc.read_panel(path, indicators="age", covariates=["edu", "sex"]))
    assert found.edu.max() == "high"
    assert found.sex.tolist() == ["m", "f", "m"] and not found.sex.cat.ordered
    assert lc.read_panel(path, indicators="age", numeric="sex").sex.values.tolist() == [1, 2, 1]


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_limits(load, monkeypatch, limit):
    monkeypatch.setattr(header, limit, 10)
    with pytest.raises(ValueError, match="the limit is 10"):
        load(CLEAN, **LONG)


def test_a_frame_with_numbered_single_precision_columns():
    frame = pd.DataFrame(np.float32([[1, 2], [3, 99.9]]), ["x", "y"])
    y = lc.read_panel(frame, waves=[0, 1], missing=99.9)
    assert_array_equal(y.sel(person="y").squeeze(), [3, np.nan])
