"""Print the evidence of rule.md from the cubes that make.sh leaves in this folder."""

import numpy as np
import pandas as pd
import xarray as xr

INDICES = ["AIC", "BIC", "aBIC", "AIC3", "CAIC"]


def read(name):
    """Return whether each rule was right in each replication, and that replication's facts."""
    cube = xr.open_zarr(f"{name}.zarr")
    names = [each for each in cube if each.startswith("drawn_") or each == "probability"]
    facts = cube[["done", "true_classes", *names]].to_dataframe(["condition", "replication"])
    ratio = cube.loglik.diff("n_classes") / cube.n_parameters.diff("n_classes")
    weak = ((ratio < 1.5) & (cube.n_classes == cube.true_classes)).any("n_classes")
    facts["weak"] = weak.to_series()  # The last true class gains less than AIC3 charges for it.
    chosen = cube.selected.to_series().unstack(sort=False)[facts.done]
    facts = facts[facts.done].assign(suggested=chosen.suggested)
    return chosen.eq(facts.true_classes, axis=0) & (chosen > 0), facts


def show(title, right, by):
    table = right.groupby(by).mean().round(2).assign(data_sets=right.groupby(by).size())
    print(f"\n{title}\n{table.to_string()}")


for name in ("fresh", "plain", "paper", "tests"):
    right, facts = read(name)
    errors = 1 - right.mean()
    print(f"\n== {name}: {len(right)} data sets\n{right.mean().round(3).to_dict()}")
    print(f"errors over the best index's: {errors.suggested / errors[INDICES].min():.2f}")
    print(f"no suggestion: {np.mean(facts.suggested < 0):.3f}")
    if name == "paper":
        show("By N", right, facts.n)
        continue
    print(f"one class found: {right.suggested[facts.true_classes == 1].mean():.3f}")
    bands = pd.cut(facts.probability, [0, 0.55, 0.75, 0.85, 0.95, 1])
    show("By the rule's probability", right[["suggested"]], bands)
    if name == "plain":
        continue
    panels = facts.data != "long_series"
    show("By kind of data", right, facts.data)
    show("By N", right[panels], facts.drawn_n[panels])
    if name == "fresh":
        show("By whether the last true class is weak", right, facts.weak)
        show("By true classes", right, facts.true_classes)
        departs = (facts.drawn_skew > 0) | (
            (facts.drawn_correlation > 0) & (facts.drawn_covariances == 0)
        )
        show("With skew or correlation, by N", right[departs & panels], facts.drawn_n)
        cells = right[panels].groupby([facts.data, facts.drawn_n]).mean()
        lead = cells.suggested - cells[INDICES].max(axis=1)
        print(f"\nThe rule less the best index\n{lead.unstack().round(2).to_string()}")
