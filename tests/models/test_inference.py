"""Standard errors and likelihood-ratio tests against theory."""

from dataclasses import replace

import numpy as np
import pytest
from mixtures import draw_gmm, draw_lta
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import latentcube as lc
from latentcube.models.mixture.likelihood import Likelihood
from latentcube.models.selection.chi_squares import weighted_tail

FEW = {"starts": 12, "finals": 4}


def observed_classes(n=300, seed=0):
    """Three classes so far apart that they are known; nobody leaves the last, or starts there."""
    rng = np.random.default_rng(seed)
    states = np.empty((n, 3), int)
    states[:, 0] = rng.integers(2, size=n)
    for wave in (1, 2):
        states[:, wave] = np.where(states[:, wave - 1] == 2, 2, rng.integers(3, size=n))
    return states, (20 * states + rng.normal(size=states.shape))[..., None]


def test_known_classes_give_textbook_errors_and_boundaries_are_held():
    states, y = observed_classes()
    fit = lc.fit_lta(y, 3)
    table = fit.estimates
    members, left = y[states == 1], states[states[:, 0] == 0, 1]
    p = np.mean(left == 2)
    want = {
        "mean(0) class 2": members.std() / np.sqrt(len(members)),
        "var(0) class 2": members.var() * np.sqrt(2 / len(members)),
        "transition(1 to 3) wave 1": np.sqrt(p * (1 - p) / len(left)),
    }
    assert_allclose(table["se"][list(want)], list(want.values()), rtol=1e-4)
    held = [f"transition(3 to {k}) wave {wave}" for wave in (1, 2) for k in (1, 2, 3)]
    assert table.index[table["boundary"]].tolist() == ["initial(3)", *held]
    assert_array_equal(table["se_robust"].isna(), table["boundary"])
    assert [flag[:30] for flag in fit.flags] == ["Nobody is in class 3 at wave 0"]


def test_copies_of_a_person_in_one_cluster_add_no_information():
    y = draw_lta(120, continuous=0, items=3)
    once = lc.fit_lta(y, 2, categorical=True, **FEW)
    cluster = np.arange(120).repeat(3)
    thrice = lc.fit_lta(y.repeat(3, axis=0), 2, categorical=True, cluster=cluster, **FEW)
    want = once.estimates["se_robust"] * np.sqrt(120 / 119)
    assert_allclose(thrice.estimates["se_robust"], want, rtol=1e-3)


def test_intervals_stay_in_range():
    fit = lc.fit_lta(draw_lta(40), 2, **FEW)
    ends, value = fit.intervals(0.999), fit.estimates["estimate"]
    assert np.all((ends["low"] < value) & (value < ends["high"]))
    assert ends.filter(like="transition", axis=0).stack().between(0, 1).all()
    assert ends.filter(like="var", axis=0)["low"].min() > 0


@pytest.mark.parametrize("df", [1, 2, 9, 150])
@pytest.mark.parametrize("p", [1.0, 0.9, 0.05, 1e-30])
def test_equal_weights_give_the_chi_square_tail(df, p):
    x = 3 * stats.chi2.isf(p, df)
    assert weighted_tail(x, np.full(df, 3.0)) == pytest.approx(p, rel=1e-7)


def test_weights_of_both_signs_give_the_f_tail():
    weights = np.r_[np.full(4, 1 / 4), np.full(11, -2.5 / 11)]
    assert weighted_tail(0.0, weights) == pytest.approx(stats.f.sf(2.5, 4, 11), rel=1e-7)


@pytest.mark.parametrize(
    ("fit", "y", "options"),
    [
        (lc.fit_lta, draw_lta(200, items=1, missing=0.1), {"categorical": [2], "invariant": False}),
        (lc.fit_lta, draw_lta(200, missing=0.1), {"covariances": True}),
        (lc.fit_gmm, draw_gmm(200, missing=0.1), {"factor_covariance": "class"}),
    ],
    ids=["mixed", "correlated", "growth"],
)
def test_bootstrap_draws_come_from_the_fit_and_keep_its_missing_values(fit, y, options):
    fitted, rng = fit(y, 2, **options, **FEW), np.random.default_rng(0)
    model = fitted.model
    many = replace(model.panel, values=np.tile(model.panel.values, (50, 1, 1)))
    many = replace(many, persons=np.arange(len(many.values)))
    drawn = model.on(many).simulate(fitted.theta, rng)
    again = fit(drawn.values, 2, **options, **FEW).estimates.dropna()

    assert_array_equal(np.isnan(drawn.values), np.isnan(many.values))
    errors = (again["estimate"] - fitted.estimates["estimate"]) / again["se"]
    assert errors.abs().max() < 4


