"""Match per-person values, such as covariates and clusters, to a panel's rows.

A value is the name of a column that was read with the panel, or is labelled by id. Values without
ids go by position, and only where that is certainly the user's order. pandas' row numbers are no
ids: a filter or a sort keeps them, but a merge renews them, and nothing shows which happened.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..errors import InputError
from ..kernels.arrays import Ints
from .panel import Panel, numbered


def align(values: Any, panel: Panel, name: str) -> pd.DataFrame:
    """Return one row for each of the panel's persons, in its order.

    `values` is a column's name, a list of names, or anything that `as_table` takes. `name` is the
    argument's, for messages.
    """
    if panel.origin is not None:
        return align(values, panel.origin, name).iloc[panel.rows]
    if (names := column_names(values, panel)) is not None:
        return _columns(names, panel, name)
    if isinstance(values, dict) and any(map(_has_labels, values.values())):
        if not panel.labelled:
            _check_one_order(values, name)
        parts = {key: align(each, panel, name).iloc[:, 0].array for key, each in values.items()}
        return pd.DataFrame(parts)
    table = as_table(values, name)
    if panel.roster.id is not None and panel.roster.id in table.columns and table.shape[1] > 1:
        table = table.set_index(panel.roster.id)
    elif not _has_labels(values):
        return _check_one_role(_by_position(table, panel, name), panel, name)
    return _check_one_role(_by_label(table, panel, name), panel, name)


def one_column(values: Any, panel: Panel, name: str) -> pd.Series:
    """Return one value for each of the panel's persons."""
    table = align(values, panel, name)
    if table.shape[1] != 1:
        raise InputError(f"{name} has {table.shape[1]} columns; give one value for each person.")
    _check_not_modelled(table.iloc[:, 0], panel, name)
    return table.iloc[:, 0]


def label_codes(labels: Any, panel: Panel, name: str) -> Ints:
    """Code one label a person as 0, 1, 2, ..., in the panel's order."""
    codes = pd.factorize(one_column(labels, panel, name))[0]
    if (absent := np.flatnonzero(codes < 0)).size:
        raise InputError(f"{name} is missing for person {panel.persons[absent[0]]}.")
    return codes.astype(np.int64)


def cluster_codes(cluster: Any, panel: Panel) -> Ints | None:
    if cluster is None:
        return None
    codes = label_codes(cluster, panel, "cluster")
    if not codes.any():
        raise InputError("cluster puts everyone in one cluster; robust errors need many.")
    return codes


def as_table(values: Any, name: str) -> pd.DataFrame:
    """Return per-person values as a table; the columns of a plain array are x1, x2, ..."""
    if isinstance(values, xr.DataArray) and values.ndim == 1:
        values = values.to_series()
    elif isinstance(values, xr.DataArray | xr.Dataset):
        values = values.reset_coords(drop=True).to_pandas()
    elif _keyed_by_id(values):
        values = pd.Series(values).rename_axis("id")
    if isinstance(values, pd.DataFrame):
        table = values
    elif isinstance(values, dict):
        if len(sizes := {np.size(each) for each in values.values()}) > 1:
            raise InputError(f"The columns of {name} differ in length: {sorted(sizes)}.")
        table = pd.DataFrame(values)
    elif isinstance(values, pd.Series):
        table = values.to_frame("x1" if values.name is None else values.name)
    elif np.ndim(values) in (1, 2):
        table = pd.DataFrame(values).infer_objects().rename(columns=lambda j: f"x{j + 1}")
    else:
        raise InputError(f"{name} is {values!r:.60}, but it must hold the values for each person.")
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{name} has more than one column named {twice!r}.")
    return table


def column_names(values: Any, panel: Panel) -> list[str] | None:
    """Return the columns that `values` names. A word for each person, as a school, is a value."""
    if isinstance(values, str):
        return [values]
    if not (isinstance(values, list | tuple) and values):
        return None
    if not all(isinstance(each, str) for each in values):
        return None
    named = len(values) < len(panel.persons) and len(set(values)) == len(values)
    return list(dict.fromkeys(values)) if named or set(values) <= set(panel.columns) else None


def _columns(names: list[str], panel: Panel, name: str) -> pd.DataFrame:
    for each in panel.varying.keys() & names:
        raise InputError(f"{each!r} varies over waves, but {name} takes one value a person.")
    if absent := [each for each in names if each not in panel.columns]:
        raise InputError(
            f"{name} names {absent[0]!r}, but the columns read with the panel are "
            f"{[*panel.columns, *panel.varying]}.",
            "Read it with $covariates in read_panel, or pass its values.",
            covariates=absent[:10],
        )
    return pd.DataFrame({each: panel.columns[each] for each in names})


def _keyed_by_id(values: Any) -> bool:
    return isinstance(values, dict) and bool(values) and np.ndim(next(iter(values.values()))) == 0


def _has_labels(values: Any) -> bool:
    if isinstance(values, dict):
        return _keyed_by_id(values) or any(map(_has_labels, values.values()))
    if isinstance(values, xr.DataArray | xr.Dataset):
        return "person" in values.coords
    return isinstance(values, pd.Series | pd.DataFrame)


