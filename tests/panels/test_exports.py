"""Files as survey tools and spreadsheets write them are read, or refused by row and column."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc

WAVES = ["y1", "y2", "y3"]
SCORES = np.random.default_rng(0).normal(50, 10, (60, 3)).round(1)
TABLE = pd.DataFrame({"id": range(1, 61)} | dict(zip(WAVES, SCORES.T, strict=True)))
WIDE, LONG = {"id": "id", "waves": WAVES}, {"id": "id", "wave": "event", "indicators": "y"}
ROWS = TABLE.melt("id", var_name="event", value_name="y")


@pytest.fixture
def load(tmp_path):
    def load(text, saved_as="utf-8", **options):
        (path := tmp_path / "data.txt").write_bytes(text.encode(saved_as))
        return lc.read_panel(path, **options)

    return load


def assert_whole(y):
    assert_array_equal(y[..., 0], SCORES)
    assert y.attrs["dropped"] == {}


def with_rows(rows, above=False):
    extra = pd.DataFrame(rows, columns=TABLE.columns)
    return pd.concat([extra, TABLE] if above else [TABLE, extra], ignore_index=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("cities", [["€", "Bern"], ["Zürich", "Genève"], ["é", "“ß”"]])
@pytest.mark.parametrize("count", [1, 59])
def test_encodings(load, encoding, cities, count):
    column = [cities[0]] * count + [cities[1]] * (60 - count)
    y = load(TABLE.assign(city=column).to_csv(sep="\t"), encoding, **WIDE, covariates="city")
    assert_whole(y)
    assert y.city.values.tolist() == column


def test_the_user_overrules_the_encoding(load, tmp_path):
    text = TABLE.assign(city=["Łódź", "Gdańsk"] * 30).to_csv()
    assert load(text, "cp1250", **WIDE, covariates="city", encoding="cp1250").city[0] == "Łódź"
    assert_whole(load(TABLE.to_csv(index=False), "utf-8-sig", **WIDE, encoding="utf-8-sig"))
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(lc.InputError, match="encoding="):
            load(text, "cp1250", **WIDE, encoding=wrong)
    pyreadstat.write_sav(TABLE, tmp_path / "a.sav")
    assert_whole(lc.read_panel(tmp_path / "a.sav", **WIDE, encoding="latin-1"))


@pytest.mark.parametrize("options", [WIDE, {"waves": WAVES}])
def test_qualtrics_headers(load, options):
    questions = ["Participant", "Anxious, week 1?", "Anxious,\nweek 2?", "Anxious, week 3?"]
    import_ids = [f'{{"ImportId":"QID{i}"}}' for i in range(4)]
    for rows in [questions], [questions, import_ids]:
        assert_whole(load(with_rows(rows, above=True).to_csv(index=False), **options))


@pytest.mark.parametrize("word", ["absent", "#DIV/0!"])
def test_a_first_person_with_words_is_no_header(word):
    for options in WIDE, {"waves": WAVES}:
        with pytest.raises(lc.InputError, match=r"row 0.*not a number"):
            lc.read_panel(with_rows([[99, word, word, word]], above=True), **options)


def test_redcap_rows_without_an_outcome():
    enrolment = TABLE[["id"]].assign(event="enrolment", age=TABLE.id + 0.5)
    table = pd.concat([enrolment, ROWS, TABLE[["id"]][:9].assign(event="y1"), TABLE[["id"]][:3]])
    for waves in None, WAVES:
        y = lc.read_panel(table, **LONG, waves=waves, covariates="age")
        assert_whole(y)
        assert_array_equal(y.age, enrolment.age)


def test_an_empty_wave_keeps_its_place_in_time():
    y = lc.read_panel(ROWS.assign(y=ROWS.y.mask(ROWS.event == "y2")), **LONG)
    assert y.count("person").squeeze().values.tolist() == [60, 0, 60]


def test_merged_cells(tmp_path):
    table = ROWS.assign(school=(ROWS.id - 1) // 10).set_index(["school", "id", "event"])
    table.sort_index().to_excel(tmp_path / "a.xlsx", engine="openpyxl")
    y = lc.read_panel(tmp_path / "a.xlsx", **LONG, covariates="school")
    assert_whole(y)
    assert_array_equal(y.school, np.arange(60) // 10)


def test_an_old_workbook_with_a_title_merged_ids_and_dates():
    y = lc.read_panel(Path(__file__).with_name("visits.xls"), id="id", wave="date", indicators="y")
    assert_array_equal(y[..., 0], [[1.5, 2.5], [3, np.nan]])
    assert y.person.values.tolist() == [7, 12]
    assert_array_equal(y.wave, pd.to_datetime(["2020-01-15", "2020-03-01"]))


def test_formulas_without_a_value_and_rounded_ids(tmp_path):
    TABLE.to_excel(path := tmp_path / "a.xlsx", index=False, engine="openpyxl")
    book = openpyxl.load_workbook(path)
    book.active["D5"] = "=C5+1"
    book.save(path)
    assert lc.read_panel(path, id="id", waves=WAVES[:2]).count() == 120
    with pytest.raises(lc.InputError, match="'y3', row 5: the formula"):
        lc.read_panel(path, **WIDE)
    for first in 1234567890123456, 12345678901234567:
        TABLE.assign(id=[float(f"{first + 1013 * i:.14e}") for i in range(60)]).to_excel(path)
        with pytest.raises(lc.InputError, match=r"'id', row 2.*rounded"):
            lc.read_panel(path, **WIDE)


def test_statas_extended_missing_values_and_labelled_strings(tmp_path, load):
    table = pd.DataFrame({"y": [1.0, "a", 3.0], "job": ["r", "t", "t"]})
    labels = {"y": {"a": "Refused"}}
    pyreadstat.write_dta(
        table, tmp_path / "a.dta", variable_value_labels=labels, missing_user_values={"y": ["a"]}
    )
    for y in lc.read_panel(tmp_path / "a.dta", indicators="y"), load("y\n1\n.a\n3", indicators="y"):
        assert y.values.ravel().tolist() == [1, 3]
    labels = {"job": {"r": "Refused", "t": "Teacher"}}
    pyreadstat.write_sav(
        table.assign(y=[1, 2, 3]), tmp_path / "a.sav", variable_value_labels=labels
    )
    y = lc.read_panel(tmp_path / "a.sav", indicators="y", covariates="job")
    assert y.job.values.tolist() == ["Refused", "Teacher", "Teacher"]


def test_wrapped_and_fixed_records(load):
    rows, named = TABLE.to_numpy(), {"names": list(TABLE), **WIDE}
    assert_whole(load("".join("{:.0f} {} {}\n  {}\n".format(*row) for row in rows), **named))
    assert_whole(load("".join("{:.0f}\t{}\n{}\t{}\n".format(*row) for row in rows), **named))
    touching = "".join("{:02.0f}{:4}{:4}{:4}\n".format(*row) for row in rows)
    assert_whole(load(touching, **named, widths=[2, 4, 4, 4]))
    with pytest.raises(lc.InputError, match=r"Row 1 has 1 fields.*widths="):
        load(touching, **named)
    with pytest.raises(lc.InputError, match="Row 1 has 2 fields"):
        load("01 123\n02 321\n03 113\n04 221", **named)
    y = load(
        "  1          2.50   3.50\n  2   1.00-999.00\n 10   4.00   5.00   6.00",
        **named,
        missing=-999,
    )
    assert_array_equal(y[..., 0], [[np.nan, 2.5, 3.5], [1, np.nan, np.nan], [4, 5, 6]])
    with pytest.raises(lc.InputError, match="Row 2 has 3 fields"):
        load("1 1 2 3\n2 4 5\n3 1 2 4", **named)
    with pytest.raises(lc.InputError, match="Row 1 has 4 fields, but 5"):
        load(TABLE.to_csv(sep=" ", header=False, index=False), **named | {"names": [*TABLE, "z"]})


def test_answers_in_words_keep_the_labels_that_occur(load):
    text = "a1,a2,a3\nYes,no,no\nno,maybe,yes\n,yes,no\n"
    y = load(text, waves=["a1", "a2", "a3"])
    assert y.attrs["categories"] == {"a": ["maybe", "no", "Yes"]}
    assert_array_equal(y[..., 0], [[2, 1, 1], [1, 0, 2], [np.nan, 2, 1]])
    with pytest.raises(lc.InputError, match="lowest to highest"):
        lc.fit_growth(y)
    with pytest.raises(lc.InputError, match=r"'a2', row 3.*missing="):
        load(text.replace("maybe", "Don't know"), waves=["a1", "a2", "a3"])
    with pytest.raises(lc.InputError, match="second header"):
        load("a,b\nSad?,Tired?\n" + "yes,no\nno,yes\n" * 20, indicators=["a", "b"])


def test_a_category_may_be_spelled_like_a_missing_value(load):
    text = TABLE.assign(region=["NA", "EU"] * 30).to_csv()
    assert load(text, **WIDE, covariates="region", real=["NA"]).region[0] == "NA"
    assert load(text, **WIDE, ordered={"region": ["EU", "NA"]}).region[0] == "NA"


INCOMES = np.arange(60) * 1237 + 20_000


@pytest.mark.parametrize("form", ["{:,}", "${:,}", "{:,.2f} €", "{}%", "US$ {}"])
@pytest.mark.parametrize("mark", [",", " ", "\u202f", "'"])
def test_formatted_numbers(load, form, mark):
    table = TABLE.assign(income=[form.format(each).replace(",", mark) for each in INCOMES])
    assert_array_equal(load(table.to_csv(), **WIDE, covariates="income").income, INCOMES)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{each:,}" for each in INCOMES], "decimal mark in doubt"),
        ([f"{each:,}".replace(",", ".") for each in INCOMES], "may set off thousands"),
        ([f"{each} kg" for each in INCOMES], "nearly a number"),
        (["25%", "0.3"] * 30, "among values in %"),
        (["$5", "€6"] * 30, r"among values in \$"),
        (["2001-03-04", "2002-05-06"] * 30, "is a date"),
    ],
)
def test_a_quantity_in_doubt_is_neither_guessed_nor_a_category(load, cells, message):
    with pytest.raises(lc.InputError, match=f"'x', row .*{message}"):
        load(TABLE.astype(int).assign(x=cells).to_csv(sep=";"), **WIDE, covariates="x")


@pytest.mark.parametrize("last", [11, 50])
def test_rows_swallowed_by_a_quote(load, last):
    notes = ["ok"] * 60
    notes[10], notes[last] = '"great', '5 ft 7"'
    lines = TABLE.assign(note=notes)[["id", "note", *WAVES]].astype(str).agg("\t".join, axis=1)
    with pytest.raises(lc.InputError, match=f"row 12 swallows every row down to row {last + 2}"):
        load("\n".join(["id\tnote\ty1\ty2\ty3", *lines]), **WIDE)
    assert_whole(load(TABLE.assign(note='well, "fine",\nthanks, bye').to_csv(), **WIDE))


@pytest.mark.parametrize("labels", [["M", "SD", "N"], ["Summe"], ["Mean of all 60"]])
@pytest.mark.parametrize("prefix", ["", "P-"])
def test_an_id_unlike_the_others(labels, prefix):
    table = with_rows([[label, 1.5, 2.5, 3.5] for label in labels])
    table.loc[:59, "id"] = [f"{prefix}{id}" for id in TABLE.id]
    with pytest.raises(lc.InputError, match=f"row 60.*'{labels[0]}' is unlike"):
        lc.read_panel(table, **WIDE)
    assert len(lc.read_panel(table, **WIDE, real={"id": labels})) == len(table)


def test_ids_of_several_forms_are_persons():
    rng = np.random.default_rng(0)
    keys = ["R_" + "".join(rng.choice([*"abcdefghijklmnopqrstuvwxyz01"], 15)) for _ in range(60)]
    sites = [f"Bad Ems {i}" if i % 12 == 11 else f"Bern {i}" for i in range(60)]
    for ids in keys, sites, [key.strip("01") + " Smith" for key in keys]:
        assert len(lc.read_panel(TABLE.assign(id=ids), **WIDE)) == 60


@pytest.mark.parametrize("summary", [SCORES.sum(0), SCORES.mean(0), SCORES.mean(0).round(2)])
def test_a_summary_without_ids(summary):
    with pytest.raises(lc.InputError, match=r"row 60.*summary"):
        lc.read_panel(with_rows([["", *summary], ["", *SCORES.std(0)]]), waves=WAVES)


@pytest.mark.parametrize("twin", ["p007", "P7", "P007."])
def test_ids_that_may_be_one(twin):
    table = ROWS.assign(id=ROWS.id.map("P{:03}".format))
    table.loc[66, "id"] = twin
    with pytest.raises(lc.InputError, match=r"'id', row 66.*also spelled"):
        lc.read_panel(table, **LONG)
    assert len(lc.read_panel(table, **LONG, real={"id": twin})) == 61


@pytest.mark.parametrize("codes", [[-2], [-4, -5], [-1, -2, -3, -4, -5]])
@pytest.mark.parametrize("scale", [range(1, 6), [1, 2], range(11), np.arange(4, 21) / 4])
def test_negative_codes_on_a_positive_scale(codes, scale):
    table = pd.DataFrame({"y": [*scale] * 20 + codes * 8})
    with pytest.raises(lc.InputError, match="missing code") as caught:
        lc.read_panel(table, indicators="y")
    assert caught.value.settings["missing"] == sorted(codes)


@pytest.mark.parametrize(
    ("labels", "refused"),
    [
        ({6: "Weiß nicht"}, True),
        ({1: "never", 5: "always", 6: "Weiß nicht"}, True),
        (dict(zip(range(1, 6), "abcde", strict=True)), True),
        (dict(zip(range(1, 7), [*"abcde", "Don't know/Refused"], strict=True)), True),
        (dict(zip(range(1, 7), [*"abcde", "Prefer not to say"], strict=True)), True),
        (dict(zip(range(1, 7), [*"abcde", "Missing school"], strict=True)), False),
        ({1: "not at all", 6: "very"}, False),
        ({6: "6 or more"}, False),
    ],
)
def test_values_outside_the_labelled_scale(tmp_path, labels, refused):
    table = pd.DataFrame({"y": [1, 2, 3, 4, 5] * 20 + [6] * 7})
    pyreadstat.write_sav(table, path := tmp_path / "a.sav", variable_value_labels={"y": labels})
    if refused:
        with pytest.raises(lc.InputError, match=r"row 101.*missing=\[6\]"):
            lc.read_panel(path, indicators="y")
    assert len(lc.read_panel(path, indicators="y", real=[6] * refused)) == 107


@pytest.mark.parametrize(
    ("counts", "refused"),
    [
        ([123, 64, 42, 28, 15, 8, 7, 0, 3, 3], False),
        ([90, 70, 35, 12, 4, 1, 0, 0, 1], False),
        ([200, 100, 50, 20, 0, 0, 0, 0, 0, 1], True),
        ([200, 60, 20, 4, 0, 0, 0, 0, 0, 3], True),
        ([0, 90, 70, 35, 12, 1, 0, 0, 0, 1], True),
    ],
)
def test_a_thinning_tail_of_counts_is_told_from_a_code_beyond_a_scale(counts, refused):
    table = pd.DataFrame({"y": np.repeat(range(len(counts)), counts)})
    with pytest.raises(lc.InputError, match=r"missing=\[9\]") if refused else nullcontext():
        assert len(lc.read_panel(table, indicators="y")) == sum(counts)


CLEAN = {
    "poisson": lambda rng, size: rng.poisson(rng.uniform(0.5, 6), size),
    "overdispersed": lambda rng, size: rng.negative_binomial(1, rng.uniform(0.05, 0.6), size),
    "likert": lambda rng, size: rng.integers(1, rng.integers(3, 11), size),
    "bipolar": lambda rng, size: rng.integers(-3, 4, size),
    "rounded": lambda rng, size: rng.normal(rng.uniform(0, 50), 10, size).round(1),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_scores_are_neither_codes_nor_summaries(kind):
    rng = np.random.default_rng(0)
    for _ in range(30):
        scores = CLEAN[kind](rng, (rng.integers(40, 500), 3))
        assert_allclose(lc.read_panel(pd.DataFrame(scores), waves=[0, 1, 2])[..., 0], scores)
