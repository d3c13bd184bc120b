"""`fit_lta`, its standard errors and its tests against depmixS4 and Mplus."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment

import latentcube as lc

PISA = {1: {"variances": "equal"}, 2: {}, 3: {"variances": "equal", "covariances": True}}


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def matching(ours, theirs):
    """Return our classes in their order."""
    return linear_sum_assignment(((theirs[:, None] - np.asarray(ours)) ** 2).sum(axis=-1))[1]


@pytest.mark.parametrize("name", ["complete", "missing", "stationary", "categorical"])
def test_depmixs4(reference, name):
    folder = reference / "lta" / f"lta_{name}"
    want, long = expected(folder), pd.read_csv(folder / "data.csv")
    y = long[want["indicators"]].to_numpy().reshape(want["persons"], want["waves"], -1)
    fit = lc.fit_lta(
        y,
        want["classes"],
        transitions="stationary" if want["stationary"] else "free",
        categorical=want["indicator_kind"] == "categorical",
    )
    assert fit.loglik == pytest.approx(want["loglik"], abs=1e-3)
    assert fit.n_parameters == want["n_parameters"]
    if "means" in want:
        assert_allclose(fit.means, want["means"], rtol=1e-4)
        assert_allclose(fit.variances, want["variances"], rtol=1e-3)


def test_one_series_of_439_waves(public):
    folder = public / "depmix_speed_hmm"
    want = expected(folder)["fits"][0]
    y = pd.read_csv(folder / "speed.csv")["rt"].to_numpy()[None, :, None]
    fit = lc.fit_lta(y, 2, transitions="stationary", starts=40, finals=10)
    assert fit.loglik == pytest.approx(want["loglik"], abs=0.005)
    assert fit.n_parameters == want["free_parameters"]


@cache
def pisa(public, structure, classes):
    folder = public / "pisa_lpa"
    y = pd.read_csv(folder / "pisa.dat", sep="\t", header=None, na_values=".")
    fits = {(fit["structure"], fit["classes"]): fit for fit in expected(folder)["fits"]}
    return lc.fit_lta(y, classes, rounded=False, **PISA[structure]), fits[structure, classes]


MATCHED = [(1, 1), (1, 2), (1, 3), (1, 4), (1, 5), (2, 1), (2, 2), (2, 3)]


@pytest.mark.parametrize(("structure", "classes"), [*MATCHED, (3, 1)])
def test_mplus_profiles_and_their_standard_errors(public, structure, classes):
    fit, want = pisa(public, structure, classes)
    assert fit.loglik == pytest.approx(want["loglik"], abs=1e-3)
    assert fit.n_parameters == want["free_parameters"]
    assert fit.scaling == pytest.approx(want["mlr_scaling"], abs=1.5e-4)
    if classes > 1:
        assert fit.entropy == pytest.approx(want["entropy"], abs=1e-3)
    blocks = [want["estimates_and_se"][f"class {k + 1}"] for k in range(classes)]
    theirs = {
        kind: np.array(
            [[v for key, v in block.items() if key.startswith(kind)] for block in blocks]
        )
        for kind in ("mean", "var")
    }
    order = matching(fit.means, theirs["mean"][..., 0])
    for kind, table in theirs.items():
        ours = fit.estimates.filter(like=f"{kind}(", axis=0)[["estimate", "se_robust"]]
        ours = np.broadcast_to(ours.to_numpy().reshape(-1, 4, 2), table.shape)
        assert_allclose(ours[order], table, atol=1.5e-3)


@pytest.mark.parametrize(("structure", "classes"), [case for case in MATCHED if case[1] > 1])
def test_mplus_lo_mendell_rubin(public, structure, classes):
    larger, want = pisa(public, structure, classes)
    test, want = lc.lmr_test(pisa(public, structure, classes - 1)[0], larger), want["tech11"]
    figures = [test.statistic, test.adjusted, test.mean, test.sd]
    assert_allclose(
        figures, [want[k] for k in ("two_ll_diff", "lmr_adjusted", "mean", "sd")], atol=1.5e-3
    )
    assert_allclose([test.p_vlmr, test.p_lmr], [want["vlmr_p"], want["lmr_p"]], atol=1.5e-4)


def test_mplus_binary_lta_with_and_without_invariance(public):
    folder = public / "lsay_lta_2wave"
    want = expected(folder)
    wide = pd.read_csv(folder / want["file"], sep="\t", names=want["columns"], na_values=".")
    y = np.stack([wide[columns] for columns in want["indicators_by_wave"]], axis=1)
    fits = [lc.fit_lta(y, 4, categorical=True, invariant=each) for each in (True, False)]
    for fit, theirs in zip(fits, want["fits"], strict=True):
        assert (fit.n, fit.n_parameters) == (theirs["n"], theirs["free_parameters"])
        assert fit.loglik == pytest.approx(theirs["loglik"], abs=1e-3)
        assert fit.entropy == pytest.approx(theirs["entropy"], abs=1e-3)
        counts = np.array(list(theirs["class_counts_model"].values()))[..., None]
        first, second = map(matching, fit.shares.to_numpy()[..., None] * fit.n, counts)
        transitions = fit.transitions.to_numpy()[0][np.ix_(first, second)]
        assert_allclose(transitions, theirs["transition_probabilities"]["C1->C2"], atol=1.5e-3)
    test = lc.invariance_test(*fits)
    assert test.df == 20
    assert test.statistic == pytest.approx(2 * (14542.768 - 14531.997), abs=3e-3)
