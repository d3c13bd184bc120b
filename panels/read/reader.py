"""From a user's data file to a labelled panel."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...errors import InputError, as_list, check_choice
from ...kernels.arrays import Bools
from ..panel import DIMS, Roster, numbered, person_columns
from ..times import FEWER_WAVES
from .cells import Column, tidy
from .file import Source, read_columns
from .header import Stored, check_cells, check_size
from .rows import check_ids, check_questions, check_summaries, count_headers
from .spelling import decimal_mark, proves_point
from .variables import answers, covariate, per_person, scores
from .varying import per_wave, varying_sources
from .waves import (
    MAX_WAVES,
    Grid,
    long_waves,
    timed,
    wave_axis,
    wide_grid,
    wide_indicators,
    wide_waves,
)

ROW_ORDER = "#row"

Names = str | Sequence[str]
Values = float | str | Sequence[Any] | Mapping[str, Any]  # for all columns, or by column
Lists = dict[Any, list[Any]]  # by column or indicator


def read_panel(
    source: Source,
    *,
    id: str | None = None,
    wave: str | None = None,
    indicators: Names = (),
    waves: Sequence[Any] | None = None,
    times: str | Sequence[Any] | None = None,
    categories: Values = (),
    covariates: Names = (),
    varying: Names | Mapping[str, Sequence[str | None]] = (),
    ordered: Names | Mapping[str, Sequence[Any]] = (),
    unordered: Names = (),
    numeric: Names = (),
    missing: Values = (),
    real: Values = (),
    listwise: bool = False,
    names: Sequence[str] | None = None,
    widths: Sequence[int] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> xr.DataArray:
    """Read text, Excel, .sav, .dta, .parquet or a DataFrame as (person, wave, indicator).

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
        The waves' values or names, in place of those that the data suggest; or a unit, such as
        "months", in which to count the time between dates.
    categories
        The labels of categorical indicators, which become 0, 1, ...: one list, or one by indicator.
        Answers in words that are not listed here keep the labels that occur.
    covariates, ordered, unordered, numeric
        Person-level columns; the last three also declare their kind. `ordered` may give levels.
    varying
        Columns with a value for each wave, such as stress or a visit's date. Wide data list each
        one's columns: `{"stress": ["s1", "s2"]}`. The three kinds may name these too.
    missing, real
        Missing codes, and values that only look like them: one list, or one by column.
    listwise
        Drop everyone who lacks any indicator, wave or covariate.
    names, widths
        The columns of a file with no header, and their widths if fixed columns touch.
    sheet, encoding, decimal
        A workbook's sheet, the text's encoding, and the decimal mark, where these are in doubt.

    `attrs["dropped"]` maps each reason to the ids dropped for it, and `attrs["categories"]` each
    categorical indicator to its labels. `attrs["labels"]` holds the variable labels of an SPSS or
    Stata file. `read_covariates` returns the covariates.
    """
    check_choice("decimal", decimal, (None, ".", ","))
    indicators = [str(name) for name in as_list(indicators)]
    wide = wave is None and waves is not None
    grid: Grid = wide_grid([as_list(row) for row in as_list(waves)]) if wide else [[*indicators]]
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
        raise InputError(
            "Long data need the column that tells whose row it is, as in $id.", id="id"
        )
    untimed = times is None or len(as_list(times)) != len(grid)
    sources = varying_sources(varying, len(grid), untimed)
    kinds = _kinds(covariates, sources, ordered=ordered, unordered=unordered, numeric=numeric)
    levels = _by_name("ordered", ordered if isinstance(ordered, Mapping) else (), kinds)
    categories = _by_name("categories", categories, indicators)

    keys = [name for name in (id, wave) if name is not None and name != ROW_ORDER]
    measured = [name for row in grid for name in row if name is not None]
    held: Lists = {name: list(filter(None, sources.get(name, [name]))) for name in kinds}
    others = list(dict.fromkeys(column for each in held.values() for column in each))
    missing = _by_column("missing", missing, [*measured, *others], held)
    real = _by_column("real", real, [*keys, *measured, *others], held)
    stored = read_columns(source, [*keys, *measured, *others], names, widths, sheet, encoding)
    dtypes = stored.cells.dtypes
    series = {name: [row[j] for row in grid if row[j]] for j, name in enumerate(indicators)}
    listed = {name: levels[each] for each in held for name in held[each]}
    listed |= {name: categories[each] for each in series for name in series[each]}
    columns = _columns(stored, id, missing, real, listed, decimal)
    scored = np.any([columns[name].present for name in measured], axis=0)
    if id is not None:
        check_ids(columns[id], scored)
    if wave is None:
        check_summaries([columns[name] for name in measured], columns.get(id))

    rows = columns[measured[0]].cells.index
    person, persons, roster = _persons(columns.get(id), rows, wave, source)
    if wave is None:
        when, axis = np.zeros(len(rows), int), wide_waves(grid, untimed)
    elif wave == ROW_ORDER:
        when = pd.Series(person).groupby(person).cumcount().to_numpy()
        axis = wave_axis(range(1, when.max() + 2))
    else:
        when, axis = long_waves(columns[wave], scored, None if waves is None else as_list(waves))
    shape = len(persons), len(axis), len(indicators)
    check_size(shape[1], MAX_WAVES, "waves", FEWER_WAVES)
    n_cells = shape[0] * shape[1] * (shape[2] + len(sources))
    check_cells(n_cells, f"cells in a panel of shape {shape}")
    at = person[scored], when[scored]
    if id is not None:
        _check_once(columns[id].take(scored), *at, None if wave is None else axis.to_numpy())

    attrs = _categories(
        categories, {name: [columns[c] for c in series[name]] for name in series}, dtypes
    )
    titles = {name: stored.titles.get(str(own[0])) for name, own in (series | held).items()}
    if any(titles.values()):
        attrs["labels"] = {name: title for name, title in titles.items() if title}
    coded = {name: columns[own[0]].labels for name, own in series.items()}
    if coded := {
        name: own for name, own in coded.items() if own and name not in attrs["categories"]
    }:
        attrs["value_labels"] = coded
    values = np.full(shape, np.nan)
    for step, row in enumerate(grid):  # Long data have one step, and wide data no `when`.
        for place, (indicator, name) in enumerate(zip(indicators, row, strict=True)):
            if name is not None:
                labels = attrs["categories"].get(indicator, ())
                values[at[0], at[1] + step, place] = scores(columns[name], labels)[scored]
    coords: dict[str, Any] = {
        "person": persons,
        "wave": axis if times is None else timed(axis, as_list(times)),
        "indicator": indicators,
    }
    for name, kind in kinds.items():
        typing = kind, levels[name], dtypes[held[name][0]], held[name][0] in stored.ordinal
        if name in sources:
            by_wave = [columns.get(column) for column in sources[name]]
            coords[name] = per_wave(name, by_wave, typing, (person, when), shape[:2])
        else:
            coords[name] = per_person(columns[name], covariate(columns[name], *typing), person)
    panel = xr.DataArray(values, dims=DIMS, attrs=attrs)
    panel = _drop(panel.assign_coords(coords), listwise)  # The constructor would copy each label.
    panel["person"].encoding["roster"] = roster
    for indicator, each in zip(indicators, panel.to_numpy().T, strict=True):
        if not np.fmin.reduce(each, None) < np.fmax.reduce(each, None):
            raise InputError(f"Indicator {indicator!r} is constant in all rows kept. Leave it out.")
    return panel


def read_covariates(panel: xr.DataArray) -> pd.DataFrame:
    """The covariates that came with a panel or a selection from it, indexed by person."""
    if "person" not in panel.dims:
        panel = panel.expand_dims("person")
    return pd.DataFrame(person_columns(panel), index=panel.get_index("person"))


def _by_name(option: str, given: Any, names: Iterable[str]) -> Lists:
    """Spread an option that holds one list for all names, or a list for some."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, [] if given is None else as_list(given))
    for name in given:
        check_choice(f"A column in {option}", name, list(names))
    return {name: as_list(given.get(name, ())) for name in names}


