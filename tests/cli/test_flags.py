"""Each type of option becomes a flag."""

import shlex
from dataclasses import dataclass
from typing import Literal

import pytest
from cyclopts import App, Group, Parameter

from latentcube import InputError
from latentcube.cli.fit.flags import columns_of, flags_of, keywords
from latentcube.models.options import base


@dataclass(frozen=True, kw_only=True)
class Every(base.Options):
    invariant: base.Names = True
    rounded: base.Names = None
    stayers: Literal[False, True, "shared"] = False
    groups: base.Column = None
    initial_on: base.Columns = ()
    knots: base.Numbers = None
    allowed: base.Matrix = None
    fixed: base.Values = None
    equal: base.Sets = ()


FLAGS = flags_of(Every, Group("Model"))
NONE = FLAGS()


def parsed(line):
    app = App(default_parameter=Parameter(negative=()))

    @app.default
    def command(*, model: FLAGS = NONE): ...

    return app.parse_args(shlex.split(line))[1].kwargs.get("model", NONE)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {}),
        ("--invariant --stayers", {"stayers": True}),
        ("--no-invariant --no-rounded", {"invariant": False, "rounded": []}),
        ("--invariant a,b --stayers shared", {"invariant": ["a", "b"], "stayers": "shared"}),
        ("--knots -1,2.5 --rounded all", {"knots": [-1, 2.5], "rounded": True}),
        ("--allowed 1,1/0,1", {"allowed": [[1, 1], [0, 1]]}),
        ("--allowed 1,1 --allowed 0,1", {"allowed": [[1, 1], [0, 1]]}),
        (
            "--fixed 'P(a = 1) class 2=.3' --fixed 'cov(a, b) = -1'",
            {"fixed": {"P(a = 1) class 2": 0.3, "cov(a, b)": -1}},
        ),
        ("--equal 'P(a = 1) == cov(a, b)'", {"equal": [["P(a = 1)", "cov(a, b)"]]}),
    ],
)
def test_typed_text_becomes_keywords(line, expected):
    assert keywords(parsed(line)) == vars(Every(**expected))


def test_the_columns_that_flags_name():
    assert columns_of(parsed("--groups sex --initial-on age,ses")) == (["age", "ses"], ["sex"])


@pytest.mark.parametrize(
    "line",
    ["--fixed 'P(a = 1)'", "--fixed a=1 --fixed a=2", "--knots x", "--invariant --no-invariant"],
)
def test_slips_are_refused(line):
    with pytest.raises(InputError, match=line.split()[0]):
        keywords(parsed(line))