def test_the_bootstrap_finds_a_real_class_and_not_an_imaginary_one():
    one, two, three = (lc.fit_lta(draw_lta(100), k, **FEW) for k in (1, 2, 3))
    assert lc.bootstrap_lrt(one, two, draws=19).p == 0.05
    full = lc.bootstrap_lrt(two, three, draws=39, threads=1)
    assert full.p == (1 + np.sum(full.null >= full.statistic)) / 40 > 0.05

    for threads in (1, 3):
        early = lc.bootstrap_lrt(two, three, draws=39, early_stop=True, threads=threads)
        assert early.draws == 1 + np.flatnonzero(full.null >= full.statistic)[1]
        assert_array_equal(early.null, full.null[: early.draws])
        assert early.p == 2 / early.draws


def test_only_draws_far_below_the_statistic_are_searched_lightly(monkeypatch):
    one, two, three = (lc.fit_lta(draw_lta(100), k, starts=64, finals=16) for k in (1, 2, 3))
    search, efforts = type(one).search, []

    def spy(model, starts, *arguments):
        efforts.append((model.n_classes, starts))
        return search(model, starts, *arguments)

    monkeypatch.setattr(type(one), "search", staticmethod(spy))
    far = lc.bootstrap_lrt(one, two, draws=5)
    assert far.null.max() < far.statistic / 3
    assert {starts for k, starts in efforts if k == 2} == {16}
    lc.bootstrap_lrt(two, three, draws=5)
    assert {starts for k, starts in efforts if k == 3} == {64}
    efforts.clear()
    monkeypatch.setattr("latentcube.models.selection.lrt.NEAR", np.inf)
    lc.bootstrap_lrt(one, two, draws=5)
    assert efforts.count((2, 64)) == 5


@pytest.mark.parametrize(
    ("fit", "y"), [(lc.fit_lta, draw_lta(150, classes=3)), (lc.fit_gmm, draw_gmm(300, classes=3))]
)
def test_a_larger_model_that_fits_worse_is_searched_again(fit, y):
    smaller, best = fit(y, 2, **FEW), fit(y, 3)
    theta = best.model.draw(np.random.default_rng(0), 1)[0]
    loglik = np.array([Likelihood(best.model).at(theta)])
    starts = replace(best.starts, loglik=loglik, n_drawn=1, n_finals=1)
    failed = replace(best, theta=theta, starts=starts)
    assert failed.loglik < smaller.loglik

    test = lc.lmr_test(smaller, failed)
    assert test.larger.loglik == pytest.approx(best.loglik, abs=1e-6)
    assert test.p_lmr < 0.05


def test_invariance_is_rejected_only_when_the_classes_drift():
    y, p = draw_lta(300), []
    for drift in (0, 0.5):
        drifted = y + drift * np.arange(3)[:, None]
        fits = [lc.fit_lta(drifted, 2, invariant=each, **FEW) for each in (True, False)]
        test = lc.invariance_test(*fits)
        p.append((test.p, test.p_scaled))
        assert test.df == 16
    assert min(p[0]) > 0.05
    assert max(p[1]) < 1e-6


def test_models_that_are_not_nested_are_refused():
    y = draw_lta(80)
    two, three = lc.fit_lta(y, 2, **FEW), lc.fit_lta(y, 3, **FEW)
    cases = {
        "fewer classes first": (three, two),
        "same data": (two, lc.fit_lta(y[::-1], 3, **FEW)),
        "same options": (two, lc.fit_lta(y, 3, variances="equal", **FEW)),
        "two fits from": (lc.fit_gmm(y[..., 0], 1), three),
    }
    for cause, pair in cases.items():
        for test in (lc.lmr_test, lc.bootstrap_lrt):
            with pytest.raises(ValueError, match=cause):
                test(*pair)
    with pytest.raises(ValueError, match="differ only in"):
        lc.invariance_test(two, three)


def test_forward_differences_on_several_threads_give_the_central_errors(monkeypatch):
    y = draw_lta(400, classes=3, items=1, missing=0.1)
    central = lc.fit_lta(y, 3, categorical=[2], **FEW).estimates
    monkeypatch.setattr("latentcube.models.mixture.inference.LARGE", 0)
    forward = lc.fit_lta(y, 3, categorical=[2], threads=3, **FEW).estimates
    assert not forward.equals(central)
    assert_allclose(forward[["se", "se_robust"]], central[["se", "se_robust"]], rtol=1e-4)
