"""A transition model's means, variances and probabilities, as arrays by wave and profile."""

from typing import Any

import numpy as np
import pandas as pd

from ...conditions.populations.lta import LtaPopulation
from ...kernels.arrays import Floats
from ...models.mixture.parameters import PROBABILITIES, SHARED
from ..kind import Variable
from .estimands import before_rounding
from .parameters import COLUMNS, judge, measures

SORTS = {
    "mean": ("wave", "profile", "indicator"),
    "variance": ("wave", "profile", "indicator"),
    "initial": ("profile",),
    "transition": ("to_wave", "origin", "target"),
}
ARRAYS = {
    "true_sd": Variable(
        "SD in the population, at the first wave", ("profile", "indicator"), per_condition=True
    ),
}
for sort, dims in SORTS.items():
    ARRAYS |= measures(sort, dims, f"true_{sort}")


def true_arrays(population: LtaPopulation, waves: int) -> dict[str, Floats]:
    """Return each of SORTS over the first waves."""
    means, sds = (each[:waves, :, : population.n_continuous] for each in population.moments)
    chances, transitions = population.chain
    return {
        "mean": means,
        "variance": sds**2,
        "initial": chances[:, 0].mean(axis=0),
        "transition": transitions[: waves - 1],
    }


def arrays(
    parameters: pd.DataFrame, table: pd.DataFrame, truths: dict[str, Floats], alpha: float
) -> dict[str, Any]:
    """Return the variables of ARRAYS, given a matched model's parameters and their `tabulate`."""
    own = before_rounding(parameters)
    truths = truths | {"initial": truths["initial"][None, :, None]}
    found = {sort: np.full((len(COLUMNS), *each.shape), np.nan) for sort, each in truths.items()}
    row: Any
    for row, values in zip(
        parameters.loc[own].itertuples(), table.loc[own].to_numpy(), strict=True
    ):
        sort = str(row.kind).removeprefix("latent ")
        if sort in found and row.group == row.chain == SHARED:
            places = row.wave, row.k, row.target if sort == "transition" else row.indicator
            cells = found[sort][
                :, *(slice(None) if i == SHARED else slice(i, i + 1) for i in places)
            ]
            cells[:] = values[:, None, None, None]
    result = {}
    for sort, truth in truths.items():
        for name, values in judge(sort, found[sort], truth, sort in PROBABILITIES, alpha).items():
            if values.dtype.kind != "f":  # A model by groups or chains has no such parameter.
                values = np.where(np.isnan(found[sort][0]), -1, values)
            result[name] = values[0, :, 0] if sort == "initial" else values
    return result
