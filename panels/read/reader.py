"""From a user's data file to a labelled panel."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...errors import InputError, check_choice
from ...kernels.arrays import Bools, Floats
from ..panel import DIMS
from .cells import Column, decimal_mark, tidy
from .file import MAX_CELLS, Source, check_size, read_table
from .waves import MAX_WAVES, Grid, long_waves, wide_grid, wide_indicators, wide_times

ROW_ORDER = "#row"
SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average")

Names = str | Sequence[str]
Values = float | str | Sequence[Any] | Mapping[str, Any]  # for all columns, or by column


def read_panel(
    source: Source,
    *,
    id: str | None = None,
    wave: str | None = None,
    indicators: Names = (),
    waves: Sequence[Any] | None = None,
    times: Sequence[Any] | None = None,
    categories: Values = (),
    covariates: Names = (),
    ordered: Names | Mapping[str, Sequence[Any]] = (),
    unordered: Names = (),
    numeric: Names = (),
    missing: Values = (),
    real: Values = (),
    listwise: bool = False,
    names: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> xr.DataArray:
    """Read text, .xlsx, .sav, .dta, .parquet or a DataFrame as (person, wave, indicator).

    Long data take `id`, `wave` and `indicators`; wide data `waves`; one wave `indicators` alone.

    Parameters
    ----------
    id, wave
        The columns that name a row's person and wave. `wave="#row"` takes the order of the rows.
    indicators
        The columns to model; for wide data, optional names for the indicators.
    waves
        Wide: each wave's column or columns. Long: the wave labels, earliest first.
    times
        The waves' values or names, in place of those that the data suggest.
    categories
        The labels of categorical indicators, which become 0, 1, ...: one list, or one by indicator.
    covariates, ordered, unordered, numeric
        Person-level columns; the last three also declare their kind. `ordered` may give levels.
    missing, real
        Missing codes, and values that only look like them: one list, or one by column.
    listwise
        Drop everyone who lacks any indicator, wave or covariate.
    names, sheet, encoding, decimal
        The columns of a headerless file, a workbook's sheet, the text encoding (UTF-8), and the
        decimal mark where the file leaves it in doubt.

    `attrs["dropped"]` maps each reason to the ids dropped for it, and `attrs["categories"]` each
    declared indicator to its labels. `read_covariates` returns the covariates.
    """
    check_choice("decimal", decimal, (None, ".", ","))
    indicators = [str(name) for name in _listed(indicators)]
    wide = wave is None and waves is not None
    grid: Grid = wide_grid([_listed(row) for row in _listed(waves)]) if wide else [[*indicators]]
    if wide and not indicators:
        indicators = wide_indicators(grid)
    if not indicators or len(indicators) != len(grid[0]):
        raise InputError(
            "Name the columns to model.",
            "Long data or one wave take $indicators, and wide data $waves.",
            indicators=["a", "b"],
            waves=[["a1", "b1"], ["a2", "b2"]],
        )
    if wave not in (None, ROW_ORDER) and id is None:
        raise InputError("Long data need $id, the column that tells whose row it is.", id=...)
    kinds = _kinds(covariates, ordered=ordered, unordered=unordered, numeric=numeric)
    levels = _by_name("ordered", ordered if isinstance(ordered, Mapping) else (), kinds)
    categories = _by_name("categories", categories, indicators)

    keys = [name for name in (id, wave) if name is not None and name != ROW_ORDER]
    measured = [name for row in grid for name in row if name is not None]
    table = read_table(source, [*keys, *measured, *kinds], names, sheet, encoding)
    dtypes = table.cells.dtypes
    cells = {name: tidy(table.cells.pop(name)) for name in dtypes.index}  # One copy at a time.
    decimal = decimal or decimal_mark([cells[name] for name in cells if name != id])
    missing, real = _by_name("missing", missing, [*measured, *kinds]), _by_name("real", real, cells)
    columns = {
        name: Column(name, cells[name], table.labels.get(name, {}), decimal, real[name])
        for name in cells
    }
    columns |= {name: columns[name].without(codes) for name, codes in missing.items()}
    if id is not None:  # Without ids, an empty row is a person, or later ones would be renumbered.
        columns = _without_blank_rows(columns, id)
    rows = columns[measured[0]].cells.index
    if rows.empty:
        raise InputError("The data have no rows.")
    for name, column in columns.items():
        if not column.present.any():
            raise InputError(f"Column {name!r} has no values.")

    if id is not None:
        person, persons = _persons(columns[id])
    elif wave == ROW_ORDER:
        person, persons = np.zeros(len(rows), int), np.arange(1)
    else:
        person = np.arange(len(rows))
        persons = rows.to_numpy() if isinstance(source, pd.DataFrame) else person
    if wave is None:
        when, found = np.zeros(len(rows), int), wide_times(grid) if times is None else grid
    elif wave == ROW_ORDER:
        when = pd.Series(person).groupby(person).cumcount().to_numpy()
        found = list(range(1, when.max() + 2))
    else:
        when, found = long_waves(columns[wave], None if waves is None else _listed(waves))
    shape = len(persons), len(found), len(indicators)
    check_size(shape[1], MAX_WAVES, "waves")
    check_size(int(np.prod(shape)), MAX_CELLS, f"cells in a panel of shape {shape}")
    if id is not None:
        _check_once(columns[id], person * shape[1] + when, None if wave is None else found)

    values = np.full(shape, np.nan)
    for step, row in enumerate(grid):  # Long data have one step, and wide data no `when`.
        for place, (indicator, name) in enumerate(zip(indicators, row, strict=True)):
            if name is not None:
                values[person, when + step, place] = _scores(columns[name], categories[indicator])
    coords: dict[str, Any] = {
        "person": persons,
        "wave": np.asarray(found) if times is None else _times(times, shape[1]),
        "indicator": indicators,
    }
    for name, kind in kinds.items():
        own = dtypes[name]
        covariate = _covariate(columns[name], kind, levels[name], own, name in table.ordinal)
        coords[name] = _per_person(columns[name], covariate, person, len(persons))
    declared = {name: labels for name, labels in categories.items() if labels}
    panel = xr.DataArray(values, dims=DIMS, attrs={"categories": declared})
    panel = _drop(panel.assign_coords(coords), listwise)  # The constructor would copy each label.
    for indicator, scores in zip(indicators, panel.to_numpy().T, strict=True):
        if not np.fmin.reduce(scores, None) < np.fmax.reduce(scores, None):
            raise InputError(f"Indicator {indicator!r} is constant in all rows kept. Leave it out.")
    return panel


def read_covariates(panel: xr.DataArray) -> pd.DataFrame:
    """The covariates that came with a panel or a selection from it, indexed by person."""
    if "person" not in panel.dims:
        panel = panel.expand_dims("person")
    frame = pd.DataFrame(index=panel.get_index("person"))
    for name, coord in panel.coords.items():
        if name not in DIMS and "kind" in coord.attrs:
            values = np.atleast_1d(coord.to_numpy())
            if (kind := coord.attrs["kind"]) != "numeric":
                values = pd.Categorical(values, coord.attrs["levels"], ordered=kind == "ordered")
            frame[name] = values
    return frame


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _by_name(option: str, given: Any, names: Iterable[str]) -> dict[str, list[Any]]:
    """Spread an option that holds one list for all names, or a list for some."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, [] if given is None else _listed(given))
    for name in given:
        check_choice(f"A key of {option}=", name, list(names))
    return {name: _listed(given.get(name, ())) for name in names}


