"""Degenerate, copied and unidentified solutions, and how a caller hears of them."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from mixtures import draw_gmm, draw_lta
from numpy.testing import assert_allclose
from scipy.stats import binomtest

import latentcube as lc

FEW = {"starts": 40, "finals": 8, "threads": 1}


def codes(fit):
    return [flag.code for flag in fit.flags]


@pytest.mark.parametrize("gap", [100, 10_000])
@pytest.mark.parametrize("options", [{}, {"variances": "equal"}, {"covariances": True}])
def test_classes_far_apart_keep_their_optimum_and_their_errors(gap, options):
    states = np.arange(240) % 3
    y = gap * states[:, None] + np.random.default_rng(0).normal(size=(240, 2))
    fit = lc.fit_lta(y, 3, **options, **FEW)
    assert_allclose(fit.means, [y[states == k].mean(axis=0) for k in range(3)], atol=1e-3)
    assert fit.estimates.se["mean(0) class 2"] == pytest.approx(
        (fit.variances.data[1, 0] / 80) ** 0.5, rel=0.02
    )
    assert not fit.flags


def test_growth_classes_far_apart_are_found():
    fit = lc.fit_gmm(draw_gmm(300, classes=3, gap=500), 3, **FEW)
    assert_allclose(fit.means[:, 0], [0, 500, 1000], atol=0.5)


def test_three_close_points_are_no_class():
    y = np.random.default_rng(0).normal(size=(100, 1))
    y[:3, 0] = 4 + 1e-4 * np.arange(3)
    with pytest.raises(lc.FitError, match="collapses a class onto a few values"):
        lc.fit_lta(y, 2, threads=1)


def test_a_wild_cell_is_named_and_spoils_no_other_class():
    y = pd.DataFrame(draw_lta(300, waves=1, gap=6)[:, 0], [f"p{i}" for i in range(300)], ["a", "b"])
    y.loc["p7", "b"] = 35_000
    with pytest.warns(lc.CautionWarning, match="35000 for person p7, indicator b") as caught:
        fit = lc.fit_lta(y, 3, variances="equal", **FEW)
    assert caught[0].message.code == "wild_value"
    assert fit.variances.max() < 2
    assert "p7" not in str(lc.results(fit))
    result = lc.compare(y, range(1, 4), **FEW)
    assert result.suggested is None
    assert "wild_value" in [caution.code for caution in result.cautions]


def test_clean_scores_are_seldom_wild():
    rng = np.random.default_rng(0)
    samples = [rng.lognormal(size=(300, 1)) for _ in range(40)] + [rng.poisson(2, (300, 1))]
    assert sum("wild_value" in codes(lc.fit_lta(y, 1)) for y in samples) <= 3


def test_a_copy_of_a_class_is_said_to_be_one():
    fit = lc.fit_lta(draw_lta(200), 2, **FEW)
    larger = fit.model.with_classes(3)
    theta = larger.adopt(fit.model, fit.theta, np.tile([0, 1, 1], (3, 1)))
    copied = replace(fit, model=larger, theta=theta)
    assert {"copied_class", "unidentified"} <= set(codes(copied))
    assert fit.proper and not copied.proper


@pytest.mark.parametrize("seed", range(6))
def test_three_classes_on_four_binary_items_are_never_identified(seed):
    y = 1.0 * (draw_lta(400, waves=1, classes=3, continuous=4, gap=1.2) > 1.2)
    assert "unidentified" not in codes(lc.fit_lta(y, 2, seed=seed, **FEW))
    fit = lc.fit_lta(y, 3, seed=seed, **FEW)
    with pytest.warns(lc.CautionWarning, match="not identified"):
        assert fit.estimates.se.isna().all()
    assert "unidentified" in codes(fit)


def test_transitions_that_nobody_is_seen_to_make_are_not_identified():
    y = draw_lta(200, waves=2)
    y[:100, 0] = y[100:, 1] = np.nan
    assert "unidentified" in codes(lc.fit_lta(y, 2, **FEW))


def test_a_class_that_nobody_leaves_is_flagged_under_stationary_transitions():
    y = np.random.default_rng(0).normal(size=(200, 4, 2))
    y[:30, 3] += 6
    assert codes(lc.fit_lta(y, 2, transitions="stationary", **FEW)) == ["vacant_class"]


def test_few_clusters_are_said_so_everywhere():
    y, school = draw_gmm(200), np.arange(200) % 5
    calls = [
        lambda: lc.fit_growth(y, cluster=school),
        lambda: lc.fit_gmm(y, 2, cluster=school, **FEW),
        lambda: lc.fit_lta(y, 2, cluster=school, **FEW),
        lambda: lc.compare(y, [1, 2], "gmm", cluster=school, **FEW),
    ]
    for call in calls:
        with pytest.warns(lc.CautionWarning, match="only 5 clusters"):
            result = call()
        assert "only 5 clusters" in repr(result)
        assert "only 5 clusters" in " ".join(str(lc.results(result)).split())


def test_the_interval_of_a_known_class_is_wilsons():
    states = np.arange(200) < 3
    fit = lc.fit_lta(
        30 * states[:, None] + np.random.default_rng(0).normal(size=(200, 1)),
        2,
        variances="equal",
        **FEW,
    )
    assert_allclose(
        fit.intervals().loc["initial(2)"],
        binomtest(3, 200).proportion_ci(method="wilson"),
        rtol=1e-4,
    )


def test_a_transition_near_one_has_an_interval_that_says_something():
    rng, ends = np.random.default_rng(0), []
    for _ in range(25):
        y = rng.normal(size=(300, 2, 2)) + 1.8 * rng.integers(2, size=(300, 1, 1))
        ends.append(lc.fit_lta(y, 2, starts=8, finals=2).intervals().loc["transition(1 to 1)"])
    low, high = pd.DataFrame(ends).dropna().to_numpy().T
    assert len(low) > 5 and low.min() > 0.8 and np.median(high) > 0.995


def test_a_total_beside_its_parts_is_named():
    parts = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=list("abc"))
    with pytest.raises(lc.InputError, match="'total' is a weighted sum of 'a', 'b'") as caught:
        lc.fit_lta(parts.assign(total=parts.a + parts.b), 1, covariances=True)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.option, str(error)) == ("covariances", f"{error.cause} {error.remedy}")


def test_a_bug_is_not_a_failed_model(monkeypatch):
    def broken(*arguments):
        raise ValueError("a bug")

    monkeypatch.setattr("latentcube.models.lta.model.LtaModel.ordered", broken)
    with pytest.raises(ValueError, match="a bug"):
        lc.compare(draw_lta(50), [2, 3], **FEW)


def test_with_clusters_the_invariance_test_is_the_scaled_one():
    y = draw_lta(100).repeat(4, axis=0)
    once = lc.compare(y[::4], 2, tests="invariance", **FEW).tests["invariance"][2]
    row = lc.compare(y, 2, tests="invariance", cluster=np.arange(400) // 4, **FEW).table.loc[2]
    assert row.chi2_invariance == pytest.approx(once.scaled * 0.99, rel=1e-3)
    assert row.df_invariance == 16
    assert row.p_invariance == pytest.approx(once.p_scaled, abs=0.02)


def test_stopping_early_never_changes_the_bootstraps_verdict(monkeypatch):
    one, two = (
        lc.fit_lta(draw_lta(60, waves=1), k, variances="equal", starts=2, finals=1) for k in (1, 2)
    )
    verdicts = []
    for early_stop in (False, True):
        # The observed statistic, and then 50 draws of which the 3rd and the 48th reach it.
        statistics = iter([5.0, *(9.0 * (draw in (3, 48)) for draw in range(1, 51))])
        monkeypatch.setattr(
            "latentcube.models.selection.lrt._statistic", lambda *_, s=statistics: next(s)
        )
        verdicts.append(lc.bootstrap_lrt(one, two, 50, early_stop=early_stop, threads=1).p)
    assert_allclose(verdicts, 3 / 51)
