from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import latentcube as lc
from latentcube.models.lta.fit import LtaFit

QUICK = {"starts": 20, "finals": 5}


@pytest.fixture(scope="module")
def y():
    rng = np.random.default_rng(3)
    classes = (rng.integers(3, size=(150, 1)) + (rng.random((150, 3)) < 0.2)) % 3
    return np.array([[0, 0], [4, 0], [0, 4]])[classes] + rng.standard_normal((150, 3, 2))


def test_the_table_holds_the_estimators_own_fits_and_tests(y):
    result = lc.compare(y, [3, 1, 2, 4], tests=["lmr", "invariance"], **QUICK)
    two, three = (lc.fit_lta(y, k, **QUICK) for k in (2, 3))
    row = result.table.loc[3]

    assert list(result.table.index) == [1, 2, 3, 4]
    assert (row.loglik, row.parameters, row.entropy) == (three.loglik, 26, three.entropy)
    assert_allclose(row.BIC, -2 * three.loglik + 26 * np.log(150))
    assert row.p_lmr == lc.lmr_test(two, three).p_lmr < 0.01
    assert result.tests["invariance"][3].df == 24
    assert result.choices["BIC"] == 3
    assert repr(result).startswith("The data suggest 3 classes") and "BIC 3" in repr(result)
    assert "<table" in result._repr_html_()


def test_the_bootstrap_finds_the_second_class(y):
    result = lc.compare(y, [1, 2], tests="bootstrap", draws=19, starts=4, finals=2)
    assert result.table.p_bootstrap[2] == 1 / 20


def test_a_failed_model_or_test_keeps_its_row():
    items = np.random.default_rng(0).integers(2, size=(200, 4))
    result = lc.compare(items, [1, 2, 5], categorical=True, **QUICK)
    assert list(result.fits) == [1, 2]
    assert "not identified" in result.table.note[5]
    assert np.isnan(result.table.loglik[5])
    assert "5-class model: Failed" in str(lc.results(result, classes=5))

    gap = lc.compare(items, 2, tests="lmr", categorical=True, **QUICK)
    assert "No lmr test" in gap.table.note[2]
    with pytest.raises(lc.FitError, match=r"No model could be fitted.*not identified"):
        lc.compare(items, [5, 6], categorical=True)


@pytest.mark.parametrize("seed", range(4))
def test_more_starts_run_until_the_best_recurs_and_never_lose_it(y, seed):
    first = lc.fit_lta(y, 5, starts=2, finals=1, seed=seed)
    result = lc.compare(y, 5, starts=2, finals=1, max_starts=24, seed=seed)
    row = result.table.loc[5]
    assert row.loglik >= first.loglik - 1e-3
    assert 2 < row.starts <= 24
    assert row.at_best > 1 or (row.starts == 24 and "Only one start" in row.note)


def test_a_larger_model_that_fits_worse_is_searched_again(y, monkeypatch):
    search = LtaFit.search

    def unlucky(model, starts, finals, seed, threads, extra):
        fit = search(model, starts, finals, seed, threads, extra)
        failed = model.n_classes == 3 and extra is None
        return replace(fit, starts=replace(fit.starts, loglik=np.full(5, -1e4))) if failed else fit

    monkeypatch.setattr(LtaFit, "search", staticmethod(unlucky))
    result = lc.compare(y, [2, 3], **QUICK)
    monkeypatch.undo()
    assert_allclose(result.table.loglik[3], lc.fit_lta(y, 3, **QUICK).loglik, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": range(1, 10**12)}, "from 1 to 20"),
        ({"classes": []}, "empty"),
        ({"classes": "1-3"}, "whole number"),
        ({"model": "hmm"}, "Choose from"),
        ({"tests": ["wald"]}, "Choose from"),
        ({"tests": "bootstrap", "cluster": np.arange(150)}, "independent persons"),
        ({"tests": "invariance", "model": "gmm"}, "needs an LTA"),
        ({"tests": "BLRT", "draws": 9}, "cannot reach 0.05"),
        ({"max_starts": 10}, "max_starts"),
        ({"variances": "free"}, "variances"),
    ],
)
def test_bad_options_are_errors_and_not_failed_models(y, options, message):
    with pytest.raises(ValueError, match=message):
        lc.compare(y, **options)


@pytest.mark.parametrize(
    ("facts", "indices", "caveat"),
    [
        ((150, 0.75, 3), ("AIC", "aBIC"), "aBIC chose too many"),
        ((200, 0.87, 3), ("AIC", "aBIC"), None),
        ((500, 0.82, 3), ("aBIC", "AIC3"), "entropy rows"),
        ((1000, 0.87, 3), ("AIC", "AIC3"), "entropy rows"),
        ((300, 0.80, 3), ("AIC", "aBIC", "AIC3"), "201 to 499"),
        ((600, 0.85, 3), ("AIC", "aBIC", "AIC3"), ".83 to .86"),
        ((600, 0.87, 2), ("aBIC",), None),
        ((50, 0.80, 3), ("AIC", "aBIC"), "below"),
        ((5000, 0.80, 3), ("aBIC", "AIC3"), "above the 1,000"),
        ((150, 0.50, 3), ("AIC", "aBIC"), "outside the .73"),
        ((150, 0.80, 9), ("AIC", "aBIC"), "four waves"),
    ],
)
def test_the_guideline_is_the_papers_table_3(facts, indices, caveat):
    advice = lc.guideline(*facts)
    assert advice.indices == indices
    assert caveat in " ".join(advice.caveats) if caveat else not advice.caveats


def test_the_calculator_reaches_the_papers_verdict_on_its_table_1():
    logliks, sizes = [-1513, -1350, -1278, -1245, -1212], [24, 25, 41, 63, 91]
    result = lc.compare_indices(logliks, sizes, 137, entropy=0.85, abic="paper")
    assert list(result.table.aBIC.round()) == [3067, 2743, 2627, 2599, 2581]
    assert result.choices == {"AIC": 5, "BIC": 3, "aBIC": 5, "AIC3": 3, "CAIC": 3}
    assert result.suggested == 5
    assert "-2LL" in str(lc.compare_indices([3026, 2700], [24, 25], 137))
    with pytest.raises(ValueError, match="one of each"):
        lc.compare_indices(logliks, sizes[1:], 137)


def test_shapes_that_the_waves_cannot_support_are_noted(y):
    table = lc.compare_growth(y[..., 0])
    assert table.loglik[1, "equal"] == lc.fit_growth(y[..., 0], residuals="equal").loglik
    assert table.note[2, "wave"].startswith("Failed")