def _kinds(covariates: Names, **declared: Any) -> dict[str, str | None]:
    kinds: dict[str, str | None] = dict.fromkeys(_listed(covariates))
    for kind, names in declared.items():
        for name in _listed(names):
            if kinds.get(name):
                raise InputError(f"Covariate {name!r} is declared {kinds[name]} and {kind}.")
            kinds[name] = kind
    if clash := set(kinds) & set(DIMS):
        raise InputError(
            f"A covariate cannot be called {clash.pop()!r}, as an axis of the panel is."
        )
    return kinds


def _without_blank_rows(columns: dict[str, Column], id: str) -> dict[str, Column]:
    ids = columns[id]
    filled = np.any([column.present for column in columns.values() if column is not ids], axis=0)
    if not filled.all() and not ids.words[filled].any():
        ids.refuse(ids.words, "is a title or a note, not an id. Delete the row.")
    return {name: column.take(filled | ids.present) for name, column in columns.items()}


def _persons(column: Column) -> tuple[Any, Any]:
    """Each row's person as a position, and the sorted ids."""
    column.refuse(~column.present, "leaves the row without an id.")
    for cell in column.cells.iloc[-3:]:
        if str(cell).lower() in SUMMARY_ROWS:
            column.refuse(column.cells == cell, "marks a summary, not a person. Delete the row.")
    ids = column.identifiers()
    return ids.codes.astype(int), ids.categories.to_numpy()


