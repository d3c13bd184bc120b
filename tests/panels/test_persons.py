import numpy as np
import pandas as pd
import pytest
import xarray as xr

import latentcube as lc
from latentcube.panels.panel import as_panel
from latentcube.panels.persons import align

SCORES = [[1.0, 2.0], [3.0, 4.0], [np.nan, np.nan]]  # The last person is dropped.
LABELLED = as_panel(pd.DataFrame(SCORES, pd.Index([1, 2, 3], name="id")), "wave")


@pytest.mark.parametrize(
    "values",
    [
        ["a", "b", "c"],
        pd.Series(["z", "b", "a"], index=[9, 2, 1]),
        {"x": pd.Series(["b", "a"], index=[2, 1])},
        pd.Series([*"zabcd"]).rename_axis("person"),
        pd.DataFrame({"x": [*"cba"], "id": [3, 2, 1]}, index=[3, 2, 1]),
        xr.DataArray(["c", "b", "a"], coords={"person": [3, 2, 1]}),
    ],
)
def test_labels_are_matched_by_id_and_the_rest_by_position(values):
    assert align(values, LABELLED, "x").iloc[:, 0].tolist() == ["a", "b"]


def test_a_plain_array_ignores_the_other_sides_labels():
    values = pd.Series(["a", "b", "c"], index=[2, 1, 0])
    assert align(values, as_panel(SCORES, "wave"), "x").iloc[:, 0].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.Series(["a", "b", "c"]), "no row for 1 of the persons, such as 3"),
        (pd.Series(["a", "b"], index=["1", "2"]), r"index starts \['1', '2'\]"),
        (pd.Series(["a", "b", "c"], index=[1, 2, 2]), "more than one row for person 2"),
        (pd.Series([*"abcde"]), "5 rows for 3 persons, and its index holds row numbers"),
        (pd.Series([*"abcde"]).iloc[[4, 0, 2, 1, 3]], "row numbers"),
        ({"x": pd.Series([*"abcde"])}, "row numbers"),
        (pd.DataFrame({"id": [4, 3, 2, 1], "x": [*"dcba"]}).iloc[1:], "Column 'id' of x holds"),
        (["a", "b"], "2 rows, but the data have 3"),
    ],
)
def test_a_doubtful_match_is_refused(values, message):
    with pytest.raises(ValueError, match=message):
        align(values, LABELLED, "x")


def test_row_numbers_follow_shuffled_data_unless_a_column_holds_the_ids():
    shuffled = as_panel(pd.DataFrame(SCORES, index=[2, 0, 1]), "wave")
    table = pd.DataFrame({"x": [*"abc"], "score": [7, 0, 9]})
    assert align(table, shuffled, "x")["x"].tolist() == ["c", "a"]
    with pytest.raises(ValueError, match="Column 'id'"):
        align(table.assign(id=[1, 2, 0]), shuffled, "x")


def test_data_that_lost_rows_are_matched_to_their_own_table():
    table = pd.DataFrame({"y": [1.0, np.nan, 3.0], "x": [*"abc"]})
    for y in table[["y"]].dropna(), lc.read_panel(table, indicators="y"):
        assert align(table["x"], as_panel(y, "indicator"), "x")["x"].tolist() == ["a", "c"]
    renumbered = as_panel(table[["y"]].dropna().reset_index(drop=True), "indicator")
    with pytest.raises(ValueError, match="row numbers"):
        align(table["x"], renumbered, "x")