def _by_column(option: str, given: Any, columns: list[str], held: Lists) -> Lists:
    """As `_by_name`, where a variable's name also stands for each of its columns."""
    lists = _by_name(option, given, [*columns, *held])
    spread = {column: lists[column] for column in columns}
    for name in held.keys() - spread.keys():
        spread |= {column: spread[column] + lists[name] for column in held[name]}
    return spread


def _kinds(covariates: Names, varying: Iterable[str], **declared: Any) -> dict[str, str | None]:
    for name in set(as_list(covariates)) & set(varying):
        raise InputError(f"{name!r} is both in covariates and in varying.", "Leave it out of one.")
    kinds: dict[str, str | None] = dict.fromkeys([*as_list(covariates), *varying])
    for kind, names in declared.items():
        for name in as_list(names):
            if kinds.get(name):
                raise InputError(f"Covariate {name!r} is declared {kinds[name]} and {kind}.")
            kinds[name] = kind
    if clash := set(kinds) & set(DIMS):
        raise InputError(
            f"A covariate cannot be called {clash.pop()!r}, as an axis of the panel is."
        )
    return kinds


def _columns(
    stored: Stored, id: str | None, missing: Lists, real: Lists, listed: Lists, decimal: str | None
) -> dict[Any, Column]:
    """The columns without further headers, blank rows and missing codes."""
    top = count_headers(stored.cells, id, missing)
    cells = {  # One copy at a time.
        name: tidy(stored.cells.pop(name).iloc[top:], [*real[name], *listed.get(name, ())])
        for name in list(stored.cells)
    }
    numbers = [cells[name] for name in cells if name != id]
    decimal = decimal or decimal_mark(numbers)
    columns = {
        name: Column(name, cells[name], stored.labels.get(name, {}), decimal, real[name])
        for name in cells
    }
    columns |= {name: columns[name].without(codes) for name, codes in missing.items()}
    if decimal is None:
        continental = stored.semicolons and not any(map(proves_point, numbers))
        for name in missing:
            columns[name].check_points(continental)
    if id is not None:  # Without ids, an empty row is a person, or later ones would be renumbered.
        filled = np.any([column.present for column in columns.values()], axis=0)
        columns = {name: column.take(filled) for name, column in columns.items()}
    for name, column in columns.items():
        if column.cells.empty:
            raise InputError("The data have no rows.")
        if not column.present.any():
            raise InputError(f"Column {name!r} has no values.")
    return columns


