"""Classes with names and an order, and the classes of new persons."""

import numpy as np
import pandas as pd
import pytest
from mixtures import draw_gmm, draw_lta
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc

QUICK = {"starts": 20, "finals": 5, "threads": 1}
NAMES = {3: "high", 1: "low"}


def read(table, waves=(1, 2, 3), indicators="ab"):
    table = table[table["wave"].isin(waves)]
    return lc.read_panel(
        table, id="id", wave="wave", indicators=[*indicators], covariates=["x", "sex"]
    )


@pytest.fixture(scope="module")
def table():
    """Three classes, with a continuous indicator, a Likert item and answers in words."""
    rng, n = np.random.default_rng(1), 240
    classes = (rng.integers(3, size=(n, 1)) + (rng.random((n, 3)) < 0.3).cumsum(axis=1)) % 3
    scores = rng.normal(3 * classes.ravel(), size=(3, 3 * n))
    table = pd.DataFrame({"id": np.arange(1, n + 1).repeat(3), "wave": [1, 2, 3] * n})
    table = table.assign(a=scores[0], b=(scores[1] / 2).round().clip(0, 4))
    table["c"] = np.array(["often", "rarely", "always"])[np.digitize(scores[2], [1, 5])]
    table["x"], table["sex"] = rng.normal(size=n).repeat(3), rng.choice(["f", "m"], n).repeat(3)
    return table[rng.random(3 * n) > 0.1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"covariances": True},
        {"invariant": ["a"], "groups": "sex", "initial_on": ["x"], "transitions_on": ["x"]},
    ],
)
def test_relabelling_changes_only_names_and_order(table, options):
    fit = lc.fit_lta(read(table), 3, **options, **QUICK)
    named = fit.relabel(NAMES)
    assert fit.class_labels == [1, 2, 3] and named.class_labels == ["high", "low", "2"]
    assert_allclose(named.posterior, fit.posterior.sel({"class": [3, 1, 2]}), atol=1e-9)
    assert_allclose(named.means.sel({"class": "high"}), fit.means.sel({"class": 3}))
    moves = named.transitions.sel(origin="high", target="low")
    assert_allclose(moves, fit.transitions.sel(origin=3, target=1), atol=1e-9)
    assert_array_equal(named.paths == "high", fit.paths == 3)
    columns = ["estimate", "se_robust"]
    new, old = named.estimates[columns], fit.estimates[columns]
    assert_allclose(new.loc["mean(a) class high"], old.loc["mean(a) class 3"], rtol=1e-4)
    if "groups" in options:
        row = named.effects.loc["initial(low) on x"]
        assert row["against"] == "high"
        assert row["estimate"] == pytest.approx(-fit.effects["estimate"]["initial(3) on x"])
    assert_allclose(named.relabel(["low", "2", "high"]).means, fit.means)
    tables = lc.results(named).tables
    assert list(tables["transitions"]) == ["to high", "to low", "to 2"]
    assert list(tables["means"]) == ["high", "low", "class 2"]
    assert set(tables["persons"]["class"]) == {"high", "low", "2"}


def test_a_growth_mixture_is_relabelled_and_predicts():
    y = draw_gmm(200)
    fit = lc.fit_gmm(y, 2, **QUICK)
    named = fit.relabel({2: "up", 1: "down"})
    assert_allclose(named.trajectories(), fit.trajectories()[::-1])
    assert_array_equal(named.classes == "up", fit.classes == 2)
    assert named.estimates["estimate"]["share(up)"] == pytest.approx(float(fit.proportions[1]))
    assert_allclose(named.predict(y[:3]), fit.posterior[:3, ::-1], atol=1e-9)
    assert fit.relabel([2, 1]).class_labels == [1, 2]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({3: "a"}, "from 1 to 2"),
        ({1: "a", 2: "a"}, "Two classes"),
        ({"calm": "a"}, "no class 'calm'"),
        (["a"], "but 1 names"),
        ([1, 1], "twice"),
        ({1: ""}, "must be text"),
        ("ab", "pass, say"),
    ],
)
def test_faulty_labels(labels, message):
    with pytest.raises(lc.InputError, match=message):
        lc.fit_lta(draw_lta(60), 2, **QUICK).relabel(labels)


def test_constraints_that_name_classes_fix_their_order():
    fit = lc.fit_lta(draw_lta(100), 2, allowed=[[1, 1], [0, 1]], **QUICK)
    assert (
        fit.relabel(["before", "after"]).transitions.sel(origin="after", target="before").max()
        < 1e-9
    )
    with pytest.raises(lc.InputError, match="order is fixed"):
        fit.relabel([2, 1])


@pytest.mark.parametrize("options", [{}, {"groups": "sex", "transitions_on": ["x"]}])
def test_new_persons_get_the_posteriors_that_they_had_in_the_fit(table, options):
    fit = lc.fit_lta(read(table, indicators="abc"), 3, **options, **QUICK)
    # These have other scales, another order of columns, and other codes for their words.
    some = table[table.groupby("id")["c"].transform(lambda own: (own != "always").all())]
    predicted = fit.predict(read(some, indicators="cba"))
    assert_allclose(predicted, fit.posterior.sel(person=predicted["person"]), atol=1e-9)


def test_waves_that_are_still_to_come_are_forecast(table):
    fit = lc.fit_lta(read(table), 3, **QUICK)
    predicted = fit.predict(read(table, waves=[1, 2])).to_numpy()
    assert_allclose(predicted[:, 2], predicted[:, 1] @ fit.transitions.to_numpy()[1], atol=1e-9)


def test_data_that_the_fit_cannot_read_are_refused(table):
    fit = lc.fit_lta(read(table, indicators="ac"), 2, **QUICK)
    with pytest.raises(lc.InputError, match="the indicator 'b'"):
        fit.predict(read(table))
    with pytest.raises(lc.InputError, match="the answer 'never'"):
        fit.predict(read(table.replace("rarely", "never"), indicators="ac"))
    y = draw_lta(60)
    with pytest.raises(lc.InputError, match="took groups as values"):
        lc.fit_lta(y, 2, groups=[0, 1] * 30, **QUICK).predict(y)
