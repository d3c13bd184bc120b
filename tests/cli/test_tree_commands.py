import numpy as np
import pandas as pd
import pytest
from curves import outcomes
from numpy.testing import assert_allclose

import latentcube as lc
from latentcube.cli.main import main

WAVES = ["y1", "y2", "y3", "y4"]
DATA = ["data.csv", "--id", "id", "--waves", ",".join(WAVES), "--residuals", "equal"]
ODD = "=cost in $ <b>"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, n = np.random.default_rng(0), 600
    table = pd.DataFrame({ODD: rng.integers(0, 6, n), "town": rng.choice(["a", "b"], n)})
    table = table.assign(
        dose=rng.integers(0, 3, n), w=rng.uniform(1, 2, n), school=np.arange(n) % 50
    )
    table[WAVES] = outcomes(
        (2.0 * ((table[ODD] > 2) ^ (table.town == "a")) + table.dose).to_numpy()
    )
    table.index = pd.Index([f"pupil{i:03}" for i in range(n)], name="id")
    table.to_csv("data.csv")
    return table


def test_a_forest_is_the_one_that_python_grows(table, tmp_path, capsys):
    options = ["--weights", "w", "--cluster", "school", "--n-trees", "40", "--seed", "3"]
    output = ["-o", "out", "--formats", "svg"]
    main(["fit", "forest", *DATA, "--covariates", f"{ODD},town,dose", *options, *output])

    survey = {"weights": table.w, "cluster": table.school}
    forest = lc.fit_forest(
        table[WAVES], table[[ODD, "town", "dose"]], residuals="equal", n_trees=40, seed=3, **survey
    )
    (saved,) = tmp_path.rglob("importance.csv")
    assert_allclose(pd.read_csv(saved)["importance"], forest.ranking["importance"], rtol=1e-5)
    assert "63.2% of the clusters" in " ".join(capsys.readouterr().out.split())
    assert {"importance", "dependence", "predictions"} <= {f.stem for f in tmp_path.rglob("*.svg")}
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "pupil007" not in page and ODD not in page


def test_a_forest_takes_personal_times(table, tmp_path):
    long = table.reset_index().melt(["id", "dose"], WAVES, "wave", "y")
    long["wave"] = long["wave"].str[1].astype(int)
    long["age"] = long["wave"] + np.random.default_rng(0).uniform(10, 10.5, len(long))
    long.to_csv("long.csv", index=False)
    data = "long.csv --id id --wave wave --outcome y --varying age --times age --covariates dose"
    main(f"fit forest {data} --n-trees 20 -o out --formats svg".split())
    assert "of each person" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert pd.read_csv(*tmp_path.rglob("persons.csv")).notna().all(axis=None)


def test_a_tree_looks_ahead_and_does_not_split_on_the_curves_covariate(table, tmp_path, capsys):
    columns = ["--covariates", f"{ODD},town", "--factors-on", "dose", "--unordered", "dose"]
    options = [
        "--look-ahead",
        "--prune",
        "BIC",
        "--resamples",
        "5",
        "-o",
        "out",
        "--formats",
        "svg",
    ]
    main(["fit", "tree", *DATA, *columns, *options])

    text = " ".join(capsys.readouterr().out.split())
    assert "4 leaves" in text and "for its interaction with" in text and "5 subsamples" in text
    tests, splits = (pd.read_csv(*tmp_path.rglob(f"{name}.csv")) for name in ("tests", "stability"))
    assert tests["covariate"].nunique() == 2 and (splits["recurs"] == 1).all()
