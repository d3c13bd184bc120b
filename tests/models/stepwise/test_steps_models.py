"""The later steps on each kind of transition model: right, or refused by name."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import norm

import latentcube as lc

SEARCH = {"starts": 20, "finals": 4, "threads": 1, "variances": "equal"}
N = 900
UPWARD = np.triu(np.ones((3, 3), bool))


def draw(sizes, gap, allowed=True, n=N, seed=0):
    """Treatment raises the odds of each higher class, and sex those of the highest."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"treated": rng.integers(2, size=n), "sex": rng.integers(2, size=n)})
    path = []
    for size in sizes:
        logits = np.outer(table["treated"], np.arange(3)) / 2 + np.outer(table["sex"], [0, 0, 1])
        if path:
            logits = np.where(np.broadcast_to(allowed, (3, 3))[path[-1]], logits, -np.inf)
            logits = logits + np.eye(3)[path[-1]]
        path.append((logits + rng.gumbel(size=(n, 3)))[:, :size].argmax(axis=1))
    classes = np.column_stack(path)
    table["later"] = classes[:, -1] + rng.normal(size=n)
    waves = [[f"{name}{t}" for name in "ab"] for t in range(len(sizes))]
    table[np.ravel(waves)] = gap * classes.repeat(2, axis=1) + rng.normal(size=(n, 2 * len(sizes)))
    y = lc.read_panel(table, waves=waves, covariates=["treated", "sex", "later"])
    return y, table, classes


def two_step_by_enumeration(fit, y, treated, possible):
    """Return each row's slopes against its first possible class, with the measurement fixed."""
    means, sds = (np.nan_to_num(each, nan=1) for each in (fit.means, np.sqrt(fit.variances)))
    own = norm.pdf(y.to_numpy()[:, :, None], means, sds).prod(axis=3)
    free = possible & (possible.cumsum(axis=1) > 1)

    def table(values):
        coefficients = np.zeros((2, *free.shape))
        coefficients[:, free] = values.reshape(2, -1)
        return coefficients

    def loss(values):
        logits = np.tensordot([[1, 0], [1, 1]], table(values), 1) - 999 * ~possible
        p = softmax(logits, axis=2)[treated]
        paths = product(np.flatnonzero(possible[0]), range(3))
        each = [p[:, 0, j] * own[:, 0, j] * p[:, 1 + j, k] * own[:, 1, k] for j, k in paths]
        return -np.log(np.sum(each, axis=0)).sum()

    return table(minimize(loss, np.zeros(2 * free.sum())).x)[1]


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ([3, 3], {"allowed": UPWARD}),
        ([3, 3], {"fixed": {"transition(3 to 2)": 0}, "keep_order": True}),
        ([3, 3], {"groups": "sex", "initial_on": ["treated"]}),
        ([3, 3], {"equal": [["mean(a) class 2", "mean(b) class 2"]], "invariant": ["a", "b"]}),
        ([2, 3], {}),
        ([3, 2], {}),
    ],
)
def test_two_steps_are_the_maximum_over_the_possible_paths(sizes, options):
    allowed = options.get("allowed", np.ones((3, 3), bool)).copy()
    allowed[2, 1] &= "fixed" not in options
    y, table, _ = draw(sizes, 2.2, allowed)
    fit = lc.fit_lta(y, sizes if len(set(sizes)) > 1 else 3, **options, **SEARCH)
    possible = np.vstack([np.arange(3) < sizes[0], allowed & (np.arange(3) < sizes[1])])
    possible[1 + sizes[0] :] = False
    slopes = two_step_by_enumeration(fit, y, table["treated"], possible)

    result = lc.fit_predictors(fit, "treated")

    assert_allclose(result.odds["estimate"][:, "treated"], slopes[0, 1 : sizes[0]], atol=1e-3)
    odds = result.transition_odds.xs("treated", level="term").droplevel("wave")
    against = np.arange(3) * (sizes[0] == sizes[1])
    expected = {
        (j + 1, k + 1): slopes[1 + j, k] - slopes[1 + j, against[j]]
        for j, k in np.argwhere(possible[1:])
        if k != against[j]
    }
    assert odds["estimate"].to_dict() == pytest.approx(expected, abs=5e-3)
    assert result.tests.loc[("treated", "transitions"), "df"] == len(expected)
    assert not result.flags and not result.tests["omitted"].any()
    predicted = result.transitions("treated").isel(wave=0).fillna(0)
    assert predicted.where(~possible[1:], 0).max() < 1e-30
    assert_allclose(result.shares("treated").sum("class"), 1)
    assert ("not adjusted for sex," in result.description) == ("groups" in options)


