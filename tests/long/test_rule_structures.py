"""The suggested number of classes on richer transition models than it was calibrated on."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial.distance import pdist
from scipy.special import expit, softmax

import latentcube as lc

pytestmark = pytest.mark.long
MODELS = {
    "plain": {},
    "covariates": {"initial_on": ["x", "g"], "transitions_on": ["x", "g"]},
    "groups": {"groups": "g"},
    "own measurement": {"groups": "g", "group_invariant": False},
    "partial invariance": {"invariant": [0, 1]},
    "stayers": {"stayers": True, "transitions": "stationary"},
    "chains": {"chains": 2, "transitions": "stationary"},
    "second order": {"order": 2, "transitions": "stationary"},
    "counts": {"counts": True},
    "weights": {"weights": "w"},
    "trait": {"random_intercept": True, "variances": "equal"},
    "binary trait": {"random_intercept": True},
}


def draw(name, rng):
    """Return 1 to 4 classes whose nearest two lie 1.5 to 3.5 SD apart, with 10% dropout a wave."""
    k, n, size = rng.integers(1, 5), rng.choice([200, 500, 1000]), rng.integers(4, 7)
    waves = 4 if name in ("stayers", "chains", "second order") else 3
    means = rng.normal(size=(k, size))
    means *= rng.uniform(1.5, 3.5) / pdist(means).min(initial=np.inf) if k > 1 else 0
    x, g, steady = rng.normal(size=n), rng.integers(2, size=n), rng.random(n) < 0.35
    logits = np.log(rng.dirichlet(np.full(k, 8.0))) + np.zeros((n, 1))
    logits += np.outer(x, rng.normal(0, 0.4, k)) * (name == "covariates")
    logits += np.outer(g, rng.normal(0, 0.4, k)) * bool(
        MODELS[name].keys() & {"groups", "initial_on"}
    )
    stay = rng.uniform(0.3, 0.7) + steady * {"stayers": 1, "chains": 0.3}.get(name, 0)
    states = (rng.random((waves, n, 1)) > softmax(logits, axis=1).cumsum(axis=1)).sum(axis=2).T
    for t in range(1, waves):
        back = t - 1 - (rng.random(n) < 0.4) * (name == "second order" and t > 1)
        states[:, t] = np.where(rng.random(n) < stay, states[np.arange(n), back], states[:, t])
    y = means[states] + ("trait" in name) * rng.normal(size=(n, 1, 1)) * rng.uniform(0.4, 0.9, size)
    if name == "counts":
        y = rng.poisson((2 + y / 2).clip(0.2) ** 2)
    elif name == "binary trait":
        y = rng.random(y.shape) < expit(2 * y)
    else:
        y = y + rng.normal(size=y.shape)
    y = y.astype(float)
    y[np.logical_or.accumulate(rng.random((n, waves)) < 0.1 * (np.arange(waves) > 0), axis=1)] = (
        np.nan
    )
    columns = {"x": x, "g": g, "w": rng.lognormal(0, rng.uniform(0.3, 0.9), n)}
    coords = {key: ("person", values) for key, values in columns.items()}
    return k, xr.DataArray(y, coords, ("person", "wave", "indicator"))


BEHIND = pytest.mark.xfail(reason="AIC3 is two standard errors ahead of the rule")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[BEHIND] * (name == "second order")) for name in MODELS]
)
def test_the_rule_holds_up(name):
    rows, count = [], 40 if "trait" in name else 100
    for seed in range(count):
        k, y = draw(name, np.random.default_rng([18, seed]))
        result = lc.compare(
            y, range(1, k + 3), starts=40, finals=8, max_starts=40, threads=1, **MODELS[name]
        )
        row = {"rule": result.suggested, **result.choices}
        rows.append({key: each == k for key, each in row.items()})
        rows[-1] |= {
            "stated": result.probabilities.max(),
            "over": (result.suggested or 0) > k,
            "none": result.suggested is None,
        }
    shares = pd.DataFrame(rows).mean()
    print(f"\n{name:20}", "  ".join(f"{key} {value:.2f}" for key, value in shares.items()))
    if name == "binary trait":
        assert shares["none"] == 1
        return
    error = np.sqrt(0.2 * 0.8 / count)
    assert shares["rule"] > shares[["AIC", "BIC", "aBIC", "AIC3", "CAIC"]].max() - 2 * error
    assert shares["rule"] > shares["stated"] - 3 * error
