"""The order and the values of waves, from a long file's labels or a wide file's column names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from .cells import Column
from .file import check_size

MAX_WAVES = 1000

Grid = list[list[str | None]]  # column names by wave and indicator; None where not measured


def long_waves(column: Column, order: Sequence[Any] | None) -> tuple[Any, Any]:
    """Each row's wave as a position, and the waves' values in order."""
    column.refuse(~column.present, "leaves the row without a wave.")
    if order is not None:
        return column.positions(order, "waves"), list(order)
    if column.cells.dtype.kind == "M":
        return pd.factorize(column.cells, sort=True)
    places, labels = pd.factorize(column.cells)
    check_size(len(labels), MAX_WAVES, f"waves in column {column.name!r}")
    remedy = f"list the waves {list(labels[:12])} in $waves, earliest first."
    values: Any
    if not column.words.all():
        column.refuse(
            column.words | np.isinf(column.parsed),
            f"is not a number. Correct it, or {remedy}",
            waves=...,
        )
        replace(column, real=[*column.real, *range(-98, 100)]).check_codes()  # Month 9 is no code.
        places, values = pd.factorize(column.parsed)
    elif len(labels) == 1:
        return places, list(labels)
    elif (values := _counter(list(labels))) is None:
        raise InputError(
            f"The labels in column {column.name!r} have no natural order; {remedy}", waves=...
        )
    values, rank = np.unique(values, return_inverse=True)
    return rank[places], values.astype(int) if (values % 1 == 0).all() else values


def wide_grid(waves: list[list[Any]]) -> Grid:
    grid: Grid = [[None if name is None else str(name) for name in wave] for wave in waves]
    if len({len(wave) for wave in grid}) != 1 or not all(map(any, zip(*grid, strict=True))):
        raise InputError(
            f"$waves lists {[len(wave) for wave in grid]} columns, but each wave needs one per "
            "indicator. Put None where an indicator was not measured.",
            waves=...,
        )
    stems = [[re.sub(r"\d+", "", str(name).lower()) for name in wave] for wave in grid]
    for wave, own in zip(grid, stems, strict=True):
        if own != stems[0] and sorted(own) == sorted(stems[0]) and None not in wave:
            raise InputError(f"$waves lists {grid[0]} and {wave} in different orders.", waves=...)
    return grid


def wide_times(grid: Grid) -> list[int]:
    """The numbers that the column names agree on (verb1, verb2, verb4), or else 1, 2, 3, ..."""
    found = [_counter(names) for names in zip(*grid, strict=True) if None not in names]
    if not found or found[0] is None or any(times != found[0] for times in found):
        return list(range(1, len(grid) + 1))
    if (np.diff(found[0]) <= 0).any():
        raise InputError(
            f"The columns in $waves are numbered {found[0]}. List them earliest first or, if "
            "they are, give their times in $times.",
            waves=...,
            times=...,
        )
    return found[0]


def wide_indicators(grid: Grid) -> list[str]:
    """Name each indicator by what its columns share (anx_t1, anx_t2: anx), or by the first."""
    columns = [[name for name in names if name] for names in zip(*grid, strict=True)]
    stems = []
    for names in columns:
        for mark in re.finditer(r"(?:(?:^|[ ._])(?:t|w|wave|time))?[ ._]?\d+", names[0], re.I):
            before, after = names[0][: mark.start()], names[0][mark.end() :]
            if _counter(names) and all(name.endswith(after) for name in names):
                stems.append((before + after).strip(" ._"))
                break
    usable = len(set(stems) - {""}) == len(columns)
    return stems if usable else [names[0] for names in columns]


def _counter(labels: Sequence[str]) -> list[int] | None:
    """The whole number in which alone the labels differ: 1, 2, 10 for T1, T2, T10."""
    # Dates, fractions and signed numbers stay in one piece, and so are not taken for counts.
    parts = [re.split(r"((?:(?<!\S)-)?\d+(?:[.,/:-]\d+)*)", label.lower()) for label in labels]
    if len({len(pieces) for pieces in parts}) > 1:
        return None
    varying = [pieces for pieces in zip(*parts, strict=True) if len(set(pieces)) > 1]
    if len(varying) != 1 or not all(re.fullmatch(r"-?\d+", piece) for piece in varying[0]):
        return None
    return [int(piece) for piece in varying[0]]
