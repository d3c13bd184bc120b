"""The richer growth models from the command line give what Python gives."""

import shlex

import pandas as pd
import pytest
from growths import FEW, draw
from matplotlib.text import Text
from numpy.testing import assert_allclose

import latentcube as lc
from latentcube.cli.main import main

READ = "long.csv --id person --wave wave --outcome score --varying age --times age --covariates x"


@pytest.fixture
def y(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = draw(150, classes=2)
    y.rename("score").to_dataframe().dropna().to_csv("long.csv")
    return y


def test_a_curve_has_its_figures_and_its_proper_solution(y, tmp_path):
    main(shlex.split(f"fit growth {READ} --knots 2 --factors-on x --weights w -o out"))
    fit = lc.fit_growth(y, "age", knots=[2], factors_on="x", weights="w")
    for name, own in ("estimates", fit), ("proper_estimates", fit.best_proper):
        assert_allclose(pd.read_csv(f"out/{name}.csv").estimate, own.estimates.estimate, atol=1e-5)
    assert "pieces" in pd.read_csv("out/shapes.csv")["degree"].tolist()
    assert (tmp_path / "out" / "curves_by_covariate.png").exists()


def test_a_proper_mixture_on_the_boundary_is_stored_as_it_is(y):
    flags = "--degree 2 --factors-on x --solution proper --classes 2 --starts 12 --finals 4"
    main(shlex.split(f"fit gmm {READ} {flags} -o out"))
    fit = lc.fit_gmm(y, 2, "age", 2, factors_on="x", solution="proper", **FEW)
    assert fit.bounded
    assert_allclose(pd.read_csv("out/estimates.csv").estimate, fit.estimates.estimate, atol=1e-3)
    lc.save_fits(fit, "fit.json")
    again = lc.load_fits("fit.json", y, times="age")
    assert again.bounded and not again.improper
    assert_allclose(again.estimates.se, fit.estimates.se, rtol=1e-4)


def test_every_figure_of_curves_names_the_outcome_by_its_label(y):
    named, x = {"score": "Reading", "x": "Income"}, y["x"].to_pandas().to_frame("x")
    y = y.expand_dims(indicator=["score"])
    for result in (
        lc.fit_growth(y, "age", factors_on="x"),
        lc.fit_gmm(y, 2, "age", factors_on="x", **FEW),
        lc.fit_forest(y, x, "age", n_trees=5, threads=1),
    ):
        plots = lc.results(result, y, labels=named).plots
        for name in plots.keys() - {"correlations", "importance", "dependence"}:
            texts = [each.get_text() for each in plots[name].figure().findobj(Text)]
            assert "Reading" in texts and ("Income" in texts) == (name == "curves_by_covariate")
