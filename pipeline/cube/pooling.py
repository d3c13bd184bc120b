"""Means over replications and their standard errors, for conditions alone or pooled.

Pooled conditions weigh equally, however many replications each has. The cube is read a slab at a
time, so memory does not grow with the replications.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...conditions.tables import suggest
from ...errors import InputError
from ..kind import CELL
from .reader import factors_of

SLAB_VALUES = 2_000_000
Variables = Mapping[str, xr.Variable]


class Measure(NamedTuple):
    name: str
    values: Any  # by cell; the mean of a bool is a share
    counted: Any  # true in the cells that count


class Estimate(NamedTuple):
    mean: xr.Variable
    mcse: xr.Variable
    cells: xr.Variable  # how many counted
    conditions: xr.Variable  # how many had any that did


class Pool:
    """Groups of conditions: those alike in the factors `by`, or each alone if that is None."""

    def __init__(self, cube: xr.Dataset, by: Sequence[str] | None) -> None:
        factors, self.apart = factors_of(cube), by is None
        self._coords = {k: v.variable for k, v in cube.coords.items() if k not in factors}
        if by is None:
            self._sizes = {"condition": cube.sizes["condition"]}
            self._coords |= {name: cube[name].variable.compute() for name in factors}
            self._group = self._unit = np.arange(cube.sizes["condition"])
            self._rest = np.zeros_like(self._group)
            return
        self._sizes, self._group = {}, np.zeros(cube.sizes["condition"], dtype=int)
        for name in dict.fromkeys(by):
            if name not in factors:
                raise InputError(f"by is {name!r}, which is no factor. {suggest(name, factors)}")
            values = cube[name].to_numpy()
            codes, levels = pd.factorize(values, sort=values.dtype.kind in "bif")
            self._sizes[name], self._coords[name] = len(levels), xr.Variable(name, levels)
            self._group = self._group * len(levels) + codes
        pooled = [pd.factorize(cube[name].to_numpy())[0] for name in factors if name not in by]
        self._rest = _numbered(0 * self._group, *pooled)  # its combination of the pooled factors
        # Conditions of a group that share data sets form one unit, summed within a replication.
        stream = cube["stream"].to_numpy() if "stream" in cube else np.zeros_like(self._group)
        self._unit = _numbered(self._group, stream)

    def total(self, values: xr.Variable) -> xr.Variable:
        """Sum (condition, ...) within each group."""
        sums = np.zeros((math.prod(self._sizes.values()), *values.shape[1:]), values.dtype)
        np.add.at(sums, self._group, values.to_numpy())
        shape = *self._sizes.values(), *values.shape[1:]
        return xr.Variable((*self._sizes, *values.dims[1:]), sums.reshape(shape))

    def coverage(self, present: xr.Variable) -> tuple[xr.Variable, xr.Variable]:
        """Count each group's conditions that are present, and those that it lacks.

        A group lacks each combination of the pooled factors that the cube has anywhere.
        """
        held = present.to_numpy()
        first = np.zeros_like(held)
        places = np.unique(_numbered(self._group, self._rest)[held], return_index=True)[1]
        first[np.flatnonzero(held)[places]] = True
        distinct = self.total(xr.Variable("condition", 1 * first))
        return self.total(1 * present), self._rest.max(initial=0) + 1 - distinct

    def label(self, variables: Variables) -> xr.Dataset:
        """Attach the factors, as coordinates of `condition` or a dimension each, and the labels."""
        dims = {*self._sizes, *(dim for each in variables.values() for dim in each.dims)}
        coords: Any = {name: each for name, each in self._coords.items() if {*each.dims} <= dims}
        # `Dataset.drop_attrs` would take longer than all the sums of a small cube.
        data, coords = ({k: (v.dims, v.data) for k, v in d.items()} for d in (variables, coords))
        return xr.Dataset(data, coords)

    def estimate(
        self, variables: Variables, measures: Callable[[Any], Iterable[Measure]]
    ) -> dict[str, Estimate]:
        """Estimate the mean of each measure that a slab of these variables gives."""
        sizes = {dim: size for each in variables.values() for dim, size in each.sizes.items()}
        dims = ["condition", *(dim for dim in sizes if dim not in CELL), "replication"]
        parts: dict[str, list[Any]] = {}
        batches = list(self._batches(math.prod(sizes[dim] for dim in dims[1:])))
        for rows in batches:
            for name, sums in _sums(variables, measures, dims, rows, self._unit[rows]).items():
                parts.setdefault(name, []).append(sums)
        back, found = np.argsort(np.concatenate(batches)), {}
        for name, batched in parts.items():
            count, total, variance = xr.Variable.concat(batched, "condition")[:, back]
            conditions = self.total(1 * (count > 0))
            divisor = conditions.where(conditions > 0)
            # One value says nothing of its condition's spread.
            mcse = (self.total(variance) ** 0.5 / divisor).where(self.total(1 * (count == 1)) == 0)
            mean = self.total(total / count.clip(1)) / divisor
            found[name] = Estimate(mean, mcse, self.total(count).astype(int), conditions)
        return found

    def _batches(self, per_condition: int) -> Iterator[Any]:
        """Yield the conditions of whole units, about a slab's worth at a time."""
        order = np.argsort(self._unit, kind="stable")
        first = np.searchsorted(self._unit[order], self._unit[order])
        batch = first // max(1, SLAB_VALUES // max(1, per_condition))
        yield from np.split(order, np.flatnonzero(np.diff(batch)) + 1)


