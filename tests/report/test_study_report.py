"""A study's report: its numbers against plain counts, and its layout for odd studies."""

import base64
import os
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from toy_study import TOY, toy

import latentcube as lc
from latentcube.cli.main import main
from latentcube.conditions.design import read_design
from latentcube.pipeline.cube.store import Layout
from latentcube.pipeline.kind import OFFERED, Kind, Variable
from latentcube.pipeline.study import load_study
from latentcube.report.latex import latex_bytes
from latentcube.report.studies.estimates import with_errors
from latentcube.report.studies.populations import branches

HOSTILE = ["=1+1", "<script>alert(1)</script>", "[$\\input{x}_%&\x1b", "long " * 80]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reports")


@pytest.fixture(scope="module")
def cube(client, folder):
    """Some replications raise, some lack a candidate, and the labels are hostile."""
    levels = {name: {"shrink": 1 - 0.2 * place} for place, name in enumerate(HOSTILE)}
    study = toy(name="<b>toy</b>", analysis={"raise_above": 1.5})
    study["factors"] = {"n": [9, 4], "option": levels}
    return lc.run_study(study, folder / "toy.zarr", kind=TOY, client=client)


@pytest.fixture(scope="module")
def saved(cube, folder):
    main(["report", str(folder / "toy.zarr"), "-o", str(folder / "out")])
    return folder / "out"


def filled(study, path, kind=None, **options):
    """Lay out a study's cube, and fill it with random values in place of fits."""
    (layout := Layout(load_study(study, kind=kind, **options))).write(path)
    cube, rng = xr.open_zarr(path).load(), np.random.default_rng(0)
    for name, variable in cube.data_vars.items():
        if "replication" in variable.dims and name not in ("made_by", OFFERED):
            variable.values = rng.integers(
                *(3, 6) if name == "selected" else (0, 2), variable.shape
            )
    for place, offered in layout.offered().items():
        cube[OFFERED][place] = offered
        cube["selected"][place] = cube["selected"][place].where(cube[OFFERED][place], -1)
    zero = 0 * cube["status"]
    return cube.assign(done=zero == 0, status=zero, made_by=zero)


def test_a_partial_cube_gives_the_counted_shares(cube):
    part = cube.load().assign(done=cube.done & (cube.replication < 5 + 2 * cube.condition))
    report = lc.cube_report(part)
    accuracy = report.tables["accuracy"].set_index(["n", "option", "fit_index"])
    bias = report.tables["estimate_bias"].set_index(["n", "option"])
    (view,) = (
        item.view.reset_index("R")
        for section in report.sections
        for item in section.items
        if getattr(item, "view", None) is not None and item.name == "accuracy"
    )
    for place in range(8):
        cell = part.isel(condition=place, replication=slice(5 + 2 * place))
        n, option = cell.n.item(), cell.option.item()
        right = cell.selected.sel(fit_index="tails").values == 2
        expected = right.mean(), right.std() / np.sqrt(right.size), right.size
        assert_allclose(accuracy.loc[n, option, "tails"], expected)
        shown, count = view.loc[(option, "tails"), [f"n = {n}", "R"]]
        numbers = [*map(float, re.findall(r"[\d.]+", shown)), int(count)]
        assert_allclose(numbers[:3], expected, atol=5e-4)
        errors = cell.estimate.values[cell.status != 2]
        mcse = errors.std(ddof=1) / np.sqrt(errors.size)
        assert_allclose(bias.loc[n, option], [errors.mean(), mcse, errors.size])
    assert list(view.columns) == ["R", "n = 4", "n = 9"]
    assert f"{int(part.done.sum())} of 160 replications are done" in str(report)


def test_failures_are_counted_with_their_reasons(cube):
    report = lc.cube_report(cube)
    reasons = report.tables["reasons"].set_index("outcome")
    failed = int((cube["first"].isnull()).sum())
    assert reasons.loc["error", "replications"] == failed > 0
    assert "too large" in reasons.loc["error", "reason"]
    assert reasons.loc["lacked a candidate", "reason"] == "no rival"
    assert f"Caution: {failed} of the replications ended in an error." in str(report)
    assert {"candidate_failed", "replication_failed", "undecided"} <= report.tables.keys()


