"""Tied scores: the interval likelihood against SciPy, and what the data decide."""

import json
from itertools import product

import numba
import numpy as np
import pandas as pd
import pytest
from mixtures import best_nudge, draw_gmm, draw_likert, draw_lta
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import norm, truncnorm

import latentcube as lc
from latentcube.kernels.mixture.intervals import OPEN, truncate
from latentcube.kernels.simd.lanes import LANES
from latentcube.models.ties import find_grid

FEW = {"starts": 24, "finals": 6, "threads": 1}


def interval_densities(y, fit):
    """Return each path's log joint density, with every rounded indicator as intervals."""
    n, waves, size = y.shape
    shape = waves, fit.n_classes, size
    means, sds = (
        np.broadcast_to(fit.latent_means, shape),
        np.broadcast_to(fit.latent_variances, shape) ** 0.5,
    )
    emission = np.zeros((n, waves, fit.n_classes))
    for d in range(size):
        scores, law = y[..., [d]], norm(means[..., d], sds[..., d])
        values, counts = np.unique(scores[~np.isnan(scores)], return_counts=True)
        cuts = np.r_[-np.inf, (values[1:] + values[:-1]) / 2, np.inf]
        place = np.searchsorted(values, scores).clip(0, len(values) - 1)
        with np.errstate(divide="ignore"):
            chance = np.log(law.cdf(cuts[place + 1]) - law.cdf(cuts[place]))
        density = (
            np.where(counts[place] > 1, chance, law.logpdf(scores)) if len(values) > 50 else chance
        )
        emission += np.where(np.isnan(scores), 0, density)
    paths = np.array(list(product(range(fit.n_classes), repeat=waves)))
    steps = fit.transitions.to_numpy()[np.arange(waves - 1), paths[:, :-1], paths[:, 1:]]
    prior = np.log(fit.initial.to_numpy()[paths[:, 0]]) + np.log(steps).sum(axis=1)
    return prior + emission[:, np.arange(waves), paths].sum(axis=2)


def with_gaps(y):
    y[np.random.default_rng(0).random(y.shape) < 0.15] = np.nan
    return y[~np.isnan(y).all(axis=(1, 2))]


@pytest.mark.parametrize(
    ("y", "classes", "options"),
    [
        (draw_likert(300, centres=(1, 2.2, 3.4)), 3, {}),
        (with_gaps(draw_likert(300, centres=(3, 4.6), items=4)), 2, {}),
        (with_gaps(draw_likert(300, items=3)), 2, {"variances": "wave"}),
        (draw_likert(300, items=4), 2, {"invariant": False}),
        (draw_likert(600, 1, np.linspace(1, 5, 9), items=4), 9, {"variances": "equal"}),
        (with_gaps(draw_lta(300).clip(-0.5, 4)), 2, {}),
        (np.dstack([draw_lta(200).clip(max=4), draw_likert(200, items=5)]), 2, {}),
    ],
    ids=["floor", "ceiling", "by wave", "free", "nine classes", "censored", "mixed"],
)
def test_the_fit_is_a_maximum_of_scipys_interval_likelihood(y, classes, options):
    fit = lc.fit_lta(y, classes, **options, **FEW)
    assert fit.rounded == list(range(y.shape[2]))
    assert_allclose(fit.loglik, logsumexp(interval_densities(y, fit), axis=1).sum(), rtol=1e-10)
    assert best_nudge(fit, lambda nudged: interval_densities(y, nudged)) < 1e-7


