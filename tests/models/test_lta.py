"""`fit_lta` against enumeration and theory."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from mixtures import best_nudge, draw_lta, path_densities
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax, xlogy
from scipy.stats import norm

import latentcube as lc
from latentcube.kernels.mixture.climb import Schedule
from latentcube.models.lta.estimator import entropy_at
from latentcube.models.lta.fit import LtaFit
from latentcube.models.mixture.likelihood import Likelihood
from latentcube.models.mixture.search import SAME_OPTIMUM

FEW = {"starts": 20, "finals": 5}
MODELS = [
    ({"classes": 3}, {}),
    ({"waves": 1, "missing": 0.2}, {}),
    ({"waves": 5, "missing": 0.3}, {"transitions": "stationary"}),
    ({"missing": 0.2}, {"variances": "equal"}),
    ({"missing": 0.2}, {"variances": "wave"}),
    ({"classes": 3, "missing": 0.1}, {"invariant": False}),
    ({"continuous": 0, "items": 3, "missing": 0.1}, {"categorical": True}),
    ({"items": 2, "missing": 0.1}, {"categorical": [2, 3], "invariant": False}),
    ({"continuous": 3}, {"covariances": True}),
    ({"continuous": 3, "missing": 0.25}, {"covariances": True, "variances": "wave"}),
    ({"items": 1, "missing": 0.2}, {"covariances": True, "categorical": [2], "variances": "equal"}),
    ({"missing": 0.2}, {"covariances": True, "invariant": False}),
    ({"waves": 2, "continuous": 9, "missing": 0.15}, {"covariances": True, "variances": "equal"}),
    (
        {"waves": 2, "continuous": 9, "items": 1, "missing": 0.2},
        {"covariances": True, "variances": "wave", "categorical": [9]},
    ),
]


@pytest.fixture(scope="module", params=MODELS, ids=str)
def case(request):
    population, options = request.param
    y = draw_lta(150, **population)
    y = y[~np.isnan(y).all(axis=(1, 2))]
    return y, lc.fit_lta(y, population.get("classes", 2), **options, **FEW)


def test_the_recursions_match_enumeration(case):
    y, fit = case
    paths, joint = path_densities(y, fit)
    posterior = softmax(joint, axis=1)
    in_class = paths[..., None] == np.arange(fit.n_classes)
    entropy = 1 + xlogy(posterior, posterior).sum() / (len(y) * np.log(len(paths)))

    assert_allclose(fit.loglik, logsumexp(joint, axis=1).sum(), rtol=1e-11)
    assert_allclose(fit.posterior, np.tensordot(posterior, in_class, 1), atol=1e-10)
    assert_allclose(fit.entropy, entropy, atol=1e-9)
    chosen = np.ravel_multi_index((fit.paths.to_numpy() - 1).T, [fit.n_classes] * y.shape[1])
    assert_allclose(joint[np.arange(len(y)), chosen], joint.max(axis=1))


def test_the_fit_is_a_maximum_of_the_enumerated_likelihood(case):
    y, fit = case
    assert fit.converged
    assert best_nudge(fit, lambda nudged: path_densities(y, nudged)[1]) < 0


def test_em_never_descends(case):
    model = case[1].model
    thetas, likelihood = model.draw(np.random.default_rng(1), 4), Likelihood(model)
    logliks = np.array(
        [likelihood.climb(thetas, Schedule(2, 2, 0.0, exact=True))[0] for _ in range(8)]
    )
    survivors = logliks[:, np.isfinite(logliks).all(axis=0)]
    assert survivors.size
    assert np.all(np.diff(survivors, axis=0) > -1e-8)


def test_the_summary_prints(case):
    assert f"{case[1].loglik:.3f}" in repr(case[1])


@pytest.mark.parametrize(
    ("classes", "waves", "options", "count"),
    [
        *((k, 3, {}, count) for k, count in [(3, 32), (4, 51), (5, 74)]),
        # The paper's Table 1
        (1, 4, {"variances": "wave", "invariant": False}, 24),
        *((k, 4, {"variances": "wave"}, n) for k, n in [(2, 25), (3, 41), (4, 63), (5, 91)]),
    ],
)
def test_parameter_counts(classes, waves, options, count):
    y = draw_lta(137, waves, classes, continuous=3)
    assert lc.fit_lta(y, classes, **options, **FEW).n_parameters == count


@pytest.mark.parametrize("covariances", [False, True])
def test_units_change_nothing(covariances):
    y, scale = draw_lta(200, missing=0.1), np.array([1e-7, 1e6])
    fit = lc.fit_lta(y, 3, covariances=covariances, **FEW)
    other = lc.fit_lta((y + 1e5) * scale, 3, covariances=covariances, **FEW)
    jacobian = np.sum(~np.isnan(y) * np.log(scale))
    assert_allclose(other.loglik + jacobian, fit.loglik, atol=1e-5)
    assert_allclose(other.means / scale - 1e5, fit.means, atol=1e-4)


def test_a_long_series_with_an_outlier_does_not_underflow():
    y = draw_lta(1, waves=5000, continuous=1, gap=6)
    y[0, 77] = 60
    fit = lc.fit_lta(y, 2, transitions="stationary", variances="equal", starts=8, finals=4)
    density = norm.logpdf(y[0], fit.means.to_numpy().T, np.sqrt(fit.variances.to_numpy().T))
    forward, steps = np.log(fit.initial.to_numpy()) + density[0], np.log(fit.transitions[0].data)
    for row in density[1:]:
        forward = np.logaddexp.reduce(forward[:, None] + steps) + row
    assert_allclose(fit.loglik, logsumexp(forward), rtol=1e-10)
    assert_allclose(fit.means.to_numpy().ravel(), [0, 6], atol=0.1)


def test_many_tiles_give_the_same_fit_as_their_one_copy():
    y = draw_lta(100, missing=0.1)
    once, often = lc.fit_lta(y, 2, **FEW), lc.fit_lta(np.tile(y, (100, 1, 1)), 2, **FEW)
    assert_allclose(often.loglik, 100 * once.loglik, rtol=1e-10)
    assert often.starts.n_at_best == 5


def test_single_precision_has_no_bias_that_grows_with_the_sample():
    fit = lc.fit_lta(draw_lta(50_000), 2, starts=2, finals=1)
    rough = Likelihood(fit.model).climb(np.array([fit.theta]), Schedule(1, 1, 0.0, exact=False))[0]
    assert abs(rough[0] - fit.loglik) < SAME_OPTIMUM / 2


def test_nearly_collinear_indicators_with_missing_values_keep_their_digits():
    y = draw_lta(200, waves=1, continuous=3)
    y[..., 2] = y[..., 0] + 1e-3 * y[..., 2]
    y[:20, :, 1] = y[20:40, :, 0::2] = np.nan
    fit = lc.fit_lta(y, 2, covariances=True, **FEW)
    assert_allclose(fit.loglik, logsumexp(path_densities(y, fit)[1], axis=1).sum(), rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"variances": "wave"}, {"invariant": False}])
def test_going_by_observation_gives_what_going_by_pattern_does(options, monkeypatch):
    y = draw_lta(200, waves=2, continuous=9, missing=0.2)
    y[:5, 0, :8] = np.nan
    y[:5, 1] = np.random.default_rng(0).normal(size=(5, 9))
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    results = []
    for few in 0, np.inf:
        monkeypatch.setattr("latentcube.models.lta.covarying.FEW_PATTERNS", few)
        model = LtaFit.specify(y, covariances=True, weights=weights, **options).with_classes(3)
        assert model.scores.scattered == (few == 0)
        likelihood, thetas = Likelihood(model), model.draw(np.random.default_rng(0), 1)
        if results:
            thetas = results[0][0][None]
        else:
            likelihood.climb(thetas, Schedule(3, 3, 0.0, exact=True))
        results.append([thetas[0], *likelihood.derivatives(thetas[0], True)])
    for ours, theirs in zip(*results, strict=True):
        assert np.isfinite(ours).all()
        assert_allclose(ours, theirs, atol=1e-8)


def test_too_many_patterns_are_refused(monkeypatch):
    monkeypatch.setattr("latentcube.models.mixture.likelihood.MAX_FEATURES", 1000)
    monkeypatch.setattr("latentcube.models.lta.covarying.FEW_PATTERNS", np.inf)
    with pytest.raises(ValueError, match="too many patterns of missing values"):
        lc.fit_lta(draw_lta(100, continuous=6, missing=0.3), 2, covariances=True)


def test_degenerate_finals_are_replaced_and_never_chosen():
    y = np.round(draw_lta(150, waves=1, gap=2) * 0.8)
    fit = lc.fit_lta(y, 3, starts=400, finals=5, rounded=False)
    assert fit.starts.n_discarded > 0
    assert len(fit.starts.loglik) == 5
    assert np.all(fit.variances > 1e-4 * y.var(axis=(0, 1)))


def test_a_fit_with_no_admissible_start_says_so():
    y = np.repeat([0.0, 1.0], 50)[:, None]
    with pytest.raises(lc.FitError, match=r"collapses a class.*50% of the scores of 0"):
        lc.fit_lta(y, 2, rounded=False)


def test_classes_are_ordered_and_matched_over_waves():
    y = draw_lta(400, classes=3) + np.array([0, 0.4, 0.8])[:, None]
    for seed in range(3):
        fit = lc.fit_lta(y, 3, invariant=False, seed=seed, **FEW)
        assert np.all(fit.means.sel(indicator=0).diff("class") > 2)
        assert np.all(np.diagonal(fit.transitions, axis1=1, axis2=2) > 0.6)


def test_labels_come_through_and_empty_persons_are_dropped():
    values = draw_lta(60, waves=2, continuous=1, items=1)
    values[3] = np.nan
    ids = [f"p{i}" for i in range(60)]
    labels = {"person": ids, "wave": ["pre", "post"], "indicator": ["score", "mood"]}
    y = xr.DataArray(values, labels, list(labels), attrs={"categories": {"mood": list("lmh")}})
    fit = lc.fit_lta(y.transpose("wave", "indicator", "person"), 2, **FEW)
    assert fit.n == 59
    assert fit.posterior["person"].to_numpy().tolist() == ids[:3] + ids[4:]
    assert fit.probabilities["mood"]["category"].to_numpy().tolist() == list("lmh")
    assert fit.loglik == lc.fit_lta(values, 2, categorical=[1], **FEW).loglik


def test_entropy_at_the_estimates_is_the_fits():
    y = draw_lta(100)
    fit = lc.fit_lta(y, 2, **FEW)
    tables = fit.means, fit.variances, fit.initial, fit.transitions
    assert_allclose(entropy_at(y, *(table.to_numpy() for table in tables)), fit.entropy)


def spoilt(where, value):
    y = draw_lta(40)
    y[where] = value
    return y


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (np.zeros(5), {}, "shape"),
        (pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]}), {}, "'b'"),
        (spoilt((4, 1, 0), np.inf), {}, "Person 4 has an infinite value at wave 1"),
        (spoilt((..., 1), 7), {}, "Indicator 1 is constant"),
        (spoilt((..., 1), np.nan), {}, "Indicator 1 has no values"),
        (spoilt(np.s_[:, 2], np.nan), {}, "Nobody has a value at wave 2"),
        (spoilt(np.s_[:, 2, 0], np.nan), {"invariant": False}, "no values at wave 2"),
        (draw_lta(40), {"variances": "free"}, "variances is 'free'"),
        (draw_lta(40), {"n_classes": 21}, "from 1 to 20"),
        (draw_lta(40), {"n_classes": 2.5}, "whole number"),
        (draw_lta(40), {"starts": 0}, "starts is 0"),
        (draw_lta(40), {"categorical": ["z"]}, "'z'"),
        (draw_lta(40), {"categorical": [False, True]}, "not a mask"),
        (draw_lta(40), {"categorical": True}, "at most 20 categories"),
        (draw_lta(5, waves=1000), {"starts": 100_000}, "a model this large"),
        (draw_lta(5, continuous=201), {}, "indicators is 201"),
        (draw_lta(5, waves=5000), {"n_classes": 3}, "stationary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(y, options, cause):
    with pytest.raises(ValueError, match=cause):
        lc.fit_lta(y, **{"n_classes": 2} | options)


def test_more_parameters_than_response_patterns_are_refused():
    y = np.random.default_rng(0).integers(2, size=(100, 2))
    with pytest.raises(lc.FitError, match="not identified"):
        lc.fit_lta(y, 2, categorical=True)