def test_labels_stay_text_in_every_file(saved):
    page = (saved / "report.html").read_text("utf-8")
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;" in page
    assert set(pd.read_csv(saved / "accuracy.csv").option) == {"'=1+1", *HOSTILE[1:]}
    latex = (saved / "accuracy.tex").read_text("utf-8")
    assert r"{[}\$\textbackslash{}input\{x\}\_\%\& " in latex and "\x1b" not in latex
    text = " ".join(ElementTree.parse(saved / "accuracy.svg").getroot().itertext())
    assert "<script>" in text
    assert (saved / "accuracy.pdf").read_bytes().startswith(b"%PDF")
    assert (saved / "accuracy.png").read_bytes().startswith(b"\x89PNG")


def test_latex_has_a_minus_only_in_numbers():
    latex = latex_bytes(pd.DataFrame({"a": ["-x"], "b": ["-0.1 (0.2) [3]"]}), "5%").decode()
    assert r"-x & $-$0.1 (0.2) {[}3{]} \\" in latex
    assert r"{longtable}{lr}" in latex and r"\caption{5\%}" in latex


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_page_opens_in_chromium(saved, tmp_path):
    # The page forbids scripts, so a copy without that line carries the probe.
    probe = """<script>onload = () => { document.title = ["probe", document.scripts.length,
        [...document.images].filter(each => each.naturalWidth > 0).length,
        document.documentElement.scrollWidth <= innerWidth].join(" ") }</script>"""
    page = (saved / "report.html").read_text("utf-8")
    copy = tmp_path / "probe.html"
    copy.write_text(re.sub("<meta http-equiv.*>", probe, page), "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/u",
    ]
    dom = subprocess.run([*command, copy.as_uri()], capture_output=True, text=True, timeout=120)
    figures = len(list(saved.glob("*.svg")))
    assert figures >= 5 and f"<title>probe 1 {figures} true</title>" in dom.stdout
    assert "<h1>Monte Carlo study: &lt;b&gt;toy&lt;/b&gt;</h1>" in dom.stdout
    assert base64.b64encode((saved / "accuracy.svg").read_bytes()).decode() in dom.stdout


def test_the_command_loses_nothing_and_names_the_cause(saved, folder):
    cube = str(folder / "toy.zarr")
    for arguments, message in (
        ([cube, "-o", str(saved)], "not empty.*--overwrite"),
        ([str(saved), "-o", str(folder / "new")], "is not a cube"),
        ([cube, "-o", str(folder / "new"), "--where", "fit_index=tail"], "tails"),
        ([cube, "-o", str(folder / "new"), "--where", "n=5"], "no level 5"),
        ([cube, "-o", str(folder / "new"), "--formats", "gif"], "format"),
    ):
        with pytest.raises(SystemExit, match=message):
            main(["report", *arguments])
    assert not (folder / "new").exists()


def test_the_figure_holds_the_tables_numbers(cube):
    report = lc.cube_report(cube, where={"option": HOSTILE[:2], "fit_index": "coin"})
    table, panels = report.tables["accuracy"], report.plots["accuracy"].figure().axes
    assert len(panels) == 2 and set(table.fit_index) == {"coin"}
    for option, axes in zip(HOSTILE, panels, strict=False):
        own = table[table.option == option]
        whiskers, line = (each.get_ydata() for each in axes.lines[:2])
        assert list(own.n) == [4, 9]
        assert_allclose(line, own.accuracy)
        assert_allclose(whiskers[1::3], own.accuracy + own.accuracy_mcse)


def test_the_guideline_drops_only_what_is_shown_to_be_worse(tmp_path):
    indices = ["close", "best", "worse", "poor"]
    kind = replace(TOY, labels=lambda *_: {"fit_index": indices, "quantile": [50]})
    cube = filled(toy(replications=200, factors={"n": [4, 9, 16]}), tmp_path / "c", kind)
    right = xr.DataArray([[194, 200, 170, 99], [7, 10, 4, 4], [99, 99, 0, 0]])
    right = right.rename(dim_0="condition", dim_1="fit_index")
    cube["selected"] = xr.where(cube.replication < right, 2, 1).transpose(*cube.selected.dims)
    cube["done"] = cube.done & ((cube.n != 9) | (cube.replication < 10))
    table = lc.cube_report(cube).tables["guideline"]
    assert list(table["indices to weigh"]) == ["best, close", "best, close", ""]
    assert list(table.accuracy) == [1, 1, 0.495]


