"""Without a true split, the instability tests reject at their stated level."""

import numpy as np
import pandas as pd
import pytest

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
