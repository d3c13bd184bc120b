"""A survey's design reaches its persons, and gives the textbook variance of a total."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc
from latentcube.panels.panel import as_panel
from latentcube.panels.persons import align
from latentcube.panels.sampling import sampled
from latentcube.panels.survey import Survey

N = 60


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": np.arange(N) + 500,
            "a": rng.normal(size=N),
            "b": rng.normal(size=N),
            "w": rng.uniform(1, 5, N),
            "count": rng.integers(0, 4, N),
            "region": rng.choice(["north", "south", "west"], N),
            "school": rng.integers(1, 5, N),  # numbered afresh in each region
        }
    )


def read(table):
    y = lc.read_panel(table, id="id", indicators=["a", "b"], covariates=list(table)[3:])
    return as_panel(y, "indicator")


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("strata", [None, "region"])
@pytest.mark.parametrize("cluster", [None, "school"])
def test_the_variance_of_a_total_is_that_of_units_within_strata(table, weights, strata, cluster):
    survey = sampled(read(table), weights=weights, strata=strata, cluster=cluster).survey
    scores = table[["a", "b"]] - table[["a", "b"]].mean()
    w = table["w"] / table["w"].mean() if weights else 1
    stratum = table["region"] if strata else pd.Series(0, table.index)
    totals = scores.mul(w, axis=0).groupby([stratum, table[cluster or "id"]]).sum()
    expected = sum(len(each) * each.cov() for _, each in totals.groupby(level=0))

    deviations = survey.deviations(scores.to_numpy())

    assert_allclose(deviations.T @ deviations, expected * (1 - survey.simple / N))
    assert survey.degrees_of_freedom == (len(totals) - stratum.nunique() if cluster else np.inf)


def test_a_cluster_alone_in_its_stratum_still_adds_variance():
    survey = Survey(cluster=np.array([0, 1, 2, 2]), strata=np.array([0, 0, 1, 1]))
    deviations = survey.deviations(np.array([[1.0], [3], [-1], [-3]]))
    assert_allclose(np.sum(deviations**2), 2 * 2 + 16)


def test_frequencies_repeat_rows_and_later_values_follow(table):
    table.loc[[3, 4], ["w", "count"]] = 0, 2
    panel = sampled(read(table), frequencies="count", weights="w", cluster="school")
    expected = table.loc[table.index.repeat(table["count"])].query("w > 0")
    assert_array_equal(panel.persons, expected["id"])
    assert_array_equal(panel.values[:, 0], expected[["a", "b"]])
    assert_allclose(panel.survey.weights, expected["w"] / expected["w"].mean())
    assert_array_equal(panel.survey.cluster, pd.factorize(expected["school"])[0])
    assert panel.left_out == {"have a weight of zero": 4}
    assert_array_equal(panel.persons[panel.distinct], expected["id"].unique())
    for values in ("w", table.set_index("id")["w"][::-1], table["w"].to_numpy()):
        assert_array_equal(align(values, panel, "x").iloc[:, 0], expected["w"])


def test_part_of_a_survey_is_a_survey(table):
    survey = sampled(read(table), weights="w", strata="region", cluster="school").survey
    rows = np.flatnonzero(table["region"] != "north")
    part = survey.take(rows)
    assert_allclose(part.weights, table["w"][rows] / table["w"][rows].mean())
    assert part.degrees_of_freedom == table.loc[rows].groupby(["region", "school"]).ngroups - 2
    assert part.features == "weights, strata and clusters"
    assert part == survey.take(rows) != survey
    assert Survey(np.array([0.5, 1.5])).design_effect == 1.25


@pytest.mark.parametrize(
    ("option", "values", "message"),
    [
        ("weights", [1.0, -2.0], "weights is -2 for person 501"),
        ("weights", [1.0, np.nan], "weights is missing for person 501"),
        ("weights", [0, 0], "0 for everyone"),
        ("weights", ["a", "b"], "must hold numbers"),
        ("frequencies", [1, 1.5], "For sampling weights use weights"),
        ("frequencies", [1, 10**9], "may be at most"),
        ("strata", [1, np.nan], "strata is missing for person 501"),
        ("strata", range(N), "Every stratum holds one person"),
        ("cluster", [1, 1], "one cluster"),
    ],
)
def test_a_faulty_design_is_refused(table, option, values, message):
    column = pd.Series(np.resize(list(values), N), table["id"])
    with pytest.raises(lc.InputError, match=message):
        sampled(read(table), **{option: column})
