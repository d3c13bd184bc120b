"""Stored fits come back whole, only on their own data, and from every earlier format."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import latentcube as lc

QUICK = {"starts": 20, "finals": 5, "threads": 1}
PINNED = Path(__file__).parents[1] / "reference" / "fits-format-1"


def read(indicators, change=lambda table: table):
    table = change(pd.read_csv(PINNED / "data.csv"))
    columns = ["x", "sex", "school", "w"]
    return lc.read_panel(table, id="id", wave="wave", indicators=indicators, covariates=columns)


@pytest.mark.parametrize(
    ("model", "indicators", "classes", "options"),
    [
        ("lta", ["a", "likert", "word"], 2, {}),
        ("lta", ["a", "likert"], 2, {"covariances": True}),
        ("lta", ["a", "b"], [2, 3, 2, 2], {}),
        ("lta", ["a", "b"], 2, {"groups": "sex", "transitions_on": ["x"], "weights": "w"}),
        ("lta", ["a", "b"], 2, {"random_intercept": True, "fixed": {"mean(a) class 1": 0}}),
        ("gmm", ["y"], 2, {"times": [0, 1, 3, 4], "classes_on": ["x"]}),
        ("gmm", ["likert"], 2, {"factor_covariance": "class"}),
    ],
)
def test_a_fit_comes_back(tmp_path, model, indicators, classes, options):
    y, estimator = read(indicators), getattr(lc, f"fit_{model}")
    fit = estimator(y, classes, **options, **QUICK)
    if classes == 2 and "fixed" not in options:
        fit = fit.relabel({2: "high", 1: "low"})
    lc.save_fits(fit, tmp_path / "fits.json")
    again = lc.load_fits(
        tmp_path / "fits.json", y, **{"weights": "w"} if "weights" in options else {}
    )
    assert_allclose(again.posterior, fit.posterior, atol=1e-8)
    pd.testing.assert_frame_equal(again.estimates, fit.estimates, rtol=1e-3, atol=1e-6)
    assert (again.flags, again.remarks) == (fit.flags, fit.remarks)
    assert "pupil" not in (tmp_path / "fits.json").read_text()


def test_a_comparison_comes_back_with_its_tests_and_failures(tmp_path):
    y = read(["word"])[:, :2]
    tests = ["lmr", "bootstrap", "invariance"]
    comparison = lc.compare(y, [1, 2, 9], tests=tests, draws=19, **QUICK)
    assert 9 not in comparison.fits
    lc.save_fits(comparison, tmp_path / "fits.json")
    again = lc.load_fits(tmp_path / "fits.json", y)
    pd.testing.assert_frame_equal(again.table, comparison.table)
    assert_allclose(again.tests["bootstrap"][2].null, comparison.tests["bootstrap"][2].null)
    free = again.tests["invariance"][1].larger
    assert free.loglik == comparison.tests["invariance"][1].larger.loglik > again.fits[1].loglik


def test_other_data_options_and_files_are_refused(tmp_path):
    file, y = tmp_path / "fits.json", read(["a", "b"])
    fit = lc.fit_lta(y, 2, initial_on="x", cluster="school", **QUICK)
    lc.save_fits(fit, file)
    for message, data, columns in [
        ("not the data.*with clusters", y, {}),
        ("not the data", y[1:], {"cluster": "school"}),
        ("other covariates", read(["a", "b"], lambda t: t.assign(x=-t.x)), {"cluster": "school"}),
        ("leave out variances", y, {"cluster": "school", "variances": "equal"}),
    ]:
        with pytest.raises(lc.InputError, match=message):
            lc.load_fits(file, data, **columns)
    with pytest.raises(lc.InputError, match="exists"):
        lc.save_fits(fit, file)
    content = json.loads(file.read_text())
    for message, text in [
        ("later latentcube", json.dumps(content | {"version": 2})),
        ("damaged", file.read_text()[:-50]),
        ("damaged", json.dumps(content | {"analyses": [{"options": {}}]})),
    ]:
        file.write_text(text)
        with pytest.raises(lc.InputError, match=message):
            lc.load_fits(file, y)


def test_values_that_were_passed_stay_out_of_the_file(tmp_path):
    y = read(["a", "b"])
    groups = pd.Series(np.arange(len(y)) % 2, y.get_index("person"))
    lc.save_fits(lc.fit_lta(y, 2, groups=groups, **QUICK), tmp_path / "fits.json")
    with pytest.raises(lc.InputError, match="pass groups again"):
        lc.load_fits(tmp_path / "fits.json", y)
    assert lc.load_fits(tmp_path / "fits.json", y, groups=groups).initial.dims == ("group", "class")


@pytest.mark.parametrize(("name", "indicators"), [("lta", ["a", "likert", "word"]), ("gmm", ["y"])])
def test_format_1_still_opens(name, indicators):
    """Never write these files again: users have such files. A new format gets a new folder."""
    stored = json.loads((PINNED / f"{name}.json").read_text())["analyses"][0]
    comparison = lc.load_fits(PINNED / f"{name}.json", read(indicators))
    expected = stored["fits"][1]["parameters"]
    assert_allclose(
        comparison.fits[2].estimates["estimate"][[*expected]], [*expected.values()], atol=1e-7
    )
    assert comparison.table["p_lmr"][2] == stored["comparison"]["tests"]["lmr"]["2"]["p_lmr"]
