"""Per-person values reach their own persons, or are refused."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc
from latentcube.panels.panel import as_panel
from latentcube.panels.persons import align, cluster_codes

N, WAVES = 40, ["y1", "y2"]
IDS = {
    "from 0": np.arange(N),
    "from 1": np.arange(1, N + 1),
    "sparse": np.arange(N) * 7 + 1000,
    "floats": np.arange(N) + 1.0,
    "text": np.array([f"P{i}" for i in range(N)]),  # P10 sorts before P2.
    "padded": np.array([f"P{i:03}" for i in range(N)]),
}


def people(ids):
    """`x` is each person's first score, so a match can be checked. One person has no scores."""
    x = np.arange(N) + 0.25
    table = pd.DataFrame({"id": ids, "y1": x, "y2": -x, "x": x, "z": np.sin(x * 100)})
    table.loc[5, WAVES] = np.nan
    return table


def assert_matched(y, values):
    panel = as_panel(y, "wave")
    assert_array_equal(align(values, panel, "x").iloc[:, 0], panel.values[:, 0, 0])


STEPS = {
    "filter": lambda table, rng: table[rng.random(len(table)) < 0.9],
    "behead": lambda table, rng: table.iloc[1:],
    "halve": lambda table, rng: table.iloc[: len(table) // 2 + 3],
    "sort": lambda table, rng: table.sort_values("z"),
    "sort by id": lambda table, rng: table.sort_values("id"),
    "shuffle": lambda table, rng: table.sample(frac=1, random_state=rng),
    "renumber": lambda table, rng: table.reset_index(drop=True),
    "merge": lambda table, rng: table[["id"]].sample(frac=1, random_state=rng).merge(table),
}
DATA = {
    "frame": lambda table: table[WAVES],
    "indexed": lambda table: table.set_index("id")[WAVES],
    "read": lambda table: lc.read_panel(table, waves=WAVES),
    "read by id": lambda table: lc.read_panel(table, id="id", waves=WAVES),
}
VALUES = {
    "frame": lambda table: table[["x"]],
    "series": lambda table: table["x"],
    "dict": lambda table: {"x": table["x"]},
    "indexed": lambda table: table.set_index("id")[["x"]],
    "array": lambda table: table["x"].to_numpy(),
}


BY_ID = ("indexed", "read by id")


def look_different(left, right, how, form):
    """False for a list of other persons that nothing tells from the data's own list."""
    ids = left["id"].to_numpy()
    labels = ids if how in BY_ID else left.index.to_numpy()
    for rows in slice(None), left["y1"].notna().to_numpy():
        alike = np.array_equal(labels[rows], right.index)
        if form == "array":
            alike = len(ids[rows]) == len(right)
        if alike and not np.array_equal(ids[rows], right["id"]):
            return how == "read by id" and not left.id.is_monotonic_increasing
    return True


@pytest.mark.parametrize("kind", IDS)
def test_values_are_matched_or_refused_whatever_was_done_to_the_tables(kind):
    rng, outcomes = np.random.default_rng(list(IDS).index(kind)), []

    def worked(table):
        for step in rng.choice(list(STEPS), rng.integers(3)):
            table = STEPS[step](table, rng)
        return table

    for _ in range(3):
        table = people(rng.permutation(IDS[kind]) if rng.random() < 0.5 else IDS[kind])
        left = worked(table)
        rights = left, table, worked(left), worked(table)
        offered = [
            (each, form, take(each)) for each, (form, take) in product(rights, VALUES.items())
        ]
        for how, make in DATA.items():
            panel = as_panel(make(left), "wave")
            for right, form, values in offered:
                if form != "indexed" and not look_different(left, right, how, form):
                    continue
                try:
                    found = align(values, panel, "x").iloc[:, 0]
                except lc.InputError:
                    outcomes.append(False)
                    assert not (form == "indexed" and how in BY_ID and right is table)
                else:
                    outcomes.append(True)
                    assert_array_equal(found, panel.values[:, 0, 0], f"{how}, {form}")
    assert 0.15 < np.mean(outcomes) < 0.85


@pytest.mark.parametrize("kind", IDS)
@pytest.mark.parametrize("step", ["renumber", "filter", "shuffle"])
def test_the_plain_ways_are_not_refused(kind, step):
    whole = people(IDS[kind])
    table, by_id = STEPS[step](whole, np.random.default_rng(0)), whole.set_index("id")[::-1]
    for y in table[WAVES], lc.read_panel(table, waves=WAVES):
        for values in table[["x"]], table["x"], table["x"].to_numpy(), table["x"].tolist():
            assert_matched(y, values)
    assert_matched(table[WAVES].to_numpy(), table["x"].to_numpy())
    assert_matched(table[WAVES].to_numpy(), table.set_index("id")["x"])
    assert_matched(table.set_index("id")[WAVES], by_id["x"])
    assert_matched(table.set_index("id")[WAVES], table["x"].to_numpy())
    for id in ("id", None):
        y = lc.read_panel(table, id=id, waves=WAVES, covariates="x")
        for part in y, y[::-2], pickle.loads(pickle.dumps(y))[3:] * 1:
            for values in "x", ["x"], y["x"], lc.read_covariates(y):
                assert_matched(part, values)
    for values in by_id[["x"]], {"x": by_id["x"]}, by_id["x"].to_dict(), whole[["id", "x"]]:
        assert_matched(lc.read_panel(table, id="id", waves=WAVES), values)


def test_an_array_goes_by_position_only_while_the_panel_keeps_the_files_order():
    table = people(IDS["padded"])
    y, x = lc.read_panel(table, id="id", waves=WAVES), table["x"].to_numpy()
    assert_matched(y, x)
    assert_matched(y, np.delete(x, 5))
    assert_matched(y[10:], x)
    resorted = lc.read_panel(people(IDS["text"]), id="id", waves=WAVES)
    for other in y[::-1], resorted, resorted + 1, resorted.assign_coords(person=range(N - 1)):
        with pytest.raises(lc.InputError, match="set_index"):
            align(np.delete(x, 5), as_panel(other, "wave"), "x")


def test_unnamed_integers_are_ids_if_they_are_just_the_ids():
    table = people(IDS["sparse"])
    y, values = lc.read_panel(table, id="id", waves=WAVES), pd.Series(table.x.array, IDS["sparse"])
    assert_matched(y, values[::-1])
    with pytest.raises(lc.InputError, match="rename_axis"):
        assert_matched(y, values.reindex(range(2000)))


LABELLED = as_panel(people(IDS["from 1"]).set_index("id")[WAVES], "wave")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.Series(1, pd.Index(["1", "2"], name="id")), r"no row for 39.*starts \['1', '2'\]"),
        (pd.Series(1, pd.Index([1, 2, 2], name="id")), "more than one row for person 2"),
        ([1, 2], "2 rows, but the data have 40"),
        ({"a": [1, 2], "b": [1]}, "differ in length"),
        (["age"], r"names 'age'.*covariates=\['age'\]"),
        (people(IDS["from 1"]).set_index("id")[["x", "y2"]], "'y2' is both in x and"),
    ],
)
def test_faults_are_named(values, message):
    with pytest.raises(lc.InputError, match=message):
        align(values, LABELLED, "x")


