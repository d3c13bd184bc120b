"""A fit's report in a journal's form: Word, LaTeX, the figures, the page and the terminal."""

import re
import shutil
import subprocess

import docx
import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xarray as xr
from mixtures import draw_gmm, draw_lta
from numpy.testing import assert_allclose

import latentcube as lc
from latentcube.report.page import Table

QUICK = {"starts": 20, "finals": 5, "threads": 1}
LABEL = "50% of $a_b$ & <b>\\input{x}\x07"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    y = 1e6 * draw_lta(300, waves=3, gap=2.5)  # Such units make the table of fit a wide one.
    y[:60, 2] = np.nan
    y = xr.DataArray(y, {"indicator": ["a", "b"]}, ("person", "wave", "indicator"))
    tests = ["lmr", "bootstrap", "invariance"]
    comparison = lc.compare(y, [1, 2], tests=tests, draws=19, **QUICK)
    report = lc.results(comparison, classes=2, labels={"a": LABEL})
    report.plots["profiles"].figure().axes[0].set_ylabel("My own label")
    folder = report.save(tmp_path_factory.mktemp("paper") / "out").parent
    return comparison.fits[2], report, folder


def test_word_has_the_methods_and_the_rounded_tables(saved):
    fit, report, folder = saved
    document = docx.Document(folder / "report.docx")
    text = "\n".join(each.text for each in document.paragraphs)
    assert "20 random starts" in text and f"latentcube {lc.__version__}" in text
    rows = [[cell.text for cell in row.cells] for table in document.tables for row in table.rows]
    means = [f"{each:.3f}".replace("-", "\N{MINUS SIGN}") for each in fit.means.values[:, 0]]
    assert [LABEL.replace("\x07", " "), *means] in rows
    assert ["1", "1", *(f"{p:.3f}"[1:] for p in fit.transitions.values[0, 0])] in rows
    assert len(document.inline_shapes) == len(report.plots)
    assert len(document.tables) == len(list(folder.glob("*.tex")))
    assert report.tables["means"].index.get_level_values(0).tolist() == ["a", "b"]


def test_a_restyled_figure_is_saved_and_its_bars_are_the_intervals(saved):
    fit, report, folder = saved
    assert "My own label" in (folder / "profiles.svg").read_text("utf-8")
    bars = report.plots["profiles"].figure().axes[0].collections[1].get_segments()
    assert_allclose(bars[0][:, 1], fit.intervals().loc["mean(a) class 2"])


def test_the_terminal_leads_with_the_answer_and_is_brief(saved):
    lines = repr(saved[1]).splitlines()
    assert lines[5].startswith("The data suggest 2 classes")
    assert len(lines) < 100
    assert saved[1].tables["tests"][["statistic", "df", "p"]].notna().all(axis=None)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_tables_compile_and_fit_the_page(saved):
    folder = saved[2]
    inputs = "".join(f"\\input{{{path.name}}}" for path in folder.glob("*.tex"))
    head = (
        r"\documentclass{article}\usepackage[margin=1in]{geometry}\usepackage{booktabs,longtable}"
    )
    (folder / "all.ltx").write_text(rf"{head}\begin{{document}}{inputs}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.ltx"]
    for _ in range(2):  # longtable learns its columns' widths in the first run.
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull \\hbox" not in done.stdout, done.stdout[-2000:]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_no_table_needs_a_sideways_scroll_at_1100_pixels(saved, tmp_path):
    page = re.sub("<meta http-equiv.*?>", "", (saved[2] / "report.html").read_text("utf-8"))
    probe = """<script>document.title = "wide:" + [...document.querySelectorAll("figure")]
        .filter(each => each.scrollWidth > each.clientWidth).length</script>"""
    (tmp_path / "page.html").write_text(page + probe, "utf-8")
    flags = f"--headless --no-sandbox --window-size=1100,800 --user-data-dir={tmp_path} --dump-dom"
    command = ["chromium", *flags.split(), (tmp_path / "page.html").as_uri()]
    assert "<title>wide:0<" in subprocess.run(command, capture_output=True, text=True).stdout


