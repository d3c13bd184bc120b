"""The search's short cuts, against climbs that take none."""

import logging

import numpy as np
import pytest
from mixtures import draw_gmm, draw_lta
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc
from latentcube.kernels.mixture.climb import CONVERGED, PAUSED, Schedule
from latentcube.models.lta.fit import LtaFit
from latentcube.models.mixture.likelihood import Likelihood
from latentcube.models.mixture.search import FINISH, POLISH, SAME_OPTIMUM, climbers
from latentcube.models.mixture.search.race import Race
from latentcube.models.mixture.search.reseeding import reseed
from latentcube.pipeline.study import load_study


def of_the_study(n):
    population = load_study("lta").conditions[0].population.model_copy(update={"n": n})
    return population.draw(np.random.default_rng(0))[0]


@pytest.mark.parametrize("classes", [2, 4])
def test_threads_change_nothing(classes, monkeypatch):
    monkeypatch.setattr(climbers, "PART", 10**6)  # so that even short climbs are shared out
    y = draw_lta(1000)
    one, three = (lc.fit_lta(y, classes, threads=threads) for threads in (1, 3))
    assert_array_equal(one.theta, three.theta)
    assert_array_equal(one.starts.loglik, three.starts.loglik)


def test_screening_in_stages_is_one_run_of_em():
    model = LtaFit.specify(draw_lta(100)).with_classes(2)
    likelihood, once = Likelihood(model), model.draw(np.random.default_rng(0), 5)
    staged = once.copy()
    for thetas, passes in (once, 5), (staged, 2), (staged, 3):
        likelihood.climb(thetas, Schedule(passes, passes, 0.0, exact=True))
    assert_allclose(staged, once, atol=1e-12)


def test_a_sample_stands_for_large_data_and_loses_no_rare_class():
    y = draw_lta(8000, waves=1, classes=2)
    y[:12] = np.random.default_rng(0).normal(-9, 1, (12, 1, 2))
    easy = lc.fit_lta(y[12:], 2, starts=200, finals=20)
    assert easy.starts.n_at_best == 20
    assert easy.starts.n_passes < 2 * 200
    assert_allclose(lc.fit_lta(y, 3).initial[0], 12 / 8000, rtol=0.02)


@pytest.mark.parametrize(
    "search",
    [
        lambda: lc.fit_lta(of_the_study(300), 3),
        lambda: lc.fit_lta(of_the_study(5000), 4),
        lambda: lc.fit_gmm(draw_gmm(1000), 4),
    ],
)
def test_only_starts_that_lead_to_the_best_count_and_only_optima_have_converged(search):
    fit = search()
    starts = fit.starts
    ends = Likelihood(fit.model).climb(starts.thetas.copy(), POLISH).logliks
    assert 1 < starts.n_at_best < len(starts.loglik) == 100
    assert_allclose(ends[: starts.n_at_best], fit.loglik, atol=SAME_OPTIMUM)
    assert np.mean((ends - starts.loglik)[starts.converged] < 0.1) > 0.9


def test_reseeding_leaves_a_poor_optimum_and_a_return_is_no_replication():
    rng = np.random.default_rng(0)
    y = rng.normal(np.repeat([0, 12, 18], 200))[:, None]
    best = lc.fit_lta(y, 3)
    model, poor = best.model, best.theta.copy()
    means, spreads, _ = model.tables(poor, model.scores)
    means[0, :, 0] = (np.array([-0.8, 0.8, 15]) - y.mean()) / y.std()
    spreads[0, 2] *= 10
    race = Race(climbers.Climbers(model, 1), poor[None], 1)
    race.fill(1, 0.0)
    assert race.best < best.loglik - 50
    reseed(race, 100, rng)
    assert_allclose(race.best, best.loglik, atol=SAME_OPTIMUM)
    count = len(race)
    reseed(race, 100, rng)
    assert len(race) == count


def test_a_climb_that_pauses_at_narrow_classes_goes_on_if_they_are_real():
    y = np.random.default_rng(0).normal(np.repeat([0, 3, 1000], 200))[:, None]
    fit = lc.fit_lta(y, 3)
    start = fit.theta[None].copy()
    fit.model.tables(start, fit.model.scores)[0][0, 0, :2] += 0.002
    wary = FINISH._replace(narrow_steps=1)
    assert Likelihood(fit.model).climb(start.copy(), wary).outcomes[0] == PAUSED
    result = climbers.Climbers(fit.model, 1).climb(start, wary)
    assert result.outcomes[0] == CONVERGED
    assert_allclose(result.logliks[0], fit.loglik, atol=SAME_OPTIMUM)


def test_a_long_search_shows_progress(caplog, monkeypatch):
    monkeypatch.setattr("latentcube.models.long_work.PAUSE", 0)
    with caplog.at_level(logging.INFO, "latentcube"):
        lc.fit_lta(draw_lta(100), 2, threads=1)
    assert "Screened 400 of 400 starts" in caplog.text


def test_ctrl_c_ends_the_climbs_that_have_begun(monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    model = LtaFit.specify(draw_lta(100)).with_classes(2)
    own, thetas = climbers.Climbers(model, 1), model.draw(np.random.default_rng(0), 3)
    running = Likelihood(model, own.stop)
    monkeypatch.setattr(climbers, "thread_map", interrupted)
    with pytest.raises(KeyboardInterrupt):
        own.climb(thetas, FINISH)
    assert not running.climb(thetas, FINISH).passes.any()