@pytest.mark.parametrize("sizes", [[2, 3], [3, 2]])
def test_known_classes_that_change_in_number_give_plain_tables(sizes):
    y, table, classes = draw(sizes, 40)
    fit = lc.fit_lta(y, sizes, **SEARCH)
    result = lc.fit_predictors(fit, "treated", method="three-step")
    moves = pd.crosstab(*classes[table["treated"] == 1].T, normalize="index")
    found = result.transitions("treated").sel(group=1)[0]
    assert_allclose(found[: sizes[0], : sizes[1]], moves, atol=1e-4)
    assert found.isnull().sum() == 3
    for wave in 0, 1:
        distal, groups = (
            lc.fit_distal(fit, "later", wave=wave),
            table["later"].groupby(classes[:, wave]),
        )
        assert_allclose(distal.means["estimate"], groups.mean())
        assert_allclose(distal.means["se"], groups.std(ddof=0) / np.sqrt(groups.size()), rtol=1e-5)
        assert distal.tests["df"].item() == sizes[wave] - 1
    with pytest.raises(lc.InputError, match="nobody stays"):
        lc.fit_predictors(fit, "treated", stay_or_move=True)
    with pytest.raises(lc.InputError, match="reference is 3"):
        lc.fit_predictors(fit, "treated", reference=3)


def test_moving_is_a_plain_logit_in_the_classes_that_can_be_left():
    y, table, classes = draw([3, 3], 40, UPWARD)
    result = lc.fit_predictors(
        lc.fit_lta(y, 3, allowed=UPWARD, **SEARCH), "treated", stay_or_move=True
    )
    counts = pd.crosstab([classes[:, 0], table["treated"]], np.ptp(classes, axis=1) > 0)
    counts = counts.to_numpy()[:4].reshape(2, 4)
    assert_allclose(result.transition_odds["estimate"], np.log(counts) @ [1, -1, -1, 1], atol=1e-3)
    assert_allclose(result.transition_odds["se"], np.sqrt(np.sum(1 / counts, axis=1)), rtol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"order": 2},
        {"stayers": True, "transitions": "stationary"},
        {"groups": "sex", "transitions_on": ["treated"]},
        {"invariant": ["a"]},
    ],
)
def test_distal_means_are_those_of_the_true_classes(options):
    y, table, classes = draw([3, 3, 3], 2.0, n=4000)
    means = lc.fit_distal(lc.fit_lta(y, 3, **options, **SEARCH), "later").means
    truth = table["later"].groupby(classes[:, -1]).mean().to_numpy()
    assert (abs(means["estimate"] - truth) < 2 * means["se"]).all() and means["se"].max() < 0.1


def test_a_tie_carries_its_uncertainty_as_the_same_model_without_one():
    y = draw([2, 2, 2], 1.2)[0]
    options = SEARCH | {"variances": "class"}
    ties = [[f"var({name}) class {k}" for k in (1, 2)] for name in "ab"]
    fits = lc.fit_lta(y, 2, equal=ties, **options), lc.fit_lta(y, 2, **SEARCH)
    for step in (
        lambda f: lc.fit_predictors(f, "sex").odds,
        lambda f: lc.fit_distal(f, "later").means,
    ):
        assert_allclose(*(step(fit)[["estimate", "se"]] for fit in fits), rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "name", "distal"),
    [
        ({"random_intercept": True}, "random_intercept", False),
        ({"groups": "sex", "group_invariant": ["a"]}, "group_invariant", False),
        ({"chains": 2}, "chains", True),
        ({"stayers": True}, "stayers", True),
        ({"order": 2}, "order", True),
        ({"fixed": {"initial(1)": 0.4}}, "fixed", True),
        ({"equal": [["transition(1 to 2) wave 1", "transition(1 to 2) wave 2"]]}, "equal", True),
    ],
)
def test_what_a_step_cannot_follow_is_refused_by_name(options, name, distal):
    fit = lc.fit_lta(draw([2, 2, 2], 3, n=200)[0], 2, **options, **SEARCH)
    for step in [lc.fit_predictors] + [lc.fit_distal] * (not distal):
        with pytest.raises(lc.InputError, match=name) as refusal:
            step(fit, "later")
        assert refusal.value.option == name


def test_a_covariate_of_growth_that_also_predicts_the_class_misleads_no_step():
    rng, n = np.random.default_rng(1), 4000
    table = pd.DataFrame({"x": rng.normal(size=n), "treated": rng.integers(2, size=n)})
    classes = rng.logistic(size=n) < table["x"] + table["treated"]
    table["later"] = classes + table["x"] + rng.normal(size=n)
    level = (2.5 * classes + table["x"] + rng.normal(size=n)).to_numpy()[:, None]
    slope = (classes + rng.normal(0, 0.5, n)).to_numpy()[:, None]
    table[waves := ["y1", "y2", "y3", "y4"]] = (
        level + slope * np.arange(4) + rng.normal(size=(n, 4))
    )
    y = lc.read_panel(table, waves=waves, covariates=["x", "treated", "later"])
    options = {"factors_on": "x", "classes_on": "x", "starts": 10, "finals": 2, "threads": 1}
    fit = lc.fit_gmm(y, 2, **options)

    counts = pd.crosstab(table["treated"], classes).to_numpy().ravel()
    odds = lc.fit_predictors(fit, "treated").odds.loc[(2, "treated")]
    assert abs(odds["estimate"] - np.log(counts) @ [1, -1, -1, 1]) < 2 * odds["se"] < 0.25
    means = lc.fit_distal(fit, "later").means
    truth = table["later"].groupby(classes).mean().to_numpy()
    assert (abs(means["estimate"] - truth) < 2 * means["se"]).all() and means["se"].max() < 0.1
    with pytest.raises(lc.InputError, match="effects in by_class"):
        lc.fit_distal(lc.fit_gmm(y, 2, by_class="effect", **options), "later")
