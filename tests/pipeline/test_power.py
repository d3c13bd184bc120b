"""The search for the size that gives an effect its power."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri
from toy_study import fill

import latentcube as lc
from latentcube.cli.main import main
from latentcube.pipeline.planning.plan import plan_study
from latentcube.pipeline.planning.power import ROUNDS, Curve, search

EFFECT = "difference(grade, class 1 - 2)"
STUDY = {
    "kind": "lta",
    "population": {
        "n": 60,
        "means": [[0, 0], [6, 6]],
        "initial": [0.5, 0.5],
        "outcomes": {"grade": {"means": [0, 0.4]}, "noise": {"means": [0, 0]}},
    },
    "analysis": {"distal": ["grade", "noise"], "starts": 4, "finals": 1},
}


def searched(needed, first, rng, unit=1):
    """Search a test whose power is known: that of a normal estimate."""
    rows, sizes, sd = {}, [first], needed**0.5 / (ndtri(0.975) + ndtri(0.8))
    for _ in range(ROUNDS):
        for n in sizes:
            power = rng.binomial(400, ndtr(n**0.5 / sd - ndtri(0.975))) / 400
            # The errors are a fifth too small, which must not mislead the search.
            rows[n] = {"replications": 400, "power": power, "se": 0.8 * sd / n**0.5, "coverage": 1}
        table = pd.DataFrame(rows).T.sort_index().rename_axis("n")
        if not (sizes := (curve := Curve({}, table, 1.0, 0.05, unit, 0.8)).next_sizes()):
            break
    return curve


def test_the_interval_holds_the_true_size_from_any_start():
    rng = np.random.default_rng(0)
    found = np.array([searched(900, first, rng).needed for first in [50, 700, 8000] * 10])
    assert np.mean((found[:, 1] <= 900) & (found[:, 2] >= 900)) >= 0.85
    assert abs(np.log(found[:, 0] / 900)).max() < 0.15
    assert np.median(found[:, 2] / found[:, 1]) < 1.2


def test_sizes_are_whole_clusters_and_nothing_is_extrapolated():
    rng = np.random.default_rng(0)
    curve = searched(900, 100, rng, unit=25)
    assert not (curve.table.index % 25).any() and f"in {curve.needed.n // 25} clusters" in str(
        curve
    )
    assert "or fewer" in str(searched(5, 100, rng))
    hopeless = searched(5e6, 100, rng)
    assert np.isnan(hopeless.needed.n) and len(hopeless.table) == 1


def test_with_known_classes_the_answer_is_that_of_a_t_test(tmp_path, capsys):
    def run(study, where):
        return fill(study, tmp_path / "plan.zarr", None, where=where, replications=30)

    answer = search(plan_study(STUDY, effect=EFFECT), EFFECT, 0.8, None, run)
    low, high = answer.needed.loc[0, ["low", "high"]]
    assert low <= 4 * (2.8 / 0.4) ** 2 <= high
    main(["plan", str(tmp_path / "plan.zarr"), "--effect", EFFECT])
    assert f"80% power takes {answer.needed.n[0]} persons" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        ("difference(grade)", "Did you mean difference"),
        ("difference(noise, class 1 - 2)", "is 0 in the population"),
        ("{initial(1)} - {initial(2)}", "is 0 in the population"),
    ],
)
def test_an_effect_without_power_is_refused_before_any_run(effect, message, tmp_path):
    with pytest.raises(lc.InputError, match=message):
        lc.plan(STUDY, tmp_path / "plan.zarr", effect=effect)
    assert not list(tmp_path.iterdir())