def _numbered(*columns: Any) -> Any:
    """Number the distinct rows."""
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def _sums(
    variables: Variables,
    measures: Callable[[Any], Iterable[Measure]],
    dims: list[Any],
    rows: Any,
    units: Any,
) -> dict[str, xr.Variable]:
    """Return each measure's count, its total and its mean's variance, as (sum, condition, ...).

    The variance of the sum of a unit's means stands with its first condition.
    """
    variables = {k: v.isel(condition=rows, missing_dims="ignore") for k, v in variables.items()}
    length = variables["done"].sizes["replication"]
    largest = max(each.size for each in variables.values())
    width = max(1, length * 2 * SLAB_VALUES // max(1, largest))
    starts = range(0, max(1, length), width)

    @lru_cache(1)  # Both passes share the one slab that usually holds all the replications.
    def slab(start: int) -> list[tuple[Measure, Any]]:
        cut = {"replication": slice(start, start + width)}
        cells = {k: _loaded(v.isel(cut, missing_dims="ignore"), dims) for k, v in variables.items()}
        return [_masked(measure, dims) for measure in measures(cells)]

    sums: dict[str, xr.Variable] = {}
    for start in starts:
        for (name, values, counted), own in slab(start):
            blank = xr.Variable(["sum", *own[:-1]], np.zeros((3, *values.shape[:-1])))
            count, total, _ = sums.setdefault(name, blank).data
            count += np.count_nonzero(counted, axis=-1)
            total += values.sum(axis=-1, dtype=float)
    firsts = np.flatnonzero(np.diff(units, prepend=-1))
    for start in starts:
        for (name, values, counted), _ in slab(start):
            count, total, variance = sums[name].data
            # Conditions are fixed, not sampled, so each varies about its own mean.
            deviation = values - (total / count.clip(1))[..., None]
            deviation *= counted
            freedom = count if values.dtype == bool else count - 1
            deviation /= np.sqrt(count * freedom).clip(1)[..., None]
            if len(firsts) < len(units):
                deviation = np.add.reduceat(deviation, firsts)
            variance[firsts] += np.vecdot(deviation, deviation)
    return sums


def _loaded(variable: xr.Variable, dims: list[Any]) -> xr.Variable:
    """Read a variable with its replications innermost, where every sum runs fastest."""
    variable = variable.compute().transpose(*dims, missing_dims="ignore")
    return xr.Variable(variable.dims, np.array(variable.data, order="C", copy=None))


def _masked(measure: Measure, dims: list[Any]) -> tuple[Measure, list[Any]]:
    """Return a measure as arrays of one shape, 0 where it does not count, and their dimensions."""
    sizes = {**measure.values.sizes, **measure.counted.sizes}
    own = {dim: sizes[dim] for dim in dims if dim in sizes}
    values, counted = (each.set_dims(own).data for each in measure[1:])
    return Measure(measure.name, np.where(counted, values, False), counted), list(own)
