"""The suggested number of classes, and the rivals without any."""

import re
from pathlib import Path

import numpy as np
import pytest
from mixtures import draw_gmm, draw_likert, draw_lta
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import latentcube as lc
from latentcube.models.selection import rule
from latentcube.models.selection.evidence import Evidence

FEW = {"starts": 30, "finals": 6, "max_starts": 30, "threads": 1}


def codes(result):
    return {caution.code for caution in result.cautions}


def random_evidence(rng, shape):
    loglik, parameters = (
        rng.lognormal(2, 2, shape).cumsum(-1),
        rng.integers(3, 30, shape).cumsum(-1),
    )
    rest = [1000, rng.random(shape) / 2, rng.uniform(0, 4, shape), rng.random(shape), 4, 0, 0]
    return Evidence(loglik, parameters, *(np.broadcast_to(each, shape) for each in rest))


def test_a_larger_gain_never_makes_that_class_less_likely():
    rng, counts = np.random.default_rng(0), np.arange(1, 7)
    evidence = random_evidence(rng, (500, 6))
    before = rule.probabilities(counts, evidence)
    assert_allclose(before.sum(axis=1), 1)
    for k in range(1, 6):
        raised = evidence.loglik + rng.lognormal(1, 2, (500, 1)) * (np.arange(6) >= k)
        after = rule.probabilities(counts, evidence._replace(loglik=raised))
        assert np.all(after[:, k:].sum(axis=1) >= before[:, k:].sum(axis=1) - 1e-12)


def test_the_manual_prints_the_shipped_coefficients():
    manual = (Path(__file__).parents[2] / "docs/methods/rule.md").read_text("utf-8")
    printed = re.findall(r"^\| `(\w+)` \| (-?\d+\.\d+) \|", manual, re.MULTILINE)
    assert {name: float(value) for name, value in printed} == rule.coefficients()


def test_noise_is_one_class():
    rng = np.random.default_rng(0)
    found = [lc.compare(rng.normal(size=(150, 2, 3)), range(1, 5), **FEW) for _ in range(10)]
    assert sum(each.suggested == 1 for each in found) >= 9


@pytest.mark.parametrize(
    ("y", "model"),
    [
        (draw_lta(100, classes=3), "lta"),
        (draw_likert(300), "lta"),
        (draw_gmm(400, 3, gap=5), "gmm"),
    ],
    ids=["normal", "items", "growth"],
)
def test_clear_classes_are_suggested_and_beat_their_rivals(y, model):
    result = lc.compare(y, range(1, 6), model, **FEW)
    assert result.suggested == 3 == result.probabilities.idxmax()
    assert result.probabilities.sum() == pytest.approx(1)
    assert not codes(result) & {"no_classes", "local_dependence", "uncalibrated", "largest_won"}
    assert "guideline" not in repr(result)


def test_the_limits_of_a_suggestion_are_said():
    y = draw_lta(40, classes=4)
    assert {"largest_won", "uncalibrated"} <= codes(lc.compare(y, [1, 2, 3], **FEW))
    assert lc.compare(y, [2, 4, 6], **FEW).suggested == 4


def test_nothing_is_suggested_if_the_larger_models_failed():
    y = 1.0 * (draw_lta(500, waves=1, continuous=3) > 1.5)
    with pytest.warns(lc.CautionWarning, match="no model with more than 2 could be fitted"):
        result = lc.compare(y, range(1, 5), **FEW)
    assert result.suggested is None and result.probabilities[[3, 4]].sum() == 0
    assert "The results below are for 2 classes, the likeliest" in str(lc.results(result))
    with pytest.raises(lc.InputError, match="assume=2"):
        lc.plan(result, "never.zarr")


def test_an_improper_fit_is_never_suggested():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(300, 4))
    y = 5 * rng.integers(2, size=(300, 1)) + noise - 0.6 * noise.mean(axis=1, keepdims=True)
    result = lc.compare(y, [1, 2, 3], "gmm", **FEW)
    assert result.suggested is None and result.favourite == 2
    assert "Improper" in result.table.note[2]


def test_one_long_series_pays_for_its_parameters():
    rng = np.random.default_rng(0)
    y = 3 * (np.cumsum(rng.random(400) < 0.1) % 2) + rng.normal(size=400)
    result = lc.compare(y[None, :, None], range(1, 5), tests="lmr", transitions="stationary", **FEW)
    low, high = result.fits[2].intervals().loc["mean(0) class 1"]
    assert low < 0 < high < low + 0.5 and "needs many persons" in result.table.note[2]
    table = result.table
    assert_allclose(table.BIC, -2 * table.loglik + table.parameters.astype(float) * np.log(400))
    assert result.suggested == 2


def test_the_correlated_rival_is_the_multivariate_normal():
    y = draw_lta(300, waves=1, continuous=3)[:, 0]
    rival = lc.compare(y, [1, 2], **FEW).rivals.loc["one class, correlated"]
    law = multivariate_normal(y.mean(axis=0), np.cov(y.T, bias=True))
    assert_allclose(rival[["loglik", "parameters"]], [law.logpdf(y).sum(), 9])


def test_the_rival_of_one_tied_indicator_is_its_one_class_fit():
    result = lc.compare(draw_likert(300, waves=1, items=3, indicators=1), [1, 2], **FEW)
    assert result.rivals.loglik["one class, correlated"] == pytest.approx(result.fits[1].loglik)


@pytest.mark.parametrize("shape", ["correlated", "skewed", "items", "growth"])
def test_correlation_and_skew_are_told_from_classes(shape):
    rng = np.random.default_rng(1)
    trait = rng.normal(size=(1000, 1, 1)) + rng.normal(size=(1000, 2, 4))
    y, model = {
        "correlated": (trait, "lta"),
        "skewed": (rng.lognormal(0, 0.5, (1000, 1, 2)), "lta"),
        "items": ((3.5 + 0.7 * trait).round().clip(1, 5), "lta"),
        "growth": (np.exp(0.5 * draw_gmm(1000, classes=1)), "gmm"),
    }[shape]
    result = lc.compare(y, range(1, 4), model, **FEW)
    assert result.favourite > 1 and result.rivals.BIC.argmin() > 0
    assert "no_classes" in codes(result) or result.suggested is None


def test_bivariate_residuals_find_the_pair_that_correlates_within_classes():
    y = draw_lta(1000, continuous=4, gap=8)
    y[..., 2:] += np.random.default_rng(1).normal(size=(1000, 3, 1))
    table = lc.fit_lta(y, 2, starts=10, finals=2).bivariate_residuals
    assert table.index[0] == (2, 3)
    assert_allclose(table.correlation, [1 / 2.22, *[0] * 5], atol=0.06)
