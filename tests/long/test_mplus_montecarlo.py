"""Mplus's own Monte Carlo studies of a transition model, repeated as study files."""

import json

import numpy as np
import pytest
from scipy.special import expit
from toy_study import fill

import latentcube as lc

pytestmark = pytest.mark.long


def in_our_terms(waves):
    """Return a formula for each of Mplus's rows."""

    def move(origin, target, wave=2):
        return f"{{transition({origin} to {target}){f' wave {wave}' * (waves > 2)}}}"

    rows = {("all", "means c1#1"): "logit({initial(1)})"}
    for wave in range(2, waves + 1):
        rows["all", f"means c{wave}#1"] = (base := f"logit({move(2, 1, wave)})")
        rows["all", f"c{wave}#1 on c{wave - 1}#1"] = f"logit({move(1, 1, wave)}) - {base}"
    for a in 1, 2:
        for j in range(1, 6):
            rows[f"class C1#{a}", f"thresholds u1{j}$1"] = f"logit({{P(y{j} = 1) class {a}}})"
        rows |= {("new parameters", f"trans{a}{b}"): move(a, b) for b in (1, 2)}
        rows["new parameters", f"prob1{a}"] = f"{{initial({a})}}"
        rows["new parameters", f"prob2{a}"] = (
            f"{{initial(1)}} * {move(1, a)} + {{initial(2)}} * {move(2, a)}"
        )
    return rows


@pytest.mark.parametrize("waves", [2, 3])
def test_every_column_agrees_within_monte_carlo_error(waves, public, tmp_path):
    run = json.loads((public / "mplus_montecarlo_lta/expected.json").read_text())["runs"][waves - 2]
    rows, stay = in_our_terms(waves), float(expit(0.5))
    study = {
        "kind": "lta",
        "replications": run["replications"],
        "population": {
            "n": run["n"],
            "initial": [0.5, 0.5],
            "transitions": [[[stay, 1 - stay], [0.5, 0.5]]] * (waves - 1),
            "items": [expit([-1, 1]).tolist()],
            "indicators": 5,
        },
        "analysis": {"classes": [2], "starts": 8, "finals": 2, "robust": False},
    }
    study["analysis"]["derived"] = {name + block: text for (block, name), text in rows.items()}
    result, errors = lc.summary(fill(study, tmp_path / "cube.zarr", None)).squeeze("condition"), {}
    columns = {"estimate": 1, "empirical_se": 2, "se": 3, "coverage": 5, "power": 6}
    for block, name in rows:
        theirs, ours = run["results"][block][name], result.sel(estimand=name + block)
        for measure, column in columns.items():
            value, mcse = (ours[f"parameter_{measure}{twin}"].item() for twin in ("", "_mcse"))
            if column > 4:
                share = (value + theirs[column]) / 2
                mcse = np.sqrt(share * (1 - share) / run["replications"])
            # Mplus's figures have as much error as ours, and are rounded.
            error = np.hypot(np.sqrt(2) * mcse, 5e-5)
            errors.setdefault(measure, []).append((value - theirs[column]) / error)
    print({name: f"largest |z| {np.abs(z).max():.2f} of {len(z)}" for name, z in errors.items()})
    assert np.abs([*errors.values()]).max() < 3.5  # Bonferroni's bound for 110 comparisons
