"""The richer transition models against depmixS4, OpenMx, direct likelihoods in R, and Mplus."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import latentcube as lc

STATIONARY = {"transitions": "stationary"}
COVARIATES = {"initial_on": ["treated", "age"], "transitions_on": ["treated", "stress"]}
SOME = {"starts": 40, "finals": 10, "threads": 1}


def fitted(reference, name, **options):
    folder = reference / "lta" / name
    want, columns = (
        json.loads((folder / "expected.json").read_text()),
        pd.read_csv(folder / "data.csv").columns,
    )
    others = columns[2 + len(want["indicators"]) :]
    y = lc.read_panel(
        folder / "data.csv",
        id="id",
        wave="wave",
        indicators=want["indicators"],
        covariates=[name for name in others if name != "stress"],
        varying=[name for name in others if name == "stress"],
    )
    return lc.fit_lta(y, want["classes"], **options, **SOME), want


def flat(values):
    return np.concatenate([flat(each) for each in values]) if isinstance(values, list) else [values]


@pytest.mark.parametrize(
    ("name", "which", "options"),
    [
        ("lta_covariates", None, {**COVARIATES, "by_origin": True, **STATIONARY}),
        ("lta_fixed_zeros", 0, {"allowed": np.triu(np.ones((3, 3))), **STATIONARY}),
        ("lta_groups", 1, {"groups": "group"}),
        ("lta_groups", 2, {"groups": "group", "group_invariant": False}),
        ("lta_mover_stayer", None, {"stayers": True, **STATIONARY}),
        ("lta_poisson", None, {"counts": True, **STATIONARY}),
        ("lta_second_order", None, {"order": 2, **STATIONARY}),
        ("lta_survey", None, {"weights": "weight"}),
        ("lta_unequal_classes", None, {}),
        ("ri_lta_continuous", None, {"random_intercept": True, "variances": "equal"}),
    ],
)
def test_reference_case(reference, name, which, options):
    fit, want = fitted(reference, name, **options)
    want = want if which is None else want["fits"][which]
    assert fit.loglik == pytest.approx(want["loglik"], abs=2e-4)
    assert fit.n_parameters == want["n_parameters"]
    means = fit.means.isel(group=-1, missing_dims="ignore").values
    assert_allclose(
        means[~np.isnan(means)], flat(want.get("groups", [want])[-1]["means"]), rtol=1e-3
    )
    ours = fit.estimates.assign(size=abs(fit.estimates["estimate"]))
    for key, errors in want.get("se", {}).items():
        if key == "transition_logits":  # Ours are against staying, which is theirs from class 1.
            want[key], errors = want[key][0], errors[0]
        for value, error in zip(flat(want[key]), flat(errors), strict=True):
            same = ours[np.isclose(ours["size"], abs(value), rtol=3e-4, atol=3e-4)]
            assert np.isclose(same["se"], error, rtol=2e-3).any(), (key, value, error)


@pytest.mark.parametrize(
    ("key", "design"),
    [
        ("se_weights", {}),
        ("se_weights_clusters", {"cluster": "cluster"}),
        ("se_weights_clusters_strata", {"cluster": "cluster", "strata": "stratum"}),
    ],
)
def test_design_based_errors_are_those_of_the_survey_package(reference, key, design):
    fit, want = fitted(reference, "lta_survey", weights="weight", **design)
    errors = flat([want[key][part] for part in ("initial", "transitions", "means", "variances")])
    assert_allclose(fit.estimates["se_robust"], errors, rtol=2e-3)


def mplus(folder, which, n_waves, file="data.csv", others=()):
    want, table = json.loads((folder / "expected.json").read_text()), pd.read_csv(folder / file)
    items = np.reshape(table.columns[: table.shape[1] - len(others)], (n_waves, -1)).tolist()
    return lc.read_panel(table, waves=items, covariates=list(others)), want["fits"][which]


def check(fit, want, share=1.0):
    """Mplus's own figure carries its error of integration, so the recomputed one is to reach."""
    assert fit.n_parameters == want["free_parameters"]
    assert -0.012 < fit.loglik / share - want["recomputed_loglik"] < 0.5


@pytest.mark.parametrize(
    ("which", "options"),
    [
        (0, {}),
        (2, {"random_intercept": True}),
        (3, {"stayers": "shared"}),
        (5, {"random_intercept": True, "stayers": "shared"}),
    ],
)
def test_mplus_mood(public, which, options):
    y, want = mplus(public / "mood_ri_lta", which, 4, others=["freq"])
    fit = lc.fit_lta(y, 2, frequencies="freq", **STATIONARY, **options, **SOME)
    check(fit, want)
    assert fit.n == want["n"]


@pytest.mark.parametrize(
    ("which", "options"),
    [
        (0, {}),
        (3, {"stayers": "shared"}),
        pytest.param(2, {"random_intercept": True}, marks=pytest.mark.long),
        pytest.param(5, {"random_intercept": True, "stayers": "shared"}, marks=pytest.mark.long),
    ],
)
def test_mplus_dating(public, which, options):
    y, want = mplus(public / "dating_ri_lta", which, 3, others=["male", "freq"])
    fit = lc.fit_lta(y, 5, categorical=True, frequencies="freq", **STATIONARY, **options)
    assert fit.n_parameters == want["free_parameters"]
    assert fit.loglik > want["recomputed_loglik"] - 0.012


@pytest.mark.long
def test_mplus_lsay_with_a_random_intercept(public):
    y, want = mplus(public / "lsay_ri_lta", 0, 2)
    check(lc.fit_lta(y, 4, random_intercept=True), want)


@pytest.mark.parametrize(
    ("which", "file", "others"),
    [(0, "two_waves.csv", ["female"]), (1, "three_waves.csv", ["female", "minority"])],
)
def test_mplus_lsay_with_covariates(public, which, file, others):
    y, want = mplus(public / "lsay_lta_covariates", which, 2 + which, file, others)
    fit = lc.fit_lta(y, 4, initial_on=others, transitions_on=others, starts=100, finals=20)
    check(fit, want)
    assert fit.n == want["n"]
    assert fit.entropy == pytest.approx(want["entropy"], abs=2e-3)
    assert fit.scaling == pytest.approx(want["mlr_scaling"], abs=0.03)


@pytest.mark.parametrize("classes", [1, 2, 4])
def test_mplus_weighted_classes(public, classes):
    """Mplus counts the persons of weight zero when it rescales the weights, and we do not."""
    y, want = mplus(public / "els_weighted_lca", classes - 1, 1, others=["f3bytscwt"])
    fit = lc.fit_lta(y, classes, weights="f3bytscwt", **SOME)
    check(fit, want, share := fit.n / want["n"])
    assert fit.scaling / share == pytest.approx(want["mlr_scaling"], abs=2e-3)
