"""The bootstrap test's size and the intervals' coverage, within Monte Carlo error."""

import numpy as np
import pandas as pd
import pytest
from mixtures import draw_gmm, draw_lta

import latentcube as lc
from latentcube.models.threads import thread_map

pytestmark = pytest.mark.long
# Draws are searched as hard as the data, so the test's size does not depend on this effort.
SEARCH = {"starts": 20, "finals": 4, "threads": 1}
MODELS = {"lta": (lc.fit_lta, draw_lta), "gmm": (lc.fit_gmm, draw_gmm)}


def margin(rate, count):
    return 3 * np.sqrt(rate * (1 - rate) / count)


@pytest.mark.parametrize("model", MODELS)
def test_the_bootstrap_rejects_a_true_null_at_five_percent(model):
    (fit, draw), count = MODELS[model], 1000

    def rejects(seed):
        y = draw(300, missing=0.05, seed=seed)
        smaller, larger = (fit(y, k, seed=[seed, k], **SEARCH) for k in (2, 3))
        return (
            lc.bootstrap_lrt(smaller, larger, 19, [seed, 1], early_stop=True, threads=1).p <= 0.05
        )

    rate = np.mean(thread_map(rejects, range(count), None))
    print(f"{model}: rejected {rate:.3f}")
    assert rate == pytest.approx(0.05, abs=margin(0.05, count))


TRUTH = {
    "lta": {
        "initial(1)": 0.5,
        **{f"transition({k} to {k}) wave {wave}": 0.8 for k in (1, 2) for wave in (1, 2)},
        **{f"mean({d}) class {k + 1}": 1.5 * k for d in (0, 1) for k in (0, 1)},
        **{f"var({d}) class {k + 1}": (1 + 0.2 * k) ** 2 for d in (0, 1) for k in (0, 1)},
    },
    "gmm": {
        "share(1)": 0.5,
        **{f"mean(intercept) class {k + 1}": 3.0 * k for k in (0, 1)},
        **{f"mean(slope) class {k + 1}": 0.5 * k for k in (0, 1)},
        **{"var(intercept)": 1, "var(slope)": 0.09, "cov(intercept, slope)": 0},
        **{f"residual({wave})": 0.49 for wave in range(4)},
    },
}


@pytest.mark.parametrize("model", MODELS)
def test_intervals_cover_at_their_rate(model):
    (fit, draw), truth, count = MODELS[model], pd.Series(TRUTH[model]), 1000

    def covers(seed):
        y = draw(2000, missing=0.1, gap={"lta": 1.5, "gmm": 3.0}[model], seed=seed)
        fitted = fit(y, 2, seed=[seed, 2], **SEARCH)
        ends = (fitted.intervals(robust=robust).loc[truth.index] for robust in (False, True))
        return [truth.between(each["low"], each["high"]) for each in ends]

    rates = np.mean(thread_map(covers, range(count), None), axis=0)
    print(f"{model}: ML, sandwich cover {rates.mean(axis=1)}, {rates.min()} to {rates.max()}")
    assert rates == pytest.approx(np.full(rates.shape, 0.95), abs=margin(0.95, count))