def _persons(
    ids: Column | None, rows: pd.Index, wave: str | None, source: Source
) -> tuple[Any, Any, Roster]:
    """Each row's person as a position, the persons' labels, and how the source listed them."""
    framed = isinstance(source, pd.DataFrame)
    labels = rows if framed else pd.RangeIndex(len(rows))
    if ids is not None:
        names = ids.identifiers()
        person, persons = names.codes.astype(int), names.categories.to_numpy()
        order = pd.Index(persons) if (np.diff(pd.unique(person)) > 0).all() else None
        same = order is not None and (wave is not None or labels.equals(order))
        same = same and pd.RangeIndex(len(persons)).equals(order)
        return person, persons, Roster(None, order, ids.name, same)
    if wave == ROW_ORDER:
        person, labels = np.zeros(len(rows), int), pd.RangeIndex(1)
    else:
        person = np.arange(len(rows))
    id = None if numbered(labels) else labels.name or "person"
    return person, labels.to_numpy(), Roster(None, labels, id, id is None)


def _check_once(ids: Column, person: Any, when: Any, waves: Any) -> None:
    slot = person if waves is None else person * len(waves) + when
    if (again := np.bincount(slot)[slot] > 1).any():
        same = slot == slot[again][0]
        where = "row (long data need $wave)"
        if waves is not None:
            where = f"row for wave {waves[when[same][0]]}"
        rows = ", ".join(map(str, ids.cells.index[same][:5]))
        problem = f"is a duplicate: this person has more than one {where}, in rows {rows}."
        ids.refuse(same, problem, wave="wave")


def _categories(declared: Lists, series: dict[str, list[Column]], dtypes: Any) -> dict[str, Any]:
    """The panel's attributes: each categorical indicator's labels, and those in no known order."""
    categories, nominal = {}, []
    for name, columns in series.items():
        dtype = dtypes[columns[0].name]
        if labels := declared[name] or answers(columns, dtype):
            categories[name] = labels
            if not (declared[name] or (isinstance(dtype, pd.CategoricalDtype) and dtype.ordered)):
                nominal.append(name)
    check_questions([column for name in nominal for column in series[name]])
    return {"categories": categories} | ({"nominal": nominal} if nominal else {})


def _drop(panel: xr.DataArray, listwise: bool) -> xr.DataArray:
    absent = np.isnan(panel.to_numpy())
    reasons: dict[str, Bools] = {"no value on any indicator": absent.all(axis=(1, 2))}
    if listwise:
        reasons["listwise deletion: an indicator is missing"] = absent[:, ~absent.all(0)].any(1)
        lacking = read_covariates(panel).isna().any(axis=1).to_numpy()
        for gaps in (pd.isna(each.to_numpy()) for each in panel.coords.values() if each.ndim == 2):
            lacking = lacking | gaps[:, ~gaps.all(axis=0)].any(axis=1)
        reasons["listwise deletion: a covariate is missing"] = lacking
    kept, dropped = np.ones(len(panel), bool), {}
    for reason, applies in reasons.items():
        if ids := panel["person"].to_numpy()[kept & applies].tolist():
            dropped[reason] = ids
        kept &= ~applies
    if not kept.any():
        raise InputError(f"Nobody is left in the data ({'; '.join(dropped)}).")
    return panel.isel(person=kept).assign_attrs(dropped=dropped)
