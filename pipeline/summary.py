"""Summaries of a cube over its replications, each with its Monte Carlo standard error."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csr_array

from ..conditions.tables import suggest
from .block import CANDIDATE_FAILED, FAILED
from .cube import CubePath, factors_of, open_cube

LAZY_BYTES = 200_000_000  # of the summarised variables as float64
CHUNK_BYTES = 16_000_000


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
            {name: ("condition", [cube[name].item()]) for name in by_condition}
        )
    pool = Pool(cube, [by] if isinstance(by, str) else by)
    cube = _needed(cube.reset_coords(factors_of(cube), drop=True))
    result = {"replications": pool.total(cube["done"].sum("replication")).astype(int)}
    for name, values, is_share in _measures(cube):
        mean, mcse = pool.mean(values.where(cube["done"]), is_share)
        if name.endswith("_rmse"):
            mean = np.sqrt(mean)
            mcse = mcse / (2 * mean.where(mean > 0, np.inf))  # the delta method
        result |= {name: mean, f"{name}_mcse": mcse}
    if "true_classes" in cube and by is None:
        result["true_classes"] = cube["true_classes"]
    return pool.label(xr.Dataset(result).drop_attrs())


def _needed(cube: xr.Dataset) -> xr.Dataset:
    """Keep the summarised variables: in memory if they are small, or else in Dask chunks."""
    names = [name for name in ("done", "status", "selected", "true_classes") if name in cube]
    for name, variable in cube.data_vars.items():
        if "summary" in variable.attrs:
            names += [str(name), variable.attrs.get("truth", name)]
    cube = cube[list(dict.fromkeys(names))]
    sizes = [8 * variable.size for variable in cube.data_vars.values()]
    if sum(sizes) < LAZY_BYTES:
        return cube.compute()
    across = max(1, cube.sizes["replication"] * CHUNK_BYTES // max(sizes))
    return cube.chunk(condition=-1, replication=across)


def _measures(cube: xr.Dataset) -> Iterator[tuple[str, Any, bool]]:
    """Yield each measure's name, its value in every cell, and whether its mean is a share."""
    if "selected" in cube and "true_classes" in cube:
        selected = cube["selected"]
        decided, excess = selected >= 0, selected - cube["true_classes"]
        yield "accuracy", decided & (excess == 0), True
        yield "underfit", decided & (excess < 0), True
        yield "overfit", decided & (excess > 0), True
        yield "undecided", ~decided, True
        yield "mean_selected", selected.astype(float).where(decided), False
        yield "calibration", np.sign(excess.astype(float).where(decided)), False
    yield "candidate_failed", cube["status"] == CANDIDATE_FAILED, True
    yield "replication_failed", cube["status"] == FAILED, True
    for name, variable in cube.data_vars.items():
        if "summary" not in variable.attrs:
            continue
        values = _present(variable).where(cube["status"] != FAILED)
        yield str(name), values, variable.dtype == bool
        if "truth" in variable.attrs:
            error = values - _present(cube[variable.attrs["truth"]])
            yield f"{name}_bias", error, False
            yield f"{name}_rmse", error**2, False


def _present(variable: xr.DataArray) -> xr.DataArray:
    values = variable.astype(float)
    return values.where(variable != -1) if variable.dtype.kind == "i" else values


class Pool:
    """Groups of conditions: those alike in the factors `by`, or each alone if that is None."""

    def __init__(self, cube: xr.Dataset, by: Sequence[str] | None) -> None:
        factors = factors_of(cube)
        self._by = None if by is None else list(dict.fromkeys(by))
        self._coordinates = {name: cube[name].variable.compute() for name in factors}
        if self._by is None:
            return
        for name in self._by:
            if name not in factors:
                raise ValueError(f"by is {name!r}, which is no factor. {suggest(name, factors)}")
        self._levels, group = {}, np.zeros(cube.sizes["condition"], dtype=int)
        for name in self._by:
            values = cube[name].to_numpy()
            codes, self._levels[name] = pd.factorize(values, sort=values.dtype.kind in "bif")
            group = group * len(self._levels[name]) + codes
        n_groups = math.prod(len(levels) for levels in self._levels.values())
        # Conditions of a group that share data sets form one unit, summed within a replication.
        stream = cube["stream"].to_numpy() if "stream" in cube else np.zeros_like(group)
        units, unit = np.unique(np.c_[group, stream], axis=0, return_inverse=True)
        self._to_groups = _adder("condition", "_group", group, n_groups)
        self._to_units = _adder("condition", "_unit", unit.ravel(), len(units))
        self._units_to_groups = _adder("_unit", "_group", units[:, 0], n_groups)

    def total(self, values: Any) -> Any:
        return values if self._by is None else self._to_groups(values)

    def mean(self, values: Any, is_share: bool) -> tuple[Any, Any]:
        """Return the mean over the cells that are not NaN, and its standard error."""
        count, total = values.count("replication"), values.sum("replication")
        # Conditions are fixed, not sampled, so each varies about its own mean.
        deviation = (values - total / count.clip(min=1)).fillna(0)
        if not is_share:
            deviation = deviation * np.sqrt(count / (count - 1).clip(min=1))
        if self._by is None:
            variance = (deviation**2).sum("replication")
        else:
            variance = self._units_to_groups((self._to_units(deviation) ** 2).sum("replication"))
        cells = self.total(count).where(lambda cells: cells > 0)
        mcse = (np.sqrt(variance) / cells).where(self.total(count > 1) > 0)
        return self.total(total) / cells, mcse

    def label(self, result: xr.Dataset) -> xr.Dataset:
        """Attach the factors: as coordinates of `condition`, or as a dimension each."""
        if self._by is None:
            return result.assign_coords(self._coordinates).transpose("condition", ...)
        sizes = {name: len(levels) for name, levels in self._levels.items()}
        spread = {
            name: each.variable.unstack(_group=sizes) if sizes else each.variable.isel(_group=0)
            for name, each in result.data_vars.items()
        }
        return xr.Dataset(spread, {**result.coords, **self._levels}).transpose(*sizes, ...)


def _adder(source: str, target: str, group: Any, size: int) -> Callable[[Any], Any]:
    """Return a function that sums the dimension `source` into its groups along `target`."""
    members = csr_array((np.ones(len(group)), (np.arange(len(group)), group)), (len(group), size))
    return partial(
        xr.apply_ufunc,
        lambda x: (x.reshape(-1, len(group)) @ members).reshape(*x.shape[:-1], size),
        input_core_dims=[[source]],
        output_core_dims=[[target]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {target: size}},
    )
