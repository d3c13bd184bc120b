"""The `trees` study reproduces the power that Lee (2022) published."""

import numpy as np
import pandas as pd
import pytest

import latentcube as lc

pytestmark = pytest.mark.long


def disagreement(cube, reference):
    """Return each published cell with our power, and the gap in pooled standard errors."""
    table = pd.read_csv(reference / "published" / "tree_power.csv").rename(
        columns={"pruning": "fit_index"}
    )
    table["ordinal_test"] = table.ordinal.map({"LM": "lm", "maxLMo": "maxlm", "WDMo": "wdm"})
    table["min_size"] = table.min_size.replace("none", "0").astype(int)
    keys = ["effect_size", "n", "ordinal_test", "min_size", "fit_index"]
    ours = lc.summary(cube)[["accuracy", "mean_selected"]].to_dataframe().reset_index()
    table = table.merge(ours, on=keys, validate="one_to_one")
    published = table.power_percent / 100
    pooled = (table.accuracy + published) / 2
    error = np.sqrt(pooled * (1 - pooled) * 2 / 100)
    return table.assign(z=((table.accuracy - published) / error).fillna(0))


def test_power_agrees_with_the_dissertation(tmp_path, reference):
    table = disagreement(lc.run_study("trees", tmp_path / "trees.zarr"), reference)
    assert len(table) == 300
    assert (table.z.abs() <= 3).mean() >= 0.97, table[table.z.abs() > 3].to_string()