def _check_one_order(columns: dict[Any, Any], name: str) -> None:
    """By position, at most one of two Series that list the persons differently can be right."""
    first, *others = (as_table(each, name).index for each in columns.values() if _has_labels(each))
    if not all(first.equals(index) for index in others):
        raise InputError(
            f"The columns of {name} list the persons in different ways.",
            "Put them in one DataFrame.",
        )


def _by_label(table: pd.DataFrame, panel: Panel, name: str) -> pd.DataFrame:
    """Match by the index if it holds ids, and by position if it holds the data's row numbers."""
    index, roster = table.index, panel.roster
    if roster.passed is None:
        if numbered(index) and not index.is_monotonic_increasing:
            raise InputError(
                f"The rows of {name} were reordered, and the data have no labels to match them by.",
                "If the data are in the same order, add .reset_index(drop=True).",
            )
        return _by_position(table, panel, name)
    if numbered(index) and roster.numbered:
        if index.equals(roster.passed):
            return table[panel.kept] if len(panel.dropped) else table
        if roster.source is not None and index.equals(roster.source):
            return _by_position(table, panel, name)
    known = roster.passed if roster.source is None else roster.source
    if numbered(index) and not (_are_ids(index, roster.passed) or _are_ids(index, known)):
        raise InputError(
            f"{name} is indexed by row numbers, which do not show whose row is whose.",
            "Index it by the ids, with .set_index('id') or, if its index holds them, "
            ".rename_axis('id')."
            if roster.id is not None
            else "Take both from the same rows of one table, or give both .set_index('id').",
        )
    if not numbered(index) and roster.id is None:
        # Our own results, such as read_covariates, call the data's row numbers "person".
        ours = index.name == "person" and (0 in index or index.isin(known).all())
        if not (ours or _are_ids(roster.passed, index) or _are_ids(known, index)):
            raise InputError(
                f"{name} is indexed by id, but the data only by row numbers.",
                "Give the data the same ids, with $id in read_panel or with .set_index('id').",
                id="id",
            )
    return _by_id(table, panel, name)


def _are_ids(numbers: pd.Index, ids: pd.Index) -> bool:
    """Whether unnamed integers are just these ids, which pandas' own numbering cannot explain."""
    own = isinstance(numbers, pd.RangeIndex) or len(numbers) != len(ids) or numbers.min() <= 0
    return not own and bool(ids.isin(numbers).all())


def _by_id(table: pd.DataFrame, panel: Panel, name: str) -> pd.DataFrame:
    ids = table.index
    if ids.has_duplicates:
        raise InputError(
            f"{name} has more than one row for person {ids[ids.duplicated()][0]}.",
            "Keep one for each, as .groupby(level=0).first() does.",
        )
    rows = ids.get_indexer(pd.Index(panel.persons))
    if absent := panel.persons[rows < 0].tolist():
        raise InputError(
            f"{name} has no row for {len(absent):,} of the persons, such as {absent[0]!r}; its "
            f"index starts {ids[:3].tolist()}.",
            "Index it by the ids that the data have, with .set_index('id').",
        )
    return table.iloc[rows]


def _by_position(table: pd.DataFrame, panel: Panel, name: str) -> pd.DataFrame:
    """Take a row for each person who was passed, or for each who was in the table that was read."""
    passed, source = panel.roster.passed, panel.roster.source
    if passed is not None:
        places = np.array([-1]) if source is None else source.get_indexer(passed)
        if source is None or places[0] < 0 or (np.diff(places) <= 0).any():
            raise InputError(
                f"{name} has no ids, and the panel's persons are not in the order of the rows that "
                "were read.",
                "Name a column that was read with the panel, or index the values by id, as in "
                "table.set_index('id')['age'].",
            )
        if len(table) == len(source):
            return table.iloc[places[panel.kept]]
    if len(table) != len(panel.kept):
        raise InputError(
            f"{name} has {len(table):,} rows, but the data have {len(panel.kept):,} persons."
        )
    return table[panel.kept] if len(panel.dropped) else table


def _check_one_role(table: pd.DataFrame, panel: Panel, name: str) -> pd.DataFrame:
    if panel.labelled:
        modelled = {*panel.indicators.tolist(), *panel.waves.tolist()}
        for column in table.columns:
            if isinstance(column, str) and column in modelled:
                _check_not_modelled(table[column], panel, name)
    return table


def _check_not_modelled(column: pd.Series, panel: Panel, name: str) -> None:
    if column.dtype.kind not in "iuf":
        return
    numbers = column.to_numpy(float, na_value=np.nan)
    for wave, indicator in np.argwhere(~(abs(panel.values[0] - numbers[0]) > 0)):
        if np.array_equal(panel.values[:, wave, indicator], numbers, equal_nan=True):
            label = panel.indicators[indicator] if len(panel.waves) == 1 else column.name
            raise InputError(
                f"Column {str(label)!r} is both in {name} and among the scores to model.",
                "Leave it out of one of them.",
            )
