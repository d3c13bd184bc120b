"""Values for each person and wave reach their own cells, or are refused."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc
from latentcube.models.terms import Terms
from latentcube.panels.covariates import align_terms, align_waves
from latentcube.panels.panel import as_panel
from latentcube.panels.persons import align

N, WAVES = 40, [1, 2, 3]
IDS = np.arange(N) * 3 + 100
STRESS = IDS[:, None] + np.array(WAVES) / 4
DAYS = np.arange(N)[:, None] % 5 * np.arange(3) + 30 * np.arange(3)
MOODS = np.array(["low", "mid", "high"])[(np.arange(N)[:, None] + np.arange(3)) % 3]
LONG = {"id": "id", "wave": "wave", "indicators": ["y"]}
WIDE = {"id": "id", "waves": ["y1", "y2", "y3"]}


@pytest.fixture
def long():
    rng = np.random.default_rng(0)
    days = np.arange(N)[:, None] * 7 + DAYS
    table = pd.DataFrame(
        {
            "id": IDS.repeat(3),
            "wave": np.tile(WAVES, N),
            "y": rng.normal(size=3 * N).round(3),
            "stress": STRESS.ravel(),
            "mood": MOODS.ravel(),
            "seen": pd.Timestamp("2020-01-13") + pd.to_timedelta(days.ravel(), "D"),
            "age": rng.normal(40, 5, N).round(1).repeat(3),
            "sex": rng.choice(["f", "m"], N).repeat(3),
        }
    )
    return table.sample(frac=1, random_state=1)


@pytest.fixture
def wide(long):
    parts = {name: long.pivot(index="id", columns="wave", values=name) for name in long.columns[2:]}
    return pd.concat([each.add_prefix(name) for name, each in parts.items()], axis=1).reset_index()


def columns(*names):
    return {name: [f"{name}{wave}" for wave in WAVES] for name in names}


def test_long_and_wide_files_give_the_same_values(long, wide, tmp_path):
    long.to_csv(tmp_path / "long.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    wide.to_excel(tmp_path / "wide.xlsx", index=False)
    names, ordered = ["stress", "mood", "seen"], {"mood": ["low", "mid", "high"]}
    for y in (
        lc.read_panel(tmp_path / "long.csv", **LONG, varying=names, ordered=ordered),
        lc.read_panel(tmp_path / "wide.xlsx", **WIDE, varying=columns(*names), ordered=ordered),
    ):
        panel = as_panel(y, "wave")
        assert_array_equal(align_waves("stress", panel, "x"), STRESS)
        assert_array_equal(align_waves("seen", panel, "x"), DAYS)
        assert_allclose(align_waves("seen", panel, "x", "weeks"), DAYS / 7)
        mood = align_terms("mood", panel, "x")["mood"]
        assert mood.dtype == pd.CategoricalDtype(ordered["mood"], ordered=True)
        assert mood.tolist() == MOODS.ravel().tolist()
        assert lc.read_covariates(y).shape == (N, 0)
        assert lc.read_covariates(y.sel(wave=2))["stress"].tolist() == STRESS[:, 1].tolist()


@pytest.mark.parametrize("form", ["%Y%m%d", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%d %H:%M"])
def test_dates_in_any_one_form(long, form):
    long["seen"] = long["seen"].dt.strftime(form)
    if form == "%Y%m%d":
        long["seen"] = long["seen"].astype(float)
    panel = as_panel(lc.read_panel(long, **LONG, varying="seen"), "wave")
    assert_array_equal(align_waves("seen", panel, "times"), DAYS)


@pytest.mark.parametrize("waves", [None, WAVES])
def test_a_value_is_kept_where_the_score_is_missing(long, waves):
    long.loc[(long["id"] == 103) & (long["wave"] == 2), "y"] = np.nan
    long = long[(long["id"] != 106) | (long["wave"] != 3)]
    y = lc.read_panel(long, **LONG, varying="stress", waves=waves)
    assert y["stress"].sel(person=103, wave=2) == 103.5
    assert np.isnan(y["stress"].sel(person=106, wave=3))


@pytest.mark.parametrize(
    ("column", "cell", "problem"),
    [
        ("stress", "-99", "looks like a missing code"),
        ("stress", "high", "is not a number"),
        ("seen", "unknown", "is not a date"),
        ("seen", "1900-01-01", "looks like a missing date"),
    ],
)
def test_a_code_is_refused_until_it_is_declared(wide, column, cell, problem):
    wide = wide.astype(str)
    wide.loc[5, f"{column}2"] = cell
    with pytest.raises(lc.InputError, match=f"'{column}2', row 5: '{cell}' {problem}"):
        lc.read_panel(wide, **WIDE, varying=columns(column))
    for missing in ([cell], {column: [cell]}, {f"{column}2": [cell]}):
        y = lc.read_panel(wide, **WIDE, varying=columns(column), missing=missing)
        assert np.argwhere(y[column].isnull().to_numpy()).tolist() == [[5, 1]]
    y = lc.read_panel(wide, **WIDE, varying=columns(column), missing=[cell], listwise=True)
    assert y.attrs["dropped"] == {"listwise deletion: a covariate is missing": [IDS[5]]}


def test_waves_share_their_categories_and_may_lack_a_column(wide, tmp_path):
    wide["mood3"] = "low"
    varying = {"mood": ["mood1", None, "mood3"]}
    y = lc.read_panel(wide, **WIDE, varying=varying, covariates="mood1", listwise=True)
    assert y["mood"].attrs["levels"] == ["high", "low", "mid"]
    assert y["mood"].isnull().sum("person").values.tolist() == [0, N, 0]
    wide["mood3"] = "Low"
    with pytest.raises(lc.InputError, match="another letter case"):
        lc.read_panel(wide, **WIDE, varying=varying)

    coded = wide[["id", *WIDE["waves"]]].assign(mood1=IDS % 2, mood3=IDS % 2)
    labels = {"mood1": {0: "low", 1: "high"}, "mood3": {0: "high", 1: "low"}}
    pyreadstat.write_sav(coded, tmp_path / "coded.sav", variable_value_labels=labels)
    with pytest.raises(lc.InputError, match=r"labelled 'low' in column 'mood1', but 'high'"):
        lc.read_panel(tmp_path / "coded.sav", **WIDE, varying=varying)


def test_faulty_requests_name_their_remedy(long, wide):
    for table, options, message in [
        (wide, WIDE | {"varying": ["stress"]}, "List its column at each wave"),
        (wide, WIDE | {"varying": {"s": ["stress1", "stress3", "stress2"]}}, "numbered 1, 3, 2"),
        (long, LONG | {"covariates": "stress"}, r"varying=\['stress'\]"),
        (long, LONG | {"covariates": "age", "varying": "age"}, "both in covariates and"),
        (long.assign(seen="01/02/2020"), LONG | {"varying": "seen"}, "day or the month first"),
        (
            pd.concat([long, long.head(1).assign(y=np.nan, stress=150.0)]),
            LONG | {"varying": "stress"},
            "differs from another row",
        ),
    ]:
        with pytest.raises(lc.InputError, match=message):
            lc.read_panel(table, **options)


def test_every_form_of_values_follows_the_persons_and_the_waves(long, wide):
    y = lc.read_panel(long, **LONG, varying="stress")
    rows = np.array([1, 1, 4, 9])
    panel = as_panel(y.isel(person=slice(None, None, -1)).sel(wave=[1, 3]), "wave").take(rows)
    table = wide.set_index("id").sample(frac=1, random_state=0)
    for values in (
        "stress",
        y["stress"],
        y["stress"].T,
        table[["stress1", "stress3"]],
        long.set_index(["id", "wave"])["stress"],
        long.pivot(index="id", columns="wave", values="stress"),
    ):
        assert_array_equal(align_waves(values, panel, "x"), STRESS[::-1, [0, 2]][rows])
    for values, message in [
        (STRESS[:, :2], "has no ids"),
        (table[columns("stress")["stress"]], "one for each of the waves"),
        (y["stress"].sel(wave=[1, 2]), "one for each of the waves"),
        (table[["mood1", "mood3"]], "must hold numbers or dates"),
        ("age", r"varying=\['age'\]"),
    ]:
        with pytest.raises(lc.InputError, match=message):
            align_waves(values, panel, "x")
    assert_array_equal(align_waves(STRESS, as_panel(np.ones((N, 3)), "wave"), "x"), STRESS)
    with pytest.raises(lc.InputError, match="'stress' varies over waves"):
        align("stress", panel, "cluster")


def test_time_is_not_counted_from_a_later_visit(long):
    long.loc[(long["id"] == 103) & (long["wave"] == 1), "seen"] = pd.NaT
    panel = as_panel(lc.read_panel(long, **LONG, varying="seen"), "wave")
    with pytest.raises(lc.InputError, match="no date for person 103 at the first wave"):
        align_waves("seen", panel, "times")


def test_terms_mix_fixed_and_varying_columns_and_their_interactions(long):
    y = lc.read_panel(long, **LONG, covariates=["age", "sex"], varying=["stress", "mood"])
    panel, ordered = as_panel(y, "wave"), long.sort_values(["id", "wave"])
    table = align_terms(["stress", "age:mood", "sex"], panel, "x")
    terms = Terms.of(table)
    low, mid = ordered["mood"] == "low", ordered["mood"] == "mid"
    expected = {
        "(intercept)": np.ones(3 * N),
        "stress": ordered["stress"],
        "age": ordered["age"],
        "mood = low": low,
        "mood = mid": mid,
        "sex = m": ordered["sex"] == "m",
        "age:mood = low": ordered["age"] * low,
        "age:mood = mid": ordered["age"] * mid,
    }
    assert terms.names == list(expected)
    assert_array_equal(terms.values, list(expected.values()))
    assert_array_equal(terms.read(table[5:6]), terms.values[:, 5:6])
    held = terms.holding("mood", "mid", terms.basis @ terms.values)
    assert_allclose(held, terms.basis @ terms.read(table.assign(mood="mid")), atol=1e-9)

    labelled = align_terms({"stress": y["stress"], "age": y["age"]}, panel, "x")
    pd.testing.assert_frame_equal(labelled, table[["stress", "age"]])
    assert len(align_terms(["age:sex"], panel, "x", varying=False)) == N
    with pytest.raises(lc.InputError, match="'stress' varies over waves"):
        align_terms(["age:stress"], panel, "x", varying=False)


def test_variable_labels_follow_their_variables(wide, tmp_path):
    labels = {"y1": "Score, autumn", "y2": "Score, spring", "stress1": "Stress", "sex1": "Sex"}
    pyreadstat.write_sav(wide, tmp_path / "wide.sav", column_labels=labels)
    options = {"covariates": ["sex1", "age1"], "varying": columns("stress")}
    panel = as_panel(lc.read_panel(tmp_path / "wide.sav", **WIDE, **options), "wave")
    assert panel.labels == {"y": "Score, autumn", "sex1": "Sex", "stress": "Stress"}
