"""The keys that designs are written in give data with the properties that they name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import latentcube as lc
from latentcube.conditions.populations.growth import GrowthPopulation
from latentcube.conditions.populations.lta import LtaPopulation
from latentcube.conditions.populations.names import look_up
from latentcube.conditions.tables import validate

LTA = {
    "n": 60_000,
    "means": [[0, 0], [1, 2]],
    "initial": [0.7, 0.3],
    "transitions": [[[0.8, 0.2], [0.3, 0.7]]],
}
GROWTH = {
    "n": 60_000,
    "times": [0, 1, 2, 3],
    "means": [1, 0.5],
    "covariance": [[1, 0.1], [0.1, 0.2]],
    "residual": 0.8,
    "subgroups": [{"weight": 2}, {"shift": [1, 1]}],
}
BOTH = pytest.mark.parametrize(
    ("table", "keys"), [(LtaPopulation, LTA), (GrowthPopulation, GROWTH)]
)


def drawn(table, keys):
    return validate(table, keys).sample(np.random.default_rng(0))


def icc(values, cluster):
    """The analysis of variance's estimate."""
    groups = pd.Series(values, dtype=float).groupby(cluster)
    size, between, within = groups.size().mean(), groups.mean().var(), groups.var().mean()
    return (between - within / size) / (between + within * (1 - 1 / size))


@pytest.mark.parametrize("indicators", [1, 5, 12])
def test_separation_and_indicators_cross(indicators):
    keys = LTA | {"means": [[0], [1], [3]], "initial": [0.4, 0.3, 0.3], "transitions": []}
    for handle, distance in ("separation", 2.0), ("cohens_d", 2 * indicators**0.5):
        sample = drawn(LtaPopulation, keys | {"indicators": indicators, handle: 2.0})
        first, second = (sample.y[sample.classes == k] for k in (0, 1))
        gap = (second.mean(axis=0) - first.mean(axis=0)) / first.std(axis=0)
        assert len(gap) == indicators and np.linalg.norm(gap) == pytest.approx(distance, rel=0.02)


def test_a_binary_item_takes_one_chance_a_class():
    keys = {"n": 60_000, "initial": [0.5, 0.5], "items": [[0.9, 0.2], [0.3, 0.6]], "indicators": 3}
    sample = drawn(LtaPopulation, keys)
    endorsed = [np.mean(sample.y[sample.classes == k] == 2, axis=0) for k in (0, 1)]
    assert_allclose(endorsed, [[0.9, 0.3, 0.9], [0.2, 0.6, 0.2]], atol=0.01)


@BOTH
def test_with_kurtosis_the_scores_themselves_have_both_moments(table, keys):
    keys = keys | {"n": 300_000} | ({"correlation": 0.5} if table is LtaPopulation else {})
    samples = drawn(table, keys), drawn(table, keys | {"skew": 1.0, "kurtosis": 1.5})
    plain, shaped = (s.y[s.classes[:, 0] == 0] for s in samples)
    plain, shaped = (y[:, 0] if table is LtaPopulation else y[..., 0] for y in (plain, shaped))
    assert_allclose(stats.skew(shaped), 1, atol=0.03)
    assert_allclose(stats.kurtosis(shaped), 1.5, atol=0.15)
    assert_allclose(np.cov(shaped.T), np.cov(plain.T), rtol=0.015)


@pytest.mark.parametrize("entropy", [0.4, 0.85])
def test_a_growth_population_has_its_entropy(entropy):
    population = validate(GrowthPopulation, GROWTH | {"entropy": entropy})
    y, loadings = population.draw(np.random.default_rng(3)).y, np.vander(range(4), 2, True)
    covariance = loadings @ GROWTH["covariance"] @ loadings.T + 0.8 * np.eye(4)
    joint = [
        share * stats.multivariate_normal(loadings @ means, covariance).pdf(y)
        for share, means in zip([2 / 3, 1 / 3], population.factor_means, strict=True)
    ]
    assert 1 - stats.entropy(joint, base=2).mean() == pytest.approx(entropy, abs=0.006)


@BOTH
def test_a_ceiling_holds_its_share_of_the_scores(table, keys):
    y = drawn(table, keys | {"ceiling": 0.25, "floor": 0.05}).y
    assert_allclose(np.mean(y == y.max(axis=(0, 1)), axis=(0, 1)), 0.25, atol=0.008)
    assert_allclose(np.mean(y == y.min(axis=(0, 1)), axis=(0, 1)), 0.05, atol=0.004)


