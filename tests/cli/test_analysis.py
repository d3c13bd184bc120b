"""An analysis file gives what its flags give, and the one beside the results gives it again."""

import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from latentcube.cli.fit.analysis import expanded, settings, written
from latentcube.cli.fit.commands import app
from latentcube.cli.main import app as whole
from latentcube.cli.main import main

FLAGS = """--id 007 --waves 'a1,"b, 1"' --waves a2, --missing -99,1.50 --missing age=999
--ordered 'edu=<=9,high' --label 'a=Likes a, b = c' --categorical all --no-rounded --no-invariant
--classes 2-3 --predictors age,edu --first-wave-only --listwise --starts 20"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parsed(*words):
    bound = whole.parse_args(["fit", *expanded(app, words)], exit_on_error=False)[1]
    bound.apply_defaults()
    return bound.args[0], settings(*bound.kwargs.values())


def test_the_written_file_gives_the_same_options_from_its_own_folder():
    file, keys = parsed("lta", "data.csv", *shlex.split(FLAGS))
    Path("out").mkdir()
    Path("out/analysis.toml").write_bytes(written("lta", file, Path("out"), keys))
    assert parsed("out/analysis.toml") == (file, keys)
    stored = tomllib.loads(Path("out/analysis.toml").read_text())
    assert stored["waves"] == [["a1", "b, 1"], ["a2", ""]]
    assert stored["missing"] == [[-99, "1.50"], {"age": [999]}]
    assert (stored["file"], stored["id"], stored["invariant"]) == ("../data.csv", "007", False)


def test_flags_replace_the_files_keys():
    Path("a.toml").write_text(
        'model = "lta"\nfile = "d.csv"\nindicators = ["a", "b"]\ninvariant = false\n'
        'output = "x"\nclasses = [1, 2]\nshow = 2'
    )
    keys = parsed("a.toml", "--outcome", "c", "--invariant", "-o", "y", "--show=1")[1]
    expected = {"indicators": ["c"], "invariant": True, "output": Path("y"), "show": 1}
    assert keys.items() >= (expected | {"classes": "1,2"}).items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('kind = "lta"', "a.toml: An analysis file needs"),
        ("model = lta", "not TOML.*line 1"),
        ('model = "lca"\nfile = "d"', "model is 'lca'"),
        ('model = "lta"\nfile = "d"\nclases = 3', "no option 'clases'. Did you mean classes"),
        ('model = "growth"\nfile = "d"\nstarts = 3', "fit growth has no option 'starts'"),
    ],
)
def test_a_fault_in_the_file_is_named(text, message):
    Path("a.toml").write_text(text)
    with pytest.raises(SystemExit, match=message):
        main(["fit", "a.toml"])


def test_an_analysis_is_repeated_from_its_results():
    rng = np.random.default_rng(0)
    scores = rng.normal(rng.normal(size=(80, 1)) + np.arange(3))
    pd.DataFrame(scores, columns=["y1", "y2", "y3"]).to_csv("data.csv", index=False)
    main(shlex.split("fit growth data.csv --waves y1,y2,y3 --residuals equal --formats svg -o a"))
    main(shlex.split("fit a/analysis.toml -o b"))
    for name in ("estimates.csv", "estimates.tex", "analysis.toml", "report.html"):
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()
