"""Without a true split, the instability tests reject at their stated level."""

import numpy as np
import pandas as pd
import pytest
from curves import at_times, likert, own_times

import latentcube as lc

pytestmark = pytest.mark.long

MEANS = [2.8, -0.1, 0.06]
COVARIANCE = np.array([[0.471, 0.001, -0.012], [0.001, 0.057, -0.016], [-0.012, -0.016, 0.007]])


def outcomes(rng, school, icc=0.0):
    factors = rng.multivariate_normal(MEANS, (1 - icc) * COVARIANCE, len(school))
    factors += rng.multivariate_normal([0] * 3, icc * COVARIANCE, school.max() + 1)[school]
    return factors @ np.vander(np.arange(4), 3, True).T + rng.normal(0, 0.29, (len(school), 4))


def covariates(rng, n):
    return pd.DataFrame(
        {
            "untied": rng.normal(size=n),
            "71 values": rng.integers(0, 71, n),
            "5 values": rng.integers(0, 5, n),
            "incomplete": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
            "ordered": pd.Categorical(rng.integers(0, 5, n), ordered=True),
            "4 categories": pd.Categorical(rng.integers(0, 4, n)),
        }
    )


def root_p(y, table, **options):
    tree = lc.fit_tree(y, table, degree=2, alpha=1e-300, **options)
    return {f"{each.covariate} {each.test}": np.exp(each.log_p) for each in tree.nodes[0].results}


def rejections(rows):
    """Return the rates at 5%, and the Monte Carlo error that each is allowed."""
    rates = (pd.DataFrame(rows) < 0.05).mean()
    print(rates.to_string())
    return rates, 3.5 * np.sqrt(0.05 * 0.95 / len(rows))


@pytest.mark.parametrize(
    ("n", "residuals", "missing"),
    [(100, "equal", 0), (300, "equal", 0), (1000, "equal", 0), (3000, "wave", 0.1)],
)
def test_size(n, residuals, missing):
    rng, rows = np.random.default_rng(n), []
    for _ in range(3000):
        y, table = outcomes(rng, np.arange(n)), covariates(rng, n)
        y[:, 1:][rng.random((n, 3)) < missing] = np.nan
        y = y[np.argsort(y[:, 0])]  # The order of the rows must not matter.
        table["50 categories"] = pd.Categorical(rng.integers(0, 50, n))
        wdm = root_p(y, table[["ordered"]], residuals=residuals, ordinal_test="wdm")
        rows.append(root_p(y, table, residuals=residuals) | wdm)
    rates, error = rejections(rows)
    assert rates.max() < 0.05 + error
    assert n < 1000 or rates.min() > 0.05 - error


def test_size_with_pupils_in_schools():
    rng, rows = np.random.default_rng(0), []
    for _ in range(2000):
        school = np.repeat(np.arange(200), rng.integers(5, 26, 200))
        y = outcomes(rng, school, icc=0.2)
        schools = covariates(rng, 200).assign(size=np.bincount(school)).add_prefix("school ")
        table = covariates(rng, len(school)).join(schools.iloc[school].reset_index(drop=True))
        table["school mix"] = table["untied"] + table["school untied"]
        naive = root_p(y, table[["school untied"]], residuals="equal")["school untied supLM"]
        rows.append(root_p(y, table, residuals="equal", cluster=school) | {"naive": naive})
    rates, error = rejections(rows)
    assert rates.pop("naive") > 0.5
    assert rates.max() < 0.05 + error
    assert rates[~rates.index.str.startswith("school")].min() > 0.05 - error


