"""One cube, one procedure; and a user's own kind in a study file."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import cloudpickle
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from toy_study import TOY, contents, fill, toy

import latentcube as lc
from latentcube.cli.main import main
from latentcube.pipeline import kinds
from latentcube.pipeline.kind import Kind, Variable, find_kind
from latentcube.pipeline.own_kind import load_kind
from latentcube.pipeline.procedure import Procedure
from latentcube.pipeline.replay import replay
from latentcube.pipeline.study import load_study

HEAD = "def analyse(y, p, a, rng):"
CODE = {  # Each holds the number EDIT somewhere else.
    "body": f"{HEAD} return y + EDIT",
    "keyword": f"{HEAD} return dict(kEDIT=y)",
    "lambda": "analyse = lambda *a: [x + EDIT for x in a]",
    "default": "def analyse(y, p, a, rng, *, k=EDIT): return y + k",
    "constant": f"K = {{'a', 'b', EDIT}}\n{HEAD} return K",
    "array": f"import numpy as np\nK = np.r_[np.zeros(9999), EDIT, np.zeros(9999)]\n{HEAD} K",
    "frame": f"import pandas as pd\nK = pd.DataFrame({{'a': ['x', 'EDIT']}})\n{HEAD} K",
    "helper": f"def f(n): return f(n - 1) if n else EDIT\n{HEAD} return f(y)",
    "closure": f"def make(k):\n {HEAD} return k\n return analyse\nanalyse = make(EDIT)",
    "partial": "from functools import partial\nanalyse = partial(lambda *a, k: k, k=EDIT)",
    "object": "class A:\n def __call__(s, *a): return EDIT\nanalyse = A()",
    "state": "from dataclasses import dataclass\n@dataclass\nclass A:\n k: int\n"
    " def f(s, *a): return s.k\nanalyse = A(EDIT).f",
    "property": f"class A:\n @property\n def k(s): return EDIT\n{HEAD} return A().k",
    "cache": f"from functools import cache\n@cache\ndef f(): return EDIT\n{HEAD} return f()",
    "decorator": f"import numpy as np\n@np.errstate(all='ignore')\n{HEAD} return EDIT",
    "numba": f"from numba import njit\n@njit\ndef f(): return EDIT\n{HEAD} return f()",
    "distribution": f"from scipy import stats\nD = stats.t(EDIT)\n{HEAD} return D.cdf(y)",
    "table": "from latentcube.conditions.tables import Table\nclass T(Table):\n k: int = EDIT\n"
    f"{HEAD} return T().k",
}


def procedure(code):
    names = {"__name__": "__main__"}
    exec(compile(code, "<stdin>", "exec"), names)
    return Procedure.of(Kind("k", TOY.generate, names["analyse"], {}))


@pytest.mark.parametrize("code", CODE.values(), ids=CODE)
def test_an_edit_is_seen_wherever_it_is_and_a_comment_is_not(code):
    first = procedure(code.replace("EDIT", "3"))
    np.random.random()  # noqa: NPY002
    assert not first.opaque
    assert not first.difference(procedure(f"# Mine\n\n{code}  # more".replace("EDIT", "3")))
    assert first.difference(procedure(code.replace("EDIT", "4")))


@pytest.mark.long
def test_a_fingerprint_is_the_same_in_another_process():
    script = "from test_procedure import *\nfor c in CODE.values(): print(procedure(c.replace('EDIT', '3')).code)"  # noqa: E501
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed.split() == [procedure(each.replace("EDIT", "3")).code for each in CODE.values()]


def test_what_cannot_be_read_counts_as_changed():
    code = f"STEPS = (x for x in range(9))\n{HEAD} return next(STEPS)"
    assert "generator, which cannot be checked" in procedure(code).difference(procedure(code))


def test_a_built_in_kind_is_known_by_its_revision_and_defaults(monkeypatch):
    kind, user = find_kind("tree"), f"import latentcube as lc\n{HEAD} return lc.fit_tree(y)"
    before, users, plain = Procedure.of(kind), procedure(user), Procedure.of(TOY)
    with monkeypatch.context() as patch:
        patch.setattr(kind.analysis.model_fields["alpha"], "default", 0.01)
        assert "analysis.alpha was 0.05 and is now 0.01" in before.difference(Procedure.of(kind))
    monkeypatch.setitem(kinds.REVISIONS, "tree", 99)
    assert "revision 99" in before.difference(Procedure.of(kind))
    assert "revision 99" in users.difference(procedure(user))
    assert not plain.difference(Procedure.of(TOY))


@pytest.mark.parametrize("first_format", [False, True])
def test_other_code_extends_a_cube_only_when_told(tmp_path, reference, capsys, first_format):
    def analyse(y, population, analysis, rng):
        return {"selected": [2, 2, 2], "extra": 1.0}

    later = replace(
        TOY,
        analyse=analyse,
        variables=TOY.variables | {"extra": Variable("New", mean=True)},
        labels=lambda *_: {"fit_index": ["tails", "new", "coin"], "quantile": [50]},
    )
    path = tmp_path / "cube.zarr"
    if first_format:
        shutil.unpack_archive(reference / "cube-format-1.zip", path)
    old = xr.open_zarr(path).load() if first_format else fill(toy(), path)
    again = replay(path, 3, {"n": 4, "shrink": 1}, kind=later)
    assert "selected" in again.differences() and "may have changed" in again.other_code
    before = contents(path)
    with pytest.raises(lc.InputError, match=r"generate and analyse.*mix_code=True"):
        fill(toy(), path, later, replications=22)
    assert contents(path) == before
    fill(toy(), path, later, replications=22, mix_code=True)
    cube = fill(toy(), path, later, replications=23)
    assert_array_equal(cube.made_by, [[0] * 20 + [1] * 3] * 4)
    assert_array_equal(cube.estimate[:, :20], old.estimate)
    result = lc.summary(cube).sel(fit_index="new")  # The old cells do not count against it.
    assert_array_equal([result.accuracy, result.index_replications / 3, result.extra], 1)
    main(["status", str(path)])
    assert "80 by own functions" in capsys.readouterr().out
    assert "Different code made" in str(lc.cube_report(path))


def test_the_first_format_resumes_only_if_its_hash_covers_all(reference, tmp_path, monkeypatch):
    shutil.unpack_archive(reference / "cube-format-1.zip", path := tmp_path / "cube.zarr")
    with monkeypatch.context() as patch, pytest.raises(lc.InputError, match="may have changed"):
        patch.setattr("toy_study.time", "a constant of the user's")
        fill(toy(), path)
    cube = fill(toy(), path, replications=22)
    assert cube.attrs["format_version"] == 2 and (cube.made_by == 0).all()
    (path / "estimate/c.0.0").unlink()
    with pytest.raises(lc.InputError, match="estimate"):
        lc.summary(path)


MINE = """
import pathlib
from helpers import shifted
from latentcube.conditions.tables import Table
from latentcube.pipeline.kind import Kind, Variable

