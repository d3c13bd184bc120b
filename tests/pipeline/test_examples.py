"""The example study files run as they are written, and answer their questions."""

from pathlib import Path

import pytest
from toy_study import fill

import latentcube as lc
from latentcube.conditions.design import read_design
from latentcube.pipeline.study import load_study

EXAMPLES = Path(__file__).parents[2] / "examples"


def summarised(name, tmp_path, replications, analysis=None, **where):
    assert load_study(EXAMPLES / name).conditions  # also those that do not run here
    study = read_design(EXAMPLES / name).model_dump()
    study["analysis"] |= {"starts": 12, "finals": 3} | (analysis or {})
    cube = fill(study, tmp_path / "cube.zarr", None, replications=replications, where=where)
    assert not (cube.status == 2).any()
    return lc.summary(cube)


def test_latent_classes_have_the_size_and_power_of_both_tests(tmp_path):
    result = summarised("latent_classes.toml", tmp_path, 1, {"draws": 19}, n=1000)
    assert result.indicators.values.tolist() == [8, 15]
    assert (result.test_power.sel(test=["LMR", "BLRT"]) == 1).all()
    assert result.test_size.sel(test="BLRT").notnull().all()


def test_profile_power_rises_with_separation(tmp_path):
    result = summarised(
        "profile_power.toml", tmp_path, 2, n=500, indicators=10, cohens_d=[0.5, 1.5]
    )
    assert result.accuracy.sel(fit_index="BIC").values.tolist() == [0, 1]


def test_the_three_methods_estimate_one_effect_on_the_same_data(tmp_path):
    result = summarised("three_step.toml", tmp_path, 2, n=1000, entropy=0.8)
    bias = result.parameter_estimate_bias.sel(estimand="initial(2) on x")
    assert len({*bias.values}) == 3 and bias.max() - bias.min() < 0.06 and abs(bias).max() < 0.2


def test_one_skewed_class_passes_for_two(tmp_path):
    result = summarised("skewed_growth.toml", tmp_path, 6, n=200, shape=["normal", "moderate"])
    assert result.overfit.sel(fit_index="BIC").values.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "effect", "where"),
    [
        ("school_trial.toml", "transition(to 2) on treated", {}),
        ("random_intercept.toml", "stability", {"n": 500}),
    ],
)
def test_the_others_estimate_their_effects(name, effect, where, tmp_path):
    assert (
        summarised(name, tmp_path, 1, **where)
        .parameter_estimate_bias.sel(estimand=effect)
        .notnull()
        .all()
    )
