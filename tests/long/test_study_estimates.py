"""Every model's intervals cover at their level, and a plan's size has its power."""

import re
from pathlib import Path

import pandas as pd
import pytest
from model_studies import GMM, LTA, study_of
from scipy.stats import binom
from toy_study import fill

from latentcube.conditions.design import read_design
from latentcube.pipeline.execution.block import Recipe
from latentcube.pipeline.planning.plan import plan_study
from latentcube.pipeline.planning.power import search
from latentcube.pipeline.study import load_study

pytestmark = pytest.mark.long
REPLICATIONS = 200
EXAMPLES = Path(__file__).parents[2] / "examples"
PUPILS = {
    "n": 1000,
    "means": [[2.3] * 3, [3.7] * 3],
    "sd": 0.9,
    "levels": [1, 2, 3, 4, 5],
    "items": [[0.2, 0.7]],
    "initial": [0.6, 0.4],
    "transitions": [[[0.8, 0.2], [0.3, 0.7]]],
    "attrition": 0.1,
    "cluster_size": 10,
    "class_icc": 0.1,
    "score_icc": 0.1,
    "oversample": [1, 2],
    "covariates": {"x": {"sd": 1}, "arm": {"chance": 0.5, "icc": 1}},
    "class_effects": {"x": [0, 0.6]},
    "transition_effects": {"arm": [0, 0.6]},
    "outcomes": {"grade": {"means": [0, 0.5], "slopes": {"x": 0.3}, "icc": 0.1}},
}
STEPS = {"classes": [2], "starts": 8, "finals": 2, "distal": ["grade"], "distal_covariates": ["x"]}
STEPS |= {"initial_on": ["x", "arm"], "transitions_on": ["x", "arm"]}
STEPS["derived"] = {"contrast": "{P(y4 = 2) class 2} - {P(y4 = 2) class 1}"}
STUDIES = {name: study_of(name) for name in LTA | GMM} | {
    method: {"kind": "lta", "population": PUPILS, "analysis": STEPS | {"method": method}}
    for method in ("one-step", "three-step")
}


def records(study, count):
    study = load_study(study)
    block = Recipe(study.kind, study.conditions[0], 0, study.design.seed, study.labels).run(
        0, count
    )
    assert len(block.failures) < 0.02 * count
    return {
        name: pd.DataFrame(block.records[f"parameter_{name}"], columns=study.labels["estimand"])
        for name in ("coverage", "power")
    }


def sort_of(name):
    if " on " in name:
        return "intercept" if "on (intercept)" in name else "slope"
    return "second order" if re.match(r"transition\(\d,", name) else re.split(r"[( ]", name)[0]


def test_intervals_cover_92_to_98_per_cent_with_1000_persons():
    found = {}
    for name, study in STUDIES.items():
        cells = records(study, REPLICATIONS)["coverage"]
        found[name] = own = cells.where(cells >= 0).mean().dropna()
        print(f"{name}: {own.mean():.3f}, from {own.min():.3f} ({own.idxmin()}) to {own.max():.3f}")
    coverage = pd.concat(found)
    by_model = coverage.groupby(level=0).mean()
    by_sort = coverage.groupby(lambda key: sort_of(key[1])).mean()
    print(by_sort.round(3), coverage.describe(), coverage.nsmallest(8), sep="\n")
    assert by_model.between(0.92, 0.98).all() and by_sort.between(0.92, 0.98).all()
    # One parameter's coverage has a Monte Carlo error of .015, and there are hundreds.
    assert coverage.min() >= binom.ppf(0.01 / len(coverage), REPLICATIONS, 0.95) / REPLICATIONS


def test_a_fresh_run_confirms_a_plans_number_of_schools(tmp_path):
    effect, study = (
        "transition(to 2) on treated",
        read_design(EXAMPLES / "school_trial.toml").model_dump(),
    )
    study["analysis"] |= {"starts": 4, "finals": 1, "max_starts": 4, "distal": []}

    def run(study, where):
        return fill(study, tmp_path / "plan.zarr", None, where=where)

    answer = search(plan_study(study, effect=effect), effect, 0.8, None, run)
    study["population"]["n"] = int(answer.needed.n[0])
    power = records(study | {"seed": 2}, 600)["power"][effect].clip(0).mean()
    print(answer, f"A fresh run at that size has a power of {power:.3f}.", sep="\n")
    assert power == pytest.approx(0.8, abs=0.05)  # 2.5 times the error of both together
