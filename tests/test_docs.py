"""The manual's examples run, and what it names exists. The site's build checks its links.

Each page's fenced blocks run in order, in a folder of their own:

    sh      each command, in this process, unless NOT_RUN gives a reason
    python  in one namespace
    toml    a block that starts with `# NAME.toml` is saved under that name; any other runs
            as a study; a fragment is laid over the file that `latentcube init` writes
    text    each line must be in what the last block printed

Every study is cut to one replication and runs on the tests' client, so after a study a `text`
block is compared without its numbers.
"""

import dataclasses
import inspect
import pkgutil
import re
import shlex
import shutil
import tomllib
import typing
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from matplotlib.figure import Figure

import latentcube as lc
from latentcube.cli.main import app, main
from latentcube.models.mixture.fit import search
from latentcube.pipeline.run import run_study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
NOT_RUN = {
    r"python3 -m venv |pip install ": ".ci/run installs so",
    r"pytest\b|.*\.ci/local-slurm |folder=\$\(mktemp": ".ci/run runs the tests so",
    r"sbatch |latentcube .* --slurm ": "test_slurm.py runs these on a real SLURM",
    r"python -m benchmarks\b": "they take minutes, and need the peers",
    r"latentcube (run enumeration$|calibrate )": "the calibration takes an hour",
    r"Dashboard: ": "the output of a run on a cluster",
}
CUBES = {  # those that a page reads without making them, and the part of the study that they hold
    "lta.zarr": {"replications": 8, "where": {"n": 200, "entropy": 0.73, "attrition": 0}},
    "trees.zarr": {"replications": 2, "where": {"n": 1000, "effect_size": 1, "min_size": 0}},
    "gmm.zarr": {"replications": 2, "where": {"n": 1000, "effect_size": 1}},
}
READS_CUBES = ("cube.md", "reports.md", "study-report.md")


