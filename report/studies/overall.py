"""Recovery in a latent transition study, taken over all the parameters of each sort."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import xarray as xr

from ...pipeline.cube.view import values_of
from ...pipeline.kind import CELL
from ..page import Plot, Table
from . import plots as study_plots
from .estimates import Estimates, derived

SORTS = {
    "mean": "means",
    "variance": "variances",
    "initial": "first-wave shares",
    "transition": "transition probabilities",
}


def recovery(cube: xr.Dataset) -> Iterator[Plot | Table]:
    """Average within each replication first, so that the summary's errors allow for dependence."""
    overall, coverages = cube[["done", "status", "stream"]].assign(zero=0.0), {}
    for sort in SORTS:
        estimate, coverage, truth = f"{sort}_estimate", f"{sort}_coverage", f"true_{sort}"
        if not {estimate, coverage, truth} <= {*cube} or "profile" not in cube.dims:
            continue
        part = cube[["status", estimate, coverage, truth]].chunk(_slabs(cube[estimate]))
        dims = [dim for dim in part[estimate].dims if dim not in CELL]
        error = ((values_of(part, estimate) - part[truth]) ** 2).mean(dims) ** 0.5
        overall[f"overall_{sort}"] = derived(error.compute(), "").assign_attrs(truth="zero")
        coverages[sort] = values_of(part, coverage).mean(dims).compute()
    if not coverages:
        return
    stacked = xr.concat(coverages.values(), pd.Index(coverages, name="parameters"))
    estimates = Estimates(overall.assign(overall_coverage=derived(stacked, "")))
    fitted = ", in the fit with the true number of profiles."
    for sort in coverages:
        measure, caption = f"overall_{sort}_rmse", f"RMSE over all the {SORTS[sort]}{fitted}"
        yield from study_plots.lines(estimates, measure, caption, "RMSE")
        yield estimates.table(measure, caption)
    caption = (
        f"Coverage of 95% intervals over all the parameters of each sort{fitted} An estimate "
        "without an interval, as on a boundary, counts as a miss."
    )
    yield from study_plots.lines(estimates, "overall_coverage", caption, "Coverage", mark=0.95)
    yield estimates.table("overall_coverage", caption)


def _slabs(variable: xr.DataArray) -> dict[Any, int]:
    """Cut along the stored chunks, so that each is read once and memory stays small."""
    stored = variable.encoding.get("preferred_chunks", {})
    return {dim: stored.get(dim, -1) for dim in CELL}
