"""Every parameter with its standard error, the measures of their performance, and formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import stdtrit
from toy_study import fill

import latentcube as lc
from latentcube.cli.main import main
from latentcube.pipeline.formula import Formula
from latentcube.pipeline.replay import replay
from latentcube.pipeline.study import load_study

STUDY = {
    "kind": "lta",
    "replications": 12,
    "factors": {"n": [300, 600]},
    "population": {
        "means": [[3, 3], [0, 1]],  # The estimator would number these the other way round.
        "items": [[0.8, 0.3]],
        "initial": [0.6, 0.4],
        "transitions": [[[0.8, 0.2], [0.3, 0.7]]],
        "attrition": 0.1,
        "cluster_size": 10,
        "class_icc": 0.2,
        "outcomes": {"grade": {"means": [1, 0]}},
    },
    "analysis": {
        "classes": [1, 2, 3],
        "tests": ["LMR"],
        "starts": 8,
        "finals": 2,
        "distal": ["grade"],
        "derived": {"stay": "2 * {transition(1 to 1)}", "odds": "logit({initial(1)})"},
    },
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    fill(STUDY, path := tmp_path_factory.mktemp("parameters") / "cube.zarr", None)
    return path


@pytest.fixture(scope="module")
def cube(path):
    return fill(STUDY, path, None)


def test_a_cell_holds_what_a_user_gets_from_its_data_set(cube, tmp_path):
    replay(cube, 3, {"n": 600}).data.to_csv(file := tmp_path / "data.csv", index=False)
    names = {"id": "id", "wave": "wave", "indicators": ["y1", "y2", "y3"]}
    y = lc.read_panel(file, **names, covariates=["cluster", "grade"])
    fit = lc.fit_lta(y, 2, cluster="cluster", starts=8, finals=2, threads=1)
    cell = cube.isel(condition=1, replication=3)
    stored = cell[["parameter_estimate", "parameter_se"]].to_pandas().filter(like="parameter_")
    swapped = {
        "initial(1)": "initial(2)",
        "transition(1 to 2)": "transition(2 to 1)",
        "var(y2) class 2": "var(y2) class 1",
        "P(y3 = 2) class 1": "P(y3 = 2) class 2",
    }
    own = fit.estimates.loc[[*swapped.values()], ["estimate", "se_robust"]]
    assert_allclose(stored.loc[[*swapped]], own, rtol=2e-3)
    difference = lc.fit_distal(fit, "grade").pairwise[["estimate", "se"]].iloc[0] * [-1, 1]
    assert_allclose(stored.loc["difference(grade, class 1 - 2)"], difference, rtol=2e-3)
    assert_allclose(stored.loc["stay"], 2 * stored.loc["transition(1 to 1)"], rtol=1e-5)
    p, se = stored.loc["initial(1)"]
    assert_allclose(stored.loc["odds"], [np.log(p / (1 - p)), se / p / (1 - p)], rtol=1e-5)
    assert cell.transition_se[0, 0, 1] == stored.loc["transition(1 to 2)", "parameter_se"]
    truth = cell.true_value.sel(estimand=["P(y3 = 2) class 1", "stay", "mean(grade) class 1"])
    assert_allclose(truth, [0.8, 1.6, 1])


def test_the_measures_follow_their_definitions(cube):
    cube = cube.assign(done=cube.done & (cube.replication < 9 + 3 * cube.condition))
    found, pooled = lc.summary(cube), lc.summary(cube, by=[])
    cells, truth = cube.where(cube.done), cube.true_value
    estimate, se = cells.parameter_estimate, cells.parameter_se
    expected = {
        "parameter_empirical_se": estimate.std("replication", ddof=1),
        "parameter_model_se": (se**2).mean("replication") ** 0.5,
        "parameter_estimate_relative_bias": (estimate.mean("replication") - truth)
        / truth.where(truth != 0),
        "parameter_width": (cells.parameter_high - cells.parameter_low).mean("replication"),
        "transition_empirical_se": cells.transition_estimate.std("replication", ddof=1),
        "selected_share": (cells.selected == cells.n_classes).where(cube.done).mean("replication"),
        "test_size": (cells.p_value <= 0.05)
        .where(cells.p_value.notnull())
        .sel(n_classes=3)
        .mean("replication"),
    }
    for name, values in expected.items():
        assert_allclose(found[name], values.transpose(*found[name].dims), rtol=1e-4, atol=1e-9)
    own = {"estimand": "mean(y1) class 2"}  # Its true value is 0.
    power = (
        (abs(estimate / se) > stdtrit(cube.n // 10 - 1, 0.975)).where(cube.done).mean("replication")
    )
    assert_allclose(found.parameter_power.sel(own), power.sel(own))
    variance = (expected["parameter_empirical_se"] ** 2).mean("condition")
    assert_allclose(pooled.parameter_empirical_se, variance**0.5)
    # Morris, White and Crowther's formula, which supposes normal estimates.
    normal = found.parameter_empirical_se / (2 * (found.replications - 1)) ** 0.5
    assert 0.7 < (found.parameter_empirical_se_mcse / normal).mean() < 1.1


def test_an_index_is_added_after_the_run(path, cube, capsys):
    cube = lc.add_index(cube, "mine", "-2*loglik + n_parameters * (log(n) + 1)")
    cube = lc.add_index(cube, "flat", "0 * loglik")
    assert_allclose(cube.criterion.sel(fit_index="mine"), cube.criterion.sel(fit_index="CAIC"))
    assert_array_equal(cube.selected.sel(fit_index="mine"), cube.selected.sel(fit_index="CAIC"))
    assert (lc.summary(cube).underfit.sel(fit_index="flat") == 1).all()
    main(["summary", str(path), "--index", "most = -loglik", "--where", "fit_index=most", "--csv"])
    assert capsys.readouterr().out.count("most") == 2
    with pytest.raises(lc.InputError, match="Did you mean loglik"):
        lc.add_index(cube, "typo", "loglike")


def test_the_report_leads_with_the_effects_and_shows_the_population(path, cube, tmp_path):
    report = lc.cube_report(cube)
    assert "how well stay; odds; difference(grade" in report.sections[0].items[0].text
    population = report.tables["population"].set_index("parameter").filter(like="class")
    assert_allclose(population.loc[["mean(y2)", "transition(2 to class)"]], [[3, 1], [0.3, 0.7]])
    assert "variances" in report.tables["analysis_settings"]["key"].tolist()
    row = report.tables["parameters"].set_index(["n", "estimand"]).loc[600, "odds"]
    own = cube.parameter_estimate.sel(estimand="odds")[1]
    assert_allclose(row[["truth", "empirical_se"]], [np.log(1.5), own.std(ddof=1)])
    for name in "zip", "parameter_loops":
        assert report.plots[name].render()["svg"]


def test_the_command_prints_the_parameters(path, capsys, tmp_path):
    main(["summary", str(path), "--parameters", "--csv"])
    (file := tmp_path / "out.csv").write_text(capsys.readouterr().out)
    table = pd.read_csv(file).set_index(["n", "estimand"])
    assert table.loc[(300, "stay"), "truth"] == pytest.approx(1.6)
    main(["summary", str(path)])
    assert "size" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        ({"distal": ["grades"]}, "Did you mean grade"),
        ({"derived": {"a": "{transition(1 to 3)}"}}, "not known"),
        ({"derived": {"initial(1)": "{initial(2)}"}}, "a parameter already"),
        ({"method": "three-step"}, "needs predictors"),
        ({"rounded": ["y9"]}, "y9"),
    ],
)
def test_an_analysis_that_cannot_be_is_refused_before_the_run(analysis, message):
    with pytest.raises(lc.InputError, match=message):
        load_study(STUDY | {"analysis": STUDY["analysis"] | analysis})


@pytest.mark.parametrize(
    "text", ["a.real", "open('x')", "[a]", "a if a else 1", "a +", "(" * 400 + "a" + ")" * 400, "1"]
)
def test_a_formula_is_only_arithmetic(text):
    with pytest.raises(lc.InputError, match="formula"):
        Formula(text, ["a"])
    assert Formula("-{a b}^2 / sqrt(c) + exp(0)", ["a b", "c"])({"a b": 4, "c": 4}) == -7
