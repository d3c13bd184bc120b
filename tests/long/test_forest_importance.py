"""Over data sets, noise covariates of every type have a mean importance of zero."""

import numpy as np
import pandas as pd
import pytest
from curves import at_times, likert, outcomes, own_times

import latentcube as lc

pytestmark = pytest.mark.long

N = 600


def noise(rng, n):
    return pd.DataFrame(
        {
            "binary": rng.random(n) < 0.5,
            "rare flag": (rng.random(n) < 0.12) * 1,
            "ordered": pd.Categorical(rng.integers(0, 5, n), ordered=True),
            "4 categories": pd.Categorical(rng.integers(0, 4, n)),
            "30 categories": pd.Categorical(rng.integers(0, 30, n)),
            "10 values": rng.integers(0, 10, n),
            "untied": rng.normal(size=n),
            "incomplete": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
        }
    )


@pytest.mark.parametrize("data", ["null", "normal", "likert in schools", "weights", "times"])
def test_noise_has_no_importance(data):
    rng, rows = np.random.default_rng(0), []
    for seed in range(300):
        table, options = noise(rng, N).assign(real=rng.normal(size=N)), {}
        shift = 1.0 * (table["real"].to_numpy() > 0) * (data != "null")
        y = outcomes(shift, seed=seed)
        if data == "likert in schools":
            school = options["cluster"] = np.arange(N) // 12
            y = likert(y + rng.normal(0, 0.5, (50, 1))[school], rng)
            table = table.join(
                noise(rng, 50).add_prefix("school ").iloc[school].set_index(table.index)
            )
        elif data == "weights":
            options["weights"] = np.exp(0.4 * table["untied"].to_numpy() + rng.normal(0, 0.3, N))
        elif data == "times":
            options["times"] = own_times(rng, rng.uniform(0, 3, N))
            y = at_times(rng, options["times"], shift)
        forest = lc.fit_forest(y, table, n_trees=30, seed=seed, threads=1, **options)
        rows.append(
            pd.concat({"all": forest.importance, "slope": forest.importance_for("mean(slope)")})
        )
    table = pd.DataFrame(rows)
    summary = pd.DataFrame({"mean": table.mean(), "z": table.mean() / table.sem()})
    print(summary.round(4).to_string())
    assert summary["z"].drop("real", level=1).abs().max() < 3.5
    assert data == "null" or summary["z"]["all", "real"] > 20