def test_truncated_moments_hold_far_into_the_tails():
    rng, cells = np.random.default_rng(0), np.zeros((5, 4, LANES))
    cells[0] = rng.normal(size=(4, LANES)) * [[1], [3], [10], [60]]
    cells[1] = cells[0] + rng.choice([0.01, 0.5, 4], (4, LANES))
    cells[0, :, 0], cells[1, :, 1] = -OPEN, OPEN
    numba.njit(lambda each: truncate(each))(cells)
    low, high = np.where(abs(cells[:2]) == OPEN, cells[:2] * np.inf, cells[:2])
    upper, lower = norm.logcdf(np.minimum(high, -low)), norm.logcdf(np.minimum(low, -high))
    assert_allclose(cells[2], upper + np.log1p(-np.exp(lower - upper)), rtol=1e-11, atol=1e-11)
    mean, variance = truncnorm.stats(low[:2], high[:2])
    assert_allclose(cells[3:, :2], [mean, variance + mean**2 - 1], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("centres", "items"), [((2, 3, 4), 1), ((0.8, 2, 3.2), 1), ((2.8, 3.8, 4.8), 4)]
)
def test_bic_finds_the_classes_and_means_are_on_the_scale(centres, items):
    y = draw_likert(400, centres=centres, items=items)
    result = lc.compare(y, range(1, 6), max_starts=24, **FEW)
    fit = result.fits[3]
    assert result.choices["BIC"] == 3 and np.all(np.diff(result.table.loglik) > 0)
    weights = fit.posterior.to_numpy()
    observed = np.einsum("ntk,ntd->kd", weights, y) / weights.sum(axis=(0, 1))[:, None]
    assert_allclose(fit.means, observed, atol=0.03)
    assert fit.estimates.loc["mean(0) class 1", "estimate"] == pytest.approx(fit.means[0, 0])
    assert "each stands for an interval" in repr(fit)


def test_a_class_in_an_open_end_has_a_mean_on_the_scale_and_the_rest_keep_their_errors():
    y = draw_likert(400, waves=1, centres=(2, 3.8))
    y[:150, 0, 0] = 5
    y[:150, 0, 1:] = draw_likert(150, waves=1, centres=(4.3,), indicators=3)[:, 0]
    y[150:] = draw_likert(250, waves=1, centres=(1.8,), seed=1)
    fit = lc.fit_lta(y, 2, **FEW)
    table = fit.estimates
    assert fit.converged and not fit.flags
    assert fit.means[1, 0] == pytest.approx(5, abs=1e-4)
    assert table.index[table.se.isna()].tolist() == [
        f"latent {x}(0) class 2" for x in ("mean", "var")
    ]
    assert table.se["mean(1) class 1"] == pytest.approx(y[150:, 0, 1].std() / 250**0.5, rel=0.1)


def test_the_recorded_moments_of_a_censored_score_are_those_of_its_draws():
    rng = np.random.default_rng(0)
    scores = rng.normal(1, 2, (400_000, 1)).clip(0, 4)
    moments = find_grid(scores, "a").moments(np.array([1.0]), np.array([4.0]))
    assert_allclose(np.ravel(moments), [scores.mean(), scores.var()], rtol=0.005)


def test_fine_grids_keep_the_ordinary_likelihood():
    for y in (draw_lta(400), draw_lta(400).round(1), (10 * draw_lta(400)).round()):
        fit = lc.fit_lta(y, 2, **FEW)
        assert not fit.rounded
        assert fit.loglik == lc.fit_lta(y, 2, rounded=False, **FEW).loglik


def test_a_few_values_off_the_grid_join_their_nearest_level():
    y = draw_likert(400, items=4)
    y[:20] = draw_likert(20, items=3)
    assert_allclose(find_grid(y[..., 0], "a").values, np.arange(1, 5.1, 0.25))
    uneven = np.repeat([0.0, 1, 2, 5, 10], [90, 10, 50, 5, 40])[:, None]
    assert len(find_grid(uneven, "a").values) == 5


def test_answers_that_heap_on_a_whole_number_make_no_class():
    y = draw_likert(600, waves=1, centres=(2, 3.6), items=5)
    heaped = (abs(y - 3) < 0.5) & (np.random.default_rng(0).random(y.shape) < 0.5)
    result = lc.compare(np.where(heaped, 3, y), range(1, 5), max_starts=24, **FEW)
    assert result.choices["BIC"] == 2
    assert_allclose(result.fits[2].means, [[2.05] * 4, [3.55] * 4], atol=0.12)


