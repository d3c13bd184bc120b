"""Plans: the population is the fit's, and the answer is read off the cube correctly."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from mixtures import draw_likert
from numpy.testing import assert_allclose
from scipy import stats

import latentcube as lc
from latentcube.cli.main import main
from latentcube.conditions.populations.base import count_patterns
from latentcube.pipeline.planning.plan import plan_study
from latentcube.pipeline.study import load_study

SEARCH = {"starts": 12, "finals": 3}
LARGE = 20_000
POPULATION = """kind = "lta"
[population]
n = 100
means = [[0, 0], [3, 3]]
initial = [0.5, 0.5]
"""


def panel(n=300):
    """Two classes; the first indicator is categorical, and the others covary and drift."""
    rng = np.random.default_rng(0)
    classes = (rng.random((n, 3)) < [0.4, 0.2, 0.3]).cumsum(axis=1) % 2
    shared = rng.normal(size=(n, 3, 1)) * (classes[..., None] + 0.3)
    y = rng.normal(size=(n, 3, 3)) + shared * [0, 1, -1] + 5 * classes[..., None]
    y += np.arange(3)[:, None] * 0.4
    y[..., 0] = 1 + rng.binomial(2, 0.25 + 0.5 * classes)
    y[rng.random(y.shape) < [0.2, 0.05, 0]] = np.nan
    y[: n // 5, 2] = np.nan
    return y


def curves(n=400):
    """Two classes, in which the slope's variance is in effect negative."""
    rng = np.random.default_rng(0)
    second, times = rng.random((n, 1)) < 0.35, np.array([0, 1, 2, 4])
    spread = np.eye(4) + 1 - 0.04 * np.outer(times, times)
    y = rng.multivariate_normal(np.zeros(4), spread, n) * (1 - 0.3 * second) + second * (6 + times)
    y[:, 1:][rng.random((n, 3)) < 0.1] = np.nan
    return y, times


def large_draw(fit):
    """Draw from the plan's population, after the trip through JSON that a cube gives it."""
    design = json.loads(json.dumps(plan_study(fit, n=LARGE)))
    own, large = load_study(design).conditions
    rng = np.random.default_rng(1)
    return large.population.draw(rng)[0], large.analysis, own.population.draw(rng)[0]


def assert_same_parameters(again, fit):
    gap = again.estimates["estimate"].to_numpy() - fit.estimates["estimate"].to_numpy()
    assert again.n_parameters == fit.n_parameters
    assert (abs(gap) <= 4.5 * again.estimates["se"].fillna(1e-3)).all()


@pytest.mark.parametrize(
    "options", [{}, {"covariances": True}, None], ids=["exact", "blurred", "gmm"]
)
def test_a_plan_from_tied_scores_draws_on_their_scale(options):
    y = draw_likert(600, centres=(2.5, 4.6), items=2)
    y[..., 3] = (y[..., 3] + np.random.default_rng(0).normal(0, 0.3, (600, 3))).clip(max=5)
    if options is None:
        fit = lc.fit_gmm(y := y[..., 0], 1)
    else:
        fit = lc.fit_lta(y, 2, **options, **SEARCH)
    drawn = large_draw(fit)[0].reshape(-1, *y.shape[1:])
    assert set(np.unique(drawn[..., 0])) == set(np.unique(y[..., 0])) and drawn.max() == 5
    assert_allclose(drawn.mean(axis=(0, 1)), y.mean(axis=(0, 1)), atol=0.15)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"covariances": True},
        {"covariances": True, "invariant": False},
        {"covariances": True, "variances": "wave", "transitions": "stationary"},
        {"variances": "equal", "invariant": False},
    ],
)
def test_a_large_draw_gives_an_lta_back(options):
    fit = lc.fit_lta(panel(), 2, categorical=[0], **options, **SEARCH)
    y, analysis, own = large_draw(fit)
    assert options.items() <= analysis.model_dump().items()
    assert count_patterns(np.roll(own, 1, axis=2)) == count_patterns(panel())
    again = lc.fit_lta(np.roll(y, 1, axis=2), 2, categorical=[0], **options, **SEARCH)
    assert_same_parameters(again, fit)