def test_a_study_without_factors_or_a_choice(tmp_path):
    variables = {
        "accuracy": Variable("One", mean=True),
        "Accuracy": Variable("Many", ("item",), truth="true"),
        "true": Variable("Truth", per_condition=True),
        "never": Variable("Never", ("item",), mean=True),
    }
    options = {"labels": lambda *_: {"item": range(20)}, "truth": lambda *_: {"true": 1.0}}
    kind = Kind("lta", TOY.generate, TOY.analyse, variables, **options)
    cube = filled({"replications": 1}, tmp_path / "c", kind)
    cube["never"] = cube["never"].where(False)
    report = lc.cube_report(cube)
    assert list(report.tables) == ["Accuracy", "Accuracy_bias", "Accuracy_rmse", "accuracy_"]
    assert_allclose(report.tables["Accuracy_bias"]["Accuracy_bias"], cube["Accuracy"][0, 0] - 1)
    assert "(n/a)" in report.save(tmp_path / "out", formats=()).read_text("utf-8")
    with pytest.raises(ValueError, match="No replication is done"):
        lc.cube_report(cube.assign(done=~cube.done))


def test_a_factor_with_many_levels_stays_in_the_rows(tmp_path):
    cube = filled(toy(factors={"n": range(2, 60)}, replications=2), tmp_path / "c", TOY)
    report = lc.cube_report(cube.assign(accuracy=cube["first"].assign_attrs(summary="mean")))
    assert len(report.tables["guideline"]) == len(report.tables["own_accuracy"]) == 58
    assert list(report.plots["accuracy"].figure().axes[0].lines[1].get_xdata()) == [*range(2, 60)]


def test_listed_conditions_share_an_axis_and_optima_are_counted(tmp_path):
    study = read_design("lta-robustness").model_dump()
    study["conditions"] = [{"n": 200, "attrition": 0.1}, {"n": 1000, "attrition": 0.0}]
    cube = filled(study, tmp_path / "c", replications=4)
    cube["starts_at_best"] = cube.starts_at_best + 1
    cube["starts_at_best"][:, 0] = -1
    cube["n_classes"] = cube.n_classes - 1
    starts = cube.starts_at_best[:, 1:].drop_sel(n_classes=1)  # One class needs one start.
    report = lc.cube_report(cube)
    panels = report.plots["accuracy"].figure().axes
    assert len(panels) == 7
    assert [each.get_text() for each in panels[-1].get_xticklabels()] == ["200\n0.1", "1000\n0"]
    assert len(report.plots["profiles"].figure().axes) == 5
    assert {"penalties", "transitions", "calibration", "choices"} <= report.plots.keys()
    first = cube.isel(condition=0)
    squares = (first.mean_estimate - first.true_mean) ** 2
    overall = report.tables["overall_mean_rmse"].overall_mean_rmse[0]
    assert overall == pytest.approx(np.sqrt(np.nanmean(squares)))
    coverage = report.tables["overall_coverage"].overall_coverage[0]
    assert coverage == pytest.approx(first.mean_coverage.values.mean())
    table, lone = report.tables["unreplicated"], int((starts == 1).sum())
    assert (table.unreplicated * table.replications).sum() == pytest.approx(lone)
    assert f"In {lone} of {starts.size} fits" in str(report)