def each(pages):
    names = [page.stem if page == PAGES[0] else f"{page.parent.name}-{page.stem}" for page in pages]
    return pytest.mark.parametrize("page", pages, ids=names)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The data files that the pages assume: two classes, which persons move between."""
    folder, rng, n = tmp_path_factory.mktemp("files"), np.random.default_rng(0), 120
    classes = (rng.integers(2, size=(n, 1)) + (rng.random((n, 4)) < 0.2)) % 2
    persons = pd.DataFrame({"id": range(n), "school": np.arange(n) // 3})
    persons = persons.assign(
        **{name: rng.normal(size=n) for name in ("age", "grade")},
        **{name: rng.integers(2, size=n) for name in ("sex", "treated", "region")},
        edu=rng.choice(["low", "mid", "high"], n),
    )
    scores = {name: rng.normal(3 * classes) for name in "abc"}
    scores["y"] = scores["verb"] = rng.normal(rng.normal(4 * classes[:, :1]) + np.arange(4))
    scores["stress"] = np.random.default_rng(1).normal(classes)
    wide = persons.assign(
        **{f"{name}{t + 1}": values[:, t] for name, values in scores.items() for t in range(4)}
    )
    long = pd.wide_to_long(wide, list(scores), "id", "wave").reset_index()
    wide.to_csv(folder / "wide.csv", index=False)
    pyreadstat.write_sav(wide, folder / "wide.sav")
    wide.rename(columns={"verb3": "verb6"}).to_excel(folder / "wisc.xlsx", index=False)
    wide[["id", "a1", "b1"]].to_csv(folder / "data.dat", sep=" ", header=False, index=False)
    items = pd.DataFrame(rng.choice(["no", "yes"], (n, 2)), columns=["a", "b"])
    items.to_csv(folder / "items.csv", index=False)
    pyreadstat.write_sav(long, folder / "data.sav")
    long.to_csv(folder / "long.csv", index=False)
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder


@pytest.fixture(scope="module")
def cubes(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("cubes")
    for name, part in CUBES.items():
        run_study(Path(name).stem, folder / name, client=client, **part)
    return folder


@pytest.fixture
def studies(monkeypatch, client):
    """Cut every study short, and list their cubes."""
    paths = []

    def run_briefly(study, path, **options):
        paths.append(path)
        options |= {"replications": 1, "workers": None, "client": client}
        cube = run_study(study, path, **options)
        assert not (cube.status == 2).any(), "a replication failed"
        return cube

    for module in ("latentcube", "latentcube.pipeline.run", "latentcube.pipeline.planning.plan"):
        monkeypatch.setattr(pkgutil.resolve_name(module), "run_study", run_briefly)
    return paths


@pytest.fixture
def blank_figures(monkeypatch):
    """Figures are still drawn, but laying them out would take most of the time."""
    save = Figure.savefig

    def save_blank(_, *arguments, **options):
        save(Figure((0.1, 0.1)), *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", save_blank)


@pytest.fixture
def few_starts(page, monkeypatch):
    """Only the tutorials print numbers that a search must reach."""

    def search_briefly(model, starts, finals, *others):
        return search(model, min(starts, 30), min(finals, 5), *others)

    if page.parent.name != "tutorials":
        monkeypatch.setattr("latentcube.models.mixture.fit.search", search_briefly)


def commands(block):
    for line in re.split(r"\n|&&", block.replace("\\\n", "")):
        if command := " ".join(re.sub(r"(^|\s)#.*|\.venv/bin/", "", line).split()):
            yield command


def excused(command):
    return any(re.match(pattern, command) for pattern in NOT_RUN)


def run_toml(block, name):
    study = tomllib.loads(block)
    if "kind" not in study:
        whole = tomllib.loads((ROOT / "conditions/templates/lta.toml").read_text())
        whole["factors"], whole["population"]["n"] = {}, 60
        whole["analysis"] |= {"starts": 10, "finals": 2}
        study = whole | {
            key: whole[key] | part if key in whole else part for key, part in study.items()
        }
    lc.run_study(study, name)


@each([page for page in PAGES if FENCE.search(page.read_text("utf-8"))])
@pytest.mark.usefixtures("blank_figures", "few_starts")
def test_every_block_runs(page, files, studies, request, tmp_path, monkeypatch, capsys):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    if page.name in READS_CUBES:
        shutil.copytree(request.getfixturevalue("cubes"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names, printed = {"__name__": "__main__"}, ""

    def plain(text):
        return " ".join((re.sub(r"\(?\d[\d.]*\)?", "", text) if studies else text).split())

    for number, (language, block) in enumerate(FENCE.findall(page.read_text("utf-8"))):
        if language == "sh":
            for command in commands(block):
                if not excused(command):
                    program, *arguments = shlex.split(command)
                    assert program == "latentcube", f"neither run nor in NOT_RUN: {command}"
                    main(arguments)
        elif language == "python":
            exec(compile(block, f"{page.name}, block {number}", "exec"), names)
        elif language == "toml" and (named := re.match(r"# (\S+\.toml)\n", block)):
            Path(named[1]).write_text(block)
        elif language == "toml":
            run_toml(block, f"block{number}.zarr")
        elif not excused(block):
            assert language == "text", f"neither run nor in NOT_RUN: {block}"
            for line in block.splitlines():
                assert plain(line) in plain(printed)
        printed = capsys.readouterr().out or printed


def mentions(page):
    """Every command in a block, and everything between backticks."""
    text = page.read_text("utf-8")
    blocks = [block for language, block in FENCE.findall(text) if language == "sh"]
    spans = re.findall(r"`([^`]+)`", FENCE.sub("", text))
    return [*commands("".join(blocks)), *(" ".join(span.split()) for span in spans)]


@cache
def flags_of(*words):
    """The options of a command and of those under it."""
    command = app.parse_commands(words)[1][-1]
    flags = {"--help", "--version"}
    if command.default_command:
        arguments = command.assemble_argument_collection()
        flags |= {name for argument in arguments for name in argument.names}
    return flags.union(*(flags_of(*words, name) for name in command if name[0] != "-"))


@each(PAGES)
def test_commands_options_and_names_in_the_text_exist(page):
    for text in mentions(page):
        text = re.sub(r"^sbatch slurm/\w+\.sbatch", "latentcube run", text)
        if found := re.search(r"(?:^|(?<!import) )latentcube (.*)|^(--.*)", text):
            typed = found[1] or found[2]
            words = re.match("[a-z ]*", typed)[0].split()
            command = app.parse_commands(words)[0]
            assert command or not words, text
            assert set(re.findall(r"(?<!\S)--[\w-]+", typed)) <= flags_of(*command), text
        for name in re.findall(r"(?<![\w/])(?:lc|latentcube)(\.[\w.]*\w)", text):
            pkgutil.resolve_name(f"latentcube{name}")
        for name in re.findall(r"-m benchmarks\.([a-z_]+)", text):
            assert (ROOT / "benchmarks" / f"{name}.py").exists(), text
        for path in re.findall(r"(?<!\S)(?:tests|examples|slurm|docs|\.ci)/[\w./-]+", text):
            assert (ROOT / path).exists(), text


def results_table():
    """Give each row of results.md as the code spans of its first and last cells."""
    text = (ROOT / "docs/reference/results.md").read_text("utf-8")
    rows = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| `")]
    return [[re.findall(r"`([^`]+)`", row[cell]) for cell in (0, -1)] for row in rows]


def test_the_results_have_the_attributes_that_the_manual_lists():
    rows = results_table()
    assert rows
    for functions, attributes in rows:
        for function in functions:
            result = inspect.signature(getattr(lc, function), eval_str=True).return_annotation
            result = (typing.get_args(result) or [result])[0]
            fields = [field.name for field in dataclasses.fields(result)]
            assert {name.split("(")[0] for name in attributes} <= {*dir(result), *fields}, function


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\((docs/[\w/-]+\.md)", PAGES[0].read_text("utf-8")))
    pages = {page.relative_to(ROOT).as_posix() for page in PAGES[1:]}
    assert listed == pages - {"docs/index.md", "docs/changelog.md"}


def test_the_citation_has_this_version():
    assert f"\nversion: {lc.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