def _check_once(ids: Column, slot: Any, waves: Any) -> None:
    if (again := np.bincount(slot)[slot] > 1).any():
        same = slot == (first := slot[again][0])
        where = "row (long data need $wave)"
        if waves is not None:
            where = f"row for wave {waves[first % len(waves)]}"
        rows = ", ".join(map(str, ids.cells.index[same][:5]))
        ids.refuse(
            same,
            f"is a duplicate: this person has more than one {where}, in rows {rows}.",
            wave=...,
        )


def _times(times: Sequence[Any], n_waves: int) -> Any:
    index = pd.Index(_listed(times))
    rising = index.dtype.kind not in "iuf" or index.is_monotonic_increasing
    if len(index) != n_waves or index.has_duplicates or not rising:
        raise InputError(f"times is {times!r}, but it must hold {n_waves} rising numbers or names.")
    return index.to_numpy()


def _scores(column: Column, labels: list[Any]) -> Floats:
    if not labels:
        return column.numbers("or list the indicator's labels in $categories.", categories=...)
    return np.where(column.present, column.positions(labels, "categories"), np.nan)


def _covariate(
    column: Column, kind: str | None, levels: list[Any], dtype: Any, ordinal: bool
) -> Floats | pd.Categorical:
    """Type a covariate as declared, or else as the source has it."""
    if isinstance(dtype, pd.CategoricalDtype) and kind != "numeric" and not levels:
        levels = dtype.categories.tolist()
        kind = kind or ("ordered" if dtype.ordered else "unordered")
    if levels:
        places = column.positions(levels, "ordered")
        return pd.Categorical.from_codes(places, levels, ordered=kind == "ordered")
    text = (column.words == column.present).all()
    if kind is None and (text or column.fully_labelled):
        kind = "ordered" if ordinal and not text else "unordered"
    if kind == "ordered":
        column.refuse(
            column.words,
            "has no known rank.",
            "List the levels, as in $ordered.",
            ordered={column.name: ["low", "high"]},
        )
    if kind in ("ordered", "unordered"):
        return column.factor(kind == "ordered")
    return column.numbers(
        "or declare the covariate in $unordered or $ordered.", unordered=..., ordered=...
    )


def _per_person(column: Column, covariate: Any, person: Any, n_persons: int) -> xr.Variable:
    """Reduce a covariate to one value a person; it need stand in only one of their rows."""
    factor = isinstance(covariate, pd.Categorical)
    numbers = np.where(column.present, covariate.codes if factor else covariate, np.nan)
    first = pd.Series(numbers).groupby(person).first().to_numpy()
    column.refuse(
        column.present & (numbers != first[person]),
        "differs from this person's earlier rows, but a covariate has one value a person.",
    )
    if not factor:
        return xr.Variable("person", first, {"kind": "numeric"})
    levels = covariate.categories.tolist()
    values = np.array([*levels, np.nan], object)[np.nan_to_num(first, nan=-1).astype(int)]
    kind = "ordered" if covariate.ordered else "unordered"
    return xr.Variable("person", values, {"kind": kind, "levels": levels})


def _drop(panel: xr.DataArray, listwise: bool) -> xr.DataArray:
    absent = np.isnan(panel.to_numpy())
    reasons: dict[str, Bools] = {"no value on any indicator": absent.all(axis=(1, 2))}
    if listwise:
        reasons["listwise deletion: an indicator is missing"] = absent[:, ~absent.all(0)].any(1)
        reasons["listwise deletion: a covariate is missing"] = (
            read_covariates(panel).isna().any(axis=1).to_numpy()
        )
    kept, dropped = np.ones(len(panel), bool), {}
    for reason, applies in reasons.items():
        if ids := panel["person"].to_numpy()[kept & applies].tolist():
            dropped[reason] = ids
        kept &= ~applies
    if not kept.any():
        raise InputError(f"Nobody is left in the data ({'; '.join(dropped)}).")
    return panel.isel(person=kept).assign_attrs(dropped=dropped)