@pytest.mark.parametrize("design", ["unrelated", "informative", "oversampled", "two stages"])
def test_size_with_weights(design):
    """Weights that are noise, that follow the outcome, and that follow the covariates too."""
    rng, rows = np.random.default_rng(1), []
    for _ in range(1500):
        school = np.repeat(np.arange(200), 20)
        y = outcomes(rng, school, icc=0.2 * (design == "two stages"))
        table, options = covariates(rng, len(y)), {}
        chance = np.exp(rng.normal(0, 0.7, len(y)))
        if design != "unrelated":
            chance = np.where(y[:, 0] < 2.5, 3.0, 1.0)
        if design == "oversampled":
            chance *= np.where(table["untied"] > 0.5, 4, 1) * np.where(
                table["4 categories"] == 0, 3, 1
            )
        if design == "two stages":
            chance *= np.exp(rng.normal(0, 0.5, 200))[school]
            table = table.join(
                covariates(rng, 200).add_prefix("school ").iloc[school].set_index(table.index)
            )
        chance = np.minimum(0.25 * chance / chance.mean(), 1)
        drawn = rng.random(len(y)) < chance
        if design == "two stages":
            options = {"cluster": school[drawn], "strata": school[drawn] // 10}
        table = table[drawn].reset_index(drop=True)
        rows.append(
            root_p(y[drawn], table, residuals="equal", weights=1 / chance[drawn], **options)
        )
    rates, error = rejections(rows)
    assert rates.max() < 0.05 + error
    assert rates[~rates.index.str.startswith("school")].min() > 0.02


@pytest.mark.parametrize("model", ["times", "factors_on"])
def test_size_where_covariates_go_with_the_node_models_own(model):
    rng, rows = np.random.default_rng(2), []
    for _ in range(1000):
        own = rng.uniform(0, 6, 600)
        table = {
            "the same": own,
            "related": own + rng.normal(0, 1.5, 600),
            "thirds": pd.Categorical(own // 2),
            "unrelated": rng.normal(size=600),
        }
        if model == "times":
            options = {"times": own_times(rng, own)}
            y = at_times(rng, options["times"])
        else:
            y, options = at_times(rng, np.tile(np.arange(4), (600, 1)), own), {"factors_on": own}
        tree = lc.fit_tree(y, table, alpha=1e-300, residuals="equal", **options)
        rows.append({each.covariate: np.exp(each.log_p) for each in tree.nodes[0].results})
    rates, error = rejections(rows)
    assert rates["unrelated"] > 0.05 - error and rates.max() < 0.05 + error


@pytest.mark.parametrize("data", ["normal", "small", "correlated", "weights", "likert in schools"])
def test_the_look_ahead_keeps_the_size(data):
    rng, n, splits = np.random.default_rng(3), 200 if data == "small" else 1000, []
    for _ in range(1000):
        school, options = np.arange(n), {"degree": 2, "residuals": "equal"}
        y, table = outcomes(rng, school), covariates(rng, n)
        if data == "correlated":
            table["71 values"] += (40 * table["untied"]).round()
            table["5 values"] += 3 * (table["untied"] > 0.7)
        if data == "weights":
            options["weights"] = np.exp(0.5 * table["untied"].to_numpy() + rng.normal(0, 0.5, n))
        if data == "likert in schools":
            school = school // 20
            y, options = likert(outcomes(rng, school, 0.2) - 2.8, rng), {"cluster": school}
            table["untied"] = rng.normal(size=50)[school]
            table["5 values"] = rng.integers(0, 5, 50)[school]
        tree = lc.fit_tree(y, table, look_ahead=True, max_depth=2, **options)
        splits.append(tree.n_leaves > 1)
    print(f"{data}: {np.mean(splits):.3f}")
    assert np.mean(splits) <= 0.07


def test_the_look_ahead_finds_a_pure_interaction_that_the_plain_tree_misses():
    rng, found = np.random.default_rng(4), {False: [], True: []}
    for _ in range(200):
        y, table = outcomes(rng, np.arange(1000)), covariates(rng, 1000)
        crossed = (table["untied"] > 0) ^ (table["4 categories"].astype(int) < 2)
        y += 0.8 * np.sqrt(COVARIANCE[0, 0]) * crossed.to_numpy()[:, None]
        for look_ahead, hits in found.items():
            tree = lc.fit_tree(y, table, degree=2, residuals="equal", look_ahead=look_ahead)
            hits.append({"untied", "4 categories"} <= {node.covariate for node in tree.nodes})
    print({key: np.mean(hits) for key, hits in found.items()})
    assert np.mean(found[True]) > 0.9 and np.mean(found[False]) < 0.1
