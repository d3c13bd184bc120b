"""Summaries of a cube over its replications, each with its Monte Carlo standard error."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ..kind import CANDIDATE_FAILED, FAILED
from .pooling import Estimate, Measure, Pool
from .reader import CubePath, open_cube

LAZY_BYTES = 200_000_000  # of the summarised variables as float64
CHOICES = ("accuracy", "underfit", "overfit", "undecided")
DECIDED = ("mean_selected", "calibration")
FAILURES = ("candidate_failed", "replication_failed")


def summary(cube: CubePath | xr.Dataset, by: str | Sequence[str] | None = None) -> xr.Dataset:
    """Summarise the done replications of each condition, or pool all factors but those in `by`.

    `accuracy`, `underfit`, `overfit` and `undecided` are shares that sum to 1; `mean_selected`
    and `calibration` are means over the decided replications. The kind's own variables follow,
    with `_bias` and `_rmse` where it declares a truth. Each has an `_mcse` twin. The summary
    of a large cube is lazy: select from it, then call `.compute()`.
    """
    cube = open_cube(cube)
    if "condition" not in cube.dims:  # One condition was selected.
        by_condition = [name for name in cube.coords if not cube[name].dims]
        cube = cube.expand_dims("condition").assign_coords(
            {name: ("condition", [cube[name].to_numpy().item()]) for name in by_condition}
        )
    pool = Pool(cube, [by] if isinstance(by, str) else by)
    sources = [*["selected"] * chooses(cube), "status", *declared(cube)]
    lazy = 8 * sum(cube[source].size for source in sources) >= LAZY_BYTES
    result = {"replications": pool.total(cube["done"].variable.sum("replication"))}
    for source in sources:
        for name, found in (_lazily if lazy else estimate)(cube, source, pool).items():
            result |= {name: found.mean, f"{name}_mcse": found.mcse}
    if "true_classes" in cube and by is None:
        result["true_classes"] = cube["true_classes"].variable.compute()
    return pool.label(result)


def chooses(cube: xr.Dataset) -> bool:
    """Whether the cube has the measures of CHOICES and DECIDED."""
    return "selected" in cube and "true_classes" in cube


def declared(cube: xr.Dataset) -> list[str]:
    """Name the variables that their kind declared with `mean` or `truth`."""
    return [str(name) for name, each in cube.data_vars.items() if "summary" in each.attrs]


def has_value(values: Any) -> Any:
    """Tell a variable's values from its fill. In a bool, False is a value."""
    return values != -1 if values.dtype.kind == "i" else values.notnull()


def estimate(cube: xr.Dataset, source: str, pool: Pool) -> dict[str, Estimate]:
    """Estimate the measures that rest on one variable: `selected`, `status` or a declared one."""
    truth = "true_classes" if source == "selected" else cube[source].attrs.get("truth")
    variables = {name: cube[name].variable for name in ("done", "status", source, truth) if name}
    found = pool.estimate(variables, partial(_measures, source, truth))
    if squares := found.get(name := f"{source}_rmse"):
        root = squares.mean**0.5
        mcse = squares.mcse / (2 * root.where(root > 0, np.inf))  # the delta method
        found[name] = Estimate(root, mcse, squares.cells)
    return found


def _measures(source: str, truth: str | None, cells: dict[str, Any]) -> Iterator[Measure]:
    done, values = cells["done"], cells[source]
    if source == "status":
        for name, code in zip(FAILURES, (CANDIDATE_FAILED, FAILED), strict=True):
            yield Measure(name, values == code, done)
    elif source == "selected":
        decided, excess = values >= 0, values - cells["true_classes"]
        yield Measure("accuracy", decided & (excess == 0), done)
        yield Measure("underfit", decided & (excess < 0), done)
        yield Measure("overfit", decided & (excess > 0), done)
        yield Measure("undecided", ~decided, done)
        yield Measure("mean_selected", values, done & decided)
        yield Measure("calibration", np.sign(excess), done & decided)
    else:
        counted = done & (cells["status"] != FAILED) & has_value(values)
        yield Measure(source, values, counted)
        if truth:
            error = values - cells[truth].astype(float)
            counted = counted & has_value(cells[truth])
            yield Measure(f"{source}_bias", error, counted)
            yield Measure(f"{source}_rmse", error * error, counted)


def _lazily(cube: xr.Dataset, source: str, pool: Pool) -> dict[str, Estimate]:
    """Return `estimate` as Dask arrays. No replications give their shapes at no cost."""
    import dask.array  # Only a large cube needs it.

    task = dask.delayed(partial(estimate, cube, source, pool))()

    def promised(blank: xr.Variable, value: Any) -> xr.Variable:
        return blank.copy(data=dask.array.from_delayed(value.data, blank.shape, blank.dtype))

    return {
        name: Estimate(*(promised(blank, task[name][j]) for j, blank in enumerate(blanks)))
        for name, blanks in estimate(cube.isel(replication=slice(0)), source, pool).items()
    }
