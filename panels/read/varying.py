"""Columns with a value for each person and wave, such as stress, age or the date of a visit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...errors import InputError
from ..times import as_dates, counter
from .cells import Column
from .spelling import TEXT, like
from .variables import DATE, covariate, described

Sources = dict[str, list[str | None]]  # by name: its column at each wave, or one for all waves

PACKED_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\.0)?"


def varying_sources(varying: Any, n_columns: int, checked: bool) -> Sources:
    """Each name's columns. Their order is `checked` unless the user gave the waves' times."""
    if not isinstance(varying, Mapping):
        names = [varying] if isinstance(varying, str) else varying or ()
        varying = {name: name for name in names}
    sources: Sources = {}
    for name, columns in varying.items():
        columns = [columns] if isinstance(columns, str) else list(columns)
        named = [str(column) for column in columns if column is not None]
        if len(columns) != n_columns or not named:
            wide = n_columns > 1
            raise InputError(
                f"varying gives {name!r} the columns {columns}, but "
                + (f"the data have {n_columns} waves." if wide else "it needs just one."),
                "List its column at each wave, as in $varying. Put None, or on the command line a "
                "gap, where it was not measured." * wide,
                varying={name: [f"{name}{wave + 1}" for wave in range(min(n_columns, 10))]},
            )
        if checked and (found := counter(named)) and found[0] != sorted(found[0]):
            raise InputError(
                f"The columns of {name!r} are numbered {', '.join(map(str, found[0]))}.",
                "List them earliest first or, if they are, give the waves' times in $times.",
                times=...,
            )
        sources[str(name)] = [None if column is None else str(column) for column in columns]
    return sources


def per_wave(
    name: str,
    columns: Sequence[Column | None],
    typing: tuple[str | None, list[Any], Any, bool],
    cell: tuple[Any, Any],
    shape: tuple[int, int],
) -> xr.Variable:
    """Lay a variable out as (person, wave).

    `typing` is what `covariate` takes. `cell` holds each row's person and wave; a wave of -1 is
    none. Wide data have a column for each wave.
    """
    held = {step: column for step, column in enumerate(columns) if column is not None}
    values = _typed(name, list(held.values()), typing)
    flat = values
    if isinstance(values, pd.Categorical):
        flat = np.where(values.codes < 0, np.nan, values.codes)
    grid = np.full(shape, None, flat.dtype)
    person, when = cell
    for (step, column), own in zip(held.items(), np.split(flat, len(held)), strict=True):
        rows = column.present & (when >= 0)
        at = person[rows], when[rows] + step
        grid[at] = own[rows]
        column.take(rows).refuse(
            grid[at] != own[rows], "differs from another row of this person for the same wave."
        )
    if grid.dtype.kind in "mM":
        return xr.Variable(("person", "wave"), grid, {"kind": "date"})
    return described(("person", "wave"), grid, values)


def _typed(name: str, columns: list[Column], typing: Any) -> Any:
    """The columns' values, one after the other: numbers, dates or a Categorical."""
    pooled = _pooled(name, columns)
    if typing[0] is None and (dates := _dates(columns, pooled)) is not None:
        return dates
    typed = [covariate(column, *typing) for column in columns]
    if not all(isinstance(each, pd.Categorical) for each in typed):
        return np.concatenate([covariate(each, "numeric", [], None, False) for each in columns])
    if len(columns) == 1:
        return typed[0]
    for column in columns:
        for code, label in column.labels.items():
            if (other := pooled.labels[code]) != label:
                raise InputError(
                    f"The code {code!r} of {name!r} is labelled {label!r} in column "
                    f"{column.name!r}, but {other!r} at another wave.",
                    "Give the columns the same codes and labels.",
                )
    return covariate(pooled, *typing)


def _pooled(name: str, columns: list[Column]) -> Column:
    """All waves as one column, so that they share their categories and their form of date."""
    cells = [column.cells for column in columns]
    if len({each.dtype.kind.replace("i", "f") for each in cells}) > 1:
        cells = [each.astype(TEXT) for each in cells]
    labels = {code: label for column in columns for code, label in column.labels.items()}
    return replace(columns[0], name=name, cells=pd.concat(cells), labels=labels)


def _dates(columns: list[Column], pooled: Column) -> Any:
    """The cells as dates or durations, or None if they are not such."""
    codes, distinct = pd.factorize(pooled.cells)
    if distinct.dtype.kind not in "mM":
        pattern = f"{DATE}|{PACKED_DATE}"
        if like(pooled.cells.dropna().head(1000), pattern).mean() <= 0.5:
            return None
        for column in columns:
            odd = column.present & ~like(column.cells, pattern)
            first = [str(cell)[:60].removesuffix(".0") for cell in column.cells[odd][:1]]
            column.refuse(odd, "is not a date.", "Correct it, or pass $missing.", missing=first)
    fix = "Write them all as 2024-01-31."
    try:
        dates = as_dates(distinct)
    except InputError as error:
        raise InputError(f"{pooled.name!r}: {error.cause}", fix) from None
    if dates is None:
        cause = f"The dates of {pooled.name!r} are not all real days, written in one way"
        raise InputError(f"{cause}: {list(map(str, distinct[:4]))}, ...", fix)
    if isinstance(dates, pd.DatetimeIndex):  # Databases put 1900-01-01 or 9999-12-31 for none.
        stand_in = np.append((dates.year <= 1900) | (dates.year > 2200), False)[codes]
        for column, odd in zip(columns, np.split(stand_in, len(columns)), strict=True):
            first = column.cells.astype(TEXT)[odd][:1].tolist()
            column.refuse(odd, "looks like a missing date.", "Pass $missing.", missing=first)
    return np.append(dates.as_unit("ns").to_numpy(), np.array(None, dates.to_numpy().dtype))[codes]