@BOTH
def test_clusters_have_their_correlations_and_leave_each_person_as_before(table, keys):
    nested = {"cluster_size": 20, "class_icc": 0.2, "score_icc": 0.1, "attrition": 0.2}
    nested["covariates"] = {"arm": {"chance": 0.5, "icc": 1}, "ses": {"sd": 1, "icc": 0.3}}
    sample, plain = drawn(table, keys | nested), drawn(table, keys)
    cluster, first = sample.columns["cluster"], sample.classes[:, 0] == 0
    assert set(np.bincount(cluster)[1:]) == {20}
    assert icc(first, cluster) == pytest.approx(0.2, abs=0.02)
    scores = sample.y[:, 0, 0] - np.where(
        first, *(sample.y[m, 0, 0].mean() for m in (first, ~first))
    )
    assert icc(scores, cluster) == pytest.approx(0.1, abs=0.015)
    assert icc(sample.columns["ses"], cluster) == pytest.approx(0.3, abs=0.025)
    assert icc(sample.columns["arm"], cluster) == 1 and sample.columns["arm"].mean() == 0.5
    assert abs(icc(np.isnan(sample.y[:, 1, 0]), cluster)) < 0.06  # No cluster leaves as a whole.
    assert_allclose(sample.classes.mean(axis=0), plain.classes.mean(axis=0), atol=0.015)
    assert_allclose(np.nanstd(sample.y, axis=0), plain.y.std(axis=0), rtol=0.02)


def logistic(y, x):
    def loss(b):
        return -special.log_expit((2 * y - 1) * (b[0] + b[1] * x)).mean()

    return optimize.minimize(loss, [0, 0]).x


def test_the_true_values_are_those_of_a_large_sample():
    keys = {
        "covariates": {"x": {"mean": 1, "sd": 2}},
        "class_effects": {"x": [0.2, 0.7]},
        "transition_effects": {"x": [[0, -0.4], [0, 0.3]]},
        "outcomes": {"z": {"means": [0, 1], "slopes": {"x": 0.5}}, "b": {"chances": [0.2, 0.5]}},
    }
    population = validate(LtaPopulation, LTA | keys | {"n": 200_000})
    sample, true = population.sample(np.random.default_rng(0)), population.true_values
    x, z, (first, last) = sample.columns["x"], sample.columns["z"], sample.classes.T
    found = {
        "initial(2)": first.mean(),
        "initial(2) on (intercept)": logistic(first, x)[0],
        "initial(2) on x": logistic(first, x)[1],
        "transition(1 to 2)": last[first == 0].mean(),
        "transition(1 to 2) on x": logistic(last[first == 0], x[first == 0])[1],
        "transition(2 to 1) on x": -logistic(last[first == 1], x[first == 1])[1],
        "mean(z) class 2": z[last == 1].mean(),
        "mean(b) class 1": sample.columns["b"][last == 0].mean(),
    }
    assert_allclose(look_up(true({"by_origin": True}), found), [*found.values()], atol=0.015)
    assert np.isnan(look_up(true({}), ["transition(to 2) on x"]))  # The origins differ in it.
    names = "mean(z) class 2", "difference(z, class 1 - 2)", "z on x"
    assert_allclose(look_up(true({"distal_covariates": ["x"]}), names), [1.5, -1, 0.5], atol=1e-6)


@BOTH
def test_weights_undo_oversampling(table, keys):
    keys = keys | {"covariates": {"x": {"sd": 1}}, "class_effects": {"x": [0, 1]}}
    sample, plain = drawn(table, keys | {"oversample": [1, 4]}), drawn(table, keys)
    first, share = sample.classes[:, 0], plain.classes[:, 0].mean()
    assert first.mean() > share + 0.2
    assert np.average(first, weights=sample.columns["weight"]) == pytest.approx(share, abs=0.01)


def test_covariates_have_their_correlation_and_shares():
    levels = {"kind": "unordered", "levels": ["a", "b"], "shares": [3, 1]}
    keys = {"covariates": {"x": {"sd": 1}, "w": {"sd": 2}, "g": levels}}
    columns = drawn(LtaPopulation, LTA | keys | {"covariate_correlation": 0.4}).columns
    assert np.corrcoef(columns["x"], columns["w"])[0, 1] == pytest.approx(0.4, abs=0.015)
    assert np.mean(columns["g"] == "a") == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"class_icc": 0.1}, "give cluster_size"),
        ({"n": 20, "cluster_size": 20}, "one cluster"),
        ({"class_effects": {"x": [0, 1]}}, "no covariate"),
        ({"covariates": {"x": {"sd": 1}}, "class_effects": {"x": [1]}}, "must hold 2 values"),
        ({"covariates": {"x": {"sd": 1}}, "transition_effects": {"x": [1]}}, "2 rows of 2"),
        ({"covariates": {"y1": {"sd": 1}}}, "names a column"),
        ({"outcomes": {"z": {"means": [0, 1], "wave": 3}}}, "wave is 3"),
        ({"outcomes": {"z": {"means": [0, 1], "chances": [0, 1]}}}, "either means"),
        ({"skew": 2.0, "kurtosis": 1.0}, "kurtosis must be at least"),
        ({"entropy": 0.8, "separation": 2.0}, "keep one"),
        ({"means": [[1], [1]], "cohens_d": 1.0}, "their own means"),
        ({"ceiling": 0.2, "levels": [1, 2]}, "drop levels"),
        ({"indicators": 4, "items": [[0.1, 0.9]]}, "either means or items"),
        ({"items": [[1.2, 0.5]]}, "cannot be negative"),
    ],
)
def test_a_population_that_cannot_be_is_refused(keys, message):
    with pytest.raises(lc.InputError, match=message):
        validate(LtaPopulation, LTA | keys)