def test_trees_stand_beside_mixtures_on_the_data_sets_that_both_have(tmp_path):
    where = {"n": [1000, 2000], "effect_size": [0.4], "ordinal_test": ["wdm"]}
    trees = filled("trees", tmp_path / "t", replications=12, where=where)
    study = read_design("gmm").model_dump()
    study["factors"] = {"n": [5000, 2000], "effect_size": [0.4], "tests": [[], ["BLRT"]]}
    gmm = filled(study, tmp_path / "g", replications=9)
    gmm["done"][:, 0] = False
    report = lc.cube_report(trees, beside=gmm)

    ours = trees.selected.sel(condition=(trees.n == 2000) & (trees.min_size == 250))[0, 1:9] == 4
    theirs = gmm.selected.sel(condition=(gmm.n == 2000) & (gmm.tests == "[]"))[0, 1:9] == 4
    paired = (1 * ours - 1 * theirs).sel(fit_index="BIC").values
    table = report.tables["beside_accuracy_difference"].set_index(["min_size", "tests (gmm)"])
    assert set(table.n) == {2000} and {"none", "BLRT"}.isdisjoint(table.fit_index)
    row = table[table.fit_index == "BIC"].loc[250, "[]"]
    assert_allclose(row[-3:].astype(float), [paired.mean(), paired.std(ddof=1) / 8**0.5, 8])
    both = report.tables["beside_accuracy"]
    blrt = both[both.fit_index == "BLRT"]  # only where it ran
    assert {*blrt["compared study"], *blrt["tests (gmm)"]} == {"gmm", '["BLRT"]'}
    for name in "true_tree", "trajectories", "beside_accuracy":
        assert report.plots[name].figure().axes
    with pytest.raises(ValueError, match="seed"):
        lc.cube_report(trees, beside=gmm.assign_attrs(seed=2))
    with pytest.raises(ValueError, match="no data set in common"):
        lc.cube_report(trees, beside=gmm, where={"n": 1000})


def test_the_true_tree_starts_at_the_covariate_that_every_subgroup_names():
    rules = {0: {"b": "b1", "a": "a1"}, 1: {"a": "a2"}, 2: {"b": "b2", "a": "a1"}}
    assert branches(rules) == {0: ("a1", "b1"), 2: ("a1", "b2"), 1: ("a2",)}


def test_a_table_has_one_number_of_decimals_unless_that_would_hide_a_value():
    errors = [0.0099] * 20 + [0.0, 2e-5]
    frame = pd.DataFrame({"bias": [0.0033] * 20 + [-0.0, 3e-4], "bias_mcse": errors})
    assert with_errors(frame, "bias")[-3:] == [
        "0.003 (0.010)",
        "0.000 (0.000)",
        "0.00030 (2.0e-05)",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_wide_tables_fit_a_manuscripts_page(tmp_path):
    stubs = ["effect_size", "ordinal_test", "min_size", "fit_index", "subgroup", "R"]
    index = pd.MultiIndex.from_tuples([("0.2", "maxlm", "250", "BIC+LMR", "1", "100")], names=stubs)
    heads = [f"n = {n}000, entropy = 0.73, attrition = 0.1" for n in range(1, 8)]
    tables = [
        latex_bytes(pd.DataFrame(cell, index, heads), "A caption.").decode()
        for cell in ("-0.1234 (0.0123) [37]", "BIC, aBIC, AIC3, CAIC: 1.000\xa0(0.000)")
    ]
    assert all(table.count(f"n = {n}000,") == 2 for table in tables for n in range(1, 8))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[12pt]{article}\usepackage{booktabs,longtable}\textwidth=6.5in"
        rf"\begin{{document}}{''.join(tables)}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log


def test_a_pooled_figure_weighs_conditions_equally_and_says_what_it_lacks(tmp_path):
    factors = {"n": [4, 9], "shrink": [0.1 * k for k in range(13)]}
    cube = filled(toy(factors=factors, replications=4), tmp_path / "c", TOY)
    cube["selected"][:] = (2 + (cube.shrink > 0)).values[:, None, None]
    cube["done"] = cube.done & ((cube.shrink == 0) | (cube.replication < 2))
    plot = lc.cube_report(cube, where={"fit_index": "coin"}).plots["accuracy"]
    assert_allclose(plot.figure().axes[0].lines[1].get_ydata(), 1 / 13)
    assert "Pooled over shrink" in plot.caption and "Caution" not in plot.caption
    cube["done"][0] = False
    assert "some points lack conditions" in lc.cube_report(cube).plots["accuracy"].caption
