"""Whatever can be fitted can be generated, recovered and planned for."""

import numpy as np
import pandas as pd
import pytest
from model_studies import GMM, LTA, SEARCH, study_of
from numpy.testing import assert_allclose
from toy_study import fill

import latentcube as lc
from latentcube.pipeline.execution.block import Recipe
from latentcube.pipeline.planning.plan import plan_study
from latentcube.pipeline.study import load_study


def recovered(study):
    """Return one replication's estimates, standard errors and truths."""
    study = load_study(study)
    block = Recipe(study.kind, study.conditions[0], 0, 0, study.labels).run(0, 1)
    assert not block.failures
    columns = {
        name: block.records[f"parameter_{name}"][0] for name in ("estimate", "se", "coverage")
    }
    table = pd.DataFrame(columns, study.labels["estimand"]).assign(
        truth=study.truths[0]["true_value"]
    )
    return table[table["coverage"] >= 0].eval("z = (estimate - truth) / se"), table


@pytest.mark.parametrize("name", LTA | GMM)
def test_every_model_is_recovered_with_its_labels(name):
    judged, table = recovered(study_of(name))
    assert table["truth"].notna().all() and len(judged) > 0.7 * len(table)
    assert judged["z"].abs().max(skipna=False) < 4, judged


@pytest.mark.parametrize("method", ["one-step", "two-step", "three-step"])
@pytest.mark.parametrize("by_origin", [False, True])
def test_each_method_estimates_the_effects_of_a_population_in_tables(method, by_origin):
    population = {
        "n": 3000,
        "means": [[2, 2], [0, 0], [4, 0]],
        "initial": [0.4, 0.3, 0.3],
        "transitions": [[[0.6, 0.2, 0.2], [0.2, 0.6, 0.2], [0.3, 0.2, 0.5]]],
        "covariates": {"x": {"mean": 0.5, "sd": 1}},
        "class_effects": {"x": [0.3, 1.0, -0.4]},
        "transition_effects": {"x": [0, -0.6, 0.5]},
    }
    analysis = {"initial_on": ["x"], "transitions_on": ["x"], "by_origin": by_origin}
    analysis |= SEARCH | {"classes": [3], "method": method}
    judged = recovered({"kind": "lta", "population": population, "analysis": analysis})[0]
    assert judged.index.str.contains("on x").sum() == (8 if by_origin else 4)
    assert judged.loc["initial(3) on x", "truth"] == pytest.approx(-0.7)
    assert judged["z"].abs().max(skipna=False) < 4, judged


def test_a_trait_and_oversampling_in_tables_are_recovered():
    population = {
        "n": 2000,
        "means": [[0, 0, 0], [2, 2, 0]],
        "loadings": [0.5, 0.7, 0.9],
        "initial": [0.85, 0.15],
        "transitions": [[[0.8, 0.2], [0.3, 0.7]]],
        "oversample": [1, 5],
    }
    analysis = SEARCH | {"classes": [2], "random_intercept": True}
    study = {"kind": "lta", "population": population, "analysis": analysis}
    judged = recovered(study)[0]
    assert judged.loc["loading(y3)", "truth"] == 0.9 and judged["z"].abs().max() < 4
    unweighted = recovered(study | {"analysis": analysis | {"weights": False}})[0]
    assert unweighted.loc["initial(2)", "z"] > 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": {"loadings(*)": 1.0}}, "The nearest names are 'loading"),
        ({"values": {"initial(2)": 0.6}}, "must sum to 1"),
        ({"values": {"var(y2)": -1.0}}, "cannot be"),
        ({"model": {"order": 2}}, "values lacks 'transition\\(1, 1 to 1\\)"),
        ({"model": {"groups": "sex"}}, "sex"),
        ({"skew": 1.0}, "skew is not supported"),
    ],
)
def test_a_faulty_population_is_refused_by_name(change, message):
    study = study_of("random_intercept")
    for key, value in change.items():
        study["population"][key] = study["population"][key] | value if key != "skew" else value
    with pytest.raises(lc.InputError, match=message):
        load_study(study)


def fitted(name, **keys):
    study = study_of(name, 600)
    study["population"] |= keys
    (condition,) = load_study(study).conditions
    sample = condition.population.sample(np.random.default_rng(0))
    options = condition.analysis.given(condition.population, sample)
    fit = lc.fit_lta if study["kind"] == "lta" else lc.fit_gmm
    return fit(sample.panel, condition.analysis.class_counts[0], threads=1, **SEARCH, **options)


@pytest.mark.parametrize("name", LTA | GMM)
def test_a_plan_takes_the_whole_of_a_fit(name):
    fit = fitted(name, **({"levels": [-1, 0, 1, 2, 3]} if name in ("covariates", "groups") else {}))
    estimates = fit.estimates["estimate"].rename(lambda name: name.removeprefix("latent "))
    estimates = estimates[~estimates.index.duplicated(keep="last")]
    study = load_study(plan_study(fit, effect=estimates.index[0]))
    truth = pd.Series(study.truths[0]["true_value"], study.labels["estimand"])
    assert {*truth.index} == {*estimates.index}
    averaged = truth.index.str.match(r"(initial|share|transition)\([^)]*\)( wave \d)?$")
    assert_allclose(truth[~averaged], estimates[truth.index[~averaged]], atol=1e-6)
    assert_allclose(truth, estimates[truth.index], atol=0.02)


def test_a_plan_refuses_what_it_cannot_draw():
    with pytest.raises(lc.InputError, match="constraints"):
        plan_study(fitted("zeros"))
    y, rng = fitted("tied").model.panel.values, np.random.default_rng(0)
    for options, message in (
        (
            {"initial_on": pd.DataFrame({"x": rng.random(600)})},
            "names of the columns in initial_on",
        ),
        ({"weights": rng.random(600)}, "weights"),
        ({"cluster": np.arange(600) // 10}, "cluster_size"),
    ):
        with pytest.raises(lc.InputError, match=message):
            plan_study(lc.fit_lta(y, 2, threads=1, **SEARCH, **options), effect="initial(1)")


def test_a_population_by_name_has_a_report(tmp_path):
    cube = fill(
        study_of("growth_covariates", 300) | {"replications": 2}, tmp_path / "cube.zarr", None
    )
    report = lc.cube_report(cube)
    assert "share(2) on x" in report.sections[0].items[0].text
    table = report.tables["population"].set_index("parameter")
    assert table.loc[["share on x", "mean(intercept)"], "class 2"].tolist() == [0.6, 0]
