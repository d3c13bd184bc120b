"""At entropy .73 and N = 1000 the corrected methods are unbiased and cover; the naive one is not.

Those simulations run through the pipeline, as a user's own kind of study. Smaller ones then try
rare moves, schools, selective dropout and missing predictors.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

import latentcube as lc
from latentcube.conditions.design import read_design
from latentcube.conditions.populations.lta import LtaPopulation
from latentcube.pipeline.kind import Kind, Variable

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::UserWarning")]

N, REPLICATIONS = 1000, 500
SEARCH = {"starts": 20, "finals": 4, "threads": 1}
LTA = read_design("lta").population
CURVES = np.array([[0, 0], [3, -0.6], [3, 0.8]])  # each class's intercept and slope
CURVE_SCALE = 0.91  # of the SDs, for an entropy of .73
# The treatment adds 1 to the log odds of the second class, and of moving from either of the first
# two to the third. The outcome's mean is 1 higher in the second class than in the first.
EFFECTS = ["class", "move from 1", "move from 2", "outcome"]


def generate(population, rng):
    schools = population.model == "profiles in schools"
    school = np.arange(N) // (5 if schools else 1)

    def chance(draw, *shape):
        """Draw for each person. Schoolmates share a fifth of the variance; margins are kept."""
        own, common = draw(size=(N, *shape)), draw(size=(N, *shape))[school]
        return np.where(rng.random(N) < 0.2**0.5, common.T, own.T).T

    def pick(shares, effects):
        logits = np.log(np.add(shares, 1e-300)) + (treated[:, None] - 0.5) * effects
        return np.argmax(logits + chance(rng.gumbel, logits.shape[1]), axis=1)

    treated = rng.integers(2, size=N)[school]
    if population.model == "growth":
        path = [pick([0.4, 0.3, 0.3], np.eye(3)[1])]
        factors = CURVES[path[0]] + CURVE_SCALE * rng.normal(size=(N, 2)) * [1, 0.3]
        y = factors @ [np.ones(4), np.arange(4)] + CURVE_SCALE * rng.normal(size=(N, 4))
        for wave in 2, 3:  # Low scorers drop out more often.
            leaves = rng.random(N) < np.where(y[:, wave - 1] < 1, 0.2, 0.05)
            y[leaves, wave:] = np.nan
    else:
        waves = LTA["transitions"] if population.model == "transitions" else []
        profiles = LtaPopulation(**LTA | {"transitions": waves}, n=N, entropy=0.73)
        path = [pick(profiles.initial, np.eye(4)[1])]
        for wave, matrix in enumerate(waves):
            effects = np.outer((path[-1] < 2) & (wave == 0), np.eye(4)[2])
            path.append(pick(np.array(matrix)[path[-1]], effects))
        classes = np.column_stack(path)
        y = rng.normal(np.array(profiles.means)[classes], profiles.sds[classes])
    table = pd.DataFrame({"treated": treated, "noise": rng.normal(size=N)[school]})
    table["later"] = path[-1] + chance(rng.normal)
    return y, table, school if schools else None, np.column_stack(path)


def naive_log_odds(treated, classes, target, reference):
    """Half a person in each cell keeps it finite in the rare sample where one is empty."""
    cells = [np.sum((treated == x) & (classes == k)) for x in (0, 1) for k in (reference, target)]
    return np.log(np.add(cells, 0.5)) @ [1, -1, -1, 1]


def analyse(data, population, analysis, rng):
    y, table, school, classes = data
    if population.model == "growth":
        fit = lc.fit_gmm(y, 3, residuals="equal", seed=rng, **SEARCH)
    else:
        fit = lc.fit_lta(y, 4, cluster=school, seed=rng, **SEARCH)
    # Match by shared members. By distance between means, a sliver can take a large class's name.
    shared = np.einsum("ntj,ntk->jk", np.eye(fit.n_classes)[classes], fit.casewise.posterior)
    first, second, third = (linear_sum_assignment(shared, maximize=True)[1][:3] + 1).tolist()
    modal, treated = fit.casewise.posterior.argmax(axis=2) + 1, table["treated"].to_numpy()

    result = lc.fit_predictors(fit, table["treated"], reference=first)
    rows = {"class": result.odds.loc[(second, "treated")]}
    naive = {"class": naive_log_odds(treated, modal[:, 0], second, first)}
    if population.model == "transitions":
        odds = replace(result, reference=None).transition_odds
        for name, origin in ("move from 1", first), ("move from 2", second):
            rows[name], there = odds.loc[(1, origin, third, "treated")], modal[:, 0] == origin
            naive[name] = naive_log_odds(treated[there], modal[there, 1], third, origin)
    pair, sign = sorted([first, second]), 1 if second < first else -1
    rows["outcome"] = lc.fit_distal(fit, table["later"]).pairwise.loc[("later", *pair)]
    means = table["later"].groupby(modal[:, -1]).mean()
    naive["outcome"] = means[second] - means[first]

    found = pd.DataFrame(rows).T.reindex(EFFECTS)[["estimate", "se"]].astype(float)
    found.loc["outcome", "estimate"] *= sign
    errors = (found["estimate"] - 1).abs() / found["se"]
    noise = lc.fit_predictors(fit, table[["treated", "noise"]]).tests.loc["noise", "p"]
    return {
        "estimate": found["estimate"].to_numpy(),
        "naive": pd.Series(naive).reindex(EFFECTS).to_numpy(),
        # A separated effect has no interval, which counts as a miss.
        "covered": (errors < 1.96).astype(float).where(found.index.isin(rows)).to_numpy(),
        "noise_on_class": noise.iloc[0] < 0.05,
        "noise_on_transitions": noise.get("transitions", 1) < 0.05,
        "entropy": fit.entropy,
    }


KIND = Kind(
    "steps",
    generate,
    analyse,
    {
        "effect": Variable("The true size of every effect", per_condition=True),
        "estimate": Variable("By the two-step or BCH method", ("term",), truth="effect"),
        "naive": Variable("From the most likely classes", ("term",), truth="effect"),
        "covered": Variable("The 95% interval holds the truth", ("term",), mean=True),
        "noise_on_class": Variable("A noise predictor's test rejects", dtype="bool", mean=True),
        "noise_on_transitions": Variable("The same, on transitions", dtype="bool", mean=True),
        "entropy": Variable("Of the fit", mean=True),
    },
    labels=lambda population, analysis: {"term": EFFECTS},
    truth=lambda population, analysis: {"effect": 1.0},
)


@pytest.mark.parametrize("model", ["profiles", "profiles in schools", "growth", "transitions"])
def test_bias_and_coverage(model, tmp_path):
    study = {"seed": 1, "replications": REPLICATIONS, "population": {"model": model}}
    cube = lc.run_study(study, tmp_path / "steps.zarr", kind=KIND, workers=1, progress=False)
    summary = lc.summary(cube).isel(condition=0)
    terms = summary[["estimate_bias", "estimate_bias_mcse", "covered", "naive_bias"]]
    terms = terms.to_dataframe().dropna()
    others = summary[["entropy", "noise_on_class", "noise_on_transitions", "replication_failed"]]
    print(terms.round(3).to_string(), others.to_pandas().round(3).to_string(), sep="\n")

    assert len(terms) == (4 if model == "transitions" else 2)
    assert summary["replication_failed"] <= 0.01
    assert abs(summary["entropy"] - 0.73) < 0.02
    assert terms["estimate_bias"].abs().max() < 0.05
    assert terms["covered"].between(0.92, 0.98).all()
    assert terms["naive_bias"].max() < -0.1
    assert 0.02 < summary["noise_on_class"] < 0.08
    assert model != "transitions" or 0.02 < summary["noise_on_transitions"] < 0.08


def draw_moves(rng, n, stay, gap, school):
    """Three classes over three waves. Age acts on the first class, and nothing on the moves."""

    def pick(logits):
        own, common = rng.gumbel(size=(n, 3)), rng.gumbel(size=(n, 3))[school]
        return np.argmax(logits + np.where(rng.random((n, 1)) < 0.3, common, own), axis=1)

    age = rng.normal(size=n)
    path = [pick(np.outer(age, [0, 0.5, 1]))]
    for _ in range(2):
        path.append(pick(np.log(np.where(np.eye(3)[path[-1]], stay, (1 - stay) / 2))))
    return gap * np.array(path).T[..., None] + rng.normal(size=(n, 3, 3)), age


@pytest.mark.parametrize(
    ("n", "stay", "n_schools"), [(600, 0.75, None), (400, 0.95, None), (600, 0.75, 30)]
)
def test_size_and_predicted_tables(n, stay, n_schools):
    rejected, gaps = [], []
    for seed in range(200):
        rng, units = np.random.default_rng([2, seed]), n_schools or n
        school = np.arange(n) % units
        y, age = draw_moves(rng, n, stay, 1.5, school)
        table = {
            "age": age,
            "number": rng.normal(size=units)[school],
            "arm": (rng.permutation(units) % 2)[school],
            "tenth": rng.random(n) < 0.1,
        }
        fit = lc.fit_lta(y, 3, cluster=school if n_schools else None, seed=rng, **SEARCH)
        result = lc.fit_predictors(fit, table)
        rejected.append(result.tests["p"].drop(("age", "initial class")) < 0.05)
        average = result.transitions("arm").mean("group").to_numpy()
        gaps.append(np.abs(average - fit.transitions.to_numpy()).max())
    rates = pd.concat(rejected, axis=1).mean(axis=1).unstack()
    print(rates.round(3).to_string(), np.quantile(gaps, [0.5, 0.95, 1]).round(3), sep="\n")

    # The Monte Carlo error of one rate is .015.
    assert rates.mean().between(0.025, 0.075).all()
    assert rates.max(axis=None) < 0.1
    assert np.quantile(gaps, 0.95) < 0.06


def two_waves(rng, n, gap):
    """Return scores and predictors. Treatment adds 1 to the log odds of ending in class 2."""
    age = rng.normal(size=n)
    treated = 1.0 * (rng.logistic(size=n) < age)
    first = rng.logistic(size=n) < 0.5 * age
    second = rng.logistic(size=n) < 2 * first - 1.5 + treated + 0.5 * age
    y = gap * np.c_[first, second][..., None] + rng.normal(size=(n, 2, 3))
    return y, pd.DataFrame({"treated": treated, "age": age})


def measure(trial, replications=300):
    """Return the bias, SD and coverage of each result that `trial` gives for a generator."""
    rows = []
    for seed in range(replications):
        for name, result in trial(np.random.default_rng([3, seed])).items():
            for term, truth in ("treated", 1), ("age", 0.5):
                row = result.transition_odds.loc[(1, "all", 2, term)]
                error = row["estimate"] - truth
                rows.append((name, term, error, abs(error) < 1.96 * row["se"]))
    groups = pd.DataFrame(rows, columns=["name", "term", "error", "covered"]).groupby(
        ["name", "term"]
    )
    table = groups.agg(bias=("error", "mean"), sd=("error", "std"), covered=("covered", "mean"))
    print(table.round(3).to_string())
    return table


def test_dropout_that_depends_on_earlier_scores():
    def trial(rng):
        y, table = two_waves(rng, 2000, 1.0)
        # Among the treated the low scorers leave, and among the others the high ones.
        low = y[:, 0].mean(axis=1) < 0.5
        y[rng.random(2000) < np.where(low == table["treated"], 0.8, 0.05), 1] = np.nan
        fit = lc.fit_lta(y, 2, seed=rng, **SEARCH)
        return {
            "default": lc.fit_predictors(fit, table, by_origin=False),
            "three-step": lc.fit_predictors(fit, table, by_origin=False, method="three-step"),
        }

    table = measure(trial)
    assert table.loc["default", "bias"].abs().max() < 0.05
    assert table.loc["default", "covered"].between(0.92, 0.98).all()
    bias, sd, _ = table.loc[("three-step", "treated")]
    assert abs(bias) > 2 * sd / np.sqrt(300)


def test_persons_who_lack_a_predictor():
    def trial(rng):
        y, table = two_waves(rng, 800, 1.5)
        # The treated who end with high scores often give no age.
        silent = (y[:, 1].mean(axis=1) > 0.75) & (table["treated"] == 1)
        table.loc[rng.random(800) < np.where(silent, 0.6, 0.15), "age"] = np.nan
        fit = lc.fit_lta(y, 2, seed=rng, **SEARCH)
        return {
            name: lc.fit_predictors(fit, table, by_origin=False, keep_incomplete=keep)
            for name, keep in (("kept", True), ("left out", False))
        }

    table = measure(trial)
    assert table.loc["kept", "bias"].abs().max() < 0.05
    assert table.loc["kept", "covered"].between(0.92, 0.98).all()
    assert table.loc[("left out", "treated"), "bias"] < -0.3


@pytest.mark.parametrize("schools", [False, True])
def test_a_sample_that_favours_some_classes(schools):
    """The treated who end in class 2, and those with high outcomes, are drawn more often."""
    rows = []
    for seed in range(300):
        rng, n = np.random.default_rng([4, seed]), 4000
        school = np.arange(n) % 60 if schools else np.arange(n)
        stratum = school % 5

        def chance(draw, rng=rng, n=n, school=school):
            return np.where(rng.random(n) < 0.3, draw(size=n)[school], draw(size=n))

        treated, first = rng.integers(2, size=n)[school], chance(rng.logistic) < 0
        second = chance(rng.logistic) < 2 * first - 1.5 + treated
        later = second + chance(rng.normal) + (stratum - 2) / 3
        y = 1.5 * np.c_[first, second][..., None] + rng.normal(size=(n, 2, 3))
        drawn = 0.12 * (1 + 2 * treated * second) * (1 + (later > 1))
        kept = rng.random(n) < drawn
        table = pd.DataFrame({"treated": treated, "noise": rng.normal(size=n)[school]})[kept]
        design = {"weights": 1 / drawn[kept], "strata": stratum[kept]}
        design |= {"cluster": school[kept]} if schools else {}
        for name, survey in ("weighted", design), ("unweighted", {}):
            fit = lc.fit_lta(y[kept], 2, seed=rng, **survey, **SEARCH)
            result = lc.fit_predictors(fit, table, by_origin=False)
            odds = result.transition_odds.loc[(1, "all", 2, "treated")]
            gap = lc.fit_distal(fit, later[kept]).pairwise.iloc[0]
            noise = np.mean(result.tests.loc["noise", "p"] < 0.05)
            rows.append((name, "odds", odds["estimate"] - 1, odds.low < np.e < odds.high, noise))
            rows.append((name, "outcome", -gap["estimate"] - 1, gap.low < -1 < gap.high, noise))
    table = pd.DataFrame(rows, columns=["name", "term", "bias", "covered", "noise"])
    table = table.groupby(["name", "term"]).mean()
    print(table.round(3).to_string())

    assert table.loc["weighted", "bias"].abs().max() < 0.05
    assert table.loc["weighted", "covered"].between(0.92, 0.98).all()
    assert table.loc["weighted", "noise"].between(0.025, 0.075).all()
    assert table.loc[("unweighted", "odds"), "bias"] > 0.5
