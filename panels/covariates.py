"""Covariates and times as models take them: with a value for each wave, or with interactions."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..errors import InputError, check_choice
from ..kernels.arrays import Floats
from .panel import Panel, categories_of
from .persons import align, column_names
from .times import DAYS

MAX_ORDER = 4  # columns in an interaction


def align_waves(values: Any, panel: Panel, name: str, unit: str = "days") -> Floats:
    """Return (person, wave) numbers, with NaN where one is missing.

    `values` is the name of a varying column, or anything that `align` takes with a column for each
    wave. Dates become the time in `unit` since each person's own date at the first wave.
    """
    column = by_wave(values, panel, name)
    shape = len(panel.persons), len(panel.waves)
    if column.dtype.kind in "mM":
        check_choice("The unit of time", unit, DAYS)
        times = np.asarray(column.dt.tz_localize(None) if column.dtype.kind == "M" else column)
        times = times.reshape(shape)
        if column.dtype.kind == "M":
            for row in np.flatnonzero(np.isnat(times[:, 0]) & ~np.isnat(times).all(axis=1))[:1]:
                raise InputError(
                    f"{name} has no date for person {panel.persons[row]} at the first wave, from "
                    "which their time is counted.",
                    "Fill it in, or give the times as numbers.",
                )
            times = times - times[:, :1]
        return np.asarray(times / np.timedelta64(1, "D") / DAYS[unit])
    if not pd.api.types.is_numeric_dtype(column):
        raise InputError(f"{name} holds {column.dtype} values, but it must hold numbers or dates.")
    numbers = column.to_numpy(float, na_value=np.nan, copy=True).reshape(shape)
    for row, _ in np.argwhere(np.isinf(numbers))[:1]:
        raise InputError(f"{name} is infinite for person {panel.persons[row]}.")
    return numbers


def by_wave(values: Any, panel: Panel, name: str) -> pd.Series:
    """Return what `align_waves` takes as one column of its own type, a person's waves together."""
    if isinstance(values, str):
        if values not in panel.varying:
            raise InputError(
                f"{name} names {values!r}, but the columns that were read with a value for each "
                f"wave are {list(panel.varying)}.",
                "Read it with $varying in read_panel, or pass its values.",
                varying=[values],
            )
        return pd.Series(panel.varying[values].ravel(), dtype=panel.varying_dtypes.get(values))
    dtype, labelled = None, False
    if isinstance(values, xr.DataArray):
        if set(values.dims) != {"person", "wave"}:
            raise InputError(f"{name} has the dimensions {values.dims}, not person and wave.")
        dtype, labelled = categories_of(values), "wave" in values.coords
        values = values.transpose("person", "wave")
    elif isinstance(values, pd.Series) and values.index.nlevels == 2:
        if values.index.has_duplicates:
            raise InputError(f"{name} has more than one value for a person at one wave.")
        values, labelled = values.unstack("wave" if "wave" in values.index.names else 1), True
    table, waves = align(values, panel, name), pd.Index(panel.waves)
    places = table.columns.get_indexer(waves)
    if (places >= 0).all() and (labelled or not isinstance(table.columns, pd.RangeIndex)):
        table = table.iloc[:, places]
    elif labelled or table.shape[1] != len(waves):
        raise InputError(
            f"{name} has the columns {table.columns.tolist()!r:.200}, but it needs one for each of "
            f"the waves {waves.tolist()!r:.200}."
        )
    column = pd.concat([each for _, each in table.items()], ignore_index=True)
    column = column.take(np.arange(len(column)).reshape(len(waves), -1).T.ravel())
    column = column.infer_objects() if dtype is None else column.astype(dtype)
    return column.reset_index(drop=True)


def align_terms(values: Any, panel: Panel, name: str, varying: bool = True) -> pd.DataFrame:
    """Return covariates for `models.terms.Terms`, with their categories kept.

    `values` is what `align` takes. Its names may also be interactions, as "age:sex", which bring
    their main effects along, and are listed in the result's `attrs["interactions"]`.

    There is a row for each person or, if covariates may be `varying`, for each person and wave:
    row `person * n_waves + wave`. Then `values` may also name varying columns, or be a (person,
    wave) DataArray, or a dict of such arrays and per-person values.
    """
    interactions: list[tuple[str, ...]] = []
    changing: dict[Any, Any] = {}
    order: list[Any] | None = None
    if isinstance(values, xr.DataArray) and "wave" in values.dims:
        values = {values.name or "x1": values}
    elif isinstance(values, xr.Dataset) and "wave" in values.dims:
        values = dict(values.data_vars)
    if (names := column_names(values, panel)) is not None:
        order, interactions = _expand(names, panel, name)
        changing = {each: each for each in order if varying and each in panel.varying}
        values = [each for each in order if each not in changing]
    elif isinstance(values, dict):
        changing = {key: each for key, each in values.items() if np.ndim(each) == 2}
        if changing and not varying:
            cause = f"{next(iter(changing))!r} varies over waves"
            raise InputError(f"{cause}, but {name} takes one value a person.")
        if changing:
            order = list(values)
            values = {key: values[key] for key in values if key not in changing}
    table = pd.DataFrame(index=range(len(panel.persons)))
    if not changing or len(values):
        table = align(values, panel, name)
    if varying:
        table = table.iloc[np.arange(len(table)).repeat(len(panel.waves))]
    table = table.reset_index(drop=True)
    for key, each in changing.items():
        table[key] = by_wave(each, panel, name)
    table = table if order is None else table[order]
    table.attrs = {"interactions": interactions}
    return table


def _expand(names: list[str], panel: Panel, name: str) -> tuple[list[str], list[tuple[str, ...]]]:
    """Return the columns in these names, and the interactions with all of their lower orders."""
    columns, interactions = list[str](), dict[frozenset[str], tuple[str, ...]]()
    for each in names:
        whole = each in panel.columns or each in panel.varying
        parts = [each] if whole else [part.strip() for part in each.split(":")]
        if len(set(parts)) < len(parts) or len(parts) > MAX_ORDER:
            raise InputError(
                f"{name} has {each!r}, but an interaction has 2 to {MAX_ORDER} different columns."
            )
        columns += parts
        for size in range(2, len(parts) + 1):
            for factors in combinations(parts, size):
                interactions.setdefault(frozenset(factors), factors)
    return list(dict.fromkeys(columns)), list(interactions.values())
