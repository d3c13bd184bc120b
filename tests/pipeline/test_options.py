"""Every type of option is a key of a study file, and a new key leaves old cubes alone."""

from dataclasses import dataclass

import numpy as np
import pytest
from pydantic import create_model

import latentcube as lc
from latentcube.conditions.options import keywords, table_of
from latentcube.conditions.tables import Table, validate
from latentcube.models.options import base
from latentcube.pipeline import fingerprint
from latentcube.pipeline.study import load_study


@dataclass(frozen=True, kw_only=True)
class Everything(base.Options):
    names: base.Names = ()
    column: base.Column = None
    columns: base.Columns = ()
    numbers: base.Numbers = ()
    matrix: base.Matrix = None
    values: base.Values = None
    sets: base.Sets = ()


GIVEN = {
    "names": ["y1"],
    "column": "school",
    "columns": ["age", "sex"],
    "numbers": [1, 3.5],
    "matrix": [[True, 0], [1, 1]],
    "values": {"var(slope)": 0},
    "sets": [["a", "b"]],
}


def test_each_type_of_option_passes_through_and_defaults_are_left_to_the_model():
    table = table_of(Everything)
    assert keywords(validate(table, GIVEN), Everything) == GIVEN
    assert keywords(validate(table, {}), Everything) == {}


@pytest.mark.parametrize("key", GIVEN)
def test_a_value_of_another_type_is_refused_by_its_key(key):
    with pytest.raises(lc.InputError, match=key):
        validate(table_of(Everything), {key: 1.5})


def test_a_key_that_our_table_gains_leaves_a_users_fingerprint():
    def printed(own=1, **keys):
        ours = create_model("Ours", __base__=Table, __module__=Table.__module__, **keys)
        theirs = create_model("Theirs", __base__=ours, own=(int, own))
        return fingerprint.Fingerprint()([theirs, ours()])

    assert printed() == printed(later=(int, 0)) != printed(own=2)


@pytest.mark.parametrize("invariant", [True, [0]])
def test_classes_by_wave_refuse_invariance(invariant):
    population = {"n": 50, "initial": [0.5, 0.5], "transitions": [[[0.5, 0.5]] * 2]}
    study = {"kind": "lta", "population": population | {"means": [[0], [3]]}}
    with pytest.raises(lc.InputError, match=r"so invariant=.* cannot be used"):
        load_study(study | {"analysis": {"classes_by_wave": [[2, 3]], "invariant": invariant}})
    with pytest.raises(lc.InputError, match=r"so invariant=.* cannot be used"):
        lc.fit_lta(np.arange(60.0).reshape(30, 2, 1), [2, 3], invariant=invariant)
