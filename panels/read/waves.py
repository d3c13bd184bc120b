"""The order and the values of waves, from a long file's labels or a wide file's column names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...errors import InputError
from ...kernels.arrays import Bools
from ..times import DAYS, FEWER_WAVES, as_dates, counter, elapsed, named_times
from .cells import Column
from .header import check_size

MAX_WAVES = 1000

Grid = list[list[str | None]]  # column names by wave and indicator; None where not measured


def wave_axis(values: Any, spaced: bool = True) -> xr.Variable:
    """Label the waves. Unless they are `spaced`, their numbers give only their order."""
    return xr.Variable("wave", np.asarray(values), {} if spaced else {"spacing": "unknown"})


def long_waves(column: Column, scored: Bools, order: Any) -> tuple[Any, xr.Variable]:
    """Each row's wave as a position, and the waves in order.

    A row that is not `scored`, such as REDCap's for enrolment, need not belong to a wave.
    """
    column.refuse(scored & ~column.present, "leaves the row without a wave.")
    scored = column.cells.isin(column.cells[scored].unique()).to_numpy(bool)  # or in such a wave
    if order is not None:
        rows = scored | column.present & column.holds(order)
        places, waves = _listed_waves(column.take(rows), order)
    else:
        rows = column.present.copy()
        # An empty wave that has its place in time stays, or a chain would skip a step.
        if (found := _ordered_waves(column.take(rows))) is None:
            found = _ordered_waves(column.take(rows := scored))
        if found is None:
            column = column.take(scored)
            labels = [str(label) for label in column.cells.unique()[:12]]
            remedy = f"List the waves {labels} in $waves, earliest first."
            if not column.is_text:
                column.refuse(
                    column.words, "is not a number.", f"Correct it. Or: {remedy}", waves=...
                )
            cause = f"The labels in column {column.name!r} have no natural order."
            raise InputError(cause, remedy, waves=...)
        places, waves = found
    when = np.full(len(rows), -1)
    when[rows] = places
    return when, waves


def _listed_waves(column: Column, order: Sequence[Any]) -> tuple[Any, xr.Variable]:
    if column.cells.dtype.kind == "M" and (dates := as_dates(order)) is not None:
        places = dates.get_indexer(column.cells.dt.tz_localize(None))
        column.refuse(places < 0, "is not among the dates in $waves.", waves=...)
        return places, wave_axis(dates)
    return column.positions(order, "waves"), wave_axis(order)


def _ordered_waves(column: Column) -> tuple[Any, xr.Variable] | None:
    """Order numbers, dates, or labels that differ in one number. Anything else gives None."""
    places, labels = pd.factorize(column.cells)
    check_size(len(labels), MAX_WAVES, f"waves in column {column.name!r}", FEWER_WAVES)
    spaced, values = True, None
    if column.is_text:
        values = as_dates(labels)
        if values is None and len(labels) == 1:
            return places, wave_axis(list(labels))
        if values is None and (found := counter(list(labels))):
            values, spaced = pd.Index(found[0]), named_times(list(labels)) is not None
    elif not column.words.any():
        column.refuse(np.isinf(column.parsed), "is infinite.")
        replace(column, real=[*column.real, *range(-98, 100)]).check_codes()  # Month 9 is no code.
        places, numbers = pd.factorize(column.parsed)
        values = pd.Index(numbers.astype(int) if (numbers % 1 == 0).all() else numbers)
        if column.fully_labelled:  # 1, 2, 3 may stand for baseline, 3 months and 12 months.
            named = named_times([column.labels[number] for number in numbers])
            spaced = named is not None and np.ptp(np.subtract(named, numbers)) == 0
    if values is None:
        return None
    rank, values = pd.factorize(values, sort=True)
    return rank[places], wave_axis(values, spaced)


def timed(waves: xr.Variable, times: list[Any]) -> xr.Variable:
    """Replace the waves' values by the user's, or their dates by the time elapsed in a unit."""
    if len(times) == 1 and times[0] in DAYS and (dates := as_dates(waves.to_numpy())) is not None:
        return xr.Variable("wave", elapsed(dates, times[0]), {"units": times[0]})
    index = pd.Index(times)
    rising = index.dtype.kind not in "iufmM" or index.is_monotonic_increasing
    if len(index) != len(waves) or index.has_duplicates or not rising:
        remedy = f"It must hold {len(waves)} rising numbers or names, or a unit for dates."
        raise InputError(f"times is {times!r}.", remedy, option="times")
    return wave_axis(index.to_numpy())


def wide_grid(waves: list[list[Any]]) -> Grid:
    grid: Grid = [[None if name is None else str(name) for name in wave] for wave in waves]
    if len({len(wave) for wave in grid}) != 1 or not all(map(any, zip(*grid, strict=True))):
        raise InputError(
            f"$waves lists {[len(wave) for wave in grid]} columns, but each wave needs one per "
            "indicator.",
            "Put None, or on the command line a gap, where an indicator was not measured.",
            waves=...,
        )
    stems = [[re.sub(r"\d+", "", str(name).lower()) for name in wave] for wave in grid]
    for wave, own in zip(grid, stems, strict=True):
        if own != stems[0] and sorted(own) == sorted(stems[0]) and None not in wave:
            raise InputError(f"$waves lists {grid[0]} and {wave} in different orders.", waves=...)
    return grid


def wide_waves(grid: Grid, checked: bool) -> xr.Variable:
    """The times or dates that the column names agree on (verb1, verb2, verb4), or else 1, 2, 3, ...

    Unless the order is `checked`, because the user gives the times, they need not rise.
    """
    series: Any = [names for names in zip(*grid, strict=True) if None not in names]
    found: Any = [named_times(names) for names in series]
    if checked and len(grid[0]) == 1 and found == [None] and len(grid) > 1:
        found = [as_dates(series[0])]
    elif not found or any(times != found[0] for times in found):
        found = [None]
    if found[0] is None:
        return wave_axis(range(1, len(grid) + 1), spaced=len(grid) == 1)
    if checked and not (
        pd.Index(found[0]).is_monotonic_increasing and pd.Index(found[0]).is_unique
    ):
        raise InputError(
            f"The columns in $waves are numbered {', '.join(map(str, found[0]))}.",
            "List them earliest first or, if they are, give their times in $times.",
            waves=...,
            times=...,
        )
    return wave_axis(found[0])


def wide_indicators(grid: Grid) -> list[str]:
    """Name each indicator by what its columns share (anx_t1, anx_t2: anx), or by the first."""
    columns = [[name for name in names if name] for names in zip(*grid, strict=True)]
    stems = []
    for names in columns:
        for mark in re.finditer(r"(?:(?:^|[ ._])(?:t|w|wave|time))?[ ._]?\d+", names[0], re.I):
            before, after = names[0][: mark.start()], names[0][mark.end() :]
            if counter(names) and all(name.endswith(after) for name in names):
                stems.append((before + after).strip(" ._"))
                break
    usable = len(set(stems) - {""}) == len(columns)
    return stems if usable else [names[0] for names in columns]