def test_a_large_draw_gives_a_latent_class_analysis_back():
    rng = np.random.default_rng(0)
    y = rng.binomial(1, rng.choice([0.2, 0.8], (300, 1)), (300, 5))
    fit = lc.fit_lta(y, 2, categorical=True, **SEARCH)
    assert_same_parameters(lc.fit_lta(large_draw(fit)[0], 2, categorical=True, **SEARCH), fit)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"factor_covariance": "class", "class_residuals": True},
        {"factor_covariance": "none", "residuals": "equal", "degree": 2},
    ],
)
def test_a_large_draw_gives_a_growth_mixture_back(options):
    data, times = curves()
    fit = lc.fit_gmm(data, 2, times, **options, **SEARCH)
    assert bool(fit.improper) == (options.get("factor_covariance") != "none")
    y, analysis, own = large_draw(fit)
    assert options.items() <= analysis.model_dump().items()
    assert count_patterns(own[..., None]) == count_patterns(data[..., None])
    assert_same_parameters(lc.fit_gmm(y, 2, times, **options, **SEARCH), fit)

    study = load_study(plan_study(fit, n=400, **SEARCH))
    (condition,), rng = study.conditions, np.random.default_rng(0)
    population = condition.population
    result = study.kind.analyse(population.sample(rng), population, condition.analysis, rng)
    assert result["selected"][1] >= 2
    assert_allclose(study.truths[0]["true_parameter"], fit.curves)


def test_the_answer_is_read_off_the_cube():
    right = {"rises": [50, 82, 100], "falls": [95, 60, 85], "never": [0, 10, 79]}
    selected = np.where(np.arange(100)[:, None] < np.transpose([*right.values()])[:, None], 3, 2)
    cells = ("condition", "replication")
    cube = xr.Dataset(
        {
            "selected": ((*cells, "fit_index"), selected),
            "done": (cells, np.ones((3, 100), bool)),
            "status": (cells, np.tile(np.arange(100) < 7, (3, 1)).astype(int)),
            "true_classes": ("condition", [3, 3, 3]),
        },
        {"n": ("condition", [100, 200, 400]), "fit_index": list(right)},
        {"study": '{"kind": "lta"}'},
    )
    answer = lc.plan(cube.isel(condition=[2, 0, 1]))
    assert answer.needed.fillna(0).to_numpy().tolist() == [[200, 400, 0], [100, 100, 200], [0] * 3]
    row = answer.table.loc["rises", 200]
    assert_allclose([stats.binom.sf(81, 100, row.low), stats.binom.cdf(82, 100, row.high)], 0.025)
    assert answer.table.loc[("rises", 400), "low"] == pytest.approx(0.025**0.01)
    for words in (
        "not reached",
        "falls is under 0.8 again at N = 200",
        "7.0% at N = 100",
        "only if",
    ):
        assert words in str(answer)


def test_a_population_file_gets_sizes_and_candidates(tmp_path):
    (path := tmp_path / "mine.toml").write_text(POPULATION)
    conditions = load_study(plan_study(path)).conditions
    assert [each.population.n for each in conditions] == [25, 50, 100, 200, 400]
    assert conditions[0].analysis.classes == [1, 2, 3]
    with pytest.raises(ValueError, match="and a larger one"):
        plan_study(path, classes=range(1, 3))
    with pytest.raises(ValueError, match="between 0 and 1"):
        lc.plan(path, tmp_path / "plan.zarr", accuracy=80)


def test_the_command_plans_from_a_data_file_and_a_rival_joins(tmp_path, capsys):
    y, cube = panel(120)[:, 0, 1:], str(tmp_path / "plan.zarr")
    pd.DataFrame(y, columns=["a", "b"]).to_csv(file := tmp_path / "data.csv", index=False)
    options = "--indicators a,b --covariances --n 60 --replications 4 --starts 12 --finals 3"
    for assumed in "21":
        arguments = [*options.split(), "--assume", assumed, "--workers", "1", "-o", cube]
        main(["plan", "lta", str(file), *arguments])
    assert "If the truth is 2 classes" in capsys.readouterr().out
    table = lc.plan(cube).table.xs("BIC", level="fit_index")
    assert table.index.tolist() == [(f"{k}_classes", n) for k in (1, 2) for n in (60, 120)]
    assert table["true_classes"].tolist() == [1, 1, 2, 2]
    assert (table["accuracy"] >= 0.5).all()
    assert len(lc.cube_report(cube).tables["needed"]) == 12
    with pytest.raises(SystemExit, match="No part of the model names 'b'"):
        main(["plan", "lta", str(file), "--indicators", "a", "--covariates", "b"])


def test_a_fit_that_differs_in_its_last_digits_resumes_the_plan(tmp_path, client):
    y, path = panel(120), tmp_path / "plan.zarr"
    fit = lc.fit_lta(y, 2, categorical=[0], **SEARCH)
    options = {"where": {"n": 120}, "client": client, **SEARCH}
    lc.plan(fit, path, replications=1, **options)
    stream = int(xr.open_zarr(path).stream[0])
    again = lc.plan(replace(fit, theta=fit.theta * (1 + 1e-7)), path, replications=2, **options)
    assert set(again.table.replications) == {2} and int(xr.open_zarr(path).stream[0]) == stream
    with pytest.raises(ValueError, match="different study"):
        lc.plan(lc.fit_lta(y * [1, 1, 1.01], 2, categorical=[0], **SEARCH), path, **options)