def test_a_trajectorys_band_and_observed_means():
    y = draw_gmm(200)
    fit = lc.fit_gmm(y, 2, **QUICK)
    report = lc.results(fit)
    band = report.plots["trajectories"].figure().axes[0].collections[0].get_paths()[0].vertices
    at_start = band[band[:, 0] == 0, 1]
    interval = fit.intervals().loc["mean(intercept) class 1"]
    assert_allclose([at_start.min(), at_start.max()], interval, rtol=1e-4, atol=1e-4)
    seen = ~np.isnan(y[:, 0])
    mean = np.average(y[seen, 0], weights=fit.posterior.values[seen, 1])
    assert report.tables["class_means"].loc[("observed", 0), "class 2"] == pytest.approx(mean)


@pytest.mark.parametrize(
    ("classes", "options", "names"),
    [
        (2, {"groups": "sex", "group_invariant": False, "weights": "w"}, ["initial"]),
        (2, {"stayers": True, "transitions": "stationary"}, ["chains", "initial"]),
        (
            2,
            {"order": 2, "transitions_on": "x", "initial_on": "x"},
            ["second_order", "class_effects"],
        ),
        (2, {"random_intercept": True, "frequencies": "count"}, ["loadings"]),
        ([2, 3, 2], {}, []),
    ],
)
def test_every_kind_of_transition_model_has_its_tables_and_figures(classes, options, names):
    rng = np.random.default_rng(0)
    columns = {"sex": np.arange(200) % 2, "x": rng.normal(size=200), "w": rng.uniform(1, 3, 200)}
    coords = {name: ("person", each) for name, each in (columns | {"count": [1, 2] * 100}).items()}
    values = draw_lta(200, waves=3, gap=3) + rng.normal(size=(200, 1, 1))
    y = xr.DataArray(values, coords | {"person": range(200)}, ("person", "wave", "indicator"))
    fit = lc.fit_lta(y, classes, **options, **QUICK)
    report = lc.results(fit, y)
    assert set(names) <= set(report.tables) and "Transition probabilities" in repr(report)
    assert_allclose(report.tables["transitions"].sum(axis=1, min_count=1).dropna(), 1)
    assert_allclose(report.tables["patterns"]["share"].sum(), 1)
    assert_allclose(report.tables["classification"]["share"], fit.shares.values[fit.shares > 1e-12])
    assert len(report.tables["persons"]) == 600
    drawn = [
        [line.get_ydata() for line in axes.lines] for axes in report.plots["profiles"].figure().axes
    ]
    assert_allclose(np.reshape(drawn, fit.means.shape), fit.means)
    assert report.plots["transitions"].figure().axes


def test_classes_keep_names_that_a_column_could_have_and_answers_show_their_labels(tmp_path):
    y = draw_lta(120, waves=1, gap=3)[:, 0]
    table = pd.DataFrame({"a": y[:, 0], "q": np.digitize(y[:, 1], [0, 2]) + 1.0})
    words = {"q": {1: "never", 2: "at times", 3: "often"}}
    pyreadstat.write_sav(
        table, tmp_path / "d.sav", column_labels={"q": "Reads"}, variable_value_labels=words
    )
    y = lc.read_panel(tmp_path / "d.sav", indicators=["a", "q"])
    fit = lc.fit_lta(y, 2, categorical="q", **QUICK).relabel(["low", "share"])
    report = lc.results(fit)
    tables = {each.name: each.printed(report.labels) for each in report._all(Table)}
    assert tables["means"].iloc[0].to_dict() == {
        k: f"{float(fit.means.sel({'class': k})[0]):.3f}" for k in ("low", "share")
    }
    assert tables["probabilities"].index.tolist() == [
        ("Reads", "never"),
        ("", "at times"),
        ("", "often"),
    ]
    key = report.plots["probabilities"].figure().subfigs[0].legends[0]
    assert [text.get_text() for text in key.texts] == ["never", "at times", "often"]