def test_a_mistyped_answer_counts_as_the_end_of_the_scale_and_is_named():
    y = draw_likert(200)
    y[7, 1, 2] = 5
    clean = lc.fit_lta(y, 3, **FEW)
    y[7, 1, 2] = 55
    with pytest.warns(lc.CautionWarning, match="55 for row 7, indicator 2, wave 1"):
        assert lc.fit_lta(y, 3, **FEW).loglik == pytest.approx(clean.loglik, abs=1e-6)


def test_scores_that_were_standardised_by_wave_keep_their_levels():
    y = draw_likert(300)
    z = (y - y.mean(axis=0)) / y.std(axis=0)
    raw, standard = (lc.fit_lta(each, 2, invariant=False, **FEW) for each in (y, z))
    assert standard.loglik == pytest.approx(raw.loglik, abs=1e-5)


def test_units_change_nothing():
    y = draw_likert(200, items=3)
    fit, other = lc.fit_lta(y, 3, **FEW), lc.fit_lta(1e3 + y / 7, 3, **FEW)
    assert other.loglik == pytest.approx(fit.loglik, abs=1e-6)
    assert_allclose((other.means - 1e3) * 7, fit.means, atol=1e-4)


def test_undeclared_binary_items_are_categorical():
    y = 1.0 * (draw_lta(300, continuous=4) > 1.5)
    fit = lc.fit_lta(y, 2, **FEW)
    assert fit.loglik == lc.fit_lta(y, 2, categorical=True, **FEW).loglik
    assert "Fitted as categorical" in repr(fit)


def test_one_blurred_class_has_the_samples_moments():
    y = draw_likert(300, centres=(3, 4.6), items=2)
    fit, scores = lc.fit_lta(y, 1, covariances=True), y.reshape(-1, 4)
    assert fit.rounded
    assert_allclose(fit.means[0], scores.mean(axis=0))
    assert_allclose(fit.covariances[0], np.cov(scores.T, bias=True), atol=1e-7)
    mixture, curve = lc.fit_gmm(y[..., 0], 1), lc.fit_growth(y[..., 0])
    assert_allclose(mixture.curves[0], curve.estimates["estimate"], atol=0.01)


@pytest.mark.parametrize("options", [{}, {"factor_covariance": "class", "class_residuals": True}])
def test_no_growth_class_is_one_answer(options):
    y = (3.6 + 0.6 * (draw_gmm(600, classes=1, times=(0, 1, 2)))).round().clip(1, 5)
    result = lc.compare(y, range(1, 6), "gmm", max_starts=24, **options, **FEW)
    assert result.choices["BIC"] == 1
    assert_array_equal(list(result.fits), range(1, 6))


@pytest.mark.parametrize("options", [{}, {"covariances": True}])
def test_bootstrap_draws_lie_on_the_scale_and_resemble_the_data(options):
    y = draw_likert(1500, centres=(2, 4.4), items=2)
    fit = lc.fit_lta(y, 2, **options, **FEW)
    drawn = fit.model.simulate(fit.theta, np.random.default_rng(0)).values
    assert_array_equal(np.unique(drawn), np.unique(y))
    assert_allclose([drawn.mean(), drawn.std()], [y.mean(), y.std()], atol=0.07)


def test_pisa_has_profiles_and_no_class_of_one_answer(public):
    folder = public / "pisa_lpa"
    names = json.loads((folder / "expected.json").read_text())["columns"]
    y = pd.read_csv(folder / "pisa.dat", sep="\t", names=names, na_values=".")
    free, equal = (
        lc.compare(y, range(1, 6), variances=each, threads=1) for each in ("class", "equal")
    )
    assert np.all(free.table.loglik >= equal.table.loglik - 1e-6)
    fit = free.fits[free.suggested]
    assert fit.rounded == names
    assert np.all(fit.variances > 0.02 * y.var().to_numpy())
