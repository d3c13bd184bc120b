import base64
import csv
import json
import pickle
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latentcube as lc
from latentcube.cli.main import main
from latentcube.report.files import write_folder

ROOT = Path(__file__).parents[2]
NAMES = ["<script>alert(1)</script>", "=1+1", "$a_b$ é"]
QUICK = "--starts 20 --finals 5"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        main(shlex.split(line))
        return " ".join(capsys.readouterr().out.split())

    return run


@pytest.fixture
def long(tmp_path):
    """Two classes over three waves. The first person has no values, and the second lacks one."""
    rng = np.random.default_rng(5)
    classes = (rng.integers(2, size=(120, 1)) + (rng.random((120, 3)) < 0.2)) % 2
    values = (5 * classes[..., None] + rng.standard_normal((120, 3, 3))).round(3)
    values[0], values[1, 0, 0] = -99, -99
    frame = pd.DataFrame(values.reshape(-1, 3), columns=NAMES)
    frame["id"] = np.repeat([f"@p{i:03}" for i in range(120)], 3)
    frame["wave"] = ["pre", "post", "later"] * 120
    frame["school"] = np.arange(360) // 18
    frame["edu"] = np.repeat(np.array(["<=9", "high"])[classes[:, 0]], 3)
    frame.sample(frac=1, random_state=1).to_csv(tmp_path / "long.csv", index=False)
    return "long.csv --id id --wave wave --waves pre,post,later --missing -99", classes


@pytest.mark.parametrize(("name", "arguments"), [("school", ["2000"]), ("injury", [])])
def test_the_example_file_is_the_generators(tmp_path, name, arguments):
    script = ROOT / "examples" / f"make_{name}.py"
    subprocess.run([sys.executable, script, *arguments, tmp_path / "again.csv"], check=True)
    stored = pd.read_csv(script.with_name(f"synthetic_{name}.csv"))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again.csv"), stored)


