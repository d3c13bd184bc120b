"""An analysis file gives what its flags give, and the one beside the results gives it again."""

import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import latentcube as lc
from latentcube.cli.fit.analysis import expanded, settings, written
from latentcube.cli.fit.classes import Search
from latentcube.cli.fit.commands import app
from latentcube.cli.main import app as whole
from latentcube.cli.main import main
from latentcube.models.mixture.fit import MixtureFit
from latentcube.report.files import write_folder
from latentcube.report.page import Report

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


@pytest.mark.parametrize("model", [name for name in app if name[0] != "-"])
def test_every_commands_defaults_can_be_written_and_read(model):
    file, keys = parsed(model, "data.csv")
    Path("a.toml").write_bytes(written(model, file, Path(), keys))
    assert parsed("a.toml") == (file, keys)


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


def test_names_and_later_steps_reuse_the_stored_fits_and_changes_do_not(monkeypatch, capsys):
    shutil.copy(Path(__file__).parents[1] / "reference/fits-format-1/data.csv", "data.csv")
    Path("a.toml").write_text(
        'model = "lta"\nfile = "data.csv"\nid = "id"\nwave = "wave"\nindicators = ["a", "b"]\n'
        'classes = "1-3"\nstarts = 20\nfinals = 5\nversus = ["--transitions stationary"]\n'
    )
    saved = {}

    def save(report, folder, **_):  # without the figures, which take the time
        saved.update(report.tables)
        return write_folder(folder, report.files, True)

    def run(line):
        main(shlex.split(f"fit {line}"))
        return capsys.readouterr().err

    monkeypatch.setattr(Report, "save", save)
    run("a.toml -o out --show 2")
    first = dict(saved)
    y = lc.read_panel("data.csv", id="id", wave="wave", indicators=["a", "b"])
    pair = (lc.fit_lta(y, 2, transitions=t, starts=20, finals=5) for t in ("stationary", "free"))
    assert first["versus"]["p"].iloc[1] == pytest.approx(lc.lr_test(*pair).p, abs=1e-4)

    with monkeypatch.context() as patch:
        patch.setattr(MixtureFit, "search", None)
        flags = "--class-names '2=high,1=low' --predictors x --reference low --distal w"
        assert "Using the stored fits" in run(f"out/analysis.toml -o named {flags}")
    assert list(saved["means"]) == ["high", "low"]
    assert_allclose(saved["means"], first["means"].iloc[:, ::-1])
    assert_allclose(saved["versus"].astype(float), first["versus"].astype(float))
    assert saved["class_odds"].index[0][0] == saved["distal_means"].index[0][1] == "high"
    assert list(saved["predicted_transitions"]) == ["to high", "to low"]
    assert saved["transition_odds"].index.unique("origin").tolist() == ["high", "low"]

    assert "options differ" in run("a.toml -o out --overwrite --variances equal --classes 2")
    pd.read_csv("data.csv")[4:].to_csv("data.csv", index=False)
    assert "not the data" in run("a.toml -o out --overwrite --variances equal --classes 2")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--class-names a,b --show 3", "2 names, which --show 3 rules out"),
        ("--class-names 1=a,b", "Write --class-names as"),
        ("--class-names 1=a,3=b", "from 1 to 2"),
        ("--class-names a,a", "Two classes are named"),
        ("--versus '--starts 5'", "must hold flags of the model"),
        ("--versus '--variances class'", "is the model itself"),
    ],
)
def test_faulty_names_and_variants_are_refused_before_the_file_is_read(flags, message):
    with pytest.raises(SystemExit, match=message):
        main(shlex.split(f"fit lta absent.csv --indicators a {flags}"))


def test_classes_by_wave(capsys):
    file = Path(__file__).parents[1] / "reference/fits-format-1/data.csv"
    flags = "--id id --wave wave --indicators a,b --classes 2/3/2/2 --starts 20 --finals 5"
    main(["fit", "lta", str(file), *flags.split(), "-o", "out", "--formats", "svg"])
    assert "for 2, 3, 2 and 2 classes" in capsys.readouterr().out
    main(["fit", "out/analysis.toml"])
    assert "Using the stored fits" in capsys.readouterr().err
    for invariant in [], ["all"], ["a"]:
        with pytest.raises(SystemExit, match=r"so --invariant.* cannot be used"):
            main(["fit", "lta", str(file), *flags.split(), "--invariant", *invariant])
    Path("a.toml").write_text('model = "lta"\nfile = "d.csv"\nclasses = [[3, 2, 4], 2]')
    assert Search(classes=parsed("a.toml")[1]["classes"]).candidates == [[3, 2, 4], 2]


def test_everyones_own_times_and_covariates_of_a_growth_mixture(capsys):
    table = pd.read_csv(Path(__file__).parents[1] / "reference/fits-format-1/data.csv")
    table.assign(age=table.wave + np.cos(table.index) / 3).to_csv("data.csv")
    flags = "--varying age --times age --classes-on x --residuals equal --classes 2 --starts 20"
    main(
        shlex.split(
            f"fit gmm data.csv --id id --wave wave --outcome y {flags} -o out --formats svg"
        )
    )
    y = lc.read_panel(
        "data.csv", id="id", wave="wave", indicators="y", varying="age", covariates="x"
    )
    fit = lc.load_fits("out/fits.json", y, times="age")
    assert_allclose(
        pd.read_csv("out/class_effects.csv")["estimate"], fit.fits[2].effects["estimate"]
    )
    assert pd.read_csv("out/times.csv")["sd"].between(0.2, 0.3).all()
    means = pd.read_csv("out/class_means.csv", index_col=[0, 1])
    assert_allclose(means.loc["observed"], means.loc["estimated"], atol=0.7)
    assert_allclose(fit.fits[2].predict(y[:2]), fit.fits[2].posterior[:2], atol=1e-9)