pathlib.Path(__file__).with_name("ran").touch()

class Population(Table):
    n: int = 3

def analyse(y, population, analysis, rng):
    return {"m": shifted(y)}

KIND = Kind("mine", lambda p, rng: p.n, analyse, {"m": Variable("M", mean=True)},
            population=Population)
"""


@pytest.fixture
def study(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "mine.py").write_text(MINE)
    (folder / "helpers.py").write_text("def shifted(y): return y + 1")
    (folder / "s.toml").write_text('kind = "mine.py:KIND"\nreplications = 2\n[factors]\nn = [4, 5]')
    return folder / "s.toml"


def test_a_study_file_names_a_kind_that_travels_by_value(study, tmp_path):
    packed = cloudpickle.dumps(load_study(study).kind.analyse)
    assert "helpers" not in sys.modules and str(study.parent) not in sys.path
    assert cloudpickle.loads(packed)(1, None, None, None) == {"m": 2}
    assert_allclose(fill(study, tmp_path / "c", None).m, [[5, 5], [6, 6]])
    moved = study.parent.rename(tmp_path / "moved") / study.name
    fill(moved, tmp_path / "c", None, replications=3)
    moved.with_name("helpers.py").write_text("def shifted(y): return y + 100")
    with pytest.raises(lc.InputError, match="something that they use"):
        fill(moved, tmp_path / "c", None, replications=4)


def test_no_reader_runs_code_that_a_cube_names(study, tmp_path, monkeypatch, capsys):
    fill(study, path := tmp_path / "cube.zarr", None)
    study.with_name("ran").unlink()
    monkeypatch.chdir(study.parent)
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["study"] = root["attributes"]["study"].replace('"mine"', '"mine.py:KIND"')
    (path / "zarr.json").write_text(json.dumps(root))
    for command in ("status", "summary", "export -o o.csv", "merge -o m.zarr"):
        main([*command.split(), str(path)])
    assert "m" in lc.cube_report(path).tables
    with pytest.raises(SystemExit, match="Name them with --kind"):
        main(["replay", str(path), "--where", "n=4"])
    assert not study.with_name("ran").exists()


@pytest.mark.parametrize(
    ("reference", "added", "message"),
    [
        ("mine.py", "", "as in"),
        ("other.py:KIND", "", "no file"),
        ("mine.py:kind", "", "no Kind named kind. .*KIND"),
        ("mine.py:KIND", "1 / 0", r"mine\.py, line 17: ZeroDivisionError"),
        ("mine.py:KIND", "shifted = iter(x for x in [])", "cannot be sent"),
    ],
)
def test_a_kind_that_cannot_be_loaded_is_explained(study, reference, added, message):
    study.with_name("mine.py").write_text(MINE + added)
    with pytest.raises(lc.InputError, match=message):
        load_kind(reference, study.parent)


def test_a_users_minus_one_is_never_guessed_at(tmp_path):
    def run(name, **declared):
        def analyse(y, population, analysis, rng):
            return {"m": population.sign} if population.sign else {}

        variables = {"m": Variable("Sign", dtype="int8", mean=True, **declared)}
        study = {"replications": 2, "factors": {"sign": [1, 0, -1]}}
        return fill(study, tmp_path / name, Kind("k", lambda *_: 0, analyse, variables))

    with pytest.raises(lc.InputError, match="m is -1"):
        run("a")
    assert_allclose(lc.summary(run("a", missing=-1)).m, [1, np.nan, np.nan])
    assert_allclose(lc.summary(run("b", missing=-99)).m, [1, np.nan, -1])