def test_results_are_right_by_id_and_names_stay_text(run, long):
    data, truth = long
    options = f"--indicators '{','.join(NAMES)}' --cluster school --listwise --formats svg"
    printed = run(f"fit lta {data} {options} --classes 1-2 {QUICK} -o out")
    assert "Dropped 1 person (no value on any indicator)." in printed
    assert pd.read_csv("out/dropped.csv").person.tolist() == ["'@p000", "'@p001"]
    for shared in ("report.html", "results.json"):
        assert "@p" not in Path("out", shared).read_text("utf-8")
    assert "results below are for 2 classes" in printed

    tables = json.loads(Path("out/results.json").read_text("utf-8"))["tables"]
    assert not {"persons", "dropped"} & set(tables)
    persons = pd.read_csv("out/persons.csv")
    assert list(persons.person[::3]) == [f"'@p{i:03}" for i in range(2, 120)]
    assert_array_equal(persons["class"], truth[2:].ravel() + 1)
    assert [row["indicator"] for row in tables["means"]] == NAMES
    moves = pd.crosstab(truth[2:, 0], truth[2:, 1], normalize="index")
    assert_allclose(pd.read_csv("out/transitions.csv")[["to 1", "to 2"]][:2], moves, atol=1e-3)
    sizes = [np.bincount(wave) for wave in truth[2:].T]
    assert_array_equal(pd.read_csv("out/classification.csv").n, np.ravel(sizes))

    waves = ["pre", "post", "later"]
    y = lc.read_panel(
        "long.csv", id="id", wave="wave", waves=waves, indicators=NAMES, missing=[-99]
    )[1:]
    fit = lc.fit_lta(y, 2, cluster={f"@p{i:03}": i // 6 for i in range(120)}, starts=20, finals=5)
    assert_allclose(pd.read_csv("out/estimates.csv").se_robust, fit.estimates.se_robust, rtol=1e-4)

    page = Path("out/report.html").read_text("utf-8")
    for html in (page, fit._repr_html_(), lc.results(fit, y)._repr_html_()):
        assert "<script" not in html
        assert "&lt;script&gt;" in html
    images = re.findall(r'src="(.*?)"', page)
    drawn = [base64.b64decode(each.removeprefix("data:image/svg+xml;base64,")) for each in images]
    assert NAMES[2] in "".join(ElementTree.fromstring(drawn[0]).itertext())
    for path in Path("out").glob("*.csv"):
        cells = [
            cell for row in csv.reader(path.read_text("utf-8-sig").splitlines()) for cell in row
        ]
        assert not [cell for cell in cells if cell.startswith(("=", "@"))]


def test_a_tree_takes_ordered_levels_and_names_each_persons_leaf(run, long):
    data, truth = long
    options = "--outcome =1+1 --ordered 'edu=<=9,high' --times 0,1,2 --max-depth 2 --formats svg"
    assert "edu > <=9" in run(f"fit tree {data} {options} -o out")
    assert_array_equal(pd.read_csv("out/persons.csv").node, truth[1:, 0] + 2)
    for shared in ("report.html", "results.json"):
        assert "@p" not in Path("out", shared).read_text("utf-8")


def test_every_kind_of_indicator_is_tabulated_and_drawn():
    rng = np.random.default_rng(2)
    y = rng.standard_normal((200, 2, 4)) + 3 * rng.integers(2, size=(200, 1, 1))
    y[..., 2], y[..., 3] = y[..., 2] > 1, np.digitize(y[..., 3], [0, 3])
    options = {"categorical": [2, 3], "covariances": True, "invariant": False}
    fit = lc.fit_lta(y, 2, starts=10, finals=3, **options)
    report = lc.results(fit)
    assert report.tables["means"].loc[(1, 0), "class 2"] == fit.means.loc[1, 2, 0]
    chance = fit.probabilities[3].loc[1, 2, 0]
    assert report.tables["probabilities"].loc[(3, 1, 0), "class 2"] == chance
    bars = report.plots["probabilities"].figure().axes[3].containers  # the second item and class
    assert bars[0][1].get_width() == pytest.approx(chance)


@pytest.fixture(scope="module")
def shifted():
    """Two classes whose means all rise by 6 at the second wave."""
    rng = np.random.default_rng(3)
    y = rng.standard_normal((150, 2, 2)) + 3 * rng.integers(2, size=(150, 1, 1))
    y[:, 1] += 6
    return lc.compare(y, [1, 2], invariant=False, starts=10, finals=3, threads=1)


def test_the_profile_figure_shows_every_waves_means(shifted):
    for axes in lc.results(shifted, classes=2).plots["profiles"].figure().axes:
        low, high = axes.get_ylim()
        means = np.concatenate([line.get_ydata() for line in axes.lines])
        assert low < means.min() and means.max() < high


def test_reports_pickle(shifted):
    rng = np.random.default_rng(0)
    group = np.arange(120) % 2
    y = rng.normal(4 * group[:, None], 1, (120, 4)) + rng.normal(size=(120, 1))
    for result in shifted, lc.fit_tree(y, group), lc.fit_gmm(y, 2, starts=4, finals=2, threads=1):
        report = lc.results(result)
        again = pickle.loads(pickle.dumps(report))
        assert repr(again) == repr(report)
        assert [*again.plots.values()][-1].figure().axes


def test_threads_draw_alike_and_leave_matplotlibs_settings_alone(shifted):
    plot = lc.results(shifted).plots["indices"]
    first, before = plot.render(), dict(mpl.rcParams)
    with ThreadPoolExecutor(4) as pool:
        assert all(each == first for each in pool.map(lambda _: plot.render(), range(4)))
    assert dict(mpl.rcParams) == before


def test_curves_and_trees_display_their_estimates_and_faults():
    rng = np.random.default_rng(1)
    group = np.arange(200) % 2
    y = rng.standard_normal((200, 4)) + 5 * group[:, None]
    tree = lc.fit_tree(y, pd.DataFrame({NAMES[0]: group}))
    assert NAMES[0] not in tree._repr_html_()
    leaf = next(each.fit for each in tree.leaves if each.fit.improper)
    for html in (tree._repr_html_(), leaf._repr_html_()):
        assert f"<td>{leaf.estimates.estimate['residual(0)']:.3f}</td>" in html
        assert leaf.improper[0] in unescape(html)


def test_transitions_out_of_an_empty_class_are_blank():
    rng = np.random.default_rng(0)
    y = rng.standard_normal((100, 2, 1))
    y[50:, 1] += 20
    tables = lc.results(lc.fit_lta(y, 2, starts=10, finals=3)).tables
    assert_allclose(tables["transitions"], [[0.5, 0.5], [np.nan, np.nan]])
    blank = tables["estimates"].query("estimate.isna()").index
    assert list(blank) == ["transition(2 to 1)", "transition(2 to 2)"]


def test_output_is_never_overwritten_unasked(run):
    line = "indices --loglik -50 --parameters 3 --n 100 -o out"
    run(line)
    before = Path("out/enumeration.csv").read_bytes()
    with pytest.raises(SystemExit, match=r"not empty.*--overwrite"):
        run("fit lta absent.csv --indicators a -o out")  # refused before the file is read
    assert Path("out/enumeration.csv").read_bytes() == before
    run(line.replace("-50", "-60") + " --overwrite")
    assert pd.read_csv("out/enumeration.csv").AIC[0] == 126


def test_overwriting_replaces_our_files_and_no_others(tmp_path):
    write_folder(tmp_path, {"old.csv": b"1", "both.csv": b"1"}, False)
    (tmp_path / "persons.csv").write_text("mine")
    with pytest.raises(lc.InputError, match="did not write"):
        write_folder(tmp_path, {"persons.csv": b"2"}, True)
    write_folder(tmp_path, {"both.csv": b"2"}, True)
    left = {path.name: path.read_text() for path in tmp_path.glob("*.csv")}
    assert left == {"both.csv": "2", "persons.csv": "mine"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lta long.csv", "Name the columns"),
        ("lta long.csv --id id --wave wave --indicators =1+1", "in --waves"),
        ("lta long.csv --id id --wave wave --waves pre,post,later --outcome =1+1", "--missing -99"),
        ("lta {} --outcome =1+1 --classes 1-9999", "from 1 to 20"),
        ("lta {} --outcome =1+1 --classes 3-1", "write it as"),
        ("lta {} --outcome =1+1 --show 9", "not among"),
        ("lta {} --outcome =1+1 --categorical all", "at most 20 categories"),
        ("lta {} --outcome =1+1 --formats gif", "Choose from"),
        ("lta {} --outcome =1+1 -o long.csv/out", "is a file"),
        ("growth {} --outcome =1+1 --times 0,6,1x", "not '1x'"),
        ("growth {} --outcome =1+1", "how far apart.*--times 0,1,2"),
        ("gmm {} --outcome =1+1,school", "one outcome"),
        ("tree {} --outcome =1+1 --cluster school", "what to split on"),
    ],
)
def test_a_mistake_ends_in_a_message_in_the_commands_own_terms(run, long, line, message):
    with pytest.raises(SystemExit, match=message):
        run("fit " + line.format(long[0]))


def test_dates_and_answers_in_words_need_no_further_options(run, long):
    table = pd.read_csv("long.csv").query("id > '@p001'")
    table["day"] = table.wave.map({"pre": "1.1.2020", "post": "8.1.2020", "later": "29.1.2020"})
    table["word"] = np.where(table[NAMES[1]] > 2, "often", "never")
    table.to_csv("dated.csv")
    data = "dated.csv --id id --wave day"
    printed = run(f"fit growth {data} --outcome =1+1 --times weeks")
    assert "at times 0, 1, 4" in printed and "Time is in weeks" in printed
    run(f"fit lta {data} --indicators word --categorical all --classes 2 {QUICK} -o out")
    assert pd.read_csv("out/probabilities.csv").category.tolist() == ["never", "often"]
    assert pd.read_csv("out/persons.csv").wave[2] == "2020-01-29"


def test_a_quick_fit_does_not_import_matplotlib(long, tmp_path):
    line = f"-X importtime -m latentcube fit lta {long[0]} --outcome =1+1 --classes 1"
    done = subprocess.run(
        [sys.executable, *line.split()], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "119 persons" in done.stdout
    assert not re.search(r"matplotlib\.", done.stderr)


def test_a_headerless_mplus_file_gives_mpluss_fit(run, public):
    folder = public / "lsay_lta_2wave"
    expected = json.loads((folder / "expected.json").read_text())
    waves = " ".join(f"--waves {','.join(wave)}" for wave in expected["indicators_by_wave"])
    names = ",".join(expected["columns"])
    printed = run(
        f"fit lta {folder}/lsay_lta.dat --names {names} {waves} --categorical all --classes 4"
    )
    fit = expected["fits"][0]
    assert f"{fit['loglik']} with 35 parameters; entropy {fit['entropy']}" in printed
