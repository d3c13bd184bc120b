"""A growth model's times are the real ones, or it asks for them."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc
from latentcube.panels.panel import as_panel
from latentcube.panels.times import time_scores

DATES, DAYS = (
    pd.to_datetime(["2020-01-01", "2020-02-01", "2020-04-13", "2021-01-01"]),
    [0, 31, 103, 366],
)
RNG = np.random.default_rng(0)
SCORES = (
    RNG.normal(50, 5, (80, 1)) + np.outer(RNG.normal(1, 0.1, 80), DAYS) + RNG.normal(size=(80, 4))
)
LONG = {"id": "id", "wave": "wave", "indicators": "y"}


def long(waves):
    columns = {"id": np.repeat(range(80), 4), "wave": [*waves] * 80, "y": SCORES.ravel()}
    return pd.DataFrame(columns)[::-1]


def times(y):
    return time_scores(as_panel(y, "wave"))[0].tolist()


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "sav", "dta"])
def test_dates_are_days_from_every_format(tmp_path, suffix):
    table, path = long(DATES.date), tmp_path / f"data.{suffix}"
    if suffix in ("sav", "dta"):
        (pyreadstat.write_sav if suffix == "sav" else pyreadstat.write_dta)(table, path)
    else:
        {"csv": table.to_csv, "xlsx": table.to_excel, "parquet": table.to_parquet}[suffix](path)
    y = lc.read_panel(path, **LONG)
    assert times(y) == DAYS
    assert_allclose(y[..., 0], SCORES)


@pytest.mark.parametrize(
    "form",
    [
        *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d", "%d%b%Y", "%d-%b-%y"),
        *("%B %d, %Y", "%Y-%m-%dT09:30:00Z", "%m/%d/%Y 09:30"),
    ],
)
def test_dates_as_people_write_them(form):
    labels = DATES.strftime(form)
    wide = pd.DataFrame(SCORES, columns=labels)
    for y in lc.read_panel(long(labels), **LONG), wide, lc.read_panel(wide, waves=labels):
        assert times(y) == DAYS


def test_a_day_that_may_be_the_month_is_refused():
    with pytest.raises(lc.InputError, match="day or the month first"):
        lc.read_panel(long(["01/02/2020", "01/03/2020", "01/06/2020", "01/02/2021"]), **LONG)


def test_the_slope_is_per_stated_unit():
    y = lc.read_panel(long(DATES.tz_localize("Europe/Berlin")), **LONG)
    weekly = lc.read_panel(long(DATES), **LONG, times="weeks")
    slope = np.polyfit(DAYS, SCORES.mean(axis=0), 1)[0]  # exact, with one residual variance
    for data, given, unit, days in [
        (y, None, "days", 1),
        (SCORES, DATES, "days", 1),
        (SCORES, (DATES - DATES[0]).to_numpy(), "days", 1),
        (y, "years", "years", 365.25),
        (weekly, None, "weeks", 7),
    ]:
        fit = lc.fit_growth(data, given, residuals="equal")
        assert_allclose(fit.estimates.estimate["mean(slope)"], days * slope)
        assert fit.curve.unit == unit
    fit = lc.fit_growth(y)
    assert "residual(2020-04-13)" in fit.estimates.index
    assert "Time is in days" in repr(lc.results(fit))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("verb1 verb2 verb4 verb6", [0, 1, 3, 5]),
        ("y0 y6 y18 y36", [0, 6, 18, 36]),
        ("bdi_3mo bdi_6mo bdi_12mo bdi_24mo", [0, 3, 9, 21]),
        ("inc2001 inc2003 inc2008 inc2009", [0, 2, 7, 8]),
        ("y11 y12 y13 y14", [0, 1, 2, 3]),
        ("a_pay b_pay c_pay d_pay", [0, 1, 2, 3]),
        ("0 0.5 2 30", [0, 0.5, 2, 30]),
    ],
)
def test_names_that_prove_the_spacing(names, expected):
    names = names.split()
    wide = pd.DataFrame(SCORES, columns=names)
    for y in (
        wide,
        lc.read_panel(wide, waves=names),
        lc.read_panel(long(names), **LONG, waves=names),
    ):
        assert times(y) == expected


@pytest.mark.parametrize(
    "names", ["baseline 3mo 6mo 12mo", "v12 v57 v103 v311", "q2 q5 q9 q11", "pre mid post later"]
)
def test_other_names_bring_a_request_for_times(names):
    names = names.split()
    wide = pd.DataFrame(SCORES, columns=names)
    for y in (
        wide,
        lc.read_panel(wide, waves=names),
        lc.read_panel(long(names), **LONG, waves=names),
    ):
        with pytest.raises(lc.InputError, match=r"times=\[0, 1, 2, 3\]"):
            lc.fit_growth(y)
        assert_array_equal(lc.fit_growth(y, DAYS, residuals="equal").times, DAYS)
    assert times(lc.read_panel(wide, waves=names, times=DAYS)) == DAYS
    assert times(lc.read_panel(wide, waves=names).assign_coords(wave=DAYS)) == DAYS


def test_numbers_that_are_not_times_bring_it_too(tmp_path):
    labels = {"wave": {1: "baseline", 2: "3 months", 3: "6 months", 4: "2 years"}}
    pyreadstat.write_sav(long([1, 2, 3, 4]), tmp_path / "a.sav", variable_value_labels=labels)
    for source in tmp_path / "a.sav", long(["v12", "v57", "v103", "v311"]):
        with pytest.raises(lc.InputError, match="how far apart"):
            times(lc.read_panel(source, **LONG))
    assert times(lc.read_panel(long([202011, 202012, 202101, 202102]), **LONG)) == [0, 30, 61, 92]


def test_a_diary_of_many_years_is_told_to_group_its_days():
    days = 3650
    diary = pd.DataFrame(
        {"id": np.arange(days) % 50, "wave": range(days), "y": np.sin(range(days))}
    )
    with pytest.raises(lc.InputError, match="Group the days or dates into fewer waves"):
        lc.fit_growth(lc.read_panel(diary, **LONG))