def test_a_cluster_is_no_indicator_but_may_be_a_list_of_words():
    table = pd.DataFrame({"a": [0.1, 0.2, 0.3, 0.4], "school": [1, 2, 1, 2]})
    with pytest.raises(lc.InputError, match="'school' is both"):
        cluster_codes(table["school"].to_numpy(), as_panel(table, "indicator"))
    assert cluster_codes([*"xyxz"], as_panel(table, "indicator")).tolist() == [0, 1, 0, 2]


def test_a_panel_passes_unchanged_and_a_built_array_knows_its_columns():
    coords = {"person": [3, 1], "age": ("person", [30, 10])}
    panel = as_panel(xr.DataArray([[1.0], [2.0]], coords, ("person", "wave")), "wave")
    assert as_panel(panel, "indicator") is panel
    assert align("age", panel, "x")["age"].tolist() == [30, 10]


def test_estimators_take_the_names_of_columns():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=300)
    scores = 4 * x[:, None] + rng.normal(size=(300, 1)) / 2 + rng.normal(size=(300, 3))
    table = pd.DataFrame(scores, columns=["y1", "y2", "y3"]).assign(
        id=rng.permutation(300),
        x=x,
        school=np.arange(300) % 40,
        later=10 * x + rng.normal(size=300),
    )
    y = lc.read_panel(table, id="id", waves=["y1", "y2", "y3"], covariates=["x", "school", "later"])
    plain = lc.fit_growth(scores, cluster=table["school"])
    assert_allclose(lc.fit_growth(y, cluster="school").estimates, plain.estimates, rtol=1e-6)
    assert sorted(leaf.n for leaf in lc.fit_tree(y, ["x"]).leaves) == sorted(np.bincount(x))
    fit = lc.fit_gmm(y, 2, starts=8, finals=2, threads=1)
    assert_allclose(lc.fit_distal(fit, "later").means["estimate"], [0, 10], atol=0.3)
