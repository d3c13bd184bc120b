"""`--predictors` and `--distal` give what the Python functions give."""

import shlex

import numpy as np
import pandas as pd
import pytest
from mixtures import draw_gmm, draw_lta
from numpy.testing import assert_allclose

import latentcube as lc
from latentcube.cli.main import main

SEARCH = {"starts": 20, "finals": 5}
LTA = "lta long.csv --id id --wave wave --indicators a,b"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        main(shlex.split(f"fit {line} --starts 20 --finals 5"))
        return " ".join(capsys.readouterr().out.split())

    return run


@pytest.fixture
def data(tmp_path):
    """A long file whose outcome is typed only in each person's last row."""
    rng, y = np.random.default_rng(0), draw_lta(200, waves=2, gap=2.5)
    table = pd.DataFrame({"arm": rng.choice(["<b>new", "control"], 200), "age": rng.random(200)})
    table = table.assign(grade=y[:, 1, 0] + rng.normal(size=200), school=np.arange(200) // 5)
    table.loc[:2, "age"] = np.nan
    long = table.loc[table.index.repeat(2)].assign(wave=[4, 6] * 200, one=1)
    long[["a", "b"]] = y.reshape(-1, 2)
    long["grade"] = long["grade"].where(long["wave"] == 6)
    long.fillna({"age": -99}).sample(frac=1, random_state=0).to_csv(
        tmp_path / "long.csv", index_label="id"
    )
    return y, table


def test_transitions(run, data, tmp_path):
    y, table = data
    printed = run(
        f"{LTA} --classes 1-3 --show 2 --predictors arm,age --ordered 'arm=control,<b>new' "
        "--missing age=-99 --distal grade --distal-wave 4 --reference 2 --cluster school "
        "-o out --formats svg"
    )
    fit = lc.fit_lta(y, 2, cluster=table["school"], **SEARCH)
    predictors = {"arm": table["arm"] != "control", "age": table["age"]}
    result = lc.fit_predictors(fit, predictors, reference=2)
    distal = lc.fit_distal(fit, table["grade"], wave=0)
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    expected = lc.results(fit, steps=[result, distal]).tables
    for name in [*result.tables, *distal.tables]:
        values = expected[name].select_dtypes("number")
        assert_allclose(pd.read_csv(f"out/{name}.csv")[values.columns], values, 1e-3, 1e-5)
        assert f"{name}.csv" in page
    assert "arm = &lt;b&gt;new" in page and "<b>new" not in page
    assert "197 persons; 3 more lack a predictor (age: 3)" in printed
    assert "classes at wave 4 by the BCH method" in printed
    with pytest.raises(ValueError, match="the fit that is shown"):
        lc.results(lc.fit_lta(y, 1), steps=[result])


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--first-wave-only --keep-incomplete", {"transitions_on": [], "keep_incomplete": True}),
        (
            "--predictors-on-transitions arm --same-for-all-origins --stay-or-move",
            {"transitions_on": ["arm"], "by_origin": False, "stay_or_move": True},
        ),
    ],
)
def test_the_options_of_the_steps(run, data, flags, options):
    y, table = data
    run(
        f"{LTA} --classes 2 --predictors arm,age --missing age=-99 --distal grade "
        f"--distal-covariates arm {flags} -o out --formats svg"
    )
    fit = lc.fit_lta(y, 2, **SEARCH)
    result = lc.fit_predictors(fit, table[["arm", "age"]], **options)
    distal = lc.fit_distal(fit, table["grade"], covariates=table["arm"])
    for name, listing in (result.tables | distal.tables).items():
        values = listing.frame.select_dtypes("number")
        assert_allclose(pd.read_csv(f"out/{name}.csv")[values.columns], values, 1e-3, 1e-5)


def test_growth_mixtures_and_a_model_that_cannot_support_the_steps(run, tmp_path):
    frame = pd.DataFrame(draw_gmm(200), columns=list("abcd")).assign(x=np.arange(200) % 3)
    frame.to_csv(tmp_path / "wide.csv", index=False)
    line = (
        "gmm wide.csv --waves a,b,c,d --predictors x --unordered x --distal x --method three-step"
    )
    fit, x = lc.fit_gmm(frame[list("abcd")].to_numpy(), 2, **SEARCH), frame["x"].astype(str)
    test = lc.fit_predictors(fit, x, method="three-step").tests.iloc[0]
    assert f"x class {test['statistic']:.3f} 2 " in run(f"{line} --classes 2")
    printed = run(f"{line} --classes 1")
    assert printed.count("Not estimated. The fit has one class") == 2
    assert "Log-likelihood" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--predictors one", "Predictor 'one' is constant"),
        ("--distal one", "Outcome 'one' is constant"),
        ("--predictors arm --reference 7", "--reference is 7"),
        ("--reference 1", "--reference needs --predictors"),
        ("--same-for-all-origins", "--same-for-all-origins needs --predictors"),
        ("--distal-covariates arm", "--distal-covariates needs --distal"),
        ("--distal grade --distal-covariates one", "Covariate 'one' is constant"),
        ("--predictors arm --predictors-on-transitions age", "is 'age'. Choose from 'arm'"),
        ("--predictors arm --first-wave-only --stay-or-move", "Leave out --stay-or-move"),
        ("--distal grade --distal-wave 5", "--distal-wave is 5. Choose from 4, 6"),
        ("--distal grade --random-intercept", "cannot follow a fit with --random-intercept"),
        ("--predictors arm --stayers", "but the fit has --stayers"),
    ],
)
def test_faults_are_found_before_the_search(run, data, capsys, options, message):
    """After the search a step's fault would be a note, and the command would not stop."""
    with pytest.raises(SystemExit) as stop:
        run(f"{LTA} {options}")
    assert message in " ".join(f"{capsys.readouterr().err} {stop.value}".split())
