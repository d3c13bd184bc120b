"""A study with your own functions: how much does listwise deletion bias the mean slope?"""

import numpy as np

import latentcube as lc
from latentcube.pipeline.kind import Kind, Variable


def generate(population, rng):
    slopes = rng.normal(population.slope, 0.5, (population.n, 1))
    y = slopes * np.arange(4) + rng.normal(size=(population.n, 4))
    y[y[:, 2] < population.leave_below, 3] = np.nan  # Low scorers miss the last wave.
    return y


def analyse(y, population, analysis, rng):
    fit = lc.fit_growth(y[~np.isnan(y).any(axis=1)] if analysis.listwise else y)
    return {"estimate": fit.estimates.loc["mean(slope)", "estimate"]}


variables = {
    "estimate": Variable("Estimated mean slope", truth="true_slope"),
    "true_slope": Variable("Mean slope in the population", per_condition=True),
}
KIND = Kind("listwise", generate, analyse, variables, truth=lambda p, a: {"true_slope": p.slope})

# A study file can also name this kind, as kind = "own_study.py:KIND".
if __name__ == "__main__":
    study = {
        "replications": 200,
        "population": {"n": 300, "slope": 1.0},
        "analysis": {"listwise": False},
        "factors": {"leave_below": [0.0, 1.5], "listwise": [False, True]},
    }
    cube = lc.run_study(study, "listwise.zarr", kind=KIND)
    print(lc.summary(cube)[["estimate_bias", "estimate_bias_mcse"]].to_dataframe())
