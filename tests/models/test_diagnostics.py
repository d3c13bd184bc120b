"""The figures that reviewers ask for, against enumeration, textbook formulas and Mplus."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from mixtures import draw_lta
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import xlogy

import latentcube as lc
from latentcube.models import diagnostics
from latentcube.panels.panel import as_panel
from latentcube.panels.sampling import sampled

QUICK = {"starts": 20, "finals": 5, "threads": 1}


@pytest.fixture(scope="module")
def case():
    """A fit, and each person's posterior over all paths, by brute force."""
    y = draw_lta(150, waves=3, gap=1.5)
    y[:30, 2] = np.nan
    fit = lc.fit_lta(y, 2, **QUICK)
    means, sds = fit.means.to_numpy(), np.sqrt(fit.variances.to_numpy())
    density = np.nanprod(stats.norm.pdf(y[:, :, None], means, sds), axis=3)
    paths, moves = list(product(range(2), repeat=3)), fit.transitions.to_numpy()
    joint = np.array(
        [
            fit.initial.values[a]
            * moves[0, a, b]
            * moves[1, b, c]
            * density[:, [0, 1, 2], [a, b, c]].prod(axis=1)
            for a, b, c in paths
        ]
    ).T
    return fit, np.array(paths), joint / joint.sum(axis=1, keepdims=True)


def test_patterns_and_icl_match_enumeration(case):
    fit, paths, posterior = case
    table = diagnostics.patterns(fit).loc[list(map(tuple, paths + 1))]
    first, (one, two) = fit.initial.to_numpy(), fit.transitions.to_numpy()
    assert_allclose(table["share"], np.einsum("a,ab,bc->abc", first, one, two).ravel())
    assert table["assigned"].tolist() == np.bincount(posterior.argmax(axis=1), minlength=8).tolist()
    assert table["pattern"].tolist() == ["stayer", *["mover"] * 6, "stayer"]
    icl = diagnostics.further_indices({2: fit})["ICL"][2]
    assert icl == pytest.approx(fit.indices["BIC"] - 2 * xlogy(posterior, posterior).sum())


def test_odds_of_correct_classification(case):
    fit, paths, posterior = case
    second = posterior[:, paths[:, 1] == 1].sum(axis=1)
    own, share = second[second > 0.5].mean(), second.mean()
    row = diagnostics.classification(fit).loc[1, 2]
    assert_allclose(row[["p2", "OCC"]], [own, own / (1 - own) / (share / (1 - share))], rtol=1e-6)


def test_the_bayes_factor_favours_the_lower_bic(case):
    fits = {1: lc.fit_lta(case[0].model.panel, 1), 2: case[0]}
    table = diagnostics.further_indices(fits)
    gain = (fits[1].indices["BIC"] - fits[2].indices["BIC"]) / 2
    assert gain > 0
    assert_allclose(np.log([table["BF"][1], table["cmP"][1] / table["cmP"][2]]), -gain)


def test_dropout_is_welchs_test_and_allows_for_clusters():
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=(600, 2)), rng.normal(size=60).repeat(10)
    left = (np.arange(600) // 10) % 3 == 0
    y[left, 1], x = np.nan, pd.DataFrame({"x": x + 0.4 * left})
    panel = as_panel(y, "wave")
    plain = diagnostics.dropout(panel, x).loc["x"]
    welch = stats.ttest_ind(x.x[left], x.x[~left], equal_var=False)
    assert plain["chi2"] == pytest.approx(welch.statistic**2, rel=0.01)
    assert plain["left"] == pytest.approx(x.x[left].mean())
    schools = diagnostics.dropout(sampled(panel, cluster=np.arange(600) // 10), x).loc["x"]
    assert schools["chi2"] == pytest.approx(plain["chi2"] / 10, rel=0.02)  # Each is ten copies.
    rare = pd.DataFrame({"rare": (np.arange(600) // 10 == 1) * 1.0})  # None of them left.
    assert np.isnan(diagnostics.dropout(panel, rare)["p"]["rare"])
    assert diagnostics.missing_patterns(panel)["n"].tolist() == [400, 200]


def test_entropy_by_wave_and_class_counts_are_mpluss(public):
    folder = public / "lsay_lta_2wave"
    expected = json.loads((folder / "expected.json").read_text())
    waves, mplus = expected["indicators_by_wave"], expected["fits"][0]
    y = lc.read_panel(folder / "lsay_lta.dat", names=expected["columns"], waves=waves)
    tables = lc.results(lc.compare(y, [1, 4], categorical=True, threads=1), classes=4).tables
    assert_allclose(tables["entropy"]["entropy"], mplus["entropy_per_wave"], atol=1e-3)
    counts = np.sort(tables["class_counts"].loc[4, "count"].to_numpy().reshape(2, 4))
    assert_allclose(counts, np.sort(list(mplus["class_counts_model"].values())), atol=0.5)


@pytest.mark.parametrize("options", [{"stayers": True}, {"order": 2, "groups": [0, 1] * 75}])
def test_the_patterns_of_richer_chains_are_those_that_the_model_draws(options):
    fit, rng = lc.fit_lta(draw_lta(150, waves=4), 2, **options, **QUICK), np.random.default_rng(0)
    drawn = np.vstack([fit.model.prior.simulate(fit.theta, rng).classes for _ in range(200)])
    shares = np.bincount(drawn @ [8, 4, 2, 1], minlength=16) / len(drawn)
    assert_allclose(diagnostics.patterns(fit).sort_index()["share"], shares, atol=0.01)
